"""Draw a part of weighted rows that stands for all of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows import Indices


def make_rng(random_state: Any) -> np.random.Generator:
    """Return a generator for anything that scikit-learn or NumPy takes as a seed."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            "random_state must be a non-negative whole number, a NumPy Generator or RandomState, "
            f"or None, got {random_state!r}."
        ) from None


def priorities(weight: Array, rng: np.random.Generator) -> Array:
    """Return random keys. The rows with the largest are a sample in proportion to weight."""
    return weight / weight.max() / (1 - rng.random(len(weight)))


def draw(weight: Array, most: int, rng: np.random.Generator) -> tuple[Indices, Array]:
    """Return at most so many rows in order, and weights for them with the total of all rows.

    This is priority sampling (Duffield, Lund and Thorup 2007). A heavy row is sure to be drawn and
    keeps its weight. Light ones are drawn in proportion to theirs, and then weigh the same.
    """
    if np.count_nonzero(weight) <= most:
        return np.flatnonzero(weight), weight[weight > 0]
    keys = priorities(weight, rng)
    order = np.argpartition(-keys, most)
    rows = np.sort(order[:most])
    drawn = np.maximum(weight[rows] / weight.max(), keys[order[most]])
    return rows, drawn * (weight.sum() / drawn.sum())


def draw_each_kind(
    labelled: NDArray[np.bool_], weight: Array, n_pos: int, n_unl: int, rng: np.random.Generator
) -> tuple[Indices, Array]:
    """Apply ``draw`` to the positives and to the unlabeled rows."""
    kept = np.zeros(len(weight))
    for kind, most in ((labelled, n_pos), (~labelled, n_unl)):
        rows, drawn = draw(weight * kind, most, rng)
        kept[rows] = drawn
    return np.flatnonzero(kept), kept[kept > 0]
