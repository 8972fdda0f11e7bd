"""Programs that state their own units: budgets in cents or in billions, and costs in either."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pusolve import export, from_cvxpy, read_export, solve
from tests.programs.reading.grammar import Grammar
from tests.programs.reading.oracle import TIGHT, assert_duals_are_optimal, assert_same_value

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
rng = np.random.default_rng(0)
R, gains = rng.normal(0.001, 0.01, (40, 12)), rng.normal(0.001, 0.001, 12)
held, prices = rng.dirichlet(np.ones(12)), rng.random(300)
centred = prices[:40] - prices[:40].mean()


def invested(cost):
    def spelling(c):
        objective, *limits = cost(w := cp.Variable(12), c)
        return objective, cp.sum(w) == c, w >= 0, *limits

    return spelling


def battery(c):
    u = cp.Variable(300)
    return prices @ u, cp.cumsum(u) >= 0, cp.cumsum(u) <= 4 * c, cp.abs(u) <= c


def denoising(c):
    u = cp.Variable(300)
    return cp.tv(u), cp.norm(u - c * prices.cumsum()) <= 9 * c


# The optimum of each is in proportion to c.
PROGRAMS = {
    "a risk limit": invested(lambda w, c: (-gains @ w, cp.norm(R @ w) <= 0.025 * c)),
    "a turnover limit": invested(
        lambda w, c: (-gains @ w, cp.norm1(w - c * held) <= c / 5, cp.norm(R @ w) <= 0.03 * c)
    ),
    "the worst return": invested(lambda w, c: (cp.max(-R @ w),)),
    "a tail mean": invested(lambda w, c: (cp.sum_largest(-R @ w, 4),)),
    "a shortfall": invested(lambda w, c: (cp.sum(cp.pos(0.001 * c - R @ w)),)),
    "a semivariance": invested(lambda w, c: (cp.sum_squares(cp.neg(R @ w)) / c,)),
    "a battery": battery,
    "denoising": denoising,
}
PEAK = invested(
    lambda w, c: (cp.maximum(*(cp.quad_form(w, np.cov(R[k::2].T)) for k in (0, 1))) / c,)
)


def posed(spelling, length=1.0, cost=1.0):
    objective, *constraints = spelling(length)
    return cp.Problem(cp.Minimize(cost * objective), constraints)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(list(PROGRAMS)), st.integers(-13, 8), st.integers(-10, 6))
@example("a semivariance", -12, 0)
@example("a tail mean", -8, 0)
@example("a battery", 0, -8)
@example("denoising", 9, 0)
def test_the_optimum_is_in_proportion_to_the_units(name, length, cost):
    program = posed(PROGRAMS[name], 10.0**length, 10.0**cost)
    found = program.solve(method="pusolve") / 10.0 ** (length + cost)
    assert found == pytest.approx(posed(PROGRAMS[name]).solve(**TIGHT), rel=1e-6)


def test_a_variance_is_not_measured_in_the_units_of_its_weights():
    expected = posed(PEAK).solve(**TIGHT)
    assert posed(PEAK, 1e-4).solve(method="pusolve") / 1e-4 == pytest.approx(expected, rel=1e-6)
    (tiny := posed(PEAK, 1e-12)).solve(method="pusolve", strict=False, time_limit=1)
    assert tiny.status != "optimal" or tiny.value / 1e-12 == pytest.approx(expected, rel=1e-6)


def test_a_one_sided_square_of_tiny_rows_keeps_its_duals():
    plain, tiny = (posed(PROGRAMS["a semivariance"], length) for length in (1.0, 1e-12))
    plain.solve(**TIGHT)
    tiny.solve(method="pusolve")
    for theirs, ours in zip(plain.constraints, tiny.constraints, strict=True):
        assert ours.dual_value == pytest.approx(theirs.dual_value, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("bend", [cp.square, lambda z: cp.huber(z, 0.004)])
@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_the_problem_of_a_one_sided_square_keeps_tiny_rows(bend, suffix, tmp_path):
    def semivariance(bend):
        return invested(lambda w, c: (cp.sum(bend(cp.neg(R @ w))),))

    for length, plain in (1.0, bend), (1e-13, cp.square):  # Tiny rows never reach the linear piece.
        export(from_cvxpy(posed(semivariance(bend), length)), path := tmp_path / f"p.{suffix}")
        found = solve(problem := read_export(path))
        expected = posed(semivariance(plain)).solve(**TIGHT)
        assert found.objective / length**2 == pytest.approx(expected, rel=1e-6)
        assert problem.n_features == 12


@pytest.mark.parametrize("stiffness", [1e6, 1e10, 1e30])
def test_a_linear_term_is_not_lost_beside_a_stiff_square(stiffness):
    w = cp.Variable(3, nonneg=True)
    cp.Problem(cp.Minimize(stiffness * cp.sum_squares(w) - cp.sum(w))).solve(method="pusolve")
    assert 2 * stiffness * w.value == pytest.approx(np.ones(3))


@pytest.mark.parametrize(
    "gap",
    [
        lambda f: cp.mean(np.tile(np.eye(40), (3, 1))[:49] @ f) - cp.mean(f[21:]),
        lambda f: centred @ f,
    ],
)
def test_an_intercept_that_cancels_up_to_rounding_leaves_no_trace(gap):
    w, b = cp.Variable(12), cp.Variable()
    f = 100 * R @ w + b
    objective = cp.sum(cp.logistic(cp.multiply(np.sign(prices[:40] - 0.4), f))) + cp.norm1(w)
    program = cp.Problem(cp.Minimize(objective), [cp.abs(gap(f)) <= 0.01])
    assert from_cvxpy(program).fit_intercept
    assert_same_value(program)


@pytest.mark.parametrize("seed", [840845, 801605, 3001109, 3402699])
def test_unknowns_that_no_dual_touches_or_that_are_dust_spoil_no_proof(seed):
    assert_same_value(Grammar(seed).bare_program())


def test_an_idle_limit_is_left_out_where_there_is_no_minimiser():
    program = Grammar(1301001).bare_program()
    with pytest.warns(match="No point attains"):
        found = program.solve(method="pusolve")
    assert found == pytest.approx(program.solve(solver="CLARABEL"), rel=1e-6)


def test_a_factor_on_the_rows_does_not_hide_that_a_hinge_loses_their_digits():
    w = 1e10 * cp.Variable(12, nonneg=True)
    found = cp.Problem(cp.Minimize(cp.sum_squares(cp.neg(R @ w))), [cp.sum(w) == 1])
    expected = posed(PROGRAMS["a semivariance"]).solve(**TIGHT)
    assert found.solve(method="pusolve") == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("huge", [1e10, 1e13])
def test_one_huge_coefficient_does_not_excuse_a_broken_constraint_on_the_others(huge):
    w, X = cp.Variable(3), 100 * R[:, :2]
    near = cp.sum_squares(X @ w[:2] - X @ [1, 2] - prices[:40])
    small = cp.Problem(cp.Minimize(near), [cp.norm(w[:2]) <= 1])
    A = np.block([[X, np.zeros((40, 1))], [np.zeros((5, 2)), np.ones((5, 1))]])
    objective = cp.Minimize(cp.sum_squares(A @ w - np.r_[X @ [1, 2] + prices[:40], [huge] * 5]))
    found = cp.Problem(objective, small.constraints).solve(method="pusolve")
    assert found == pytest.approx(small.solve(**TIGHT), rel=1e-6)
    program = cp.Problem(objective, [*small.constraints, w[0] + w[1] >= 1.5])
    assert program.solve(method="pusolve") == np.inf


def test_bounds_that_cross_only_by_rounding_meet():
    w = cp.Variable(2)
    program = cp.Problem(cp.Minimize(cp.sum_squares(w)), [0.1 * w <= 0.3, w[0] >= 3])
    assert program.solve(method="pusolve") == pytest.approx(9)
    assert_duals_are_optimal(program)
    program = cp.Problem(program.objective, [0.1 * w <= 0.3, w[0] >= 3 + 1e-13])
    assert program.solve(method="pusolve") == np.inf


@pytest.mark.thinned
@pytest.mark.parametrize(("room", "accuracy"), [(0, 3e-7), (1e-12, 3e-7), (1e-7, 1e-8)])
@pytest.mark.parametrize("root", [1, 2])
def test_a_ball_set_to_an_earlier_optimum_is_proven(room, accuracy, root):
    """On the frontier, the gain above the safest weights' is the root of the risk above theirs.

    Without room, a few roundings of the risk thus move it in the seventh digit.
    """
    w, inverse = cp.Variable(12), np.linalg.inv(R.T @ R)
    a, b, c = inverse.sum(), inverse.sum(axis=0) @ gains, gains @ inverse @ gains
    risk = cp.sum_squares(R @ w) if root == 1 else cp.norm(R @ w)
    limits = [cp.sum(w) == 1, risk <= ((1 + room) / a) ** (1 / root)]
    expected = b / a + np.sqrt((c - b * b / a) * room / a)
    found = cp.Problem(cp.Maximize(gains @ w), limits).solve(method="pusolve")
    assert found == pytest.approx(expected, rel=accuracy, abs=0)
    pull = limits[1].dual_value * risk.grad[w].toarray().ravel()
    assert pull + limits[0].dual_value == pytest.approx(gains, abs=1e-5 * np.abs(pull).max())


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_limit_without_room_leaves_only_the_best_fit(seed):
    """Residuals this small make Huber's loss a sum of squares."""
    rng, w = np.random.default_rng(seed), cp.Variable(8)
    X = rng.normal(size=(60, 8))
    y = X @ rng.normal(size=8) + rng.normal(size=60)
    best, (least,) = np.linalg.lstsq(X, y)[:2]
    program = cp.Problem(cp.Minimize(cp.norm1(w)), [cp.sum(cp.huber(X @ w - y, 9)) <= least])
    assert program.solve(method="pusolve") == pytest.approx(np.abs(best).sum(), rel=1e-7)
