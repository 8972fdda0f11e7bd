"""An augmented Lagrangian with semismooth Newton steps, for a kinked loss on wide or sparse data.

Each subproblem smooths the kinks around the current dual, so the band need not shrink to nothing.
Only the rows inside it have curvature, and a Newton step touches only those. Rows far outside it
are set aside, with their slopes in the linear term, and looked at again from time to time.
"""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array, Piecewise, clamp
from pusolve.losses.piecewise import add_rows, add_where
from pusolve.solvers.native.continuation import natural_width
from pusolve.solvers.native.line_search import search
from pusolve.solvers.native.systems import KernelSystem, Stack, conjugate_gradients
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_DIRECT_ORDER = 400  # Up to this many columns, factoring beats conjugate gradients.
_WARM_WIDTH = 1 / 8  # Of the natural width.
_SET_ASIDE_FROM = 500  # With fewer rows, setting some aside costs more than it saves.
# A narrower band speeds up the dual and slows down Newton's method. By the steps that the last
# subproblem took, the factor by which the band is narrowed.
_NARROWINGS = ((2, 2.3), (5, 1.5))


def declines(form: Form) -> str | None:
    if len({part.shape for part in form.parts}) != 1 or not form.parts[0].shape.is_polyhedral:
        return "it is for one piecewise linear loss, such as a hinge"
    if not (form.data and form.has_smooth_penalties and form.penalty.is_strong):
        return "it needs an ℓ₂ penalty on every coefficient, and takes no other"
    return None if form.in_memory else NEEDS_MEMORY


class _Lagrangian:
    """θ, the dual ``centre`` and the ``width`` of the band, on the rows that are in play."""

    def __init__(self, form: Form, run: Run, start: Iterate | None, width: float) -> None:
        shape, self.stack = form.parts[0].shape, Stack.of(form, start)
        assert isinstance(shape, Piecewise)
        self.full, self.table, self.run, self.whole = form, shape.table, run, self.stack.block
        self.width, n = width * len(shape.pieces) / (shape.high - shape.low), len(self.whole)
        self.error = np.inf  # An estimate of the subproblem's excess, from the last step.
        if start is None:
            self.theta = np.zeros(form.n_features + 1)
            self.all_shares = (
                np.zeros((len(shape.pieces), n)) + (self.table.low + self.table.high) / 2
            )
        else:
            slopes = [start.slopes(part.label, part.rows.whole()) for part in form.parts]
            self.theta, self.all_shares = start.theta, shape.split(np.concatenate(slopes))
        self.form, self.block, self.ids, self.centre = (
            form,
            self.whole,
            np.arange(n),
            self.all_shares,
        )
        self.offsets = self.whole.z(self.theta) - self.table.kink

    def review(self, margin: float) -> None:
        """Look at every row, and keep in play those within ``margin`` of the band."""
        whole, shares, table = self.whole, self.all_shares, self.table
        shares[:, self.ids] = self.centre
        offsets = self.offsets if len(self.ids) == len(whole) else whole.z(self.theta) - table.kink
        # Positive where the row's share is at an end and its score agrees, by this much.
        safety = np.where(shares == table.high, offsets, -offsets * (shares == table.low))
        ids = (np.minimum.reduce(safety) <= margin).nonzero()[0]
        if 2 * len(ids) > len(whole):
            ids, self.form, self.block = np.arange(len(whole)), self.full, whole
        else:
            v, values = np.add.reduce(shares), np.add.reduce(shares * offsets)
            v[ids] = values[ids] = 0
            fixed = whole.moment(whole.signed(v))
            self.form = self.full.having(
                self.full.parts, fixed, whole.total(values) - float(fixed @ self.theta)
            )
            self.block = whole.take(ids)
        self.ids, self.offsets, self.centre = ids, offsets[:, ids], shares[:, ids]

    def differentiate(self) -> None:
        """Find the dual that the subproblem implies at θ, and its gradient."""
        block, form = self.block, self.form
        self.position = self.offsets / self.width + self.centre
        self.shares = clamp(self.position, self.table.low, self.table.high)
        self.gradient = block.moment(block.signed(add_rows(self.shares)))
        self.gradient += form.linear
        self.gradient += form.penalty.ridge * self.theta
        self.run.spend(len(block) / len(self.whole))

    def measure(self) -> tuple[float, float, float]:
        """Return the objective and the two parts of the gap, as the rows in play show them."""
        self.differentiate()
        form, block, ridge = self.form, self.block, self.form.penalty.ridge
        losses = np.maximum(self.offsets * self.table.low, self.offsets * self.table.high)
        objective = form.total(block.total(add_rows(losses)), self.theta)
        slack = block.total(add_rows(losses - self.offsets * self.shares))
        w, b = self.gradient[:-1], self.gradient[-1]
        return objective, slack, float(w @ (w / ridge[:-1]) + b * b / ridge[0]) / 2

    def iterate(self) -> Iterate:
        v = np.add.reduce(self.all_shares)
        v[self.ids] = add_rows(self.shares)
        return Iterate(self.theta, self.stack.hints(self.whole.signed(v)), state=self.stack)

    def _direction(self) -> Array:
        form, gradient, block, ridge = self.form, self.gradient, self.block, self.form.penalty.ridge
        inside = add_where(self.position == self.shares, 1 / self.width)
        active = inside.nonzero()[0]
        D, self.n_active, few = block.weight * inside, len(active), block.cheap_order
        if len(active) <= max(len(block) * block.share_worth_copying, few):
            block, D = block.take(active), D[active]
        if form.n_features <= min(len(active), _DIRECT_ORDER):
            return -Cholesky(block.gram(D), ridge).solve(gradient)
        if 0 < len(active) <= few:
            kernel = block.kernel(1 / ridge[:-1] if np.ptp(ridge[:-1]) else 1 / float(ridge[0]))
            system = KernelSystem(block, np.maximum(D, 1e-300), ridge, kernel)
            return system.solve(np.zeros(len(active)), gradient)[0]
        goal = 0.1 * float(np.linalg.norm(gradient))
        return -conjugate_gradients(form, block, D, ridge, gradient, goal, self.run, limit=200)

    def is_solved(self, slack: float, residual: float) -> bool:
        """Whether the subproblem's error is small beside the move that the dual would make."""
        move = self.width * self.block.total(add_rows((self.shares - self.centre) ** 2))
        return residual <= 0.1 * slack or (self.error <= 0.7 * move and residual <= 100 * slack)

    def step(self) -> float:
        """Take a Newton step, and return how far the scores moved."""
        block, direction = self.block, self._direction()
        slope = float(self.gradient @ direction)
        if not slope < 0:
            return 0.0
        change = block.signed(block.scores(direction))
        rate = change / self.width

        def loss_part(t: float) -> tuple[float, float]:
            moved = self.position + t * rate
            v = clamp(moved, self.table.low, self.table.high)
            inside = add_where(moved == v, 1.0)
            return block.total(add_rows(v) * change), block.total(inside * change * rate)

        length = search(self.form, self.theta, direction, loss_part, slope, accuracy=0.2)
        self.theta, self.offsets = self.theta + length * direction, self.offsets + length * change
        self.error = -slope * (1.1 - min(length, 1))
        return length * float(np.abs(change).max(initial=0))


