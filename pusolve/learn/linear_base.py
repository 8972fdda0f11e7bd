"""What ``LinearRegressor`` and ``LinearClassifier`` share: from a table to a certified fit."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, unknown_choice
from pusolve.learn import restating
from pusolve.learn.columns import Ranges
from pusolve.learn.estimator import Estimator
from pusolve.learn.features import column_scale, pooled_moments
from pusolve.learn.inputs import as_count, descending_lams, make_rng, weights_or_ones
from pusolve.learn.responses import with_offset
from pusolve.losses import Array, Loss
from pusolve.options import as_flag, as_positive
from pusolve.problems import Term, mean_loss
from pusolve.public import Problem
from pusolve.rows import is_dask, load_rows
from pusolve.rows.columns import scaled
from pusolve.solvers import solve
from pusolve.solvers.progress import Progress
from pusolve.statistics import CrossValidation, cross_validate
from pusolve.statistics.copies import dealt
from pusolve.statistics.inference import KINDS, coefficient_names, error_table, standard_errors
from pusolve.statistics.pu_folds import given_splits
from pusolve.statistics.selection import RULES, search_lams


class BaseLinear(Estimator):
    """Minimises mean_loss(loss, X, y) + lam·penalty. ``LinearRegressor`` has the parameters."""

    classes_: Any
    _missing = "indicate"
    _has_offset = False

    def __init__(
        self,
        loss: str | Loss = "squared",
        *,
        lam: Any = "cv",
        penalty: Any = None,
        constraints: Any = (),
        cv: Any = 10,
        rule: str = "min",
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
        tol: float = 1e-8,
        random_state: Any = 0,
        progress: Progress = False,
    ) -> None:
        self._take(locals())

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
        if self.rule not in RULES:
            raise unknown_choice("rule", self.rule, RULES)
        if isinstance(self.lam, str) and self.lam != "cv":
            raise InputError(f'lam must be a number, a list of them or "cv", got {self.lam!r}.')
        chooses = np.iterable(self.lam)
        lam = 1.0 if chooses else as_positive(self.lam, "lam", or_zero=True)
        X, weight = self._encoded(X, lazy=True), None
        if not is_dask(X):
            weight = weights_or_ones(sample_weight, "sample_weight", X.shape[0], "X")
        self._ranges = None if is_dask(X) else Ranges.of(X, weight)
        loss, y, strata = self._targets(y, weight)
        Z = self._standardised(X, sample_weight)
        ((_, atom),) = mean_loss(loss, Z, y, sample_weight=sample_weight, offset=offset).multiples
        labels = {"classes": tuple(self.classes_.tolist())} if loss.name == "multinomial" else {}
        risk, terms = Term.of(replace(atom, names=self._names, **labels)), self._feature_terms
        problem = Problem(risk, lam=lam, fit_intercept=self.fit_intercept, **terms)
        own = problem.constraints
        if not lam and not own:
            own = tuple(restating.reference_levels(self._encoder, self.fit_intercept))
        if own:
            moved = [restating.in_scaled_units(each, self.scale_) for each in own]
            problem = problem.replace(constraints=moved)

        self.lam_, self.cv_, start = lam, None, None
        if chooses:
            found = self._cross_validate(problem, strata, weight, groups)
            self.lam_ = found.lam_min if self.rule == "min" else found.lam_1se
            start = found.path[found.lams.tolist().index(self.lam_)]
            self.cv_ = replace(
                found, path=restating.path_in_own_units(found.path, self.scale_, own)
            )
        problem = problem.replace(lam=self.lam_)
        solution = solve(problem, self.solver, tol=self.tol, start=start, progress=self.progress)
        if labels and not (self.lam_ or self._terms):  # Only the classes' differences count.
            solution = replace(solution, coef=solution.coef - solution.coef.mean(axis=0))
        self._errors, self._has_offset = standard_errors(problem, solution), offset is not None
        self.solution_ = restating.in_own_units(solution, self.scale_, own)
        self.coef_, self.intercept_ = self.solution_.coef, self.solution_.intercept
        return self

    def _standardised(self, X: Any, weight: Any) -> Any:
        """Set ``scale_``, and divide by it. The intercept does all that centring would."""
        rows = load_rows(X, "X", weight=weight)[0]
        self.scale_ = np.ones(rows.n_features)
        if not as_flag(self.standardize, "standardize"):
            return X
        self.scale_ = column_scale(*pooled_moments(rows)[:2])
        return X / self.scale_ if is_dask(X) else scaled(X, 0 * self.scale_, self.scale_)

    def _cross_validate(
        self, problem: Problem, y: Any, weight: Array | None, groups: Any
    ) -> CrossValidation:
        folds, seed = self.cv, int(make_rng(self.random_state).integers(2**31))
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else seed
        if hasattr(folds, "split") and not isinstance(folds, str):
            folds = given_splits(folds, np.zeros((problem.samples["X"].n_rows, 1)), y, groups)
        elif groups is not None:
            raise InputError("groups needs a cv that uses them, such as GroupKFold(10).")
        elif isinstance(folds, Integral):
            n_rows = as_count(folds, "cv", 2) if weight is None else np.count_nonzero(weight)
            if n_rows < 2:
                raise InputError("Choosing lam takes 2 rows, and there is 1 sample. Give lam.")
            folds = min(as_count(folds, "cv", 2), n_rows)
            if y is not None and not any(atom.has_classes for _, atom in problem.risk.multiples):
                folds = dealt(
                    y if weight is None else np.where(weight > 0, y, -1), int(folds), seed
                )
        elif np.iterable(folds) and not isinstance(folds, str) and not hasattr(folds, "shape"):
            folds = list(folds)  # A generator serves only once.
        options = {"folds": folds, "random_state": seed, "tol": self.tol, "progress": self.progress}
        if isinstance(self.lam, str):
            return search_lams(problem, standardised=self.standardize, **options)
        return cross_validate(problem, descending_lams(self.lam, allow_zero=True), **options)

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
        names = coefficient_names(self._names, len(self.scale_), self.fit_intercept, list(outputs))
        coef = np.append(self.coef_, self.intercept_)[: len(names)]
        if isinstance(found := self._errors[kind], str):
            table = pd.DataFrame({"coef": coef}, index=pd.Index(names))
            table.attrs["note"] = found
            return table
        errors, dof = found
        scale = np.append(self.scale_ + 0 * self.coef_, np.ones_like(self.intercept_))
        return error_table(names, coef, errors / scale[: len(names)], dof, level)
