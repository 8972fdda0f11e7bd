"""The two kinds of feature column: how each is parsed, learned from the data and encoded.

A saved model stores these as they are, so their fields belong to its format.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace
from scipy import sparse

from pusolve.tables import cells
from pusolve.tables.table import Note, Table, listing, quote

# Sums are scaled by a power of two, which is exact, so that they cannot overflow.
_SUM_SCALE = 2.0**-40
_WHOLE = re.compile(r"(?i)-?\d+([.,]0)?|true|false")


class Number(Struct, frozen=True, tag="number", omit_defaults=True):
    """A column of numbers. Parsed, it is an array that is not finite where a cell is unusable."""

    name: str
    fill: float  # It stands in for a missing cell.
    indicator: bool = False  # Whether one more feature says that the cell was missing.
    has_fill: bool = True  # An estimator keeps no training means, so it may have none.

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"] if self.indicator else [self.name]

    def parse(self, raw: pd.Series, decimal: str) -> tuple[Any, np.ndarray]:
        """The values, and which of them are unusable."""
        values = cells.numbers(raw, decimal)
        return values, ~np.isfinite(values)

    def tally(self, values: np.ndarray) -> Counter:
        """What ``learned`` needs. Tallies of the pieces of a data set add up."""
        usable = values[np.isfinite(values)]
        return Counter({"sum": (usable * _SUM_SCALE).sum(), "count": len(usable)})

    def learned(self, tallies: Iterable[Counter], exact: bool, note: Note) -> tuple[Self, int]:
        """The column with its fill, and the number of usable cells."""
        total, count = (sum(tally[key] for tally in tallies) for key in ("sum", "count"))
        return replace(self, fill=float(total / max(count, 1) / _SUM_SCALE)), count

    def encode(self, values: np.ndarray, table: Table, note: Note) -> Any:
        known = np.isfinite(values)
        filled = np.where(known, values, self.fill)
        return np.c_[filled, ~known] if self.indicator else filled[:, None]

    def decode(self, block: np.ndarray) -> Any:
        return np.where(block[:, 1], np.nan, block[:, 0]) if self.indicator else block[:, 0]


class Category(Struct, frozen=True, tag="category", omit_defaults=True):
    """A column of levels. Parsed, it is a ``pandas.Categorical`` of the cells' texts."""

    name: str
    levels: tuple[str, ...]
    fill: str
    indicator: bool = False
    has_fill: bool = True
    # Whether the levels are the cells' own texts. Otherwise each is in its plain spelling.
    verbatim: bool = False

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.name}={level}" for level in self.levels]
        return [*names, f"{self.name} (missing)"] if self.indicator else names

    def parse(self, raw: pd.Series, decimal: str) -> tuple[Any, np.ndarray]:
        values = cells.categories(raw, cells.level)
        return values, values.codes < 0

    def tally(self, values: pd.Categorical) -> Counter:
        return +Counter(values.value_counts().to_dict())

    def learned(self, tallies: Iterable[Counter], exact: bool, note: Note) -> tuple[Self, int]:
        """The column with its levels, from a tally of each file. ``exact`` tells case apart."""
        *others, counts = map(Counter, tallies)
        # Positives that were saved by another program must not get levels of their own.
        last = replace(self, levels=tuple(counts), verbatim=True)
        for other in others:
            for text, j in zip(other, last._positions(other, ".", fold=False), strict=True):
                counts[text if j < 0 or last.levels[j] in other else last.levels[j]] += other[text]
        spelling: dict[str, str] = {}
        merged: Counter = Counter()
        for text in sorted(counts, key=lambda text: (-counts[text], text)):
            merged[text if exact else spelling.setdefault(text.casefold(), text)] += counts[text]
        name = quote(self.name)
        if len(merged) < len(counts):
            text = min(set(counts) - set(merged))
            note(
                f"In {name}, spellings such as {quote(text)} and "
                f"{quote(spelling[text.casefold()])} count as one category. --categorical keeps "
                "them apart."
            )
        if unsure := [text for text in merged if text.upper() in ("NA", "-")]:
            note(f"In {name}, {listing(unsure)} is a category. Empty the cell if it is missing.")
        fill = min(merged, key=lambda text: (-merged[text], text), default="")
        return replace(last, levels=tuple(sorted(merged, key=_order)), fill=fill), merged.total()

    def _positions(self, texts: Iterable[str], decimal: str, *, fold: bool = True) -> list[int]:
        """The level that each text means, or −1."""
        exact = {cells.text(level): j for j, level in enumerate(self.levels)}
        folded = {level.casefold(): j for level, j in exact.items() if fold}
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

    def encode(self, values: pd.Categorical, table: Table, note: Note) -> Any:
        found = self._positions(values.categories, table.decimal)
        for text, j in zip(values.categories, found, strict=True):
            if self.verbatim and j >= 0 and text.casefold() != self.levels[j].casefold():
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

    def decode(self, block: np.ndarray) -> Any:
        return np.array([*self.levels, None], dtype=object)[block.argmax(axis=1)]


Column = Number | Category


def _order(level: str) -> tuple[float, str]:
    value = cells.number(level)
    return math.inf if value is None else value, level
