"""Excel workbooks, through openpyxl."""

import io
import re
import warnings
import zipfile
from itertools import islice
from typing import Any

import pandas as pd

from pusolve.errors import InputError
from pusolve.tables.cells import decimal_mark
from pusolve.tables.files.layout import HEAD_ROWS, header_position, to_table
from pusolve.tables.table import ReadOptions, Table, check_shape, listing, name_key, quote

# Strict Open XML differs from the usual kind, which openpyxl reads, in its namespaces.
_STRICT = re.compile(rb'(?<=")http://purl\.oclc\.org/ooxml/(spreadsheetml|officeDocument)/')


def _transitional(data: bytes) -> io.BytesIO:
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        if not _STRICT.search(book.read("xl/workbook.xml")):
            return io.BytesIO(data)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
            for name in book.namelist():
                usual = rb"http://schemas.openxmlformats.org/\1/2006/"
                copy.writestr(name, _STRICT.sub(usual, book.read(name)))
    return buffer


def _rows(sheet: Any) -> Any:
    # The size that a sheet declares is often wrong, and would cut rows off.
    sheet.reset_dimensions()
    return sheet.iter_rows(values_only=True)


def _choose_sheet(source: str, book: Any, options: ReadOptions) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if options.sheet is not None:
        for title, sheet in sheets.items():
            if name_key(title) == name_key(options.sheet):
                return sheet
        if options.sheet.isdecimal() and 1 <= int(options.sheet) <= len(sheets):
            return book.worksheets[int(options.sheet) - 1]
        raise InputError(
            f"{source} has no sheet {quote(options.sheet)}. It has: {listing(sheets)}."
        )
    expected = {name_key(name) for name in options.expected}
    matches = {}
    for title, sheet in sheets.items():
        head = [
            {name_key(str(cell)) for cell in row if cell is not None}
            for row in islice(_rows(sheet), HEAD_ROWS)
        ]
        if any(head) and sheet.sheet_state == "visible":
            matches[title] = max(len(expected & row) for row in head)
    if not matches:
        raise InputError(f"{source} is empty: no visible sheet holds data.")
    best = [title for title, count in matches.items() if count == max(matches.values())]
    if len(best) > 1:
        raise InputError(
            f"{source} has several sheets that could hold the data: {listing(best)}. "
            "Choose one with --sheet."
        )
    if len(matches) > 1:
        options.note(
            f"{source}: read sheet {quote(best[0])}, the one with the columns needed. "
            "--sheet changes that."
        )
    return sheets[best[0]]


def read_excel(source: str, data: bytes, options: ReadOptions) -> Table:
    import openpyxl

    with warnings.catch_warnings():
        # Its warnings concern styles and extensions, which hold no data.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(_transitional(data), read_only=True, data_only=True)
        rows, width = [], 0
        for row in _rows(_choose_sheet(source, book, options)):
            # Formatting makes cells that hold nothing, sometimes to the sheet's far edge.
            cells = list(row)
            while cells and cells[-1] is None:
                cells.pop()
            rows.append(cells)
            width = max(width, len(cells))
            check_shape(source, len(rows), width)
    while rows and not rows[-1]:
        rows.pop()
    head = [
        row + [None] * (width - len(row)) for row in rows[: HEAD_ROWS + (options.header_row or 0)]
    ]
    header = header_position(source, head, options)
    body = rows[header + 1 :]
    # Numbers that were typed or pasted as text.
    decimal = options.decimal or decimal_mark(source, body, None)
    frame = pd.DataFrame(body, index=range(header + 2, len(rows) + 1), dtype=object)
    frame = frame.reindex(columns=range(width))
    return to_table(source, frame, head, header, options, line_word="row", decimal=decimal)
