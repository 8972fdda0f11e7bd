"""Turn what users pass into matrices and vectors, or say what is wrong with it."""

from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.losses import Array

Names = tuple[str, ...] | None

LARGEST = 1e150  # Its square, summed over any number of rows, still fits float64.
_COPY_BYTES = 2**20  # Data this small is copied, so that later edits by the caller cannot reach it.


def is_dask(data: object) -> bool:
    """Whether ``data`` is a Dask collection, without importing Dask."""
    return hasattr(data, "__dask_graph__")


def column_names(data: Any) -> Names:
    """Return a frame's column names, or None for an array or for pandas' default numbering."""
    columns = list(getattr(data, "columns", ()))
    if columns == list(range(len(columns))):
        return None
    return tuple(map(str, columns))


def as_matrix(data: Any, name: str) -> Any:
    """Return a read-only 2-D array of the caller's dtype, or a float64 CSR matrix.

    Large inputs are not copied. The values are not checked here.
    """
    if hasattr(data, "columns") and hasattr(data, "dtypes"):
        data = _from_frame(data, name)
    X = data if sparse.issparse(data) else as_numbers(data, name)
    if X.ndim and X.shape[0] == 0:
        raise InputError(f"{name} is empty. It needs at least one row.")
    if X.ndim != 2:
        raise InputError(
            f"{name} must be two-dimensional, with one row a sample, but has shape {X.shape}. Use "
            "reshape(-1, 1) for a single feature, or reshape(1, -1) for a single row."
        )
    if X.shape[1] == 0:
        raise InputError(f"{name} has no columns. It needs at least one feature.")
    if sparse.issparse(X):
        return _as_csr(X, name)
    X = X.copy() if X.nbytes <= _COPY_BYTES else X.view()
    X.flags.writeable = False
    return X


def as_vector(data: Any, name: str, length: int, per: str) -> Array:
    """Return a read-only float64 copy with ``length`` finite entries, one for each ``per``."""
    values = as_numbers(data.toarray() if sparse.issparse(data) else data, name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (length,):
        raise InputError(
            f"{name} has shape {values.shape}, but needs {length} values: one for each {per}."
        )
    vector = values.astype(np.float64)
    bad = np.flatnonzero(~(np.abs(vector) <= LARGEST))
    if bad.size:
        reject_value(name, vector[bad[0]], f"position {bad[0]}")
    vector.flags.writeable = False
    return vector


def reject_value(name: str, value: float, where: str) -> NoReturn:
    """Raise the error for a value that no solver can use."""
    if np.isfinite(value):
        raise InputError(
            f"{name} holds {value:g} at {where} (counting from 0), whose square overflows. "
            f"Rescale it to below {LARGEST:g}."
        )
    raise InputError(
        f"{name} holds {'NaN' if np.isnan(value) else value} at {where} (counting from 0). "
        "Every value must be finite: drop or impute the missing and infinite ones."
    )


def as_numbers(data: Any, name: str) -> np.ndarray:
    if is_dask(data):
        raise InputError(
            f"{name} is a Dask collection, but must be in memory here. If it fits, pass "
            f"{name}.compute()."
        )
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{name} is not rectangular: its rows differ in length.") from error
    if values.dtype == object and values.ndim:
        return _from_objects(values, name)
    if values.dtype.kind not in "biuf":
        kind = type(data).__name__ if values.dtype == object else f"dtype {values.dtype}"
        raise InputError(
            f"{name} must hold real numbers, got {kind}. Pass an array, a list, a pandas or "
            "Polars frame or a SciPy sparse matrix, with any text encoded as numbers."
        )
    return values


def _from_objects(values: np.ndarray, name: str) -> Array:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for index, value in np.ndenumerate(values):
            try:
                float(np.nan if value is None else value)
            except (TypeError, ValueError, OverflowError) as error:
                raise InputError(
                    f"{name} holds {value!r} at position {list(index)} (counting from 0), which "
                    "is not a number. Encode it, impute it or drop its row."
                ) from error
        raise


def _from_frame(frame: Any, name: str) -> Any:
    if not hasattr(frame, "to_numpy"):
        raise InputError(f"{name} is a lazy frame. Call collect() or compute() on it first.")
    is_polars = hasattr(frame, "schema") and not hasattr(frame, "iloc")
    for column, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if is_polars:
            numeric = dtype.is_numeric() or dtype.to_python() is bool
        else:
            numeric = dtype.kind in "biuf" or str(dtype) == "object"
        if not numeric:
            raise InputError(
                f"Column {column!r} of {name} has type {dtype}, not numbers. Drop it, or encode "
                "it as numbers (one-hot, for categories)."
            )
    dtypes = list(frame.dtypes)
    if is_polars:
        plain = all(dtype.is_float() or dtype.is_integer() for dtype in dtypes)
        return (frame if plain else frame.cast(float)).to_numpy()
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind != "O":
        return frame.to_numpy()
    try:
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        for column, values in frame.items():
            as_numbers(values, f"Column {column!r} of {name}")
        raise


def _as_csr(X: Any, name: str) -> Any:
    if X.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, got dtype {X.dtype}.")
    X = sparse.csr_array(X).astype(np.float64, copy=False)
    if X.data.nbytes <= _COPY_BYTES or not X.has_canonical_format:
        X = X.copy()  # SciPy sorts indices in place, and they may still be the caller's.
        X.sum_duplicates()
    return X
