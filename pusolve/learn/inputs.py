"""Input checks that give scikit-learn's behaviour with pusolve's errors.

scikit-learn is imported where it is used, since it takes half a second and ``rank`` needs none.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows import Indices, is_dask, load_rows
from pusolve.rows.inputs import column_names
from pusolve.rows.load import as_weights
from pusolve.solvers.memory_limit import too_large


@contextmanager
def as_input_error() -> Iterator[None]:
    """Turn scikit-learn's complaints about the input into ``InputError``."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None


def registered(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record or check the columns of ``X``, leaving its values for the problem to check."""
    from sklearn.utils.validation import check_array, validate_data

    X = np.asarray(X) if isinstance(X, np.matrix) else X
    with as_input_error():
        # pusolve reads these itself: check_array would collect them, or drop names or a mask.
        if not (is_dask(X) or hasattr(X, "columns") or np.ma.is_masked(X)):
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=estimator)
        validate_data(
            estimator, _stand_in(X) if is_dask(X) else X, reset=reset, skip_check_array=True
        )
    if reset:
        estimator._names, width = column_names(X), getattr(estimator, "n_features_in_", 0)
        if estimator._keeps_empty_columns and (reason := too_large(8 * width)):
            raise InputError(
                f"X has {width:,} columns, and {reason}. Drop the empty ones, or hash them into "
                "fewer."
            )
    return X


def _stand_in(X: Any) -> Any:
    """Return no rows with the columns of a Dask collection; asking for its length would read it."""
    if X.ndim != 2 or not hasattr(X, "chunks"):
        return X._meta
    return np.empty((0, X.shape[1])) if X.shape[1] >= 0 else X._meta


def validated(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record or check the columns of ``X``, and return it as a finite array or CSR matrix."""
    return in_memory(registered(estimator, X, reset=reset), "X")


def in_memory(X: Any, name: str) -> Any:
    """Return a finite array or CSR matrix."""
    if is_dask(X):
        raise InputError(
            f"{name} is a Dask collection, but this step needs its rows in memory. Pass a random "
            "sample that fits."
        )
    return load_rows(X, name)[0].X


def decline_dask(estimator: Any, plain: str | None, *data: Any) -> None:
    """Refuse to cross-validate on Dask data; ``plain`` names an estimator that takes it."""
    if any(map(is_dask, data)):
        then = f", then give the lam_ that it chose to {plain}, which does take Dask data"
        raise InputError(
            f"{type(estimator).__name__} does not take Dask data, because cross-validation needs "
            f"its rows in memory. Fit it on a random sample that fits{then if plain else ''}."
        )


def as_count(value: Any, name: str, least: int) -> int:
    """Return a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def target_column(estimator: Any, y: Any) -> Any:
    """Return ``y`` as a vector; a Dask collection is left as it is."""
    from sklearn.utils.validation import column_or_1d

    if y is None:
        raise InputError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if is_dask(y):
        return y
    if np.ma.is_masked(y):
        raise InputError("y has masked entries. Fill them in, or drop their rows.")
    with as_input_error():
        # Strings and booleans keep their type, so that predictions can be given in it.
        return column_or_1d(np.asarray(y), warn=True)


def read_classes(estimator: Any, y: Any, weight: Array | None) -> tuple[Any, Indices, Indices]:
    """Return the sorted labels of the rows with weight, each row's place there, and the counts."""
    y = target_column(estimator, y.compute() if is_dask(y) else y)
    if weight is not None and len(y) != len(weight):
        raise InputError(f"y has {len(y)} labels, but X has {len(weight)} rows.")
    counted = np.ones(len(y), bool) if weight is None else weight > 0
    for row in np.flatnonzero(pd.isna(y) & counted)[:1]:
        raise InputError(f"y is missing (NaN) at row {row} (counting from 0). Drop that row.")
    try:
        classes, places, counts = np.unique(y[counted], return_inverse=True, return_counts=True)
    except TypeError:
        raise InputError("Unknown label type: y mixes text and numbers. Use one kind.") from None
    if any(isinstance(label, float) and not label.is_integer() for label in classes.tolist()):
        raise InputError("Unknown label type: continuous. y holds no classes: use LinearRegressor.")
    if len(classes) < 2:
        raise InputError(f"y has only one class with any weight, {classes.tolist()[0]!r}.")
    codes = np.zeros(len(y), np.intp)
    codes[counted] = places
    return classes, codes, counts


def weights_or_ones(weight: Any, name: str, length: int, of: str) -> Array:
    """Return validated weights for the rows of the matrix called ``of``."""
    return np.ones(length) if weight is None else as_weights(weight, name, length, of)


def pu_weights(sample_weight: Any, labelled: Any) -> Array:
    """Return validated weights, of which each kind of row has some."""
    weight = weights_or_ones(sample_weight, "sample_weight", len(labelled), "X")
    for rows, kind in ((labelled, "positive"), (~labelled, "unlabeled")):
        if not weight[rows].any():
            raise InputError(
                f"sample_weight is zero on every {kind} row, which leaves only one class."
            )
    return weight


def descending_lams(lams: Any, *, allow_zero: bool) -> Array:
    """Return the distinct values of a user's grid, from the largest down."""
    try:
        values = np.atleast_1d(np.asarray(lams, dtype=np.float64))
    except (TypeError, ValueError):
        values = np.empty(0)
    valid = np.isfinite(values) & ((values >= 0) if allow_zero else (values > 0))
    if values.ndim != 1 or not values.size or not valid.all():
        kind = "non-negative" if allow_zero else "positive"
        raise InputError(
            f"lams must be a list of finite, {kind} numbers, or None for a grid that suits the "
            f"data, got {lams!r}."
        )
    return np.unique(values)[::-1].copy()
