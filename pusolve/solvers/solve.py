"""``solve``, ``solve_path`` and ``solvers_for``."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from pusolve.errors import NoSolutionError, PusolveWarning
from pusolve.options import as_flag
from pusolve.problems import Problem, require_problem
from pusolve.solvers.advice import explain, warn_of_overfitting
from pusolve.solvers.external import Solver
from pusolve.solvers.grid import read_lams
from pusolve.solvers.native.plan import NATIVE, choose
from pusolve.solvers.outputs import open_driver
from pusolve.solvers.path import Path
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.solution import NO_SOLUTION, Solution
from pusolve.solvers.table import convex_form, external_names, look_up, reason_to_decline

__all__ = ["solve", "solve_path", "solvers_for"]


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
    with reporter(progress) as report:
        driver, strict = (
            open_driver(problem, solver, tol, time_limit, report),
            as_flag(strict, "strict"),
        )
        with driver.working():
            solution = driver.answer(start, strict=strict)
    warn_of_overfitting(problem, [problem.lam], [solution])
    if strict and solution.status in NO_SOLUTION:
        raise NoSolutionError(explain(problem, solution), solution)
    return solution


def solve_path(
    problem: Problem,
    lams: Iterable[float] | None = None,
    solver: str | Solver = "auto",
    *,
    tol: float = 1e-8,
    time_limit: float | None = None,
    start: Any = None,
    strict: bool = True,
    progress: Progress = False,
) -> Path:
    """Solve and prove the problem at each λ in ``lams``, and return a ``Path`` in that order.

    The default is 100 values, from ``lam_max`` down to a thousandth of it, or a hundredth with more
    columns than rows. A penalty without a ``lam_max`` gets a wider grid.
    ``time_limit`` covers the whole path. A λ at which the problem has no minimiser has an entry
    that says so, and one warning covers them all, even under ``strict``. The other parameters are
    those of ``solve``.
    """
    require_problem(problem)
    given, strict = None if lams is None else read_lams(problem, lams), as_flag(strict, "strict")
    # Whether a solver takes the problem is asked at the least λ, where that is hardest.
    least = problem.replace(lam=problem.lam or 1.0 if given is None else given.min())
    with reporter(progress) as report:
        driver = open_driver(least, solver, tol, time_limit, report)
        if hasattr(driver.solver, "for_path"):
            driver.solver = driver.solver.for_path()
        with driver.working():
            path = driver.path(
                driver.default_lams() if given is None else given, start, strict=strict
            )
    if len(unsolved := np.flatnonzero(np.isin(path.statuses, NO_SOLUTION))):
        first = int(unsolved[path.lams[unsolved].argmax()])
        reason = explain(problem.replace(lam=path.lams[first]), path[first])
        if strict and path.statuses[first] == "infeasible":
            raise NoSolutionError(reason, path[first])
        count = f"{len(unsolved)} of the {len(path)} values of lam have no solution."
        warnings.warn(f"{count} {reason}", PusolveWarning, stacklevel=2)
    warn_of_overfitting(problem, path.lams, path)
    return path


def solvers_for(problem: Problem) -> list[str]:
    """Return the names of the solvers that accept a problem, the automatic choice first."""
    require_problem(problem)
    if problem.layout:
        problem = problem.single(0) if problem.layout.is_separable else problem.flat()
    with np.errstate(all="ignore"):
        form = convex_form(problem.lowered(compact=True).form(problem.lam))
    names = [*(method.name for method in choose(form)[0]), *NATIVE, *external_names()]
    return [n for n in dict.fromkeys(names) if not reason_to_decline(look_up(n), problem, form)]
