"""The shape |z|^q/q, which a penalty applies to each row of its matrix."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from pusolve.losses import Array, Dual, PerRow, Piece, Piecewise, Shape, Square
from pusolve.losses.shape import ConeWriter

_EPS = 2.0**-53
_DENOMINATOR = 1024  # The largest in 1/q that cvxpy writes exactly with second-order cones.


def norm_shape(q: float) -> Shape:
    """Return |z|^q/q, for q ≥ 1."""
    if q == 1:
        return Piecewise((Piece(0.0, -1.0, 1.0),))
    return Square(1.0) if q == 2 else Power(q)


@dataclass(frozen=True)
class Power(Shape):
    """g = |z|^q/q for q > 1. Its conjugate is |v|^p/p, with 1/p + 1/q = 1."""

    q: float

    bend = 0.5

    def __post_init__(self) -> None:
        ratio = Fraction(1 / self.q).limit_denominator(_DENOMINATOR)
        self.__dict__["cone"] = "SOC" if ratio and float(1 / ratio) == self.q else "PowCone3D"

    def write(self, writer: ConeWriter, z: Any) -> Any:
        return writer.power(z, self.q)

    def _at(self, v: Array) -> Array:
        """Return the |z| at which the slope has the size of v."""
        return np.abs(v) ** (1 / (self.q - 1))

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        size = np.abs(z)
        steepness = size ** (self.q - 1)
        curvature = (self.q - 1) * np.maximum(size, 1e-100) ** (self.q - 2)
        return size * steepness / self.q, np.copysign(steepness, z), curvature

    def dual(self, z: Array, v: Array) -> Dual:
        q, t = self.q, self._at(v)
        value, conjugate = self.value(z), np.abs(v) * t * (1 - 1 / q)
        # The rounded exponent costs a relative error of ε·|log t|.
        rounding = _EPS * (16 + 4 * np.abs(np.log(np.maximum(t, 1e-300)))) * q / (q - 1)
        slack = np.abs(value + conjugate - v * z) + rounding * (value + conjugate + np.abs(v * z))
        # Within t/max(q, 2) of t, the curvature is at least 1/e of (q − 1)·|v|/t.
        return Dual(v, slack, (q - 1) / math.e * np.abs(v) / np.maximum(t, max(q, 2)))

    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        # The error is either below |z|/q, or above it.
        return math.e * slope + np.power((1 + self.q) * error, self.q - 1)

    def linearise(self, z: Array, v: Array, distances: Array) -> tuple[Array, PerRow]:
        # Newton's method is safe on the convex one of g′ and its inverse, unless it overshoots.
        # So the tangent is taken at the z of v if q < 2, and at z itself if not, within limits.
        of_v, size = self._at(v), np.abs(z)
        if self.q < 2:
            limit, t, side = 2 * size.max(), of_v, v
        else:
            limit, t, side = 2 * of_v.max(), np.maximum(size, of_v / 2), np.where(z * v > 0, z, v)
        limit = limit or 1.0
        # A floor keeps the curvature within twelve orders of magnitude of its value at the limit.
        t = np.clip(t, limit * 1e-12 ** min(1 / abs(self.q - 2), 4), limit)
        t = np.copysign(t if v.any() else limit, side)
        _, slope, curvature = self.expand(t)
        return t + (v - slope) / curvature, 1 / curvature
