"""CSV, TSV and their relatives. A sample of lines settles the dialect; pandas reads them all."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import pandas as pd

from pusolve.errors import InputError
from pusolve.tables import table
from pusolve.tables.cells import decimal_mark, is_numeric_dtype, looks_numeric
from pusolve.tables.files.layout import HEAD_ROWS, header_position, to_table, too_many_cells
from pusolve.tables.table import ReadOptions, Table, check_limit, check_shape, name_key

# Of a larger file, lines that are spread evenly through it and have about this size are sampled.
_SAMPLE_BYTES = 1 << 20
# Before 3.1 pandas rounds the last digits of a number unless asked.
_ROUNDS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_QUOTED = re.compile(r'(?m)(?<![^,;|\s])"[^"]*(""[^"]*)*("|\Z)')
_RUNS_ON = re.compile(r"\0[^,;|\s]")  # No program writes text right after a closing quote.


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quoting: Any

    def records(self, lines: Iterable[str]) -> Iterator[tuple[list[str], int]]:
        """The cells of each record, and the count of lines up to its end."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        rows = csv.reader(
            lines, delimiter=self.separator, quoting=self.quoting, skipinitialspace=True
        )
        previous = csv.field_size_limit(1 << 30)
        try:
            yield from ((row, rows.line_num) for row in rows)
        finally:
            csv.field_size_limit(previous)


