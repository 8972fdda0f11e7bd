"""The larger of two convex risks, as in the non-negative PU risk, through its one-dimensional dual.

For every t in [0, 1], the minimum of (1 − t)·A + t·B bounds that of max(A, B) from below. It is
concave in t, with slope B − A at the minimiser, so the search is for a falling function's root.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from pusolve.certificate import Certificate, Duals, Iterate, enclose, floor
from pusolve.form import Form, Part, Source
from pusolve.losses import Array
from pusolve.rows import MemoryRows, Meter, Reading
from pusolve.solvers.convex import Convex, best_of
from pusolve.solvers.native.continuation import sample_size
from pusolve.solvers.no_solution import NoMinimumError
from pusolve.solvers.protocol import Run

_MOST_PROBES = 80
_PILOT_TOL = 1e-6  # The search on a sample stops at this tolerance,
_BESIDE = 0.9  # and takes the slope's rate of change from this share of its root.
_SECANT_STEPS = 8
_FEW_ENTRIES = 10**5  # On more, finishing every probe would cost more than the search.
_SMALL, _TRIES = 1e-3, 4  # The share of the allowed excess that will do after so many failures.
_LONGEST_LEAP = 1.0  # In log t.


@dataclass(frozen=True)
class _Probe:
    """The minimiser at t, with A and B − A there. It has no θ if the mixture is unbounded."""

    t: float
    theta: Array | None = None
    first: float = math.inf
    slope: float = -math.inf

    @property
    def value(self) -> float:
        """The minimum of the mixture."""
        return -math.inf if self.theta is None else self.first + self.t * self.slope


@contextmanager
def _one_pass(meter: Meter) -> Iterator[None]:
    """Count as one pass the reading of two forms, each of which has its own rows."""
    passes = meter.passes
    yield
    meter.passes = min(meter.passes, passes + 1)


def evaluate(forms: Sequence[Form], theta: Array, run: Run) -> list[Certificate]:
    """Enclose each risk's objective at θ."""
    with run.meter.untimed(), _one_pass(run.meter):
        return [enclose(form, theta, run.tol) for form in forms]


def largest(found: Sequence[Certificate]) -> Certificate:
    """Return the enclosure of the largest of some objectives at one point."""
    top = max(found, key=lambda each: each.objective)
    rule = max((each.yardstick for each in found), key=lambda each: each.scale)
    return replace(top, upper=max(each.upper for each in found), yardstick=rule)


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


class _Search:
    """The probes so far: the certified ``candidates``, and the nearest on each side of the root."""

    def __init__(self, forms: Sequence[Form], run: Run, convex: Convex) -> None:
        self.forms, self.run, self.convex = forms, run, convex
        self.candidates: list[Certificate] = []
        self.low: _Probe | None = None
        self.high: _Probe | None = None
        self.latest: _Probe | None = None

    def solve_at(self, t: float, start: Iterate | None) -> _Probe:
        """Minimise the mixture at t."""
        first, second = self.forms
        form = first.mixed(second, Fraction(t)) if 0 < t < 1 else self.forms[int(t)]
        try:
            finishes = t in (0, 1) or form.n_entries <= _FEW_ENTRIES
            serves = self._serves if 0 < t < 1 else None
            run = replace(self.run, tol=self.run.tol / 10, finishes=finishes, serves=serves)
            self.inner = self.convex(form, start, run)
            probe = self._certify(t, self.inner.theta)
        except NoMinimumError as proof:
            if proof.status == "infeasible" or not t:
                raise
            probe = _Probe(t)
        if probe.slope >= 0:
            self.low = probe if self.low is None or t >= self.low.t else self.low
        else:
            self.high = probe if self.high is None or t <= self.high.t else self.high
        self.latest = probe
        return probe

    def _serves(self, found: Certificate, n_failed: int) -> bool:
        """Whether a mixture's answer will do. Its own scale can be far finer than the problem's.

        Far below a known bound, only its slope is of use.
        """
        known = max(each.lower for each in (floor(self.forms[0], found), *self.candidates))
        needed = self.run.allowance(self.forms[1], found.objective) * (n_failed >= _TRIES)
        return found.excess < _SMALL * max(known - found.upper, needed)

    def _certify(self, t: float, theta: Array) -> _Probe:
        """Certify θ with the bound of the mixture at t, and return it with the slope there."""
        inner, forms = self.inner, self.forms

        def duals() -> Duals | None:
            found = inner.duals()
            shares: dict[int, float] = {}
            for form, share in zip(forms, (1 - t, t), strict=True):
                shares |= {p.slot: shares.get(p.slot, 0.0) + share for p in form.parts}
            return found and {slot: u * shares[slot] for slot, u in found.items()}

        a, b = evaluate(forms, theta, self.run)
        found = largest([a, b]).bounded_by(replace(inner, duals=duals))
        self.candidates.append(replace(found, solver=inner.solver))
        return _Probe(t, found.theta, a.objective, b.objective - a.objective)

    def _blend(self, t: float, one: _Probe | None, other: _Probe | None) -> None:
        """Try the point on the line through two minimisers at which A and B should agree."""
        if one and other and one.theta is not None and other.theta is not None:
            share = one.slope / (one.slope - other.slope)
            self._certify(t, one.theta + share * (other.theta - one.theta))

    @property
    def is_over(self) -> bool:
        if not self.candidates:
            return False
        best, whole, run = best_of(self.candidates), self.forms[1], self.run
        settled = best.objective - best.lower <= run.aim(whole, best.objective) + 3 * self.inner.gap
        at_an_end = (self.low and self.low.t == 1) or (self.high and self.high.t == 0)
        stopped = self.inner.iterate.claimed == "time_limit"
        return (settled and best.proves(run.tol)) or bool(at_an_end) or stopped

    def follow(self, near: _Probe, other: _Probe) -> None:
        """Take secant steps in log t, from the root and one more probe of a similar problem."""
        assert near.theta is not None
        t, start, before = near.t, Iterate(near.theta), None
        for _ in range(_SECANT_STEPS):
            probe = self.solve_at(t, start)
            if self.is_over or probe.theta is None:
                return
            near, other = (probe, before) if before else (near, other)
            fall = (other.slope - near.slope) / math.log(near.t / other.t)
            if not fall > 0 or near.theta is None or other.theta is None:
                return
            if before and abs(probe.slope) < abs(before.slope):
                self._blend(t, probe, before)
            leap = min(max(probe.slope / fall, -_LONGEST_LEAP), _LONGEST_LEAP, -math.log(t))
            if self.is_over or (t := min(t * math.exp(leap), 1.0)) == probe.t:
                return
            theta = probe.theta + leap / math.log(near.t / other.t) * (near.theta - other.theta)
            start, before = replace(self.inner.iterate, theta=theta, expansion=None), probe

    def narrow(self, start: Iterate | None) -> None:
        """Close in on the root from both sides, whatever the function is like."""
        is_strong, repeats, was_low = self.forms[1].penalty.is_strong, 0, False
        if not is_strong:
            self.solve_at(0.0, None)
            if self.forms[1].penalty.lasso.any():
                # A alone may be least far away, where B is huge and the box would be too wide.
                origin = largest(evaluate(self.forms, np.zeros_like(self.inner.theta), self.run))
                self.forms = _boxed(self.forms, best_of([*self.candidates, origin]))
            if self.high and self.high.t == 0:
                return
        for count in range(_MOST_PROBES):
            t, low, high, last = 1.0, self.low, self.high, self.latest
            if high and last:
                repeats, was_low = (repeats + 1 if was_low == (last is low) else 0), last is low
                t = _next_weight(low, high, repeats, tangents=not is_strong and count % 2 == 1)
                if not (low.t if low else 0) < t < high.t:
                    return
                # The unbiased answer can be far away, where the risk is negative.
                start = self.inner.iterate if 0 < last.t < 1 and last.theta is not None else None
            if self.solve_at(t, start).theta is not None:
                self._blend(t, self.low, self.high)
            if self.is_over:
                return


