"""The kinds of feature column: how each is parsed, learned from the data and encoded.

A saved model stores these as they are, so their fields belong to its format.
"""

import math
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace
from scipy import sparse

from pusolve.rows.columns import dense
from pusolve.tables import cells, dates, no_data
from pusolve.tables.table import Note, Table, listing, quote

# Sums are scaled by a power of two, which is exact, so that they cannot overflow.
_SUM_SCALE = 2.0**-40
_WHOLE = re.compile(r"(?i)-?\d+([.,]0)?|true|false")
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
BUCKETS, _MOST_WORDS = 1 << 20, 30_000


class Number(Struct, frozen=True, tag="number", omit_defaults=True):
    """A column of numbers. Parsed, it is an array that is not finite where a cell is unusable."""

    name: str
    fill: float  # It stands in for a missing cell.
    indicator: bool = False  # Whether one more feature says that the cell was missing.
    has_fill: bool = True  # An estimator keeps no training means, so it may have none.
    usual: tuple[float, float] | None = None  # Outside it, a no-data code is a missing cell.

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"] if self.indicator else [self.name]

    def parse(self, raw: pd.Series, decimal: str) -> tuple[Any, np.ndarray]:
        """The values, and which of them are unusable."""
        values = cells.numbers(raw, decimal)
        if self.usual is not None:
            values = np.where(no_data.coded(values, self.usual), np.nan, values)
        return values, ~np.isfinite(values)

    def tally(self, values: np.ndarray) -> Counter:
        """What ``learned`` needs. Tallies of the pieces of a data set add up."""
        usable = values[np.isfinite(values)]
        return Counter({"sum": (usable * _SUM_SCALE).sum(), "count": len(usable)})

    def learned(self, tallies: Iterable[Counter], note: Note) -> tuple[Self, int]:
        """The column with its fill, and the number of usable cells."""
        total, count = (sum(tally[key] for tally in tallies) for key in ("sum", "count"))
        return replace(self, fill=float(total / max(count, 1) / _SUM_SCALE)), count

    def encode(self, values: np.ndarray, table: Table, note: Note) -> Any:
        known = np.isfinite(values)
        filled = np.where(known, values, self.fill)
        return np.c_[filled, ~known] if self.indicator else filled[:, None]

    def decode(self, block: Any) -> Any:
        block = dense(block)
        return np.where(block[:, 1], np.nan, block[:, 0]) if self.indicator else block[:, 0]


class Date(Number, frozen=True, tag="date", omit_defaults=True):
    """Dates in days, or with ``clock`` times in hours, counted from their mean, the ``fill``."""

    clock: bool = False
    day_first: bool | None = None  # How to read 01/02/2024 where no cell of its column shows it.

    def parse(self, raw: pd.Series, decimal: str) -> tuple[Any, np.ndarray]:
        if self.clock:
            values = np.array(list(map(dates.hours, raw.tolist())), dtype=np.float64)
        else:
            values = dates.days(raw, self.day_first)
        return values, np.isnan(values)

    def encode(self, values: np.ndarray, table: Table, note: Note) -> Any:
        return super().encode(values, table, note) - [self.fill, 0][: 1 + self.indicator]


