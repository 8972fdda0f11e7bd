"""Find the λ and prior under which an answer is optimal, or show that there are none.

The objective is linear in p = (λ, prior). Any other model θ′ therefore gives a linear cut,

    excess of θ under p  ≥  J(θ; p) − J(θ′; p),

and a few cuts from models close to θ are the optimality conditions, in a form that needs no
derivative and so holds at a kink too. They rule most candidates out before anything is solved.
Where θ is optimal, the objective rises alike towards θ′ and towards its mirror image 2θ − θ′. That
equation gives the next p to try, and the solution there gives the next θ′.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.reference.claim import Claim
from pusolve.reference.family import Family, columns_of
from pusolve.reference.tables import Moments
from pusolve.solvers import Solution

EXACT = 1e-6  # A mismatch that our own solutions' error could cause.
_PROBE = 3e-3  # A cut is sharpest at a relative step of about √tol.
_PRIORS = (1e-6, 1 - 1e-6)
_STEPS, _PATIENCE = 30, 4


@dataclass(frozen=True)
class Trial:
    """How well the answer does under one λ and prior."""

    lam: float
    prior: float
    excess: float
    certified: bool  # Whether the excess is within tol, plus what rounding can have cost.
    needs_rounding: bool
    mismatch: float
    leftover: float  # The share of the stated excess that remains, beyond a good solver's error.


class Search:
    """Everything learnt so far about one answer in one family of problems."""

    def __init__(
        self, problem: Problem, family: Family, claim: Claim, tol: float, stated_excess: float
    ) -> None:
        self._problem, self._family, self._claim = problem, family, claim
        self._tol, self._stated_excess = tol, stated_excess
        self._risk, theta = family.risks[-1], claim.theta
        self.is_kinked = self._risk.is_kinked
        self._trials: dict[tuple[float, float], Trial] = {}
        self._latest: Solution | None = None
        self._rounding = self._risk.cost_of_rounding(theta, claim.rounding)
        self._rounded_penalty = problem._PENALTY / 2 * (claim.rounding[:-1] @ claim.rounding[:-1])
        self._here = family.parts([theta])[0]
        # A linear bound on the excess that can still pass.
        self._passable = tol * np.abs(self._here) + [
            tol * self._risk.baseline + self._rounding,
            self._rounded_penalty,
            0,
        ]
        self._cuts, self._rises, self._bends = np.empty((3, 0, 3))
        towards = claim.stated - theta
        if not problem.fit_intercept:
            towards[-1] = 0
        steps = [_PROBE * theta, 10 * _PROBE * theta, _PROBE * towards, 30 * _PROBE * towards]
        if problem.fit_intercept:
            level = np.append(np.zeros(problem.n_features), np.sqrt(self._risk.baseline))
            steps += [_PROBE * level, 30 * _PROBE * level]
        self._probe(steps)

    @cached_property
    def columns(self) -> Moments:
        return columns_of(self._problem)

    def _probe(self, steps: list[Array]) -> None:
        theta = self._claim.theta
        parts = self._family.parts([theta + side * step for side in (1, -1) for step in steps])
        ahead, behind = np.split(parts, 2)
        usable = np.isfinite(ahead + behind + self._here).all(axis=1)
        ahead, behind = ahead[usable], behind[usable]
        self._cuts = np.vstack([self._cuts, self._here - ahead, self._here - behind])
        self._rises = np.vstack([self._rises, ahead - behind])
        self._bends = np.vstack([self._bends, ahead + behind - 2 * self._here])

    def at(self, lam: float, prior: float) -> Trial | None:
        """Try one point; None if the cuts rule it out."""
        point = np.array([1, lam, prior])
        if (lam, prior) in self._trials:
            return self._trials[lam, prior]
        if not np.isfinite(self._here).all() or ((self._cuts - self._passable) @ point > 0).any():
            return None
        solution = self._family.solve(point, self._tol, self._latest)
        if solution.status == "failed":
            return None
        self._latest, solved = solution, np.append(solution.coef, solution.intercept)
        self._probe([solved - self._claim.theta])
        objective = float(self._here @ point)
        excess = float(max(objective - solution.objective, 0.0) + solution.gap)
        allowed = self._tol * max(abs(objective), self._risk.baseline)
        rounding = float(self._rounding + lam * self._rounded_penalty)
        # Passing here by a hair, where the stated problem fails by a hair, explains nothing.
        ratio = max(excess - rounding, 0.0) / self._stated_excess
        certified = excess <= allowed + rounding and ratio <= 0.1
        mismatch = self._claim.mismatch(solved, self.columns, ratio if self.is_kinked else None)
        leftover = max(excess - rounding - allowed / 100, 0.0) / self._stated_excess
        trial = Trial(lam, prior, excess, certified, excess > allowed, mismatch, leftover)
        return self._trials.setdefault((lam, prior), trial)

    def fit(self, lam: float | None, prior: float | None) -> Trial | None:
        """Return the best trial with the parameters that are None left free."""
        if lam is not None and prior is not None:
            return self.at(lam, prior)
        risk, penalty, pull = np.abs(self._here)
        if not 0 < penalty < np.inf:
            return None
        # An optimum is no worse than the zero model, which limits λ.
        top = 4 * (risk + pull + self._risk.baseline) / penalty
        lams = (1e-16 * top, top) if lam is None else (lam, lam)
        priors = _PRIORS if prior is None else (prior, prior)
        box = np.array(
            [[1, lams[i], priors[j]] for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))], dtype=float
        )
        free = np.array([False, lam is None, prior is None])
        best: Trial | None = None
        point, stalls = None, 0
        for _ in range(_STEPS):
            # Look only where the answer can still pass, and can do better than so far.
            cuts = self._cuts - self._passable
            if best is not None:
                cuts = np.vstack([cuts, self._cuts - [best.excess, 0, 0]])
            region = _clip(box, cuts)
            if not len(region):
                break
            middle = np.where(free, region.mean(axis=0), box[0])
            point = self._balance(middle if point is None else point, free)
            if (cuts @ point > 0).any() or (point < box[0]).any() or (point > box[2]).any():
                point = middle
            trial = self.at(float(point[1]), float(point[2]))
            if trial is None:
                break
            gained = best is None or (
                trial.mismatch < 0.8 * best.mismatch or trial.excess < 0.8 * best.excess
            )
            stalls = 0 if gained else stalls + 1
            best = min(trial, best or trial, key=_merit)
            if stalls >= _PATIENCE or (best.certified and best.mismatch <= EXACT):
                break
        return best

    def _balance(self, point: Array, free: NDArray[np.bool_]) -> Array:
        """Solve the mirror equations by least squares, trusting the shortest steps most."""
        noise = 1e-14 * (np.abs(self._here) @ point) + 1e-300
        rows = self._rises / np.maximum(self._bends @ point, noise)[:, None]
        scaled = rows[:, free] * point[free]
        if not np.isfinite(rows @ point).all():
            return point
        change = np.linalg.lstsq(scaled, -(rows @ point), rcond=None)[0]
        moved = point.copy()
        moved[free] *= 1 + change
        return moved


def _merit(trial: Trial) -> tuple[bool, float]:
    return not trial.certified, trial.mismatch if trial.certified else trial.excess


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
