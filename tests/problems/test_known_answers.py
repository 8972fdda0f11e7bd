"""Answers that can be worked out by hand, and those of scikit-learn."""

import numpy as np
import pytest
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import pusolve as ps
from pusolve import Loss, Problem, bounds, l1, l2, mean_loss, mean_score, quadratic
from pusolve.losses.smooth import Exponential

x, y = np.arange(4.0)[:, None], [1, 3, 5, 7]
TOY = 0.5 * mean_loss("squared", x, y)


@pytest.mark.parametrize(
    ("options", "coef", "intercept"),
    [
        ({"lam": 0.5, "penalty": l1()}, 1.6, 1.6),
        ({"lam": 3, "penalty": l1()}, 0, 4),
        ({"lam": 0, "constraints": [bounds(upper=1)]}, 1, 2.5),
    ],
)
def test_the_toy(options, coef, intercept):
    solution = ps.solve(Problem(TOY, **options))
    assert solution.coef[0] == (coef if isinstance(coef, int) else pytest.approx(coef, rel=1e-12))
    assert solution.intercept == pytest.approx(intercept, rel=1e-12)


def test_l1_takes_the_longer_of_two_parallel_columns():
    risk = 0.5 * mean_loss("squared", np.c_[x, 2 * x], y)
    coef = ps.solve(Problem(risk, lam=0.5, penalty=l1())).coef
    assert (coef[0], coef[1]) == (0, pytest.approx(0.9, rel=1e-10))


def test_the_smallest_pu_problem():
    problem = ps.PUProblem([[2]], [[-1], [1]], prior=0.5, lam=1.5, penalty=l1())
    solution = ps.solve(problem)
    assert (solution.coef[0], solution.objective) == pytest.approx((1, 0.5), abs=1e-8)
    assert ps.solve(problem.replace(lam=0.5), strict=False).status == "unbounded"


def test_the_risk_as_printed_is_the_named_problem():
    rng = np.random.default_rng(0)
    P, U = rng.normal(size=(20, 3)) + 1, rng.normal(size=(80, 3))
    for loss in ("double_hinge", "logistic", "squared", "modified_huber"):
        refund = mean_loss(loss, P.copy(), -1)  # Equal rows count as the same rows.
        risk = 0.2 * (mean_loss(loss, P, +1) - refund) + mean_loss(loss, U, -1)
        typed, named = Problem(risk, lam=0.1), ps.PUProblem(P, U, prior=0.2, lam=0.1, loss=loss)
        assert ps.solve(typed).objective == pytest.approx(ps.solve(named).objective, abs=1e-12)


def test_the_multiplier_of_a_bound_is_the_slope_that_it_holds_back():
    for constraint in (bounds(upper=1), bounds(upper=1, matrix=[[1]])):
        solution = ps.solve(Problem(TOY, lam=0, constraints=[constraint]))
        assert solution.multipliers[0] == pytest.approx([1.25], rel=1e-6)  # var(x)·(2 − 1)


@pytest.mark.parametrize("constant", [{"risk": TOY + 1e12}, {"penalty": l2() + 1e12}])
def test_a_constant_does_not_loosen_the_tolerance(constant):
    class Wrong:
        def solve(self, problem, **_):
            return ps.Answer([3.0], 0.0)

    problem = Problem(TOY, lam=1).replace(**constant)
    assert ps.solve(problem).objective == pytest.approx(1e12 + 10 / 9, abs=1e-3)
    assert ps.solve(problem, Wrong(), strict=False).status == "inaccurate"


def test_a_kernel_norm_gives_kernel_ridge():
    rng = np.random.default_rng(0)
    t, targets = rng.uniform(0, 3, 25), rng.normal(size=25)
    K = np.exp(-np.abs(t[:, None] - t))
    risk = 0.5 * mean_loss("squared", K, targets)
    solution = ps.solve(Problem(risk, lam=0.01, penalty=quadratic(K), fit_intercept=False))
    expected = np.linalg.solve(K + 25 * 0.01 * np.eye(25), targets)
    np.testing.assert_allclose(K @ solution.coef, K @ expected, atol=1e-8)


def test_maxent_matches_the_moments_of_the_presences():
    rng = np.random.default_rng(0)
    P, U = rng.normal(size=(30, 3)) + np.array([0.8, 0, 0]), rng.normal(size=(300, 3))
    solution = ps.solve(Problem(mean_loss("poisson", U, 0) - mean_score(P), lam=0.3, penalty=l1()))
    density = np.exp(solution.decision_function(U))
    miss = P.mean(axis=0) - density @ U / 300
    assert density.mean() == pytest.approx(1, abs=1e-6)
    assert np.array_equal(solution.coef == 0, np.abs(miss) < 0.29)
    used = solution.coef != 0
    assert used[0]
    assert miss[used] == pytest.approx(0.3 * np.sign(solution.coef[used]), abs=1e-6)


