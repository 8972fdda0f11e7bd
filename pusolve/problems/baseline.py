"""The default J₀ of a problem: the size of objective against which a gap counts as small."""

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Argument, Array
from pusolve.problems.risks import MeanLoss
from pusolve.rows import Block
from pusolve.rows.inputs import LARGEST

_ROWS = 20_000  # On more rows than this, a sample sets the scale well enough.
_HALVINGS = 50


def usual_loss(atom: MeanLoss, fit_intercept: bool) -> float:
    """Return the best constant model's loss, for a term that is not on margins."""
    rows, loss = atom.rows, atom.loss
    assert loss.shape is not None
    summary = rows.summary()
    if loss.shape.curvature and isinstance(rows.offset, float):
        if 0 < max(summary.y_high, -summary.y_low) < 1 / LARGEST:
            raise InputError(
                f"y is so small that its square underflows. Rescale it to above {1 / LARGEST:g}."
            )
        return summary.y_variance + (0.0 if fit_intercept else (summary.y_mean - rows.offset) ** 2)
    block = rows.sample(min(rows.n_rows, _ROWS))
    y, offset = (np.broadcast_to(each, len(block)) for each in (block.y, block.offset))
    mass = block.total(1.0) or np.inf
    if loss.argument is not Argument.LOG_RATE:
        b = _best_shift(atom, block, offset - y) if fit_intercept else 0.0
        return block.total(loss.at(offset + b, y)) / mass
    rate = np.exp(offset)
    if not block.total(y):  # As in Maxent. No constant is best, so the loss at zero stands in.
        return block.total(rate) / mass
    rate = rate * (block.total(y) / block.total(rate) if fit_intercept else 1.0)
    # The loss above that of a model which fits every count.
    return block.total(y * np.log(np.where(y > 0, y / rate, 1.0)) - y + rate) / mass


def _best_shift(atom: MeanLoss, block: Block, z: Array) -> float:
    """Find by bisection the b that minimises the mean of g(z + b)."""
    assert atom.loss.shape is not None
    low, high = -float(z.max()), -float(z.min())
    for _ in range(_HALVINGS):
        b = (low + high) / 2
        low, high = (low, b) if block.total(atom.loss.shape.slope(z + b)) > 0 else (b, high)
    return b
