"""Truncated Newton for the smooth losses: conjugate gradients, and no matrix but X."""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Expansion, Kinked, NormalForm, Squared
from pusolve.losses import Array
from pusolve.solvers.native.continuation import Continuation
from pusolve.solvers.native.descent import Descent
from pusolve.solvers.native.newton import follow
from pusolve.solvers.native.run import NEEDS_MEMORY, Method, Run
from pusolve.solvers.native.systems import conjugate_gradients


def declines(form: NormalForm) -> str | None:
    if isinstance(form.loss, Kinked):
        return "it is for the squared and logistic losses"
    return None if form.rows.in_memory else NEEDS_MEMORY


class _Truncated(Descent):
    """Takes each Newton step from conjugate gradients, more exactly as the gradient falls."""

    _first_norm = 0.0

    def _expand(self, theta: Array, *, refresh: bool) -> Expansion:
        return self.form.expand(theta, self.loss)

    def _solve(self, gradient: Array) -> Array:
        form, block, self._pairs = self.form, self.form.rows.whole(), []
        norm = float(np.linalg.norm(gradient))
        self._first_norm = max(self._first_norm, norm)
        enough = np.sqrt(form.lam * self.run.aim(form, self.at.value))
        goal = max(min(0.2, np.sqrt(norm / (self._first_norm or 1))) * norm, 0.5 * enough)
        if norm <= enough:
            return gradient / (form.lam + self.at.cross[-1])
        D = block.weight * self.loss.derivatives(block.scores(self.at.theta), block.y)[1]
        return conjugate_gradients(form, block, D, gradient, goal, self.run)


def _quadratic(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    block = form.rows.whole()
    D = np.broadcast_to(2 * block.weight, len(block)).copy()
    # From zero, CG stays in the row space, so at λ = 0 it finds the answer of least norm.
    theta = start.theta if start and form.lam else np.zeros(form.n_features + 1)
    first_norm, previous = 0.0, np.inf
    for _ in range(200):
        at = form.expand(theta)
        norm = float(np.linalg.norm(at.gradient))
        first_norm = first_norm or norm
        enough = np.sqrt(form.lam * run.aim(form, at.value)) if form.lam else 1e-13 * first_norm
        if norm <= enough:
            yield Iterate(theta)
        run.offer(Iterate(theta), "conjugate gradients: gradient", norm)
        if not at.value < previous:
            break
        previous, goal = at.value, max(0.5 * min(enough, norm), 1e-12 * norm)
        theta = theta - conjugate_gradients(form, block, D, at.gradient, goal, run, limit=5000)
    yield Iterate(theta)


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if isinstance(form.loss, Squared):
        return _quadratic(form, start, run)
    return follow(Continuation(form, run, _Truncated), start)


NEWTON_CG = Method("newton_cg", iterates, declines)
