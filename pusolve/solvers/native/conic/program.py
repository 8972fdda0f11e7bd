"""A form as Clarabel's matrices, and Clarabel's answer as an iterate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form, Part
from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array, Shape, clamp
from pusolve.penalties import Ball, Groups, Length, Power
from pusolve.rows import Block, Indices
from pusolve.solvers.native.conic.cones import Cones, Term
from pusolve.solvers.native.design import is_flat, penalty_rows

_SHORT, _SHORTEST = 30, 4  # Entries in a row.
_DUST = 1e-5  # Nothing further than this share of the scores from a kink is moved onto it.


def is_reducible(part: Part) -> bool:
    """Whether a part is a function of one length, of far more rows than there are columns."""
    shape, n, d = part.shape, part.rows.n_rows, part.rows.n_features
    is_one = isinstance(shape, Length | Ball) and not is_flat(shape) and shape.groups.sizes[0] == n
    is_tall = n > 2 * d + 4 and part.rows.n_entries > max(d * d / 4, 2 * n)
    return bool(shape.curvature or is_one) and is_tall


def _suits_hessian(counts: Indices, columns: Indices) -> bool:
    """Whether squared rows need no variables. Those of a wide fit would fill the Hessian."""
    is_tall = 2 * len(counts) > np.count_nonzero(np.bincount(columns))
    return counts @ counts <= (max(_SHORT, len(counts)) if is_tall else _SHORTEST) * counts.sum()


@dataclass
class _Rows:
    """A term's rows. If they are rows of the identity, ``index`` has the coordinate of each.

    Those of a reducible part are a triangle, whose slopes ``basis`` maps back.
    """

    shape: Shape
    block: Block
    index: Indices | None = None
    basis: Array | None = None

    @classmethod
    def of(cls, part: Part) -> "_Rows":
        shape, block = part.shape, part.rows.whole()
        if not is_reducible(part):
            return cls(shape, block, part.source.columns)
        d, weight = block.n_features, float(np.mean(block.weight))
        gram = replace(block, weight=block.weight / weight).moments()
        root = (factor := Cholesky(gram, 0.0)).root() * (gram.diagonal() > 0)
        if isinstance(shape, Length | Ball):
            shape = replace(shape, groups=Groups(np.zeros(d + 2, np.intp)))
        triangle = Block(root[:, :d], weight, -1.0, 0, root[:, -1], root[:, d])
        return cls(shape, triangle, None, factor.inverse_root())

    def entries(self, first: int) -> tuple[Any, Any, Array]:
        """Return the rows, the columns and the values of the map from θ to z."""
        block, rows = self.block, np.arange(len(self.block))
        if self.index is not None:
            return rows + first, self.index, np.ones(len(rows))
        X, one = block.sparse(), block.one + np.zeros(len(rows))
        i = np.append(rows.repeat(np.diff(X.indptr)), ones := one.nonzero()[0])
        j = np.append(X.indices, np.full(len(ones), block.n_features))
        return i + first, j, np.append(X.data, one[ones]) * block.signed(np.ones(len(rows)))[i]

    def lengths(self, squares: Array) -> Array:
        """Return the unit of each z, from the rows' squared lengths. An exponential's is 1."""
        shape, ones = self.shape, np.ones(len(squares))
        if shape.width and not (shape.pieces or isinstance(shape, Power)):
            return ones
        mean = shape.together(squares) / shape.together(ones)
        return np.where(mean > 0, np.sqrt(mean), 1.0)

    def on_kink(self, v: Array, z: Array) -> Any:
        """Return which rows have a slope further from its end than z is from zero."""
        shape = self.shape
        if isinstance(shape, Length):
            return shape.groups.norms(v + z) < 1
        if isinstance(shape, Ball) and shape.norm == 1:
            return np.abs(v + z) < np.abs(v).max() * (1 - _DUST)
        return is_flat(shape) & (clamp(v + z, shape.low, shape.high) == v + z)

    def slopes(self, v: Array, own: Block) -> Array:
        """Return the slopes in f of a part's own rows."""
        if self.basis is None:
            return own.signed(v)
        t = self.basis @ v
        return own.scores(t[:-1]) + t[-1] * own.offset


