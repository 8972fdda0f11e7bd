"""A quick native solve, from which a backend learns the size of the answer."""

import time

from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.solvers.native.plan import choose
from pusolve.solvers.natively import solve_convex
from pusolve.solvers.no_solution import NoMinimumError
from pusolve.solvers.protocol import Run

_TOL = 0.5


def rough_solve(problem: Problem, seconds: float) -> tuple[Array, float, float] | None:
    """Return a convex problem's coefficients, intercept and objective, or None if it has none.

    Of several risks, the last is taken.
    """
    form = problem.lowered().form(problem.lam)
    form.meter.deadline = time.perf_counter() + seconds
    if form.is_structured or not choose(form)[0]:  # There the native steps are the slower ones.
        return None
    try:
        found = solve_convex(form, None, Run(_TOL, form.meter))
    except NoMinimumError:
        return None
    return *form.coordinates.unpack(found.theta), found.objective
