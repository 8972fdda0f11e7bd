"""The Hessian's share of a pass: exact, or from rows drawn in proportion to their curvature."""

from dataclasses import dataclass

import numpy as np

from pusolve.losses import Array, PerRow
from pusolve.rows import Block, pick
from pusolve.rows.block import rows_per_block


@dataclass(frozen=True)
class GramSum:
    """A Gram matrix, and weighted rows that wait to be added until they fill a matrix product."""

    done: Array | float
    waiting: tuple[Block, ...] = ()

    def __add__(self, other: "GramSum") -> "GramSum":
        both = GramSum(self.done + other.done, self.waiting + other.waiting)
        count = sum(map(len, both.waiting))
        if count and count >= rows_per_block(both.waiting[0].n_features, gram=True):
            return GramSum(both.matrix())
        return both

    def matrix(self) -> Array:
        if not self.waiting:
            return np.asarray(self.done)
        rows = Block.stack(self.waiting)
        return self.done + rows.gram(rows.weight)


def sampled_gram(block: Block, diagonal: PerRow, rate: float) -> GramSum:
    """Estimate Σ diagonal·aaᵀ, taking a row with probability min(1, rate·diagonal)."""
    if not isinstance(diagonal, np.ndarray):
        return GramSum(block.gram(diagonal))
    if rate == np.inf:
        chosen = np.flatnonzero(diagonal > 1e-20 * diagonal.max())
    else:
        # Systematic sampling: a row is drawn when the running sum of the chances passes a whole
        # number. The phase differs by block, so that thinly sampled blocks stay unbiased.
        phase = block.start * 0.6180339887498949 % 1
        ticks = np.floor(np.minimum(diagonal * rate, 1).cumsum() + phase)
        ticks[1:] -= ticks[:-1].copy()
        chosen = (ticks != 0).nonzero()[0]
        diagonal = np.maximum(diagonal, 1 / rate)
    if len(chosen) == len(block):
        return GramSum(block.gram(diagonal))
    drawn = Block(block.X[chosen], diagonal[chosen], 0.0, one=pick(block.one, chosen))
    return GramSum(0.0, (drawn,))
