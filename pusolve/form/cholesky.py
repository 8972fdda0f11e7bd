"""Cholesky factors of Newton matrices, indifferent to the scale of the columns."""

import numpy as np
from scipy.linalg import lapack

from pusolve.losses import Array
from pusolve.rows import threads

EPS = float(np.finfo(np.float64).eps)


class Cholesky:
    """The factor of ``matrix`` + diag(``ridge``), after scaling its diagonal to one.

    Where rounding has made the matrix indefinite, the least ``jitter`` that works is added to that
    diagonal. The result is then still a good preconditioner, but no longer an inverse.
    """

    def __init__(self, matrix: Array, ridge: Array | float) -> None:
        order = len(matrix)
        diagonal = matrix.diagonal() + ridge
        if not np.isfinite(diagonal).all():
            raise np.linalg.LinAlgError("the Newton matrix overflowed")
        self._scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        self.jitter = 0.0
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
        return lapack.dpotrs(self._factor, rhs * self._scale, lower=1)[0] * self._scale

    def condition(self) -> float:
        """Estimate the norm of the scaled inverse: the factor by which rounding is amplified."""
        if self.jitter:
            return np.inf
        reciprocal = lapack.dpocon(self._factor, 1.0, uplo="L")[0]
        return 1 / reciprocal if reciprocal > 0 else np.inf


class Hessian(Cholesky):
    """The factor of a (d + 1)² Gram matrix plus the penalty, which spares the intercept."""

    def __init__(self, gram: Array, lam: float, fit_intercept: bool) -> None:
        ridge = np.full(len(gram), lam)
        ridge[-1] = 0
        self._size = len(gram) if fit_intercept else len(gram) - 1
        super().__init__(gram[: self._size, : self._size], ridge[: self._size])

    def solve(self, rhs: Array) -> Array:
        if self._size == len(rhs):
            return super().solve(rhs)
        return np.append(super().solve(rhs[:-1]), 0.0)
