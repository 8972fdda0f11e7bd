"""Run solvers on one problem, and judge their answers and claims by what any of them proved."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.problems import Problem
from pusolve.reference.compare.comparison import Comparison, Row
from pusolve.reference.compare.entrants import is_auto
from pusolve.reference.judge import Enclosure, bracket, enclosure, is_feasible, theta_of
from pusolve.reference.tight import NO_OPTIMUM, Candidate, solve_quietly, solve_tightly
from pusolve.solvers import Answer, Solution, solve
from pusolve.solvers.far_bounds import open_session
from pusolve.solvers.protocol import Method
from pusolve.solvers.table import look_up, reason_to_decline

_ROUNDING = 1e-14  # Relative differences of objectives below this say nothing about who is best.

# What each status of cvxpy or OSQP asserts. Any other word claims nothing.
_CLAIMS = {
    "optimal": {"optimal"},
    "solved": {"optimal"},
    "unbounded": {"unbounded"},
    "unattained": {"unattained"},
    "infeasible": {"infeasible"},
    "infeasible_or_unbounded": {"unbounded", "infeasible"},
}
_STOPPED = ("time_limit", "user_limit", "maximum iterations reached")


class Referee:
    """Outside answers are all certified in one session, so that they share one bounding solve."""

    def __init__(self, problem: Problem, tol: float, time_limit: float | None) -> None:
        self.problem, self.tol, self.time_limit = problem, tol, time_limit
        with np.errstate(all="ignore"):
            self._form = problem.lowered().forms(problem.lam)[-1]
        self._handed_in = Candidate("", Answer(None))
        self._proof: Solution | None = None  # That there is no optimum.

    @cached_property
    def _session(self) -> Any:
        return open_session(self.problem, self._handed_in, self.tol, None)

    def _certified(self) -> Solution:
        if self.problem.layout:
            return solve_quietly(self.problem, solver=self._handed_in, tol=self.tol)
        with np.errstate(all="ignore"):
            return self._session.solve(self.problem, None, math.inf)[0]

    def run(self, name: str, entrant: Any) -> Row:
        """Return a solver's row, before it is compared with the others."""
        began, limit = time.perf_counter(), self.time_limit
        try:
            solver = None if is_auto(entrant) else look_up(entrant)
            if solver is not None and (why := reason_to_decline(solver, self.problem)):
                return _declined(name, why)
            if solver is None or isinstance(solver, Method):
                solution = solve(
                    self.problem, entrant, tol=self.tol, time_limit=limit, strict=False
                )
                row = self._row(name, solution)
            else:
                row = self._run_outside(name, solver)
        except NotImplementedError as error:
            return _declined(name, str(error) or "it does not take this problem")
        except Exception as error:  # One broken solver must not cost the others their rows.
            note = f"It raised {type(error).__name__}: {error}"
            row = Row(name, "", "failed", note=note, solver_seconds=time.perf_counter() - began)
        if isinstance(entrant, Candidate):
            return replace(row, solver_seconds=math.nan)
        if limit and row.solver_seconds > limit and row.claimed not in _STOPPED:
            row = _noting(row, f"It used up the time limit of {limit:g} s.")
        return replace(row, seconds=time.perf_counter() - began)

    def _run_outside(self, name: str, solver: Any) -> Row:
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            answer = solver.solve(
                self.problem, tol=self.tol, time_limit=self.time_limit, start=None
            )
        seconds = time.perf_counter() - began
        if not isinstance(answer, Answer):
            raise InputError(f"solve() returned {type(answer).__name__}, and not pusolve.Answer.")
        seconds = seconds if answer.seconds is None else float(answer.seconds)
        count = None if answer.iterations is None else int(answer.iterations)
        row = Row(name, str(answer.claimed), "failed", note=answer.note)
        row = replace(row, solver_seconds=seconds, iterations=count)
        if answer.coef is None:
            return replace(row, note=row.note or "It gave no coefficients.")
        try:
            coef, intercept = self.problem.read_model(answer.coef, answer.intercept)
        except InputError as error:
            return _noting(row, f"Its answer is unusable: {error}")
        if (found := self._proof) is None:
            self._handed_in.answer = replace(answer, seconds=seconds)
            found = self._certified()
        # The session clips an answer into plain bounds. That may forgive a miss no larger than the
        # error which tol allows in any coefficient, but it must not repair a wrong answer.
        spread = self._form.spread[: coef.size].reshape(coef.shape)
        usual = np.maximum(np.abs(coef), self._form.scale / spread)
        repaired = np.any(np.abs(found.coef - coef) > math.sqrt(self.tol) * usual)
        violation = self.problem.violation(coef)
        if found.status in NO_OPTIMUM:
            self._proof = found
        if self._proof or repaired:
            given: dict[str, Any] = {"coef": coef, "intercept": intercept, "violation": violation}
            given["objective"] = self.problem.objective(coef, intercept)
            found = replace(found, **given, status="inaccurate", gap=math.inf, ray=None)
        own: dict[str, Any] = {
            "solver": name,
            "claimed": row.claimed,
            "notes": tuple(filter(None, [row.note])),
        }
        own |= {"solver_seconds": seconds, "iterations": count}
        found = replace(found, **own, seconds=time.perf_counter() - began)
        return replace(self._row(name, found), violation=violation)

    def _row(self, name: str, solution: Solution) -> Row:
        row = Row(name, solution.claimed, solution.status, note=" ".join(solution.notes))
        row = replace(row, solver_seconds=solution.solver_seconds, iterations=solution.iterations)
        if solution.status in NO_OPTIMUM:
            self._proof = solution
            return row
        if solution.status == "failed":
            return replace(row, note=row.note or "Its objective is not finite.")
        answer: dict[str, Any] = {"objective": solution.objective, "violation": solution.violation}
        return replace(row, **answer, solution=solution)

    def _enclosure(self, own: Solution, best: Solution) -> Enclosure:
        return enclosure(self.problem, theta_of(own), self.tol, theta_of(best))

    def _best(self, feasible: Sequence[Solution]) -> Solution | None:
        """Return the lowest answer. Where only rounding separates some, prefer a proven one."""
        if not feasible:
            return None
        lowest = min(feasible, key=lambda each: each.objective)
        found = self._enclosure(lowest, lowest)
        tie = found.yardstick.allowance(_ROUNDING) + 2 * found.blur
        tied = [each for each in feasible if each.objective - lowest.objective <= tie]
        return min(tied, key=lambda each: each.status == "inaccurate", default=lowest)

    def _is_feasible(self, solution: Solution) -> bool:
        return solution.gap < math.inf or is_feasible(self.problem, theta_of(solution))

    def judge(self, rows: Sequence[Row]) -> Comparison:
        """Give every row its final status."""
        solutions = [row.solution for row in rows if row.solution is not None]
        witnesses = list(solutions)
        disputed = any(_CLAIMS.get(row.claimed, set()) - {"optimal"} for row in rows)
        if disputed and not self._proof and all(each.gap == math.inf for each in solutions):
            ours = self._row("", solve_tightly(self.problem, self.tol)).solution
            witnesses += filter(None, [ours])
        if self._proof:
            truth, bound = self._proof.status, self._proof.lower_bound
            judged = [_without_optimum(row, truth) for row in rows]
            return Comparison(tuple(judged), None, _agree(judged), bound, self.tol, truth)
        bound = max((each.lower_bound for each in witnesses), default=-math.inf)
        feasible = [each for each in witnesses if self._is_feasible(each)]
        first = self._best(feasible)
        refuted = {"unbounded"} if bound > -math.inf else set()
        refuted |= {"infeasible"} if feasible else set()
        judged = []
        for row in rows:
            if row.solution is not None:
                row = self._scored(row, row.solution, first, bound)
            if row.claimed in _CLAIMS and _CLAIMS[row.claimed] <= refuted:
                row = _noting(replace(row, false_claim=True), "That claim is proved false.")
            judged.append(row)
        best = next((row for row in judged if first and row.solution is first), None)
        agree = _agree(judged) and all(
            row.excess <= self._enclosure(row.solution, first).yardstick.allowance(self.tol)
            for row in judged
            if row.solution is not None and first is not None and not self._form.is_convex
        )
        return Comparison(tuple(judged), best, agree, bound, self.tol)

    def _scored(self, row: Row, own: Solution, best: Solution | None, bound: float) -> Row:
        """Measure an answer against the best one and the best bound."""
        says_optimal = "optimal" in _CLAIMS.get(row.claimed, ())
        if best is not None:
            distance = np.linalg.norm(own.coef - best.coef) / (np.linalg.norm(best.coef) or 1.0)
            row = replace(row, coef_error=float(distance))
        if best is None or not self._is_feasible(own):
            return _noting(replace(row, false_claim=says_optimal), "It breaks a constraint.")
        convex, floor = self._form.is_convex, bound if self._form.is_convex else best.objective
        excess = max(own.objective - floor, 0.0)
        row = replace(row, excess=min(excess, own.excess) if convex else excess)
        if row.certified:
            return row
        found = self._enclosure(own, best)
        allowance = found.yardstick.allowance(self.tol)
        # Unlike the excess, the enclosure allows for the rounding of the objective.
        above_best, excess = own.objective - best.objective, found.upper - bound
        if convex and allowance < excess < 100 * found.blur:
            tight = solve_tightly(self.problem, self.tol) if best.status != "optimal" else best
            above_best, excess = bracket(self.problem, theta_of(own), tight, self.tol)
            row = replace(row, excess=min(row.excess, excess))
        if convex and excess <= allowance:
            return replace(row, status="optimal")
        beaten = bool(convex and above_best > allowance)
        why = (
            "Its excess is above the tolerance." if convex else "It is not proved a local optimum."
        )
        if row.claimed in _STOPPED:
            why = "It reached its limit on iterations or on time."
        return replace(row, false_claim=says_optimal and beaten, note=row.note or why)


def _declined(name: str, why: str) -> Row:
    return Row(name, "", "declined", note=f"Declined: {str(why).rstrip('.')}.")


def _noting(row: Row, sentence: str) -> Row:
    return replace(row, note=f"{row.note} {sentence}".strip())


def _without_optimum(row: Row, truth: str) -> Row:
    """Judge a row of a problem that is proven to be unbounded or infeasible."""
    if row.status == truth or truth in _CLAIMS.get(row.claimed, ()):
        return replace(row, status=truth, note="")
    return replace(row, false_claim=row.claimed in _CLAIMS)


def _agree(rows: Sequence[Row]) -> bool:
    answered = [row for row in rows if row.certified or row.false_claim or row.solution]
    return bool(answered) and all(row.certified and not row.false_claim for row in answered)
