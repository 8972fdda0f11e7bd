"""Turn a user's Dask collections into rows."""

import math
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows.base import Rows
from pusolve.rows.dask.aligned import AlignedTable, Chunk, Labels, Side
from pusolve.rows.dask.inputs import check_vector
from pusolve.rows.dask.rows import DaskRows
from pusolve.rows.inputs import as_vector, is_dask
from pusolve.rows.values import as_weights


def _own_length(vector: Any) -> int:
    """Return the length to validate a vector at. The table compares it with that of X."""
    if hasattr(vector, "shape"):
        return vector.shape[0] if vector.shape else 1
    return len(vector) if isinstance(vector, Sized) else 1


def _vectors(
    name: str, y: Any, weight: Any, weight_name: str, offset: Any = None
) -> dict[str, tuple[str, Any]]:
    """Validate what is in memory in full, and of the rest the metadata."""
    vectors = {}
    for role, values in (("y", y), ("offset", offset)):
        if values is not None:
            if not is_dask(values):
                values = as_vector(values, role, _own_length(values), f"row of {name}")
            vectors[role] = role, values
    if weight is not None:
        if not is_dask(weight):
            weight = as_weights(weight, weight_name, _own_length(weight), name)
        vectors["weight"] = weight_name, weight
    for label, values in vectors.values():
        if is_dask(values):
            check_vector(values, label)
    return vectors


def load_dask(X: Any, name: str, y: Any, weight: Any, weight_name: str, offset: Any) -> DaskRows:
    """Wrap a Dask matrix and its vectors, and read none of them."""
    vectors = _vectors(name, y, weight, weight_name, offset)
    given = {role: values for role, (_, values) in vectors.items()}
    return DaskRows(AlignedTable(X, name, vectors), None, X, **given)


def make_companions(samples: Sequence[Rows], averaged: Sequence[Rows]) -> None:
    """See ``share_first_pass``."""
    tables = list(dict.fromkeys(rows.table for rows in samples if isinstance(rows, DaskRows)))
    for table in tables:
        table.companions = tables
    for rows in averaged:
        if isinstance(rows, DaskRows):
            rows.table.averaged = True


def _floats(chunk: Chunk) -> Any:
    return chunk.X.astype(np.float64, copy=False)


def _weights(chunk: Chunk) -> Array:
    return chunk.vectors["weight"]


def split_dask(
    X: Any, s: Any, labels: Labels, weight: Any, *, keep_labelled: bool
) -> tuple[DaskRows, DaskRows]:
    """Return the labelled rows of a table, and the others or with ``keep_labelled`` all of them.

    The rows are counted now only if that is the one way to find the label or weight of each.
    """
    if is_dask(s):
        check_vector(s, "s", numeric=False)
    vectors = {**_vectors("X", None, weight, "sample_weight"), "labels": ("s", s)}
    table = AlignedTable(X, "X", vectors, labels)
    unlabeled = None if keep_labelled else False
    table.sides = {True: "X_pos", unlabeled: "X_unl"}
    if len(table.aligned_roles()) < len(vectors):
        table.measure()

    def rows(side: Side, y: float) -> DaskRows:
        matrix = X if side is None else table.lazy(side, _floats, table.n_features)
        return DaskRows(
            table, side, matrix, y, 1.0 if weight is None else table.lazy(side, _weights)
        )

    return rows(True, 1.0), rows(unlabeled, -1.0)


def collect_vector(vector: Any, name: str, length: int, of: str) -> Any:
    """Compute a vector, unless its metadata shows that it cannot have ``length`` values."""
    check_vector(vector, name, numeric=False)
    size = vector.shape[0] if hasattr(vector, "chunks") else math.nan
    if size != length and not math.isnan(size):
        raise InputError(
            f"{name} has {size} values, but {of} has {length} rows. Give one value a row."
        )
    return vector.compute()
