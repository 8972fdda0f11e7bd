"""Cut a folder of Parquet files into pieces that a worker can read one at a time."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pusolve.cli.files.frames import arrow_frame, frame_table, require_extra
from pusolve.cli.files.read import damage_reported, read_table
from pusolve.cli.files.table import ReadOptions, Table, check_shape, listing, name_key
from pusolve.errors import InputError

# Small row groups are joined up to this many cells, 32 MB as floats.
_PIECE_CELLS = 4_000_000
_ENDINGS = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class ParquetPiece:
    """Consecutive row groups of one file."""

    source: str
    path: str
    groups: tuple[int, ...]
    start: int
    n_rows: int
    # Columns that the folders' names hold, as in year=2024/part-0.parquet.
    partition: tuple[tuple[str, str | None], ...]
    decimal: str | None

    def read(self, names: Collection[str] | None = None, most: int | None = None) -> Table:
        """Read the first ``most`` rows of the named columns; by default, everything."""
        from pyarrow import parquet

        if not Path(self.path).is_file():
            raise InputError(
                f"{self.path} is gone, or a worker cannot see it. Every worker needs the folder "
                "at the same path."
            )
        with damage_reported(self.source, "Parquet"), parquet.ParquetFile(self.path) as file:
            columns = None
            if names is not None:
                keys = {name_key(name) for name in names}
                own = [*file.schema_arrow.names, *dict(self.partition)]
                # Where one is absent, read them all, so that the error can list them.
                if keys <= {name_key(name) for name in own}:
                    columns = [name for name in file.schema_arrow.names if name_key(name) in keys]
            if most is None:
                # Dask runs a piece on each core already.
                table = file.read_row_groups(self.groups, columns, use_threads=False)
            else:
                table = next(file.iter_batches(most, self.groups, columns))
            frame = arrow_frame(table).reindex(range(min(most or self.n_rows, table.num_rows)))
        for name, value in self.partition:
            if name not in frame.columns:
                frame[name] = value
        return frame_table(self.source, frame, self.decimal, self.start)


@dataclass(frozen=True)
class TablePiece:
    """A file that was read whole, such as a few positives beside a folder of unlabeled rows."""

    table: Table
    start = 0

    @property
    def n_rows(self) -> int:
        return len(self.table)

    def read(self, names: Collection[str] | None = None, most: int | None = None) -> Table:
        return self.table


Piece = ParquetPiece | TablePiece


def _in_order(path: Path) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(path)))]


def _is_parquet(path: Path) -> bool:
    if path.suffix:
        return path.suffix.lower() in _ENDINGS
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _file_pieces(path: Path, folder: Path, decimal: str | None) -> Iterator[ParquetPiece]:
    from pyarrow import parquet

    with damage_reported(str(path), "Parquet"):
        metadata = parquet.read_metadata(path)
    pairs = [part.partition("=") for part in path.relative_to(folder).parent.parts if "=" in part]
    partition = tuple(
        (unquote(name), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
        for name, _, value in pairs
    )
    sizes = {i: metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)}
    filled = [i for i, size in sizes.items() if size]
    groups, start, n_rows = [], 0, 0
    for group in filled:
        check_shape(f"A row group of {path}", sizes[group], metadata.num_columns)
        groups.append(group)
        n_rows += sizes[group]
        if n_rows * metadata.num_columns >= _PIECE_CELLS or group == filled[-1]:
            where = str(path), str(path.resolve())
            yield ParquetPiece(*where, tuple(groups), start, n_rows, partition, decimal)
            groups, start, n_rows = [], start + n_rows, 0


def list_pieces(path: str, options: ReadOptions) -> list[Piece]:
    folder = Path(path)
    if not folder.is_dir():
        table = read_table(path, options)
        if table.sparse is not None:
            raise InputError(f"{path} is sparse, so it cannot go with a folder of Parquet files.")
        return [TablePiece(table)]
    # Spark and Dask keep their own records in files that start with these.
    visible = [
        file
        for file in sorted(folder.rglob("*"), key=_in_order)
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]
    files = [file for file in visible if _is_parquet(file)]
    if not files:
        raise InputError(f"{path} is a folder, and holds no Parquet file. Name a file in it.")
    if len(files) < len(visible):
        others = sorted({file.name for file in visible} - {file.name for file in files})
        options.note(f"{path}: passed over {listing(others, 5)}, not being Parquet.")
    require_extra("pyarrow", "parquet", f"Reading {path}")
    pieces: list[Piece] = [p for file in files for p in _file_pieces(file, folder, options.decimal)]
    if not pieces:
        raise InputError(f"{path} has no data rows.")
    return pieces
