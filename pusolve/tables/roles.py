"""Decide which columns are features, and say why any other is not."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables import cells, dates
from pusolve.tables.columns import Category, Column, Date, Number, Text, words
from pusolve.tables.labels import BLANK, read_labels, with_synonyms
from pusolve.tables.no_data import usual_range
from pusolve.tables.table import Note, Table, listing, name_key, quote

MAX_GUESSED_LEVELS = 1000
_SAMPLE = 5000
_THING = (
    "user|customer|client|row|object|record|site|sample|patient|subject|case|order|product|item|obs"
    "|observation|account|invoice|ticket|plot|station|participant|respondent|student|employee"
)
# What pandas, Dask and R call an index that they have stored.
_INDEX_NAME = re.compile(r"unnamed(: 0( \d+)?| index.*)|rownames|row names")
_ID_NAME = re.compile(rf"(.* )?(id|uuid|guid|identifier)|id \w.*|#|level 0|({_THING}|f)id")
# These name identifiers if the values differ from row to row as well.
_SERIAL_NAME = re.compile(
    rf"(.* )?(no|nr|key|idx|ref|serial|code)|index|row|number|unnamed.*|({_THING}) (num|number)"
)
# These count up, and are measurements all the same.
_TIME_NAME = re.compile(r"\b(year|yr|month|week|day|hour|minute|second|time|t|step|age)s?\b")
_DATE_NAME = re.compile(
    r"(?<!to )\b(date|datum|datetime|timestamp|dob)\b|\b(creat|updat|modifi|insert)ed (at|on)$"
)
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+ ?([a-zµ°][a-zA-Z/²³]{0,5})")


@dataclass(frozen=True)
class Roles:
    """The user's flags about columns."""

    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    day_first: bool | None = None


def _phrase(name: str) -> str:
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip()


def _judge_numbers(name: str, values: np.ndarray, padded: bool) -> str:
    """A column is left out only where its name says so too. A '?' marks a doubt."""
    values, said = values[np.isfinite(values)], _phrase(name)
    if not len(values):
        return "number"
    low, high, count = values.min(), values.max(), len(values)
    calendar = all(map(dates.is_calendar, values))
    # A spreadsheet's days from 1954 to 2064, or Unix time from 1985 on.
    dated = calendar or 20_000 <= low <= high <= 60_000 or low >= 5e8
    if dated and _DATE_NAME.search(said):
        return "date"
    if (values != np.round(values)).any():
        return "number"
    if _ID_NAME.fullmatch(said) or (said == "index" and np.sum(np.diff(values) == 1) > count / 2):
        return "identifier"
    if calendar or (dated and (high - low < 4000 or _TIME_NAME.search(said))):
        return "date?"
    if count < 8 or len(np.unique(values)) < count:
        return "code?" if padded else "number"
    crowded = high - low < 2 * count  # Most measurements this crowded would repeat.
    if said in ("no", "number") and not crowded and (np.diff(values) < 0).any():
        return "counter"  # A count of things, or nitric oxide, has such a name too.
    if _SERIAL_NAME.fullmatch(said) or (crowded and (padded or re.fullmatch(_THING, said))):
        return "identifier"
    if crowded and count >= 30 and not _TIME_NAME.search(said):
        return "counter"
    same_width = low >= 1e4 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return "identifier?" if crowded or same_width or padded else "number"


