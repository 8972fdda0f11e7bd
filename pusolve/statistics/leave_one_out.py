"""Exact leave-one-out and generalised cross-validation errors of ridge, for many λ at once.

Rows are centred and multiplied by the root of their weight. With α = 2nλ and leverages h, the
residual of a row under the fit that omits it is its ordinary residual over 1 − h. One
eigendecomposition gives both for every α and every target.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.linalg

from pusolve.errors import InputError
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.problems import MeanLoss, Problem
from pusolve.problems.several import OutputLoss
from pusolve.rows.columns import centring_fills, column_means, dense, inner_products
from pusolve.statistics.cross_validation import cross_validate
from pusolve.statistics.folds import dealt
from pusolve.statistics.selection import search_lams

# The worst-case relative error that is accepted from a Gram matrix, which squares the condition.
_ACCURACY = 1e-7
_MAX_SPARSE_SIDE = 10_000
_MAX_DENSIFIED_CELLS = 200_000_000
# Past this side, decomposing sparse data costs far more than refitting it does.
_CHEAP_SPARSE_SIDE = 2000
# Up to this many rows, refitting leaves each out in turn. Beyond, ten folds do as well.
_MAX_LEFT_OUT, _FOLDS = 100, 10
_BLOCK_CELLS, _BLOCK_COLUMNS = 50_000, 2048  # A block of rows then stays in the cache.

# For each α the sums behind the two errors, and then the eigenvalues.
Sums = tuple[Array, Array, Array]


def ridge_data(problem: Problem) -> tuple[Any, Array, Any]:
    """Return the rows, a column for each target, and the weights or None."""
    (atom,) = problem.statement.atoms(MeanLoss)
    rows = atom.rows.as_given
    Y = atom.tables()[0] if isinstance(atom, OutputLoss) else np.c_[rows.y + np.zeros(rows.n_rows)]
    return rows.X, Y, None if isinstance(rows.weight, float) else rows.weight


def ridge_errors(
    problem: Problem, lams: Array | None, criterion: str, tol: float, is_plain: bool
) -> dict[str, Array]:
    """Return the ``cv_results_`` of ``RidgeRegressorCV``. A plain problem has no terms added."""
    X, Y, weight = ridge_data(problem)
    weight = np.ones(len(Y)) if weight is None else weight
    if (n := int(np.count_nonzero(weight))) < 2:
        raise InputError("Leave-one-out needs at least 2 samples, got 1 sample.")
    costly = centring_fills(X) and min(n, X.shape[1]) > _CHEAP_SPARSE_SIDE
    if is_plain and (criterion == "gcv" or not costly):
        lams, loo, gcv, dof = _exact_errors(_Centred(X, Y, weight, problem.fit_intercept), lams)
        risk = loo if criterion == "loo" else gcv
        return {"lam": lams, "mean_risk": risk, "loo": loo, "gcv": gcv, "dof": dof}
    count = n if n <= _MAX_LEFT_OUT else _FOLDS
    # The other rows keep the penalty on their sum of squares, as in the shortcut.
    fold, stretch = dealt(weight == 0, count, 0), count / (count - 1)
    if lams is None:
        found = search_lams(problem, folds=fold, tol=tol)
        lams = found.lams / stretch
    else:
        found = cross_validate(problem, lams * stretch, folds=fold, tol=tol)
    risk = 2 * np.average(found.losses, 0, np.bincount(fold, weight)) / Y.shape[1]
    gcv, dof, unknown = np.full((3, len(lams)), np.nan)
    loo = risk if n <= _MAX_LEFT_OUT else unknown
    return {"lam": lams, "mean_risk": risk, "loo": loo, "gcv": gcv, "dof": dof}


class _Centred:
    """The rows that have weight. They are centred a block at a time, and never copied whole.

    ``target`` is centred and weighted. ``q`` is the unit vector that the intercept fits, or zeros.
    """

    def __init__(self, X: Any, Y: Array, weight: Array, fit_intercept: bool) -> None:
        if not weight.all():
            X, Y, weight = X[weight > 0], Y[weight > 0], weight[weight > 0]
        self.X, self.total, self.root = X, float(weight.sum()), np.sqrt(weight)[:, None]
        self.mean = column_means(X, weight / self.total) * fit_intercept
        self.target = self.root * (Y - weight @ Y / self.total * fit_intercept)
        self.q = np.sqrt(weight / self.total) * fit_intercept

    def part(self, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        block = dense(self.X[rows, columns]) - self.mean[columns]
        return block if np.all(self.root[rows] == 1) else block * self.root[rows]

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        n, size = len(self.q), max(256, _BLOCK_CELLS // len(self.mean))
        cuts = (slice(start, start + size) for start in range(0, n, size))
        return ((rows, self.part(rows)) for rows in cuts)

    def row_gram(self) -> tuple[Array, float]:
        """Return XXᵀ, and the size of what cancelled in centring it."""
        if not centring_fills(self.X):
            starts = range(0, len(self.mean), _BLOCK_COLUMNS)
            parts = (self.part(columns=slice(start, start + _BLOCK_COLUMNS)) for start in starts)
            return np.asarray(sum(part @ part.T for part in parts)), 0.0
        gram, q = inner_products(self.X, self.X) * self.root * self.root.T, self.q
        cancelled = float(q @ gram @ q)
        gram -= np.outer(q, q @ gram)
        gram -= np.outer(gram @ q, q)
        return gram, cancelled


def _exact_errors(data: _Centred, lams: Array | None) -> tuple[Array, Array, Array, Array]:
    """Return ``lams`` or 50 values that span the spectrum, both errors, and the freedom."""
    (n, d), q = data.X.shape, data.q
    if centring_fills(data.X) and min(n, d) > _MAX_SPARSE_SIDE:
        raise InputError(
            f"GCV on {n:,} × {d:,} sparse data needs a dense square matrix of side "
            f"{min(n, d):,}, and the limit is {_MAX_SPARSE_SIDE:,}. Use criterion='loo'."
        )
    alphas = None if lams is None else 2 * data.total * lams
    alphas, found = (_by_columns if n > d + q.any() else _by_rows)(data, alphas)
    loo, gcv, values = found or _by_svd(data, alphas)
    cells, dof = data.total * data.target.shape[1], values @ (1 / (values[:, None] + alphas))
    return (
        alphas / (2 * data.total) if lams is None else lams,
        loo / cells,
        gcv / cells,
        dof + q @ q,
    )


def _span(values: Array, noise: float, smallest_column: float = np.inf) -> Array:
    """Return values of α from where every direction is shrunk away to where none is."""
    real = values[values > 100 * noise]
    if not real.size:
        return np.geomspace(1e2, 1e-4, 50)
    # A column in very small units is lost among the eigenvalues but not on the diagonal.
    smallest = max(min(real.min(), smallest_column), real.max() * 1e-24)
    return np.geomspace(1e2 * real.max(), 1e-4 * smallest, 50)


def _sums(
    blocks: Iterable[tuple[Array, Array, Any]], moments: Array, gains: Array
) -> tuple[Array, Array, float]:
    """Return the sums behind the two errors, and the least 1 − h.

    A block has a basis B, and residuals and a slack 1 − h to start from. An α with the ``gains`` g
    adds (g·moments)ᵀB to those residuals, and gᵀB² to the slack. Rows run along the last axis,
    which makes the pointwise steps quick.
    """
    (loo, squares, room), least, n = np.zeros((3, gains.shape[1])), np.inf, 0
    for basis, residuals, slack in blocks:
        slack = gains.T @ np.square(basis) + slack
        room, least, n = room + slack.sum(axis=1), min(least, slack.min()), n + basis.shape[1]
        for moment, start in zip(moments, np.ascontiguousarray(residuals), strict=True):
            found = (gains.T * moment) @ basis
            found += start
            squares += np.vecdot(found, found)
            found /= slack
            loo += np.vecdot(found, found)
    return loo, squares / (room / n) ** 2, least


@np.errstate(divide="ignore", invalid="ignore")
def _by_columns(data: _Centred, alphas: Array | None) -> tuple[Array, Sums | None]:
    """Tall data, through the eigenvectors of XᵀX. There are no sums if they would be inaccurate."""
    gram: Any = 0.0
    moments: Any = 0.0
    for rows, block in data.blocks():
        gram, moments = gram + block.T @ block, moments + data.target[rows].T @ block
    values, vectors = np.linalg.eigh(gram)
    noise, squares = EPS * values[-1], np.diag(gram)
    if alphas is None:
        alphas = _span(values, noise, squares.min(initial=np.inf, where=squares > 0))
    if not 0 <= (error := noise / (values[0] + alphas.min())) < _ACCURACY:
        values, vectors, error = _graded_eigenvectors(gram, alphas.min())
    if not error < _ACCURACY:
        return alphas, None
    blocks = (
        (vectors.T @ block.T, data.target[rows].T, 1 - data.q[rows] ** 2)
        for rows, block in data.blocks()
    )
    loo, gcv, slack = _sums(blocks, moments @ vectors, -1 / (values[:, None] + alphas))
    return alphas, (loo, gcv, values) if slack >= (error + EPS) / _ACCURACY else None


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
    return singular**2, right.T, EPS * (from_angles + from_units)


def _by_rows(data: _Centred, alphas: Array | None) -> tuple[Array, Sums | None]:
    """Wide data, through the eigenvectors of XXᵀ."""
    (gram, cancelled), q = data.row_gram(), data.q
    # The intercept's direction is pushed below all others, so that it can be told and dropped.
    gram -= np.outer(q, q * (max(np.trace(gram) / len(q), 1e3 * EPS * cancelled) or 1.0))
    values, vectors = (each[..., int(q.any()) :] for each in np.linalg.eigh(gram))
    noise = EPS * max(values[-1], cancelled)
    alphas = _span(values, noise) if alphas is None else alphas
    if not noise < _ACCURACY * (shifted := values[:, None] + alphas).min():
        return alphas, None
    # Residuals and 1 − h share the factor α. Leaving it out makes α = 0 work too.
    block, gains = (vectors.T, 0 * data.target.T, 0.0), shifted.min(axis=0) / shifted
    return alphas, (*_sums([block], data.target.T @ vectors, gains)[:2], values)


def _by_svd(data: _Centred, alphas: Array) -> Sums:
    """The safe path, for ill-conditioned data and for leverages close to 1."""
    (n, d), q = data.X.shape, data.q
    if centring_fills(data.X) and n * d > _MAX_DENSIFIED_CELLS:
        raise InputError(
            f"The smallest lam is too small for leave-one-out on this {n:,} × {d:,} sparse matrix, "
            "which is ill-conditioned and too large to make dense. Give larger lams, or scale the "
            "columns."
        )
    X = data.part()
    X -= np.outer(q, q @ X)  # A second centring removes the rounding of the first.
    U, singular, _ = scipy.linalg.svd(X, full_matrices=False, overwrite_a=True, check_finite=False)
    rank = min(int(np.sum(singular > 10 * EPS * np.sqrt(max(n, d)) * singular[0])), n - q.any())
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
    block, gains = (U.T, base_residuals.T, base_slack), alphas / (values[:, None] + alphas)
    return *_sums([block], data.target.T @ U, gains)[:2], values
