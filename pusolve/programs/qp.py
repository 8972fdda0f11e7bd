"""The parts that the problems' quadratic programs are written from.

x starts with w and b. Each loss term appends one variable a row: a residual for a square, a slack
for a hinge. So P is diagonal, A holds the data, and no Gram matrix is formed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.problems.units import Units, shares


@dataclass(frozen=True, eq=False, repr=False)
class QP:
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

    def unpack(self, x: ArrayLike) -> tuple[Array, float]:
        """Return (coef, intercept): the first ``n_features`` entries of x, and the next one."""
        x, d = np.asarray(x, dtype=np.float64), self._n_features
        if x.shape != self.q.shape:
            raise InputError(
                f"x has shape {x.shape}, but this QP has {len(self.q)} variables. Pass the "
                "solver's whole primal solution."
            )
        return x[:d].copy(), float(x[d]) if self._fit_intercept else 0.0

    def __repr__(self) -> str:
        return f"QP(<{len(self.q):,} variables, {len(self.l):,} constraints>)"


def _padded(values: Array, length: int) -> Array:
    return np.append(values, np.zeros(length - len(values)))


def _sum(a: Array, b: Array) -> Array:
    length = max(len(a), len(b))
    return _padded(a, length) + _padded(b, length)


@dataclass(frozen=True)
class Term:
    """Σ linear·x + Σ square·x², over the leading entries of x."""

    linear: Array = field(default_factory=lambda: np.zeros(0))
    square: Array = field(default_factory=lambda: np.zeros(0))

    def __add__(self, other: "Term") -> "Term":
        return Term(_sum(self.linear, other.linear), _sum(self.square, other.square))

    def __rmul__(self, factor: float) -> "Term":
        return Term(factor * self.linear, factor * self.square)


class QPWriter:
    """Collects variables and constraints, in the given units.

    Attributes
    ----------
    slopes : list of callables
        For each loss term, what turns OSQP's x and y into the slope of ℓ at each row's margin.
    """

    def __init__(self, problem: Any, units: Units, lam: float | None = None) -> None:
        self.units, self.lam = units, problem.lam if lam is None else lam
        self._d, self._fit_intercept = problem.n_features, problem.fit_intercept
        self._n_variables = self._d + self._fit_intercept
        self._A: list[Any] = []
        self._l: list[Array] = []
        self._u: list[Array] = []
        self._fills: list[Callable[[Array], Array]] = []
        self.slopes: list[Callable[[Array, Array], Array]] = []

    def squared_norm(self) -> Term:
        """Return ‖w‖²."""
        return Term(square=np.ones(self._d) / self.units.spread**2)

    def scores(self, X: Any) -> Any:
        """Return the matrix that takes (w, b) to f(x)."""
        X = sparse.csr_array(self.units.features(X))
        ones = sparse.csr_array(np.ones((X.shape[0], int(self._fit_intercept))))
        return sparse.hstack([X, ones], format="csr")

    def targets(self, y: Array) -> Array:
        """Return regression targets in the units of the scores."""
        return (y - self.units.origin) / self.units.size

    def mean_score(self, X: Any, weight: Array | None) -> Term:
        """Return the mean of f(x)."""
        return Term(self.units.gain * self.scores(X).T @ shares(weight, X.shape[0]))

    def mean_square(self, scores: Any, targets: Array, weight: Array | None) -> Term:
        """Return the mean of r², with r − scores = −targets."""
        first, n = self._n_variables, len(targets)
        self._constrain(-scores, -targets, -targets)
        self._n_variables += n
        self._fills.append(lambda x: scores @ x[: scores.shape[1]] - targets)
        self.slopes.append(lambda x, y: 2 * x[first : first + n])
        return Term(square=np.append(np.zeros(first), self.units.gain * shares(weight, n)))

    def mean_loss(self, loss: str, margins: Any, weight: Array | None) -> Term:
        """Return the mean of ℓ(m). For a hinge that is the mean of a slack above each piece."""
        n, one = margins.shape[0], 1 / self.units.size
        if loss == "squared":
            return self.mean_square(margins, np.full(n, one), weight)
        first, share = self._n_variables, shares(weight, n)
        kept = np.flatnonzero(share)  # A slack that costs nothing could grow without bound.
        m = margins[kept]
        # Piece k says slack + k·m ≥ height: slack ≥ 0, slack ≥ 1 − m and slack ≥ −2m.
        heights = (0.0, one, 0.0) if loss == "double_hinge" else (0.0, one)
        rows = [self._constrain(k * m, height, np.inf) for k, height in enumerate(heights)]
        self._n_variables += len(kept)

        def fill(x: Array) -> Array:
            values = m @ x[: m.shape[1]]
            return np.max([height - k * values for k, height in enumerate(heights)], axis=0)

        def slopes(x: Array, y: Array) -> Array:
            # A row's multipliers add up to its weight in the objective.
            multipliers, values = np.array([y[each] for each in rows]), np.zeros(n)
            values[kept] = -(np.arange(len(rows)) @ multipliers) / multipliers.sum(axis=0)
            return values

        self._fills.append(fill)
        self.slopes.append(slopes)
        return Term(np.append(np.zeros(first), self.units.gain * share[kept]))

    def maximum(self, *terms: Term) -> Term:
        """Return the largest of some linear terms: a new variable that lies above each."""
        first = self._n_variables
        rows = np.array([_padded(term.linear, first) for term in terms])
        for row in rows:
            self._constrain(sparse.csr_array(-row[None]), 0.0, np.inf)
        self._n_variables += 1
        self._fills.append(lambda x: np.max(rows @ x, keepdims=True))
        return Term(np.append(np.zeros(first), 1.0))

    def _constrain(self, matrix: Any, low: Array | float, high: Array | float) -> slice:
        """Add low ≤ matrix·x + (the variables to come) ≤ high, and return its rows of A."""
        (n, width), start = matrix.shape, sum(map(len, self._l))
        between = sparse.csr_array((n, self._n_variables - width))
        self._A.append(sparse.hstack([matrix, between, sparse.eye_array(n)], format="csr"))
        self._l.append(np.broadcast_to(low, n))
        self._u.append(np.broadcast_to(high, n))
        return slice(start, start + n)

    def minimise(self, objective: Term, offset: float = 0.0) -> QP:
        """Finish the program."""
        n = self._n_variables
        for block in self._A:
            block.resize((block.shape[0], n))
        A = sparse.csc_matrix(sparse.vstack(self._A))
        A.eliminate_zeros()
        P = sparse.csc_matrix(sparse.diags_array(2 * _padded(objective.square, n)))
        q, low, high = _padded(objective.linear, n), np.hstack(self._l), np.hstack(self._u)
        return QP(P, q, A, low, high, offset, self._d, self._fit_intercept)

    def complete(self, coef: Array, intercept: float) -> Array:
        """Return the best x for the user's model: the inverse of ``unpack``."""
        v, c = self.units.pack(coef, intercept)
        x = np.append(v, [c][: self._fit_intercept])
        for fill in self._fills:
            x = np.append(x, fill(x))
        return x
