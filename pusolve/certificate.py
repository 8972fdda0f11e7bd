"""The duality gap of an answer, recomputed from the data.

For any u in the domain of g*, the objective minus the dual bound D(u) is

    Σ weight·[g(f) + g*(u) − u·f]  +  ‖λw + Σ weight·u·x + c_w‖²/(2λ)  +  b·(Σ weight·u + c_b).

The first two parts are non-negative and are summed as they stand. The last must vanish for D(u) to
be a bound at all, so a solver's u is only a hint: it is clipped and then repaired until it does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.form import Kinked, NormalForm, Smoothed, Squared, quadratic
from pusolve.form.cholesky import EPS
from pusolve.form.exact import exact_expansion
from pusolve.losses import Array
from pusolve.rows import Block, Indices
from pusolve.rows.block import pick


@dataclass(frozen=True)
class Multipliers:
    """Dual values for the rows with the sorted numbers ``ids``, or for all rows."""

    values: Array
    ids: Indices | None = None


@dataclass(frozen=True)
class Iterate:
    """A solver's θ, with a hint at the dual. Rows without a hint take the slope of g."""

    theta: Array
    hint: Multipliers | Smoothed | None = None
    next_theta: Array | None = None  # One step on and not checked: the better point to build on.

    def dual_on(self, loss: Any, block: Block) -> Array:
        """Return the hinted u of a block's rows, within the domain of g* but not repaired."""
        return _Recipe(loss, self.theta, self.hint)(block)


@dataclass(frozen=True)
class Certificate:
    """θ, its objective, and a bound on how far that is above the optimum.

    ``dual`` builds the feasible u behind the bound; only the final answer needs it.
    """

    theta: Array
    objective: float
    gap: float
    dual: Callable[[], Any]

    @property
    def lower_bound(self) -> float:
        return self.objective - self.gap

    def proves(self, form: NormalForm, tol: float) -> bool:
        """Whether the gap is small enough to call θ optimal."""
        return bool(np.isfinite(self.objective) and self.gap <= form.allowance(tol, self.objective))

    def bounded_by(self, other: "Certificate") -> "Certificate":
        """Keep θ, and take the other's bound on the same problem if it is the better one."""
        gap = max(self.objective - other.objective, 0) + other.gap
        if not gap < self.gap:
            return self
        return replace(self, gap=gap + 2 * EPS * abs(self.objective), dual=other.dual)


def certify(form: NormalForm, iterate: Iterate, tol: float, *, quick: bool = False) -> Certificate:
    """Bound the excess of an iterate. Costlier bounds are tried only while ``tol`` is not met.

    ``quick`` rules out the bound that needs a factorisation.
    """
    # The certificate is for the model that the user gets, whose intercept has been rounded.
    theta = form.pack(*form.unpack(iterate.theta))
    found = None
    if isinstance(form.loss, Squared) or (
        iterate.hint is None and not isinstance(form.loss, Kinked)
    ):
        found = _from_slopes(form, theta)
    if found is None or (iterate.hint is not None and not found.proves(form, tol)):
        hinted = _from_hint(form, theta, iterate.hint)
        found = hinted if found is None or hinted.gap < found.gap else found
    if not np.isfinite(found.objective):
        return replace(found, objective=np.inf, gap=np.inf)
    curved = isinstance(form.loss, Squared) and not quick and quadratic.can_factor(form)
    if not form.linear.any() and found.objective - form.constant < found.gap:
        # Every g is non-negative, which is the bound that u = 0 gives.
        zeros = partial(form.rows.per_row, lambda block: np.zeros(len(block)))
        found = replace(found, gap=found.objective - form.constant, dual=zeros)
    if curved and not found.proves(form, tol):
        found = min(found, _from_curvature(form, theta, tol), key=lambda each: each.gap)
    return found


def _conclude(
    form: NormalForm,
    theta: Array,
    risk: float,
    gap: float,
    dual: Callable[[], Any],
    exact: bool = False,
) -> Certificate:
    """Allow for the rounding of the objective itself, so that the bound holds in float64 too."""
    size = risk + float(np.abs(form.linear) @ np.abs(theta)) + form.penalty(theta)
    gap += 4 * EPS * (size + abs(form.constant)) + (0 if exact else form.cancellation(theta, risk))
    return Certificate(theta, form.total(risk, theta), float(gap) if gap >= 0 else np.inf, dual)


def _stationarity(form: NormalForm, theta: Array, gradient: Array) -> float:
    """Return the parts of the gap that the gradient of the Lagrangian gives."""
    if form.lam == 0:
        return np.inf
    # After the repair, the last entry is rounding error.
    return float(gradient[:-1] @ gradient[:-1]) / (2 * form.lam) + abs(theta[-1] * gradient[-1])


def _tilt(form: NormalForm, imbalance: float, room: float) -> float | None:
    """Return the t for which u + t·room balances the intercept, or None if there is none."""
    if isinstance(form.loss, Squared) or abs(imbalance) < room:
        return -imbalance / room
    return 0.0 if abs(imbalance) <= 8 * EPS * form.mass * form.loss.top else None


def _repaired(
    form: NormalForm, tilt: float, kept: list[Array], recipe: Callable[[Block], Array]
) -> Any:
    """Build the dual from the blocks that were kept, or else lazily from the recipe."""
    loss, unit = form.loss, form.dual_unit

    def finish(u: Array) -> Array:
        u = u + tilt * loss.room(u)
        return u if unit == 1 else unit * u

    if kept:
        return np.concatenate([finish(u) for u in kept])
    return form.rows.per_row(lambda block: finish(recipe(block)))


