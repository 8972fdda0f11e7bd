"""Turn what users pass into matrices and vectors, or say what is wrong with it."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series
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
    if is_dask(data) or is_pandas_like_dataframe(data):  # Their names may repeat.
        columns = list(getattr(data, "columns", ()))
    else:
        frame = _wrapped(data, "the frame")
        columns = frame.columns if isinstance(frame, nw.DataFrame) else []
    if columns == list(range(len(columns))):
        return None
    return tuple(map(str, columns))


def as_matrix(data: Any, name: str) -> Any:
    """Return a read-only 2-D array of the caller's dtype, or a float64 CSR matrix.

    Large inputs are not copied. The values are not checked here.
    """
    if isinstance(frame := _wrapped(data, name), nw.DataFrame):
        data = _from_frame(frame, column_names(data), name)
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


def is_borrowed(X: Any) -> bool:
    """Whether a result of ``as_matrix`` may lie in memory that the caller can write to."""
    if sparse.issparse(X):
        return X.data.nbytes > _COPY_BYTES
    while isinstance(X.base, np.ndarray):
        if X.flags.writeable:
            return True
        X = X.base
    return X.flags.writeable or not (X.base is None or isinstance(X, np.memmap))


def as_vector(data: Any, name: str, length: int, per: str, counted: Any = True) -> Array:
    """Return a read-only float64 copy with ``length`` entries, one for each ``per``.

    Those that are ``counted`` are finite.
    """
    values = as_numbers(densified(data), name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (length,):
        raise InputError(
            f"{name} has shape {values.shape}, but needs {length} values: one for each {per}."
        )
    vector = values.astype(np.float64)
    bad = np.flatnonzero(~(np.abs(vector) <= LARGEST) & counted)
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


def as_array(data: Any, name: str) -> np.ndarray:
    """Return an array of any dtype, in which a masked or null entry is NaN, or None among text.

    Use it in place of ``np.asarray``, which hands over whatever value lies under the mask.
    """
    found = _wrapped(data, name)
    if isinstance(data, list | tuple) and any(
        issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, data))
    ):
        data = [item.tolist() if np.ma.isMaskedArray(item) else item for item in data]
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{name} is not rectangular: its rows differ in length.") from error
    missing: Any = np.ma.getmask(data) if np.ma.isMaskedArray(data) else None
    if isinstance(found, nw.Series):
        missing = found.is_null().to_numpy()
    elif isinstance(found, nw.DataFrame) and values.size:
        missing = np.column_stack([column.is_null().to_numpy() for column in found.iter_columns()])
    if values.dtype.names or np.shape(missing) != values.shape or not np.any(missing):
        return values
    blank: Any = np.nan if values.dtype.kind in "biufc" else None
    return np.where(missing, blank, values)


def _wrapped(data: Any, name: str) -> Any:
    """Return a frame or a series, of any library, as narwhals' own, and all else as it is."""
    if isinstance(data, np.ndarray | float | int) or sparse.issparse(data) or is_dask(data):
        return data
    if is_pandas_like_dataframe(data):  # Numbered, since narwhals allows no name to repeat.
        data = data.copy(deep=False)
        data.columns = range(data.shape[1])
    try:
        found = nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The columns of {name} need different names. {error}") from None
    if isinstance(found, nw.LazyFrame):
        raise InputError(f"{name} is a lazy frame. Call collect() or compute() on it first.")
    return found


def as_numbers(data: Any, name: str) -> np.ndarray:
    """Return an array of booleans, integers or floats, in which a missing entry is NaN."""
    if is_dask(data):
        raise InputError(
            f"{name} is a Dask collection, but must be in memory here. If it fits, pass "
            f"{name}.compute()."
        )
    values = as_array(data, name)
    if values.dtype == object and (values.ndim or isinstance(data, Real)):
        return _from_objects(values, name)
    if values.dtype.kind not in "biuf":
        kind = type(data).__name__ if values.dtype == object else f"dtype {values.dtype}"
        raise InputError(
            f"{name} must hold real numbers, got {kind}. Pass an array, a list, a data frame "
            "or a SciPy sparse matrix, with any text encoded as numbers."
        )
    return values


def _from_objects(values: np.ndarray, name: str) -> Array:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for index, value in np.ndenumerate(values):
            try:
                float(np.nan if value is None else value)
            except OverflowError:
                raise InputError(f"{name} holds a number that is too large for float64.") from None
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"{name} holds {value!r} at position {list(index)} (counting from 0), which "
                    "is not a number. Encode it, impute it or drop its row."
                ) from error
        raise


def _from_frame(frame: nw.DataFrame[Any], names: Names, name: str) -> Any:
    """Return a frame's numbers: in their own type if they share one, and otherwise as float64."""
    labels = names or range(frame.shape[1])
    places = (f"Column {label!r} of {name}" for label in labels)
    if is_pandas_like_dataframe(frame.to_native()):
        return _from_pandas(frame.to_native(), places)
    dtypes = frame.schema.dtypes()
    if len(set(dtypes)) == 1 and _is_plain(dtypes[0]):
        return frame.to_numpy()
    X = np.empty(frame.shape, order="F")
    for index, (column, dtype) in enumerate(zip(frame.iter_columns(), dtypes, strict=True)):
        place = next(places)
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            _reject_column(place, dtype)
        # Arrow refuses a cast that rounds, so NumPy converts the types that it has.
        X[:, index] = (column if _is_plain(dtype) else column.cast(nw.Float64)).to_numpy()
    return X


def _from_pandas(frame: Any, places: Iterable[str]) -> Any:
    """Narwhals knows nothing of pandas' sparse columns, Python objects and blocks of columns."""
    dtypes = list(frame.dtypes)
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    for index, (place, dtype) in enumerate(zip(places, dtypes, strict=True)):
        if dtype.kind in "biuf":
            continue
        if str(dtype) != "object":
            _reject_column(place, dtype)
        frame.isetitem(index, as_numbers(frame.iloc[:, index], place))  # On ``_wrapped``'s copy.
    if len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _reject_column(place: str, dtype: Any) -> NoReturn:
    raise InputError(
        f"{place} has type {dtype}, not numbers. Drop it, or encode it as numbers (one-hot, for "
        "categories)."
    )


def _is_plain(dtype: Any) -> bool:
    """Whether NumPy has this type of number."""
    return dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))


def _as_csr(X: Any, name: str) -> Any:
    if X.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, got dtype {X.dtype}.")
    X = sparse.csr_array(X).astype(np.float64, copy=False)
    if X.data.nbytes <= _COPY_BYTES or not X.has_canonical_format:
        X = X.copy()  # SciPy sorts indices in place, and they may still be the caller's.
        X.sum_duplicates()
    return X


def entry_names(values: Any) -> Names:
    """Return the index of a pandas Series or frame, or None for pandas' default numbering."""
    tests = is_pandas_like_series, is_pandas_like_dataframe
    keys = list(values.index) if hasattr(values, "index") and any(f(values) for f in tests) else []
    return None if keys == list(range(len(keys))) else tuple(map(str, keys))


def densified(values: Any) -> Any:
    """Return a vector or a small matrix as it is, or as an array if it is sparse."""
    return values.toarray() if sparse.issparse(values) else values
