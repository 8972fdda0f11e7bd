"""The Hessian of a squared-loss problem, which is constant, in factored form.

The closed form solves with these factors. The certificate uses them where λ is zero or too small
to bound the gap, since for a quadratic the excess is exactly ½·gᵀH⁻¹g.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from pusolve.form.cholesky import EPS, Hessian
from pusolve.form.normal import NormalForm
from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.rows.base import add_all

GRAM_CONDITION = 1e10  # Past this, forming XᵀX has lost too many digits and QR takes over.
_LARGEST_ORDER = 5000
_LARGEST_DENSE_COPY = 2**25  # Entries of a wide sparse matrix that may be made dense for an SVD.


def normal_equations(form: NormalForm) -> tuple[Array, Array]:
    """Return the Hessian without the penalty, and the gradient at θ = 0."""
    if "gram" not in form.cache:
        form.cache["gram"] = form.rows.reduce(_gram_block, gram=True)
    gram, moment = form.cache["gram"]
    return gram, form.complete_gradient(moment, np.zeros(len(gram)))


def _gram_block(block: Block) -> tuple[Array, Array]:
    gram = block.gram(2 * block.weight)
    if isinstance(block.y, np.ndarray):
        return gram, block.moment(-2 * block.y)
    return gram, -block.y * gram[-1]


class GramFactor(Hessian):
    """Cholesky of the normal equations. ``error`` bounds the relative error of gᵀH⁻¹g."""

    def __init__(self, form: NormalForm) -> None:
        super().__init__(normal_equations(form)[0], form.lam, form.fit_intercept)
        # A column whose squares vanish is either zero or so small that they underflowed.
        vanished = normal_equations(form)[0].diagonal().min() + form.lam < 1e-290
        self.amplification = np.inf if vanished else self.condition()
        self.error = 64 * EPS * np.sqrt(form.n_features + 1) * self.amplification


@dataclass(frozen=True)
class _Triangle:
    """The R of some rows' QR decomposition. Adding two gives the R of all their rows."""

    R: Array

    @classmethod
    def of(cls, matrix: Array) -> "_Triangle":
        return cls(np.asarray(np.linalg.qr(matrix, mode="r")))

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return self.of(np.vstack([self.R, other.R]))


def _triangle_block(fit_intercept: bool, block: Block) -> _Triangle:
    root = np.sqrt(np.broadcast_to(2 * block.weight, len(block)))[:, None]
    # The ones come first, so that the rest of R is that of the centred columns.
    return add_all(
        _Triangle.of(np.hstack([root[rows], root[rows] * X]) if fit_intercept else root[rows] * X)
        for rows, X in block.dense_pieces()
    )


class OrthogonalFactor:
    """H⁻¹ from QR and an SVD, which never square the data. A pseudo-inverse where H is singular.

    Columns count as dependent when, scaled to unit length, they are so to within rounding.
    """

    def __init__(self, form: NormalForm) -> None:
        d, lam = form.n_features, form.lam
        self._mass, self._lam = 2 * form.mass if form.fit_intercept else np.inf, lam
        self._mean, A = _centred_root(form)
        lengths = np.hypot(np.hypot.reduce(A, axis=0), np.sqrt(2 * form.mass) * self._mean)
        self._span: Array | None = None
        wide, size = form.rows.n_rows <= d, np.hypot.reduce(lengths)
        if wide and np.sqrt(lam) > 1e-13 * size:
            _, values, self._span = linalg.svd(A, full_matrices=False, lapack_driver="gesvd")
            self._root = self._span.T / np.sqrt(values**2 + lam)
            self.error = 8 * EPS * size / np.sqrt(lam)
            return
        if not wide:
            A, lengths = np.vstack([A, np.sqrt(lam) * np.eye(d)]), np.hypot(lengths, np.sqrt(lam))
        scale = np.where(lengths > 0, lengths, 1.0)[:, None]
        _, values, Vt = linalg.svd(A / scale.T, full_matrices=False, lapack_driver="gesvd")
        noise = 8 * EPS * max(values[0], 1) * np.sqrt(np.log2(2 * form.rows.n_rows) + d)
        rank = np.count_nonzero(values > noise)
        self._root = Vt[:rank].T / values[:rank] / scale
        self.error = noise / values[rank - 1] / 2 if rank else 0.0
        if rank == d:
            return
        if form.linear.any():  # A linear term may fall along a direction that was dropped.
            self.error = np.inf
        # Of all minimisers, take the shortest: remove the part that X cannot see.
        if wide:
            seen = np.linalg.qr(Vt[:rank].T * scale)[0]
            self._root = seen @ (seen.T @ self._root)
        else:
            # Undoing the scale would magnify rounding noise on the small columns.
            null = np.where(np.abs(Vt[rank:].T) > min(self.error, 1e-9), Vt[rank:].T, 0.0)
            unseen = np.linalg.qr(null / scale)[0]
            self._root -= unseen @ (unseen.T @ self._root)

    def solve(self, rhs: Array) -> Array:
        centred = rhs[:-1] - rhs[-1] * self._mean
        w = self._root @ (self._root.T @ centred)
        if self._span is not None:
            for _ in range(2):  # Twice, because what remains is divided by λ.
                centred = centred - (self._span @ centred) @ self._span
            w += centred / self._lam
        return np.append(w, rhs[-1] / self._mass - self._mean @ w)


def _centred_root(form: NormalForm) -> tuple[Array, Array]:
    """Return the column means (zero without an intercept) and A, with AᵀA the centred Hessian."""
    mean = np.zeros(form.n_features)
    if form.rows.n_rows <= form.n_features and form.rows.in_memory:
        block = form.rows.whole()
        if form.fit_intercept:
            mean = block.moment(1.0)[:-1] / form.mass
        return mean, np.reshape(np.sqrt(2 * block.weight), (-1, 1)) * (block.dense() - mean)
    if "triangle" not in form.cache:
        visit = partial(_triangle_block, form.fit_intercept)
        form.cache["triangle"] = form.rows.reduce(visit, gram=True).R
    R = form.cache["triangle"]
    if not form.fit_intercept:
        return mean, R
    return R[0, 1:] / R[0, 0], np.vstack([R[1:, 1:], mean])


def can_factor(form: NormalForm) -> bool:
    """Whether the problem is small enough, in one direction, to be factored."""
    n, d = form.rows.n_rows, form.n_features
    too_wide = form.rows.is_sparse and n <= d and n * d > _LARGEST_DENSE_COPY
    return min(n, d) <= _LARGEST_ORDER and not too_wide


def factor(form: NormalForm, *, orthogonal: bool = False) -> GramFactor | OrthogonalFactor:
    """Factor the Hessian: by Cholesky where that is accurate, unless ``orthogonal``."""
    lam, found = form.cache.get("factor", (None, None))
    if lam != form.lam or (orthogonal and isinstance(found, GramFactor)):
        found = None if orthogonal or form.rows.n_rows <= form.n_features else GramFactor(form)
        if found is None or not found.amplification <= GRAM_CONDITION:
            found = OrthogonalFactor(form)
        form.cache["factor"] = form.lam, found
    return found
