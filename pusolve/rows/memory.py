"""Rows that this process can address: arrays of any dtype, memory maps and CSR matrices."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.linalg import threads
from pusolve.losses import Argument, Array, PerRow
from pusolve.rows.base import Meter, Reading, Rows, Summary, T, add_all, is_far
from pusolve.rows.block import Block, Indices, pick, rows_per_block
from pusolve.rows.inputs import LARGEST
from pusolve.rows.matrices import are_equal
from pusolve.rows.values import first_bad_value

_PARALLEL_WORK = 2**24  # Dense entries read. Below this, threads cost more than they save.
_HEAVY = 8  # The least that a sparse entry, or an entry of a Gram pass, counts for.
_GROUPS = 8  # Fixed, so that the order of additions, and the answer, is the same on any machine.
_SUMMARY_ROWS = 64
_FOLD = 16


@dataclass
class MemoryRows(Rows):
    """A matrix as the caller stored it. Blocks are converted and centred as they are read."""

    X: Any
    weight: PerRow = 1.0
    y: PerRow = -1.0
    offset: PerRow = 0.0
    one: PerRow = 1.0
    centre: Array | None = None
    start: int = 0
    meter: Meter = field(default_factory=Meter)
    undivided: bool = False  # Whether a pass must see all the rows in one block.

    in_memory = True

    def __post_init__(self) -> None:
        self.n_rows, self.n_features = self.X.shape
        self.is_sparse = not isinstance(self.X, np.ndarray)
        self.storage = "sparse" if self.is_sparse else "dense"

    @classmethod
    def of(cls, block: Block, meter: Meter | None = None, undivided: bool = False) -> "MemoryRows":
        """Wrap a block."""
        vectors = block.weight, block.y, block.offset, block.one
        return cls(block.X, *vectors, meter=meter or Meter(), undivided=undivided)

    @property
    def n_entries(self) -> int:
        return self.X.nnz if self.is_sparse else self.X.size

    @property
    def factoring_cost(self) -> float:
        if not self.is_sparse:
            return super().factoring_cost
        order, length = sorted((self.n_rows, self.n_features))
        # A stored entry costs about four dense ones in a pass.
        work = min(length * order**2, 200 * self.n_entries**2 / length) / 4
        return (work + order**3 / 12) / 12 / max(self.n_entries, 1)

    def first_bad_value(self) -> list[tuple[int, int, float]]:
        """Return the row, column and value of the first unusable entry, if there is one."""
        # The summary's pass sees NaN, inf and overflow too. Sparse rows put it off, since it
        # takes memory for every column, occupied or not.
        if not self.is_sparse and self._describe().squares.max() <= LARGEST**2:
            return []
        return replace(self).reduce(first_bad_value)[:1]  # On a copy, so that no blocks stay.

    def _describe(self) -> Summary:
        return self._summary

    @cached_property
    def _surveyed(self) -> tuple[Array, Array, Array, float]:
        """The columns' ranges and sums of squares, and the total weight. It takes a pass."""
        weight, n = self.weight, self.n_rows
        counted = np.flatnonzero(weight) if isinstance(weight, np.ndarray) else range(n)
        stride = -(-len(counted) // _SUMMARY_ROWS)
        some = slice(0, n, stride) if isinstance(counted, range) else counted[::stride]
        low, high = _column_range(self._read(some, 0).X)
        far = np.flatnonzero(is_far(low, high))
        squares, total, ranges = replace(self, meter=Meter()).reduce(partial(_survey, far))
        if far.size:
            low[far], high[far] = np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))
        return low, high, squares, total

    @cached_property
    def _summary(self) -> Summary:
        weight, y, n, d = self.weight, self.y, self.n_rows, self.n_features
        (low, high, squares, total), everything = self._surveyed, Block(self.X, weight, y)
        y_low, y_high = (float(y.min()), float(y.max())) if isinstance(y, np.ndarray) else (y, y)
        # The least label is subtracted first, so that a constant y has variance 0.
        shift = everything.total(y - y_low) / total
        variance = everything.total((y - y_low - shift) ** 2) / total
        is_sign = abs(y_low) == abs(y_high) == 1 and bool(np.all(np.abs(y) == 1))
        steps = [rows_per_block(d, gram=gram, n_rows=n) for gram in (False, True)]
        chain = min(n, max(steps) + n // min(steps) + _GROUPS)
        chain = n if self.is_sparse or self.undivided else chain
        longest = int(np.diff(self.X.indptr).max()) if self.is_sparse else d
        heaviest = float(weight.max()) if isinstance(weight, np.ndarray) else weight
        labels = y_low + shift, variance, y_low, y_high, is_sign
        return Summary(n, total, heaviest, *labels, low, high, squares, longest, chain)

    def _read(self, index: Any, start: int) -> Block:
        X = self.X[index]
        if self.centre is not None:
            X = np.subtract(X, self.centre, dtype=np.float64)
        elif not self.is_sparse and not _suits_blas(X):
            X = np.ascontiguousarray(X, dtype=np.float64)
        weight, y, offset, one = (pick(v, index) for v in self._vectors)
        return Block(X, weight, y, self.start + start, offset, one)

    @property
    def _vectors(self) -> tuple[PerRow, ...]:
        return self.weight, self.y, self.offset, self.one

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
        if self.undivided or (self.n_rows <= step and not self.is_sparse):
            self.meter.check()
            return function(self._whole)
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

    def view(self, reading: Reading, meter: Meter) -> "MemoryRows":
        y, offset, centre = self.y, self.offset, reading.centre
        if reading.argument is Argument.RESIDUAL:
            offset = offset + (
                reading.y_centre - (np.clip(y, *reading.y_range) if reading.y_range else y)
            )
        if reading.argument not in (None, Argument.MARGIN):
            y = -1.0
        weight, offset = self.weight * reading.factor, 0.0 if reading.homogeneous else offset
        if summand := reading.summand:
            weight, y = weight * summand.weight(self.y), -float(summand.side)
        if reading.by_label:
            weight, y = weight * np.abs(y), -1.0
        rows = replace(self, weight=weight, y=y, offset=offset, one=reading.one, meter=meter)
        if centre is None:
            return rows
        columns = np.flatnonzero(centre)
        if columns.size and self.is_sparse:
            # A column far from zero is full already, so centring it costs no sparsity.
            ones = sparse.csr_array(np.ones((self.n_rows, 1)))
            rows.X = self.X - ones @ sparse.csr_array(centre[None])
        elif columns.size:
            rows.centre = centre
        return rows

    def project(self, thetas: Sequence[Array]) -> "MemoryRows":
        scores = np.empty((self.n_rows, len(thetas)), order="F")

        def store(block: Block) -> None:
            first = block.start - self.start
            for column, theta in enumerate(thetas):
                scores[first : first + len(block), column] = block.scores(theta)

        self.reduce(store)
        return MemoryRows(scores, self.weight, self.y, self.offset, start=self.start)

    def masked(self, mask: Any) -> "MemoryRows":
        rows = replace(self, weight=self.weight * mask)
        vars(rows)["_summary"] = replace(self.summary(), total_weight=float(rows.weight.sum()))  # type: ignore[union-attr]
        return rows

    def retargeted(self, y: Array, offset: PerRow) -> "MemoryRows":
        """Return these rows under other labels and offsets. What is known of X is kept."""
        rows = replace(self, y=y, offset=offset)
        vars(rows)["_surveyed"] = self._surveyed
        return rows

    def subset(self, mask: Any) -> "MemoryRows":
        index = np.flatnonzero(mask)
        weight, y, offset, one = (pick(each, index) for each in self._vectors)
        return MemoryRows(self.X[index], weight, y, offset, one)

    def take(self, ids: Indices) -> Block:
        return self._read(ids, -self.start)

    def whole(self) -> Block:
        return self._whole

    def columns(self, index: Indices, known: tuple[Indices, Block] | None = None) -> Block:
        if known and not self.is_sparse:
            places, old = known[0].searchsorted(index), np.isin(index, known[0], kind="table")
            joined = np.empty((len(index), self.n_rows))
            joined[old], joined[~old] = known[1].X.T[places[old]], self.columns(index[~old]).X.T
            return replace(known[1], X=joined.T)
        # The columns are picked first, so that the others are never converted or centred.
        X = Block(self.X, 1.0, 1.0).columns(index).X
        return replace(
            self, X=X, centre=None if self.centre is None else self.centre[index]
        ).whole()

    @cached_property
    def _whole(self) -> Block:
        if self.is_sparse:
            return Block(self.X, self.weight, self.y, self.start, self.offset, self.one)
        return self._read(slice(None), 0)

    def matches(self, other: Rows) -> bool:
        if not isinstance(other, MemoryRows) or self.X.shape != other.X.shape:
            return False
        is_alike = np.all(self.weight == other.weight) and np.all(self.offset == other.offset)
        return bool(is_alike) and are_equal(self.X, other.X)

    def occupied(self) -> Indices | None:
        """Return the sorted columns that hold an entry, or None if most of them may."""
        if not self.is_sparse or 2 * self.X.nnz > self.n_features:
            return None
        columns = np.sort(self.X.indices)  # Many times quicker than ``np.unique``.
        return columns[np.diff(columns, prepend=-1) > 0].astype(np.intp)

    def narrowed(self, columns: Indices) -> "MemoryRows":
        """Return the rows on some sorted columns, at a cost that the others do not add to."""
        X = self.X
        if not self.is_sparse:
            return replace(self, X=X[:, columns])
        kept = np.isin(X.indices, columns)
        starts = np.append(0, kept.cumsum())[X.indptr]
        parts = X.data[kept], columns.searchsorted(X.indices[kept]), starts
        return replace(self, X=sparse.csr_array(parts, (self.n_rows, len(columns))))


def _survey(far: Indices, block: Block) -> tuple[Array, float, list[Any]]:
    """Return the columns' sums of squares, the total weight, and the range of the far columns."""
    X = block.X
    if block.is_sparse:
        squares = block.column_squares(np.ones(len(block)))
    elif X.flags.c_contiguous and len(X) % _FOLD == 0:
        folded = X.reshape(-1, _FOLD * block.n_features)  # Longer rows suit einsum's inner loop.
        squares = np.einsum("ij,ij->j", folded, folded).reshape(_FOLD, -1).sum(axis=0)
    else:
        squares = np.einsum("ij,ij->j", X, X)
    return squares, block.total(1.0), [_column_range(block.columns(far).X)] if far.size else []


def _suits_blas(X: np.ndarray) -> bool:
    return X.dtype == np.float64 and X.itemsize in X.strides and min(X.strides) > 0


def _column_range(X: Any) -> tuple[Array, Array]:
    if isinstance(X, np.ndarray):
        return X.min(axis=0), X.max(axis=0)
    low, high = np.zeros((2, X.shape[1]))
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    if full.any():  # Every other column holds a zero, and so is not far.
        kept = full[X.indices].nonzero()[0]
        values = X.data[kept[np.argsort(X.indices[kept], kind="stable")]].reshape(-1, X.shape[0])
        low[full], high[full] = _column_range(values.T)
    return low, high
