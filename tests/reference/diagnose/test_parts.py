"""Problems with penalties, constraints and other losses, and the excess as a true bound."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import ElasticNet, Lasso, PoissonRegressor, QuantileRegressor, Ridge

from pusolve import (
    ClassificationProblem,
    InputError,
    Loss,
    NoSolutionError,
    NotConvergedError,
    Problem,
    PUProblem,
    RidgeProblem,
    bounds,
    check,
    l1,
    l2,
    lq,
    mean_loss,
    mean_score,
    solve,
)
from pusolve.testing import assert_objective, assert_optimal, check_objective, conformance
from tests.reference.slips import kinds, pu_data, ridge_data, six_digits

X, y = ridge_data(0, d=8)
P, U = pu_data(0, d=8)
COUNTS = np.random.default_rng(0).poisson(np.exp(X[:, 0] / 3))
POSITIVE, SUM_TO_ONE = bounds(lower=0), bounds(1, 1, matrix=np.ones((1, 8)))


def named(verdict):
    return [(diagnosis.kind, diagnosis.value) for diagnosis in verdict.diagnoses[:2]]


def by_cvxpy(lam, constraints):
    w, b = cp.Variable(8), cp.Variable()
    objective = cp.sum_squares(y - X @ w - b) / (2 * len(y)) + lam * cp.sum_squares(w)
    cp.Problem(cp.Minimize(objective), constraints(w)).solve("CLARABEL")
    return w.value, float(b.value)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([POSITIVE], lambda w: [w >= 0]),
        ([POSITIVE, SUM_TO_ONE], lambda w: [w >= 0, cp.sum(w) == 1]),
    ],
)
def test_constraints(ours, theirs):
    problem = RidgeProblem(X, y, lam=0.1, constraints=ours)
    assert check(problem, *by_cvxpy(0.1, theirs)).ok
    verdict = check(problem, *six_digits(*by_cvxpy(0.37, theirs)))
    assert named(verdict) == [("lam", pytest.approx(0.37, rel=1e-3))]
    free = Ridge(0.2 * len(y)).fit(X, y)
    verdict = check(problem, free)
    assert not verdict.ok and verdict.excess == np.inf
    assert verdict.objective < verdict.solution.objective
    assert verdict.violation >= -free.coef_.min() > 0
    assert f"bounds(lower=0): coefficient {free.coef_.argmin()} " in str(verdict)
    assert kinds(verdict) == ["constraints"]


def test_a_tiny_breach_that_lowers_the_objective_is_wrong():
    units = np.array([1e8, 1.0])
    problem = RidgeProblem(X[:, :2] * units, X[:, 1] - X[:, 0], lam=1e-3, constraints=[POSITIVE])
    verdict = check(problem, [-1e-8, 1.0], diagnose=False)
    assert not verdict.ok and "breaks the constraint" in str(verdict)


def test_a_problem_without_a_solution():
    unbounded = PUProblem([[2.0]], [[-1.0], [1.0]], prior=0.5, lam=0.5, penalty=l1())
    infeasible = RidgeProblem(X, y, lam=0.1, constraints=[bounds(upper=0), SUM_TO_ONE])
    for status, problem in {"unbounded": unbounded, "infeasible": infeasible}.items():
        with pytest.raises(NoSolutionError, match="No answer is optimal") as caught:
            check(problem, np.zeros(problem.n_features))
        assert caught.value.solution.status == status
    (row,) = conformance(lambda problem: ([0.0], 0.0), unbounded).rows
    assert row.status == "error" and "No answer is optimal" in row.note


@pytest.mark.parametrize("factor", [2, 0.37])
def test_slips_in_the_l1_weight(factor):
    lasso = RidgeProblem(X, y, lam=0.2, penalty=l1())
    verdict = check(lasso, Lasso(0.2 * factor, tol=1e-12).fit(X, y))
    assert named(verdict) == [("lam", pytest.approx(0.2 * factor, rel=1e-4))]
    for kind, (a, b) in {"l1_weight": (factor, 1), "l2_weight": (1, factor)}.items():
        model = ElasticNet(0.2 * (a + b), l1_ratio=a / (a + b), tol=1e-12).fit(X, y)
        verdict = check(lasso.replace(penalty=l1() + l2()), model)
        assert named(verdict) == [(kind, pytest.approx(0.2 * factor, rel=1e-4))]
        assert ("2·weight" in str(verdict)) == (factor == 2)


def test_a_weight_in_the_risk_and_the_wrong_norm():
    problem = Problem(mean_loss("squared", X, y) / 2 + 0.2 * l1(), lam=0.2)
    model = ElasticNet(0.7, l1_ratio=5 / 7, tol=1e-12).fit(X, y)
    assert named(check(problem, model)) == [("l1_weight", pytest.approx(0.5, rel=1e-4))]
    lasso = RidgeProblem(X, y, lam=0.2, penalty=l1())
    assert named(check(lasso, Ridge(0.2 * len(y)).fit(X, y))) == [("penalty", "l2")]


def test_a_search_passes_over_unbounded_problems():
    problem = PUProblem(P, U, prior=0.4, lam=0.1, loss="logistic", penalty=l1())
    other = solve(problem.replace(lam=0.37 * problem.lam), tol=1e-11)
    assert solve(problem.replace(lam=1e-4, prior=0.9), strict=False).status == "unbounded"
    assert named(check(problem, other)) == [("lam", pytest.approx(0.37 * problem.lam, rel=1e-3))]


def test_regression_losses():
    poisson = Problem(mean_loss("poisson", X, COUNTS), lam=0.1)
    assert_optimal(poisson, PoissonRegressor(alpha=0.1, tol=1e-10).fit(X, COUNTS))
    model = PoissonRegressor(alpha=0.33, tol=1e-10).fit(X, COUNTS)
    assert named(check(poisson, model)) == [("lam", pytest.approx(0.33, rel=1e-4))]
    quantile = Problem(mean_loss(Loss.quantile(0.3), X, y), lam=0.05, penalty=l1())
    assert_optimal(quantile, QuantileRegressor(quantile=0.3, alpha=0.05).fit(X, y))
    assert not check(quantile, QuantileRegressor(quantile=0.7, alpha=0.05).fit(X, y))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_slips_in_a_risk_that_is_typed_out(store):
    def typed(P, U, loss="logistic", weights=(1, 2, 1, 2, 1, 2, 1, 2), **options):
        P, U = store(P), store(U)
        risk = 0.4 * (mean_loss(loss, P, 1) - mean_loss(loss, P, -1)) + mean_loss(loss, U, -1)
        return Problem(risk, lam=0.1, penalty=l2(weights), **options)

    problem, scale = typed(P, U), np.vstack([P, U]).std(axis=0)
    assert named(check(problem, solve(typed(P, U, "squared")))) == [("loss", "squared")]
    scaled = solve(typed(P / scale, U / scale), tol=1e-11)
    assert named(check(problem, scaled)) == [("standardized", "scaled_units")]
    wide = (np.c_[rows, np.ones(len(rows))] for rows in (P, U))
    theta = solve(typed(*wide, weights=[1, 2] * 4 + [1], fit_intercept=False), tol=1e-11).coef
    assert kinds(check(problem, theta[:-1], theta[-1])) == ["intercept_penalized"]


def test_an_objective_with_every_kind_of_term():
    D = np.diff(np.eye(8), axis=0)
    risk = mean_loss("poisson", U, 0, offset=-1) - mean_score(P) + 2
    problem = Problem(risk, lam=0.3, penalty=l1(matrix=D) + lq(3), constraints=[POSITIVE])

    def objective(w, b, fused=1.0):
        penalty = fused * np.abs(D @ w).sum() + np.sum(np.abs(w) ** 3) / 3
        return np.exp(U @ w + b - 1).mean() - np.mean(P @ w + b) + 2 + 0.3 * penalty

    def gradient(w, b):
        rate = np.exp(U @ w + b - 1)
        penalty = D.T @ np.sign(D @ w) + w * np.abs(w)
        return rate @ U / len(U) - P.mean(axis=0) + 0.3 * penalty, rate.mean() - 1

    assert_objective(problem, objective, gradient, rtol=1e-11)
    report = check_objective(problem, lambda w, b: objective(w, b, fused=2.0))
    assert report.objective.factors == {"the penalty λ·‖Mw‖₁": pytest.approx(2)}


def sigmoid_risk(theta, lam, nonnegative):
    pos, unl = (rows @ theta[:-1] + theta[-1] for rows in (P, U))
    negative = expit(unl).mean() - 0.4 * expit(pos).mean()
    negative = max(negative, 0) if nonnegative else negative
    return 0.4 * expit(-pos).mean() + negative + lam / 2 * theta[:-1] @ theta[:-1]


@pytest.mark.parametrize(("nonnegative", "lam"), [(False, 0.01), (True, 0.1)])
def test_the_sigmoid_loss(nonnegative, lam):
    def objective(w, b):
        return sigmoid_risk(np.append(w, b), lam, nonnegative)

    problem = PUProblem(P, U, prior=0.4, lam=lam, loss="sigmoid", nonnegative=nonnegative)
    assert_objective(problem, objective)
    assert check_objective(problem.replace(loss="logistic"), objective).objective.loss == "sigmoid"
    right, wrong = (
        minimize(sigmoid_risk, np.zeros(9), (each, nonnegative), tol=1e-9).x
        for each in (lam, 0.77 * lam)
    )
    report = str(check(problem, right[:-1], right[-1]))
    assert report.startswith("Locally optimal") and "sigmoid loss is not convex" in report
    verdict = check(problem, wrong[:-1], wrong[-1])
    assert named(verdict) == [("lam", pytest.approx(0.77 * lam, rel=1e-3))]


@pytest.mark.parametrize("size", [1e6, 1e9, 1e12, 1e15])
def test_the_excess_bounds_the_exact_one_where_coefficients_cancel(size):
    a, c, noise = np.random.default_rng(7).normal(size=(3, 20))
    table, labels = np.c_[a, c, a] * size, np.sign(noise + c)
    problem = ClassificationProblem(table, labels, lam=1e-10, loss="hinge")
    best = solve(problem, strict=False)

    def exact(w):
        w, rows = [Fraction(v) for v in w], [[Fraction(v) for v in row] for row in table]
        margins = (
            int(t) * (np.dot(row, w) + Fraction(best.intercept))
            for row, t in zip(rows, labels, strict=True)
        )
        return sum(max(0, 1 - m) for m in margins) / 20 + Fraction(1e-10) / 2 * np.dot(w, w)

    wrong = best.coef + np.array([1, 0, -1])
    try:
        excess = check(problem, wrong, best.intercept, diagnose=False).excess
    except NotConvergedError as error:
        assert size > 1e9 and "neither confirmed nor refuted" in str(error)
    else:
        assert excess >= exact(wrong) - exact(best.coef)


def test_a_fitted_model():
    problem, model = RidgeProblem.from_alpha(X, y, alpha=3), Ridge(3).fit(X, y)
    assert check(problem, model) and check(problem, (model.coef_, model.intercept_))
    assert check(problem, solve(problem)) and check(problem, tuple(model.coef_), model.intercept_)
    with pytest.raises(InputError, match="own intercept"):
        check(problem, model, 1.0)
    with pytest.raises(InputError, match="Fit it first"):
        check(problem, Ridge())
