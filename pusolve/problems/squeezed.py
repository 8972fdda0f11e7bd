"""Find the coefficients that constraints keep far smaller than their own columns would allow.

Between two columns in large units, a monotone bound holds every coefficient to their size. Methods
that measured it by its own column would take its constraints for met.
"""

import numpy as np
from scipy import sparse

from pusolve.losses import Array

_UNEVEN = 1e3  # Units that differ by less need no help.
_MOST_WORK = 3e7  # Entries times rounds.


def is_uneven(sizes: Array) -> bool:
    return bool(sizes.max() >= _UNEVEN * sizes.min())


def squeezed(sizes: Array, rows: sparse.csr_array, limits: Array) -> Array:
    """Return the usual size of each coefficient, given its own and the bounds rows·w ≤ limits."""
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
