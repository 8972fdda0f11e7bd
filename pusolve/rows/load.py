"""Choose the storage for a user's data, and validate its values.

Dask is an extra, so its storage is imported only once Dask data has been met.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.linalg import threads
from pusolve.losses import Array
from pusolve.rows.base import Rows
from pusolve.rows.inputs import Names, as_matrix, as_vector, column_names, is_dask
from pusolve.rows.memory import MemoryRows
from pusolve.rows.values import as_weights, reject_entry


def load_rows(
    X: Any,
    name: str,
    *,
    y: Any = None,
    weight: Any = None,
    weight_name: str = "sample_weight",
    offset: Any = None,
) -> tuple[Rows, Names]:
    """Wrap a matrix with any targets, weights and offsets, and return it with its column names.

    Data in memory is validated now, and Dask data on its first pass. The result's ``X``, ``y`` and
    ``weight`` hold the inputs.
    """
    if is_dask(X):
        from pusolve.rows.dask.load import load_dask

        return load_dask(X, name, y, weight, weight_name, offset), column_names(X)
    rows, names = MemoryRows(as_matrix(X, name)), column_names(X)
    for role, values in (("y", y), ("offset", offset)):
        if values is not None:
            values = beside_memory(values, role, rows.n_rows, name)
            setattr(rows, role, as_vector(values, role, rows.n_rows, f"row of {name}"))
    if weight is not None:
        weight = beside_memory(weight, weight_name, rows.n_rows, name)
        rows.weight = as_weights(weight, weight_name, rows.n_rows, name)
    with threads.claimed(), np.errstate(all="ignore"):
        found = rows.first_bad_value()
    for row, column, value in found:
        reject_entry(name, names, value, f"row {row}", column)
    return rows, names


def beside_memory(vector: Any, name: str, length: int, of: str) -> Any:
    """Collect a Dask vector that goes with a matrix in memory, where one more column will fit."""
    if not is_dask(vector):
        return vector
    from pusolve.rows.dask.load import collect_vector

    return collect_vector(vector, name, length, of)


def share_first_pass(samples: Sequence[Rows], averaged: Sequence[Rows]) -> None:
    """Have one pass validate all samples that still need it, and take the means of some."""
    if not all(rows.in_memory for rows in samples):
        from pusolve.rows.dask.load import make_companions

        make_companions(samples, averaged)


def check_columns(name: str, width: int, names: Names, of: str, d: int, expected: Names) -> None:
    """Require the matrix called ``name`` to have the ``d`` columns of the thing called ``of``."""
    if names and expected and names != expected:
        missing = [column for column in expected if column not in names]
        extra = [column for column in names if column not in expected]
        cause = f"it lacks {missing} and adds {extra}" if missing or extra else "the order differs"
        raise InputError(
            f"The column names of {name} do not match those of {of}: {cause}. Select the same "
            "columns, in the same order."
        )
    if width != d:
        raise InputError(
            f"{name} has {width} columns, but {of} has {d}. Both need the same features."
        )


def predict_scores(X: Any, theta: Array, expected: Names) -> Any:
    """Return Xw + b for a user's matrix; lazily for a Dask collection."""
    rows, names = load_rows(X, "X")
    check_columns("X", rows.n_features, names, "the model", len(theta) - 1, expected)
    if is_dask(X):
        from pusolve.rows.dask.rows import lazy_scores

        return lazy_scores(rows, theta)
    return rows.per_row(lambda block: block.scores(theta))
