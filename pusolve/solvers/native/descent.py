"""Newton's method on a smooth loss, spending as few passes and Hessian rows as it can.

The Hessian comes from a sample of the rows, drawn by curvature during the gradient's own pass. It
is kept while the scores barely move, and L-BFGS pairs correct it meanwhile.
"""

from typing import Any

import numpy as np

from pusolve.form import Expansion, NormalForm
from pusolve.form.cholesky import EPS, Hessian
from pusolve.losses import Array
from pusolve.solvers.native.line_search import search_rows
from pusolve.solvers.native.run import Run


class Descent:
    """The state of the iteration: the expansion ``at``, and the Newton step from it.

    Attributes
    ----------
    decrement : float
        −gradient·direction: twice the decrease that the step predicts.
    movement : float
        The root mean square change that the step makes to the scores of the curved rows.
    """

    at: Expansion
    direction: Array
    decrement: float
    movement: float

    def __init__(self, form: NormalForm, run: Run) -> None:
        self.form, self.run = form, run
        self._curvature = 0.2 * form.loss.top * form.mass  # A guess, for the first sampling rate.
        n, d = form.rows.n_rows, form.n_features
        # At most as costly as the pass itself. Where passes are what costs, never sample.
        self._budget = (
            max(8 * d, 6 * n / d * min(1, d / 50) ** 2, 2e6 / d**2)
            if form.rows.in_memory
            else np.inf
        )
        self._cheap = n * d * d <= 2e6 or not form.rows.in_memory
        self._pairs: list[tuple[Array, Array]] = []
        self._drift, self._contraction = 0.0, 0.0
        self.gram: Array | None = None

    def begin(self, theta: Array, loss: Any, width: float, gram: Array | None = None) -> None:
        """Start at θ on a loss that bends over this width, with a Hessian if one is known."""
        self.loss, self._width, self._contraction = loss, width, 0.0
        if gram is not None and not self._cheap:
            self._adopt(gram)
        self._settle(self._expand(theta, refresh=gram is None or self._cheap))

    def step(self) -> bool:
        """Take one step, and return whether it made progress."""
        at, direction, decrement = self.at, self.direction, self.decrement
        if not 0 < decrement < np.inf:
            return False
        fresh, small = self._drift == 0, self.movement < 0.05 * self._width
        self._drift += self.movement
        refresh = self._cheap or self._drift > 0.08 * self._width or self._contraction > 0.3
        trial = self._expand(at.theta + direction, refresh=refresh)
        remaining = -(trial.gradient @ direction) / decrement
        noise = 16 * EPS * (at.risk + np.abs(self.form.linear) @ np.abs(at.theta) + abs(at.value))
        decreased = trial.value <= at.value - 1e-3 * decrement + noise
        if not (decreased and -0.6 < remaining < (0.33 if self._cheap else 0.6)):
            length = search_rows(self.form, self.loss, at.theta, direction, -decrement)
            if length < 0.5 and fresh:
                self._budget *= 3  # The sample may have missed a rare direction.
            trial = self._expand(at.theta + length * direction, refresh=True)
        if trial.hessian is None:
            pair = trial.theta - at.theta, trial.gradient - at.gradient
            if pair[0] @ pair[1] > 0:
                self._pairs.append(pair)
        self._settle(trial)
        self._contraction = np.sqrt(max(self.decrement, 0) / decrement)
        if self._contraction > 0.4 and fresh and small:
            self._budget *= 3
        return trial.value < at.value - noise or self._contraction < 0.7

    def _expand(self, theta: Array, *, refresh: bool) -> Expansion:
        exact = 1.5 * self._budget >= self.form.rows.n_rows or not self._curvature > 0
        rate = np.inf if exact else self._budget / self._curvature
        return self.form.expand(theta, self.loss, hessian_rate=rate if refresh else 0.0)

    def _adopt(self, gram: Array) -> None:
        self.gram, self._pairs, self._drift = gram, [], 0.0
        self._factor = Hessian(gram, self.form.lam, self.form.fit_intercept)

    def _settle(self, at: Expansion) -> None:
        if at.hessian is not None:
            self._adopt(at.hessian)
        self.at, self._curvature = at, float(at.cross[-1])
        self.direction = -self._solve(at.gradient)
        self.decrement = -float(at.gradient @ self.direction)
        self.movement = np.sqrt(max(self.decrement, 0) / (self._curvature or 1e-300))

    def _solve(self, gradient: Array) -> Array:
        """Apply the inverse Hessian, by the two-loop recursion of L-BFGS."""
        shares = []
        for moved, change in reversed(self._pairs):
            shares.append(moved @ gradient / (moved @ change))
            gradient = gradient - shares[-1] * change
        result = self._factor.solve(gradient)
        for (moved, change), share in zip(self._pairs, reversed(shares), strict=True):
            result += (share - change @ result / (moved @ change)) * moved
        return result
