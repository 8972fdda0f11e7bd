"""Which entries of the variables are the problem's coefficients, and which one its intercept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.programs.reading.affine import Affine, Values, ratio, shared
from pusolve.programs.reading.curves import Curve
from pusolve.programs.reading.model import Model
from pusolve.rows.columns import dense
from pusolve.rows.matrices import column_of, join_columns, scale_rows

Entry = tuple[int, int]  # A variable's id, and a position in it.


@dataclass(frozen=True)
class Layout:
    """The coefficients are the variables' entries in order, without the intercept.

    With ``has_one``, a last coefficient is held at 1, so that a norm can have an offset.
    """

    sizes: dict[int, int]
    intercept: Entry | None
    has_one: bool

    @classmethod
    def of(cls, model: Model, curves: list[Curve]) -> "Layout":
        bent = [curve for curve in curves if curve.function is not None and curve.z.blocks]
        found = (entry for entry in _candidates(model, bent) if _is_intercept(entry, model, bent))
        has_one = any(c.function and not c.function.is_loss and c.z.vector.any() for c in bent)
        return cls(model.sizes, next(found, None), has_one)

    @property
    def n_features(self) -> int:
        return sum(self.sizes.values()) - (self.intercept is not None) + self.has_one

    def _columns(self, key: int) -> Any:
        if self.intercept is None or self.intercept[0] != key:
            return None
        return np.delete(np.arange(self.sizes[key]), self.intercept[1])

    def matrix(self, z: Affine, scale: Array, last: Array | None = None) -> Any:
        """Return the coefficients' part of z/scale. ``last`` is the column of the one held at 1."""
        parts = []
        for key, size in self.sizes.items():
            columns, block = self._columns(key), z.blocks.get(key)
            width = size if columns is None else len(columns)
            if width and block is None:
                parts.append(sparse.csr_array((len(z), width)))
            elif width and block is not None:
                matrix = block.matrix if columns is None else block.matrix[:, columns]
                parts.append(scale_rows(matrix, ratio(block.scale, scale)))
        if self.has_one:
            parts.append(sparse.csr_array((len(z), 1) if last is None else last[:, None]))
        return compacted(join_columns(parts))

    def intercept_column(self, z: Affine) -> Array:
        return np.zeros(len(z)) if self.intercept is None else _column(z, self.intercept)

    def scale(self, z: Affine) -> Array:
        """Return each row's factor that leaves the user's matrices as they are, if one does."""
        if (column := self.intercept_column(z)).any():
            return column
        first, *others = (b.scale for key, b in z.blocks.items())
        return first if all(np.array_equal(abs(first), abs(s)) for s in others) else np.ones(len(z))

    def unpack(self, coef: Array, intercept: float) -> dict[int, Array]:
        """Return each variable's entries."""
        entries = coef if self.intercept is None else np.insert(coef, self._position, intercept)
        ends = np.cumsum(list(self.sizes.values()))
        return dict(zip(self.sizes, np.split(np.array(entries), ends), strict=False))

    def pack(self, values: Values) -> tuple[Array, float]:
        """Return the model with these entries."""
        entries = np.concatenate([*(values[key] for key in self.sizes), [1.0] * self.has_one])
        if self.intercept is None:
            return entries, 0.0
        return np.delete(entries, self._position), float(entries[self._position])

    @property
    def _position(self) -> int:
        assert self.intercept is not None
        key, position = self.intercept
        return sum(list(self.sizes.values())[: list(self.sizes).index(key)]) + position


def compacted(matrix: Any) -> Any:
    """Return a sparse matrix as an array if that is no larger."""
    is_full = sparse.issparse(matrix) and 3 * matrix.nnz >= 2 * matrix.shape[0] * matrix.shape[1]
    return dense(matrix) if is_full else matrix


def _column(z: Affine, entry: Entry) -> Array:
    if (block := z.blocks.get(entry[0])) is None:
        return np.zeros(len(z))
    return block.scale * column_of(block.matrix, entry[1])


def _candidates(model: Model, curves: list[Curve]) -> Iterator[Entry]:
    """Yield the entries that the longest curve adds to every row or takes from it."""
    if not curves or sum(model.sizes.values()) == 1:
        return
    blocks = max(curves, key=lambda curve: len(curve.z)).z.blocks
    for key in sorted(blocks, key=model.sizes.__getitem__):
        matrix = blocks[key].matrix
        ends = np.abs(dense(matrix[[0, matrix.shape[0] // 2, matrix.shape[0] - 1]]))
        yield from ((key, int(j)) for j in np.flatnonzero(np.all(ends == 1, axis=0)))


def _is_intercept(entry: Entry, model: Model, curves: list[Curve]) -> bool:
    """Whether an entry is free, is in every score of every loss, and is in no norm."""
    if any(_column(each.rows, entry).any() for each in model.conditions):
        return False
    for curve in curves:
        function, z, size = curve.function, curve.z, np.abs(_column(curve.z, entry))
        assert function is not None
        if not size.any():
            if not function.is_norm or (function.is_loss and z.vector.any()):
                return False
            continue
        whole = all(np.array_equal(size, np.abs(block.scale)) for block in z.blocks.values())
        alone = z.blocks.keys() == {entry[0]} and model.sizes[entry[0]] == 1
        is_exact = whole or (not np.ptp(size) and np.frexp(size[0])[0] == 0.5)  # To divide by.
        if alone or not function.is_loss or not is_exact:
            return False
        if function.degree is None:
            stretch = shared(size[size > 0])
            if stretch is None or function.stretch not in (None, stretch):
                return False
    return True
