"""One slip under every λ and every setting t of its dial, as one answer sees it.

The objective is linear in the point p = (1, λ, t). Any other feasible model θ′ therefore gives a
linear cut,

    excess of θ under p  ≥  J(θ; p) − J(θ′; p),

and a few cuts from models close to θ are the optimality conditions, in a form that needs no
derivative and so holds at a kink too. They rule most candidates out before anything is solved.
Where θ is optimal, the objective rises alike towards θ′ and towards its mirror image 2θ − θ′. That
equation gives the next p to try, and the solution there gives the next θ′.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.problems import Bounds, MeanLoss, Problem, Term
from pusolve.reference.diagnose.claim import Claim
from pusolve.reference.diagnose.slips import Slip
from pusolve.reference.diagnose.terms import differences, values
from pusolve.reference.judge import breach
from pusolve.reference.tight import solve_quietly
from pusolve.solvers import Solution
from pusolve.solvers.local import descend_from

_PROBE = 3e-3  # A cut is sharpest at a relative step of about √tol.
_FEW_STEPS = 3  # A descent from an answer to this very problem settles within these.
_FAR = 1e3  # How many of the answer's lengths a ray is followed for.


class Solved(NamedTuple):
    """A member of a family, its solution, and about how far the answer lies above that."""

    problem: Problem
    theta: Array
    excess: float
    solution: Solution | None  # None for a local optimum.


class Family:
    """The cuts that are known so far. ``here`` is the answer's (risk, penalty, pull)."""

    def __init__(self, slip: Slip, claim: Claim) -> None:
        self.slip, self.claim = slip, claim.in_units(slip.units)
        problem, theta, dial = slip.problem, self.claim.theta, slip.dial
        statement, lowering = problem.statement, problem.lowered()
        self.baseline, self.is_convex = lowering.baseline, statement.is_convex
        self.is_kinked = any(a.loss.has_kinks for a in statement.atoms(MeanLoss))
        self._risks = (dial.risk,) if dial else statement.risks
        self._rest = (dial.penalty, dial.pull) if dial else (statement.penalty, Term())
        self._latest: Solution | None = None
        self.cuts, self._rises, self._bends = np.empty((3, 0, 3))
        towards = self.claim.stated - theta
        towards[-1] *= problem.fit_intercept
        steps = [_PROBE * theta, 10 * _PROBE * theta, _PROBE * towards, 30 * _PROBE * towards]
        if problem.fit_intercept:
            level = np.append(np.zeros(problem.n_features), lowering.scale)
            steps += [_PROBE * level, 30 * _PROBE * level]
        self.probe(np.array(steps))

    def admits_answer(self, leeway: float) -> bool:
        """Whether the answer meets the constraints, up to rounding and this share of its size."""
        w = self.claim.theta[:-1]
        return not breach(self.slip.problem, w, self.claim.rounding[:-1] + leeway * np.abs(w).max())

    def probe(self, steps: Array) -> Array:
        """Add the cuts at θ ± each step, and return those at θ + each step."""
        theta, problem = self.claim.theta, self.slip.problem
        thetas = np.vstack([theta, theta + steps, theta - steps])
        risk = np.max([values(each, thetas, theta) for each in self._risks], axis=0)
        parts = np.column_stack([risk, *(values(each, thetas, theta) for each in self._rest)])
        self.here, drops = parts[0], parts[0] - parts[1:]
        usable = np.isfinite(drops).all(axis=1)
        if problem.constraints:  # A model counts if it is as feasible as the answer.
            slack = problem.violation(theta[:-1]) * 1.001 + 1e-9 * np.abs(theta).max()
            usable &= [
                ok and problem.violation(w) <= slack
                for ok, w in zip(usable, thetas[1:, :-1], strict=True)
            ]
        (ahead, behind), both = np.split(drops, 2), np.logical_and(*np.split(usable, 2))
        self.cuts = np.vstack([self.cuts, drops[usable]])
        self._rises = np.vstack([self._rises, (behind - ahead)[both]])
        self._bends = np.vstack([self._bends, -(ahead + behind)[both]])
        return ahead

    @cached_property
    def cost_of_rounding(self) -> Array:
        """Bound what rounding an optimum to θ can have added to (risk, penalty, pull).

        At an optimum the first order cancels, and second differences bound what is left. It does
        not cancel along a constraint's normal, or where two risks tie.
        """
        theta, rounding = self.claim.theta, self.claim.rounding
        if (rounding <= 1e-14 * np.abs(theta)).all():
            return np.zeros(3)
        terms = sum(self._risks, Term()), *self._rest
        second, first = np.array([differences(each, theta, rounding) for each in terms]).T
        risks = [values(each, theta[None]) for each in self._risks] if self._risks[1:] else []
        tied = risks and np.ptp(risks) <= first[0] / 4
        limits = self.slip.problem.constraints
        sloped = tied or any(c.matrix is not None or not isinstance(c, Bounds) for c in limits)
        return np.nan_to_num(second + first / 4 * bool(sloped))

    def solve(self, lam: float, t: float, tol: float) -> Solved | None:
        """Solve one member, and add its cuts. None if it has no solution."""
        theta, solution = self.claim.theta, None
        try:
            problem = self.slip.pose(lam, t)
            if not self.is_convex:
                steps = _FEW_STEPS if self.slip.kind else None
                coef, intercept, gap = descend_from(problem, theta[:-1], theta[-1], tol, steps)
            else:
                solution = solve_quietly(problem, tol=tol, start=self._latest)
                coef, intercept, gap = solution.coef, solution.intercept, solution.gap
        except InputError:  # As for λ = 0, where a problem needs a penalty.
            return None
        if solution and solution.status == "unattained":
            return None
        if solution and solution.ray:
            ray = np.append(*solution.ray)
            self.probe(ray[None] * _FAR * np.linalg.norm(theta) / np.linalg.norm(ray))
            return None
        solved = np.append(coef, intercept)
        if not np.abs(solved).max() < 1e150:
            return None
        self._latest, drop = solution, self.probe((solved - theta)[None])[0] @ [1, lam, t]
        if not self.is_convex:  # The cut is that of the convex function above the objective.
            drop = problem.objective(theta[:-1], theta[-1]) - problem.objective(coef, intercept)
        return Solved(problem, solved, float(max(drop, 0.0) + gap), solution)

    def balance(self, point: Array, free: NDArray[np.bool_]) -> Array:
        """Solve the mirror equations by least squares, trusting the shortest steps most."""
        noise = 1e-14 * (np.abs(self.here) @ point) + 1e-300
        rows = self._rises / np.maximum(self._bends @ point, noise)[:, None]
        moved = point.copy()
        if len(rows) and np.isfinite(rows @ point).all():
            moved[free] *= 1 + np.linalg.lstsq(rows[:, free] * point[free], -(rows @ point))[0]
        return moved
