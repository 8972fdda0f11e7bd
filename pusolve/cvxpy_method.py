"""``program.solve(method="pusolve")``: cvxpy's way in. Importing this imports cvxpy."""

import time
import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import settings
from cvxpy.reductions.solution import Solution as Outcome

from pusolve.errors import NoSolutionError, PusolveError, PusolveWarning, unknown_choice
from pusolve.programs.reading import Translation
from pusolve.programs.reading.affine import Values
from pusolve.programs.reading.refusal import show
from pusolve.solvers import Solution, solve

NAME = "pusolve"
_OPTIONS = ("solver", "tol", "time_limit", "start", "strict", "progress", "warm_start", "verbose")
_STATUSES = {
    "optimal": settings.OPTIMAL,
    "inaccurate": settings.OPTIMAL_INACCURATE,
    "unattained": settings.OPTIMAL_INACCURATE,  # cvxpy has no word for it.
    "unbounded": settings.UNBOUNDED,
    "infeasible": settings.INFEASIBLE,
}
# Two evaluations of one formula may differ by this share of its size. That is far above their
# rounding, and far below what a term that was misread would make.
_AGREEMENT = 1e-7


def register_cvxpy() -> None:
    """Add the method "pusolve" to ``cvxpy.Problem.solve``.

    ``program.solve(method="pusolve")`` then takes the options of ``solve``, and cvxpy's ``verbose``
    and ``warm_start``. It sets the variables' values, the constraints' duals, ``value``, ``status``
    and ``solver_stats``, whose ``extra_stats`` is the ``Solution`` of ``from_cvxpy(program)``.
    """
    cp.Problem.register_solve(NAME, _solve_program)


def _solve_program(
    program: cp.Problem, solver: Any = None, *, warm_start: bool = True, **options: Any
) -> float:
    for name in options.keys() - set(_OPTIONS):
        raise unknown_choice("option", name, _OPTIONS)
    options.setdefault("progress", options.pop("verbose", False))
    began = time.perf_counter()
    translation = Translation(program)
    if warm_start and _was_solved_here(program):
        options.setdefault("start", translation.start())
    setup = time.perf_counter() - began
    try:
        solution = solve(translation.problem, "auto" if solver is None else solver, **options)
    except NoSolutionError as error:  # For cvxpy, that is a status like any other.
        solution = error.solution
    if solution.status == "unattained":
        warnings.warn(
            "No point attains this program's best value: it is only approached as some variables "
            "grow without end. The value is within tol of it, but the variables' size is "
            "arbitrary. Add a penalty or a bound.",
            PusolveWarning,
            stacklevel=3,
        )
    statistics = {
        settings.SETUP_TIME: setup,
        settings.SOLVE_TIME: solution.seconds,
        settings.NUM_ITERS: solution.iterations,
        settings.EXTRA_STATS: solution,
    }
    program.unpack_results(_outcome(program, translation, solution, statistics), _Chain(), None)
    return program.value


def _was_solved_here(program: cp.Problem) -> bool:
    last = program.solver_stats and program.solver_stats.extra_stats
    return isinstance(last, Solution) and program.status in settings.SOLUTION_PRESENT


def _outcome(
    program: cp.Problem, translation: Translation, solution: Solution, statistics: dict
) -> Outcome:
    status = _STATUSES.get(solution.status, settings.SOLVER_ERROR)
    sign = -1 if isinstance(program.objective, cp.Maximize) else 1
    if status not in settings.SOLUTION_PRESENT:
        return Outcome(status, sign * solution.objective, {}, {}, statistics)
    with np.errstate(all="ignore"):
        values = translation.values(solution)
        primal = {v.id: values[v.id].reshape(v.shape, order="F") for v in program.variables()}
        before = [variable.value for variable in program.variables()]
        try:
            for variable in program.variables():
                variable.save_value(primal[variable.id])
            _require_agreement(program, translation, solution, values, sign)
        finally:
            for variable, value in zip(program.variables(), before, strict=True):
                variable.save_value(value)
        found = translation.duals(solution, values)
    duals = {
        each.id: found.get(each.id, np.zeros(each.size)).reshape(each.shape, order="F")[()]
        for each in program.constraints
    }
    return Outcome(status, sign * solution.objective, primal, duals, statistics)


def _require_agreement(
    program: cp.Problem, translation: Translation, solution: Solution, values: Values, sign: int
) -> None:
    """Evaluate the user's own objective and constraints at the variables' values."""
    problem, theirs = translation.problem, sign * float(program.objective.value)
    miss = abs(theirs - solution.objective)
    size = max(abs(theirs), abs(float(problem.added)))
    if not miss <= _AGREEMENT * size and not miss <= _AGREEMENT * problem.lowered().baseline:
        raise _disagreement(
            f"its objective is {sign * theirs!r}, not {sign * solution.objective!r}"
        )
    for constraint in program.constraints:
        broken = float(np.max(np.abs(constraint.residual), initial=0.0))
        unreported = broken - solution.violation
        if not (
            unreported <= 0 or translation.reaches(constraint, values, unreported / _AGREEMENT)
        ):
            raise _disagreement(f"{show(constraint)} is broken by {broken:.3g}")


def _disagreement(what: str) -> PusolveError:
    return PusolveError(
        f"The program disagrees with the problem that was read from it: at the answer, {what}. No "
        "value was set. Rounding can cause this where large terms cancel; centre and scale the "
        "data, or use program.solve(solver='CLARABEL')."
    )


class _Chain:
    """What ``unpack_results`` asks of cvxpy's chain of reductions. There is nothing to undo."""

    @property
    def solver(self) -> "_Chain":
        return self

    def name(self) -> str:
        return NAME

    def invert(self, outcome: Outcome, inverse_data: None) -> Outcome:
        return outcome
