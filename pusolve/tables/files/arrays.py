"""NumPy and MATLAB files: one matrix of features, and vectors that are further columns."""

import io
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pusolve.errors import InputError
from pusolve.rows.matrices import filled_in, is_filled_in
from pusolve.tables.table import (
    MAX_SPARSE_COLUMNS,
    ReadOptions,
    Table,
    check_limit,
    check_shape,
    column_names,
    default_names,
    listing,
    quote,
)

Variables = dict[str, Any]


def load_numpy(source: str, data: bytes) -> Variables:
    """The arrays of a .npy or .npz file. Pickled objects are never loaded."""
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        found = {"X": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        raise InputError(
            f"{source} is damaged or cut short, or holds Python objects, and loading those can run "
            f"code ({error}). Save plain arrays: array.astype(float) or array.astype(str)."
        ) from None
    if {"format", "shape", "data"} <= set(found):
        return {"X": sparse.load_npz(io.BytesIO(data))}
    return {name: _native(value) for name, value in found.items()}


def _native(value: Any) -> Any:
    """pandas cannot hash numbers in the other byte order."""
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))


def load_matlab(source: str, data: bytes) -> Variables:
    from scipy.io import loadmat, whosmat

    try:
        for name, shape, kind in whosmat(io.BytesIO(data)):
            if kind not in ("sparse", "logical"):
                check_shape(f"{source} ({name})", int(np.prod(shape, dtype=object)) // 100, 100)
        loaded = loadmat(io.BytesIO(data), spmatrix=False)
    except NotImplementedError:
        raise InputError(
            f"{source} is a MATLAB 7.3 (HDF5) file. Save it with save(..., '-v7')."
        ) from None
    variables = {}
    for name, value in loaded.items():
        if not name.startswith("__"):
            if isinstance(value, np.ndarray) and value.dtype == object:
                # A cell array, of strings or single numbers.
                cells = [c.item() if np.size(c) == 1 else "" for c in map(np.asarray, value.flat)]
                value = np.array(cells, dtype=object).reshape(value.shape)
            variables[name] = _native(value)
    return variables


def is_vector(value: Any) -> bool:
    """MATLAB has no one-dimensional arrays, so a single row or column counts."""
    return value.ndim == 1 or (value.ndim == 2 and 1 in value.shape)


def flat(value: Any) -> np.ndarray:
    return np.ravel(filled_in(value))


def _matrix_name(source: str, variables: Variables, options: ReadOptions) -> str | None:
    if options.variable is not None:
        if options.variable not in variables:
            raise InputError(
                f"{source} has no variable {quote(options.variable)}. It has: {listing(variables)}."
            )
        return options.variable
    if "X" in variables:
        return "X"
    matrices = [name for name, value in variables.items() if value.ndim and not is_vector(value)]
    if len(matrices) > 1:
        raise InputError(
            f"{source} holds several matrices: {listing(matrices)}. Choose one with --variable."
        )
    return matrices[0] if matrices else None


def _checked_sparse(source: str, matrix: Any) -> Any:
    check_limit(source, matrix.shape[1], MAX_SPARSE_COLUMNS, "sparse columns")
    check_shape(source, matrix.shape[0], 1)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    bad = np.flatnonzero(~np.isfinite(matrix.data))
    if len(bad):
        row = np.searchsorted(matrix.indptr, bad[0], side="right")
        raise InputError(
            f"{source}, row {row}, column {matrix.indices[bad[0]] + 1}: "
            f"{matrix.data[bad[0]]} is not a finite number. Correct it in the file."
        )
    return matrix


def arrays_table(source: str, variables: Variables, options: ReadOptions) -> Table:
    name = _matrix_name(source, variables, options)
    vectors = {
        key: flat(value)
        for key, value in variables.items()
        if key not in (name, "feature_names") and is_vector(value) and not value.dtype.names
    }
    wanted = [key for key in options.expected if key in vectors]
    if name is None:
        if not vectors:
            raise InputError(f"{source} holds no matrix or vector. Save the features as X.")
        n_rows = len(vectors[wanted[0]]) if wanted else max(map(len, vectors.values()))
        columns = {key: vector for key, vector in vectors.items() if len(vector) == n_rows}
        return Table(source, pd.DataFrame(columns))
    matrix = variables[name]
    if matrix.dtype.names:
        return Table(source, pd.DataFrame(matrix.ravel()))
    lengths = {len(vectors[key]) for key in wanted}
    if matrix.ndim == 1 or (matrix.ndim == 2 and matrix.shape[0] == 1 and lengths - {1}):
        matrix = matrix.reshape(-1, 1)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub" or 0 in matrix.shape:
        raise InputError(
            f"{source}: {name} must be a matrix of real numbers with a row for each case, but "
            f"it has shape {matrix.shape} and type {matrix.dtype}."
        )
    n_rows, n_columns = matrix.shape
    for key in wanted:
        if len(vectors[key]) != n_rows:
            turn = f" Transpose {name}." if len(vectors[key]) == n_columns else ""
            raise InputError(
                f"{source}: {name} has {n_rows} rows but {key} has {len(vectors[key])}.{turn}"
            )
    others = {key: vector for key, vector in vectors.items() if len(vector) == n_rows}
    frame = pd.DataFrame(others, index=range(n_rows))
    if not is_filled_in(matrix):
        return Table(source, frame, sparse=_checked_sparse(source, matrix))
    check_shape(source, n_rows, n_columns)
    given = [str(cell) for cell in flat(variables.get("feature_names", np.empty(0)))]
    names = given if len(given) == n_columns else default_names(n_columns)
    frame = pd.concat([pd.DataFrame(matrix), frame], axis=1)
    frame.columns = pd.Index(column_names(source, [*names, *others]))
    return Table(source, frame, matrix_columns=tuple(frame.columns[:n_columns]))
