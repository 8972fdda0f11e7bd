"""Worst-case bounds on the rounding error of float64."""

import math

UNIT = 2.0**-53  # The largest relative error of one operation.
EPS = 2 * UNIT  # The spacing of floats at 1.
UNDERFLOW = 1e-310  # More than all the products of a sum can lose by underflowing.


def gamma(operations: float) -> float:
    """Bound the relative error of a chain of this many operations, in any order.

    It is 1% larger than Higham's γ, which covers the rounding of the bounds themselves.
    """
    error = 1.01 * operations * UNIT
    return error / (1 - error) if error < 0.5 else math.inf


def above(value: float) -> float:
    """Return a float that is at least the exact result which was rounded to ``value``."""
    return math.nextafter(value, math.inf) if value else value


def below(value: float) -> float:
    """Return a float that is at most the exact result which was rounded to ``value``."""
    return -above(-value)
