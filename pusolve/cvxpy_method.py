"""``program.solve(method="pusolve")``: cvxpy's way in. Importing this imports cvxpy."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import settings
from cvxpy.reductions.solution import Solution as Outcome

from pusolve.certificate.measure import FEASIBILITY
from pusolve.errors import (
    InputError,
    NotConvergedError,
    PusolveError,
    PusolveWarning,
    unknown_choice,
)
from pusolve.linalg.rounding import EPS
from pusolve.options import as_flag, as_positive, as_time_limit
from pusolve.public import Problem
from pusolve.reading.affine import Values, at_largest, largest_entry
from pusolve.reading.assemble import is_level
from pusolve.reading.cones import has_balls
from pusolve.reading.limits import Limits
from pusolve.reading.model import Model
from pusolve.reading.program import read
from pusolve.reading.refusal import advice, show
from pusolve.reading.root import as_typed
from pusolve.reading.translation import Translation
from pusolve.reading.tree import RELATIONS
from pusolve.rows import Indices
from pusolve.rows.matrices import stored_values
from pusolve.solvers import Solution, solve
from pusolve.solvers.convex import SINGULAR
from pusolve.solvers.solution import UNPROVEN

NAME = "pusolve"
_OPTIONS = ("solver", "tol", "time_limit", "start", "strict", "progress", "warm_start", "verbose")
_IGNORED = ("canon_backend", "enforce_dpp", "ignore_dpp", "qcp", "nlp", "bibtex", "solver_verbose")
_ONLY_OFF = ("gp", "requires_grad")
_OUT_OF_TIME = "time_limit", "user_limit"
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
_FINEST, _COARSE = 1e-14, 30  # The least tol that is aimed at, and the least gain worth a solve.
_ROOM = 1e-7  # An optimum moves with the root of this, so far less leaves it to rounding.
_EASE = 1e-4  # Times the tolerance. At 1e-8 that is some thousands of roundings.
_DOUBT = 0.01  # The share of the tolerance that a rewriting's rounding may take.

_Answer = tuple[Model, Solution, Values | None]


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
    model, typed, values = _first_proven(
        program, attempts, warm_start and _was_solved_here(program)
    )
    if strict and typed.status in UNPROVEN:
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
    if values:
        outcome.primal_vars = {
            v.id: values[k][i].reshape(v.shape, order="F") for v, k, i in _places(program, model)
        }
        duals = model.by_constraint(lambda condition, rows: condition.dual)
        for each in program.constraints:
            dual = duals[each.id] if each.id in duals else np.zeros(each.size)
            shape = -1 if isinstance(each, cp.SOC) else each.shape
            outcome.dual_vars[each.id] = dual.reshape(shape, order="F")[()]
    name = f"{NAME} ({typed.solver})" if typed.solver.startswith(("cvxpy:", "osqp")) else NAME
    # This is all that cvxpy asks of its chain of reductions. There is nothing to undo.
    chain = SimpleNamespace(invert=lambda *_: outcome, solver=SimpleNamespace(name=lambda: name))
    with np.errstate(all="ignore"), _undone_on_error(program):
        program.unpack_results(outcome, chain, None)
        if values:
            _require_agreement(program, model, typed, values, attempts.problem)
    if np.isnan(program.value):  # An atom with the multiplier zero is infinite at the answer.
        program._value = outcome.opt_val
    return program.value


@contextmanager
def _undone_on_error(program: cp.Problem) -> Iterator[None]:
    duals = (dual for each in program.constraints for dual in each.dual_variables)
    state, leaves = dict(vars(program)), [(v, v.value) for v in (*program.variables(), *duals)]
    try:
        yield
    except PusolveError:
        vars(program).update(state)
        for variable, value in leaves:
            variable.save_value(value)
        raise


class _Attempts:
    """Calls ``solve`` with the user's options, and with one time limit for all the calls."""

    unit: float  # Of the model that is being solved.

    def __init__(self, options: dict[str, Any]) -> None:
        self.began, self.seconds, self._options = time.perf_counter(), 0.0, options
        self.tol = as_positive(options.pop("tol", 1e-8), "tol", "The default is 1e-8.")
        self._start, self._limit = options.pop("start", None), options.pop("time_limit", None)
        # A start and a named solver are meant for the problem that ``from_cvxpy`` returns.
        self.is_free = self._start is None and options["solver"] == "auto"

    def solve(self, problem: Problem, start: Any, share: float | None) -> Solution:
        """Solve to a share of the tolerance, or with None for the program's own answer."""
        if share is None:
            return self._refined(problem, self.solve(problem, start, 1.0))
        limit = as_time_limit(self._limit) and max(self._limit - self.seconds, EPS)
        start, self._start = start if self._start is None else self._start, None
        tol = share * self.tol
        found = solve(
            problem, tol=tol, time_limit=limit, start=start, strict=False, **self._options
        )
        self.seconds, self.problem = self.seconds + found.seconds, problem
        return replace(found, seconds=self.seconds)

    def _refined(self, problem: Problem, found: Solution) -> Solution:
        """Solve more finely where large terms cancel, as linear ones do far from zero."""
        if found.status != "optimal":
            return found
        size, least = max(abs(found.objective), self.unit), _FINEST * found.scale
        # What cancels to rounding has no digits to go after.
        is_shifted = 4 * abs(problem.added) > found.scale and abs(found.objective) > _COARSE * least
        wanted = max(self.tol * (abs(found.objective) if is_shifted else size), least)
        if not 0 < _COARSE * wanted < found.excess:
            return found
        other = self.solve(problem, found, min(wanted / found.scale / self.tol, 1.0))
        if other.excess < min(found.excess, self.tol * other.scale):
            found = replace(other, status="optimal", tol=self.tol)
        if found.excess <= max(self.tol**0.5 / _COARSE * size, _COARSE * least):
            return found
        return replace(found, status="inaccurate", scale=size, claimed=other.claimed)


