"""Minimise many quadratic models at once, under a penalty on groups."""

from typing import Any

import numpy as np

from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array, clamp
from pusolve.penalties import Groups
from pusolve.solvers.batch.models import Wide
from pusolve.solvers.batch.steps import Sharp

_MOST_ITERATIONS, _REMEMBERED, _DAMPING = 80, 8, 1e-9
_METRICS = 0.1, 1.0  # The range of a splitting's metric, as shares of the Hessian's diagonal.
_RELAXED = 1.6
_FORCING = 0.03  # The share of the first miss that a step may leave.


class Splitting:
    """Douglas-Rachford steps for penalties on groups, between their prox and one inverse.

    The steps converge fastest where each group's metric is the ``curvature`` of its own length.
    Anderson's extrapolation makes up for the directions that no such metric suits.
    """

    def __init__(
        self, hessian: Any, ridge: Array, curvature: Array, smooth: Any, groups: Groups
    ) -> None:
        diagonal = groups.sums(hessian.diagonal() + ridge) / groups.counts
        shares = curvature / diagonal
        metric = diagonal * clamp(shares, np.minimum(_METRICS[0], shares**0.5 + 1e-3), _METRICS[1])
        self._metric = np.where(smooth, 1e-2 * diagonal, metric)
        self._relaxed = np.where(smooth, 1.0, _RELAXED)
        if isinstance(hessian, Wide):
            self._solve = hessian.solver(ridge + self._metric)
        else:
            self._solve = Cholesky(hessian, ridge + self._metric).inverse().__rmatmul__

    def step(self, sharp: Sharp, ridge: Array, theta: Array, gradient: Array) -> tuple[Array, Any]:
        metric, length, root = self._metric, 1 / self._metric, self._metric**0.5
        # The prox of this state is θ, so an answer that is nearly right is not disturbed.
        state = theta + (sharp.miss(theta, gradient) - gradient) * length
        x, past, goal = theta, _Anderson(*theta.shape), None
        for _ in range(_MOST_ITERATIONS):
            miss = self._solve(metric * (2 * x - state - theta) - gradient) - (x - theta)
            state, sizes = past.extrapolate(state + self._relaxed * miss, miss * root)
            x, goal = sharp.prox(state, length), _FORCING**2 * sizes if goal is None else goal
            if (sizes <= goal).all():
                break
        return x, True


class _Anderson:
    """Each member's last few changes in its point and in its miss."""

    def __init__(self, members: int, order: int) -> None:
        self._moves, self._changes = np.zeros((2, members, _REMEMBERED, order))
        self._gram, self._count = np.zeros((members, _REMEMBERED, _REMEMBERED)), 0
        self._last: tuple[Array, Array, Array] | None = None

    def extrapolate(self, point: Array, miss: Array) -> tuple[Array, Array]:
        """Return the mixture of recent points that misses the least, and this miss squared."""
        sizes, gram, k = np.vecdot(miss, miss), self._gram, self._count % _REMEMBERED
        last, self._last, self._count = self._last, (point, miss, sizes), self._count + 1
        if not last:
            return point, sizes
        self._moves[:, k], self._changes[:, k] = point - last[0], miss - last[1]
        worse = sizes > last[2]  # A plain step never is. The face has changed, so forget the past.
        self._changes[worse] = gram[worse] = 0
        products = self._changes @ np.stack([self._changes[:, k], miss], axis=2)
        gram[:, k] = gram[:, :, k] = products[..., 0]
        damping = _DAMPING * gram.trace(axis1=1, axis2=2) + 1e-300
        damped = gram + damping[:, None, None] * np.eye(_REMEMBERED)
        return point - (np.linalg.solve(damped, products[..., 1:]).mT @ self._moves)[:, 0], sizes
