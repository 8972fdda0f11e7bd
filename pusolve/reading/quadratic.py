"""Write a quadratic form as sums of squares."""

from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.problems import quadratic
from pusolve.reading.affine import close
from pusolve.rows.matrices import row_counts

Squares = tuple[Any, Array, str | None]


def squares_of(Q: Any) -> list[Squares]:
    """Return triples (M, weights, assumption) such that zᵀQz adds up each Σ weights·(Mz)².

    None for M is the identity. The assumption is what a proof must take on trust about M.
    """
    order = Q.shape[0]
    if Q.diagonal().sum() < 0:
        return [(M, -weights, trust) for M, weights, trust in squares_of(-Q)]
    if row_counts(Q).sum() <= max(order, order**2 / 4) and (found := _by_edges(Q)):
        return found
    ((_, norm),) = quadratic(Q).multiples
    n_rows = order if norm.matrix is None else norm.matrix.shape[0]
    return [(norm.matrix, np.full(n_rows, norm.weights), norm.assumption)]


def _by_edges(Q: Any) -> list[Squares]:
    """Write a Q whose diagonal dominates, as a graph's Laplacian does, with no factorisation."""
    edges = sparse.coo_array(sparse.triu(sparse.csr_array(Q + Q.T) / 2, 1))
    ends, n = np.append(edges.row, edges.col), edges.nnz
    taken = np.bincount(ends, np.tile(np.abs(edges.data), 2), Q.shape[0]).astype(np.float64)
    left = np.where(close(Q.diagonal(), taken), 0.0, Q.diagonal() - taken)
    if left.min() < 0:
        return []
    signs = np.append(np.ones(n), np.sign(edges.data))
    pairs = sparse.csr_array((signs, (np.tile(np.arange(n), 2), ends)), (n, Q.shape[0]))
    return [(None, left, None), *[(pairs, np.abs(edges.data), None)] * bool(n)]
