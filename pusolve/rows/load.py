"""Choose the storage for a user's data, and validate its values.

Dask is an extra, so its storage is imported only once Dask data has been met.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.linalg import threads
from pusolve.losses import Array
from pusolve.rows.base import Rows
from pusolve.rows.inputs import Names, as_matrix, as_vector, column_names, is_dask
from pusolve.rows.memory import MemoryRows
from pusolve.rows.seal import Seal
from pusolve.rows.values import as_weights, reject_entry
from pusolve.rows.weightless import tamed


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
    if weight is not None:
        weight = beside_memory(weight, weight_name, rows.n_rows, name)
        rows.weight = as_weights(weight, weight_name, rows.n_rows, name)
    for role, values in (("y", y), ("offset", offset)):
        if values is not None:
            values = beside_memory(values, role, rows.n_rows, name)
            vector = as_vector(values, role, rows.n_rows, f"row of {name}", rows.weight > 0)
            setattr(rows, role, vector)
    if isinstance(rows.weight, np.ndarray):
        rows = _without_wild_rows(rows, rows.weight)
    with threads.claimed(), np.errstate(all="ignore"):
        found = rows.first_bad_value()
    for row, column, value in found:
        reject_entry(name, names, value, f"row {row}", column)
    return rows, names


def load_sample(X: Any, name: str, **vectors: Any) -> tuple[Rows, Names]:
    """Do as ``load_rows`` for rows that a problem keeps, and which must not change meanwhile."""
    rows, names = load_rows(X, name, **vectors)
    if rows.in_memory:
        rows.seal = Seal.of(rows.as_given.X, name)
    return rows, names


def _without_wild_rows(given: MemoryRows, weight: Array) -> MemoryRows:
    arrays = {role: v for role in ("X", "y", "offset") if np.ndim(v := getattr(given, role))}
    changes = {role: new for role, old in arrays.items() if (new := tamed(old, weight)) is not old}
    if not changes:
        return given
    rows = replace(given, **changes)
    rows.untamed = given
    return rows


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


def check_entries(name: str, names: Names, of: str, expected: Names) -> None:
    """Require values that carry labels to stand in the order of what they are for.

    Without ``expected``, those things are numbered from 0.
    """
    if names is None or names == expected:
        return
    places = expected or tuple(map(str, range(len(names))))
    if sorted(names) == sorted(places):
        cause = "the order differs"
    elif expected is None or (set(places).isdisjoint(names) and all(map(str.isdigit, names))):
        return  # Nothing to hold them against, or the row numbers of some other table.
    else:
        missing, extra = sorted({*places} - {*names}), sorted({*names} - {*places})
        cause = f"it lacks {missing} and adds {extra}"
    raise InputError(
        f"The names in {name} do not match those of {of}: {cause}. Put its values in that order, "
        "as reindex() does."
    )


def predict_scores(X: Any, theta: Array, expected: Names) -> Any:
    """Return Xw + b for a user's matrix; lazily for a Dask collection."""
    rows, names = load_rows(X, "X")
    check_columns("X", rows.n_features, names, "the model", len(theta) - 1, expected)
    if is_dask(X):
        from pusolve.rows.dask.rows import lazy_scores

        return lazy_scores(rows, theta)
    return rows.per_row(lambda block: block.scores(theta))
