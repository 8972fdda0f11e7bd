"""Linear models under any loss, penalty and constraint, as scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from pusolve.errors import InputError
from pusolve.learn import responses
from pusolve.learn.estimator import has_probabilities
from pusolve.learn.inputs import read_classes, target_column
from pusolve.learn.linear_base import BaseLinear
from pusolve.losses import Argument, Array, Loss, get_loss
from pusolve.rows import is_dask
from pusolve.rows.columns import centring_fills, dense


class LinearRegressor(RegressorMixin, BaseLinear):
    """Minimise ``mean_loss(loss, X, y) + lam * penalty``, with λ given or cross-validated.

    ``X`` is a matrix, a Dask collection, or a frame that may have categories and missing cells, as
    ``FrameEncoder(missing="indicate")`` takes it.

    Parameters
    ----------
    loss : str or Loss, default "squared"
        Any loss for real targets or counts. The squared loss has no factor ½, so λ is twice
        glmnet's ``lambda`` and the ``alpha`` of scikit-learn's ``Lasso``.
    lam : float, list of float or "cv", default "cv"
        The penalty λ ≥ 0, or candidates for it. "cv" takes a grid that suits the data, which grows
        while the best value is at its end. At 0, each category's first level is held at zero.
    penalty : Term, optional
        The default is ``l2()``, and ``l1()`` gives the lasso. It acts on the standardised columns.
    constraints : sequence
        On ``coef_``, in the columns' own units.
    cv : int, array of fold labels, or splitter, default 10
    rule : {"min", "1se"}, default "min"
        Take the λ with the least held-out loss, or the largest within one standard error of it.
    standardize : bool, default True
        Penalise each coefficient as if its column had a standard deviation of 1.
    fit_intercept : bool, default True
    solver : str or solver object, default "auto"
        For the final fit.
    tol : float, default 1e-8
    random_state : int, Generator, RandomState or None, default 0
        Seeds the folds.
    progress : bool or callable, default False

    Attributes
    ----------
    coef_ : array of shape (n_features,), or (n_targets, n_features) if y has several columns
    intercept_ : float, or array of shape (n_targets,)
        In the columns' own units. A category has a coefficient for each level.
    lam_ : float
    cv_ : CrossValidation, or None if λ was given
    solution_ : Solution
        The certified solution. Its coefficients, and those of ``cv_.path``, are in own units too.
    scale_ : array of shape (n_features,)
        What each column was divided by.
    """

    _task = "regression"

    def _targets(self, y: Any, weight: Array | None) -> tuple[Loss, Any, Any]:
        loss = get_loss(self.loss)
        if loss.argument in (Argument.MARGIN, Argument.CLASS):
            raise InputError(
                f'The {loss.name} loss is for classes. Use LinearClassifier, or loss="binomial" '
                "for shares."
            )
        if not (y is None or is_dask(y) or np.ma.is_masked(y)):
            y = dense(y) if centring_fills(y) else np.asarray(y)
        if np.ma.is_masked(y) or getattr(y, "shape", ())[1:] in ((), (1,)):
            y = target_column(self, y)
        if isinstance(y, np.ndarray) and any(isinstance(each, str) for each in y.flat[:100]):
            raise InputError("y holds text, but a regression needs numbers. Use LinearClassifier.")
        if loss.likelihood and self.fit_intercept and isinstance(y, np.ndarray):
            responses.require_a_mean(loss, y, "y")
        return loss, y, None

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Return the fitted values on the scale of y: e^f under the Poisson loss, for example."""
        return responses.means(self._scores(X, offset), get_loss(self.loss).name)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return R²."""
        return responses.score(y, self.predict(X, offset), sample_weight, has_classes=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        name = getattr(self.loss, "name", self.loss)
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = name in ("poisson", "gamma", "tweedie")
        return tags


@dataclass(eq=False, repr=False)
class LinearClassifier(ClassifierMixin, BaseLinear):
    """Minimise ``mean_loss(loss, X, y) + lam * penalty``, with λ given or cross-validated.

    Parameters
    ----------
    loss : str or Loss, default "logistic"
        Any margin loss, such as "hinge". With more than two classes, "logistic" is the multinomial
        loss, and any other sets each class against the rest.
    lam, penalty, constraints, cv, rule, standardize, fit_intercept
        As in ``LinearRegressor``. A number of folds is stratified by class.
    solver, tol, random_state, progress
        As in ``LinearRegressor``.

    Attributes
    ----------
    classes_ : array
        The labels, sorted.
    coef_ : array of shape (n_features,), or (n_classes, n_features) with more than two classes
    intercept_ : float, or array of shape (n_classes,)
    lam_, cv_, solution_, scale_
        As in ``LinearRegressor``.
    """

    loss: str | Loss = "logistic"

    _task = "classification"

    def _targets(self, y: Any, weight: Array | None) -> tuple[Loss, Any, Any]:
        loss = get_loss(self.loss)
        if not loss.is_margin and loss.argument is not Argument.CLASS:
            raise InputError(f"The {loss.name} loss is for numbers. Use LinearRegressor.")
        self.classes_, codes, counts = read_classes(self, y, weight)
        if np.iterable(self.lam) and counts.min() < 2:
            raise InputError(
                f"The class {self.classes_.tolist()[counts.argmin()]!r} has only 1 sample, so a "
                "fold would have none to train on. Give lam, or drop or merge that class."
            )
        return *responses.class_targets(loss, codes, len(counts)), codes

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """Return each class's score; with two classes, one that is above 0 for ``classes_[1]``."""
        return self._scores(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Return each row's likeliest class."""
        return responses.labels(self._scores(X, offset), self.classes_)

    @available_if(lambda self: self.loss == "multinomial" or has_probabilities(self))
    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """Return the chance of each of ``classes_``, under a loss that gives one."""
        return responses.chances(self._scores(X, offset), get_loss(self.loss))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy."""
        return responses.score(y, self.predict(X, offset), sample_weight, has_classes=True)
