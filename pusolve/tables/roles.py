"""Decide which columns are features, and say why any other is not."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables import cells
from pusolve.tables.columns import Category, Column, Number
from pusolve.tables.labels import BLANK, read_labels, with_synonyms
from pusolve.tables.table import Note, Table, listing, name_key, quote

MAX_GUESSED_LEVELS = 1000
_SAMPLE = 5000
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|identifier)|id .*|unnamed.*|#"
    r"|(user|customer|row|object|record|site|sample|patient|subject|case|order|product|item|f)id"
)
# These name identifiers if the values differ from row to row as well.
_SERIAL_NAME = re.compile(r"(.* )?(nr|key|code|idx|rownames|ref|serial)|.* no|index|row")
_DATE_NAME = re.compile(r"(?<!to )\b(date|datum|datetime|timestamp|dob)\b|ed (at|on)$")
# These could be either, as in order_number and particle_number, or start_time and lap_time.
_MAYBE_SERIAL_NAME = re.compile(r"(.* )?(no|num|number|index|row)")
_MAYBE_DATE_NAME = re.compile(r"\b(date|time|when|day)\b| (at|on)$")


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
    dated = clock and _MAYBE_DATE_NAME.search(words)
    if (values != np.round(values)).any():
        return "date?" if dated else "number"
    if _ID_NAME.fullmatch(words):
        return "identifier"
    if _is_calendar(values):
        return "date"
    count = len(values)
    if dated or (low >= 36_526 and high <= 47_848 and 0 < high - low < 4000):
        return "date?"
    if count < 8 or len(np.unique(values)) < count:
        return "number"
    # Measurements this crowded would repeat.
    crowded = high - low < 2 * count
    years = low >= 1700 and high <= 2100 and re.search(r"\b(year|yr)\b", words)
    if _SERIAL_NAME.fullmatch(words) or (crowded and count >= 30 and not years):
        return "identifier"
    same_width = low >= 1e4 and len(f"{low:.0f}") == len(f"{high:.0f}")
    rising = (np.diff(values) > 0).all()
    doubt = crowded or same_width or rising or _MAYBE_SERIAL_NAME.fullmatch(words)
    return "identifier?" if doubt else "number"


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
        kind = _judge_numbers(name, cells.numbers(start, decimal))
        padded = any(isinstance(cell, str) and re.fullmatch(r"\s*0\d+\s*", cell) for cell in seen)
        return "code?" if padded and kind not in _LEFT_OUT else kind
    levels, filled = len(seen) - 1, int(column.notna().sum())
    unique = levels == filled > 4 or (levels > 20 and 2 * levels > filled)
    if unique or _ID_NAME.fullmatch(_words(name)):
        return "identifier"
    if levels > MAX_GUESSED_LEVELS:
        return "many"
    return "mixed?" if sum(map(cells.looks_numeric, seen)) > min(levels / 2, 3) else "category"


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
    "date?": "Used as numbers, though they could be dates or times: {}. --ignore leaves one out.",
    "code?": "Used as numbers, though leading zeros suggest codes, such as ZIP codes: {}. "
    "--categorical makes a category of one, and --ignore leaves it out.",
    "mixed?": "Used as categories, though they hold numbers beside texts such as '<1': {}. To use "
    "the numbers, replace those texts, or give --numeric with --missing indicate.",
}


def _named(table: Table, roles: Roles, reserved: Collection[str]) -> dict[str, list[str]]:
    named = {flag: table.named(lists, f"--{flag}") for flag, lists in vars(roles).items()}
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


def identifiers(table: Table) -> list[str]:
    """The columns that identify a row in any file, as a count of this file's rows does not."""
    names = [
        name for name in table.names if not re.fullmatch(r"unnamed.*|#|index|row", _words(name))
    ]
    return [x for x in names if _judge(x, table.frame[x], table.decimal) == "identifier"]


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
        if named["features"] and kind not in ("number", "category", "code?", "mixed?"):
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
        Category(name, (), "") if kind in ("category", "mixed?") else Number(name, 0.0)
        for name, kind in kinds.items()
        if kind not in _LEFT_OUT
    )
    if not columns:
        raise InputError(
            f"{table.source} has no column left to use as a feature. Name some with --features."
        )
    return columns


def shared_columns(
    columns: Sequence[Column], pos: Table, unl: Table, note: Note
) -> tuple[Column, ...]:
    """Drop what would tell the two files apart by itself, as a label column left in them does."""
    telling, doubted = [], []
    for column in columns if unl.matrix_columns is None and min(len(pos), len(unl)) > 4 else ():
        name = pos.find(column.name)
        if (
            name is not None
            and pos.frame[name].nunique() == 1
            and unl.frame[column.name].nunique() <= 2
        ):
            own = set(read_labels(pos, name)) - {BLANK}
            other = read_labels(unl, column.name)
            if len(set(other) - {BLANK}) == 1 and not other.isin(own).any():
                telling.append(column.name)
            elif own <= with_synonyms(["1"]) and other.isin(own).mean() ** len(pos) < 1e-4:
                doubted.append(column.name)
    if doubted:
        note(
            f"Used as features, though true of every known positive, as a label is: "
            f"{listing(doubted)}. If one is the label, give --ignore for it."
        )
    if telling:
        note(f"Not used as features, having one value in each file: {listing(telling)}.")
    if alone := [name for name in pos.names if unl.find(name) is None]:
        note(f"Not used as features, being only in {pos.source}: {listing(alone)}.")
    return tuple(column for column in columns if column.name not in telling)
