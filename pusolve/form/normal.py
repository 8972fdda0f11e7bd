"""The normal form: Σ weightᵢ·g(fᵢ) + c·θ + constant + (λ/2)‖w‖², with θ = (w, b)."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.form import doubled
from pusolve.form.cholesky import EPS
from pusolve.form.hessian import sampled_gram
from pusolve.form.pointwise import Logistic, Pointwise, Smoothed, Squared
from pusolve.losses import Array
from pusolve.rows import Block, MemoryRows, Meter, Rows

Smooth = Squared | Logistic | Smoothed

_FAR = 8  # A column this many of its own ranges from zero loses digits when it is squared.


@dataclass(frozen=True)
class Expansion:
    """The objective near θ, from one pass."""

    theta: Array
    risk: float  # Σ weight·g
    value: float
    gradient: Array
    cross: Array  # Σ weight·g″·(x, 1): the Hessian's last column. Only its last entry if smoothed.
    n_curved: int  # Rows with g″ > 0; counted for a smoothed loss only.
    hessian: Array | None  # Without the penalty.
    slopes: list[Array]  # g′ by block; empty unless the rows are in memory and g is not smoothed.


@dataclass(frozen=True)
class NormalForm:
    """A convex problem as the native solvers and the certificate see it.

    Attributes
    ----------
    rows : Rows
        Centred by ``centre``, so b here is the score of the centre.
    mass : float
        The sum of the weights.
    baseline : float
        J₀, the floor under the scale of a relative gap.
    dual_unit : float
        The user's dual variable is this multiple of the slope of g.
    centre : array or None
        What was taken from each (x, y).
    extent : array or float
        The rough size of each centred column, for estimates of rounding error.
    cache : dict
        What does not depend on λ, such as the Gram matrix. A path shares it between its solves.
    """

    rows: Rows
    loss: Pointwise
    linear: Array
    lam: float
    fit_intercept: bool
    mass: float
    baseline: float
    constant: float = 0.0
    dual_unit: float = 1.0
    centre: Array | None = None
    extent: Array | float = 0.0
    cache: dict[str, Any] = field(default_factory=dict)

    @property
    def n_features(self) -> int:
        return self.rows.n_features

    def with_lam(self, lam: float) -> "NormalForm":
        """Return the same data and cache under another λ."""
        return replace(self, lam=lam)

    def altered(self, **changes: Any) -> "NormalForm":
        """Return a different problem, which must not inherit the cache."""
        return replace(self, cache={}, **changes)

    def sampled(self, size: int) -> "NormalForm":
        """Return this problem on a sample of its rows."""
        block = self.rows.sample(size)
        factor = self.mass / (block.total(1.0) or np.inf)
        meter = Meter(deadline=self.rows.meter.deadline)
        return self.altered(rows=MemoryRows.of(block).view(factor=factor, centre=None, meter=meter))

    def pack(self, coef: Array, intercept: float) -> Array:
        """Turn the user's model into θ."""
        if self.centre is not None:
            intercept = doubled.dot(np.append(self.centre, intercept), np.append(coef, (-1.0, 1.0)))
        return np.append(coef, intercept)

    def unpack(self, theta: Array) -> tuple[Array, float]:
        """Turn θ into the user's model."""
        coef, intercept = theta[:-1].copy(), float(theta[-1])
        if self.centre is not None:
            intercept = doubled.dot(np.append(self.centre, intercept), np.append(-coef, (1.0, 1.0)))
        return coef, intercept

    def penalty(self, theta: Array) -> float:
        w = theta[:-1]
        return self.lam / 2 * float(w @ w) if self.lam else 0.0

    def total(self, risk: float, theta: Array) -> float:
        """Complete Σ weight·g to the objective."""
        return risk + float(self.linear @ theta) + self.constant + self.penalty(theta)

    def complete_gradient(self, moment: Array, theta: Array) -> Array:
        """Complete Σ weight·u·(x, 1) to the gradient of the objective, or of the Lagrangian."""
        gradient = moment + self.linear
        gradient[:-1] += self.lam * theta[:-1]
        if not self.fit_intercept:
            gradient[-1] = 0
        return gradient

    def objective(self, theta: Array) -> float:
        loss = self.loss
        risk = self.rows.reduce(lambda block: block.total(loss.value(block.scores(theta), block.y)))
        return self.total(risk, theta)

    def cancellation(self, theta: Array, risk: float) -> float:
        """Estimate the error that rounding in Xw puts into Σ weight·g.

        It matters only where large terms cancel, as they do between nearly dependent columns.
        """
        noise = EPS * float(np.linalg.norm(self.extent * theta[:-1]))
        # The rows' errors are independent, so their first-order effects add like a random walk.
        averaged = noise / np.sqrt(self.rows.n_rows)
        if isinstance(self.loss, Squared):
            return 2 * averaged * np.sqrt(self.mass * risk) + self.mass * noise * noise
        return self.mass * self.loss.top * averaged

    def allowance(self, tol: float, objective: float) -> float:
        """Return the largest gap that counts as optimal."""
        return tol * max(abs(objective), self.baseline)

    def expand(self, theta: Array, loss: Any = None, *, hessian_rate: float = 0.0) -> Expansion:
        """Expand the objective at θ, with a smooth ``loss`` in place of its own if one is given.

        A row enters the Hessian with probability min(1, hessian_rate·weight·g″): 0 asks for no
        Hessian and inf for the exact one. The last expansion is kept, so that the pass on which a
        solver stops also serves the certificate.
        """
        loss = loss or self.loss
        last_loss, last_theta, sums = self.cache.get("expansion", (None, None, None))
        if hessian_rate or last_loss != loss or not np.array_equal(theta, last_theta):
            # A squared loss has constant curvature, so a Gram matrix already holds its cross term.
            known = self.cache["gram"][0][-1] if "gram" in self.cache else None
            keep = self.rows.in_memory
            visit = partial(_expand_block, loss, theta, hessian_rate, keep, known is None)
            exact = hessian_rate == np.inf
            risk, moment, cross, count, gram, slopes = self.rows.reduce(visit, gram=exact)
            cross = cross if known is None else known
            sums = risk, moment, cross, count, gram and gram.matrix(), slopes
            self.cache["expansion"] = loss, theta.copy(), sums
        risk, moment, *rest = sums
        gradient = self.complete_gradient(moment, theta)
        return Expansion(theta, risk, self.total(risk, theta), gradient, *rest)


