"""A Parquet file, and a folder of them cut into pieces that a worker can read one at a time."""

import io
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from pusolve.errors import InputError
from pusolve.tables.cells import frame_table
from pusolve.tables.files.contents import damage_reported, require_extra
from pusolve.tables.table import ReadOptions, Table, check_shape, listing, name_key, tidy

# Small row groups are joined up to this many cells, 32 MB as floats.
_PIECE_CELLS = 4_000_000
_UNNAMED_INDEX = re.compile(r"^__(?:index_level_0|index_level_(\d+)|null_dask_index)__$")
ENDINGS = (".parquet", ".parq", ".pq")


def _frame(table: Any) -> pd.DataFrame:
    """Convert an Arrow table. An index that pandas stored becomes a column, like any identifier."""
    from pyarrow import types

    def exact(kind: Any) -> Any:
        # NumPy's types would lose dates and decimals, and round long identifiers beside a null.
        return None if types.is_floating(kind) or types.is_dictionary(kind) else pd.ArrowDtype(kind)

    frame = table.to_pandas(ignore_metadata=True, types_mapper=exact)
    return frame.rename(columns=lambda name: _UNNAMED_INDEX.sub(r"unnamed index \1", name).strip())


def _with_index(table: Table, file: Any) -> Table:
    stored = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    return replace(table, index_columns=tuple(tidy(x) for x in stored if isinstance(x, str)))


def read_parquet(source: str, data: bytes, options: ReadOptions) -> Table:
    require_extra("pyarrow", "parquet", f"Reading {source}")
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(data))
    check_shape(source, file.metadata.num_rows, file.metadata.num_columns)
    if not file.metadata.num_rows:
        raise InputError(f"{source} has no data rows.")
    return _with_index(frame_table(source, _frame(file.read()), options.decimal), file)


@dataclass(frozen=True)
class Piece:
    """Consecutive row groups of one file. Like a ``Table``, it has a length and can be read."""

    source: str
    path: Path
    groups: tuple[int, ...]
    start: int
    n_rows: int
    # Columns that the folders' names hold, as in year=2024/part-0.parquet.
    partition: dict[str, str | None]
    # The type of each column throughout the folder, by ``name_key``.
    types: dict[str, Any] = field(repr=False)
    decimal: str | None

    def __len__(self) -> int:
        return self.n_rows

    def read(self, names: Collection[str] | None = None, most: int | None = None) -> Table:
        """Read the first ``most`` rows of the named columns; by default, everything."""
        import pyarrow as pa
        from pyarrow import parquet

        if not self.path.is_file():
            raise InputError(
                f"{self.path} is gone, or a worker cannot see it. Every worker needs the folder "
                "at the same path."
            )
        with damage_reported(self.source, "Parquet"), parquet.ParquetFile(self.path) as file:
            columns, keys = file.schema_arrow.names, {name_key(name) for name in names or ()}
            # Where one is absent, read them all, so that the error can list them.
            if keys and keys <= {name_key(name) for name in [*columns, *self.partition]}:
                columns = [name for name in columns if name_key(name) in keys]
            if most is None:
                # Dask runs a piece on each core already.
                table = file.read_row_groups(self.groups, columns, use_threads=False)
            else:
                table = pa.Table.from_batches([next(file.iter_batches(most, self.groups, columns))])
            schema = pa.schema([(name, self.types[name_key(name)]) for name in columns])
            frame = _frame(table.cast(schema, safe=False)).reindex(range(table.num_rows))
        for name, value in self.partition.items():
            if name not in frame.columns:
                frame[name] = pd.Series(value, frame.index, dtype=pd.ArrowDtype(pa.string()))
        return _with_index(frame_table(self.source, frame, self.decimal, self.start), file)


def _common_type(kinds: Collection[Any]) -> Any:
    """The type that holds all the others, which is text if no other does."""
    import pyarrow as pa

    try:
        # Each piece has a dictionary of its own.
        kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
        schemas = [pa.schema([("column", kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()


def _runs(source: str, metadata: Any) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """The row groups of each piece of a file, its first row, and its number of rows."""
    sizes = {i: metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)}
    filled = [i for i, size in sizes.items() if size]
    groups, start, n_rows = [], 0, 0
    for group in filled:
        check_shape(f"A row group of {source}", sizes[group], metadata.num_columns)
        groups.append(group)
        n_rows += sizes[group]
        if n_rows * metadata.num_columns >= _PIECE_CELLS or group == filled[-1]:
            yield tuple(groups), start, n_rows
            groups, start, n_rows = [], start + n_rows, 0


def _in_order(path: Path) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(path)))]


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() in ENDINGS or not path.is_file():
        return path.suffix.lower() in ENDINGS
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def walk(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """The real path of each subfolder, linked ones too, and its files. None comes twice."""

    def fail(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    seen = set()
    for here, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [] if (real := Path(here).resolve()) in seen else sorted(folders)
        if real not in seen:
            seen.add(real)
            yield real, [Path(here, name) for name in files]


@dataclass(frozen=True)
class Folder:
    """A folder of Parquet files, subfolders included."""

    name: str

    def pieces(self, options: ReadOptions) -> list[Piece]:
        folder = Path(self.name)
        every = sorted((file for _, files in walk(folder) for file in files), key=_in_order)
        if broken := [file for file in every if not file.exists()]:
            raise InputError(f"{broken[0]} is a link that leads nowhere. Mend or remove it.")
        # Spark and Dask keep their own records under names that start with these.
        private = re.compile(r"[._][^=]*").fullmatch
        hidden = {x for x in every if any(map(private, x.relative_to(folder).parts))}
        files = [file for file in every if file not in hidden and is_parquet(file)]
        if not files:
            raise InputError(f"{folder} is a folder, and holds no Parquet file. Name a file in it.")
        left = set(every) - set(files) - {x for x in hidden if x.suffix not in ENDINGS}
        if others := sorted({file.name for file in left}):
            options.note(f"{folder}: passed over {listing(others, 5)}, as hidden or not Parquet.")
        require_extra("pyarrow", "parquet", f"Reading {folder}")
        from pyarrow import parquet

        kinds: dict[str, dict[Any, None]] = {}
        found = []
        for file in files:
            with damage_reported(str(file), "Parquet"):
                metadata = parquet.read_metadata(file)
            for column in metadata.schema.to_arrow_schema() if metadata.num_rows else ():
                kinds.setdefault(name_key(column.name), {})[column.type] = None
            pairs = [x.split("=", 1) for x in file.relative_to(folder).parent.parts if "=" in x]
            partition = {
                unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                for name, value in pairs
            }
            found += [(file, run, partition) for run in _runs(str(file), metadata)]
        if not found:
            raise InputError(f"{folder} has no data rows.")
        types = {key: _common_type(each) for key, each in kinds.items()}
        return [
            Piece(str(file), file.resolve(), *run, partition, types, options.decimal)
            for file, run, partition in found
        ]
