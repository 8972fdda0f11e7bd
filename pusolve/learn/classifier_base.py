"""What the PU classifiers share: labels, the prior, the problem and predictions."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from pusolve.errors import InputError, PusolveWarning
from pusolve.learn.inputs import target_column, weights_or_ones
from pusolve.learn.prior import PriorEstimate, estimate_prior
from pusolve.learn.risk import check_sampling
from pusolve.losses import Array, get_loss
from pusolve.problems import PUProblem, WeightedPUProblem
from pusolve.problems.labels import positive_mask
from pusolve.problems.options import as_flag, as_prior
from pusolve.solvers import Solution

_LOSSES = ("double_hinge", "logistic", "squared", "ramp")


def _has_probabilities(classifier: Any) -> bool:
    if classifier.loss not in ("logistic", "squared"):
        raise AttributeError(
            f'predict_proba needs loss="logistic" or "squared", not {classifier.loss!r}. '
            "decision_function ranks rows under any loss."
        )
    return True


class BasePUClassifier(ClassifierMixin, BaseEstimator):
    """A classifier with a ``decision_function`` that is above 0 for the positive class."""

    prior: Any
    loss: str
    sampling: str
    pos_label: Any
    nonnegative: bool
    fit_intercept: bool
    random_state: Any

    def predict(self, X: Any) -> Any:
        """Return the positive label where the score is above 0, and the other label elsewhere."""
        return _pointwise(self.decision_function(X), _labels, self.classes_)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Return the chances of being negative and positive, for rows like the unlabeled ones.

        The chance of a positive is 1/(1 + e^−f) under the logistic loss, and (f + 1)/2, clipped to
        [0, 1], under the squared loss. Other losses have none.
        """
        return _pointwise(self.decision_function(X), _probabilities, self.loss)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        # On fully labelled data the estimate is that no positives are hidden, so none are found.
        tags.classifier_tags.poor_score = isinstance(self.prior, str)
        return tags

    def _check_options(self) -> None:
        """Catch a mistaken option before any time is spent on the prior."""
        check_sampling(self.sampling)
        if not isinstance(self.prior, str):
            as_prior(self.prior)
        elif self.prior != "auto":
            raise InputError(
                f'prior must be a number between 0 and 1, or "auto", got {self.prior!r}.'
            )
        if get_loss(self.loss).name not in _LOSSES:
            raise InputError(
                f"The PU risk of the {self.loss} loss is not convex, so it cannot be fitted. Use "
                f"one of: {', '.join(_LOSSES)}."
            )
        if as_flag(self.nonnegative, "nonnegative") and self.loss == "ramp":
            raise InputError('nonnegative=True needs a convex loss, such as "double_hinge".')

    def _read_labels(self, y: Any, n_rows: int) -> NDArray[np.bool_]:
        """Set ``classes_``, and return which rows are labelled positives."""
        y = target_column(self, y)
        if len(y) != n_rows:
            raise InputError(
                f"y has {len(y)} labels, but X has {n_rows} rows. Give one label a row."
            )
        distinct = list(dict.fromkeys(y.tolist())) if y.dtype == object else np.unique(y).tolist()
        self._set_classes(distinct, y.dtype, y)
        return y == self.classes_[1]

    def _set_classes(self, distinct: list[Any], dtype: Any, y: Any) -> None:
        pos_label = self.pos_label
        numeric = all(isinstance(label, Real) and np.isfinite(label) for label in distinct)
        if pos_label is None and numeric and len(distinct) == 2:
            pos_label = max(distinct)
            if sorted(distinct) not in ([0, 1], [-1, 1]):
                warnings.warn(
                    f"y holds {min(distinct)!r} and {pos_label!r}. The larger is taken as "
                    "positive, as in scikit-learn; pass pos_label to say which is.",
                    PusolveWarning,
                    stacklevel=4,
                )
        try:
            _, negative, positive = positive_mask(y, pos_label, name="y")
        except InputError as error:
            # scikit-learn's tools recognise these two faults by their wording.
            if len(distinct) > 2 and numeric and any(label % 1 for label in distinct):
                raise InputError(f"Unknown label type: continuous. {error}") from None
            if "different labels" in str(error):
                raise InputError(f"Only binary classification is supported. {error}") from None
            if len(distinct) == 1:
                raise InputError(f"{error} There is only one class.") from None
            raise
        if negative is None:
            raise InputError(
                f"y has only one class: every row is labelled {positive!r}. Add unlabeled rows."
            )
        self.classes_ = np.array([negative, positive], dtype=dtype)

    def _read_weights(self, sample_weight: Any, labelled: NDArray[np.bool_]) -> Array:
        weight = weights_or_ones(sample_weight, "sample_weight", len(labelled), "X")
        for rows, kind in ((labelled, "positive"), (~labelled, "unlabeled")):
            if not weight[rows].any():
                raise InputError(
                    f"sample_weight is zero on every {kind} row, which leaves only one class."
                )
        return weight

    def _set_prior(self, X: Any, labelled: NDArray[np.bool_], weight: Array) -> None:
        """Set ``prior_`` and ``prior_estimate_``."""
        self.prior_estimate_: PriorEstimate | None = None
        if not isinstance(self.prior, str):
            self.prior_ = float(self.prior)
            return
        hidden = estimate_prior(
            X[labelled],
            X[~labelled],
            pos_weight=weight[labelled],
            unl_weight=weight[~labelled],
            random_state=self.random_state,
        )
        if hidden.high == 1 or (hidden.low == 0 and self.sampling == "two-sample"):
            share = "all" if hidden.high == 1 else "none"
            warnings.warn(
                f"The data allow that {share} of the unlabeled rows are positive (estimate "
                f"{hidden.prior:.3g}, interval {hidden.low:.3g} to {hidden.high:.3g}), so the "
                "classifier may answer one class only. Give the prior, or more labelled rows.",
                PusolveWarning,
                stacklevel=3,
            )
        # With one sample the prior is a share of the whole table, labelled rows included.
        known = float(weight @ labelled / weight.sum()) if self.sampling == "one-sample" else 0.0
        shares = (known + (1 - known) * share for share in (hidden.prior, hidden.low, hidden.high))
        self.prior_estimate_ = PriorEstimate(*shares)
        self.prior_ = self.prior_estimate_.prior

    def _problem(self, X: Any, labelled: Any, sample_weight: Any, lam: float) -> Any:
        # The ramp is symmetric, so its weighted problem is the unbiased one.
        kind = WeightedPUProblem if self.loss == "ramp" else PUProblem
        return kind.from_labels(
            X,
            labelled,
            prior=self.prior_,
            lam=lam,
            loss=self.loss,
            sampling=self.sampling,
            sample_weight=sample_weight,
            fit_intercept=self.fit_intercept,
            **({"nonnegative": True} if self.nonnegative else {}),
        )

    def _keep(self, solution: Solution) -> None:
        self.solution_ = solution
        self.coef_, self.intercept_ = solution.coef, solution.intercept


def _pointwise(scores: Any, function: Any, option: Any) -> Any:
    return function(scores, option)


def _labels(scores: Array, classes: NDArray[Any]) -> NDArray[Any]:
    return classes[(scores > 0).astype(np.intp)]


def _probabilities(scores: Array, loss: str) -> Array:
    positive = expit(scores) if loss == "logistic" else np.clip((scores + 1) / 2, 0, 1)
    return np.column_stack([1 - positive, positive])
