"""Find the nearby problem whose solution is much nearer to an inexact answer than the stated one's.

Such an answer is optimal for no problem, so nothing here is certified.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.reference.diagnose.explain import Inquiry, describe_lam, describe_slip, proven_excess
from pusolve.reference.diagnose.family import Family, Solved
from pusolve.reference.diagnose.verdict import Diagnosis

_NEAR = 0.25  # A solution that misses more than this share of the answer explains nothing.
_NEARER = 0.5  # A hint leaves at most this share of the distance from the stated solution,
_CHANCE = 2e-3  # and with s spare coefficients at most the s-th root of this.
_LATER, _PAIRED = 0.8, 0.5  # The same for a slip to displace an earlier one, alone and with a λ.
_EXPLAINED = 0.03  # What is left below this distance is not worth two slips.
_LEAST_CHANGE = 0.1  # Noise alone moves the best value of λ or of a dial by a smaller share.
_COSTLIER = 3.0  # A member is not solved if its excess must be this many times the best so far.
_LEEWAY = 0.1  # The share of its size by which an inexact answer may break a constraint.
_TOL = 1e-7  # It leaves an error far below any distance that matters here.
_STEPS = 10
_STRIDE = math.log(30)  # The longest step past the values that have been tried.
_GRID = np.geomspace(1e-8, 1e8, 161)  # Multiples of a stated value, at which the cuts are read.


@dataclass(frozen=True)
class _Candidate:
    family: Family
    lam: float
    t: float
    solved: Solved
    miss: Array  # The solution less the answer, in the units of ``_weights``.

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.miss))


def _weights(inquiry: Inquiry) -> Array:
    """Weigh each coefficient by its column's spread, so that the answer's length is 1.

    An intercept that offsets large means takes up their errors, and so weighs less.
    """
    theta, columns = inquiry.claim.theta, inquiry.columns
    size = np.linalg.norm(columns.spread * theta[:-1])
    level = math.hypot(size, theta[-1], np.linalg.norm(columns.mean * theta[:-1]))
    return np.append(columns.spread / size, 1 / level)


def _next_step(tried: dict[float, _Candidate]) -> tuple[float, float]:
    """Return the log value where the path, taken as straight, is nearest, and that distance."""
    xs = sorted(tried)
    k = min(range(len(xs)), key=lambda k: tried[xs[k]].distance)
    here, options = tried[xs[k]].miss, []
    for other in xs[max(k - 1, 0) : k] + xs[k + 1 : k + 2]:
        span, along = other - xs[k], tried[other].miss - here
        beyond = _STRIDE / abs(span) if k in (0, len(xs) - 1) else 0.0
        share = np.clip(-(here @ along) / (along @ along + 1e-300), -beyond, 0.7)
        options.append((float(xs[k] + share * span), float(np.linalg.norm(here + share * along))))
    return min(options, key=lambda option: option[1])


class _Hunt:
    """The best candidate so far."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.inquiry, self.weights = inquiry, _weights(inquiry)
        self.best: _Candidate | None = None
        claim = inquiry.claim
        self.stated = float(np.linalg.norm(self.weights * (claim.stated - claim.theta)))
        self.excess = inquiry.excess / (inquiry.problem.lowered().baseline or 1.0)

    def at(self, family: Family, lam: float, t: float) -> _Candidate | None:
        solved = family.solve(lam, t, _TOL)
        if solved is None or solved.excess == math.inf:  # An unfinished descent stays too near.
            return None
        miss = family.slip.units.back(solved.theta) - self.inquiry.claim.theta
        return _Candidate(family, lam, t, solved, self.weights * miss)

    def goal(self, n_fitted: int, paired: bool) -> float:
        """Return the distance that a candidate must beat."""
        theta = self.inquiry.claim.theta
        spare = np.count_nonzero(self.weights * theta) - n_fitted - paired
        goal = min(_NEAR, self.stated * min(_NEARER, _CHANCE ** (1 / spare))) if spare > 0 else 0
        return (
            min(goal, (_PAIRED if paired else _LATER) * self.best.distance) if self.best else goal
        )

    def least_excess(self, family: Family, lams: Array, ts: Array) -> Array:
        """Return the cuts' bound at each point, as a share of what is worth solving."""
        points = np.array(np.broadcast_arrays(1.0, lams, ts))
        least = np.max(family.cuts @ points, axis=0, initial=0.0)
        return least / (_COSTLIER * self.excess * (family.baseline or 1.0))

    def offer(self, found: _Candidate | None, goal: float) -> None:
        if found and found.distance < goal:
            self.best = found
            self.excess = min(self.excess, found.solved.excess / (found.family.baseline or 1.0))

    def fit(self, family: Family, goal: float, *, patient: bool) -> None:
        """Follow the path of solutions as the dial turns or, if there is none, as λ does."""
        lam, dial = self.inquiry.problem.lam, family.slip.dial
        grid = _GRID * (dial.stated if dial else lam or family.baseline / family.here[1])
        low, high = dial.limits if dial and dial.limits else (0.0, np.inf)
        grid = grid[(low < grid) & (grid < high)]

        def point(value: Any) -> tuple[Any, Any]:
            return (lam, value) if dial else (value, 0.0)

        least = self.least_excess(family, *point(grid))
        if not (least <= 1).any():
            return
        # Of the values that the cuts favour alike, the largest is the quickest to solve.
        x = math.log(grid[np.flatnonzero(least <= least.min() * 1.1)[-1]])
        tried: dict[float, _Candidate] = {}
        for _ in range(_STEPS):
            value = float(np.clip(np.exp(x), low, high))
            if found := self.at(family, *point(value)):
                tried[math.log(value)] = found
            if not tried:
                x += _STRIDE / 2  # The problem is unbounded, and needs more of its penalty.
                continue
            nearest = min(tried, key=lambda each: tried[each].distance)
            if not found or len(tried) == 1:
                x = (x + nearest) / 2 if not found else x - (0.2 if dial else 0.7)
                continue
            x, hoped = _next_step(tried)
            if hoped > 0.97 * tried[nearest].distance or (hoped > 1.5 * goal and not patient):
                break
        x, stated = (
            min(tried, key=lambda x: tried[x].distance, default=0),
            dial.stated if dial else lam,
        )
        if tried and abs(math.exp(x) - stated) > _LEAST_CHANGE * stated:
            self.offer(tried[x], goal)


