"""The method of multipliers with conjugate gradients: any terms at once, and no matrix but X.

Every kink and every constraint is smoothed around its current multiplier, which leaves a problem
for a truncated Newton method. Its answer gives the next multipliers. The rows are those of the
interior point, whose factorisations this method replaces where they are too large.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import os
import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.losses import Array, Shape, clamp
from pusolve.losses.piecewise import PieceTable, add_rows
from pusolve.solvers.native.design import Design, stored
from pusolve.solvers.native.line_search import search
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_MOST_STEPS = 2000
_MOST_IDLE, _MOST_STALLED = (
    10,
    200,
)  # Steps that do not halve a gap that is, or is not, small enough.
_MOST_PRODUCTS = 400  # Of conjugate gradients, for one step.
_FORCING = 0.1  # The share of the gradient that a step may leave.
_DAMPING = 1e-3  # Over the stiffness, the share of a usual curvature that every coordinate gets.
_BANDS = 4  # Enough for differences of the fourth order.
_SAFETY = 1e-13  # The share that is added to a diagonal, so that rounding leaves it definite.
_SLIVER = 1e-6  # The most that is shaved off the ℓ₁ weights, so that the dual is strictly feasible.
_STIFFEST = 1e8
# By the steps that the last subproblem took, the factor by which the next is stiffer.
_STIFFENINGS = ((2, 3.0), (5, 1.7), (12, 1.2), (29, 1.0), (30, 0.3))
_AMPLE = float(os.environ.get('A',1e-6))
_K=float(os.environ.get('K',1))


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
        """Solve the Newton system by conjugate gradients, preconditioned by its central bands."""
        design, D = self.design, self.design.weight * self.curvature
        n = len(design.block)
        curved = D[:n].nonzero()[0]
        block, D, ridge = design.block.take(curved), D[curved], design.gathered(D)
        ridge = ridge + self.form.penalty.ridge + _DAMPING / self.stiffness * self.usual
        bands = block.bands(D, _BANDS)
        bands[0] = bands[0] * (1 + _SAFETY) + ridge[:-1]
        factor, last = cholesky_banded(bands, lower=True), ridge[-1] + np.sum(D * block.one)

        def precondition(r: Array) -> Array:
            w = (
                cho_solve_banded((factor, True), r[:-1], False, False)
                if bands[1:].size
                else r[:-1] / bands[0]
            )
            return np.append(w, r[-1] / last)

        step, residual = np.zeros(len(ridge)), -self.gradient
        direction = precondition(residual)
        energy = residual @ direction
        goal = _FORCING**2 * energy
        for _ in range(_MOST_PRODUCTS):
            if not energy > goal:
                break
            self.run.spend(len(block) / max(n, 1))
            image = block.combine(D * block.scores(direction)) + ridge * direction
            length = energy / (direction @ image)
            step, residual = step + length * direction, residual - length * image
            scaled = precondition(residual)
            previous, energy = energy, residual @ scaled
            direction = scaled + energy / previous * direction
        return step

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
        return bool(self.gradient @ (self.gradient / self.usual) <= _K * total)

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
    aimed = replace(form.penalty, lasso=form.penalty.lasso * (1 - min(run.tol / 10, _SLIVER)))
    design = Design(replace(form, penalty=aimed), Stack.of(stored(form), start))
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
            state.recentre(min(factor, 1) if slack < _AMPLE * residual else factor)
            state.differentiate()
            steps = 0
        state.step()
        steps += 1


MATRIX_FREE = Method("matrix_free", iterates, declines)
