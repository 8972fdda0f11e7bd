"""A block of rows in float64, unless it is made ``single``, and the products that solvers need.

The model θ = (w, b) is one vector of length d + 1. The column of ones is never stored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pusolve.linalg import threads
from pusolve.linalg.sparse import factoring_flops
from pusolve.losses import Array, Bend, PerRow

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

_CACHE_ENTRIES = 2**18  # 2 MB: a second product over the same rows finds them in cache.
_WIDE = 1000  # With more columns, it pays to look for those that no model uses.
_UNPACKED = 5 * 10**5  # Some BLAS multiply so small a product in place, in half the time.
_LONG_ROW = 48  # From this length on, a call for each row costs less than waiting for memory.
_DENSE_IS_FASTER = 0.04  # Above this density BLAS beats a sparse matrix product.


def rows_per_block(n_features: int, *, gram: bool = False, n_rows: int = 0) -> int:
    """How many dense rows to handle at once; a Gram needs enough to amortise its d² output.

    Very large data takes larger blocks, which its threads contend less for the GIL over.
    """
    n_features = max(n_features, 1)
    wide = min(max(4 * _CACHE_ENTRIES // n_features, 16), 64)
    floor = min(max(4 * n_features, 512), 4096) if gram else wide
    entries = min(max(_CACHE_ENTRIES, n_rows * n_features // 48), 2 * _CACHE_ENTRIES)
    return min(max(entries // n_features, floor), 2**14) // 16 * 16


def pick(values: PerRow, index: Any) -> PerRow:
    """Select rows of a per-row quantity."""
    return values[index] if isinstance(values, np.ndarray) else values


def _gram(X: Array, last: Array) -> Array:
    """Return the Gram matrix of dense columns and one more."""
    d = X.shape[1]
    out = np.empty((d + 1, d + 1))
    out[:d, :d], out[d, d] = X.T @ X, last @ last
    out[d, :d] = out[:d, d] = np.dot(last, X)
    return out


def _compressed(X: Any) -> tuple[Array, Any, Any]:
    """Return read-only views, so that one compilation serves. Unsigned indices need no checks."""
    indices = (each.view(f"u{each.itemsize}") for each in (X.indices, X.indptr))
    data, positions, starts = (np.ascontiguousarray(each).view() for each in (X.data, *indices))
    data.flags.writeable = positions.flags.writeable = starts.flags.writeable = False
    return data, positions, starts


@dataclass(frozen=True)
class Block:
    """Consecutive rows, dense or CSR, with their weights, labels and offsets.

    The first is row ``start``. ``one`` is each row's entry for the intercept, so a = (x, one).
    """

    X: Any
    weight: PerRow
    y: PerRow
    start: int = 0
    offset: PerRow = 0.0
    one: PerRow = 1.0

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def is_implicit(self) -> bool:
        """Whether these are rows for several outputs, which are dear to write out."""
        return hasattr(type(self.X), "sandwich")

    @property
    def n_entries(self) -> int:
        return self.X.nnz if self.is_sparse else self.X.size

    @property
    def cheap_order(self) -> int:
        """The most rows whose kernel is quicker to factor than to run conjugate gradients on."""
        return 60 if self.is_sparse else 400

    @property
    def share_worth_copying(self) -> float:
        """The largest share of the rows that is quicker to copy out than to multiply by zeros."""
        return 0.65 if self.is_sparse else 0.5

    @property
    def rows_worth_a_gram(self) -> float:
        """The fewest rows whose Gram matrix is formed at full speed, without waiting for more."""
        return np.inf if self.is_sparse else min(4 * self.n_features, 2048)

    @cached_property
    def sparse_flops(self) -> float:
        """Estimate the work of a sparse factorisation of these rows' Newton system."""
        few = sparse.issparse(self.X) and 8 * self.X.nnz <= len(self) * self.n_features
        return factoring_flops(self.X) if few and self.X.nnz else np.inf

    @cached_property
    def _transposed(self) -> Any:
        return self.X.T  # Cached because SciPy validates the matrix on every transposition.

    @cached_property
    def _squares(self) -> Any:
        X = self.X
        return sparse.csc_array((X.data**2, X.indices, X.indptr), X.shape[::-1])

    def _runs(self, count: int) -> tuple[Array, Array] | None:
        """Split dense rows into equal runs for a product with so many models, and a rest."""
        n, d = self.X.shape
        size = _UNPACKED // max(count * d, 1) // 16 * 16
        if not (n >= size >= 64 and self.X.flags.c_contiguous and threads.multiplies_in_place()):
            return None
        return self.X[: n - n % size].reshape(-1, size, d), self.X[n - n % size :]

    def scores(self, theta: Array) -> Array:
        """Return f = Xw + b. Given a row of θ for each of many models, return a row for each."""
        if theta.ndim == 2:
            if self.n_features > _WIDE and not self.is_sparse:
                used = np.append(theta[:, :-1].any(axis=0), True).nonzero()[0]
                if 8 * len(used) < self.n_features:
                    return self.columns(used[:-1]).scores(theta[:, used])
            W = theta[:, :-1].astype(self.X.dtype) if not self.is_sparse else theta[:, :-1]
            if self.is_sparse:
                many = np.ascontiguousarray((self.X @ np.ascontiguousarray(W.T)).T)
            elif runs := self._runs(len(W)):
                many, split = np.empty((len(W), len(self)), W.dtype), len(self) - len(runs[1])
                many[:, :split] = (runs[0] @ np.ascontiguousarray(W.T)).reshape(split, len(W)).T
                many[:, split:] = W @ runs[1].T
            else:
                many = W @ self.X.T
            many += theta[:, -1:].astype(many.dtype) * self.one
            return many
        X, w = self.X, theta[:-1]
        if self.is_sparse or not X.flags.forc:
            scores = X @ w
        elif X.flags.c_contiguous and len(w) >= _LONG_ROW and 2 * X.size >= _CACHE_ENTRIES:
            scores = np.vecdot(X, w)  # Unlike BLAS it reads in order, which memory serves best.
        else:
            scores = np.dot(X, w)
        scores += theta[-1] * self.one
        return scores

    def signed(self, values: Array) -> Array:
        """Return −y·values, which maps a change in f to one in z, a slope in z to one in f."""
        y = self.y
        return values if not isinstance(y, np.ndarray) and y == -1 else -y * values

    def arguments(self, scores: Array) -> Array:
        """Return z = −y·(f + offset)."""
        shifted = isinstance(self.offset, np.ndarray) or self.offset
        return self.signed(scores + self.offset if shifted else scores)

    def z(self, theta: Array) -> Array:
        """Return the argument of each row's shape under the model θ."""
        return self.arguments(self.scores(theta))

    def pull(self, v: Array) -> Array:
        """Return Xᵀv."""
        if not self.is_sparse and self.X.flags.forc:
            return np.dot(v, self.X)  # Unlike ``@``, this frees the GIL for a short result too.
        return self._transposed @ v

    def combine(self, v: Array) -> Array:
        """Return Σ vᵢ·aᵢ, for one v or for each row of many."""
        if v.ndim == 2:
            if self.is_sparse:
                pulls = (self._transposed @ v.T).T
            elif runs := self._runs(len(v)):
                V, split = v.astype(self.X.dtype, copy=False), len(self) - len(runs[1])
                stacked = np.ascontiguousarray(V[:, :split].T).reshape(*runs[0].shape[:2], len(v))
                pulls = V[:, split:] @ runs[1] + (runs[0].mT @ stacked).sum(axis=0).T
            else:
                pulls = v.astype(self.X.dtype, copy=False) @ self.X
            ones = v @ self.one if np.ndim(self.one) else self.one * v.sum(axis=1)
            return np.concatenate([pulls, ones[:, None]], axis=1)
        out = np.empty(self.X.shape[1] + 1)
        out[:-1] = self.pull(v)
        one = self.one
        out[-1] = one @ v if isinstance(one, np.ndarray) else one * np.add.reduce(v)
        return out

    def moment(self, v: PerRow) -> Array:
        """Return Σ weightᵢ·vᵢ·aᵢ."""
        weighted = self.weight * v
        if not isinstance(weighted, np.ndarray):
            weighted = np.full(len(self), weighted)
        return self.combine(weighted)

    def total(self, v: PerRow) -> float:
        """Return Σ weightᵢ·vᵢ."""
        if isinstance(self.weight, np.ndarray):
            if not isinstance(v, np.ndarray):
                return float(self.weight.sum() * v)
            total = float(self.weight @ v)
            # An infinite value counts for nothing in a row of weight zero.
            return total if total == total else float(self.weight @ np.where(self.weight, v, 0))
        return self.weight * float(np.add.reduce(v) if isinstance(v, np.ndarray) else v * len(self))

    def squares(self, v: PerRow) -> float:
        """Return Σ (weightᵢ·vᵢ)²."""
        if not isinstance(self.weight, np.ndarray):
            return self.weight**2 * float(v @ v if isinstance(v, np.ndarray) else v * v * len(self))
        weighted = self.weight * v
        return float(weighted @ weighted)

    def gram(self, diagonal: PerRow) -> Array:
        """Return Σ diagonalᵢ·aᵢaᵢᵀ for a non-negative diagonal."""
        n, d = self.X.shape
        if self.is_implicit:  # They have no ``one``.
            return self.hessian(Bend(diagonal))
        out = np.zeros((d + 1, d + 1))
        if self.is_sparse and n * d > _CACHE_ENTRIES:
            # Dense data stacked on differences is best as two products, one of each kind.
            full = np.diff(self.X.indptr) > d / 2
            if 0 < np.count_nonzero(full) < n / 2:
                kinds = full.nonzero()[0], (~full).nonzero()[0]
                return sum(self.take(rows).gram(pick(diagonal, rows)) for rows in kinds)  # type: ignore[return-value]
            # So is dense data beside indicators.
            is_rare = np.append(self.column_counts(n) < _DENSE_IS_FASTER * n, False)
            rare, common = is_rare.nonzero()[0], (~is_rare).nonzero()[0]
            if len(rare) > len(common) > 8:
                out[np.ix_(common, common)] = self.columns(common[:-1]).gram(diagonal)
                out[rare] = edge = self.gram_rows(diagonal, rare)
                out[:, rare] = edge.T
                return out
        if self.is_sparse and self.X.nnz < _DENSE_IS_FASTER * n * d:
            scaled = sparse.diags_array(np.broadcast_to(diagonal, n)) @ self.X
            out[:d, :d] = (self._transposed @ scaled).toarray()
        elif isinstance(diagonal, np.ndarray):
            root = np.sqrt(diagonal).astype(self.X.dtype, copy=False)
            last = root * self.one
            for rows, X in self.dense_pieces():
                out += _gram(X * root[rows, None], last[rows])
            return out
        else:
            for _, X in self.dense_pieces():
                out[:d, :d] += diagonal * (X.T @ X)
        if np.any(self.one):
            out[d] = out[:, d] = self.combine(np.full(n, diagonal) * self.one)
        return out

    def mixed(self, mixture: Any) -> "Block":
        """Return the rows whose z are these sparse combinations of the changes in z here."""
        if isinstance(self.y, np.ndarray) or self.y != -1:
            mixture = mixture @ sparse.diags_array(self.signed(np.ones(len(self))))
        one = mixture @ np.broadcast_to(self.one, len(self)) if np.any(self.one) else 0.0
        return Block(mixture @ self.X, 1.0, -1.0, one=one)

    def hessian(self, bend: Bend) -> Array:
        """Return the Hessian in θ of a function whose Hessian in z is ``bend``."""
        if self.is_implicit:
            middle = sparse.diags_array(bend.diagonal + np.zeros(len(self)))
            if bend.terms:
                mixture, weights = bend.coupling()
                middle = middle + mixture.T @ (sparse.diags_array(weights) @ mixture)
            return np.pad(self.X.sandwich(middle), (0, 1))
        total = self.gram(bend.diagonal)
        if bend.terms:
            mixture, weights = bend.coupling()
            for side in {1, -1} & set(np.sign(weights)):
                total += side * self.mixed(mixture).gram(np.maximum(side * weights, 0))
        return total

    def moments(self) -> Array:
        """Return the weighted Gram matrix of the rows aᵢ, with the offset as one more column."""
        offset = self.offset + np.zeros(len(self))
        out = np.empty((self.n_features + 2,) * 2)
        out[:-1, :-1], out[-1, -1] = self.gram(self.weight), self.total(offset * offset)
        out[-1, :-1] = out[:-1, -1] = self.moment(offset)
        return out

    def gram_of(self, index: Indices, diagonal: Array) -> Array:
        """Return ``gram`` of some dense rows, which are copied only once."""
        root, scaled = np.sqrt(diagonal), self.X[index]
        scaled *= root[:, None]
        return _gram(scaled, root * pick(self.one, index))

    def gram_rows(self, diagonal: PerRow, index: Indices) -> Array:
        """Return the rows of ``gram`` that belong to these sorted columns."""
        out = np.zeros((len(index), self.n_features + 1))
        if self.is_sparse:
            scaled = self.X[:, index].T @ sparse.diags_array(diagonal + np.zeros(len(self)))
            out[:, :-1], out[:, -1] = (
                (scaled @ self.X).toarray(),
                scaled @ (self.one + np.zeros(len(self))),
            )
            return out
        for rows, X in self.dense_pieces():
            scaled = X[:, index].T * pick(diagonal, rows)
            out[:, :-1] += scaled @ X
            out[:, -1] += np.add.reduce(scaled * pick(self.one, rows), axis=1)
        return out

    def compressed_rows(self) -> tuple[Array, Any, Any]:
        """Return the entries, their columns and where each row starts, for a compiled loop."""
        return _compressed(self.X if self.is_sparse else sparse.csr_array(self.X))

    @cached_property
    def compressed_columns(self) -> tuple[Array, Any, Any]:
        """The entries, their rows (None if that is all) and where each column starts."""
        if self.is_sparse:
            return _compressed(sparse.csc_array(self.X))
        return self.X.ravel(order="F"), None, len(self) * np.arange(self.n_features + 1)

    def bands(self, diagonal: Array, most: int) -> Array:
        """Return the lower bands of a likeness of Xᵀ·diag(diagonal)·X, in LAPACK's layout.

        A sparse row enters whole if its columns are at most ``most`` apart, as a difference's
        are. Every other row adds to the diagonal alone.
        """
        bands, X = [self.column_squares(diagonal)], self.X
        if sparse.issparse(X) and len(rows := np.diff(X.indptr).nonzero()[0]):
            low, high = (
                end.reduceat(X.indices, X.indptr[rows]) for end in (np.minimum, np.maximum)
            )
            rows, width = rows[high - low <= most], (high - low)[high - low <= most].max(initial=0)
            gram = X[rows].T @ (sparse.diags_array(diagonal[rows]) @ X[rows]) if width else None
            bands += [
                np.pad(gram.diagonal(k), (0, k)) for k in range(1, width + 1) if gram is not None
            ]
        return np.array(bands)

    def kernel(self, scale: PerRow = 1.0) -> Array:
        """Return X·diag(scale)·Xᵀ."""
        if isinstance(scale, np.ndarray):
            return self.scaled(np.sqrt(scale)).kernel()
        if not self.is_sparse:
            with threads.released(len(self)):
                return scale * (self.X @ self.X.T)
        # A few columns are in most rows, as common words are. They are cheaper as a dense product.
        columns = self.X.tocsc()
        common = np.diff(columns.indptr) > max(_DENSE_IS_FASTER * len(self), 8)
        head, tail = columns[:, common].toarray(), columns[:, ~common]
        kernel = head @ head.T
        kernel += (tail @ tail.T).toarray()
        return scale * kernel

    def scaled(self, factors: Array) -> "Block":
        """Return the rows with each column times its factor."""
        X = self.X
        if not self.is_sparse:
            return replace(self, X=X * factors)
        parts = X.data * factors[X.indices], X.indices, X.indptr
        return replace(self, X=sparse.csr_array(parts, X.shape))

    def with_ones(self) -> "Block":
        """Return the rows with a column of ones added."""
        parts = [self.X, np.ones((len(self), 1))]
        return replace(self, X=sparse.hstack(parts, "csr") if self.is_sparse else np.hstack(parts))

    @cached_property
    def single(self) -> "Block":
        """Dense rows in single precision, whose products with many models are quicker."""
        own: Any = {name: np.float32(getattr(self, name)) for name in ("X", "weight", "y")}
        return replace(self, **own)

    def magnitudes(self) -> "Block":
        """Return the rows with the absolute value of every entry."""
        return replace(self, X=abs(self.X))

    def extent(self) -> Array:
        """Return the largest absolute entry of each column of the rows aᵢ."""
        if self.is_sparse:
            largest = np.zeros(self.n_features)
            np.maximum.at(largest, self.X.indices, np.abs(self.X.data))
        else:
            largest = np.maximum(self.X.max(axis=0), -self.X.min(axis=0))
        return np.append(largest, np.max(self.one))

    def columns(self, index: Indices) -> "Block":
        """Return the rows on these sorted columns."""
        if len(index) == self.n_features:
            return self
        # ``take`` is the quicker, but would first copy all of a matrix that is not in C order.
        by_rows = not self.is_sparse and self.X.flags.c_contiguous
        return replace(self, X=self.X.take(index, axis=1) if by_rows else self.X[:, index])

    def column_squares(self, diagonal: Array) -> Array:
        """Return the diagonal of Xᵀ·diag(diagonal)·X, for one diagonal or each row of many."""
        if self.is_implicit:
            return self.X.column_squares(diagonal)
        if self.is_sparse:
            return (self._squares @ diagonal.T).T
        return sum(
            (diagonal[..., rows] @ (X * X) for rows, X in self.dense_pieces()),
            np.zeros(self.n_features),
        )

    def column_counts(self, enough: int) -> Any:
        """Return how many entries each column has. A count may stop once it is ``enough``."""
        if self.is_sparse:
            return np.bincount(self.X.indices, minlength=self.n_features)
        counts = np.count_nonzero(self.X[:enough], axis=0)
        return counts if counts.min(initial=enough) == enough else np.count_nonzero(self.X, axis=0)

    def row_squares(self) -> Array:
        """Return the diagonal of XXᵀ."""
        if self.is_sparse:
            return np.ones(self.n_features) @ self._squares
        return np.einsum("ij,ij->i", self.X, self.X)

    def dense_pieces(self) -> Iterator[tuple[slice, Array]]:
        """Yield the rows as small dense arrays, so that no temporary is as large as the block."""
        step = rows_per_block(self.n_features, gram=True)
        for first in range(0, len(self), step):
            rows = slice(first, first + step)
            yield rows, self.X[rows].toarray() if self.is_sparse else self.X[rows]

    def dense(self) -> Array:
        """Return all rows as one dense array."""
        return self.X.toarray() if self.is_sparse else self.X

    def sparse(self) -> Any:
        """Return all rows as one CSR matrix."""
        return self.X.tocsr() if self.is_sparse else sparse.csr_array(self.X, dtype=np.float64)

    def design(self) -> Array:
        """Return the rows aᵢ as one dense array."""
        return np.column_stack([self.dense(), np.broadcast_to(self.one, len(self))])

    def sparse_design(self) -> Any:
        """Return the rows aᵢ as one CSR matrix."""
        return sparse.hstack([self.sparse(), np.broadcast_to(self.one, len(self))[:, None]], "csr")

    def pieces(self) -> Iterator[tuple[slice, "Block"]]:
        """Yield the rows in runs that are small enough to be made dense."""
        step = rows_per_block(self.n_features, gram=True)
        for first in range(0, len(self), step):
            yield slice(first, first + step), self.take(slice(first, first + step))

    def take(self, index: Indices | slice) -> "Block":
        """Return some rows."""
        weight, y, offset, one = (pick(v, index) for v in self._vectors)
        return Block(self.X[index], weight, y, 0, offset, one)

    @property
    def _vectors(self) -> tuple[PerRow, ...]:
        return self.weight, self.y, self.offset, self.one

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
        return columns, replace(self, X=sparse.csr_array(parts, (len(self), len(columns))))

    def locate(self, ids: Indices) -> tuple[slice, Indices]:
        """Find the sorted row numbers ``ids`` that fall here: their slice, and their positions."""
        first, last = ids.searchsorted((self.start, self.start + len(self)))
        return slice(first, last), ids[first:last] - self.start

    @staticmethod
    def stack(blocks: Sequence["Block"]) -> "Block":
        """Join blocks, top to bottom."""
        if len(blocks) == 1:
            return replace(blocks[0], start=0) if blocks[0].start else blocks[0]

        def join(values: Sequence[PerRow]) -> PerRow:
            if not any(isinstance(v, np.ndarray) for v in values) and len(set(values)) == 1:
                return values[0]
            pairs = zip(values, blocks, strict=True)
            return np.concatenate([np.broadcast_to(v, len(block)) for v, block in pairs])

        size = sum(map(len, blocks)) * blocks[0].n_features
        if 2 * sum(block.n_entries for block in blocks if not block.is_sparse) < size:
            X = sparse.vstack([block.sparse() for block in blocks], format="csr")
        else:
            X = np.concatenate([block.dense() for block in blocks])
        weight, y, offset, one = map(join, zip(*(b._vectors for b in blocks), strict=True))
        return Block(X, weight, y, 0, offset, one)

    @staticmethod
    def identity(columns: Indices, n_features: int, weight: PerRow, offset: PerRow) -> "Block":
        """Return the rows whose z are these coefficients plus ``offset``."""
        n = len(columns)
        X = sparse.csr_array((np.ones(n), columns, np.arange(n + 1)), (n, n_features))
        return Block(X, weight, -1.0, 0, offset, 0.0)
