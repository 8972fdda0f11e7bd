"""Test a user's smooth loss on a grid, and turn it into a shape."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses.shape import Array
from pusolve.losses.smooth import Custom

UserFunction = Callable[[Array], Array]

# Dense near zero, and off the round numbers at which a curvature is likely to jump.
_GRID = np.sinh(np.linspace(-4.1, 4.1, 400) + 0.003)
_STEP = 1e-4
_AGREEMENT = 1e-4  # Far above the error of a difference quotient, and far below any slip.
_FAR = np.array([1e6, 1e12])  # If the slope is the same at both, it has reached its limit.


def _evaluate(function: UserFunction, m: Array) -> Array:
    return np.broadcast_to(np.asarray(function(m), dtype=np.float64), m.shape).copy()


def _expansion(functions: tuple[UserFunction, ...], z: Array) -> tuple[Array, Array, Array]:
    value, slope, curvature = (_evaluate(function, -z) for function in functions)
    return value, -slope, curvature


def _on_grid(name: str, function: UserFunction) -> Array:
    """Return the function a step below, on and a step above each point of the grid."""
    try:
        values = np.array([_evaluate(function, _GRID + k * _STEP) for k in (-1, 0, 1)])
    except Exception as error:
        raise InputError(
            f"Loss.smooth: {name} must map an array of margins to an array of the same shape, "
            f"but raised {type(error).__name__}: {error}. Write it with NumPy's functions."
        ) from error
    _require(np.isfinite(values).all(axis=0), f"{name} is not finite", "Write it so that it is.")
    return values


def _require(holds: Any, fault: str, remedy: str) -> None:
    if not holds.all():
        where = min(_GRID[~holds], key=abs)
        raise InputError(f"Loss.smooth: {fault} at m = {where:.4g}. {remedy}")


def _require_derivative(
    name: str, of: str, primitive: Array, derivative: Array, noise: Array
) -> None:
    quotient = (primitive[2] - primitive[0]) / (2 * _STEP)
    # By the mean value theorem, the quotient lies among the derivative's values nearby.
    allowed = _AGREEMENT * np.abs(derivative[1]) + noise / _STEP
    low, high = derivative.min(axis=0) - allowed, derivative.max(axis=0) + allowed
    _require(
        (low <= quotient) & (quotient <= high),
        f"{name} is not the derivative of {of}",
        "Differentiate with respect to the margin m, and check the sign and any factor.",
    )


def inspect_function(
    value: UserFunction,
    slope: UserFunction,
    curvature: UserFunction,
    composite_slope: float | None,
    cvxpy: Any,
) -> Custom:
    """Return the shape of a loss that passes every test."""
    if cvxpy is not None and not callable(cvxpy):
        raise InputError(f"Loss.smooth: cvxpy must be a function of an expression, got {cvxpy!r}.")
    with np.errstate(all="ignore"):
        functions = {"value": value, "slope": slope, "curvature": curvature}
        values, slopes, curvatures = (_on_grid(*each) for each in functions.items())
        typical = np.abs(values[1])[np.abs(_GRID) < 2].max()
        noise = 1e-14 * (np.abs(values[1]) + np.abs(slopes[1] * _GRID) + typical)
        _require_derivative("slope", "value", values, slopes, noise)
        _require_derivative("curvature", "slope", slopes, curvatures, noise)
        _require(
            (curvatures[1] >= -noise) & (np.diff(slopes[1], prepend=-np.inf) >= -noise),
            "the loss is not convex",
            "No gap can prove an optimum then. The sigmoid and ramp losses get a local one.",
        )
        if composite_slope is not None:
            mirrored = _evaluate(value, -_GRID)
            miss = np.abs(values[1] - mirrored + composite_slope * _GRID)
            _require(
                miss <= 100 * (noise + 1e-14 * np.abs(mirrored)),
                f"ℓ(m) − ℓ(−m) is not −{composite_slope:g}·m",
                "Correct composite_slope, or leave it out.",
            )
        low, high = (_limit(slope, side) for side in (1, -1))
    return Custom(partial(_expansion, (value, slope, curvature)), low, high)


def _limit(slope: UserFunction, side: int) -> float:
    """Return the slope in z as m goes to this side of infinity."""
    near, far = -_evaluate(slope, side * _FAR)
    return float(far) if abs(far - near) <= 1e-9 * (1 + abs(near)) < math.inf else -side * math.inf
