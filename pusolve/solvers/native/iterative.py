"""A Newton system that is too large to factor, and whose diagonal may span any range."""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.solvers.protocol import Run

_BANDS = 4  # Enough for differences of the fourth order.
_SAFETY = 1e-13  # The share that is added to a diagonal, so that rounding leaves it definite.
_MOST_PRODUCTS = 600


class IterativeSystem:
    """The problem of ``systems``, by conjugate gradients under the Hessian's central bands.

    A solve leaves the share ``forcing`` of the residual.
    """

    def __init__(self, block: Block, D: Array, ridge: Array, run: Run, forcing: float) -> None:
        self._block, self._D, self._ridge, self._run, self._forcing = block, D, ridge, run, forcing
        bands, last = block.bands(D, _BANDS), ridge[-1] + np.sum(D * block.one)
        diagonal = np.append(bands[0] * (1 + _SAFETY) + ridge[:-1], last)
        self._diagonal = np.where(diagonal > 0, diagonal, 1.0)
        bands[0] = self._diagonal[:-1]
        self._factor = cholesky_banded(bands, True, True, False) if len(bands) > 1 else None

    def _precondition(self, residual: Array) -> Array:
        scaled = residual / self._diagonal
        if self._factor is not None:
            scaled[:-1] = cho_solve_banded((self._factor, True), residual[:-1], check_finite=False)
        return scaled

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        block, D = self._block, self._D
        theta, residual = np.zeros(len(c)), block.combine(D * t) - c
        direction = self._precondition(residual)
        energy = residual @ direction
        goal = self._forcing**2 * energy
        for _ in range(_MOST_PRODUCTS):
            image = block.combine(D * block.scores(direction)) + self._ridge * direction
            if not (curvature := direction @ image) > 0:
                break
            self._run.spend(1)
            theta += energy / curvature * direction
            residual -= energy / curvature * image
            scaled = self._precondition(residual)
            previous, energy = energy, residual @ scaled
            if not energy > goal:
                break
            direction = scaled + energy / previous * direction
        return theta, block.scores(theta) - t
