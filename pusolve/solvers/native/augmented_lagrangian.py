"""An augmented Lagrangian with semismooth Newton steps, for a kinked loss on wide or sparse data.

Each subproblem smooths the kinks around the current dual, so the band need not shrink to nothing.
Only the rows inside it have curvature, and a Newton step touches only those. Rows far outside it
are set aside, with their slopes in the linear term, and looked at again from time to time.
"""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Kinked, NormalForm
from pusolve.form.cholesky import Hessian
from pusolve.form.pointwise import clamp, count_true, signed
from pusolve.losses import Array
from pusolve.solvers.native.continuation import NATURAL_WIDTH
from pusolve.solvers.native.line_search import search
from pusolve.solvers.native.run import NEEDS_MEMORY, Method, Run
from pusolve.solvers.native.systems import KernelSystem, conjugate_gradients

_DIRECT_ORDER = 400  # Up to this order, factoring beats conjugate gradients on dense rows.


def declines(form: NormalForm) -> str | None:
    if not isinstance(form.loss, Kinked):
        return "it is for the hinge losses"
    return None if form.rows.in_memory else NEEDS_MEMORY


class _Lagrangian:
    """θ, the dual ``centre`` and the ``width`` of the band, on the rows that are in play."""

    def __init__(self, form: NormalForm, run: Run, theta: Array, centre: Array, width: float):
        assert isinstance(form.loss, Kinked)
        self.full, self.loss, self.run = form, form.loss, run
        self.theta, self.width, self.all_shares = theta, width, centre
        self.error = np.inf  # An estimate of the subproblem's excess, from the last step.
        self.form, self.block, self.ids = form, form.rows.whole(), np.arange(form.rows.n_rows)
        self.centre, self.offsets = (
            centre,
            self.loss.offsets(self.block.scores(theta), self.block.y),
        )

    def review(self, margin: float) -> None:
        """Look at every row, and keep in play those within ``margin`` of the band."""
        whole, loss = self.full.rows.whole(), self.loss
        self.all_shares[:, self.ids] = self.centre
        everyone = len(self.ids) == len(whole)
        offsets = self.offsets if everyone else loss.offsets(whole.scores(self.theta), whole.y)
        # Positive where the row's share is 0 or 1 and its score agrees, by this much.
        safety = np.where(self.all_shares == 1, offsets, -offsets * (self.all_shares == 0))
        ids = (np.minimum.reduce(safety) <= margin).nonzero()[0]
        if 2 * len(ids) > len(whole):
            ids, self.form, self.block = np.arange(len(whole)), self.full, whole
        else:
            v = np.add.reduce(self.all_shares)
            v[ids] = 0
            lift = whole.total(np.add.reduce(self.all_shares * offsets) * (v > 0))
            fixed = whole.moment(signed(v, whole.y))
            constant = self.full.constant + lift - fixed @ self.theta
            self.form = self.full.altered(linear=self.full.linear + fixed, constant=constant)
            self.block = whole.take(ids)
        self.ids, self.offsets, self.centre = ids, offsets[:, ids], self.all_shares[:, ids]

    def differentiate(self) -> None:
        """Find the dual that the subproblem implies at θ, and its gradient."""
        block = self.block
        self.position = self.offsets / self.width + self.centre
        self.shares = clamp(self.position, 0, 1)
        moment = block.moment(signed(np.add.reduce(self.shares), block.y))
        self.gradient = self.form.complete_gradient(moment, self.theta)
        self.run.spend(len(block) / self.full.rows.n_rows)

    def measure(self) -> tuple[float, float, float]:
        """Return the objective and the two parts of the gap, as the rows in play show them."""
        self.differentiate()
        form, block, losses = self.form, self.block, np.maximum(self.offsets, 0)
        objective = form.total(block.total(np.add.reduce(losses)), self.theta)
        slack = block.total(np.add.reduce(losses - self.offsets * self.shares))
        return objective, slack, float(self.gradient @ self.gradient) / (2 * form.lam)

    def iterate(self) -> Iterate:
        v = np.add.reduce(self.all_shares)
        v[self.ids] = np.add.reduce(self.shares)
        return Iterate(self.theta, Multipliers(signed(v, self.full.rows.whole().y)))

    def _direction(self) -> Array:
        form, gradient = self.form, self.gradient
        inside = count_true(self.position == self.shares)
        active = inside.nonzero()[0]
        block, D, self.n_active = self.block, self.block.weight * inside / self.width, len(active)
        # Where most rows are active, a copy of them would cost more than it saves.
        few = 60 if block.is_sparse else _DIRECT_ORDER
        if len(active) <= max(len(block) * (0.65 if block.is_sparse else 0.5), few):
            block, D = block.take(active), D[active]
        if form.n_features <= min(len(active), _DIRECT_ORDER):
            return -Hessian(block.gram(D), form.lam, form.fit_intercept).solve(gradient)
        if 0 < len(active) <= few:
            system = KernelSystem(form, block, np.maximum(D, 1e-300), block.kernel())
            return system.solve(np.zeros(len(active)), gradient)[0]
        goal = 0.1 * float(np.linalg.norm(gradient))
        return -conjugate_gradients(form, block, D, gradient, goal, self.run, limit=200)

    def is_solved(self, slack: float, residual: float) -> bool:
        """Whether the subproblem's error is small beside the move that the dual would make."""
        move = self.width * self.block.total(np.add.reduce((self.shares - self.centre) ** 2))
        return residual <= 0.1 * slack or (self.error <= 0.7 * move and residual <= 100 * slack)

    def step(self) -> float:
        """Take a Newton step, and return how far the scores moved."""
        block, direction = self.block, self._direction()
        slope = float(self.gradient @ direction)
        if not slope < 0:
            return 0.0
        change = signed(block.scores(direction), block.y)
        rate = change / self.width

        def loss_part(t: float) -> tuple[float, float]:
            moved = self.position + t * rate
            v = clamp(moved, 0, 1)
            inside = count_true(moved == v)
            return block.total(np.add.reduce(v) * change), block.total(inside * change * rate)

        length = search(self.form, self.theta, direction, loss_part, slope, accuracy=0.2)
        self.theta, self.offsets = self.theta + length * direction, self.offsets + length * change
        self.error = -slope * (1.1 - min(length, 1))
        return length * float(np.abs(change).max(initial=0))


