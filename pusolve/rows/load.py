"""Choose the storage for a user's data, and validate its values."""

from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows import threads
from pusolve.rows.base import Rows
from pusolve.rows.block import Block
from pusolve.rows.inputs import (
    LARGEST,
    Names,
    as_matrix,
    as_vector,
    column_names,
    reject_value,
)
from pusolve.rows.memory import MemoryRows


def load_rows(
    X: Any, name: str, *, y: Any = None, weight: Any = None, weight_name: str = "sample_weight"
) -> tuple[Rows, Names]:
    """Wrap a matrix with its optional targets and weights, and return it with its column names.

    Data in memory is validated now. The result's ``X``, ``y`` and ``weight`` hold the inputs.
    """
    names = column_names(X)
    rows = MemoryRows(as_matrix(X, name))
    if y is not None:
        rows.y = as_vector(y, "y", rows.n_rows, f"row of {name}")
    if weight is not None:
        rows.weight = as_weights(weight, weight_name, rows.n_rows, name)
    with threads.claimed(), np.errstate(all="ignore"):
        found = rows.reduce(first_bad_value)
    if found:
        row, column, value = found[0]
        label = f" ({names[column]!r})" if names else ""
        reject_value(name, value, f"row {row}, column {column}{label}")
    return rows, names


def as_weights(weight: Any, name: str, length: int, of: str) -> Array:
    """Validate one non-negative weight for each row of the matrix called ``of``."""
    weights = as_vector(weight, name, length, f"row of {of}")
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"{name} is negative at position {row} ({weights[row]:g}). Weights must be zero or "
            "more; a weight of zero drops the row."
        )
    if not weights.any():
        raise InputError(f"{name} is all zero, which leaves {of} empty. Give some row a weight.")
    return weights


def first_bad_value(block: Block) -> list[tuple[int, int, float]]:
    """Return the row, column and value of a block's first unusable entry, if there is one."""
    values = block.X.data if block.is_sparse else block.X.ravel(order="K")
    # One dot product sees NaN, inf and overflow, and is the fastest way to read memory.
    if values @ values <= LARGEST**2:
        return []
    values = block.X.data if block.is_sparse else block.X.ravel()
    bad = np.flatnonzero(~(np.abs(values) <= LARGEST))
    if not bad.size:
        return []
    if block.is_sparse:
        row, column = block.X.indptr.searchsorted(bad[0], "right") - 1, block.X.indices[bad[0]]
    else:
        row, column = divmod(bad[0], block.n_features)
    return [(block.start + int(row), int(column), float(values[bad[0]]))]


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
    return rows.per_row(lambda block: block.scores(theta))
