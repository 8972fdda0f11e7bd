"""Weigh the members of a ranker by their held-out scores."""

import numpy as np

from pusolve.learn.ranking.fit import log_loss
from pusolve.learn.sample import Sample, balanced
from pusolve.losses import Array

# A member's say falls by e where it explains this share less than the best one does. Choosing more
# sharply, as stacking does, fits the quirks of how P was collected and ranks true positives worse.
_TOLERANCE = 0.3
_LEAST_SAY = 0.05  # Relative to the best member's. One with less is not worth its time.
_MAX_STRETCH = 3.0  # Scores that are fainter than the best ones by more than this are mostly noise.


def member_weights(held_out: list[Array], sample: Sample) -> Array:
    """Return weights that sum to 1, and are 0 for members that add nothing."""
    losses = np.array([log_loss(scores, sample.labelled, sample.weight) for scores in held_out])
    # Where little is explained, the differences are noise, and the members count equally.
    explained = max(np.log(2) - losses.min(), 0) + _TOLERANCE * np.sqrt(sample.noise)
    say = np.exp((losses.min() - losses) / (_TOLERANCE * explained))
    say[say < _LEAST_SAY] = 0

    # A member that its penalty has shrunk more would otherwise hardly move the order.
    known = ~np.isnan(held_out).any(axis=0)
    labelled = sample.labelled[known]
    contrast = balanced(labelled, sample.weight[known]) * np.where(labelled, 2, -2)
    separation = np.array(held_out)[:, known] @ contrast
    least = max(separation[np.argmin(losses)] / _MAX_STRETCH, sample.noise)
    weights = say / np.maximum(separation, least)
    return weights / weights.sum()