def _expand_block(
    loss: Smooth, theta: Array, rate: float, keep: bool, crossed: bool, block: Block
) -> tuple:
    value, slope, curvature = loss.expand(block.scores(theta), block.y)
    hessian = sampled_gram(block, block.weight * curvature, rate) if rate else None
    cross: Array | None
    if isinstance(loss, Smoothed):
        cross, n_curved = np.array([block.total(curvature)]), int(np.count_nonzero(curvature != 0))
    else:
        cross, n_curved = block.moment(curvature) if crossed else None, 0
    kept = [slope] if keep and not isinstance(loss, Smoothed) else []
    return block.total(value), block.moment(slope), cross, n_curved, hessian, kept


def prepare_rows(
    rows: Rows, meter: Meter, *, mass: float, fit_intercept: bool, centre_y: bool = False
) -> tuple[Rows, Array | None, Array]:
    """Scale the weights to sum to ``mass``, and centre whatever lies far from zero.

    Centring costs a copy of each block as it is read, so other columns are left alone. Returns the
    rows with their centre and extent.
    """
    rows.validate(meter)
    summary = rows.summary()
    low, high = summary.low, summary.high
    far = np.minimum(np.abs(low), np.abs(high)) > _FAR * (high - low)
    far[-1] &= centre_y
    # The intercept absorbs the centre, and a value this close to it is subtracted exactly.
    centre = np.where(far, low, 0.0) if fit_intercept and far.any() else None
    extent = np.where(far & fit_intercept, high - low, np.maximum(high, -low))[:-1]
    return rows.view(factor=mass / summary.total_weight, centre=centre, meter=meter), centre, extent
