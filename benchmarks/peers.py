"""The other ways to solve our problems, each from the same arrays.

A peer takes a task and a tolerance, and yields (coef, intercept) for each λ in turn.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pusolve import Loss, Problem, PUProblem, bounds, l1, l2, mean_loss

QUANTILE = 0.3
Models = Iterator[tuple[Any, float]]


@dataclass(frozen=True)
class Task:
    """A problem as arrays. With a ``prior`` it is a PU problem: X is U, and y holds the rows of P.

    ``lams`` fall. The penalty is ℓ₁ if ``is_l1`` and else ℓ₂, and ``box`` bounds each coefficient.
    """

    X: Any
    y: Any
    loss: str
    lams: tuple[float, ...]
    is_l1: bool = False
    box: tuple[float, float] | None = None
    prior: float | None = None
    fit_intercept: bool = True

    def problem(self, lam: float | None = None) -> Problem:
        options: dict[str, Any] = {
            "lam": self.lams[0] if lam is None else lam,
            "penalty": l1() if self.is_l1 else l2(),
            "constraints": [bounds(*self.box)] if self.box else [],
            "fit_intercept": self.fit_intercept,
        }
        if self.prior:
            return PUProblem(self.y, self.X, prior=self.prior, loss=self.loss, **options)
        loss = Loss.quantile(QUANTILE) if self.loss == "quantile" else self.loss
        return Problem(mean_loss(loss, self.X, self.y), **options)

    @property
    def alphas(self) -> Any:
        """λ for a peer whose squared loss is halved."""
        return np.array(self.lams) / (2 if self.loss == "squared" else 1)


@dataclass(frozen=True)
class Peer:
    """``tolerances`` are tried in order. A peer that ``compiles`` is run once beforehand."""

    name: str
    fit: Callable[[Task, float], Models]
    tolerances: tuple[float, ...] = tuple(10.0 ** -np.arange(2, 14))
    compiles: bool = False

    def warm_up(self, task: Task) -> None:
        if self.compiles:
            some = np.linspace(0, task.X.shape[0] - 1, 300).astype(int)
            list(self.fit(replace(task, X=task.X[some], y=task.y[some], lams=task.lams[-2:]), 1e-3))


def _cvxpy(solver: str, task: Task, tol: float) -> Models:
    """Write the PU program by hand. The solver keeps its default tolerances."""
    import cvxpy as cp

    coef, intercept = cp.Variable(task.X.shape[1]), cp.Variable()
    scores = task.X @ coef + intercept
    pull = task.prior * (task.y.mean(axis=0) @ coef + intercept)
    if task.loss == "logistic":
        risk, limits = cp.mean(cp.logistic(scores)) - pull, []
    else:
        slack, f = cp.Variable(scores.size), cp.Variable(scores.size)
        risk = cp.mean(slack) - 2 * pull
        limits = [f == scores, slack >= 0, slack >= 1 + f, slack >= 2 * f]  # X appears only once.
    limits += [coef >= task.box[0], coef <= task.box[1]] if task.box else []
    penalty = cp.norm1(coef) if task.is_l1 else cp.sum_squares(coef) / 2
    cp.Problem(cp.Minimize(risk + task.lams[0] * penalty), limits).solve(solver=solver)
    yield coef.value, intercept.value


def _rehline(task: Task, tol: float) -> Models:
    """ReHLine has no linear term, so the positives are one more row, whose ReLU stays active."""
    from rehline._base import ReHLine_solver

    U, lam, n = task.X, task.lams[0], task.X.shape[0]
    linear = -2 * task.prior * np.asarray(task.y.mean(axis=0)).reshape(1, -1)
    if sparse.issparse(U):
        X = sparse.vstack([U, sparse.csr_array(linear)], format="csr")
    else:
        X = np.vstack([U, linear])
    slopes, offsets = np.ones((2, n + 1)) / (n * lam), np.ones((2, n + 1)) / (n * lam)
    offsets[1] *= -1
    slopes[:, n], offsets[:, n] = (1 / lam, 0), ((2 + 2 * np.sum(linear**2) / lam) / lam, 0)
    yield ReHLine_solver(X, slopes, offsets, max_iter=10**6, tol=tol, verbose=0).beta, 0.0


def _logistic_regression(solver: str, task: Task, tol: float) -> Models:
    from sklearn.linear_model import LogisticRegression

    # LIBLINEAR penalises the intercept, unless its column is made large.
    options = {"l1_ratio": 1, "intercept_scaling": 1000, "random_state": 0} if task.is_l1 else {}
    for lam in task.lams:
        C = 1 / (lam * len(task.y))
        model = LogisticRegression(C=C, solver=solver, tol=tol, max_iter=10**4, **options)
        yield model.fit(task.X, task.y).coef_[0], model.intercept_[0]


def _ridge(task: Task, tol: float) -> Models:
    from sklearn.linear_model import Ridge

    model = Ridge(alpha=len(task.y) * task.alphas[0], tol=tol).fit(task.X, task.y)
    yield model.coef_, model.intercept_


def _lasso_path(task: Task, tol: float) -> Models:
    """On tall data this works on the Gram matrix, which the estimator Lasso would not."""
    from sklearn.linear_model import lasso_path

    centre, level = task.X.mean(axis=0), task.y.mean()
    options = {"alphas": task.alphas, "tol": tol, "max_iter": 10**5, "copy_X": False}
    coefs = lasso_path(np.subtract(task.X, centre, order="F"), task.y - level, **options)[1]
    yield from zip(coefs.T, level - centre @ coefs, strict=True)


def _celer(task: Task, tol: float) -> Models:
    from celer import celer_path

    centre, level = task.X.mean(axis=0), task.y.mean()
    X = np.subtract(task.X, centre, order="F")
    coefs = celer_path(X, task.y - level, "lasso", alphas=task.alphas, tol=tol, max_iter=100)[1]
    yield from zip(coefs.T, level - centre @ coefs, strict=True)


def _skglm(task: Task, tol: float) -> Models:
    from skglm import Lasso, SparseLogisticRegression

    kind = Lasso if task.loss == "squared" else SparseLogisticRegression
    model = kind(tol=tol, max_iter=200, warm_start=True)
    X = sparse.csc_matrix(task.X) if sparse.issparse(task.X) else np.asfortranarray(task.X)
    for alpha in task.alphas:
        model.set_params(alpha=alpha).fit(X, task.y)
        yield model.coef_.ravel().copy(), float(np.ravel(model.intercept_)[0])


def _glum(task: Task, tol: float) -> Models:
    from glum import GeneralizedLinearRegressor

    is_path, is_squared = len(task.lams) > 1, task.loss == "squared"
    model = GeneralizedLinearRegressor(
        family="normal" if is_squared else "binomial",
        alpha=list(task.alphas) if is_path else task.alphas[0],
        alpha_search=is_path,
        l1_ratio=float(task.is_l1),
        gradient_tol=tol,
        lower_bounds=np.full(task.X.shape[1], task.box[0]) if task.box else None,
    ).fit(task.X, task.y if is_squared else task.y > 0)
    if is_path:
        yield from zip(model.coef_path_, model.intercept_path_, strict=True)
    else:
        yield model.coef_, model.intercept_


def _quantile_regressor(task: Task, tol: float) -> Models:
    from sklearn.linear_model import QuantileRegressor

    # HiGHS's interior point is quicker here than its default, the simplex method.
    model = QuantileRegressor(quantile=QUANTILE, alpha=task.lams[0], solver="highs-ipm")
    yield model.fit(task.X, task.y).coef_, model.intercept_


CLARABEL = Peer("Clarabel", partial(_cvxpy, "CLARABEL"), ())
PIQP = Peer("PIQP", partial(_cvxpy, "PIQP"), ())
REHLINE = Peer("ReHLine", _rehline)
LBFGS = Peer("scikit-learn lbfgs", partial(_logistic_regression, "lbfgs"))
NEWTON = Peer("scikit-learn newton-cholesky", partial(_logistic_regression, "newton-cholesky"))
LIBLINEAR = Peer("LIBLINEAR", partial(_logistic_regression, "liblinear"))
RIDGE = Peer("scikit-learn Ridge", _ridge, ())
LASSO = Peer("scikit-learn lasso_path", _lasso_path)
CELER = Peer("celer", _celer)
SKGLM = Peer("skglm", _skglm, compiles=True)
GLUM = Peer("glum", _glum)
QUANTILE_REGRESSOR = Peer("scikit-learn QuantileRegressor", _quantile_regressor, ())
