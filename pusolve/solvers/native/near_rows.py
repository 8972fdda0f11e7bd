"""Split the rows into those near a kink or a sharp bend, and those whose slope is known."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.certificate import Hint, Iterate, Multipliers
from pusolve.form import Form, Label
from pusolve.losses import Array
from pusolve.rows import Block, Indices

_COLLECTED = 2**23  # The most entries that are gathered from rows that are not in memory.
_THIN = 5  # A column with fewer entries among the near rows,
_LOOSE = 100  # whose ridge lets its scores move by this many margins,
_FURTHER = 60  # has its rows taken from this many margins away.
_FEW_CROSSED = 100  # So many rows may always be added. More than the set holds means θ is far off.


def worth_gathering(form: Form) -> float:
    """Return the most rows that are worth copying into a smaller problem of the same kind."""
    count = form.n_rows / 12 if form.n_entries > 10**6 else 0
    return count if form.in_memory else min(count, _COLLECTED / form.n_features)


@dataclass(frozen=True)
class NearRows:
    """For each part of the data, the rows ``ids``, in memory.

    ``fixed`` sums the slopes that all other rows have at ``anchor``.
    """

    anchor: Array
    margin: float
    ids: tuple[Indices, ...]
    blocks: tuple[Block, ...]
    fixed: Array

    @classmethod
    def gather(cls, form: Form, anchor: Array, margin: float) -> "NearRows":
        """Collect the rows within ``margin`` of a kink, as a rule in one pass.

        A coefficient whose column has hardly any of them would run off, as a rare category's does.
        The rows of such columns are taken from further away.
        """
        near = cls._within(form, anchor, margin, np.zeros(0, np.intp))
        counts = sum(block.column_counts(_THIN) for block in near.blocks)
        # Were all its rows' slopes wrong, a column would move their scores by this over its ridge.
        pull = form.mass * form.usual_slope * form.spread**2
        loose = pull > _LOOSE * margin * form.penalty.ridge
        thin = np.flatnonzero((counts < _THIN) & loose[:-1])
        return cls._within(form, anchor, margin, thin) if len(thin) else near

    @classmethod
    def _within(cls, form: Form, anchor: Array, margin: float, thin: Indices) -> "NearRows":
        visit = partial(_split, anchor, margin, thin)
        fixed, ids, blocks = zip(*form.having(form.data).each(visit), strict=True)
        joined = tuple(map(np.concatenate, ids)), tuple(map(Block.stack, blocks))
        return cls(anchor, margin, *joined, np.sum(fixed, axis=0))

    def __len__(self) -> int:
        return sum(map(len, self.ids))

    def reduced(self, form: Form) -> Form | None:
        """Return the problem on these rows, or None if they cannot balance the intercept."""
        pairs = zip(form.data, self.blocks, strict=True)
        parts = [part.on(block) for part, block in pairs if block.total(1.0) > 0]
        reduced = form.having([*parts, *form.parts[len(form.data) :]], self.fixed)
        lowest, highest = reduced.intercept_slopes()
        if not parts or not (form.penalty.ridge[-1] or lowest < 0 < highest):
            return None
        # J₀ shrinks with the rows, so that a usual slope stays what it is.
        return replace(reduced, baseline=form.baseline * reduced.mass / form.mass)

    def restrict(self, form: Form, start: Iterate) -> Iterate:
        """Carry a start's dual over to these rows."""
        hints: dict[int, Hint] = dict(start.hints)
        for part, ids in zip(form.data, self.ids, strict=True):
            hint = hints.get(part.slot)
            if isinstance(hint, Multipliers) and hint.ids is None:
                hints[part.slot] = Multipliers(hint.values[ids])
            elif isinstance(hint, Multipliers) and hint.ids is not None:
                _, old, new = np.intersect1d(hint.ids, ids, assume_unique=True, return_indices=True)
                hints[part.slot] = Multipliers(hint.values[old], new)
        return Iterate(start.theta, hints)

    def extend(self, form: Form, found: Iterate) -> Iterate:
        """Carry an answer on these rows back to all."""
        hints: dict[int, Hint] = dict(found.hints)
        for part, ids, block in zip(form.data, self.ids, self.blocks, strict=True):
            hints[part.slot] = Multipliers(block.signed(found.slopes(part.label, block)), ids)
        return Iterate(found.theta, hints)

    def widened(self, form: Form, theta: Array) -> "NearRows | None":
        """Add the fixed rows that have crossed a kink at θ, in one pass.

        Returns this same set if there are none, and None if there are so many that θ is far off.
        """
        known = {part.slot: ids for part, ids in zip(form.data, self.ids, strict=True)}
        visit = partial(_crossed, self.anchor, theta, known, 2 * len(self) / form.n_rows)
        found = form.having(form.data).each(visit)
        count = sum(each[0] for each in found)
        if not count or count > max(len(self), _FEW_CROSSED):
            return None if count else self
        ids, blocks, fixed = list(self.ids), list(self.blocks), self.fixed
        for k, (part, (some, numbers, pieces)) in enumerate(zip(form.data, found, strict=True)):
            if some:
                added, joined = Block.stack(pieces), np.concatenate([ids[k], *numbers])
                fixed = fixed - added.moment(added.signed(part.shape.slope(added.z(self.anchor))))
                order = np.argsort(joined)
                ids[k], blocks[k] = joined[order], Block.stack([blocks[k], added]).take(order)
        return NearRows(self.anchor, self.margin, tuple(ids), tuple(blocks), fixed)


def _split(anchor: Array, margin: float, thin: Indices, part: Label, block: Block) -> Any:
    z = block.z(anchor)
    reach = np.where(block.columns(thin).row_squares(), _FURTHER, 1.0) if len(thin) else 1.0
    near = (part.shape.distance(z) <= margin * reach).nonzero()[0]
    slope = part.shape.slope(z)
    slope[near] = 0
    return block.moment(block.signed(slope)), [near + block.start], [block.take(near)]


def _crossed(
    anchor: Array, theta: Array, known: dict[int, Indices], share: float, part: Label, block: Block
) -> Any:
    """Count the fixed rows whose slope differs at θ, and return up to a ``share`` of all."""
    wrong = part.shape.slope(block.z(theta)) != part.shape.slope(block.z(anchor))
    wrong[block.locate(known[part.slot])[1]] = False
    found = wrong.nonzero()[0]
    kept = found[: int(share * len(block)) + 32]
    return (len(found), [kept + block.start], [block.take(kept)]) if len(found) else (0, [], [])
