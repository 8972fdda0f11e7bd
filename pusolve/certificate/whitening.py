"""Proven bounds on G⁻¹, which show that an exactly feasible dual lies near a computed one.

A coordinate without a penalty needs its rⱼ to be exactly zero, which no rounding bound can show.
But if G = Σ ω·room·aaᵀ is invertible on those coordinates, the move t = −G⁻¹r makes it so. Nothing
here trusts a factorisation: any W will do, once WᵀGW is shown to be near the identity.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrmm

from pusolve.certificate.measure import RoomGram
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.low_rank import Anchored, LowRank, loose_columns
from pusolve.linalg.rounding import gamma
from pusolve.linalg.sparse import factor, least_eigenvalue
from pusolve.losses import Array

_LEAST_FLOOR = 0.25  # Below this, a better W is worth its cost.
_UNEVEN = 1e-3  # Below this least eigenvalue, another scaling is tried.
_SPREAD = 32
_UNDERFLOWED = 1e-290  # A sum of squares this small may have lost its digits.


@dataclass(frozen=True)
class Whitening:
    """A matrix W with WᵀGW ⪰ floor·I, and ‖Wᵀa‖ ≤ leverage for every row whose reach is limited."""

    basis: Array
    floor: float
    leverage: float

    @classmethod
    def of_gram(cls, gram: Array, extent: Array, error: float) -> "Whitening | None":
        """Factor a G whose entries are off by at most ``error``·√(Gᵢᵢ·Gⱼⱼ)."""
        if not gram.diagonal().min() > _UNDERFLOWED or not np.isfinite(gram).all():
            return None
        factor = Cholesky(gram, 0.0)
        if factor.jitter:
            return None
        basis = factor.inverse_root()
        sizes = np.sqrt(gram.diagonal()) @ np.abs(basis)
        miss = (error + gamma(2 * len(gram) + 4)) * float(sizes @ sizes)
        half = dtrmm(1.0, basis.T, gram.T, lower=1)  # The basis is a triangle.
        floor = _least_eigenvalue(dtrmm(1.0, basis.T, half, 1, 1, 1, overwrite_b=1)) - miss
        leverage = float(np.linalg.norm(extent @ np.abs(basis))) * 1.01
        return cls(basis, floor, leverage) if floor >= _LEAST_FLOOR else None

    @classmethod
    def of_basis(cls, basis: Array, found: RoomGram, error: float) -> "Whitening | None":
        """Check a W, given the Gram matrix of the rows times W."""
        least = _least_eigenvalue(found.matrix) - error * float(np.trace(found.matrix))
        root = math.sqrt(max(least, 0)) - 1.01 * math.sqrt(found.blur)
        return cls(basis, root**2, float(found.extent.value) * 1.01) if root > 0.1 else None

    def energy(self, residual: Array, radius: Array) -> float:
        """Bound √(sᵀG⁻¹s) for every s within ``radius`` of ``residual``."""
        blur = (radius + gamma(len(residual) + 2) * np.abs(residual)) @ np.abs(self.basis)
        length = np.hypot.reduce(residual @ self.basis) + np.hypot.reduce(blur)
        return float(length) * (1 + gamma(4 * len(residual) + 8)) / math.sqrt(self.floor)

    def reach(self, energy: float) -> float:
        """Bound |a·t| on the limited rows, for the t whose tᵀGt is the square of ``energy``."""
        return self.leverage * energy / math.sqrt(self.floor)

    def solve(self, residual: Array) -> Array:
        """Return about G⁻¹·residual."""
        return self.basis @ (residual @ self.basis)


@dataclass(frozen=True)
class SparseWhitening:
    """The same bounds from the least eigenvalue of a sparse G, with its columns scaled.

    They are looser, but need no inverse. ``length`` is the most entries in a row. The ``errors``
    are the relative ones of the sums in each column of G, and of the weights, which only scale it.
    """

    factors: Any
    scale: Array
    floor: float
    leverage: float

    @classmethod
    def of(
        cls, gram: Any, extent: Array, errors: tuple[Array, float], length: float
    ) -> "SparseWhitening | None":
        if not gram.diagonal().min() > _UNDERFLOWED or not np.isfinite(gram.data).all():
            return None
        found = cls._scaled(gram, gram.diagonal() ** -0.5, extent, errors, length)
        # Where rooms differ widely, a unit diagonal would count their ratio twice.
        if extent.any() and not (found and found.floor > _UNEVEN):
            scale = 1 / np.where(extent > 0, extent, extent.max())
            plain = cls._scaled(gram, scale, extent, errors, length)
            both = filter(None, (found, plain))
            return min(both, key=lambda each: each.leverage**2 / each.floor, default=None)
        return found

    @classmethod
    def _scaled(
        cls, gram: Any, scale: Array, extent: Array, errors: tuple[Array, float], length: float
    ) -> "SparseWhitening | None":
        scaled = sparse.diags_array(scale) @ gram @ sparse.diags_array(scale)
        blur = 1.01 * length * float(((errors[0] + gamma(4)) * scaled.diagonal()).max())
        try:
            # After a pivot of exactly zero, SuperLU miscalls BLAS, which prints.
            factors = factor(scaled + blur / 16 * sparse.eye_array(len(scale)))
            floor = (least_eigenvalue(scaled, factors, blur) - blur) * (1 - 2 * errors[1])
        except np.linalg.LinAlgError:
            return None
        leverage = 1.01 * math.sqrt(length) * float((extent * scale).max())
        return cls(factors, scale, floor, leverage) if floor > 0 else None

    def energy(self, residual: Array, radius: Array) -> float:
        length = np.hypot.reduce((np.abs(residual) + radius) * self.scale)
        return float(length) * (1 + gamma(4 * len(residual) + 8)) / math.sqrt(self.floor)

    def reach(self, energy: float) -> float:
        return self.leverage * energy / math.sqrt(self.floor)

    def solve(self, residual: Array) -> Array:
        return self.scale * self.factors.solve(self.scale * residual)


@dataclass(frozen=True)
class SplitWhitening:
    """The same bounds where a few long rows hold what the short ones leave loose.

    Write t = v + Za, with v on the held columns, where G is at least its sparse part S. If Z is
    all but orthonormal under G, and orthogonal to those, then tᵀGt ≥ floor·(vᵀSv + aᵀa).
    """

    factors: Anchored
    held: SparseWhitening
    loose: Whitening
    floor: float

    @classmethod
    def of(
        cls, loose: Any, gram: LowRank, extent: Array, errors: Any, length: float
    ) -> "SplitWhitening | None":
        roots = np.sqrt(gram.diagonal())
        ids = np.delete(np.arange(len(roots)), loose)
        stretch = math.sqrt(max(np.diff(gram.long.indptr).max(initial=0) / length, 1.0))
        given = gram.short[ids][:, ids], stretch * extent[ids], (errors[0][ids], errors[1])
        if not (held := SparseWhitening.of(*given, length)):
            return None
        Z = (factors := Anchored(gram, 0 * roots, loose)).basis
        # Forming G and multiplying by it are as if it were off by this times Σ ω·room·|a||a|ᵀ.
        error = errors[0].max() + errors[1] + gamma(2 * len(roots) + gram.long.shape[0] + 16)
        sizes = length * gram.short.diagonal() @ Z**2 + np.sum((abs(gram.rows) @ abs(Z)) ** 2, 0)
        images, size = gram @ Z, 1.01 * math.sqrt(sizes.sum())
        lean = held.energy(np.linalg.norm(images[ids], axis=1), error * size * roots[ids])
        floor = _least_eigenvalue(Z.T @ images) - error * size**2 - 1.01 * lean
        rest = Whitening(Z, 1.0, float(np.linalg.norm(extent @ np.abs(Z))) * 1.01)
        return cls(factors, held, rest, floor) if floor >= _LEAST_FLOOR else None

    def energy(self, residual: Array, radius: Array) -> float:
        ids = self.factors.held
        both = self.held.energy(residual[ids], radius[ids]), self.loose.energy(residual, radius)
        return 1.01 * math.hypot(*both) / math.sqrt(self.floor)

    def reach(self, energy: float) -> float:
        return (self.held.reach(energy) + self.loose.reach(energy)) / math.sqrt(self.floor)

    def solve(self, residual: Array) -> Array:
        return self.factors.solve(residual)


def whiten_sparsely(
    gram: Any, extent: Array, errors: tuple[Array, float], length: float
) -> SparseWhitening | SplitWhitening | None:
    """Bound the inverse of a sparse G or a ``LowRank``, with ``length`` entries in a short row."""
    diagonal, is_split = gram.diagonal(), isinstance(gram, LowRank)
    if not _UNDERFLOWED < diagonal.min() <= diagonal.max() < math.inf:
        return None
    whole = gram if is_split else LowRank(short := sparse.csr_array(gram), short[:0])
    for loose in _loose_sets(whole, is_split):
        with suppress(np.linalg.LinAlgError):
            if found := SplitWhitening.of(loose, whole, extent, errors, length):
                return found
    return None if is_split else SparseWhitening.of(gram, extent, errors, length)


def _loose_sets(gram: LowRank, is_split: bool) -> list[Any]:
    order = gram.long.shape[1]
    if not is_split:  # Full columns, as beside slack variables, are bounded sooner and better so.
        full = np.flatnonzero(2 * np.diff(gram.short.indptr) > order)
        return [full] * (0 < len(full) < order / 8)
    try:
        least = loose_columns(gram, np.zeros(order))
    except np.linalg.LinAlgError:
        return []
    # A long chain of differences is only just definite, which more loose columns along it cure.
    return [
        np.union1d(least, np.linspace(0, order - 1, min(_SPREAD, order // 4), dtype=int)),
        least,
    ]


def _least_eigenvalue(near_identity: Array) -> float:
    """Bound the least eigenvalue from below."""
    return 1 - 1.01 * float(np.linalg.norm(near_identity - np.eye(len(near_identity))))
