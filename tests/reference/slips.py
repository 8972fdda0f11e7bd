"""Data, and answers from code that shares nothing with pusolve: cvxpy programs written here."""

import warnings

import cvxpy as cp
import numpy as np

from benchmarks.datasets import split_pu, table

LOSS = {
    "squared": lambda m: cp.square(m - 1),
    "logistic": lambda m: cp.logistic(-m),
    "double_hinge": lambda m: cp.maximum(0, 1 - m, -2 * m),
    "hinge": lambda m: cp.pos(1 - m),
}
SLOPE = {"squared": 4, "logistic": 1, "double_hinge": 2}


def pu_data(seed, d=6, n_unl=90):
    """Correlated columns with different scales and means; the prior is 0.4."""
    rng = np.random.default_rng(seed)
    mix, offset = np.eye(d) + 0.4 * rng.standard_normal((d, d)), rng.standard_normal(d)
    side = np.where(np.arange(n_unl) < 0.4 * n_unl, 1, -1)[:, None]
    P = rng.standard_normal((n_unl // 3, d)) + d**-0.5
    U = rng.standard_normal((n_unl, d)) + side * d**-0.5
    return P @ mix + offset, U @ mix + offset


def real_pu(name, seed=0):
    return split_pu(*table(name), 25, 120, seed=seed)


def ridge_data(seed, d=6):
    X = pu_data(seed, d)[1]
    rng = np.random.default_rng(seed + 1)
    return X, X @ rng.standard_normal(d) + 3 + rng.standard_normal(len(X))


def _mean(values, weight):
    weight = np.ones(values.shape[0]) if weight is None else np.asarray(weight)
    return values @ (weight / weight.sum())


def _minimise(risk, d, lam, intercept):
    """``intercept`` is True, False or "penalized"."""
    w, b = cp.Variable(d), cp.Variable()
    penalty = cp.sum_squares(w) + (cp.square(b) if intercept == "penalized" else 0)
    scores = (lambda X: X @ w + b) if intercept else (lambda X: X @ w)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # Short of 1e-11.
        cp.Problem(cp.Minimize(risk(scores) + lam / 2 * penalty)).solve(
            "CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, static_regularization_constant=1e-12
        )
    return w.value, float(b.value) if intercept else 0.0


def solve_pu(P, U, *, prior, lam, loss, intercept=True, risk="unbiased", weights=(None, None)):
    def formula(f):
        unlabeled = _mean(LOSS[loss](-f(U)), weights[1])
        positive = prior * _mean(LOSS[loss](f(P)), weights[0])
        if risk == "weighted":
            return 2 * positive + unlabeled
        unbiased = unlabeled - SLOPE[loss] * prior * _mean(f(P), weights[0])
        return cp.maximum(positive, unbiased) if risk == "nonnegative" else unbiased

    return _minimise(formula, P.shape[1], lam, intercept)


def solve_supervised(X, y, *, lam, loss, intercept=True):
    return _minimise(
        lambda f: cp.mean(LOSS[loss](cp.multiply(y, f(X)))), X.shape[1], lam, intercept
    )


def six_digits(coef, intercept):
    return [float(f"{value:.6g}") for value in coef], float(f"{intercept:.6g}")


def six_decimals(coef, intercept):
    return np.round(coef, 6), round(float(intercept), 6)


def kinds(verdict):
    return [diagnosis.kind for diagnosis in verdict.diagnoses]
