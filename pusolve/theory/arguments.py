"""Checks on the arguments of the theory functions."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.rows.columns import centring_fills
from pusolve.rows.inputs import as_array

Seed = int | np.random.Generator | None

_SHAPES = {0: "a number", 1: "a vector", 2: "a table with one row per observation"}


def finite_array(name: str, value: Any, *ndims: int) -> Array:
    """Return a read-only float64 copy of ``value``, whose dimension must be one of ``ndims``."""
    if centring_fills(value):
        raise InputError(f"{name} must be dense here; pass {name}.toarray().")
    value = as_array(value, name)
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex")
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if array.ndim not in ndims:
        wanted = " or ".join(_SHAPES[ndim] for ndim in ndims)
        raise InputError(f"{name} must be {wanted}, got shape {array.shape}.")
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}.")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        place = f" at index {where}" if where else ""
        raise InputError(f"{name} must be finite, got {array[tuple(where)]}{place}.")
    array.setflags(write=False)
    return array


def nonnegative(name: str, value: Any, *, zero: bool = True, infinity: bool = False) -> float:
    """Return ``value`` as a float that is at least 0; the flags say which ends are allowed."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
    if not (0 < number < np.inf or (zero and number == 0) or (infinity and number == np.inf)):
        kind = "a number" if infinity else "a finite number"
        raise InputError(f"{name} must be {kind} {'≥' if zero else '>'} 0, got {value!r}.")
    return number


def count(name: str, value: Any, least: int = 1) -> int:
    """Return ``value`` as a whole number that is at least ``least``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number ≥ {least}, got {value!r}.")
    return int(value)


def counts(name: str, values: Any) -> list[int]:
    """Return a non-empty sequence of sample sizes as a list."""
    sizes = [count(f"Each of {name}", value) for value in values] if np.iterable(values) else []
    if not sizes:
        raise InputError(f"{name} must list sample sizes, as in [50, 200, 800]; got {values!r}.")
    return sizes


def generator(random_state: Seed) -> np.random.Generator:
    """Return the generator that ``random_state`` names."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be a whole number ≥ 0, a NumPy Generator or None, "
            f"got {random_state!r}."
        ) from None
