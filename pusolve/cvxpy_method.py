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
from pusolve.losses import Array
from pusolve.options import as_flag, as_positive, as_time_limit
from pusolve.public import Problem
from pusolve.reading.affine import Values
from pusolve.reading.limits import Limits
from pusolve.reading.model import Model
from pusolve.reading.program import read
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
    strict, attempts = as_flag(options.pop("strict", True), "strict"), _Attempts(options)
    with np.errstate(all="ignore"):
        model, typed, values = _answer(program, attempts, warm_start and _was_solved_here(program))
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
        settings.SETUP_TIME: time.perf_counter() - attempts.began - attempts.seconds,
        settings.SOLVE_TIME: typed.seconds,
        settings.NUM_ITERS: typed.iterations,
        settings.EXTRA_STATS: typed,
    }
    sign = -1 if isinstance(program.objective, cp.Maximize) else 1
    status = _STATUSES.get(typed.status, settings.SOLVER_ERROR)
    outcome = Outcome(status, sign * typed.objective, {}, {}, statistics)
    with np.errstate(all="ignore"):
        if values:
            outcome.primal_vars = _primal(program, model, values)
            _require_agreement(program, model, typed, values, attempts.problem)
            duals = model.by_constraint(lambda condition, rows: condition.dual)
            for each in program.constraints:
                dual = duals[each.id] if each.id in duals else np.zeros(each.size)
                is_flat = isinstance(each, cp.SOC)
                outcome.dual_vars[each.id] = (
                    dual if is_flat else dual.reshape(each.shape, order="F")[()]
                )
        is_ours = not typed.solver.startswith(("cvxpy:", "osqp"))
        program.unpack_results(
            outcome, _Chain(NAME if is_ours else f"{NAME} ({typed.solver})"), None
        )
    if np.isnan(program.value):  # An atom with the multiplier zero is infinite at the answer.
        program._value = outcome.opt_val
    return program.value


class _Attempts:
    """Calls ``solve`` with the user's options, and with one time limit for all the calls."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.began, self.seconds, self._options = time.perf_counter(), 0.0, options
        self._tol = as_positive(options.pop("tol", 1e-8), "tol", "The default is 1e-8.")
        self._start, self._limit = options.pop("start", None), options.pop("time_limit", None)

    def solve(self, problem: Problem, start: Any, share: float = 1.0) -> Solution:
        """Solve to a share of the tolerance. If a start leads to no proof, try without it."""
        limit = as_time_limit(self._limit) and max(self._limit - self.seconds, EPS)
        begin, tol = start if self._start is None else self._start, share * self._tol
        found = solve(
            problem, tol=tol, time_limit=limit, start=begin, strict=False, **self._options
        )
        self.seconds, self.problem = self.seconds + found.seconds, problem
        is_final = found.status not in _UNPROVEN or found.claimed in _OUT_OF_TIME
        if is_final or start is None or self._start is not None:
            return replace(found, seconds=self.seconds)
        return self.solve(problem, None, share)


def _answer(
    program: cp.Problem, attempts: _Attempts, is_warm: bool
) -> tuple[Model, Solution, Values | None]:
    """Return the model with its duals set, the proof for the program as typed, and the values."""
    for may_square in (True, False):
        if isinstance(reading := read(program, may_square), Limits):
            return reading.model, *reading.minimise(attempts.solve)
        found, model = reading, reading.model
        start = found.layout.pack(_current(program, model)) if is_warm else None
        solution = attempts.solve(found.problem, start)
        typed, factor = _as_typed(solution, model.root)
        if typed.status == solution.status:
            break
    if _STATUSES.get(typed.status) not in settings.SOLUTION_PRESENT:
        return model, typed, None
    values = found.values(solution)
    if program.constraints:
        found.set_duals(solution, values, factor)
    return model, typed, values


def _current(program: cp.Problem, model: Model) -> Values:
    """Return the entries of the model's variables that the program's hold now."""
    values = {key: np.zeros(size) for key, size in model.sizes.items()}
    for each in program.variables():
        key, ids = model.places[each.id]
        if key in values and each.value is not None:
            values[key][ids] = np.ravel(each.value, order="F")
    return values


def _primal(program: cp.Problem, model: Model, values: Values) -> dict[int, Array]:
    places = ((each, *model.places[each.id]) for each in program.variables())
    return {v.id: values[k][i].reshape(v.shape, order="F") for v, k, i in places}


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
    program: cp.Problem, model: Model, solution: Solution, values: Values, problem: Problem
) -> None:
    """Evaluate the user's own objective and constraints at the answer."""
    before, primal = [each.value for each in program.variables()], _primal(program, model, values)
    constraints, sign = program.constraints, -1 if isinstance(program.objective, cp.Maximize) else 1
    try:
        for variable in program.variables():
            variable.save_value(primal[variable.id])
        theirs = sign * float(program.objective.value)
        residuals = [np.max(np.abs(each.residual), initial=0.0) for each in constraints]
    finally:
        for variable, value in zip(program.variables(), before, strict=True):
            variable.save_value(value)
    miss = abs(theirs - solution.objective)
    size = max(abs(theirs), abs(float(problem.added)), solution.scale)
    # An unproven answer may leave an added unknown below the atom that it stands for.
    is_close = miss <= _AGREEMENT * size or (solution.status in _UNPROVEN and solution.violation)
    if not is_close and miss > _AGREEMENT * problem.lowered().baseline:
        raise _disagreement(
            f"its objective is {sign * theirs!r}, not {sign * solution.objective!r}"
        )
    # A variable that was removed carries the rounding of those that it is computed from.
    largest = max(np.abs(each).max(initial=0) for each in values.values())
    unreported = np.array(residuals) - solution.violation - _ROUNDINGS * EPS * largest
    reaches = (
        model.by_constraint(lambda _, rows: rows.reach(values)) if np.any(unreported > 0) else {}
    )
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
