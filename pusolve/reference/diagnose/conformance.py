"""Run someone's solver over many problems, and report on each."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pusolve.errors import InputError, PusolveError
from pusolve.moved import Stored
from pusolve.options import as_positive
from pusolve.problems import Problem
from pusolve.problems.answers import split_answer
from pusolve.reference.diagnose.check import check
from pusolve.reference.diagnose.verdict import Verdict
from pusolve.reference.formats.battery import NO_OPTIMUM, as_named, group


@dataclass(frozen=True)
class CaseResult(Stored):
    """How a solver did on one problem.

    Attributes
    ----------
    name : str
    status : {"passed", "failed", "error", "skipped"}
        "error" means that the solver raised, or returned something that is no answer, or
        that the problem has no solution to compare with.
    verdict : Verdict or None
    seconds : float
        The solver's own time.
    note : str
        The diagnosis, the error, or the reason for the skip.
    """

    name: str
    status: Literal["passed", "failed", "error", "skipped"]
    verdict: Verdict | None
    seconds: float
    note: str


@dataclass(frozen=True, repr=False)
class ConformanceReport(Stored):
    """One row a problem. It prints as a table, and is true in a condition if ``ok`` is.

    Attributes
    ----------
    rows : tuple of CaseResult
    """

    rows: tuple[CaseResult, ...]

    @property
    def ok(self) -> bool:
        """Whether at least one case ran, and all that ran passed."""
        return {row.status for row in self.rows} - {"skipped"} == {"passed"}

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        width = max(len("case"), *(len(row.name) for row in self.rows))
        counts = Counter(row.status for row in self.rows)
        # The counts come first, because pytest shortens a long message from its end.
        lines = [", ".join(f"{count} {status}" for status, count in counts.items())]
        lines.append(f"{'case':{width}}  {'status':7}  {'excess':>8}  note")
        for row in self.rows:
            excess = "" if row.verdict is None else f"{row.verdict.excess:.1e}"
            lines.append(f"{row.name:{width}}  {row.status:7}  {excess:>8}  {row.note}".rstrip())
        return "\n".join(lines)


def conformance(
    solver: Callable[[Any], Any],
    problems: Problem | Mapping[str, Problem] | None = None,
    *,
    only: str | None = None,
    tol: float = 1e-6,
) -> ConformanceReport:
    """Run a solver on planted and hard problems, and check every answer.

    Parameters
    ----------
    solver : callable
        Takes a problem, whose attributes are its constructor's arguments. It returns
        (coef, intercept), the coefficients alone, or an object with ``coef`` and ``intercept``,
        such as a fitted scikit-learn model. It raises ``NotImplementedError`` to skip a problem.
    problems : problem, or mapping from names to problems, optional
        By default the built-in battery, whose names are "kind/loss/case".
    only : str, optional
        Leading parts of the names to run, such as "ridge" or "pu/double_hinge".
    tol : float
        As for ``check``.
    """
    if not callable(solver):
        raise InputError(f"solver must be a function that takes a problem, got {solver!r}.")
    tol, named = as_positive(tol, "tol", "The default is 1e-6."), as_named(problems)
    if problems is None:
        named = {name: each for name, each in named.items() if not name.startswith(NO_OPTIMUM)}
    return ConformanceReport(tuple(_run(solver, *case, tol) for case in group(named, only).items()))


def _run(solver: Callable[[Any], Any], name: str, problem: Problem, tol: float) -> CaseResult:
    began = time.perf_counter()
    try:
        answer = solver(problem)
    except NotImplementedError as error:
        return CaseResult(name, "skipped", None, time.perf_counter() - began, str(error))
    except Exception as error:  # A crash is a result; the other cases still have to run.
        note = f"{type(error).__name__}: {' '.join(str(error).split())}"
        return CaseResult(name, "error", None, time.perf_counter() - began, note)
    seconds = time.perf_counter() - began
    try:
        verdict = check(problem, *_model_of(answer), tol=tol)
    except PusolveError as error:
        return CaseResult(name, "error", None, seconds, str(error))
    if verdict.ok:
        return CaseResult(name, "passed", verdict, seconds, "")
    found = verdict.diagnoses or filter(None, [verdict.closest])
    note = " ".join(diagnosis.message for diagnosis in found) or " ".join(verdict.notes[:1])
    return CaseResult(name, "failed", verdict, seconds, note)


def _model_of(answer: Any) -> tuple[Any, Any]:
    if answer is None:
        raise InputError("The solver returned None. It must return (coef, intercept).")
    return split_answer(answer)
