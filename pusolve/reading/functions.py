"""The functions of one number that a program may sum, and the catalogue's loss for each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from pusolve.losses import LOSSES, Array, Loss, PerRow
from pusolve.programs.writer import lines_of
from pusolve.reading.affine import close, ratio, shared

ABSENT = -800.0  # A score whose exponential is below the least float.
_SMALL = 1e-5  # A row with a smaller offset may be all so small that a hinge's 1 rounds it away.


class Sample(NamedTuple):
    """The rows of Σ weight·function(stretch·sign·(f + shift)) + Σ tilt·f, for the scores f.

    The tilt is the objective's linear part on the same rows, which a loss may take in.
    """

    weight: Array
    stretch: float
    sign: Array
    shift: Array
    tilt: Array


class Fit(NamedTuple):
    """Σ weight·loss(f + offset, y) + Σ tilt·(f + shift) + Σ constant: a function, as a loss."""

    loss: Loss
    y: Array
    weight: Array
    offset: PerRow = 0.0
    tilt: PerRow = 0.0
    constant: PerRow = 0.0


class Function(ABC):
    """A convex function of z.

    Attributes
    ----------
    degree : float or None
        The k, if any, for which a factor s > 0 on z is the factor s^k on the function.
    stretch : float or None
        The only factor on the scores with which it is a loss of the catalogue, or None for any.
    is_norm : bool
        Whether it is |z|^degree.
    is_loss : bool
        Whether ``fit`` can be asked.
    fades : bool
        Whether it only tends to its least value, as z falls. At ``ABSENT`` a float has reached it.
    width : int
        For a function of several numbers, how many. They stand in z in turn.
    """

    degree: float | None = None
    stretch: float | None = None
    assumption: str | None = None
    is_even = False
    is_norm = False
    is_loss = True
    fades = False
    width = 0

    @abstractmethod
    def value(self, z: Array) -> Array: ...

    @abstractmethod
    def slope(self, z: Array) -> Array: ...

    def fit(self, sample: Sample) -> Fit:
        """Return the function's part of a sample in terms of a loss."""
        raise NotImplementedError

    def one_sided(self) -> "Function | None":
        """Return the function of max(z, 0), if that is a loss."""
        return None


@dataclass
class Power(Function):
    """|z|^degree, for a degree above 1."""

    degree: float
    assumption: str | None = None

    is_even = is_norm = True

    def __post_init__(self) -> None:
        self.is_loss = self.degree == 2 and not self.assumption  # Only a norm lists one.

    def value(self, z: Array) -> Array:
        return np.abs(z) ** self.degree

    def slope(self, z: Array) -> Array:
        return self.degree * np.sign(z) * np.abs(z) ** (self.degree - 1)

    def fit(self, sample: Sample) -> Fit:
        return Fit(LOSSES["squared"], -sample.shift, sample.weight)

    def one_sided(self) -> Function | None:
        return OneSided(np.inf) if self.degree == 2 else None


@dataclass
class Huber(Function):
    """cvxpy's Huber function, which is twice the usual one."""

    limit: float

    is_even = True

    def value(self, z: Array) -> Array:
        inner = np.clip(z, -self.limit, self.limit)
        return inner * (2 * z - inner)

    def slope(self, z: Array) -> Array:
        return 2 * np.clip(z, -self.limit, self.limit)

    def fit(self, sample: Sample) -> Fit:
        loss = Loss.huber(self.limit / sample.stretch)
        return Fit(loss, -sample.shift, 2 * sample.stretch**2 * sample.weight)

    def one_sided(self) -> Function:
        return OneSided(self.limit)


@dataclass
class OneSided(Function):
    """cvxpy's Huber function of max(z, 0). With no limit it is the square of that."""

    limit: float

    def __post_init__(self) -> None:
        # The modified Huber loss turns linear 2 beyond its kink.
        self.degree, self.stretch = (2.0, None) if self.limit == np.inf else (None, self.limit / 2)

    def value(self, z: Array) -> Array:
        return Huber(self.limit).value(np.maximum(z, 0))

    def slope(self, z: Array) -> Array:
        return 2 * np.clip(z, 0, self.limit)

    def fit(self, sample: Sample) -> Fit:
        weight, sign = sample.stretch**2 * sample.weight, sample.sign
        if np.abs(sample.shift[weight != 0]).min() < _SMALL:
            return Fit(Loss.shortfall(np.inf if self.degree else 2.0), -sign, weight, sample.shift)
        loss = LOSSES["squared_hinge" if self.degree else "modified_huber"]
        return Fit(loss, -sign, weight, sample.shift - sign)


