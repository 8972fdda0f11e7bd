"""Ask a backend or a user's solver, and certify what it answers, outside its time limit."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pusolve.certificate import Certificate, Iterate
from pusolve.errors import InputError
from pusolve.form import Form
from pusolve.linalg import threads
from pusolve.problems import Problem
from pusolve.problems.lowering import Lowering
from pusolve.solvers.convex import judge
from pusolve.solvers.external import Answer, Solver
from pusolve.solvers.largest import evaluate, largest, solve_largest
from pusolve.solvers.layout import read_iterate
from pusolve.solvers.local import majorant
from pusolve.solvers.native.plan import choose
from pusolve.solvers.natively import solve_convex
from pusolve.solvers.no_solution import inquest, require_consistent_bounds
from pusolve.solvers.protocol import Run
from pusolve.solvers.table import convex_form, solver_name

_BORROWED = 100  # A bound for an outside answer is this many times tighter than the tolerance,
_TIGHTEST = 1e-13  # down to this.
_LEAST_SECONDS = 1e-3
_GRACE, _LEAST_GRACE = 10, 30.0  # That bound may take so many time limits, or so many seconds.


@dataclass
class Outside:
    """An outside solver at work on one problem. ``last`` is its answer at the λ before."""

    lowering: Lowering
    solver: Solver
    last: Answer | None = None
    bound: tuple[Problem, Certificate] | None = None  # It serves every answer to that problem.

    def solve(self, problem: Problem, start: Iterate | None, run: Run) -> Certificate:
        """Return the solver's answer with its proof, or raise ``NoMinimumError``."""
        deadline, run.meter.deadline = run.meter.deadline, math.inf
        grace = max(_GRACE * (deadline - time.perf_counter()), _LEAST_GRACE)
        answer = self.last = self._ask(problem, start, deadline, run)
        with threads.claimed():
            return self._judge(problem, answer, run, grace)

    def _ask(self, problem: Problem, start: Iterate | None, deadline: float, run: Run) -> Answer:
        given, record = None, run.record
        if start:
            last = self.last or start.state
            dual, multipliers = (getattr(last, name, None) for name in ("dual", "multipliers"))
            model = self.lowering.coordinates.unpack(start.theta)
            given = Answer(*model, dual=dual, multipliers=multipliers)
        began, record.solver = time.perf_counter(), solver_name(self.solver)
        limit = None if deadline == math.inf else max(deadline - began, _LEAST_SECONDS)
        answer = self.solver.solve(problem, tol=run.tol, time_limit=limit, start=given)
        seconds = time.perf_counter() - began
        if not isinstance(answer, Answer):
            raise InputError(
                f"The solve() method of {record.solver!r} returned {type(answer).__name__}. It "
                "must return pusolve.Answer(coef, intercept)."
            )
        record.seconds = seconds if answer.seconds is None else answer.seconds
        record.claimed, record.iterations = answer.claimed, answer.iterations
        record.notes += filter(None, [answer.note])
        return answer

    def _judge(self, problem: Problem, answer: Answer, run: Run, grace: float) -> Certificate:
        forms = self.lowering.forms(problem.lam)
        form, has_dual = forms[-1], len(forms) == 1 and forms[0].is_convex
        aside = Run(max(run.tol / _BORROWED, min(run.tol, _TIGHTEST)), run.meter)
        try:
            if answer.coef is None:
                raise InputError("it gave no coefficients.")
            iterate = read_iterate(self.lowering, problem, answer.coef, answer.intercept, answer)
        except InputError as error:
            run.record.notes.append(f"{run.record.solver} failed: {error}")
            if has_dual and (problem.constraints or not form.penalty.is_strong):
                inquest(form, None, aside)
            return Certificate(Iterate(np.full(len(form.spread), np.nan)), math.inf)
        require_consistent_bounds(form)
        bounded = self.bound is not None and self.bound[0] is problem
        own = None
        if has_dual and not (bounded and answer.dual is None):
            own = judge(form, iterate, run)
            if own.proves(run.tol):
                return own
        found = largest(evaluate(forms, iterate.theta, run))
        found = found.bounded_by(own) if own else found
        if found.objective == math.inf or not choose(convex_form(form))[0]:
            return found
        # Any feasible dual is a proof. A right answer must not fail for want of multipliers.
        run.meter.deadline = time.perf_counter() + grace
        bound = self._native_bound(problem, forms, found, aside)
        tighter = found.bounded_by(bound)
        if tighter is not found:
            note = f"The lower bound comes from the dual that {bound.solver} found."
            run.record.notes.append(note)
        return tighter

    def _native_bound(
        self, problem: Problem, forms: Sequence[Form], found: Certificate, run: Run
    ) -> Certificate:
        if not forms[0].is_convex:
            majorants = [majorant(form, found.theta) for form in forms]
            return replace(solve_largest(majorants, None, run, solve_convex), duals=lambda: None)
        if self.bound is None or self.bound[0] is not problem:
            self.bound = problem, solve_largest(forms, None, run, solve_convex)
        return self.bound[1]
