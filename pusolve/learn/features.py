"""The scaling of columns, and the features that ``PUClassifierCV`` tries."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from pusolve.learn.basis import GaussianBasis, gaussian
from pusolve.losses import Array
from pusolve.rows.columns import (
    centring_fills,
    column_moments,
    row_blocks,
    scaled,
    scaled_product,
    squared_distances,
)

# A column that is non-zero in fewer rows than this is scaled as if it were so in this many.
_RARE = 0.1
# A spread below this share of the mean is rounding, such as that between 0.1 + 0.2 and 0.3.
_ROUNDING = 1e-15


def column_scale(mean: Array, variance: Array, filled: Array | float = 1.0) -> Array:
    """Return what to divide each column by, given its ``column_moments``.

    That is its standard deviation, and 1 for a constant column. With ``filled``, a column that is
    rarely set gets more: unit variance would make it outweigh all else in its few rows.
    """
    spread = np.sqrt(variance)
    varies = spread > _ROUNDING * np.abs(mean)
    rarity = np.where(varies, np.minimum(filled / _RARE, 1), 1)
    return np.where(varies, spread / np.sqrt(rarity), 1.0)


def standard_scaling(
    X: Any, weight: Array | None = None, *, centre: bool = True
) -> tuple[Array, Array]:
    """Return the mean to subtract and the scale to divide by. Sparse rows are not centred."""
    mean, variance, filled = column_moments(X, weight)
    scale = column_scale(mean, variance, filled)
    return mean if centre and not centring_fills(X) else np.zeros_like(mean), scale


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
        width = X.size // X.shape[0] if self.basis is None else len(coef)
        for rows in row_blocks(X.shape[0], width):
            if self.basis is None:
                result[rows] = scaled_product(X[rows], self.mean, self.scale, coef)
            else:
                distances = squared_distances(self.scaled(X[rows]), self.basis.centers_)
                result[rows] = gaussian(distances, self.basis.sigma_) @ coef
        return result

    def scaled(self, X: Any) -> Any:
        """Return (X − mean) / scale. Sparse rows stay sparse where the mean is zero."""
        return scaled(X, self.mean, self.scale)


def fit_features(
    X: Any,
    weight: Array,
    widths: list[float | None],
    *,
    standardise: bool,
    centre: bool,
    n_centers: int | None,
    seed: int,
    whiten: bool,
) -> list[Features]:
    """Return features for each width, a multiple of the median distance; None means linear."""
    d = X.shape[1]
    mean, scale = (
        standard_scaling(X, weight, centre=centre) if standardise else (np.zeros(d), np.ones(d))
    )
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
        if not whiten:
            candidates.append(Features(mean, scale, basis, np.eye(len(distances))))
            continue
        values, vectors = np.linalg.eigh(gaussian(distances, basis.sigma_))
        # Weaker directions come from centres that coincide, and hold little but rounding.
        keep = values > 1e-6 * values[-1]
        candidates.append(Features(mean, scale, basis, vectors[:, keep] / np.sqrt(values[keep])))
    return candidates
