"""A program's value and status do not depend on the units or the origin of its variables."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pusolve import PusolveError
from tests.programs.reading.grammar import Grammar
from tests.programs.reading.oracle import TIGHT
from tests.thinning import only

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
rng = np.random.default_rng(0)
A, y, counts = rng.normal(size=(50, 3)), rng.normal(size=50), rng.poisson(3, 50)
PROGRAMS = {
    "exponentials": lambda u: (cp.sum(cp.exp(A @ u)),),
    "exponentials both ways": lambda u: (cp.sum(cp.exp(A @ u)) + cp.sum(cp.exp(-A @ u)),),
    "counts": lambda u: (cp.sum(cp.exp(A @ u)) - counts @ (A @ u),),
    "a limit on exponentials": lambda u: (cp.sum_squares(u - 1), cp.sum(cp.exp(A @ u)) <= 60),
    "eighth powers": lambda u: (cp.sum((A @ u - y) ** 8),),
    "eighth powers that vanish": lambda u: (cp.sum((A @ u) ** 8),),
    "cubes that vanish": lambda u: (
        cp.sum(cp.abs(u - 0.3) ** 3) + cp.sum_squares(cp.neg(u)),
        cp.norm(u) <= 1,
    ),
    "a linear cost": lambda u: (cp.sum(u) + cp.sum(cp.logistic(A @ u)),),
    "a linear cost in a ball": lambda u: (cp.sum(u), cp.norm(A @ u) <= 1),
}


def posed(spelling, unit=1.0, origin=0.0):
    objective, *constraints = spelling(unit * (cp.Variable(3) - origin))
    return cp.Problem(cp.Minimize(objective), constraints)


def assert_unmoved(name, unit, origin):
    program, expected = posed(PROGRAMS[name], unit, origin), posed(PROGRAMS[name]).solve(**TIGHT)
    assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-7, abs=1e-9)
    assert program.status == "optimal"


@pytest.mark.thinned
@pytest.mark.parametrize("origin", [20.0, 400.0, 1e6])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_distant_origin_changes_nothing(name, origin):
    """At zero, the exponentials and the powers are then huge, or overflow."""
    assert_unmoved(name, 1.0, origin)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(list(PROGRAMS)), st.integers(-10, 10), st.integers(-300, 300))
def test_other_units_change_nothing(name, power, origin):
    assert_unmoved(name, 2.0**power, origin)


def test_a_constant_that_cancels_a_large_linear_term_costs_no_accuracy():
    def spelling(u):
        fit = cp.quad_form(A @ u - y, np.diag(1.0 + counts)) / 50
        return fit + cp.sum(cp.maximum(A[:9] @ u, A[9:18] @ u / 2)), cp.max(A @ u) <= 1

    expected = posed(spelling).solve(**TIGHT)
    assert posed(spelling, 4096, -5e5).solve(method="pusolve") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("unit", only([1e2, 1e4], 1e4))
def test_a_limit_that_is_met_only_far_from_the_first_steps_is_not_called_infeasible(unit):
    x, z = cp.Variable(), cp.Variable()
    limits = [cp.huber(x / 100) <= 1, cp.huber(z - 1e4) <= 1]
    program = cp.Problem(cp.Minimize(cp.square(unit * z) - x), limits)
    assert program.solve(method="pusolve") == pytest.approx((unit * 9999) ** 2 - 100, rel=1e-8)


def test_columns_in_uneven_units_cost_few_more_steps_where_there_is_no_loss():
    X, Y, steps = rng.normal(size=(300, 12)) + 2, rng.normal(size=(300, 3)), []
    for units in (np.ones(12), np.logspace(-2, 4, 12)):
        W = cp.Variable((12, 3))
        program = cp.Problem(cp.Minimize(cp.mixed_norm(X * units @ W - Y, 2, 1)))
        steps.append((program.solve(method="pusolve"), program.solver_stats.num_iters))
    assert steps[1][0] == pytest.approx(steps[0][0], rel=1e-8) and steps[1][1] <= 2 * steps[0][1]


def test_a_constraint_that_holds_nothing_has_the_dual_zero():
    x = cp.Variable(3)
    rows = np.r_[A[:2], np.zeros((1, 3))] @ x <= [1, 1, 0]
    cp.Problem(cp.Minimize(cp.norm1(A @ (x - 500) - y)), [rows]).solve(method="pusolve")
    assert rows.dual_value[2] == 0 < rows.dual_value.max()


def moved(program, seed, furthest, common=None):
    """Give each variable another unit, and an origin up to 2**furthest of those away."""
    rng, others = np.random.default_rng(seed), {}
    for each in program.variables():
        signs = {key: on for key, on in each.attributes.items() if on not in (None, False)}
        unit = 2.0 ** rng.integers(-12, 13)
        origin = 0 if signs else rng.choice([-1, 1]) * 2.0 ** rng.integers(3, furthest)
        unit, origin = (common, 0) if common else (unit, origin)
        others[id(each)] = unit * (cp.Variable(each.shape, **signs) - origin)

    def copied(part):
        if id(part) in others or not (part.args and part.variables()):
            return others.get(id(part), part)
        args = [copied(each) for each in part.args]
        if isinstance(part, cp.SOC):
            return cp.SOC(*args, axis=part.axis)
        return type(part)(*args) if isinstance(part, cp.Constraint) else part.copy(args)

    objective = type(program.objective)(copied(program.objective.expr))
    return cp.Problem(objective, [copied(each) for each in program.constraints])


@pytest.mark.parametrize(
    ("seed", "furthest"), [(933298, 14), (954022, 15), (930574, 24), (940895, 24)]
)
def test_a_random_program_keeps_its_value_far_from_zero(seed, furthest):
    program = Grammar(seed).bare_program() if seed % 2 else Grammar(seed).program()
    found = moved(program, seed, furthest).solve(method="pusolve")
    assert found == pytest.approx(program.solve(solver="CLARABEL"), rel=1e-6)


def test_added_unknowns_do_not_take_the_size_of_large_coefficients():
    program = Grammar(21).bare_program()
    assert moved(program, 0, 4, 1e-9).solve(method="pusolve") == np.inf
    assert program.solve(solver="CLARABEL") == np.inf


def test_a_broken_constraint_is_not_forgiven_for_the_size_of_added_unknowns():
    program = Grammar(13).program()
    try:
        found = moved(program, 0, 4, 1e9).solve(method="pusolve", time_limit=2)
    except PusolveError:
        return
    assert found == pytest.approx(program.solve(solver="CLARABEL"), rel=1e-6)
