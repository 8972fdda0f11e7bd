"""Ridge and least squares against scikit-learn, exact arithmetic, NIST and a published table."""

import json

import mpmath
import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from pusolve import RidgeProblem, solve

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]


def correct_digits(found, exact):
    return -np.log10(np.max(np.abs(found - exact) / np.abs(exact)) + 1e-17)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(data_dir, name):
    case = json.loads((data_dir / "nist.json").read_text())[name]
    X = np.array(case["x"])
    X = X ** np.arange(1, case["degree"] + 1) if case["degree"] else X
    solution = solve(RidgeProblem(X, case["y"], lam=0, fit_intercept=case["intercept"]))
    found = np.r_[solution.intercept, solution.coef] if case["intercept"] else solution.coef
    assert correct_digits(found, np.array(case["certified"])) >= (7 if name == "Filip" else 12)


@pytest.mark.parametrize("degree", [3, 7, 12])
@pytest.mark.parametrize("lam", [0, 1e-14])
def test_ill_conditioned_fits_match_exact_arithmetic(degree, lam):
    rng = np.random.default_rng(degree)
    X, y = rng.uniform(1, 4, (60, 1)) ** np.arange(1, degree + 1), rng.normal(size=60)
    with mpmath.workdps(120):
        A = mpmath.matrix(np.c_[X, np.ones(60)])
        penalty = mpmath.diag([120 * mpmath.mpf(lam)] * degree + [0])
        exact = mpmath.lu_solve(A.T * A + penalty, A.T * mpmath.matrix(y))
    solution = solve(RidgeProblem(X, y, lam=lam))
    found = np.r_[solution.coef, solution.intercept]
    assert correct_digits(found, np.array(list(exact), dtype=float)) >= 10


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_ridge_on_columns_of_any_units_matches_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 36)) * 10 ** rng.uniform(-12, 12, 36), rng.normal(size=12)
    with mpmath.workdps(120):
        A = mpmath.matrix(X)
        kernel = A * A.T + 24 * mpmath.mpf(1e-14) * mpmath.eye(12)
        exact = np.array(list(A.T * mpmath.lu_solve(kernel, mpmath.matrix(y))), dtype=float)
    found = solve(RidgeProblem(X, y, lam=1e-14, fit_intercept=False)).coef
    assert correct_digits(found, exact) >= 9


@pytest.mark.parametrize("shape", [(50, 8), (8, 50), (9, 9)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_dependent_columns_give_the_least_norm(shape, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, (shape[0], 4)) @ rng.integers(-9, 9, (4, shape[1]))
    y = rng.normal(size=len(X))
    centred = X - fit_intercept * X.mean(axis=0)
    expected = np.linalg.pinv(centred, rcond=1e-10) @ y
    solution = solve(RidgeProblem(X, y, lam=0, fit_intercept=fit_intercept))
    np.testing.assert_allclose(solution.coef, expected, atol=1e-13)


@pytest.mark.parametrize("rows", [442, 6])
def test_from_alpha_is_scikit_learns_ridge(rows):
    X, y = (values[:rows] for values in load_diabetes(return_X_y=True, scaled=False))
    weight = np.random.default_rng(0).random(rows)
    expected = Ridge(alpha=3.0, solver="svd").fit(X, y, sample_weight=weight)
    solution = solve(RidgeProblem.from_alpha(X, y, alpha=3.0, sample_weight=weight))
    np.testing.assert_allclose(solution.coef, expected.coef_, rtol=1e-8)
    assert solution.intercept == pytest.approx(expected.intercept_, rel=1e-9)


@pytest.mark.parametrize("lam", [0, 0.1])
@pytest.mark.parametrize("rows", [1, 7])
def test_a_constant_target_is_the_intercept(lam, rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    solution = solve(RidgeProblem(X, np.full(rows, 0.1), lam=lam))
    assert (solution.intercept, solution.objective, solution.coef.any()) == (0.1, 0, False)


def test_the_prostate_table(data_dir):
    """Table 3.3 of The Elements of Statistical Learning, printed to three decimals."""
    published = json.loads((data_dir / "published" / "esl_table3_3.json").read_text())
    rows = np.genfromtxt(data_dir / "prostate.csv", delimiter=",", skip_header=1)
    X, y, train = rows[:, :8], rows[:, 8], rows[:, 9] == 1
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)

    plain = solve(RidgeProblem(X[train], y[train], lam=0))
    np.testing.assert_allclose(np.r_[plain.intercept, plain.coef], published["ls"], atol=5e-4)
    error = np.mean((plain.decision_function(X[~train]) - y[~train]) ** 2)
    assert error == pytest.approx(published["test_error"]["ls"], abs=5e-4)

    squares = np.linalg.svd(X[train] - X[train].mean(axis=0), compute_uv=False) ** 2
    alpha = brentq(lambda alpha: np.sum(squares / (squares + alpha)) - 5, 0, 1e3)
    ridge = solve(RidgeProblem.from_alpha(X[train], y[train], alpha=alpha))
    thousandths = np.round(1000 * ridge.coef) - np.round(1000 * np.array(published["ridge"][1:]))
    assert np.abs(thousandths).max() <= 2
