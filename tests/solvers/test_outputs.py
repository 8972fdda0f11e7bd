"""Several targets, several classes and the GLM families, against programs written by hand."""

import pickle
from fractions import Fraction

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.linear_model import GammaRegressor, LogisticRegression, Ridge, TweedieRegressor

from pusolve import (
    InputError,
    Loss,
    Problem,
    ball,
    bounds,
    cross_validate,
    group_lasso,
    l1,
    l2,
    mean_loss,
    solve,
    solve_path,
)
from pusolve.solvers.native import compiled
from pusolve.solvers.outputs import open_driver

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 6)) + 0.5 * RNG.standard_normal((120, 1))
F = X[:, :3] @ RNG.standard_normal((3, 4)) / 2
CODES = (F + RNG.gumbel(size=F.shape)).argmax(axis=1)
NAMES = np.array(list("abcd"))[CODES]
Y = F + RNG.standard_normal(F.shape) + np.arange(4)
WEIGHTS = RNG.integers(0, 4, 120).astype(float)
STORES = [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (70, -1))]
FAMILIES = {
    "binomial": (
        RNG.binomial(3, special.expit(F[:, 0])) / 3,
        lambda f, y: cp.logistic(f) - cp.multiply(y, f),
    ),
    "gamma": (RNG.gamma(2, np.exp(F[:, 0])), lambda f, y: cp.multiply(y, cp.exp(-f)) + f),
    Loss.tweedie(1.3): (
        RNG.gamma(2, np.exp(F[:, 0])) * (RNG.random(120) < 0.6),
        lambda f, y: cp.exp(0.7 * f) / 0.7 + cp.multiply(y, cp.exp(-0.3 * f)) / 0.3,
    ),
}
D = np.diff(np.eye(6), axis=0)
TERMS = {
    "l2": ({"penalty": l2()}, lambda W: (cp.sum_squares(W) / 2, [])),
    "l1": ({"penalty": l1()}, lambda W: (cp.sum(cp.abs(W)), [])),
    "tied": ({"penalty": group_lasso()}, lambda W: (cp.sum(cp.norm(W, axis=0)), [])),
    "groups": (
        {"penalty": group_lasso([0, 0, 1, 1, 2, 2]) + l1(matrix=D)},
        lambda W: (
            2**0.5 * sum(cp.norm(W[:, k : k + 2], "fro") for k in (0, 2, 4))
            + cp.sum(cp.abs(W @ D.T)),
            [],
        ),
    ),
    "limits": (
        {"penalty": l2(), "constraints": [ball(0.3), bounds(lower=-0.1)]},
        lambda W: (cp.sum_squares(W) / 2, [cp.norm(W, axis=1) <= 0.3, W >= -0.1]),
    ),
}


def by_hand(rows, terms, K, offset=0.0):
    W, b = cp.Variable((K, 6)), cp.Variable((1, K))
    penalty, limits = TERMS[terms][1](W)
    risk = WEIGHTS @ rows(X @ W.T + np.ones((120, 1)) @ b + offset) / WEIGHTS.sum()
    return cp.Problem(cp.Minimize(risk + 0.03 * penalty), limits).solve("CLARABEL")


def check(risk, terms, expected):
    problem = Problem(risk, lam=0.03, **TERMS[terms][0])
    found = solve(problem)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected, rel=1e-6)
    assert problem.objective(found.coef, found.intercept) == pytest.approx(expected, rel=1e-6)
    if terms == "l2":
        slopes = (WEIGHTS * np.asarray(found.dual).T) @ X / WEIGHTS.sum()
        assert slopes == pytest.approx(-0.03 * found.coef, abs=1e-6)
    return found


@pytest.mark.thinned
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("terms", TERMS)
def test_classes_agree_with_cvxpy(terms, store):
    offset = np.cos(np.arange(480)).reshape(120, 4) / 3
    risk = mean_loss("multinomial", store(X), NAMES, sample_weight=WEIGHTS, offset=offset)
    rows = lambda f: cp.log_sum_exp(f, axis=1) - f[np.arange(120), CODES]  # noqa: E731
    found = check(risk, terms, by_hand(rows, terms, 4, offset))
    assert found.coef.shape == (4, 6)
    assert found.intercept.sum() == pytest.approx(0, abs=1e-14)


