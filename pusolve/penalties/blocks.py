"""The shapes that couple the rows of a group: its length, a ball and a second-order cone.

A group's value and slack are shared equally among its rows, which all have one weight. Each dual
lies in a ball of some radius, and its room is what it can move by without leaving that ball. A
slack is then linear in the move, so only the round ball, whose dual is free, needs a ``bend``.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from pusolve.linalg.rounding import gamma
from pusolve.losses import Array, Bend, Dual, PerRow, Shape, clamp
from pusolve.penalties.groups import Groups

_SLIVER = 1e-12  # The room that a constraint's dual is lent, as a share of its length.


def _over(top: PerRow, bottom: Array) -> Array:
    return top / np.where(bottom > 0, bottom, np.inf)


@dataclass(frozen=True, eq=False)
class Blockwise(Shape):
    """A sum over groups of rows, with a kink or a wall in each."""

    groups: Groups

    width, bend = 0.0, 0.0
    is_blockwise, has_conjugate, cone = True, False, "SOC"

    @property
    def roundings(self) -> int:
        return int(self.groups.sizes.max()) + 16

    def together(self, values: Array) -> Array:
        return self.groups.sums(values)

    def expand(self, z: Array) -> tuple[Array, Array, PerRow]:
        return np.zeros(len(z)), np.zeros(len(z)), 0.0

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return 0.0 if self.is_constraint else 1.0

    def _length(self, v: Array) -> Array:
        """Bound each group's length from above."""
        return self.groups.norms(v) * (1 + gamma(self.roundings))

    def _slack(self, level: Array, z: Array, v: Array, room: PerRow, blur: PerRow = 0.0) -> Array:
        """Return each row's share of the slack, given a bound on g(z) + g*(v) for its group."""
        sums, size = self.groups.sums, np.abs(z)
        slack = np.maximum(level - sums(v * z - blur * size), sums(room * size))
        rounding = 2 * gamma(self.roundings) * (level + sums((np.abs(v) + blur) * size))
        return (slack + rounding) / self.groups.counts

    @abstractmethod
    def envelope(self, position: Array, rate: Array) -> tuple[Array, Bend]:
        """Return the prox of rate·g* at ``position``, and its Jacobian."""


class Length(Blockwise):
    """The sum of the groups' 2-norms."""

    low, high = -1.0, 1.0

    def expand(self, z: Array) -> tuple[Array, Array, PerRow]:
        norms = self.groups.norms(z)
        return norms / self.groups.counts, _over(z, norms), 0.0

    def distance(self, z: Array) -> Array:
        return self.groups.norms(z)

    def dual(self, z: Array, v: Array) -> Dual:
        v = v / np.maximum(self._length(v), 1.0)
        room = np.maximum(1 - self._length(v), 0.0) / np.sqrt(self.groups.counts) * 0.99
        return Dual(v, self._slack(self.groups.norms(z), z, v, room), room)

    def overshoot(self, v: Array, blur: Array) -> Array:
        return self._length(v) + self._length(blur)

    def absorbed(self, z: Array, v: Array, blur: Array) -> Array:
        slack = self._slack(self.groups.norms(z), z, v, 0.0, blur)
        return np.where(self.overshoot(v, blur) <= 1, slack, np.inf)

    def envelope(self, position: Array, rate: Array) -> tuple[Array, Bend]:
        norms = self.groups.norms(position)
        share = 1 / np.maximum(norms, 1.0)
        v = position * share
        return v, Bend(share, self.groups.labels, ((v, -share * (norms > 1)),))


