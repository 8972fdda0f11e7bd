"""Simulated numbers, each with its standard error."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.moved import Stored


@dataclass(frozen=True)
class Estimate(Stored):
    """A simulated value.

    Attributes
    ----------
    value, standard_error : float
    """

    value: float
    standard_error: float

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec or '.4g'}} ± {self.standard_error:{spec or '.2g'}}"

    def __str__(self) -> str:
        return format(self)


@dataclass(frozen=True, eq=False)
class Curve(Stored):
    """A simulated error at several sample sizes, each from draws of its own.

    Attributes
    ----------
    sizes, values, standard_errors : ndarray
    """

    sizes: Array
    values: Array
    standard_errors: Array

    @property
    def slope(self) -> Estimate:
        """The least-squares slope of log(value) on log(size): the error falls as size**slope."""
        if np.ptp(self.sizes) == 0 or not (self.values > 0).all():
            raise InputError("A slope needs two different sizes, and an error above 0 at each.")
        x = np.log(self.sizes) - np.log(self.sizes).mean()
        weights = x / (x @ x)
        # The standard error of log(v) is that of v, divided by v.
        error = np.linalg.norm(weights * self.standard_errors / self.values)
        return Estimate(float(weights @ np.log(self.values)), float(error))


def mean_of(draws: Array) -> Estimate:
    """Average independent draws."""
    return Estimate(float(draws.mean()), float(draws.std(ddof=1) / np.sqrt(len(draws))))


def curve_of(sizes: ArrayLike, estimates: list[Estimate]) -> Curve:
    """Collect one estimate per size."""
    table = np.vstack(
        [sizes, [e.value for e in estimates], [e.standard_error for e in estimates]], dtype=float
    )
    table.setflags(write=False)
    return Curve(*table)
