"""What every storage offers: reductions over row blocks, with results whose size d alone sets."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from pusolve.losses import Array
from pusolve.rows.block import Block, Indices

T = TypeVar("T")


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


@dataclass(frozen=True)
class Summary:
    """What validation learns about the rows as given.

    ``low`` and ``high`` bracket a sample of each column and, in their last entry, of y. They only
    guide the choice of a centre, so a sample will do.
    """

    n_rows: int
    total_weight: float
    y_mean: float
    y_variance: float
    low: Array
    high: Array


def add(a: Any, b: Any) -> Any:
    """Merge two results of a reduction: tuples by entry, all else by ``+`` (so lists join)."""
    if isinstance(a, tuple):
        return tuple(map(add, a, b))
    return None if a is None else a + b


def add_all(results: Iterable[T]) -> T:
    """Merge results in order."""
    return reduce(add, results)


class Rows(ABC):
    """Weighted, labelled rows, reached block by block."""

    X: Any
    y: Any
    weight: Any
    in_memory: bool
    is_sparse: bool
    n_rows: int
    n_features: int
    meter: Meter

    @property
    def n_entries(self) -> int:
        """The number of stored values, which is what a pass costs."""
        return self.n_rows * self.n_features

    def validate(self, meter: Meter) -> None:  # noqa: B027
        """Make the pass that validates the rows, if it is still to be made, and count it here."""

    @abstractmethod
    def summary(self) -> Summary:
        """Validate the rows on the first call, and describe them."""

    @abstractmethod
    def reduce(self, function: Callable[[Block], T], *, gram: bool = False) -> T:
        """Make one pass: apply ``function`` to every block and merge the results with ``add``.

        ``gram`` asks for blocks that are large enough for a d × d result each.
        """

    @abstractmethod
    def per_row(self, function: Callable[[Block], Array]) -> Any:
        """Return one value a row; lazily where the rows are not in memory."""

    @abstractmethod
    def view(self, *, factor: float, centre: Array | None, meter: Meter) -> "Rows":
        """Return these rows with weights times ``factor`` and ``centre`` taken from (x, y)."""

    @abstractmethod
    def project(self, thetas: Sequence[Array]) -> "Rows":
        """Make one pass, and keep each row's scores under ``thetas`` beside it as new features."""

    @abstractmethod
    def take(self, ids: Indices) -> Block:
        """Copy the rows with these sorted numbers."""

    @abstractmethod
    def whole(self) -> Block:
        """Return all rows as one block. Only for rows that are in memory."""

    def mean(self, centre: Array | None) -> Array:
        """Return the weighted mean of (x − centre, 1)."""
        rows = self.view(factor=1 / self.summary().total_weight, centre=centre, meter=Meter())
        return rows.reduce(lambda block: block.moment(1.0))

    def sample(self, size: int) -> Block:
        """Draw one row from each of ``size`` equal runs, so that sorted data is covered evenly."""
        edges = np.linspace(0, self.n_rows, size + 1).astype(np.intp)
        return self.take(np.random.default_rng(0).integers(edges[:-1], edges[1:]))
