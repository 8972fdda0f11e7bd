"""Predict the answer at the next λ of a path from the answers before it."""

import math

import numpy as np

from pusolve.certificate import Iterate
from pusolve.losses import Array

_POINTS = 6


class Trail:
    """The last few answers of a path whose λ falls."""

    def __init__(self) -> None:
        self._points: list[tuple[float, Iterate]] = []

    def add(self, lam: float, iterate: Iterate) -> None:
        others = [point for point in self._points if point[0] != lam]
        self._points = [(lam, iterate), *others[: _POINTS - 1]]

    def predict(self, lam: float) -> Iterate | None:
        """Return a start for this λ, or None before the first answer."""
        if not self._points:
            return None
        last = self._points[0][1]
        # A solver that holds the exact Hessian gains nothing by a better start.
        if not lam or len(self._points) == 1 or last.gram is not None:
            return last
        lams = np.array([point[0] for point in self._points])
        thetas = np.array(
            [each.theta if each.next_theta is None else each.next_theta for _, each in self._points]
        )
        smooth, smooth_error = _extrapolate(np.log(lams), thetas, np.log(lam), 1)
        # Where the penalty alone holds w back, w grows as 1/λ, and λ·θ is nearly linear in λ.
        scaled, scaled_error = _extrapolate(lams / lam, lams[:, None] * thetas, 1.0, 2)
        theta = smooth if smooth_error <= scaled_error / lam else scaled / lam
        theta[last.theta == 0] = 0  # A coefficient that has come to rest on zero stays there.
        return Iterate(theta, last.hints, state=last.state) if np.isfinite(theta).all() else last


def _extrapolate(knots: Array, values: Array, at: float, terms: int) -> tuple[Array, float]:
    """Sum ``terms`` of Newton's series, and more while they fall; give the last one's size too."""
    total, factor, size = values[0], 1.0, np.inf
    for degree in range(1, len(knots)):
        values = (values[:-1] - values[1:]) / (knots[:-degree] - knots[degree:])[:, None]
        factor *= at - knots[degree - 1]
        term = factor * values[0]
        length = math.sqrt(term @ term)
        if degree >= terms and not length < size:
            break
        total, size = total + term, length
    return total, size
