"""Cut Dask arrays and frames into chunks of whole rows, without reading them."""

import math
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.rows.dask.graph import Task
from pusolve.rows.inputs import as_matrix

Sizes = tuple[int, ...]


@dataclass
class Chunks:
    """A task for each chunk of a collection, and the chunks' lengths once they are known."""

    source: Any
    tasks: list[Task]
    sizes: Sizes | None


def _is_frame(data: Any) -> bool:
    # Asked of the type, because a Delayed has every attribute.
    return hasattr(type(data), "map_partitions") and hasattr(type(data), "ndim")


def _require_numbers(data: Any, name: str) -> None:
    """Reject a type that is not numeric as it would be rejected in memory."""
    if _is_frame(data):
        from dask.dataframe.utils import make_meta  # Slow to import, and arrays do not need it.

        empty = make_meta(data if data.ndim == 2 else data.to_frame())
        as_matrix(empty.reset_index(drop=True).reindex([0]), name)
    else:
        as_matrix(np.zeros((1, 1), data.dtype), name)


def _shape(data: Any, name: str) -> tuple[float, ...]:
    if _is_frame(data):
        return (math.nan, len(data.columns)) if data.ndim == 2 else (math.nan,)
    if not isinstance(data, da.Array):
        raise InputError(
            f"{name} is a {type(data).__name__}, but Dask data must be an array, a DataFrame or a "
            "Series. Convert it, for example with dask.array.from_delayed()."
        )
    return data.shape


def matrix_width(X: Any, name: str) -> int:
    """Check what a matrix's metadata tells, and return its number of columns."""
    shape = _shape(X, name)
    if len(shape) != 2:
        raise InputError(
            f"{name} must be two-dimensional, with one row a sample, but has shape {shape}. For a "
            "single feature, use [:, None] on an array or to_frame() on a Series."
        )
    if math.isnan(shape[1]):
        raise InputError(
            f"{name} has an unknown number of columns. Call compute_chunk_sizes() on it."
        )
    if shape[0] == 0:
        raise InputError(f"{name} is empty. It needs at least one row.")
    if shape[1] == 0:
        raise InputError(f"{name} has no columns. It needs at least one feature.")
    _require_numbers(X, name)
    return int(shape[1])


def check_vector(vector: Any, name: str, *, numeric: bool = True) -> None:
    """Check what a vector's metadata tells."""
    shape = _shape(vector, name)
    if not shape or shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must hold one value a row, but has shape {shape}.")
    if numeric:
        _require_numbers(vector, name)


def _side_by_side(pieces: list[Any]) -> Any:
    if any(map(sparse.issparse, pieces)):
        return sparse.hstack(list(map(sparse.csr_array, pieces)), format="csr")
    return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).hstack(pieces)


def _array_chunks(array: Any) -> Chunks:
    tasks = array.__dask_keys__()
    if array.ndim == 2:
        tasks = [keys[0] if len(keys) == 1 else (_side_by_side, keys) for keys in tasks]
    return Chunks(array, tasks, None if math.isnan(array.shape[0]) else array.chunks[0])


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _frame_chunks(frames: list[Any]) -> list[Chunks]:
    # Simplified as one, the frames share a read of just the columns that they use. Dask's full
    # optimiser would also merge the partitions of a narrow read, so they would no longer line up.
    joined = frames[0].map_partitions(
        _together, *frames[1:], meta=(None, object), enforce_metadata=False
    )
    parts = joined.simplify().to_delayed(optimize_graph=False)
    return [
        Chunks(parts[0], [(itemgetter(position), part.key) for part in parts], None)
        for position in range(len(frames))
    ]


def cut(collections: dict[str, Any]) -> dict[str, Chunks]:
    """Return the chunks of each collection."""
    chunks: dict[str, Chunks] = {}
    frames: dict[int, dict[str, Any]] = {}
    for role, data in collections.items():
        if _is_frame(data):
            frames.setdefault(data.npartitions, {})[role] = data
        else:
            chunks[role] = _array_chunks(data)
    for group in frames.values():
        chunks.update(zip(group, _frame_chunks(list(group.values())), strict=True))
    return chunks