@pytest.mark.thinned
@pytest.mark.parametrize(
    ("loss", "store"), [*zip(["squared"] * 3, STORES, strict=True), ("absolute", np.asarray)]
)
@pytest.mark.parametrize("terms", TERMS)
def test_targets_agree_with_cvxpy(terms, loss, store):
    each = cp.square if loss == "squared" else cp.abs
    expected = by_hand(lambda f: cp.sum(each(Y - f), axis=1), terms, 4, Y[:, :1] / 5)
    check(mean_loss(loss, store(X), Y, sample_weight=WEIGHTS, offset=Y[:, 0] / 5), terms, expected)


@pytest.mark.thinned
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("terms", ["l2", "l1", "groups"])
@pytest.mark.parametrize("loss", FAMILIES, ids=["binomial", "gamma", "tweedie"])
def test_a_family_agrees_with_cvxpy(loss, terms, store):
    y, rows = FAMILIES[loss]
    risk = mean_loss(loss, store(X), y, sample_weight=WEIGHTS, offset=F[:, 1])
    check(risk, terms, by_hand(lambda f: rows(f[:, 0], y), terms, 1, F[:, 1:2]))


@pytest.mark.parametrize("store", STORES[:2])
@pytest.mark.parametrize(("n", "noise"), [(20, 1.0), (200, 1e-4)])
def test_wide_and_nearly_exact_targets_are_proven_together_from_the_rows(n, noise, store):
    rng, lam = np.random.default_rng(1), 0.1 * noise**2
    X, weights = rng.standard_normal((n, 50)), rng.integers(0, 3, n).astype(float)
    offsets = rng.standard_normal((n, 3))
    Y = X @ rng.standard_normal((50, 3)) + noise * rng.standard_normal((n, 3)) + 5
    risk = mean_loss("squared", store(X), Y + offsets, sample_weight=weights, offset=offsets)
    found = solve(Problem(risk, lam=lam))
    peer = Ridge(lam * weights.sum() / 2).fit(X, Y, sample_weight=weights)
    assert "one batch" in found.notes[0]
    np.testing.assert_allclose(found.coef, peer.coef_, atol=1e-10)
    value = np.average((peer.predict(X) - Y) ** 2, axis=0, weights=weights).sum()
    value += lam * np.sum(peer.coef_**2) / 2
    assert found.lower_bound <= value <= found.objective * (1 + 1e-9)


def test_peers_find_the_same_models():
    tight, (_, gamma, tweedie) = {"tol": 1e-12, "max_iter": 1000}, FAMILIES
    for loss, y, lam, peer in (
        ("multinomial", NAMES, 1 / 120, LogisticRegression(**tight)),
        ("squared", Y, 2 / 120, Ridge()),
        (gamma, FAMILIES[gamma][0], 1, GammaRegressor(**tight)),
        (tweedie, FAMILIES[tweedie][0], 1, TweedieRegressor(power=1.3, **tight)),
    ):
        found, peer = solve(Problem(mean_loss(loss, X, y), lam=lam)), peer.fit(X, y)
        assert found.coef == pytest.approx(peer.coef_, abs=1e-6)
        assert found.decision_function(X) == pytest.approx(
            X @ peer.coef_.T + peer.intercept_, abs=1e-5
        )


@pytest.mark.thinned
@pytest.mark.parametrize("penalty", [l1(), l2(), group_lasso()], ids=str)
@pytest.mark.parametrize(
    ("loss", "y"), [("multinomial", NAMES), ("squared", Y), ("binomial", special.expit(Y))]
)
def test_paths_and_folds_are_those_of_single_solves(loss, y, penalty):
    problem, folds = Problem(mean_loss(loss, X, y), lam=1, penalty=penalty), np.arange(120) % 2
    lams = solve_path(problem).lams[[0, 30, 60]]
    cv = cross_validate(problem, lams, folds=folds)
    assert cv.path.coefs.shape == (3, 4, 6)
    assert cv.path.coefs[0].any() == (str(penalty) == "l2()")
    trained = solve(Problem(mean_loss(loss, X[1::2], y[1::2]), lam=lams[1], penalty=penalty))
    held_out = Problem(mean_loss(loss, X[::2], y[::2]), lam=0)
    assert cv.losses[0, 1] == pytest.approx(held_out.objective(trained.coef, trained.intercept))
    again = solve(pickle.loads(pickle.dumps(problem)).replace(lam=lams[2]), start=trained)
    assert cv.path[2].objective == pytest.approx(again.objective, rel=1e-8)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**31), st.integers(2, 5))
