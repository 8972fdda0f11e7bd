"""Where the interior point starts when it knows nothing of the answer."""

from dataclasses import replace

import numpy as np

from pusolve.form import Form
from pusolve.losses import Array
from pusolve.solvers.native.design import Design
from pusolve.solvers.native.interior_point.barrier import Group

_WEAKEST = 1e-9  # The least ridge that a start reckons with, in natural units.


def cold_start(design: Design, groups: list[Group]) -> tuple[Array, float]:
    """Return a θ, and a μ as large as the scores can be.

    Too large a μ costs a few iterations; too small a one, hundreds.
    """
    form, block, unit = design.form, design.block, design.form.usual_slope
    theta = form.penalty.project(np.zeros(form.n_features + 1))
    z, middle, size = design.z(theta), np.zeros(len(block)), form.scale
    for group in groups:
        # What the row would cost at a usual slope, as a multiple of its weight in the barrier.
        usual = 1.0 if group.shape.is_constraint else min(group.shape.high - group.shape.low, unit)
        size = max(size, usual * group.total(np.abs(z[group.span])) / form.mass / unit)
        if group.span.stop <= len(block) and len(group.ends) == 2 and group.shape.pieces:
            middle[group.span] = (group.shape.low + group.shape.high) / 2
    observed = design.ids < form.n_rows  # The observations are the first parts.
    data, ridge = replace(block, weight=np.where(observed, block.weight, 0.0)), form.penalty.ridge
    gradient = block.moment(block.signed(middle)) + form.linear
    if not ridge[-1]:
        gradient -= gradient[-1] / form.mass * data.moment(1.0)
    far = _held_back(form, gradient)
    if not all(part.shape.pieces for part in form.parts if not part.is_data):
        theta = form.penalty.project(-far)  # A power's tangent at zero says nothing of this.
    # A risk with a floor holds the scores back, however weak the ridge. From further out, rounding
    # would leave large coefficients on dependent columns, which no later step removes.
    held = ridge if form.may_be_unbounded else np.maximum(ridge, _WEAKEST * form.usual_curvature)
    for direction in (np.where(ridge > 0, gradient / held, 0.0), far):
        if direction.any():
            scores = block.scores(direction)
            size += data.total(np.abs(scores - data.total(scores) / form.mass)) / form.mass
    return theta, unit * size / (float(groups[0].spread.min()) if form.data else 1.0)


def clearances(design: Design, groups: list[Group], z: Array) -> Array:
    """Return how far from its wall each row starts at the least: as far as the worst is beyond.

    The step that mends that one moves the others as much, and would be cut short by a nearer wall.
    """
    form, walls = design.form, [each for each in groups if each.shape.is_constraint and each.ends]
    misses = [(each.span, each.shape.violation(z[each.span])) for each in walls]
    if not any(miss.any() for _, miss in misses):
        return np.zeros(len(z))
    squares = design.block.scaled(1 / form.spread[:-1]).row_squares()
    lengths = np.append(np.sqrt(squares), 1 / form.spread[design.index])
    worst = max(np.max(miss / lengths[at], where=lengths[at] > 0, initial=0) for at, miss in misses)
    return min(worst, form.scale) * lengths


def _held_back(form: Form, gradient: Array) -> Array:
    """Return the step down a gradient at which the penalties that are rows stop it, if they do."""
    direction = gradient / form.spread**2
    rising = [part for part in form.parts if not part.is_data and part.shape.width == np.inf]
    lines = [(p.shape, p.rows.whole(), p.rows.whole().scores(direction)) for p in rising]
    for t in 10.0 ** np.arange(-6, 18) if rising and form.linear.any() else ():
        slope = sum(rows.total(shape.slope(t * z) * z) for shape, rows, z in lines)
        if slope + 2 * t * form.penalty.smooth_value(direction) >= gradient @ direction:
            return t * direction
    return 0 * direction
