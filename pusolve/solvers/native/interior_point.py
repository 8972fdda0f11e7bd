"""Mehrotra's interior-point method on the dual boxes: slower than the rest, and the safest.

Each piece of each row has a share v of the slope, between two ends that may be infinite. With s the
offset from the piece's kink and ψ the derivative of its conjugate,

    s − ψ(v) + (multiplier of the low end) − (multiplier of the high end) = 0,

and each multiplier times v's distance from its end is driven to zero. Losses, penalties and
constraints all have this form. ℓ₁ terms and plain bounds are rows of the identity, which are never
stored. Eliminating the shares leaves a weighted least-squares problem in θ.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form
from pusolve.losses import Array, Piece, Shape, Wall
from pusolve.losses.piecewise import PieceTable, add_rows
from pusolve.penalties import norm_shape
from pusolve.rows import Block, Indices
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.systems import FeatureSystem, KernelSystem, Stack
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_MOST_ITERATIONS = 300
_MOST_STALLED = 40  # Iterations that do not halve the gap. Without a solution, none does.
_SHORT, _JAMMED = 0.3, 7  # After so many steps in a row that are this short, a path starts again,
_BOOST, _RESTARTS = 1e3, 4  # this many times further out, up to this often.
_MOST_IDLE = 5  # The same, once only rounding error is left to remove.
_WARM_TRIAL = 10  # By this iteration a warm start has cut μ a hundredfold, or was too far off.
_SMALL_ORDER = 400  # Up to this d, the Hessian is factored even where the kernel is smaller.
_PROXIMAL = 1e-9  # The ridge that the kernel form lends a free coefficient, in natural units.
_STIFF = 1e5  # An equality's curvature, over that of the other rows on its columns.
_LATE = 1e-2  # Below this relative gap, a residual is rounding error, which refinement removes.
_LAG = 0.01  # μ stays above this share of the rows' slack, or their residuals would jam the path.
_VANISHING = 0.75  # A multiplier that the predictor step cuts to below this share is heading for 0.
_PROMISING = 1e4  # The certificate may yet mend an estimated gap of this many times the allowed.
_INTERIOR = 0.05  # A dual with this share of the allowed gap is still well inside its bounds.


def _stored(form: Form) -> Form:
    """Return the form without the parts that are rows of the identity."""
    return form.having(part for part in form.parts if part.source.columns is None)


def declines(form: Form) -> str | None:
    if form.is_quadratic and form.parts:
        return "a squared loss with an ℓ₂ penalty has a closed form"
    if not all(part.shape.has_conjugate for part in form.parts):
        return "it needs the conjugate of each loss, which a user's function does not give"
    if not form.in_memory:
        return NEEDS_MEMORY
    n, d = sum(part.rows.n_rows for part in _stored(form).parts), form.n_features
    return too_large(8 * (5 * min(n, d) ** 2 + 50 * (n + d) + form.n_entries))


class _Group:
    """The rows in ``span``, which share a shape. Arrays have a row for each piece.

    ``distance`` and ``multiplier`` have a layer for each finite end. ``spread`` is each row's
    weight in the barrier over its weight in the objective.
    """

    def __init__(self, shape: Shape, span: slice, weight: Array, barrier: Array) -> None:
        self.shape, self.span, self.weight, self.spread = shape, span, weight, barrier / weight
        self.table = PieceTable.of(shape.pieces or (Piece(0.0, shape.low, shape.high),))
        ends = {1.0: self.table.low, -1.0: self.table.high}
        self.ends = {side: end for side, end in ends.items() if np.isfinite(end).all()}
        self.sides = np.array(list(self.ends))[:, None, None]  # How each distance moves with v.
        self.is_equality = shape.is_constraint and not self.ends
        self.barrier = float(barrier.sum()) * len(self.ends) * len(self.table.kink)

    def start(self, z: Array, mu: float, usual: float) -> None:
        """Take the shares nearest to the central path at these z. ``usual`` is a slope's size."""
        s, level = z - self.table.kink, mu * self.spread
        if len(self.ends) == 2:
            # The exact centre, written so that neither multiplier cancels.
            least = level / (self.table.high - self.table.low)
            larger = (np.abs(s) + np.hypot(s, 2 * least)) / 2
            self.multiplier = least + np.where(self.sides * s < 0, larger, least * least / larger)
        else:
            self.multiplier = np.abs(self.sides * s) + level / usual
        self.distance = level / self.multiplier
        self.v = np.zeros(s.shape) if self.shape.pieces or self.ends else self.shape.slope(z)[None]
        for (side, end), distance in zip(self.ends.items(), self.distance[:1], strict=False):
            self.v = end + side * distance

    def total(self, values: Array) -> float:
        """Sum values of any number of layers, under the rows' weights."""
        return float(np.add.reduce(values @ self.weight, axis=None))

    def slack(self, z: Array) -> float:
        self.z, self.s = z, z - self.table.kink
        if not self.shape.is_polyhedral:
            return self.total(self.shape.dual(z, add_rows(self.v)).slack)
        below, above = self.distance
        return self.total(np.abs(self.s) * np.where(self.s > 0, above, below))

    def stiffen(self, curvature: Array) -> Array:
        """Let this curvature stand in for the infinite one of an equality."""
        self.row_compliance = curvature / self.weight
        self.compliance = self.row_compliance[None]
        return curvature

    def linearise(self) -> Array:
        """Return how much each row's slope yields to its z."""
        self.ratios = self.multiplier / self.distance
        if not self.shape.pieces:
            psi, resistance = self.shape.linearise(self.z, self.v[0], self.distance[:, 0])
            self.offsets = self.s - psi
        else:
            resistance = self.table.softness
            self.offsets = self.s - resistance * self.v if np.any(resistance) else self.s
        self.compliance = 1 / (np.add.reduce(self.ratios) + resistance)
        self.row_compliance = add_rows(self.compliance)
        return self.row_compliance

    def aim(self, products: Array | float) -> Array:
        """Aim at these products of distance and multiplier. Return each row's mean drive."""
        self.pulls = products / self.distance
        self.drive = self.offsets + np.add.reduce(self.sides * self.pulls)
        if len(self.drive) == 1:
            self.mean_drive = self.drive[0]
        else:
            self.mean_drive = add_rows(self.compliance * self.drive) / self.row_compliance
        return self.mean_drive

    def follow(self, misfit: Array) -> float:
        """Work out the step, and return the largest share by which it cuts a positive number."""
        self.v_step = self.compliance * (misfit + (self.drive - self.mean_drive))
        self.distance_step = self.sides * self.v_step
        self.multiplier_step = self.pulls - self.multiplier - self.ratios * self.distance_step
        if not self.ends:
            return 0.0
        return -min(
            (self.distance_step / self.distance).min(),
            (self.multiplier_step / self.multiplier).min(),
        )

    def move(self, length: float) -> None:
        self.v = self.v + length * self.v_step
        self.distance = self.distance + length * self.distance_step
        self.multiplier = self.multiplier + length * self.multiplier_step

    def on_kink(self) -> Array:
        """Return which rows of one piece end on their kink, going by a predictor step."""
        after = np.abs(self.multiplier + self.multiplier_step).max(axis=0, initial=0.0)
        vanishing = after <= _VANISHING * self.multiplier.max(axis=0, initial=0.0)
        return vanishing[0] & bool(self.shape.pieces)


