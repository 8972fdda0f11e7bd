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

_SURELY_DENSE = 1.5e8  # Below so many operations, no sparse factorisation is worth estimating.
_STABLE = 1e-11  # With so much damping, any order of pivots leaves a third of the digits.

Solve = Callable[[Array, Array, bool], tuple[Array, Array]]


def dense_flops(n: float, d: float, entries: int, n_held: int, n_bare: int) -> dict[str, float]:
    """Estimate the work of each dense way, given the rows held and the columns without a ridge."""
    n, d = float(n), float(d + 1)
    density = min(100 * (entries / max(n * d, 1)) ** 2, 1.0)
    return {
        "columns": density * n * d * d + 4 * n_held * d * d + (d + min(n_held, d)) ** 3,
        "rows": density * n * n * d + (n + n_bare) ** 3,
    }


def cheapest(block: Block, D: Array, ridge: Array, has_gram: bool) -> tuple[str, float]:
    """Return the cheapest way to factor, and its operations. Only one can add a Gram matrix."""
    (n, d), counts = block.X.shape, (int(np.isinf(D).sum()), int((ridge == 0).sum()))
    ways = dense_flops(n, d, block.n_entries, *counts)
    if has_gram:
        return "columns", ways["columns"]
    if min(ways.values()) > _SURELY_DENSE:
        ways["sparse"] = block.sparse_flops
    return min(ways.items(), key=lambda way: way[1])


