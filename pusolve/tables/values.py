"""Parse the cells of feature columns, and deal with those that are unusable."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.tables import cells, dates, no_data
from pusolve.tables.columns import Column
from pusolve.tables.table import Note, Table, listing, quote

# The choices of --missing that fill a cell in.
FILLING = ("impute", "indicate")
REMEDY = (
    "Correct the file, or give --missing drop to leave such rows out, or --missing impute to fill "
    "such cells."
)

Values = dict[str, Any]  # Each column as its ``parse`` gives it.
Faults = dict[str, np.ndarray]  # The rows of the unusable cells, for each column that has any.


def read_values(table: Table, columns: Sequence[Column]) -> tuple[Values, Faults]:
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
        values[column.name], bad = column.parse(table.frame[found[column.name]], table.decimal)
        if bad.any():
            faults[column.name] = np.flatnonzero(bad)
    return values, faults


def _describe(table: Table, name: str, row: int) -> str:
    cell = (column := table.frame[table.find(name)]).iloc[row]
    if cells.is_missing(cell):
        shown = isinstance(cell, str) and cell.strip()
        fault = f"the value is missing ({quote(cell)})" if shown else "the value is missing"
    elif dates.is_date(cell) and dates.NO_DATE.match(cells.text(cell)):
        fault = f"{quote(cell)} is a code for no date"
    elif dates.is_date(cell):
        fault = f"{quote(cell)} is a date among numbers, or an unclear one (write it as 2024-01-31)"
    elif any(map(dates.is_date, column.iloc[:100])):
        fault = f"{quote(cell)} is not a date"
    elif (value := cells.number(cell, table.decimal)) is not None:
        code = "a code for no data (if it is a number, name the column in --numeric)"
        other = "not a date such as 2024-01-31" if np.isfinite(value) else "not a finite number"
        fault = f"{quote(cell)} is {code if no_data.is_code(value) else other}"
    elif cells.looks_numeric(cell):
        mark, other = ("point", "comma") if table.decimal == "." else ("comma", "point")
        fault = f"{quote(cell)} is not a number with a decimal {mark} (see --decimal {other})"
    else:
        fault = f"{quote(cell)} is not a number"
    return f"{table.where(row)}, column {quote(name)}: {fault}"


def usable_rows(
    table: Table,
    faults: Faults,
    missing: str,
    note: Note,
    remedy: str,
    unknown: Faults | None = None,
) -> Any:
    """Apply --missing, and return an index of the rows that stay.

    ``unknown`` has the labels, targets and weights, which are never imputed.
    """
    if unknown and missing in FILLING:
        keep = usable_rows(table, unknown, "drop", note, remedy)
        left = {name: rows[keep[rows]] for name, rows in faults.items() if keep[rows].any()}
        usable_rows(table, left, missing, note, remedy)
        return keep
    faults = (unknown or {}) | faults
    if not faults:
        return slice(None)
    cells_in_order = ((int(row), name) for name, rows in faults.items() for row in rows[:5])
    first = sorted(cells_in_order, key=lambda cell: cell[0])[:5]
    described = [_describe(table, name, row) for row, name in first]
    total = sum(map(len, faults.values()))
    if missing in FILLING:
        what = f"imputed {total:,} cell(s) in {listing(faults)}"
        note(f"{table.source}: {what}. The first: {described[0]}.")
        return slice(None)
    if missing == "drop":
        keep = np.ones(len(table), dtype=bool)
        keep[np.concatenate(list(faults.values()))] = False
        what = f"dropped {np.sum(~keep):,} of {len(table):,} rows"
        note(f"{table.source}: {what}. The first: {described[0]}.")
        return keep
    lines = [f"{table.source}, {text}." for text in described]
    if total > len(first):
        lines.append(f"In all, {total:,} cells are unusable, in {listing(faults)}.")
    row = first[0][0]
    if len(faults) > 1 and row in (0, len(table) - 1) and all(row in x for x in faults.values()):
        lines.append(f"Could {table.where(row)} hold units or a remark, and no data?")
    raise InputError("\n".join([*lines, remedy]))
