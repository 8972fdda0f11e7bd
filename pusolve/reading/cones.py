"""Turn the curved conditions that no slack took into the objective into cones and lines."""

from dataclasses import dataclass

import numpy as np

from pusolve.reading.affine import Affine, Values, ratio
from pusolve.reading.functions import Length, Power
from pusolve.reading.model import Condition, Model, Summand, UnreadableError, Use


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
        if summand.function is None:
            _add_largest(model, condition, summand)
        elif isinstance(summand.function, Length | Power) and summand.function.degree in (None, 2):
            _add_norms(model, condition, summand)
        else:
            why = "that is read in the objective, but not in a constraint or inside another atom"
            raise UnreadableError(summand.source, why)


def _cone(model: Model, top: Affine, *parts: Affine, norm: int = 2) -> Cone:
    """Require each row of ``top`` to be at least the norm of its share of the parts' rows."""
    ends = np.cumsum([len(each) for each in (top, *parts)])
    order = np.hstack(
        [ids.reshape(len(top), -1) for ids in np.split(np.arange(ends[-1]), ends[:-1])]
    )
    radius = float(top.offset[0]) if _is_radius(top) else None
    rows = Affine.stack([top, *parts]).take(order.ravel())
    model.conditions.append(cone := Cone(rows, width=order.shape[1], norm=norm, radius=radius))
    return cone


def _is_radius(top: Affine) -> bool:
    return len(top) == 1 and not top.blocks and top.offset[0] >= 0


def _add_largest(model: Model, condition: Condition, summand: Summand) -> None:
    """Add an ℓ₁ ball if the condition is one, and otherwise an unknown for each term."""
    (first, second, *others), weight = summand.lines, summand.weight
    top, both = -condition.rows.pruned(), (first.rows + second.rows).pruned()
    if _is_radius(top) and not (others or both.blocks or both.offset.any()):
        ball = _cone(model, top, first.rows.times(weight), norm=1)

        def undo_ball(values: Values) -> None:
            condition.dual, slope = -ball.dual[:1], ball.dual[1:]
            first.dual, second.dual = (weight * (condition.dual + s * slope) / 2 for s in (1, -1))

        model.undo_duals.append(undo_ball)
        return
    total = Condition(condition.rows + model.above(summand.lines).rows.times(weight).summed(1))
    model.conditions.append(total)
    model.undo_duals.append(lambda values: setattr(condition, "dual", total.dual))


def _add_norms(model: Model, condition: Condition, summand: Summand) -> None:
    """Add cones for 2-norms, or for sums of squares."""
    line: Use = model.above(summand.lines) if summand.lines[1:] else summand.lines[0]
    top, n = -condition.rows.pruned(), len(condition.rows)
    if not top.blocks and top.offset.min() < 0:  # No norm is negative, which a line says too.
        model.conditions.append(Condition(-top))
        return
    if isinstance(summand.function, Length):
        factor, slopes = np.ones(len(line.rows)), np.ones((n, 1))
        cone = _cone(model, top, line.rows)
    elif not top.blocks:
        factor, root = np.sqrt(summand.weight), np.sqrt(top.offset)
        cone, slopes = (
            _cone(model, Affine.constant(root), line.rows.times(factor)),
            ratio(np.full(n, 0.5), root)[:, None],
        )
    else:
        # ‖z‖² ≤ t is ‖(t/s − s, 2z)‖ ≤ t/s + s for any s, and is best scaled where s² is near t.
        factor, usual = 2 * np.sqrt(summand.weight), summand.weight * line.rows.offset**2
        s = np.sqrt(usual.reshape(n, -1).sum(axis=1))
        s[s == 0] = 1.0
        sides = (top.times(1 / s) + Affine.constant(side * s) for side in (1, -1))
        cone, slopes = _cone(model, *sides, line.rows.times(factor)), np.c_[1 / s, 1 / s]

    def undo(values: Values) -> None:
        of_top, of_line = np.hsplit(cone.dual.reshape(n, -1), [slopes.shape[1]])
        condition.dual, line.dual = -np.sum(slopes * of_top, axis=1), factor * of_line.ravel()

    model.undo_duals.append(undo)
