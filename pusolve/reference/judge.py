"""What can be proved of one answer to one problem."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pusolve.certificate import Certificate, enclose
from pusolve.certificate.yardstick import Yardstick
from pusolve.linalg import threads
from pusolve.linalg.rounding import above
from pusolve.losses import Array
from pusolve.problems import Bounds, Problem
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
    """Return the coefficients, output by output, and then the intercepts."""
    return np.append(answer.coef, answer.intercept)


def model_of(problem: Problem, theta: Array) -> tuple[Array, Any]:
    """Undo ``theta_of``."""
    if count := problem.statement.n_outputs:
        return theta[:-count].reshape(count, -1), theta[-count:]
    return theta[:-1], float(theta[-1])


def flat_theta(problem: Problem, theta: Array) -> Array:
    """Return θ as one of ``problem.flat()``."""
    return (
        np.append(problem.layout.pack(*model_of(problem, theta)), 0.0) if problem.layout else theta
    )


def enclosure(problem: Problem, theta: Array, tol: float, best: Array | None = None) -> Enclosure:
    """Return the certificate's own enclosure of θ, tight to a small share of ``tol`` if it can be.

    Only ``best``, a tight solution, can show that the optimum is zero, as in an exact fit.
    """
    # Without the constraints, or the answer would be moved to meet them.
    lowering = (problem.replace(constraints=()) if problem.constraints else problem).lowered()

    def at(point: Array, share: float) -> Certificate:
        point = flat_theta(problem, point)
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
    rise = sum(float(np.append(*problem.gradient(*model_of(problem, at))) @ step) for at in points)
    hinted = Answer(*model_of(problem, theta), dual=best.dual, multipliers=best.multipliers)
    return rise, float(solve_quietly(problem, solver=Candidate("", hinted), tol=tol).excess)


def excess_over(upper: float, least: float) -> float:
    """Bound upper − least from above."""
    return max(float(above(upper - least)), 0.0)


def breach(problem: Problem, coef: Array, slack: Any) -> str | None:
    """Describe a constraint that nothing within ``slack`` of each coefficient meets, if any."""
    reach = np.broadcast_to(slack, coef.shape)
    outputs = enumerate(zip(np.atleast_2d(coef), np.atleast_2d(reach), strict=True))
    for (k, (w, room)), each in product(outputs, problem.constraints):
        found, what, output = w, "coefficient", f" in output {k}" * (coef.ndim > 1)
        if each.matrix is not None:
            rows, what = Block(each.matrix, 1.0, -1.0), "row"
            found, room = rows.X @ w, rows.magnitudes().X @ room
        if not isinstance(each, Bounds):
            if (by := each.violation(w)) > np.linalg.norm(room, getattr(each, "norm", 1)):
                return f"{each!r}{output}: it is {by:.3g} outside"
            continue
        beyond = np.abs(found - np.clip(found, each.lower, each.upper))
        if count := np.count_nonzero(broken := ~(beyond <= room)):
            j = int(np.argmax(np.where(broken, beyond, 0)))
            names = problem.feature_names if each.matrix is None else None
            where = f"{what} {names[j]!r}" if names else f"{what} {j} (counting from 0)"
            where += output + f", the worst of {count}," * bool(count > 1)
            return f"{each!r}: {where} is {found[j]:.8g}, which is {beyond[j]:.3g} outside"
    return None


def is_feasible(problem: Problem, theta: Array) -> bool:
    """Whether the constraints hold by the certificate's rule, and so plain bounds exactly."""
    form, point = problem.lowered().form(problem.lam), flat_theta(problem, theta)
    point = form.coordinates.pack(point[:-1], point[-1])
    with np.errstate(all="ignore"):
        is_broken = enclose(form, point, 1.0).breaches
    return np.array_equal(form.penalty.project(point), point) and not is_broken
