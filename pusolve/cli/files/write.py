"""Write a table of results as CSV, TSV, Excel or Parquet, with text kept as text."""

import gzip
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from pusolve.cli.files.cells import is_numeric_dtype
from pusolve.cli.files.frames import require_extra
from pusolve.cli.terminal import printable
from pusolve.errors import InputError
from pusolve.reference.formats.atomic import replacing

_EXCEL_ROWS = 1_048_575
# What a spreadsheet would run. A signed number is harmless.
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[-+](?!$|[\d.,]+(?:[eE][-+]?\d+)?$))")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return ("'" if _FORMULA.match(cell) else "") + printable(cell)


def check_table_name(path: str | None) -> None:
    ending = Path(path or "").suffix.lower()
    if ending == ".parquet":
        require_extra("pyarrow", "parquet", f"Writing {path}")
    if ending in (".xls", ".ods", ".json", ".npz", ".npy", ".mat", ".zip", ".bz2", ".xz"):
        raise InputError(
            f"Cannot write scores as {ending}. Use .csv, .tsv, .csv.gz, .xlsx or .parquet; "
            "--json without -o prints JSON."
        )


def _inert_column(cells: pd.Series) -> pd.Series:
    if is_numeric_dtype(cells):
        return cells
    # Kept as objects, or whole numbers beside a blank would be written as 12.0.
    return pd.Series([_inert(cell) for cell in cells.tolist()], cells.index, dtype=object)


def _write_text(stream: IO[str], parts: Iterable[pd.DataFrame], separator: str) -> None:
    for count, part in enumerate(parts):
        safe = pd.DataFrame({_inert(name): _inert_column(cells) for name, cells in part.items()})
        safe.to_csv(stream, sep=separator, index=False, header=not count, lineterminator="\n")


def _write_excel(path: Path, parts: Iterable[pd.DataFrame]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("scores")

    def cell(value: Any) -> Any:
        if pd.isna(value) is True:
            return None
        # Excel keeps 15 digits of a number, and has no time zones.
        long = isinstance(value, int) and abs(value) >= 10**15
        dated = hasattr(value, "isoformat") and getattr(value, "tzinfo", None) is None
        if (isinstance(value, int | float) and not long) or dated:
            return value
        text = WriteOnlyCell(sheet, printable(str(value)))
        text.data_type = "s"  # Or openpyxl stores "=1+1" as a formula.
        return text

    frames, n_rows = [], 0
    for part in parts:
        n_rows += len(part)
        if n_rows > _EXCEL_ROWS:
            raise InputError(f"Excel holds {_EXCEL_ROWS:,} rows. Write CSV, or give --top.")
        frames.append(part)
    sheet.append([cell(name) for name in frames[0].columns])
    for part in frames:
        for row in part.astype(object).itertuples(index=False):
            sheet.append([cell(value) for value in row])
    book.save(path)


def _write_parquet(path: Path, parts: Iterable[pd.DataFrame]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    writer = None
    try:
        for part in parts:
            # A spreadsheet column may mix numbers and text; a Parquet column cannot.
            mixed = {name: "string" for name, kind in part.dtypes.items() if kind == "object"}
            table = pa.Table.from_pandas(part.astype(mixed), preserve_index=False)
            writer = writer or parquet.ParquetWriter(path, table.schema)
            writer.write_table(table.cast(writer.schema))
    finally:
        if writer is not None:
            writer.close()


def write_table(path: str | None, parts: Iterable[pd.DataFrame]) -> None:
    """Write frames with the same columns one after another, to standard output by default."""
    if path is None or path == "-":
        _write_text(sys.stdout, parts, ",")
        return
    name = path.lower()
    with replacing(path) as scratch:
        if name.endswith(".xlsx"):
            _write_excel(scratch, parts)
        elif name.endswith(".parquet"):
            _write_parquet(scratch, parts)
        else:
            opener: Any = gzip.open if name.endswith(".gz") else open
            with opener(scratch, "wt", encoding="utf-8", newline="") as stream:
                _write_text(stream, parts, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
