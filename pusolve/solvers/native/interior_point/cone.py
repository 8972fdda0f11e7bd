"""The rows of one 2-norm, ball or cone, and their part of a Newton step."""

import math

import numpy as np

from pusolve.form import Form, Part
from pusolve.losses import Array, PerRow, Shape
from pusolve.penalties import Ball, Cone, Length, norm_shape
from pusolve.solvers.native.design import is_flat
from pusolve.solvers.native.interior_point.barrier import VANISHING, Group

MOST_CONES = 12  # Each takes a solve or two more in every step.
_SOFT = 1e-4  # Along an axis that yields less, the misfit has lost the digits of the step in z.


def _n_cones(part: Part) -> float:
    if isinstance(shape := part.shape, Cone | Ball | Length):
        count = len(shape.groups.sizes)
        return count if np.count_nonzero(np.diff(shape.groups.labels)) < count else math.inf
    return math.inf if shape.is_blockwise else 0


def is_coupled(form: Form, most: int = MOST_CONES) -> bool:
    """Whether the interior point cannot take a form's cones, or a term has more than ``most``."""
    counts = [*map(_n_cones, form.parts)]
    return sum(counts) > MOST_CONES or max(counts, default=0) > most


def kind_of(shape: Shape) -> type[Group]:
    return (Budget if is_flat(shape) else Round) if shape.is_blockwise else Group


def _mirrored(x: Array) -> Array:
    return np.append(x[0], -x[1:])


def _det(x: Array) -> float:
    length = np.linalg.norm(x[1:])
    return (x[0] - length) * (x[0] + length)


def _boosted(w: Array, x: Array) -> Array:
    """Apply the hyperbolic rotation that takes the cone's axis to w."""
    along = w[1:] @ x[1:]
    return np.append(w[0] * x[0] + along, x[1:] + (x[0] + along / (1 + w[0])) * w[1:])


def _cut(x: Array, step: Array) -> float:
    """Return the reciprocal of the longest share of a step that keeps x in the cone."""
    size = np.sqrt(_det(x))
    seen = _boosted(_mirrored(x) / size, step) / size
    return float(np.linalg.norm(seen[1:]) - seen[0])


class Budget(Group):
    """An ℓ₁ ball: an ℓ₁ term whose ends ±μ move, so that its multipliers add up to the radius."""

    shape: Ball

    def __init__(self, shape: Shape, span: slice, weight: Array, barrier: Array) -> None:
        super().__init__(norm_shape(1), span, weight, barrier)
        assert isinstance(shape, Ball)
        self.shape = shape

    def start(self, z: Array, mu: float, usual: PerRow) -> None:
        end = float(np.mean(usual))
        super().start(z, mu / end, usual)
        self.v, self.distance = end * self.v, end * self.distance

    def slack(self, z: Array) -> float:
        self.offsets, (below, above) = z[None], self.multiplier
        miss = np.abs(z + below - above).sum() + abs(self.multiplier.sum() - self.shape.radius)
        return self.products() + float(self.weight[0] * self.distance.mean() * miss)

    def linearise(self) -> Array:
        self.ratios = below, above = self.multiplier / self.distance
        self.compliance, self._lean = 1 / (below + above), (below - above)[0]
        reader, rest = self._lean * self.compliance[0], 4 * np.vdot(below * above, self.compliance)
        self.axes = [(self._lean, reader / (reader @ self._lean or 1.0), self.ratios.sum() / rest)]
        return self.compliance[0]

    def aim(self, products: Array | float) -> Array:
        drive = super().aim(products)
        self._rise = (self.pulls.sum() - self.shape.radius) / self.ratios.sum()
        return drive - self._rise * self._lean

    def follow(self, misfit: Array, measured: Array) -> float:
        self.v_step = self.compliance * misfit
        rise = self._rise - self.v_step @ self._lean / self.ratios.sum()
        self.distance_step = rise + self.sides * self.v_step
        return self._cut()


