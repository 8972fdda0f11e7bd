"""The rows and the grid of λ on which ``PUClassifierCV`` chooses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pusolve.losses import Array
from pusolve.rows import Indices
from pusolve.rows.columns import column_moments
from pusolve.statistics.sampling import draw_each_kind

# More rows would slow the search and hardly change its outcome. The final fit uses them all.
MAX_TRAINING_ROWS = 20_000
# The path starts where the scores would spread by this much. A margin is 1, so with less the
# model still answers one class.
_FIRST_SPREAD = 0.5
_MAX_LAMS = 16


@dataclass(frozen=True)
class Table:
    """Rows, which of them are labelled positives, and their weights."""

    X: Any
    labelled: NDArray[np.bool_]
    weight: Array

    @property
    def problem_weight(self) -> Array | None:
        """The weights, or None where they are all equal, which solves faster."""
        return self.weight if np.ptp(self.weight) else None

    def take(self, rows: Indices) -> "Table":
        """Return the given rows."""
        return Table(self.X[rows], self.labelled[rows], self.weight[rows])

    def thinned(self, n_unlabeled: int, rng: np.random.Generator) -> "Table":
        """Keep a random part of each sample, with the weight of the whole."""
        most = MAX_TRAINING_ROWS, n_unlabeled
        rows, weight = draw_each_kind(self.labelled, self.weight, *most, rng)
        return Table(self.X[rows], self.labelled[rows], weight)


def default_lams(table: Table, pull: float, *, own_units: bool) -> Array:
    """Return a descending grid, from a nearly constant model to a nearly unpenalised one.

    ``pull`` is the factor of the positives' mean score in the risk.
    """
    variances = column_moments(table.X, table.weight)[1]
    total = variances.sum() or 1.0
    # At a large λ, w is pull/λ times the difference between the means of P and U.
    sides = [table.weight * kind for kind in (table.labelled, ~table.labelled)]
    direction = (sides[0] / sides[0].sum() - sides[1] / sides[1].sum()) @ table.X
    spread = np.sqrt(column_moments((table.X @ direction)[:, None], table.weight)[1][0])
    largest = min(total, pull * spread / _FIRST_SPREAD) or total
    smallest = min(total / (10 * max(len(table.weight), 1000)), largest / 100)
    if own_units:
        # A column in small units takes part only once λ is below its variance.
        smallest = min(
            smallest, 1e-2 * variances.min(initial=total, where=variances > 1e-20 * total)
        )
    top, bottom = round(2 * np.log10(largest)), round(2 * np.log10(smallest))
    step = -(-(top - bottom + 1) // _MAX_LAMS)  # Half decades, unless the range is very wide.
    return 10.0 ** (np.arange(top, bottom - step, -step) / 2)
