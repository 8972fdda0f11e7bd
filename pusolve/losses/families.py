"""Likelihoods under their usual links, each as a sum of shapes whose weights hold the label."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from pusolve.losses.shape import Array, PerRow, Shape
from pusolve.losses.smooth import Exponential, Softplus


class Summand(NamedTuple):
    """shape(side·f), times y if ``label`` is 1, and times 1 − y if it is −1."""

    shape: Shape
    side: int = 1
    label: int = 0

    def weight(self, y: PerRow) -> PerRow:
        return 1.0 if not self.label else y if self.label > 0 else 1 - y


@dataclass(frozen=True)
class Likelihood:
    """The loss Σ summands + (slope − tilt·y)·f.

    ``power`` is that of the mean in the variance, or None for the binomial.
    """

    power: float | None

    @property
    def summands(self) -> tuple[Summand, ...]:
        if (p := self.power) is None:
            return Summand(Softplus(), -1, 1), Summand(Softplus(), 1, -1)
        rising, falling = Summand(Exponential(2 - p)), Summand(Exponential(p - 1), -1, 1)
        return (rising,) * (p < 2) + (falling,) * (p > 1)

    @property
    def slope(self) -> float:
        return float(self.power == 2)

    @property
    def tilt(self) -> float:
        return float(self.power == 1)

    def complaint(self, low: float, high: float) -> str | None:
        """Say what is wrong with labels in this range."""
        if self.power is None and not 0 <= low <= high <= 1:
            return (
                f"y holds {low if low < 0 else high:g}, but must be shares from 0 to 1. Divide the "
                "successes by the trials, and pass the trials as sample_weight."
            )
        if self.power == 2 and low <= 0:
            return f"y holds {low:g}, but must be above zero. Loss.tweedie(p) takes zeros too."
        if low < 0:
            return (
                f"y holds {low:g}, but {'counts' if self.tilt else 'amounts'} must be zero or "
                "more. For real targets, use the squared or the absolute loss."
            )
        return None

    def at(self, f: Array, y: PerRow) -> Array:
        total = (self.slope - self.tilt * y) * f
        with np.errstate(all="ignore"):
            for each in self.summands:
                weight = each.weight(y)
                total = total + np.where(weight, weight * each.shape.value(each.side * f), 0.0)
        return total

    def mean(self, f: Array) -> Array:
        """Return the label that is expected at a score."""
        return expit(f) if self.power is None else np.exp(f)

    def least(self, y: PerRow) -> PerRow:
        """Return the infimum of the loss over f."""
        if (p := self.power) is None:
            return -xlogy(y, y) - xlogy(1 - y, 1 - y)
        if p in (1, 2):
            return y - xlogy(y, y) if p == 1 else 1 + np.log(y)
        return y ** (2 - p) / (2 - p) / (p - 1)

    def best_shift(self, offset: Array, y: Array, weight: Array) -> float:
        """Return about the best constant to add to some offsets."""
        with np.errstate(all="ignore"):
            if (p := self.power) is None:
                odds = weight @ y / (weight @ (1 - y))
                shift = np.log(odds) - weight @ offset / weight.sum()
            else:
                seen = weight @ (y * np.exp((1 - p) * offset))
                shift = np.log(seen / (weight @ np.exp((2 - p) * offset)))
        return float(shift) if math.isfinite(shift) else 0.0  # Then no constant is best.