def _detached(form: Form, meter: Meter) -> Form:
    """Return a sampled form as a problem of its own that can be certified."""

    def own(part: Part) -> Part:
        rows = MemoryRows.of(part.rows.whole())
        source = Source(rows, Reading(one=part.source.reading.one), meter, is_data=True)
        return Part.of(part.slot, source, part.shape, Fraction(part.mass))

    parts = tuple(own(part) if part.is_data else part for part in form.parts)
    return replace(form, parts=parts, meter=meter, means=(), tilt=form.linear, lift=form.constant)


def _pilot(forms: Sequence[Form], run: Run, convex: Convex) -> tuple[_Probe, _Probe] | None:
    """Return the root on a sample of many rows, and a probe beside it. None if it is at an end."""
    size, meter = max(map(sample_size, forms)), Meter(deadline=run.meter.deadline)
    if not size:
        return None
    with run.meter.untimed(), _one_pass(run.meter):
        drawn = [form.sampled(size) for form in forms]
    if not all(part.mass for form in drawn for part in form.data):
        return None
    samples = [_detached(form, meter) for form in drawn]
    try:
        search = _search(samples, None, Run(_PILOT_TOL, meter), convex)
    except NoMinimumError:  # It is for the problem itself to prove that.
        return None
    best, root = best_of(search.candidates), search.latest
    if root is None or not 0 < root.t < 1 or not best.proves(_PILOT_TOL):
        return None
    return root, search.solve_at(_BESIDE * root.t, Iterate(best.theta))


def _search(forms: Sequence[Form], start: Iterate | None, run: Run, convex: Convex) -> _Search:
    search, whole = _Search(forms, run, convex), forms[1]
    if whole.in_memory and whole.penalty.is_strong:  # Most often the second alone is the answer.
        search.solve_at(1.0, start)
    if not search.is_over and (probes := _pilot(forms, run, convex)):
        search.follow(*probes)
    if not search.is_over:
        search.narrow(start)
    return search


def solve_largest(
    forms: Sequence[Form], start: Iterate | None, run: Run, convex: Convex
) -> Certificate:
    """Minimise the largest of one or two forms' objectives. The first must be bounded below."""
    if len(forms) == 1:
        return convex(forms[0], start, run)
    search = _search(forms, start, run, convex)
    best, inner = best_of(search.candidates), search.inner
    root = max(filter(None, (search.high, search.low)), key=lambda probe: probe.value)
    if root.t < 1:
        note = f"The risk's floor is active: the unbiased risk has weight {root.t:.6g}."
        run.record.notes.append(note)
    claimed = "optimal" if best.proves(run.tol) else inner.iterate.claimed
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
