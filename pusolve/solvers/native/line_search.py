"""Minimise a convex function of one step length, from its derivatives."""

import math
from collections.abc import Callable
from functools import partial

from pusolve.form import Form
from pusolve.losses import Array, Shape
from pusolve.rows import Block, add_all


def search(
    form: Form,
    theta: Array,
    direction: Array,
    loss_part: Callable[[float], tuple[float, float]],
    initial_slope: float,
    accuracy: float = 0.02,
    sharp: float | None = None,
) -> float:
    """Return a step at which the slope has fallen to ``accuracy`` times the initial one.

    ``loss_part(t)`` gives the first two derivatives of Σ ω·g along the line. ``sharp`` is what the
    terms that are not smooth gain over the whole step. Their chord stands in for them, and the
    step is then at most 1.
    """
    pull = form.penalty.ridge * direction
    bend = float(pull @ direction)
    rest = float(form.linear @ direction) + float(pull @ theta) + (sharp or 0.0)
    low, low_slope, high, high_slope = 0.0, initial_slope, math.inf, math.inf
    t, leap, previous = 1.0, 4.0, -initial_slope
    for _ in range(60):
        slope, curvature = loss_part(t)
        slope, curvature = slope + rest + t * bend, curvature + bend
        if abs(slope) <= -accuracy * initial_slope or (sharp is not None and t == 1 and slope < 0):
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
        # On an exponential, Newton's method cuts the slope steadily but hardly moves.
        if converging and low < guess < high and slope < -1e3 * initial_slope:
            t = guess
        elif low and high < math.inf:
            t = math.sqrt(low) * math.sqrt(high)
        else:
            # Where curvature is nearly absent, a Newton step is off by many orders of magnitude.
            t, leap = (low * leap if low else high / leap), min(leap**1.5, 1e20)
    return low


def _along(shape: Shape, t: float, block: Block) -> tuple[float, float]:
    change = block.X[:, 1]
    slope, curvature = shape.derivatives(block.arguments(block.X[:, 0] + t * change))
    return block.total(slope * block.signed(change)), block.total(curvature * change * change)


def search_rows(
    form: Form, theta: Array, direction: Array, initial_slope: float, sharp: float | None = None
) -> float:
    """Search along a line in one pass: its trial steps read only two kept scores per row."""
    passes = form.meter.passes
    lines = [(p.shape, p.rows.project([theta, direction])) for p in form.parts if p.is_smooth]
    form.meter.passes = min(form.meter.passes, passes + 1)

    def loss_part(t: float) -> tuple[float, float]:
        return add_all(
            [(0.0, 0.0), *(rows.reduce(partial(_along, shape, t)) for shape, rows in lines)]
        )

    return search(form, theta, direction, loss_part, initial_slope, sharp=sharp)
