"""QR decompositions by blocks of rows, and the columns that they show to be independent."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pusolve.linalg import threads
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array


@dataclass(frozen=True)
class Triangle:
    """Rows with the same RᵀR as all that were added. Adding two gives that of all their rows."""

    rows: Array

    def __add__(self, other: "Triangle") -> "Triangle":
        both = Triangle(np.vstack([self.rows, other.rows]))
        # Reducing few more rows than columns would cost as much as it saves.
        return Triangle(both.R) if len(both.rows) > 2 * both.rows.shape[1] else both

    @property
    def R(self) -> Array:
        with threads.released(min(self.rows.shape)):
            return np.asarray(np.linalg.qr(self.rows, mode="r"))


def rank_noise(n_rows: int, n_columns: int) -> float:
    """Return the singular value, as a share of the largest, that a QR cannot tell from zero."""
    return 8 * EPS * float(np.sqrt(np.log2(2 * max(n_rows, 1)) + n_columns))


def pattern_noise(n_rows: int, n_columns: int) -> float:
    """Return the same for a regular pattern such as dummies, whose errors all have one sign.

    They grow with the rows of a block, of which there are at most 2¹⁴.
    """
    growth = max(min(n_rows, 2**14) ** 0.5 / 3, 1.0)
    return max(growth * rank_noise(n_rows, n_columns), 2 * EPS * n_columns)


@dataclass(frozen=True)
class Pivoted:
    """The columns of a matrix, split into independent ones and the rest.

    ``inverse`` makes the ``kept`` columns orthonormal. Each column of ``null`` is a combination
    that is zero up to rounding, with 1 for one of the ``dropped`` columns.
    """

    kept: np.ndarray
    dropped: np.ndarray
    inverse: Array
    null: Array

    @classmethod
    def of(cls, matrix: Array, noise: float) -> "Pivoted":
        m = matrix.shape[1]
        lengths = np.hypot.reduce(matrix, axis=0, initial=0.0)
        scale = np.where(lengths > 0, lengths, 1.0)
        scale[-1:] *= 0.999  # So that an intercept is the first pivot, and is kept.
        with threads.released(min(matrix.shape)):
            padded = np.vstack([matrix / scale, np.zeros(m)])
            R, order = linalg.qr(padded, mode="r", pivoting=True, check_finite=False)
            least = noise * max(float(np.linalg.norm(R[0])), 1)
            rank = np.count_nonzero(np.abs(R.diagonal()) > least)
            kept, dropped, top = order[:rank], order[rank:], R[:rank, :rank]
            inverse = linalg.lapack.dtrtri(top)[0] if rank else top
            shares = linalg.solve_triangular(top, R[:rank, rank:]) if rank else R[:0, rank:]
        null = np.zeros((m, m - rank))
        null[kept], null[dropped, np.arange(m - rank)] = -shares, 1.0
        rising = np.argsort(kept)
        inverse = (inverse / scale[kept, None])[rising]
        return cls(kept[rising], dropped, inverse, null * scale[dropped] / scale[:, None])

    def solve(self, rhs: Array) -> Array:
        """Solve with the Gram matrix of the kept columns."""
        return self.inverse @ (self.inverse.T @ rhs)


def simplest(vector: Array, sizes: Array, dust: float = 1e-9) -> Array:
    """Return a multiple of a vector that is exact if its entries stand for simple fractions.

    Entries count as zero if, times ``sizes``, they are below ``dust`` times the largest.
    """
    weight = np.abs(vector) * sizes
    vector = np.where(weight > dust * weight.max(), vector / abs(vector[weight.argmax()]), 0.0)
    # 720720 is a multiple of 1 to 16, and 36 bits are far from the rounding of the entries.
    mantissa, exponent = np.frexp(720720 * vector)
    return np.ldexp(np.round(mantissa * 2.0**36), exponent - 36)