def _terms(form: Form) -> list[_Rows]:
    """Return the parts, and then the penalty as rows of the identity."""
    others = (
        _Rows(shape, Block(np.empty((len(index), 0)), weight, -1.0, 0, -kink), index)
        for shape, index, weight, kink in penalty_rows(form, with_ridge=True)
    )
    return [*map(_Rows.of, form.parts), *others]


class Program:
    """A form in the variables θ/units and those that its cones add, with rows of length one.

    Attributes
    ----------
    data : tuple
        Clarabel's P, q, A, b and cones.
    gain, constant : float
        The form's objective, but for its own constant, is Clarabel's over ``gain``, plus this.
    """

    def __init__(self, form: Form, units: Array) -> None:
        self.form, self._units, self._terms, d = form, units, _terms(form), len(units)
        ends = np.cumsum([0, *(len(each.block) for each in self._terms)])
        self._spans, n = list(map(slice, ends, ends[1:])), int(ends[-1])
        i, j, values = map(np.concatenate, zip(*map(_Rows.entries, self._terms, ends), strict=True))
        values = values * units[j]
        squares, counts = np.bincount(i, values**2, n), np.bincount(i, minlength=n)
        cones, (lengths, offset, self._weights) = Cones(n), np.empty((3, n))
        for term, span in zip(self._terms, self._spans, strict=True):
            shape, block, own = term.shape, term.block, counts[span]
            lengths[span] = length = term.lengths(squares[span].astype(np.float64))
            offset[span] = block.signed(block.offset + np.zeros(len(block))) / length
            self._weights[span] = weight = block.weight * length
            if shape.curvature and _suits_hessian(own, j[(span.start <= i) & (i < span.stop)]):
                cones.bends[0][span] = shape.curvature * weight * length
            else:
                cones.write(shape, Term(np.arange(span.start, span.stop), weight, length))
        # The cones' variables are z and the added ones, which this maps Clarabel's to.
        added = np.arange(cones.n_variables - n)
        places = np.append(i, added + n), np.append(j, added + d)
        values = np.append(values / lengths[i], np.ones(len(added)))
        self._map = sparse.csr_array((values, places), (n + len(added), d + len(added)))
        self._offset = np.append(offset, 0 * added)
        self._substitute(cones)

    def _substitute(self, cones: Cones) -> None:
        M, offset = self._map, self._offset
        self._costs, self._bends = np.concatenate(cones.costs), np.concatenate(cones.bends)
        self._matrix, bent = cones.matrix(), M.copy()
        bent.data *= np.sqrt(self._bends).repeat(np.diff(M.indptr))
        bent.eliminate_zeros()
        P, q = (bent.T @ bent).tocsc(), (self._costs + self._bends * offset) @ M
        q[: len(self._units)] += self.form.linear * self._units
        b, sizes = np.concatenate(cones.constants) + self._matrix @ offset, abs(q) + P.diagonal()
        self.gain = np.count_nonzero(sizes) / sizes.sum() if sizes.any() else 1.0
        self.constant = float((self._costs + self._bends * offset / 2) @ offset)
        self.data = self.gain * P, self.gain * q, -(self._matrix @ M).tocsc(), b, cones.cones

    def iterate(self, x: Array, y: Array, dust: float = _DUST) -> Iterate:
        """Return θ, with exact zeros and bounds, and the slopes of each part."""
        z, d = self._map @ x + self._offset, len(self._units)
        pulls = self._costs + self._bends * z - y @ self._matrix / self.gain
        theta, dust, slopes = x[:d] * self._units, dust * max(np.abs(x[:d]).max(), 1.0), []
        for term, span in zip(self._terms, self._spans, strict=True):
            weight = self._weights[span]
            slopes.append(v := np.where(weight > 0, pulls[span] / weight, 0.0))
            if term.index is not None and not term.shape.width:
                held = term.on_kink(v, z[span] / (self.gain * weight)) & (np.abs(z[span]) < dust)
                theta[term.index] = np.where(held, 0 - term.block.offset, theta[term.index])
        hints = {
            part.slot: Multipliers(term.slopes(v, part.rows.whole()))
            for part, term, v in zip(self.form.parts, self._terms, slopes, strict=False)
            if term.basis is None or not part.shape.curvature
        }
        return Iterate(self.form.penalty.project(theta), hints)
