"""Turn feature columns into a matrix: numbers as they are, categories one-hot."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.features.values import Column, Values
from pusolve.cli.files import cells
from pusolve.cli.files.table import (
    MAX_COLUMNS,
    Note,
    Table,
    check_shape,
    default_names,
    listing,
    quote,
)
from pusolve.errors import InputError
from pusolve.linalg import threads

# Past this many one-hot columns the matrix is mostly zeros, and is stored sparsely.
_DENSE_LEVELS = 500
_BLOCK_ROWS = 4096

# For each column: the sum and count of its numbers, or the count of each level. Tallies of the
# parts of a data set add up.
Tally = dict[str, Counter]


def _plain_sum(column: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return column.sum()


def tally(parts: Iterable[Values]) -> Tally:
    total: Tally = {}
    for values in parts:
        for name, column in values.items():
            counts = total.setdefault(name, Counter())
            if isinstance(column, pd.Categorical):
                counts.update({text: n for text, n in column.value_counts().items() if n})
            elif abs(plain := _plain_sum(column)) < 2.0**900:
                counts.update({"sum": plain * 2.0**-40, "count": len(column)})
            else:
                usable = column[np.isfinite(column)]
                # Scaled by a power of two, which is exact, so that the sum cannot overflow.
                counts.update({"sum": (usable * 2.0**-40).sum(), "count": len(usable)})
    return total


def _level_order(text: str) -> tuple[float, str]:
    value = cells.number(text)
    return math.inf if value is None else value, text


def _learn_levels(name: str, counts: Counter, exact: bool, note: Note) -> Column:
    spelling: dict[str, str] = {}
    merged: Counter = Counter()
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        merged[text if exact else spelling.setdefault(text.casefold(), text)] += counts[text]
    if len(merged) < len(counts):
        text = min(set(counts) - set(merged))
        note(
            f"In {quote(name)}, spellings such as {quote(text)} and "
            f"{quote(spelling[text.casefold()])} count as one category. --categorical keeps "
            "them apart."
        )
    if unsure := [text for text in merged if text.upper() in ("NA", "-")]:
        note(f"In {quote(name)}, {listing(unsure)} is a category. Empty the cell if it is missing.")
    commonest = min(merged, key=lambda text: (-merged[text], text))
    return Column(name, tuple(sorted(merged, key=_level_order)), commonest)


@dataclass(frozen=True)
class Encoder:
    """The remembered columns of a table, or the width of a sparse matrix that has no names."""

    columns: tuple[Column, ...] = ()
    sparse_width: int | None = None
    first_index: int = 1

    @classmethod
    def learn(
        cls, columns: Sequence[Column], counts: Tally, exact: Collection[str], note: Note
    ) -> "Encoder":
        """Fix the levels and fill values. Columns in ``exact`` tell upper from lower case."""
        learned = []
        for column in columns:
            name, seen = column.name, counts[column.name]
            if not (seen if column.levels is not None else seen["count"]):
                raise InputError(f"Column {quote(name)} has no usable cell. Give --ignore for it.")
            if column.levels is None:
                learned.append(replace(column, fill=float(seen["sum"] / seen["count"] * 2.0**40)))
            else:
                learned.append(_learn_levels(name, seen, name in exact, note))
        if constant := [c.name for c in learned if c.levels and len(c.levels) == 1]:
            note(f"Not used as features, holding one text throughout: {listing(constant)}.")
        encoder = cls(tuple(c for c in learned if c.levels is None or len(c.levels) > 1))
        if not encoder.columns:
            raise InputError("No column is left to use as a feature. Name some with --features.")
        if encoder.width > MAX_COLUMNS:
            raise InputError(
                f"One-hot encoding gives {encoder.width:,} features; the limit is "
                f"{MAX_COLUMNS:,}. Leave the columns with most categories out with --ignore."
            )
        return encoder

    @property
    def width(self) -> int:
        return self.sparse_width or sum(len(c.levels or [None]) for c in self.columns)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        if self.sparse_width:
            return None
        return tuple(
            name
            for c in self.columns
            for name in ([c.name] if c.levels is None else [f"{c.name}={x}" for x in c.levels])
        )

    def columns_for(self, table: Table) -> tuple[Column, ...]:
        """The columns to read from a table, also for a model of a sparse matrix."""
        if table.sparse is not None:
            return ()
        if self.sparse_width is None:
            return self.columns
        check_shape(table.source, len(table), self.sparse_width)
        names = default_names(self.sparse_width + 1)
        names = ["x0", *names[:-2]] if self.first_index == 0 else names[:-1]
        return tuple(Column(name, fill=0.0) for name in names)

    def matrix(self, table: Table, values: Values, note: Note, *, dense: bool = False) -> Any:
        """Encode the rows of ``table``, whose parsed columns are ``values``."""
        if table.sparse is not None:
            return self._aligned(table, note)
        columns = self.columns_for(table)
        n_levels = sum(len(column.levels or ()) for column in columns)
        if n_levels > _DENSE_LEVELS and not dense:
            from scipy import sparse

            blocks = [sparse.csr_array(self._block(table, values, c, note)) for c in columns]
            return sparse.hstack(blocks, format="csr")
        check_shape(table.source, len(table), self.width)
        X = np.zeros((len(table), self.width))
        start, numeric = 0, {}
        for column in columns:
            if column.levels is None:
                numeric[start] = _filled(values[column.name], column.fill)
            else:
                rows, positions = _positions(table, values[column.name], column, note)
                X[rows, start + positions] = 1
            start += len(column.levels or [None])
        _copy_columns(numeric, X)
        return X

    def _block(self, table: Table, values: Values, column: Column, note: Note) -> Any:
        from scipy import sparse

        if column.levels is None:
            return _filled(values[column.name], column.fill)[:, None]
        rows, positions = _positions(table, values[column.name], column, note)
        shape = len(table), len(column.levels)
        return sparse.coo_array((np.ones(len(rows)), (rows, positions)), shape=shape)

    def _aligned(self, table: Table, note: Note) -> Any:
        """Line a sparse matrix up with the training one, whose highest index may differ."""
        from scipy import sparse

        names = self.feature_names
        if names is not None and list(names) != default_names(len(names)):
            raise InputError(
                f"{table.source} numbers its features, but these have names: {listing(names)}. "
                "Give a table with those columns."
            )
        X = table.sparse
        if table.lines is None and X.shape[1] != self.width:
            raise InputError(f"{table.source} has {X.shape[1]} columns, not {self.width}.")
        shift = table.first_index - self.first_index if table.lines is not None else 0
        if not shift and X.shape[1] == self.width:
            return X
        X = X.tocoo()
        index = X.col + shift
        known = (index >= 0) & (index < self.width)
        if not known.all():
            unseen = np.unique(index[~known]) + self.first_index
            note(
                f"{table.source}: {len(unseen):,} feature index(es) lie outside the training "
                f"file's range and have no effect: {listing(unseen, 5)}."
            )
        entries = X.data[known], (X.row[known], index[known])
        return sparse.csr_array(entries, shape=(X.shape[0], self.width))


def _copy_columns(columns: dict[int, np.ndarray], X: np.ndarray) -> None:
    """Columns become rows in blocks that fit the cache, which is five times faster."""
    places: Any = slice(None) if len(columns) == X.shape[1] else list(columns)

    def copy(rows: range) -> None:
        for first in rows:
            block = slice(first, first + _BLOCK_ROWS)
            X[block, places] = np.array([numbers[block] for numbers in columns.values()]).T

    starts = range(0, len(X) if columns else 0, _BLOCK_ROWS)
    if len(starts) < 32:
        copy(starts)
        return
    # Much of the time goes on touching new memory, which threads can share.
    with threads.claimed() as workers, ThreadPoolExecutor(workers) as pool:
        list(pool.map(copy, (starts[k : k + 16] for k in range(0, len(starts), 16))))


def _filled(values: np.ndarray, fill: float) -> np.ndarray:
    known = np.isfinite(values)
    return values if known.all() else np.where(known, values, fill)


def _positions(
    table: Table, values: pd.Categorical, column: Column, note: Note
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that hold a known level, and that level's position."""
    exact = {text: j for j, text in enumerate(column.levels or ())}
    folded = {text.casefold(): j for text, j in exact.items()}
    lookup = [exact.get(text, folded.get(text.casefold(), -1)) for text in values.categories]
    # A missing cell has the code -1, which picks the last entry.
    positions = np.array([*lookup, exact[column.fill]])[values.codes]
    unseen = np.flatnonzero(positions < 0)
    if len(unseen):
        note(
            f"{table.source}: {len(unseen):,} row(s) have a category in {quote(column.name)} that "
            f"the training data lacked, and get 0 for each known one. The first: "
            f"{quote(values[unseen[0]])} in {table.where(unseen[0])}."
        )
    rows = np.flatnonzero(positions >= 0)
    return rows, positions[rows]
