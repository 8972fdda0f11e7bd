"""What a model remembers of its columns, and what it checks whenever it scores rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.rows import Indices
from pusolve.rows.columns import dense

# A value is far outside if it misses the training range by this many times that range's length.
_FAR = 3.0
# A column that was set in fewer rows, and in under a tenth of them, has not shown its range.
_TELLING_ROWS = 30
_LARGEST_SCORE = 1e300  # Sums of larger ones overflow.
_NAMED = 5


def take_columns(X: Any, positions: Indices) -> Any:
    """Return the columns at ascending positions. SciPy's indexing takes memory for every column."""
    if len(positions) == X.shape[1]:
        return X
    if not sparse.issparse(X):
        return X[:, positions]
    X = sparse.csr_array(X)
    place = np.searchsorted(positions, X.indices)
    kept = np.append(positions, -1)[place] == X.indices
    starts = np.append(0, np.cumsum(kept))[X.indptr]
    return sparse.csr_array((X.data[kept], place[kept], starts), (X.shape[0], len(positions)))


def extremes(X: Any) -> tuple[Array, Array]:
    """Return the least and the greatest value of each column."""
    if not X.shape[1]:
        return np.empty(0), np.empty(0)
    return dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel()


@dataclass(frozen=True, eq=False)
class Ranges(Stored):
    """The training values of the columns at ``positions`` lay from ``low`` to ``high``.

    The ends are rounded outwards to a coarse grid, since an exact one is the value of one row.
    """

    positions: Indices
    low: Array
    high: Array

    @classmethod
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def of(cls, X: Any, weight: Array | None = None) -> "Ranges":
        if weight is not None and not weight.all():
            X = X[np.flatnonzero(weight)]
        telling = min(_TELLING_ROWS, X.shape[0] / 10)
        if sparse.issparse(X):
            positions, counts = np.unique(X.indices[X.data != 0], return_counts=True)
            positions = positions[counts >= telling].astype(np.intp)
        else:
            shown = np.count_nonzero(X[: 2 * _TELLING_ROWS], axis=0) >= telling
            shown[~shown] = np.count_nonzero(X[:, ~shown], axis=0) >= telling
            positions = np.flatnonzero(shown)
        low, high = extremes(take_columns(X, positions))
        step = 2.0 ** np.floor(np.log2(high - low) - 2)
        low, high = np.floor(low / step) * step, np.ceil(high / step) * step
        varies = np.isfinite(high - low)
        return cls(positions[varies], low[varies], high[varies])

    @np.errstate(over="ignore")
    def complaint(self, X: Any, name_of: Callable[[int], str]) -> str | None:
        """Name the columns in which ``X`` has values far outside, if there are any."""
        if not X.shape[0]:
            return None
        least, most = extremes(take_columns(X, self.positions))
        margin = _FAR * (self.high - self.low)
        above = most > self.high + margin
        far = np.flatnonzero(above | (least < self.low - margin))
        if not len(far):
            return None
        found = [
            f"{name_of(self.positions[j])} reaches {most[j] if above[j] else least[j]:.4g} "
            f"(trained on {self.low[j]:.4g} to {self.high[j]:.4g})"
            for j in far[:_NAMED]
        ]
        more = f", and so do {len(far) - _NAMED:,} more columns" * (len(far) > _NAMED)
        return (
            f"Some values lie far outside the training data: {'; '.join(found)}{more}. The scores "
            "of those rows are guesses. Check the units, and look for codes that mean no data."
        )


def finite_scores(score: Callable[[Any], Array], X: Any) -> Array:
    """Return ``score(X)``, or refuse where it overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = score(X)
    if not (fine := np.abs(scores) < _LARGEST_SCORE).all():
        row = np.nonzero(~fine)[0][0]
        raise InputError(
            f"The score of row {row} (counting from 0) overflows. Look for a huge value in that "
            "row, or for a damaged coefficient in the model."
        )
    return scores