def _separator(text: str, options: ReadOptions) -> str:
    # What stands in quotes or in comments says nothing about it.
    lines = [line[:2000] for line in _QUOTED.sub("x", text).splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("#")][:100] or [""]
    found = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in lines) >= len(lines)]
    found = [mark for mark in found if all(mark in line for line in lines)] or found
    alone = list(map(name_key, options.expected)) == [name_key(lines[0])]
    marked = options.decimal == "," and (looks_numeric(lines[0]) or "," not in lines[0])
    if alone or (marked and all(map(looks_numeric, lines[1:]))):
        return "\t" if "," in "".join(lines) else ","  # Decimal commas would pass for two columns.
    if len(found) > 1:
        from clevercsv import Detector  # It takes 0.3 s to load.

        dialect = Detector().detect("\n".join(lines), delimiters=found)
        return (dialect and dialect.delimiter) or found[-1]
    # One column of names would pass for several between spaces, but it holds no numbers.
    rows = [line.split() for line in lines[len(lines) // 2 :]]
    spaced = len(set(map(len, rows))) == 1 < len(rows[0]) and any(map(looks_numeric, rows[-1]))
    return found[0] if found else " " if spaced else ","


def _never_quotes(data: bytes, separator: str) -> bool:
    """Whether a cell opens a quote and does not close it, though every line is a whole row."""
    if separator not in "\t|" or b'"' not in data or data.startswith(b'"'):
        return False
    mark = separator.encode()
    opened = re.search(rb'(?m)(^|[\t|])"(?![^\n%b]*" *([%b]|$))' % (mark, mark), data)
    return bool(opened) and len({x.count(mark) for x in io.BytesIO(data) if x.strip()}) == 1


def _has_row_names(header: list[str], rows: list[list[str]], *, sure: bool) -> bool:
    """R's write.table starts each row with its name, and gives that column no heading.

    A decimal comma can add a cell to every row too. Unless ``sure`` that it has not, names that
    are numbers must rise.
    """
    names = [row[0] for row in rows]
    numbers = [int(name) for name in names if re.fullmatch(r"-?\d{1,18}", name)]
    longer = all(len(row) == len(header) + 1 for row in rows) and any(x[-1].strip() for x in rows)
    return longer and len(set(names)) == len(names) > 2 and (sure or numbers == sorted(numbers))


def _parse(data: bytes, texts: set[int], **dialect: Any) -> pd.DataFrame:
    """Read the columns in ``texts`` as they are written, and the others as numbers if they are."""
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
    # pandas types a long file in blocks, so a column that holds text is numbers in some of them.
    others = {j for j, column in frame.items() if not is_numeric_dtype(column)}
    return frame if others <= texts else _parse(data, texts | others, **dialect)


def _open_quote(source: str, line: int) -> InputError:
    return InputError(
        f'{source}, line {line}: a quote (") opens and does not close in its row, so the rows '
        "after it run together. Give --quotes plain if quotes are ordinary characters in this "
        "file, or --quotes csv if those lines are one value."
    )


def _first_lines(
    source: str, data: bytes, dialect: _Dialect, skip: int, width: int, usual: list[str]
) -> list[int]:
    """The line on which each record starts. Any ``usual`` row shows up stray quotes."""

    def is_row(line: str) -> bool:
        cells = line.replace('"', "").split(dialect.separator.strip(" ") or None)
        fits = len(cells) >= len(usual) > 1 and (numbers > 1 or len(cells) <= width + 1)
        return fits and sum(map(looks_numeric, cells)) >= numbers

    lines, starts = [line.decode() for line in islice(io.BytesIO(data), skip, None)], [0]
    numbers, joined = sum(map(looks_numeric, usual)), {}
    for row, end in dialect.records(lines):
        span, line = lines[starts[-1] : end], skip + starts[-1] + 1
        if usual and len(span) > 1:  # Two stray quotes make one cell of the rows between them.
            joined[line] = 2 * sum(map(is_row, span)) > len(span)
            if (joined[line] and numbers > 1) or _RUNS_ON.search(_QUOTED.sub("\0", "".join(span))):
                raise _open_quote(source, line)
        if len(row) > width + 1:
            raise too_many_cells(source, f"line {line}")
        starts.append(end)
    if 2 * sum(joined.values()) >= len(joined) > 0:  # With few numbers, some prose looks like rows.
        raise _open_quote(source, max(joined, key=joined.__getitem__))
    return [skip + start + 1 for start in starts[:-1]]


def read_delimited(source: str, data: bytes, options: ReadOptions) -> Table:
    """Read UTF-8 text with line feeds."""
    separator, header_row, data = options.separator, options.header_row or 0, data.rstrip(b"\n ")
    if declared := re.match(rb'(?i)"?sep=(.)"?[,;\t]*\n', data):
        separator, data = separator or declared[1].decode(), data[declared.end() - 1 :]
    lines, size = [], 0
    for raw in islice(io.BytesIO(data), HEAD_ROWS + header_row):
        check_limit(source, len(raw), table.MAX_LINE_BYTES, "bytes in one line")
        lines.append(raw.decode())
        # Of a very wide table a few rows say enough.
        if (size := size + len(raw)) > 1 << 19 and len(lines) > header_row + 12:
            break
    separator = separator or _separator("".join(lines[max(header_row - 1, 0) :]), options)
    plain = options.quotes == "plain" or (not options.quotes and _never_quotes(data, separator))
    dialect = _Dialect(separator, csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL)
    head, ends = map(list, zip(*dialect.records(lines), strict=True))
    check_limit(source, max(map(len, head)), table.MAX_COLUMNS, "columns")
    header = header_position(source, head, options)
    skip, rows = [0, *ends][header + 1], [row for row in head[header + 1 :] if any(row)]
    if header >= 0 and separator == " " and head[header][:1] == ["#"]:
        head[header] = head[header][1:]
    quoted = all(line[0] in '"\n' for line in lines[skip:])
    if header >= 0 and _has_row_names(head[header], rows, sure=separator != "," or quoted):
        options.note(f"{source}: the header is one name short, so the first cells name the rows.")
        head[header] = ["", *head[header]]
    width, n_lines = max(map(len, head[max(header, 0) :])), data.count(b"\n") + 1
    check_shape(source, n_lines - skip, width)
    ranked = sorted(rows[:9], key=lambda row: (sum(map(looks_numeric, row)), len(row))) or [[""]]
    usual = [] if options.quotes else ranked[(len(ranked) - 1) // 2]

    sample = list(islice(io.BytesIO(data), skip, None, len(data) // _SAMPLE_BYTES + 1))
    if separator != ",":  # A few fractions, anywhere, may be all that shows the decimal mark.
        marked = filter(re.compile(rb"[.,]\d").search, islice(io.BytesIO(data), skip, None))
        sample += islice(marked, len(sample))
    rows += [x for x, _ in dialect.records(map(bytes.decode, sample)) if len(x) <= width + 1]
    columns = list(zip_longest(*rows, fillvalue=""))
    decimal = options.decimal or decimal_mark(source, columns, separator)
    # pandas types only what is surely a number, for a cell's spelling is lost with it.
    sure = re.compile(rf"\s*([-+]?(?!0\d)\d*[{decimal}]?\d+([eE][-+]?\d+)?)?\s*").fullmatch
    names = head[header] if header >= 0 else table.default_names(width)
    texts = {j for j, cells in enumerate(columns) if not all(map(sure, cells))}
    try:
        frame = _parse(
            data,
            texts | {j for j, name in enumerate(names) if options.as_text(name)},
            skiprows=header + 1,
            skipinitialspace=any(separator + " " in line for line in lines),  # It slows pandas.
            sep=r"\s+" if separator == " " else separator,
            quoting=dialect.quoting,
            decimal=decimal,
            names=range(width + 1),  # One more, for rows that end in a separator.
        )
    except pd.errors.ParserError:  # Unless a row is too long, the last one never ends.
        last = _first_lines(source, data, dialect, skip, width, usual)[-1]
        raise _open_quote(source, last) from None
    if frame[width].isna().all():
        del frame[width]
    frame.index = pd.RangeIndex(skip + 1, skip + 1 + len(frame))
    if n_lines > skip + len(frame):
        frame.index = pd.Index(_first_lines(source, data, dialect, skip, width, usual))
    if width > 1 and re.search(rb"\n *\n", data):  # A line without even a separator is no record.
        spacers = [n for n, line in enumerate(io.BytesIO(data), 1) if not line.strip(b"\n ")]
        frame = frame.drop(index=spacers, errors="ignore")
    return to_table(source, frame, head, header, options, line_word="line", decimal=decimal)