def follow_multipliers(
    form: NormalForm, run: Run, start: Iterate | None, width: float, limit: int = 2000
) -> Iterator[Iterate]:
    """Take up to ``limit`` steps from a start whose scores are off by about ``width``."""
    loss, n = form.loss, form.rows.n_rows
    assert isinstance(loss, Kinked)
    theta, centre = np.zeros(form.n_features + 1), np.full((len(loss.kinks), n), 0.5)
    if start is not None:
        block = form.rows.whole()
        theta, centre = start.theta, loss.pieces(start.dual_on(loss, block), block.y)
    state = _Lagrangian(form, run, theta, centre, width)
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
            # A narrower band speeds up the dual and slows down Newton's method.
            if residual <= 10 * slack and steps <= 5:
                state.width /= 2.3 if steps <= 2 else 1.5
            steps, rounds = 0, rounds + 1
            if not margin / 6 <= moved <= margin and n > 500:
                margin = moved
                state.review(margin / 2)
            state.differentiate()
        elif not rounds and steps > 2 and state.n_active < n / 10 and moved > state.width:
            state.width *= 10  # The scores are far larger than the band was made for.
            state.differentiate()
        moved, steps, reviewed = state.step(), steps + 1, False


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    return follow_multipliers(form, run, start, NATURAL_WIDTH if start is None else 0.5)


AUGMENTED_LAGRANGIAN = Method("augmented_lagrangian", iterates, declines)
