"""The upper envelope of a user's lines, worked out in exact arithmetic."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError
from pusolve.losses.piecewise import Piecewise
from pusolve.losses.shape import Array, Piece

_EPS = 2.0**-53
Line = tuple[Fraction, Fraction]


def _crossing(left: Line, right: Line) -> Fraction:
    return (left[1] - right[1]) / (right[0] - left[0])


def _towards_zero(exact: Fraction) -> float:
    near = float(exact)
    return near if abs(Fraction(near)) <= abs(exact) else math.nextafter(near, 0)


@dataclass(frozen=True)
class Envelope:
    """The function maxₖ (slopesₖ·m + interceptsₖ)."""

    slopes: tuple[float, ...]
    intercepts: tuple[float, ...]

    @classmethod
    def of(cls, slopes: ArrayLike, intercepts: ArrayLike) -> "Envelope":
        try:
            lines = np.array([slopes, intercepts], dtype=np.float64)
        except (TypeError, ValueError):
            lines = np.empty(0)
        if lines.ndim != 2 or not np.isfinite(lines).all() or len(set(lines[0])) < 2:
            raise InputError(
                "piecewise_linear needs two equally long lists of finite numbers, with at least "
                f"two different slopes, got {slopes!r} and {intercepts!r}. The hinge is "
                "slopes=[0, -1], intercepts=[0, 1]; for one line, use mean_score."
            )
        return cls(*map(tuple, lines.tolist()))

    def __call__(self, m: Array) -> Array:
        return np.max(np.multiply.outer(m, self.slopes) + self.intercepts, axis=-1)

    @property
    def formula(self) -> str:
        lines = (f"{a:g}·m {b:+g}" for a, b in zip(self.slopes, self.intercepts, strict=True))
        return f"max({', '.join(lines)})".replace("-", "−")

    def _hull(self) -> list[Line]:
        """Return the lines that reach the envelope, as functions of z = −m, left to right."""
        exact = zip(self.slopes, self.intercepts, strict=True)
        highest = dict(sorted((-Fraction(a), Fraction(b)) for a, b in exact))
        hull: list[Line] = []
        for line in highest.items():
            while len(hull) > 1 and _crossing(hull[-1], line) <= _crossing(hull[-2], hull[-1]):
                hull.pop()
            hull.append(line)
        return hull

    def decompose(self) -> tuple[Piecewise, float, float]:
        """Return a shape whose least value is zero, a tilt and a constant that add up to this."""
        hull = self._hull()
        tilt = min(max(Fraction(0), hull[0][0]), hull[-1][0])
        kinks = [_crossing(left, right) for left, right in pairwise(hull)]
        constant = min(max((a - tilt) * z + b for a, b in hull) for z in kinks)
        pieces = []
        for kink, ((below, _), (above, _)) in zip(kinks, pairwise(hull), strict=True):
            anchor = min(max(tilt, below), above)
            # Boxes are rounded inwards, so that every dual is feasible for the exact loss.
            pieces.append(Piece(float(kink), *map(_towards_zero, (below - anchor, above - anchor))))
        size = (hull[-1][0] - hull[0][0]) * max(map(abs, kinks)) + abs(constant)
        trusted = "user_loss" if 0 < self._asymmetry()[1] <= 8 * _EPS else None
        shape = Piecewise(tuple(pieces), error=8 * _EPS * float(size), assumption=trusted)
        return shape, float(tilt), float(constant)

    def _asymmetry(self) -> tuple[float, float]:
        """Return a, and by how much the lines fail to pair off from the two ends with that sum."""
        hull = self._hull()
        a, pairs = float(hull[0][0] + hull[-1][0]), list(zip(hull, reversed(hull), strict=True))
        if any(p[1] != q[1] for p, q in pairs):
            return a, math.inf
        miss = max(abs(p[0] + q[0] - Fraction(a)) for p, q in pairs)
        return a, float(miss / max(abs(slope) for slope, _ in hull))

    def composite_slope(self) -> float | None:
        """Return the a in ℓ(m) − ℓ(−m) = −a·m, if there is one up to the rounding of the slopes."""
        a, miss = self._asymmetry()
        return a if miss <= 8 * _EPS else None