def _coordinate_rows(form: Form) -> Iterator[tuple[Shape, Indices, Array, Array]]:
    """Yield the rows of the identity: their shape, coordinates, weights and kinks."""
    for part in form.parts:
        if (index := part.source.columns) is not None:
            yield part.shape, index, part.rows.weight + np.zeros(len(index)), np.zeros(len(index))
    penalty = form.penalty
    if penalty.is_quadratic:
        return
    natural = (form.baseline or 1.0) / form.scale * form.spread
    fixed = penalty.lower == penalty.upper
    for shape, chosen, weight, kink in (
        (norm_shape(1), (penalty.lasso > 0) & ~fixed, penalty.lasso, 0 * natural),
        (Wall(0.0, math.inf), np.isfinite(penalty.upper) & ~fixed, natural, penalty.upper),
        (Wall(-math.inf, 0.0), np.isfinite(penalty.lower) & ~fixed, natural, penalty.lower),
        (Wall(-math.inf, math.inf), fixed, natural, penalty.lower),
    ):
        if len(index := chosen.nonzero()[0]):
            yield shape, index, weight[index], kink[index]


class _Path:
    """A point near the central path. The stored rows come first, and then the coordinates'."""

    def __init__(
        self, form: Form, stack: Stack, theta: Array | None, mu: float | None, boost: float = 1.0
    ) -> None:
        self.form, self.stack, d = form, stack, form.n_features
        none = np.zeros(0, np.intp)
        whole = stack.block if stack.parts else Block.identity(none, d, 1.0, 0.0)
        weight = np.broadcast_to(whole.weight, len(whole))
        self.ids = weight.nonzero()[0]
        self.block = whole if len(self.ids) == len(whole) else whole.take(self.ids)
        kinds, sizes = [], []
        pairs = zip(stack.parts, stack.spans, strict=True)
        for kind, same in groupby(pairs, lambda pair: (pair[0].shape, pair[0].is_data)):
            kinds.append(kind)
            sizes.append(sum(np.count_nonzero(weight[span]) for _, span in same))
        extra = list(_coordinate_rows(form))
        kinds += [(shape, False) for shape, *_ in extra]
        sizes += [len(index) for _, index, *_ in extra]
        self.index = np.concatenate([none, *(each[1] for each in extra)])
        self.kinks = np.concatenate([none, *(each[3] for each in extra)])
        self.weight = np.concatenate([weight[self.ids], *(each[2] for each in extra)])
        # The barrier weighs all observations alike, and gives all other rows as much in all.
        n_data = sum(size for size, (_, is_data) in zip(sizes, kinds, strict=True) if is_data)
        self.groups, first = [], 0
        for size, (shape, is_data) in zip(sizes, kinds, strict=True):
            span, first = slice(first, first + size), first + size
            if size:
                barrier = np.full(size, form.mass / (n_data if is_data else sum(sizes) - n_data))
                self.groups.append(_Group(shape, span, self.weight[span], barrier))
        self.barrier = sum(group.barrier for group in self.groups)
        self.unit, self.curved = form.usual_slope, not all(g.shape.pieces for g in self.groups)
        self.natural = form.mass * self.unit / form.scale * form.spread**2  # A usual curvature.
        self.theta, mu = self._cold_start() if theta is None or mu is None else (theta, mu)
        z = self._z()
        for group in self.groups:
            usual = math.sqrt(boost) if group.shape.is_constraint else self.unit
            group.start(z[group.span], boost * mu, usual)

    def _z(self) -> Array:
        z = self.block.z(self.theta)
        return np.append(z, self.theta[self.index] - self.kinks) if len(self.index) else z

    def _joined(self, pieces: list[Array]) -> Array:
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0), *pieces])

    def _gathered(self, values: Array) -> Array | float:
        """Sum by coordinate the values that belong to the coordinates' rows."""
        if not len(self.index):
            return 0.0
        return np.bincount(self.index, values[len(self.block) :], len(self.theta))

    def _cold_start(self) -> tuple[Array, float]:
        """Return zero, and a μ as large as the scores can be.

        Too large a μ costs a few iterations; too small a one, hundreds.
        """
        form, block, n = self.form, self.block, len(self.block)
        self.theta = form.penalty.project(np.zeros(form.n_features + 1))
        z, middle = self._z(), np.zeros(n)
        size, least = form.scale, 1.0
        for group in self.groups:
            # What the row would cost at a usual slope, as a multiple of its weight in the barrier.
            usual = (
                1.0
                if group.shape.is_constraint
                else min(group.shape.high - group.shape.low, self.unit)
            )
            size = max(size, usual * group.total(np.abs(z[group.span])) / form.mass / self.unit)
            if group.span.stop <= n and len(group.ends) == 2:
                middle[group.span] = (group.shape.low + group.shape.high) / 2
        if form.data:
            least = float(self.groups[0].spread.min())
        observed = self.ids < form.n_rows  # The observations are the first parts.
        data, ridge = replace(block, weight=block.weight * observed), form.penalty.ridge
        gradient = block.moment(block.signed(middle)) + form.linear
        if not ridge[-1]:
            gradient -= gradient[-1] / form.mass * data.moment(1.0)
        far = self._held_back(gradient)
        if not all(part.shape.pieces for part in form.parts if not part.is_data):
            self.theta = form.penalty.project(
                -far
            )  # A power's tangent at zero says nothing of this.
        for direction in (np.where(ridge > 0, gradient / ridge, 0.0), far):
            if direction.any():
                scores = block.scores(direction)
                size += data.total(np.abs(scores - data.total(scores) / form.mass)) / form.mass
        return self.theta, self.unit * size / least

    def _held_back(self, gradient: Array) -> Array:
        """Return the step down a gradient at which the penalties that are rows stop it, if they do."""
        form, direction = self.form, gradient / self.form.spread**2
        rising = [p for p in form.parts if not p.is_data and p.shape.width == np.inf]
        lines = [(p.shape, p.rows.whole(), p.rows.whole().scores(direction)) for p in rising]
        for t in 10.0 ** np.arange(-6, 18) if rising and form.linear.any() else ():
            slope = sum(rows.total(shape.slope(t * z) * z) for shape, rows, z in lines)
            if slope + 2 * t * form.penalty.smooth_value(direction) >= gradient @ direction:
                return t * direction
        return 0 * direction

    def measure(self) -> tuple[Iterate, float, float]:
        """Return the current iterate, its objective, and an estimate of its gap."""
        form, block, n, theta, z = self.form, self.block, len(self.block), self.theta, self._z()
        v = self._joined([add_rows(group.v) for group in self.groups])
        u, ridge = block.signed(v[:n]), form.penalty.ridge
        self.residual = block.moment(u) + form.linear + ridge * theta
        self.residual += self._gathered(self.weight * v) if len(self.index) else 0.0
        stored = (group for group in self.groups if group.span.stop <= n or not group.shape.pieces)
        risk = sum(group.total(group.shape.value(z[group.span])) for group in stored)
        self.slack = gap = sum(group.slack(z[group.span]) for group in self.groups)
        self.complementarity = sum(g.total(g.distance * g.multiplier) for g in self.groups)
        # A residual costs its square over the ridge, or about its product with the coefficient.
        miss = np.abs(self.residual)
        reach = np.abs(theta) + form.scale / form.spread
        gap += float(miss @ np.where(ridge > 0, np.fmin(miss / (2 * ridge), 1e3 * reach), reach))
        self.refines = gap - self.slack > self.complementarity / 100 and gap < _LATE * form.baseline
        if self.stack.parts and n < len(self.stack.block):
            u, some = np.zeros(len(self.stack.block)), u
            u[self.ids] = some
        hints = self.stack.hints(u)
        norms = (
            part for part in form.parts if part.source.columns is not None and part.rows.n_rows
        )
        for part, group in zip(norms, (g for g in self.groups if g.span.start >= n), strict=False):
            hints[part.slot] = Multipliers(group.v[0])
        self.iterate = Iterate(theta, hints, state=self.stack)
        return self.iterate, form.total(risk, theta), gap

    def copy(self) -> "_Path":
        """Return this point as it stands. Steps replace arrays, and never write into them."""
        other = copy.copy(self)
        other.groups = list(map(copy.copy, self.groups))
        return other

    def answer(self, allowed: float) -> Iterate:
        return replace(self.iterate, theta=self._purified(allowed))

    def _stiffness(self, span: slice) -> Array:
        """Return curvatures for some equalities: far above all others, yet in Cholesky's reach."""
        block, n = self.block, len(self.block)
        diagonal = self.form.penalty.ridge + self._gathered(self.D) + _PROXIMAL * self.natural
        diagonal[:-1] += block.column_squares(self.D[:n])
        if span.start >= n:  # Fixed coordinates. On the diagonal, no size is too large.
            return _STIFF**3 * diagonal[self.index[span.start - n : span.stop - n]]
        lengths = block.take(span).scaled(diagonal[:-1] ** -0.5).row_squares()
        return _STIFF / np.where(lengths > 0, lengths, 1.0)

    def _system(self, held: Array | float = 0.0) -> None:
        """Factor the Newton system, with this much more curvature on each coordinate."""
        form, block, n = self.form, self.block, len(self.block)
        self.D = self.weight * self._joined([group.linearise() for group in self.groups])
        for group in self.groups[::-1]:
            if group.is_equality:
                self.D[group.span] = 0
        for group in self.groups[::-1]:
            if group.is_equality:
                self.D[group.span] = group.stiffen(self._stiffness(group.span))
        self.curvature = form.penalty.ridge + held
        ridge = self.curvature + self._gathered(self.D)
        plain = form.penalty.is_strong and not len(self.index)
        self.system: FeatureSystem | KernelSystem
        if not 0 < n < form.n_features or (not plain and form.n_features <= _SMALL_ORDER):
            self.system = FeatureSystem(block, self.D[:n], ridge)
            return
        if not plain:
            ridge[:-1] = np.where(ridge > 0, ridge, _PROXIMAL * self.natural)[:-1]
        kernel = (
            self.stack.kernel(ridge) if block is self.stack.block else block.kernel(1 / ridge[:-1])
        )
        self.system = KernelSystem(block, self.D[:n], ridge, kernel)

    def _solve(self, drive: Array, linear: Array) -> tuple[Array, Array]:
        """Return the step in θ, and each row's step in z plus its drive."""
        block, n = self.block, len(self.block)
        step, misfit = self.system.solve(-block.signed(drive[:n]), linear)
        misfit = block.signed(misfit)
        return step, np.append(misfit, step[self.index] + drive[n:]) if len(self.index) else misfit

    def _direction(
        self, products: list[Array] | None, pull: Array | float = 0.0
    ) -> tuple[Array, float]:
        """Aim at these products, or at zero. Also return the longest step that stays inside."""
        block, n = self.block, len(self.block)
        aims = products or [0.0] * len(self.groups)
        drive = self._joined([group.aim(aim) for group, aim in zip(self.groups, aims, strict=True)])
        linear = (
            self.residual + self._gathered(self.D * drive) + pull
            if len(self.index)
            else self.residual
        )
        step, misfit = self._solve(drive, linear)
        if self.refines:
            # A stiff row's step is a small difference times a large number, so its errors are large.
            miss = block.combine(self.D[:n] * block.signed(misfit[:n])) + self.residual + pull
            miss += self._gathered(self.D * misfit) + self.curvature * step
            step, misfit = map(np.add, (step, misfit), self._solve(0 * drive, miss))
        return step, 1 / max([1e-9, *(group.follow(misfit[group.span]) for group in self.groups)])

    def advance(self) -> float:
        """Take a predictor-corrector step from the point last measured, and return its length."""
        self._system()
        step, longest = self._direction(None)
        length = min(longest, 1)
        if self.barrier:
            crosses = [group.distance_step * group.multiplier_step for group in self.groups]
            second_order = sum(map(_Group.total, self.groups, crosses)) / self.complementarity
            centring = min(max(1 - length + length**2 * second_order, 1e-3), 1) ** 3
            centring = max(
                centring, min(_LAG * self.slack / self.complementarity, 0.5) * self.curved
            )
            mu = centring * self.complementarity / self.barrier
            # After a short predictor step the second-order term describes a point out of reach.
            trust = min(1, 4 * length) ** 2
            pairs = zip(self.groups, crosses, strict=True)
            step, longest = self._direction([mu * g.spread - trust * cross for g, cross in pairs])
            length = min(1, longest * (0.999 if centring < 1e-3 else 0.98))
        self.theta = self.theta + length * step
        for group in self.groups:
            group.move(length)
        return length

    def _purified(self, allowed: float) -> Array:
        """Return θ with exact zeros and bounds, the other coordinates having made up for them."""
        form, n, theta = self.form, len(self.block), self.theta
        if form.penalty.is_quadratic and not any(g.shape.is_constraint for g in self.groups):
            return theta
        self._system()
        step = self._direction(None)[0]
        exact = self._joined([g.on_kink() for g in self.groups if g.span.start >= n]).astype(bool)
        index, target = self.index[exact], theta.copy()
        target[index] = self.kinks[exact]
        if len(index):
            held = np.zeros(len(theta))
            held[index] = 1e20 * (self.natural + self._gathered(self.D))[index]
            self._system(held)
            step = self._direction(None, held * (theta - target))[0]
        moved = theta + step
        moved[index] = target[index]
        moved, target = form.penalty.project(moved), form.penalty.project(target)
        return moved if form.objective(moved) <= form.objective(target) + allowed / 10 else target


