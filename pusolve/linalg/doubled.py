"""Sums of products in twice the precision of float64, from error-free transformations."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from pusolve.linalg.rounding import gamma
from pusolve.losses import Array, PerRow

Summation = Callable[[Array], Any]


@dataclass(frozen=True)
class Pair:
    """Numbers held as high + low, which ``+`` and ``*`` keep in doubled precision."""

    high: Any
    low: Any = 0.0

    @classmethod
    def of(cls, exact: Fraction) -> "Pair":
        high = float(exact)
        return cls(high, float(exact - Fraction(high)))

    def __add__(self, other: "Pair") -> "Pair":
        total = two_sum(self.high, other.high)
        return two_sum(total.high, total.low + self.low + other.low)

    def __mul__(self, other: "Pair") -> "Pair":
        product = two_product(self.high, other.high)
        return Pair(product.high, product.low + self.high * other.low + self.low * other.high)

    def rounded(self) -> Any:
        return self.high + self.low

    def exact(self) -> Fraction:
        return Fraction(float(self.high)) + Fraction(float(self.low))


def error_of_sum(terms: float) -> float:
    """Bound the error of a sum of this many pairs, as a share of the sum of their sizes."""
    return 8 * gamma(terms + 8) ** 2


def two_sum(a: PerRow, b: PerRow) -> Pair:
    """Return the rounded a + b and its rounding error (Knuth)."""
    total = np.add(a, b)
    share = total - a
    return Pair(total, (a - (total - share)) + (b - share))


def two_product(a: PerRow, b: PerRow) -> Pair:
    """Return the rounded a·b and its rounding error (Dekker)."""
    product = np.multiply(a, b)
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return Pair(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(a: PerRow) -> tuple[PerRow, PerRow]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _coarse(terms: Array, size: Any, spread: Summation) -> Array:
    """Round terms whose sizes add up to ``size`` to a grid on which their sum is exact."""
    grid = spread(np.ldexp(1.0, np.frexp(2 * size)[1]))
    return (terms + grid) - grid


def sum_pairs(terms: Pair, add: Summation = np.sum, spread: Summation = np.asarray) -> Pair:
    """Sum pairs in groups: ``add`` sums an array by group, and ``spread`` goes the other way."""
    coarse = _coarse(terms.high, add(np.abs(terms.high)), spread)
    # What is left over is so small that its own rounding is of the second order.
    return two_sum(add(coarse), add((terms.high - coarse) + terms.low))


def sums_vanish(terms: Pair, start: Array, add: Summation, spread: Summation) -> Any:
    """Return which groups of pairs, each with its ``start``, are proven to sum to exactly zero."""
    rest, carried = np.array([terms.high, terms.low]), np.zeros(len(start))
    for count in range(9):  # Each round sums some 40 more bits of the terms, exactly.
        size = add(np.abs(rest).sum(axis=0)) + np.abs(start)
        if count == 8 or not size.any():
            break
        coarse, own = _coarse(rest, size, spread), _coarse(start, size, np.asarray)
        total = two_sum(carried, add(coarse.sum(axis=0)) + own)
        rest, start, carried = rest - coarse, start - own, np.where(total.low, np.nan, total.high)
    return (carried == 0) & (size == 0)


def dot(a: Array, b: Array) -> float:
    """Return a·b, rounded once."""
    return float(sum_pairs(two_product(a, b)).high)
