"""The scaling of columns."""

from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows import Block, is_dask, load_rows
from pusolve.rows.columns import centring_fills, column_moments

# A column that is non-zero in fewer rows than this is scaled as if it were so in this many.
_RARE = 0.1
# A spread below this share of the mean is rounding, such as that between 0.1 + 0.2 and 0.3.
_ROUNDING = 1e-15


def column_scale(mean: Array, variance: Array, filled: Array | float = 1.0) -> Array:
    """Return what to divide each column by, given its ``column_moments``.

    That is its standard deviation, and 1 for a constant column. With ``filled``, a column that is
    rarely set gets more: unit variance would make it outweigh all else in its few rows.
    """
    spread = np.sqrt(variance)
    if not np.isfinite(spread).all():
        raise InputError(
            f"Feature {np.argmin(np.isfinite(spread)) + 1} holds numbers whose squares overflow, "
            "so it cannot be standardised. Rescale it to below 1e150."
        )
    varies = spread > _ROUNDING * np.abs(mean)
    rarity = np.where(varies, np.minimum(filled / _RARE, 1), 1)
    return np.where(varies, spread / np.sqrt(rarity), 1.0)


def _block_moments(block: Block) -> list[tuple[Any, ...]]:
    weight = block.weight + np.zeros(len(block))
    return [(weight.sum(), *column_moments(block.X, weight))] if weight.any() else []


@np.errstate(over="ignore", invalid="ignore")
def moments(X: Any, weight: Any) -> tuple[Array, Array, Array]:
    """Return ``column_moments`` of rows in any storage."""
    if not is_dask(X):
        return column_moments(X, weight)
    blocks = load_rows(X, "X", weight=weight)[0].reduce(_block_moments)
    totals, means, variances, filled = map(np.array, zip(*blocks, strict=True))
    mean, between, _ = column_moments(means, totals)
    return mean, between + totals @ variances / totals.sum(), totals @ filled / totals.sum()


def standard_scaling(X: Any, weight: Any = None, *, centre: bool = True) -> tuple[Array, Array]:
    """Return the mean to subtract and the scale to divide by. Sparse rows are not centred."""
    mean, variance, filled = moments(X, weight)
    scale = column_scale(mean, variance, filled)
    return mean if centre and not centring_fills(X) else np.zeros_like(mean), scale
