"""Dates as days since 1970, and clock times or durations as hours."""

import re
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables import cells
from pusolve.tables.table import quote

_MONTH = (
    r"(jan|feb|mar|apr|may|june?|july?|aug|sept?|oct|nov|dec)([ur]+ary|ch|il|ust|[eo]m?ber)?\.?"
)
_YEAR, _TIME = r"(1[7-9]|2[01])\d\d", r"(?P<time>[T, ]+\d\d?:\d\d.*)?"
_CLOCK = re.compile(r"(?i)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?")
# The day and the month may stand in either order.
_EITHER = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2({_YEAR}|\d\d){_TIME}")
_CERTAIN = re.compile(
    rf"(?i)(\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_YEAR}[-/](0\d|1[0-2])|(0\d|1[0-2])/{_YEAR}"
    rf"|([a-z]+,? )?(\d\d?\.?[- ]?)?{_MONTH}[- ]?(\d\d?,? )?{_YEAR}|\d\d?-{_MONTH}-\d\d){_TIME}"
)
NO_DATE = re.compile(r"(0001|9999)\D")  # The years that databases write for "never".
_CALENDAR = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_CERTAIN.fullmatch(cell.strip()) or _EITHER.fullmatch(cell.strip()))
    return isinstance(cell, date | np.datetime64)


def is_calendar(cell: Any) -> bool:
    """Whether a number reads as yyyymmdd."""
    return _CALENDAR.fullmatch(cells.text(cell)) is not None


def hours(cell: Any) -> float | None:
    """The value of a clock time or a duration, or None if the cell is neither."""
    if isinstance(cell, timedelta):
        return cell / timedelta(hours=1)
    found = _CLOCK.fullmatch(str(cell).strip()) if isinstance(cell, str | time) else None
    if found is None:
        return None
    whole = int(found[1]) % 12 + 12 * (found[4] in "pP") if found[4] else int(found[1])
    return whole + int(found[2]) / 60 + float(found[3] or 0) / 3600


def day_first(column: pd.Series, otherwise: bool | None) -> bool | None:
    """The order that the cells show, as 31/01/2024 does, or ``otherwise`` if none shows it."""
    found = [x for cell in cells.distinct(column)[1] if (x := _EITHER.fullmatch(str(cell).strip()))]
    shown = sum((int(x[1]) > 12) - (int(x[3]) > 12) for x in found)
    if shown or otherwise is not None:
        return shown > 0 if shown else otherwise
    if doubt := next((x[0] for x in found if int(x[1]) != int(x[3])), None):
        raise InputError(
            f"In {quote(column.name)}, {quote(doubt)} may have the day or the month first, and no "
            "other cell settles which. Give --date-order dmy or mdy, or write dates as 2024-01-31."
        )
    return None


def days(column: pd.Series, otherwise: bool | None) -> np.ndarray:
    """The column as days since 1970 in UTC, with NaN wherever a cell is no date."""
    order = day_first(column, otherwise)

    def spelling(cell: Any) -> str | None:
        if not (found := _EITHER.fullmatch(text := cells.text(cell))):
            dated = (is_date(cell) or is_calendar(cell)) and not NO_DATE.match(text)
            return text if dated else None
        day, month, year = (int(found[j]) for j in ((1, 3, 4) if order else (3, 1, 4)))
        # Two digits from 41 to 68 may be a birth or a maturity, and 24-01-31 starts with its year.
        if year < 100 and (40 < year < 69 or found[2] == "-"):
            return None
        year += 0 if year > 99 else 2000 if year <= 40 else 1900
        return f"{year}-{month:02}-{day:02} {(found['time'] or '').lstrip('T, ')}" * (month <= 12)

    codes, seen = cells.distinct(column)
    stamps = pd.to_datetime(list(map(spelling, seen)), format="mixed", utc=True, errors="coerce")
    return ((stamps - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)).to_numpy()[codes]
