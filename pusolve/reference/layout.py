"""A table of results as text, as HTML and as plain values."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# Each column's name and the format of its numbers. A column of words has none.
Columns = Mapping[str, str]

_SHORT = {"solver_seconds": "solver_s", "iterations": "iter"}  # To fit a terminal's width.


def one_line(text: str) -> str:
    """Keep a name or a note from breaking the table, or sending controls to a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def plain(value: Any) -> Any:
    """Return a value that strict JSON can hold: None stands for NaN and infinity."""
    if isinstance(value, np.ndarray):
        return np.ma.masked_invalid(value).tolist()
    if not isinstance(value, float):
        return value
    return float(value) if math.isfinite(value) else None


def _cells(row: Any, columns: Columns) -> list[str]:
    values = ((getattr(row, name), style) for name, style in columns.items())
    return [
        "-" if value in (None, "") or value != value else one_line(format(value, style))
        for value, style in values
    ]


def as_text(rows: Sequence[Any], columns: Columns) -> str:
    table = [[_SHORT.get(name, name) for name in columns], *(_cells(row, columns) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    pads = [str.rjust if style else str.ljust for style in columns.values()]
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, cells, widths, strict=True))
        for cells in table
    )


def as_html(rows: Sequence[Any], columns: Columns, remark: str) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        parts = (
            f'<{tag} style="text-align: {"right" if style else "left"}">{html.escape(cell)}</{tag}>'
            for cell, style in zip(cells, columns.values(), strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    head, body = line("th", list(columns)), "".join(line("td", _cells(r, columns)) for r in rows)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{html.escape(remark)}</p>"
