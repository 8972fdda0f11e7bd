"""Which entries of the variables are the problem's coefficients, and which one its intercept."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Array
from pusolve.reading.affine import Affine, Values, ratio, shared
from pusolve.reading.curves import Curve
from pusolve.reading.functions import Power
from pusolve.reading.model import Model
from pusolve.rows.columns import dense
from pusolve.rows.matrices import column_of, join_columns

_SHORT = 256  # One row of up to so many entries is quicker dense.
Entry = tuple[int, int]  # A variable's id, and a position in it.


class Layout:
    """The coefficients are the variables' entries in the program's order, without the intercept.

    With ``has_one``, a last coefficient is held at 1, so that a norm can have an offset.
    """

    def __init__(self, model: Model, curves: list[Curve]) -> None:
        bent = [curve for curve in curves if curve.function is not None and curve.z.blocks]
        entries = levels(model, max((curve.z for curve in bent), key=len)) if bent else ()
        found = (entry for entry in entries if _is_intercept(entry, model, bent))
        self.is_literal, self.ease, self._sizes = model.is_literal, model.ease, model.sizes
        self.intercept = None if self.is_literal else next(found, None)
        self.has_one = any(
            isinstance(f := c.function, Power) and not f.is_loss and c.z.vector.any() for c in bent
        )
        starts = np.cumsum([0, *model.sizes.values()])
        self._starts, self._total = dict(zip(model.sizes, starts, strict=False)), int(starts[-1])
        # Which of all the entries, and then the 1, each coefficient is. Added unknowns come last.
        own = [self._starts[key] + ids for key, ids in model.places.values() if key in model.sizes]
        order = np.concatenate([*own, np.arange(sum(map(len, own)), self._total + self.has_one)])
        self._at = [self._starts[key] + j for key, j in filter(None, [self.intercept])]
        self._order = order[order != self._at[0]] if self._at else order
        self.n_features = len(self._order)

    def matrix(self, z: Affine, scale: Array, last: Array | None = None) -> Any:
        """Return the coefficients' part of z/scale. ``last`` is the column of the one held at 1."""
        blocks = sorted((self._starts[key], block) for key, block in z.blocks.items())
        parts = [(start, scale_rows(M, ratio(own, scale))) for start, (own, M, _) in blocks]
        parts += [(self._total, last[:, None])] if self.has_one and last is not None else []
        parts = [(start, M) for start, M in parts if M.shape[1] > 1 or start not in self._at]
        # The entries whose columns stand side by side: those that z holds, and then all others.
        held = np.concatenate([self._order[:0], *(i + np.arange(M.shape[1]) for i, M in parts)])
        places = np.full(self._total + 1, -1)
        places[held] = np.arange(len(held))
        others = self._order[places[self._order] < 0]
        places[others] = len(held) + np.arange(len(others))
        zeros = np.zeros if len(z) == 1 and self.n_features <= _SHORT else sparse.csr_array
        empty = [zeros((len(z), len(others)))] if len(others) else []
        matrix, places = join_columns([*(M for _, M in parts), *empty]), places[self._order]
        is_ordered = np.array_equal(places, np.arange(matrix.shape[1]))
        return compacted(matrix if is_ordered else matrix[:, places])

    def intercept_column(self, z: Affine) -> Array:
        return np.zeros(len(z)) if self.intercept is None else column(z, self.intercept)

    def scale(self, z: Affine) -> Array:
        """Return each row's factor that leaves the user's matrices as they are, if one does."""
        if (own := self.intercept_column(z)).any():
            return own
        first, *others = (b.scale for key, b in z.blocks.items())
        if not all(np.array_equal(abs(first), abs(s)) for s in others):
            return np.ones(len(z))
        return np.sign(first) if self.is_literal else first

    def unpack(self, coef: Array, intercept: float) -> dict[int, Array]:
        """Return each variable's entries."""
        entries = np.full(self._total + 1, intercept)
        entries[self._order] = coef
        return {key: entries[i : i + self._sizes[key]] for key, i in self._starts.items()}

    def pack(self, values: Values) -> tuple[Array, float]:
        """Return the model with these entries, and zeros for the variables that have none."""
        parts = (values.get(key, np.zeros(size)) for key, size in self._sizes.items())
        entries = np.concatenate([*parts, [1.0]])
        return entries[self._order], float(entries[self._at].sum())


def compacted(matrix: Any) -> Any:
    """Return a sparse matrix as an array if that is no larger."""
    is_full = sparse.issparse(matrix) and 3 * matrix.nnz >= 2 * matrix.shape[0] * matrix.shape[1]
    return dense(matrix) if is_full else matrix


def column(z: Affine, entry: Entry) -> Array:
    if (block := z.blocks.get(entry[0])) is None:
        return np.zeros(len(z))
    return block.scale * column_of(block.matrix, entry[1])


def levels(model: Model, z: Affine) -> Iterator[Entry]:
    """Yield the entries that seem to be added to every row or taken from it."""
    if sum(model.sizes.values()) == 1:
        return
    for key in sorted(z.blocks, key=model.sizes.__getitem__):
        matrix = z.blocks[key].matrix
        ends = np.abs(dense(matrix[[0, matrix.shape[0] // 2, matrix.shape[0] - 1]]))
        yield from ((key, int(j)) for j in np.flatnonzero(np.all(ends == 1, axis=0)))


def _is_intercept(entry: Entry, model: Model, curves: list[Curve]) -> bool:
    """Whether an entry is free, is in every score of every loss, and is in no norm."""
    if any(column(each.rows, entry).any() for each in model.conditions):
        return False
    for curve in curves:
        function, z, size = curve.function, curve.z, np.abs(column(curve.z, entry))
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
