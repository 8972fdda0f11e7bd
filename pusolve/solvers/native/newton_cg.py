"""Truncated Newton for smooth problems: conjugate gradients, and no matrix but X."""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Expansion, Form, expand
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
        goal = max(min(_LOOSEST, np.sqrt(norm / (self._first_norm or 1))) * norm, 0.5 * enough)
        if norm <= enough:
            return gradient / (ridge.max() + at.curvature)
        D = self._stack.curvatures(self.smooth, at.theta)
        return IterativeSystem(form, [(self._stack.block, D)], ridge, self.run, 0.0, 1000).step(
            gradient, goal
        )


def _quadratic(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    stack, ridge = Stack.of(form, start), form.penalty.ridge
    # From zero, CG stays in the row space, so without a ridge it finds the answer of least norm.
    theta = start.theta if start and ridge[:-1].any() else np.zeros(form.n_features + 1)
    D = np.empty(len(stack.block))
    for part, span in zip(form.parts, stack.spans, strict=True):
        D[span] = part.shape.curvature
    D *= stack.block.weight
    first_norm, previous = 0.0, np.inf
    for _ in range(200):
        at = expand(form, theta, proof=True)
        iterate, norm = (
            Iterate(theta, expansion=at, state=stack),
            float(np.linalg.norm(at.gradient)),
        )
        first_norm = first_norm or norm
        if norm <= (enough := _enough(form, run, at.value, first_norm)):
            yield iterate
        run.offer(iterate, "conjugate gradients: gradient", norm, at.value)
        if not at.value < previous:
            break
        previous, goal = at.value, max(0.5 * min(enough, norm), 1e-12 * norm)
        system = IterativeSystem(form, [(stack.block, D)], ridge, run, 0.0, 5000)
        theta = theta - system.step(at.gradient, goal)
    yield Iterate(theta)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if form.is_quadratic:
        return _quadratic(form, start, run)
    return follow(Continuation(form, run, TruncatedDescent), start)


NEWTON_CG = Method("newton_cg", iterates, declines)
