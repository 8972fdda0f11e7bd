"""From encoded features to the functions that a model's coefficients multiply."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.learn.columns import Ranges
from pusolve.learn.ranking.members import gaussian
from pusolve.rows import is_dask
from pusolve.rows.columns import centring_fills, column_moments, row_blocks, scaled


@dataclass(frozen=True, eq=False)
class Transform:
    """z = (x − mean) / scale, and then a Gaussian basis or a ranker's members. All are optional."""

    mean: Any = None
    scale: Any = None
    centers: Any = None
    sigma: float | None = None
    # The problem is posed on the basis times this, so that its penalty is the kernel norm.
    whitening: Any = None
    members: tuple[Any, ...] = ()

    @property
    def linear(self) -> bool:
        return self.sigma is None and not self.members

    def _standardized(self, X: Any) -> Any:
        return X if self.scale is None else scaled(X, self.mean, self.scale)

    def _functions(self, X: Any) -> np.ndarray:
        Z = self._standardized(X)
        if self.sigma is None:
            return np.column_stack([member.scores(Z) for member in self.members])
        return gaussian(Z, self.centers, self.sigma)

    def apply(self, X: Any) -> Any:
        """The columns that the problem is posed on."""
        if is_dask(X) and self.scale is not None:
            width = X.shape[1] if self.linear else self.whitening.shape[1]
            return X.map_blocks(self.apply, chunks=(X.chunks[0], (width,)), meta=np.empty((0, 0)))
        if self.linear:
            return self._standardized(X)
        Z = np.empty((X.shape[0], self.whitening.shape[1]))
        for rows in row_blocks(*Z.shape):
            Z[rows] = self._functions(X[rows]) @ self.whitening
        return Z

    def saved(self, coef: Any, intercept: Any) -> tuple[Any, Any]:
        """A problem's answer as a model keeps it: in the columns' own units, or by centre."""
        if self.whitening is not None:
            return self.whitening @ coef, intercept
        if self.scale is None:
            return coef, intercept
        return coef / self.scale, intercept - (coef / self.scale) @ self.mean

    def unscaled(self, ranges: Ranges | None) -> Ranges | None:
        """Ranges of z, as ranges of x."""
        if ranges is None or self.scale is None:
            return ranges
        mean, scale = self.mean[ranges.positions], self.scale[ranges.positions]
        return replace(ranges, low=mean + scale * ranges.low, high=mean + scale * ranges.high)

    def solved(self, coef: np.ndarray, intercept: float) -> tuple[np.ndarray, float]:
        """Undo ``saved``."""
        if self.whitening is not None:
            return np.linalg.lstsq(self.whitening, coef)[0], intercept
        if self.scale is None:
            return coef, intercept
        return coef * self.scale, float(intercept + coef @ self.mean)

    def scores(self, X: Any, coef: np.ndarray) -> np.ndarray:
        """Apply saved coefficients: a vector, or a row for each of several targets."""
        if self.linear and centring_fills(X):
            return X @ coef.T
        scores = np.empty((X.shape[0], *coef.shape[:-1]))
        for rows in row_blocks(len(scores), coef.shape[-1]):
            block = np.ascontiguousarray(X[rows]) if self.linear else self._functions(X[rows])
            # Unlike BLAS, this rounds a row the same way wherever it stands in the file.
            scores[rows] = (block * coef).sum(axis=1) if coef.ndim == 1 else block @ coef.T
        return scores


def _block_moments(X: np.ndarray, weight: np.ndarray) -> tuple[Any, ...]:
    total = weight.sum()
    return (total, *column_moments(X, weight)) if total else ()


@np.errstate(over="ignore", invalid="ignore")
def standardizer(X: Any, weight: Any, *, centre: bool) -> Transform:
    """The scaling that the estimators use, also for a Dask array."""
    from pusolve.learn.features import column_scale, standard_scaling

    if is_dask(X):
        from dask import array, compute, delayed

        weight = array.ones_like(X[:, 0]) if weight is None else weight
        blocks = map(delayed(_block_moments), X.to_delayed().ravel(), weight.to_delayed())
        totals, means, variances, filled = map(
            np.array, zip(*filter(None, compute(*blocks)), strict=True)
        )
        mean, between, _ = column_moments(means, totals)
        share = totals / totals.sum()
        scale = column_scale(mean, between + share @ variances, share @ filled)
        mean = mean if centre else np.zeros_like(mean)
    else:
        mean, scale = standard_scaling(X, weight, centre=centre)
    if not np.isfinite(scale).all():
        raise InputError(
            f"Feature {np.argmin(np.isfinite(scale)) + 1} holds numbers whose squares overflow, "
            "so it cannot be standardised. Rescale it to below 1e150."
        )
    return Transform(mean, scale)
