"""``compare`` and ``benchmark``."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any

import numpy as np

from pusolve.errors import InputError, NegativeRiskWarning
from pusolve.options import as_positive, as_time_limit
from pusolve.problems import Problem, require_problem
from pusolve.reference.compare.comparison import Comparison, Row
from pusolve.reference.compare.entrants import by_distinct_names, read_candidates, read_solvers
from pusolve.reference.compare.referee import Referee
from pusolve.reference.compare.summary import Benchmark
from pusolve.solvers import Solver
from pusolve.solvers.advice import warn_of_overfitting
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.solve import solvers_for
from pusolve.solvers.table import external_names

Entrant = str | Solver | Callable[..., Any]


def compare(
    problem: Problem,
    solvers: Iterable[Entrant] | Mapping[str, Entrant] | None = None,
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
    problem : Problem
    solvers : list, or mapping by name, optional
        Each is a name, a solver object or a function. A function takes the problem, and ``tol``
        and ``time_limit`` if it has parameters so named. It returns an ``Answer`` or anything that
        a candidate may be, or raises ``NotImplementedError`` to decline. The default is the native
        solvers that take the problem, and every installed backend.
    tol : float
        A row is "optimal" if it meets the constraints, and its excess is at most tol·scale, as
        for ``solve``.
    time_limit : float or None
        Seconds for each solver. Judging its answer is not on that clock.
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
    require_problem(problem)
    tol, time_limit = as_positive(tol, "tol", "The default is 1e-8."), as_time_limit(time_limit)
    given = read_candidates(problem, candidates)
    if solvers is None:
        solvers = list(dict.fromkeys([*solvers_for(problem), *external_names()]))
    entrants = by_distinct_names([*read_solvers(solvers), *given])
    if not entrants:
        raise InputError("There is nothing to compare. Give solvers or candidates, or neither.")
    referee, rows = Referee(problem, tol, time_limit), []
    with reporter(progress) as report, _without_overfitting_warnings():
        for number, (name, entrant) in enumerate(entrants.items(), 1):
            if report:
                report(f"{name} ({number} of {len(entrants)})")
            rows.append(referee.run(name, entrant))
        comparison = referee.judge(rows)
    if comparison.best and comparison.best.solution:
        warn_of_overfitting(problem, [problem.lam], [comparison.best.solution])
    return comparison


def benchmark(
    problems: Iterable[Problem] | Mapping[str, Problem],
    solvers: Iterable[Entrant] | Mapping[str, Entrant] | None = None,
    *,
    repeats: int = 3,
    tol: float = 1e-8,
    time_limit: float | None = 30,
    progress: Progress = False,
) -> Benchmark:
    """Time several solvers on several problems, and judge every run as ``compare`` does.

    On each problem every solver first runs once to warm up. Then they take turns, so that a change
    in the machine's load falls on all alike. One that declines, or uses up its time, is not
    repeated.

    Parameters
    ----------
    problems : list, or mapping by name
    solvers : list, or mapping by name, optional
        As for ``compare``. The default is "auto" and every installed backend.
    repeats : int
        The number of timed runs of each solver on each problem.
    tol, time_limit, progress
        As for ``compare``.

    Returns
    -------
    Benchmark
        It prints as a summary, and ``to_frame()`` has every run.

    Raises
    ------
    InputError
        For an unknown solver or an unusable problem or option, before any solver runs.
    """
    named = _read_problems(problems)
    tol, time_limit = as_positive(tol, "tol", "The default is 1e-8."), as_time_limit(time_limit)
    if isinstance(repeats, bool) or not isinstance(repeats, Integral) or repeats < 1:
        raise InputError(f"repeats must be a whole number of at least 1, got {repeats!r}.")
    chosen = ["auto", *external_names()] if solvers is None else solvers
    if not (entrants := by_distinct_names(read_solvers(chosen))):
        raise InputError("solvers is empty. Give at least one, or leave it out.")
    comparisons = {}
    with reporter(progress) as report, _without_overfitting_warnings():
        for number, (title, problem) in enumerate(named.items(), 1):
            referee, names = Referee(problem, tol, time_limit), list(entrants)
            rows: list[Row] = []
            for turn in range(repeats + 1):
                for name in list(names):
                    if report:
                        stage = f"run {turn} of {repeats}" if turn else "warm-up"
                        report(f"{title} ({number} of {len(named)}): {name}, {stage}")
                    row = referee.run(name, entrants[name])
                    if turn:
                        rows.append(row)
                        if row.status == "declined" or row.solver_seconds >= (time_limit or np.inf):
                            names.remove(name)
                names = names[1:] + names[:1]  # No solver always runs first, on a cold cache.
            comparisons[title] = referee.judge(rows)
    return Benchmark(comparisons, tuple(entrants), tol, time_limit)


def _without_overfitting_warnings() -> AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore", category=NegativeRiskWarning)


def _read_problems(problems: Any) -> dict[str, Problem]:
    if not isinstance(problems, Mapping):
        listed = problems if np.iterable(problems) else [problems]
        problems = {f"problem {number}": each for number, each in enumerate(listed, 1)}
    if not problems:
        raise InputError("problems is empty. Give at least one.")
    for each in problems.values():
        require_problem(each)
    return by_distinct_names((str(name), each) for name, each in problems.items())
