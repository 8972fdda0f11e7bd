"""Sparse factorisations, by SuperLU, and what one would cost."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from pusolve.linalg.rounding import gamma

_LONGEST = 14  # Rows with more entries than this, on average, fill in unless they are a band.
_SLOWNESS = 12  # A sparse operation takes as long as this many in a dense product,
_OVERHEAD = 4000  # and so does each row and column.


def _most_entries(order: int) -> float:
    """Return the count past which a row is as good as full."""
    return 30 + 4 * np.sqrt(order)


def factor(matrix: Any, pivoting: float = 0.0) -> Any:
    """Factor a symmetric matrix. Without ``pivoting``, the factors are LDLᵀ."""
    options = {"diag_pivot_thresh": pivoting, "options": {"SymmetricMode": not pivoting}}
    matrix = sparse.csc_array(matrix)
    # Minimum degree is the better order, but takes quadratic time where a column is nearly full.
    is_thin = not pivoting and np.diff(matrix.indptr).max() <= _most_entries(matrix.shape[0])
    try:
        return splu(matrix, "MMD_AT_PLUS_A" if is_thin else "COLAMD", **options)
    except RuntimeError as error:
        raise np.linalg.LinAlgError("the Newton matrix is singular") from error


def factoring_flops(X: Any) -> float:
    """Estimate the work of eliminating the rows and the columns of a sparse X.

    It is that of a band, after the few rows and columns that are nearly full are set aside.
    """
    most, counts = _most_entries(sum(X.shape)), np.bincount(X.indices)
    is_long = counts[counts <= most].sum() > _LONGEST * X.shape[0]
    is_scattered = np.median(np.abs(np.diff(X.indices[:1000]))) > 1 if is_long else False
    if is_scattered and np.diff(X.indptr).max() <= most:
        return np.inf
    graph = sparse.block_array([[None, X], [X.T, None]], format="csr")
    thin = np.diff(graph.indptr) <= most
    graph = graph if thin.all() else graph[thin][:, thin]
    if not graph.nnz:
        return _SLOWNESS * len(thin) * float(np.count_nonzero(~thin)) ** 2 + _OVERHEAD * len(thin)
    places = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    linked = np.diff(graph.indptr) > 0
    first = np.minimum.reduceat(places[graph.indices], graph.indptr[:-1][linked])
    widths = np.zeros(len(thin))
    widths[: len(first)] = np.maximum(places[linked] - first, 0) / 2  # Minimum degree does better.
    return _SLOWNESS * float(np.sum((widths + np.sum(~thin)) ** 2)) + _OVERHEAD * len(thin)


def least_eigenvalue(matrix: Any, factors: Any) -> float:
    """Prove a lower bound on the eigenvalues of a symmetric matrix, given its ``factors``.

    Inverse iteration guesses a shift. What is left of the matrix is then shown to be LDLᵀ with a
    positive D, but for a remainder that is measured.
    """
    order = matrix.shape[0]
    vector = 1 + np.cos(np.arange(order) ** 2.0) / 2
    for _ in range(6):
        vector = factors.solve(vector / np.linalg.norm(vector))
    shift = 0.25 / float(np.linalg.norm(vector))
    shifted = sparse.csr_array(matrix - shift * sparse.eye_array(order))
    found = factor(shifted)
    L, D, places = found.L, found.U.diagonal(), np.argsort(found.perm_c)
    if not D.min() > 0:
        return 0.0
    left = abs(shifted[places][:, places] - (L @ sparse.diags_array(D)) @ L.T)
    sizes = abs(L) @ (D * abs(L).sum(axis=0)) + abs(shifted).sum(axis=1).max()
    longest = int(np.bincount(L.indices).max())  # The most products in an entry of LDLᵀ.
    error = max(left.sum(axis=0).max(), left.sum(axis=1).max()) + gamma(longest + 8) * sizes.max()
    return shift - 1.01 * float(error)