def test_a_planted_multinomial_optimum_is_found(seed, K):
    rng = np.random.default_rng(seed)
    W, b, rows = rng.standard_normal((K, 3)), rng.standard_normal(K), rng.standard_normal((20, 3))
    shares = special.softmax(rows @ W.T + b, axis=1).ravel()
    risk = mean_loss(
        "multinomial", rows.repeat(K, 0), np.tile(np.arange(K), 20), sample_weight=shares
    )
    problem = Problem(risk, lam=0)
    found = solve(problem)
    assert found.lower_bound <= problem.objective(W, b) <= found.objective + 1e-12
    assert found.coef - found.coef[0] == pytest.approx(W - W[0], abs=1e-5)
    assert np.abs(np.append(*problem.gradient(W, b))).max() < 1e-12


@pytest.mark.parametrize("loss", ["multinomial", "binomial"])
def test_classes_that_separate_have_no_minimiser(loss):
    y = F[:, :3].argmax(axis=1) if loss == "multinomial" else 1.0 * (F[:, 0] > 0)
    assert solve(Problem(mean_loss(loss, X, y), lam=0), strict=False).status == "unattained"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: mean_loss("binomial", X, np.full(120, 2.0)), "shares from 0 to 1"),
        (lambda: mean_loss("gamma", X, np.zeros(120)), "above zero"),
        (lambda: mean_loss("poisson", X, Y), "counts must be zero or more"),
        (lambda: Loss.tweedie(2), "between 1 and 2"),
        (lambda: mean_loss("multinomial", X, Y[:, 0]), "120 distinct labels"),
        (lambda: mean_loss("multinomial", X, [None, "a"] * 60), "missing label"),
        (
            lambda: Problem(mean_loss("squared", X, Y) + mean_loss("squared", X, 0), lam=1),
            "outputs",
        ),
        (
            lambda: cross_validate(Problem(mean_loss("multinomial", X, NAMES), lam=1), folds=CODES),
            "'a'",
        ),
    ],
)
def test_bad_labels_are_named(build, words):
    with pytest.raises(InputError, match=words):
        build()


@pytest.mark.parametrize("lam", [3e-3, 2e-4])
def test_classes_on_many_rare_columns_are_fitted_as_they_are_when_dense(lam):
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=(900, 2)) + np.array([0, 60])
    X = sparse.csr_array((np.ones(1800), codes.ravel(), 2 * np.arange(901)))
    y = (X @ rng.normal(size=(120, 3)) + rng.gumbel(size=(900, 3))).argmax(axis=1)
    thin, full = (
        solve(Problem(mean_loss("multinomial", each, y), lam=lam, penalty=l1()), "path_newton")
        for each in (X, X.toarray())
    )
    assert thin.status == "optimal"
    assert thin.objective == pytest.approx(full.objective, rel=1e-8)


@pytest.mark.parametrize(
    ("solver", "penalty"), [("multipliers", l2()), ("path_newton", group_lasso())]
)
def test_columns_far_from_zero_cost_classes_few_more_passes(solver, penalty):
    rng = np.random.default_rng(0)
    Z, means = rng.normal(size=(150, 30)), 200 * rng.normal(size=30)
    y = (Z[:, :3] + rng.gumbel(size=(150, 3))).argmax(axis=1)
    near, far = (
        solve(Problem(mean_loss("multinomial", each, y), lam=0.03, penalty=penalty), solver)
        for each in (Z, Z + means)
    )
    assert far.coef == pytest.approx(near.coef, abs=1e-4)
    assert far.passes <= 4 * near.passes


