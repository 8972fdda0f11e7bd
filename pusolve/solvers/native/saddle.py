"""The Newton system on a face, on which some rows are held to their kinks.

    ⎡ ridge    Aᵀ  ⎤ ⎡ θ ⎤   ⎡ −c ⎤
    ⎣   A    −1/D  ⎦ ⎣ μ ⎦ = ⎣  t ⎦

A row that is held has D = ∞. Normal equations would square its condition, so it stays a row.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, qr

from pusolve.linalg.sparse import factor
from pusolve.losses import Array
from pusolve.rows import Block, Flags

_SURELY_DENSE = 2e7  # Below so many operations, no sparse factorisation is worth estimating.


def dense_flops(n: float, d: float, entries: int, n_held: int, n_bare: int) -> dict[str, float]:
    """Estimate the work of each dense way, given the rows held and the columns without a ridge."""
    n, d = float(n), float(d + 1)
    density = min(100 * (entries / max(n * d, 1)) ** 2, 1.0)
    return {
        "columns": density * n * d * d + 4 * n_held * d * d + (d + min(n_held, d)) ** 3,
        "rows": density * n * n * d + (n + n_bare) ** 3,
    }


def cheapest(block: Block, D: Array, ridge: Array) -> tuple[str, float]:
    """Return the cheapest way to factor, and its operations."""
    (n, d), counts = block.X.shape, (int(np.isinf(D).sum()), int((ridge == 0).sum()))
    ways = dense_flops(n, d, block.n_entries, *counts)
    if min(ways.values()) > _SURELY_DENSE:
        ways["sparse"] = block.sparse_flops
    return min(ways.items(), key=lambda way: way[1])


def _dense_solver(corner: Array, rows: Array, softness: Array) -> Callable[[Array], Array]:
    matrix = np.block([[corner, rows.T], [rows, -softness]])
    if not len(matrix):
        return lambda rhs: rhs
    lu, pivots, failed = lapack.dgetrf(matrix.T, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the Newton matrix is singular")
    return lambda rhs: lapack.dgetrs(lu, pivots, rhs)[0]


class SaddleSystem:
    """The factored system. A D may be negative, if the whole Hessian is not.

    ``unit`` is a usual curvature of each coordinate.

    Both diagonals are moved from zero by the share ``damping``. So a step stays short where the
    answer or its multipliers are not unique, and repeated solves still converge.
    """

    def __init__(
        self, block: Block, D: Array, ridge: Array, unit: Array, damping: float, by: str = ""
    ) -> None:
        held, way = np.isinf(D), getattr(self, f"_by_{by or cheapest(block, D, ridge)[0]}")
        soft, self._sign = np.where(held, 0.0, np.abs(D)), np.where(D < 0, -1.0, 1.0)
        diagonal = ridge + np.append(block.column_squares(soft), (soft * block.one**2).sum())
        # A coordinate without curvature is measured as the most curved one is.
        share = float((diagonal / unit).max()) or 1.0
        self._scale = scale = np.where(diagonal > 0, diagonal, share * unit) ** -0.5
        if held.any():
            self._scale = scale = np.minimum(scale, 1e3 * (share * unit) ** -0.5)
        block = block.scaled(scale[:-1])
        block = Block(block.X, 1.0, -1.0, one=np.broadcast_to(block.one * scale[-1], len(block)))
        lengths = np.sqrt(block.row_squares() + block.one**2)
        self._root = np.where(held, 1 / np.where(lengths > 0, lengths, 1.0), np.sqrt(soft))
        self._block, self._held, self._damping = block, held, damping
        ridge = ridge * scale**2
        self._solve = way(np.where(ridge > 0, ridge, damping * (diagonal == 0)), ridge == 0)

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and μ, which is D·(f − t)."""
        theta, multipliers = self._solve(-c * self._scale, t * self._root)
        return theta * self._scale, multipliers * self._root

    def _by_columns(self, ridge: Array, _: Flags) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Eliminate the soft rows."""
        block, held, d = self._block, self._held, len(ridge)
        root = np.where(held, 0.0, self._root)
        corner = block.gram(root**2 * (self._sign > 0)) + np.diag(ridge + self._damping)
        if len(negative := np.flatnonzero(self._sign < 0)):
            corner -= block.take(negative).gram(root[negative] ** 2)
        rows, basis = block.take(held.nonzero()[0]).design() * self._root[held, None], None
        if len(rows) > d:
            basis, rows = qr(rows, mode="economic", check_finite=False)
        solve = _dense_solver(corner, rows, self._damping * np.eye(len(rows)))

        def both(c: Array, t: Array) -> tuple[Array, Array]:
            ends = t[held] if basis is None else t[held] @ basis
            found = solve(np.append(c + block.combine(self._sign * root * t), ends))
            multipliers = self._sign * (root * block.scores(found[:d]) - t)
            multipliers[held] = found[d:] if basis is None else basis @ found[d:]
            return found[:d], multipliers

        return both

    def _by_rows(self, ridge: Array, bare: Flags) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Eliminate the coordinates that have a ridge."""
        block, root, k = self._block, self._root, int(bare.sum())
        inverse = np.where(bare, 0.0, 1 / ridge)
        kernel = block.kernel(inverse[:-1]) + inverse[-1] * np.outer(block.one, block.one)
        kernel *= np.outer(root, root)
        kernel.flat[:: len(root) + 1] += np.where(self._held, self._damping, self._sign)
        rows = block.columns(bare[:-1].nonzero()[0]).design()[:, :k] * root[:, None]
        solve = _dense_solver(self._damping * np.eye(k), rows, kernel)

        def both(c: Array, t: Array) -> tuple[Array, Array]:
            found = solve(np.append(c[bare], t - root * block.scores(inverse * c)))
            theta = inverse * (c - block.combine(root * found[k:]))
            theta[bare] = found[:k]
            return theta, found[k:]

        return both

    def _by_sparse(self, ridge: Array, _: Flags) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Eliminate in whatever order keeps the factors sparse."""
        block, d, n = self._block, len(ridge), len(self._block)
        one = np.asarray(block.one)
        entries, ones = block.sparse().tocoo(), np.flatnonzero(one)
        i, j = np.append(entries.row, ones), np.append(entries.col, np.full(len(ones), d - 1))
        values, own = np.append(entries.data, one[ones]) * self._root[i], np.arange(d + n)
        diagonal = ridge + self._damping, np.where(self._held, -self._damping, -self._sign)
        places = np.concatenate([i + d, j, own]), np.concatenate([j, i + d, own])
        factors = factor(
            sparse.coo_array((np.concatenate([values, values, *diagonal]), places)), 0.01
        )

        def both(c: Array, t: Array) -> tuple[Array, Array]:
            found = factors.solve(np.append(c, t))
            return found[: len(c)], found[len(c) :]

        return both
