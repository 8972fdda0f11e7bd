"""Large sparse programs whose variables are not identified, as fixed effects and trends are not."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from pusolve import from_cvxpy, solve
from tests.programs.reading.oracle import assert_same_value
from tests.thinning import only

N = 5400  # More unknowns than a dense proof takes.
rng = np.random.default_rng(0)
SERIES = np.cumsum(rng.normal(size=N)) / 20 + rng.normal(size=N)
DUMMIES = np.c_[np.eye(4)[rng.integers(4, size=N)], np.eye(3)[rng.integers(3, size=N)]]
UNIT, PERIOD = np.divmod(np.arange(3 * N), 3)
OUTCOME, COVARIATE = rng.normal(size=(2, 3 * N))


def trend_beside_dummies(x):
    fit = cp.sum_squares(x + DUMMIES @ cp.Variable(7) - SERIES)
    return fit + 50 * cp.norm1(cp.diff(x, 2))


def trend_beside_a_line(x):
    fit = cp.sum_squares(x + cp.Variable() + cp.Variable() * np.arange(N) / N - SERIES)
    return fit + 50 * cp.sum_squares(cp.diff(x, 2))


def trend_and_season(x):
    season = cp.Variable(N)
    rough = 50 * cp.sum_squares(cp.diff(x, 2)) + cp.sum_squares(season[4:] - season[:-4])
    return cp.sum_squares(x + season - SERIES) + rough


def fixed_effects(x):
    return cp.sum(cp.huber(x[UNIT] + cp.Variable(3)[PERIOD] + cp.Variable() * COVARIATE - OUTCOME))


def unwrapping(x):
    U = cp.reshape(x, (60, 90), order="C")
    slopes = (cp.vec(cp.diff(U, axis=axis), order="C") for axis in (0, 1))
    return sum(cp.norm1(each - OUTCOME[: each.size]) for each in slopes)


@pytest.mark.thinned
@pytest.mark.parametrize("is_centred", [False, True])
@pytest.mark.parametrize(
    "cost", [trend_beside_dummies, trend_beside_a_line, trend_and_season, fixed_effects, unwrapping]
)
def test_the_optimum_is_proven_with_or_without_a_sum_of_zero(cost, is_centred):
    x = cp.Variable(N)
    assert_same_value(cp.Problem(cp.Minimize(cost(x)), [cp.sum(x) == 0] * is_centred))


def test_the_room_of_a_long_equality_does_not_drown_that_of_the_other_rows():
    x = cp.Variable(N)
    program = cp.Problem(cp.Minimize(unwrapping(x)), [cp.sum(x) == 0])
    assert solve(from_cvxpy(program)).solver == "cvxpy:clarabel"  # The first answer is proven.


@pytest.mark.parametrize("size", only([1e-5, 1e-8, 1e-11], 1e-5, 1e-11))
def test_a_column_that_only_nearly_depends_on_the_effects_is_not_left_out(size):
    """Its faint part fits the outcome exactly."""
    faint = 1.0 * (PERIOD == 0) + size * np.sign(OUTCOME)
    rows = slice(1500)
    f = cp.Variable(500)[UNIT[rows]] + cp.Variable(3)[PERIOD[rows]] + cp.Variable() * faint[rows]
    program = cp.Problem(cp.Minimize(cp.sum_squares(f - np.sign(OUTCOME[rows]))))
    found = solve(from_cvxpy(program), strict=False)
    assert found.lower_bound <= 1e-4  # The model with the coefficient 1/size costs about zero.


def test_a_limit_on_hinges_is_proven_beside_columns_that_add_up():
    X = np.random.default_rng(1).normal(size=(3000, 30))
    X[:, 1], X[:, 4], w, b = X[:, 0], X[:, 2] + X[:, 3], cp.Variable(30), cp.Variable()
    y = X[:, 5] + OUTCOME[:3000] > 0
    missed, false = (cp.mean(cp.pos(1 - s * (X[y == (s > 0)] @ w + b))) for s in (1, -1))
    assert_same_value(cp.Problem(cp.Minimize(missed), [false <= 0.2]))


def test_moments_that_contradict_each_other_stop_the_interior_point_early():
    w = cp.Variable(600, nonneg=True)
    limits = [cp.sum(w) == 1, cp.abs(DUMMIES[:600].T @ w - 0.1) <= 0.01]
    program = cp.Problem(cp.Minimize(cp.sum_squares(w)), limits)
    assert program.solve(method="pusolve", solver="interior_point") == np.inf
    assert program.solver_stats.extra_stats.passes < 200


@pytest.mark.parametrize("seed", only(range(3), 1))
def test_an_ordinal_machine_under_l1_on_nested_dummies(seed):
    rng, n = np.random.default_rng(seed), 3000
    H = np.eye(6)[rng.choice(6, n, p=rng.dirichlet([3] * 6))]
    X = np.c_[H, H[:, :3].sum(axis=1), rng.normal(size=n), rng.integers(2, size=(n, 2))]
    y = X @ (rng.normal(size=10) / X.std(axis=0) / 2) + rng.normal(size=n)
    grade = np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)
    w, cuts, total = cp.Variable(10), cp.Variable(3), 0
    for k in range(3):
        total += cp.sum(cp.pos(1 + X[grade == k] @ w - cuts[k]))
        total += cp.sum(cp.pos(1 - X[grade == k + 1] @ w + cuts[k]))
    assert_same_value(cp.Problem(cp.Minimize(cp.norm1(w) + 0.1 * total), [cp.diff(cuts) >= 0]))


FITS = {
    "squares": lambda f, y: cp.sum_squares(f - y),
    "absolute": lambda f, y: cp.norm1(f - y),
    "logistic": lambda f, y: cp.sum(cp.logistic(-cp.multiply(np.sign(y - 3), f))),
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("seed", range(4))
def test_centred_dummies_without_an_intercept_fit_as_if_one_of_each_were_left_out(name, seed):
    rng = np.random.default_rng(seed)
    X = np.hstack([np.eye(k)[rng.integers(k, size=300)] for k in (2, 3, 5)])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y, weight = X @ rng.normal(size=10) + 7 + rng.normal(size=300), cp.Variable(10)
    kept = np.delete(X, [0, 2, 5], axis=1)
    expected = cp.Problem(cp.Minimize(FITS[name](kept @ cp.Variable(7), y))).solve("CLARABEL")
    program = cp.Problem(cp.Minimize(FITS[name](X @ weight, y)))
    assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-7)
    assert np.abs(weight.value).max() < 1e3


def test_last_digits_that_fit_the_target_are_no_rounding_even_beside_a_constant():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(1, 2, 400), rng.choice([0.0, 1.0], 400)
    X = np.c_[x, x + y * np.spacing(x)]
    program = cp.Problem(cp.Minimize(cp.sum_squares(X @ cp.Variable(2) - y)))
    assert solve(from_cvxpy(program), strict=False).status != "optimal"


def network(n):
    """Return a connected graph's incidence matrix, its weights, and supplies that sum to zero."""
    rng = np.random.default_rng(n)
    tails = np.r_[: n - 1, rng.integers(n, size=2 * n)]
    heads = np.r_[1:n, (tails[n - 1 :] + rng.integers(1, n, 2 * n)) % n]
    E = np.eye(n)[tails] - np.eye(n)[heads]
    return sparse.csr_array(E), rng.uniform(0.1, 1, len(E)), np.subtract(*rng.dirichlet([1] * n, 2))


