"""Whole matrices in memory, for explicit programs and for files. Sparse ones stay sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array, PerRow
from pusolve.rows.block import Indices, rows_per_block
from pusolve.rows.columns import dense

_PADDING = 4  # A dense matrix may be padded with zeros to this multiple of its size, and no more.


def standardised(X: Any, centre: Array | None, spread: PerRow) -> Any:
    """Return (X − centre)/spread in float64."""
    if not sparse.issparse(X):
        return np.subtract(X, 0.0 if centre is None else centre, dtype=np.float64) / spread
    if centre is not None and centre.any():
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    X = sparse.csr_array(X, copy=True)
    X.data /= np.broadcast_to(spread, X.shape[1])[X.indices]
    return X


def stack_rows(matrices: Sequence[Any]) -> Any:
    """Return the matrices one below the other in float64, as a sparse one if any of them is."""
    if any(map(sparse.issparse, matrices)):
        first, *others = (sparse.csr_array(X, dtype=np.float64) for X in matrices)
        return sparse.vstack([first, *others], "csr") if others else first
    return np.vstack(matrices, dtype=np.float64)


def column_moments(X: Any, share: Array, centred: bool) -> tuple[Array, Array]:
    """Return a centre for each column, and its mean square about that. The shares add up to 1."""
    centre = np.zeros(X.shape[1])
    if sparse.issparse(X):
        variance = X.power(2).T @ share
        # Centring fills a column in, so only those that are mostly full already are centred.
        full = np.flatnonzero(2 * np.bincount(X.indices) > X.shape[0])
        centre[full], variance[full] = column_moments(X[:, full].toarray(), share, centred)
        return centre, variance
    if centred:
        anchor = X[np.argmax(share)]  # Subtracted first, so that a constant has no variance at all.
        centre = anchor + share @ (X - anchor)
    return centre, share @ (X - centre) ** 2


def as_operand(values: Any) -> Any:
    """Return a matrix in float64, in a storage whose rows can be taken."""
    if sparse.issparse(values):
        return sparse.csr_array(values, dtype=np.float64)
    return np.asarray(values, dtype=np.float64)


def as_cells(X: Any) -> Any:
    """Return a table whose rows can be taken, with numbers and words left as they are."""
    if sparse.issparse(X):
        return X.tocsr()
    return np.asarray(X, dtype=object if isinstance(X, Sequence) else None)


def filled_in(values: Any) -> Any:
    """Return the values with every zero stored, in the type that they have."""
    return values.toarray() if sparse.issparse(values) else values


def is_filled_in(X: Any) -> bool:
    """Whether every cell is in memory, so that a data frame can hold ``X`` at no cost."""
    return isinstance(X, np.ndarray)


def column_of(X: Any, j: int) -> Array:
    """Return one column as a vector."""
    return X @ (np.arange(X.shape[1]) == j) if sparse.issparse(X) else X[:, j]


def with_column(X: Any, j: int, values: Any) -> Any:
    """Return a copy with other values in one column."""
    if sparse.issparse(X):
        return sparse.hstack([X[:, :j], sparse.csr_array(values[:, None]), X[:, j + 1 :]], "csr")
    X = X.astype(np.float64)
    X[:, j] = values
    return X


def join_columns(matrices: Sequence[Any]) -> Any:
    """Return the matrices side by side. The result is dense only if much of it is already."""
    if len(matrices) == 1:
        return matrices[0]
    filled = sum(X.shape[1] for X in matrices if not sparse.issparse(X))
    if _PADDING * filled >= sum(X.shape[1] for X in matrices):
        return np.hstack([dense(X) for X in matrices])
    return sparse.hstack([sparse.csr_array(X) for X in matrices], format="csr")


def product(left: Any, right: Any) -> Any:
    """Return left @ right. A few dense rows or columns among many empty ones make it sparse."""
    if sparse.issparse(left) and _PADDING * np.count_nonzero(row_counts(left)) < left.shape[0]:
        right = sparse.csr_array(right)
    elif sparse.issparse(right) and _PADDING * right.nnz < right.shape[1]:
        left = sparse.csr_array(left)
    return as_operand(left @ right)


def row_counts(X: Any) -> Indices:
    """Return how many entries of each row are not zero."""
    if not sparse.issparse(X):
        return np.count_nonzero(X, axis=1)
    X = X.tocsr()
    return np.diff(np.append(0, np.cumsum(X.data != 0))[X.indptr])


def lone_entries(X: Any) -> tuple[Indices, Array] | None:
    """Return the column and the value of each row's entry, or None if a row has several.

    An empty row has the value 0.
    """
    if not sparse.issparse(X):
        if np.count_nonzero(X[:1]) > 1 or (row_counts(X) > 1).any():
            return None
        columns = np.abs(X).argmax(axis=1)
        return columns, X[np.arange(len(X)), columns]
    X = X.tocsr()
    if X.nnz == X.shape[0] and np.diff(X.indptr).all():
        return X.indices, X.data
    if ((counts := row_counts(X)) > 1).any():
        return None
    columns, values = np.zeros(X.shape[0], np.intp), np.zeros(X.shape[0])
    columns[counts > 0], values[counts > 0] = X.indices[X.data != 0], X.data[X.data != 0]
    return columns, values


def are_equal(a: Any, b: Any) -> bool:
    """Whether two matrices have the same entries."""
    if a is b or a.shape != b.shape:
        return a is b
    if sparse.issparse(a) or sparse.issparse(b):
        a, b = (M.tocsr() if sparse.issparse(M) else sparse.csr_array(M) for M in (a, b))
        if all(M.has_canonical_format and M.data.all() for M in (a, b)):  # Then it has one layout.
            return all(
                map(np.array_equal, (a.indices, a.data, a.indptr), (b.indices, b.data, b.indptr))
            )
        return not (a != b).nnz
    step = rows_per_block(a.shape[1])
    runs = [slice(1), *(slice(first, first + step) for first in range(0, len(a), step))]
    return all(np.array_equal(a[run], b[run]) for run in runs)


def stored_values(X: Any) -> Any:
    """Return the entries that a matrix stores."""
    return X.data if sparse.issparse(X) else X


def is_zero(X: Any) -> bool:
    """Whether every entry is zero."""
    return not X.data.any() if sparse.issparse(X) else not (X[0].any() or X.any())
