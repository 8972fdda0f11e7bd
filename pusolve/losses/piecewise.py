"""Piecewise linear-quadratic functions: hinges, Huber's loss, squares and constraints."""

import math
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from pusolve.losses.shape import Array, Dual, PerRow, Piece, Shape, clamp


class PieceTable(NamedTuple):
    """The pieces as columns, one row each. What all pieces share is a float, which is faster."""

    kink: Array
    low: Any
    high: Any
    softness: Any

    @classmethod
    def of(cls, pieces: tuple[Piece, ...]) -> "PieceTable":
        kinks, *others = zip(*pieces, strict=True)
        shared = (each[0] if len(set(each)) == 1 else np.array(each)[:, None] for each in others)
        return cls(np.array(kinks)[:, None], *shared)


def add_rows(values: Array) -> Array:
    """Sum over the pieces."""
    return values[0] if len(values) == 1 else reduce(np.add, values)


def add_where(mask: Any, amount: Any) -> Array:
    """Sum over the pieces an amount for each, wherever the mask holds."""
    if isinstance(amount, np.ndarray):
        return add_rows(mask * amount)
    # Adding bytes is several times faster than casting each mask to floats.
    return add_rows(mask.view(np.uint8) if len(mask) < 256 else mask.astype(np.intp)) * amount


@dataclass(frozen=True)
class Piecewise(Shape):
    """The sum of some pieces and ``lift``. Their kinks rise, and each box of v holds zero.

    Either no piece is soft or every piece is, and only a soft piece may have an infinite end.
    """

    pieces: tuple[Piece, ...] = field()
    lift: float = 0.0
    error: float = 0.0
    assumption: str | None = None

    def __post_init__(self) -> None:
        pieces, sharp = self.pieces, not self.pieces[0].softness
        self.__dict__.update(
            low=sum(piece.low for piece in pieces),
            high=sum(piece.high for piece in pieces),
            width=0.0 if sharp else min(p.softness * (p.high - p.low) for p in pieces),
            is_polyhedral=sharp,
            bend=0.0 if sharp else 0.5,
        )

    @cached_property
    def table(self) -> PieceTable:
        return PieceTable.of(self.pieces)

    def smoothed(self, width: float) -> "Piecewise":
        if width <= self.width:
            return self
        pieces, lift = [], self.lift
        for kink, low, high, softness in self.pieces:
            # Adding (v − low)·(high − v) inside the maximum spreads the bend to both sides.
            extra = width / (high - low) - softness
            if extra > 0:
                kink, softness = kink - extra * (low + high) / 2, softness + extra
                lift -= extra * low * high / 2
            pieces.append(Piece(kink, low, high, softness))
        return Piecewise(tuple(pieces), lift)

    def _shares(self, z: Array) -> tuple[Array, Array]:
        table = self.table
        position = z - table.kink
        position *= 1 / table.softness
        return position, clamp(position, table.low, table.high)

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        position, v = self._shares(z)
        return add_rows(v), add_where(position == v, 1 / self.table.softness)

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        position, v = self._shares(z)
        curvature = add_where(position == v, 1 / self.table.softness)
        position -= 0.5 * v
        position *= v
        position *= self.table.softness
        value = add_rows(position)
        return value + self.lift if self.lift else value, add_rows(v), curvature

    def value(self, z: Array) -> Array:
        if not self.is_polyhedral:
            return self.expand(z)[0]
        table = self.table
        s = z - table.kink
        below = s * table.low if self.low else 0.0
        s *= table.high
        return add_rows(np.maximum(s, below, out=s))

    def slope(self, z: Array) -> Array:
        if not self.is_polyhedral:
            return add_rows(self._shares(z)[1])
        table = self.table
        rising = add_where(z > table.kink, table.high)
        return rising + add_where(z < table.kink, table.low) if self.low else rising

    def distance(self, z: Array) -> Array:
        """Return the distance to the nearest kink."""
        return reduce(np.minimum, np.abs(z - self.table.kink))

    def split(self, v: Array) -> Array:
        """Share a slope among the pieces, which fill outwards from zero."""
        lows, highs = ([piece[end] for piece in self.pieces] for end in (1, 2))
        filled = [sum(highs[:k]) + sum(lows[k + 1 :]) for k in range(len(lows))]
        return clamp(v - np.array(filled)[:, None], self.table.low, self.table.high)

    def widened(self, dual: Dual, least: float) -> Dual:
        if not (self.is_polyhedral and self.pieces[1:]):
            return dual
        # Beside its slack on the outer pieces, a move of v costs at most the span of the kinks.
        v, span = dual.v, 1.01 * (self.pieces[-1].kink - self.pieces[0].kink)
        room = np.minimum(np.minimum(v - self.low, self.high - v) * 0.99, least)
        return Dual(v, dual.slack + span * room * (room > dual.room), np.maximum(room, dual.room))

    def dual(self, z: Array, v: Array) -> Dual:
        table, v = self.table, self.split(v)
        s, room = z - table.kink, np.minimum(v - table.low, table.high - v)
        if self.is_polyhedral:
            slack = s * (np.where(s > 0, table.high, table.low) - v)
        else:
            best = clamp(s / table.softness, table.low, table.high)
            miss = best - v
            slack = np.abs(miss * (s - table.softness * best)) + table.softness / 2 * miss * miss
            room = np.minimum(room, 1 / table.softness)
        return Dual(add_rows(v), add_rows(slack), add_rows(room))

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        if self.width < math.inf:
            return max(-self.low, self.high)
        return slope + error * sum(1 / piece.softness for piece in self.pieces)


@dataclass(frozen=True)
class Square(Shape):
    """g = curvature·z²/2, with a curvature that is a power of two and so rounds nothing."""

    curvature: float = field()

    room_is_curvature = True
    bend = 0.5
    reach = math.inf

    def __post_init__(self) -> None:
        self.__dict__["pieces"] = (Piece(0.0, -math.inf, math.inf, 1 / self.curvature),)

    def expand(self, z: Array) -> tuple[Array, Array, float]:
        return self.value(z), self.curvature * z, self.curvature

    def derivatives(self, z: Array) -> tuple[Array, float]:
        return self.curvature * z, self.curvature

    def value(self, z: Array) -> Array:
        return z * z if self.curvature == 2 else self.curvature / 2 * z * z

    def dual(self, z: Array, v: Array) -> Dual:
        return Dual(v, self.value(z - v / self.curvature), self.curvature)

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return slope + self.curvature * error


@dataclass(frozen=True)
class Wall(Shape):
    """The constraint z ≤ 0 if ``high`` is infinite, and z ≥ 0 if ``low`` is. Other ends are 0."""

    low: float = field()
    high: float = field()

    width = 0.0
    is_constraint = True
    bend = 0.0

    def __post_init__(self) -> None:
        self.__dict__["pieces"] = (Piece(0.0, self.low, self.high),)

    def expand(self, z: Array) -> tuple[Array, Array, float]:
        return np.zeros(len(z)), np.zeros(len(z)), 0.0

    def violation(self, z: Array) -> Array:
        """Return how far each z lies on a forbidden side."""
        return np.abs(clamp(z, self.low, self.high))

    def dual(self, z: Array, v: Array) -> Dual:
        v = clamp(v, self.low, self.high)
        # An equality's multiplier may move freely. Its rows are weighted to make 1 a usual size.
        room = np.maximum(np.abs(v), 1.0 if self.low and self.high else 0.0)
        return Dual(v, room * np.abs(z), room)

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return 0.0
