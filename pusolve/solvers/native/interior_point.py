"""Mehrotra's interior-point method on the dual box: slower than the rest, and the safest.

Each kink of each row has a share v in [0, 1] of the slope. With s the offset from the kink,

    s − e(v) + lower − upper = 0,    v·lower = (1 − v)·upper = μ → 0,

where e is 0 for a kinked loss and the logit for the logistic loss. Eliminating these leaves a
weighted least-squares problem in θ.
"""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Kinked, NormalForm, Squared
from pusolve.form.pointwise import signed
from pusolve.losses import Array
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.run import NEEDS_MEMORY, Method, Run
from pusolve.solvers.native.systems import FeatureSystem, KernelSystem, cached_kernel

_SIDES = np.array([1.0, -1.0])[:, None, None]  # How v and 1 − v move with v.


def declines(form: NormalForm) -> str | None:
    if isinstance(form.loss, Squared):
        return "it is for the hinge and logistic losses"
    if not form.rows.in_memory:
        return NEEDS_MEMORY
    n, d = form.rows.n_rows, form.n_features
    return too_large(8 * (5 * min(n, d) ** 2 + 50 * n + form.rows.n_entries))


class _Path:
    """A point near the central path. ``box`` holds v and 1 − v; ``push`` their multipliers."""

    def __init__(self, form: NormalForm, theta: Array | None, mu: float | None) -> None:
        self.form, self.block = form, form.rows.whole()
        self.ids = np.flatnonzero(np.broadcast_to(self.block.weight, len(self.block)))
        if len(self.ids) < len(self.block):
            self.block = self.block.take(self.ids)
        self.kernel = None
        if len(self.block) < form.n_features:
            whole = len(self.block) == form.rows.n_rows
            self.kernel = cached_kernel(form) if whole else self.block.kernel()
        self.entropic = not isinstance(form.loss, Kinked)
        self.kinks = np.array(form.loss.kinks if isinstance(form.loss, Kinked) else [0.0])[:, None]
        # The barrier weighs all rows alike, so a light row keeps a larger product v·lower.
        self.spread = form.mass / len(self.block) / self.block.weight
        self.theta, mu = self._cold_start() if theta is None or mu is None else (theta, mu)
        s = signed(self.block.scores(self.theta), self.block.y) - self.kinks
        level = mu * self.spread
        # The exact centre for these scores, written so that neither multiplier cancels.
        larger = (np.abs(s) + np.hypot(s, 2 * level)) / 2
        self.push = level + np.where(_SIDES * s < 0, larger, level * level / larger)
        self.box = level / self.push

    def _system(self, D: Array) -> FeatureSystem | KernelSystem:
        if self.kernel is None:
            return FeatureSystem(self.form, self.block, D)
        return KernelSystem(self.form, self.block, D, self.kernel)

    def _cold_start(self) -> tuple[Array, float]:
        """Return zero, and a μ as large as the scores can be.

        Too large a μ costs a few iterations; too small a one, hundreds.
        """
        form, block, zero = self.form, self.block, np.zeros(self.form.n_features + 1)
        middle = signed(np.full(len(block), form.loss.top / 2), block.y)
        gradient = form.complete_gradient(block.moment(middle), zero)
        if form.fit_intercept:
            gradient -= gradient[-1] / form.mass * block.moment(1.0)
        scores = block.scores(gradient / form.lam)
        size = block.total(np.abs(scores - block.total(scores) / form.mass)) / form.mass
        return zero, (1 + size) / np.min(self.spread)

    def measure(self) -> tuple[Iterate, float, float]:
        """Return the current iterate, its objective, and an estimate of its gap."""
        form, block = self.form, self.block
        f = block.scores(self.theta)
        self.s = signed(f, block.y) - self.kinks
        u = signed(np.add.reduce(self.box[0]), block.y)
        self.gradient = form.complete_gradient(block.moment(u), self.theta)
        self.products = self.box * self.push
        self.slackness = block.total(np.add.reduce(self.products, axis=(0, 1)))
        objective = form.total(block.total(form.loss.value(f, block.y)), self.theta)
        if self.entropic:
            slack = form.loss.slack(f, block.y, form.loss.clip(u, block.y)).value
        else:
            slack = np.add.reduce(np.abs(self.s) * np.where(self.s > 0, self.box[1], self.box[0]))
        w, imbalance = self.gradient[:-1], abs(self.gradient[-1])
        gap = block.total(slack) + w @ w / (2 * form.lam) + imbalance * (1 + abs(self.theta[-1]))
        return Iterate(self.theta, Multipliers(u, self.ids)), objective, gap

    def advance(self) -> None:
        """Take one predictor-corrector step from the point that was last measured."""
        box, push, block = self.box, self.push, self.block
        ratios = push / box
        resistance, offsets = ratios[0] + ratios[1], self.s
        if self.entropic:
            resistance += 1 / (box[0] * box[1])
            offsets = offsets - np.log(box[0] / box[1])
        give = 1 / resistance
        row_give = np.add.reduce(give)
        system = self._system(block.weight * row_give)

        def direction(wanted: Array) -> tuple[Array, Array, Array, float]:
            """Aim at box·push = wanted. Also return the longest step that stays inside."""
            pulls = wanted / box
            drive = offsets + pulls[0] - pulls[1]
            mean_drive = np.add.reduce(give * drive) / row_give
            theta, misfit = system.solve(-signed(mean_drive, block.y), self.gradient)
            d_box = _SIDES * (give * (signed(misfit, block.y) + (drive - mean_drive)))
            d_push = pulls - push - ratios * d_box
            fall = -min((d_box / box).min(), (d_push / push).min())
            return theta, d_box, d_push, 1 / max(fall, 1e-9)

        _, d_box, d_push, longest = direction(np.zeros(1))
        length, cross = min(longest, 1), d_box * d_push
        second_order = block.total(np.add.reduce(cross, axis=(0, 1))) / self.slackness
        centring = max(1 - length + length**2 * second_order, 1e-3) ** 3
        mu = self.spread * self.slackness / (self.form.mass * 2 * len(self.kinks))
        # After a short predictor step the second-order term describes a point that is out of reach.
        theta, d_box, d_push, longest = direction(centring * mu - min(1, 4 * length) ** 2 * cross)
        length = min(1, longest * (0.999 if centring < 1e-3 else 0.98))
        self.theta = self.theta + length * theta
        self.box = box + length * d_box
        self.push = push + length * d_push