@dataclass(frozen=True, eq=False)
class Ball(Blockwise):
    """The constraint ‖z‖ ≤ radius on one group of all the rows, for the norm 1 or 2."""

    radius: float
    norm: int

    is_constraint, bend = True, 0.5

    def size(self, z: Array) -> float:
        return float(np.linalg.norm(z, self.norm))

    def violation(self, z: Array) -> Array:
        return np.abs(z) * max(1 - self.radius / (self.size(z) or 1.0), 0.0)

    def distance(self, z: Array) -> Array:
        return np.abs(z) * min(abs(1 - self.radius / (self.size(z) or 1.0)), 1.0)

    def _length(self, v: Array) -> Array:
        return super()._length(v) if self.norm == 2 else np.full(len(v), np.abs(v).max())

    def dual(self, z: Array, v: Array) -> Dual:
        length = self._length(v)
        if self.norm == 2:
            # With R ≥ ‖z‖, a move δ adds at most ‖δ‖·√(R / 2‖v‖) to the root of the slack.
            radius = np.maximum(self.radius, self._length(z))
            room = 0.99 * length / np.maximum(radius, math.sqrt(len(v)))
            return Dual(v, self._slack(radius * length, z, v, 0.0), room)
        room = 0.99 * (_SLIVER * length + (length - np.abs(v)))
        return Dual(v, self._slack(self.radius * length * (1 + _SLIVER), z, v, room), room)

    def inward(self, z: Array, v: Array, share: float, unit: float) -> Dual:
        """Under the norm 1, raising the largest entry gives all the others room."""
        is_largest = np.arange(len(v)) == np.abs(v).argmax()
        return self.dual(z, v * (1 + share * is_largest * (self.norm == 1)))

    def absorbed(self, z: Array, v: Array, blur: Array) -> Array:
        return self._slack(self.radius * (self._length(v) + self._length(blur)), z, v, 0.0, blur)

    def envelope(self, position: Array, rate: Array) -> tuple[Array, Bend]:
        reach, size, labels = rate[0] * self.radius, self.size(position), self.groups.labels
        if size <= reach:
            return 0 * position, Bend(0 * position)
        if self.norm == 2:
            share = reach / size + 0 * position
            return position * (1 - share), Bend(1 - share, labels, ((position / size, share),))
        # The level above which the entries' excesses sum to the reach.
        ordered = np.sort(np.abs(position))[::-1]
        level = ((np.cumsum(ordered) - reach) / np.arange(1, len(ordered) + 1)).max()
        cut = np.abs(position) >= level
        shared = np.sign(position) * cut, np.full(len(cut), 1 / np.count_nonzero(cut))
        return clamp(position, -level, level), Bend(1.0 - cut, labels, (shared,))


class Cone(Blockwise):
    """The constraint ‖x‖₂ ≤ t on each group, whose first row is t."""

    is_constraint = True

    def _split(self, z: Array) -> tuple[Array, Array]:
        """Return each row's t, and the rows with zero in the place of t."""
        return self.groups.sums(z * self.groups.leads), z * ~self.groups.leads

    def violation(self, z: Array) -> Array:
        t, x = self._split(z)
        share = clamp(1 - _over(t, self.groups.norms(x)), 0.0, 1.0)
        return np.where(self.groups.leads, np.maximum(-t, 0.0), np.abs(x) * share)

    def distance(self, z: Array) -> Array:
        t, x = self._split(z)
        return np.abs(t - self.groups.norms(x))

    def dual(self, z: Array, v: Array) -> Dual:
        head, tail = self._split(v)
        length = self._length(tail)
        radius = np.maximum(-head, length)
        room = 0.99 * (radius - length) / (1 + np.sqrt(self.groups.counts))
        v = np.where(self.groups.leads, -radius, v)
        return Dual(v, self._slack(0 * z, z, v, room), room)

    def absorbed(self, z: Array, v: Array, blur: Array) -> Array:
        (head, tail), (slip, sway) = self._split(v), self._split(blur)
        inside = (self._length(tail) + self._length(sway) + slip) * (1 + gamma(4)) <= -head
        return np.where(inside, self._slack(0 * z, z, v, 0.0, blur), np.inf)

    def inward(self, z: Array, v: Array, share: float, unit: float) -> Dual:
        return self.dual(z, v - self.groups.leads * share * np.maximum(np.abs(v), unit))

    def envelope(self, position: Array, rate: Array) -> tuple[Array, Bend]:
        (t, x), leads = self._split(position), self.groups.leads
        length = self.groups.norms(x)
        share = np.where(length > np.abs(t), (1 - _over(t, length)) / 2, t < 0)
        between, ray = length > np.abs(t), _over(x, length)
        v = np.where(between, share * length * (ray - leads), share * position)
        # On the cone's side, the Jacobian is 1 along the dual, and 0 along its mirror image.
        terms = (ray - leads, between * (1 - share) / 2), (ray + leads, between * -share / 2)
        return v, Bend(share, self.groups.labels, terms)