def test_many_classes_stay_with_their_batch_once_the_sweeps_are_compiled():
    compiled.kernels()  # They take no classes, so nothing may be left to them.
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(700, 50))
    y = (Z[:, :12] + 3 * rng.gumbel(size=(700, 12))).argmax(axis=1)
    found = solve(Problem(mean_loss("multinomial", Z, y), lam=1e-3, penalty=l1()))
    assert np.count_nonzero(found.coef) > 450
    assert found.solver == "path_newton"


def test_classes_on_standardised_dummies_have_the_entropy_of_each_level():
    rng = np.random.default_rng(0)
    for _ in range(6):
        level = rng.choice(4, 3000, p=rng.dirichlet([9] * 4))
        X, y = np.eye(4)[level], np.digitize(level / 2 + rng.normal(size=3000), [0.3, 1.2])
        risk = mean_loss("multinomial", (X - X.mean(axis=0)) / X.std(axis=0), y)
        table = X.T @ np.eye(3)[y]
        entropy = -np.sum(table * np.log(table / table.sum(axis=1, keepdims=True))) / 3000
        assert solve(Problem(risk, lam=0)).objective == pytest.approx(entropy, rel=1e-8)


def dated(origin, unit):
    """Four classes, and their columns with the first as a count from some origin and without."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(400, 4))
    labels = (Z @ rng.normal(size=(4, 4)) + rng.gumbel(size=(400, 4))).argmax(axis=1)
    Z[:, 0] = unit * np.round(100 * Z[:, 0])
    return Z + origin * np.eye(4)[0], Z, labels


@pytest.mark.thinned
@pytest.mark.parametrize(("origin", "unit"), [(20240000, 1), (1.7e9, 30), (1.7e12, 1e7), (0, 1e10)])
@pytest.mark.parametrize(("q", "penalty"), [(2, l2()), (1, l1())])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_softmax_on_raw_dates_is_that_on_their_differences(origin, unit, q, penalty, store):
    X, Z, labels = dated(origin, unit)
    far, near = (
        Problem(mean_loss("multinomial", store(each), labels), lam=1e-3, penalty=penalty)
        for each in (X, Z)
    )
    found, expected = solve(far), solve(near)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=1e-9)
    # The model as it is returned, scored in exact arithmetic.
    exact = np.vectorize(Fraction, otypes=[object])
    scores = exact(X) @ exact(found.coef.T) + exact(found.intercept)
    own = (scores - scores[np.arange(400), labels, None]).astype(float)
    size = np.sum(np.abs(found.coef) ** q) / q
    value = np.logaddexp.reduce(own, axis=1).mean() + 1e-3 * size
    assert found.lower_bound <= value <= found.lower_bound + found.gap <= value + 1e-8
    assert solve(far, start=found).objective == pytest.approx(found.objective, rel=1e-9)


def test_a_softmax_path_on_raw_dates_has_the_intercepts_of_those():
    X, Z, labels = dated(20240000, 1)
    far, near = (
        solve_path(Problem(mean_loss("multinomial", each, labels), lam=1), [1, 0.1, 0.01])
        for each in (X, Z)
    )
    assert far.coefs == pytest.approx(near.coefs, abs=1e-6)
    scores = far.intercepts + far.coefs @ X[0], near.intercepts + near.coefs @ Z[0]
    assert np.ptp(scores[0] - scores[1], axis=1).max() < 1e-5


def test_intercepts_too_large_for_floats_to_hold_the_softmax_are_not_called_optimal():
    X, _, labels = dated(2.0**52, 1)
    problem = Problem(mean_loss("multinomial", X, labels), lam=1e-3)
    assert solve(problem, strict=False, time_limit=1).status == "inaccurate"


def test_a_member_without_an_answer_does_not_hide_the_large_intercepts_of_another():
    X, _, labels = dated(20240000, 1)
    problem = Problem(mean_loss("multinomial", X, labels), lam=1)
    driver = open_driver(problem, "auto", 1e-8, None, None)
    assert driver._uncentred(np.array([[np.nan] * 4, [1e6] * 4])) is None
    assert driver._uncentred(np.array([[np.nan] * 4, [1e12] * 4])) is not None
