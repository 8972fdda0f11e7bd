"""What can be proved of one answer to one problem."""

import math
from typing import Any, NamedTuple

import numpy as np

from pusolve.certificate import Certificate, enclose
from pusolve.certificate.measure import FEASIBILITY
from pusolve.certificate.yardstick import Yardstick
from pusolve.linalg import threads
from pusolve.linalg.rounding import above
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.reference.tight import Candidate, solve_quietly
from pusolve.rows import Block
from pusolve.solvers import Answer, Solution
from pusolve.solvers.largest import largest

_STEPS = 8


class Enclosure(NamedTuple):
    """An answer's objective, a bound above it that holds in real arithmetic, and its rule."""

    objective: float
    upper: float
    yardstick: Yardstick

    @property
    def blur(self) -> float:
        """How far the computed objective may be from the true one, either way."""
        return self.upper - self.objective


def theta_of(answer: Any) -> Array:
    return np.append(answer.coef, answer.intercept)


def enclosure(problem: Problem, theta: Array, tol: float, best: Array | None = None) -> Enclosure:
    """Return the certificate's own enclosure of θ, tight to a small share of ``tol`` if it can be.

    Only ``best``, a tight solution, can show that the optimum is zero, as in an exact fit.
    """
    # Without the constraints, or the answer would be moved to meet them.
    lowering = (problem.replace(constraints=()) if problem.constraints else problem).lowered()

    def at(point: Array, share: float) -> Certificate:
        packed = lowering.coordinates.pack(point[:-1], point[-1])
        return largest([enclose(form, packed, share) for form in lowering.forms(problem.lam)])

    with threads.claimed(), np.errstate(all="ignore"):
        found, added = at(theta, tol / 100), float(problem.added)
        rule, upper = found.yardstick, found.upper
        if best is not None and rule.scale < rule.ceiling:
            rule = rule.beside(at(best, tol / 100).yardstick)
        upper = float(above(upper + above(added))) if added and upper < math.inf else upper
    return Enclosure(found.objective + added, upper, rule)


def bracket(problem: Problem, theta: Array, best: Solution, tol: float) -> tuple[float, float]:
    """Return an estimate from below of θ's excess in a convex problem, and a bound above it.

    Neither is a difference of objectives, which a constant such as a wild target's loss would
    swamp. The first adds up slopes on the way from ``best``, and the second is θ's slack under the
    dual of ``best``.
    """
    step = (theta - theta_of(best)) / _STEPS
    points = (theta - k * step for k in range(1, _STEPS + 1))
    rise = sum(float(np.append(*problem.gradient(at[:-1], at[-1])) @ step) for at in points)
    hinted = Answer(theta[:-1], theta[-1], dual=best.dual, multipliers=best.multipliers)
    return rise, float(solve_quietly(problem, solver=Candidate("", hinted), tol=tol).excess)


def excess_over(upper: float, least: float) -> float:
    """Bound upper − least from above."""
    return max(float(above(upper - least)), 0.0)


def breach(problem: Problem, w: Array, slack: Array) -> str | None:
    """Describe a constraint that no w within ``slack`` of this one meets, if there is one."""
    for each in problem.constraints:
        found, room, what = w, slack, "coefficient"
        if each.matrix is not None:
            rows, what = Block(each.matrix, 1.0, -1.0), "row"
            found, room = rows.X @ w, rows.magnitudes().X @ slack
        beyond = np.maximum(each.lower - found, found - each.upper)
        if (count := np.count_nonzero(beyond > room)) > 0:
            k = int(np.argmax(np.where(beyond > room, beyond, 0)))
            names = problem.feature_names if each.matrix is None else None
            where = f"{what} {names[k]!r}" if names else f"{what} {k} (counting from 0)"
            others = f", the worst of {count}," if count > 1 else ""
            return f"{each!r}: {where}{others} is {found[k]:.8g}, which is {beyond[k]:.3g} outside"
    return None


def is_feasible(problem: Problem, coef: Array) -> bool:
    """Whether plain bounds hold, and bounds on Mw do by the certificate's rule."""
    sizes = np.full(len(coef), np.abs(coef).max())
    for each in problem.constraints:
        values = coef if each.matrix is None else each.matrix @ coef
        nearest, allowed = np.clip(values, each.lower, each.upper), 0.0
        if each.matrix is not None:
            allowed = FEASIBILITY * (abs(each.matrix) @ sizes + np.abs(nearest))
        if not np.all(np.abs(values - nearest) <= allowed):
            return False
    return True
