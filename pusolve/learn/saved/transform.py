"""From encoded features to the functions that a model's coefficients multiply."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.learn.columns import Ranges
from pusolve.learn.ranking.members import gaussian
from pusolve.rows import is_dask
from pusolve.rows.columns import centring_fills, row_blocks, scaled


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

    def solved(self, coef: np.ndarray, intercept: Any) -> tuple[np.ndarray, Any]:
        """Undo ``saved``."""
        if self.whitening is not None:
            return np.linalg.lstsq(self.whitening, coef)[0], intercept
        if self.scale is None:
            return coef, intercept
        return coef * self.scale, intercept + coef @ self.mean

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
