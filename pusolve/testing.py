"""Helpers for the test suite of your own code. They need no particular test runner."""

from typing import Any

from pusolve.problems import Problem
from pusolve.reference.diagnose.check import check
from pusolve.reference.diagnose.conformance import CaseResult, ConformanceReport, conformance
from pusolve.reference.diagnose.objective import (
    Function,
    FunctionResult,
    ObjectiveReport,
    check_objective,
)
from pusolve.reference.diagnose.verdict import Verdict

__all__ = [
    "CaseResult",
    "ConformanceReport",
    "FunctionResult",
    "ObjectiveReport",
    "assert_objective",
    "assert_optimal",
    "check_objective",
    "conformance",
]


def assert_optimal(
    problem: Problem, coef: Any, intercept: Any = 0.0, *, tol: float = 1e-6
) -> Verdict:
    """Return the verdict of ``check`` if the answer is optimal.

    Raises
    ------
    AssertionError
        If it is not. The message is the verdict, with its diagnoses.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    verdict = check(problem, coef, intercept, tol=tol)
    if not verdict.ok:
        raise AssertionError(str(verdict))
    return verdict


def assert_objective(
    problem: Problem,
    objective: Function | None = None,
    gradient: Function | None = None,
    *,
    rtol: float = 1e-5,
) -> ObjectiveReport:
    """Return the report of ``check_objective`` if the functions agree with ours.

    Raises
    ------
    AssertionError
        If they do not. The message names the terms that differ.
    """
    __tracebackhide__ = True
    report = check_objective(problem, objective, gradient, rtol=rtol)
    if not report.ok:
        raise AssertionError(str(report))
    return report
