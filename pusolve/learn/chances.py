"""The probabilities that a loss's scores stand for."""

import numpy as np

from pusolve.losses import Array, Loss


def has_chances(loss: Loss) -> bool:
    """Whether the best score under the loss tells the chance of a positive. A kink hides it."""
    return loss.linear_composite and loss.shape is not None and loss.shape.width > 0


def chances(scores: Array, loss: Loss) -> Array:
    """Return the chances of a negative and of a positive, in two columns.

    With a composite slope a, the best score f at a chance p has −ℓ′(−f) = a·p, and p = ½ at f = 0.
    """
    assert loss.shape is not None and loss.composite_slope is not None
    a, slope = loss.composite_slope, loss.shape.slope
    positive = np.clip((slope(scores) + (a / 2 - slope(np.zeros(1)))) / a, 0, 1)
    return np.column_stack([1 - positive, positive])
