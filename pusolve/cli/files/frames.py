"""Tables whose columns are already typed: Parquet files, and frames from Python."""

import io
from importlib.util import find_spec
from typing import Any

import pandas as pd

from pusolve.cli.files.cells import decimal_mark, is_numeric_dtype
from pusolve.cli.files.table import ReadOptions, Table, check_shape, column_names
from pusolve.errors import InputError


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}. Install it: pip install 'pusolve[{extra}]'")


def frame_table(source: str, frame: pd.DataFrame, decimal: str | None, start: int = 0) -> Table:
    """Wrap a frame, which is left unchanged. Its rows are numbered from ``start``."""
    frame = frame.copy(deep=False)
    frame.index = pd.RangeIndex(start, start + len(frame))
    frame.columns = pd.Index(column_names(source, [str(name) for name in frame.columns]))
    if decimal is None:
        texts = [column for _, column in frame.head(1000).items() if not is_numeric_dtype(column)]
        decimal = decimal_mark(source, (cell for column in texts for cell in column), None)
    return Table(source, frame, decimal=decimal)


def arrow_frame(table: Any) -> pd.DataFrame:
    """Convert an Arrow table. An index that pandas stored becomes a column, like any identifier."""
    import pyarrow as pa

    def keep_whole(kind: Any) -> Any:
        # With one null, 64-bit identifiers would be rounded to floats.
        return pd.ArrowDtype(kind) if kind in (pa.int64(), pa.uint64()) else None

    frame = table.to_pandas(ignore_metadata=True, types_mapper=keep_whole)
    return frame.rename(columns={"__index_level_0__": "unnamed index"})


def read_parquet(source: str, data: bytes, options: ReadOptions) -> Table:
    require_extra("pyarrow", "parquet", f"Reading {source}")
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(data))
    check_shape(source, file.metadata.num_rows, file.metadata.num_columns)
    if not file.metadata.num_rows:
        raise InputError(f"{source} has no data rows.")
    return frame_table(source, arrow_frame(file.read()), options.decimal)
