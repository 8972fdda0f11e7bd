"""One point near the central path: its gap, its next step, and its answer with exact zeros."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.certificate import Iterate
from pusolve.losses import Array, PerRow
from pusolve.losses.piecewise import add_rows
from pusolve.solvers.native.arrow import ArrowSystem
from pusolve.solvers.native.design import Design, residual_cost
from pusolve.solvers.native.interior_point.barrier import Group
from pusolve.solvers.native.interior_point.cone import kind_of
from pusolve.solvers.native.interior_point.start import clearances, cold_start
from pusolve.solvers.native.iterative import IterativeSystem
from pusolve.solvers.native.systems import (
    FeatureSystem,
    KernelSystem,
    OrthogonalSystem,
    SparseSystem,
    System,
)
from pusolve.solvers.protocol import Run

_SMALL_ORDER = 400  # Up to this d, the Hessian is factored even where the kernel is smaller.
_FORCING = 1e-4  # The share of a residual that conjugate gradients may leave.
_PROXIMAL = 1e-9  # The ridge that the kernel form lends a free coefficient, in natural units.
_ANCHOR = 1e-15  # The other forms' ridge, without which rounding drives it along a dependence.
_STIFF = 1e5  # An equality's curvature, over that of the other rows on its columns.
_RIGID = 1e13  # The same in the kernel form, where it only keeps dependent rows apart.
_LATE = 1e-2  # Below this relative gap, a residual is rounding error, which refinement removes.
_CORRECTORS, _LONG = 2, 0.5  # Gondzio's, which a step that is this long does without.
_LAG = 0.01  # μ stays above this share of the rows' slack, or their residuals would jam the path.


def _joined(pieces: list[Array]) -> Array:
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0), *pieces])


def _groups(design: Design) -> list[Group]:
    # The barrier weighs all observations alike, and gives all other rows as much in all.
    groups = []
    for shape, is_data, span in design.runs:
        count, weight = (
            design.n_data if is_data else len(design.weight) - design.n_data,
            design.weight[span],
        )
        barrier = np.full(len(weight), design.form.mass / count)
        groups.append(kind_of(shape)(shape, span, weight, barrier))
    return groups


class Path:
    """A point near the central path. Given a run as ``iterative``, it factors nothing."""

    def __init__(
        self,
        design: Design,
        theta: Array | None,
        mu: float | None,
        boost: float,
        iterative: Run | None,
    ) -> None:
        self._iterative = iterative
        self.design, self.form, self.groups = design, design.form, _groups(design)
        d, is_plain = self.form.n_features, self.form.penalty.is_strong and not len(design.index)
        is_dense = not (iterative or design.is_careful or self.form.is_structured)
        self._by_rows = is_dense and 0 < len(design.block) < d and (is_plain or d > _SMALL_ORDER)
        self.barrier = sum(group.barrier for group in self.groups)
        self.curved = not all(g.shape.pieces or g.shape.is_blockwise for g in self.groups)
        # The largest residual that exact steps would have left, for as long as they have been so.
        is_plain = all(part.is_smooth for part in self.form.parts) and not iterative
        self._promised = math.inf if is_plain else None
        if theta is None or mu is None:
            theta, mu = cold_start(design, self.groups)
        self.theta, z = theta, design.z(theta)
        clearance = math.sqrt(boost) * clearances(design, self.groups, z)
        for group in self.groups:
            usual: PerRow = self.form.usual_slope
            if group.shape.is_constraint:
                usual = np.fmin(math.sqrt(boost), boost * mu * group.spread / clearance[group.span])
            group.start(z[group.span], boost * mu, usual)

    def measure(self) -> tuple[Iterate, float, float]:
        """Return the current iterate, its objective, and an estimate of its gap."""
        design = self.design
        form, block, n, theta, z = (
            self.form,
            design.block,
            len(design.block),
            self.theta,
            design.z(self.theta),
        )
        v = _joined([add_rows(group.v) for group in self.groups])
        u, ridge = block.signed(v[:n]), form.penalty.ridge
        self.residual = block.moment(u) + form.linear + ridge * theta
        self.residual += design.gathered(design.weight * v) if len(design.index) else 0.0
        stored = (group for group in self.groups if group.span.stop <= n or not group.shape.pieces)
        risk = sum(group.total(group.shape.value(z[group.span])) for group in stored)
        self.slack = gap = sum(group.slack(z[group.span]) for group in self.groups)
        self.complementarity = sum(group.products() for group in self.groups)
        gap += residual_cost(form, theta, self.residual)
        self.refines = gap - self.slack > self.complementarity / 100 and gap < _LATE * form.unit
        if self._promised is not None:  # Without stiff rows, a step seldom needs refining.
            miss = float(np.abs(self.residual).max())
            self._promised = miss if miss <= 2 * self._promised else None
            self.refines = self.refines and self._promised is None
        self.iterate = Iterate(theta, design.hints(v), state=design.stack)
        return self.iterate, form.total(risk, theta), gap

    def copy(self) -> "Path":
        """Return this point as it stands. Steps replace arrays, and never write into them."""
        other = copy.copy(self)
        other.groups = list(map(copy.copy, self.groups))
        return other

    def answer(self, allowed: float) -> Iterate:
        return replace(self.iterate, theta=self._purified(allowed))

    def _stiffness(self, span: slice) -> Array:
        """Return curvatures for some equalities: far above all others, yet in Cholesky's reach."""
        design = self.design
        block, n = design.block, len(design.block)
        diagonal = (
            self.form.penalty.ridge
            + design.gathered(self.D)
            + _PROXIMAL * self.form.usual_curvature
        )
        diagonal[:-1] += block.column_squares(self.D[:n])
        if span.start >= n:  # Fixed coordinates. On the diagonal, no size is too large.
            return _STIFF**3 * diagonal[design.index[span.start - n : span.stop - n]]
        lengths = block.take(span).scaled(diagonal[:-1] ** -0.5).row_squares()
        return (_RIGID if self._by_rows else _STIFF) / np.where(lengths > 0, lengths, 1.0)

    def _system(self, held: Array | float = 0.0) -> None:
        """Factor the Newton system, with this much more curvature on each coordinate."""
        design, form = self.design, self.form
        self.D = design.weight * _joined([group.linearise() for group in self.groups])
        for group in self.groups[::-1]:
            if group.is_equality:
                self.D[group.span] = 0
        for group in self.groups[::-1]:
            if group.is_equality:
                self.D[group.span] = group.stiffen(self._stiffness(group.span))
        self.curvature = form.penalty.ridge + held
        self.system, self._axes = self._factored(self.curvature + design.gathered(self.D)), None
        if found := [(group.span, *axis) for group in self.groups for axis in group.axes]:
            # A cone's axes change the system by a low rank. This is Woodbury's identity.
            axes, readers = np.zeros((2, len(found), len(self.D)))
            for k, (span, axis, reader, factor) in enumerate(found):
                axes[k, span], readers[k, span] = axis, (factor - 1) * reader
            solved = (self._solve(u, design.gathered(self.D * u) + 0 * self.theta) for u in axes)
            steps, misfits = map(np.array, zip(*solved, strict=True))
            # Its two forms are equal, but each cancels on one side of a factor of 1.
            factors = np.array([each[-1] for each in found])[:, None]
            inner = np.where(factors > 1, readers @ (misfits - axes).T, readers @ misfits.T)
            inner = np.minimum(factors, 1) * np.eye(len(found)) - inner
            self._axes = np.linalg.solve(inner, readers), steps, misfits

    def _factored(self, ridge: Array) -> System:
        design = self.design
        form, block, D = self.form, design.block, self.D[: len(design.block)]
        if self._iterative:
            return IterativeSystem(form, [(block, D)], ridge, self._iterative, _FORCING)
        if not (design.is_careful or self._by_rows):
            ridge = np.where(self.curvature > 0, ridge, ridge + _ANCHOR * form.usual_curvature)
        if design.arrow and not self._by_rows:
            return ArrowSystem(design.arrow, D, ridge)
        if design.is_careful or form.is_structured:
            is_tall = len(block) >= form.n_features and not form.is_structured
            kind = OrthogonalSystem if is_tall else SparseSystem
            return kind(block, D, ridge, form.usual_curvature)
        if not self._by_rows:
            return FeatureSystem(block, D, ridge, design.gram(D))
        if not form.penalty.is_strong:
            ridge[:-1] = np.where(ridge > 0, ridge, _PROXIMAL * self.form.usual_curvature)[:-1]
        # Under sharp terms the ridge changes at every step, and a kernel is not worth keeping.
        is_kept = block is design.stack.block and form.penalty.is_quadratic
        kernel = design.stack.kernel(ridge) if is_kept else block.kernel(1 / ridge[:-1])
        return KernelSystem(block, D, ridge, kernel)

    def _solve(self, drive: Array, linear: Array) -> tuple[Array, Array]:
        """Return the step in θ, and each row's step in z plus its drive."""
        design = self.design
        block, n = design.block, len(design.block)
        step, misfit = self.system.solve(-block.signed(drive[:n]), linear)
        misfit = block.signed(misfit)
        if len(design.index):
            misfit = np.append(misfit, step[design.index] + drive[n:])
        if self._axes:
            shares = self._axes[0] @ misfit
            step, misfit = step + shares @ self._axes[1], misfit + shares @ self._axes[2]
        return step, misfit

    def _direction(
        self, products: list[Array] | None, pull: Array | float = 0.0
    ) -> tuple[Array, float]:
        """Aim at these products, or at zero. Also return the longest step that stays inside."""
        design = self.design
        block, n = design.block, len(design.block)
        aims: list[Any] = products or [0.0] * len(self.groups)
        drive = _joined([group.aim(aim) for group, aim in zip(self.groups, aims, strict=True)])
        linear = (
            self.residual + design.gathered(self.D * drive) + pull
            if len(design.index)
            else self.residual
        )
        step, misfit = self._solve(drive, linear)
        if self.refines:
            # A stiff row's step is a small difference times a large number, which loses digits.
            miss = block.combine(self.D[:n] * block.signed(misfit[:n])) + self.residual + pull
            miss += design.gathered(self.D * misfit) + self.curvature * step
            step, misfit = map(np.add, (step, misfit), self._solve(0 * drive, miss))
        is_soft = self._axes and any(axis[-1] < 1 for group in self.groups for axis in group.axes)
        change = design.change(step) if is_soft else misfit
        cuts = (group.follow(misfit[group.span], change[group.span]) for group in self.groups)
        return step, 1 / max([1e-9, *cuts])

    def _centred(self, mu: float, products: list[Array]) -> tuple[Array, float]:
        """Return the step to these products. If a few rows cut it short, aim those nearer to μ."""
        step, longest = self._direction(products)
        for _ in range(_CORRECTORS):
            if longest > _LONG:
                break
            before, hoped = [*map(copy.copy, self.groups)], min(1.5 * longest + 0.2, 1)
            products = [p + g.recentring(hoped, mu) for p, g in zip(products, before, strict=True)]
            if (found := self._direction(products))[1] < longest:
                self.groups = before
                break
            step, longest = found
        return step, longest

    def advance(self) -> float:
        """Take a predictor-corrector step from the point last measured, and return its length."""
        self._system()
        step, longest = self._direction(None)
        length = min(longest, 1)
        if self.barrier and self.complementarity > 0:
            second_order = sum(group.products(True) for group in self.groups) / self.complementarity
            centring = min(max(1 - length + length**2 * second_order, 1e-3), 1) ** 3
            centring = max(
                centring, min(_LAG * self.slack / self.complementarity, 0.5) * self.curved
            )
            mu = centring * self.complementarity / self.barrier
            # After a short predictor step the second-order term describes a point out of reach.
            trust = min(1, 4 * length) ** 2
            step, longest = self._centred(mu, [group.target(mu, trust) for group in self.groups])
            length = min(1, longest * (0.999 if centring < 1e-3 else 0.98))
        self.theta = self.theta + length * step
        if self._promised is not None:
            self._promised *= 1 - length
        for group in self.groups:
            group.move(length)
        return length

    def _purified(self, allowed: float) -> Array:
        """Return θ with exact zeros and bounds, the other coordinates having made up for them."""
        design = self.design
        form, n, theta = self.form, len(design.block), self.theta
        if form.penalty.is_quadratic and not any(g.shape.is_constraint for g in self.groups):
            return theta
        self._system()
        step = self._direction(None)[0]
        exact = _joined([g.on_kink() for g in self.groups if g.span.start >= n]).astype(bool)
        index, target = design.index[exact], theta.copy()
        target[index] = design.kinks[exact]
        if len(index):
            held = np.zeros(len(theta))
            held[index] = 1e20 * (self.form.usual_curvature + design.gathered(self.D))[index]
            self._system(held)
            step = self._direction(None, held * (theta - target))[0]
        moved = theta + step
        moved[index] = target[index]
        # Where answers are tied the predictor can be noise, and so θ itself is the last choice.
        points = [form.penalty.project(each) for each in (moved, target, theta)]
        values = np.nan_to_num([form.objective(x) + self._toll(x) for x in points], nan=np.inf)
        return points[np.argmin(values + np.array([0, allowed / 10, allowed]))]

    def _toll(self, theta: Array) -> float:
        """Return what it may cost to pull a point back through the walls, as under a maximum."""
        if not (walls := [g for g in self.groups if g.shape.is_constraint]):
            return 0.0
        z = self.design.z(theta)
        return sum(
            float(np.max(g.weight * g.shape.violation(z[g.span])) * np.abs(g.v).sum())
            for g in walls
        )
