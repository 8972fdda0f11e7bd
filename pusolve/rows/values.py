"""Find the values that no solver can use, and word the errors, for every storage alike."""

from typing import Any, NoReturn

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows.block import Block
from pusolve.rows.inputs import LARGEST, Names, as_vector, reject_value


def first_bad_value(block: Block) -> list[tuple[int, int, float]]:
    """Return the row, column and value of a block's first unusable entry, if there is one."""
    values = block.X.data if block.is_sparse else block.X.ravel(order="K")
    # One dot product sees NaN, inf and overflow, and is the fastest way to read memory.
    if np.dot(values, values) <= LARGEST**2:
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


def as_weights(weight: Any, name: str, length: int, of: str) -> Array:
    """Validate one non-negative weight for each row of the matrix called ``of``."""
    weights = as_vector(weight, name, length, f"row of {of}")
    if weights.min(initial=0) < 0:
        row = int(np.argmax(weights < 0))
        reject_negative_weight(name, row, weights[row])
    if not weights.any():
        reject_zero_weights(name, of)
    return weights


def reject_entry(name: str, names: Names, value: float, row: str, column: int) -> NoReturn:
    """Raise the error for an unusable entry of a matrix."""
    label = f" ({names[column]!r})" if names else ""
    reject_value(name, value, f"{row}, column {column}{label}")


def reject_negative_weight(name: str, row: int, value: float) -> NoReturn:
    raise InputError(
        f"{name} is negative at position {row} ({value:g}). Weights must be zero or more; a "
        "weight of zero drops the row."
    )


def reject_zero_weights(name: str, of: str) -> NoReturn:
    raise InputError(f"{name} is all zero, which leaves {of} empty. Give some row a weight.")
