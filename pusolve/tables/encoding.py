"""Turn feature columns into a matrix: a block of features for each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy import sparse

from pusolve.errors import InputError
from pusolve.rows.columns import dense
from pusolve.tables.columns import Category, Column, Number
from pusolve.tables.table import (
    MAX_COLUMNS,
    Note,
    Table,
    check_shape,
    default_names,
    listing,
    name_key,
    quote,
)
from pusolve.tables.values import FILLING, REMEDY, Values, read_values, usable_rows

# Past this many levels and words the matrix is mostly zeros, and is stored sparsely.
_DENSE_LEVELS = 500

Tallies = dict[str, list[Counter]]


def first_index_unknown(table: Table) -> InputError:
    return InputError(
        f"{table.source} may count its features from another index than the training data. Give "
        "--first-index 0, as scikit-learn writes them, or --first-index 1, as LIBSVM does."
    )


@dataclass(frozen=True, eq=False)
class Encoder:
    """The remembered columns of a table, or the width of a sparse matrix that has no names."""

    columns: tuple[Column, ...] = ()
    sparse_width: int | None = None
    first_index: int | None = None  # That of the first feature, if LIBSVM files gave them.
    # The positions of the sparse matrix's columns that are features, if not all are.
    occupied: Any = None

    @classmethod
    def learn(
        cls, columns: Sequence[Column], tallies: Tallies, n_rows: int, missing: str, note: Note
    ) -> "Encoder":
        """Fix the levels, words and fills, from each column's tally in each file."""
        learned = []
        for column in columns:
            column, usable = column.learned(tallies[column.name], note)
            if not usable:
                raise InputError(f"Column {quote(column.name)} has no usable cell. Give --ignore.")
            marked = missing == "indicate" and usable < n_rows
            learned.append(replace(column, indicator=True) if marked else column)
        if idle := [x.name for x in learned if len(x.feature_names) <= isinstance(x, Category)]:
            why = "holding one text throughout, or no word twice"
            note(f"Not used as features, {why}: {listing(idle)}.")
        encoder = cls(tuple(column for column in learned if column.name not in idle))
        if not encoder.columns:
            raise InputError("No column is left to use as a feature. Name some with --features.")
        if encoder.width > MAX_COLUMNS:
            raise InputError(
                f"Encoding gives {encoder.width:,} features; the limit is "
                f"{MAX_COLUMNS:,}. Leave the columns with most levels or words out with --ignore."
            )
        return encoder

    @property
    def width(self) -> int:
        if self.occupied is not None:
            return len(self.occupied)
        return self.sparse_width or len(self.feature_names or ())

    @property
    def base(self) -> int:
        return 1 if self.first_index is None else self.first_index

    def name_of(self, position: int) -> str:
        """What to call a feature. A sparse matrix's are called by their indices."""
        if self.feature_names:
            return self.feature_names[position]
        index = position if self.occupied is None else self.occupied[position]
        return f"x{index + self.base}"

    def positions_of(self, name: str) -> list[int]:
        """The features that a name means: one of them, or all of a column's."""
        if not self.columns:
            index = int(name[1:]) - self.base if re.fullmatch(r"x\d+", name) else -1
            return [index] if 0 <= index < self.width else []
        pairs = [(column.name, x) for column in self.columns for x in column.feature_names]
        exact = [j for j, pair in enumerate(pairs) if name in pair]
        return exact or [j for j, pair in enumerate(pairs) if name_key(name) in map(name_key, pair)]

    def narrowed(self, X: Any) -> Any:
        """The features among all the columns of a sparse matrix."""
        return X if self.occupied is None else X[:, self.occupied]

    @cached_property
    def feature_names(self) -> tuple[str, ...] | None:
        return tuple(name for column in self.columns for name in column.feature_names) or None

    def columns_for(self, table: Table) -> tuple[Column, ...]:
        """The columns to read from a table, also for a model of a sparse matrix."""
        if table.sparse is not None:
            return ()
        if self.sparse_width is None:
            return self.columns
        check_shape(table.source, len(table), self.width)
        return tuple(Number(self.name_of(j), 0.0) for j in range(self.width))

    def encode(
        self, table: Table, missing: str, note: Note, remedy: str = REMEDY, unknown: Any = None
    ) -> tuple[Table, Any]:
        """The rows of a table that stay under the given --missing, and their features."""
        values, faults = read_values(table, self.columns_for(table))
        if missing in FILLING:
            unfilled = {
                c.name: faults[c.name] for c in self.columns if c.name in faults and not c.has_fill
            }
            why = "The model has no value to fill in there. Fill or drop those rows."
            usable_rows(table, unfilled, "error", note, why)
        keep = usable_rows(table, faults, missing, note, remedy, unknown)
        table = table.take(keep)
        return table, self.matrix(table, {name: x[keep] for name, x in values.items()}, note)

    def matrix(self, table: Table, values: Values, note: Note) -> Any:
        """Encode the rows of ``table``, whose parsed columns are ``values``."""
        if table.sparse is not None:
            return self.narrowed(self._aligned(table, note))
        columns = self.columns_for(table)
        blocks = (column.encode(values[column.name], table, note) for column in columns)
        if sum(len(c.feature_names) for c in columns if not isinstance(c, Number)) > _DENSE_LEVELS:
            return sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")
        check_shape(table.source, len(table), self.width)
        return np.hstack(list(map(dense, blocks)))

    def decode(self, X: Any) -> pd.DataFrame:
        """The table that encodes to ``X``."""
        ends = np.cumsum([0, *(len(column.feature_names) for column in self.columns)])
        blocks = zip(self.columns, ends, ends[1:], strict=False)
        return pd.DataFrame({x.name: x.decode(X[:, start:end]) for x, start, end in blocks})

    def _aligned(self, table: Table, note: Note) -> Any:
        """Line a sparse matrix up with the training one, whose highest index may differ."""
        names = self.feature_names
        if names is not None and list(names) != default_names(len(names)):
            raise InputError(
                f"{table.source} numbers its features, but these have names: {listing(names)}. "
                "Give a table with those columns."
            )
        X, width = table.sparse, self.sparse_width or self.width
        if table.lines is None and X.shape[1] != width:
            raise InputError(f"{table.source} has {X.shape[1]} columns, not {width}.")
        shift = 0
        if table.lines is not None and not table.first_given:
            full = X.shape[1] == width
            if self.first_index is None:  # Only the index 0, or the very last, shows the first.
                doubt = table.first_index and not full
            else:  # Indices are as written, unless the file would fit better moved by one.
                shift = table.first_index - self.first_index
                doubt = shift and (full or (shift < 0 and X.shape[1] < width))
            if doubt:
                raise first_index_unknown(table)
        if not shift and X.shape[1] == width:
            return X
        X = X.tocoo()
        index = X.col + shift
        known = (index >= 0) & (index < width)
        if not known.all():
            unseen = np.unique(index[~known]) + table.first_index - shift
            note(
                f"{table.source}: {len(unseen):,} feature index(es) lie outside the training "
                f"file's range and have no effect: {listing(unseen, 5)}."
            )
        entries = X.data[known], (X.row[known], index[known])
        return sparse.csr_array(entries, shape=(X.shape[0], width))
