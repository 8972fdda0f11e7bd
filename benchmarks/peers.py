"""The other ways to solve our problems, each held to the accuracy that we certify.

A peer takes the problem and our solution, and returns the call to time. Where it has a tolerance,
it gets the loosest one at which its objective is within ``TOL`` of our lower bound. It pays
neither for that search nor for a certificate.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pusolve import LOSSES, Solution

TOL = 1e-8
Call = Callable[[], Any]


class InaccurateError(Exception):
    """The peer does not reach the accuracy at any tolerance."""


def _loosest(problem: Any, ours: Solution, fit: Callable[[float], tuple[Any, float]]) -> Call:
    floor = float(LOSSES[problem.loss](0.0)) if hasattr(problem, "loss") else 0.0
    for tol in 10.0 ** -np.arange(2, 14):
        with warnings.catch_warnings(action="ignore"):
            excess = problem.objective(*fit(tol)) - ours.lower_bound
        if excess <= TOL * max(abs(ours.objective), floor):
            return partial(fit, tol)
    raise InaccurateError(f"excess {excess:.0e}")


def gram(problem: Any, ours: Solution) -> Call:
    U = np.asarray(problem.X_unl, dtype=np.float64)
    return lambda: U.T @ U


def clarabel(problem: Any, ours: Solution) -> Call:
    """The same program in plain cvxpy, at Clarabel's default tolerance of 1e-8."""
    import cvxpy as cp

    def fit() -> None:
        coef, intercept = cp.Variable(problem.n_features), cp.Variable()
        scores = problem.X_unl @ coef + intercept
        pull = problem.prior * (problem.X_pos.mean(axis=0) @ coef + intercept)
        if problem.loss == "logistic":
            risk, pieces = cp.mean(cp.logistic(scores)) - pull, []
        else:
            slack = cp.Variable(scores.size)
            risk = cp.mean(slack) - 2 * pull
            pieces = [slack >= 0, slack >= 1 + scores, slack >= 2 * scores]
        objective = cp.Minimize(risk + problem.lam / 2 * cp.sum_squares(coef))
        program = cp.Problem(objective, pieces)
        program.solve(solver="CLARABEL")
        if not abs(program.value - ours.objective) <= 1e-5:
            raise InaccurateError(f"objective {program.value}")

    return fit


def rehline(problem: Any, ours: Solution) -> Call:
    """ReHLine has no linear term, so the positives are one more row, whose ReLU stays active."""
    from rehline._base import ReHLine_solver

    P, U, lam = problem.X_pos, problem.X_unl, problem.lam
    n = U.shape[0]

    def linear() -> Any:
        return -2 * problem.prior * np.asarray(P.mean(axis=0)).reshape(1, -1)

    lift = 1 + 2 * abs(linear() @ ours.coef).item()

    def fit(tol: float) -> tuple[Any, float]:
        if sparse.issparse(U):
            X = sparse.vstack([U, sparse.csr_array(linear())], format="csr")
        else:
            X = np.vstack([U, linear()])
        slopes, offsets = np.ones((2, n + 1)) / (n * lam), np.ones((2, n + 1)) / (n * lam)
        offsets[1] *= -1
        slopes[:, n], offsets[:, n] = (1 / lam, 0), (lift / lam, 0)
        found = ReHLine_solver(X, slopes, offsets, max_iter=10**6, tol=tol, verbose=0)
        return found.beta, 0.0

    return _loosest(problem, ours, fit)


def logistic_regression(solver: str) -> Callable[[Any, Solution], Call]:
    """scikit-learn has no PU risk, so it fits the unlabeled rows under labels drawn from ours."""
    from sklearn.linear_model import LogisticRegression

    from pusolve import ClassificationProblem, solve

    def peer(problem: Any, ours: Solution) -> Call:
        U = problem.X_unl
        y = np.random.default_rng(0).random(U.shape[0]) < ours.dual
        supervised = ClassificationProblem(U, y, lam=problem.lam, loss="logistic")

        def fit(tol: float) -> tuple[Any, float]:
            C = 1 / (problem.lam * len(y))
            model = LogisticRegression(C=C, solver=solver, tol=tol, max_iter=10**4).fit(U, y)
            return model.coef_, model.intercept_

        return _loosest(supervised, solve(supervised, tol=TOL / 100), fit)

    return peer


def ridge(problem: Any, ours: Solution) -> Call:
    from sklearn.linear_model import Ridge

    def fit(tol: float) -> tuple[Any, float]:
        model = Ridge(alpha=2 * len(problem.y) * problem.lam, tol=tol).fit(problem.X, problem.y)
        return model.coef_, model.intercept_

    return _loosest(problem, ours, fit)
