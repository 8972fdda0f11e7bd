"""Checks on scalar options. Each is written so that NaN fails it."""

import math
from numbers import Real

import numpy as np

from pusolve.errors import InputError


def as_number(value: object, name: str) -> float:
    """Return a real number as a float."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} must be a real number, got {value!r}.")
    try:
        return float(value)
    except OverflowError:
        raise InputError(f"{name} is too large for float64, which ends near 1.8e308.") from None


def as_positive(value: object, name: str, why: str = "", *, or_zero: bool = False) -> float:
    """Return a finite number above zero."""
    number = as_number(value, name)
    if not (0 < number < math.inf or (or_zero and number == 0)):
        rule = "zero or more" if or_zero else "above zero"
        raise InputError(f"{name} must be finite and {rule}, got {value!r}. {why}".strip())
    return number


def as_time_limit(value: object) -> float | None:
    """Return seconds, or None for no limit."""
    if value is None or value == math.inf:
        return None
    return as_positive(value, "time_limit", "Use None for no limit.")


def as_flag(value: object, name: str) -> bool:
    """Return a boolean; a string such as "False" would silently count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def as_prior(prior: object) -> float:
    """Return the share of positives."""
    number = as_number(prior, "prior")
    if not 0 < number < 1:
        raise InputError(
            f"prior must lie strictly between 0 and 1, got {prior!r}. It is the share of "
            "positives among the unlabeled rows; estimate_prior() can estimate it."
        )
    return number
