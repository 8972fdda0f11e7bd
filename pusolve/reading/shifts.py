"""Hold at zero what a softmax leaves open.

Adding one number to a column's coefficient in every class changes no likelihood. But the linear
terms cancel along that direction only up to the rounding of 1/n, so no bound could be proven.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.reading.affine import ROUNDING, Affine
from pusolve.reading.model import Condition, Model


def pin_shifts(model: Model) -> None:
    """Pin one entry of each such direction."""
    for scores, width, *_ in model.scores:
        if scores.blocks and scores.blocks.keys() <= model.sizes.keys():
            _pin(model, scores, width)


def _pin(model: Model, scores: Affine, width: int) -> None:
    # The entries that multiply one column of data, in whichever class, have one signature.
    probe = np.random.default_rng(0).normal(size=len(scores) // width).repeat(width)
    signatures = [block.pull(probe) for block in scores.blocks.values()]
    _, firsts, labels = np.unique(
        np.concatenate(signatures), return_index=True, return_inverse=True
    )
    if not (is_open := np.bincount(labels) >= width).any():
        return
    ends = np.cumsum([0, *map(len, signatures)])
    members = sparse.eye_array(len(firsts), format="csr")[labels]
    directions = {
        key: members[a:b] for key, a, b in zip(scores.blocks, ends, ends[1:], strict=False)
    }

    def along(rows: Affine, measure: Callable[[Any], Any] = sparse.csr_array) -> sparse.csr_array:
        held = rows.blocks.keys() & directions.keys()
        parts = (
            measure(sparse.csr_array(rows.blocks[k].multiplied())) @ directions[k] for k in held
        )
        return sum(parts, sparse.csr_array((len(rows), len(firsts))))

    noise = ROUNDING * np.sqrt(len(probe))
    linear = [each for each in model.summands if each.is_linear and each.branch is None]
    bent = [line for each in model.costs if each not in linear for line in each.lines]
    for use in (*model.conditions, *reversed(bent)):
        if is_open.any():
            # A constraint on the likelihood has added those linear terms up.
            allowed = noise * along(use.rows, abs).sum(axis=0) if len(use.rows) == 1 else 0
            is_open &= abs(along(use.rows)).sum(axis=0) <= allowed
    slope, size = np.zeros((2, len(firsts)))
    for each in linear if is_open.any() else ():
        moves = along(each.lines[0].rows)
        slope += each.weight @ moves
        size += abs(each.weight) @ abs(moves)
    pinned = firsts[is_open & (np.abs(slope) <= noise * size)]
    for key, start, end in zip(scores.blocks, ends, ends[1:], strict=False):
        if len(ids := pinned[(pinned >= start) & (pinned < end)] - start):
            model.conditions.append(Condition(Affine.variable(key, end - start, ids), True))