X, Y = load_diabetes(return_X_y=True, scaled=False)
WEIGHT = np.random.default_rng(0).integers(1, 4, len(Y))
TIGHT = {"tol": 1e-12, "max_iter": 10**6}
PEERS = {
    "lasso": (linear_model.Lasso(8, **TIGHT), 0.5, "squared", 8 * l1(), []),
    "elastic net": (
        linear_model.ElasticNet(8, l1_ratio=0.75, **TIGHT),
        *(0.5, "squared", 6 * l1() + 2 * l2(), []),
    ),
    "positive lasso": (
        linear_model.Lasso(8, positive=True, **TIGHT),
        *(0.5, "squared", 8 * l1(), [bounds(lower=0)]),
    ),
    "quantile": (
        linear_model.QuantileRegressor(quantile=0.8, alpha=0.1),
        *(1, Loss.quantile(0.8), 0.1 * l1(), []),
    ),
    "poisson": (
        linear_model.PoissonRegressor(alpha=2, solver="newton-cholesky", tol=1e-12),
        *(1, "poisson", 2 * l2(), []),
    ),
}


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", PEERS)
def test_scikit_learn_agrees(name, store):
    peer, factor, loss, penalty, constraints = PEERS[name]
    risk = factor * mean_loss(loss, store(X), Y, sample_weight=WEIGHT)
    solution = ps.solve(Problem(risk, lam=1, penalty=penalty, constraints=constraints), tol=1e-12)
    peer.fit(X, Y, sample_weight=WEIGHT)
    np.testing.assert_allclose(solution.coef, peer.coef_, rtol=1e-5, atol=1e-9)
    assert solution.intercept == pytest.approx(peer.intercept_, rel=1e-5)
    assert np.array_equal(solution.coef == 0, peer.coef_ == 0)


@pytest.mark.parametrize("gamma", [0.1, 1, 10])
def test_a_gaussian_kernel_of_any_rank_gives_the_support_vector_machine(gamma):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(150, 2))
    signs = np.sign(np.hypot(*points.T) - 1.1 + rng.normal(size=150) / 4)
    K = rbf_kernel(points, gamma=gamma)
    solution = ps.solve(Problem(mean_loss("hinge", K, signs), lam=0.01, penalty=quadratic(K)))
    peer = SVC(C=1 / 1.5, kernel="precomputed", tol=1e-9).fit(K, signs)
    np.testing.assert_allclose(solution.decision_function(K), peer.decision_function(K), atol=1e-3)


@pytest.mark.parametrize("shape", [(2, 4), (3, 5), (30, 100)])
def test_basis_pursuit_is_the_linear_programs(shape):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=shape), np.arange(1.0, shape[0] + 1)
    solution = ps.solve(Problem(l1(), lam=0, constraints=[bounds(b, b, matrix=A)]))
    peer = linprog(np.ones(2 * shape[1]), A_eq=np.c_[A, -A], b_eq=b)
    assert solution.objective == pytest.approx(peer.fun, rel=1e-8)
    assert np.count_nonzero(solution.coef) == shape[0]


@pytest.mark.parametrize(
    "options",
    [
        {"lam": 0.1, "penalty": ps.lq(50)},
        {"lam": 1, "constraints": [bounds(1e6, matrix=np.ones((1, 4)))]},
        {"lam": 1e12, "penalty": l1(matrix=np.diff(np.eye(4), axis=0))},
    ],
)
def test_terms_of_very_different_sizes(options):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, 4))
    problem = Problem(mean_loss("squared", rows, rows[:, 0] + rng.normal(size=50)), **options)
    assert ps.verify(problem, ps.solve(problem)).ok


@pytest.mark.parametrize("size", [1e5, 1e7, 1e9])
def test_a_poisson_fit_of_large_counts_gives_each_level_its_mean(size):
    rng, level = np.random.default_rng(0), np.arange(600) % 4
    counts = rng.poisson(size * (1 + level))
    found = ps.solve(Problem(mean_loss("poisson", np.eye(4)[level, 1:], counts), lam=0))
    means = np.bincount(level, counts) / 150
    assert found.coef == pytest.approx(np.log(means[1:] / means[0]), rel=1e-12)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(-400, 60), st.floats(-17, 1), st.sampled_from([-1, 1]), st.sampled_from([1, 0.3]))
def test_an_exponentials_slack_is_no_less_than_in_ball_arithmetic(z, power, side, rate):
    shape, z = Exponential(rate), np.array([z])
    (v,), (slack,), _ = shape.dual(z, shape.slope(z) * np.exp(side * 10**power))
    with ctx.workprec(300):
        scaled = arb(rate) * arb(z[0])
        exact = (scaled.exp() - v + v * (arb(v).log() - scaled)) / rate
        assert exact < arb(slack) + shape.error


@pytest.mark.parametrize("seed", [0, 1, 17])
@pytest.mark.parametrize(("n", "factors", "k"), [(8000, 3, 2), (2000, 6, 3)])
def test_least_squares_on_every_dummy_is_the_fit_of_least_norm(n, factors, k, seed):
    rng, d = np.random.default_rng(seed), factors * k
    X = np.hstack([np.eye(k)[rng.choice(k, n, p=rng.dirichlet([2] * k))] for _ in range(factors)])
    y = X @ rng.normal(size=d) + rng.normal(size=n)
    found = ps.solve(problem := Problem(mean_loss("squared", X, y), lam=0))
    expected = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-9) @ y
    assert found.coef == pytest.approx(expected, abs=1e-10)
    smoothed = ps.solve(problem.replace(lam=0.1, penalty=l2(matrix=np.diff(np.eye(d), axis=0))))
    assert not (found.assumptions or smoothed.assumptions)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_log_link_on_every_dummy_does_not_drift_along_their_dependence(loss):
    rng = np.random.default_rng(2)
    X = np.hstack([np.eye(2)[rng.choice(2, 20_000, p=rng.dirichlet([4, 4]))] for _ in range(4)])
    y = np.exp(X @ rng.normal(size=8) / 2 + rng.normal(size=20_000))
    found, coded = (ps.solve(Problem(mean_loss(loss, A, y), lam=0)) for A in (X, X[:, 1::2]))
    assert found.coef[1::2] - found.coef[::2] == pytest.approx(coded.coef, abs=1e-11)
    assert np.abs(found.coef).max() < 2
