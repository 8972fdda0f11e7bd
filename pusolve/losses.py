"""The loss catalogue: pointwise mathematics on margins m = y·f. Nothing here sees the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pusolve.errors import unknown_choice

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Loss:
    """A margin loss ℓ(m). Call it on margins to evaluate it.

    Attributes
    ----------
    name : str
    formula : str
    convex : bool
    symmetric : bool
        Whether ℓ(m) + ℓ(−m) = 1, which makes ``WeightedPUProblem`` unbiased.
    composite_slope : float or None
        The a in ℓ(m) − ℓ(−m) = −a·m, or None where that composite is not linear.
    """

    name: str
    formula: str
    _value: Callable[[Array], Array] = field(repr=False)
    convex: bool = True
    symmetric: bool = False
    composite_slope: float | None = None

    @property
    def linear_composite(self) -> bool:
        """Whether ℓ(m) − ℓ(−m) is linear, which makes ``PUProblem`` convex."""
        return self.composite_slope is not None

    def __call__(self, margins: ArrayLike) -> Array:
        """Return ℓ(m)."""
        return self._value(np.asarray(margins, dtype=np.float64))

    def composite(self, margins: ArrayLike) -> Array:
        """Return ℓ(m) − ℓ(−m), the loss that the unbiased risk puts on a positive."""
        m = np.asarray(margins, dtype=np.float64)
        if self.composite_slope is not None:
            return -self.composite_slope * m
        return self(m) - self(-m)


def _squared(m: Array) -> Array:
    return (m - 1) ** 2


def _logistic(m: Array) -> Array:
    return np.maximum(-m, 0) + np.log1p(np.exp(-np.abs(m)))


def _double_hinge(m: Array) -> Array:
    return np.maximum(0, np.maximum(1 - m, -2 * m))


def _hinge(m: Array) -> Array:
    return np.maximum(0, 1 - m)


def _exponential(m: Array) -> Array:
    with np.errstate(over="ignore"):  # Infinity is the right answer there.
        return np.exp(-m)


def _ramp(m: Array) -> Array:
    return np.clip(1 - m, 0, 2) / 2


def _zero_one(m: Array) -> Array:
    return np.heaviside(-m, 1.0)


LOSSES: Mapping[str, Loss] = MappingProxyType(
    {
        loss.name: loss
        for loss in (
            Loss("squared", "(m − 1)²", _squared, composite_slope=4.0),
            Loss("logistic", "log(1 + exp(−m))", _logistic, composite_slope=1.0),
            Loss("double_hinge", "max(0, 1 − m, −2m)", _double_hinge, composite_slope=2.0),
            Loss("hinge", "max(0, 1 − m)", _hinge),
            Loss("exponential", "exp(−m)", _exponential),
            Loss("ramp", "½·max(0, min(2, 1 − m))", _ramp, convex=False, symmetric=True),
            Loss("zero_one", "1 if m ≤ 0, else 0", _zero_one, convex=False, symmetric=True),
        )
    }
)


def get_loss(name: str) -> Loss:
    """Look a loss up by name, or raise an ``InputError`` that lists the choices."""
    if not isinstance(name, str) or name not in LOSSES:
        raise unknown_choice("loss", name, LOSSES)
    return LOSSES[name]
