"""Truncated Newton for smooth problems: conjugate gradients, and no matrix but X."""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Expansion, Form
from pusolve.losses import Array
from pusolve.solvers.native.continuation import Continuation
from pusolve.solvers.native.descent import Descent
from pusolve.solvers.native.iterative import IterativeSystem
from pusolve.solvers.native.newton import follow
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_LOOSEST = 0.2  # The share of the gradient that a step may leave, far from the optimum.
_EXHAUSTED = 1e-13  # Without a ridge, the share of the first gradient at which to stop.


def declines(form: Form) -> str | None:
    if not form.width or not form.data:
        return "it is for losses without kinks, such as the squared and logistic losses"
    if not form.has_smooth_penalties or form.is_blockwise:
        return "it takes no penalty but ℓ₂, and no constraints"
    return None if form.in_memory else NEEDS_MEMORY


def _enough(form: Form, run: Run, value: float, first_norm: float) -> float:
    """Return the norm of a gradient that is small enough."""
    ridge = form.penalty.ridge[:-1].min()
    return np.sqrt(ridge * run.aim(form, value)) if ridge else _EXHAUSTED * first_norm


class TruncatedDescent(Descent):
    """Takes each Newton step from conjugate gradients, more exactly as the gradient falls."""

    def __init__(self, form: Form, run: Run) -> None:
        super().__init__(form, run)
        self._stack, self._first_norm = Stack.of(form), 0.0

    def _expand(self, theta: Array, *, refresh: bool) -> Expansion:
        return super()._expand(theta, refresh=False)

    def _solve(self, gradient: Array) -> Array:
        form, at, self._pairs = self.form, self.at, []
        norm, ridge = float(np.linalg.norm(gradient)), form.penalty.ridge
        self._first_norm = max(self._first_norm, norm)
        enough = _enough(form, self.run, at.value, self._first_norm)
        share = min(_LOOSEST, np.sqrt(norm / (self._first_norm or 1)))
        goal = max((10 * _EXHAUSTED if form.is_quadratic else share) * norm, 0.5 * enough)
        if norm <= enough:
            return gradient / (ridge.max() + at.curvature)
        D = self._stack.curvatures(self.smooth, at.theta)
        return IterativeSystem(form, [(self._stack.block, D)], ridge, self.run, 0.0, 5000).step(
            gradient, goal
        )


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    # From zero, CG stays in the row space, so without a ridge it finds the answer of least norm.
    start = None if form.is_quadratic and not form.penalty.ridge[:-1].any() else start
    return follow(Continuation(form, run, TruncatedDescent), start)


NEWTON_CG = Method("newton_cg", iterates, declines)
