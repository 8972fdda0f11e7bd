"""Affine functions of a program's variables, with one value per row.

A factor on the rows is kept beside the matrix, and not multiplied in. So the user's data reaches
the problem as it was given, and two multiples of one expression are seen to be such.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Array, PerRow
from pusolve.rows import Indices
from pusolve.rows.matrices import (
    are_equal,
    as_operand,
    is_zero,
    lone_entries,
    product,
    row_counts,
    stack_rows,
)

ROUNDING = 8 * 2.0**-53  # Numbers that differ by this share are one number, computed in two ways.
Values = Mapping[int, Array]  # The entries of each variable in Fortran order, by its id.


def close(a: PerRow, b: PerRow, size: PerRow | None = None) -> Any:
    """Whether two numbers differ by rounding only, in arithmetic on numbers of this size."""
    return np.abs(a - b) <= ROUNDING * (np.maximum(np.abs(a), np.abs(b)) if size is None else size)


def shared(values: Array) -> float | None:
    """Return the value that all entries have up to rounding, if there is one."""
    return float(values[0]) if close(values.min(), values.max()) else None


def ratio(a: Array, b: Array) -> Array:
    """Return a/b, and 1 where b is zero."""
    return np.divide(a, b, out=np.ones(len(a)), where=b != 0)


def largest_entry(values: Values) -> float:
    return float(max(np.abs(each).max(initial=0) for each in values.values()))


def at_largest(values: Values) -> Values:
    """Return values in which each entry is as large as the largest of its variable."""
    return {key: np.full(len(each), np.abs(each).max(initial=0)) for key, each in values.items()}


def _are_close(a: Any, b: Any) -> bool:
    """Whether two matrices, dense or sparse, differ by the rounding of a's entries only."""
    return bool((abs(a - b) - ROUNDING * abs(a)).max() <= 0)


def _most_terms(left: Any, right: Any) -> int:
    return int(min(row_counts(each).max(initial=0) for each in (left, right.T)))


def _cancelled(total: Any, size: Any) -> Any:
    """Make zero what is only rounding, as an intercept is in the gap between two mean scores.

    A dense column is also judged as a whole: a computed projection has rounding for its zeros.
    """
    if isinstance(left := abs(total), np.ndarray):
        shares = ratio(np.ones(len(left)), size.sum(axis=1))
        left[:, shares @ left < ROUNDING * (shares @ size)] = 0
    return as_operand(total * (left > ROUNDING * size))


def row_multiples(a: Any, b: Any) -> Array | None:
    """Return the factor that makes each row of b the row of a up to rounding, if there is one."""
    if a.shape != b.shape or type(a) is not type(b):
        return None
    if are_equal(a, b):
        return np.ones(a.shape[0])
    largest = np.arange(a.shape[0]), abs(b).argmax(axis=1)
    factors = ratio(a[largest], b[largest])
    return factors if _are_close(a, scale_rows(b, factors)) else None


