"""The non-negative PU risk, solved exactly through its one-dimensional dual.

The objective is max(A, B), with A = π·mean_P ℓ(f) and B the unbiased risk, each with the penalty.
For every t in [0, 1] the minimum of (1 − t)·A + t·B bounds it from below. That minimum is concave
in t, with slope B − A at the minimiser, so the search is for the root of a falling function.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pusolve.certificate import Certificate, Iterate
from pusolve.form import NormalForm
from pusolve.losses import Array
from pusolve.rows import Block, MemoryRows
from pusolve.solvers.convex import Outcome, untimed
from pusolve.solvers.native.run import Run

Convex = Callable[[NormalForm, Iterate | None, Run], Outcome]


@dataclass(frozen=True)
class _Probe:
    t: float
    theta: Array
    slope: float


def solve_nonnegative(
    unbiased: NormalForm, positive: NormalForm, convex: Convex, start: Iterate | None, run: Run
) -> Outcome:
    """Minimise the larger of the two forms' objectives."""
    n_pos = positive.rows.n_rows
    stacked: Block | None = None

    def mixture(t: float) -> NormalForm:
        nonlocal stacked
        if t == 1:
            return unbiased
        stacked = stacked or Block.stack([positive.rows.whole(), unbiased.rows.whole()])
        weight = stacked.weight * np.where(np.arange(len(stacked)) < n_pos, 1 - t, t)
        return unbiased.altered(
            rows=MemoryRows(stacked.X, weight, stacked.y, meter=run.meter),
            linear=t * unbiased.linear,
            mass=(1 - t) * positive.mass + t * unbiased.mass,
        )

    def lift(t: float, inner: Certificate, theta: Array) -> tuple[Certificate, float]:
        """Certify θ with a mixture's bound, and return the slope B − A there."""
        with untimed(run.meter):
            theta = unbiased.pack(*unbiased.unpack(theta))
            a, b = positive.objective(theta), unbiased.objective(theta)

        def dual() -> Array:
            u = inner.dual() if t < 1 else np.append(np.zeros(n_pos), inner.dual())
            return np.append((1 - t) * u[:n_pos], t * u[n_pos:])

        gap = max(max(a, b) - inner.objective, 0) + inner.gap
        return Certificate(theta, max(a, b), gap, dual), b - a

    inner_run = replace(run, tol=run.tol / 10)
    low: _Probe | None = None
    high: _Probe | None = None
    best: Certificate | None = None
    t, repeats, was_low = 1.0, 0, False
    for _ in range(80):
        outcome = convex(mixture(t), start, inner_run)
        found, slope = lift(t, outcome.certificate, outcome.certificate.theta)
        probe = _Probe(t, found.theta, slope)
        low, high = (probe, high) if slope >= 0 else (low, probe)
        candidates = [found] if best is None else [found, best]
        if low and high:
            # A and B are convex, so between two minimisers lies a point where they nearly agree.
            share = low.slope / (low.slope - high.slope)
            between = low.theta + share * (high.theta - low.theta)
            candidates.append(lift(t, outcome.certificate, between)[0])
        best = min(candidates, key=lambda each: each.objective)
        for other in candidates:
            best = best.bounded_by(other)
        proved = best.gap <= run.aim(unbiased, best.objective) + 3 * outcome.certificate.gap
        if (proved and best.proves(unbiased, run.tol)) or outcome.claimed == "time_limit":
            break
        if high is None:
            break
        repeats, was_low = (repeats + 1 if was_low == (slope >= 0) else 0), slope >= 0
        t = _next_weight(low, high, repeats)
        if not (low.t if low else 0) < t < high.t:
            break
        # The unbiased answer can be far away, where the risk is negative.
        start = outcome.iterate if probe.t < 1 else None
    assert best is not None
    if probe.t < 1:
        run.notes.append(f"The risk's floor is active: the unbiased risk has weight {probe.t:.6g}.")
    claimed = "optimal" if best.proves(unbiased, run.tol) else outcome.claimed
    return Outcome(best, Iterate(best.theta), outcome.solver, claimed)


def _next_weight(low: _Probe | None, high: _Probe, repeats: int) -> float:
    """Regula falsi, with the stale end's slope halved for each time that it has stayed."""
    if low is None:
        return high.t / 2 ** (1 + repeats // 2)
    if abs(high.slope) > 100 * low.slope and repeats < 2 and high.t - low.t > 0.01 * high.t:
        return (low.t + high.t) / 2
    near, far = sorted((low, high), key=lambda probe: abs(probe.slope))
    share = abs(near.slope) / (abs(near.slope) + abs(far.slope) / 2**repeats)
    return near.t + min(share, 0.5) * (far.t - near.t)
