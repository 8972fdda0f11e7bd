"""The penalty that acts on each coordinate by itself: ℓ₂, ℓ₁ and plain bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pusolve.losses import Array, PerRow, clamp

_ROUNDING = 16 * 2.0**-53  # Covers the few operations here, and those that made λ and κ.


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ hⱼ(θⱼ), with hⱼ(x) = ridgeⱼ·x²/2 + lassoⱼ·|x| on [lowerⱼ, upperⱼ].

    The last entry is the intercept's. In the formulas, ridge is λ and lasso is κ.
    """

    ridge: Array
    lasso: Array
    lower: Array
    upper: Array

    @classmethod
    def quadratic(cls, ridge: Array) -> "Penalty":
        """Return the penalty that is ℓ₂ alone."""
        return cls(ridge, *(np.broadcast_to(each, len(ridge)) for each in (0.0, -np.inf, np.inf)))

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether there is no ℓ₁ term and no bound."""
        return not self.lasso.any() and self.lower.max() == -np.inf and self.upper.min() == np.inf

    @cached_property
    def is_strong(self) -> bool:
        """Whether every coefficient has an ℓ₂ term."""
        return bool(self.ridge[:-1].all())

    @cached_property
    def free(self) -> Any:
        """Which coordinates have no penalty and no bound, and so need rⱼ = 0 in a dual."""
        if self.is_quadratic:
            return self.ridge == 0
        unbounded = np.isinf(self.lower) & np.isinf(self.upper)
        return (self.ridge == 0) & (self.lasso == 0) & unbounded

    def take(self, index: Any) -> "Penalty":
        """Return the penalty on some coordinates."""
        return Penalty(self.ridge[index], self.lasso[index], self.lower[index], self.upper[index])

    def project(self, theta: Array) -> Array:
        """Return the nearest point within the bounds."""
        return theta if self.is_quadratic else clamp(theta, self.lower, self.upper)

    def smooth_value(self, theta: Array) -> float:
        """Return the ℓ₂ part."""
        return float((self.ridge * theta) @ theta) / 2

    def value(self, theta: Array) -> float:
        """Return the penalty, leaving the bounds out."""
        sharp = 0.0 if self.is_quadratic else float(self.lasso @ np.abs(theta))
        return self.smooth_value(theta) + sharp

    def subgradients(self, theta: Array) -> tuple[Array, Array]:
        """Return the ends of each coordinate's subdifferential."""
        smooth, lasso = self.ridge * theta, self.lasso
        low = np.where(theta <= self.lower, -np.inf, smooth + np.where(theta > 0, lasso, -lasso))
        high = np.where(theta >= self.upper, np.inf, smooth + np.where(theta < 0, -lasso, lasso))
        return low, high

    def slopes_at_infinity(self) -> tuple[Array, Array]:
        """Return the ends of the domain of each h*."""
        slope = np.where(self.ridge > 0, np.inf, self.lasso)
        low = np.where(np.isinf(self.lower), -slope, -np.inf)
        return low, np.where(np.isinf(self.upper), slope, np.inf)

    def safe_slopes(self, theta: PerRow) -> tuple[Array, Array]:
        """Return the ends that a dual should be aimed between.

        A slope past its ℓ₁ weight is charged for the whole way to a bound, which may be as good as
        none. So under ℓ₁ only a bound that θ lies on counts.
        """
        (low, high), is_sharp = self.slopes_at_infinity(), (self.lasso > 0) & (self.ridge == 0)
        low = np.where(is_sharp & (theta > self.lower), -self.lasso, low)
        return low, np.where(is_sharp & (theta < self.upper), self.lasso, high)

    def slack(self, theta: Array, r: Array, radius: PerRow) -> Array:
        """Bound each hⱼ(θⱼ) + hⱼ*(−r) + r·θⱼ over all r within ``radius`` of rⱼ.

        It is infinite where such an r lets h + r·x fall without end.
        """
        smooth = self.ridge * theta
        radius = radius + _ROUNDING * (np.abs(r) + np.abs(smooth))
        if self.is_quadratic:
            miss = np.abs(r + smooth) + radius
            return np.where(miss == 0, 0.0, miss * (miss / self.ridge) / 2)
        radius += _ROUNDING * self.lasso
        # The slack is convex in r, so it is largest at an end.
        return np.maximum(self._slack_at(theta, r - radius), self._slack_at(theta, r + radius))

    def _slack_at(self, theta: Array, r: Array) -> Array:
        excess = -r - clamp(-r, -self.lasso, self.lasso)
        unbounded = np.where(excess == 0, 0.0, excess / self.ridge)
        best = clamp(unbounded, self.lower, self.upper)
        move, middle = theta - best, self.ridge * (theta + best) / 2
        slack = move * (r + middle) + self.lasso * (np.abs(theta) - np.abs(best))
        rounding = _ROUNDING * np.abs(move) * (np.abs(r) + np.abs(middle) + self.lasso)
        return np.where(np.isfinite(best), np.maximum(slack, 0) + rounding, np.inf)
