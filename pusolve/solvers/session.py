"""One solver at work on one problem, for one λ or for many: from the request to a ``Solution``."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.certificate import Certificate, Iterate, Multipliers, certify
from pusolve.errors import InputError
from pusolve.form import NormalForm
from pusolve.problems import Problem, PUProblem
from pusolve.problems.answers import split_answer
from pusolve.problems.base import MarginProblem
from pusolve.rows import Meter
from pusolve.solvers.convex import Outcome, solve_form, untimed
from pusolve.solvers.external import Answer, Solver
from pusolve.solvers.native.run import NEEDS_MEMORY, Method, Run
from pusolve.solvers.nonnegative import solve_nonnegative
from pusolve.solvers.ramp import solve_ramp
from pusolve.solvers.solution import Solution, Status
from pusolve.solvers.table import choose


def is_ramp(problem: Problem) -> bool:
    return getattr(problem, "loss", None) == "ramp"


def is_nonnegative(problem: Problem) -> bool:
    return getattr(problem, "nonnegative", False)


def solver_name(solver: Method | Solver) -> str:
    return str(getattr(solver, "name", type(solver).__name__))


def reason_to_decline(solver: Method | Solver, problem: Problem, form: NormalForm) -> str | None:
    """Return why a solver cannot take the problem, or None if it can."""
    if isinstance(solver, Method):
        return solver.declines(form)
    if hasattr(solver, "declines"):
        return solver.declines(problem)
    return None if form.rows.in_memory else NEEDS_MEMORY


class Session:
    """Holds the normal form, so that a path pays once for whatever does not depend on λ."""

    def __init__(
        self,
        problem: Problem,
        solver: Method | Solver | None,
        tol: float,
        report: Callable[[str], None] | None,
    ) -> None:
        self._clock = time.perf_counter()
        self.meter, self.solver, self.tol, self.report = Meter(), solver, tol, report
        self.form = problem._normal_form(self.meter)
        plan, why = choose(self.form)
        self.plan = [method for method in plan if not method.declines(self.form)]
        self.notes = [f"auto chose {self.plan[0].name}: {why}."] if self.plan and not solver else []
        refused = solver or (None if self.plan else plan[0])
        if refused and (reason := reason_to_decline(refused, problem, self.form)):
            way_out = (
                f"Use solver='auto', which takes it with {self.plan[0].name!r}."
                if self.plan
                else "Use fewer features, or load the data into memory."
            )
            name = solver_name(refused)
            raise InputError(f"Solver {name!r} declines this problem: {reason}. {way_out}")

    def read_start(self, problem: Problem, start: Any) -> Iterate | None:
        """Take a solution, an answer, a pair (coef, intercept) or coefficients alone."""
        if start is None:
            return None
        try:
            model = problem._check_model(*split_answer(start))
        except InputError as error:
            raise InputError(f"start does not fit this problem: {error}") from None
        return Iterate(self.form.pack(*model), self._hint(problem, getattr(start, "dual", None)))

    def _hint(self, problem: Problem, dual: Any) -> Multipliers | None:
        """Keep a dual if it is usable. It can only speed things up, so its absence is harmless."""
        if not isinstance(dual, np.ndarray | list | tuple) or is_nonnegative(problem):
            return None
        values = np.asarray(dual, dtype=np.float64) / self.form.dual_unit
        usable = values.shape == (self.form.rows.n_rows,) and np.isfinite(values).all()
        return Multipliers(values) if usable else None

    def _as_answer(self, start: Iterate) -> Answer:
        hint = start.hint
        full = isinstance(hint, Multipliers) and hint.ids is None
        dual = hint.values * self.form.dual_unit if full else None  # type: ignore[union-attr]
        return Answer(*self.form.unpack(start.theta), dual=dual)

    def solve(
        self, problem: Problem, start: Iterate | None, deadline: float
    ) -> tuple[Solution, Iterate | None]:
        """Solve at the problem's λ. Also return what the next solve can start from."""
        self.form = self.form.with_lam(problem._PENALTY * problem.lam)
        self.meter.deadline = deadline
        run = Run(self.tol, self.meter, self.report, list(self.notes))
        if self.solver is None or isinstance(self.solver, Method):
            methods = [self.solver] if self.solver else self.plan
            outcome = self._native(problem, methods, start, run)
        else:
            outcome = self._external(problem, self.solver, start, run)
        self.meter.deadline = math.inf
        solution = self._publish(problem, outcome, run)
        self._clock, self.meter.passes = time.perf_counter(), 0
        return solution, None if solution.status == "failed" else outcome.iterate

    def _native(
        self, problem: Problem, methods: list[Method], start: Iterate | None, run: Run
    ) -> Outcome:
        def convex(form: NormalForm, start: Iterate | None, run: Run) -> Outcome:
            return solve_form(form, methods, start, run)

        if isinstance(problem, PUProblem) and problem.nonnegative:
            positive = problem._positive_form(self.form)
            return solve_nonnegative(self.form, positive, convex, start, run)
        if isinstance(problem, MarginProblem) and is_ramp(problem):
            return solve_ramp(problem, self.form, convex, start, run)
        return convex(self.form, start, run)

    def _external(
        self, problem: Problem, solver: Solver, start: Iterate | None, run: Run
    ) -> Outcome:
        form, name = self.form, solver_name(solver)
        left = self.meter.deadline - time.perf_counter()
        answer = solver.solve(
            problem,
            tol=self.tol,
            time_limit=None if left == math.inf else max(left, 1e-3),
            start=self._as_answer(start) if start else None,
        )
        if not isinstance(answer, Answer):
            raise InputError(
                f"The solve() method of {name!r} returned {type(answer).__name__}. It must return "
                "pusolve.Answer(coef, intercept)."
            )
        if answer.note:
            run.notes.append(answer.note)
        try:
            if answer.coef is None:
                raise InputError("it gave no coefficients.")
            theta = form.pack(*problem._check_model(answer.coef, answer.intercept))
        except InputError as error:
            run.notes.append(f"{name} failed: {error}")
            nothing = np.full(form.n_features + 1, np.nan)
            failure = Certificate(nothing, math.inf, math.inf, lambda: None)
            return Outcome(failure, Iterate(nothing), name, answer.claimed)
        iterate = Iterate(theta, self._hint(problem, answer.dual))
        with untimed(self.meter):
            if is_ramp(problem) or is_nonnegative(problem):
                found = Certificate(theta, problem._objective(form, theta), math.inf, lambda: None)
            else:
                found = certify(form, iterate, self.tol)
        if not found.proves(form, self.tol) and self.plan and not is_ramp(problem):
            # Any feasible dual is a proof. A right answer must not fail for want of multipliers.
            bound = self._native(problem, self.plan, None, Run(self.tol / 100, self.meter))
            tighter = found.bounded_by(bound.certificate)
            if tighter is not found:
                run.notes.append(f"The lower bound comes from the dual that {bound.solver} found.")
            found = tighter
        return Outcome(found, iterate, name, answer.claimed)

    def _publish(self, problem: Problem, outcome: Outcome, run: Run) -> Solution:
        form, found = self.form, outcome.certificate
        status: Status = "optimal" if found.proves(form, self.tol) else "inaccurate"
        if not math.isfinite(found.objective):
            status = "failed"
        elif is_ramp(problem):
            # The procedure proves nothing globally, beyond that the ramp is never negative.
            status = "local" if status == "optimal" else status
            found = replace(found, gap=found.objective - form.constant)
        passes = self.meter.passes
        coef, intercept = form.unpack(found.theta)
        return Solution(
            coef=coef,
            intercept=intercept,
            objective=found.objective,
            lower_bound=found.lower_bound if math.isfinite(found.gap) else -math.inf,
            gap=found.gap,
            dual=found.dual(),
            status=status,
            claimed=outcome.claimed,
            solver=outcome.solver,
            notes=tuple(dict.fromkeys(run.notes)),
            tol=self.tol,
            seconds=time.perf_counter() - self._clock,
            passes=passes,
            feature_names=problem.feature_names,
        )
