"""A ranker of unlabeled rows that needs no prior."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, unknown_choice
from pusolve.learn.classifier_base import BasePUEstimator
from pusolve.learn.inputs import as_count, decline_dask, pu_weights
from pusolve.learn.ranking.bases import KINDS
from pusolve.learn.ranking.ensemble import Ensemble
from pusolve.learn.ranking.members import log_ratio
from pusolve.losses import Array


class PURanker(Ensemble, BasePUEstimator):
    """Rank rows by how much they resemble the labelled positives, with no need of a prior.

    The score is log(p_P(x) / p_U(x)), the log of the ratio of the densities of the positives and of
    the rows without a label. It is an average of logistic regressions of P against U on several
    bases, each a certified convex solve. Columns may be in any units. ``X`` may be sparse, or
    a frame with categories, dates and free text, as ``FrameEncoder`` takes it.

    Parameters
    ----------
    prior : float or "auto", default "auto"
        The share of positives (see ``sampling``). It sets the threshold of ``predict`` and the
        probabilities, and never the order. "auto" estimates it from the held-out scores.
    basis : {"auto", "linear", "additive", "gaussian", "laplace"}, default "auto"
        The kind of basis. "auto" takes every kind that suits the shape of the data.
    sampling, pos_label
        As in ``PUClassifier``.
    cv : int, splitter or list of (train, test) indices, optional
        How rows are held out. By default it is one at a time, or in five folds where ``fit`` is
        given ``groups`` or a basis has over 1,000 functions. Copies of a row go with it.
    n_centers : int, default 250
        The number of functions in a Gaussian or Laplace basis.
    max_rows : int, default 20,000
        The fit takes at most this many rows of each kind, drawn by weight.
    penalty, constraints
        As in ``ClassificationProblem``, on the coefficients of the scaled columns. With either, the
        linear basis is the only one, and rows are held out in folds.
    solver, tol
        As in ``PUClassifier``.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the draws of rows, centres and folds.
    progress : bool or callable, default False
        Show progress on standard error, or pass each line of it to this function.

    Attributes
    ----------
    members_ : tuple of Member
        The model. The log density ratio is the sum of each member's ``weight`` times its
        ``scores(X)``. A member and its ``basis`` are dataclasses of arrays, numbers and a name.
    threshold_, slope_ : float
        A row's score is the log density ratio minus ``threshold_``, and the log odds of a positive
        are ``slope_`` times that. With ``members_`` and ``classes_``, that is all of the model.
    held_out_scores_ : array of shape (n_rows,)
        The log density ratio of each training row, under a fit that left it and its copies out.
        It is NaN for a row that was fitted but is in no test part of ``cv``. Where these scores
        do no better than a constant, they are all 0.
    held_out_auc_ : float
        The chance that a labelled positive outscores a row without a label, by those scores.
        Hidden positives cap it at 1 − π/2, where π is their share.
    at_chance_ : bool
        Whether that AUC is within its noise of ½. The data then say nothing about the prior.
    solutions_ : tuple of Solution
        The certified solution of each member. On a Gaussian or Laplace basis it is in coordinates
        in which ‖w‖ is the kernel norm.
    lams_ : array
        The penalty of each member.
    classes_, prior_, prior_estimate_
        As in ``PUClassifier``.
    """

    _missing = "error"

    def fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Fit to the rows ``X``, whose labelled positives are marked in ``y``.

        Rows with the same value in ``groups``, such as a block on a map, are held out together.
        """
        decline_dask(self, None, X, y, sample_weight)
        self._check_options()
        if self.basis not in tuple(KINDS):
            raise unknown_choice("basis", self.basis, KINDS)
        if self._terms and "linear" not in KINDS[self.basis]:
            raise InputError(
                "penalty and constraints are for the coefficients of the columns, which "
                f'basis={self.basis!r} does not have. Use basis="linear".'
            )
        as_count(self.n_centers, "n_centers", 1)
        as_count(self.max_rows, "max_rows", 2)
        X = self._encoded(X)
        labelled = self._read_labels(y, X.shape[0])
        weight = pu_weights(sample_weight, labelled)
        self._learn(X, labelled, weight, groups, self._feature_terms, self._names)
        return self

    def log_density_ratio(self, X: Any) -> Array:
        """Return log(p_P(x) / p_U(x)) for each row. It does not depend on the prior."""
        check_is_fitted(self, "members_")
        return self._scored(X, partial(log_ratio, self.members_))

    def _positive_scores(self, X: Any) -> Array:
        return self.log_density_ratio(X) - self.threshold_

    def predict(self, X: Any) -> Any:
        """Return each row's likelier label."""
        labels = super().predict(X)
        self._warn_of_a_vague_prior(stacklevel=2)
        return labels

    def predict_proba(self, X: Any) -> Array:
        """Return the chance of each of ``classes_``, for rows like the unlabeled ones."""
        log_odds = self.decision_function(X) * self.slope_
        self._warn_of_a_vague_prior(stacklevel=2)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def recall_at(self, k: int) -> float:
        """Estimate the share of the hidden positives that are among the top ``k`` unlabeled rows.

        It is the share of the labelled positives whose held-out score would put them there, and
        needs no prior.

        Parameters
        ----------
        k : int
            A number of the training rows without a label.

        Returns
        -------
        float
        """
        check_is_fitted(self, "held_out_scores_")
        return super().recall_at(as_count(k, "k", 0))

    @property
    def _keeps_empty_columns(self) -> bool:
        """A penalty or a constraint may be written for every column."""
        return bool(self._terms)
