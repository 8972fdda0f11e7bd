"""Find the rows that are copies of one another, and so must be held out together.

A model that has seen a row's copy has seen the row. But where the columns take few values, equal
rows are separate draws, and holding them all out would hide a whole part of the distribution.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pusolve.losses import Array
from pusolve.rows import Indices
from pusolve.rows.columns import row_keys

# A row with this many times the usual number of copies in its sample is a common value, such as
# a row of zeros.
_OUTSTANDING = 10
# In discrete data, so is a row that makes up this share of a sample. Rarer ones are hardly missed.
_COMMON_SHARE = 0.005
# A common value is held out in this many parts, each with its share of P and of U. One row at a
# time, a positive would always score a little below the unlabeled rows that equal it.
_PARTS = 10


@dataclass(frozen=True)
class Copies:
    """Rows with the copies within each sample merged into one row of their total weight.

    Attributes
    ----------
    rows : array of int
        For each merged row, the first row of the table that it stands for.
    labelled, weight : arrays
    unit : array of int
        Merged rows with the same number are equal, and are held out together.
    position : array of int
        For each row of the table, its merged row; −1 where its weight is zero.
    """

    rows: Indices
    labelled: NDArray[np.bool_]
    weight: Array
    unit: Indices
    position: Indices

    @property
    def leaders(self) -> Indices:
        """For each merged row, the first row of the table in its unit."""
        return self.rows[np.unique(self.unit, return_index=True)[1]][self.unit]


def find_copies(X: Any, labelled: NDArray[np.bool_], weight: Array) -> Copies:
    """Merge the copies among rows of positive weight, keeping the order of the table."""
    used = np.flatnonzero(weight)
    kind, value = labelled[used], _numbered(row_keys(X)[used])[1]
    common = _common_values(value, kind)[value]
    draw = np.where(common, _occurrence(2 * value + kind), 0) if common.any() else 0
    unit = _numbered(value * _PARTS + draw % _PARTS)[1]
    first, merged = _numbered((2 * value + kind) * len(used) + draw)
    position = np.full(len(weight), -1)
    position[used] = merged
    totals = np.bincount(merged, weight[used]).astype(np.float64)
    return Copies(used[first], kind[first], totals, unit[first], position)


def _numbered(keys: NDArray[Any]) -> tuple[Indices, Indices]:
    """Number the keys as they first appear. Return those places, and the number of each key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), dtype=bool)
    is_first[first] = True
    return np.flatnonzero(is_first), np.cumsum(is_first)[first[inverse]] - 1


def _occurrence(keys: Indices) -> Indices:
    """Count how often each key has appeared before."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def _common_values(value: Indices, labelled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tell, for each distinct row, whether its occurrences are separate draws."""
    pos, unl = (
        np.bincount(value[rows], minlength=value.max() + 1) for rows in (labelled, ~labelled)
    )
    common = (pos >= _OUTSTANDING * np.median(pos[pos > 0])) | (
        unl >= _OUTSTANDING * np.median(unl[unl > 0])
    )
    # Chance repeats a positive in U as readily as in P, whereas a row that was listed again stays
    # in its sample. Where U contains P, only the copies beyond those count.
    beyond = unl - pos if np.all(unl >= pos) else unl
    if 2 * (pos @ ((pos > 1) & (beyond > 0))) > pos.sum():
        frequent = np.maximum(pos / pos.sum(), unl / unl.sum()) >= _COMMON_SHARE
        common |= frequent & (pos + unl >= _OUTSTANDING)
    return common