@dataclass
class Softplus(Function):
    """log(1 + exp z)."""

    stretch, fades = 1.0, True

    def value(self, z: Array) -> Array:
        return np.logaddexp(0, z)

    def slope(self, z: Array) -> Array:
        return expit(z)

    def fit(self, sample: Sample) -> Fit:
        # The likelihood for labels 0 and 1 takes z from some rows, which turns z into −z.
        weight, _, sign, shift, tilt = sample
        turned = close(tilt, -weight * sign) & (tilt != 0)
        turned &= np.all(turned | (tilt == 0))
        return Fit(LOSSES["logistic"], np.where(turned, sign, -sign), weight, shift, -tilt * turned)


@dataclass
class Exp(Function):
    """exp z."""

    stretch, fades = 1.0, True

    def value(self, z: Array) -> Array:
        return np.exp(z)

    slope = value

    def fit(self, sample: Sample) -> Fit:
        weight, _, sign, shift, tilt = sample
        if sign.min() < 0:
            return Fit(LOSSES["exponential"], -sign, weight, shift)
        taken = np.where((weight > 0) & (tilt.max() <= 0), -tilt, 0.0)
        counts = np.where(taken > 0, ratio(taken, weight), 0.0)
        whole = np.rint(counts)
        counts = np.where(close(counts, whole), whole, counts)
        return Fit(LOSSES["poisson"], counts, weight, shift, taken)


@dataclass
class Length(Function):
    """The 2-norm."""

    width: int

    is_norm, is_loss = True, False

    def value(self, z: Array) -> Array:
        return np.linalg.norm(z.reshape(-1, self.width), axis=1)

    def slope(self, z: Array) -> Array:
        return z * np.repeat(ratio(np.ones(len(z) // self.width), self.value(z)), self.width)


@dataclass
class LogSumExp(Function):
    """log(1 + Σ exp z)."""

    width: int

    is_loss, fades = False, True

    def value(self, z: Array) -> Array:
        return np.logaddexp(0, logsumexp(z.reshape(-1, self.width), axis=1))

    def slope(self, z: Array) -> Array:
        return np.exp(z - np.repeat(self.value(z), self.width))


@dataclass
class Lines(Function):
    """The largest of slopes·z + heights. The slopes rise, and each line is somewhere the largest.

    Two lines meet at the origin.
    """

    slopes: Array
    heights: Array

    def __post_init__(self) -> None:
        self.is_norm = len(self.slopes) == 2  # Up to a linear part.
        self.degree = 1.0 if self.is_norm else None

    def value(self, z: Array) -> Array:
        return np.max(np.outer(self.slopes, z) + self.heights[:, None], axis=0)

    def slope(self, z: Array) -> Array:
        return self.slopes[np.searchsorted(-np.diff(self.heights) / np.diff(self.slopes), z)]

    def fit(self, sample: Sample) -> Fit:
        weight, stretch, sign, shift, _ = sample
        slopes, heights, offset = stretch * self.slopes, self.heights, shift
        if (margin := shared((sign * shift)[weight != 0])) is not None:
            heights, offset = heights + slopes * margin, np.zeros(len(shift))
        # The heights may be off only by what the row with the least offset would lose by rounding.
        size = np.array([[1.0], [1 + np.abs(offset[weight != 0]).min()]])
        for loss in LOSSES.values():
            if loss.is_margin and loss.shape is not None and loss.shape.is_polyhedral:
                known = np.array(lines_of(loss.shape.pieces)).T
                factor = np.ptp(slopes) / np.ptp(known[0])
                ours = np.array([slopes, heights - heights[0]]) / factor
                if ours.shape == known.shape and close(ours, known, size).all():
                    return Fit(loss, -sign, factor * weight, offset, constant=weight * heights[0])
        return Fit(Loss.piecewise_linear(-slopes, heights), -sign, weight, offset)


def fit_kink(rise: Array, left: Array, sample: Sample) -> Fit:
    """Return Σ rise·max(z, 0) + Σ left·z at z = f + shift as a loss, with the tilt if that fits."""
    counted, y = rise != 0, -sample.shift
    for taken in (sample.tilt * counted, 0.0):
        # The share of the rise that lies below the slope zero.
        tau = np.where(counted, -ratio(left + taken, rise), 0.0)
        if (level := shared(tau[counted])) is not None and 0 < level < 1 and not close(level, 1):
            if close(level, 0.5):
                return Fit(LOSSES["absolute"], y, rise / 2, tilt=-taken)
            return Fit(Loss.quantile(level), y, rise, tilt=-taken)
        if np.all(close(tau, 1.0) | (tau == 0)):
            turned = sample._replace(weight=rise, stretch=1.0, sign=np.where(tau > 0, -1.0, 1.0))
            return Lines(np.array([0.0, 1.0]), np.zeros(2)).fit(turned)._replace(tilt=-taken)
    return Fit(LOSSES["absolute"], y, rise / 2, tilt=left + rise / 2)
