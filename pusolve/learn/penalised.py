"""Grids of λ that suit a penalty."""

from typing import Any

import numpy as np

from pusolve.errors import InputError, NotConvergedError
from pusolve.losses import Array
from pusolve.solvers import Solution

_MAX_LAMS = 16
# An ℓ₁ path falls from lam_max in quarter decades, since it can turn unbounded soon after.
_SPARSE_PATH = np.logspace(0, -4, 17)
_UNKNOWN_SCALE = 100.0  # Another penalty may be this much weaker or stronger than the default.


def lams_for_penalty(problem: Any, plain: Array) -> Array:
    """Return a descending grid for the problem's penalty, given one for the default penalty."""
    if problem.penalty is None:
        return plain
    try:
        largest = problem.lam_max()
    except (InputError, NotConvergedError):  # No λ is known to make every coefficient zero.
        largest = 0.0
    if 0 < largest < np.inf:
        return largest * _SPARSE_PATH
    return half_decades(plain[0] * _UNKNOWN_SCALE, plain[-1] / _UNKNOWN_SCALE)


def half_decades(largest: float, smallest: float) -> Array:
    """Return a descending grid in half decades, or in longer steps where the range is very wide."""
    top, bottom = round(2 * np.log10(largest)), round(2 * np.log10(smallest))
    step = -(-(top - bottom + 1) // _MAX_LAMS)
    return 10.0 ** (np.arange(top, bottom - step, -step) / 2)


def has_model(solution: Solution) -> bool:
    """Whether the solve gave coefficients to judge, and not a failure or a proof of no solution."""
    return solution.status in ("optimal", "local", "inaccurate")
