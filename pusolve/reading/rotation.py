"""Make small smooth limits on sums of squares cones, which take one solve where tangents take six.

‖z‖² ≤ t is ‖(z, t/2s − s/2)‖ ≤ t/2s + s/2 for any s > 0. A power of two divides exactly, but the
sums lose the digits of t unless s is near √t. So s is guessed, and the model is left a doubt.
"""

import numpy as np

from pusolve.certificate.measure import FEASIBILITY
from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array
from pusolve.reading.affine import ROUNDING, Affine, Values, ratio
from pusolve.reading.cones import add_cone
from pusolve.reading.functions import Power
from pusolve.reading.model import Condition, Model, Summand
from pusolve.rows.columns import dense

_MOST_ENTRIES, _MOST_CONES = 500_000, 300  # With more, tangents are the quicker.
_OTHERS = 10  # What another term's entry counts for. Beside cones it loses its quickest method.
_COARSEST = 1e-5  # The least share of s² that t may be.
_CLOSEST = 1e-6  # A cone does badly where a fit leaves less than this share of its squared targets.
_STIFF, _LARGEST = 1e3, 1e65


def rotate(model: Model) -> None:
    """Rewrite the limits if all are such, and their sizes can be guessed."""
    limits = [each for each in model.conditions if each.is_limit]
    sums = [s for each in limits if (s := each.summand) and s.function == Power(2.0)]
    if not 0 < len(sums) == len(limits) or any(s.lines[1:] for s in sums) or model.fork is not None:
        return
    rows = [s.lines[0].rows.times(np.sqrt(s.weight)) for s in sums]
    keys = {key for each in rows for key in each.blocks}
    width, counts = sum(model.sizes[key] for key in keys), [len(each.rows) for each in limits]
    ties = [c.rows for c in model.conditions if c.is_equality and c.rows.blocks.keys() <= keys]
    height = max(sum(map(len, rows + ties)), width)
    others = [*model.conditions, *(line for each in model.summands for line in each.lines)]
    size = height * width + _OTHERS * sum(
        b.matrix.size for u in others for b in u.rows.blocks.values()
    )
    if not width or size > _MOST_ENTRIES or sum(counts) > _MOST_CONES:
        return
    if (z := _usual(rows, ties)) is None:
        return
    ends = np.cumsum([*map(len, rows)])
    for limit, summand, own in zip(limits, sums, np.split(z, ends), strict=False):
        size = np.linalg.norm(own.reshape(len(limit.rows), -1), axis=1)
        _rotate(model, limit, summand, np.ldexp(1.0, np.frexp(size)[1]))


def _usual(rows: list[Affine], ties: list[Affine]) -> Array | None:
    """Guess the rows' sizes from their least squares under some equalities, unless those vanish."""
    whole, n = Affine.stack(rows + ties), sum(map(len, rows))
    A, b = np.hstack([dense(each.multiplied()) for each in whole.blocks.values()]), whole.offset
    if not np.abs(np.c_[A, b]).max() < _LARGEST:  # Or it is NaN, which a later error explains.
        return None
    if not b.any():
        return np.abs(A[:n]).mean(axis=1)
    factors = ratio(
        np.full(len(b) - n, _STIFF * np.linalg.norm(A[:n])), np.linalg.norm(A[n:], 2, 1)
    )
    A[n:], b[n:] = factors[:, None] * A[n:], factors * b[n:]
    x = Cholesky(A.T @ A, 0.0, 1e-14).solve(-b @ A)
    z, terms = (A @ x + b)[:n], np.sqrt(A[:n] ** 2 @ x**2 + b[:n] ** 2)
    if len(b) <= len(x):  # So few rows are always fitted, and other terms decide.
        return terms
    return np.hypot(z, _CLOSEST**0.5 * terms) if z @ z > _CLOSEST * terms @ terms else None


def _rotate(model: Model, limit: Condition, summand: Summand, s: Array) -> None:
    (line,), top, roots = summand.lines, -limit.rows, np.sqrt(summand.weight)
    head, side = (top.times(0.5 / s) + Affine.constant(sign * s / 2) for sign in (1, -1))
    model.conditions.remove(limit)
    cone = add_cone(model, head, side.heading(line.rows.times(roots)))

    def undo(values: Values) -> None:
        duals = cone.dual.reshape(len(s), -1)
        limit.dual, line.dual = -duals[:, :2].sum(axis=1) / (2 * s), roots * duals[:, 2:].ravel()

    def doubt(values: Values) -> float:
        used, given = summand.terms(values).reshape(len(s), -1).sum(axis=1), top.at(values)
        if np.any((used > given + FEASIBILITY * used) | (given < _COARSEST * s * s)):
            return np.inf
        rounding = ROUNDING * (given / s + s) * (np.abs(top.offset) / s + s)
        return float(np.abs(limit.dual) @ (np.maximum(used - given, 0) + rounding))

    model.undo_duals.append(undo)
    model.doubts.append(doubt)
