"""What the text in a cell means: a number as people write it, a date, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.files.table import quote
from pusolve.errors import InputError

_MISSING = frozenset(
    {"", "n/a", "nan", "<na>", "nat", "null", "?", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Among numbers these mean "missing". Among words they may be Namibia, or no treatment.
_MISSING_NUMBER = _MISSING | {"na", "n.a.", "none", "missing", "-", "--", "–", "—", "."}
_TRUTH = {"true": 1.0, "false": 0.0}

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DRESSED = re.compile(
    r"(?P<open>\()?(?P<sign>[+-])? ?[$€£¥₹]? ?(?P<inner>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?:[eEdD](?P<power>[+-]?\d{1,4}))?"
    r" ?(?P<unit>[$€£¥₹%])?(?P<after>-)?(?(open)\))"
)
# Groups of three, or India's groups of two before the last three.
_GROUPED = re.compile(r"[1-9]\d{0,2}(\D)(?:(?:\d{3}\1)*|(?:\d{2}\1)+)\d{3}")
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "’": "'", "\u200b": None, "\u200e": None})
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2}(?:\d\d)?|\d{4}[-/]\d\d|\d\d?/\d{4}"
    rf"|\d\d?\.?[- ]{_MONTH}(?:[-, ]+\d{{2,4}})?|(?:[a-z]+, )?{_MONTH}[- ]\d{{1,4}}(?:,? \d{{4}})?"
    r"|\d\d?:\d\d(?::[\d.]+)?(?: ?[ap]m)?)(?:[T, ]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def is_missing(cell: Any, *, among_numbers: bool = True) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in (_MISSING_NUMBER if among_numbers else _MISSING)
    return pd.isna(cell) is True or pd.isna(cell) is np.True_


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return _DATE.fullmatch(cell.strip()) is not None
    return isinstance(cell, date | time | timedelta | np.datetime64)


def number(cell: Any, decimal: str = ".") -> float | None:
    """The value of a cell under the given decimal mark, or None if it is not a number."""
    if not isinstance(cell, str):
        try:
            return None if isinstance(cell, complex | bytes) else float(cell)
        except (TypeError, ValueError, OverflowError):
            return None
    text = cell.strip()
    if decimal == "." and _PLAIN.fullmatch(text):
        return float(text)
    if text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    # NFKC turns full-width digits and no-break spaces into plain ones, but also 10² into 102.
    if not text.isascii():
        if any(unicodedata.category(char) == "No" for char in text):
            return None
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    parts = _DRESSED.fullmatch(text)
    if parts is None:
        return None
    signs = [parts[name] for name in ("open", "sign", "inner", "after") if parts[name]]
    whole, _, fraction = parts["digits"].partition(decimal)
    if len(signs) > 1 or (fraction and not fraction.isdecimal()):
        return None
    if whole and not whole.isdecimal():
        if not _GROUPED.fullmatch(whole):
            return None
        whole = re.sub(r"\D", "", whole)
    power = int(parts["power"] or 0) - (2 if parts["unit"] == "%" else 0)
    value = float(f"{whole}.{fraction}e{power}")
    return -value if signs and signs != ["+"] else value


def looks_numeric(cell: Any) -> bool:
    return number(cell) is not None or number(cell, ",") is not None


def decimal_mark(source: str, cells: Iterable[Any], separator: str | None) -> str:
    """Choose the decimal mark by the cells that are numbers under one mark alone."""
    votes = {".": 0, ",": 0}
    either: dict[str, str] = {}
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            point, comma = number(cell), number(cell, ",")
            if point is not None and comma is not None:
                either.setdefault("." if "." in cell else ",", cell.strip())
            elif point is not None or comma is not None:
                votes["." if comma is None else ","] += 1
                if abs(votes["."] - votes[","]) > 200:
                    break
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Programs separate with commas only where the decimal mark is a point, and with semicolons
    # mostly where it is not.
    doubt = either.get(",") or (either.get(".") if separator == ";" else None)
    if doubt is not None and separator != ",":
        raise InputError(
            f"{source}: {quote(doubt)} is {number(doubt):g} with a decimal point and "
            f"{number(doubt, ','):g} with a decimal comma, and no other cell settles which. "
            "Give --decimal point or --decimal comma."
        )
    return "."


def is_numeric_dtype(column: pd.Series) -> bool:
    return column.dtype.kind in "fiub" and not isinstance(column.dtype, pd.CategoricalDtype)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the column's distinct cells, of which the last is the blank."""
    try:
        codes, cells = pd.factorize(column)
    except (TypeError, NotImplementedError):
        # Lists and records, as Parquet can hold, have no hash.
        codes, cells = pd.factorize(column.map(str, na_action="ignore"))
    codes[codes < 0] = len(cells)
    return codes, [*cells.tolist(), ""]


def numbers(column: pd.Series, decimal: str) -> np.ndarray:
    """The column as floats, with NaN wherever a cell is not a number."""
    if isinstance(column.dtype, np.dtype) and is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64)
    if is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    codes, cells = distinct(column)
    values = [number(cell, decimal) for cell in cells]
    return np.array([math.nan if value is None else value for value in values])[codes]


def blanks(column: pd.Series) -> np.ndarray:
    if is_numeric_dtype(column):
        return column.isna().to_numpy()
    codes, cells = distinct(column)
    return np.array([isinstance(cell, str) and not cell.strip() for cell in cells])[codes]
