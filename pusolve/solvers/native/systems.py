"""Three ways to solve the weighted least-squares problem inside a Newton step:

minimise  ½·Σ Dᵢ·(fᵢ − tᵢ)² + c·θ + (λ/2)‖w‖².
"""

import numpy as np
from scipy.linalg.blas import daxpy

from pusolve.form import NormalForm
from pusolve.form.cholesky import Cholesky, Hessian
from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.solvers.native.run import Run


class FeatureSystem:
    """Factor the (d + 1)² Hessian."""

    def __init__(self, form: NormalForm, block: Block, D: Array) -> None:
        self._block, self._D = block, D
        self.factor = Hessian(block.gram(D), form.lam, form.fit_intercept)

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        theta = self.factor.solve(self._block.combine(self._D * t) - c)
        return theta, self._block.scores(theta) - t


class KernelSystem:
    """Factor the n × n matrix √D·XXᵀ·√D + λI, and eliminate the intercept. D must be positive."""

    def __init__(self, form: NormalForm, block: Block, D: Array, kernel: Array) -> None:
        self._form, self._block, self._root = form, block, np.sqrt(D)
        scaled = kernel * self._root
        scaled *= self._root[:, None]
        self.factor = Cholesky(scaled, form.lam)
        self._ones = self.factor.solve(self._root)

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        lam, root = self._form.lam, self._root
        # The unknown is a = √D·(f − t)/λ, for which w = −Xᵀ(√D·a) − c/λ.
        a = self.factor.solve(-root * (t + self._block.X @ c[:-1] / lam))
        b = -(c[-1] / lam + root @ a) / (root @ self._ones) if self._form.fit_intercept else 0.0
        a += b * self._ones
        theta = -self._block.combine(root * a) - c / lam
        theta[-1] = b
        return theta, lam * a / root


def cached_kernel(form: NormalForm) -> Array:
    """Return XXᵀ of all rows."""
    if "kernel" not in form.cache:
        form.cache["kernel"] = form.rows.whole().kernel()
    return form.cache["kernel"]


def conjugate_gradients(
    form: NormalForm,
    block: Block,
    D: Array,
    rhs: Array,
    goal: float,
    run: Run,
    *,
    limit: int = 1000,
) -> Array:
    """Solve Hθ = rhs until the residual's norm is at most ``goal``, without forming H.

    The intercept is eliminated exactly, which centres the columns without touching them.
    """
    if form.lam and (compact := block.compact):
        # On a column that none of these rows has, H is just λ.
        columns, block = compact
        theta, columns = rhs / form.lam, np.append(columns, form.n_features)
        theta[columns] = conjugate_gradients(form, block, D, rhs[columns], goal, run, limit=limit)
        return theta
    mass = D.sum() if form.fit_intercept else 0.0
    mean = block.pull(D) / mass if mass > 0 else np.zeros(block.n_features)
    residual = rhs[:-1] - rhs[-1] * mean
    inverse: Array | float = 1.0
    if form.lam:
        # Only columns that dwarf λ are rescaled: the rest share one eigenvalue, which CG exploits.
        variance = np.maximum(block.column_squares(D) - mass * mean**2, 0)
        inverse = 1 / (form.lam + 0.01 * variance)
    w, direction = np.zeros(block.n_features), inverse * residual
    energy = residual @ direction
    for _ in range(limit):
        if residual @ residual <= goal**2 or run.patience < 0:
            break
        run.spend(len(block) / form.rows.n_rows)
        f = block.X @ direction
        if mass > 0:
            f -= (D @ f) / mass
        f *= D
        image = daxpy(direction, block.pull(f), a=form.lam)
        curvature = direction @ image
        if not curvature > 0:
            break
        w = daxpy(direction, w, a=energy / curvature)
        residual = daxpy(image, residual, a=-energy / curvature)
        scaled = inverse * residual if isinstance(inverse, np.ndarray) else residual
        previous, energy = energy, residual @ scaled
        direction *= energy / previous
        direction += scaled
    # Without curvature the intercept takes a gradient step, which the line search then scales.
    return np.append(w, rhs[-1] / (mass or form.mass) - mean @ w)
