"""Find the λ and the dial's setting under which an answer is optimal, or show that none exist."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pusolve.losses import Array
from pusolve.reference.diagnose.family import Family, Solved
from pusolve.reference.diagnose.tables import Moments, columns_of
from pusolve.reference.judge import enclosure

EXACT = 1e-6  # A mismatch that our own solutions' error could cause.
_STEPS, _PATIENCE = 30, 4  # The most solves in a fit, and the most in a row that gain little.
_UNSEEN, _UNLIKE = 1e-2, 0.1  # A share of the allowed excess, and a mismatch that explains nothing.


@dataclass(frozen=True)
class Trial:
    """How well the answer does under one λ and one setting t."""

    lam: float
    t: float
    solved: Solved
    allowed: float  # The excess that tol allows, plus what rounding can have cost.
    certified: bool
    needs_rounding: bool
    mismatch: float
    leftover: float  # The share of the stated excess that remains, beyond a good solver's error.


class Search:
    """The trials of one answer in one family of problems."""

    def __init__(self, family: Family, tol: float, stated_excess: float) -> None:
        self.family, self._tol, self._stated_excess = family, tol, stated_excess
        self._trials: dict[tuple[float, float], Trial | None] = {}
        # A linear bound on the excess that can still pass: no scale is above |J| + J₀.
        self._passable = tol * np.abs(family.here) + family.cost_of_rounding
        self._passable[0] += tol * family.baseline

    @cached_property
    def columns(self) -> Moments:
        return columns_of(self.family.slip.problem)

    def at(self, lam: float, t: float) -> Trial | None:
        """Try one point; None if the cuts rule it out, or its problem has no solution."""
        family, point = self.family, np.array([1, lam, t])
        if (lam, t) in self._trials or ((family.cuts - self._passable) @ point > 0).any():
            return self._trials.get((lam, t))
        solved = family.solve(lam, t, max(min(self._tol / 100, 1e-10), 1e-14))
        if solved is None:
            return self._trials.setdefault((lam, t), None)
        excess, rounding = solved.excess, float(family.cost_of_rounding @ point)
        rule = enclosure(solved.problem, family.claim.theta, self._tol, solved.theta).yardstick
        allowed = rule.allowance(self._tol)
        # Passing here by a hair, where the stated problem fails by a hair, explains nothing.
        ratio = max(excess - rounding, 0.0) / self._stated_excess
        certified = excess <= allowed + rounding and ratio <= 0.1
        vouching = ratio if family.is_kinked else None
        mismatch = family.claim.mismatch(solved.theta, self.columns, vouching)
        leftover = max(excess - rounding - allowed / 100, 0.0) / self._stated_excess
        judged = allowed + rounding, certified, excess > allowed, mismatch, leftover
        return self._trials.setdefault((lam, t), Trial(lam, t, solved, *judged))

    def fit(self, lam: float | None, t: float | None) -> Trial | None:
        """Return the best trial with the parameters that are None left free."""
        if lam is not None and t is not None:
            return self.at(lam, t)
        family, dial = self.family, self.family.slip.dial
        risk, penalty, pull = np.abs(family.here)
        # An optimum is no worse than the zero model, which limits the weight of a penalty.
        most = 4 * (risk + family.baseline + (pull * dial.stated if dial else 0))
        lams = (1e-16 * most / penalty, most / penalty) if lam is None else (lam, lam)
        ts = (t, t) if t is not None or not dial else dial.limits or (0, most / pull)
        box = np.array([[1, lams[i], ts[j]] for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))], float)
        free = np.array([False, lam is None, t is None])
        best: Trial | None = None
        point, stalls = None, 0
        for _ in range(_STEPS if np.isfinite(box).all() else 0):
            # Look only where the answer can still pass, and can do better than so far.
            cuts = family.cuts - self._passable
            if best is not None:
                cuts = np.vstack([cuts, family.cuts - [best.solved.excess, 0, 0]])
            region = _clip(box, cuts)
            if not len(region) or stalls >= _PATIENCE:
                break
            middle = np.where(free, region.mean(axis=0), box[0])
            point = family.balance(middle if point is None else point, free)
            if (cuts @ point > 0).any() or (point < box[0]).any() or (point > box[2]).any():
                point = middle
            # A descent is too inexact, and can be too slow, to be repeated for so small a change.
            if (
                best
                and not family.is_convex
                and np.allclose(point[1:], (best.lam, best.t), 1e-4, 0)
            ):
                break
            trial, stalls = self.at(float(point[1]), float(point[2])), stalls + 1
            if trial is None:
                continue
            nearer = best is None or trial.mismatch < 0.8 * best.mismatch
            if nearer or (best and trial.solved.excess < 0.8 * best.solved.excess):
                stalls = 0
            best = min(trial, best or trial, key=_merit)
            # Under a penalty too slight to see, many models are optimal, and solves are slow.
            unseen = best.lam * penalty <= _UNSEEN * best.allowed and best.mismatch > _UNLIKE
            if best.certified and (best.mismatch <= EXACT or unseen):
                break
        return best


def _merit(trial: Trial) -> tuple[bool, float]:
    return not trial.certified, trial.mismatch if trial.certified else trial.solved.excess


def _clip(polygon: Array, cuts: Array) -> Array:
    """Return the corners of the part of a convex polygon where no cut is positive."""
    for cut in cuts:
        values = polygon @ cut
        if (values <= 0).all():
            continue
        corners = []
        for i in range(len(polygon)):
            before, now = values[i - 1], values[i]
            if before * now < 0:
                corners.append((polygon[i - 1] * now - polygon[i] * before) / (now - before))
            if now <= 0:
                corners.append(polygon[i])
        polygon = np.reshape(corners, (-1, 3))
    return polygon
