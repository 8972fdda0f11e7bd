"""Ridge regression as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, unknown_choice
from pusolve.learn.inputs import decline_dask, descending_lams, registered, target_column
from pusolve.learn.leave_one_out import ridge_errors
from pusolve.problems import RidgeProblem
from pusolve.solvers import Solution, solve

_CRITERIA = ("loo", "gcv")


class _Ridge(RegressorMixin, BaseEstimator):
    """What the two regressors share once they are fitted."""

    def _keep(self, solution: Solution) -> Self:
        self.solution_ = solution
        self.coef_, self.intercept_ = solution.coef, solution.intercept
        return self

    def predict(self, X: Any) -> Any:
        """Return ``X @ coef_ + intercept_``, lazily where ``X`` is a Dask collection."""
        check_is_fitted(self, "solution_")
        return self.solution_.decision_function(registered(self, X, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class RidgeRegressor(_Ridge):
    """Ridge regression: minimise (1/2n)‖y − Xw − b‖² + λ‖w‖², with a certificate.

    ``X`` and ``y`` may be Dask collections.

    Parameters
    ----------
    lam : float, default 1e-3
        The penalty λ ≥ 0. scikit-learn's ``alpha`` is 2nλ.
    fit_intercept : bool, default True
    solver : str or solver object, default "auto"
    tol : float, default 1e-8
        The relative duality gap that the answer must meet.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : float
    solution_ : Solution
        The certified solution.
    """

    def __init__(
        self,
        lam: float = 1e-3,
        *,
        fit_intercept: bool = True,
        solver: Any = "auto",
        tol: float = 1e-8,
    ) -> None:
        self.lam = lam
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the ridge problem on ``X`` and ``y``."""
        problem = RidgeProblem(
            registered(self, X, reset=True),
            target_column(self, y),
            lam=self.lam,
            fit_intercept=self.fit_intercept,
            sample_weight=sample_weight,
        )
        return self._keep(solve(problem, self.solver, tol=self.tol))


class RidgeRegressorCV(_Ridge):
    """Ridge regression that chooses λ by exact leave-one-out or generalised cross-validation.

    A row is left out whole, whatever its weight, and the other rows keep the penalty 2nλ‖w‖² on
    their sum of squares.

    Parameters
    ----------
    lams : list of float, optional
        The candidates. By default, 50 values that span the spectrum of ``X``.
    criterion : {"loo", "gcv"}, default "loo"
    fit_intercept, solver, tol
        As in ``RidgeRegressor``.

    Attributes
    ----------
    lam_ : float
        The choice. Of equally good candidates, it is the largest.
    lams_ : array
        The candidates, from the largest down.
    cv_risk_ : float
        The estimated mean squared error at ``lam_``.
    cv_results_ : dict of arrays
        For each candidate: ``lam``, the mean squared errors ``loo`` and ``gcv``, ``mean_risk``
        (the one that ``criterion`` names), and the degrees of freedom ``dof``, intercept included.
    best_index_ : int
        The position of the choice in ``cv_results_``.
    coef_, intercept_, solution_
        As in ``RidgeRegressor``, at ``lam_``.
    """

    def __init__(
        self,
        lams: ArrayLike | None = None,
        *,
        criterion: str = "loo",
        fit_intercept: bool = True,
        solver: Any = "auto",
        tol: float = 1e-8,
    ) -> None:
        self.lams = lams
        self.criterion = criterion
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Choose λ, then solve the ridge problem on all rows."""
        decline_dask(self, "RidgeRegressor", X, y, sample_weight)
        if self.criterion not in _CRITERIA:
            raise unknown_choice("criterion", self.criterion, _CRITERIA)
        lams = None if self.lams is None else descending_lams(self.lams, allow_zero=True)
        problem = RidgeProblem(
            registered(self, X, reset=True),
            target_column(self, y),
            lam=1.0,
            fit_intercept=self.fit_intercept,
            sample_weight=sample_weight,
        )
        X, y, weight = problem.X, problem.y, problem.sample_weight
        if weight is not None and not weight.all():
            X, y, weight = X[weight > 0], y[weight > 0], weight[weight > 0]
        if len(y) < 2:
            raise InputError("Leave-one-out needs at least 2 samples, got 1 sample.")

        errors = ridge_errors(X, y, lams, weight=weight, fit_intercept=problem.fit_intercept)
        risks = getattr(errors, self.criterion)
        self.lams_ = errors.lams
        self.cv_results_ = {
            "lam": errors.lams,
            "mean_risk": risks,
            "loo": errors.loo,
            "gcv": errors.gcv,
            "dof": errors.dof,
        }
        self.best_index_ = int(np.argmin(risks))
        self.lam_ = float(errors.lams[self.best_index_])
        self.cv_risk_ = float(risks[self.best_index_])
        return self._keep(solve(problem.replace(lam=self.lam_), self.solver, tol=self.tol))
