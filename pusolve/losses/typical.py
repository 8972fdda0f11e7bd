"""The mean of a loss over some rows, with those that lie far out counted as typical ones."""

import math

import numpy as np

from pusolve.losses.shape import Array, PerRow

_FAR = 128  # A row whose loss is this many times a typical one is far out.
_FITTED = 1e-11  # A loss below this share of an untrained one is that of a row on its kink.
_GLIMPSE = 512  # Rows of a block that are enough to tell a typical one.


def typical_mean(
    values: Array, weights: Array, share: float = 0.5, most: float = math.inf
) -> float:
    """Return the weighted mean, in which a typical value is this quantile of the positive ones.

    The quantile counts rows and not weights, since a model passes through the heaviest rows.
    ``most`` is the loss of a typical row under a model that has learned nothing, if that is known.
    """
    counted = values[(values > (_FITTED * most if most < math.inf else 0)) & (weights > 0)]
    if not len(counted):
        return 0.0
    place = int(share * len(counted))
    usual = min(np.partition(counted, place)[place], most)
    return float(weights @ np.where(values <= _FAR * usual, values, usual) / weights.sum())


def glimpse(values: Array, weight: PerRow) -> Array:
    """Return evenly spaced values above the weights that they stand for."""
    step = (len(values) // _GLIMPSE) | 1  # An odd step does not keep time with rows in pairs.
    return np.array([values[::step], step * np.broadcast_to(weight, len(values))[::step]])
