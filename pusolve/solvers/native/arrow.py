"""Newton systems in which many columns share no row, as fixed effects and slack variables do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array
from pusolve.rows import Block, Indices

_LEAST_LONE = 60  # Fewer are factored as quickly with the others.
_MOST_FILL = 16  # The other columns, made dense, may take this many times the entries,
_MOST_ENTRIES = 2**24  # and so many in all.
_FEW_LONG, _MOST_LONG = 20, 100  # One row in so many may be long, and so many in all.


@dataclass(frozen=True)
class Arrow:
    """Rows with one entry at most in the ``lone`` columns, and the ``rest`` with the intercept.

    A few ``long`` rows may have more, as the sum of some slack variables does.
    """

    block: Block
    lone: Indices
    rest: Indices
    long: Indices

    @cached_property
    def thin(self) -> Any:
        """The rows on the lone columns, transposed."""
        return self.block.X[:, self.lone].T

    @cached_property
    def sums(self) -> Array:
        """The long rows on the lone columns."""
        return self.thin[:, self.long].T.toarray()

    @cached_property
    def border(self) -> Array:
        return self.block.columns(self.rest[:-1]).design()

    @classmethod
    def of(cls, block: Block) -> "Arrow | None":
        """Split the columns, if that pays. One is lone if it is the rarest in each of its rows."""
        X, (n, d) = block.X, block.X.shape
        if not sparse.issparse(X) or d < _LEAST_LONE or not X.nnz:
            return None
        lengths = np.diff(X.indptr)
        is_long = lengths > _LEAST_LONE + 2 * np.percentile(lengths, 100 - 100 / _FEW_LONG)
        is_long &= np.count_nonzero(is_long) <= _MOST_LONG
        X = X[~is_long] if is_long.any() else X
        counts = np.bincount(X.indices, minlength=d)
        ranks = (counts * d + np.arange(d))[X.indices]
        rarest = np.minimum.reduceat(ranks, X.indptr[:-1][np.diff(X.indptr) > 0]) % d
        is_lone = np.append(np.bincount(rarest, minlength=d) == counts, False)
        is_lone[:-1] &= (counts > 0) | (not is_long.any())  # Those would have no pivot.
        lone, rest = np.flatnonzero(is_lone), np.flatnonzero(~is_lone)
        is_dear = len(rest) * max(n, len(lone)) > min(_MOST_FILL * X.nnz, _MOST_ENTRIES)
        if len(lone) < _LEAST_LONE or len(rest) > n or is_dear:
            return None
        return cls(block, lone, rest, np.flatnonzero(is_long))


class ArrowSystem:
    """Take out of the border what the lone columns fit of it, and factor what is left."""

    def __init__(self, arrow: Arrow, D: Array, ridge: Array) -> None:
        lone, rest, thin, border = arrow.lone, arrow.rest, arrow.thin, arrow.border
        self._softness, D = 1 / np.maximum(D[arrow.long], 1e-290), D.copy()
        D[arrow.long], self._arrow, self._D = 0, arrow, D
        pivots = thin.power(2) @ D + ridge[lone]
        self._pivots = np.where(pivots > 0, pivots, 1.0)
        self._fit = sparse.csc_array(thin * D) @ border / self._pivots[:, None]
        # As a sum of squares, the Schur complement is no small difference of large numbers.
        left = thin.T @ self._fit
        np.subtract(border, left, out=left)
        # The long rows keep their multipliers as unknowns, which are eliminated next.
        self._yield = arrow.sums / self._pivots
        corner = self._yield @ arrow.sums.T
        self._root = Cholesky(corner, self._softness).inverse_root() if len(corner) else corner
        self._long = self._root.T @ left[arrow.long]
        left *= np.sqrt(D)[:, None]
        gram = left.T @ left + self._long.T @ self._long
        if ridge[lone].any():
            held = self._fit * np.sqrt(ridge[lone])[:, None]
            gram += held.T @ held
        self._factor = Cholesky(gram, ridge[rest])

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        arrow, theta = self._arrow, np.empty(len(c))
        own = arrow.thin @ (self._D * t) - c[arrow.lone]
        rest = (self._D * t) @ arrow.border - c[arrow.rest] - own @ self._fit
        miss = (self._yield @ own - t[arrow.long]) @ self._root
        theta[arrow.rest] = w = self._factor.solve(rest - miss @ self._long)
        pulls = self._root @ (self._long @ w + miss)
        theta[arrow.lone] = a = own / self._pivots - self._fit @ w - pulls @ self._yield
        misfit = arrow.border @ w + a @ arrow.thin - t
        misfit[arrow.long] = pulls * self._softness
        return theta, misfit
