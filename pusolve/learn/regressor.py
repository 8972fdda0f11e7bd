"""Ridge regression as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, unknown_choice
from pusolve.learn.columns import Ranges
from pusolve.learn.estimator import Estimator
from pusolve.learn.inputs import decline_dask, descending_lams, registered, target_columns
from pusolve.problems import mean_loss
from pusolve.public import Problem, RidgeProblem
from pusolve.rows import is_dask
from pusolve.solvers import solve
from pusolve.solvers.driver import Driver, working
from pusolve.solvers.targets import solve_targets
from pusolve.statistics.leave_one_out import ridge_errors

_CRITERIA = ("loo", "gcv")


class _Ridge(RegressorMixin, Estimator):
    """What the two regressors share."""

    fit_intercept: bool
    solver: Any
    tol: float
    solution_: Any

    def _pose(self, X: Any, y: Any, sample_weight: Any, lam: float) -> tuple[RidgeProblem, Any]:
        """Return the problem of the first target, and the other targets."""
        X = registered(self, X, reset=True)
        first, *others = target_columns(self, y)
        options = {"fit_intercept": self.fit_intercept, "sample_weight": sample_weight}
        problem = RidgeProblem(X, first, lam=lam, **options, **self._terms)
        self._ranges = None if is_dask(X) else Ranges.of(problem.X, problem.sample_weight)
        return problem, others

    def _solve(self, first: RidgeProblem, others: list[Any]) -> Self:
        """Solve for each target; for several, from one factorisation where that serves."""
        solutions: Any = None
        if others and self.solver == "auto" and not (self._terms or is_dask(first.X)):
            Y = np.array([first.y, *others]).T
            risk = mean_loss("squared", first.X, Y, sample_weight=first.sample_weight) / 2
            joint = Problem(
                risk,
                lam=first.lam,
                penalty=first.statement.penalty,
                fit_intercept=first.fit_intercept,
            )
            joint = joint.named(first.feature_names)
            with working():
                driver = Driver(joint, "auto", self.tol, None, None)
                solutions = solve_targets(
                    driver, np.array([first.lam]), apart=first.statement.dual_scale
                )
        problems = (first.replace(y=y) if k else first for k, y in enumerate([None, *others]))
        solutions = solutions or [solve(each, self.solver, tol=self.tol) for each in problems]
        if len(solutions) == 1:
            self.solution_ = solutions[0]
            self.coef_, self.intercept_ = self.solution_.coef, self.solution_.intercept
        else:
            self.solution_ = tuple(solutions)
            self.coef_ = np.array([solution.coef for solution in solutions])
            self.intercept_ = np.array([solution.intercept for solution in solutions])
        return self

    def predict(self, X: Any) -> Any:
        """Return ``X @ coef_.T + intercept_``, lazily where ``X`` is a Dask collection."""
        check_is_fitted(self, "solution_")
        return self._linear_scores(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class RidgeRegressor(_Ridge):
    """Ridge regression: minimise (1/2n)‖y − Xw − b‖² + λ‖w‖², with a certificate.

    ``y`` may have several columns, which are fitted with one factorisation. ``X`` and ``y`` may be
    Dask collections; each target then has its own passes.

    Parameters
    ----------
    lam : float, default 1e-3
        The penalty λ ≥ 0. scikit-learn's ``alpha`` is 2nλ.
    fit_intercept : bool, default True
    penalty : Term, optional
    constraints : sequence of bounds
        As in ``RidgeProblem``. ``l1()`` gives the lasso.
    solver : str or solver object, default "auto"
    tol : float, default 1e-8
        The relative duality gap that the answer must meet.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float, or array of shape (n_targets,)
    solution_ : Solution, or tuple of Solution
        The certified solution; with several targets, one for each.
    """

    def __init__(
        self,
        lam: float = 1e-3,
        *,
        fit_intercept: bool = True,
        penalty: Any = None,
        constraints: Any = (),
        solver: Any = "auto",
        tol: float = 1e-8,
    ) -> None:
        self._take(locals())

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the ridge problem on ``X`` and ``y``."""
        return self._solve(*self._pose(X, y, sample_weight, self.lam))


class RidgeRegressorCV(_Ridge):
    """Ridge regression that chooses λ by exact leave-one-out or generalised cross-validation.

    A row is left out whole, whatever its weight, and the other rows keep the penalty 2nλ‖w‖² on
    their sum of squares. Several targets share one λ, chosen by the mean of their errors.
    On sparse data with over 2,000 rows and columns, "loo" takes ten folds, which cost far less.

    Parameters
    ----------
    lams : list of float, optional
        The candidates. By default, 50 values that span the spectrum of ``X``.
    criterion : {"loo", "gcv"}, default "loo"
    penalty, constraints
        As in ``RidgeRegressor``. With either, the errors come from refitting: without each row in
        turn up to 100 rows, and in ten folds beyond. ``gcv`` and ``dof`` are then NaN, as is
        ``loo`` with folds, and the default grid is that of ``LinearRegressor``.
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
        penalty: Any = None,
        constraints: Any = (),
        solver: Any = "auto",
        tol: float = 1e-8,
    ) -> None:
        self._take(locals())

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Choose λ, then solve the ridge problem on all rows."""
        decline_dask(self, "RidgeRegressor", X, y, sample_weight)
        if self.criterion not in _CRITERIA:
            raise unknown_choice("criterion", self.criterion, _CRITERIA)
        if self._terms and self.criterion == "gcv":
            raise InputError(
                'criterion="gcv" holds only for the plain penalty without constraints. Use "loo".'
            )
        lams = None if self.lams is None else descending_lams(self.lams, allow_zero=True)
        first, others = self._pose(X, y, sample_weight, 1.0)
        problems = [first, *(first.replace(y=target) for target in others)]
        self.cv_results_ = ridge_errors(problems, lams, self.criterion, self.tol)
        self.lams_, risks = self.cv_results_["lam"], self.cv_results_["mean_risk"]
        self.best_index_ = int(np.argmin(risks))
        self.lam_, self.cv_risk_ = float(self.lams_[self.best_index_]), float(risks.min())
        return self._solve(first.replace(lam=self.lam_), others)
