"""The built-in losses. A new one is an entry here: its formula, and its shape in z = −m."""

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from pusolve.losses.families import Likelihood
from pusolve.losses.loss import BY_NAME, Argument, Loss
from pusolve.losses.piecewise import Piecewise, Square
from pusolve.losses.shape import Array, Piece
from pusolve.losses.smooth import Custom, Difference, Exponential, Softplus


def _squared(m: Array) -> Array:
    return (m - 1) ** 2


def _logistic(m: Array) -> Array:
    return np.maximum(-m, 0) + np.log1p(np.exp(-np.abs(m)))


def _double_hinge(m: Array) -> Array:
    return np.maximum(0, np.maximum(1 - m, -2 * m))


def _hinge(m: Array) -> Array:
    return np.maximum(0, 1 - m)


def _squared_hinge(m: Array) -> Array:
    return _hinge(m) ** 2


def _modified_huber(m: Array) -> Array:
    return np.where(m >= -1, _squared_hinge(m), -4 * m)


def _exp(f: Array) -> Array:
    with np.errstate(over="ignore"):  # Infinity is the right answer there.
        return np.exp(f)


def _exponential(m: Array) -> Array:
    return _exp(-m)


def _ramp(m: Array) -> Array:
    return np.clip(1 - m, 0, 2) / 2


def _rising_ramp(z: Array) -> Array:
    return _ramp(-z)


def _sigmoid(m: Array) -> Array:
    return 1 / (1 + _exp(m))


def _rising_sigmoid(z: Array) -> Array:
    return _sigmoid(-z)


def _sigmoid_and_softplus(z: Array) -> tuple[Array, Array, Array]:
    """Expand σ(z) + log(1 + exp z), which is convex because σ″ ≥ −σ′."""
    softplus, sigma, spread = Softplus().expand(z)
    return sigma + softplus, spread + sigma, 2 * spread * _sigmoid(z)


def _zero_one(m: Array) -> Array:
    return np.heaviside(-m, 1.0)


def _hinges(*kinks: float, slope: float = 1.0, softness: float = 0.0) -> Piecewise:
    return Piecewise(tuple(Piece(kink, 0.0, slope, softness) for kink in kinks))


_CATALOGUE = (
    Loss(
        "squared",
        "(m − 1)²",
        _squared,
        composite_slope=4.0,
        shape=Square(2.0),
        argument=Argument.RESIDUAL,
    ),
    Loss("logistic", "log(1 + exp(−m))", _logistic, composite_slope=1.0, shape=Softplus()),
    Loss(
        "double_hinge",
        "max(0, 1 − m, −2m)",
        _double_hinge,
        composite_slope=2.0,
        shape=_hinges(-1.0, 1.0),
    ),
    Loss("hinge", "max(0, 1 − m)", _hinge, shape=_hinges(-1.0)),
    Loss("exponential", "exp(−m)", _exponential, shape=Exponential()),
    Loss(
        "ramp",
        "½·max(0, min(2, 1 − m))",
        _ramp,
        convex=False,
        symmetric=True,
        shape=Difference(_hinges(-1.0, slope=0.5), _hinges(1.0, slope=0.5), _rising_ramp),
    ),
    Loss("zero_one", "1 if m ≤ 0, else 0", _zero_one, convex=False, symmetric=True),
    Loss(
        "squared_hinge",
        "max(0, 1 − m)²",
        _squared_hinge,
        shape=_hinges(-1.0, slope=math.inf, softness=0.5),
    ),
    Loss(
        "modified_huber",
        "max(0, 1 − m)² for m ≥ −1, else −4m",
        _modified_huber,
        composite_slope=4.0,
        shape=_hinges(-1.0, slope=4.0, softness=0.5),
    ),
    Loss(
        "sigmoid",
        "1/(1 + exp(m))",
        _sigmoid,
        convex=False,
        symmetric=True,
        shape=Difference(Custom(_sigmoid_and_softplus, 0, 1, 0), Softplus(), _rising_sigmoid),
    ),
    Loss.of_residual("absolute", "|r|", Piece(0.0, -1.0, 1.0)),
    Loss(
        "poisson",
        "exp(f) − y·f",
        _exp,
        shape=Exponential(),
        argument=Argument.LOG_RATE,
        is_margin=False,
        likelihood=Likelihood(1.0),
    ),
    Loss.of_scores("binomial", "log(1 + exp(f)) − y·f", Likelihood(None)),
    Loss.of_scores("gamma", "y·exp(−f) + f", Likelihood(2.0)),
    Loss.of_scores("multinomial", "log Σₖ exp(fₖ) − f_y", None),
)

BY_NAME.update({loss.name: loss for loss in _CATALOGUE})

LOSSES: Mapping[str, Loss] = MappingProxyType(BY_NAME)
"""A read-only mapping from each loss's name to its ``Loss``."""

# The losses that take numbers, by name.
BUILDERS: Mapping[str, Callable[..., Loss]] = {
    build.__name__: build
    for build in (Loss.huber, Loss.quantile, Loss.shortfall, Loss.tweedie, Loss.piecewise_linear)
}
