"""Programs whose minimisers fill a ray, so that some duals must lie exactly at an end."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import PusolveWarning
from pusolve.certificate import search
from pusolve.solvers import convex
from tests.programs.reading.grammar import Grammar
from tests.programs.reading.oracle import assert_duals_are_optimal, assert_same_value
from tests.programs.reading.spellings import X, program_of, y
from tests.thinning import only

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

# Each with its optimum, worked out by hand.
FLAT = {
    "one side of the coefficients": (lambda w, b: cp.sum(cp.pos(w)) / 3 + cp.abs(b - 1), 0),
    "one side of differences": (lambda w, b: (cp.mean(cp.neg(cp.diff(w))), [w[0] >= 1]), 0),
    "a linear term that cancels": (lambda w, b: 0.3 * cp.norm1(w) + 0.3 * cp.sum(w) + b**2, 0),
    "beside a fit": (lambda w, b: cp.sum_squares(w[:2] + b - 3) + cp.sum(cp.pos(w[1:] / 7)), 0),
    "the larger of two": (lambda w, b: (cp.maximum(w[0] - w[1], w[2] / 3), [w[2] >= 3]), 1),
    "a variable without a cost": (lambda w, b: (np.array([0, 1, 2, 3]) @ w, [w >= 0.5]), 3),
    "a sum that telescopes": (lambda w, b: (cp.mean(cp.diff(w)), [w[0] <= 0, w[3] >= 3]), 1),
    "two softmaxes of one sum": (
        lambda w, b: cp.sum(cp.log_sum_exp(cp.vstack([w[:2], -w[1::-1]]), axis=0)) - np.log(4),
        0,
    ),
    "no term at all": (lambda w, b: 0 * cp.sum(w), 0),
    "under a smooth limit": (lambda w, b: (cp.sum(cp.pos(w)), [cp.exp(w[0]) + cp.exp(b) <= 1]), 0),
}


@pytest.mark.parametrize("name", FLAT)
def test_a_flat_side_is_proven(name):
    spelling, optimum = FLAT[name]
    program = program_of(spelling)
    assert program.solve(method="pusolve") == pytest.approx(optimum, abs=1e-12)
    solution = program.solver_stats.extra_stats
    assert (solution.status, solution.assumptions) == ("optimal", ())
    assert solution.lower_bound <= optimum + 1e-15
    assert_duals_are_optimal(program)


def test_a_side_that_falls_slightly_is_not_taken_for_flat():
    program = program_of(lambda w, b: cp.sum(cp.pos(w)) + 1e-5 * w[0])
    assert program.solve(method="pusolve") == -np.inf


def test_a_named_solver_gets_the_problem_of_from_cvxpy():
    program = program_of(lambda w, b: cp.sum_squares(X[:3] @ w - y[:3]) + cp.sum(cp.pos(w)))
    expected = program.solve(solver="CLARABEL")
    assert program.solve(method="pusolve", solver="active_set") == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("n", "rank"), [(25, 2), (40, 4), (150, 5)])
def test_ridge_with_a_kernel_of_low_rank_is_proven_however_the_kernel_was_rounded(n, rank):
    for rng in map(np.random.default_rng, range(300 // n)):
        rows, a = rng.normal(size=(n, rank)), cp.Variable(n)
        K, seen = rows @ rows.T, rows[:, 0] + rng.normal(size=n)
        cost = cp.sum_squares(K @ a - seen) + cp.quad_form(a, cp.psd_wrap(K))
        expected = seen @ np.linalg.solve(K + np.eye(n), seen)
        assert cp.Problem(cp.Minimize(cost)).solve(method="pusolve") == pytest.approx(expected)


def test_the_square_of_a_norm_beside_idle_bounds_is_proven():
    def spelling(w, b):
        limit = cp.sum_largest(cp.diff(cp.hstack([w, 0])), 3) <= 2
        return cp.square(cp.pos(cp.norm(X @ w + b - y))), [limit]

    assert_same_value(program_of(spelling))


@pytest.mark.parametrize("factor", [1.0, 0.3, 1 / 7])
def test_a_likelihood_with_a_temperature_is_unattained_on_separable_rows(factor):
    def spelling(w, b):
        z = factor * (X @ w) + b
        return cp.sum(cp.logistic(z) - cp.multiply(1.0 * (X[:, 0] > 0.1), z))

    program = program_of(spelling)
    with pytest.warns(PusolveWarning, match="No point attains"):
        assert program.solve(method="pusolve") == pytest.approx(0, abs=1e-7)
    assert program.solver_stats.extra_stats.status == "unattained"


def test_an_optimum_of_zero_under_a_nested_square_is_proven():
    program = program_of(lambda w, b: cp.square(cp.sum_squares(w)) + cp.sum(cp.neg(X[:3] @ w)))
    assert program.solve(method="pusolve") == 0
    assert program.solver_stats.extra_stats.lower_bound == 0


@pytest.mark.parametrize("seed", [50069, 5001687, 7101381])
def test_unknowns_that_only_idle_rows_hold_need_no_room(seed):
    assert_same_value(Grammar(seed).bare_program())


@pytest.mark.parametrize("seed", only([11621, 51653, 825303], 51653, 825303))
def test_slopes_that_cancel_up_to_rounding_are_proven_under_a_listed_assumption(seed):
    assert_same_value(program := Grammar(seed).bare_program())
    assert program.solver_stats.extra_stats.assumptions == ("flat",)


@pytest.mark.parametrize("seed", [1017, 21883, 51647, 71257, 403001])
def test_an_objective_that_vanishes_inside_smooth_atoms_is_proven_by_its_sign(seed):
    program = Grammar(seed).bare_program()
    assert program.solve(method="pusolve") == pytest.approx(0, abs=1e-25)
    assert program.solver_stats.extra_stats.assumptions == ()
    assert not any(np.any(v.value) for each in program.constraints for v in each.dual_variables)


@pytest.mark.parametrize("seed", [205003, 206465])
def test_an_infimum_that_steps_cannot_tell_from_zero_is_proven_for_the_objective_as_typed(seed):
    """The unknowns that stand for its atoms end below them, so their values would flatter it."""
    program = Grammar(seed).bare_program()
    program.solve(method="pusolve")
    proof = program.solver_stats.extra_stats
    assert proof.lower_bound <= 0 <= program.objective.value <= 1e-16
    assert program.objective.value - proof.lower_bound <= proof.gap * (1 + 1e-9) <= 1e-12


@pytest.mark.parametrize("seed", [602371, 603623])
def test_a_reading_that_gives_no_bound_is_soon_left(seed, monkeypatch):
    calls, certify = [], convex.certify
    monkeypatch.setattr(convex, "certify", lambda *a, **k: calls.append(1) or certify(*a, **k))
    assert_same_value(Grammar(seed).bare_program())
    assert 0 < len(calls) < 50


@pytest.mark.parametrize("seed", [703529, 706995])
def test_constants_that_cancel_in_a_constraint_leave_only_rounding_at_an_answer_of_zero(seed):
    assert Grammar(seed).bare_program().solve(method="pusolve") == pytest.approx(0, abs=1e-25)


def test_an_objective_in_tiny_units_is_not_taken_for_zero():
    def spelling(w, b):
        return 1e-40 * cp.max(cp.square(w - 3)) + 0 * b, [cp.sum(cp.exp(w)) <= 4]

    assert program_of(spelling).solve(method="pusolve") == pytest.approx(9e-40, rel=1e-7, abs=0)


def test_rows_in_tiny_units_are_not_measured_by_a_constraint():
    def spelling(w, b, unit):
        return cp.sum_squares(unit * (w - 3)) + 0 * b, [cp.sum(cp.exp(w)) + cp.norm1(w) <= 9]

    expected = program_of(lambda w, b: spelling(w, b, 1.0)).solve(solver="CLARABEL")
    program = program_of(lambda w, b: spelling(w, b, 1e-20))
    assert 1e40 * program.solve(method="pusolve") == pytest.approx(expected, rel=1e-6)


def test_a_likelihood_whose_labels_were_multiplied_out_is_solved_beside_a_rare_level():
    labels, rare = 1.0 * (y > np.median(y)), y == y.max()
    rows, w = np.column_stack([X, rare]), cp.Variable(X.shape[1] + 1)
    program = cp.Problem(cp.Maximize(labels @ rows @ w - cp.sum(cp.logistic(rows @ w))))
    rest = X[~rare] @ w[:-1]  # The rare row is fitted in the limit, at no cost.
    expected = cp.Problem(cp.Maximize(labels[~rare] @ rest - cp.sum(cp.logistic(rest))))
    assert program.solve(method="pusolve") == pytest.approx(expected.solve("CLARABEL"), rel=1e-7)


def test_a_square_of_one_coefficient_that_the_others_can_spare_is_zero():
    assert Grammar(9300897).bare_program().solve(method="pusolve") == 0


def test_a_nested_log_sum_exp_whose_other_scores_run_off_ends_at_the_one_that_is_held():
    x = cp.Variable(4)
    program = cp.Problem(cp.Minimize(cp.pos(cp.log_sum_exp(x)) ** 2), [x[0] == 0.25])
    with pytest.warns(UserWarning, match="No point attains|inaccurate"):
        assert program.solve(method="pusolve") == pytest.approx(0.25**2, rel=1e-8)


@pytest.mark.parametrize("seed", [100236, 102004])
def test_a_flat_stretch_beside_a_cone_is_proven(seed):
    assert_same_value(Grammar(seed).program())


def test_a_drawdown_that_more_assets_than_days_can_remove_is_zero():
    rng = np.random.default_rng(0)
    wealth = np.cumsum(0.01 * rng.normal(size=(60, 150)) + 0.002 * rng.random(150), axis=0)
    w, peak = cp.Variable(150, nonneg=True), cp.Variable(60)
    rules = [peak >= wealth @ w, peak[1:] >= peak[:-1], peak[0] >= 0, cp.sum(w) == 1]
    program = cp.Problem(cp.Minimize(cp.max(peak - wealth @ w)), rules)
    assert program.solve(method="pusolve") == pytest.approx(0, abs=1e-12)
    assert np.diff(wealth @ w.value).min() > -1e-12


def test_nested_groups_on_more_columns_than_rows_are_proven_without_a_qr(monkeypatch):
    monkeypatch.setattr(search._Search, "_orthogonalise", None)
    rng, w = np.random.default_rng(0), cp.Variable(250)
    X = rng.normal(size=(100, 250))
    fit = cp.sum_squares(X @ w - X @ rng.normal(size=250)) / 100
    program = cp.Problem(cp.Minimize(fit + sum(cp.norm(w[k:]) for k in range(249)) / 100))
    program.solve(method="pusolve")
    # No group is zero, so the objective is smooth there, and its gradient vanishes.
    assert np.abs(program.objective.expr.grad[w].toarray()).max() < 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_the_mean_of_the_residuals_is_not_taken_for_a_fit_of_a_kernels_rounding(seed):
    rng, a = np.random.default_rng(seed), cp.Variable(300)
    rows = rng.normal(size=(300, 2))
    K, seen = rows @ rows.T, rows[:, 0] + 2 + rng.normal(size=300)
    cost = cp.sum_squares(K @ a - seen) + cp.quad_form(a, cp.psd_wrap(K))
    expected = seen @ np.linalg.solve(K + np.eye(300), seen)
    assert cp.Problem(cp.Minimize(cost)).solve(method="pusolve") == pytest.approx(expected)
