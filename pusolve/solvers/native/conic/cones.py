"""Each shape as cones and costs, in variables that begin with the rows z of all terms."""

import math
from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from pusolve.losses import Array, PerRow, Piece, Shape
from pusolve.penalties import Ball, Cone, Groups, Length
from pusolve.rows import Indices


class Term(NamedTuple):
    """The variables z/length of one shape, and what a slope of 1 costs in each."""

    ids: Indices
    weight: Array
    length: Array


class Cones:
    """Minimise costs·x + bends·x²/2, with each run of constants + C·x in its cone."""

    def __init__(self, n_rows: int) -> None:
        self.costs, self.bends, self.n_variables = [np.zeros(n_rows)], [np.zeros(n_rows)], n_rows
        self.cones: list[Any] = []
        self.constants, self._n_rows = [np.zeros(0)], 0
        self._entries = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]

    def matrix(self) -> Any:
        i, j, values = map(np.concatenate, zip(*self._entries, strict=True))
        return sparse.csr_array((values, (i, j)), (self._n_rows, self.n_variables))

    def _new(self, cost: Array, bend: PerRow = 0.0) -> Indices:
        self.costs.append(cost)
        self.bends.append(bend + 0 * cost)
        self.n_variables += len(cost)
        return np.arange(self.n_variables - len(cost), self.n_variables)

    def _require(self, cones: Any, constant: Array, *terms: tuple[Any, Indices, PerRow]) -> None:
        """Add rows. Each term gives their numbers, or None for all, its variables and factors."""
        for rows, ids, factor in terms:
            rows = np.arange(len(ids)) if rows is None else rows
            self._entries.append((self._n_rows + rows, ids, factor + np.zeros(len(ids))))
        self.cones += cones if isinstance(cones, list) else [cones(len(constant))]
        self.constants.append(constant)
        self._n_rows += len(constant)

    def write(self, shape: Shape, z: Term) -> None:
        if isinstance(shape, Ball) and shape.norm == 1:
            top, zero = self._new(0 * z.weight), 0 * z.weight
            for side in (1.0, -1.0):
                self._require(_POSITIVE, zero, (None, top, 1.0), (None, z.ids, side))
            self._require(_POSITIVE, shape.radius / z.length[:1], (0 * top, top, -1.0))
        elif isinstance(shape, Ball | Cone | Length):
            self._round(shape, shape.groups, z)
        elif not shape.pieces:
            shape.write(self, z)
        for piece in shape.pieces:
            self._piece(piece, z)

    def _piece(self, piece: Piece, z: Term) -> None:
        """Write it as its slope at one end, and what z less a soft part adds beyond the kink."""
        kink, low, high, softness = piece
        side, end = (1.0, low) if low > -math.inf else (-1.0, high if high < math.inf else 0.0)
        terms = [(None, z.ids, -side)]
        self.costs[0][z.ids] += end * z.weight
        if softness:
            terms.append((None, self._new(-end * z.weight, z.weight * z.length / softness), side))
        if high - low < math.inf:
            terms.append((None, self._new((high - low) * z.weight), 1.0))
            self._require(_POSITIVE, 0 * z.weight, terms[-1])
        cone = clarabel.ZeroConeT if -low == high == math.inf else _POSITIVE
        self._require(cone, side * kink / z.length, *terms)

    def _round(self, shape: Shape, groups: Groups, z: Term) -> None:
        """Write second-order cones, each with a head of its own unless its first row is one."""
        order, extra = np.argsort(groups.labels, kind="stable"), int(not isinstance(shape, Cone))
        sizes = groups.sizes + extra
        terms = [(np.arange(len(order)) + extra * (groups.labels[order] + 1), z.ids[order], 1.0)]
        constant = np.zeros(sizes.sum())
        if isinstance(shape, Length):
            heads = self._new(np.bincount(groups.labels, z.weight) / groups.sizes)
            terms.append((np.cumsum(sizes) - sizes, heads, 1.0))
        elif isinstance(shape, Ball):
            constant[0] = shape.radius / z.length[0]
        self._require([*map(clarabel.SecondOrderConeT, sizes.tolist())], constant, *terms)

    def _triples(self, cone: Any, n: int, *terms: tuple[int, Indices, float]) -> None:
        """Write n cones of three rows, whose second is 1. Each term gives its place in them."""
        placed = ((3 * np.arange(n) + place, ids, factor) for place, ids, factor in terms)
        self._require([cone] * n, np.tile([0.0, 1.0, 0.0], n), *placed)

    def exp(self, z: Term, rate: float) -> None:
        top = self._new(z.weight / rate)
        self._triples(clarabel.ExponentialConeT(), len(top), (0, z.ids, rate), (2, top, 1.0))

    def power(self, z: Term, q: float) -> None:
        top = self._new(z.weight * z.length ** (q - 1) / q)
        self._triples(clarabel.PowerConeT(1 / q), len(top), (0, top, 1.0), (2, z.ids, 1.0))

    def softplus(self, z: Term) -> None:
        self.log_sum_exp(z, 1)

    def log_sum_exp(self, z: Term, size: int) -> None:
        """Write log(1 + Σ exp z) ≤ t as exp(−t) + Σ exp(z − t) ≤ 1."""
        top, runs = self._new(z.weight[::size]), np.arange(len(z.ids)) // size
        own, others = self._new(np.zeros(len(top))), self._new(0 * z.weight)
        cone = clarabel.ExponentialConeT()
        self._triples(cone, len(own), (0, top, -1.0), (2, own, 1.0))
        self._triples(cone, len(runs), (0, z.ids, 1.0), (0, top[runs], -1.0), (2, others, 1.0))
        self._require(_POSITIVE, np.ones(len(top)), (None, own, -1.0), (runs, others, -1.0))


_POSITIVE = clarabel.NonnegativeConeT
