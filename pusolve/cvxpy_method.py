"""``program.solve(method="pusolve")``: cvxpy's way in. Importing this imports cvxpy."""

import math
import time
import warnings
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import settings
from cvxpy.reductions.solution import Solution as Outcome

from pusolve.errors import (
    InputError,
    NotConvergedError,
    PusolveError,
    PusolveWarning,
    unknown_choice,
)
from pusolve.linalg.rounding import EPS
from pusolve.options import as_flag
from pusolve.reading import Translation
from pusolve.reading.affine import Values
from pusolve.reading.refusal import advice, show
from pusolve.solvers import Solution, solve

NAME = "pusolve"
_OPTIONS = ("solver", "tol", "time_limit", "start", "strict", "progress", "warm_start", "verbose")
_IGNORED = ("canon_backend", "enforce_dpp", "ignore_dpp", "qcp", "nlp", "bibtex", "solver_verbose")
_ONLY_OFF = ("gp", "requires_grad")
_UNPROVEN, _OUT_OF_TIME = ("inaccurate", "failed"), ("time_limit", "user_limit")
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
_ROUNDINGS = 64


def register_cvxpy() -> None:
    """Add the method "pusolve" to ``cvxpy.Problem.solve``.

    ``program.solve(method="pusolve")`` then takes the options of ``solve``, and cvxpy's ``verbose``
    and ``warm_start``. It sets the variables' values, the constraints' duals, ``value``, ``status``
    and ``solver_stats``, whose ``extra_stats`` is the ``Solution`` with the proof.
    """
    cp.Problem.register_solve(NAME, _solve_program)


def _solve_program(
    program: cp.Problem,
    solver: Any = None,
    warm_start: bool = True,
    verbose: bool = False,
    **options: Any,
) -> float:
    options = _read_options(solver, verbose, options)
    strict, setup = as_flag(options.pop("strict", True), "strict"), 0.0
    given = options.pop("start", None)
    for may_square in (True, False):
        began = time.perf_counter()
        translation = Translation(program, may_square)
        starts = [translation.start()] if warm_start and _was_solved_here(program) else []
        setup += time.perf_counter() - began
        for start in [*starts, None] if given is None else [given]:
            solution = solve(translation.problem, start=start, strict=False, **options)
            if solution.status not in _UNPROVEN or solution.claimed in _OUT_OF_TIME:
                break
            if options.get("time_limit"):
                options["time_limit"] = max(options["time_limit"] - solution.seconds, EPS)
        typed, factor = _as_typed(solution, translation.root)
        if typed.status == solution.status:
            break
    if strict and typed.status in _UNPROVEN:
        raise _not_proven(program, typed)
    if typed.status == "unattained":
        warnings.warn(
            "No point attains this program's best value: it is only approached as some variables "
            "grow without end. The value is within tol of it, but the variables' size is "
            "arbitrary. Add a penalty or a bound.",
            PusolveWarning,
            stacklevel=3,
        )
    statistics = {
        settings.SETUP_TIME: setup,
        settings.SOLVE_TIME: typed.seconds,
        settings.NUM_ITERS: typed.iterations,
        settings.EXTRA_STATS: typed,
    }
    sign = -1 if isinstance(program.objective, cp.Maximize) else 1
    status = _STATUSES.get(typed.status, settings.SOLVER_ERROR)
    outcome = Outcome(status, sign * typed.objective, {}, {}, statistics)
    with np.errstate(all="ignore"):
        if status in settings.SOLUTION_PRESENT:
            values = translation.values(solution)
            outcome.primal_vars = translation.primal(values)
            _require_agreement(program, translation, typed, values, sign)
            duals = translation.duals(solution, values, factor)
            for each in program.constraints:
                dual = duals[each.id] if each.id in duals else np.zeros(each.size)
                outcome.dual_vars[each.id] = dual.reshape(each.shape, order="F")[()]
        is_ours = not typed.solver.startswith(("cvxpy:", "osqp"))
        program.unpack_results(
            outcome, _Chain(NAME if is_ours else f"{NAME} ({typed.solver})"), None
        )
    if np.isnan(program.value):  # An atom with the multiplier zero is infinite at the answer.
        program._value = outcome.opt_val
    return program.value


def _read_options(solver: Any, verbose: bool, given: dict) -> dict[str, Any]:
    """Return the options of ``solve``. cvxpy's own say how to compile, and nothing is compiled."""
    for name in given.keys() - {*_OPTIONS, *_IGNORED, *_ONLY_OFF}:
        raise unknown_choice("option", name, _OPTIONS)
    for name in filter(given.get, _ONLY_OFF):
        raise InputError(f"method='pusolve' does not take {name}=True. Leave out the method.")
    if isinstance(solver, str) and solver.upper() != "OSQP" and solver.upper() in settings.SOLVERS:
        solver = f"cvxpy:{solver}"
    options = {name: given[name] for name in given.keys() & set(_OPTIONS)}
    return {"solver": "auto" if solver is None else solver, "progress": bool(verbose)} | options


