"""What ``LinearRegressor`` and ``LinearClassifier`` share: from a table to a certified fit."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, unknown_choice
from pusolve.learn import restating
from pusolve.learn.columns import Ranges
from pusolve.learn.estimator import Estimator
from pusolve.learn.features import column_scale, moments
from pusolve.learn.inputs import as_count, descending_lams, weights_or_ones
from pusolve.learn.responses import with_offset
from pusolve.losses import Array, Loss, get_loss
from pusolve.options import as_flag, as_positive
from pusolve.problems import Term, mean_loss
from pusolve.public import Problem
from pusolve.rows import is_dask
from pusolve.rows.columns import centring_fills, scaled
from pusolve.solvers import Solution, solve
from pusolve.solvers.progress import Progress
from pusolve.statistics import CrossValidation, cross_validate
from pusolve.statistics.folds import folds_for, split_masks
from pusolve.statistics.inference import KINDS, coefficient_names, error_table, standard_errors
from pusolve.statistics.selection import RULES, search_lams


@dataclass(eq=False, repr=False)
class BaseLinear(Estimator):
    """Minimises mean_loss(loss, X, y) + lam·penalty. ``LinearRegressor`` has the parameters."""

    loss: str | Loss = "squared"
    _: KW_ONLY
    lam: Any = "cv"
    penalty: Any = None
    constraints: Any = ()
    cv: Any = 10
    rule: str = "min"
    standardize: bool = True
    fit_intercept: bool = True
    solver: Any = "auto"
    tol: float = 1e-8
    random_state: Any = 0
    progress: Progress = False

    _missing, _has_offset = "indicate", False

    def _targets(self, y: Any, weight: Array | None) -> tuple[Loss, Any, Any]:
        """Return the loss and the labels for ``mean_loss``, and what a splitter is to see."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, groups: Any = None
    ) -> Self:
        """Choose λ if it is open, and fit all rows.

        ``offset`` is added to each row's score, as the logarithm of an exposure is for counts.
        ``groups`` is passed to a ``cv`` splitter that needs it.
        """
        lam = self._given_lam()
        X, weight = self._encoded(X, lazy=True), None
        if not is_dask(X):
            weight = weights_or_ones(sample_weight, "sample_weight", X.shape[0], "X")
        self._ranges = None if is_dask(X) else Ranges.of(X, weight)
        loss, y, strata = self._targets(y, weight)
        Z = self._standardised(X, sample_weight if weight is None else weight)
        problem = self._problem(loss, Z, y, sample_weight=sample_weight, offset=offset)
        own = problem.constraints
        if lam == 0 and not own:
            own = tuple(restating.reference_levels(self._encoder, self.fit_intercept))
        if own:
            moved = [restating.in_scaled_units(each, self.scale_) for each in own]
            problem = problem.replace(constraints=moved)
        self.cv_: CrossValidation | None = None
        self._has_offset, start = offset is not None, None
        if lam is None:
            lam, start = self._choose(problem, own, strata, weight, groups)
        self.lam_ = lam
        self._solve(problem.replace(lam=lam), own, start)
        return self

    def _given_lam(self) -> float | None:
        """Check the options, and return λ unless it is to be chosen."""
        if self.rule not in RULES:
            raise unknown_choice("rule", self.rule, RULES)
        if isinstance(self.lam, str) and self.lam != "cv":
            raise InputError(f'lam must be a number, a list of them or "cv", got {self.lam!r}.')
        return None if np.iterable(self.lam) else as_positive(self.lam, "lam", or_zero=True)

    def _standardised(self, X: Any, weight: Any) -> Any:
        """Set ``scale_``, and divide by it. The intercept does all that centring would."""
        self.scale_ = np.ones(self.n_features_in_ if is_dask(X) else X.shape[1])
        if not as_flag(self.standardize, "standardize"):
            return X
        self.scale_ = column_scale(*moments(X, weight)[:2])
        return scaled(X, 0 * self.scale_, self.scale_) if centring_fills(X) else X / self.scale_

    def _problem(self, loss: Loss, X: Any, y: Any, **per_row: Any) -> Problem:
        ((_, atom),) = mean_loss(loss, X, y, **per_row).multiples
        labels = {"classes": tuple(self.classes_.tolist())} if loss.name == "multinomial" else {}
        risk = Term.of(replace(atom, names=self._names, **labels))
        return Problem(risk, lam=1.0, fit_intercept=self.fit_intercept, **self._feature_terms)

    def _choose(
        self, problem: Problem, own: tuple[Any, ...], y: Any, weight: Array | None, groups: Any
    ) -> tuple[float, Solution | None]:
        """Return the chosen λ, and a start for it. ``own`` are the constraints in own units."""
        folds, seed = self.cv, self.random_state
        if hasattr(folds, "split") and not isinstance(folds, str):
            folds = split_masks(folds, np.zeros((problem.samples["X"].n_rows, 1)), y, groups, "cv")
        elif groups is not None:
            raise InputError("groups needs a cv that uses them, such as GroupKFold(10).")
        elif isinstance(folds, Integral):
            folds = folds_for(as_count(folds, "cv", 2), weight, y, seed)
        lams = None if isinstance(self.lam, str) else descending_lams(self.lam, allow_zero=True)
        options = {"folds": folds, "random_state": seed, "tol": self.tol, "progress": self.progress}
        if lams is None:
            found = search_lams(problem, standardised=self.standardize, **options)
        else:
            found = cross_validate(problem, lams, **options)
        self.cv_ = replace(found, path=restating.path_in_own_units(found.path, self.scale_, own))
        lam = found.lam_min if self.rule == "min" else found.lam_1se
        return lam, found.path[found.lams.tolist().index(lam)]

    def _solve(self, problem: Problem, own: tuple[Any, ...], start: Solution | None) -> None:
        """Set the solution and the coefficients."""
        # A path solves a quadratic exactly, which leaves a last solve nothing to finish.
        exact = self.solver == "auto" and getattr(get_loss(self.loss).shape, "curvature", None)
        if exact and start and start.excess <= self.tol * start.scale:
            solution = replace(start, tol=self.tol)
        else:
            options: dict[str, Any] = {"tol": self.tol, "progress": self.progress}
            solution = solve(problem, self.solver, start=start, **options)
        if problem.layout and not (problem.layout.is_separable or self.lam_ or self._terms):
            # Only the differences between the classes count.
            solution = replace(solution, coef=solution.coef - solution.coef.mean(axis=0))
        self._errors = standard_errors(problem, solution)
        self.solution_: Any = restating.in_own_units(solution, self.scale_, own)
        self.coef_, self.intercept_ = self.solution_.coef, self.solution_.intercept

    def _scores(self, X: Any, offset: Any) -> Any:
        check_is_fitted(self, "solution_")
        return with_offset(self._linear_scores(X), offset, self._has_offset)

    def summary(self, level: float = 0.95, *, kind: str = "robust") -> pd.DataFrame:
        """Return the coefficients by name, with the errors and intervals of ``infer``.

        Where ``infer`` refuses, as under ``l1()``, there is only the column ``coef``, and the
        frame's ``attrs["note"]`` says why. The intervals take λ as given, even if it was chosen.
        """
        check_is_fitted(self, "solution_")
        if kind not in KINDS:
            raise unknown_choice("kind", kind, KINDS)
        outputs = getattr(self, "classes_", range(len(self.coef_))) if self.coef_.ndim > 1 else ()
        names = coefficient_names(
            self._names, self.coef_.shape[-1], self.fit_intercept, list(outputs)
        )
        coef = np.append(self.coef_, self.intercept_)[: len(names)]
        if isinstance(found := self._errors[kind], str):
            table = pd.DataFrame({"coef": coef}, index=pd.Index(names))
            table.attrs["note"] = found
            return table
        errors, dof = found
        scale = np.append(self.scale_ + 0 * self.coef_, np.ones_like(self.intercept_))
        return error_table(names, coef, errors / scale[: len(names)], dof, level)
