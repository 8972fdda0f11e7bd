"""The ways to solve the weighted least-squares problem inside a Newton step:

minimise  ½·Σ Dᵢ·(fᵢ − tᵢ)² + c·θ + ½·Σ ridgeⱼ·θⱼ².
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg.blas import dtrsv

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form, Part
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.solvers.native.iterative import Curved, IterativeSystem
from pusolve.solvers.native.saddle import SaddleSystem, dense_flops
from pusolve.solvers.protocol import Run

_DIRECT_ORDER = 400  # Up to this many columns, factoring beats conjugate gradients under a ridge.
_FORCING = 0.1  # The share of the gradient that a step may leave.
_LEAST_DAMPING, _FAINTEST = 1e-24, 1e-28
_DEPENDENT = 1e-10  # The damping of columns without a ridge that depend on each other.
_ALWAYS_DIRECT = 3e8  # Operations that a factorisation may always take,
_DIRECT_PASSES = 4000  # and for each entry, what conjugate gradients would take under sharp terms.


def _reciprocal(ridge: Array) -> Array:
    return (ridge > 0) / np.where(ridge > 0, ridge, 1.0)


@dataclass(frozen=True, eq=False)
class Stack:
    """The rows of all parts as one block, for the methods that need them so. Also their state."""

    parts: tuple[Part, ...]
    _kernel: list[Array] = field(default_factory=list)  # The last one, after its columns' weights.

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

    def kernel(self, ridge: Array) -> Array:
        """Return X·diag(ridge)⁺·Xᵀ. A path, which only scales the ridge, multiplies out once."""
        least = ridge[:-1].min(where=ridge[:-1] > 0, initial=np.inf)
        shares = least * _reciprocal(ridge[:-1])
        if not (self._kernel and np.all(abs(shares - self._kernel[0]) <= 4 * EPS * shares)):
            self._kernel[:] = shares, self.block.kernel(shares if np.ptp(shares) else shares[0])
        return self._kernel[1] / least

    def curvatures(self, form: Form, theta: Array) -> Array:
        """Return each row's weight times the size of its shape's curvature at θ."""
        z, D = self.block.z(theta), np.empty(len(self.block))
        for part, span in zip(form.parts, self.spans, strict=True):
            D[span] = part.shape.derivatives(z[span])[1]
        return self.block.weight * np.abs(D)

    def hints(self, u: Array) -> dict[int, Multipliers]:
        pairs = zip(self.parts, self.spans, strict=True)
        return {part.slot: Multipliers(u[span]) for part, span in pairs}


class System(Protocol):
    """The problem above, ready to be solved: by Cholesky, a kernel, sparse factors or iteration."""

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""


class FeatureSystem:
    """Factor the (d + 1)² Hessian."""

    def __init__(self, block: Block, D: Array, ridge: Array, gram: Array) -> None:
        self._block, self._D, self.factor = block, D, Cholesky(gram, ridge)

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        theta = self.factor.solve(self._block.combine(self._D * t) - c)
        return theta, self._block.scores(theta) - t


class OrthogonalSystem:
    """Factor √D·A by QR, which squares nothing. With long rows first, each stays accurate."""

    def __init__(self, block: Block, D: Array, ridge: Array, usual: Array) -> None:
        self._root, prior = np.sqrt(np.maximum(D, 1e-290)), np.sqrt(ridge + _FAINTEST * usual)
        A = np.vstack([self._root[:, None] * block.design(), np.diag(prior)])
        self._scale = 1 / np.linalg.norm(A, axis=0)
        order = np.argsort(-np.abs(A * self._scale).max(axis=1))
        Q, self._R = np.linalg.qr(A[order] * self._scale)
        self._Q = Q[np.argsort(order)[: len(D)]]
        self._scale[-1] *= np.any(block.one)  # An absent intercept gets no rounding either.

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        fit = (self._root * t) @ self._Q - dtrsv(self._R, self._scale * c, trans=1)
        return self._scale * dtrsv(self._R, fit), self._Q @ fit / self._root - t


class KernelSystem:
    """Factor the n × n matrix √D·K·√D + I, with K = X·diag(ridge)⁺·Xᵀ, and eliminate the rest.

    That is b, and the coefficients without a ridge. D must be positive. The kernel is overwritten.
    """

    def __init__(self, block: Block, D: Array, ridge: Array, kernel: Array) -> None:
        self._block, self._root, bare = block, np.sqrt(D), np.flatnonzero(ridge[:-1] == 0)
        self._inverse, self._bare = _reciprocal(np.append(ridge[:-1], 0)), np.append(bare, -1)
        kernel *= self._root
        kernel *= self._root[:, None]
        self.factor = Cholesky(kernel, 1.0)
        self._columns = self._root[:, None] * block.columns(bare).design()
        self._lean = self.factor.solve(self._columns)
        corner = self._columns.T @ self._lean, ridge[self._bare]
        self.corner = Cholesky(*corner)
        if len(bare) and self.corner.condition() * _DEPENDENT > 1:
            self.corner = Cholesky(*corner, _DEPENDENT)

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t. Given a row of t for each of many, return a row of each."""
        block, root = self._block, self._root
        # The unknown is a = √D·(f − t), for which w = −(Xᵀ√D·a + c)/ridge.
        a = self.factor.solve((-root * (t + block.X @ (c * self._inverse)[:-1])).T).T
        b = -self.corner.solve((c[self._bare] + a @ self._columns).T).T
        a += b @ self._lean.T
        theta = -(block.combine(root * a) + c) * self._inverse
        theta[..., self._bare] = b
        return theta, a / root


