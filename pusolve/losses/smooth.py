"""The smooth shapes that are not piecewise quadratic."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pusolve.losses.shape import Array, ConeWriter, Dual, PerRow, Shape, clamp

_EPS = 2.0**-53
_LEAST = -200.0  # Below this z, subnormal slopes would slow BLAS. They are below 1e-86.
_TINY = 1e-300  # Stands for 0 under a logarithm that is then multiplied by 0.


@dataclass(frozen=True)
class Softplus(Shape):
    """g = τ·log(1 + exp(z/τ)) at the temperature τ = width/4: the logistic loss, at τ = 1."""

    width: float = 4.0

    low, high = 0.0, 1.0
    cone = "ExpCone"
    room_is_curvature = keeps_dual = True
    error = 16 * _EPS  # The slack is a difference of entropies, which are at most log 2.

    def smoothed(self, width: float) -> "Softplus":
        return self if width <= self.width else Softplus(width)

    def _odds(self, z: Array) -> Array:
        # Beyond 40, g(z) is z to the last bit.
        return np.exp(clamp(z if self.width == 4 else z * (4 / self.width), _LEAST, 40))

    def _derivatives(self, odds: Array) -> tuple[Array, Array]:
        total = 1 + odds
        v = odds / total
        return v, v / (total if self.width == 4 else total * (self.width / 4))

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return self._derivatives(self._odds(z))

    def slope(self, z: Array) -> Array:
        odds = self._odds(z)
        odds /= 1 + odds
        return odds

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        odds = self._odds(z)
        value = np.log1p(odds) if self.width == 4 else np.log1p(odds) * (self.width / 4)
        return np.maximum(value, z), *self._derivatives(odds)

    def dual(self, z: Array, v: Array) -> Dual:
        v, tail = clamp(v, 0, 1), np.log1p(np.exp(-np.abs(z)))
        # v·log(v/p) and (1 − v)·log((1 − v)/(1 − p)) for p = σ(z), without ever forming 1 − p.
        upper = v * (np.log(np.maximum(v, _TINY)) + np.maximum(-z, 0) + tail)
        lower = (1 - v) * (np.log(np.maximum(1 - v, _TINY)) + np.maximum(z, 0) + tail)
        return Dual(v, np.maximum(upper + lower, 0), v * (1 - v))

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return np.minimum(slope * np.exp(np.minimum(error * (4 / self.width), 700)), 1.0)

    def linearise(self, z: Array, v: Array, distances: Array) -> tuple[Array, PerRow]:
        below, above = distances
        return self.width / 4 * np.log(below / above), self.width / 4 / (below * above)

    def write(self, writer: ConeWriter, z: Any) -> Any:
        return writer.softplus(z)


@dataclass(frozen=True)
class Exponential(Shape):
    """exp(rate·z)/rate, for a rate of at most 1."""

    rate: float = 1.0

    low = 0.0
    cone = "ExpCone"
    room_is_curvature = keeps_dual = True
    error = 1e-70  # What holding z above its least value adds.

    @property
    def roundings(self) -> int:
        return 16 if self.rate == 1 else 720  # Multiplying by the rate rounds the exponent.

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        # The slope is held finite, so that a row of weight zero counts for nothing.
        slope, rate = self.slope(z), self.rate
        return np.where(z > 700 / rate, np.inf, slope / rate), slope, slope * rate

    def slope(self, z: Array) -> Array:
        return np.exp(clamp(z if self.rate == 1 else self.rate * z, _LEAST, 700))

    def dual(self, z: Array, v: Array) -> Dual:
        v, value = np.maximum(v, 0), self.value(z)
        log, own = np.log(np.maximum(v, _TINY)) / self.rate, v / self.rate
        rounding = 8 * _EPS * (value + own + (v + value * (self.rate != 1)) * (abs(z) + abs(log)))
        slack = np.maximum(value - own + v * (log - z), 0) + rounding
        # With v as q times the slope it is also at most g·(q − 1)², in which nothing cancels.
        miss = np.abs((q := own / value) - 1) + 2 * self.roundings * _EPS * (1 + q)
        close = np.where(self.rate * z > _LEAST, 1.01 * value * miss**2, np.inf)
        return Dual(v, np.fmin(slack, close), v * self.rate)

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return slope * np.exp(error)

    def linearise(self, z: Array, v: Array, distances: Array) -> tuple[Array, PerRow]:
        return np.log(distances[0]) / self.rate, 1 / self.rate / distances[0]

    def write(self, writer: ConeWriter, z: Any) -> Any:
        return writer.exp(z, self.rate)


@dataclass(frozen=True)
class Custom(Shape):
    """A convex function that is known only through ``expansion``: z to g, g′ and g″.

    Its conjugate is never needed, since g*(v) = v·t − g(t) wherever v = g′(t).
    """

    expansion: Callable[[Array], tuple[Array, Array, Array]]
    low: float = -math.inf
    high: float = math.inf
    floor: float = -math.inf

    has_conjugate = False
    assumption = "user_loss"

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        return self.expansion(z)

    def dual(self, z: Array, v: Array) -> Dual:
        at = here = self.expand(z)
        t = z
        for _ in range(4):  # Newton's method on g′(t) = v. A repair moves t only a little.
            miss = v - at[1]
            if not miss.any():
                break
            t = t + clamp(miss / np.maximum(at[2], _TINY), -1, 1)
            at = self.expand(t)
        value, v, curvature = at
        rounding = 8 * _EPS * (np.abs(here[0]) + np.abs(value) + np.abs(v * (z - t)))
        room = np.minimum(curvature, np.minimum(v - self.slope(t - 1), self.slope(t + 1) - v))
        return Dual(v, np.abs(here[0] - value - v * (z - t)) + rounding, np.maximum(room, 0))

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return (slope + error) * np.exp(error)


@dataclass(frozen=True)
class Difference(Shape):
    """A function that is not convex: ``minuend`` less ``subtrahend``, which both are.

    ``formula`` gives its values without that cancellation.
    """

    minuend: Shape
    subtrahend: Shape
    formula: Callable[[Array], Array] = field(repr=False)

    def __post_init__(self) -> None:
        self.__dict__["width"] = min(self.minuend.width, self.subtrahend.width)

    @property
    def convex_part(self) -> Shape:
        return self.minuend

    @property
    def concave_part(self) -> Shape:
        return self.subtrahend

    def value(self, z: Array) -> Array:
        return self.formula(z)

    def slope(self, z: Array) -> Array:
        return self.minuend.slope(z) - self.subtrahend.slope(z)

    def expand(self, z: Array) -> tuple[Array, Array, PerRow]:
        (slope, curvature), less = self.minuend.derivatives(z), self.subtrahend.derivatives(z)
        return self.value(z), slope - less[0], curvature - less[1]

    def dual(self, z: Array, v: Array) -> Dual:
        return Dual(np.zeros(len(z)), self.value(z), 0.0)  # All that is known is that g ≥ 0.

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return self.subtrahend.high
