"""Turn the curved conditions that no slack took into the objective into cones and lines."""

from dataclasses import dataclass

import numpy as np

from pusolve.reading.affine import Affine, Values, ratio
from pusolve.reading.functions import Length, Power
from pusolve.reading.model import Condition, Model, Summand, Use


@dataclass(eq=False)
class Cone(Condition):
    """In each run of ``width`` rows, the first is at least the norm of the others.

    Attributes
    ----------
    radius : float or None
        The first row, if there is one run and that is a constant. Only then is a
        ``norm`` of 1 possible.
    """

    width: int = 0
    norm: int = 2
    radius: float | None = None


def straighten(model: Model) -> None:
    """Leave only linear conditions and cones in a model."""
    for condition in [each for each in model.conditions if each.summand]:
        model.conditions.remove(condition)
        summand = condition.summand
        assert summand is not None
        (_add_norms if summand.function else _add_largest)(model, condition, summand)


def has_balls(model: Model) -> bool:
    """Whether a model holds 2-norms or squares below constants, as they were read or as cones."""
    cones = (each for each in model.conditions if isinstance(each, Cone) and each.norm == 2)
    return any(cones) or any(map(_is_ball, model.conditions))


def _is_ball(condition: Condition) -> bool:
    rows, function = condition.rows.pruned(), condition.summand and condition.summand.function
    return bool(function and not (condition.is_limit or rows.blocks) and rows.offset.max() < 0)


def square_balls(model: Model) -> None:
    """Make each ball a smooth limit. Without room it has no multiplier, but its tangents do."""
    for ball in filter(_is_ball, model.conditions):
        ball.is_tight, summand = True, ball.summand
        if summand and isinstance(length := summand.function, Length):
            # As ‖z‖²/2r ≤ r/2 it keeps its multiplier.
            summand.weight = np.repeat(-0.5 / ball.rows.offset, length.width)
            summand.function, ball.rows = Power(2.0), ball.rows.times(0.5)


def add_cone(model: Model, top: Affine, rows: Affine, norm: int = 2) -> Cone:
    """Require each row of ``top`` to be at least the norm of its share of the rows."""
    radius = float(top.offset[0]) if _is_radius(top) else None
    cone = Cone(top.heading(rows), width=len(rows) // len(top) + 1, norm=norm, radius=radius)
    model.conditions.append(cone)
    return cone


def _is_radius(top: Affine) -> bool:
    return len(top) == 1 and not top.blocks and top.offset[0] >= 0


def _add_largest(model: Model, condition: Condition, summand: Summand) -> None:
    """Add an ℓ₁ ball if the condition is one, and otherwise an unknown for each term."""
    (first, second, *others), weight = summand.lines, summand.weight
    top, both = -condition.rows.pruned(), (first.rows + second.rows).pruned()
    if _is_radius(top) and not (others or both.blocks or both.offset.any()):
        ball = add_cone(model, top, first.rows.times(weight), norm=1)

        def undo_ball(values: Values) -> None:
            condition.dual, slope = -ball.dual[:1], ball.dual[1:]
            first.dual, second.dual = (weight * (condition.dual + s * slope) / 2 for s in (1, -1))

        model.undo_duals.append(undo_ball)
        return
    total = Condition(condition.rows + model.above(summand.lines).rows.times(weight).summed(1))
    model.conditions.append(total)
    model.undo_duals.append(lambda values: setattr(condition, "dual", total.dual))


def _add_norms(model: Model, condition: Condition, summand: Summand) -> None:
    """Add cones for 2-norms, or for sums of squares below constants."""
    line: Use = model.above(summand.lines) if summand.lines[1:] else summand.lines[0]
    top, n = -condition.rows.pruned(), len(condition.rows)
    if not top.blocks and top.offset.min() < 0:  # No norm is negative, which a line says too.
        model.conditions.append(Condition(-top))
        return
    factor, slope = np.ones(len(line.rows)), np.ones(n)
    if not isinstance(summand.function, Length):
        factor, top = np.sqrt(summand.weight), Affine.constant(np.sqrt(top.offset))
        slope = ratio(slope / 2, top.offset)
    cone = add_cone(model, top, line.rows.times(factor))

    def undo(values: Values) -> None:
        duals = cone.dual.reshape(n, -1)
        condition.dual, line.dual = -slope * duals[:, 0], factor * duals[:, 1:].ravel()

    model.undo_duals.append(undo)
