"""Gaussian basis functions, which turn a linear model into a non-linear one."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError
from pusolve.learn.columns import Ranges
from pusolve.learn.estimator import Estimator
from pusolve.learn.inputs import make_rng, validated
from pusolve.learn.ranking.members import MEDIAN_ROWS, gaussian, median_distance
from pusolve.losses import Array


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

    def __init__(
        self, sigma: float | None = None, *, n_centers: int | None = 100, random_state: Any = 0
    ) -> None:
        self.sigma = sigma
        self.n_centers = n_centers
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the centres and the width. ``y`` is ignored."""
        sigma = self.sigma
        if sigma is not None and not (isinstance(sigma, Real) and 0 < sigma < np.inf):
            raise InputError(
                f"sigma must be a positive number, or None for the median distance, got {sigma!r}."
            )
        check_n_centers(self.n_centers)
        X = validated(self, X, reset=True)
        self._ranges = Ranges.of(X)
        order = make_rng(self.random_state).permutation(X.shape[0])
        self.centers_ = X[np.sort(order[: self.n_centers])].astype(np.float64)
        self.sigma_ = median_distance(X[order[:MEDIAN_ROWS]]) if sigma is None else float(sigma)
        return self

    def transform(self, X: Any) -> Array:
        """Return the basis functions at the rows of ``X``, of shape (n_rows, n_centers)."""
        check_is_fitted(self)
        return self._scored(X, lambda X: gaussian(X, self.centers_, self.sigma_))

    @property
    def _n_features_out(self) -> int:
        return self.centers_.shape[0]


def check_n_centers(n_centers: Any) -> None:
    """Refuse anything but a positive whole number or None."""
    if n_centers is not None and not (isinstance(n_centers, Integral) and int(n_centers) > 0):
        raise InputError(
            f"n_centers must be a positive whole number, or None for every row, got {n_centers!r}."
        )
