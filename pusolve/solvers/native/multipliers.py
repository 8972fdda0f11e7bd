"""The method of multipliers with conjugate gradients: any terms at once, and no matrix but X.

Every kink and every constraint is smoothed around its current multiplier, which leaves a problem
for a truncated Newton method. Its answer gives the next multipliers.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.losses import Array, Shape, clamp
from pusolve.losses.piecewise import PieceTable, add_rows
from pusolve.solvers.native.design import Design, stored
from pusolve.solvers.native.iterative import IterativeSystem
from pusolve.solvers.native.line_search import search
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_MOST_STEPS = 2000
_MOST_STALLED = 100  # Steps that do not halve the gap.
_MOST_IDLE = 10  # The same, once the gap is within the tolerance.
_FORCING = 0.1  # The share of the gradient that a step may leave.
_SOLVED = 0.03  # A subproblem's squared gradient may be this share of the multipliers' move.
_DAMPING = 1e-3  # Over the stiffness, the share of a usual curvature that every coordinate gets.
_STIFFEST = 1e8
_AMPLE = (
    1e-5  # With a slack this far below the gradient's part of the gap, the kinks are too stiff,
)
_SOFTENING = 0.3  # and are softened by this factor.
# By the steps that the last subproblem took, the factor by which the next is stiffer.
_STIFFENINGS = ((2, 3.0), (5, 1.7), (12, 1.2), (29, 1.0), (30, _SOFTENING))


def declines(form: Form) -> str | None:
    if form.is_quadratic:
        return "a squared loss with an ℓ₂ penalty needs no multipliers"
    return None if form.in_memory else NEEDS_MEMORY


@dataclass
class _Rows:
    """Rows of one shape. If it has kinks, ``centre`` holds each piece's multiplier."""

    shape: Shape
    span: slice
    rate: Array  # At a stiffness of 1, the slope that one unit of z adds inside a kink.

    def __post_init__(self) -> None:
        self.table = None if self.shape.width else PieceTable.of(self.shape.pieces)
        self.centre = np.zeros((len(self.shape.pieces), len(self.rate)))

    def shares(self, z: Array, stiffness: float) -> tuple[Array, Array]:
        """Return each piece's share of the slope, and whether it is on its kink."""
        assert self.table is not None
        position = self.centre + stiffness * self.rate * (z - self.table.kink)
        shares = clamp(position, self.table.low, self.table.high)
        return shares, shares == position

    def derivatives(self, z: Array, stiffness: float) -> tuple[Array, Array]:
        if self.table is not None:
            shares, on_kink = self.shares(z, stiffness)
            return add_rows(shares), on_kink.sum(axis=0) * stiffness * self.rate
        slope, curvature = self.shape.derivatives(z)
        return slope, curvature + 0 * z


