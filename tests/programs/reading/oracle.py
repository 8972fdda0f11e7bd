"""Hold the method "pusolve" to Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.constraints import Equality, NonNeg, Zero

import pusolve

pusolve.register_cvxpy()
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def state(program):
    """The values of the variables, and the duals."""
    values = [each.value for each in program.variables()]
    return values, [each.dual_value for each in program.constraints]


def assert_same_value(program):
    """Solve with both, and return Clarabel's state."""
    try:
        expected = program.solve(**TIGHT)
    except cp.SolverError:  # It cannot always reach that tolerance.
        expected = program.solve(solver="CLARABEL", warm_start=False)
    status, theirs = program.status.removesuffix("_inaccurate"), state(program)
    assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-7, abs=1e-7)
    assert program.status == status
    return theirs


def assert_duals_are_optimal(program):
    """Right duals, unique or not, make a Lagrangian whose minimum is the optimum."""
    sign = -1 if isinstance(program.objective, cp.Maximize) else 1
    lagrangian, optimum = sign * program.objective.expr, sign * program.value
    for each in program.constraints:
        dual, turn = each.dual_value, -1 if isinstance(each, NonNeg) else 1
        if isinstance(each, cp.SOC):
            assert np.all(np.linalg.norm(dual[1], axis=each.axis) <= dual[0] + 1e-9)
            lagrangian -= sum(map(cp.vdot, dual, each.args))
            continue
        assert np.shape(dual) == each.shape
        if not isinstance(each, Equality | Zero):
            assert np.min(dual) >= -1e-12
            dual = np.maximum(dual, 0)
        lagrangian += turn * cp.sum(cp.multiply(dual, each.expr))
    near = [cp.abs(each - each.value) <= 0.1 for each in program.variables()]
    least = cp.Problem(cp.Minimize(lagrangian), near).solve(solver="CLARABEL")
    assert least == pytest.approx(optimum, rel=1e-5, abs=1e-5)
