"""Smooth atoms in constraints and inside other atoms, and second-order cones as typed."""

from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import expit

from pusolve import InputError, from_cvxpy, solve, verify
from tests.programs.reading.grammar import Grammar
from tests.programs.reading.oracle import TIGHT, assert_duals_are_optimal, assert_same_value, state
from tests.programs.reading.spellings import X, n, program_of, signs, y

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
CLASSES = np.eye(3)[np.digitize(y, np.quantile(y, [0.3, 0.7]))]


def losses(w, b):
    return cp.logistic(-cp.multiply(signs, X @ w + b))


def softmax_limit(w, b, level=1.0):
    scores = X @ (W := cp.Variable((4, 3))) + cp.hstack([b, w[0], 0])[None]
    fit = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(cp.multiply(CLASSES, scores))
    return cp.sum_squares(W) + cp.sum_squares(w[1:] - 1), [fit <= level * n]


def squares(w, b):
    return cp.sum_squares(X @ w + b - y)


PROGRAMS = {
    "log_sum_exp": lambda w, b: (squares(w, b), [cp.log_sum_exp(X @ w + b) <= 3]),
    "log_sum_exp, slack": lambda w, b: (squares(w, b), [cp.log_sum_exp(X @ w + b) <= 99]),
    "log_sum_exp of two": lambda w, b: (squares(w, b), [cp.log_sum_exp(w[:2]) <= 0]),
    "log_sum_exp, nested": lambda w, b: squares(w, b) + cp.square(cp.pos(cp.log_sum_exp(w))),
    "log_sum_exp, linear cost": lambda w, b: (w[0] + b**2, [cp.log_sum_exp(X @ w) <= 9]),
    "softmax": softmax_limit,
    "Neyman-Pearson": lambda w, b: (
        cp.mean(losses(w, b)[signs > 0]) + cp.sum_squares(w) / 99,
        [cp.mean(losses(w, b)[signs < 0]) <= 0.1],
    ),
    "the worst group": lambda w, b: (
        cp.maximum(cp.mean(losses(w, b)[:9]), cp.mean(losses(w, b)[9:])) + cp.norm1(w) / 50
    ),
    "the worst rows": lambda w, b: cp.sum_largest(losses(w, b), 30) + cp.sum_squares(w),
    "each row": lambda w, b: (squares(w, b), [cp.exp(X @ w + b) <= 1.5, w >= -0.1]),
    "squares": lambda w, b: (cp.norm1(w) + b, [cp.sum_squares(X @ w - y) <= n * b]),
    "two atoms": lambda w, b: (
        squares(w, b),
        [cp.sum(cp.huber(w, 0.1)) + cp.sum(cp.exp(cp.abs(w))) <= 5],
    ),
    "squares, summed by rows": lambda w, b: cp.max(cp.sum(cp.square(X - w[None]), axis=1)) + b**2,
    "sums by columns": lambda w, b: (
        squares(w, b),
        [np.arange(1, n + 1) @ cp.huber(cp.multiply(X, w[None])) / n**2 <= 0.05],
    ),
    "unequal groups": lambda w, b: (
        cp.max(np.tril(np.ones((5, n)), n // 2)[::2] @ (losses(w, b) * 2)[::-1]) + cp.norm1(w)
    ),
    "each class's squared hinge": lambda w, b: (
        cp.sum_squares(w),
        [CLASSES.T @ cp.square(cp.pos(1 - cp.multiply(signs, X @ w + b))) <= 0.95 * CLASSES.sum(0)],
    ),
    "a norm of losses": lambda w, b: cp.norm(cp.pos(losses(w, b) - w[0])) / 6 + w[0],
    "one cone": lambda w, b: (b + cp.norm1(w), [cp.SOC(b, X @ w - y)]),
    "cones by rows": lambda w, b: (
        squares(w, b),
        [cp.SOC(1 + w[:2], cp.vstack([w[1:] + b, 2 * w[1:]]), axis=1)],
    ),
    "cones in a loop": lambda w, b: (b, [cp.SOC(b, w - row) for row in X]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_duals_are_clarabels(name):
    program = program_of(PROGRAMS[name])
    values = assert_same_value(program)[0]
    for found, expected in zip(state(program)[0], values, strict=True):
        assert found == pytest.approx(expected, abs=1e-4)
    assert_duals_are_optimal(program)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_the_bounds_bracket_a_planted_optimum(unit):
    """The cost is minus the limit's gradient at a point on its edge, so the multiplier is known."""
    w, best = cp.Variable(4), np.array([0.5, -1.0, 0.2, 0.0])
    cost = -unit * X.T @ expit(X @ best)
    limit = cp.sum(cp.logistic(X @ w)) <= np.logaddexp(0, X @ best).sum()
    program = cp.Problem(cp.Minimize(cost @ w), [limit])
    program.solve(method="pusolve")
    proof, optimum = program.solver_stats.extra_stats, cost @ best
    assert proof.lower_bound - 1e-13 * unit <= optimum <= proof.lower_bound + proof.gap
    assert proof.gap <= 1e-8 * abs(optimum) and limit.violation() < 1e-9 * n
    assert w.value == pytest.approx(best, abs=1e-6)
    assert limit.dual_value == pytest.approx(unit, rel=1e-4)


@pytest.mark.parametrize(("share", "status"), [(0.999, "infeasible"), (1.001, "optimal")])
def test_a_limit_is_feasible_only_above_its_least_value(share, status):
    least = program_of(lambda w, b: cp.sum(cp.huber(X @ w + b - y))).solve(solver="CLARABEL")
    program = program_of(
        lambda w, b: (cp.norm1(w), [cp.sum(cp.huber(X @ w + b - y)) <= share * least])
    )
    assert_same_value(program)
    assert program.status == status


@pytest.mark.parametrize(
    "spelling",
    [
        lambda w, b: (squares(w, b), [cp.mean(cp.exp(X @ w + b)) <= -0.01]),
        lambda w, b: (cp.max(losses(w, b)), [cp.mean(cp.huber(X @ w + b - y)) <= 0.01]),
        lambda w, b: (cp.norm1(w), [cp.SOC(1 - b, w), b >= 0, cp.sum(cp.exp(w)) <= 0.1]),
        lambda w, b: (cp.logistic(w[0]), [cp.mean(cp.abs(X[:, 1] + b - y) ** 3) <= 0.01]),
    ],
    ids=["below an infimum", "beside a nested atom", "only with a cone", "at a flat tangent"],
)
def test_a_limit_that_cannot_be_met_is_infeasible(spelling):
    program = program_of(spelling)
    assert program.solve(method="pusolve") == np.inf and program.status == "infeasible"


def test_an_idle_limit_leaves_the_answer_exactly_as_it_is():
    plain = program_of(lambda w, b: squares(w, b) + cp.norm1(w))
    held = program_of(lambda w, b: (squares(w, b) + cp.norm1(w), [cp.sum(cp.exp(w)) <= 99]))
    assert held.solve(method="pusolve") == plain.solve(method="pusolve")
    assert held.constraints[0].dual_value == 0


def test_a_softmax_limit_that_no_model_meets_is_infeasible():
    program = program_of(lambda w, b: softmax_limit(w, b, 0.05))
    assert program.solve(method="pusolve") == np.inf and program.status == "infeasible"


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        (lambda w, b: cp.sum(cp.exp(w)) <= b, "unbounded"),
        (lambda w, b: cp.sum(cp.logistic(X @ w + b / 2)) <= n * b - 5, "unbounded"),
        (lambda w, b: cp.log_sum_exp(w + b) <= 3, "unbounded"),
        (lambda w, b: cp.sum(cp.logistic(X @ w + 2 * b)) <= n * b + 40, "optimal"),
    ],
)
def test_a_program_is_unbounded_only_if_its_limit_has_the_ray(limit, status):
    program = program_of(lambda w, b: (-b, [limit(w, b), w[0] <= b]))
    assert_same_value(program)
    assert program.status == status


def test_a_cone_of_the_objective_does_not_hide_that_others_cannot_be_met():
    assert_same_value(program := Grammar(700978).program())
    assert program.status == "infeasible"


@pytest.mark.parametrize("held", [[0, 2], [1, 3]])
def test_a_short_log_sum_exp_is_infeasible_whichever_scores_run_off(held):
    x = cp.Variable(4)
    limits = [x[held] >= [0.07, -0.34], cp.log_sum_exp(x) <= 0.5]  # Those two give 0.58.
    assert cp.Problem(cp.Minimize(0), limits).solve(method="pusolve") == np.inf


def test_a_ray_is_found_from_a_point_that_an_equality_holds_on_the_limit():
    assert Grammar(627901).bare_program().solve(method="pusolve") == -np.inf


@pytest.mark.parametrize(
    "limit",
    [
        lambda w, k: cp.sum(cp.exp(X @ w + 7 * np.log(k))) <= 1.2 * n * k**7,
        lambda w, k: cp.sum_squares(k * (X @ w)) <= k**2 * (9 + w[0]),
        lambda w, k: cp.sum(cp.huber(k * (X @ w), k)) <= 9 * k**2,
    ],
)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_units_of_a_limit_change_nothing(limit, unit):
    expected = program_of(lambda w, b: (squares(w, b), [limit(w, 1.0)])).solve(**TIGHT)
    program = program_of(lambda w, b: (squares(w, b), [limit(w, unit)]))
    assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-7)
    assert program.solver_stats.extra_stats.scale <= 2 * expected


@pytest.mark.parametrize(("reach", "status"), [(1.99, "infeasible"), (2.01, "optimal")])
def test_two_cones_meet_only_if_their_radii_span_their_centres(reach, status):
    centre = np.array([2.0, 0, 0, 0])
    program = program_of(lambda w, b: (cp.norm1(w), [cp.SOC(b, w), cp.SOC(reach - b, w - centre)]))
    program.solve(method="pusolve")
    found = solve(problem := from_cvxpy(program), strict=False)
    assert program.status == status == found.status
    assert verify(problem, found).ok is not False


@pytest.mark.parametrize("seed", [6610, 9034, 9090])
def test_a_limit_inside_a_hinge_that_is_off_needs_no_dual(seed):
    assert_same_value(program := Grammar(seed).program())
    assert program.status == "optimal"


def test_a_program_with_a_limit_is_no_single_problem():
    with pytest.raises(InputError, match=r"holds log_sum_exp\(.*method='pusolve'"):
        from_cvxpy(program_of(PROGRAMS["log_sum_exp"]))


@pytest.mark.parametrize("seed", [203350, 203364, 207322, 304770])
def test_a_power_inside_the_objective_may_vanish_at_the_answer(seed):
    """What rounding leaves of its variables then breaks its limit by all of its size."""
    assert_same_value(Grammar(seed).program())


def test_an_objective_of_exactly_zero_needs_no_dual():
    assert Grammar(201051).bare_program().solve(method="pusolve") == 0


@pytest.mark.parametrize(
    "limit",
    [
        lambda x, t: (0 * t, [cp.log_sum_exp(x) <= 6]),
        lambda x, t: (t**2, [3 * cp.log_sum_exp(2 * x - 1) <= 15 + t]),
        lambda x, t: (0 * t + cp.square(cp.pos(cp.log_sum_exp(x) - 4)), []),
    ],
)
def test_a_limit_on_the_soft_maximum_of_a_long_series(limit):
    x, t = cp.Variable(300), cp.Variable()
    series = np.linspace(0, 3, 300) + np.random.default_rng(0).normal(0, 0.3, 300)
    cost, constraints = limit(x, t)
    objective = cp.Minimize(cp.sum_squares(x - series) + cost)
    assert_same_value(program := cp.Problem(objective, [cp.diff(x) >= 0, *constraints]))
    assert_duals_are_optimal(program)


@pytest.mark.slow
@pytest.mark.parametrize("make", [Grammar(3300518).bare_program, Grammar(3302044).program])
def test_the_constraints_alone_show_a_contradiction_that_the_objective_hides(make):
    assert_same_value(program := make())
    assert program.status == "infeasible"


def test_a_bound_on_each_groups_error_needs_no_unknown_under_their_largest():
    rng, w, tops = np.random.default_rng(0), cp.Variable(3), [cp.Variable() for _ in range(3)]
    limits = [top >= rng.normal(size=3) @ w + rng.normal() for top in tops]
    program = cp.Problem(cp.Minimize(cp.maximum(*tops) + cp.sum_squares(w)), limits)
    assert from_cvxpy(program).n_features == 4  # The coefficients, and the largest.
    assert_same_value(program)
    assert_duals_are_optimal(program)


def test_the_loss_of_an_empty_group_is_zero_inside_a_maximum():
    w = cp.Variable(X.shape[1])
    losses = [cp.sum_squares(X @ w - y), cp.sum(cp.logistic(X @ w)[np.zeros(n, bool)])]
    found = cp.Problem(cp.Minimize(cp.max(cp.hstack(losses)))).solve(method="pusolve")
    assert found == pytest.approx(np.linalg.lstsq(X, y)[1][0], rel=1e-8)
    means = cp.hstack([losses[0], losses[1] / 0])
    with pytest.raises(InputError, match=r"divides .* by zero"):
        cp.Problem(cp.Minimize(cp.max(means))).solve(method="pusolve")


def test_a_limit_at_zero_is_measured_by_its_own_terms():
    """Its answer breaks a limit by 1.3e-9, where the sums are 1 and the variables are smaller."""
    rng, x = np.random.default_rng(0), cp.Variable(50)
    cost = cp.log_sum_exp(rng.normal(size=(100, 50)) @ x)
    limits = [cp.log_sum_exp(rng.normal(size=(10, 50)) @ x - 3) <= 0 for _ in range(20)]
    assert_same_value(cp.Problem(cp.Minimize(cost), limits))
    assert max(each.violation() for each in limits) < 1e-8


def test_sums_of_a_smooth_atom_need_no_unknown_for_each_entry():
    centre = cp.Variable((1, 4))
    program = cp.Problem(cp.Minimize(cp.max(cp.sum(cp.exp(X - centre), axis=1)) + cp.sum(centre)))
    assert_same_value(program)
    assert len(program.solver_stats.extra_stats.coef) <= 5


@pytest.mark.parametrize("atom", [cp.logistic, cp.huber, lambda z: cp.square(cp.pos(z))])
def test_nor_do_the_sums_of_groups(atom):
    w = cp.Variable(4)
    program = cp.Problem(cp.Minimize(cp.max(CLASSES.T @ atom(X @ w - y)) + cp.sum_squares(w)))
    assert_same_value(program)
    assert len(program.solver_stats.extra_stats.coef) <= 5


@pytest.mark.parametrize("outer", [cp.exp, cp.logistic])
def test_a_slack_under_a_rising_atom_is_its_one_floor(outer):
    w, t = cp.Variable(X.shape[1]), cp.Variable(n)
    cost = cp.mean(outer(t)) + cp.sum_squares(w)
    program = cp.Problem(cp.Minimize(cost), [t >= -cp.multiply(signs, X @ w)])
    assert from_cvxpy(program).n_features == X.shape[1]
    assert_same_value(program)
    assert_duals_are_optimal(program)


@pytest.mark.parametrize(
    "outer", [cp.log_sum_exp, lambda t: cp.sum_largest(t, 9), lambda t: cp.sum(cp.logistic(t - 2))]
)
@pytest.mark.parametrize("ceiling", [None, 0.75])
def test_a_rising_atom_of_losses_is_bounded_from_below_without_an_unknown_for_each(outer, ceiling):
    w, t, sizes = cp.Variable(X.shape[1]), cp.Variable(n), []
    rules = [cp.logistic(-cp.multiply(signs, X @ w)) <= t, *([t <= ceiling] if ceiling else [])]
    program = cp.Problem(cp.Minimize(outer(t) + cp.sum_squares(w - 1)), rules)
    expected = program.solve(**TIGHT)
    with patch(
        "pusolve.cvxpy_method.solve",
        lambda problem, **given: sizes.append(problem.n_features) or solve(problem, **given),
    ):
        assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-7)
    assert program.solver_stats.extra_stats.lower_bound <= expected * (1 + 1e-9)
    assert ceiling or max(sizes) < n
