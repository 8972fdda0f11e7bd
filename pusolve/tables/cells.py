"""What the text in a cell means: a number as people write it, a level, or nothing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables.table import Table, column_names, quote, tidy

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


def is_missing(cell: Any, *, among_numbers: bool = True) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in (_MISSING_NUMBER if among_numbers else _MISSING)
    return pd.isna(cell) is True or pd.isna(cell) is np.True_


def number(cell: Any, decimal: str = ".") -> float | None:
    """The value of a cell under the given decimal mark, or None if it is not a number."""
    if not isinstance(cell, str):
        try:
            return None if isinstance(cell, complex | bytes) else float(cell)
        except (TypeError, ValueError, OverflowError):
            return None
    written = cell.strip()
    if decimal == "." and _PLAIN.fullmatch(written):
        return float(written)
    if written.lower() in _TRUTH:
        return _TRUTH[written.lower()]
    # NFKC turns full-width digits and no-break spaces into plain ones, but also 10² into 102.
    if not written.isascii():
        if any(unicodedata.category(char) == "No" for char in written):
            return None
        written = unicodedata.normalize("NFKC", written).translate(_TYPOGRAPHY)
    parts = _DRESSED.fullmatch(written)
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


def text(cell: Any) -> str:
    """A cell as it is written. A typed number has no spelling, so 7.0 is 7."""
    return f"{cell + 0.0:.15g}" if isinstance(cell, float) else tidy(str(cell))


def level(cell: Any) -> str | None:
    """A cell as a category's level, or None if it is missing."""
    return None if is_missing(cell, among_numbers=False) else text(cell)


def plain_spelling(written: str, decimal: str = ".") -> str:
    """One spelling for all texts that are the same number, such as 1, 01, 1.0 and TRUE."""
    if re.fullmatch(r"[-+]?\d{1,40}", written):
        return str(int(written))
    bare = re.fullmatch(r"(?i)[-+]?[\d.,]+(e[-+]?\d+)?|true|false", written)
    value = number(written, decimal) if bare else None
    return written if value is None else text(value)


def uses_case(counts: Mapping[str, int]) -> bool:
    """Whether case tells levels apart, as in AA, Aa and aa. One north among many North does not."""
    usual: dict[str, str] = {}
    for text, count in Counter(counts).most_common():
        first = usual.setdefault(text.casefold(), text)
        retyped = len(text) > 2 and text in (text.lower(), text.upper(), text.title())
        if text != first and not (retyped and 10 * count <= counts[first]):
            return True
    return False


def looks_numeric(cell: Any) -> bool:
    return number(cell) is not None or number(cell, ",") is not None


def decimal_mark(source: str, columns: Iterable[Iterable[Any]], separator: str | None) -> str:
    """Choose the decimal mark by the cells that are numbers under one mark alone."""
    votes, doubt = {".": 0, ",": 0}, None
    for column in columns:
        either, hundreds = None, False
        for cell in (cell.strip() for cell in column if isinstance(cell, str)):
            hundreds = hundreds or (len(cell) == 3 and cell.isdecimal())
            if "." in cell or "," in cell:
                point, comma = number(cell), number(cell, ",")
                if point is not None and comma is not None:
                    either = either or cell
                elif point is not None or comma is not None:
                    votes["." if comma is None else ","] += 1
                    if abs(votes["."] - votes[","]) > 200:
                        break
        # Where commas or spaces separate, the mark is a point, unless 1.033 stands beside 996.
        if either and (
            hundreds or separator not in (",", " ") if "." in either else separator != ","
        ):
            doubt = doubt or either
    if doubt and not any(votes.values()):
        raise InputError(
            f"{source}: {quote(doubt)} is {number(doubt):g} with a decimal point and "
            f"{number(doubt, ','):g} with a decimal comma, and no other cell settles which. "
            "Give --decimal point or --decimal comma."
        )
    return max(votes, key=votes.__getitem__)


def frame_table(source: str, frame: pd.DataFrame, decimal: str | None, start: int = 0) -> Table:
    """Wrap a frame, which is left unchanged. Its rows are numbered from ``start``."""
    frame = frame.copy(deep=False)
    frame.index = pd.RangeIndex(start, start + len(frame))
    frame.columns = pd.Index(column_names(source, [str(name) for name in frame.columns]))
    if decimal is None:
        texts = [column for _, column in frame.head(1000).items() if not is_numeric_dtype(column)]
        decimal = decimal_mark(source, texts, " ")  # A program wrote them.
    return Table(source, frame, decimal=decimal, start=start)


def is_numeric_dtype(column: pd.Series) -> bool:
    return column.dtype.kind in "fiub" and not isinstance(column.dtype, pd.CategoricalDtype)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the column's distinct cells, of which the last is the blank."""
    try:
        codes, cells = pd.factorize(column)
    except (TypeError, NotImplementedError):
        # Lists and records, as Parquet can hold, have no hash.
        codes, cells = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    return np.where(codes < 0, len(cells), codes), [*cells.tolist(), ""]


def categories(column: pd.Series, spell: Callable[[Any], str | None]) -> pd.Categorical:
    """The column as ``spell`` writes each cell, which is missing where that gives None."""
    codes, cells = distinct(column)
    merged, levels = pd.factorize(np.array(list(map(spell, cells)), dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(levels, dtype=object))


def numbers(column: pd.Series, decimal: str) -> np.ndarray:
    """The column as floats, with NaN wherever a cell is not a number."""
    if is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    codes, cells = distinct(column)
    return np.array([number(cell, decimal) for cell in cells], dtype=np.float64)[codes]


def blanks(column: pd.Series) -> np.ndarray:
    if is_numeric_dtype(column):
        return column.isna().to_numpy()
    codes, cells = distinct(column)
    return np.array([isinstance(cell, str) and not cell.strip() for cell in cells])[codes]
