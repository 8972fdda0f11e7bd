"""Sums of products in twice the precision of float64, from error-free transformations."""

import numpy as np

from pusolve.losses import Array
from pusolve.rows.block import PerRow


def two_sum(a: PerRow, b: PerRow) -> tuple[Array, Array]:
    """Return the rounded a + b and its rounding error (Knuth)."""
    total = np.add(a, b)
    share = total - a
    return total, (a - (total - share)) + (b - share)


def two_product(a: PerRow, b: PerRow) -> tuple[Array, Array]:
    """Return the rounded a·b and its rounding error (Dekker)."""
    product = np.multiply(a, b)
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(a: PerRow) -> tuple[PerRow, PerRow]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def sum_pairs(high: Array, low: PerRow, axis: int) -> tuple[Array, Array]:
    """Sum high + low along an axis, and return the result as such a pair."""
    # Adding and removing a large power of two rounds the terms to a grid on which their sum is
    # exact. What is left over is so small that its own rounding does not matter.
    reach = 2 * high.shape[axis] * np.abs(high).max(axis=axis, keepdims=True)
    grid = np.ldexp(1.0, np.frexp(reach)[1])
    coarse = (high + grid) - grid
    return two_sum(coarse.sum(axis=axis), ((high - coarse) + low).sum(axis=axis))


def dot(a: Array, b: Array) -> float:
    """Return a·b, rounded once."""
    return float(sum_pairs(*two_product(a, b), axis=0)[0])
