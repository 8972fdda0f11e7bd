"""Guess the sizes of scores and coefficients from the constraints, where no loss gives them.

A method that measured a coefficient in far too large a unit would take its constraints for met.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.form import Part
from pusolve.losses import Array, PerRow

_UNEVEN = 1e3  # Units that differ by less need no help.
_HOPS = 3
_MOST_WORK = 3e7  # Entries times rounds.


def is_uneven(sizes: Array) -> bool:
    return bool(sizes.max() >= _UNEVEN * sizes.min())


def coarse(size: Any) -> Any:
    """Return a guess at a unit as a power of 2, or 1 where methods manage with that."""
    with np.errstate(divide="ignore"):
        power = np.rint(np.log2(size))
    return 2.0 ** np.where((np.abs(power) >= np.log2(_UNEVEN)) & (np.abs(power) < 300), power, 0)


def stated_length(
    parts: Sequence[Part], ends: Array, spread: Array, pull: float, is_open: Any
) -> float:
    """Return the size of score nearest to 1 that the bounds, centres and kinks leave likely.

    Zero misses the plain bounds by ``ends``, and a constraint's row is weighted by ``pull`` over
    its length. If the answer ``is_open``, it may be of size 1 whatever they state.
    """
    stated, forced = [*np.abs(ends), np.array([1.0 * is_open])], [ends.max()]
    for part in parts:
        block, shape = part.rows.whole(), part.shape
        z = block.arguments(np.zeros(len(block)))
        reach: PerRow = 1.0 if part.is_data else part.reach(spread)
        if shape.is_constraint:
            reach = pull / block.weight
            forced.append(np.max(shape.violation(z) / reach))
        stated.append(np.maximum(shape.distance(z), getattr(shape, "radius", 0.0)) / reach)
    found = (each[(each > 0) & (each < np.inf)] for each in stated)
    lengths = [float(np.median(each)) for each in found if len(each)] or [1.0]
    # One coefficient may take up a whole row.
    return max(*forced, min(lengths), min(max(lengths) * len(spread), 1.0))


def inferred(spread: Array, is_known: Any, rows: sparse.csr_array) -> Array:
    """Give the columns that no loss has the spread at which they match the others in their rows.

    Columns in uneven units are no guide to their neighbours.
    """
    if not is_known.any() or is_uneven(spread[is_known]):
        return spread
    rows = abs(rows)
    for _ in range(_HOPS):
        reach = rows @ (is_known / spread)
        entries, total = (reach > 0) @ rows, reach @ (rows > 0)
        is_new = ~is_known & (total > 0)
        spread = np.where(is_new, coarse(entries / np.where(is_new, total, 1.0)), spread)
        if (is_known := is_known | is_new).all() or not is_new.any():
            break
    return spread


def squeezed(sizes: Array, rows: sparse.csr_array, limits: Array) -> Array:
    """Return the usual size of each coefficient, given its own and the bounds rows·w ≤ limits.

    Between two columns in large units, a monotone bound holds every coefficient to their size.
    """
    entries = rows.tocoo()
    if not entries.nnz:
        return sizes
    i, j, rises, a = entries.row, entries.col, 1 * (entries.data > 0), np.abs(entries.data)
    i, j, rises, a = (each[a > 0] for each in (i, j, rises, a))
    reach = np.array([sizes, sizes])  # How far each may fall, and rise.
    others = np.maximum(np.bincount(i)[i] - 1, 1)
    for _ in range(min(len(sizes), int(_MOST_WORK / entries.nnz))):
        # An entry can use what the others in its row give up, each as much as the largest.
        gives, top, second = a * reach[1 - rises, j], np.abs(limits), np.abs(limits)
        np.maximum.at(top, i, gives)
        np.maximum.at(second, i, np.where(gives < top[i], gives, 0.0))
        alone = (gives == top[i]) & (np.bincount(i, gives == top[i], len(limits))[i] == 1)
        allowed, before = np.where(alone, second[i], top[i]) * others / a, reach.copy()
        np.minimum.at(reach, (rises, j), np.maximum(allowed, sizes.min()))
        if np.all(2 * reach > before):
            break
    return reach.max(axis=0)
