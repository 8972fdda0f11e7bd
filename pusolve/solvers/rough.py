"""A quick native solve, from which a backend learns the size of the answer."""

import time

from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.solvers.convex import solve_form
from pusolve.solvers.native.plan import choose
from pusolve.solvers.no_solution import NoMinimumError, inquest
from pusolve.solvers.protocol import Run

_TOL = 0.5


def rough_solve(problem: Problem, seconds: float) -> tuple[Array, float, float] | None:
    """Return a convex problem's coefficients, intercept and objective, or None if it has none.

    Of several risks, the last is taken.
    """
    form = problem.lowered().form(problem.lam)
    form.meter.deadline = time.perf_counter() + seconds
    methods = choose(form)[0]
    if not methods or (form.penalty.lower > form.penalty.upper).any():
        return None
    try:
        found = solve_form(form, None, Run(_TOL, form.meter), methods, inquest)
    except NoMinimumError:
        return None
    return *form.coordinates.unpack(found.theta), found.objective
