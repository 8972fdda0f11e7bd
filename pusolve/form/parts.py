"""The sums over rows that a form is made of: those under a shape, and those that are linear."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pusolve.linalg.rounding import UNIT, gamma
from pusolve.losses import Argument, Array, PerRow, Shape
from pusolve.losses.typical import glimpse
from pusolve.rows import Block, Indices, MemoryRows, Meter, Reading, Rows

TINY_NORM = 1e-155  # More than a norm can lose when the squares in it underflow.


@dataclass(frozen=True, eq=False)
class Source:
    """Rows as the user gave them, and how they are read. It is what a proof is about.

    Attributes
    ----------
    is_data : bool
        Whether these are observations, which are averaged, or the rows of a penalty or a
        constraint, which are summed.
    columns : array of int, or None
        If the rows are rows of the identity, the coordinate of each.
    is_computed : bool
        Whether they may be products or factors of matrices, and so have the rounding of those.
    """

    given: Rows
    reading: Reading
    meter: Meter
    is_data: bool
    columns: Indices | None = None
    is_computed: bool = False

    def view(self, multiplier: Fraction) -> Rows:
        """Return the rows with the weights ω."""
        return self.given.view(replace(self.reading, factor=self.factor(multiplier)), self.meter)

    def factor(self, multiplier: Fraction) -> float:
        """Return what turns a given weight into ω."""
        return float(multiplier) / (self.given.summary().total_weight if self.is_data else 1.0)

    def heaviest(self, multiplier: Fraction) -> float:
        """Bound the weights ω."""
        summary, summand = self.given.summary(), self.reading.summand
        most = max(map(summand.weight, (summary.y_low, summary.y_high))) if summand else 1.0
        return self.factor(multiplier) * summary.largest_weight * float(most)

    @cached_property
    def norms(self) -> Array:
        """Bound the length of each column of the rows aᵢ, without their weights."""
        summary, centre = self.given.summary(), self.reading.centre
        root = math.sqrt(summary.n_rows)
        norms = np.sqrt(summary.squares * (1 + gamma(summary.longest_sum))) + TINY_NORM
        if centre is not None:
            reach = np.maximum(summary.high - centre, centre - summary.low)
            norms = np.where(centre != 0, root * reach, norms)
        return np.append(norms, root * self.reading.one)

    @cached_property
    def is_blank(self) -> bool:
        """Whether every target and every offset is known to be zero."""
        rows = self.given
        return isinstance(rows, MemoryRows) and not (np.any(rows.y) or np.any(rows.offset))

    @cached_property
    def sum_error(self) -> float:
        """Bound the error of a weighted sum over the rows, as a share of its terms' sizes.

        One chain of additions is the sum's own, and one is behind the total weight in ω.
        """
        return gamma(2 * self.given.summary().longest_sum + 32)

    @cached_property
    def moment_error(self) -> float:
        """The same for Σ ω·u·a alone."""
        summary = self.given.summary()
        return gamma(2 * (summary.longest_product or summary.longest_sum) + 32)

    @cached_property
    def column_errors(self) -> PerRow:
        """The same for each entry. A sparse column's sum has only as many terms as it stores."""
        rows = self.given
        is_sparse = isinstance(rows, MemoryRows) and rows.is_sparse
        if not is_sparse or (self.is_data and np.ndim(rows.weight)):  # ω then hides a long sum.
            return self.moment_error
        counts = np.append(np.bincount(rows.X.indices, minlength=rows.n_features), rows.n_rows)
        return np.minimum((counts + 48) * 1.02 * UNIT, self.moment_error)

    @cached_property
    def score_error(self) -> float:
        """Bound the error of z as a share of Σ|aⱼ·θⱼ| + |offset|."""
        return gamma(self.given.summary().longest_row + 4)


class Label(NamedTuple):
    """What a pass needs to know of a part. It holds no rows, so it is cheap to send to a worker."""

    slot: int
    shape: Shape
    is_data: bool
    may_be_far: bool = False  # Whether a wild target can lie on a linear piece.

    def glimpse(self, block: Block, values: Array) -> list[Array]:
        """Return what tells a typical row's loss, where that is needed."""
        return [glimpse(values, block.weight)] if self.may_be_far else []


