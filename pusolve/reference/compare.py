"""Run several solvers on one problem, and judge them all by the same bound."""

import math
import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.errors import InputError, NegativeRiskWarning
from pusolve.form import NormalForm
from pusolve.problems import Problem
from pusolve.problems.answers import split_answer
from pusolve.options import as_positive, as_time_limit
from pusolve.reference.comparison import Comparison, Row
from pusolve.rows import Meter
from pusolve.solvers import Answer, Solver, solve, solvers_for
from pusolve.solvers.front import _require_problem, _warn_of_overfitting
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.session import is_ramp, reason_to_decline, solver_name
from pusolve.solvers.table import external_names, look_up

__all__ = ["Comparison", "compare"]

_ROUNDING = 1e-14  # Relative differences of objectives below this say nothing about who is best.


@dataclass(frozen=True)
class _Candidate:
    """An outside answer, as a solver that has already finished."""

    name: str
    answer: Answer

    def declines(self, problem: Problem) -> None:
        return None

    def solve(self, problem: Problem, **_: Any) -> Answer:
        return self.answer


def compare(
    problem: Problem,
    solvers: Iterable[str | Solver] | None = None,
    *,
    tol: float = 1e-8,
    time_limit: float | None = 30,
    candidates: Mapping[str, Any] | None = None,
    progress: Progress = False,
) -> Comparison:
    """Solve one problem with several solvers, and say which of them are right.

    A solver that fails, declines or runs out of time is a row with a reason. Ctrl-C stops it all.

    Parameters
    ----------
    problem : RidgeProblem, PUProblem, WeightedPUProblem or ClassificationProblem
    solvers : sequence of names and solver objects, optional
        By default, the native solvers that take the problem, and every installed backend.
    tol : float
        A row is "optimal" if its excess is at most tol·max(|objective|, J₀).
    time_limit : float or None
        Seconds for each solver.
    candidates : mapping, optional
        Outside answers by name. Each is (coef, intercept), coef alone, or an object with ``coef``
        and ``intercept`` or with ``coef_`` and ``intercept_``, such as a fitted estimator.
    progress : bool or callable
        Show on standard error which solver is running, or pass that line to this function.

    Raises
    ------
    InputError
        For an unknown solver, an unusable option or a candidate that does not fit the problem,
        before any solver runs.
    """
    _require_problem(problem)
    tol = as_positive(tol, "tol", "The default is 1e-8.")
    time_limit = as_time_limit(time_limit)
    given = _read_candidates(problem, candidates)
    entrants = [*_read_solvers(problem, solvers), *given]
    if not entrants:
        raise InputError("There is nothing to compare. Give solvers or candidates, or neither.")
    form = problem._normal_form(Meter())
    rows: list[Row] = []
    with (
        reporter(progress) as report,
        warnings.catch_warnings(action="ignore", category=NegativeRiskWarning),
    ):
        for name, entrant in zip(_distinct_names(entrants), entrants, strict=True):
            if report:
                report(f"{name} ({len(rows) + 1} of {len(entrants)})")
            rows.append(_run(problem, form, name, entrant, tol, time_limit))
    return _judge(problem, form, rows, tol)


def _read_solvers(problem: Problem, solvers: Any) -> list[Any]:
    if solvers is None:
        return list(dict.fromkeys([*solvers_for(problem), *external_names()]))
    if isinstance(solvers, str) or not np.iterable(solvers):
        solvers = [solvers]
    entrants = [each.lower() if isinstance(each, str) else each for each in solvers]
    for entrant in entrants:
        if not _is_auto(entrant):
            look_up(entrant)
    return entrants


def _is_auto(entrant: Any) -> bool:
    return isinstance(entrant, str) and entrant == "auto"


