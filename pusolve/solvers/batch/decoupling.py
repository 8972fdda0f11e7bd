"""Let the intercepts take up the columns' means, which would otherwise slow every step down.

With b′ = b + L·w the Hessian has no entry between b′ and w, and its diagonal holds variances. No
penalty changes, since b has none.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array
from pusolve.rows import Indices
from pusolve.solvers.batch.models import Wide
from pusolve.solvers.batch.steps import Sharp, Stepper

_MOST_FREE = 64
_WORTHWHILE = 0.5  # Some column's mean must make up this share of its square.
_KEPT = 1e-12  # The share of the diagonal that is kept, since a constant column has no variance.


def _rows(hessian: Any, free: Indices) -> Array:
    return hessian.root[:, free].T @ hessian.root if isinstance(hessian, Wide) else hessian[free]


def inflation(hessian: Any, free: Indices) -> float:
    """Return how many times further a proof moves to zero the free slopes than one alone."""
    if len(free) <= 1:
        return 1.0
    corner = _rows(hessian, free)[:, free]
    factors = corner.diagonal() * Cholesky(corner, 0.0).inverse().diagonal()
    return float(np.sqrt(factors.clip(1)).sum()) if factors.max() * _KEPT < 1 else 1.0


def decoupled(hessian: Any, free: Indices) -> tuple[Any, tuple[Indices, Array] | None]:
    """Return the Hessian in the new coordinates, and the free ones with L. Or leave it as it is."""
    diagonal = hessian.diagonal()
    if not 0 < len(free) < min(_MOST_FREE, len(diagonal)) or not diagonal[free].all():
        return hessian, None
    cross = _rows(hessian, free)
    corner, cross[:, free] = cross[:, free], 0
    lean = Cholesky(corner, _KEPT * diagonal[free]).solve(cross)
    if not (np.vecdot(lean.T, cross.T) > _WORTHWHILE * diagonal).any():
        return hessian, None
    if isinstance(hessian, Wide):
        return Wide(hessian.root - hessian.root[:, free] @ lean), (free, lean)
    moved = hessian - cross.T @ lean + np.diag(_KEPT * diagonal)
    moved[free], moved[:, free] = 0, 0
    moved[np.ix_(free, free)] = corner
    return moved, (free, lean)


@dataclass(frozen=True)
class Decoupled:
    """A stepper that was given the Hessian in the new coordinates."""

    inner: Stepper
    free: Indices
    lean: Array

    def step(self, sharp: Sharp, ridge: Array, theta: Array, gradient: Array) -> tuple[Array, Any]:
        moved = gradient - gradient[:, self.free] @ self.lean
        target, solved = self.inner.step(sharp, ridge, theta, moved)
        target[:, self.free] -= (target - theta) @ self.lean.T
        return target, solved
