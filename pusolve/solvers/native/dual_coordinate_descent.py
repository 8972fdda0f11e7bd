"""Dual coordinate descent for a kinked loss under a ridge, compiled, on sparse rows.

Each step gives one row the best slope for the others' slopes as they are. Rows far from every kink
are set aside until the rest have converged. An intercept is given a ridge around its last value,
which makes it the multiplier of an augmented Lagrangian.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.losses import Array, Piecewise, clamp
from pusolve.solvers.native import augmented_lagrangian, compiled
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import Method, Run

# The intercept's column counts for this share of a mean row's squared length. A larger share
# couples the rows and slows the sweeps, and a smaller one slows the multiplier.
_INTERCEPT = 0.07
_PATIENCE = 100  # Passes' worth of sweeps, after which Newton steps are the quicker way to finish.
_SWEEP = 0.01  # What a sweep costs at least, in passes.
_FAR = 0.5  # A row is set aside at this many times the last sweep's largest error from a kink.
_REVIEW = 1e-4  # All rows are looked at again whenever the gap has fallen by this factor,
_STALLED = 30  # or has not halved in this many sweeps.
_STRETCH, _PLAIN_SWEEPS = 1.6, 10  # Over-relaxation, and the sweeps that are made without it.


def declines(form: Form) -> str | None:
    if not augmented_lagrangian.is_one_kinked_loss(form):
        return "it is for one piecewise linear loss, such as a hinge, under an ℓ₂ penalty alone"
    return augmented_lagrangian.declines(form) or compiled.missing()


@dataclass(frozen=True)
class _State:
    """The rows, and their squared lengths where those are known, under a uniform ridge."""

    stack: Stack
    lengths: Array


class _Ascent:
    """The dual point, in units that make the ridge 1, and the model that it implies."""

    def __init__(self, form: Form, start: Iterate | None) -> None:
        shape, ridge = form.parts[0].shape, form.penalty.ridge
        assert isinstance(shape, Piecewise)
        state = start.state if start else None
        known = state if isinstance(state, _State) and state.stack.parts == form.parts else None
        self.form, self.stack = form, known.stack if known else Stack.of(form, start)
        block, self._lam = self.stack.block, float(ridge[0])
        self._unit = 1.0 if np.ptp(ridge[:-1]) == 0 else np.sqrt(self._lam / ridge[:-1])
        uniform = isinstance(self._unit, float)
        self._block = block if uniform else block.scaled(np.asarray(self._unit))
        self._rows = self._block.compressed_rows()
        kinks, lows, highs, _ = np.array(shape.pieces).T
        slopes = shape.low + np.append(0.0, np.cumsum(highs - lows))
        self._pieces = np.column_stack([kinks, slopes[:-1], slopes[1:]])
        self._facts = facts = np.empty((len(block), 5))
        facts[:, 1], facts[:, 2], facts[:, 3] = -block.y, block.offset, block.weight / self._lam
        facts[:, 4] = known.lengths if known and uniform else -1.0
        facts[:, 0], r = 0.0, form.linear
        if start:
            v = np.concatenate([start.slopes(p.label, p.rows.whole()) for p in form.parts])
            facts[:, 0] = clamp(v, slopes[0], slopes[-1])
            r = r + block.moment(block.signed(facts[:, 0]))
        self._w, self._imbalance = -r[:-1] * self._unit / self._lam, float(r[-1])
        self._anchor = float(start.theta[-1]) if start else 0.0
        squares = sum(np.sum((part.source.norms[:-1] * self._unit) ** 2) for part in form.parts)
        give = 0.0 if ridge[-1] else _INTERCEPT * float(squares) / len(block)
        self._intercept = np.array([self._anchor if give else 0.0, give])
        self.order = np.flatnonzero(facts[:, 3])
        self._sweeps = 0

    def sweep(self, count: int, far: float) -> tuple[int, float, float]:
        """Visit the first ``count`` rows. Return how many stay, the gap and the largest error."""
        intercept, self._sweeps = self._intercept, self._sweeps + 1
        give = intercept[1] / self._lam
        intercept[0] -= give * self._imbalance
        before, rows = intercept[0], self.order[:count]
        stretch = _STRETCH if self._sweeps > _PLAIN_SWEEPS else 1.0
        count, slack, largest = compiled.kernels().sweep_rows(
            self._rows,
            self._facts,
            self._pieces,
            rows,
            self._sweeps,
            self._w,
            intercept,
            far,
            stretch,
        )
        if give:
            self._imbalance -= (intercept[0] - before) / give
        return count, slack * self._lam + give * self._imbalance**2, largest

    def iterate(self) -> Iterate:
        theta, facts = np.append(self._w * self._unit, self._intercept[0]), self._facts
        state = _State(self.stack, facts[:, 4]) if isinstance(self._unit, float) else self.stack
        return Iterate(theta, self.stack.hints(facts[:, 0] * facts[:, 1]), state=state)

    def objective(self) -> float:
        """Estimate the objective by the dual's value."""
        v, sign, offset, weight, _ = self._facts.T
        conjugate = sum(kink * (clamp(v, a, b) - min(max(0, a), b)) for kink, a, b in self._pieces)
        dual = float(weight @ (v * sign * offset - conjugate)) - float(self._w @ self._w) / 2
        return self.form.constant + self._lam * dual


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if not compiled.kernels():
        return
    ascent = _Ascent(form, start)
    n = count = len(ascent.order)
    far, aim, goal, spent = np.inf, run.aim(form, 0.0), np.inf, 0.0
    least, idle = np.inf, 0
    while spent < _PATIENCE:
        whole, spent = count == n, spent + count / n + _SWEEP
        count, gap, largest = ascent.sweep(count, far)
        if not np.isfinite(gap):
            return
        far = _FAR * largest
        if whole:
            form.meter.passes += run.certifies
            if gap <= goal:
                aim = run.aim(form, ascent.objective())
            run.offer(ascent.iterate(), "dual coordinate descent: gap", gap)
            goal = max(min(_REVIEW * gap, goal), aim / 2)
        run.meter.check()
        least, idle = (gap, 0) if whole or gap < least / 2 else (least, idle + 1)
        if gap <= goal or idle > _STALLED:
            if gap <= aim / 2:  # The certificate reads every row, so it is the one to review them.
                yield replace(ascent.iterate(), is_tentative=not whole)
            count, far = n, far * 10
    yield from augmented_lagrangian.iterates(
        form, replace(ascent.iterate(), state=ascent.stack), run
    )


DUAL_COORDINATE_DESCENT = Method("dual_coordinate_descent", iterates, declines)
