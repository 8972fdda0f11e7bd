"""Ridge regression: ``LinearRegressor`` on the columns as given, with λ on ridge's own scale."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError, unknown_choice
from pusolve.learn.inputs import decline_dask, descending_lams
from pusolve.learn.linear import LinearRegressor
from pusolve.losses import Loss, get_loss
from pusolve.options import as_positive
from pusolve.problems import l2
from pusolve.public import Problem, RidgeProblem
from pusolve.rows import is_dask
from pusolve.solvers import Solution, solve
from pusolve.solvers.driver import Driver, working
from pusolve.solvers.targets import solve_targets
from pusolve.statistics.inference import KINDS
from pusolve.statistics.leave_one_out import ridge_data, ridge_errors

_CRITERIA = ("loo", "gcv")


class RidgeRegressor(LinearRegressor):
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

    standardize, _task = False, "ridge"
    _missing: Any = None
    # Standard errors would take longer than the fit.
    _errors = dict.fromkeys(KINDS, "For standard errors, use LinearRegressor.")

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
        self.lam, self.fit_intercept = lam, fit_intercept
        self.penalty, self.constraints, self.solver, self.tol = penalty, constraints, solver, tol

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:  # type: ignore[override]
        """Solve the ridge problem on ``X`` and ``y``."""
        fit = partial(super().fit, X, sample_weight=sample_weight)
        if not (is_dask(y) and y.ndim == 2 and y.shape[1] > 1):
            return fit(y)
        # One problem for all the targets would collect them.
        targets = [y[name] for name in y.columns] if hasattr(y, "columns") else y.T
        self._keep([fit(target).solution_ for target in targets])
        return self

    def _given_lam(self) -> float | None:
        return as_positive(self.lam, "lam", or_zero=True)

    def _problem(self, loss: Loss | str, X: Any, y: Any, **per_row: Any) -> Problem:
        if len(y.shape) == 1:
            options = {"fit_intercept": self.fit_intercept, **self._terms}
            found = RidgeProblem(X, y, lam=1.0, sample_weight=per_row["sample_weight"], **options)
            return found.named(self._names)
        joint = super()._problem(get_loss(loss), X, y, **per_row)
        if joint.layout and not joint.layout.is_separable:
            raise InputError("Ridge fits each target alone. For group_lasso, use LinearRegressor.")
        return joint.replace(risk=joint.risk / 2, penalty=joint.penalty or 2 * l2())

    def _solve(self, problem: Problem, *_: Any) -> None:
        """Give each target the solution of its ``RidgeProblem``, from one Gram matrix if it can."""
        problems: Iterable[Problem] = [problem]
        if problem.layout:
            driver, lams = Driver(problem, self.solver, self.tol, None, None), np.array([self.lam_])
            with working():  # The dual of a ridge problem is half the slope of the square.
                if found := not driver.solver and solve_targets(driver, lams, apart=0.5):
                    return self._keep(list(found))
            X, Y, weight = ridge_data(problem)
            problems = (self._problem(self.loss, X, y, sample_weight=weight) for y in Y.T)
        self._keep([solve(x.replace(lam=self.lam_), self.solver, tol=self.tol) for x in problems])

    def _keep(self, solutions: list[Solution]) -> None:
        if len(solutions) == 1:
            [self.solution_] = solutions
            self.coef_, self.intercept_ = self.solution_.coef, self.solution_.intercept
        else:
            self.solution_, self.coef_ = tuple(solutions), np.array([x.coef for x in solutions])
            self.intercept_ = np.array([x.intercept for x in solutions])


class RidgeRegressorCV(RidgeRegressor):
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
        self.lams, self.criterion, self.fit_intercept = lams, criterion, fit_intercept
        self.penalty, self.constraints, self.solver, self.tol = penalty, constraints, solver, tol

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:  # type: ignore[override]
        """Choose λ, then solve the ridge problem on all rows."""
        decline_dask(self, "RidgeRegressor", X, y, sample_weight)
        return super().fit(X, y, sample_weight)

    def _given_lam(self) -> None:
        if self.criterion not in _CRITERIA:
            raise unknown_choice("criterion", self.criterion, _CRITERIA)
        if self._terms and self.criterion == "gcv":
            raise InputError(
                'criterion="gcv" holds only for the plain penalty without constraints. Use "loo".'
            )

    def _choose(self, problem: Problem, *_: Any) -> tuple[float, None]:
        lams = None if self.lams is None else descending_lams(self.lams, allow_zero=True)
        self.cv_results_ = ridge_errors(problem, lams, self.criterion, self.tol, not self._terms)
        self.lams_, risks = self.cv_results_["lam"], self.cv_results_["mean_risk"]
        self.best_index_, self.cv_risk_ = int(np.argmin(risks)), float(risks.min())
        return float(self.lams_[self.best_index_]), None
