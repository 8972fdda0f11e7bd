"""Answers that are simply wrong get no diagnosis."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from pusolve import PUProblem, RidgeProblem, check, solve
from tests.reference.slips import pu_data, real_pu, ridge_data, six_digits
from tests.thinning import only

LOSSES = ["double_hinge", "logistic", "squared"]
SLOPES = {  # Of ℓ(−f), and of the composite.
    "double_hinge": (lambda f: 1.0 * (f > -1) + (f > 1), 2),
    "logistic": (expit, 1),
    "squared": (lambda f: 2 * (f + 1), 4),
}


@pytest.fixture(autouse=True)
def without_hints(monkeypatch):
    """These tests are of certified diagnoses, and the search for a hint is most of the cost."""
    monkeypatch.setattr("pusolve.reference.diagnose.check.closest", lambda inquiry: None)


def assert_unexplained(problem, thetas):
    verdicts = [check(problem, *six_digits(theta[:-1], theta[-1])) for theta in thetas]
    assert not all(verdict.ok for verdict in verdicts)
    for verdict in verdicts:
        assert verdict.diagnoses == (), str(verdict)
        assert ("No nearby problem" in str(verdict)) == (not verdict.ok)


def perturbed(problem, rng):
    solution = solve(problem)
    theta = np.append(solution.coef, solution.intercept)

    def noise():
        return rng.standard_normal(len(theta)) * np.append(
            theta[:-1] * 0 + 1, problem.fit_intercept
        )

    return [
        theta * (1 + 0.01 * noise()),
        theta * (1 + 0.3 * noise()),
        theta + noise() / 30,
        noise(),
    ]


@pytest.mark.thinned
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("d", [1, *(pytest.param(d, marks=pytest.mark.slow) for d in (2, 3)), 8])
@pytest.mark.parametrize("loss", LOSSES)
def test_perturbations_and_noise(loss, d, intercept):
    problem = PUProblem(*pu_data(d, d), prior=0.4, lam=0.1, loss=loss, fit_intercept=intercept)
    assert_unexplained(problem, perturbed(problem, np.random.default_rng(d)))


@pytest.mark.parametrize("loss", only(LOSSES, "logistic"))
@pytest.mark.parametrize("name", [pytest.param("wine", marks=pytest.mark.slow), "breast_cancer"])
def test_perturbations_on_unscaled_tables(name, loss):
    P, U, prior = real_pu(name)
    problem = PUProblem(P, U, prior=prior, lam=0.01, loss=loss)
    assert_unexplained(problem, perturbed(problem, np.random.default_rng(0)))


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(1, 4), st.booleans())
def test_ridge_with_few_features(seed, d, intercept):
    problem = RidgeProblem(*ridge_data(seed, d), lam=0.1, fit_intercept=intercept)
    assert_unexplained(problem, perturbed(problem, np.random.default_rng(seed)))


def test_one_coefficient_with_its_best_intercept_proves_no_lam():
    X, y = ridge_data(0, d=1)
    problem = RidgeProblem(X, y, lam=0.1)
    w = 0.83 * solve(problem).coef
    verdict = check(problem, w, y.mean() - X.mean(axis=0) @ w)
    assert not verdict.ok and not verdict.diagnoses
    assert "With one feature" in str(verdict)


@pytest.mark.thinned
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("d", [pytest.param(2, marks=pytest.mark.slow), 6])
@pytest.mark.parametrize("loss", LOSSES)
def test_early_stopping_is_not_mistaken_for_a_larger_lam(loss, d, intercept):
    P, U = pu_data(d + 20, d)
    problem = PUProblem(P, U, prior=0.4, lam=0.01, loss=loss, fit_intercept=intercept)
    P1, U1 = (np.column_stack([X, np.full(len(X), 1.0 * intercept)]) for X in (P, U))
    slope, a = SLOPES[loss]

    def gradient(theta):
        penalty = 0.01 * np.append(theta[:-1], 0)
        return slope(U1 @ theta) @ U1 / len(U) - a * 0.4 * P1.mean(axis=0) + penalty

    path, step = [np.zeros(d + 1)], len(U) / np.linalg.norm(U1, 2) ** 2 / 2.1
    for _ in range(100):
        path.append(path[-1] - step * gradient(path[-1]))
    quasi_newton = minimize(
        lambda theta: problem.objective(theta[:-1], theta[-1]),
        path[0],
        jac=gradient,
        method="L-BFGS-B",
        options={"maxiter": 2},
    )
    assert_unexplained(problem, [path[1], path[3], path[15], path[100], quasi_newton.x])


@pytest.mark.parametrize("seed", [2, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [pytest.param("wine", marks=pytest.mark.slow), "breast_cancer"])
def test_early_steps_on_an_unscaled_table_that_six_decimals_leave_few_digits_of(name, seed):
    P, U, prior = real_pu(name, seed)
    problem = PUProblem(P, U, prior=prior, lam=0.01, loss="logistic", fit_intercept=False)
    path, step = [np.zeros(U.shape[1])], len(U) / np.linalg.norm(U, 2) ** 2 / 2
    for _ in range(20):
        w = path[-1]
        path.append(w - step * (expit(U @ w) @ U / len(U) - prior * P.mean(axis=0) + 0.01 * w))
    assert_unexplained(problem, [np.append(w.round(6), 0) for w in path[5::5]])


def test_descent_on_uncorrelated_columns_which_runs_closest_to_the_path_of_lam():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 5))
    y = X @ rng.standard_normal(5) + rng.standard_normal(400)
    path = [np.zeros(5)]
    for _ in range(16):
        path.append(path[-1] - 0.2 * (X.T @ (X @ path[-1] - y) / 400 + 0.02 * path[-1]))
    problem = RidgeProblem(X, y, lam=0.01, fit_intercept=False)
    assert_unexplained(problem, [np.append(w, 0) for w in path[1:]])


@pytest.mark.parametrize("intercept", [0.0, -1.0])
def test_a_constant_model(intercept):
    verdict = check(PUProblem(*pu_data(0), prior=0.4, lam=0.1), np.zeros(6), intercept)
    assert not verdict.ok and not verdict.diagnoses
    assert "same score" in str(verdict)


def test_two_slips_beside_lam_are_not_forced_into_one():
    P, U = pu_data(7)
    problem = PUProblem(P, U, prior=0.4, lam=0.1)
    other = solve(problem.replace(prior=0.55, loss="logistic", fit_intercept=False))
    assert_unexplained(problem, [np.append(other.coef, 0)])
