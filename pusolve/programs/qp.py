"""A problem as the matrices of a quadratic program."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pusolve.errors import InputError
from pusolve.losses import Array, Loss, PerRow, Shape
from pusolve.moved import Stored
from pusolve.problems import Problem
from pusolve.programs.reasons import require_program, why_no_qp
from pusolve.programs.units import Units
from pusolve.programs.writer import Arguments, Reader, Writer, Written


@dataclass(frozen=True, eq=False, repr=False)
class QP(Stored):
    """Minimise ½·xᵀPx + qᵀx + offset subject to l ≤ Ax ≤ u.

    Attributes
    ----------
    P, A : scipy.sparse.csc_matrix
        P is diagonal.
    q, l, u : arrays
    offset : float
    """

    P: Any
    q: Array
    A: Any
    l: Array  # noqa: E741  # OSQP's name.
    u: Array
    offset: float
    _n_features: int
    _fit_intercept: bool
    _n_outputs: int | None = None

    def unpack(self, x: ArrayLike) -> tuple[Array, Any]:
        """Return (coef, intercept). x starts with each output's coefficients, then intercepts."""
        x, d = np.asarray(x, dtype=np.float64), self._n_features
        if x.shape != self.q.shape:
            raise InputError(
                f"x has shape {x.shape}, but this QP has {len(self.q)} variables. Pass the "
                "solver's whole primal solution."
            )
        if K := self._n_outputs:
            intercepts = x[K * d : K * d + K].copy() if self._fit_intercept else np.zeros(K)
            return x[: K * d].reshape(K, d).copy(), intercepts
        return x[:d].copy(), float(x[d]) if self._fit_intercept else 0.0

    def __repr__(self) -> str:
        return f"QP(<{len(self.q):,} variables, {len(self.l):,} constraints>)"


def to_qp(problem: Problem) -> QP:
    """Write a problem as a quadratic program. See ``Problem.to_qp``."""
    require_program(problem)
    if reason := why_no_qp(problem):
        raise InputError(f"This problem has no quadratic program: {reason}. Use to_cvxpy().")
    qp, count = QPWriter(problem.flat(), Units()).write(), problem.statement.n_outputs
    d, fitted = problem.n_features, problem.fit_intercept
    return replace(qp, _n_features=d, _fit_intercept=fitted, _n_outputs=count)


def _padded(values: Array, length: int) -> Array:
    return np.append(values, np.zeros(length - len(values)))


def _widened(matrix: Any, width: int) -> Any:
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))


@dataclass(frozen=True)
class _Linear:
    """A sparse matrix times the leading entries of x."""

    matrix: Any

    __array_ufunc__ = None  # So that an array leaves the product to this class.

    def __rmatmul__(self, rows: Array) -> "_Linear":
        return _Linear(sparse.csr_array(rows) @ self.matrix)

    def __rmul__(self, factor: float) -> "_Linear":
        return _Linear(factor * self.matrix)

    def __sub__(self, other: "_Linear") -> "_Linear":
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        return _Linear(_widened(self.matrix, width) - _widened(other.matrix, width))


@dataclass(frozen=True)
class _Sum:
    """Σ linear·x + Σ square·x² + constant, over the leading entries of x."""

    linear: Array
    square: Array
    constant: float = 0.0

    def __add__(self, other: "_Sum | float") -> "_Sum":
        if not isinstance(other, _Sum):
            return _Sum(self.linear, self.square, self.constant + other)
        n = max(len(self.linear), len(other.linear))
        linear = _padded(self.linear, n) + _padded(other.linear, n)
        square = _padded(self.square, n) + _padded(other.square, n)
        return _Sum(linear, square, self.constant + other.constant)

    __radd__ = __add__

    def __rmul__(self, factor: float) -> "_Sum":
        return _Sum(factor * self.linear, factor * self.square, factor * self.constant)