class Round(Group):
    """Rows whose slack s and dual x lie in one cone, with a head in front if the rows have none.

    A ball's s has a head that tends to the radius, and a length's x has the head 1. The scaling of
    Nesterov and Todd turns the cone's axis to w, and takes x and s to multiples of ``_middle``.
    """

    def __init__(self, shape: Shape, span: slice, weight: Array, barrier: Array) -> None:
        super().__init__(shape, span, weight, barrier)
        self.ends, self.is_equality = {}, False
        # It counts in the barrier as much as all its rows would, which saves steps.
        self.barrier, self.spread = float(barrier.sum()), barrier.sum() / weight[:1]
        self._first = int(not isinstance(shape, Cone))  # Where the rows start in s and x.

    def _headed(self, z: Array, head: float) -> Array:
        head = self.shape.radius if isinstance(self.shape, Ball) else head
        return np.r_[[head] * self._first, z]

    def _place(self, s: Array, x: Array) -> None:
        self._s, self._x, self.v = s, x, -x[None, self._first :]

    def start(self, z: Array, mu: float, usual: PerRow) -> None:
        level, s = mu * float(self.spread[0]), self._headed(z, 0.0)
        length = float(np.linalg.norm(s[1:]))
        if self.shape.is_constraint:
            s[0] = length + abs(s[0] - length) + level / float(np.linalg.norm(usual + 0 * z))
        else:
            s[0] = level / 2 + math.hypot(level / 2, length)
        self._place(s, level * _mirrored(s) / _det(s))

    def products(self, ahead: bool = False) -> float:
        return float(self.weight[0] * (self._dx @ self._ds if ahead else self._x @ self._s))

    def slack(self, z: Array) -> float:
        """It is NaN once rounding has put a point on the cone's side, which ends the path."""
        self.z = self._headed(z, self._s[0])
        miss = float(self.weight[0] * self._x[0] * np.linalg.norm(self.z - self._s))
        return self.products() + miss if min(_det(self._s), _det(self._x)) > 0 else math.nan

    def linearise(self) -> Array:
        s, x = self._s, self._x
        a, b = np.sqrt([_det(s), _det(x)])
        self._w = w = (s / a + _mirrored(x) / b) / np.sqrt(2 + 2 * (s @ x) / a / b)
        self.compliance, self._middle, self._size = b / a, _boosted(w, x), b
        length = np.linalg.norm(w[1:])
        axis, self._stretch = w[1:] / (length or 1.0), 1 + 2 * length**2
        self._lean = -2 * w[0] / self._stretch * w[1:]  # How a head and its rows are tied.
        if self._first:
            self.axes = [(axis, axis, self._stretch ** (1 if self.shape.is_constraint else -1))]
        else:
            both = ((np.append(1, side * axis) / 2**0.5, side) for side in (1, -1))
            self.axes = [(each, each, (w[0] + length) ** (-2 * side)) for each, side in both]
        return np.full(len(self.weight), self.compliance)

    def target(self, mu: float, trust: float) -> Array:
        a, b = _boosted(_mirrored(self._w), self._ds), _boosted(self._w, self._dx)
        return np.append(mu * self.spread - trust * a @ b, -trust * (a[0] * b[1:] + b[0] * a[1:]))

    def aim(self, products: Array | float) -> Array:
        m, p = self._middle, products + 0 * self._x
        head = (m[0] * p[0] - m[1:] @ p[1:]) / self._size**2
        self.drive = self.z - _boosted(self._w, np.append(head, (p[1:] - head * m[1:]) / m[0]))
        self.mean_drive = self.drive[self._first :]
        if isinstance(self.shape, Ball):
            self.mean_drive = self.mean_drive + self.drive[0] * self._lean
        return self.mean_drive

    def follow(self, misfit: Array, measured: Array) -> float:
        change = misfit - self.mean_drive
        for axis, _, factor in self.axes:
            own = axis @ measured if factor < _SOFT else axis @ (misfit / factor - self.mean_drive)
            change += (own - axis @ change) * axis
        if isinstance(self.shape, Ball):
            change = np.append(0, change)
            misfit = np.append(self.drive[0] / self._stretch + self._lean @ misfit, misfit)
        elif self._first:
            change = np.append(-self._lean @ (change + self.drive[1:]) - self.drive[0], change)
            misfit = np.append(0, misfit)
        self._dx, self._ds = -self.compliance * misfit, change + (self.z - self._s)
        return max(_cut(self._x, self._dx), _cut(self._s, self._ds))

    def recentring(self, length: float, mu: float) -> Array:
        return 0 * self._x

    def move(self, length: float) -> None:
        self._place(self._s + length * self._ds, self._x + length * self._dx)

    def on_kink(self) -> Array:
        is_tip = not self.shape.is_constraint and self._ds[0] <= (VANISHING - 1) * self._s[0]
        return np.full(len(self.weight), is_tip)
