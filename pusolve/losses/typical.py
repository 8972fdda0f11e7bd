"""The mean of a loss over some rows, with those that lie far out counted as typical ones."""

import numpy as np

from pusolve.losses.shape import Array, PerRow

_FAR = 128  # A row whose loss is this many times a typical one is far out.
_GLIMPSE = 512  # Rows of a block that are enough to tell a typical one.


def quantile(values: Array, weights: Array, share: float) -> float:
    """Return a weighted quantile of the positive values, or 0 if there are none."""
    counted = ((values > 0) & (weights > 0)).nonzero()[0]
    if not len(counted):
        return 0.0
    order = counted[np.argsort(values[counted])]
    passed = np.cumsum(weights[order])
    return float(values[order[passed.searchsorted(share * passed[-1])]])


def typical_mean(values: Array, weights: Array, share: float = 0.5) -> float:
    """Return the weighted mean, in which a typical value is this quantile of the positive ones."""
    usual = quantile(values, weights, share)
    capped = np.where(values <= _FAR * usual, values, usual)
    return float(weights @ capped / (weights.sum() or np.inf))


def glimpse(values: Array, weight: PerRow) -> Array:
    """Return evenly spaced values above the weights that they stand for."""
    step = (len(values) // _GLIMPSE) | 1  # An odd step does not keep time with rows in pairs.
    return np.array([values[::step], step * np.broadcast_to(weight, len(values))[::step]])
