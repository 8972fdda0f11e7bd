"""``verify``: a solution's claim, proved again in exact arithmetic.

A proof rests on this file, ``exact_terms``, ``exact_losses`` and ``exact_groups``. The duals,
points and rays that it tries come from ``exact_search``, which is not trusted: each is checked.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flint import arb, ctx

from pusolve.certificate.exact_duals import BITS
from pusolve.certificate.exact_losses import Number, exact
from pusolve.certificate.exact_search import Search
from pusolve.certificate.exact_terms import ExactProblem, NotCoveredError, Vector, rationals
from pusolve.errors import InputError
from pusolve.moved import Stored
from pusolve.options import as_flag
from pusolve.problems import Problem, require_problem
from pusolve.process import Setting

# A stored value takes up to about 300 bytes on the way, and a row or a column ten times as much.
_MOST_VALUES = 5_000_000
_MOST_LINES = 500_000
# An answer may break a bound on Mw by 1e-9 of Σ|Mⱼ|·max|w| + |end|, which is itself rounded.
_ALLOWED = 1.001e-9
_precision = Setting(lambda: ctx.workprec(BITS))  # flint has one for all threads.


@dataclass(frozen=True)
class Proof(Stored):
    """What exact arithmetic shows about a solution.

    Attributes
    ----------
    lower : float
        The optimum is at least this. It is inf if the problem is proven infeasible.
    upper : float
        The answer's objective is at most this. It is −inf if the problem is proven unbounded.
    ok : bool or None
        True if the solution's claim is confirmed, False if it is refuted, and None if neither.
    reason : str
        Why, in a sentence.
    """

    lower: float
    upper: float
    ok: bool | None
    reason: str


def verify(
    problem: Problem, solution: Any, *, progress: bool | Callable[[str], None] = False
) -> Proof:
    """Prove or refute a solution's claim, in exact rationals and ball arithmetic.

    The claim is that the optimum is at least ``lower_bound`` and the answer's objective at most
    ``lower_bound + gap``, or that the problem is unbounded or infeasible. An "optimal" answer must
    also be within tol·``scale`` of the optimum, up to rounding, and the ray of an "unattained" one
    must fall for ever. Nothing in ``solution.assumptions`` is taken on trust.

    Parameters
    ----------
    problem : Problem
    solution : Solution
    progress : bool or callable
        True reports each stage on stderr. A callable is given each line instead.

    Returns
    -------
    Proof
        Its ``ok`` is None for a loss that is not convex or not built in.

    Raises
    ------
    InputError
        For Dask data, and beyond 5,000,000 stored values or 500,000 rows and columns together.
    """
    require_verifiable(problem)
    _require_fit(problem, solution)
    if solution.status == "failed":
        return Proof(-math.inf, math.inf, None, "The solve failed, so it claims nothing.")
    say = progress if callable(progress) else _show if as_flag(progress, "progress") else _ignore
    with _precision.held(), np.errstate(all="ignore"):
        say("reading the terms as exact rationals")
        try:
            terms = ExactProblem(problem)
        except NotCoveredError as error:
            return Proof(-math.inf, math.inf, None, str(error))
        search = Search(terms, problem, solution, say)
        if solution.status == "infeasible":
            return _infeasible(terms, search)
        if solution.status == "unbounded":
            return _unbounded(terms, search)
        model = terms.vector(solution.coef, solution.intercept)
        if not np.isfinite(model).all() or model[terms.width :].any():
            return Proof(-math.inf, math.inf, False, "The answer is not a model of this problem.")
        answer = rationals(model[: terms.width], terms.width)
        proof = _interval(terms, search, solution, answer)
        if (
            proof.ok
            and solution.status == "unattained"
            and not any(map(terms.fades_along, search.fading_rays()))
        ):
            reason = "The interval holds, but in exact arithmetic the ray proves nothing."
            return replace(proof, ok=None, reason=reason)
        return proof


def _show(line: str) -> None:
    print(f"pusolve verify: {line}", file=sys.stderr)


def _ignore(line: str) -> None:
    pass


def require_verifiable(problem: Problem) -> None:
    """Raise the error for a problem that is too large, or not in memory."""
    require_problem(problem)
    statement = problem.statement
    if not statement.in_memory:
        raise InputError("verify() needs the data in memory. Call compute() on it, or on a sample.")
    matrices = [rows.X for rows in statement.samples]
    matrices += [each.matrix for each in statement.multiplied if each.matrix is not None]
    count = statement.n_outputs or 1
    values = count * sum(matrix.size for matrix in matrices)
    lines = count * (sum(matrix.shape[0] for matrix in matrices) + problem.n_features)
    if values > _MOST_VALUES or lines > _MOST_LINES:
        raise InputError(
            f"verify() takes up to {_MOST_VALUES:,} stored values, and {_MOST_LINES:,} rows and "
            f"columns together, but this problem has {values:,} and {lines:,}. Solve and verify a "
            "sample of it, or rely on the solution's own certificate."
        )


def _require_fit(problem: Problem, solution: Any) -> None:
    if not hasattr(solution, "lower_bound"):
        raise InputError(
            f"solution must be a Solution, as solve() returns, got {type(solution).__name__}. To "
            "judge coefficients of your own, use check()."
        )
    shape = problem.layout.shape if problem.layout else (problem.n_features,)
    if np.shape(solution.coef) != shape:
        outputs = f" in each of {shape[0]:,} outputs" * (len(shape) > 1)
        raise InputError(
            f"The solution has {np.size(solution.coef):,} coefficients, but the problem has "
            f"{problem.n_features:,} columns{outputs}. Give the problem that was solved."
        )


def _rounded(number: Number, towards: float) -> float:
    """Return the nearest float that is certainly on one side of a number."""
    near = float(arb(number).upper() if towards > 0 else arb(number).lower())
    while near != towards:
        if math.isnan(near):
            return towards
        if math.isfinite(near) and (
            exact(near) >= number if towards > 0 else exact(near) <= number
        ):
            break
        near = math.nextafter(near, towards)
    return near


def _breaks_a_constraint(terms: ExactProblem, answer: Vector) -> bool:
    """Whether it breaks a plain bound at all, or another constraint by more than is allowed."""
    largest = float(max(map(abs, answer[: terms.n_features])))
    for wall in terms.walls:
        sizes = abs(wall.floats).sum(axis=1) * largest + np.abs(wall.shift.astype(float))
        allowed = rationals(sizes * _ALLOWED * (not wall.is_plain), len(sizes))
        rows = (wall.split(wall.weight, each) for each in (wall.arguments(answer), allowed))
        for (_, t), (_, most) in zip(*rows, strict=True):
            if wall.formula.value(t) > np.sum(most):
                return True
    return False


def _interval(terms: ExactProblem, search: Search, solution: Any, answer: Vector) -> Proof:
    floor, gap = float(solution.lower_bound), float(solution.gap)
    objective = terms.objective(answer)
    lower, upper = -math.inf, _rounded(objective, math.inf)
    if not (math.isfinite(floor + gap) or (gap == math.inf and floor < math.inf)):
        return Proof(lower, upper, False, f"A bound of {floor} and a gap of {gap} are no interval.")
    if solution.status == "optimal" and _breaks_a_constraint(terms, answer):
        return Proof(lower, upper, False, "The answer is called optimal, but breaks a constraint.")
    if gap < math.inf and not objective <= (ceiling := exact(floor) + exact(gap)):
        if not objective > ceiling:
            return Proof(lower, upper, None, "The objective is too near lower_bound + gap to tell.")
        excess = _rounded(objective - ceiling, -math.inf)
        reason = f"The answer's objective is above lower_bound + gap, by {excess:.3g}."
        return Proof(lower, upper, False, reason)
    # The optimum must be at least each of these.
    floors = {"lower_bound": exact(floor)} if floor > -math.inf else {}
    # An excess above tol·scale passed as rounding. With NaN for both, nothing is claimed.
    claimed = max(solution.tol * solution.scale, solution.excess)
    if solution.status == "optimal" and claimed < math.inf:
        floors["the answer's objective less tol·scale"] = objective - exact(claimed)
    if not floors:
        return Proof(lower, upper, True, "The solution states no lower bound.")
    for found in search.candidates():
        bound = None if found.dual is None else terms.bound(found.shares, found.dual)
        if bound is not None:
            lower = max(lower, _rounded(bound, -math.inf))
            floors = {name: each for name, each in floors.items() if not bound >= each}
            if not floors:
                reason = "An exactly feasible dual and the exact objective confirm the interval."
                return Proof(lower, upper, True, reason)
        if found.point is None or not terms.is_feasible(found.point):
            continue
        value = terms.objective(found.point)
        for name, each in floors.items():
            if (margin := each - value) > 0:
                margin = _rounded(margin, -math.inf)
                reason = f"A feasible point's objective is below {name}, by {margin:.3g}."
                return Proof(lower, upper, False, reason)
    name = next(iter(floors))
    reason = f"No exactly feasible dual reaches {name}, and no point is below it. {search.end}"
    return Proof(lower, upper, None, reason)


def _unbounded(terms: ExactProblem, search: Search) -> Proof:
    feasible = falls = False
    for found in search.candidates():
        feasible = feasible or (found.point is not None and terms.is_feasible(found.point))
        falls = falls or (found.ray is not None and terms.falls_along(found.ray))
        if feasible and falls:
            reason = "From an exactly feasible point, the objective falls for ever along a ray."
            return Proof(-math.inf, -math.inf, True, reason)
        if found.dual is not None and (bound := terms.bound(found.shares, found.dual)) is not None:
            reason = "An exactly feasible dual bounds the objective from below."
            return Proof(_rounded(bound, -math.inf), math.inf, False, reason)
    missing = "exact ray" if feasible else "exactly feasible point"
    return Proof(-math.inf, math.inf, None, f"No {missing} was found, and no bound. {search.end}")


def _infeasible(terms: ExactProblem, search: Search) -> Proof:
    for found in search.candidates():
        bound = None if found.dual is None else terms.bound(None, found.dual)
        if bound is not None and bound > 0:
            reason = "Exact Farkas multipliers show that no point meets the constraints."
            return Proof(math.inf, math.inf, True, reason)
        if found.point is not None and terms.is_feasible(found.point):
            return Proof(-math.inf, math.inf, False, "A point meets every constraint exactly.")
    reason = f"No exact Farkas multipliers were found, and no feasible point. {search.end}"
    return Proof(-math.inf, math.inf, None, reason)
