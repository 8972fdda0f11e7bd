"""Problems whose optimum is known by construction, and the formulas in plain NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlogy

from pusolve import PUProblem, RidgeProblem

PU_LOSSES = ("squared", "logistic", "double_hinge")
SLOPE = {"squared": 4, "logistic": 1, "double_hinge": 2}
LOSS = {
    "squared": lambda m: (m - 1) ** 2,
    "logistic": lambda m: np.logaddexp(0, -m),
    "double_hinge": lambda m: np.maximum.reduce([0 * m, 1 - m, -2 * m]),
    "hinge": lambda m: np.maximum(0, 1 - m),
    "ramp": lambda m: np.maximum(0, np.minimum(2, 1 - m)) / 2,
}
CONJUGATE = {
    "squared": lambda u: u**2 / 4 - u,
    "logistic": lambda u: xlogy(u, u) + xlogy(1 - u, 1 - u),
    "double_hinge": lambda u: -np.minimum(u, 2 - u),
}


@dataclass
class Planted:
    problem: object
    coef: np.ndarray
    intercept: float
    optimum: float


def pu_objective(problem, coef, intercept):
    loss = LOSS[problem.loss]
    pos, unl = problem.X_pos @ coef + intercept, problem.X_unl @ coef + intercept
    as_positive = problem.prior * np.average(loss(pos), weights=problem.pos_weight)
    # ℓ(f) − ℓ(−f) in its linear form: the difference of two squares would cancel.
    risk = np.average(loss(-unl), weights=problem.unl_weight)
    risk -= problem.prior * SLOPE[problem.loss] * np.average(pos, weights=problem.pos_weight)
    risk = max(risk, as_positive) if problem.nonnegative else risk
    return problem.loss_scale * risk + problem.lam / 2 * coef @ coef


def pu_dual_bound(problem, dual):
    """D(u), after asserting that u is feasible."""
    u, a, weight = dual / problem.loss_scale, SLOPE[problem.loss], problem.unl_weight
    if problem.loss != "squared":
        assert u.min() >= 0
        assert u.max() <= a
    if problem.fit_intercept:
        assert abs(np.average(u, weights=weight) - a * problem.prior) <= 1e-13 * (1 + abs(u).max())
    pull = np.average(u[:, None] * problem.X_unl, axis=0, weights=weight)
    pull -= a * problem.prior * np.average(problem.X_pos, axis=0, weights=problem.pos_weight)
    conjugate = np.average(CONJUGATE[problem.loss](u), weights=weight)
    return -problem.loss_scale * conjugate - problem.loss_scale**2 * pull @ pull / (2 * problem.lam)


def plant_pu(loss, n, d, *, lam=1e-2, fit_intercept=True, weighted=False, seed=0):
    """Choose the answer and its dual, then the positives' mean that makes them optimal."""
    rng = np.random.default_rng(seed)
    U, coef = rng.normal(size=(n, d)), rng.normal(size=d) / d**0.5
    intercept = -0.2 * fit_intercept
    weight = rng.integers(0, 4, n) + (np.arange(n) < 2) if weighted else None
    if loss == "double_hinge":
        on_kink = max(1, min(n, d) // 2)
        kinks = rng.choice([-1.0, 1.0], on_kink)
        U[:on_kink] += np.outer(kinks - intercept - U[:on_kink] @ coef, coef) / (coef @ coef)
        f = U @ coef + intercept
        u = (f > -1) * 1.0 + (f > 1)
        u[:on_kink] = (kinks + 1) / 2 + rng.uniform(0.2, 0.8, on_kink)
    else:
        if loss == "squared":  # Keeps the mean slope, and so the prior, in range.
            U -= np.average(U, axis=0, weights=weight)
        f = U @ coef + intercept
        u = expit(f) if loss == "logistic" else 2 * (f + 1)
    total = np.average(u, weights=weight)
    centre = (np.average(u[:, None] * U, axis=0, weights=weight) + lam * coef) / total
    spread = rng.normal(size=(5, d))
    problem = PUProblem(
        centre + spread - spread.mean(axis=0),
        U,
        prior=total / SLOPE[loss],
        lam=lam,
        loss=loss,
        fit_intercept=fit_intercept,
        unl_weight=weight,
    )
    return Planted(problem, coef, intercept, pu_objective(problem, coef, intercept))


def plant_ridge(n, d, *, lam=1e-2, fit_intercept=True, weighted=False, seed=0):
    """Choose the residuals; the optimality conditions then give w, and w gives y."""
    rng = np.random.default_rng(seed)
    X, residual = rng.normal(size=(n, d)) + 1, lam * rng.normal(size=n)
    weight = rng.integers(0, 4, n) + (np.arange(n) < 2) if weighted else None
    residual -= fit_intercept * np.average(residual, weights=weight)
    coef = np.average(residual[:, None] * X, axis=0, weights=weight) / (2 * lam)
    intercept = 3.0 * fit_intercept
    y = X @ coef + intercept + residual
    problem = RidgeProblem(X, y, lam=lam, fit_intercept=fit_intercept, sample_weight=weight)
    optimum = np.average(residual**2, weights=weight) / 2 + lam * coef @ coef
    return Planted(problem, coef, intercept, optimum)


def plant(kind, n, d, **options):
    return plant_ridge(n, d, **options) if kind == "ridge" else plant_pu(kind, n, d, **options)