def follow_path(
    form: NormalForm, run: Run, theta: Array | None = None, mu: float | None = None
) -> Iterator[Iterate]:
    """Iterate from θ, whose scores are off by about ``mu``, or from a cold start."""
    path = _Path(form, theta, mu)
    best, least, lowest, idle = None, np.inf, np.inf, 0
    for count in range(300):
        iterate, objective, gap = path.measure()
        if mu and count == 10 and path.slackness > 0.01 * mu * form.mass:
            yield from follow_path(form, run)  # The answer was further off than was thought.
            return
        form.rows.meter.passes += 3
        if not np.isfinite(gap):
            break
        allowed = form.allowance(run.tol, objective)
        # Once μ is negligible, only rounding error is left to remove.
        idle = idle + 1 if gap > least / 2 and min(path.slackness, 10 * least) < allowed else 0
        if gap < least:
            best, least = iterate, gap
        if gap <= min(run.aim(form, objective), 0.1 * allowed) or (idle and least < allowed / 2):
            yield best or iterate
        if idle > 5:
            break
        if objective < lowest:
            lowest = objective
            run.offer(iterate, "interior point: gap", gap)
        run.meter.check()
        path.advance()
    if best:
        yield best


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    # A point on the boundary is a poor start for this method, so a warm start is only checked.
    if start:
        yield start
    yield from follow_path(form, run)


INTERIOR_POINT = Method("interior_point", iterates, declines)
