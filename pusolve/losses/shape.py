"""What the solvers and the certificate ask of the function g that is applied to each row.

Every loss, matrix penalty and constraint comes down to a function of one number z. Its slope, and
so its dual variable, is called v. For a margin loss z = −y·f, and for a residual loss z = f − y.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[np.float64]
# A quantity with one value per row, or a float where all rows share it.
PerRow = Array | float


def clamp(values: Array, low: PerRow, high: PerRow) -> Array:
    """``np.clip`` without its overhead, which dominates on small blocks."""
    return values.clip(low, high)


class Piece(NamedTuple):
    """The maximum over low ≤ v ≤ high of v·(z − kink) − softness·v²/2."""

    kink: float
    low: float
    high: float
    softness: float = 0.0


class Dual(NamedTuple):
    """A dual variable in the domain of g*, with its Fenchel-Young slack g(z) + g*(v) − v·z.

    For |t| up to the shape's ``reach``, v + t·room stays in the domain, and the square root of its
    slack is at most √((1 + |t|/reach)·slack) + |t|·√(bend·room).
    """

    v: Array
    slack: Array
    room: PerRow


class Bend(NamedTuple):
    """A Hessian in z: a diagonal, and for each pair (q, c) and each group of rows, c·qqᵀ on them.

    ``labels`` gives each row's group. c has an entry for each row, the same throughout a group.
    """

    diagonal: PerRow
    labels: Any = None
    terms: tuple[tuple[Array, Array], ...] = ()

    def times(self, factor: PerRow) -> "Bend":
        terms = tuple((q, c * factor) for q, c in self.terms)
        return Bend(self.diagonal * factor, self.labels, terms)

    def along(self, change: Array) -> float:
        """Return the curvature along a change in z."""
        total = float((self.diagonal * change) @ change)
        for q, c in self.terms:
            total += float(np.bincount(self.labels, q * change)[self.labels] @ (c * q * change))
        return total

    def root(self, rows: Array) -> Array:
        """Return R·rows for an R whose RᵀR is this matrix. It has at most one term."""
        diagonal = np.maximum(self.diagonal, 1e-300)
        scale = np.reshape(np.sqrt(diagonal), (-1, 1))
        if not self.terms:
            return scale * rows
        mixture, weights = self.coupling()
        left = np.maximum(1 + weights * (mixture.power(2) @ (1 / diagonal)), 0.0)
        shares = weights / (1 + np.sqrt(left))
        return scale * rows + mixture.T @ (shares[:, None] * (mixture @ rows)) / scale

    def coupling(self) -> tuple[Any, Array]:
        """Return a sparse Q and weights c, of either sign, with Qᵀ·diag(c)·Q off the diagonal."""
        found = []
        for q, c in self.terms:
            rows = np.flatnonzero(c * q)
            _, first, places = np.unique(self.labels[rows], return_index=True, return_inverse=True)
            Q = sparse.csr_array((q[rows], (places, rows)), (len(first), len(q)))
            found.append((Q, c[rows[first]]))
        return sparse.vstack([Q for Q, _ in found], "csr"), np.concatenate([c for _, c in found])


class ConeWriter(Protocol):
    """The functions that a conic program can apply to rows z, for a shape to choose from."""

    def softplus(self, z: Any) -> Any: ...

    def exp(self, z: Any, rate: float) -> Any: ...

    def log_sum_exp(self, z: Any, size: int) -> Any: ...

    def power(self, z: Any, q: float) -> Any: ...


class Shape(ABC):
    """A function g of one number, convex unless it has a ``concave_part``.

    Attributes
    ----------
    low, high : float
        The slopes at −∞ and +∞, which are the ends of the domain of g*.
    width : float
        The length over which the slope crosses its range: 0 at a kink, inf if it has no ends.
    pieces : tuple of Piece
        What g is the sum of. Empty unless g is piecewise linear-quadratic.
    curvature : float or None
        g″, where it is a constant.
    is_polyhedral : bool
        Whether g is piecewise linear.
    is_constraint : bool
        Whether g is zero on an interval and infinite elsewhere. Its ``value`` is then zero.
    is_blockwise : bool
        Whether g couples rows. It is then given all of a group at once, in order.
    has_conjugate : bool
        Whether ``linearise`` is available, which the interior point needs.
    room_is_curvature : bool
        Whether the room of the dual g′(z) is g″(z), so that a Newton pass also serves a proof.
    bend, reach : float
        See ``Dual``.
    floor : float
        A lower bound on g.
    error : float
        A bound on the absolute error of a value or a slack, beside their relative errors.
    assumption : str or None
        What a proof takes on trust about g.
    cone : str or None
        cvxpy's name for the cone that ``write`` uses, or None if g has no ``write``. A program
        needs none for a shape that has pieces.
    """

    low: float = -math.inf
    high: float = math.inf
    width: float = math.inf
    pieces: tuple[Piece, ...] = ()
    curvature: float | None = None
    is_polyhedral = False
    is_constraint = False
    is_blockwise = False
    has_conjugate = True
    room_is_curvature = False
    bend = 1.0
    reach = 1.0
    floor = 0.0
    error = 0.0
    assumption: str | None = None
    cone: str | None = None

    @property
    def roundings(self) -> int:
        """The most roundings behind a value."""
        return 16 + 2 * len(self.pieces)

    @property
    def keeps_dual(self) -> bool:
        """Whether ``dual`` gives the slack of the very v that it returns, not of one it rounded."""
        return len(self.pieces) == 1 or (self.is_blockwise and not self.width)

    @property
    def convex_part(self) -> "Shape":
        """The function that, less ``concave_part``, makes g."""
        return self

    @property
    def concave_part(self) -> "Shape | None":
        """The convex function that is subtracted in g, or None if g is convex."""
        return None

    @abstractmethod
    def expand(self, z: Array) -> tuple[Array, Array, PerRow]:
        """Return g and its first two derivatives. Not for a shape whose ``width`` is zero."""

    def derivatives(self, z: Array) -> tuple[Array, PerRow]:
        """Return g′ and g″."""
        return self.expand(z)[1:]

    def value(self, z: Array) -> Array:
        return self.expand(z)[0]

    def slope(self, z: Array) -> Array:
        """Return g′, or a subgradient at a kink."""
        return self.derivatives(z)[0]

    def distance(self, z: Array) -> Array:
        """Return the distance to where g bends most."""
        return np.abs(z)

    def hessian(self, slope: Array, curvature: PerRow) -> Bend:
        """Return the Hessian of Σ g, given what ``derivatives`` returned."""
        return Bend(curvature)

    def together(self, values: Array) -> Array:
        """Return for each row the sum over the rows that g couples it with."""
        return values

    def violation(self, z: Array) -> Array:
        """Return how far each row of a constraint lies on a forbidden side."""
        raise NotImplementedError

    def overshoot(self, v: Array, blur: Array) -> PerRow:
        """Return what to divide by, for every slope within ``blur`` of v to be a feasible one."""
        return 0.0

    def absorbed(self, z: Array, v: Array, blur: Array) -> Array:
        """Bound the slack of every slope within ``blur`` of v."""
        return np.maximum(*(self.dual(z, v + side * blur).slack for side in (-1, 1)))

    def length(self, value: float) -> float:
        """Return about the |z| at which a sum of pieces has this value."""
        softness, steepest = self.pieces[0].softness, (self.high - self.low) / 2
        return max(math.sqrt(2 * softness * value), value / steepest)

    def smoothed(self, width: float) -> "Shape":
        """Return a function above g that bends over at least this width."""
        return self

    @abstractmethod
    def dual(self, z: Array, v: Array) -> Dual:
        """Move v into the domain of g*, and measure it against z."""

    def inward(self, z: Array, v: Array, share: float, unit: float) -> Dual:
        """Add to v this share of the middle of its domain, which gives it room once it has shrunk.

        The middle of a half-line lies ``unit`` from its end.
        """
        low, high = self.low, self.high
        if math.isinf(low):
            middle = 0.0 if math.isinf(high) else high - unit
        else:
            middle = low + unit if math.isinf(high) else (low + high) / 2
        return self.dual(z, v + share * middle)

    def widened(self, dual: Dual, least: float) -> Dual:
        """Give a slope between two kinks up to this much room, and add its price to the slack."""
        return dual

    @abstractmethod
    def steepest(self, slope: PerRow, error: PerRow) -> PerRow:
        """Bound |g′| within ``error`` of a point where it is ``slope``.

        The bound is the least of some that are affine in ``slope``, and does not fall as either
        argument grows. Where g couples rows, ``error`` bounds that of each of them.
        """

    def linearise(self, z: Array, v: Array, distances: Array) -> tuple[Array, PerRow]:
        """Return the derivative of g* at v and its slope, for a Newton step towards z.

        ``distances`` holds v − low and high − v, for the ends that are finite.
        """
        raise NotImplementedError

    def write(self, writer: ConeWriter, z: Any) -> Any:
        """Write g of the rows z into a conic program."""
        raise NotImplementedError
