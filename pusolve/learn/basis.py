"""Gaussian basis functions, which turn a linear model into a non-linear one."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pusolve.learn.columns import Ranges
from pusolve.learn.estimator import Estimator
from pusolve.learn.inputs import as_count, validated
from pusolve.learn.ranking.members import MEDIAN_ROWS, gaussian, median_distance
from pusolve.losses import Array
from pusolve.options import as_positive
from pusolve.statistics.sampling import make_rng


@dataclass(eq=False, repr=False)
class GaussianBasis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Map each row x to exp(−‖x − c‖² / 2σ²), one column for each centre c.

    Distances mix the columns, so give them comparable units first. The centres are training rows,
    so a saved model with this step holds those rows.

    Parameters
    ----------
    sigma : float, optional
        The width σ. By default, the median distance between different training rows.
    n_centers : int or None, default 100
        How many training rows to draw as centres. With None, or with fewer rows, all are used.
    random_state : int, Generator, RandomState or None, default 0

    Attributes
    ----------
    centers_ : array or CSR matrix of shape (n_centers, n_features)
        Sparse where the training rows were.
    sigma_ : float
    """

    sigma: float | None = None
    _: KW_ONLY
    n_centers: int | None = 100
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the centres and the width. ``y`` is ignored."""
        sigma = None if self.sigma is None else as_positive(self.sigma, "sigma")
        count = None if self.n_centers is None else as_count(self.n_centers, "n_centers", 1)
        X = validated(self, X, reset=True)
        self._ranges = Ranges.of(X)
        order = make_rng(self.random_state).permutation(X.shape[0])
        self.centers_ = X[np.sort(order[:count])].astype(np.float64)
        self.sigma_ = sigma or median_distance(X[order[:MEDIAN_ROWS]])
        return self

    def transform(self, X: Any) -> Array:
        """Return the basis functions at the rows of ``X``, of shape (n_rows, n_centers)."""
        check_is_fitted(self)
        return self._scored(X, lambda X: gaussian(X, self.centers_, self.sigma_))

    @property
    def _n_features_out(self) -> int:
        return self.centers_.shape[0]