class _Subproblem:
    """θ, and the smooth problem that the multipliers and the ``stiffness`` make."""

    def __init__(self, design: Design, theta: Array, run: Run) -> None:
        self.design, self.form, self.run = design, design.form, run
        self.theta, self.z, self.stiffness = theta, design.z(theta), 1.0
        form, block = self.form, design.block
        self.usual = form.usual_curvature + form.penalty.ridge
        # A kink starts as stiff as the losses are along its own row.
        lengths = block.scaled(self.usual[:-1] ** -0.5).row_squares()
        lengths = np.append(np.where(lengths > 0, lengths, 1.0), 1 / self.usual[design.index])
        rates = 1 / (lengths * design.weight)
        rates[: design.n_data] = form.usual_slope / form.scale
        self.groups = [_Rows(shape, span, rates[span]) for shape, _, span in design.runs]

    def _derivatives(self, z: Array) -> tuple[Array, Array]:
        found = [rows.derivatives(z[rows.span], self.stiffness) for rows in self.groups]
        slopes, curvatures = zip(*found, strict=True)
        return np.concatenate(slopes), np.concatenate(curvatures)

    def _change(self, step: Array) -> Array:
        block = self.design.block
        return np.append(block.signed(block.scores(step)), step[self.design.index])

    def _combined(self, values: Array) -> Array:
        block = self.design.block
        return block.combine(block.signed(values[: len(block)])) + self.design.gathered(values)

    def differentiate(self) -> None:
        self.v, self.curvature = self._derivatives(self.z)
        self.gradient = self._combined(self.design.weight * self.v) + self.form.linear
        self.gradient += self.form.penalty.ridge * self.theta

    def measure(self) -> tuple[float, float, float]:
        """Return the objective, and estimates of the gap from the multipliers and the gradient."""
        self.differentiate()
        form, risk, slack = self.form, 0.0, 0.0
        for rows in self.groups:
            z, weight = self.z[rows.span], self.design.weight[rows.span]
            if rows.span.stop <= len(self.design.block) or rows.table is None:
                risk += float(weight @ rows.shape.value(z))
            if rows.table is not None:
                slack += float(weight @ rows.shape.dual(z, self.v[rows.span]).slack)
        return form.total(risk, self.theta), slack, self.design.cost(self.theta, self.gradient)

    def _direction(self) -> Array:
        design, D = self.design, self.design.weight * self.curvature
        curved = D[: len(design.block)].nonzero()[0]
        ridge = self.form.penalty.ridge + _DAMPING / self.stiffness * self.usual
        given = design.block.take(curved), D[curved], ridge + design.gathered(D)
        system = IterativeSystem(*given, self.run, _FORCING)
        return system.solve(np.zeros(len(curved)), self.gradient)[0]

    def step(self) -> None:
        """Take a Newton step."""
        direction, weight = self._direction(), self.design.weight
        slope, change = float(self.gradient @ direction), self._change(direction)
        if not slope < 0:
            return

        def along(t: float) -> tuple[float, float]:
            v, curvature = self._derivatives(self.z + t * change)
            return float(weight * v @ change), float(weight * curvature @ change**2)

        self.theta = self.theta + search(self.form, self.theta, direction, along, slope) * direction
        self.z = self.design.z(self.theta)

    def is_solved(self) -> bool:
        """Whether the gradient is small beside the move that the multipliers would make."""
        total = 0.0
        for rows in (rows for rows in self.groups if rows.table is not None):
            change = rows.shares(self.z[rows.span], self.stiffness)[0] - rows.centre
            total += float(self.design.weight[rows.span] / rows.rate @ add_rows(change**2))
        return bool(self.gradient @ (self.gradient / self.usual) <= _SOLVED * total)

    def recentre(self, factor: float) -> None:
        for rows in (rows for rows in self.groups if rows.table is not None):
            rows.centre = rows.shares(self.z[rows.span], self.stiffness)[0]
        self.stiffness = min(self.stiffness * factor, _STIFFEST)

    def iterate(self) -> Iterate:
        """Return θ with exact zeros and bounds, and the multipliers."""
        design, theta, n = self.design, self.theta.copy(), len(self.design.block)
        for rows in (rows for rows in self.groups if rows.table and rows.span.start >= n):
            exact = rows.shares(self.z[rows.span], self.stiffness)[1][0].nonzero()[0]
            exact += rows.span.start - n
            theta[design.index[exact]] = design.kinks[exact]
        return Iterate(self.form.penalty.project(theta), design.hints(self.v), state=design.stack)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    design = Design(form, Stack.of(stored(form), start))
    theta = form.penalty.project(start.theta if start else np.zeros(form.n_features + 1))
    state, steps, offered = _Subproblem(design, theta, run), 0, np.inf
    stalled, mark = 0, np.inf
    for _ in range(_MOST_STEPS):
        objective, slack, residual = state.measure()
        gap = slack + residual
        stalled, mark = (stalled + 1, mark) if gap > mark / 2 else (0, gap)
        enough = (run.aim if stalled < _MOST_IDLE else run.allowance)(form, objective)
        if gap <= min(enough, offered / 4):
            offered = gap
            yield state.iterate()
        if not stalled <= (_MOST_STALLED if gap > enough else 3 * _MOST_IDLE):
            return
        run.offer(state.iterate(), "method of multipliers: gap", gap, objective)
        if steps >= _STIFFENINGS[-1][0] or (steps and state.is_solved()):
            factor = next(factor for most, factor in _STIFFENINGS if steps <= most)
            state.recentre(_SOFTENING if slack < _AMPLE * residual else factor)
            state.differentiate()
            steps = 0
        state.step()
        steps += 1


MULTIPLIERS = Method("multipliers", iterates, declines)
