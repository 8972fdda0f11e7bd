"""What can be proved of one answer to one problem."""

import math

import numpy as np

from pusolve.certificate import enclose
from pusolve.linalg.rounding import above
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.rows import Block


def enclosure(problem: Problem, theta: Array, tol: float) -> tuple[float, float]:
    """Return the objective of θ, and a bound above it that holds in real arithmetic.

    It is the certificate's own bound, and is tight to a small share of ``tol`` if it can be.
    """
    # Without the constraints, or the answer would be moved to meet them.
    lowering = (problem.replace(constraints=()) if problem.constraints else problem).lowered()
    packed, added = lowering.coordinates.pack(theta[:-1], theta[-1]), float(problem.added)
    found = [enclose(form, packed, tol / 100) for form in lowering.forms(problem.lam)]
    upper = max(each.upper for each in found)
    upper = float(above(upper + above(added))) if added and upper < math.inf else upper
    return max(each.objective for each in found) + added, upper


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
