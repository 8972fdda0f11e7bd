"""Exact leave-one-out and generalised cross-validation errors of ridge, for many λ at once.

Rows are centred and multiplied by the root of their weight. With α = 2nλ and leverages h, the
residual of a row under the fit that omits it is its ordinary residual over 1 − h. One
eigendecomposition gives both for every α.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from sklearn.utils.extmath import safe_sparse_dot

from pusolve.errors import InputError
from pusolve.losses import Array

_EPS = float(np.finfo(np.float64).eps)
# The worst-case relative error that is accepted from a Gram matrix, which squares the condition.
_ACCURACY = 1e-7
_BLOCK_CELLS = 50_000
_MAX_SPARSE_SIDE = 10_000
_MAX_DENSIFIED_CELLS = 200_000_000


@dataclass(frozen=True)
class RidgeErrors:
    """Mean squared errors and degrees of freedom, one entry for each of ``lams``."""

    lams: Array
    loo: Array
    gcv: Array
    dof: Array


@dataclass(frozen=True)
class _Data:
    X: Any
    mean: Array
    root: Array | None  # None stands for unit weights.
    target: Array  # Already centred and weighted.
    constant: Array  # The unit vector that the intercept fits, or zeros.

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield the centred, weighted rows in blocks that stay in the processor's cache."""
        n, d = self.X.shape
        size = max(256, _BLOCK_CELLS // d)
        for start in range(0, n, size):
            rows = slice(start, start + size)
            yield rows, self.dense(rows)

    def dense(self, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        part = self.X[rows, columns]
        block = (part.toarray() if sp.issparse(part) else part) - self.mean[columns]
        if self.root is not None:
            block *= self.root[rows, None]
        return block


def ridge_errors(
    X: Any, y: Array, lams: Array | None, *, weight: Array | None, fit_intercept: bool
) -> RidgeErrors:
    """Cross-validate ``lams``, or 50 values that span the spectrum of ``X``. Weights are > 0."""
    n, d = X.shape
    if sp.issparse(X) and min(n, d) > _MAX_SPARSE_SIDE:
        raise InputError(
            f"Leave-one-out on {n:,} × {d:,} sparse data needs a dense square matrix of side "
            f"{min(n, d):,}, and the limit is {_MAX_SPARSE_SIDE:,}. Give lam, or choose it with "
            "GridSearchCV around RidgeRegressor."
        )
    w = np.ones(n) if weight is None else weight
    total = float(w.sum())
    root = np.sqrt(w)
    mean = _column_means(X, w / total) if fit_intercept else np.zeros(d)
    target = root * (y - (w @ y / total if fit_intercept else 0.0))
    constant = root / np.sqrt(total) * fit_intercept
    data = _Data(X, mean, None if weight is None else root, target, constant)

    spectrum = _RowSpectrum(data) if n <= d + fit_intercept else _ColumnSpectrum(data)
    if lams is None:
        lams = _span(spectrum.values, spectrum.noise, spectrum.smallest_column) / (2 * total)
    alphas = 2 * total * lams
    loo, gcv, dof = spectrum.sums(alphas) or _sums_by_svd(data, alphas)
    return RidgeErrors(lams, loo / total, gcv / total, dof)


def _column_means(X: Any, share: Array) -> Array:
    """Return the means; exactly for a constant column, whose rounding would pass for a signal."""
    if sp.issparse(X):
        low, high = (extreme(axis=0).toarray().ravel() for extreme in (X.min, X.max))
        return np.where(low == high, low, share @ X)
    # einsum converts as it reads, where @ would copy all of X.
    mean = share @ X if X.dtype == np.float64 else np.einsum("i,ij->j", share, X)
    for column in np.flatnonzero(np.isclose(mean, X[0], rtol=1e-9, atol=0)):
        if np.all(X[:, column] == X[0, column]):
            mean[column] = X[0, column]
    return mean


def _span(values: Array, noise: float, smallest_column: float) -> Array:
    """Return values of α from where every direction is shrunk away to where none is."""
    real = values[values > 100 * noise]
    if not real.size:
        return np.geomspace(1e2, 1e-4, 50)
    # A column in very small units is lost among the eigenvalues but not on the diagonal.
    smallest = max(min(real.min(), smallest_column), real.max() * 1e-24)
    return np.geomspace(1e2 * real.max(), 1e-4 * smallest, 50)


Sums = tuple[Array, Array, Array]


class _ColumnSpectrum:
    """Tall data, through the eigenvectors of XᵀX."""

    def __init__(self, data: _Data) -> None:
        d = data.X.shape[1]
        gram, moment = np.zeros((d, d)), np.zeros(d)
        for rows, block in data.blocks():
            gram += block.T @ block
            moment += data.target[rows] @ block
        self.data, self.gram, self.moment = data, gram, moment
        self.values, self.vectors = np.linalg.eigh(gram)
        self.noise = _EPS * self.values[-1]
        diagonal = np.diag(gram)
        self.smallest_column = float(diagonal.min(initial=np.inf, where=diagonal > 0))

    def sums(self, alphas: Array) -> Sums | None:
        """Return the two sums of squares and the degrees of freedom, or None if inaccurate."""
        data, values, vectors = self.data, self.values, self.vectors
        if self.noise < _ACCURACY * (values[0] + alphas.min()):
            error = self.noise / (values[0] + alphas.min())
        else:
            values, vectors, error = _graded_eigenvectors(self.gram, alphas.min())
        if not error < _ACCURACY:
            return None
        inverse = 1 / (values[:, None] + alphas)
        coefs = (self.moment @ vectors)[:, None] * inverse
        # No α gives a larger leverage than the smallest, so its column alone is watched.
        weakest = int(np.argmin(alphas))
        needed = (error + _EPS) / _ACCURACY
        room = 1 - data.constant**2
        loo, squares = np.zeros(len(alphas)), np.zeros(len(alphas))
        for rows, block in data.blocks():
            # Transposed, so that the pointwise steps run along the long axis.
            rotated = vectors.T @ block.T
            residuals = coefs.T @ rotated
            residuals -= data.target[rows]
            squares += np.vecdot(residuals, residuals)
            slack = inverse.T @ np.square(rotated, out=rotated)
            np.subtract(room[rows], slack, out=slack)
            if slack[weakest].min() < needed:
                return None
            residuals /= slack
            loo += np.vecdot(residuals, residuals)
        dof = values @ inverse + data.constant @ data.constant
        return loo, squares / (1 - dof / len(room)) ** 2, dof


def _graded_eigenvectors(gram: Array, alpha: float) -> tuple[Array, Array, float]:
    """Decompose XᵀX where the columns differ in units; return the relative error at α as well.

    The Gram matrix of the scaled columns is accurate, and gives a small R with RᵀR = XᵀX. The
    singular values of R feel the units, but not their squares.
    """
    norms = np.sqrt(np.diag(gram))
    divisors = np.where(norms > 0, norms, 1)
    cosines = gram / np.outer(divisors, divisors)
    np.fill_diagonal(cosines, 1)
    values, vectors = np.linalg.eigh(cosines)
    _, singular, right = np.linalg.svd(np.sqrt(values.clip(0))[:, None] * vectors.T * norms)
    with np.errstate(divide="ignore", invalid="ignore"):
        from_angles = values[-1] / (max(values[0], 0) + alpha / divisors.max() ** 2)
        from_units = 2 * singular[0] / np.sqrt(singular[-1] ** 2 + alpha)
    return singular**2, right.T, _EPS * (from_angles + from_units)


class _RowSpectrum:
    """Wide data, through the eigenvectors of XXᵀ."""

    smallest_column = np.inf

    def __init__(self, data: _Data) -> None:
        (n, d), q = data.X.shape, data.constant
        if sp.issparse(data.X):
            X = data.X.astype(np.float64)
            gram = safe_sparse_dot(X, X.T, dense_output=True)
            if data.root is not None:
                gram *= np.outer(data.root, data.root)
            # Centring after the product keeps X sparse, and cancels this much.
            cancelled = float(q @ gram @ q)
            gram -= np.outer(q, q @ gram)
            gram -= np.outer(gram @ q, q)
        else:
            gram, cancelled = np.zeros((n, n)), 0.0
            for start in range(0, d, 2048):
                block = data.dense(columns=slice(start, start + 2048))
                gram += block @ block.T
        # The intercept's direction is pushed below all others, so that it can be told and dropped.
        gram -= np.outer(q, q * (max(np.trace(gram) / n, 1e3 * _EPS * cancelled) or 1.0))
        values, vectors = np.linalg.eigh(gram)
        first = int(q.any())
        self.data, self.values, self.vectors = data, values[first:], vectors[:, first:]
        self.noise = _EPS * max(values[-1], cancelled)

    def sums(self, alphas: Array) -> Sums | None:
        """Return the two sums of squares and the degrees of freedom, or None if inaccurate."""
        shifted = self.values[:, None] + alphas
        if not self.noise < _ACCURACY * shifted.min():
            return None
        # Residuals and 1 − h share the factor α. Leaving it out makes α = 0 work too.
        inverse = shifted.min(axis=0) / shifted
        residuals = self.vectors @ ((self.data.target @ self.vectors)[:, None] * inverse)
        dof = self.values @ (1 / shifted) + self.data.constant @ self.data.constant
        return (*_sums_of_squares(residuals, self.vectors**2 @ inverse), dof)


def _sums_of_squares(residuals: Array, slack: Array) -> tuple[Array, Array]:
    loo, gcv = residuals / slack, residuals / slack.mean(axis=0)
    return np.sum(loo**2, axis=0), np.sum(gcv**2, axis=0)


def _sums_by_svd(data: _Data, alphas: Array) -> Sums:
    """The safe path, for ill-conditioned data and for leverages close to 1."""
    (n, d), q = data.X.shape, data.constant
    if sp.issparse(data.X) and n * d > _MAX_DENSIFIED_CELLS:
        raise InputError(
            f"The smallest lam is too small for leave-one-out on this {n:,} × {d:,} sparse matrix, "
            "which is ill-conditioned and too large to make dense. Give larger lams, or scale the "
            "columns."
        )
    X = data.dense()
    X -= np.outer(q, q @ X)  # A second centring removes the rounding of the first.
    U, singular, _ = scipy.linalg.svd(X, full_matrices=False, overwrite_a=True, check_finite=False)
    rank = min(int(np.sum(singular > 10 * _EPS * np.sqrt(max(n, d)) * singular[0])), n - q.any())
    U, values = U[:, :rank], singular[:rank] ** 2

    def unexplained(vectors: Array) -> Array:
        for _ in range(2):
            vectors = vectors - U @ (U.T @ vectors) - np.outer(q, q @ vectors)
        return vectors

    # Residuals and 1 − h are each their value at α = 0 plus a part that α adds, without cancelling.
    base_residuals = unexplained(data.target[:, None])
    base_slack = 1 - q**2 - np.vecdot(U, U)
    tight = np.flatnonzero(base_slack < 1e-4)
    for rows in np.array_split(tight, len(tight) // 64 + 1):
        units = np.zeros((n, len(rows)))
        units[rows, np.arange(len(rows))] = 1
        outside = unexplained(units)
        # A row that owns a direction is fitted exactly at α = 0.
        outside[:, np.linalg.norm(outside, axis=0) < 1e-11] = 0
        base_slack[rows] = np.sum(outside**2, axis=0)
        base_residuals[rows] = outside.T @ base_residuals
    # For such rows the error at α = 0 is a limit, which a vanishing α reaches.
    alphas = np.maximum(alphas, 1e-20 * values.min(initial=np.inf) if rank else 1.0)
    shrinkage = alphas / (values[:, None] + alphas)
    residuals = base_residuals + U @ ((data.target @ U)[:, None] * shrinkage)
    slack = base_slack[:, None] + U**2 @ shrinkage
    return (*_sums_of_squares(residuals, slack), np.sum(1 - shrinkage, axis=0) + q @ q)
