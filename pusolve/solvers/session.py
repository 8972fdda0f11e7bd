"""One solver at work on one problem, for one λ or for many: from the request to a ``Solution``."""

import math
import time
from collections.abc import Callable
from typing import Any

from pusolve.certificate import Certificate, Iterate
from pusolve.certificate.rays import Settled
from pusolve.errors import InputError
from pusolve.form import Form
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.problems.answers import split_answer
from pusolve.rows import Meter, OutOfTimeError
from pusolve.solvers.external import Solver
from pusolve.solvers.layout import read_iterate
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.plan import choose
from pusolve.solvers.natively import Natively
from pusolve.solvers.no_solution import NoMinimumError, find_escape
from pusolve.solvers.outside import Outside
from pusolve.solvers.protocol import Method, Run
from pusolve.solvers.publish import answer_fields, proof_fields
from pusolve.solvers.solution import Solution
from pusolve.solvers.table import convex_form, reason_to_decline, solver_name

_OUTSIDE_COPIES = 16  # Of the coefficients. An outside solver also works on the empty columns.


class Session:
    """Holds the lowered problem, so that a path pays once for whatever does not depend on λ.

    ``solver`` is None for ``auto``.
    """

    def __init__(
        self,
        problem: Problem,
        solver: Method | Solver | None,
        tol: float,
        report: Callable[[str], None] | None,
    ) -> None:
        self._clock, self.meter = time.perf_counter(), Meter()
        self.tol, self.report, self._first = tol, report, ""
        native = solver is None or isinstance(solver, Method)
        if reason := too_large(8 * problem.n_features * (1 if native else _OUTSIDE_COPIES)):
            raise InputError(
                f"The answer has {problem.n_features:,} coefficients, and {reason}. Drop the "
                "columns that are empty, or hash them into fewer."
            )
        self.lowering = problem.lowered(self.meter, compact=native)
        if solver is not None:
            _require_acceptance(solver, problem, convex_form(self.lowering.form(problem.lam)))
        self._worker = (
            Natively(self.lowering, solver)
            if solver is None or isinstance(solver, Method)
            else Outside(self.lowering, solver)
        )

    def read_start(self, problem: Problem, start: Any) -> Iterate | None:
        """Take a solution, an answer, a pair (coef, intercept) or coefficients alone."""
        if start is None:
            return None
        try:
            return read_iterate(self.lowering, problem, *split_answer(start), start)
        except InputError as error:
            raise InputError(f"start does not fit this problem: {error}") from None

    def admits(self, coefs: Array) -> Any:
        """Return which of some answers to the lowered problem are answers to the user's."""
        return True

    def take_passes(self) -> int:
        """Return the passes since the last solution, and start the next one's count and clock."""
        passes, self.meter.passes, self._clock = self.meter.passes, 0, time.perf_counter()
        return passes

    def solve(
        self, problem: Problem, start: Iterate | None, deadline: float
    ) -> tuple[Solution, Iterate | None]:
        """Solve at the problem's λ. Also return what the next solve can start from."""
        run, began = Run(self.tol, self.meter, self.report), time.perf_counter()
        record, self.meter.deadline = run.record, deadline
        outcome: Certificate | NoMinimumError
        try:
            outcome = self._worker.solve(problem, start, run)
        except NoMinimumError as proof:
            outcome = proof
        seconds, iterate = time.perf_counter() - began - record.judging, None
        ray = self._escape(problem, outcome, run) if isinstance(outcome, Certificate) else None
        passes, self.meter.deadline = self.meter.passes, math.inf
        if isinstance(outcome, Certificate):
            fields = answer_fields(self.lowering, problem, outcome, self.tol, ray)
            record.notes += filter(None, [outcome.trouble] * (fields["status"] == "inaccurate"))
            solver, claimed = outcome.solver, outcome.iterate.claimed
            iterate = None if fields["status"] == "failed" else outcome.iterate
        else:
            fields = proof_fields(self.lowering, problem, outcome)
            solver, claimed = "", outcome.status
        self._first = record.solver or self._first  # A ray that serves again needs no solver.
        solution = Solution(
            **fields,
            claimed=record.claimed or claimed,
            solver=solver or self._first,
            notes=tuple(dict.fromkeys(record.notes)),
            tol=self.tol,
            seconds=time.perf_counter() - self._clock,
            passes=passes,
            feature_names=problem.feature_names,
            solver_seconds=seconds if record.seconds is None else record.seconds,
            iterations=record.iterations,
        )
        self.take_passes()
        return solution, iterate

    def _escape(self, problem: Problem, found: Certificate, run: Run) -> Settled | None:
        """Return the proof that the infimum, which this answer is near, is not attained."""
        forms = self.lowering.forms(problem.lam)
        if found.proves(self.tol) and len(forms) == 1 and forms[0].is_convex:
            try:
                return find_escape(forms[0], found.iterate, run)
            except OutOfTimeError:
                pass
        return None


def _require_acceptance(solver: Method | Solver, problem: Problem, form: Form) -> None:
    if reason := reason_to_decline(solver, problem, form):
        plan = choose(form)[0]
        way_out = f"Use solver='auto', which takes it with {plan[0].name!r}." if plan else ""
        raise InputError(
            f"Solver {solver_name(solver)!r} declines this problem: {reason}. {way_out}"
        )
