"""The solves that a judgement rests on."""

import warnings
from dataclasses import dataclass
from typing import Any

from pusolve.errors import PusolveWarning
from pusolve.problems import Problem
from pusolve.solvers import Answer, Solution, solve

NO_OPTIMUM = ("unbounded", "unattained", "infeasible")


@dataclass
class Candidate:
    """An outside answer, as a solver that has already finished."""

    name: str
    answer: Answer

    def declines(self, problem: Problem) -> None:
        return None

    def solve(self, problem: Problem, **_: Any) -> Answer:
        return self.answer


def solve_quietly(problem: Problem, **options: Any) -> Solution:
    """Solve with no error for the status, and no warning."""
    with warnings.catch_warnings():
        # Whether the model is a good one has no bearing on whether it was computed rightly.
        warnings.simplefilter("ignore", PusolveWarning)
        return solve(problem, strict=False, **options)


def solve_tightly(problem: Problem, tol: float, **options: Any) -> Solution:
    """Solve so far past ``tol`` that our own gap cannot sway a verdict."""
    return solve_quietly(problem, tol=max(min(tol / 100, 1e-10), 1e-14), **options)
