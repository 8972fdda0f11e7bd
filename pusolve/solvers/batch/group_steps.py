"""Minimise many quadratic models at once, under a penalty on groups."""

from typing import Any

import numpy as np

from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array, clamp
from pusolve.penalties import Groups
from pusolve.solvers.batch.models import Wide
from pusolve.solvers.batch.steps import Sharp

_LEAST_ITERATIONS, _MOST_STEPS = 15, 40
_METRICS = 0.1, 1.0  # The range of a splitting's metric, as shares of the Hessian's diagonal.
_NEWTON_ORDER = 300  # Past this, a factor for each member costs more than further rounds.
_RELAXED = 1.6
_FORCING, _NEWTON_FORCING = 0.02, 1e-3  # The share of the first miss that a step may leave.
_HELD = 2**22  # Entries of the members' Newton systems, at one time.


class Splitting:
    """Douglas-Rachford steps for penalties on groups, between their prox and one inverse.

    The steps converge fastest where each group's metric is the ``curvature`` of its own length.
    Once they have been found slow, Newton's steps take their place.
    """

    def __init__(
        self,
        hessian: Any,
        ridge: Array,
        curvature: Array,
        smooth: Any,
        groups: Groups,
        is_slow: bool,
    ) -> None:
        diagonal = groups.sums(hessian.diagonal() + ridge) / groups.counts
        shares = curvature / diagonal
        metric = diagonal * clamp(shares, np.minimum(_METRICS[0], shares**0.5 + 1e-3), _METRICS[1])
        self._metric, self._smooth = np.where(smooth, 1e-2 * diagonal, metric), smooth
        self._hessian, self._ridge = hessian, ridge
        self._is_slow = is_slow and len(ridge) <= _NEWTON_ORDER
        if isinstance(hessian, Wide):
            self._solve = hessian.solver(ridge + self._metric)
        else:
            self._solve = Cholesky(hessian, ridge + self._metric).inverse().__rmatmul__

    def step(self, sharp: Sharp, ridge: Array, theta: Array, gradient: Array) -> tuple[Array, Any]:
        metric, length, goal = self._metric, 1 / self._metric, None
        relaxed, state = (
            np.where(self._smooth, 1.0, _RELAXED),
            theta - gradient * length * ~self._smooth,
        )
        # Newton's steps take over once the splitting has cost as much as a few of them.
        order = len(metric)
        for _ in range(0 if self._is_slow else _LEAST_ITERATIONS + order // 8):
            x = sharp.prox(state, length)
            moved = x - theta
            miss = self._solve(metric * (x - state + moved) - gradient) - moved
            state, sizes = state + relaxed * miss, (miss * miss) @ metric
            goal = _FORCING**2 * sizes if goal is None else goal
            if (sizes <= goal).all():
                return sharp.prox(state, length), True
        if order > _NEWTON_ORDER:
            return sharp.prox(state, length), True
        self._is_slow = True
        hessian = np.eye(order) @ self._hessian + np.diag(self._ridge)
        runs = np.array_split(
            np.arange(len(theta)), min(len(theta) * order**2 // _HELD + 1, len(theta))
        )
        return np.concatenate(
            [_newton(hessian, sharp.take(k), theta[k], gradient[k]) for k in runs]
        ), True


def _newton(hessian: Array, sharp: Sharp, theta: Array, gradient: Array) -> Array:
    """Minimise each model by Newton steps on the groups in use, which correlation does not slow."""
    groups, x, diagonal, goal = sharp.groups, theta, hessian.diagonal(), None
    assert groups
    same, eye = groups.labels[:, None] == groups.labels, np.eye(len(diagonal))
    for _ in range(_MOST_STEPS):
        slope = gradient + (x - theta) @ hessian
        miss, lengths = sharp.miss(x, slope), groups.norms(x)
        sizes = (miss * miss) @ (1 / diagonal)
        goal = _NEWTON_FORCING**2 * sizes if goal is None else goal
        if (sizes <= goal).all():
            break
        # A group at zero may leave it along its miss, and only so.
        heading, kinked = groups.directions(np.where(lengths > 0, x, -miss)), sharp.rising > 0
        used = (lengths > 0) | (heading != 0) | ((sharp.group == 0) & ~kinked)
        used &= ~kinked | (x != 0) | (miss != 0)
        bend = np.minimum(sharp.group / (lengths + 1e-300), 1e8 * groups.sums(diagonal))
        system = hessian + bend[:, None] * (eye - same * heading[:, None] * heading[:, :, None])
        for _ in range(3):  # Those that the step would send backwards stay at zero.
            masked = np.where(used[:, None] & used[:, :, None], system, eye)
            step = -np.linalg.solve(masked, (miss * used)[..., None])[..., 0]
            outward = groups.sums(heading * step) * (sharp.group > 0)
            backward = ((lengths == 0) & (outward < 0)) | (kinked & (x == 0) & (step * miss > 0))
            if not backward.any():
                break
            used &= ~backward
        reach = np.where(outward < 0, lengths / -outward, np.inf)
        reach = np.where(kinked & (x * step < 0), np.minimum(reach, -x / step), reach)
        first = np.min(reach, axis=1, keepdims=True, initial=1.0, where=reach > 0)
        # The last candidate is a short proximal step, which always gains something.
        short = 1 / groups.sums(np.abs(hessian) @ diagonal**-0.5 * diagonal**0.5)
        tried = [
            np.where(reach <= t, 0.0, x + t * step)
            for t in (1.0, 0.4, first, first / 3, first / 20)
        ]
        found = np.array([*tried, sharp.prox(x - short * slope, short)])
        move, sizes = found - x, np.abs(found) - np.abs(x)
        longer = groups.sums(move * (found + x)) / (groups.norms(found) + lengths + 1e-300)
        gains = move * (slope + move @ hessian / 2) + sharp.rising * sizes
        best = (gains + sharp.group * longer / groups.counts).sum(axis=2).argmin(axis=0)
        x = found[best, np.arange(len(x))]
    return x
