"""Minimise a convex function of one step length, from its derivatives."""

import math
from collections.abc import Callable
from typing import Any

from pusolve.form import NormalForm
from pusolve.losses import Array
from pusolve.rows import Block


def search(
    form: NormalForm,
    theta: Array,
    direction: Array,
    loss_part: Callable[[float], tuple[float, float]],
    initial_slope: float,
    accuracy: float = 0.02,
) -> float:
    """Return a step at which the slope has fallen to ``accuracy`` times the initial one.

    ``loss_part(t)`` gives the first two derivatives of Σ weight·g along the line.
    """
    bend = form.lam * float(direction[:-1] @ direction[:-1])
    rest = float(form.linear @ direction) + form.lam * float(theta[:-1] @ direction[:-1])
    low, low_slope, high, high_slope = 0.0, initial_slope, math.inf, math.inf
    t, leap, previous = 1.0, 4.0, -initial_slope
    for _ in range(60):
        slope, curvature = loss_part(t)
        slope, curvature = slope + rest + t * bend, curvature + bend
        if abs(slope) <= -accuracy * initial_slope:
            return t
        if slope < 0:
            low, low_slope = t, slope
        else:
            high, high_slope = t, slope
        if high - low <= 1e-12 * low or low > 1e100 or high < 1e-200:
            break
        guess = t - slope / curvature if curvature > 0 else math.nan
        if not low < guess < min(high, 1e3 * t):
            guess = low + (high - low) * low_slope / (low_slope - high_slope)
        converging, previous = abs(slope) < 0.7 * previous, abs(slope)
        if converging and low < guess < high:
            t = guess
        elif low and high < math.inf:
            t = math.sqrt(low) * math.sqrt(high)
        else:
            # Where curvature is nearly absent, a Newton step is off by many orders of magnitude.
            t, leap = (low * leap if low else high / leap), min(leap**1.5, 1e20)
    return low


def search_rows(
    form: NormalForm, loss: Any, theta: Array, direction: Array, initial_slope: float
) -> float:
    """Search along a line in one pass: its trial steps read only two kept scores a row."""
    line = form.rows.project([theta, direction])

    def loss_part(t: float) -> tuple[float, float]:
        def visit(block: Block) -> tuple[float, float]:
            change = block.X[:, 1]
            slope, curvature = loss.derivatives(block.X[:, 0] + t * change, block.y)
            return block.total(slope * change), block.total(curvature * change * change)

        return line.reduce(visit)

    return search(form, theta, direction, loss_part, initial_slope)
