"""CSV, TSV and their relatives. The first rows settle the dialect; pandas reads the rest."""

import csv
import io
import os
import re
import warnings
from collections import Counter
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.files.cells import decimal_mark, is_numeric_dtype, looks_numeric
from pusolve.cli.files.layout import header_position, to_table, too_many_cells
from pusolve.cli.files.source import MappedText
from pusolve.cli.files.table import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_LINE_BYTES,
    MAX_ROWS,
    ReadOptions,
    Table,
    check_limit,
    check_shape,
    name_key,
)
from pusolve.errors import InputError

Text = bytes | MappedText

_HEAD_ROWS = 200
_SEP_LINE = re.compile(rb'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_MARKED_NUMBER = re.compile(rb"(?<![\w.,])\d+(?:[.,]\d+)+(?![\w.,])")
# Before 3.1 pandas rounds the last digits of a number unless asked, which triples its time.
_ROUNDS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


def _head_lines(source: str, data: Text, count: int) -> list[str]:
    stream: Any = io.BytesIO(data) if isinstance(data, bytes) else data
    lines: list[str] = []
    # Of a very wide table a few rows say enough.
    while len(lines) < count and (stream.tell() < 1 << 19 or len(lines) < count - _HEAD_ROWS + 12):
        if not (line := stream.readline()):
            break
        check_limit(source, len(line), MAX_LINE_BYTES, "bytes in one line")
        lines.append(line.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", " "))
    return lines


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    previous = csv.field_size_limit(1 << 30)
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    finally:
        csv.field_size_limit(previous)


def _guess_separator(lines: list[str], options: ReadOptions) -> str:
    lines = [line for line in lines if line.strip()]
    # One column with decimal commas would pass for two.
    alone = [name_key(name) for name in options.expected] == [name_key(x) for x in lines[:1]]
    if (alone or options.decimal == ",") and all(map(looks_numeric, lines[1:])):
        return ";" if "," in "".join(lines) else ","

    def merit(separator: str) -> float:
        """High where most rows split, into equally many cells, which are then numbers."""
        rows = _split(lines, separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if 2 * widths.total() < len(rows) or not widths:
            return 0.0
        cells = [cell for row in rows[-10:] for cell in row[:100] if cell.strip()]
        numeric = sum(map(looks_numeric, cells)) / max(len(cells), 1)
        return (widths.total() + max(widths.values())) / len(rows) + numeric

    # On a tie the comma loses, for it may be the decimal mark.
    merits = {separator: merit(separator) for separator in "\t;|,"}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best] else " " if merit(" ") > 1.8 else ","


def _decimal(source: str, data: Text, body: list[list[str]], separator: str) -> str:
    cells = [cell for row in body for cell in row[:500]]
    if separator == "," or any(
        "." in cell and looks_numeric(cell) and not re.search(r"\.\d{3}\b", cell) for cell in cells
    ):
        return decimal_mark(source, cells, separator)
    # The first rows may hold whole numbers only, or only numbers that read both ways.
    marked = (
        _MARKED_NUMBER.finditer(data)
        if max(data.find(b".", 0), data.find(b",", 0)) >= 0
        else iter(())
    )
    later = (
        match[0].decode()
        for match in islice(marked, 20_000)
        if data[max(match.start() - 2, 0) : match.start()].rstrip(b'-"')[-1:]
        in (separator.encode(), b"\n", b"")
    )
    return decimal_mark(source, chain(cells, later), separator)


def _parse(source: str, data: Text, skip: int, **dialect: Any) -> pd.DataFrame:
    """Read every record after the first ``skip``. Blank ones stay, to keep the count of lines."""
    if _ROUNDS and len(data) < 64 << 20:
        dialect["float_precision"] = "round_trip"
    try:
        with warnings.catch_warnings():
            # A column that turns from numbers to text far down is sorted out cell by cell.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                io.BytesIO(data) if isinstance(data, bytes) else os.path.abspath(data.path),
                compression=None,
                skiprows=skip,
                header=None,
                index_col=False,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                **dialect,
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise too_many_cells(source, f"line {found[1]}") from None
        if found := re.search(r"inside string starting at row (\d+)", str(error)):
            raise _open_quote(source, int(found[1]) + 1) from None
        raise InputError(f"{source} cannot be read as a table: {error}") from None


def _open_quote(source: str, line: int) -> InputError:
    return InputError(
        f'{source}, line {line}: a quote (") opens and does not close, so the rows after it run '
        'together. Remove it, or write it twice inside a quoted value ("").'
    )


def _line_numbers(source: str, frame: pd.DataFrame, skip: int, separator: str) -> np.ndarray:
    """Number the records of a file in which some quoted values span lines."""
    breaks = np.zeros(len(frame), dtype=np.int64)
    swallowed = np.zeros(len(frame), dtype=bool)
    for _, column in frame.items():
        if not is_numeric_dtype(column):
            text = column.fillna("").astype(str)
            count = text.str.count("\n").to_numpy()
            breaks += count
            if separator != " " and frame.shape[1] > 3:
                # Two stray quotes make one cell of the whole rows between them.
                separators = text.str.count(re.escape(separator)).to_numpy()
                swallowed |= (count > 0) & (separators == count * (frame.shape[1] - 1))
    lines = skip + 1 + np.arange(len(frame)) + np.cumsum(breaks) - breaks
    if swallowed.any():
        raise _open_quote(source, lines[swallowed.argmax()])
    return lines


def read_delimited(source: str, data: Text, options: ReadOptions) -> Table:
    """Read UTF-8 text with line feeds."""
    separator = options.separator
    if declared := _SEP_LINE.match(data):
        separator = separator or declared[1].decode(errors="replace")
        data = data[declared.end() - 1 :]
    lines = _head_lines(source, data, _HEAD_ROWS + (options.header_row or 0))
    separator = separator or _guess_separator(
        lines[max((options.header_row or 1) - 1, 0) :], options
    )
    head = _split(lines, separator)
    check_limit(source, max(map(len, head)), MAX_COLUMNS, "columns")
    header = header_position(source, head, options)
    body = head[header + 1 :]
    filled = [row for row in body if any(row)]
    if header >= 0 and separator == " " and head[header][:1] == ["#"]:
        head[header] = head[header][1:]
    if header >= 0 and separator != "," and _has_row_names(head[header], filled):
        head[header] = ["", *head[header]]
    width = max(map(len, head[max(header, 0) :]))
    decimal = options.decimal or _decimal(source, data, filled, separator)

    as_text = {}
    if options.others_as_text and header >= 0:
        wanted = {name_key(name) for name in options.expected}
        as_text = {j: str for j, name in enumerate(head[header]) if name_key(name) not in wanted}
    skip = header + 1 + sum(cell.count("\n") for row in head[: header + 1] for cell in row)
    # Counting takes a tenth of the time of parsing, so it is done only where it can matter.
    roughly = 4 * len(data) * len(lines) // sum(map(len, lines))
    matters = data.find(b'"', 0) >= 0 or roughly > min(MAX_ROWS, MAX_CELLS // width)
    n_lines = _count_lines(data) if matters else 0
    check_shape(source, n_lines, width)
    frame = _parse(
        source,
        data,
        header + 1,
        # This too slows pandas.
        skipinitialspace=any(separator + " " in line for line in lines),
        sep=r"\s+" if separator == " " else separator,
        decimal=decimal,
        # One more, for rows that end in a separator.
        names=range(width + 1),
        dtype=as_text or None,
    )
    if frame[width].isna().all():
        del frame[width]
    check_shape(source, len(frame), width)
    frame.index = pd.RangeIndex(skip + 1, skip + 1 + len(frame))
    if n_lines > skip + len(frame):
        frame.index = pd.Index(_line_numbers(source, frame, skip, separator))
    return to_table(source, frame, head, header, options, line_word="line", decimal=decimal)


def _count_lines(data: Text) -> int:
    codes = np.frombuffer(data, dtype=np.uint8)
    step = 1 << 18
    count = sum(np.count_nonzero(codes[i : i + step] == 10) for i in range(0, len(codes), step))
    return int(count) + (data[-1:] != b"\n")


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table starts each row with its name, and gives that column no heading."""
    return (
        len(rows) > 2
        and all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )
