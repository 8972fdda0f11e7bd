"""What the PU classifiers share: labels, the prior, the problem and predictions."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, PusolveWarning
from pusolve.learn import responses
from pusolve.learn.estimator import Estimator, has_probabilities
from pusolve.learn.inputs import target_column
from pusolve.learn.prior import PriorEstimate, estimate_prior, for_sampling
from pusolve.learn.risk import accuracy_of_table, check_sampling
from pusolve.losses import LOSSES, Array, Loss, get_loss
from pusolve.options import as_flag, as_positive, as_prior
from pusolve.problems.labels import positive_mask
from pusolve.public import PUProblem, WeightedPUProblem
from pusolve.rows.load import beside_memory
from pusolve.solvers import Solution
from pusolve.statistics.mixture import vague_prior


def _problem_for(loss: Loss) -> Any:
    """Return the kind of problem whose risk is unbiased under the loss, if one can be solved."""
    if not PUProblem.why_not(loss):
        return PUProblem
    return WeightedPUProblem if loss.symmetric and not WeightedPUProblem.why_not(loss) else None


class BasePUEstimator(ClassifierMixin, Estimator):
    """A classifier whose ``_positive_scores`` are above 0 for the positive class."""

    _task = "pu"
    prior: Any
    prior_: float
    sampling: str
    pos_label: Any
    tol: float
    prior_estimate_: PriorEstimate | None
    _positive_first = False  # Whether ``classes_`` starts with the positive label.

    def _positive_scores(self, X: Any) -> Any:
        raise NotImplementedError

    def decision_function(self, X: Any) -> Any:
        """Return each row's score. Above 0 means ``classes_[1]``, as everywhere in scikit-learn.

        That is the positive label, unless ``pos_label`` sorts before the other one.
        """
        check_is_fitted(self, "prior_")
        scores = self._positive_scores(X)
        return -scores if self._positive_first else scores

    def predict(self, X: Any) -> Any:
        """Return each row's likelier label."""
        check_is_fitted(self, "prior_")
        return responses.labels(self._positive_scores(X), self._labels)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Estimate the true accuracy from PU labels, as 1 − ``pu_risk`` at ``prior_``.

        A hidden positive that is found does not count as a mistake. Where ``y`` holds the true
        classes, use scikit-learn's ``accuracy_score``.
        """
        check_is_fitted(self, "prior_")
        called = np.asarray(self._positive_scores(X)) > 0
        positive = self._labels.tolist()[1]
        return accuracy_of_table(called, y, positive, sample_weight, self.sampling, self.prior_)

    @property
    def _labels(self) -> NDArray[Any]:
        """The other label, and then the positive one."""
        return self.classes_[::-1] if self._positive_first else self.classes_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        # On fully labelled data the estimate is that no positives are hidden, so none are found.
        tags.classifier_tags.poor_score = isinstance(self.prior, str)
        return tags

    def _check_options(self) -> None:
        """Catch a mistaken option before any time is spent on the prior."""
        check_sampling(self.sampling)
        as_positive(self.tol, "tol")
        if not isinstance(self.prior, str):
            as_prior(self.prior)
        elif self.prior != "auto":
            raise InputError(
                f'prior must be a number between 0 and 1, or "auto", got {self.prior!r}.'
            )

    def _read_labels(self, y: Any, n_rows: int | None) -> NDArray[np.bool_]:
        """Set ``classes_``, and return which rows are labelled positives."""
        y = target_column(self, y if n_rows is None else beside_memory(y, "y", n_rows, "X"))
        if n_rows is not None and len(y) != n_rows:
            raise InputError(
                f"y has {len(y)} labels, but X has {n_rows} rows. Give one label a row."
            )
        distinct = list(dict.fromkeys(y.tolist())) if y.dtype == object else np.unique(y).tolist()
        pos_label = self.pos_label
        numeric = all(isinstance(label, Real) and math.isfinite(label) for label in distinct)
        if pos_label is None and numeric and len(distinct) == 2:
            pos_label = max(distinct)
            if sorted(distinct) not in ([0, 1], [-1, 1]):
                warnings.warn(
                    f"y holds {min(distinct)!r} and {pos_label!r}. The larger is taken as "
                    "positive, as in scikit-learn; pass pos_label to say which is.",
                    PusolveWarning,
                    stacklevel=3,
                )
        try:
            labelled, negative, positive = positive_mask(y, pos_label, name="y")
        except InputError as error:
            # scikit-learn's tools recognise these two faults by their wording.
            if len(distinct) > 2 and numeric and any(label % 1 for label in distinct):
                raise InputError(f"Unknown label type: continuous. {error}") from None
            if len(distinct) > 2:
                raise InputError(f"Only binary classification is supported. {error}") from None
            if len(distinct) == 1:
                raise InputError(f"{error} There is only one class.") from None
            raise
        if negative is None:
            raise InputError(
                f"y has only one class: every row is labelled {positive!r}. Add unlabeled rows."
            )
        self._positive_first = type(positive) is type(negative) and positive < negative
        ordered = [positive, negative] if self._positive_first else [negative, positive]
        self.classes_ = np.array(ordered, dtype=y.dtype)
        if self._positive_first:
            warnings.warn(
                f"pos_label={positive!r} sorts before {negative!r}. As everywhere in scikit-learn, "
                f"decision_function is then high for {negative!r}, and the chance of a positive is "
                "column 0 of predict_proba. Rank by that column, or recode the labels to 0/1.",
                PusolveWarning,
                stacklevel=3,
            )
        return labelled

    def _warn_of_a_vague_prior(self, stacklevel: int) -> None:
        found = getattr(self, "prior_estimate_", None)
        if found is not None and (message := vague_prior(found.prior, found.low, found.high)):
            warnings.warn(message, PusolveWarning, stacklevel=stacklevel + 1)


@dataclass(eq=False, repr=False)
class BasePUClassifier(BasePUEstimator):
    """A classifier that minimises the PU risk of a loss."""

    prior: float | str = "auto"
    _: KW_ONLY
    loss: str | Loss = "double_hinge"
    sampling: str = "two-sample"
    pos_label: Any = None
    nonnegative: bool = False
    fit_intercept: bool = True
    penalty: Any = None
    constraints: Any = ()
    solver: Any = "auto"
    tol: float = 1e-8
    random_state: Any = 0

    @available_if(has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Return the chance of each of ``classes_``, for rows like the unlabeled ones.

        The chance of a positive is 1/(1 + e^−f) under the logistic loss, and (f + 1)/2, clipped to
        [0, 1], under the squared loss. A loss with a kink has none.
        """
        check_is_fitted(self, "prior_")
        found = responses.chances(self._positive_scores(X), get_loss(self.loss))
        return found[:, ::-1] if self._positive_first else found

    def _check_options(self) -> None:
        super()._check_options()
        loss = get_loss(self.loss)
        if (kind := _problem_for(loss)) is None:
            accepted = ", ".join(name for name, each in LOSSES.items() if _problem_for(each))
            raise InputError(
                f"The PU risk of the {loss.name} loss is not convex, so it cannot be fitted. Use "
                f"one of: {accepted}."
            )
        if as_flag(self.nonnegative, "nonnegative") and kind is not PUProblem:
            raise InputError('nonnegative=True needs a convex loss, such as "double_hinge".')

    def _set_prior(self, X: Any, labelled: NDArray[np.bool_], weight: Array) -> None:
        """Set ``prior_`` and ``prior_estimate_``."""
        if isinstance(self.prior, str):
            samples = (X[labelled], weight[labelled]), (X[~labelled], weight[~labelled])
            self._estimate_prior(*samples, float(weight @ labelled / weight.sum()))
        else:
            self.prior_, self.prior_estimate_ = float(self.prior), None

    def _estimate_prior(
        self, pos: tuple[Any, Any], unl: tuple[Any, Any], labelled_share: float
    ) -> None:
        """Set the prior from labelled and other rows, each given with its weights."""
        hidden = estimate_prior(
            pos[0], unl[0], pos_weight=pos[1], unl_weight=unl[1], random_state=self.random_state
        )
        self.prior_estimate_ = for_sampling(hidden, labelled_share, self.sampling)
        self.prior_ = self.prior_estimate_.prior
        self._warn_of_a_vague_prior(stacklevel=4)

    def _problem(self, X: Any, labels: Any, sample_weight: Any, lam: float, **changes: Any) -> Any:
        options: dict[str, Any] = {
            "loss": self.loss,
            "sampling": self.sampling,
            "fit_intercept": self.fit_intercept,
            **self._terms,
        }
        if self.nonnegative:
            options["nonnegative"] = True
        return _problem_for(get_loss(self.loss)).from_labels(
            X, labels, lam=lam, sample_weight=sample_weight, **options | changes
        )

    def _keep(self, solution: Solution) -> None:
        self.solution_ = solution
        self.coef_, self.intercept_ = solution.coef, solution.intercept