def selection(ids: Indices, width: int, kept: Any = None) -> Any:
    """Return the matrix whose rows add up these entries, or None if it is the identity.

    A row that is not ``kept`` is empty.
    """
    kept = np.ones(len(ids), bool) if kept is None else kept
    if (
        len(ids) == ids.size == width
        and kept.all()
        and np.array_equal(ids.ravel(), np.arange(width))
    ):
        return None
    ends = np.append(0, np.cumsum(kept)) * (ids.size // max(len(ids), 1))
    return sparse.csr_array((np.ones(ends[-1]), ids[kept].ravel(), ends), (len(ids), width))


class Block(NamedTuple):
    """A matrix whose rows are still to be multiplied by ``scale``.

    ``noise`` is about how many times ``ROUNDING`` the products that made it have left in it.
    """

    scale: Array
    matrix: Any
    noise: float = 0.0

    def multiplied(self) -> Any:
        return scale_rows(self.matrix, self.scale)

    def pull(self, weight: Array) -> Array:
        """Return the gradient of the weighted sum of the rows."""
        return self.matrix.T @ (self.scale * weight)

    def entries(self) -> tuple[Indices, Array] | None:
        """Return each row's only column and its value, or None if a row has several."""
        found = lone_entries(self.matrix)
        return None if found is None else (found[0], self.scale * found[1])

    def plus(self, other: "Block") -> "Block":
        if are_equal(self.matrix, other.matrix):
            return self._replace(
                scale=(self.scale + other.scale) * ~close(self.scale, -other.scale)
            )
        a, b, noise = self.multiplied(), other.multiplied(), max(self.noise, other.noise)
        total = _cancelled(a + b, (1 + noise) / 2 * (abs(a) + abs(b)))
        return Block(np.ones(len(self.scale)), total, noise)

    def mapped(self, matrix: Any) -> "Block":
        """Return matrix @ self."""
        factor = self.scale[0] if np.all(self.scale == self.scale[0]) else None
        inner = self.multiplied() if factor is None else self.matrix
        result, noise = matrix if is_identity(inner) else product(matrix, inner), self.noise
        if result is not matrix and (n_terms := _most_terms(matrix, inner)) > 1:
            noise = math.hypot(noise, n_terms**0.5)
            result = _cancelled(result, noise * product(abs(matrix), abs(inner)))
        return Block(np.full(matrix.shape[0], 1.0 if factor is None else factor), result, noise)

    def multiple_of(self, other: "Block") -> float | None:
        """Return the number that makes this of another block, if there is one."""
        if are_equal(self.matrix, other.matrix):
            a, b = self.scale[:, None], other.scale[:, None]
        else:
            a, b = self.multiplied(), other.multiplied()
        largest = np.unravel_index(abs(b).argmax(), b.shape)
        factor = float(a[largest] / b[largest]) if b[largest] else 0.0
        return factor if _are_close(a, factor * b) else None


def is_identity(matrix: Any) -> bool:
    found = lone_entries(matrix) if matrix.shape[0] == matrix.shape[1] else None
    return found is not None and bool(
        np.all((found[0] == np.arange(len(found[0]))) & (found[1] == 1))
    )


@dataclass(frozen=True)
class Affine:
    """The sum of a block times each variable, and of the offset ``scale``·``vector``.

    ``blur`` is about the rounding of the sums that made the offsets, which may be all that is left.
    """

    blocks: dict[int, Block]
    scale: Array
    vector: Array
    blur: PerRow = 0.0

    @classmethod
    def constant(cls, values: Array) -> "Affine":
        return cls({}, np.ones(len(values)), values)

    @classmethod
    def variable(cls, key: int, size: int, ids: Indices | None = None) -> "Affine":
        """Return a variable's entries, or some of them."""
        ones = np.ones(n := size if ids is None else len(ids))
        parts = ones, np.arange(n) if ids is None else ids, np.arange(n + 1)
        matrix = np.ones((n, 1)) if size == 1 else sparse.csr_array(parts, (n, size))
        return cls({key: Block(ones, matrix)}, ones, np.zeros(n))

    @classmethod
    def stack(cls, parts: Sequence["Affine"]) -> "Affine":
        """Return the rows of all parts, in order."""
        if len(parts) == 1:
            return parts[0]
        widths = {key: b.matrix.shape[1] for part in parts for key, b in part.blocks.items()}
        blocks = {}
        for key, width in widths.items():
            own = [part.blocks[key].matrix for part in parts if key in part.blocks]
            n_dense = sum(len(matrix) for matrix in own if isinstance(matrix, np.ndarray))
            is_dense = width == 1 or 2 * n_dense >= sum(map(len, parts))
            zeros = np.zeros if is_dense else sparse.csr_array
            found = [
                part.blocks.get(key) or Block(part.scale, zeros((len(part), width)))
                for part in parts
            ]
            scales, matrices, noises = zip(*found, strict=True)
            blocks[key] = Block(np.concatenate(scales), stack_rows(matrices), max(noises))
        scale = np.concatenate([part.scale for part in parts])
        blur = np.concatenate([np.broadcast_to(part.blur, len(part)) for part in parts])
        return cls(blocks, scale, np.concatenate([part.vector for part in parts]), blur)

    def __len__(self) -> int:
        return len(self.vector)

    @property
    def offset(self) -> Array:
        return self.scale * self.vector

    def with_offset(self, offset: Array) -> "Affine":
        return Affine(self.blocks, np.ones(len(self)), offset)

    def without(self, key: int) -> "Affine":
        blocks = {other: block for other, block in self.blocks.items() if other != key}
        return replace(self, blocks=blocks)

    def pruned(self) -> "Affine":
        """Return the same function without its blocks of zeros."""
        blocks = {k: b for k, b in self.blocks.items() if b.scale.any() and not is_zero(b.matrix)}
        return replace(self, blocks=blocks)

    def is_level(self) -> bool:
        """Whether all rows are one multiple of single entries, and there are several."""
        entries = [block.entries() for block in self.blocks.values()]
        parts = [self.offset, *(part for found in entries for part in found or ())]
        return len(self) > 1 and all(entries) and not any(map(np.ptp, parts))

    def times(self, factor: PerRow) -> "Affine":
        blocks = {key: Block(factor * scale, *rest) for key, (scale, *rest) in self.blocks.items()}
        return Affine(blocks, factor * self.scale, self.vector, np.abs(factor) * self.blur)

    def __neg__(self) -> "Affine":
        return self.times(-1.0)

    def __add__(self, other: "Affine") -> "Affine":
        blocks = dict(self.blocks)
        for key, block in other.blocks.items():
            blocks[key] = blocks[key].plus(block) if key in blocks else block
        blur = self.blur + other.blur
        if self.vector.any() and other.vector.any():
            a, b = self.offset, other.offset
            return Affine(blocks, np.ones(len(a)), a + b, blur + ROUNDING * np.fmax(abs(a), abs(b)))
        shifted = self if self.vector.any() else other
        return Affine(blocks, shifted.scale, shifted.vector, blur)

    def take(self, ids: Indices) -> "Affine":
        """Return some rows."""
        if np.array_equal(ids, np.arange(len(self))):
            return self
        blocks = {key: Block(s[ids], M[ids], noise) for key, (s, M, noise) in self.blocks.items()}
        blur = np.broadcast_to(self.blur, len(self))[ids]
        return Affine(blocks, self.scale[ids], self.vector[ids], blur)

    def mapped(self, matrix: Any) -> "Affine":
        """Return matrix @ self."""
        found = lone_entries(matrix)
        if found is not None and 2 * np.count_nonzero(found[1]) >= matrix.shape[0]:
            return self.take(found[0]).times(found[1])
        blocks = {key: block.mapped(matrix) for key, block in self.blocks.items()}
        if not self.vector.any():
            return Affine(blocks, np.ones(matrix.shape[0]), np.zeros(matrix.shape[0]))
        # The old blur keeps its signs: their sizes alone would grow without end in a recursion.
        size = np.sqrt(row_counts(matrix)) * (abs(matrix) @ abs(self.offset))
        blur = ROUNDING * size + abs(matrix @ np.broadcast_to(self.blur, len(self)))
        return Affine(blocks, np.ones(len(blur)), matrix @ self.offset, blur)

    def summed(self, size: int) -> "Affine":
        """Return so many rows, of which each adds up equally many of these in turn."""
        sums = selection(np.arange(len(self)).reshape(size, -1), len(self))
        return self if sums is None else self.mapped(sums)

    def heading(self, others: "Affine") -> "Affine":
        """Return each of these rows, followed by its equal share of the others."""
        n, ids = len(self), np.arange(len(self) + len(others))
        return Affine.stack([self, others]).take(np.c_[ids[:n], ids[n:].reshape(n, -1)].ravel())

    def multiple_of(self, other: "Affine") -> float | None:
        """Return the number that makes this of another function, but for the offsets."""
        if not self.blocks or self.blocks is other.blocks:
            return float(bool(self.blocks))
        if self.blocks.keys() != other.blocks.keys():
            return None
        factors = [block.multiple_of(other.blocks[key]) for key, block in self.blocks.items()]
        return None if None in factors else shared(np.array(factors))

    def at(self, values: Values) -> Array:
        parts = (scale * (M @ values[key]) for key, (scale, M, _) in self.blocks.items())
        return reduce(np.add, parts, self.offset)

    def reach(self, values: Values) -> Array:
        """Return the sum of the sizes of the numbers that each row adds up."""
        parts = (abs(s) * (abs(M) @ abs(values[key])) for key, (s, M, _) in self.blocks.items())
        return reduce(np.add, parts, np.abs(self.offset))

    def lengths(self) -> Array:
        """Return the sum of the sizes of each row's factors."""
        parts = (abs(scale) * abs(M).sum(axis=1) for scale, M, _ in self.blocks.values())
        return reduce(np.add, parts, np.zeros(len(self)))
