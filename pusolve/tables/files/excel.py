"""Excel workbooks, through calamine."""

import io
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from pusolve.errors import InputError
from pusolve.tables.cells import decimal_mark
from pusolve.tables.files.layout import HEAD_ROWS, header_position, to_table
from pusolve.tables.table import ReadOptions, Table, listing, name_key, quote


def _sheet(book: Any, title: str) -> Any:
    return book.get_sheet_by_name(title, load_merged_cells=False)


def _choose_sheet(source: str, book: Any, options: ReadOptions) -> str:
    titles = book.sheet_names
    if options.sheet is not None:
        known = {str(j): x for j, x in enumerate(titles, 1)} | {name_key(x): x for x in titles}
        if (title := known.get(name_key(options.sheet))) is None:
            has = listing(titles)
            raise InputError(f"{source} has no sheet {quote(options.sheet)}. It has: {has}.")
        return title
    visible = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
    if len(visible) == 1:
        return visible[0]
    expected, matches = set(map(name_key, options.expected)), {}
    for title in visible:
        if head := _sheet(book, title).to_python(nrows=HEAD_ROWS):
            matches[title] = max(len(expected & {name_key(str(x)) for x in row}) for row in head)
    best = [title for title, count in matches.items() if count == max(matches.values())]
    if len(best) != 1:
        which = f"several sheets that could hold the data: {listing(best)}" if best else "no data"
        raise InputError(f"{source} has {which}. Choose a sheet with --sheet.")
    if len(matches) > 1:
        options.note(f"{source}: read sheet {quote(best[0])}, the one with the columns needed.")
    return best[0]


def _cell(value: Any) -> Any:
    """A workbook has no integers, but the identifier 12 must not be written as 12.0."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if whole else None if value == "" else value


def read_excel(source: str, data: bytes, options: ReadOptions) -> Table:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheet = _sheet(book, _choose_sheet(source, book, options))
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    head = rows[: HEAD_ROWS + (options.header_row or 0)]
    header = header_position(source, head, options)
    frame = pd.DataFrame(rows[header + 1 :], index=range(header + 2, len(rows) + 1), dtype=object)
    # Numbers that were typed or pasted as text.
    decimal = options.decimal or decimal_mark(source, (x for _, x in frame.items()), None)
    return to_table(source, frame, head, header, options, line_word="row", decimal=decimal)
