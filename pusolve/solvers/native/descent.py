"""Newton's method on a smooth form, spending as few passes and Hessian rows as it can.

The Hessian comes from a sample of the rows, drawn by curvature during the gradient's own pass. It
is kept while the scores barely move, and BFGS pairs correct it meanwhile.
"""

from collections.abc import Mapping

import numpy as np
from scipy.linalg.blas import dger

from pusolve.certificate import Hint, Iterate
from pusolve.form import Expansion, Form, expand
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.solvers.native.line_search import search_rows
from pusolve.solvers.native.model import minimise_model, sharp_change, with_sliver
from pusolve.solvers.protocol import Run

_DAMPING, _FLATTEST = 0.1, 1e-12  # Shares of a usual curvature: under a usual slope, and at least.
_CHEAP_HESSIAN = 2e6  # Multiplications. Below this the exact Hessian is taken at every step.
_STALE = 0.08  # A Hessian is dropped once the scores have moved by this share of the loss's width,
_SLOW = 0.3  # or a step leaves this share of the error.
_MORE_ROWS = 3  # The factor by which a sample grows when its steps are poor.
_ARMIJO = 1e-3  # A full step must gain this share of what it predicts,
_MISJUDGED = 0.6  # and leave or overshoot less than this share of the slope.
_PROXIMAL_ROWS = 60  # For each column. A gap under ℓ₁ is of first order, so it takes more steps.
_BEST_GAIN = 1e-5  # A step seldom leaves a smaller share of the gap than this.
# Rows in a Hessian, in units of n/d. The first cost about as much as a pass. The second repay their
# cost on dense rows without kinks, where the steps go on to the last digits.
_SAMPLED = 6, 20
_EXHAUSTED = 1e-11  # A decrement this far below the gap says that only rounding is left.


