"""The constant Hessian of a squared loss, in factored form."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import linalg

from pusolve.certificate import Iterate
from pusolve.form import Form, Part
from pusolve.linalg import threads
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.orthogonal import Triangle, pattern_noise, rank_noise
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.rows import Block, add_all

_UNDERFLOWED = 1e-290
_NEGLIGIBLE_RIDGE = 1e-13  # Beside the data's norm, a √λ below this is lost in an SVD's rounding.


@dataclass(frozen=True)
class Reductions:
    """The state of the direct solvers: what each squared part reduces to, whatever λ is."""

    grams: dict[Part, tuple[Array, Array, float]] = field(default_factory=dict)
    triangles: dict[Part, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, form: Form, start: Iterate | None) -> "Reductions":
        state = start.state if start and isinstance(start.state, cls) else cls()
        kept = (
            {part: each for part, each in known.items() if part in form.parts}
            for known in (state.grams, state.triangles)
        )
        return cls(*kept)  # type: ignore[arg-type]

    def normal_equations(self, form: Form) -> tuple[Array, Array, float]:
        """Return the squares' Hessian, their gradient at θ = 0 with the linear term, and value."""
        total = np.zeros((form.n_features + 1,) * 2), form.linear, 0.0
        squared = [part for part in form.parts if part.shape.curvature]
        for part in squared:
            if part not in self.grams:
                visit = partial(_gram_block, part.shape.curvature or 0.0)
                self.grams[part] = part.rows.reduce(visit, gram=True)
        return add_all([*(self.grams[part] for part in squared), total])

    def crosses(self) -> dict[int, Array]:
        """Return the last column of each part's Hessian, by slot."""
        return {part.slot: gram[-1] for part, (gram, *_) in self.grams.items()}

    def triangle(self, form: Form) -> Array:
        """Return the R of the weighted rows. The intercept's column comes first."""
        for part in form.parts:
            if part not in self.triangles:
                visit = partial(_triangle_block, part.shape.curvature or 0.0)
                self.triangles[part] = part.rows.reduce(visit, gram=True).R
        found = [self.triangles[part] for part in form.parts]
        return found[0] if len(found) == 1 else Triangle(np.vstack(found)).R


def _gram_block(curvature: float, block: Block) -> tuple[Array, Array, float]:
    gram, value = block.gram(curvature * block.weight), curvature * block.total(block.offset**2) / 2
    if isinstance(block.offset, np.ndarray) or not block.one:
        return gram, block.moment(curvature * block.offset), value
    return gram, block.offset * gram[-1], value


def _weighted(curvature: float, block: Block) -> Array:
    root = np.reshape(np.sqrt(curvature * block.weight), (-1, 1))
    return root * np.roll(block.design(), 1, axis=1)


def _triangle_block(curvature: float, block: Block) -> Triangle:
    return Triangle(add_all(Triangle(_weighted(curvature, piece)) for _, piece in block.pieces()).R)


class GramFactor(Cholesky):
    """Cholesky of the normal equations. ``error`` estimates the relative error of a solve."""

    def __init__(self, gram: Array, ridge: Array) -> None:
        super().__init__(gram, ridge)
        # A column whose squares vanish is either zero or so small that they underflowed.
        vanished = (gram.diagonal() + ridge).min() < _UNDERFLOWED
        self.amplification = np.inf if vanished else self.condition()
        self.error = 64 * EPS * np.sqrt(len(gram)) * self.amplification


def _svd(matrix: Array, form: Form) -> tuple[Array, Array]:
    form.meter.check()
    with threads.released(min(matrix.shape)):
        found = linalg.svd(matrix, full_matrices=False, check_finite=False)[1:]
    form.meter.check()
    return found


class OrthogonalFactor:
    """H⁻¹ from QR and an SVD, which never square the data. A pseudo-inverse where H is singular.

    Columns count as dependent when, scaled to unit length, they are so to within rounding.
    """

    amplification = np.inf

    def __init__(self, form: Form, reductions: Reductions) -> None:
        d, ridge = form.n_features, form.penalty.ridge[:-1]
        n = sum(part.rows.n_rows for part in form.parts)
        wide = n <= d and form.in_memory
        if wide:
            rows = np.vstack(
                [_weighted(p.shape.curvature or 0, p.rows.whole()) for p in form.parts]
            )
        else:
            rows = reductions.triangle(form)
        # Eliminating the intercept centres the other columns.
        ones, A = rows[:, 0], rows[:, 1:]
        lengths = np.hypot.reduce(A, axis=0)
        self._mass = float(ones @ ones) or np.inf
        self._mean = ones @ A / self._mass
        A = A - np.outer(ones, self._mean)
        self._span: Array | None = None
        if wide and form.penalty.is_strong:
            self._unit = 1 / np.sqrt(ridge)
            size = np.hypot.reduce(lengths * self._unit)
            if size * _NEGLIGIBLE_RIDGE < 1:
                values, self._span = _svd(A * self._unit, form)
                self._root = self._span.T / np.sqrt(values**2 + 1) * self._unit[:, None]
                self.error = 8 * EPS * size
                return
        elif ridge.any():
            A = np.vstack([A, np.diag(np.sqrt(ridge))[ridge > 0]])
            lengths = np.hypot(lengths, np.sqrt(ridge))
        scale = np.where(lengths > 0, lengths, 1.0)[:, None]
        values, Vt = _svd(A / scale.T, form)
        noise = rank_noise(n, d) * (largest := max(values[0], 1))
        rank = np.count_nonzero(values > pattern_noise(n, d) * largest)
        self._root = Vt[:rank].T / values[:rank] / scale
        self.error = noise / values[rank - 1] / 2 if rank else 0.0
        if rank == d:
            return
        # Of all minimisers, take the shortest: remove the part that X cannot see.
        if len(Vt) < d:
            # With the large rows first, and pivoting, QR errs in each row by that row's rounding.
            order = np.argsort(-scale[:, 0])
            seen = np.empty((d, rank))
            seen[order] = linalg.qr((Vt[:rank].T * scale)[order], mode="economic", pivoting=True)[0]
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
            centred = centred * self._unit
            for _ in range(2):  # Twice, because what remains is divided by λ.
                centred = centred - (self._span @ centred) @ self._span
            w += centred * self._unit
        return np.append(w, rhs[-1] / self._mass - self._mean @ w)
