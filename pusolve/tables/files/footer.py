"""Tell the totals and remarks below a table from its last records."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables import cells
from pusolve.tables.table import quote

_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|totale|sum|summe|gesamt|(mean|average)) ?:?")


def _filled(row: pd.Series) -> dict[Any, str]:
    return {j: text for j, cell in row.items() if pd.notna(cell) and (text := cells.text(cell))}


def _is_remark(row: pd.Series, firsts: pd.Series) -> bool:
    """Whether all that a row of a wide table holds is a sentence, which starts no other row."""
    filled, j = _filled(row), row.index[0]
    return len(row) > 2 and list(filled) == [j] and " " in filled[j] and sum(firsts == row[j]) == 1


def _adds_up(value: float, column: np.ndarray) -> bool:
    """Whether a value is the column's sum or mean, to the decimals that it has."""
    column = column[np.isfinite(column)]
    error = 0.51 * 10.0 ** -len(f"{value:.9f}".rstrip("0").partition(".")[2]) + 1e-9 * abs(value)
    return len(column) > 1 and min(abs(value - column.sum()), abs(value - column.mean())) <= error


def footer_size(source: str, frame: pd.DataFrame, decimal: str, line_word: str) -> int:
    """How many of the last rows are no data. A level may be called Total or Average too."""
    headed: list[Any] = []
    while len(headed) < min(len(frame) - 1, 20):
        filled = _filled(row := frame.iloc[-1 - len(headed)])
        start = next(iter(filled.values()), "")
        if not (_SUMMARY.fullmatch(start) or _is_remark(row, frame.iloc[:, 0])):
            break
        headed.append(filled)
    body = frame.iloc[: len(frame) - len(headed)]
    for size, filled in enumerate(headed):
        (first, text), *rest = filled.items()
        if (word := _SUMMARY.fullmatch(text)) is None:
            continue
        values = {j: x for j, cell in rest if (x := cells.number(cell, decimal)) is not None}
        right = sum(_adds_up(x, cells.numbers(body[j], decimal)) for j, x in values.items())
        gaps = any(j not in filled and not cells.blanks(body[j]).any() for j in frame.columns)
        levels = body[first].duplicated().any() and not cells.looks_numeric(body[first].iloc[0])
        # A row of data may be near the means, but it is not the sums.
        sums, bare = 2 * right > len(values), len(values) == len(rest)
        if (levels and not sums) or not (sums or gaps) or (body[first] == text).any():
            return size
        if not ((sums and (gaps or not word[3])) or (bare and not levels)):
            raise InputError(
                f"{source}, {line_word} {frame.index[-1 - size]} begins with {quote(text)}, and "
                f"may be a summary or a record. Give --footer {len(headed)} to leave out the last "
                f"{len(headed)} row(s), or --footer 0 to keep them."
            )
    return len(headed)
