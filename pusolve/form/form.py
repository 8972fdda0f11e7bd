"""The form: Σ ωᵢ·gᵢ(zᵢ) + c·θ + constant + Σ hⱼ(θⱼ), with θ = (w, b)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np

from pusolve.form.coordinates import Coordinates
from pusolve.form.parts import Label, Mean, Part, Source
from pusolve.linalg.rounding import EPS
from pusolve.losses import Argument, Array
from pusolve.penalties import Penalty
from pusolve.rows import Block, Indices, MemoryRows, Meter

_LEAST_STRUCTURED = 250
_GOOD_FIT = 1e-6  # An objective below this share of J₀ may be on its way to zero.


@dataclass(frozen=True, eq=False)
class Form:
    """A problem as the native solvers and the certificate see it.

    Without an intercept, every row's entry for it is 0 and it has a ridge, so b stays at 0.

    Attributes
    ----------
    parts : tuple of Part
        The observations come first.
    penalty : Penalty
    means : tuple of (Fraction, Mean)
        The linear terms with their multipliers, which ``linear`` and ``constant`` include.
    tilt, lift : array or float, and float
        The rest of ``linear`` and ``constant``.
    baseline : float
        J₀, the usual size of the objective: that of a model which has learned nothing.
    least_size : float
        The baseline that the user gave, which is a floor under the scale of an excess.
    least : float
        The sum of the likelihoods' least values, from which their size is measured.
    at_zero : float
        Where ``baseline`` is zero, what stands for it in the scale of an optimum of zero.
    slope : float
        Where it is zero, the usual slope.
    scale : float
        The usual size of a score: 1 for margins, and the spread of y for residuals, or else what
        the constraints state.
    spread : array
        The root mean square of each column of the data, or a guess where that is zero. Without a
        loss, that of its entries in the other matrices.
    """

    parts: tuple[Part, ...]
    penalty: Penalty
    baseline: float
    scale: float
    spread: Array
    coordinates: Coordinates
    meter: Meter
    means: tuple[tuple[Fraction, Mean], ...] = ()
    tilt: Array | float = 0.0
    lift: float = 0.0
    least_size: float = 0.0
    least: float = 0.0
    at_zero: float = 0.0
    slope: float = 1.0

    @cached_property
    def linear(self) -> Array:
        """The vector c."""
        start = np.zeros(self.n_features + 1) + self.tilt
        return sum((float(multiplier) * mean.moment for multiplier, mean in self.means), start)

    @cached_property
    def constant(self) -> float:
        return self.lift + sum(float(multiplier) * mean.shift for multiplier, mean in self.means)

    @cached_property
    def data(self) -> tuple[Part, ...]:
        """The parts that are observations."""
        return tuple(part for part in self.parts if part.is_data)

    @property
    def n_features(self) -> int:
        return len(self.spread) - 1

    @cached_property
    def n_rows(self) -> int:
        """The number of observations."""
        return sum(part.rows.n_rows for part in self.data)

    @cached_property
    def n_entries(self) -> int:
        return sum(part.rows.n_entries for part in self.parts)

    @cached_property
    def mass(self) -> float:
        """The total weight of the observations, or 1 if there are none."""
        return sum(part.mass for part in self.data) or 1.0

    @property
    def usual_slope(self) -> float:
        """The size of a loss's slope where its value is J₀."""
        return self.baseline / self.mass / self.scale or self.slope

    @property
    def unit(self) -> float:
        """J₀, or where that is zero, what a usual slope comes to over a usual score."""
        return self.baseline or self.slope * self.scale

    @cached_property
    def usual_curvature(self) -> Array:
        """For each coordinate, the ridge that resists it about as much as a smooth loss does."""
        return self.mass * self.usual_slope / self.scale * self.spread**2

    @property
    def factoring_cost(self) -> float:
        """Estimate what forming and factoring a Newton matrix costs, in passes over the rows."""
        return max((part.rows.factoring_cost for part in self.data), default=0.0)

    @property
    def is_structured(self) -> bool:
        """Whether a sparse factorisation is the cheaper one, as for a band."""
        return self.fill < 1

    @cached_property
    def fill(self) -> float:
        """Estimate the work of a sparse factorisation, as a share of a dense one's."""
        stored = (part for part in self.parts if part.source.columns is None)
        n, d = sum(part.rows.n_rows for part in stored), self.n_features
        if not self.in_memory or min(n, d) < _LEAST_STRUCTURED or 8 * self.n_entries > n * d:
            return np.inf
        blocks = [part.rows.whole() for part in self.parts]
        if any(block.is_implicit for block in blocks) or self.n_entries > 200 * (n + d):
            return np.inf
        return float(3 * Block.stack(blocks).sparse_flops / min(n, d) ** 3)

    @property
    def in_memory(self) -> bool:
        return all(part.rows.in_memory for part in self.parts)

    @property
    def is_convex(self) -> bool:
        return all(part.shape.concave_part is None for part in self.parts)

    @property
    def is_quadratic(self) -> bool:
        """Whether the Hessian is a constant."""
        return self.penalty.is_quadratic and all(part.shape.curvature for part in self.parts)

    @property
    def has_smooth_penalties(self) -> bool:
        """Whether every penalty is a square, and there is no constraint."""
        return self.penalty.is_quadratic and all(part.is_smooth for part in self.parts)

    @property
    def is_blockwise(self) -> bool:
        """Whether some term couples rows."""
        return any(part.shape.is_blockwise for part in self.parts)

    @property
    def width(self) -> float:
        """The width of the sharpest bend in a loss: zero if there is a kink."""
        return min((part.shape.width for part in self.data), default=np.inf)

    @property
    def may_be_unbounded(self) -> bool:
        """Whether the terms allow it. Only a linear term or a user's loss can fall without end."""
        low, high = self.penalty.slopes_at_infinity()
        falls = (-self.linear < low) | (-self.linear > high)
        return bool(falls.any()) or any(part.shape.floor < 0 for part in self.parts)

    def linear_rows(self) -> Iterator[tuple[Source, bool]]:
        """Yield each mean's rows, and whether it is labelled. Means may cancel on the intercept."""
        total = sum((multiplier for multiplier, _ in self.means), Fraction(0))
        moves = total or any(mean.labelled for _, mean in self.means)
        for _, mean in self.means:
            reading = mean.source.reading if moves else replace(mean.source.reading, one=0.0)
            yield replace(mean.source, reading=reading), mean.labelled

    def intercept_slopes(self) -> tuple[float, float]:
        """Return the objective's slope in b as b goes to −∞ and to +∞."""
        lowest = highest = float(self.linear[-1])
        for part in self.data:
            low, high = part.shape.low, part.shape.high
            # The weights of the rows whose z rises with b, and of those whose z falls.
            rising = part.mass * (1 - part.mean_label) / 2
            for weight, least, most in ((rising, low, high), (part.mass - rising, -high, -low)):
                if weight > 1e-15 * part.mass:
                    lowest, highest = lowest + weight * least, highest + weight * most
        return lowest, highest

    def usual_size(self, objective: float) -> float:
        """Guess the scale of an excess from the objective alone. Only a certificate knows it."""
        ceiling = max(abs(objective), self.baseline)
        if ceiling <= EPS * self.at_zero:
            return self.at_zero
        if self.means or np.any(self.tilt):
            return self.baseline or ceiling
        return min(
            max(objective - self.lift - self.least, self.least_size, _GOOD_FIT * self.baseline),
            ceiling,
        )

    def at_size(self, size: float) -> "Form":
        """Return the form in the units of a fit whose objective has this size."""
        targets = [p.shape for p in self.data if p.source.reading.argument is Argument.RESIDUAL]
        scale = max((shape.length(size / self.mass) for shape in targets), default=self.scale)
        return replace(self, baseline=size, scale=min(scale, self.scale))

    def tamed(self, limit: float) -> "Form":
        """Return the form with no target further out than this many usual scores, or itself.

        It has the same answer if those rows lie on a linear piece, and an objective that methods
        can still compare.
        """
        parts = [part.tamed(limit * self.scale) for part in self.parts]
        return self if parts == list(self.parts) else self.having(parts)

    def each(self, visit: Callable[[Label, Block], Any], *, gram: bool = False) -> list[Any]:
        """Make one pass, and return for each part the sum of ``visit`` over its blocks."""
        passes = self.meter.passes
        found = [part.rows.reduce(partial(visit, part.label), gram=gram) for part in self.parts]
        self.meter.passes = min(self.meter.passes, passes + 1)
        return found

    def total(self, risk: float, theta: Array) -> float:
        """Complete Σ ω·g to the objective."""
        return risk + float(self.linear @ theta) + self.constant + self.penalty.value(theta)

    def objective(self, theta: Array) -> float:
        """Return the objective, which leaves the constraints out."""
        return self.total(sum(self.each(partial(_risk, theta))), theta)

    def gradient(self, theta: Array) -> Array:
        """Return the gradient, or a subgradient, of all but the penalty and the constraints."""
        return sum(self.each(partial(_slopes, theta)), self.linear)

    def having(self, parts: Iterable[Part], tilt: Array | float = 0.0, lift: float = 0.0) -> "Form":
        """Return the form with other parts, and with tilt·θ + lift added."""
        return replace(self, parts=tuple(parts), tilt=self.tilt + tilt, lift=self.lift + lift)

    def mixed(self, other: "Form", share: Fraction) -> "Form":
        """Return (1 − share) times this form plus ``share`` times another risk's of one problem."""
        common = {part.slot for part in self.parts} & {part.slot for part in other.parts}
        parts = [part for part in self.parts if part.slot in common]
        tilt: Array | float = 0.0
        means, lift = [], 0.0
        for form, factor in ((self, 1 - share), (other, share)):
            own = [part for part in form.parts if part.slot not in common and factor]
            parts += [Part.of(p.slot, p.source, p.shape, factor * p.multiplier) for p in own]
            means += [(factor * multiplier, mean) for multiplier, mean in form.means if factor]
            tilt, lift = tilt + float(factor) * form.tilt, lift + float(factor) * form.lift
        ordered = tuple(sorted(parts, key=lambda part: part.slot))
        return replace(self, parts=ordered, means=tuple(means), tilt=tilt, lift=lift)

    def smoothed(self, width: float) -> "Form":
        """Return the form in which every loss bends over at least this width."""
        if width <= self.width:
            return self
        return self.having(
            replace(part, shape=part.shape.smoothed(width)) if part.is_data else part
            for part in self.parts
        )

    def sampled(self, size: int) -> "Form":
        """Return this problem on about this many of its observations."""

        def draw(part: Part) -> Part:
            if part.shape.is_blockwise and isinstance(part.rows, MemoryRows):
                return part  # Those are drawn one by one, which would break up their runs.
            # A small sample may weigh as much as a large one, so it keeps more than its share.
            share = max(part.rows.n_rows / self.n_rows, part.mass / self.mass)
            block = part.rows.sample(min(int(size * share) + 1, part.rows.n_rows))
            factor = part.mass / (block.total(1.0) or np.inf)
            return part.on(replace(block, weight=block.weight * factor))

        return self.having(draw(part) if part.is_data else part for part in self.parts)

    def restricted(self, columns: Indices) -> "Form":
        """Return the problem in these sorted coefficients and the intercept, the rest being 0."""
        if len(columns) == self.n_features:
            return self
        kept = np.append(columns, self.n_features)
        return replace(
            self,
            parts=tuple(part.restricted(columns) for part in self.parts),
            penalty=self.penalty.take(kept),
            spread=self.spread[kept],
            coordinates=Coordinates(len(columns)),
            means=tuple((m, replace(each, moment=each.moment[kept])) for m, each in self.means),
            tilt=self.tilt[kept] if isinstance(self.tilt, np.ndarray) else self.tilt,
        )


def _risk(theta: Array, part: Label, block: Block) -> float:
    return block.total(part.shape.value(block.z(theta)))


def _slopes(theta: Array, part: Label, block: Block) -> Array:
    return block.moment(block.signed(part.shape.slope(block.z(theta))))
