"""``solve``, ``solve_path`` and ``solvers_for``."""

import math
import time
import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from pusolve.errors import InputError, NegativeRiskWarning, NotConvergedError
from pusolve.problems import Problem, PUProblem
from pusolve.options import as_flag, as_positive, as_time_limit
from pusolve.rows import Meter, threads
from pusolve.solvers.external import Solver
from pusolve.solvers.extrapolate import Trail
from pusolve.solvers.native.run import Method
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.session import Session, reason_to_decline
from pusolve.solvers.solution import Solution
from pusolve.solvers.table import NATIVE, choose, external_names, look_up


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
    problem : RidgeProblem, PUProblem, WeightedPUProblem or ClassificationProblem
    solver : str or solver object
        "auto", a name from ``solvers_for(problem)``, or an object such as ``CvxpySolver``.
    tol : float
        The status is "optimal" if gap ≤ tol·max(|objective|, J₀).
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
    """
    _require_problem(problem)
    return _solve_all([problem], solver, tol, time_limit, start, strict, progress)[0]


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
    ``time_limit`` covers the whole path. The other parameters are those of ``solve``.
    """
    _require_problem(problem)
    if isinstance(lams, str) or not np.iterable(lams):
        raise InputError(f"lams must be a sequence of numbers, got {lams!r}. For one, use solve().")
    problems = [problem.replace(lam=lam) for lam in lams]
    if not problems:
        raise InputError("lams is empty. Give at least one value.")
    return _solve_all(problems, solver, tol, time_limit, start, strict, progress)


def solvers_for(problem: Problem) -> list[str]:
    """Return the names of the solvers that accept a problem, the automatic choice first."""
    _require_problem(problem)
    form = problem._normal_form(Meter())
    names = [*(method.name for method in choose(form)[0]), *NATIVE, *external_names()]
    return [n for n in dict.fromkeys(names) if not reason_to_decline(look_up(n), problem, form)]


def _require_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"problem must be a pusolve problem, such as RidgeProblem(X, y, lam=...) or "
            f"PUProblem(X_pos, X_unl, prior=..., lam=...), got {type(problem).__name__}."
        )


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
        session = Session(problems[order[-1]], chosen, tol, report)
        guess = session.read_start(problems[0], start)
        trail = Trail()
        for index in order:
            problem = problems[index]
            solution, iterate = session.solve(
                problem, trail.predict(problem.lam) or guess, deadline
            )
            if strict and solution.status not in ("optimal", "local"):
                raise NotConvergedError(_explain(problem, solution), solution)
            if report:
                report(f"λ = {problem.lam:g}: {solution.status}, gap {solution.gap:.1e}")
            if iterate is not None:
                trail.add(problem.lam, iterate)
            solutions[index] = solution
    _warn_of_overfitting([(problems[index], solutions[index]) for index in order])
    return [solutions[index] for index in range(len(problems))]


def _explain(problem: Problem, solution: Solution) -> str:
    if solution.status == "failed":
        what = "gave no answer"
    else:
        what = f"left a gap of {solution.gap:.2e} on an objective of {solution.objective:.6g}"
    if solution.claimed in ("time_limit", "user_limit"):
        remedy = "Raise time_limit"
    elif solution.solver in NATIVE:
        remedy = "Standardise the features, raise lam or loosen tol"
    else:
        remedy = "Use solver='auto'"
    return (
        f"At lam={problem.lam:g}, {solution.solver} (which says {solution.claimed!r}) {what}, so "
        f"tol={solution.tol:g} is not certified. {' '.join(solution.notes)} {remedy}, or pass "
        "strict=False to take the answer as it is. It is also this error's .solution."
    )


def _warn_of_overfitting(results: list[tuple[Problem, Solution]]) -> None:
    """Warn once, for the largest λ whose PU risk is negative."""
    for problem, solution in results:
        if not isinstance(problem, PUProblem) or solution.status == "failed":
            continue
        risk = solution.objective - problem.lam / 2 * float(solution.coef @ solution.coef)
        if risk < -1e-12 * problem.loss_scale:
            warnings.warn(
                f"The PU risk is {risk:.3g} at lam={problem.lam:g}. No true risk is negative, so "
                "the model is overfitting. Raise lam, standardise the features, check that the "
                "prior is not too high, or pass nonnegative=True.",
                NegativeRiskWarning,
                stacklevel=4,
            )
            return