def _is_final(solution: Solution) -> bool:
    return solution.status not in UNPROVEN or solution.claimed in _OUT_OF_TIME


def _is_beyond_doubt(model: Model, found: Solution, values: Values | None) -> bool:
    if found.status != "optimal" or not values:
        return False
    return sum(doubt(values) for doubt in model.doubts) <= _DOUBT * found.tol * found.scale


def _may_be_level(reading: Translation | Limits, found: Solution) -> bool:
    """Whether the linear terms cancel along a ray, which may then fall by their rounding alone."""
    if isinstance(reading, Limits) or found.status != "unbounded" or found.ray is None:
        return False
    return is_level(reading.problem.risk, True, np.append(*found.ray))


@np.errstate(all="ignore")
def _first_proven(program: cp.Problem, attempts: _Attempts, is_warm: bool) -> _Answer:
    """Solve one reading of the program after another, until one leads to a proof."""
    reading = read(program, may_square=True, may_round=attempts.is_free)
    if reading.model.doubts:
        if _is_beyond_doubt(*(found := _answer(program, reading, attempts, is_warm))):
            return found
        reading = read(program, may_square=True)
    with suppress(InputError):  # The literal reading has no subtracted kinks.
        if reading.may_be_flat and attempts.is_free:
            reading = read(program, may_square=True, is_literal=True)
    found = _answer(program, reading, attempts, is_warm)
    if _is_final(found[1]) and not _may_be_level(reading, found[1]):
        return found
    if found[1].violation and found[1].excess == np.inf and attempts.is_free:
        # The objective's own unknowns and cones can hide a contradiction.
        with suppress(InputError):
            bare = cp.Problem(cp.Minimize(0), program.constraints)
            if (alone := _answer(bare, read(bare), attempts, False))[1].status == "infeasible":
                return alone
    for options in _other_readings(*found[:2], attempts.tol):
        with suppress(InputError):
            other = read(program, may_square=True, **options)
            model, typed, values = _answer(program, other, attempts, is_warm=False)
            if typed.status not in UNPROVEN:
                trusted = typed.assumptions + ("flat",) * bool(model.ease and values)
                return model, replace(typed, assumptions=trusted), values
    return found


def _other_readings(model: Model, unproven: Solution, tol: float) -> Iterator[dict[str, Any]]:
    """Yield the options of the readings that may lead to a proof where this one did not."""
    if has_balls(model):
        yield {"is_tight": True}
    # The literal reading changes only kinks, bounds and the sum of the linear terms' rows.
    if model.conditions or not all(each.function for each in model.summands):
        yield {"is_literal": not model.is_literal}
    if unproven.excess == np.inf:  # The linear terms may cancel the others' slopes along a ray.
        yield {"is_literal": True, "ease": _EASE * min(tol, 1e-8)}


def _answer(
    program: cp.Problem, reading: Translation | Limits, attempts: _Attempts, is_warm: bool
) -> _Answer:
    """Return the model with its duals set, the proof for the program as typed, and the values."""
    model, attempts.unit = reading.model, reading.model.unit
    if isinstance(reading, Limits):
        return model, *reading.minimise(attempts.solve)
    start = reading.layout.pack(_current(program, model)) if is_warm else None
    solution = attempts.solve(reading.problem, start, 1.0 if model.ease else None)
    typed, factor = as_typed(solution, model.root)
    if typed.status != solution.status:  # The square's proof is too weak for the norm itself.
        again = read(program, is_literal=model.is_literal, ease=model.ease)
        return _answer(program, again, attempts, is_warm)
    if _STATUSES.get(typed.status) not in settings.SOLUTION_PRESENT:
        return model, typed, None
    values = reading.values(solution)
    if program.constraints or model.doubts:
        reading.set_duals(solution, values, factor)
    return model, typed, values