def follow_multipliers(
    form: Form, run: Run, start: Iterate | None, width: float, limit: int = 2000
) -> Iterator[Iterate]:
    """Take up to ``limit`` steps from a start whose scores are off by about ``width``."""
    state, n = _Lagrangian(form, run, start, width), form.n_rows
    steps, rounds, moved, margin, reviewed = 0, 0, np.inf, np.inf, False
    for _ in range(limit):
        objective, slack, residual = state.measure()
        if slack + residual <= run.aim(form, objective):
            if not reviewed and len(state.ids) < n:
                state.centre, reviewed = state.shares, True
                state.review(margin)
                continue
            yield state.iterate()
        run.offer(state.iterate(), "augmented Lagrangian: gap", slack + residual)
        if steps and (not moved or state.is_solved(slack, residual)):
            state.centre = state.shares
            if residual <= 10 * slack:
                state.width /= next((factor for most, factor in _NARROWINGS if steps <= most), 1)
            steps, rounds = 0, rounds + 1
            if not margin / 6 <= moved <= margin and n > _SET_ASIDE_FROM:
                margin = moved
                state.review(margin / 2)
            state.differentiate()
        elif not rounds and steps > 2 and state.n_active < n / 10 and moved > state.width:
            state.width *= 10  # The scores are far larger than the band was made for.
            state.differentiate()
        moved, steps, reviewed = state.step(), steps + 1, False


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    width = natural_width(form) * (1 if start is None else _WARM_WIDTH)
    return follow_multipliers(form, run, start, width)


AUGMENTED_LAGRANGIAN = Method("augmented_lagrangian", iterates, declines)
