"""What a solver hands over, and how a dual is made of it on any block of rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pusolve.form import Expansion, Label
from pusolve.losses import Array, Dual, PerRow, Shape, clamp
from pusolve.rows import Block, Indices

_KEPT = 0.01  # A move leaves each dual this share of its distance from an end, and so some room.


@dataclass(frozen=True)
class Multipliers:
    """Slopes in f for a part's rows with the sorted numbers ``ids``, or for all its rows."""

    values: Array
    ids: Indices | None = None


# Multipliers, or a smoothed shape whose slopes stand for them.
Hint = Multipliers | Shape


@dataclass(frozen=True)
class Iterate:
    """A solver's θ, with hints at the dual by slot. Rows without a hint take the slope of g.

    Attributes
    ----------
    next_theta : array, optional
        One step on and not checked: the better point to build on.
    expansion : Expansion, optional
        The form's own expansion at θ, which spares the certificate a pass.
    gram : array, optional
        The exact Hessian of a quadratic form, without the ridge.
    state : object, optional
        What the solver can reuse on another form of the same rows, in a type of its own.
    claimed : str
        The solver's word for its status.
    is_tentative : bool
        Whether the solver has yet to look at some rows, so that a costly proof may be wasted.
    is_exact : bool
        Whether θ is at rounding level, so that there is nothing to finish.
    is_given : bool
        Whether it is a caller's answer to a like problem, and came with its duals.
    """

    theta: Array
    hints: Mapping[int, Hint] = field(default_factory=dict)
    next_theta: Array | None = None
    expansion: Expansion | None = None
    gram: Array | None = None
    state: Any = None
    claimed: str = "optimal"
    is_tentative: bool = False
    is_exact: bool = False
    is_given: bool = False

    def slopes(self, part: Label, block: Block, z: Array | None = None) -> Array:
        """Return the hinted v of a block's rows, neither clipped nor repaired. z may be known."""
        z = block.z(self.theta) if z is None else z
        return Recipe(self.hints).hinted(part, block, z, part.shape.slope(z))


def kept_inside(shape: Shape, v: Array, shift: Array) -> Array:
    """Return v + shift, but short of the ends of the domain."""
    ends = shape.low, shape.high
    return clamp(
        v + shift, *(end + _KEPT * (v - end) if math.isfinite(end) else end for end in ends)
    )


@dataclass(frozen=True)
class Step:
    """Move each u by its room times its score under t, which adds G·t to r."""

    t: Array

    def __call__(self, shape: Shape, block: Block, z: Array, dual: Dual) -> Dual:
        shift = dual.room * block.signed(block.scores(self.t))
        return shape.dual(z, kept_inside(shape, dual.v, shift))


@dataclass(frozen=True)
class Slide:
    """Move each observation's u this share of the way to its upper end; if negative, its lower."""

    share: float

    def __call__(self, shape: Shape, block: Block, z: Array, dual: Dual) -> Dual:
        end = np.where(self.share * block.y < 0, shape.high, shape.low)
        return shape.dual(z, dual.v + abs(self.share) * (end - dual.v)) if block.one else dual


@dataclass(frozen=True)
class Inward:
    """Move each v this share of the way into its domain. ``unit`` is a usual slope.

    A constraint's dual goes ``walled`` times as far.
    """

    share: float
    unit: float
    walled: float = 1.0

    def __call__(self, shape: Shape, block: Block, z: Array, dual: Dual) -> Dual:
        v = dual.v * (1 - self.share)  # That much leaves r at zero, if there is no linear term.
        if shape.is_constraint:
            return shape.inward(z, v, self.share * self.walled, 1.0)
        return shape.widened(shape.inward(z, v, self.share, self.unit), self.room(shape) / 4)

    def room(self, shape: Shape) -> float:
        """Return about the least room that this gives a row."""
        span = min(shape.high - shape.low, self.unit)
        return self.share * (self.walled if shape.is_constraint else span)


@dataclass(frozen=True)
class Shrink:
    """Multiply each v by ``factor``, and set to zero those below ``least`` usual slopes."""

    factor: float = 1.0
    least: float = 0.0
    unit: float = 1.0

    def __call__(self, shape: Shape, block: Block, z: Array, dual: Dual) -> Dual:
        unit = 1.0 if shape.is_constraint else min(shape.high - shape.low, self.unit)
        return shape.dual(z, self.factor * dual.v * (np.abs(dual.v) >= self.least * unit))


Move = Step | Slide | Inward | Shrink


@dataclass(frozen=True)
class Recipe:
    """A dual as a function of the rows: the hints, then each move in turn.

    Once a move has ``opened`` every row, G gets up to ``widest`` times that room, and a ``Nudge``
    the rest.
    """

    hints: Mapping[int, Hint]
    moves: tuple[Move, ...] = ()
    opened: Inward | None = None
    widest: float = 1.0

    def then(self, move: Move) -> "Recipe":
        return replace(self, moves=(*self.moves, move))

    def hinted(self, part: Label, block: Block, z: Array, slope: Array) -> Array:
        hint = self.hints.get(part.slot)
        if hint is None:
            return slope
        if isinstance(hint, Shape):
            return hint.slope(z)
        if hint.ids is None:
            return block.signed(hint.values[block.start : block.start + len(block)])
        given, rows = block.locate(hint.ids)
        u = block.signed(slope).copy()
        u[rows] = hint.values[given]
        return block.signed(u)

    def dual(self, part: Label, block: Block, z: Array, slope: Array) -> Dual:
        """Return the dual of a block's rows, given their z and the slope of g there."""
        shape, v = part.shape, self.hinted(part, block, z, slope)
        if self.moves or self.opened:
            found = shape.dual(z, v)
            found = shape.widened(found, self.opened.room(shape) / 4) if self.opened else found
            for move in self.moves:
                found = move(shape, block, z, found)
            return found
        if shape.is_polyhedral:
            # Away from its kinks such a loss has neither slack nor room, and that is most rows.
            loose = (v != slope).nonzero()[0]
            found = Dual(slope.copy(), np.zeros(len(z)), np.zeros(len(z)))
            for whole, some in zip(found, shape.dual(z[loose], v[loose]), strict=True):
                whole[loose] = some  # type: ignore[index]
            return found
        if shape.curvature and v is slope:
            return Dual(v, np.zeros(len(z)), shape.curvature)  # A square's slope has no slack.
        return shape.dual(z, v)

    def narrowed(self, shape: Shape, room: PerRow) -> PerRow:
        """Return the part of each room that G has."""
        return np.minimum(room, self.widest * self.opened.room(shape)) if self.opened else room

    def at(self, theta: Array, part: Label, block: Block) -> Dual:
        z = block.z(theta)
        return self.dual(part, block, z, part.shape.slope(z))