def _judge(table: Table, name: str) -> str:
    column = table.frame[name]
    if name in (*table.index_columns, "...1") or _INDEX_NAME.fullmatch(_phrase(name)):
        return "identifier"
    # The start shows a counter; the spread-out rows show what a sorted file hides from the start.
    start = cells.numbers(column.iloc[:_SAMPLE], table.decimal)
    if cells.is_numeric_dtype(column):
        return "empty" if column.isna().all() else _judge_numbers(name, start, False)
    _, seen = cells.distinct(column)
    sample = [c for c in column.iloc[:: len(column) // _SAMPLE + 1] if not cells.is_missing(c)]
    sample = sample or [cell for cell in seen if not cells.is_missing(cell)]
    if not sample:
        return "empty"
    if 2 * sum(map(dates.is_date, sample)) > len(sample):
        return "date"
    if 2 * sum(dates.hours(cell) is not None for cell in sample) > len(sample):
        return "clock"
    if 2 * sum(map(cells.looks_numeric, sample)) >= len(sample):
        padded = any(isinstance(cell, str) and re.fullmatch(r"\s*0\d+\s*", cell) for cell in seen)
        return _judge_numbers(name, start, padded)
    if _ID_NAME.fullmatch(_phrase(name)):
        return "identifier"
    if _rarely_repeats(column):
        units = {found and found[1] for found in map(_WITH_UNIT.fullmatch, map(cells.text, sample))}
        return "unit" if len(units) == 1 and None not in units else "identifier"
    if (levels := len(seen) - 1) > MAX_GUESSED_LEVELS:
        return "many"
    return "mixed?" if sum(map(cells.looks_numeric, seen)) > min(levels / 2, 3) else "category"


def _rarely_repeats(column: pd.Series) -> bool:
    codes, seen = cells.distinct(column)
    levels, filled = len(seen) - 1, int(np.sum(codes < len(seen) - 1))
    return levels == filled > 4 or (levels > 20 and 2 * levels > filled)


def _as_feature(table: Table, name: str, kind: str) -> str:
    """What to make of a column that the user wants as a feature."""
    column = table.frame[name]
    sample = [x for x in column.iloc[:: len(column) // 500 + 1] if not cells.is_missing(x)]
    if kind in ("date", "date?") and any(dates.is_date(x) or dates.is_calendar(x) for x in sample):
        return "days"
    if kind in ("clock", "code?", "mixed?", "unit"):
        return kind
    if kind in ("number", "empty") or 2 * sum(map(cells.looks_numeric, sample)) > len(sample):
        return "number"
    rare, length = _rarely_repeats(column), np.mean([len(words(x)) for x in sample or [""]])
    least = 1.5 if rare or kind == "many" else 3 if len(cells.distinct(column)[1]) > 50 else 5
    if length >= least and column.dtype != "category":
        return "text"
    return "name" if rare else "category"


_LEFT_OUT = {
    "identifier": "Not used as features, being identifiers or free text: {}. "
    "--features, --numeric or --categorical makes a feature of one.",
    "date": "Not used as features, being dates: {}. --features or --numeric makes a number of one.",
    "many": f"Not used as features, having over {MAX_GUESSED_LEVELS:,} different texts: {{}}. "
    "--features or --categorical makes a feature of one.",
    "empty": "Not used as features, being empty: {}.",
}
_DOUBTED = {
    "identifier?": "Used as numbers, though they could be identifiers: {}. "
    "--ignore leaves one out.",
    "date?": "Used as numbers, though they could be dates: {}. --ignore leaves one out.",
    "clock": "Used as numbers of hours: {}. --ignore leaves one out.",
    "code?": "Used as numbers, though leading zeros suggest codes, such as ZIP codes: {}. "
    "--categorical makes a category of one, and --ignore leaves it out.",
    "mixed?": "Used as categories, though they hold numbers beside texts such as '<1': {}. To use "
    "the numbers, replace those texts, or give --numeric with --missing indicate.",
}
_REFUSED = {
    "counter": "Whole numbers that never repeat may count the rows or measure them: {}. Give "
    "--ignore for an identifier, or --numeric for a measurement.",
    "unit": "These hold numbers with a unit: {}. Move the unit to the heading, or give --ignore.",
    "name": "These hold single words that rarely repeat, as identifiers do: {}. Leave them out of "
    "--features, or give --categorical for a level each.",
}


def _named(table: Table, roles: Roles, reserved: Collection[str]) -> dict[str, list[str]]:
    flags = ("features", "categorical", "numeric", "ignore")
    named = {flag: table.named(getattr(roles, flag), f"--{flag}") for flag in flags}
    for flag, rival in combinations(flags, 2):
        for name in named[flag]:
            if name in reserved and flag != "numeric":
                raise InputError(
                    f"{quote(name)} is the label, target or weight, so it cannot be in --{flag}."
                )
            if name in named[rival] and (flag != "features" or rival == "ignore"):
                raise InputError(f"{quote(name)} is in both --{flag} and --{rival}.")
    return named


def identifiers(table: Table) -> list[str]:
    """The columns that identify a row in any file, as a count of this file's rows does not."""
    own = re.compile(rf"{_INDEX_NAME.pattern}|unnamed.*|#|level 0|index|row").fullmatch
    names = [name for name in table.names if not own(_phrase(name))]
    return [name for name in names if _judge(table, name) in ("identifier", "counter")]


def is_left_out(table: Table, name: str) -> bool:
    return _judge(table, name) in _LEFT_OUT


def number_column(table: Table, name: str, plain: bool) -> Number:
    """``plain`` says that a code such as −9999 is a number there."""
    values = cells.numbers(table.frame[name], table.decimal)
    return Number(name, 0.0, usual=None if plain else usual_range(values))


def choose_columns(
    table: Table, roles: Roles, reserved: Collection[str], note: Note, *, everything: bool = False
) -> tuple[Column, ...]:
    """The feature columns, in the order of --features or else of the file.

    With ``everything``, as for a frame that a caller has put together, all but identifiers are.
    """
    named = _named(table, roles, reserved)
    pool = named["features"] or table.matrix_columns or table.names
    skipped, kinds = {*reserved, *named["ignore"]}, {}
    for name in dict.fromkeys([*pool, *named["numeric"], *named["categorical"]]):
        if name in skipped:
            continue
        if name in named["categorical"] or (everything and table.frame[name].dtype == "category"):
            kinds[name] = "category"
            continue
        kind = "number" if table.matrix_columns is not None else _judge(table, name)
        wanted = named["features"] or everything or name in named["numeric"]
        kinds[name] = _as_feature(table, name, kind) if wanted else kind
        timed = (kind, kinds[name]) in [("date", "days"), ("clock", "clock")]
        if name in named["numeric"] and not timed:
            kinds[name] = "number"
        elif everything and kind in ("identifier", "empty"):
            free = kinds[name] == "text" and not _ID_NAME.fullmatch(_phrase(name))
            kinds[name] = "text" if free else kind
    if table.matrix_columns is not None and not named["features"]:
        spare = [name for name in table.names if name not in kinds and name not in skipped]
        if spare:
            note(f"Not used as features, being outside the matrix: {listing(spare)}.")
    if list(kinds.values()) == ["counter"]:  # In a table of x and y, x = 1, 2, 3... is no counter.
        kinds = dict.fromkeys(kinds, "identifier?")
    for kind, message in (_REFUSED | _LEFT_OUT | ({} if everything else _DOUBTED)).items():
        if names := [name for name in kinds if kinds[name] == kind]:
            if kind in _REFUSED:
                raise InputError(message.format(listing(names)))
            # Python has no flags, so its warning ends before they are named.
            note((message.partition(" --")[0] if everything else message).format(listing(names)))

    def column(name: str, kind: str) -> Column:
        if kind in ("category", "mixed?"):
            return Category(name, (), "", cased=name in named["categorical"])
        if kind in ("days", "clock"):
            order = dates.day_first(table.frame[name], roles.day_first)
            return Date(name, 0.0, clock=kind == "clock", day_first=order)
        plain = name in named["numeric"]
        return Text(name) if kind == "text" else number_column(table, name, plain)

    columns = tuple(column(name, kind) for name, kind in kinds.items() if kind not in _LEFT_OUT)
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
        if name and pos.frame[name].nunique() == 1 and unl.frame[column.name].nunique() <= 2:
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
