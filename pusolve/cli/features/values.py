"""Parse the cells of feature columns, and deal with those that are unusable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.files import cells
from pusolve.cli.files.table import (
    Note,
    Table,
    listing,
    quote,
    tidy,
)
from pusolve.errors import InputError

# For each column: floats with NaN where unusable, or levels with NaN where missing.
Values = dict[str, Any]


@dataclass(frozen=True)
class Column:
    """A feature column. ``levels`` is None for numbers; ``fill`` replaces a missing cell."""

    name: str
    levels: tuple[str, ...] | None = None
    fill: Any = None


def level(cell: Any, decimal: str = ".") -> str:
    """One spelling for a category, so that 7, 7.0 and '007' agree across files and formats."""
    text = tidy(str(cell))
    if re.fullmatch(r"[-+]?\d{1,40}", text):
        return str(int(text))
    plain = not isinstance(cell, str) or re.fullmatch(r"(?i)[-+]?[\d.,]+|true|false", text)
    value = cells.number(cell, decimal) if plain else None
    return text if value is None else f"{value + 0.0:.15g}"


def _categories(column: pd.Series, decimal: str) -> pd.Categorical:
    codes, seen = cells.distinct(column)
    texts = [None if cells.is_missing(c, among_numbers=False) else level(c, decimal) for c in seen]
    merged, levels = pd.factorize(np.array(texts, dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(levels, dtype=object))


def read_values(table: Table, columns: Sequence[Column]) -> tuple[Values, dict[str, np.ndarray]]:
    """Parse the columns. Also returns the rows of each column's unusable cells, if it has any."""
    found = {column.name: table.find(column.name) for column in columns}
    # With features 'x' and 'X', the one column 'x' must not stand in for both.
    absent = [name for name, own in found.items() if own is None or (own != name and own in found)]
    if absent:
        raise InputError(
            f"{table.source} lacks the feature column(s) {listing(absent)}. It has: "
            f"{listing(table.names, 30)}. Rename its columns to match; order and case are free."
        )
    values, faults = {}, {}
    for column in columns:
        raw = table.frame[found[column.name]]
        if column.levels is None:
            values[column.name] = parsed = cells.numbers(raw, table.decimal)
            bad = ~np.isfinite(parsed)
        else:
            values[column.name] = categories = _categories(raw, table.decimal)
            bad = categories.codes < 0
        if bad.any():
            faults[column.name] = np.flatnonzero(bad)
    return values, faults


def _describe(table: Table, name: str, row: int) -> str:
    cell = table.frame[table.find(name)].iloc[row]
    if cells.is_missing(cell):
        shown = isinstance(cell, str) and cell.strip()
        fault = f"the value is missing ({quote(cell)})" if shown else "the value is missing"
    elif cells.number(cell, table.decimal) is not None:
        fault = f"{quote(cell)} is not a finite number"
    elif cells.looks_numeric(cell):
        mark, other = ("point", "comma") if table.decimal == "." else ("comma", "point")
        fault = f"{quote(cell)} is not a number with a decimal {mark} (see --decimal {other})"
    else:
        fault = f"{quote(cell)} is not a number"
    return f"{table.where(row)}, column {quote(name)}: {fault}"


def fault_error(table: Table, faults: dict[str, np.ndarray], remedy: str) -> InputError:
    first = sorted(
        ((int(row), name) for name, rows in faults.items() for row in rows[:5]), key=lambda x: x[0]
    )[:5]
    total = sum(map(len, faults.values()))
    lines = [f"{table.source}, {_describe(table, name, row)}." for row, name in first]
    if total > len(first):
        lines.append(f"In all, {total:,} cells are unusable, in {listing(faults)}.")
    row = first[0][0]
    if len(faults) > 1 and row in (0, len(table) - 1) and all(row in x for x in faults.values()):
        lines.append(f"Could {table.where(row)} hold units or a remark, and no data?")
    return InputError("\n".join([*lines, remedy]))


def rows_to_keep(
    table: Table, faults: dict[str, np.ndarray], policy: str, note: Note, *, remedy: str
) -> np.ndarray | None:
    """Apply --missing. Returns a mask if rows are to be dropped."""
    if not faults:
        return None
    if policy == "error":
        raise fault_error(table, faults, remedy)
    row, name = min((int(rows[0]), name) for name, rows in faults.items())
    first = f"The first: {_describe(table, name, row)}."
    if policy == "impute":
        total = sum(map(len, faults.values()))
        note(f"{table.source}: imputed {total:,} cell(s) in {listing(faults)}. {first}")
        return None
    keep = np.ones(len(table), dtype=bool)
    keep[np.concatenate(list(faults.values()))] = False
    note(f"{table.source}: dropped {np.sum(~keep):,} of {len(table):,} rows. {first}")
    return keep
