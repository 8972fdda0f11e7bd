"""``solve``, ``solve_path`` and ``solvers_for``."""

import math
import time
import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from pusolve.errors import InputError, NoSolutionError, NotConvergedError, PusolveWarning
from pusolve.linalg import threads
from pusolve.options import as_flag, as_positive, as_time_limit
from pusolve.problems import Problem, require_problem
from pusolve.solvers.advice import explain, warn_of_overfitting
from pusolve.solvers.external import Solver
from pusolve.solvers.extrapolate import Trail
from pusolve.solvers.far_bounds import open_session
from pusolve.solvers.native.plan import NATIVE, choose
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.protocol import Method
from pusolve.solvers.solution import Solution
from pusolve.solvers.table import convex_form, external_names, look_up, reason_to_decline

__all__ = ["solve", "solve_path", "solvers_for", "warn_of_overfitting"]

_NO_SOLUTION = ("unbounded", "unattained", "infeasible")


def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    tol: float = 1e-8,
    time_limit: float | None = None,
    start: Any = None,
    strict: bool = True,
    progress: Progress = False,
) -> Solution:
    """Solve a problem, and certify the answer with a duality gap recomputed from the data.

    Parameters
    ----------
    problem : Problem
    solver : str or solver object
        "auto", a name from ``solvers_for(problem)``, or an object such as ``CvxpySolver``.
    tol : float
        The status is "optimal" if the solution's ``excess`` is at most tol times its ``scale``.
    time_limit : float, optional
        Seconds, after which the best iterate so far is certified and returned.
    start : Solution, fitted linear model, (coef, intercept) or coef, optional
        Where to start from.
    strict : bool
        Raise if the status is neither "optimal" nor "local".
    progress : bool or callable
        Show progress on standard error, or pass each line of it to this function.

    Raises
    ------
    InputError
        If an option is unusable, or the solver declines the problem.
    NotConvergedError
        Under ``strict``. Its ``solution`` is the best answer found.
    NoSolutionError
        Under ``strict``, if the problem has no minimiser. Its ``solution`` is the proof.
    """
    require_problem(problem)
    solution = _solve_all([problem], solver, tol, time_limit, start, strict, progress)[0]
    if strict and solution.status in _NO_SOLUTION:
        raise NoSolutionError(explain(problem, solution), solution)
    return solution


def solve_path(
    problem: Problem,
    lams: Iterable[float],
    solver: str | Solver = "auto",
    *,
    tol: float = 1e-8,
    time_limit: float | None = None,
    start: Any = None,
    strict: bool = True,
    progress: Progress = False,
) -> list[Solution]:
    """Solve for each λ in ``lams``, and return the solutions in that order.

    The values are solved from the largest down, and each solve reuses the work of those before.
    ``time_limit`` covers the whole path. A λ at which the problem has no minimiser has an entry
    that says so, and one warning covers them all, even under ``strict``. The other parameters are
    those of ``solve``.
    """
    require_problem(problem)
    if isinstance(lams, str) or not np.iterable(lams):
        raise InputError(f"lams must be a sequence of numbers, got {lams!r}. For one, use solve().")
    problems = [problem.replace(lam=lam) for lam in lams]
    if not problems:
        raise InputError("lams is empty. Give at least one value.")
    solutions = _solve_all(problems, solver, tol, time_limit, start, strict, progress)
    unsolved = [
        pair for pair in zip(problems, solutions, strict=True) if pair[1].status in _NO_SOLUTION
    ]
    if unsolved:
        first, solution = max(unsolved, key=lambda pair: pair[0].lam)
        if strict and solution.status == "infeasible":
            raise NoSolutionError(explain(first, solution), solution)
        count = f"{len(unsolved)} of the {len(problems)} values of lam have no solution."
        warnings.warn(f"{count} {explain(first, solution)}", PusolveWarning, stacklevel=2)
    return solutions


def solvers_for(problem: Problem) -> list[str]:
    """Return the names of the solvers that accept a problem, the automatic choice first."""
    require_problem(problem)
    with np.errstate(all="ignore"):
        form = convex_form(problem.lowered(compact=True).form(problem.lam))
    names = [*(method.name for method in choose(form)[0]), *NATIVE, *external_names()]
    return [n for n in dict.fromkeys(names) if not reason_to_decline(look_up(n), problem, form)]


def _solve_all(
    problems: Sequence[Problem],
    solver: Any,
    tol: float,
    time_limit: float | None,
    start: Any,
    strict: bool,
    progress: Progress,
) -> list[Solution]:
    tol, strict = as_positive(tol, "tol", "The default is 1e-8."), as_flag(strict, "strict")
    deadline = time.perf_counter() + (as_time_limit(time_limit) or math.inf)
    chosen = None if isinstance(solver, str) and solver.lower() == "auto" else look_up(solver)
    if len(problems) > 1 and chosen is not None and hasattr(chosen, "for_path"):
        chosen = chosen.for_path()
    native = chosen is None or isinstance(chosen, Method)
    order = sorted(range(len(problems)), key=lambda index: -problems[index].lam)
    solutions: dict[int, Solution] = {}
    # Overflow on the way is harmless: the certificate judges what comes of it.
    with (
        threads.claimed() if native else nullcontext(),
        np.errstate(all="ignore"),
        reporter(progress) as report,
    ):
        session = open_session(problems[order[-1]], chosen, tol, report)
        guess, trail = session.read_start(problems[order[0]], start), Trail()
        for index in order:
            problem = problems[index]
            begin = trail.predict(problem.lam) or guess
            solution, iterate = session.solve(problem, begin, deadline)
            if strict and solution.status in ("inaccurate", "failed"):
                raise NotConvergedError(explain(problem, solution), solution)
            if report:
                report(f"λ = {problem.lam:g}: {solution.status}, gap {solution.gap:.1e}")
            if iterate is not None:
                trail.add(problem.lam, iterate)
            solutions[index] = solution
    warn_of_overfitting([(problems[index], solutions[index]) for index in order])
    return [solutions[index] for index in range(len(problems))]