def _slopes(loss: Any, theta: Array, block: Block) -> Array:
    return loss.slope(block.scores(theta), block.y)


def _slopes_after(theta: Array, step: Array, block: Block) -> Array:
    # Not the scores of θ − step: the step corrects these very scores, rounding errors and all.
    return 2 * (block.scores(theta) - block.y) - 2 * block.scores(step)


def _from_slopes(form: NormalForm, theta: Array) -> Certificate | None:
    """Certify a smooth loss with u = g′(f), whose slack is zero and whose room is g″(f)."""
    at = form.expand(theta)
    tilt = _tilt(form, at.gradient[-1], at.cross[-1])
    if tilt is None:
        return None
    gradient = at.gradient + tilt * at.cross
    gap = tilt**2 * form.loss.bend * at.cross[-1] + _stationarity(form, theta, gradient)
    dual = partial(_repaired, form, tilt, at.slopes, partial(_slopes, form.loss, theta))
    return _conclude(form, theta, at.risk, gap, dual)


def _from_curvature(form: NormalForm, theta: Array, tol: float) -> Certificate:
    """Certify a quadratic by its excess ½·gᵀH⁻¹g; u is then the slope at the minimiser."""
    at, factor = form.expand(theta), quadratic.factor(form)
    risk, gradient = at.risk, at.gradient
    # H⁻¹ magnifies the gradient's rounding error as much as the columns are dependent.
    exact = isinstance(factor, quadratic.OrthogonalFactor) or (
        form.cancellation(theta, risk) > form.allowance(tol / 10, at.value)
    )
    if exact:
        risk, gradient = exact_expansion(form, theta)
    step = factor.solve(gradient)
    gap = abs(gradient @ step) / 2 / (1 - factor.error) if factor.error <= 0.5 else np.inf
    correction = partial(_slopes_after, theta, factor.solve(at.gradient))
    return _conclude(form, theta, risk, gap, partial(_repaired, form, 0.0, [], correction), exact)


@dataclass(frozen=True)
class _Recipe:
    """How to get u on any block: the hint, clipped, then blended towards an end of the domain."""

    loss: Any
    theta: Array
    hint: Multipliers | Smoothed | None
    blend: float = 0.0  # Towards the upper end if positive, the lower if negative.

    def __call__(self, block: Block) -> Array:
        f = block.scores(self.theta)
        return self._dual(block, f, self.loss.slope(f, block.y))

    def _dual(self, block: Block, f: Array, slope: Array) -> Array:
        hint, u = self.hint, slope.copy()
        if isinstance(hint, Smoothed):
            u = hint.derivatives(f, block.y)[0]
        elif hint is not None and hint.ids is None:
            u = self.loss.clip(hint.values[block.start : block.start + len(block)].copy(), block.y)
        elif hint is not None and hint.ids is not None:
            given, rows = block.locate(hint.ids)
            u[rows] = self.loss.clip(hint.values[given], pick(block.y, rows))
        if self.blend:
            end = self.loss.top * (np.sign(self.blend) - block.y) / 2
            u = self.loss.clip(u + abs(self.blend) * (end - u), block.y)
        return u

    def sums(self, keep: bool, block: Block) -> tuple:
        f = block.scores(self.theta)
        slope = self.loss.slope(f, block.y)
        u = self._dual(block, f, slope)
        # Away from its kinks a piecewise linear loss has neither slack nor room.
        loose = (u != slope).nonzero()[0] if isinstance(self.loss, Kinked) else None
        if loose is None or 4 * len(loose) > len(block):
            part, slack = block, self.loss.slack(f, block.y, u)
        else:
            part = block.take(loose)
            slack = self.loss.slack(f[loose], part.y, u[loose])
        return (
            block.total(self.loss.value(f, block.y)),
            block.moment(u),
            part.moment(slack.room),
            part.total(slack.value),
            part.total(slack.lean),
            block.total(block.y),
            [u] if keep else [],
        )


def _from_hint(form: NormalForm, theta: Array, hint: Multipliers | Smoothed | None) -> Certificate:
    recipe = _Recipe(form.loss, theta, hint)
    for _ in range(3):
        sums = form.rows.reduce(partial(recipe.sums, form.rows.in_memory))
        risk, moment, room, slack, lean, label_sum, kept = sums
        gradient = form.complete_gradient(moment, theta)
        tilt = _tilt(form, gradient[-1], room[-1])
        if tilt is not None:
            gap = max(slack + tilt * lean, 0) + tilt**2 * form.loss.bend * room[-1]
            gap += _stationarity(form, theta, gradient + tilt * room)
            return _conclude(form, theta, risk, gap, partial(_repaired, form, tilt, kept, recipe))
        # The hint is too far off for a tilt. Moving every row towards one end always works.
        side = np.sign(recipe.blend) or -np.sign(gradient[-1])
        reach = form.loss.top * (side * form.mass - label_sum) / 2 - moment[-1]
        share = abs(recipe.blend) - (1 - abs(recipe.blend)) * gradient[-1] / reach
        recipe = replace(recipe, blend=side * min(share, 1.0))
    return _conclude(form, theta, risk, np.inf, lambda: None)
