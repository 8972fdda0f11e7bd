"""Whole matrices in memory, for the explicit programs. Sparse ones stay sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array, PerRow


def standardised(X: Any, centre: Array | None, spread: PerRow) -> Any:
    """Return (X − centre)/spread in float64."""
    if not sparse.issparse(X):
        return np.subtract(X, 0.0 if centre is None else centre, dtype=np.float64) / spread
    if centre is not None and centre.any():
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    X = sparse.csr_array(X, copy=True)
    X.data /= np.broadcast_to(spread, X.shape[1])[X.indices]
    return X


def scale_rows(X: Any, factors: PerRow) -> Any:
    """Return X with each row multiplied by its factor."""
    if np.all(factors == 1):
        return X
    column = np.broadcast_to(factors, X.shape[0])
    if sparse.issparse(X):
        return sparse.csr_array(sparse.diags_array(column) @ X)
    return column[:, None] * X


def stack_rows(matrices: Sequence[Any]) -> Any:
    """Return the matrices one below the other in float64, as a sparse one if any of them is."""
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack([sparse.csr_array(X, dtype=np.float64) for X in matrices], "csr")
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
