"""A block of rows in float64, and the few matrix products that solvers need from it.

The model θ = (w, b) is one vector of length d + 1. The column of ones is never stored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pusolve.losses import Array
from pusolve.rows import threads

Indices = NDArray[np.intp]
# A quantity with one value a row, or a float where all rows share it.
PerRow = Array | float

_CACHE_ENTRIES = 2**18  # 2 MB: a second product over the same rows finds them in cache.
_DENSE_IS_FASTER = 0.04  # Above this density BLAS beats a sparse matrix product.


def rows_per_block(n_features: int, *, gram: bool = False, n_rows: int = 0) -> int:
    """How many dense rows to handle at once; a Gram needs enough to amortise its d² output.

    Very large data takes larger blocks, which its threads contend less for the GIL over.
    """
    floor = min(max(4 * n_features, 512), 4096) if gram else 16
    entries = min(max(_CACHE_ENTRIES, n_rows * n_features // 48), 2 * _CACHE_ENTRIES)
    return min(max(entries // n_features, floor), 2**14)


def pick(values: PerRow, index: Any) -> PerRow:
    """Select rows of a per-row quantity."""
    return values[index] if isinstance(values, np.ndarray) else values


@dataclass(frozen=True)
class Block:
    """Consecutive rows, dense or CSR, with their weights and labels; the first is row ``start``."""

    X: Any
    weight: PerRow
    y: PerRow
    start: int = 0

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @cached_property
    def _transposed(self) -> Any:
        return self.X.T  # Cached because SciPy validates the matrix on every transposition.

    @cached_property
    def _squares(self) -> Any:
        X = self.X
        return sparse.csc_array((X.data**2, X.indices, X.indptr), X.shape[::-1])

    def scores(self, theta: Array) -> Array:
        """Return f = Xw + b."""
        plain = not self.is_sparse and self.X.flags.forc
        scores = np.dot(self.X, theta[:-1]) if plain else self.X @ theta[:-1]
        scores += theta[-1]
        return scores

    def pull(self, v: Array) -> Array:
        """Return Xᵀv."""
        if not self.is_sparse and self.X.flags.forc:
            return np.dot(v, self.X)  # Unlike ``@``, this frees the GIL for a short result too.
        return self._transposed @ v

    def combine(self, v: Array) -> Array:
        """Return Σ vᵢ·(xᵢ, 1)."""
        out = np.empty(self.X.shape[1] + 1)
        out[:-1] = self.pull(v)
        out[-1] = np.add.reduce(v)
        return out

    def moment(self, v: PerRow) -> Array:
        """Return Σ weightᵢ·vᵢ·(xᵢ, 1)."""
        weighted = self.weight * v
        if not isinstance(weighted, np.ndarray):
            weighted = np.full(len(self), weighted)
        return self.combine(weighted)

    def total(self, v: PerRow) -> float:
        """Return Σ weightᵢ·vᵢ."""
        if isinstance(self.weight, np.ndarray):
            return float(self.weight @ v if isinstance(v, np.ndarray) else self.weight.sum() * v)
        return self.weight * float(np.add.reduce(v) if isinstance(v, np.ndarray) else v * len(self))

    def gram(self, diagonal: PerRow) -> Array:
        """Return Σ diagonalᵢ·(xᵢ, 1)(xᵢ, 1)ᵀ for a non-negative diagonal."""
        n, d = self.X.shape
        out = np.zeros((d + 1, d + 1))
        if self.is_sparse and self.X.nnz < _DENSE_IS_FASTER * n * d:
            scaled = sparse.diags_array(np.broadcast_to(diagonal, n)) @ self.X
            out[:d, :d] = (self._transposed @ scaled).toarray()
        else:
            for rows, X in self.dense_pieces():
                if isinstance(diagonal, np.ndarray):
                    scaled = X * np.sqrt(diagonal[rows])[:, None]
                    out[:d, :d] += scaled.T @ scaled
                else:
                    out[:d, :d] += diagonal * (X.T @ X)
        if not isinstance(diagonal, np.ndarray):
            diagonal = np.full(n, diagonal)
        out[d] = out[:, d] = self.combine(diagonal)
        return out

    def kernel(self) -> Array:
        """Return XXᵀ."""
        if not self.is_sparse:
            with threads.released(len(self)):
                return self.X @ self.X.T
        # A few columns are in most rows, as common words are. They are cheaper as a dense product.
        columns = self.X.tocsc()
        common = np.diff(columns.indptr) > max(_DENSE_IS_FASTER * len(self), 8)
        head, tail = columns[:, common].toarray(), columns[:, ~common]
        kernel = head @ head.T
        kernel += (tail @ tail.T).toarray()
        return kernel

    def column_squares(self, diagonal: Array) -> Array:
        """Return the diagonal of Xᵀ·diag(diagonal)·X."""
        if self.is_sparse:
            return self._squares @ diagonal
        return sum(
            (diagonal[rows] @ (X * X) for rows, X in self.dense_pieces()),
            np.zeros(self.n_features),
        )

    def dense_pieces(self) -> Iterator[tuple[slice, Array]]:
        """Yield the rows as small dense arrays, so that no temporary is as large as the block."""
        step = rows_per_block(self.n_features, gram=True)
        for first in range(0, len(self), step):
            rows = slice(first, first + step)
            yield rows, self.X[rows].toarray() if self.is_sparse else self.X[rows]

    def dense(self) -> Array:
        """Return all rows as one dense array."""
        return self.X.toarray() if self.is_sparse else self.X

    def take(self, index: Indices) -> "Block":
        """Copy some rows."""
        return Block(self.X[index], pick(self.weight, index), pick(self.y, index))

    @cached_property
    def compact(self) -> "tuple[Indices, Block] | None":
        """The columns in use, and the block on those alone, if most columns are empty."""
        X = self.X
        if not self.is_sparse or not 0 < X.nnz < 4 * X.shape[1]:
            return None
        used = np.zeros(X.shape[1], dtype=bool)
        used[X.indices] = True
        columns = used.nonzero()[0]
        if 2 * len(columns) > len(used):
            return None
        renumbered = np.empty(len(used), dtype=X.indices.dtype)
        renumbered[columns] = np.arange(len(columns))
        parts = X.data, renumbered[X.indices], X.indptr
        return columns, Block(
            sparse.csr_array(parts, (len(self), len(columns))), self.weight, self.y
        )

    def locate(self, ids: Indices) -> tuple[slice, Indices]:
        """Find the sorted row numbers ``ids`` that fall here: their slice, and their positions."""
        first, last = ids.searchsorted((self.start, self.start + len(self)))
        return slice(first, last), ids[first:last] - self.start

    @staticmethod
    def stack(blocks: Sequence["Block"]) -> "Block":
        """Join blocks, top to bottom."""
        if len(blocks) == 1:
            return Block(blocks[0].X, blocks[0].weight, blocks[0].y)

        def join(values: list[PerRow]) -> PerRow:
            if not any(isinstance(v, np.ndarray) for v in values) and len(set(values)) == 1:
                return values[0]
            pairs = zip(values, blocks, strict=True)
            return np.concatenate([np.broadcast_to(v, len(block)) for v, block in pairs])

        if any(block.is_sparse for block in blocks):
            parts = [sparse.csr_array(block.X, dtype=np.float64) for block in blocks]
            X = sparse.vstack(parts, format="csr")
        else:
            X = np.concatenate([block.X for block in blocks])
        return Block(X, join([b.weight for b in blocks]), join([b.y for b in blocks]))