@pytest.mark.parametrize("n", [60, 80, 300])
def test_supplies_that_balance_only_up_to_rounding_have_potentials(n):
    (E, weights, supplies), u = network(n), cp.Variable(n)
    laplacian = ((E.T * weights) @ E).toarray()
    expected = -supplies[1:] @ np.linalg.solve(laplacian[1:, 1:], supplies[1:]) / 2
    energy = weights @ cp.square(E @ u) / 2
    program = cp.Problem(cp.Minimize(energy - supplies @ u))
    assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-9)
    assert program.solver_stats.extra_stats.assumptions == ("rank",)


def test_supplies_that_do_not_balance_have_none():
    (E, weights, supplies), u = network(60), cp.Variable(60)
    energy = weights @ cp.square(E @ u)
    plain, slight = (cp.Problem(cp.Minimize(energy - (supplies + e) @ u)) for e in (1e-9, 1e-14))
    assert plain.solve(method="pusolve") == -np.inf
    assert solve(from_cvxpy(slight), strict=False).status in ("inaccurate", "unbounded")


def test_ratings_on_a_random_graph_are_not_left_to_sparse_factors_that_fill_in():
    (E, weights, _), u = network(400), cp.Variable(400)
    program = cp.Problem(cp.Minimize(cp.sum(cp.logistic(E @ u)) - weights @ (E @ u)))
    assert_same_value(program)
    assert program.solver_stats.extra_stats.solver == "newton_cg"


def test_a_long_mean_that_is_subtracted_leaves_a_dependence():
    y, u = np.random.default_rng(0).normal(size=150), cp.Variable(150)
    program = cp.Problem(cp.Minimize(cp.sum_squares(u - y - cp.mean(u - y)) + cp.tv(u)))
    expected = cp.Problem(cp.Minimize(cp.sum_squares(u - y) + cp.tv(u))).solve(solver="CLARABEL")
    assert program.solve(method="pusolve") == pytest.approx(expected, rel=1e-7)
