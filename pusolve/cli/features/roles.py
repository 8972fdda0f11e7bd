"""Decide which columns are features, and say why any other is not."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pusolve.cli.features.values import Column
from pusolve.cli.files import cells
from pusolve.cli.files.table import Note, Table, listing, name_key, quote
from pusolve.errors import InputError

MAX_GUESSED_LEVELS = 1000
_SAMPLE = 5000
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|identifier)|id .*|unnamed.*|#"
    r"|(user|customer|row|object|record|site|sample|patient|subject|case|order|product|item|f)id"
)
# These also name measurements, so the values must differ from row to row as well.
_SERIAL_NAME = re.compile(r"(.* )?(no|nr|num|number|key|code|index|idx|row|rownames|ref|serial)")
_DATE_NAME = re.compile(r"\b(date|datum|datetime|timestamp|time|dob|when|day)\b| (at|on)$")


@dataclass(frozen=True)
class Roles:
    """The user's flags about columns."""

    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()


def _words(name: str) -> str:
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip()


def _is_calendar(values: np.ndarray) -> bool:
    """Whether whole numbers all read as yyyymmdd."""
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    valid = (year >= 1900) & (year <= 2100) & (month >= 1) & (month <= 12)
    return bool((valid & (day >= 1) & (day <= 31)).all())


def _judge_numbers(name: str, values: np.ndarray) -> str:
    """'number', 'identifier' or 'date'; with a '?' if it is kept as a number despite a doubt."""
    values = values[np.isfinite(values)]
    if not len(values):
        return "number"
    words, low, high = _words(name), values.min(), values.max()
    # A spreadsheet's days from 1954 to 2064, or Unix time from 1985 on.
    clock = (low >= 20_000 and high <= 60_000) or low >= 5e8
    if clock and _DATE_NAME.search(words):
        return "date"
    if (values != np.round(values)).any():
        return "number"
    if _ID_NAME.fullmatch(words):
        return "identifier"
    if _is_calendar(values):
        return "date"
    count = len(values)
    if low >= 36_526 and high <= 47_848 and high > low and high - low < 4000:
        return "date?"
    if count < 8 or len(np.unique(values)) < count:
        return "number"
    # Measurements this crowded would repeat.
    crowded = high - low < 2 * count
    if _SERIAL_NAME.fullmatch(words) or (crowded and count >= 30):
        return "identifier"
    same_width = low >= 1e4 and len(f"{low:.0f}") == len(f"{high:.0f}")
    rising = (np.diff(values) > 0).all()
    return "identifier?" if crowded or same_width or rising else "number"


def _judge(name: str, column: pd.Series, decimal: str) -> str:
    # The start shows a counter; the spread-out rows show what a sorted file hides from the start.
    start = column.iloc[:_SAMPLE]
    if cells.is_numeric_dtype(column):
        if start.isna().all() and column.isna().all():
            return "empty"
        return _judge_numbers(name, cells.numbers(start, decimal))
    _, seen = cells.distinct(column)
    sample = [c for c in column.iloc[:: len(column) // _SAMPLE + 1] if not cells.is_missing(c)]
    sample = sample or [cell for cell in seen if not cells.is_missing(cell)]
    if not sample:
        return "empty"
    if 2 * sum(map(cells.is_date, sample)) > len(sample):
        return "date"
    if 2 * sum(map(cells.looks_numeric, sample)) >= len(sample):
        return _judge_numbers(name, cells.numbers(start, decimal))
    levels, filled = len(seen) - 1, int(column.notna().sum())
    unique = levels == filled > 4 or (levels > 20 and 2 * levels > filled)
    if unique or _ID_NAME.fullmatch(_words(name)):
        return "identifier"
    return "many" if levels > MAX_GUESSED_LEVELS else "category"


_LEFT_OUT = {
    "identifier": "Not used as features, being identifiers or free text: {}. "
    "--numeric or --categorical makes a feature of one.",
    "date": "Not used as features, being dates or times: {}. To use one, turn it into a number "
    "and name it in --numeric, or name it in --categorical.",
    "many": f"Not used as features, having over {MAX_GUESSED_LEVELS:,} different texts: {{}}. "
    "--categorical makes a feature of one.",
    "empty": "Not used as features, being empty: {}.",
}
_DOUBTED = {
    "identifier?": "Used as numbers, though they could be identifiers: {}. "
    "--ignore leaves one out.",
    "date?": "Used as numbers, though they could be a spreadsheet's dates: {}. "
    "--ignore leaves one out.",
}


def _named(table: Table, roles: Roles, reserved: Collection[str]) -> dict[str, list[str]]:
    named = {
        flag: list(dict.fromkeys(table.require(name, f"--{flag}") for name in _split(table, names)))
        for flag, names in vars(roles).items()
    }
    for flag in ("features", "categorical", "numeric"):
        for name in named[flag]:
            if name in reserved:
                raise InputError(
                    f"{quote(name)} is the label, target or weight, so it cannot be in --{flag}."
                )
            rivals = ["ignore", "numeric"] if flag == "categorical" else ["ignore"]
            for rival in rivals:
                if name in named[rival]:
                    raise InputError(f"{quote(name)} is in both --{flag} and --{rival}.")
    return named


def _split(table: Table, items: tuple[str, ...]) -> list[str]:
    """Split lists at their commas, except where the comma is part of a column's name."""
    parts = [[item] if table.find(item) else item.split(",") for item in items]
    return [name for part in parts for name in part if name.strip()]


def named_columns(table: Table, items: tuple[str, ...], flag: str) -> list[str]:
    return [table.require(name, flag) for name in _split(table, items)]


def choose_columns(
    table: Table, roles: Roles, reserved: Collection[str], note: Note
) -> tuple[Column, ...]:
    """The feature columns, in the order of --features or else of the file."""
    named = _named(table, roles, reserved)
    forced = dict.fromkeys(named["numeric"], "number")
    forced |= dict.fromkeys(named["categorical"], "category")
    pool = named["features"] or table.matrix_columns or table.names
    skipped = {*reserved, *named["ignore"]}
    kinds = {}
    for name in dict.fromkeys([*pool, *forced]):
        if name in skipped:
            continue
        if name in forced or table.matrix_columns is not None:
            kinds[name] = forced.get(name, "number")
            continue
        column = table.frame[name]
        kinds[name] = kind = _judge(name, column, table.decimal)
        if named["features"] and kind not in ("number", "category"):
            numeric = np.isfinite(cells.numbers(column.iloc[:_SAMPLE], table.decimal)).any()
            kinds[name] = "number" if numeric or kind in ("date", "empty") else "category"
    if table.matrix_columns is not None and not named["features"]:
        spare = [name for name in table.names if name not in kinds and name not in skipped]
        if spare:
            note(f"Not used as features, being outside the matrix: {listing(spare)}.")
    if list(kinds.values()) == ["identifier"]:
        # In a table of x and y, x = 1, 2, 3... is no counter.
        (only,) = kinds
        numeric = np.isfinite(cells.numbers(table.frame[only], table.decimal)).any()
        if numeric and not _ID_NAME.fullmatch(_words(only)):
            kinds[only] = "identifier?"
    for kind, message in (_LEFT_OUT | _DOUBTED).items():
        if names := [name for name in kinds if kinds[name] == kind]:
            note(message.format(listing(names)))
    columns = tuple(
        Column(name, levels=() if kind == "category" else None)
        for name, kind in kinds.items()
        if kind not in _LEFT_OUT
    )
    if not columns:
        raise InputError(
            f"{table.source} has no column left to use as a feature. Name some with --features."
        )
    return columns
