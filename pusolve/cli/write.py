"""Write a table of results as CSV, TSV, Excel or Parquet, with text kept as text."""

import gzip
import math
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import pandas as pd

from pusolve.cli.console import printable
from pusolve.errors import InputError
from pusolve.reference.formats.atomic import replacing
from pusolve.tables.cells import is_missing, is_numeric_dtype
from pusolve.tables.files.contents import require_extra
from pusolve.tables.files.parquet import ENDINGS
from pusolve.tables.table import quote

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_575, 16_384, 32_767, 15
# What a spreadsheet would run. A signed number is harmless.
_FORMULA = r'[\s"]*(?:[=@]|[-+](?!$|[\d.,]+(?:[eE][-+]?\d+)?$))'


def check_table_name(path: str | None) -> None:
    ending = Path(path or "").suffix.lower()
    if ending in ENDINGS:
        require_extra("pyarrow", "parquet", f"Writing {path}")
    if ending in (".xls", ".ods", ".json", ".npz", ".npy", ".mat", ".zip", ".bz2", ".xz"):
        raise InputError(
            f"Cannot write scores as {ending}. Use .csv, .tsv, .csv.gz, .xlsx or .parquet; "
            "--json without -o prints JSON."
        )


def _write_text(stream: IO[str], parts: Iterable[pd.DataFrame], separator: str) -> None:
    # A spreadsheet that expects another separator ignores the quotes, and starts a cell there.
    others = ",;\t|\n".replace(separator, "")
    inner = _FORMULA.replace("$", f"(?:[{others}]|$)")
    starts = re.compile(rf"^(?=\t|{_FORMULA})|(?<=[{others}])(?={inner})")

    def inert(cell: Any) -> Any:
        written = isinstance(cell, str | bytes | list | dict)
        return starts.sub("'", printable(str(cell))) if written else cell

    def column(cells: pd.Series) -> pd.Series:
        if is_numeric_dtype(cells):
            return cells
        # Kept as objects, or whole numbers beside a blank would be written as 12.0.
        return pd.Series(list(map(inert, cells.tolist())), cells.index, dtype=object)

    for count, part in enumerate(parts):
        safe = pd.DataFrame({inert(name): column(cells) for name, cells in part.items()})
        safe.to_csv(stream, sep=separator, index=False, header=not count, lineterminator="\n")


def _numbers_of(cells: list[Any], decimal: str) -> dict[str, float]:
    """The values of a column's texts, unless it holds codes: 007, 2E2, or 1.1 beside 1.10."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    plain = rf"-?(0|[1-9]\d{{0,{_EXCEL_DIGITS - 1}}})([{decimal}]\d+)?([eE][-+]\d\d?)?"
    values = {x: float(x.replace(",", ".")) for x in texts if re.fullmatch(plain, x, re.ASCII)}
    others = (x for x in texts - set(values) if not is_missing(x))
    return {} if any(others) or len(set(values.values())) < len(values) else values


def _write_excel(path: Path, parts: Iterable[pd.DataFrame], decimal: str) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    frames = []
    for part in parts:
        frames.append(part)
        if sum(map(len, frames)) > _EXCEL_ROWS or part.shape[1] > _EXCEL_COLUMNS:
            raise InputError(
                f"Excel holds {_EXCEL_ROWS:,} rows and {_EXCEL_COLUMNS:,} columns. Write CSV, or "
                "give --top."
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("scores")

    def stored(value: Any, column: str) -> Any:
        if pd.isna(value) is True:
            return None
        if isinstance(value, float) and math.isfinite(value):
            return value
        if (
            isinstance(value, int | Decimal)
            and len(Decimal(value).as_tuple().digits) <= _EXCEL_DIGITS
        ):
            return value
        if hasattr(value, "isoformat") and getattr(value, "tzinfo", None) is None:
            return value
        # Excel has no infinity, no time zones and no longer numbers, so those are text too.
        if len(text := printable(str(value))) > _EXCEL_CHARACTERS:
            raise InputError(
                f"Column {quote(column)} holds a text of {len(text):,} characters, {quote(text)}, "
                f"and an Excel cell takes {_EXCEL_CHARACTERS:,}. Write CSV or Parquet."
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # Or openpyxl stores "=1+1" as a formula.
        return cell

    columns = []
    for name in frames[0].columns:
        cells = [cell for part in frames for cell in part[name].tolist()]
        values = _numbers_of(cells, decimal)
        cells = [values.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
        columns.append([stored(cell, name) for cell in [name, *cells]])
    for row in zip(*columns, strict=True):
        sheet.append(row)
    book.save(path)


def _write_parquet(path: Path, parts: Iterable[pd.DataFrame]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def typed(cells: pd.Series) -> Any:
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            # A spreadsheet column may mix numbers and text; a Parquet column cannot.
            return pa.array(cells.astype("string"), from_pandas=True)

    with ExitStack() as stack:
        writer = None
        for part in parts:
            table = pa.table({name: typed(cells) for name, cells in part.items()})
            writer = writer or stack.enter_context(parquet.ParquetWriter(path, table.schema))
            # A piece of a folder may lack a column, whose blanks then have no type.
            arrays = [x if x.null_count < len(x) else pa.nulls(len(x)) for x in table.columns]
            writer.write_table(pa.table(arrays, names=table.column_names).cast(writer.schema))


def write_table(path: str | None, parts: Iterable[pd.DataFrame], decimal: str = ".") -> None:
    """Write frames with the same columns one after another, to standard output by default.

    ``decimal`` is the mark of the numbers that the frames hold as text.
    """
    if path is None or path == "-":
        _write_text(sys.stdout, parts, ",")
        return
    name = path.lower()
    with replacing(path) as scratch:
        if name.endswith(".xlsx"):
            _write_excel(scratch, parts, decimal)
        elif name.endswith(ENDINGS):
            _write_parquet(scratch, parts)
        else:
            opener: Any = gzip.open if name.endswith(".gz") else open
            with opener(scratch, "wt", encoding="utf-8", newline="") as stream:
                _write_text(stream, parts, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
