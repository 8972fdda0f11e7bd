"""The multinomial loss, as a function of each other class's score less the true class's."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from pusolve.losses.shape import Array, Bend, ConeWriter, Dual, PerRow, Shape, clamp

_EPS = 2.0**-53
_LEAST = -200.0  # Below this, subnormal slopes would slow BLAS. They are below 1e-86.


@dataclass(frozen=True)
class LogSumExp(Shape):
    """log(1 + Σ exp zₖ) over each run of ``size`` rows, shared equally among them.

    The dual is the other classes' probabilities. Each has the room vₖ·(1 − Σv), as in a logistic
    loss, which keeps it in the simplex.
    """

    size: int

    low, high, width = 0.0, 1.0, 4.0
    is_blockwise, has_conjugate, cone, error = True, False, "ExpCone", 1e-80

    @property
    def roundings(self) -> int:
        return self.size + 250  # Subtracting the largest z rounds an exponent of up to 200.

    def _sums(self, values: Array) -> Array:
        return values.reshape(-1, self.size) @ np.ones(self.size)

    def together(self, values: Array) -> Array:
        return self._sums(values).repeat(self.size)

    def _odds(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the largest score, the true class's included, and the odds against that."""
        runs = z.reshape(-1, self.size)
        top = np.asfortranarray(runs).max(axis=1, initial=0.0)  # Quick for short runs too.
        odds = np.exp(np.maximum(runs - top[:, None], _LEAST))
        return top, odds, self._sums(odds)

    def slope(self, z: Array) -> Array:
        top, odds, others = self._odds(z)
        return (odds / (others + np.exp(-top))[:, None]).ravel()

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return (v := self.slope(z)), v

    def value(self, z: Array) -> Array:
        top, _, others = self._odds(z)
        return ((top + np.log1p(others + np.expm1(-top))) / self.size).repeat(self.size)

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        return self.value(z), *self.derivatives(z)

    def hessian(self, slope: Array, curvature: PerRow) -> Bend:
        runs = np.arange(len(slope)) // self.size
        return Bend(curvature, runs, ((slope, np.full(len(slope), -1.0)),))

    def dual(self, z: Array, v: Array) -> Dual:
        error, spread = 8 * self.roundings * _EPS, partial(np.repeat, repeats=self.size)
        inside = 1 + 2 * (self.size + 2) * _EPS
        v = clamp(v, 0.0, 1.0)
        v = v / spread(np.maximum(self._sums(v) * inside, 1.0))
        total, value = self._sums(v), self._sums(self.value(z))
        own, entropy = np.log1p(-np.minimum(total, 1 - _EPS)), xlogy(v, v)
        slack = value + self._sums(entropy - v * z) + (1 - total) * own
        sizes = value + self._sums(v * np.abs(z) - entropy) + total * (1 - own)
        room = v * spread(np.maximum(1 - total * inside, 0.0))
        return Dual(v, spread(np.maximum(slack, 0.0) + error * sizes) / self.size, room)

    def inward(self, z: Array, v: Array, share: float, unit: float) -> Dual:
        return self.dual(z, v + share / (self.size + 1))

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        return np.minimum(slope * np.exp(np.minimum(2 * error, 700)), 1.0)

    def write(self, writer: ConeWriter, z: Any) -> Any:
        return writer.log_sum_exp(z, self.size)