class Descent:
    """The state of the iteration: the expansion ``at`` of ``smooth``, and the step from it.

    Attributes
    ----------
    decrement : float
        The slope of the objective along the step, negated: twice the decrease that it predicts.
    movement : float
        The root mean square change that the step makes to the scores of the curved rows.
    hints : mapping
        The multipliers of the terms that are not smooth.
    """

    at: Expansion
    direction: Array
    decrement: float
    movement: float
    hints: Mapping[int, Hint] = {}
    _sharp: float | None = None  # What the step adds to the terms that are not smooth,
    _relief = 0.0  # and how much more it would add without a sliver off the ℓ₁ weights.

    def __init__(self, form: Form, run: Run) -> None:
        self.form, self.run = form, run
        slopes = max((part.shape.high - part.shape.low for part in form.data), default=1.0)
        # A guess, for the first sampling rate.
        self._curvature = 0.2 * min(slopes, 5 * form.usual_slope) * form.mass / form.scale
        n, d = form.n_rows, form.n_features
        # At most as costly as the pass itself. Where passes are what costs, never sample.
        sampled = _SAMPLED[all(p.shape.width and p.rows.storage == "dense" for p in form.data)]
        affordable = max(8 * d, sampled * n / d * min(1, d / 50) ** 2, _CHEAP_HESSIAN / d**2)
        self._budget = affordable if form.in_memory else np.inf
        self._cheap = n * d * d <= _CHEAP_HESSIAN or not form.in_memory
        self._pairs: list[tuple[Array, Array]] = []
        self._drift, self._contraction = 0.0, 0.0
        self.gram: Array | None = None

    def begin(self, theta: Array, width: float, gram: Array | None = None) -> None:
        """Start at θ on the form smoothed to this width, with a Hessian if one is known."""
        self.smooth, self._width, self._contraction = self.form.smoothed(width), width, 0.0
        self._is_close = True  # Whether the next pass may be the last, and should serve a proof.
        if gram is not None and not self._cheap:
            self._adopt(gram)
        self._settle(self._expand(theta, refresh=gram is None or self._cheap))

    def step(self) -> bool:
        """Take one step, and return whether it made progress."""
        at, direction, decrement, sharp = self.at, self.direction, self.decrement, self._sharp
        if not 0 < decrement < np.inf:
            return False
        fresh, small = self._drift == 0, self.movement < 0.05 * self._width
        self._drift += self.movement
        refresh = self._cheap or self._drift > _STALE * self._width or self._contraction > _SLOW
        if not self._cheap and self.smooth is self.form:
            aim = self.run.aim(self.form, at.value)
            self._is_close = min(decrement, _BEST_GAIN * self.estimated_gap()) <= aim
        trial = self._expand(self.target(), refresh=refresh)
        remaining = -(trial.gradient @ direction + (sharp or 0.0)) / decrement
        noise = 16 * EPS * (at.risk + np.abs(self.form.linear) @ np.abs(at.theta) + abs(at.value))
        decreased = trial.value - self._relief <= at.value - _ARMIJO * decrement + noise
        # A step that ends on a kink or a bound rightly leaves some slope.
        most = np.inf if sharp is not None else _MISJUDGED / (1.8 if self._cheap else 1)
        length = 1.0
        if not (decreased and -_MISJUDGED < remaining < most):
            length = search_rows(self.smooth, at.theta, direction, -decrement, sharp)
            if length < 0.5 and fresh:
                self._budget *= _MORE_ROWS  # The sample may have missed a rare direction.
            trial = self._expand(at.theta + length * direction, refresh=True)
        self._learn(length)
        if trial.hessian is None:
            pair = trial.theta - at.theta, trial.gradient - at.gradient
            if pair[0] @ pair[1] > 0:
                self._pairs.append(pair)
        self._settle(trial)
        self._contraction = np.sqrt(max(self.decrement, 0) / decrement)
        if self._contraction > 0.4 and fresh and small:
            self._budget *= _MORE_ROWS
        return trial.value < at.value - noise or self._contraction < 0.7

    def _learn(self, length: float) -> None:
        """Take note of the share of a step that was taken."""

    def target(self) -> Array:
        """Return the end of the full step."""
        return self.at.theta + self.direction

    def answer(self) -> Array:
        """Return the point to have certified."""
        return self.at.theta

    def estimated_gap(self) -> float:
        """Return about the gap that the certificate would find for ``answer``."""
        penalty = self.form.penalty
        if not penalty.is_strong:
            # The certificate repairs the dual by a Newton step, with a Hessian that is exact.
            return 2 * self.decrement
        gradient = self.at.balanced_gradient()
        return (float((gradient / penalty.ridge)[:-1] @ gradient[:-1]) + self.decrement) / 2

    def best_between(self, theta: Array, other: Array) -> Array:
        """Return the point on a line where the objective is least."""
        step = other - theta
        sharp = None if self._sharp is None else sharp_change(self.form, theta, other)
        slope = float(expand(self.smooth, theta).gradient @ step) + (sharp or 0.0)
        length = search_rows(self.smooth, theta, step, slope, sharp) if slope < 0 else 0.0
        return theta + length * step if length else theta

    def _expand(self, theta: Array, *, refresh: bool) -> Expansion:
        exact = 1.5 * self._budget >= self.form.n_rows or not self._curvature > 0
        rate = np.inf if exact else self._budget / self._curvature
        may_end = self._cheap or (self._is_close and not refresh)
        proof = self.smooth is self.form and self.run.certifies and may_end
        return expand(self.smooth, theta, hessian_rate=rate if refresh else 0.0, proof=proof)

    def _adopt(self, gram: Array) -> None:
        self.gram, self._pairs, self._drift = gram, [], 0.0
        self._factor: Cholesky | None = None

    def _settle(self, at: Expansion) -> None:
        if at.hessian is not None:
            self._adopt(at.hessian)
        self.at, self._curvature = at, at.curvature
        energy = self._find_direction()
        self.movement = np.sqrt(max(energy, 0) / (self._curvature or 1e-300))

    def _find_direction(self) -> float:
        """Set the direction and its decrement, and return its square in the Hessian's norm."""
        self.direction = -self._solve(self.at.gradient)
        self.decrement = -float(self.at.gradient @ self.direction)
        return self.decrement

    def _damped_ridge(self, gradient: Array) -> Array:
        """Return the ridge, and on free coefficients enough to keep a flat step short."""
        form, ridge = self.form, self.form.penalty.ridge
        if form.penalty.is_strong:
            return ridge
        reach = np.linalg.norm(gradient / form.spread) / (form.mass * form.usual_slope)
        return np.where(ridge > 0, ridge, max(_DAMPING * reach, _FLATTEST) * form.usual_curvature)

    def _solve(self, gradient: Array) -> Array:
        """Apply the inverse Hessian, by the two-loop recursion of L-BFGS."""
        assert self.gram is not None
        self._factor = self._factor or Cholesky(self.gram, self._damped_ridge(gradient))
        shares = []
        for moved, change in reversed(self._pairs):
            shares.append(moved @ gradient / (moved @ change))
            gradient = gradient - shares[-1] * change
        result = self._factor.solve(gradient)
        for (moved, change), share in zip(self._pairs, reversed(shares), strict=True):
            result += (share - change @ result / (moved @ change)) * moved
        return result


