"""Rows that this process can address: arrays of any dtype, memory maps and CSR matrices."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.rows import threads
from pusolve.rows.base import Meter, Rows, Summary, T, add_all
from pusolve.rows.block import Block, Indices, PerRow, pick, rows_per_block

_PARALLEL_WORK = 2**24  # Dense entries read. Below this, threads cost more than they save.
_HEAVY = 8  # The least that a sparse entry, or an entry of a Gram pass, counts for.
_GROUPS = 8  # Fixed, so that the order of additions, and the answer, is the same on any machine.
_SUMMARY_ROWS = 64


@dataclass
class MemoryRows(Rows):
    """A matrix as the caller stored it. Blocks are converted and centred as they are read."""

    X: Any
    weight: PerRow = 1.0
    y: PerRow = -1.0
    centre: Array | None = None
    start: int = 0
    meter: Meter = field(default_factory=Meter)

    in_memory = True

    def __post_init__(self) -> None:
        self.n_rows, self.n_features = self.X.shape
        self.is_sparse = not isinstance(self.X, np.ndarray)

    @classmethod
    def of(cls, block: Block) -> "MemoryRows":
        """Wrap a block."""
        return cls(block.X, block.weight, block.y)

    @property
    def n_entries(self) -> int:
        return self.X.nnz if self.is_sparse else self.X.size

    def summary(self) -> Summary:
        return self._summary

    @cached_property
    def _summary(self) -> Summary:
        weight, y, n = self.weight, self.y, self.n_rows
        counted = np.flatnonzero(weight) if isinstance(weight, np.ndarray) else range(n)
        stride = -(-len(counted) // _SUMMARY_ROWS)
        sample = self.take(np.asarray(counted[::stride]))
        if sample.is_sparse:
            low, high = _sparse_range(sample.X)
        else:
            low, high = sample.X.min(axis=0), sample.X.max(axis=0)
        everything = Block(self.X, weight, y)
        total = everything.total(1.0)
        anchor = float(np.min(sample.y))  # Subtracted first, so that a constant y has variance 0.
        offset = everything.total(y - anchor) / total
        variance = everything.total((y - anchor - offset) ** 2) / total
        return Summary(
            n,
            total,
            anchor + offset,
            variance,
            np.append(low, anchor),
            np.append(high, np.max(sample.y)),
        )

    def _read(self, index: Any, start: int) -> Block:
        X = self.X[index]
        if self.centre is not None:
            X = np.subtract(X, self.centre, dtype=np.float64)
        elif not self.is_sparse and not _suits_blas(X):
            X = np.ascontiguousarray(X, dtype=np.float64)
        return Block(X, pick(self.weight, index), pick(self.y, index), self.start + start)

    @cached_property
    def _sparse_blocks(self) -> list[Block]:
        # Each block adds a result of length d, so sparse rows are split only to feed threads.
        count = min(4, self.n_rows) if _HEAVY * self.X.nnz >= _PARALLEL_WORK else 1
        if count == 1:
            return [self.whole()]
        edges = np.linspace(0, self.n_rows, count + 1).astype(int)
        return [self._read(slice(a, b), a) for a, b in pairwise(edges)]

    def reduce(
        self, function: Callable[[Block], T], *, gram: bool = False, parallel: bool = True
    ) -> T:
        self.meter.passes += 1
        step = rows_per_block(self.n_features, gram=gram, n_rows=self.n_rows)
        items: Sequence[Any] = (
            self._sparse_blocks if self.is_sparse else range(0, self.n_rows, step)
        )
        settings = np.geterr()

        def visit(item: Any) -> T:
            self.meter.check()
            return function(item if self.is_sparse else self._read(slice(item, item + step), item))

        def visit_group(group: Sequence[Any]) -> T:
            with np.errstate(**settings):  # A new thread does not inherit them.
                return add_all(map(visit, group))

        work = self.n_entries * (_HEAVY if gram or self.is_sparse else 1)
        if not parallel or work < _PARALLEL_WORK:
            return add_all(map(visit, items))
        size = -(-len(items) // _GROUPS)
        groups = [items[first : first + size] for first in range(0, len(items), size)]
        with threads.claimed() as workers:
            if workers == 1:
                return add_all(map(visit_group, groups))
            with ThreadPoolExecutor(workers, initializer=threads.limit_worker) as pool:
                return add_all(pool.map(visit_group, groups))

    def per_row(self, function: Callable[[Block], Array]) -> Array:
        return np.concatenate(self.reduce(lambda block: [function(block)]))

    def view(self, *, factor: float, centre: Array | None, meter: Meter) -> "MemoryRows":
        rows = replace(self, weight=self.weight * factor, meter=meter)
        if centre is None:
            return rows
        rows.y = self.y - centre[-1]
        columns = np.flatnonzero(centre[:-1])
        if columns.size and self.is_sparse:
            # A column far from zero is full already, so centring it costs no sparsity.
            ones = sparse.csr_array(np.ones((self.n_rows, 1)))
            rows.X = self.X - ones @ sparse.csr_array(centre[None, :-1])
        elif columns.size:
            rows.centre = centre[:-1]
        return rows

    def project(self, thetas: Sequence[Array]) -> "MemoryRows":
        scores = np.empty((self.n_rows, len(thetas)), order="F")

        def store(block: Block) -> None:
            first = block.start - self.start
            for column, theta in enumerate(thetas):
                scores[first : first + len(block), column] = block.scores(theta)

        self.reduce(store)
        return MemoryRows(scores, self.weight, self.y, start=self.start)

    def take(self, ids: Indices) -> Block:
        return self._read(ids, -self.start)

    def whole(self) -> Block:
        return self._whole

    @cached_property
    def _whole(self) -> Block:
        if self.is_sparse:
            return Block(self.X, self.weight, self.y, self.start)
        return self._read(slice(None), 0)


def _suits_blas(X: np.ndarray) -> bool:
    return X.dtype == np.float64 and X.itemsize in X.strides and min(X.strides) > 0


def _sparse_range(X: Any) -> tuple[Array, Array]:
    """Bracket each column, with work in proportion to the entries and not to the columns."""
    low, high = np.zeros((2, X.shape[1]))
    full = np.flatnonzero(np.bincount(X.indices) == X.shape[0])
    low[full], high[full] = np.inf, -np.inf  # Every other column holds a zero.
    np.minimum.at(low, X.indices, X.data)
    np.maximum.at(high, X.indices, X.data)
    return low, high