def follow_path(
    form: Form,
    run: Run,
    theta: Array | None = None,
    error: float | None = None,
    stack: Stack | None = None,
) -> Iterator[Iterate]:
    """Iterate from θ, whose scores are off by about ``error``, or from a cold start."""
    stack = stack or Stack.of(_stored(form))
    mu = error and error * form.usual_slope
    path = _Path(form, stack, theta, mu)
    best, interior, boost, crawled = None, None, 1.0, 0
    least, mark, lowest, idle, stalled = np.inf, np.inf, np.inf, 0, 0
    for count in range(_MOST_ITERATIONS):
        iterate, objective, gap = path.measure()
        if mu and count == _WARM_TRIAL and path.complementarity > mu * path.barrier / 300:
            yield from follow_path(form, run, stack=stack)
            return
        form.meter.passes += 3 * run.certifies
        if np.isnan(gap):
            break
        allowed = run.allowance(form, objective)
        stalled, mark = (stalled + 1, mark) if gap > mark / 2 else (0, gap)
        idle = idle + 1 if stalled and min(path.complementarity, 10 * least) < allowed else 0
        if gap < least:
            best, least = path.copy(), gap
        if interior is None and gap <= _INTERIOR * allowed and not form.penalty.is_strong:
            interior = iterate.hints
        done = gap <= min(run.aim(form, objective), 0.1 * allowed)
        if best and (done or (idle and least < allowed / 2)):
            answer = best.answer(allowed)
            if interior:
                yield replace(answer, hints=interior)
                interior = {}
            yield answer
        if idle > _MOST_IDLE or stalled > _MOST_STALLED:
            break
        if objective < lowest:
            lowest = objective
            run.offer(iterate, "interior point: gap", gap, objective)
        run.meter.check()
        crawled = crawled + 1 if path.advance() < _SHORT and gap > _PROMISING * allowed else 0
        if crawled == _JAMMED and boost < _BOOST**_RESTARTS:
            # The scores or the multipliers are far larger than the start was chosen for.
            boost, mu = boost * _BOOST, None
            path, mark, crawled = _Path(form, stack, None, None, boost), np.inf, 0
    if best and least < _PROMISING * allowed:
        yield best.answer(allowed)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    # A point on the boundary is a poor start for this method, so a warm start is only checked.
    if start and form.penalty.is_quadratic:
        yield start
    yield from follow_path(form, run, stack=Stack.of(_stored(form), start))


INTERIOR_POINT = Method("interior_point", iterates, declines)