class SparseSystem:
    """Factor the rows and the columns together, which keeps them sparse and squares nothing."""

    def __init__(self, block: Block, D: Array, ridge: Array, usual: Array) -> None:
        self._D = np.maximum(D, 1e-290)
        self._saddle = SaddleSystem(block, self._D, ridge, usual, _LEAST_DAMPING, "sparse")

    def solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return θ and f − t."""
        theta, multipliers = self._saddle.solve(t, c)
        return theta, multipliers / self._D


def newton_step(
    form: Form,
    rows: Curved,
    ridge: Array,
    gradient: Array,
    damping: float,
    usual: Array,
    run: Run,
    iterative: bool,
) -> Array:
    """Return −H⁻¹·gradient by the cheapest system, with ``damping`` times a ``usual`` ridge."""
    n, d = sum(len(D) for _, D in rows), form.n_features
    if len(rows) == 1 and not (damping or iterative):
        block, D = rows[0]
        if d <= min(n, _DIRECT_ORDER):
            return -Cholesky(block.gram(D), ridge).solve(gradient)
        if n <= block.cheap_order:
            kernel = block.kernel(1 / ridge[:-1] if np.ptp(ridge[:-1]) else 1 / float(ridge[0]))
            return KernelSystem(block, D, ridge, kernel).solve(np.zeros(n), gradient)[0]
    if not damping:
        goal = _FORCING * float(np.linalg.norm(gradient))
        return -IterativeSystem(form, rows, ridge, run, 0.0, 200).step(gradient, goal)
    entries = sum(block.n_entries for block, _ in rows)
    is_easy = form.width and any(block.is_implicit for block, _ in rows)
    budget = max(_ALWAYS_DIRECT, 0 if is_easy else _DIRECT_PASSES * entries)
    flops = min(dense_flops(n, d, entries, 0, int(np.sum(ridge == 0))).values())
    if rows and not iterative and (flops <= budget or form.is_structured):
        block, D = Block.stack([each[0] for each in rows]), np.concatenate([D for _, D in rows])
        # It is a share of the diagonal, of which the columns' means may make up nearly all.
        share = max(1e3 * damping**2 * min((usual / form.usual_curvature).min(), 1.0), 1e-13)
        system = SaddleSystem(block, D, ridge * (1 + damping), usual, share)
        return system.solve(np.zeros(n), gradient)[0]
    ridge = ridge + damping * usual
    return -IterativeSystem(form, rows, ridge, run, _FORCING).step(gradient)
