"""Centres for a basis that are not training rows, so that a saved model gives no row away."""

from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.rows.columns import column_moments, row_keys, squared_distances, stack

GROUP = 5  # The rows in each mean.
POOL = 2 * GROUP  # Rows for each centre to choose neighbours from. More would only cost time.
# Past this many columns a random point is far from every row, and would fill sparse centres in.
_MOST_COLUMNS = 300
_ON_A_ROW = 1e-12  # A squared distance, as a share of the total variance.


def mean_centres(Z: Any, count: int, rng: np.random.Generator) -> Any:
    """Return at most ``count`` centres: each of the first rows, averaged with its neighbours.

    No row is in two means, so they cannot be solved for the rows. Where that leaves too few, random
    points with the columns' means and variances make up the number.
    """
    first = np.unique(row_keys(Z), return_index=True)[1]
    Z = Z[np.sort(first)[: POOL * count]]
    (n, d), size = Z.shape, min(GROUP, Z.shape[0])
    n_groups = min(count, n // size)
    groups = np.arange(n_groups).repeat(size).reshape(-1, size)
    if size > 1:
        taken = np.zeros(n - n_groups)
        for group, distances in zip(
            groups, squared_distances(Z[n_groups:], Z[:n_groups]).T.copy(), strict=True
        ):
            nearest = np.argpartition(distances + taken, size - 2)[: size - 1]
            group[1:], taken[nearest] = n_groups + nearest, np.inf
    starts = size * np.arange(n_groups + 1)
    centres = sparse.csr_array((np.ones(groups.size), groups.ravel(), starts), (n_groups, n)) @ Z
    centres = centres / size
    if d > _MOST_COLUMNS:
        return centres
    # On a grid of values, a mean can fall on a row.
    mean, variance, _ = column_moments(Z)
    apart = squared_distances(Z, centres).min(axis=0) > _ON_A_ROW * variance.sum()
    centres = centres[np.flatnonzero(apart)]
    drawn: Array = rng.normal(mean, np.sqrt(variance), (min(count, n) - centres.shape[0], d))
    return stack(centres, drawn)