def _dense_solver(corner: Array, rows: Array, softness: Array) -> Callable[[Array], Array]:
    matrix = np.vstack([np.hstack([corner, rows.T]), np.hstack([rows, -softness])])
    if not len(matrix):
        return lambda rhs: rhs
    lu, pivots, failed = lapack.dgetrf(matrix.T, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the Newton matrix is singular")
    return lambda rhs: lapack.dgetrs(lu, pivots, rhs)[0]


class SaddleSystem:
    """The factored system. A D may be negative, if the whole Hessian is not.

    ``unit`` is a usual curvature of each coordinate. ``gram`` is the Hessian of more rows.

    Both diagonals are moved from zero by the share ``damping``. So a step stays short where the
    answer or its multipliers are not unique, and repeated solves still converge.
    """

    def __init__(
        self,
        block: Block,
        D: Array,
        ridge: Array,
        unit: Array,
        damping: float,
        by: str = "",
        gram: Array | None = None,
    ) -> None:
        held, by = np.isinf(D), by or cheapest(block, D, ridge, gram is not None)[0]
        soft, self._sign = np.where(held, 0.0, np.abs(D)), np.where(D < 0, -1.0, 1.0)
        if by == "columns":
            self._gram = block.gram(soft * (D > 0)) + (0.0 if gram is None else gram)
            diagonal = ridge + self._gram.diagonal()
        else:
            diagonal = ridge + np.append(block.column_squares(soft), (soft * block.one**2).sum())
        # A coordinate without curvature is measured as the most curved one is.
        share = float((diagonal / unit).max()) or 1.0
        self._scale = np.where(diagonal > 0, diagonal, share * unit) ** -0.5
        self._block, self._held, self._damping, self._root = block, held, damping, np.sqrt(soft)
        if held.any():
            self._scale = np.minimum(self._scale, 1e3 * (share * unit) ** -0.5)
            self._rows = self._scaled(block.take(held.nonzero()[0]))
            lengths = np.sqrt(self._rows.row_squares() + self._rows.one**2)
            self._root[held] = 1 / np.where(lengths > 0, lengths, 1.0)
        ridge = ridge * self._scale**2
        way = getattr(self, f"_by_{by}")
        self._solve = way(np.where(ridge > 0, ridge, damping * (diagonal == 0)), ridge == 0)

    def _scaled(self, block: Block) -> Block:
        one = np.broadcast_to(block.one * self._scale[-1], len(block))
        return Block(block.scaled(self._scale[:-1]).X, 1.0, -1.0, one=one)

    def solve(self, t: Array, c: Array, *, softly: bool = True) -> tuple[Array, Array]:
        """Return θ and μ, which is D·(f − t). Unless ``softly``, only a held row's μ is sure."""
        theta, multipliers = self._solve(-c * self._scale, t * self._root, softly)
        return theta * self._scale, multipliers * self._root

    def _by_columns(self, ridge: Array, _: Flags) -> Solve:
        """Eliminate the soft rows."""
        block, held, d, scale, gram = self._block, self._held, len(ridge), self._scale, self._gram
        root = np.where(held, 0.0, self._root)
        if len(negative := np.flatnonzero(self._sign < 0)):
            gram = gram - block.take(negative).gram(root[negative] ** 2)
        corner = gram * scale * scale[:, None] + np.diag(ridge + self._damping)
        rows = self._rows.design() * self._root[held, None] if held.any() else corner[:0]
        basis, rows = (
            qr(rows, mode="economic", check_finite=False) if len(rows) > d else (None, rows)
        )
        solve = _dense_solver(corner, rows, self._damping * np.eye(len(rows)))

        def both(c: Array, t: Array, softly: bool) -> tuple[Array, Array]:
            if (pulls := self._sign * root * t).any():
                c = c + scale * block.combine(pulls)
            found = solve(np.append(c, t[held] if basis is None else t[held] @ basis))
            scores = block.scores(scale * found[:d]) if softly else 0.0
            multipliers = self._sign * (root * scores - t)
            multipliers[held] = found[d:] if basis is None else basis @ found[d:]
            return found[:d], multipliers

        return both

    def _by_rows(self, ridge: Array, bare: Flags) -> Solve:
        """Eliminate the coordinates that have a ridge."""
        block, root, k = self._scaled(self._block), self._root, int(bare.sum())
        inverse = np.where(bare, 0.0, 1 / ridge)
        kernel = block.kernel(inverse[:-1]) + inverse[-1] * np.outer(block.one, block.one)
        kernel *= np.outer(root, root)
        kernel.flat[:: len(root) + 1] += np.where(self._held, self._damping, self._sign)
        rows = block.columns(bare[:-1].nonzero()[0]).design()[:, :k] * root[:, None]
        solve = _dense_solver(self._damping * np.eye(k), rows, kernel)

        def both(c: Array, t: Array, softly: bool) -> tuple[Array, Array]:
            found = solve(np.append(c[bare], t - root * block.scores(inverse * c)))
            theta = inverse * (c - block.combine(root * found[k:]))
            theta[bare] = found[:k]
            return theta, found[k:]

        return both

    def _by_sparse(self, ridge: Array, _: Flags) -> Solve:
        """Eliminate in whatever order keeps the factors sparse."""
        block, d, n = self._scaled(self._block), len(ridge), len(self._block)
        one = np.asarray(block.one)
        entries, ones = block.sparse().tocoo(), np.flatnonzero(one)
        i, j = np.append(entries.row, ones), np.append(entries.col, np.full(len(ones), d - 1))
        values, own = np.append(entries.data, one[ones]) * self._root[i], np.arange(d + n)
        # In this order each row's entries are sorted as they stand.
        both_ways = [np.r_[own[:d], a, b, own[d:]] for a, b in ((j, i + d), (i + d, j))]
        softness = np.where(self._held, self._damping, self._sign)
        values = np.r_[ridge + self._damping, values, values, -softness]
        matrix = sparse.coo_array((values, both_ways))
        matrix.eliminate_zeros()  # Rows without curvature would be filled in, but not ordered.
        factors = factor(matrix, 0.01, is_damped=self._damping >= _STABLE)

        def both(c: Array, t: Array, softly: bool) -> tuple[Array, Array]:
            found = factors.solve(np.append(c, t))
            return found[: len(c)], found[len(c) :]

        return both