def _places(program: cp.Problem, model: Model) -> list[tuple[cp.Variable, int, Indices]]:
    return [(each, *model.places[each.id]) for each in program.variables()]


def _current(program: cp.Problem, model: Model) -> Values:
    """Return the entries of the model's variables that the program's hold now."""
    values = {key: np.zeros(size) for key, size in model.sizes.items()}
    for each, key, ids in _places(program, model):
        if key in values and each.value is not None:
            values[key][ids] = np.ravel(each.value, order="F")
    return values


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


def _not_proven(program: cp.Problem, solution: Solution) -> NotConvergedError:
    what = f"may be {solution.excess:.2e} from the best value, on a scale of {solution.scale:.6g}"
    remedy = "Loosen tol"
    if not solution.excess < np.inf:
        what = "gave no answer" if solution.status == "failed" else "gave an answer with no bound"
        remedy = (
            "If variables can grow without end at no cost, bound them or penalise them a little"
        )
    if not all(map(_is_flat, program.constraints)):
        remedy = f"If a curved limit leaves no room, widen it by {_ROOM:g} of itself. {remedy}"
    remedy = SINGULAR.removesuffix(".") if SINGULAR in solution.notes else remedy
    remedy = "Raise time_limit" if solution.claimed in _OUT_OF_TIME else remedy
    return NotConvergedError(
        f"The program was read, but not solved to tol={solution.tol:g}: {solution.solver} "
        f"{what}. {remedy}, or pass "
        f"strict=False to take the answer as it is. Without a proof: {advice(program)}.",
        solution,
    )


def _was_solved_here(program: cp.Problem) -> bool:
    last = program.solver_stats and program.solver_stats.extra_stats
    return isinstance(last, Solution) and program.status in settings.SOLUTION_PRESENT


def _require_agreement(
    program: cp.Problem, model: Model, solution: Solution, values: Values, problem: Problem
) -> None:
    """Hold the user's own objective and constraints, at the values that are set, to ours."""
    constraints, sign = program.constraints, -1 if isinstance(program.objective, cp.Maximize) else 1
    theirs = sign * float(program.value)
    residuals = [np.max(np.abs(_residual(each)), initial=0.0) for each in constraints]
    miss = abs(theirs - solution.objective)
    size = max(abs(theirs), abs(float(problem.added)), solution.scale)
    # An unproven answer may be huge, or leave an added unknown below the atom that it stands for.
    is_close = miss <= _AGREEMENT * size or solution.status in UNPROVEN
    if not is_close and miss > _AGREEMENT * problem.lowered().baseline:
        raise _disagreement(
            f"its objective is {sign * theirs!r}, not {sign * solution.objective!r}"
        )
    # A variable that was removed carries the rounding of those that it is computed from.
    largest = largest_entry(values)
    # The proof measures a row by the largest unknown, whose units need not be its variables'.
    # A smooth limit is measured by its own terms.
    most = np.full(
        len(constraints), np.inf if solution.status in UNPROVEN else FEASIBILITY * largest
    )
    if any(each.is_limit for each in model.conditions):
        most[[not _is_flat(each) for each in constraints]] = np.inf
    unreported = residuals - np.minimum(solution.violation, most) - _ROUNDINGS * EPS * largest
    if not any(unreported > 0):
        return
    tops = at_largest(values)
    reaches = model.by_constraint(lambda _, rows: rows.reach(tops))
    for k in np.flatnonzero(unreported > 0):
        # Constants that cancel are gone from the rows, but cvxpy rounds them.
        leaves = *(constraint := constraints[k]).constants(), *constraint.parameters()
        sizes = (np.nan_to_num(stored_values(each.value), posinf=0, neginf=0) for each in leaves)
        typed = max(map(np.linalg.norm, sizes), default=0)
        rounding = _ROUNDINGS * EPS * typed
        if unreported[k] > rounding + _AGREEMENT * np.max(reaches.get(constraint.id, 0.0)):
            raise _disagreement(f"{show(constraint)} is broken by {residuals[k]:.3g}")


def _is_flat(constraint: Any) -> bool:
    return all(arg.is_pwl() for arg in constraint.args)


def _residual(constraint: Any) -> Any:
    """Return cvxpy's residual, up to its sign. cvxpy itself would evaluate the expression twice."""
    if type(constraint) not in RELATIONS:
        return constraint.residual
    sign, is_equality = RELATIONS[type(constraint)]
    return constraint.expr.value if is_equality else np.maximum(sign * constraint.expr.value, 0)


def _disagreement(what: str) -> PusolveError:
    return PusolveError(
        f"The program disagrees with the problem that was read from it: at the answer, {what}. No "
        "value was set. Rounding can cause this where large terms cancel; centre and scale the "
        "data, or use program.solve(solver='CLARABEL')."
    )
