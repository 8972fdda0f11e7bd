"""Find the table on a page: its header among titles, its data among blank rows and totals."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables.cells import blanks, is_missing, looks_numeric
from pusolve.tables.files.footer import footer_size
from pusolve.tables.table import ReadOptions, Table, column_names, default_names, name_key, quote

HEAD_ROWS = 200  # The header is looked for in this many rows.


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

    candidates, run, after_data, first = {}, 0, False, next(iter(rows))
    for position, row in rows.items():
        known = [row[j] for j in numeric if j < len(row) and not is_missing(row[j])]
        words = len(known) - (numbers := sum(map(looks_numeric, known)))
        filled = sum(j < len(row) and not _blank(row[j]) for j in used)
        asked = len(
            expected & {name_key(c) for c in row if isinstance(c, str) and not looks_numeric(c)}
        )
        data = 2 * filled >= len(used) and numbers > 0 and not words and not asked
        run, after_data = run + 1 if data else 0, after_data or data
        if run == 3:
            break
        # The lower a row stands, the likelier it is to be data with a bad cell.
        if after_data:
            wordy = words > 1 and not numbers
        else:
            wordy = words >= (1 if position == first else max(numbers, 1))
        if 2 * filled >= len(used) and (wordy or asked or not numeric):
            candidates[position] = asked, words, filled
    if candidates:
        return max(candidates, key=candidates.__getitem__)
    return first if len(rows) > 1 and _is_pandas_header(rows[first]) else -1


def _is_pandas_header(row: Sequence[Any]) -> bool:
    """pandas names columns 0, 1, 2... and leaves the cell above its index blank."""
    cells = [str(cell).strip() for cell in row if not _blank(cell)]
    return (len(cells) > 2 or _blank(row[0])) and cells == [str(j) for j in range(len(cells))]


def _empty_rows(frame: pd.DataFrame) -> np.ndarray:
    rows = np.arange(len(frame))
    for j in frame.columns:
        if len(rows):
            rows = rows[blanks(frame[j].iloc[rows])]
    return rows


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
    lines, records = frame.index.to_numpy(), np.arange(len(frame))
    if len(empty := _empty_rows(frame)):
        records = np.delete(records, empty)
        frame, where = frame.iloc[records], f"{line_word} {lines[empty[0]]}"
        options.note(f"{source}: left out {len(empty):,} empty record(s). The first: {where}.")
    if (size := options.footer) is None:
        size = footer_size(source, frame, decimal, line_word)
    if size >= len(frame):
        raise InputError(f"{source} has no data rows.")
    if size:
        where = f"{line_word} {frame.index[-size]}{' and below' * (size > 1)}"
        options.note(f"{source}: left out {where}, a summary row or a remark (see --footer).")
        frame, records = frame.iloc[:-size], records[:-size]

    titles = ["" if cell is None else str(cell) for cell in head[header]] if header >= 0 else []
    if titles:
        # As numpy.savetxt writes a header.
        titles[0] = re.sub(r"^#\s+(?=\S)", "", titles[0])
    kept = []
    for j in frame.columns:
        if (j < len(titles) and titles[j].strip()) or not (blank := blanks(frame[j])).all():
            kept.append(j)
            if titles and j >= len(titles):
                raise too_many_cells(source, f"{line_word} {frame.index[blank.argmin()]}")
    if header < 0:
        names = default_names(len(kept))
        if options.header_row is None:
            options.note(
                f"{source} has no header, so its columns are x1 to x{len(kept)}. "
                "--header-row changes that."
            )
    else:
        names = column_names(source, [titles[j] for j in kept])
    frame = frame if len(kept) == frame.shape[1] else frame[kept]
    frame.index, frame.columns = pd.Index(records), pd.Index(names)
    index = tuple(takewhile(re.compile(r"unnamed \d+").fullmatch, names))
    return Table(source, frame, lines, line_word, decimal, index_columns=index)


def too_many_cells(source: str, where: str) -> InputError:
    return InputError(
        f"{source}, {where} has more cells than the header has names. Put quotes around a value "
        "that holds the separator, such as 1,234.5, or give --separator or --header-row."
    )
