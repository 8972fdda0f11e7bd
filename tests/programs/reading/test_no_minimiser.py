"""Programs whose rows can run off, as separated classes and rare levels do."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import PusolveWarning
from tests.programs.reading.oracle import TIGHT
from tests.thinning import only

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
rng = np.random.default_rng(0)
X = rng.normal(size=(120, 5))
apart = np.sign(X[:, 0] + X[:, 1])
mixed = np.sign(X[:, 0] + rng.logistic(size=120))


def neyman_pearson(X, signs, loss, counted=slice(None)):
    """The rows that are not ``counted`` add nothing to their class's mean."""
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    losses, own = loss(-cp.multiply(signs, X @ w + b))[counted], signs[counted]
    missed, false = (cp.sum(losses[own == s]) / np.sum(signs == s) for s in (1, -1))
    return cp.Problem(cp.Minimize(missed), [false <= 0.4])


def assert_infimum(program, expected):
    with pytest.warns(PusolveWarning, match="No point attains"):
        assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-7, abs=1e-11)
    assert program.solver_stats.extra_stats.status == "unattained"
    assert all(np.max(each.violation()) < 1e-9 for each in program.constraints)


@pytest.mark.parametrize("loss", [cp.logistic, cp.exp])
def test_separated_classes_under_a_limit_have_the_infimum_zero(loss):
    assert_infimum(neyman_pearson(X, apart, loss), 0.0)


@pytest.mark.parametrize("loss", [cp.logistic, cp.exp])
def test_rare_levels_under_a_limit_only_take_their_rows_out(loss):
    expected = neyman_pearson(X, mixed, loss, slice(6, None)).solve(**TIGHT)
    assert_infimum(neyman_pearson(np.c_[X, np.eye(120, 6)], mixed, loss), expected)


def test_rows_that_run_off_in_an_idle_limit_leave_a_minimiser():
    w, v = cp.Variable(5), cp.Variable(2)
    risk = cp.Minimize(cp.sum(cp.logistic(-cp.multiply(mixed, X @ w))))
    program = cp.Problem(risk, [cp.sum(cp.exp(v)) <= 1])
    assert program.solve(method="pusolve") == pytest.approx(cp.Problem(risk).solve(**TIGHT))
    assert program.status == "optimal"


def test_the_soft_maximum_of_separated_margins_is_unbounded():
    program = cp.Problem(cp.Minimize(cp.log_sum_exp(-cp.multiply(apart, X @ cp.Variable(5)))))
    assert program.solve(method="pusolve", time_limit=20) == -np.inf


@pytest.mark.parametrize("share", only([1.0, 1 / 12], 1 / 12))
def test_labels_that_were_multiplied_into_few_rows_are_found_again(share):
    wide, labels, w = rng.normal(size=(12, 30)), 1.0 * (mixed[:12] > 0), cp.Variable(30)
    likelihood = labels @ wide @ w - cp.sum(cp.logistic(wide @ w))
    assert_infimum(cp.Problem(cp.Maximize(share * likelihood)), 0.0)
    assert np.array_equal(wide @ w.value > 0, labels)


def test_the_worst_row_may_fade_beside_terms_that_do_not():
    w, b = cp.Variable(5), cp.Variable()
    fit = cp.sum_squares(X @ w - mixed)
    program = cp.Problem(cp.Minimize(fit + cp.max(cp.logistic(X @ w - b))))
    assert_infimum(program, np.linalg.lstsq(X, mixed)[1][0])


def test_rows_that_run_off_inside_a_flat_stretch_leave_the_optimum_attained():
    w, v = cp.Variable(4), cp.Variable(2)
    cost = 0.3 * cp.pos(cp.mean(cp.exp(w / 3)) - 1) ** 2 + 2 * cp.sum(
        cp.pos(v + cp.mean(cp.pos(w)))
    )
    rules = [2 * w[::2] + 2 * v == -1, w <= np.array([0.2, -0.6, -0.6, 2])]
    program = cp.Problem(cp.Minimize(cost), rules)
    assert program.solve(method="pusolve") == pytest.approx(0.2)
    assert program.status == "optimal"


@pytest.mark.parametrize("outer", [cp.pos, lambda z: cp.pos(z) ** 2, lambda z: cp.huber(cp.pos(z))])
def test_a_soft_maximum_that_can_pass_a_kink_leaves_the_optimum_attained(outer):
    w = cp.Variable(2)
    program = cp.Problem(cp.Minimize(outer(cp.log_sum_exp(cp.hstack([w[1] - w[0], -w[1]])))))
    assert program.solve(method="pusolve") == 0
    assert program.status == "optimal"


def test_a_limit_that_has_faded_sets_no_units_for_the_next_step():
    w = cp.Variable(3)
    rules = [cp.log_sum_exp(w) <= 1, cp.log_sum_exp(np.abs(X[:6, :3]) @ w) <= 0.5]
    program = cp.Problem(cp.Minimize(cp.logistic(2 * w[0]) + cp.logistic(-2 * w[2])), rules)
    assert_infimum(program, np.log1p(np.exp(-2)))
    assert np.abs(w.value).max() < 1e3


@pytest.mark.parametrize("reach", [16.0, 20.0, 25.0, 30.0])
def test_a_tiny_optimum_under_a_limit_is_proven_to_rounding(reach):
    w = cp.Variable()
    program = cp.Problem(cp.Minimize(cp.logistic(-w)), [cp.exp(w - reach) <= 1])
    assert program.solve(method="pusolve") == pytest.approx(
        np.log1p(np.exp(-reach)), rel=1e-6, abs=0
    )


@pytest.mark.parametrize("limit", [lambda w: cp.exp(w - 100), lambda w: (w / 100) ** 4])
def test_a_limit_that_stops_a_ray_far_out_leaves_the_optimum_attained(limit):
    w = cp.Variable()
    program = cp.Problem(cp.Minimize(cp.logistic(-w)), [limit(w) <= 1])
    assert program.solve(method="pusolve") < 1e-15
    assert program.status == "optimal"


def test_a_linear_term_without_the_intercept_lets_that_run_off():
    w, b = cp.Variable(5), cp.Variable()
    cost = cp.sum(cp.logistic(X @ w + b)) + cp.sum_squares(w) - cp.sum(w)
    assert_infimum(cp.Problem(cp.Minimize(cost), [w >= 0.2, w <= 1]), -5 / 4)
