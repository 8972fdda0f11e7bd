"""Exact leave-one-out and generalised cross-validation errors of ridge, for many λ at once.

Rows are centred and multiplied by the root of their weight. With α = 2nλ and leverages h, the
residual of a row under the fit that omits it is its ordinary residual over 1 − h. One
eigendecomposition gives both for every α and every target.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.public import RidgeProblem
from pusolve.rows.columns import centring_fills
from pusolve.statistics.centred import CentredData
from pusolve.statistics.cross_validation import cross_validate
from pusolve.statistics.selection import search_lams

_EPS = float(np.finfo(np.float64).eps)
# The worst-case relative error that is accepted from a Gram matrix, which squares the condition.
_ACCURACY = 1e-7
_MAX_SPARSE_SIDE = 10_000
_MAX_DENSIFIED_CELLS = 200_000_000
# Past this side, decomposing sparse data costs far more than refitting it does.
_CHEAP_SPARSE_SIDE = 2000
# Up to this many rows, refitting leaves each out in turn. Beyond, ten folds do as well.
_MAX_LEFT_OUT, _FOLDS = 100, 10


def ridge_errors(
    problems: Sequence[RidgeProblem], lams: Array | None, criterion: str, tol: float
) -> dict[str, Array]:
    """Return the ``cv_results_`` of ``RidgeRegressorCV``. The problems differ in y alone."""
    data, first = CentredData.of(problems), problems[0]
    if data.X.shape[0] < 2:
        raise InputError("Leave-one-out needs at least 2 samples, got 1 sample.")
    costly = centring_fills(data.X) and min(data.X.shape) > _CHEAP_SPARSE_SIDE
    if first.penalty is None and not first.constraints and (criterion == "gcv" or not costly):
        lams, loo, gcv, dof = _exact_errors(data, lams)
        risk = loo if criterion == "loo" else gcv
    else:
        lams, risk = _refitted_errors(problems, lams, tol)
        gcv, dof = np.full((2, len(lams)), np.nan)
        loo = risk if data.X.shape[0] <= _MAX_LEFT_OUT else gcv
    return {"lam": lams, "mean_risk": risk, "loo": loo, "gcv": gcv, "dof": dof}


def _refitted_errors(
    problems: Sequence[RidgeProblem], lams: Array | None, tol: float
) -> tuple[Array, Array]:
    """Return a grid, and the mean squared errors on held-out rows."""
    weight = problems[0].sample_weight
    weight = np.ones(problems[0].X.shape[0]) if weight is None else weight
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weight))
    count, fold = len(rows) if len(rows) <= _MAX_LEFT_OUT else _FOLDS, np.zeros(len(weight), int)
    fold[rows] = np.arange(len(rows)) % count
    # The other rows keep the penalty on their sum of squares, as in the shortcut.
    stretch, errors = count / (count - 1), []
    for problem in sorted(problems, key=lambda each: -each.samples["X"].summary().y_variance):
        if lams is None:
            found = search_lams(problem, folds=fold, tol=tol)
            lams = found.lams / stretch
        else:
            found = cross_validate(problem, lams * stretch, folds=fold, tol=tol)
        errors.append(2 * np.average(found.losses, 0, np.bincount(fold, weight)))
    assert lams is not None
    return lams, np.mean(errors, axis=0)


def _exact_errors(data: CentredData, lams: Array | None) -> tuple[Array, Array, Array, Array]:
    """Return ``lams`` or 50 values that span the spectrum, both errors, and the freedom."""
    n, d = data.X.shape
    if centring_fills(data.X) and min(n, d) > _MAX_SPARSE_SIDE:
        raise InputError(
            f"GCV on {n:,} × {d:,} sparse data needs a dense square matrix of side "
            f"{min(n, d):,}, and the limit is {_MAX_SPARSE_SIDE:,}. Use criterion='loo'."
        )
    spectrum = _ColumnSpectrum(data) if data.is_tall else _RowSpectrum(data)
    if lams is None:
        lams = _span(spectrum.values, spectrum.noise, spectrum.smallest_column) / (2 * data.total)
    alphas = 2 * data.total * lams
    loo, gcv, dof = spectrum.sums(alphas) or _sums_by_svd(data, alphas)
    cells = data.total * data.target.shape[1]
    return lams, loo / cells, gcv / cells, dof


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

    def __init__(self, data: CentredData) -> None:
        gram, moment = data.normal_equations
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
        coefs = [moment[:, None] * inverse for moment in self.moment.T @ vectors]
        # No α gives a larger leverage than the smallest, so its column alone is watched.
        weakest = int(np.argmin(alphas))
        needed = (error + _EPS) / _ACCURACY
        room = 1 - data.constant**2
        loo, squares = np.zeros(len(alphas)), np.zeros(len(alphas))
        for rows, block in data.blocks():
            # Transposed, so that the pointwise steps run along the long axis.
            rotated = vectors.T @ block.T
            slack = inverse.T @ np.square(rotated)
            np.subtract(room[rows], slack, out=slack)
            if slack[weakest].min() < needed:
                return None
            for coef, target in zip(coefs, data.target[rows].T.copy(), strict=True):
                residuals = coef.T @ rotated
                residuals -= target
                squares += np.vecdot(residuals, residuals)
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

    def __init__(self, data: CentredData) -> None:
        (gram, cancelled), q, n = data.row_gram, data.constant, data.X.shape[0]
        # The intercept's direction is pushed below all others, so that it can be told and dropped.
        gram = gram - np.outer(q, q * (max(np.trace(gram) / n, 1e3 * _EPS * cancelled) or 1.0))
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
        residuals = self.vectors @ ((self.data.target.T @ self.vectors)[..., None] * inverse)
        dof = self.values @ (1 / shifted) + self.data.constant @ self.data.constant
        return (*_sums_of_squares(residuals, self.vectors**2 @ inverse), dof)


def _sums_of_squares(residuals: Array, slack: Array) -> tuple[Array, Array]:
    """Sum over the first two axes of the residuals, which are targets and rows."""
    loo, gcv = residuals / slack, residuals / slack.mean(axis=0)
    return np.sum(loo**2, axis=(0, 1)), np.sum(gcv**2, axis=(0, 1))


def _sums_by_svd(data: CentredData, alphas: Array) -> Sums:
    """The safe path, for ill-conditioned data and for leverages close to 1."""
    (n, d), q = data.X.shape, data.constant
    if centring_fills(data.X) and n * d > _MAX_DENSIFIED_CELLS:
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
    base_residuals = unexplained(data.target)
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
    residuals = base_residuals.T[..., None] + U @ ((data.target.T @ U)[..., None] * shrinkage)
    slack = base_slack[:, None] + U**2 @ shrinkage
    return (*_sums_of_squares(residuals, slack), np.sum(1 - shrinkage, axis=0) + q @ q)
