"""Three ways to solve the weighted least-squares problem inside a Newton step:

minimise  ½·Σ Dᵢ·(fᵢ − tᵢ)² + c·θ + ½·Σ ridgeⱼ·θⱼ².
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import daxpy

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form, Part
from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.solvers.protocol import Run


@dataclass(frozen=True, eq=False)
class Stack:
    """The rows of all parts as one block, for the methods that need them so. Also their state."""

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, form: Form, start: Iterate | None = None) -> "Stack":
        state = start.state if start else None
        return state if isinstance(state, cls) and state.parts == form.parts else cls(form.parts)

    @cached_property
    def block(self) -> Block:
        return Block.stack([part.rows.whole() for part in self.parts])

    @cached_property
    def spans(self) -> list[slice]:
        edges = np.cumsum([0, *(part.rows.n_rows for part in self.parts)]).tolist()
        return list(map(slice, edges, edges[1:]))

    @cached_property
    def _kernel(self) -> Array:
        return self.block.kernel()

    def kernel(self, ridge: Array) -> Array:
        """Return X·diag(ridge)⁻¹·Xᵀ. Under a uniform ridge, a path multiplies out only once."""
        ridge = ridge[:-1]
        return self._kernel / ridge[0] if np.ptp(ridge) == 0 else self.block.kernel(1 / ridge)

    def curvatures(self, form: Form, theta: Array) -> Array:
        """Return each row's weight times the size of its shape's curvature at θ."""
        z, D = self.block.z(theta), np.empty(len(self.block))
        for part, span in zip(form.parts, self.spans, strict=True):
            D[span] = part.shape.derivatives(z[span])[1]
        return self.block.weight * np.abs(D)

    def hints(self, u: Array) -> dict[int, Multipliers]:
        pairs = zip(self.parts, self.spans, strict=True)
        return {part.slot: Multipliers(u[span]) for part, span in pairs}


class FeatureSystem:
    """Factor the (d + 1)² Hessian."""

    def __init__(self, block: Block, D: Array, ridge: Array) -> None:
        self._block, self._D = block, D
        self.factor = Cholesky(block.gram(D), ridge)

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        theta = self.factor.solve(self._block.combine(self._D * t) - c)
        return theta, self._block.scores(theta) - t


class KernelSystem:
    """Factor the n × n matrix √D·K·√D + I, with K = X·diag(ridge)⁻¹·Xᵀ, and eliminate b.

    D and every coefficient's ridge must be positive. The kernel is overwritten.
    """

    def __init__(self, block: Block, D: Array, ridge: Array, kernel: Array) -> None:
        self._block, self._ridge, self._root = block, ridge, np.sqrt(D)
        kernel *= self._root
        kernel *= self._root[:, None]
        self.factor = Cholesky(kernel, 1.0)
        self._ones = self._root * block.one
        self._lean = self.factor.solve(self._ones)

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        ridge, root = self._ridge, self._root
        # The unknown is a = √D·(f − t), for which w = −(Xᵀ√D·a + c)/ridge.
        a = self.factor.solve(-root * (t + self._block.X @ (c[:-1] / ridge[:-1])))
        b = -(c[-1] + self._ones @ a) / (self._ones @ self._lean + ridge[-1])
        a += b * self._lean
        return np.append(-(self._block.pull(root * a) + c[:-1]) / ridge[:-1], b), a / root


def conjugate_gradients(
    form: Form,
    block: Block,
    D: Array,
    ridge: Array,
    rhs: Array,
    goal: float,
    run: Run,
    *,
    limit: int = 1000,
) -> Array:
    """Solve Hθ = rhs until the residual's norm is at most ``goal``, without forming H.

    The intercept is eliminated exactly, which centres the columns without touching them.
    """
    strong = ridge[:-1].all()
    if strong and (compact := block.compact):
        # On a column that none of these rows has, H is just the ridge.
        columns, block = compact
        theta, columns = rhs / ridge, np.append(columns, len(rhs) - 1)
        narrow = ridge[columns], rhs[columns]
        theta[columns] = conjugate_gradients(form, block, D, *narrow, goal, run, limit=limit)
        return theta
    ones, lam = D * block.one, ridge[:-1]
    mass = ones.sum()
    mean = block.pull(ones) / mass if mass > 0 else np.zeros(block.n_features)
    residual = rhs[:-1] - rhs[-1] * mean
    inverse: Array | float = 1.0
    if not form.is_quadratic or lam.any():  # Unscaled, plain least squares stays in the row space.
        # Only columns that dwarf λ are rescaled: the rest share one eigenvalue, which CG exploits.
        diagonal = lam + 0.01 * np.maximum(block.column_squares(D) - mass * mean**2, 0)
        inverse = 1 / (diagonal if strong else np.where(diagonal > 0, diagonal, np.inf))
    w, direction = np.zeros(block.n_features), inverse * residual
    energy, uniform = residual @ direction, np.ptp(lam) == 0
    for _ in range(limit):
        if residual @ residual <= goal**2 or run.patience < 0:
            break
        run.spend(len(block) / max(form.n_rows, 1))
        f = block.X @ direction
        if mass > 0:
            f -= (ones @ f) / mass * block.one
        f *= D
        pull = block.pull(f)
        image = daxpy(direction, pull, a=lam[0]) if uniform else pull + lam * direction
        curvature = direction @ image
        if not curvature > 0:
            # Along a flat direction the line search must find the length.
            w = w if w.any() or form.is_quadratic else direction
            break
        w = daxpy(direction, w, a=energy / curvature)
        residual = daxpy(image, residual, a=-energy / curvature)
        scaled = inverse * residual if isinstance(inverse, np.ndarray) else residual
        previous, energy = energy, residual @ scaled
        direction *= energy / previous
        direction += scaled
    # Without curvature the intercept takes a gradient step, which the line search then scales.
    return np.append(w, rhs[-1] / (mass or form.mass) - mean @ w)
