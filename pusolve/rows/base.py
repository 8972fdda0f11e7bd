"""What every storage offers: reductions over row blocks, with results whose size d alone sets."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from pusolve.losses import Argument, Array, Summand
from pusolve.rows.block import Block, Indices
from pusolve.rows.seal import Seal

T = TypeVar("T")

_LOOP_IS_FASTER = 0.25  # Up to this density a compiled loop beats dense products.
_FLOPS, _ALWAYS = 5e9, 5e8  # A slow core's operations in a second, and what is never refused.
_FAR = 8  # A column this many of its own ranges from zero loses digits when it is squared.


class OutOfTimeError(Exception):
    """The deadline passed. ``solve`` catches this and returns the best iterate."""


@dataclass
class Meter:
    """Counts the passes of one solve over its data, and holds its deadline."""

    passes: int = 0
    deadline: float = math.inf

    def check(self) -> None:
        if time.perf_counter() > self.deadline:
            raise OutOfTimeError

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """Suspend the deadline: even an answer that is cut short gets its certificate."""
        deadline, self.deadline = self.deadline, math.inf
        try:
            yield
        finally:
            self.deadline = deadline

    def affords(self, flops: float) -> bool:
        """Whether a factorisation, which nothing can interrupt, would end about in time."""
        return flops < _ALWAYS or time.perf_counter() + flops / _FLOPS < self.deadline


def is_far(low: Any, high: Any) -> Any:
    """Whether a range lies so far from zero that any two of its values subtract exactly."""
    return np.minimum(np.abs(low), np.abs(high)) > _FAR * (high - low)


@dataclass(frozen=True)
class Summary:
    """What validation learns about the rows as given.

    Attributes
    ----------
    y_low, y_high : float
        The range of the labels.
    y_is_sign : bool
        Whether every label is −1 or 1.
    low, high : arrays
        Each column's range where that ``is_far``, and elsewhere a part of its range that is not.
    squares : array
        Each column's sum of squares, without the weights.
    longest_row, longest_sum : int
        The most operations behind a score, and behind a sum over the rows.
    """

    n_rows: int
    total_weight: float
    largest_weight: float
    y_mean: float
    y_variance: float
    y_low: float
    y_high: float
    y_is_sign: bool
    low: Array
    high: Array
    squares: Array
    longest_row: int
    longest_sum: int
    longest_product: int = 0  # The same for Xᵀv alone, where that is shorter.


@dataclass(frozen=True)
class Reading:
    """How a solve reads some rows.

    Attributes
    ----------
    factor : float
        Multiplies the weights.
    centre, y_centre : array or None, and float
        What is taken from each x and y.
    argument : Argument or None
        Rewrites the labels and offsets, so that the shape's z is −y·(f + offset) in every row.
    one : float
        The rows' entry for the intercept: 1, or 0 where there is none.
    homogeneous : bool
        Drops the offsets, so that z is linear in θ.
    by_label : bool
        Multiplies each weight by the size of its label, and makes the label −1.
    summand : Summand or None
        The part of a likelihood that the rows are read for, which sets their weights and signs.
    y_range : (float, float) or None
        What the targets of a loss on residuals are clipped to.
    """

    factor: float = 1.0
    centre: Array | None = None
    y_centre: float = 0.0
    argument: Argument | None = None
    one: float = 1.0
    homogeneous: bool = False
    by_label: bool = False
    summand: Summand | None = None
    y_range: tuple[float, float] | None = None


def add(a: Any, b: Any) -> Any:
    """Merge two results of a reduction: tuples by entry, all else by ``+`` (so lists join)."""
    if isinstance(a, tuple):
        return getattr(type(a), "_make", tuple)(map(add, a, b))
    return None if a is None else a + b


def add_all(results: Iterable[T]) -> T:
    """Merge results in order."""
    return reduce(add, results)


class Rows(ABC):
    """Weighted, labelled rows, reached block by block.

    ``X``, ``y``, ``weight`` and ``offset`` hold the inputs. Each of the last three is one value per
    row, or a float that all rows share.
    """

    X: Any
    y: Any
    weight: Any
    offset: Any
    in_memory: bool
    storage: str  # "dense", "sparse" or "Dask", for people.
    n_rows: int
    n_features: int
    meter: Meter
    seal: Seal | None = None
    fold: tuple[Any, int] | None = None  # A ``Partition``, and the cell that these rows leave out.
    untamed: "Rows | None" = None  # The inputs, if wild rows of weight zero had to be replaced.

    @property
    def as_given(self) -> "Rows":
        """The rows whose ``X`` and ``y`` are what the user passed, for loading them again."""
        return self.untamed or self

    @property
    def n_entries(self) -> int:
        """The number of stored values, which is what a pass costs."""
        return self.n_rows * self.n_features

    @property
    def is_mostly_zero(self) -> bool:
        """Whether a compiled loop over the stored entries is quicker than BLAS on all."""
        return self.n_entries < _LOOP_IS_FASTER * self.n_rows * self.n_features

    @property
    def factoring_cost(self) -> float:
        """Estimate what forming and factoring a Newton matrix costs, in passes over the rows."""
        order = min(self.n_rows, self.n_features)
        return order / 12 + order**2 / 36 / max(self.n_rows, self.n_features)

    def validate(self, meter: Meter) -> None:  # noqa: B027
        """Make the pass that validates the rows, if it is still to be made, and count it here."""

    def summary(self) -> Summary:
        """Validate the rows on the first call, and describe them."""
        found, y = self._describe(), self.y
        if not isinstance(y, float) or found.y_low == found.y_high == found.y_mean == y:
            return found
        return replace(found, y_mean=y, y_variance=0.0, y_low=y, y_high=y, y_is_sign=abs(y) == 1)

    @abstractmethod
    def _describe(self) -> Summary:
        """Return the summary. What it says of a label that all rows share may be out of date."""

    @abstractmethod
    def reduce(self, function: Callable[[Block], T], *, gram: bool = False) -> T:
        """Make one pass: apply ``function`` to every block and merge the results with ``add``.

        ``gram`` asks for blocks that are large enough for a d × d result each.
        """

    @abstractmethod
    def per_row(self, function: Callable[[Block], Array]) -> Any:
        """Return one value per row; lazily where the rows are not in memory."""

    @abstractmethod
    def view(self, reading: Reading, meter: Meter) -> "Rows":
        """Return these rows as a solve reads them."""

    @abstractmethod
    def project(self, thetas: Sequence[Array]) -> "Rows":
        """Make one pass, and keep each row's scores under ``thetas`` beside it as new features."""

    @abstractmethod
    def take(self, ids: Indices) -> Block:
        """Copy the rows with these sorted numbers."""

    @abstractmethod
    def whole(self) -> Block:
        """Return all rows as one block. Only for rows that are in memory."""

    def columns(self, index: Indices, known: tuple[Indices, Block] | None = None) -> Block:
        """Return all rows on some sorted columns. Only for rows that are in memory.

        ``known`` is an earlier call's index and result, whose columns need not be picked again.
        """
        return self.whole().columns(index)

    @abstractmethod
    def matches(self, other: "Rows") -> bool:
        """Whether two samples have equal features, weights and offsets. Labels do not count."""

    def mean(self, centre: Array | None) -> Array:
        """Return the weighted mean of x − centre."""
        rows = self.view(Reading(1 / self.summary().total_weight, centre), Meter())
        return rows.reduce(lambda block: block.moment(1.0))[:-1]

    def moments(self, reading: Reading, meter: Meter) -> Array:
        """Return ``Block.moments`` of all rows, under the weights as they were given."""
        if self.fold:
            return self.fold[0].moments(reading, meter, without=self.fold[1])
        return self.view(reading, meter).reduce(Block.moments, gram=True)

    @abstractmethod
    def masked(self, mask: Any) -> "Rows":
        """Return these rows with the weight zero wherever the mask is false. Nothing is copied."""

    def subset(self, mask: Any) -> "Rows":
        """Return rows that count only where the mask is true. They may be a copy."""
        return self.masked(mask)

    def sample(self, size: int) -> Block:
        """Draw one row from each of ``size`` equal runs, so that sorted data is covered evenly."""
        edges = np.linspace(0, self.n_rows, size + 1).astype(np.intp)
        return self.take(np.random.default_rng(0).integers(edges[:-1], edges[1:]))
