"""The larger of two convex risks, as in the non-negative PU risk, through its one-dimensional dual.

For every t in [0, 1], the minimum of (1 − t)·A + t·B bounds that of max(A, B) from below. It is
concave in t, with slope B − A at the minimiser, so the search is for a falling function's root.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from pusolve.certificate import Certificate, Duals, Iterate, enclose, floor
from pusolve.form import Form
from pusolve.losses import Array
from pusolve.solvers.convex import Convex, best_of
from pusolve.solvers.no_solution import NoMinimumError
from pusolve.solvers.protocol import Run, untimed

_MOST_PROBES = 80


@dataclass(frozen=True)
class _Probe:
    """The minimiser at t, with A and B − A there. It has no θ if the mixture is unbounded."""

    t: float
    theta: Array | None = None
    first: float = math.inf
    slope: float = -math.inf


def evaluate(forms: Sequence[Form], theta: Array, run: Run) -> list[Certificate]:
    """Enclose each risk's objective at θ."""
    with untimed(run.meter):
        return [enclose(form, theta, run.tol) for form in forms]


def largest(found: Sequence[Certificate]) -> Certificate:
    """Return the enclosure of the largest of some objectives at one point."""
    top = max(found, key=lambda each: each.objective)
    return replace(top, upper=max(each.upper for each in found))


def _boxed(forms: Sequence[Form], level: Certificate) -> list[Form]:
    """Add bounds that the ℓ₁ term puts on any point as good as ``level``.

    They change no optimum of max(A, B), and make every mixture bounded.
    """
    first, penalty = forms[0], forms[0].penalty
    bare = replace(first, penalty=replace(penalty, lasso=0 * penalty.lasso))
    least = floor(bare, Certificate(level.iterate, level.objective)).lower
    limit = 2 * (level.upper - least + first.baseline) / penalty.lasso
    lower, upper = np.fmax(penalty.lower, -limit), np.fmin(penalty.upper, limit)
    return [replace(form, penalty=replace(penalty, lower=lower, upper=upper)) for form in forms]


def solve_largest(
    forms: Sequence[Form], start: Iterate | None, run: Run, convex: Convex
) -> Certificate:
    """Minimise the largest of one or two forms' objectives. The first must be bounded below."""
    if len(forms) == 1:
        return convex(forms[0], start, run)
    inner_run, whole = replace(run, tol=run.tol / 10), forms[1]
    candidates: list[Certificate] = []

    def probe_at(t: float, inner: Certificate, theta: Array) -> _Probe:
        """Certify θ with a mixture's bound, and return it with the slope there."""

        def duals() -> Duals | None:
            found = inner.duals()
            shares: dict[int, float] = {}
            for form, share in zip(forms, (1 - t, t), strict=True):
                shares |= {p.slot: shares.get(p.slot, 0.0) + share for p in form.parts}
            return found and {slot: u * shares[slot] for slot, u in found.items()}

        a, b = evaluate(forms, theta, run)
        found = largest([a, b]).bounded_by(replace(inner, duals=duals))
        candidates.append(replace(found, solver=inner.solver))
        return _Probe(t, found.theta, a.objective, b.objective - a.objective)

    low: _Probe | None = None
    high: _Probe | None = None
    if not whole.penalty.is_strong:
        inner = convex(forms[0], None, inner_run)
        low = probe_at(0.0, inner, inner.theta)
        forms = _boxed(forms, candidates[0]) if whole.penalty.lasso.any() else forms
        low, high = (low, None) if low.slope >= 0 else (None, low)
    t, repeats, was_low, probe = 1.0, 0, False, high
    for count in range(_MOST_PROBES if high is None else 0):
        try:
            inner = convex(
                forms[1] if t == 1 else forms[0].mixed(forms[1], Fraction(t)), start, inner_run
            )
            probe = probe_at(t, inner, inner.theta)
        except NoMinimumError as proof:
            if proof.status == "infeasible":
                raise
            probe = _Probe(t)
        low, high = (probe, high) if probe.slope >= 0 else (low, probe)
        if (
            low
            and high
            and low.theta is not None
            and high.theta is not None
            and probe.theta is not None
        ):
            # A and B are convex, so between two minimisers lies a point where they nearly agree.
            share = low.slope / (low.slope - high.slope)
            probe_at(t, inner, low.theta + share * (high.theta - low.theta))
        if candidates:
            best = best_of(candidates)
            settled = best.gap <= run.aim(whole, best.objective) + 3 * inner.gap
            if (settled and best.proves(whole, run.tol)) or inner.iterate.claimed == "time_limit":
                break
        if high is None:
            break
        repeats, was_low = (repeats + 1 if was_low == (probe is low) else 0), probe is low
        t = _next_weight(
            low, high, repeats, tangents=not whole.penalty.is_strong and count % 2 == 0
        )
        if not (low.t if low else 0) < t < high.t:
            break
        # The unbiased answer can be far away, where the risk is negative.
        start = inner.iterate if probe.t < 1 and probe.theta is not None else None
    best = best_of(candidates)
    if probe and probe.t < 1:
        note = f"The risk's floor is active: the unbiased risk has weight {probe.t:.6g}."
        run.record.notes.append(note)
    claimed = "optimal" if best.proves(whole, run.tol) else inner.iterate.claimed
    return replace(best, iterate=Iterate(best.theta, claimed=claimed), trouble=inner.trouble)


def _next_weight(low: _Probe | None, high: _Probe, repeats: int, *, tangents: bool) -> float:
    """Regula falsi, with the stale end's slope halved for each time that it has stayed.

    ``tangents`` asks for the crossing of the two tangents, which is exact at a corner.
    """
    if low is None:
        return high.t / 2 ** (1 + repeats // 2)
    crossing = (high.first - low.first) / (low.slope - high.slope)
    if tangents and low.t < crossing < high.t:
        return crossing
    lopsided = abs(high.slope) > 100 * low.slope and repeats < 2 and high.t - low.t > 0.01 * high.t
    if lopsided or high.theta is None:
        return (low.t + high.t) / 2
    near, far = sorted((low, high), key=lambda probe: abs(probe.slope))
    share = abs(near.slope) / (abs(near.slope) + abs(far.slope) / 2**repeats)
    return near.t + min(share, 0.5) * (far.t - near.t)
