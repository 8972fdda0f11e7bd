"""Paths beside columns that have no penalty, and inside bounds that do not bind."""

import numpy as np
import pytest
from scipy.linalg import orth
from sklearn.linear_model import Ridge, lasso_path

from pusolve import (
    Problem,
    bounds,
    cross_validate,
    group_lasso,
    l1,
    l2,
    mean_loss,
    solve,
    solve_path,
)
from tests.solvers.test_path import BATCH, sample

LAMS = [10, 0.1, 1e-3]


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(("n", "d"), [(300, 20), (60, 300)])
def test_a_box_that_is_never_reached_changes_nothing_under_l1(loss, n, d):
    X, y = sample(n, d, loss)
    free = Problem(mean_loss(loss, X * 10.0 ** (np.arange(d) % 9 - 2), y), lam=1, penalty=l1())
    boxed, expected = free.replace(constraints=[bounds(-1e4, 1e4)]), solve_path(free)
    path = solve_path(boxed)
    assert all(each.notes == BATCH for each in path)
    assert path.objectives == pytest.approx(expected.objectives, rel=1e-8)
    last = solve(boxed.replace(lam=path.lams[-1]))
    assert last.objective == pytest.approx(expected.objectives[-1], rel=1e-8)


COVARIATES = {
    "age and sex": lambda age, level: np.c_[age, level % 2],
    "every dummy": lambda age, level: np.eye(4)[level],
    "a constant and an empty column": lambda age, level: np.c_[age, 0 * age + 1, 0 * age],
}


@pytest.mark.thinned
@pytest.mark.parametrize("kind", COVARIATES)
@pytest.mark.parametrize(("n", "d"), [(300, 20), (80, 300)])
def test_a_lasso_path_beside_free_covariates_is_that_of_their_residuals(kind, n, d):
    (X, y), rng = sample(n, d, "squared"), np.random.default_rng(1)
    Z = COVARIATES[kind](rng.normal(55, 10, n), rng.integers(4, size=n))
    y, weights = y + Z[:, 0] / Z[:, 0].std(), np.r_[np.zeros(Z.shape[1]), np.ones(d)]
    problem = Problem(mean_loss("squared", np.c_[Z, X], y), lam=1, penalty=l1(weights))
    path = solve_path(problem)
    assert np.mean([each.notes == BATCH for each in path]) > 0.95
    assert not any(each.assumptions for each in path)
    basis = orth(np.c_[Z, np.ones(n)])
    X, y = X - basis @ (basis.T @ X), y - basis @ (basis.T @ y)
    _, coefs, _ = lasso_path(X, y, alphas=path.lams / 2, tol=1e-12, max_iter=10**5)
    expected = np.mean((X @ coefs - y[:, None]) ** 2, axis=0) + path.lams * np.abs(coefs).sum(0)
    assert path.objectives == pytest.approx(expected, rel=1e-8)
    assert problem.replace(lam=path.lams[-1]).objective(path[-1].coef, path[-1].intercept) == (
        pytest.approx(expected[-1], rel=1e-8)
    )


def test_free_columns_that_depend_only_on_some_rows_all_get_a_coefficient():
    """At zero the first rows lie on the hinge's flat side, and only they tell two columns apart."""
    X, y = sample(200, 8, "squared_hinge")
    X[20:, 1], offset = X[20:, 0], 1.01 * y * (np.arange(200) < 20)
    risk = mean_loss("squared_hinge", X, y, offset=offset)
    problem = Problem(risk, lam=1, penalty=l1(np.arange(8.0).clip(1, 2) - 1))
    for lam, found in zip((path := solve_path(problem)).lams[::33], path[::33], strict=True):
        expected = solve(problem.replace(lam=lam), "cvxpy:clarabel")
        assert found.objective == pytest.approx(expected.objective, rel=2e-8)


@pytest.mark.parametrize("kind", COVARIATES)
def test_a_wide_ridge_beside_free_covariates_is_that_of_their_residuals(kind):
    (X, y), rng = sample(60, 200, "squared"), np.random.default_rng(1)
    Z, weights = COVARIATES[kind](rng.normal(55, 10, 60), rng.integers(4, size=60)), rng.random(200)
    penalty = l2(np.r_[np.zeros(Z.shape[1]), weights])
    path = solve_path(Problem(mean_loss("squared", np.c_[Z, X], y), lam=1, penalty=penalty), LAMS)
    assert not any("QR" in note for each in path for note in each.notes)
    basis = orth(np.c_[Z, np.ones(60)])
    X, y = (X - basis @ (basis.T @ X)) / np.sqrt(weights), y - basis @ (basis.T @ y)
    for lam, coef in zip(LAMS, path.coefs, strict=True):
        expected = Ridge(30 * lam, fit_intercept=False).fit(X, y).coef_ / np.sqrt(weights)
        assert coef[-200:] == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_an_empty_column_with_a_bound_and_no_penalty_gets_no_coefficient():
    X, y = sample(100, 6, "logistic")
    risk = mean_loss("logistic", X * [1, 1, 1, 1, 1, 0], y)
    path = solve_path(Problem(risk, lam=1, penalty=l1([1, 0, 1, 1, 1, 0]), constraints=[bounds(0)]))
    assert not path.coefs[:, -1].any()


@pytest.mark.parametrize(("n", "d", "penalty"), [(200, 10, l1), (30, 300, group_lasso)])
def test_classes_beside_free_covariates_stay_one_batch(n, d, penalty):
    X, y = sample(n, d, "squared")
    X, classes, weights = X[:, ::-1], np.digitize(y, [-0.5, 1]), np.arange(n) % 7
    risk = mean_loss("multinomial", X, classes, sample_weight=weights)
    problem = Problem(risk, lam=1, penalty=penalty(weights=1.0 * (np.arange(d) > 0)))
    path = solve_path(problem, problem.lam_max() * np.geomspace(0.9, 0.05, 20))
    assert all(each.notes == BATCH for each in path)
    expected = solve(problem.replace(lam=path.lams[-1]), "cvxpy:clarabel")
    assert path.objectives[-1] == pytest.approx(expected.objective, rel=2e-8)


def test_folds_share_a_ridge_path_beside_every_dummy():
    X, y = sample(300, 6, "logistic")
    X, lams = np.c_[np.eye(3)[np.arange(300) % 3], X], np.geomspace(1e3, 1e-3, 8)
    full, coded = (
        cross_validate(Problem(mean_loss("logistic", A, y), lam=1, penalty=l2(v)), lams, folds=3)
        for A, v in ((X, np.r_[0, 0, 0, np.ones(6)]), (X[:, 1:], np.r_[0, 0, np.ones(6)]))
    )
    assert full.losses == pytest.approx(coded.losses, rel=1e-6)


def test_a_column_of_rounding_errors_takes_the_default_ridge_path_down_to_least_squares():
    """The sine of whole multiples of π is such a column, and its size sets the least λ."""
    X, y = sample(600, 10, "squared")
    X[:, -1] = np.sin(np.pi * np.arange(600))
    path, A = solve_path(Problem(mean_loss("squared", X, y), lam=1)), np.c_[X / X.std(0), 0 * y + 1]
    assert path.objectives[-1] == pytest.approx(np.linalg.lstsq(A, y)[1][0] / 600, rel=1e-6)