def _read_candidates(problem: Problem, candidates: Any) -> list[_Candidate]:
    if candidates is None:
        return []
    if not isinstance(candidates, Mapping):
        raise InputError(
            "candidates must map a name to each answer, as in {'mine': (coef, intercept)}, got "
            f"{type(candidates).__name__}."
        )
    read = []
    for name, value in candidates.items():
        try:
            if hasattr(value, "fit") and not (hasattr(value, "coef") or hasattr(value, "coef_")):
                raise InputError("it has no coef_. Fit it first; it must be a linear model.")
            model = problem._check_model(*split_answer(value))
        except ValueError as error:
            raise InputError(f"Candidate {name!r} does not fit this problem: {error}") from None
        read.append(_Candidate(str(name), Answer(*model, claimed="")))
    return read


def _distinct_names(entrants: list[Any]) -> list[str]:
    names: list[str] = []
    for entrant in entrants:
        name = first = entrant if isinstance(entrant, str) else solver_name(entrant)
        count = 1
        while name in names:
            count += 1
            name = f"{first} ({count})"
        names.append(name)
    return names


def _run(
    problem: Problem, form: NormalForm, name: str, entrant: Any, tol: float, limit: float | None
) -> Row:
    began = time.perf_counter()
    try:
        if not _is_auto(entrant) and (why := reason_to_decline(look_up(entrant), problem, form)):
            return Row(name, "", "declined", note=f"Declined: {str(why).rstrip('.')}.")
        solution = solve(problem, entrant, tol=tol, time_limit=limit, strict=False)
    except Exception as error:  # One broken solver must not cost the others their rows.
        note = f"It raised {type(error).__name__}: {error}"
        return Row(name, "", "failed", seconds=time.perf_counter() - began, note=note)
    # Whose dual gave a row its own bound does not matter here, where the best bound judges all.
    notes = [note for note in solution.notes if not note.startswith("The lower bound comes")]
    seconds = math.nan if isinstance(entrant, _Candidate) else solution.seconds
    if limit and seconds > limit and not any("time limit" in note for note in notes):
        notes.append(f"It ran past the time limit of {limit:g} s.")
    row = Row(name, str(solution.claimed), solution.status, seconds=seconds, note=" ".join(notes))
    if solution.status == "failed":
        return replace(row, note=row.note or "Its objective is not finite.")
    return replace(row, objective=solution.objective, solution=solution)


def _judge(problem: Problem, form: NormalForm, rows: list[Row], tol: float) -> Comparison:
    solutions = [row.solution for row in rows if row.solution is not None]
    if not solutions:
        return Comparison(tuple(rows), None, False, -math.inf, tol)
    bound = max(solution.lower_bound for solution in solutions)
    lowest = min(solution.objective for solution in solutions)
    first = next(s for s in solutions if s.objective - lowest <= form.allowance(_ROUNDING, lowest))
    norm = float(np.linalg.norm(first.coef)) or 1.0
    judged, agree = [], True
    for row in rows:
        if row.solution is not None:
            excess = max(row.objective - (lowest if is_ramp(problem) else bound), 0.0)
            within = excess <= form.allowance(tol, row.objective)
            error = float(np.linalg.norm(row.solution.coef - first.coef)) / norm
            row = replace(row, excess=excess, coef_error=error)
            if within and not is_ramp(problem):
                row = replace(row, status="optimal")
            elif within and first.status == "local" and error <= math.sqrt(tol):
                row = replace(row, status="local")  # It is the local optimum that was proved.
            agree &= within or row.status == "optimal"
            if row.status == "inaccurate" and not row.note:
                row = replace(row, note=_shortfall(problem, row))
        judged.append(row)
    _warn_of_overfitting([(problem, first)])
    best = next(row for row in judged if row.solution is first)
    return Comparison(tuple(judged), best, bool(agree), bound, tol)


def _shortfall(problem: Problem, row: Row) -> str:
    if is_ramp(problem):
        return "Only the native solvers can prove a local optimum; compare the objectives."
    if row.claimed == "user_limit" or "iterations" in row.claimed:
        return "It reached its limit on iterations."
    return "Its excess is above the tolerance."
