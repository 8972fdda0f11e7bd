"""The default J₀ of a problem: the objective of a model that has learned nothing."""

from bisect import bisect_left
from enum import Enum

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.losses.typical import typical_mean
from pusolve.problems.risks import MeanLoss
from pusolve.rows import Block
from pusolve.rows.inputs import LARGEST

_ROWS = 20_000  # On more rows than this, a sample sets the scale well enough.
_HALVINGS = 20
MOST_RAISED = 1e3  # By offsets in an exponent. The model may well take them out again.


class Baseline(Enum):
    """What a problem's ``baseline`` stands for."""

    FLOOR = "the user's floor under the scale of an excess, and J₀"
    USUAL = "J₀"
    AT_ZERO = "the scale of an optimum of zero, which says nothing of a typical row"


def usual_loss(atom: MeanLoss, fit_intercept: bool) -> float:
    """Return the best constant model's loss, for a term that is not on margins.

    A row that lies far out on a linear piece counts as a typical one.
    """
    rows, loss = atom.rows, atom.loss
    if (known := getattr(atom, "usual", None)) is not None:
        return known
    summary, is_square = rows.summary(), loss.shape and loss.shape.curvature
    if is_square and isinstance(rows.offset, float):
        if 0 < max(summary.y_high, -summary.y_low) < 1 / LARGEST:
            raise InputError(
                f"y is so small that its square underflows. Rescale it to above {1 / LARGEST:g}."
            )
        return summary.y_variance + (0.0 if fit_intercept else (summary.y_mean - rows.offset) ** 2)
    block = rows.sample(min(rows.n_rows, _ROWS))
    y, offset = (np.broadcast_to(each, len(block)) for each in (block.y, block.offset))
    mass = block.total(1.0) or np.inf
    if not (family := loss.likelihood):
        b = _best_shift(atom, block, offset - y) if fit_intercept else 0.0
        values, weights = loss.at(offset + b, y), np.broadcast_to(block.weight, len(block))
        return block.total(values) / mass if is_square else typical_mean(values, weights)

    def deviance(offset: Array) -> float:
        """The loss above that of a model which fits every label. If no b is best, 0 stands in."""
        b = family.best_shift(offset, y, block.weight + 0 * y) if fit_intercept else 0.0
        return max(block.total(family.at(offset + b, y) - family.least(y)) / mass, 0.0)

    if (found := deviance(offset)) <= MOST_RAISED:
        return found
    return float(np.fmin(found, MOST_RAISED * (1 + deviance(0 * offset))))


def _best_shift(atom: MeanLoss, block: Block, z: Array) -> float:
    """Find by bisection the b that minimises the mean of g(z + b)."""

    def rises(b: float) -> bool:
        return block.total(atom.loss.shape.slope(z + b)) > 0  # type: ignore[union-attr]

    # First between two rows, which no outlier can hold up.
    shifts = np.sort(-z)
    place = min(bisect_left(shifts, True, key=rises), len(z) - 1)
    low, high = float(shifts[max(place - 1, 0)]), float(shifts[place])
    for _ in range(_HALVINGS):
        b = (low + high) / 2
        low, high = (low, b) if rises(b) else (b, high)
    return b