def _as_typed(solution: Solution, root: tuple[float, float] | None) -> tuple[Solution, float]:
    """Restate a proof about a squared norm for the norm. Return also the slope between the two."""
    if root is None or not math.isfinite(solution.objective):
        return solution, 1.0
    (weight, added), up = root, 1 + 4 * EPS
    norm, least = (math.sqrt(max(x, 0.0)) for x in (solution.objective, solution.lower_bound))
    most = math.sqrt(max(solution.lower_bound + solution.gap, 0.0)) * up
    excess = weight * up * min(most, solution.excess / (norm + least) if norm else math.inf)
    scale = weight * min(math.sqrt(solution.scale), solution.scale / norm if norm else math.inf)
    # The root of a tolerance is far wider. Only an excess that passed as rounding passes as it is.
    is_proven = excess <= solution.tol * scale or solution.excess > solution.tol * solution.scale
    lower_bound = weight * least / up + added - 2 * EPS * abs(added)
    typed = replace(
        solution,
        objective=weight * norm + added,
        lower_bound=lower_bound,
        gap=up * (weight * most + added + 2 * EPS * abs(added) - lower_bound),
        excess=excess,
        scale=scale,
        status=solution.status if is_proven else "inaccurate",
    )
    # At a norm of zero, the slope zero is a subgradient.
    return typed, weight / (2 * norm) if least and weight * norm > solution.tol * scale else 0.0


def _not_proven(program: cp.Problem, solution: Solution) -> NotConvergedError:
    what = f"may be {solution.excess:.2e} from the best value, on a scale of {solution.scale:.6g}"
    remedy = "Raise time_limit" if solution.claimed in _OUT_OF_TIME else "Loosen tol"
    return NotConvergedError(
        f"The program was read, but not solved to tol={solution.tol:g}: {solution.solver} "
        f"{'gave no answer' if solution.status == 'failed' else what}. {remedy}, or pass "
        f"strict=False to take the answer as it is. Without a proof: {advice(program)}.",
        solution,
    )


def _was_solved_here(program: cp.Problem) -> bool:
    last = program.solver_stats and program.solver_stats.extra_stats
    return isinstance(last, Solution) and program.status in settings.SOLUTION_PRESENT


def _require_agreement(
    program: cp.Problem, translation: Translation, solution: Solution, values: Values, sign: int
) -> None:
    """Evaluate the user's own objective and constraints at the answer."""
    before, primal = [each.value for each in program.variables()], translation.primal(values)
    constraints = program.constraints
    try:
        for variable in program.variables():
            variable.save_value(primal[variable.id])
        theirs = sign * float(program.objective.value)
        residuals = [np.max(np.abs(each.residual), initial=0.0) for each in constraints]
    finally:
        for variable, value in zip(program.variables(), before, strict=True):
            variable.save_value(value)
    miss = abs(theirs - solution.objective)
    size = max(abs(theirs), abs(float(translation.problem.added)), solution.scale)
    if miss > _AGREEMENT * size and miss > _AGREEMENT * translation.problem.lowered().baseline:
        raise _disagreement(
            f"its objective is {sign * theirs!r}, not {sign * solution.objective!r}"
        )
    # A variable that was removed carries the rounding of those that it is computed from.
    largest = max(np.abs(each).max(initial=0) for each in values.values())
    unreported = np.array(residuals) - solution.violation - _ROUNDINGS * EPS * largest
    reaches = translation.reaches(values) if np.any(unreported > 0) else {}
    for k in np.flatnonzero(unreported > 0):
        constraint = constraints[k]
        if unreported[k] > _AGREEMENT * np.max(reaches.get(constraint.id, 0.0)):
            raise _disagreement(f"{show(constraint)} is broken by {residuals[k]:.3g}")


def _disagreement(what: str) -> PusolveError:
    return PusolveError(
        f"The program disagrees with the problem that was read from it: at the answer, {what}. No "
        "value was set. Rounding can cause this where large terms cancel; centre and scale the "
        "data, or use program.solve(solver='CLARABEL')."
    )


class _Chain:
    """What ``unpack_results`` asks of cvxpy's chain of reductions. There is nothing to undo."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def solver(self) -> "_Chain":
        return self

    def name(self) -> str:
        return self._name

    def invert(self, outcome: Outcome, inverse_data: None) -> Outcome:
        return outcome
