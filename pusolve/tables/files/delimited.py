"""CSV, TSV and their relatives. A sample of lines settles the dialect; pandas reads them all."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.tables.cells import decimal_mark, is_numeric_dtype, looks_numeric
from pusolve.tables.files.layout import HEAD_ROWS, header_position, to_table, too_many_cells
from pusolve.tables.table import (
    MAX_COLUMNS,
    MAX_LINE_BYTES,
    ReadOptions,
    Table,
    check_limit,
    check_shape,
    default_names,
    name_key,
)

# Of a larger file, lines that are spread evenly through it and have about this size are sampled.
_SAMPLE_BYTES = 1 << 20
_HEAD_BYTES = 1 << 19
# Before 3.1 pandas rounds the last digits of a number unless asked.
_ROUNDS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


def _head_lines(source: str, data: bytes, count: int) -> list[str]:
    stream, lines = io.BytesIO(data), []
    for line in islice(stream, count):
        check_limit(source, len(line), MAX_LINE_BYTES, "bytes in one line")
        lines.append(line.decode())
        # Of a very wide table a few rows say enough.
        if stream.tell() > _HEAD_BYTES and len(lines) > count - HEAD_ROWS + 12:
            break
    return lines


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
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
    lines = [line for line in lines if not line.startswith("#")] or lines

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


def _has_row_names(header: list[str], rows: list[list[str]], *, sure: bool) -> bool:
    """R's write.table starts each row with its name, and gives that column no heading.

    A decimal comma can add a cell to every row too. Unless ``sure`` that it has not, names that
    are numbers must rise.
    """
    names = [row[0] for row in rows]
    numbers = [int(name) for name in names if re.fullmatch(r"-?\d{1,18}", name)]
    return (
        len(rows) > 2
        and all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len(set(names)) == len(names)
        and (sure or numbers == sorted(numbers))
    )


def _parse(source: str, data: bytes, texts: set[int], **dialect: Any) -> pd.DataFrame:
    """Read the columns in ``texts`` as they are written, and the others as numbers if they are."""
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(data),
                header=None,
                index_col=False,
                skip_blank_lines=False,  # They stay, to keep the count of lines.
                keep_default_na=False,
                na_values=[""],
                dtype=dict.fromkeys(texts, object),
                **({"float_precision": "round_trip"} if _ROUNDS else {}),
                **dialect,
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise too_many_cells(source, f"line {found[1]}") from None
        if found := re.search(r"inside string starting at row (\d+)", str(error)):
            raise _open_quote(source, int(found[1]) + 1) from None
        raise InputError(f"{source} cannot be read as a table: {error}") from None
    # pandas types a long file in blocks, so a column that holds text is numbers in some of them.
    others = {j for j, column in frame.items() if not is_numeric_dtype(column)}
    return frame if others <= texts else _parse(source, data, texts | others, **dialect)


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


def read_delimited(source: str, data: bytes, options: ReadOptions) -> Table:
    """Read UTF-8 text with line feeds."""
    separator, header_row = options.separator, options.header_row or 0
    if declared := re.match(rb'(?i)"?sep=(.)"?[,;\t]*\n', data):
        separator = separator or declared[1].decode()
        data = data[declared.end() - 1 :]
    lines = _head_lines(source, data, HEAD_ROWS + header_row)
    separator = separator or _guess_separator(lines[max(header_row - 1, 0) :], options)
    head = _split(lines, separator)
    check_limit(source, max(map(len, head)), MAX_COLUMNS, "columns")
    header = header_position(source, head, options)
    skip = header + 1 + sum(cell.count("\n") for row in head[: header + 1] for cell in row)
    rows = [row for row in head[header + 1 :] if any(row)]
    if header >= 0 and separator == " " and head[header][:1] == ["#"]:
        head[header] = head[header][1:]
    quoted = all(line[0] in '"\n' for line in lines[skip:])
    if header >= 0 and _has_row_names(head[header], rows, sure=separator != "," or quoted):
        options.note(f"{source}: the header is one name short, so the first cells name the rows.")
        head[header] = ["", *head[header]]
    width = max(map(len, head[max(header, 0) :]))
    n_lines = data.count(b"\n") + (not data.endswith(b"\n"))
    check_shape(source, n_lines - skip, width)

    sample = list(islice(io.BytesIO(data), skip, None, len(data) // _SAMPLE_BYTES + 1))
    if separator != ",":  # A few fractions, anywhere, may be all that shows the decimal mark.
        marked = filter(re.compile(rb"[.,]\d").search, islice(io.BytesIO(data), skip, None))
        sample += islice(marked, len(sample))
    rows += [row for row in _split(map(bytes.decode, sample), separator) if len(row) <= width + 1]
    decimal = options.decimal or decimal_mark(source, zip_longest(*rows), separator)
    # pandas types only what is surely a number, for a cell's spelling is lost with it.
    plain = re.compile(rf"\s*([-+]?(?!0\d)\d*[{decimal}]?\d+([eE][-+]?\d+)?)?\s*").fullmatch
    texts = {
        j for j, cells in enumerate(zip_longest(*rows, fillvalue="")) if not all(map(plain, cells))
    }
    names = head[header] if header >= 0 else default_names(width)
    texts |= {j for j, name in enumerate(names) if options.as_text(name)}
    frame = _parse(
        source,
        data,
        texts,
        skiprows=header + 1,
        skipinitialspace=any(separator + " " in line for line in lines),  # It slows pandas.
        sep=r"\s+" if separator == " " else separator,
        decimal=decimal,
        names=range(width + 1),  # One more, for rows that end in a separator.
    )
    if frame[width].isna().all():
        del frame[width]
    frame.index = pd.RangeIndex(skip + 1, skip + 1 + len(frame))
    if n_lines > skip + len(frame):
        frame.index = pd.Index(_line_numbers(source, frame, skip, separator))
    return to_table(source, frame, head, header, options, line_word="line", decimal=decimal)