class Category(Struct, frozen=True, tag="category", omit_defaults=True):
    """A column of levels. Parsed, it is a ``pandas.Categorical`` of the cells' texts."""

    name: str
    levels: tuple[str, ...]
    fill: str
    indicator: bool = False
    has_fill: bool = True
    # Whether the levels are the cells' own texts. Otherwise each is in its plain spelling.
    verbatim: bool = False
    cased: bool = False  # Whether a text that differs from a level in case is another level.

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.name}={level}" for level in self.levels]
        return [*names, f"{self.name} (missing)"] if self.indicator else names

    def parse(self, raw: pd.Series, decimal: str) -> tuple[Any, np.ndarray]:
        values = cells.categories(raw, cells.level)
        return values, values.codes < 0

    def tally(self, values: pd.Categorical) -> Counter:
        return +Counter(values.value_counts().to_dict())

    def learned(self, tallies: Iterable[Counter], note: Note) -> tuple[Self, int]:
        """The column with its levels, from a tally of each file."""
        *others, counts = map(Counter, tallies)
        cased = self.cased or cells.uses_case(counts)
        # Positives that were saved by another program must not get levels of their own.
        last = replace(self, levels=tuple(counts), verbatim=True, cased=cased)
        for other in others:
            for text, j in zip(other, last._positions(other, "."), strict=True):
                counts[text if j < 0 or last.levels[j] in other else last.levels[j]] += other[text]
        last, name = replace(last, cased=cased or cells.uses_case(counts)), quote(self.name)
        if last.cased and not self.cased:
            note(f"In {name}, texts that differ only in case are different categories.")
        spelling: dict[str, str] = {}
        merged: Counter = Counter()
        for text, count in counts.most_common():
            merged[text if last.cased else spelling.setdefault(text.casefold(), text)] += count
        if unsure := [text for text in merged if text.upper() in ("NA", "-")]:
            note(f"In {name}, {listing(unsure)} is a category. Empty the cell if it is missing.")
        fill = min(merged, key=lambda text: (-merged[text], text), default="")
        return replace(last, levels=tuple(sorted(merged, key=_order)), fill=fill), merged.total()

    def _positions(self, texts: Iterable[str], decimal: str) -> list[int]:
        """The level that each text means, or −1."""
        exact = {cells.text(level): j for j, level in enumerate(self.levels)}
        folded = {level.casefold(): j for level, j in exact.items() if not self.cased}
        by_value: dict[str, int] = {}
        for level, j in exact.items():
            key = cells.plain_spelling(level)
            by_value[key] = -1 if key in by_value else j

        def position(text: str) -> int:
            if (found := exact.get(text, folded.get(text.casefold()))) is not None:
                return found
            # Programs drop the zeros of 007 and 1.10, and write 7 as 7.0, but never 1.1 as 1.10.
            plain = cells.plain_spelling(text, decimal)
            retyped = text.replace(",", ".") == plain or _WHOLE.fullmatch(text)
            return by_value.get(plain, -1) if retyped or not self.verbatim else -1

        return list(map(position, texts))

    def codes(self, values: pd.Categorical, decimal: str) -> np.ndarray:
        """Each cell's place among the levels, or −1."""
        return np.array([*self._positions(values.categories, decimal), -1])[values.codes]

    def encode(self, values: pd.Categorical, table: Table, note: Note) -> Any:
        found = self._positions(values.categories, table.decimal)
        for text, j in zip(values.categories, found, strict=True):
            if self.verbatim and j >= 0 and text != self.levels[j]:
                where = f"{table.source}: in {quote(self.name)}"
                note(f"{where}, {quote(text)} is read as {quote(self.levels[j])}.")
                break
        blank = len(self.levels) if self.indicator else self.levels.index(self.fill)
        # A missing cell has the code -1, which picks the last entry.
        positions = np.array([*found, blank])[values.codes]
        if len(unseen := np.flatnonzero(positions < 0)):
            note(
                f"{table.source}: {len(unseen):,} row(s) have a category in {quote(self.name)} "
                "that the training data lacked, and get 0 for each known one. The first: "
                f"{quote(values[unseen[0]])} in {table.where(unseen[0])}."
            )
        rows = np.flatnonzero(positions >= 0)
        shape = len(values), len(self.levels) + self.indicator
        return sparse.coo_array((np.ones(len(rows)), (rows, positions[rows])), shape=shape)

    def decode(self, block: Any) -> Any:
        return np.array([*self.levels, None], dtype=object)[dense(block).argmax(axis=1)]


class Text(Struct, frozen=True, tag="text"):
    """Free text as tf-idf. Words are hashed, so that none is stored. Parsed, it is their counts."""

    name: str
    buckets: tuple[int, ...] = ()
    idf: tuple[float, ...] = ()
    # No cell is ever missing: an empty one has no words.
    indicator: ClassVar[bool] = False
    has_fill: ClassVar[bool] = False

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}#{bucket}" for bucket in self.buckets]

    def parse(self, raw: pd.Series, decimal: str) -> tuple[Any, np.ndarray]:
        indices, counts, ends = array("i"), array("d"), [0]
        for cell in raw.tolist():
            if not isinstance(cell, Counter):  # As ``decode`` gives it.
                cell = Counter(zlib.crc32(word.encode()) % BUCKETS for word in words(cell))
            indices.extend(cell)
            counts.extend(cell.values())
            ends.append(len(indices))
        values = sparse.csr_array((counts, indices, ends), shape=(len(raw), BUCKETS))
        return values, np.zeros(len(raw), dtype=bool)

    def tally(self, values: Any) -> Counter:
        return Counter(values.indices.tolist()) + Counter(rows=values.shape[0])

    def learned(self, tallies: Iterable[Counter], note: Note) -> tuple[Self, int]:
        """The column with its commonest words. One that a single row has would only identify it."""
        counts = sum(tallies, Counter())
        rows = counts.pop("rows")
        buckets = sorted(sorted(sorted(counts), key=lambda j: -counts[j])[:_MOST_WORDS])
        idf = {j: round(1 + math.log(rows / counts[j]), 4) for j in buckets if counts[j] > 1}
        return replace(self, buckets=tuple(idf), idf=tuple(idf.values())), rows

    def encode(self, values: Any, table: Table, note: Note) -> Any:
        X = values[:, list(self.buckets)] @ sparse.diags_array(np.array(self.idf))
        if not (lengths := np.sqrt(X.power(2).sum(axis=1))).any() and len(lengths) > 1:
            note(f"{table.source}: {quote(self.name)} has none of the training data's words.")
        return (sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ X).sorted_indices()

    def decode(self, block: Any) -> Any:
        X = sparse.lil_array(sparse.csr_array(block) @ sparse.diags_array(1 / np.array(self.idf)))
        rows = zip(X.rows, X.data, strict=True)
        return [Counter({self.buckets[j]: x for j, x in zip(*row, strict=True)}) for row in rows]


Column = Number | Date | Category | Text


def words(cell: Any) -> list[str]:
    return _WORD.findall((cells.level(cell) or "").lower())


def _order(level: str) -> tuple[float, str]:
    value = cells.number(level)
    return math.inf if value is None else value, level
