"""Coefficients that a solver never updates are named."""

import numpy as np
import pandas as pd
import pytest

from pusolve import Problem, RidgeProblem, bounds, check, l1, l2, mean_loss, solve


def data(d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(200, d)) + 0.5 * rng.normal(size=(200, 1))
    return X - X.mean(axis=0), X @ rng.choice([-1, 1, 2], d) + rng.normal(size=200)


def test_a_loop_that_is_off_by_one():
    (X, y), w = data(8), np.zeros(8)
    for j in list(range(7)) * 100:
        z = X[:, j] @ (y - X @ w + X[:, j] * w[j]) / 200
        w[j] = np.sign(z) * max(abs(z) - 0.01, 0) / np.mean(X[:, j] ** 2)
    problem = RidgeProblem(pd.DataFrame(X, columns=list("abcdefgh")), y, lam=0.01, penalty=l1())
    (found,) = check(problem, w, y.mean()).diagnoses
    assert (found.kind, found.value) == ("stuck", "7")
    assert "coefficient 'h' (at 0, not" in found.message


@pytest.mark.parametrize(
    ("loss", "penalty", "d", "held", "value"),
    [
        ("squared", l2(), 40, [3, 17, 30], 0.25),
        ("logistic", l1(), 30, [5, 6], -0.3),
        ("absolute", l2(), 30, [11, 12], 0),
        ("hinge", l2(), 6, [2], 0.1),
    ],
)
def test_any_few_coefficients_under_any_loss(loss, penalty, d, held, value):
    X, y = data(d)
    y = np.sign(y) if loss in ("logistic", "hinge") else y
    problem = Problem(mean_loss(loss, X, y), lam=0.01, penalty=penalty)
    holding = bounds(value, value, matrix=np.eye(d)[held])
    theirs = solve(problem.replace(constraints=[holding]), tol=1e-11)
    coef = np.where(np.isin(range(d), held), value, theirs.coef)
    (found,) = check(problem, coef, theirs.intercept).diagnoses
    assert (found.kind, found.value) == ("stuck", str(held)[1:-1])


def test_converged_code_that_loses_its_last_batch_is_not_called_right():
    X, y = data(8)
    verdict = check(RidgeProblem(X, y, lam=0.01), solve(RidgeProblem(X[:-8], y[:-8], lam=0.01)))
    assert not verdict.ok and not verdict.diagnoses
    assert "small bug" in str(verdict) and "right" not in str(verdict)
