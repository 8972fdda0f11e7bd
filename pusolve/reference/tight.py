"""The solve that a judgement rests on."""

import warnings
from typing import Any

from pusolve.errors import NegativeRiskWarning
from pusolve.problems import Problem
from pusolve.solvers import Solution, solve


def solve_tightly(problem: Problem, tol: float, **options: Any) -> Solution:
    """Solve so far past ``tol`` that our own gap cannot sway a verdict."""
    with warnings.catch_warnings():
        # Whether the model overfits has no bearing on whether it was computed rightly.
        warnings.simplefilter("ignore", NegativeRiskWarning)
        return solve(problem, tol=max(min(tol / 100, 1e-10), 1e-14), strict=False, **options)
