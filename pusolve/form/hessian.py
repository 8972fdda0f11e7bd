"""The Hessian's share of a pass: exact, or from rows drawn in proportion to their curvature."""

from dataclasses import dataclass

import numpy as np

from pusolve.losses import Array, PerRow
from pusolve.rows import Block, pick
from pusolve.rows.block import rows_per_block

_GOLDEN = 0.6180339887498949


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
        # The multiples of the golden ratio stand in for random numbers, and are spread more evenly.
        luck = np.arange(block.start + 1.0, block.start + 1.0 + len(block)) * _GOLDEN
        luck -= np.floor(luck)
        chosen = (diagonal * rate > luck).nonzero()[0]
    weight = np.maximum(diagonal[chosen], 1 / rate)
    if len(chosen) == len(block):
        return GramSum(block.gram(weight))
    if len(chosen) >= block.rows_worth_a_gram:
        return GramSum(block.gram_of(chosen, weight))
    return GramSum(0.0, (Block(block.X[chosen], weight, 0.0, one=pick(block.one, chosen)),))