class ProximalDescent(Descent):
    """Each step minimises the quadratic model together with the terms that are not smooth.

    Attributes
    ----------
    is_exact : bool
        Whether the losses are squares, so that the model is the objective itself.
    """

    def __init__(self, form: Form, run: Run) -> None:
        super().__init__(form, run)
        self.is_exact = all(part.shape.curvature for part in form.data)
        self._budget = max(self._budget, _PROXIMAL_ROWS * form.n_features)
        self._is_separable = all(part.is_smooth for part in form.parts)

    def begin(self, theta: Array, width: float, gram: Array | None = None) -> None:
        theta = self.form.penalty.project(theta)
        super().begin(theta, width, gram)
        walls = (part for part in self.form.parts if part.shape.is_constraint)
        if any(wall.shape.violation(wall.rows.whole().z(theta)).any() for wall in walls):
            # A line search needs both ends to meet the constraints.
            self._settle(self._expand(self._target, refresh=self._cheap))

    def target(self) -> Array:
        return self._target

    def answer(self) -> Array:
        # Only the end of a full step has exact zeros and bounds.
        penalty, theta = self.form.penalty, self.at.theta
        ends = (0.0, penalty.lower, penalty.upper)
        same = all(np.array_equal(theta == end, self._target == end) for end in ends)
        return theta if same and not self.hints else self._target

    def estimated_gap(self) -> float:
        at, penalty, repaired = self.at, self.form.penalty, 2 * self.decrement
        low, high = self._aimed.penalty.safe_slopes(at.theta)
        has_room = (low < 0) & (high > 0) & (np.isinf(high) | (self._aimed is not self.form))
        if not (self._is_separable and has_room[:-1].all()):
            return repaired
        # Converging until the slopes are a feasible dual is cheaper than having them repaired.
        r = at.balanced_gradient() - penalty.ridge * at.theta
        slack = float(penalty.slack(at.theta, r, 0.0)[:-1].sum())
        return min(slack + self.decrement / 2, repaired / _EXHAUSTED)

    def _corrected_gram(self) -> Array:
        """Fold the BFGS pairs into the Hessian."""
        gram, pairs, self._pairs = self.gram, self._pairs, []
        assert gram is not None
        for moved, change in [] if self.is_exact else pairs:
            image, change = gram @ moved, change - self.form.penalty.ridge * moved
            if min(moved @ image, moved @ change) > 0:
                gram = dger(-1 / (moved @ image), image, image, a=gram.T)
                gram = dger(1 / (moved @ change), change, change, a=gram, overwrite_a=True).T
        self.gram = gram
        return gram

    def _minimise(self, form: Form) -> tuple[Iterate, float]:
        """Return the model's minimiser, and the step's square in the norm of the Gram matrix."""
        at, gram = self.at, self._corrected_gram()
        is_rough = self.smooth is not self.form
        found = minimise_model(form, at.theta, at.gradient, gram, at.value, self.run, is_rough)
        step = found.theta - at.theta
        return found, float(step @ gram @ step)

    def _find_direction(self) -> float:
        at, form = self.at, self.form
        if self.smooth is form:
            form = with_sliver(form, at.theta, self.run.aim(form, at.value))
        self._aimed, (found, energy) = form, self._minimise(form)
        self._target, self.hints, self.direction = found.theta, found.hints, found.theta - at.theta
        self._sharp = sharp_change(form, at.theta, found.theta)
        sliver = self.form.penalty.lasso - form.penalty.lasso
        self._relief = float(sliver @ (np.abs(found.theta) - np.abs(at.theta)))
        self.decrement = -float(at.gradient @ self.direction) - self._sharp
        # Under a smoothed kink, a step that no row's curvature resists is still to be taken.
        energy += 2 * form.penalty.smooth_value(self.direction)
        return energy if self.smooth is self.form else max(energy, self.decrement)


def engine_for(form: Form) -> type[Descent]:
    return Descent if form.has_smooth_penalties else ProximalDescent
