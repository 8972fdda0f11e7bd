"""What the estimators ask of a matrix in memory, whether it is an array or a CSR matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pusolve.losses import Array

_BLOCK_CELLS = 2**18  # The temporaries of a block this size stay in the processor's cache.
_FEWEST_ROWS = 256  # With fewer, the calls cost more than the arithmetic.
# Where a squared distance is below this share of the squared norms, the expansion of the square
# has lost six digits or more.
_CANCELLED = 1e-6


def dense(X: Any) -> Array:
    """Return the values as a float64 array, which may be ``X`` itself."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def compressed(X: Any) -> Any:
    """Return the values as a float64 CSR matrix of their own, with no stored zeros."""
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def stack(top: Any, bottom: Any) -> Any:
    """Return the rows of both matrices, sparse if either is."""
    if sparse.issparse(top) or sparse.issparse(bottom):
        return sparse.vstack([sparse.csr_array(top), sparse.csr_array(bottom)], format="csr")
    return np.vstack([top, bottom])


def dense_if_small(X: Any, cells: int) -> Any:
    """Return an array if it would have at most so many cells, and otherwise ``X`` as it is."""
    return dense(X) if X.shape[0] * X.shape[1] <= cells else X


def centring_fills(X: Any) -> bool:
    """Whether subtracting a mean from ``X`` would store the zeros that it now leaves out."""
    return bool(sparse.issparse(X))


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows of this many values into blocks that stay in the cache."""
    size = max(_BLOCK_CELLS // max(width, 1), _FEWEST_ROWS)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def column_means(X: Any, share: Array) -> Array:
    """Return the means; exactly for a constant column, whose rounding would pass for a signal."""
    if sparse.issparse(X):
        low, high = (dense(extreme(axis=0)).ravel() for extreme in (X.min, X.max))
        return np.where(low == high, low, share @ X)
    # einsum converts as it reads, where @ would copy all of X.
    mean = share @ X if X.dtype == np.float64 else np.einsum("i,ij->j", share, X)
    for column in np.flatnonzero(np.isclose(mean, X[0], rtol=1e-9, atol=0)):
        if np.all(X[:, column] == X[0, column]):
            mean[column] = X[0, column]
    return mean


def column_moments(X: Any, weight: Array | None = None) -> tuple[Array, Array, Array]:
    """Return each column's weighted mean, its variance, and the share of it that is not zero.

    A constant column has its value as its mean, and a variance of zero, both exactly.
    """
    n, d = X.shape
    share = np.full(n, 1 / n) if weight is None else weight / weight.sum()
    # Measured from a row that counts, a constant column is all zeros.
    origin = dense(X[[int(np.argmax(share))]])[0]
    shift: Any
    variance: Any
    filled: Any
    if sparse.issparse(X):
        X = compressed(X)
        columns, shares = X.indices, np.repeat(share, np.diff(X.indptr))
        filled = np.bincount(columns, shares, d)
        has_zero = np.bincount(columns, shares > 0, d) < np.count_nonzero(share)
        empty, values = has_zero * np.maximum(1 - filled, 0), X.data - origin[columns]
        shift = np.bincount(columns, shares * values, d) - empty * origin
        variance = np.bincount(columns, shares * (values - shift[columns]) ** 2, d)
        return origin + shift, variance + empty * (origin + shift) ** 2, filled
    blocks = list(row_blocks(n, d))
    shift = sum(share[rows] @ (X[rows] - origin) for rows in blocks)
    variance = sum(share[rows] @ (X[rows] - origin - shift) ** 2 for rows in blocks)
    filled = sum(share[rows] @ (X[rows] != 0) for rows in blocks)
    return origin + shift, np.asarray(variance), np.asarray(filled)


def scaled(X: Any, mean: Array, scale: Array) -> Any:
    """Return (X − mean) / scale. Sparse rows stay sparse where the mean is zero."""
    if not mean.any():
        if np.all(scale == 1):
            return X
        if sparse.issparse(X):
            return X @ sparse.diags_array(1 / scale)
    return (dense(X) - mean) / scale


def scaled_product(X: Any, mean: Array, scale: Array, coef: Array) -> Array:
    """Return ((X − mean) / scale) @ coef, without filling a sparse matrix in."""
    if not sparse.issparse(X):
        return scaled(X, mean, scale) @ coef
    weights = (coef.T / scale).T
    return X @ weights - mean @ weights


def inner_products(X: Any, Y: Any) -> Array:
    """Return X·Yᵀ as an array."""
    return dense(X.astype(np.float64, copy=False) @ Y.astype(np.float64, copy=False).T)


def squared_distances(X: Any, centers: Any) -> Array:
    """Return ‖x − c‖² for every row and centre, however far from zero the columns lie."""
    if sparse.issparse(X) or sparse.issparse(centers):
        X, centers = compressed(X), compressed(centers)
        # Only a column that is mostly filled has a median other than zero.
        full = 2 * np.bincount(centers.indices, minlength=X.shape[1]) > centers.shape[0]
        if full.any():
            filled = squared_distances(dense(X[:, full]), dense(centers[:, full]))
            return filled + _expanded(X[:, ~full], centers[:, ~full])
        return _expanded(X, centers)
    origin = np.median(dense(centers), axis=0)
    return _expanded(X - origin, centers - origin)


def _expanded(X: Any, centers: Any) -> Array:
    """Use ‖x‖² + ‖c‖² − 2x·c, and take the differences themselves where that cancels."""
    norms = (X * X).sum(axis=1)[:, None] + (centers * centers).sum(axis=1)
    distances = inner_products(X, -2 * centers)
    distances += norms
    norms *= _CANCELLED
    rows, columns = np.divmod(np.flatnonzero(distances < norms), centers.shape[0])
    for pairs in row_blocks(len(rows), X.size // max(X.shape[0], 1)):
        apart = X[rows[pairs]] - centers[columns[pairs]]
        distances[rows[pairs], columns[pairs]] = (apart * apart).sum(axis=1)
    return distances


def column_ranks(X: Any) -> Any:
    """Replace each value by the number of values below it in its column, less those above it.

    Sparse columns are then shifted, so that their zeros stay zeros.
    """
    n, d = X.shape
    if not sparse.issparse(X):
        ranks = np.empty((n, d), dtype=np.float32)
        for j in range(d):
            _, position, counts = np.unique(X[:, j], return_inverse=True, return_counts=True)
            ranks[:, j] = (2 * np.cumsum(counts) - counts - n)[position]
        return ranks
    X = compressed(X).tocsc()
    stored = np.diff(X.indptr)
    column = np.repeat(np.arange(d), stored)
    # One sort serves all columns: by column, then by value.
    levels = np.unique(X.data, return_inverse=True)[1]
    _, position, counts = np.unique(
        column * (X.nnz + 1) + levels, return_inverse=True, return_counts=True
    )
    below_less_above = (2 * np.cumsum(counts) - counts)[position] - 2 * X.indptr[column]
    negatives = np.bincount(column, X.data < 0, d)
    X.data = below_less_above - 2 * negatives[column] + np.sign(X.data) * (n - stored[column])
    return sparse.csr_array(X, dtype=np.float32)


def for_trees(X: Any) -> tuple[Any, Any]:
    """Return ``X`` as scikit-learn's trees take it unchecked: to be fitted to, and to be scored."""
    if not sparse.issparse(X):
        return np.asfortranarray(X, dtype=np.float32), np.ascontiguousarray(X, dtype=np.float32)
    indices, starts = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    rows = sparse.csr_array((X.data.astype(np.float32), indices, starts), shape=X.shape)
    return rows.tocsc(), rows


def row_keys(X: Any) -> NDArray[np.uint64]:
    """Hash the rows to 64 bits. Equal rows get equal keys, however they are stored."""
    n, d = X.shape
    salts = np.random.default_rng(0).integers(2**63, size=d, dtype=np.uint64) * 2 + 1
    if sparse.issparse(X):
        X = compressed(X)
        totals = np.append(np.uint64(0), np.cumsum(_mixed(X.data, salts[X.indices])))
        return np.diff(totals[X.indptr])
    return np.concatenate([_mixed(dense(X[rows]), salts).sum(axis=1) for rows in row_blocks(n, d)])


def _mixed(values: Array, salts: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble the bits of each value, in a way of its column's own that leaves zero at zero."""
    bits: Any = (values + 0.0).view(np.uint64)  # Adding zero turns −0 into 0.
    for _ in range(2):
        bits ^= bits >> 32
        bits *= salts
    return bits ^ (bits >> 32)
