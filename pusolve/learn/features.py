"""The features that ``PUClassifierCV`` tries, fitted to one set of training rows."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

from pusolve.learn.basis import GaussianBasis, gaussian, squared_distances
from pusolve.losses import Array

_BLOCK_ROWS = 20_000
# A column that is non-zero in fewer rows than this is scaled as if it were so in this many.
_RARE = 0.1


@dataclass(frozen=True)
class Features:
    """Scaling, then optionally a Gaussian basis.

    ``whitening`` is K^(−½) for the basis's values K at its own centres. A plain penalty on the
    whitened features is the kernel norm of the model, which does not depend on how the centres
    happen to cluster (the Nyström method).
    """

    mean: Array
    scale: Array
    basis: GaussianBasis | None = None
    whitening: Array | None = None

    def transform(self, X: Any) -> Any:
        """Return the features that the problem is posed on."""
        if self.basis is None:
            return self.scaled(X)
        return self.combine(X, self.whitening)

    def combine(self, X: Any, coef: Any) -> Array:
        """Multiply the scaled columns, or the basis functions, by ``coef``, a block at a time."""
        result = np.empty((X.shape[0], *coef.shape[1:]))
        for start in range(0, X.shape[0], _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            if self.basis is None and sp.issparse(X):
                # Centring would fill the matrix in.
                weights = (coef.T / self.scale).T
                result[rows] = X[rows] @ weights - self.mean @ weights
            elif self.basis is None:
                result[rows] = self.scaled(X[rows]) @ coef
            else:
                distances = squared_distances(self.scaled(X[rows]), self.basis.centers_)
                result[rows] = gaussian(distances, self.basis.sigma_) @ coef
        return result

    def scaled(self, X: Any) -> Any:
        """Return (X − mean) / scale. Sparse rows stay sparse where the mean is zero."""
        if not self.mean.any():
            if np.all(self.scale == 1):
                return X
            if sp.issparse(X):
                return X @ sp.diags_array(1 / self.scale)
        return ((X.toarray() if sp.issparse(X) else X) - self.mean) / self.scale


def fit_features(
    X: Any,
    weight: Array,
    widths: list[float | None],
    *,
    standardise: bool,
    centre: bool,
    n_centers: int | None,
    seed: int,
) -> list[Features]:
    """Return features for each width, a multiple of the median distance; None means linear."""
    d = X.shape[1]
    mean, scale = np.zeros(d), np.ones(d)
    if standardise:
        scaler = StandardScaler(with_mean=False).fit(X, sample_weight=weight)
        # Unit variance would make a rare word or category outweigh all else in its few rows.
        filled = weight @ (X != 0) / weight.sum()
        scale = scaler.scale_ / np.sqrt(np.where(filled > 0, np.minimum(filled / _RARE, 1), 1))
        if centre and not sp.issparse(X):
            mean = scaler.mean_
    linear = Features(mean, scale)
    if not any(widths):
        return [linear]
    median = GaussianBasis(n_centers=n_centers, random_state=seed).fit(linear.scaled(X))
    distances = squared_distances(median.centers_, median.centers_)
    candidates = []
    for width in widths:
        if width is None:
            candidates.append(linear)
            continue
        basis = copy.copy(median)
        basis.sigma = basis.sigma_ = width * median.sigma_
        values, vectors = np.linalg.eigh(gaussian(distances, basis.sigma_))
        # Weaker directions come from centres that coincide, and hold little but rounding.
        keep = values > 1e-6 * values[-1]
        candidates.append(Features(mean, scale, basis, vectors[:, keep] / np.sqrt(values[keep])))
    return candidates
