"""Find the table on a page: its header among titles, its data among blank rows and totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables.cells import blanks, is_missing, looks_numeric
from pusolve.tables.table import (
    ReadOptions,
    Table,
    column_names,
    default_names,
    name_key,
    quote,
)

HEAD_ROWS = 200  # The header is looked for in this many rows.
_SUMMARY = re.compile(
    r"\s*((grand |sub)?totals?|totale|sum|summe|gesamt|mean|average)\s*:?\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class _Row:
    position: int
    filled: int
    numbers: int
    words: int  # Cells with words where the rows below have numbers.
    expected: int


def _blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def header_position(source: str, head: Sequence[Sequence[Any]], options: ReadOptions) -> int:
    """The position of the header among the first rows of a page, or -1 if there is none."""
    if options.header_row is not None:
        if options.header_row > len(head):
            raise InputError(f"{source} ends before row {options.header_row} (--header-row).")
        return options.header_row - 1
    rows = {i: row for i, row in enumerate(head) if not all(map(_blank, row))}
    if not rows:
        raise InputError(f"{source} is empty.")
    body = list(rows.values())[len(rows) // 2 :][-30:]
    used, numeric = [], []
    for j in range(max(map(len, body))):
        cells = [row[j] for row in body if j < len(row) and not _blank(row[j])]
        known = [cell for cell in cells if not is_missing(cell)]
        if 2 * len(cells) >= len(body):
            used.append(j)
            if 2 * sum(map(looks_numeric, known)) > len(known):
                numeric.append(j)
    expected = {name_key(name) for name in options.expected}

    def describe(position: int, row: Sequence[Any]) -> _Row:
        known = [row[j] for j in numeric if j < len(row) and not is_missing(row[j])]
        count = sum(map(looks_numeric, known))
        filled = sum(j < len(row) and not _blank(row[j]) for j in used)
        texts = {name_key(c) for c in row if isinstance(c, str) and not looks_numeric(c)}
        return _Row(position, filled, count, len(known) - count, len(expected & texts))

    candidates, run, after_data = [], 0, False
    first = next(iter(rows))
    for position, cells_in_row in rows.items():
        row = describe(position, cells_in_row)
        wide = 2 * row.filled >= len(used)
        data = wide and row.numbers > 0 and not row.words and not row.expected
        run, after_data = run + 1 if data else 0, after_data or data
        if run == 3:
            break
        # The lower a row stands, the likelier it is to be data with a bad cell.
        if after_data:
            wordy = row.words > 1 and not row.numbers
        else:
            wordy = row.words >= (1 if position == first else max(row.numbers, 1))
        if wide and (wordy or row.expected or not numeric):
            candidates.append(row)
    if candidates:
        return max(candidates, key=lambda row: (row.expected, row.words, row.filled)).position
    return first if len(rows) > 1 and _is_pandas_header(rows[first]) else -1


def _is_pandas_header(row: Sequence[Any]) -> bool:
    """pandas names columns 0, 1, 2... and leaves the cell above its index blank."""
    cells = [str(cell).strip() for cell in row if not _blank(cell)]
    return (len(cells) > 2 or _blank(row[0])) and cells == [str(j) for j in range(len(cells))]


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    rows = np.arange(len(frame))
    for _, column in frame.items():
        rows = rows[blanks(column.iloc[rows])]
        if not len(rows):
            return frame
    return frame.drop(index=frame.index[rows])


def _summary_word(frame: pd.DataFrame) -> str | None:
    """The word that marks the last row as a total, unless its column holds it as data."""
    for name, cell in frame.iloc[-1].items():
        if not _blank(cell) and cell == cell:
            marked = isinstance(cell, str) and _SUMMARY.fullmatch(cell)
            return cell if marked and (frame[name] == cell).sum() == 1 else None
    return None


def to_table(
    source: str,
    frame: pd.DataFrame,
    head: Sequence[Sequence[Any]],
    header: int,
    options: ReadOptions,
    *,
    line_word: str,
    decimal: str,
) -> Table:
    """Name and trim the rows below the header. ``frame`` is indexed by line number."""
    above = [row for row in head[: max(header, 0)] if not all(map(_blank, row))]
    if above:
        start = next(cell for cell in above[0] if not _blank(cell))
        options.note(
            f"{source}: the header is {line_word} {header + 1}; skipped {len(above)} above it, "
            f"from {quote(start)}. --header-row changes that."
        )
    frame = _without_blank_rows(frame)
    while options.summary_rows and len(frame) > 1 and (word := _summary_word(frame)):
        options.note(
            f"{source}: left out {line_word} {frame.index[-1]}, a summary row ({quote(word)})."
        )
        frame = frame.iloc[:-1]
    if frame.empty:
        raise InputError(f"{source} has no data rows.")

    titles = ["" if cell is None else str(cell) for cell in head[header]] if header >= 0 else []
    if titles:
        # As numpy.savetxt writes a header.
        titles[0] = re.sub(r"^#\s+(?=\S)", "", titles[0])
    kept = []
    for j in frame.columns:
        if (j < len(titles) and titles[j].strip()) or not (empty := blanks(frame[j])).all():
            kept.append(j)
            if titles and j >= len(titles):
                raise too_many_cells(source, f"{line_word} {frame.index[empty.argmin()]}")
    if header < 0:
        names = default_names(len(kept))
        if options.header_row is None:
            options.note(
                f"{source} has no header, so its columns are x1 to x{len(kept)}. "
                "--header-row changes that."
            )
    else:
        names = column_names(source, [titles[j] for j in kept])
    lines = frame.index.to_numpy()
    frame = frame if len(kept) == frame.shape[1] else frame[kept]
    frame.index, frame.columns = pd.RangeIndex(len(frame)), pd.Index(names)
    return Table(source, frame, lines=lines, line_word=line_word, decimal=decimal)


def too_many_cells(source: str, where: str) -> InputError:
    return InputError(
        f"{source}, {where} has more cells than the header has names. Put quotes around a value "
        "that holds the separator, such as 1,234.5, or give --separator or --header-row."
    )
