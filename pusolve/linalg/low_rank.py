"""Sparse Gram matrices, from which a few long rows are kept apart because they would fill them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.orthogonal import Pivoted
from pusolve.linalg.sparse import factor, most_entries, scale_rows
from pusolve.losses import Array

_SHORT = 8  # Rows with no more entries than this never stay apart.
_LOOSE = 1e-5  # The short rows do not hold a column whose pivot is this share of a usual one.
_SLACK = 1e-9  # The same for a step, which needs few digits. Each loose column costs two solves.
_DAMPINGS = 1e-13, 1e-11  # Shares of the diagonal. A pivot that grows with them is none of its own.
_MOST_NULL = 2**24  # The entries of all the combinations of columns that the short rows leave.
_UNSEEN = 1e-9  # Of its terms' sizes, what a row leaves of a combination that it does not hold.


def longest_inside(lengths: Array, order: int) -> float:
    """Return the entries past which rows are best kept apart, given those of every row."""
    for most in _SHORT, most_entries(order):
        long = lengths[lengths > most]
        if np.sum(long**2.0) > 2 * lengths.sum() and len(long) <= order / 3:
            return most
    return math.inf


def sparse_gram(A: Any, weight: Array, longest: float) -> Any:
    """Return Σ weight·aaᵀ, as a ``LowRank`` if there is a ``longest``."""
    if longest == math.inf:
        return _bordered_gram(A, weight)
    is_long = np.diff(A.indptr) > longest
    long = scale_rows(A[is_long], np.sqrt(weight[is_long]))
    return LowRank(sparse_gram(A[~is_long], weight[~is_long], math.inf), long)


def _bordered_gram(A: Any, weight: Array) -> Any:
    """Multiply the columns that most rows have, as beside slack variables, as dense ones."""
    is_full = 2 * np.bincount(A.indices, minlength=A.shape[1]) > A.shape[0]
    if np.count_nonzero(is_full) <= _SHORT:
        return A.T @ sparse.diags_array(weight) @ A
    thin, full = A[:, ~is_full], A[:, is_full].toarray()
    edge, corner = (each.T @ (weight[:, None] * full) for each in (thin, full))
    top = sparse.hstack([sparse.csr_array(_bordered_gram(thin, weight)), sparse.csr_array(edge)])
    places = np.argsort(np.argsort(is_full, kind="stable"))
    return sparse.vstack([top, sparse.csr_array(np.c_[edge.T, corner])], "csr")[places][:, places]


@dataclass(frozen=True)
class LowRank:
    """The matrix ``short`` + BᵀB, where B holds the ``long`` rows."""

    short: Any
    long: Any

    __array_ufunc__ = None  # So that a NumPy number on the left leaves ``*`` to this class.

    def __add__(self, other: "LowRank") -> "LowRank":
        return LowRank(self.short + other.short, sparse.vstack([self.long, other.long], "csr"))

    def __rmul__(self, factor: float) -> "LowRank":
        return LowRank(factor * self.short, factor**0.5 * self.long)

    def __sub__(self, other: "LowRank") -> "LowRank":
        """Return a matrix that is at least the difference, which serves a preconditioner."""
        return LowRank(self.short - other.short, self.long)

    def __matmul__(self, vectors: Array) -> Array:
        return self.short @ vectors + self.rows.T @ (self.rows @ vectors)

    @cached_property
    def rows(self) -> Any:
        """The long rows, in the storage that is the quicker to multiply."""
        return self.long.toarray() if 8 * self.long.nnz > math.prod(self.long.shape) else self.long

    def diagonal(self) -> Array:
        return self.short.diagonal() + self.long.power(2).sum(axis=0)

    def among(self, ids: NDArray[np.intp]) -> "LowRank":
        return LowRank(self.short[ids][:, ids], self.long[:, ids])

    def nullity(self, ridge: Array, level: float) -> int:
        """Count the eigenvalues below a level, with a ridge added and the diagonal scaled to 1.

        Each is a negative pivot of the shifted saddle, and so is each long row.
        """
        units = self.diagonal() + ridge
        shift = sparse.diags_array(ridge - level * np.where(units > 0, units, 1.0))
        pivots = LowRank(self.short + shift, self.long).saddle().U.diagonal()
        return int(np.count_nonzero(pivots < 0)) - self.long.shape[0]

    def saddle(self) -> Any:
        """Factor the matrix with an unknown for each long row, which keeps it sparse."""
        B = self.long
        return factor(sparse.block_array([[self.short, B.T], [B, -sparse.eye_array(B.shape[0])]]))


def _damped(gram: Any, ridge: Array, units: Any = 1.0) -> Any:
    diagonal = gram.diagonal() + ridge
    damping = np.where(diagonal > 0, 1e-14 * diagonal, units)
    return sparse.csr_array(gram + sparse.diags_array(ridge + damping))


def loose_columns(gram: LowRank, ridge: Array, share: float = _LOOSE) -> NDArray[np.intp]:
    """Return the columns whose pivots in the short rows are below this share of a usual one."""
    units = gram.diagonal() + ridge
    units, short = np.where(units > 0, units, 1.0), gram.short + sparse.diags_array(ridge)
    shares, (n, d) = short.diagonal() / units, gram.long.shape
    least = share * (np.median(shares[shares > 0]) if shares.any() else 1.0)
    probe = factor(short + sparse.diags_array(_LOOSE * least * units))
    pivots = probe.U.diagonal()[probe.perm_c] / units
    return np.sort(np.argsort(pivots)[: min(np.sum(pivots < least), n + 2, _MOST_NULL // d, d - 1)])


class Anchored:
    """Inverts such a matrix G, plus a ridge, in two parts.

    But for the ``loose`` columns the short rows alone are definite, so a saddle needs no pivoting.
    The columns of ``basis`` span the rest. Under G they are orthonormal, and orthogonal to those.
    """

    def __init__(self, gram: LowRank, ridge: Array, loose: NDArray[np.intp]) -> None:
        units, (n, d) = gram.diagonal() + ridge, gram.long.shape
        units, self.held = np.where(units > 0, units, 1.0), np.delete(np.arange(d), loose)
        gram = LowRank(_damped(gram.short, ridge, 1e-14 * units), gram.long)
        self._saddle = gram.among(self.held).saddle()
        self._n, self.basis = n, 1.0 * np.equal.outer(np.arange(d), loose)
        if len(loose):
            for _ in range(2):
                self.basis[self.held] -= self._solve_held(gram @ self.basis)
            self.basis @= Cholesky(self.basis.T @ (gram @ self.basis), 0.0).inverse_root()

    def _solve_held(self, rhs: Array) -> Array:
        padded = np.concatenate([rhs[self.held], np.zeros((self._n, *rhs.shape[1:]))])
        return self._saddle.solve(padded)[: len(self.held)]

    def solve(self, rhs: Array) -> Array:
        found = self.basis @ (self.basis.T @ rhs)
        found[self.held] += self._solve_held(rhs)
        return found


def factor_damped(gram: Any, ridge: Array) -> Any:
    """Factor any Gram matrix plus a ridge, for steps: it may be singular."""
    if isinstance(gram, LowRank):
        return Anchored(gram, ridge, loose_columns(gram, ridge, _SLACK))
    return Cholesky(gram, ridge) if isinstance(gram, np.ndarray) else factor(_damped(gram, ridge))


class SparsePivoted:
    """Splits the columns of a sparse matrix as ``Pivoted`` does, but only as a guess.

    A column that depends on those before it in the short rows has a pivot made of the damping
    alone. A dense QR then finds which combinations of such the long rows leave free as well.
    """

    def __init__(self, matrix: Any) -> None:
        n, m = matrix.shape
        whole = sparse_gram(matrix, np.ones(n), min(longest_inside(np.diff(matrix.indptr), m), m))
        gram, long = sparse.csr_array(whole.short), whole.long
        units = sparse.diags_array(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        both = (factor(gram + share * units) for share in _DAMPINGS)
        less, more = (each.U.diagonal()[each.perm_c] for each in both)
        self.dropped = np.flatnonzero(more > 10 * less)[: _MOST_NULL // m]
        self.kept = np.delete(np.arange(m), self.dropped)
        self.null = 1.0 * np.equal.outer(np.arange(m), self.dropped)
        if len(self.dropped):
            self.solve = factor((rows := gram[self.kept])[:, self.kept]).solve
            self.null[self.kept] = -self.solve(rows[:, self.dropped].toarray())
        seen = long @ self.null
        if (is_seen := np.abs(seen) > _UNSEEN * (abs(long) @ np.abs(self.null))).any():
            pivots = Pivoted.of(seen * is_seen, _UNSEEN)
            self.null, self.dropped = self.null @ pivots.null, self.dropped[pivots.dropped]
            self.kept = np.delete(np.arange(m), self.dropped)
            if len(self.dropped):
                given = whole.among(self.kept), np.zeros(len(self.kept))
                self.solve = Anchored(*given, loose_columns(*given)).solve
