"""Sparse factorisations, as a bordered band or by SuperLU, and what one would cost."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from pusolve.linalg.rounding import gamma
from pusolve.losses import Array

_LONGEST = 14  # Rows with more entries than this, on average, fill in unless they are a band.
_SLOWNESS = 12  # A sparse operation takes as long as this many in a dense product,
_OVERHEAD = 4000  # and so does each row and column.
_WIDEST_BAND, _WIDEST_BORDER = 24, 1000
_GROWTH = 1e5  # An unknown that the border moves by more than this is no stable pivot.


def most_entries(order: int) -> float:
    """Return the count past which a row is as good as full."""
    return 30 + 4 * np.sqrt(order)


class _Bordered:
    """The LU of a symmetric matrix that is a narrow band but for the ``thick`` rows and columns.

    LAPACK takes the band and a dense Schur complement, many times faster than SuperLU does.
    """

    def __init__(self, matrix: Any, thick: Any) -> None:
        i, j, values = matrix.row, matrix.col, matrix.data
        inner, n, k = ~(thick[i] | thick[j]), len(thick), int(thick.sum())
        if k > min(_WIDEST_BORDER, n / 2):
            raise np.linalg.LinAlgError("the border is wide")
        graph = sparse.csr_array((values[inner], (i[inner], j[inner])), matrix.shape)
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        self._thin, self._thick = order[~thick[order]], np.flatnonzero(thick)
        places = np.empty(n, np.intp)
        places[np.append(self._thin, self._thick)] = np.arange(n)
        rows, columns = places[i[inner]], places[j[inner]]
        self._width = width = int(np.abs(rows - columns).max(initial=0))
        if width > _WIDEST_BAND:
            raise np.linalg.LinAlgError("the band is wide")
        band, border = np.zeros((3 * width + 1, n - k), order="F"), np.zeros((n, k), order="F")
        band[2 * width + rows - columns, columns] = values[inner]
        outer = thick[j]
        border[places[i[outer]], places[j[outer]] - (n - k)] = values[outer]
        self._band, self._pivots, failed = lapack.dgbtrf(band, width, width, overwrite_ab=1)
        if failed:
            raise np.linalg.LinAlgError("the band is singular")
        self._moves = self._in_band(border[: n - k]) if k else border
        self.unstable = self._thin[~(np.abs(self._moves).max(axis=1, initial=0) <= _GROWTH)]
        if k and not len(self.unstable):
            *self._corner, failed = lapack.dgetrf(border[n - k :] - border[: n - k].T @ self._moves)
            if failed:
                raise np.linalg.LinAlgError("the Newton matrix is singular")

    def _in_band(self, rhs: Array) -> Array:
        return lapack.dgbtrs(self._band, self._width, self._width, rhs, self._pivots)[0]

    def solve(self, rhs: Array) -> Array:
        found, own = np.empty(len(rhs)), rhs[self._thin]
        if len(self._thick):
            rest = rhs[self._thick] - own @ self._moves
            found[self._thick] = lapack.dgetrs(*self._corner, rest)[0]
        found[self._thin] = self._in_band(own) - self._moves @ found[self._thick]
        return found


def _as_band(matrix: Any) -> _Bordered | None:
    """Factor a matrix without repeated entries as a bordered band, if it is one."""
    thick = np.bincount(matrix.row, minlength=matrix.shape[0]) > most_entries(matrix.shape[0])
    with suppress(np.linalg.LinAlgError):
        for _ in range(3):
            if not len((found := _Bordered(matrix, thick)).unstable):
                return found
            thick[found.unstable] = True
    return None


def factor(matrix: Any, pivoting: float = 0.0) -> Any:
    """Factor a symmetric matrix. Without ``pivoting``, the factors are LDLᵀ."""
    if pivoting and (found := _as_band(sparse.coo_array(matrix))):
        return found
    options = {"diag_pivot_thresh": pivoting, "options": {"SymmetricMode": not pivoting}}
    matrix = sparse.csc_array(matrix)
    # Minimum degree is the better order, but takes quadratic time where a column is nearly full.
    is_thin = not pivoting and np.diff(matrix.indptr).max() <= most_entries(matrix.shape[0])
    try:
        return splu(matrix, "MMD_AT_PLUS_A" if is_thin else "COLAMD", **options)
    except RuntimeError as error:
        raise np.linalg.LinAlgError("the Newton matrix is singular") from error


def factoring_flops(X: Any) -> float:
    """Estimate the work of eliminating the rows and the columns of a sparse X.

    It is that of a band, after the few rows and columns that are nearly full are set aside.
    """
    most, counts = most_entries(sum(X.shape)), np.bincount(X.indices)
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
