"""Cholesky factors of Newton matrices, indifferent to the scale of the columns."""

import numpy as np
from scipy.linalg import lapack

from pusolve.linalg import threads
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, PerRow


class Cholesky:
    """The factor of ``matrix`` + diag(``ridge``), after scaling its diagonal to one.

    Where rounding has made the matrix indefinite, the least ``jitter`` that works is added to that
    diagonal. The result is then still a good preconditioner, but no longer an inverse.
    """

    def __init__(self, matrix: Array, ridge: PerRow, jitter: float = 0.0) -> None:
        order = len(matrix)
        diagonal = matrix.diagonal() + ridge
        if not np.isfinite(diagonal).all():
            raise np.linalg.LinAlgError("the Newton matrix overflowed")
        self._scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        self.jitter = jitter
        while self.jitter < 1:
            scaled = matrix * self._scale
            scaled *= self._scale[:, None]
            scaled.flat[:: order + 1] = 1 + self.jitter
            with threads.released(order):
                # Symmetric, so the transpose is the same matrix in the order that LAPACK wants.
                self._factor, failed = lapack.dpotrf(scaled.T, lower=1, clean=0, overwrite_a=1)
            if not failed:
                return
            self.jitter = max(30 * self.jitter, 4 * EPS * np.sqrt(order))
        raise np.linalg.LinAlgError("the Newton matrix is not positive definite")

    def solve(self, rhs: Array) -> Array:
        scale = self._scale if rhs.ndim == 1 else self._scale[:, None]
        return lapack.dpotrs(self._factor, rhs * scale, lower=1)[0] * scale

    def root(self) -> Array:
        """Return the R for which RᵀR is the matrix."""
        return np.triu(self._factor.T) / self._scale

    def inverse_root(self) -> Array:
        """Return the W for which WWᵀ is the inverse."""
        return np.triu(lapack.dtrtri(self._factor, lower=1)[0].T) * self._scale[:, None]

    def inverse(self) -> Array:
        lower = np.tril(lapack.dpotri(self._factor, lower=1)[0])
        return (lower + np.tril(lower, -1).T) * np.outer(self._scale, self._scale)

    def condition(self) -> float:
        """Estimate the norm of the scaled inverse: the factor by which rounding is amplified."""
        if self.jitter:
            return np.inf
        reciprocal = lapack.dpocon(self._factor, 1.0, uplo="L")[0]
        return 1 / reciprocal if reciprocal > 0 else np.inf
