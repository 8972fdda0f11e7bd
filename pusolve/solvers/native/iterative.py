"""A Newton system that is too large to factor: conjugate gradients."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.blas import daxpy

from pusolve.form import Form
from pusolve.linalg.conjugate import steps
from pusolve.losses import Array, PerRow
from pusolve.rows import Block, Indices
from pusolve.solvers.protocol import Run

# Blocks of rows, each with its curvatures D. The Hessian is Σ Dᵢ·aᵢaᵢᵀ plus a ridge.
Curved = Sequence[tuple[Block, Array]]

_BANDS = 4  # Enough for differences of the fourth order.
_OVERHEAD = 10  # For each coordinate, what a step costs beside its products, in entries.
_SAFETY = 1e-13  # The share that is added to a diagonal, so that rounding leaves it definite.


def leaning(form: Form, rows: Sequence[tuple[Block, PerRow]]) -> tuple[Indices, Array, Array]:
    """Return the intercepts, their rows of the Hessian, and how far they follow each coordinate.

    For one output, the last is the mean of the columns.
    """
    last = np.array([form.n_features])
    free = getattr(form.data[0].rows, "intercepts", last) if form.data else last
    units = 1.0 * np.equal.outer(free, np.arange(form.n_features + 1))
    rows = rows if len(free) else ()
    cross = sum((block.combine(D * block.scores(units)) for block, D in rows), 0 * units)
    lean = np.linalg.pinv(cross[:, free], hermitian=True) @ cross
    lean[:, free] = 0
    return free, cross, lean


def _preconditioner(
    form: Form, rows: Curved, ridge: Array, lean: Array
) -> Callable[[Array], Array]:
    """Return what stands for the inverse Hessian, whose diagonal centring lowers by ``lean``."""
    if form.has_smooth_penalties and not form.is_blockwise:
        if form.is_quadratic and not ridge.any():  # Unscaled, least squares stays in the row space.
            return np.copy
        # Only columns that dwarf λ are rescaled: the rest share one eigenvalue, which CG exploits.
        squares = sum(block.column_squares(D) for block, D in rows)
        diagonal = ridge + 0.01 * np.maximum(squares - lean, 0)
        return partial(np.multiply, 1 / np.where(diagonal > 0, diagonal, np.inf))
    # Under sharp terms the diagonal may span any range, and differences tie neighbours together.
    kept = ((block, D if block.is_implicit else np.maximum(D, 0)) for block, D in rows)
    each = [ridge[None], *(block.bands(D, _BANDS) for block, D in kept)]
    bands = np.array([sum(same) for same in zip_longest(*each, fillvalue=0)])
    bands[0] = np.where(bands[0] > 0, bands[0] * (1 + _SAFETY), 1.0)
    if len(bands) == 1:
        return partial(np.multiply, 1 / np.maximum(bands[0] - lean, _SAFETY * bands[0]))
    factor = cholesky_banded(bands, True, True, False), True
    return lambda residual: cho_solve_banded(factor, residual, check_finite=False)


class IterativeSystem:
    """The problem of ``systems``, without forming its Hessian.

    A solve leaves the share ``forcing`` of the residual, or takes ``limit`` products. The intercept
    is eliminated exactly, which centres the columns without touching them.
    """

    def __init__(
        self, form: Form, rows: Curved, ridge: Array, run: Run, forcing: float, limit: int = 600
    ) -> None:
        self._form, self._run, self._forcing, self._limit = form, run, forcing, limit
        self._given, self._ridge, self._columns = rows, ridge, slice(0, -1)
        # On a column that none of the rows has, the Hessian is just the ridge.
        if len(rows) == 1 and ridge[:-1].all() and (compact := rows[0][0].compact):
            self._columns, rows = compact[0], [(compact[1], rows[0][1])]  # type: ignore[assignment]
        self._rows = [(block, D, D * block.one) for block, D in rows]
        overhead = _OVERHEAD * (form.n_features + 3000)
        entries = sum(block.n_entries for block, _ in rows)
        self._cost = bool(rows) * (entries + overhead) / (form.n_entries + overhead)  # In passes.
        cross = sum((b.combine(ones) for b, _, ones in self._rows), np.zeros(1))
        self._mass, self._lam = cross[-1] + ridge[-1], ridge[self._columns]
        self._mean = cross[:-1] / self._mass if self._mass > 0 and rows else 0 * self._lam
        if not any(block.is_implicit for block, _ in rows):
            self._precondition = _preconditioner(form, rows, self._lam, self._mass * self._mean**2)
            return
        # Several outputs' intercepts are columns, and only the preconditioner centres for them.
        free, cross, lean = leaning(form, rows)
        cross, lean = cross[:, :-1], lean[:, :-1]
        inner = _preconditioner(form, rows, self._lam, np.vecdot(cross.T, lean.T))

        def precondition(residual: Array) -> Array:
            scaled = inner(residual - residual[free] @ lean)
            scaled[free] -= lean @ scaled
            return scaled

        self._precondition = precondition

    def _image(self, direction: Array) -> Array:
        self._run.spend(self._cost)
        image, shift = self._lam * direction, float(self._mean @ direction)
        for block, D, ones in self._rows:
            image += block.pull(D * (block.X @ direction) - shift * ones)
        return image

    def step(self, rhs: Array, goal: float = 0.0) -> Array:
        """Solve Hθ = rhs, or stop once the residual's norm is at most ``goal``."""
        residual = rhs[self._columns] - rhs[-1] * self._mean
        w = np.zeros(len(residual))
        found = steps(self._image, self._precondition, residual, self._forcing)
        for _ in range(self._limit):
            if residual @ residual <= goal**2 or self._run.patience < 0:
                break
            if (step := next(found, None)) is None:
                break
            # Along a flat direction the line search must find the length.
            length = step[0] or float(not (w.any() or self._form.is_quadratic))
            w = daxpy(step[1], w, a=length)
        theta = rhs / self._ridge
        # Without curvature the intercept takes a gradient step, which the line search then scales.
        theta[self._columns], theta[-1] = (
            w,
            rhs[-1] / (self._mass or self._form.mass) - self._mean @ w,
        )
        return theta

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t, for a single block."""
        ((block, D),) = self._given
        theta = self.step(block.combine(D * t) - c)
        return theta, block.scores(theta) - t