@dataclass(frozen=True, eq=False)
class Part:
    """Σ ωᵢ·g(zᵢ) over some rows, with zᵢ = −yᵢ·(aᵢ·θ + offsetᵢ).

    Attributes
    ----------
    slot : int
        Names the part in a dual, in every form of one problem.
    mass : float
        The sum of the weights ω.
    source, multiplier
        What the rows are, exactly. A solver's own subproblems keep them only as a guide to scale.
    """

    slot: int
    rows: Rows
    shape: Shape
    mass: float
    source: Source
    multiplier: Fraction

    @classmethod
    def of(cls, slot: int, source: Source, shape: Shape, multiplier: Fraction) -> "Part":
        mass = source.factor(multiplier) * source.given.summary().total_weight
        if (summand := source.reading.summand) and summand.label:
            summary = source.given.summary()
            mass *= float(summand.weight(summary.y_mean)) + source.sum_error * summary.y_high
        return cls(slot, source.view(multiplier), shape, mass, source, multiplier)

    @property
    def is_data(self) -> bool:
        return self.source.is_data

    @property
    def label(self) -> Label:
        shape, on_targets = self.shape, self.source.reading.argument is Argument.RESIDUAL
        linear = math.isfinite(shape.low) or math.isfinite(shape.high)
        return Label(self.slot, shape, self.is_data, on_targets and linear)

    @property
    def mean_label(self) -> float:
        """The weighted mean of y, which is ±1 in every row."""
        if self.rows.in_memory:
            return Block(self.rows.X, self.rows.weight, 0.0).total(self.rows.y) / self.mass
        if summand := self.source.reading.summand:
            return -summand.side
        is_margin = self.source.reading.argument is Argument.MARGIN
        return self.source.given.summary().y_mean if is_margin else -1.0

    @property
    def is_smooth(self) -> bool:
        """Whether Newton's method takes it, after smoothing if it is data."""
        return self.is_data or self.shape.curvature is not None

    def reach(self, spread: Array) -> float:
        """Return the usual z of these rows, under a model whose scores are about 1."""
        return (
            float(np.linalg.norm(self.source.norms / spread)) / math.sqrt(self.rows.n_rows) or 1.0
        )

    def tamed(self, limit: float) -> "Part":
        """Return this part with its wild targets drawn in to ``limit`` from the median one."""
        given, summary = self.source.given, self.source.given.summary()
        if not self.label.may_be_far or summary.y_high - summary.y_low <= limit:
            return self
        middle = float(np.median(given.sample(min(given.n_rows, 1001)).y))
        reading = replace(self.source.reading, y_range=(middle - limit, middle + limit))
        return Part.of(
            self.slot, replace(self.source, reading=reading), self.shape, self.multiplier
        )

    def on(self, block: Block) -> "Part":
        """Return this part on other rows, whose passes are not counted."""
        rows = MemoryRows.of(
            block, Meter(deadline=self.rows.meter.deadline), self.shape.is_blockwise
        )
        return replace(self, rows=rows, mass=block.total(1.0))

    def restricted(self, columns: Indices) -> "Part":
        """Return this part on some sorted columns."""
        block, own = self.rows.columns(columns), self.source.columns
        if own is None or self.shape.is_blockwise:  # A group keeps all its rows.
            return replace(self.on(block), source=replace(self.source, columns=None))
        kept = np.isin(own, columns).nonzero()[0]
        source = replace(self.source, columns=columns.searchsorted(own[kept]))
        return replace(self.on(block.take(kept)), source=source)


@dataclass(frozen=True, eq=False)
class Mean:
    """The weighted mean of f + offset over some rows, or of y·(f + offset) if ``labelled``.

    It is moment·θ + shift. ``size`` bounds the length of the weights times those labels, and
    ``shift_size`` the sizes of the terms in ``shift``. ``is_own`` says that it is part
    of a likelihood, whose least value is known.
    """

    source: Source
    labelled: bool
    moment: Array
    shift: float
    size: float
    shift_size: float
    is_own: bool = False

    @classmethod
    def of(cls, source: Source, labelled: bool) -> "Mean":
        rows, summary = source.given, source.given.summary()
        if not labelled and isinstance(rows.offset, float) and source.reading.one:
            # Dask data has this from the pass that validated it.
            moment = np.append(rows.mean(source.reading.centre), source.reading.one)
            size = math.sqrt(summary.largest_weight / summary.total_weight)
            return cls(source, labelled, moment, rows.offset, size, abs(rows.offset))

        def visit(block: Block) -> tuple[Array, float, float, float]:
            y: PerRow = block.y if labelled else 1.0
            shift = y * block.offset
            return block.moment(y), block.total(shift), block.squares(y), block.total(np.abs(shift))

        moment, shift, squares, shift_size = source.view(Fraction(1)).reduce(visit)
        return cls(source, labelled, moment, shift, math.sqrt(squares) + TINY_NORM, shift_size)