def _families(inquiry: Inquiry) -> Iterator[Family]:
    return (family for family in inquiry.families(_LEEWAY) if not family.slip.slight)


def closest(inquiry: Inquiry) -> Diagnosis | None:
    """Return the hint, or None if no nearby problem is much nearer than the stated one."""
    hunt, lam = _Hunt(inquiry), inquiry.problem.lam
    for family in _families(inquiry):
        if family.slip.kind is None and not family.is_convex and (own := hunt.at(family, lam, 0)):
            hunt.stated = min(hunt.stated, own.distance)  # It may be near another local optimum.
        if family.slip.kind is None or family.slip.dial:
            hunt.fit(family, hunt.goal(1, False), patient=True)
        elif hunt.least_excess(family, np.array([lam]), np.zeros(1))[0] <= 1:
            hunt.offer(hunt.at(family, lam, 0.0), hunt.goal(0, False))
    left = hunt.best.distance if hunt.best else hunt.stated
    for family in _families(inquiry) if left > _EXPLAINED else ():
        if family.slip.kind and not family.slip.dial and family.is_convex:
            hunt.fit(family, hunt.goal(1, True), patient=False)
    return _describe(inquiry, hunt.best) if hunt.best else None


def _describe(inquiry: Inquiry, found: _Candidate) -> Diagnosis:
    slip, lam = found.family.slip, inquiry.problem.lam
    distance = relative_distance(inquiry.claim.theta, slip.units.back(found.solved.theta))
    paired = bool(slip.kind) and found.lam != lam
    what = describe_slip(slip, found.t, 0.1) if slip.kind else ""
    if found.lam != lam:
        what += " It is then nearest " * paired + describe_lam(slip, found.lam, lam, 0.15)
    if found.lam > lam and not slip.kind:
        what += " Descent that stops early can look like a larger λ too."
    message = f"The answer is at a relative distance of {distance:.2g} from the solution {what}"
    value = found.t if slip.dial else slip.value if slip.kind else found.lam
    excess = proven_excess(found.family, found.solved, inquiry.tol)
    return Diagnosis(
        slip.kind or "lam", value, message, excess, "lam" if paired else None, distance
    )


def relative_distance(theta: Array, solution: Array) -> float:
    """Return ``Verdict.distance``."""
    return float(np.linalg.norm(theta - solution) / (np.linalg.norm(solution) or 1.0))
