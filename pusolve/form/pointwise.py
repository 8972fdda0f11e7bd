"""The convex function g that the normal form applies to each score f, given the row's label y.

For the margin losses g(f) = ℓ(y·f). They are written in z = −y·f, where they increase, with slope
v ≥ 0; the dual variable is the slope in f, u = −y·v. Unlabeled rows have y = −1, so z = f there.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pusolve.losses import Array
from pusolve.rows.block import PerRow


class Slack(NamedTuple):
    """The Fenchel-Young slack g(f) + g*(u) − u·f of a dual u, and how it moves.

    u + t·room stays in the domain of g* for |t| ≤ 1, and its slack is at most
    value + t·lean + t²·bend·room.
    """

    value: Array
    room: PerRow
    lean: Array


def signed(values: Array, y: PerRow) -> Array:
    """Return −y·values, which maps f to z and v to u, and back."""
    return values if not isinstance(y, np.ndarray) and y == -1 else -y * values


def clamp(values: Array, low: float, high: float) -> Array:
    """``np.clip`` without its overhead, which dominates on small blocks."""
    out = np.maximum(values, low)
    return np.minimum(out, high, out=out)


def count_true(masks: Iterable[Any]) -> Array:
    """Add boolean arrays as bytes, which is several times faster than casting each to floats."""
    return reduce(np.add, (mask.view(np.uint8) for mask in masks)).astype(np.float64)


class Squared:
    """g(f) = (f − y)²."""

    top = np.inf
    bend = 0.5

    def value(self, f: Array, y: PerRow) -> Array:
        return (f - y) ** 2

    def slope(self, f: Array, y: PerRow) -> Array:
        return 2 * (f - y)

    def expand(self, f: Array, y: PerRow) -> tuple[Array, Array, PerRow]:
        """Return g and its first two derivatives."""
        residual = f - y
        return residual * residual, 2 * residual, 2.0

    def clip(self, u: Array, y: PerRow) -> Array:
        return u

    def room(self, u: Array) -> PerRow:
        return 2.0

    def slack(self, f: Array, y: PerRow, u: Array) -> Slack:
        miss = u / 2 - (f - y)
        return Slack(miss * miss, 2.0, 2 * miss)


class _Bounded:
    """A margin loss whose slope v lies in [0, top]."""

    top: float

    def clip(self, u: Array, y: PerRow) -> Array:
        """Project u onto the domain of g*."""
        return signed(clamp(signed(u, y), 0, self.top), y)

    def room(self, u: Array) -> PerRow:
        """See ``Slack``. It vanishes at whole numbers, where g* ends or has a corner."""
        v = np.abs(u)
        part = v - np.floor(v)
        return part * (1 - part)


class Logistic(_Bounded):
    """g = log(1 + exp z)."""

    top = 1.0
    bend = 1.0  # A Kullback-Leibler divergence is at most the chi-squared one.

    def smoothed(self, width: float) -> "Logistic | Tempered":
        """Return this loss with its bend spread over this width, which is 4 as it stands."""
        return self if width == 4 else Tempered(self, width)

    def value(self, f: Array, y: PerRow) -> Array:
        return self.expand(f, y)[0]

    def slope(self, f: Array, y: PerRow) -> Array:
        return self.derivatives(f, y)[0]

    def derivatives(self, f: Array, y: PerRow) -> tuple[Array, Array]:
        """Return the first two derivatives of g."""
        return self._derivatives(np.exp(clamp(signed(f, y), -200, 40)), y)

    def expand(self, f: Array, y: PerRow) -> tuple[Array, Array, PerRow]:
        """Return g and its first two derivatives."""
        z = signed(f, y)
        # Beyond 40, g(z) is z to the last bit; below −200, subnormal numbers would slow BLAS.
        odds = np.exp(clamp(z, -200, 40))
        return np.maximum(np.log1p(odds), z), *self._derivatives(odds, y)

    @staticmethod
    def _derivatives(odds: Array, y: PerRow) -> tuple[Array, Array]:
        total = 1 + odds
        v = odds / total
        return signed(v, y), v / total

    def slack(self, f: Array, y: PerRow, u: Array) -> Slack:
        z, v = signed(f, y), signed(u, y)
        tail = np.log1p(np.exp(-np.abs(z)))
        # v·log(v/p) and (1 − v)·log((1 − v)/(1 − p)) for p = σ(z), without ever forming 1 − p.
        upper = v * (np.log(np.maximum(v, 1e-300)) + np.maximum(-z, 0) + tail)
        lower = (1 - v) * (np.log(np.maximum(1 - v, 1e-300)) + np.maximum(z, 0) + tail)
        lean = signed((1 - v) * upper - v * lower, y)
        return Slack(np.maximum(upper + lower, 0), v * (1 - v), lean)


@dataclass(frozen=True)
class Kinked(_Bounded):
    """g = Σ max(0, z − kink): the hinge has one kink, at −1, and the double hinge another at 1."""

    kinks: tuple[float, ...]
    bend = 0.0

    @property
    def top(self) -> float:  # type: ignore[override]
        return float(len(self.kinks))

    def smoothed(self, width: float) -> "Huber":
        """Return this loss with each kink spread over this width."""
        return Huber(self, width)

    def offsets(self, f: Array, y: PerRow) -> Array:
        """Return z − kink, with one row for each kink."""
        return signed(f, y) - np.array(self.kinks)[:, None]

    def pieces(self, u: Array, y: PerRow) -> Array:
        """Split a slope into one share in [0, 1] for each kink, filling them in order."""
        return clamp(signed(u, y) - np.arange(self.top)[:, None], 0, 1)

    def distance(self, f: Array, y: PerRow) -> Array:
        """Return the distance to the nearest kink."""
        z = signed(f, y)
        return reduce(np.minimum, (np.abs(z - kink) for kink in self.kinks))

    def value(self, f: Array, y: PerRow) -> Array:
        z = signed(f, y)
        return reduce(np.add, (np.maximum(z - kink, 0) for kink in self.kinks))

    def slope(self, f: Array, y: PerRow) -> Array:
        z = signed(f, y)
        return signed(count_true(z > kink for kink in self.kinks), y)

    def slack(self, f: Array, y: PerRow, u: Array) -> Slack:
        s, v = self.offsets(f, y), self.pieces(u, y)
        room = v * (1 - v)
        value = np.add.reduce(s * ((s > 0) - v))
        return Slack(value, np.add.reduce(room), -signed(np.add.reduce(room * s), y))


@dataclass(frozen=True)
class Huber:
    """A kinked loss whose slope rises linearly across a band of this width around each kink."""

    loss: Kinked
    width: float

    def _shares(self, f: Array, y: PerRow) -> tuple[Array, Array]:
        position = self.loss.offsets(f, y)
        position *= 1 / self.width
        position += 0.5
        return position, clamp(position, 0, 1)

    def _derivatives(self, position: Array, v: Array, y: PerRow) -> tuple[Array, Array]:
        inside = count_true(position == v)
        inside *= 1 / self.width
        return signed(np.add.reduce(v), y), inside

    def derivatives(self, f: Array, y: PerRow) -> tuple[Array, Array]:
        """Return the first two derivatives of g."""
        return self._derivatives(*self._shares(f, y), y)

    def expand(self, f: Array, y: PerRow) -> tuple[Array, Array, PerRow]:
        """Return g and its first two derivatives."""
        position, v = self._shares(f, y)
        value = np.add.reduce(v * (position - 0.5 * v))
        value *= self.width
        return value, *self._derivatives(position, v, y)


@dataclass(frozen=True)
class Tempered:
    """The logistic loss at a higher temperature τ = width/4: τ·g(f/τ)."""

    loss: Logistic
    width: float

    def derivatives(self, f: Array, y: PerRow) -> tuple[Array, Array]:
        """Return the first two derivatives of g."""
        slope, curvature = self.loss.derivatives(f * (4 / self.width), y)
        return slope, curvature * (4 / self.width)

    def expand(self, f: Array, y: PerRow) -> tuple[Array, Array, PerRow]:
        """Return g and its first two derivatives."""
        value, slope, curvature = self.loss.expand(f * (4 / self.width), y)
        return value * (self.width / 4), slope, curvature * (4 / self.width)


Smoothed = Huber | Tempered
Pointwise = Squared | Logistic | Kinked

POINTWISE: dict[str, Pointwise] = {
    "squared": Squared(),
    "logistic": Logistic(),
    "hinge": Kinked((-1.0,)),
    "double_hinge": Kinked((-1.0, 1.0)),
}