class QPWriter(Writer):
    """Writes a quadratic program. Every square is of a variable, so P is diagonal.

    Attributes
    ----------
    x, y : arrays
        Set them to a solver's primal and dual solutions before asking for ``hints``.
    """

    def __init__(self, problem: Problem, units: Units) -> None:
        super().__init__(problem, units)
        self.v = _Linear(sparse.eye_array(problem.n_features, format="csr"))
        self.x = self.y = np.zeros(0)
        self._n_variables = problem.n_features + problem.fit_intercept
        self._rows: list[tuple[Any, Array, Array]] = []
        self._best: list[Reader] = []

    def write(self) -> QP:
        """Return the program."""
        objective = self.objective() + _Sum(*np.zeros((2, self._n_variables)))
        n, nothing = self._n_variables, (sparse.csr_array((0, 1)), np.zeros(0), np.zeros(0))
        blocks, low, high = zip(nothing, *self._rows, strict=True)
        A = sparse.csc_matrix(sparse.vstack([_widened(block, n) for block in blocks]))
        A.eliminate_zeros()
        P = sparse.csc_matrix(sparse.diags_array(2 * objective.square))
        layout = self.problem.n_features, self.problem.fit_intercept
        ends = np.hstack(low), np.hstack(high)
        return QP(P, objective.linear, A, *ends, float(objective.constant), *layout)

    def complete(self, coef: Array, intercept: float) -> Array:
        """Return the best x for the user's model: the inverse of ``unpack``."""
        v, c = self.units.pack(coef, intercept)
        self.x = np.append(v, [c][: self.problem.fit_intercept])
        for best in self._best:
            self.x = np.append(self.x, best())
        return self.x

    def affine(self, matrix: Any, intercept: PerRow) -> _Linear:
        column = np.broadcast_to(intercept, matrix.shape[0])[:, None]
        parts = matrix, column[:, : int(self.problem.fit_intercept)]
        return _Linear(sparse.hstack([sparse.csr_array(part) for part in parts], format="csr"))

    def variable(self, n: int, name: str, best: Reader) -> _Linear:
        first, self._n_variables = self._n_variables, self._n_variables + n
        self._best.append(best)
        return _Linear(sparse.eye_array(n, first + n, k=first, format="csr"))

    def constrain(self, linear: _Linear, low: PerRow, high: PerRow) -> Reader:
        n, first = linear.matrix.shape[0], sum(len(each[1]) for each in self._rows)
        # Adding zero turns −0 into 0, which a file would show.
        lows, highs = (np.broadcast_to(end, n) / self.units.size + 0.0 for end in (low, high))
        self._rows.append((linear.matrix, lows, highs))
        return lambda: self.y[first : first + n]

    def value(self, linear: _Linear) -> Array:
        return linear.matrix @ self.x[: linear.matrix.shape[1]]

    def total(self, weight: Array, linear: _Linear) -> _Sum:
        return _Sum(linear.matrix.T @ weight, np.zeros(linear.matrix.shape[1]))

    def squares(self, weight: Array, variable: _Linear) -> _Sum:
        return _Sum(np.zeros(variable.matrix.shape[1]), variable.matrix.T @ weight)

    def squared_rows(self, z: Arguments) -> _Sum:
        r = self.variable(len(z.weight), "residual", lambda: self.z_of(z) / self.units.size)
        self.constrain(r - z.linear, z.offset, z.offset)
        return self.squares(z.weight, r)

    def largest(self, risks: list[_Sum]) -> tuple[_Sum, Reader]:
        rows = np.array([_padded(risk.linear, self._n_variables) for risk in risks])
        linear, heights = _Linear(sparse.csr_array(rows)), np.array([r.constant for r in risks])
        top = self.variable(1, "risk", lambda: np.max(self.value(linear) + heights, keepdims=True))
        above = _Linear(top.matrix[[0] * len(risks)]) - linear
        return self.total(np.ones(1), top), self.constrain(above, self.units.size * heights, np.inf)

    def curved(self, shape: Shape, z: Arguments, loss: Loss | None) -> Written:
        raise InputError(f"This problem has no quadratic program: {why_no_qp(self.problem)}.")
