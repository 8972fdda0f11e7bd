"""Turn conditions into a problem's constraints, and its multipliers into their duals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.problems import Cones, Constraint, ball, bounds
from pusolve.problems.regularisers import load_matrix
from pusolve.reading.affine import Affine, close, is_identity
from pusolve.reading.cones import Cone
from pusolve.reading.layout import Layout, compacted
from pusolve.reading.model import Condition
from pusolve.rows.matrices import lone_entries, row_counts, stack_rows


class Constraints:
    """The plain bounds, one constraint with a matrix for all other rows, and then the cones."""

    def __init__(self, conditions: Sequence[Condition], layout: Layout) -> None:
        cones = [each for each in conditions if isinstance(each, Cone)]
        headed = [each for each in cones if each.radius is None]  # These make one constraint.
        self._cones = [[each] for each in cones if each.radius is not None]
        self._cones += [headed] if headed else []
        conditions = [each for each in conditions if not isinstance(each, Cone)]
        self._conditions, self._has_box, self._general = conditions, False, np.zeros(0, np.intp)
        self.bounds: list[Constraint] = []
        if conditions or layout.has_one:
            self._add_linear(layout)
        self.bounds += [_conic(each, layout) for each in self._cones]

    def _add_linear(self, layout: Layout) -> None:
        conditions, d = self._conditions, layout.n_features
        matrices = [layout.matrix(each.rows, np.ones(len(each.rows))) for each in conditions]
        each_count = [*map(row_counts, matrices)]
        is_plain, counts = [each == 1 for each in each_count], np.concatenate([[], *each_count])

        def stacked(plain: bool) -> Any:
            parts = zip(matrices, (each == plain for each in is_plain), strict=True)
            found = [M if ids.all() else M[np.flatnonzero(ids)] for M, ids in parts if ids.any()]
            return stack_rows(found or [np.zeros((0, d))])

        ends = np.concatenate([[], *(-each.rows.offset for each in conditions)]) + 0.0
        blurs = np.concatenate([[], *(each.rows.blur + 0 * each.rows.scale for each in conditions)])
        ends[(counts == 0) & (np.abs(ends) < blurs)] = 0.0  # Such as 0.1 + 0.2 − 0.3.
        lengths = [len(each.rows) for each in conditions]
        equal = np.repeat([each.is_equality for each in conditions], lengths).astype(bool)
        plain = np.flatnonzero(counts == 1)
        entries = lone_entries(stacked(True))
        assert entries is not None
        columns, factors = entries
        limits = ends[plain] / factors + 0.0
        self._sides, box = [], []
        for side in (-1, 1):  # The lower ends with their signs turned, and then the upper ends.
            rows = np.flatnonzero(equal[plain] | (side * factors > 0))
            tightest = np.full(d, np.inf)
            tightest[-1] = side if layout.has_one else np.inf
            np.minimum.at(tightest, columns[rows], side * limits[rows])
            rows = rows[side * limits[rows] == tightest[columns[rows]]]
            rows = rows[np.unique(columns[rows], return_index=True)[1]]
            self._sides.append((side, plain[rows], columns[rows], factors[rows]))
            box.append(side * tightest)
        # Ends that cross only by rounding, as 0.3/0.1 and 3 do, meet.
        box[1] = np.where((box[0] > box[1]) & close(*box), box[0], box[1])
        lower, upper = map(_shortened, box)
        self._has_box = bool(np.isfinite(box).any())
        if np.any(lower > upper):  # As two constraints, these reach the solver and its proof.
            self.bounds += [bounds(lower), bounds(None, upper)]
        elif self._has_box:
            self.bounds.append(bounds(lower, upper))
        self._general = np.delete(np.arange(len(ends)), plain)
        if len(ids := self._general):
            lower, upper = np.where(equal[ids], ends[ids], -np.inf), ends[ids]
            matrix = compacted(stacked(False))
            self._is_felt = counts[ids] > 0  # The dual of 0 ≤ 0 could be anything.
            self.bounds.append(bounds(_shortened(lower), _shortened(upper), matrix=matrix))

    def set_duals(self, multipliers: Sequence[Array]) -> None:
        """Give each condition its dual, from the multipliers of ``bounds``."""
        ends = np.cumsum([0, *(len(each.rows) for each in self._conditions)])
        duals = np.zeros(ends[-1])
        for side, rows, columns, factors in self._sides if self._has_box else ():
            duals[rows] += side * np.maximum(side * multipliers[0][columns], 0) / factors
        n_linear = len(multipliers) - len(self._cones)
        if len(self._general):
            duals[self._general] = multipliers[n_linear - 1] * self._is_felt
        for cones, mu in zip(self._cones, multipliers[n_linear:], strict=True):
            if cones[0].radius is not None:
                mu = np.append(-np.linalg.norm(mu, np.inf if cones[0].norm == 1 else 2), mu)
            for cone in cones:
                cone.dual, mu = np.split(mu, [len(cone.rows)])
        for condition, dual in zip(self._conditions, np.split(duals, ends[1:]), strict=False):
            condition.dual = dual


def _conic(cones: list[Cone], layout: Layout) -> Constraint:
    rows, first = Affine.stack([each.rows for each in cones]), cones[0]
    rows = rows if first.radius is None else rows.take(np.arange(1, first.width))
    matrix, center = layout.matrix(rows, np.ones(len(rows))), -rows.offset + 0.0
    if first.radius is not None:
        matrix = None if is_identity(matrix) else matrix
        return ball(first.radius, first.norm, matrix=matrix, center=center)
    heads = np.concatenate([np.arange(len(each.rows)) % each.width == 0 for each in cones])
    return Cones(np.cumsum(heads) - 1, load_matrix(matrix, "a cone")[0], center)


def _shortened(values: Array) -> Array | float:
    return float(values[0]) if np.all(values == values[0]) else values
