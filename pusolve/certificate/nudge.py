"""Move the dual row by row, so that r changes by a given amount on some coordinates.

A move by G⁻¹ can only be bounded, and loosely where rooms differ widely or G is sparse. This one
takes the least share of each room, and is then measured, so its factorisation is not trusted. The
bound on G⁻¹ is left with its rounding, for which the least of rooms is ample.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from pusolve.certificate.claim import Duals
from pusolve.certificate.duals import Inward, Multipliers, kept_inside
from pusolve.certificate.measure import Frame, room_gram
from pusolve.form import Form, Part
from pusolve.form.parts import TINY_NORM
from pusolve.linalg.conjugate import steps
from pusolve.linalg.low_rank import factor_damped
from pusolve.linalg.rounding import UNDERFLOW
from pusolve.losses import Array, PerRow, clamp
from pusolve.losses.shape import Bend
from pusolve.penalties import Cone, Length
from pusolve.rows import add_all

# Times the least room, the most that a row counts for. Its square must be factored, and where that
# leaves this share of the aim, the next is tried.
_WIDEST, _MISSED = (3e3, 10.0), 1e-3
_SPENT = 1e-4  # A dual that is pushed below this share of the least room can only be zero.
_GROUP = 50  # The normal of a larger group would fill a sparse matrix, and is left to the steps.
_STEPS, _SOLVED = 12, 1e-13
_ASTRAY = 30  # A residual that grows so much is chasing its rounding along a null direction.

Measured = list[tuple[Array, PerRow]]  # The u and the room of each block of a part.


class _Rows:
    """A part's duals as they were measured, and their ``shift``.

    Each gives way to a score by ``give``, but by ``held`` less along its group's ``normal``.
    """

    def __init__(
        self,
        part: Part,
        duals: Measured,
        opened: Inward,
        excess: float,
        frame: Frame,
        widest: float,
    ) -> None:
        self.part, self.block, self.least = part, part.rows.whole(), opened.room(part.shape)
        self.u, weight = np.concatenate([u for u, _ in duals]), self.block.weight
        self.room = np.concatenate([room + 0 * u for u, room in duals]) * (weight > 0)
        # Where g is curved, a row runs out of its share of the excess before it runs out of room.
        free = np.fmin(self.room, np.sqrt(excess * self.room / (part.shape.bend * weight)))
        (self.shift, self.trial, self.normal), along = np.zeros((3, len(self.u))), free
        if isinstance(shape := part.shape, Length | Cone):
            # Along a sphere a dual can go about the root of its distance from it.
            heads = shape.groups.leads & isinstance(shape, Cone)
            length = shape.groups.norms(self.u * ~heads)
            self.normal = shape.groups.directions(np.where(heads, length, self.u))
            self._fits = shape.groups.counts <= (_GROUP if frame.is_sparse else math.inf)
            is_few = np.count_nonzero(shape.groups.leads & ~self._fits & (length > 0)) <= _STEPS / 2
            along = np.maximum(free, np.sqrt(self.room * length) * (self._fits | is_few))
        # An equality's room costs nothing, but with all of it the other rows would be rounding.
        most = widest * (min(self.least, opened.share) if shape.is_constraint else self.least)
        across, self.give = (
            weight * (np.minimum(each, most) / opened.share) ** 2 for each in (free, along)
        )
        self.held = self.give - across

    def gram(self, frame: Frame) -> Any:
        gram = room_gram(frame, self.part.label, self.block, self.give).matrix
        if isinstance(shape := self.part.shape, Length | Cone) and self.held[self._fits].any():
            terms = ((self.normal * self._fits, self.block.weight * self.held * self._fits),)
            sums, weights = Bend(0.0, shape.groups.labels, terms).coupling()
            gram = gram - room_gram(frame, self.part.label, self.block.mixed(sums), weights).matrix
        return gram

    def answer(self, t: Array) -> Array:
        """Return the shift that scores under t bring about."""
        f = self.block.scores(t)
        return self.give * f - self.held * self.normal * self.part.shape.together(self.normal * f)

    def moved(self) -> Multipliers:
        """Take as much of the shift as each row has room for.

        Along a ray of minimisers the duals must be zero. Those are the ones that keep falling.
        """
        shape, u, shift, room = self.part.shape, self.u, self.shift, self.room
        if shape.is_blockwise:
            shift = shift - self.normal * np.maximum(shape.together(self.normal * shift) - room, 0)
            left = shape.dual(0 * u, self.block.signed(u + shift)).room
            most = np.where(
                shape.together(np.where(left < room / 100, 1.0, 0.0)), 0.99 * room, np.inf
            )
            return Multipliers(u + clamp(shift, -most, most))
        v = kept_inside(shape, self.block.signed(u), self.block.signed(shift))
        is_left = np.abs(v) >= np.minimum(_SPENT * self.least, np.abs(self.u) / 2)
        return Multipliers(self.block.signed(v * is_left))


@dataclass(frozen=True)
class Nudge:
    """Slopes in f to add, which add ``change`` to r, give or take ``radius``.

    ``energy`` and ``reach`` are those of a ``Correction``. If it reaches too far, ``hints`` are a
    better dual to start from.
    """

    shifts: Duals
    change: Array
    radius: Array
    energy: float
    reach: float
    hints: dict[int, Multipliers]


def _shift(terms: Sequence[_Rows], frame: Frame, aim: Array) -> Array:
    """Set the shifts, and return their sum in r. Conjugate gradients find what the factors lose."""
    gram = add_all(rows.gram(frame) for rows in terms)
    factors = factor_damped(gram, np.zeros(len(frame.columns)))

    def image(way: Array) -> Array:
        for rows in terms:
            rows.trial = rows.answer(way)
        return sum((rows.block.moment(rows.trial) for rows in terms), 0 * aim)

    def precondition(residual: Array) -> Array:
        t = 0 * aim
        t[frame.columns] = factors.solve(residual[frame.columns])
        return t

    # The shifts are summed and measured, and not their directions, in which they would cancel.
    residual, change, least = aim.copy(), 0 * aim, math.inf
    for length, _ in islice(steps(image, precondition, residual, _SOLVED), _STEPS):
        shifts = [(rows, rows.shift + length * rows.trial) for rows in terms]
        reached = sum((rows.block.moment(shift) for rows, shift in shifts), 0 * aim)
        residual[:] = aim - reached
        miss = float(np.linalg.norm(residual[frame.columns]))
        if not miss <= _ASTRAY * least:
            break
        change, least = reached, min(least, miss)
        for rows, shift in shifts:
            rows.shift = shift
    return change


def nudge(
    form: Form, duals: Sequence[Measured], opened: Inward, frame: Frame, aim: Array, allowed: float
) -> Nudge | None:
    """Aim at a change in r on the frame's columns, given the ``allowed`` excess."""
    excess = allowed / sum(part.rows.n_rows for part in form.parts)
    for widest in _WIDEST:
        pairs = zip(form.parts, duals, strict=True)
        terms = [_Rows(*each, opened, excess, frame, widest) for each in pairs]
        try:
            change = _shift(terms, frame, aim)
        except np.linalg.LinAlgError:
            return None
        if np.abs(aim - change)[frame.columns].max() <= _MISSED * np.abs(aim[frame.columns]).max():
            break
    radius, energy, reach = np.zeros(len(aim)), 0.0, 0.0
    for rows in terms:
        size, source = np.abs(rows.shift), rows.part.source
        shares = np.where(size, size / rows.room, 0.0)
        radius += 2 * source.sum_error * rows.block.magnitudes().moment(size)
        radius += UNDERFLOW * (source.norms + 1)
        energy += rows.block.total(shares * size)
        reach = max(reach, shares.max() * (rows.part.shape.reach < math.inf))
    if not energy < math.inf:
        return None
    shifts = {rows.part.slot: rows.shift for rows in terms}
    hints = {rows.part.slot: rows.moved() for rows in terms}
    return Nudge(shifts, change, radius, 1.01 * math.sqrt(energy) + TINY_NORM, 1.01 * reach, hints)
