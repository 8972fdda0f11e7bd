"""Split the rows of a kinked problem into those near a kink and those whose slope is known."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pusolve.form import Kinked, NormalForm
from pusolve.losses import Array
from pusolve.rows import Block, Indices, MemoryRows


@dataclass(frozen=True)
class WorkingSet:
    """The rows ``ids``, in memory. ``fixed`` sums the slopes that the rest have at ``anchor``."""

    loss: Kinked
    anchor: Array
    margin: float
    ids: Indices
    block: Block
    fixed: Array

    @classmethod
    def gather(cls, form: NormalForm, anchor: Array, margin: float) -> "WorkingSet":
        """Collect, in one pass, the rows within ``margin`` of a kink."""
        assert isinstance(form.loss, Kinked)
        fixed, ids, blocks = form.rows.reduce(partial(_split, form.loss, anchor, margin))
        return cls(form.loss, anchor, margin, np.concatenate(ids), Block.stack(blocks), fixed)

    def reduced(self, form: NormalForm) -> NormalForm | None:
        """Return the problem on these rows, or None if they cannot balance the intercept."""
        mass, linear = self.block.total(1.0), form.linear + self.fixed
        highest = self.loss.top * (mass - self.block.total(self.block.y)) / 2
        balanced = highest - self.loss.top * mass < -linear[-1] < highest
        if not mass > 0 or (form.fit_intercept and not balanced):
            return None
        return form.altered(rows=MemoryRows.of(self.block), linear=linear, mass=mass)

    def widened(self, form: NormalForm, theta: Array) -> "WorkingSet | None":
        """Add the fixed rows that have crossed a kink at θ, in one pass.

        Returns this same set if there are none, and None if there are so many that θ is far off.
        """
        share = 2 * len(self.ids) / form.rows.n_rows
        visit = partial(_crossed, self.loss, self.anchor, theta, self.ids, share)
        count, numbers, blocks = form.rows.reduce(visit)
        if not count or count > max(len(self.ids), 100):
            return None if count else self
        added, ids = Block.stack(blocks), np.concatenate([self.ids, *numbers])
        fixed = self.fixed - added.moment(self.loss.slope(added.scores(self.anchor), added.y))
        order = np.argsort(ids)
        block = Block.stack([self.block, added]).take(order)
        return WorkingSet(self.loss, self.anchor, self.margin, ids[order], block, fixed)


def _split(loss: Kinked, anchor: Array, margin: float, block: Block) -> tuple:
    f = block.scores(anchor)
    near = (loss.distance(f, block.y) <= margin).nonzero()[0]
    slope = loss.slope(f, block.y)
    slope[near] = 0
    return block.moment(slope), [near + block.start], [block.take(near)]


def _crossed(
    loss: Kinked, anchor: Array, theta: Array, ids: Indices, share: float, block: Block
) -> tuple:
    """Count the fixed rows whose slope differs at θ, and return up to a ``share`` of all."""
    wrong = loss.slope(block.scores(theta), block.y) != loss.slope(block.scores(anchor), block.y)
    wrong[block.locate(ids)[1]] = False
    found = wrong.nonzero()[0]
    kept = found[: int(share * len(block)) + 32]
    return (len(found), [kept + block.start], [block.take(kept)]) if len(found) else (0, [], [])
