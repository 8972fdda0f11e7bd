"""Standardisation and the Gaussian basis: from encoded features to a problem's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.rows import is_dask

_BLOCK_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Transform:
    """z = (x − mean) / scale, then exp(−‖z − c‖² / 2σ²) for each centre c; both optional."""

    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    centers: Any = None
    sigma: float | None = None
    # The problem is posed on the basis times this, so that its penalty is the kernel norm.
    whitening: Any = None

    def standardized(self, X: Any) -> Any:
        if self.mean is None or self.scale is None:
            return X
        if not sparse.issparse(X):
            return (X - self.mean) / self.scale
        if self.mean.any():
            return (X.toarray() - self.mean) / self.scale
        return sparse.csr_array(X @ sparse.diags_array(1 / self.scale))

    def _basis(self, X: Any) -> np.ndarray:
        from pusolve.learn.basis import gaussian, squared_distances

        assert self.sigma is not None
        return gaussian(squared_distances(self.standardized(X), self.centers), self.sigma)

    def apply(self, X: Any) -> Any:
        """The columns that the problem is posed on."""
        if is_dask(X) and self.scale is not None:
            width = X.shape[1] if self.sigma is None else self.whitening.shape[1]
            return X.map_blocks(self.apply, chunks=(X.chunks[0], (width,)), meta=np.empty((0, 0)))
        if self.sigma is None:
            return self.standardized(X)
        Z = np.empty((X.shape[0], self.whitening.shape[1]))
        for rows in _blocks(len(Z)):
            Z[rows] = self._basis(X[rows]) @ self.whitening
        return Z

    def saved(self, coef: np.ndarray, intercept: float) -> tuple[np.ndarray, float]:
        """A problem's answer as a model keeps it: in the columns' own units, or by centre."""
        if self.sigma is not None:
            return self.whitening @ coef, intercept
        if self.mean is None or self.scale is None:
            return coef, intercept
        return coef / self.scale, float(intercept - (coef / self.scale) @ self.mean)

    def solved(self, coef: np.ndarray, intercept: float) -> tuple[np.ndarray, float]:
        """Undo ``saved``."""
        if self.sigma is not None:
            return np.linalg.lstsq(self.whitening, coef)[0], intercept
        if self.mean is None or self.scale is None:
            return coef, intercept
        return coef * self.scale, float(intercept + coef @ self.mean)

    def scores(self, X: Any, coef: np.ndarray) -> np.ndarray:
        """Apply saved coefficients."""
        if self.sigma is None and sparse.issparse(X):
            return X @ coef
        scores = np.empty(X.shape[0])
        for rows in _blocks(len(scores)):
            block = X[rows] if sparse.issparse(X) else np.ascontiguousarray(X[rows])
            # Unlike BLAS, this rounds a row the same way wherever it stands in the file.
            scores[rows] = ((block if self.sigma is None else self._basis(block)) * coef).sum(
                axis=1
            )
        return scores


def _blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, n_rows, _BLOCK_ROWS)]


def _scaling(mean: np.ndarray, variance: np.ndarray, *, center: bool) -> Transform:
    """Scale to variance 1, and centre if an intercept can take up the shift."""
    if not np.isfinite(variance).all():
        raise InputError(
            f"Feature {np.argmin(np.isfinite(variance)) + 1} holds numbers whose squares overflow, "
            "so it cannot be standardised. Rescale it to below 1e150."
        )
    spread = np.sqrt(np.maximum(variance, 0))
    # What is left in a constant column is rounding.
    scale = np.where(spread > 1e-13 * np.abs(mean), spread, 1.0)
    return Transform(mean if center else np.zeros_like(mean), scale)


@np.errstate(over="ignore", invalid="ignore")
def standardizer(X: Any, weight: np.ndarray | None, *, center: bool) -> Transform:
    """As scikit-learn's StandardScaler, which takes a second to import. Zeros stay sparse."""
    if is_dask(X):
        from dask.array import average

        mean = average(X, axis=0, weights=weight).compute()
        variance = average((X - mean) ** 2, axis=0, weights=weight).compute()
        return _scaling(mean, variance, center=center)
    share = np.ones(X.shape[0]) if weight is None else weight
    share = share / (share.sum() or 1.0)
    mean = share @ X
    if not sparse.issparse(X):
        return _scaling(mean, share @ (X - mean) ** 2, center=center)
    entries = X.tocoo()
    shares, width = share[entries.row], X.shape[1]
    variance = np.bincount(entries.col, shares * (entries.data - mean[entries.col]) ** 2, width)
    zeros = np.bincount(entries.col, minlength=width) < X.shape[0]
    variance = variance + zeros * (1 - np.bincount(entries.col, shares, width)) * mean**2
    return _scaling(mean, variance, center=False)
