"""What every reader returns, the options that it takes, and the size limits."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError

MAX_BYTES = 8 << 30
MAX_LINE_BYTES = 16 << 20
MAX_ROWS = 200_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 2_000_000_000
MAX_SPARSE_COLUMNS = 20_000_000

Note = Callable[[str], None]


def silent(text: str) -> None:
    """The ``Note`` for work whose notes were given already, or would be noise."""


def check_limit(source: str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        remedy = (
            "Store wide data sparsely, as LIBSVM or a SciPy .npz."
            if limit == MAX_COLUMNS
            else "Cut it down, or store it as a folder of Parquet files, which is streamed."
        )
        raise InputError(f"{source} has more than {limit:,} {unit}, which is the limit. {remedy}")


def check_shape(source: str, n_rows: int, n_columns: int) -> None:
    """Refuse a dense table before memory is taken for it."""
    check_limit(source, n_rows, MAX_ROWS, "rows")
    check_limit(source, n_columns, MAX_COLUMNS, "columns")
    check_limit(source, n_rows * n_columns, MAX_CELLS, "cells")


def tidy(text: str) -> str:
    """Drop the padding and the invisible differences that editors and exports add."""
    return " ".join(re.sub("[\u200b\ufeff\0]", "", unicodedata.normalize("NFC", text)).split())


def name_key(name: str) -> str:
    """The form in which 'Body Mass', 'body_mass' and ' BODY.MASS' are one name."""
    return re.sub(r"[ _.\-]+", " ", unicodedata.normalize("NFKC", tidy(name)).casefold())


def name_keys(lists: Iterable[str]) -> set[str]:
    """The key of every name that lists with commas could mean, before the columns are known."""
    return {name_key(name) for item in lists for name in (item, *item.split(","))}


def quote(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[object], most: int = 12) -> str:
    items = list(names)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + more


def default_names(count: int) -> list[str]:
    """Names for columns that have none."""
    return [f"x{j + 1}" for j in range(count)]


def column_names(source: str, header: Sequence[str]) -> list[str]:
    names = [tidy(cell) or f"unnamed {j + 1}" for j, cell in enumerate(header)]
    seen: dict[str, int] = {}
    for j, name in enumerate(names):
        if seen.setdefault(name, j) != j:
            raise InputError(
                f"{source}: columns {seen[name] + 1} and {j + 1} are both named {quote(name)}. "
                "Rename one, or give --header-row if that row is not the header."
            )
    return names


@dataclass(frozen=True)
class ReadOptions:
    """The flags that settle an ambiguous file, and what the caller knows about its columns."""

    note: Note = silent
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    footer: int | None = None
    quotes: str | None = None
    first_index: int | None = None
    sheet: str | None = None
    variable: str | None = None
    # Names that the caller will ask for. They tell the header from the rows around it.
    expected: tuple[str, ...] = ()
    # Whether the column of this name keeps its spelling, so that the code 1.10 is not read as 1.1.
    as_text: Callable[[str], bool] = lambda name: False
    numeric: tuple[str, ...] = ()  # The columns in which a code such as −9999 is a number.


@dataclass(frozen=True)
class Table:
    """Named columns, whose cells are numbers or still text, and where each row came from."""

    source: str
    frame: pd.DataFrame
    # The frame's index counts records from 0, empty ones too. This is each one's line or sheet row.
    lines: np.ndarray | None = None
    line_word: str = "line"
    decimal: str = "."
    # An array file says which columns form its matrix. They are features whatever they look like.
    matrix_columns: tuple[str, ...] | None = None
    index_columns: tuple[str, ...] = ()  # Those that pandas or Dask stored as the index.
    sparse: Any = None
    # The number in the name of the sparse matrix's first column: 0 in zero-based LIBSVM.
    first_index: int = 1
    first_given: bool = False  # Whether --first-index said so.
    start: int = 0  # The rows of its file that come before a piece of a folder.
    _keys: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def find(self, name: str) -> str | None:
        """The column that ``name`` means, if there is one."""
        if name in self.frame.columns:
            return name
        if not self._keys:
            for own in self.names:
                self._keys.setdefault(name_key(own), []).append(own)
        matches = self._keys.get(name_key(name), [])
        if len(matches) > 1:
            raise InputError(
                f"{self.source}: {quote(name)} could be any of {listing(matches)}. "
                "Spell it exactly."
            )
        return matches[0] if matches else None

    def require(self, name: str, flag: str) -> str:
        found = self.find(name)
        if found is not None:
            return found
        close = get_close_matches(name, self.names[:2000], n=1)
        hint = f" Did you mean {quote(close[0])}?" if close else ""
        layout = (
            " If those are not its columns, give --separator or --header-row."
            if self.lines is not None and self.sparse is None and not close
            else ""
        )
        raise InputError(
            f"{self.source} has no column {quote(name)} ({flag}).{hint} "
            f"It has: {listing(self.names, 30) or 'no named columns'}.{layout}"
        )

    def named(self, lists: Iterable[str], flag: str) -> list[str]:
        """The columns in lists that are separated by commas, which a name may also contain."""
        parts = [[item] if self.find(item) else item.split(",") for item in lists]
        return list(dict.fromkeys(self.require(x, flag) for p in parts for x in p if x.strip()))

    def read(self, names: object = None, most: int | None = None) -> "Table":
        """A table serves as the one piece of its file, as a ``Piece`` is one of a folder."""
        return self

    def where(self, position: int) -> str:
        """Name the row at ``position`` so that the user can find it."""
        row = int(self.frame.index[position])
        if self.lines is None:
            return f"row {row + 1}"
        line = int(self.lines[row])
        return f"{self.line_word} {line}" + (f" (data row {row + 1})" if line != row + 1 else "")

    def take(self, keep: Any) -> "Table":
        sparse = None if self.sparse is None else self.sparse[keep]
        return replace(self, frame=self.frame.iloc[keep], sparse=sparse)
