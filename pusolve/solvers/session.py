"""One solver at work on one problem, for one λ or for many: from the request to a ``Solution``."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from pusolve.certificate import Certificate, Iterate, floor
from pusolve.certificate.rays import prove_ray
from pusolve.errors import InputError
from pusolve.form import Form
from pusolve.linalg import threads
from pusolve.linalg.rounding import above, below
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.problems.answers import split_answer
from pusolve.rows import Meter, OutOfTimeError
from pusolve.solvers import layout
from pusolve.solvers.convex import judge, solve_form
from pusolve.solvers.external import Answer, Solver
from pusolve.solvers.largest import evaluate, largest, solve_largest
from pusolve.solvers.local import majorant, solve_locally
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.plan import NATIVE, choose
from pusolve.solvers.no_solution import NoMinimumError, escapes, inquest
from pusolve.solvers.protocol import Method, Run
from pusolve.solvers.solution import Solution, Status
from pusolve.solvers.table import convex_form, reason_to_decline, solver_name

_BORROWED = 100  # A bound for an outside answer is this many times tighter than the tolerance.


class Session:
    """Holds the lowered problem, so that a path pays once for whatever does not depend on λ."""

    def __init__(
        self,
        problem: Problem,
        solver: Method | Solver | None,
        tol: float,
        report: Callable[[str], None] | None,
    ) -> None:
        self._clock, self.meter = time.perf_counter(), Meter()
        self.solver, self.tol, self.report = solver, tol, report
        self.warnings: list[str] = []
        self._unbounded: NoMinimumError | None = None
        self._answer: Answer | None = None
        self._bound: tuple[Problem, Certificate] | None = None  # It serves every outside answer.
        native = solver is None or isinstance(solver, Method)
        if reason := too_large(8 * problem.n_features * (1 if native else 16)):
            raise InputError(
                f"The answer has {problem.n_features:,} coefficients, and {reason}. Drop the "
                "columns that are empty, or hash them into fewer."
            )
        self.lowering = problem.lowered(self.meter, compact=native)
        form = convex_form(self.lowering.form(problem.lam))
        plan = choose(form)[0]
        if solver is not None and (reason := reason_to_decline(solver, problem, form)):
            way_out = f"Use solver='auto', which takes it with {plan[0].name!r}." if plan else ""
            raise InputError(
                f"Solver {solver_name(solver)!r} declines this problem: {reason}. {way_out}"
            )
        self._first = solver_name(solver or plan[0]) if solver or plan else ""
        if solver is None and not plan:
            reasons = "; ".join(f"{name}: {each.declines(form)}" for name, each in NATIVE.items())
            raise InputError(
                f"Every native solver declines this problem ({reasons}). Use fewer features, or "
                "load the data into memory."
            )

    def read_start(self, problem: Problem, start: Any) -> Iterate | None:
        """Take a solution, an answer, a pair (coef, intercept) or coefficients alone."""
        if start is None:
            return None
        try:
            return self._iterate(problem, *split_answer(start), start)
        except InputError as error:
            raise InputError(f"start does not fit this problem: {error}") from None

    def _iterate(self, problem: Problem, coef: Any, intercept: Any, source: Any) -> Iterate:
        theta = self.lowering.coordinates.pack(*problem.read_model(coef, intercept))
        duals = (getattr(source, name, None) for name in ("dual", "multipliers"))
        hints = layout.read_hints(self.lowering, self.lowering.form(problem.lam), *duals)
        return Iterate(theta, hints, state=source)

    def solve(
        self, problem: Problem, start: Iterate | None, deadline: float
    ) -> tuple[Solution, Iterate | None]:
        """Solve at the problem's λ. Also return what the next solve can start from."""
        forms, run = self.lowering.forms(problem.lam), Run(self.tol, self.meter, self.report)
        began, iterate = time.perf_counter(), None
        self._name, self._claimed, self._seconds = "", "", None
        try:
            if self.solver is None or isinstance(self.solver, Method):
                self.meter.deadline = deadline
                found = self._natively(problem, forms, start, run, self.solver)
            else:
                found = self._judged(problem, forms, self._ask(problem, start, deadline, run), run)
            seconds = time.perf_counter() - began - run.record.judging
            fields, iterate = self._answer_fields(problem, forms, found, run), found.iterate
        except NoMinimumError as proof:
            seconds = time.perf_counter() - began - run.record.judging
            fields = self._proof_fields(problem, proof)
        self.meter.deadline = math.inf
        answer = self._answer
        solution = Solution(
            **fields,
            notes=tuple(dict.fromkeys(run.record.notes)),
            tol=self.tol,
            seconds=time.perf_counter() - self._clock,
            passes=self._passes,
            feature_names=problem.feature_names,
            solver_seconds=seconds if self._seconds is None else self._seconds,
            iterations=answer.iterations if answer else run.record.iterations or None,
        )
        self._clock, self.meter.passes = time.perf_counter(), 0
        return solution, None if solution.status == "failed" else iterate

    def _natively(
        self,
        problem: Problem,
        forms: Sequence[Form],
        start: Iterate | None,
        run: Run,
        method: Method | None = None,
    ) -> Certificate:
        def convex(form: Form, start: Iterate | None, run: Run) -> Certificate:
            methods = [method] if method and not method.declines(form) else choose(form)[0]
            if not self._name:
                self._name = methods[0].name
                if method is None:
                    run.record.notes.append(f"auto chose {self._name}: {choose(form)[1]}.")
            if (form.penalty.lower > form.penalty.upper).any():
                raise NoMinimumError("infeasible", form)
            return solve_form(form, start, run, methods, inquest)

        def starts() -> Iterator[tuple[str, Array]]:
            coordinates = self.lowering.coordinates
            if start:
                yield "the given start", start.theta
            for near in problem.convex_starts():
                form = near.lowered(self.meter, compact=coordinates.columns is not None).form(
                    near.lam
                )
                with suppress(NoMinimumError):
                    model = form.coordinates.unpack(convex(form, None, run).theta)
                    yield "the double-hinge solution", coordinates.pack(*model)
            yield "zero", 0 * forms[0].spread

        if not forms[0].is_convex:
            return solve_locally(forms, starts(), run, convex)
        # On a path, the ray of a larger λ is likely to serve again.
        if (known := self._unbounded) and known.ray is not None:
            with suppress(OutOfTimeError):
                if ray := prove_ray(forms[0], known.ray):
                    raise replace(
                        known, ray=ray.theta, assumptions=known.assumptions | ray.assumptions
                    )
        return solve_largest(forms, start, run, convex)

    def _ask(self, problem: Problem, start: Iterate | None, deadline: float, run: Run) -> Answer:
        """Call an outside solver."""
        solver: Any = self.solver
        given = None
        if start:
            last = self._answer or start.state
            duals = {name: getattr(last, name, None) for name in ("dual", "multipliers")}
            given = Answer(*self.lowering.coordinates.unpack(start.theta), **duals)
        began = time.perf_counter()
        limit = None if deadline == math.inf else max(deadline - began, 1e-3)
        answer = solver.solve(problem, tol=self.tol, time_limit=limit, start=given)
        seconds, self._name = time.perf_counter() - began, solver_name(solver)
        if not isinstance(answer, Answer):
            raise InputError(
                f"The solve() method of {self._name!r} returned {type(answer).__name__}. It must "
                "return pusolve.Answer(coef, intercept)."
            )
        self._answer, self._seconds = answer, seconds if answer.seconds is None else answer.seconds
        run.record.notes += filter(None, [answer.note])
        return answer

    def _judged(
        self, problem: Problem, forms: Sequence[Form], answer: Answer, run: Run
    ) -> Certificate:
        """Certify an outside answer. No time limit applies."""
        form, self._claimed = forms[-1], answer.claimed
        aside = Run(max(self.tol / _BORROWED, min(self.tol, 1e-13)), self.meter)
        try:
            if answer.coef is None:
                raise InputError("it gave no coefficients.")
            iterate = self._iterate(problem, answer.coef, answer.intercept, answer)
        except InputError as error:
            run.record.notes.append(f"{self._name} failed: {error}")
            if (
                len(forms) == 1
                and form.is_convex
                and (problem.constraints or not form.penalty.is_strong)
            ):
                with threads.claimed():
                    inquest(form, None, aside)
            return Certificate(Iterate(np.full(len(form.spread), np.nan)), math.inf)
        with threads.claimed():
            if (form.penalty.lower > form.penalty.upper).any():
                raise NoMinimumError("infeasible", form)
            known = self._bound[1] if self._bound and self._bound[0] is problem else None
            if len(forms) == 1 and form.is_convex and not (known and answer.dual is None):
                found = judge(form, iterate, run)
                if found.proves(form, self.tol):
                    return found
                found = evaluate(forms, iterate.theta, run)[0].bounded_by(found)
            else:
                found = largest(evaluate(forms, iterate.theta, run))
            if found.objective == math.inf or not choose(convex_form(form))[0]:
                return found
            # Any feasible dual is a proof. A right answer must not fail for want of multipliers.
            if form.is_convex:
                bound = known or self._natively(problem, forms, None, aside)
                self._bound = problem, bound
            else:
                majorants = [majorant(each, found.theta) for each in forms]
                bound = replace(self._natively(problem, majorants, None, aside), duals=lambda: None)
        tighter = found.bounded_by(bound)
        if tighter is not found:
            run.record.notes.append(
                f"The lower bound comes from the dual that {bound.solver} found."
            )
        return tighter

    def _answer_fields(
        self, problem: Problem, forms: Sequence[Form], found: Certificate, run: Run
    ) -> dict[str, Any]:
        form, lowering = forms[-1], self.lowering
        status: Status = "optimal" if found.proves(form, self.tol) else "inaccurate"
        if found.objective == math.inf:
            status = "failed"
        elif not form.is_convex:
            # The procedure proves nothing globally, beyond that these losses are never negative.
            status = "local" if status == "optimal" else status
            least = max(
                floor(each, Certificate(found.iterate, found.objective)).lower for each in forms
            )
            found = replace(found, lower=least, assumptions=frozenset(), duals=lambda: None)
        elif status == "optimal" and len(forms) == 1:
            with suppress(OutOfTimeError):
                if escapes(form, found.theta, run):
                    self.warnings.append(
                        f"At lam={problem.lam:g} the infimum is not attained: the objective keeps "
                        "falling as the model grows, as it does on separable rows. The answer is "
                        "within tol of it, but its size is arbitrary. Add an l2() penalty."
                    )
        run.record.notes += filter(None, [found.trouble if status == "inaccurate" else ""])
        self.meter.deadline, self._passes = math.inf, self.meter.passes
        coef, intercept = form.coordinates.unpack(found.theta)
        duals = found.duals()
        multipliers: tuple[Array, ...] = ()
        if duals is not None and problem.statement.multiplied:
            held = layout.bound_multipliers(
                form, 0 * found.theta if found.r is None else found.r, found.theta
            )
            multipliers = layout.user_multipliers(lowering, form, duals, held)
        objective, lower, gap = _with_constant(found, problem.statement.added)
        return {
            "coef": coef,
            "intercept": intercept,
            "objective": objective,
            "lower_bound": lower,
            "gap": gap,
            "dual": None if duals is None else layout.user_dual(lowering, duals),
            "status": status,
            "claimed": self._claimed or found.iterate.claimed,
            "solver": found.solver or self._name,
            "multipliers": multipliers,
            "violation": problem.violation(coef)
            if problem.constraints and status != "failed"
            else 0.0,
            "assumptions": tuple(sorted(found.assumptions | lowering.assumptions(form))),
        }

    def _proof_fields(self, problem: Problem, proof: NoMinimumError) -> dict[str, Any]:
        form, coordinates, self._passes = proof.form, self.lowering.coordinates, self.meter.passes
        fields: dict[str, Any] = {"status": proof.status, "dual": None, "gap": 0.0}
        fields |= {"claimed": self._claimed or proof.status, "solver": self._name or self._first}
        fields["assumptions"] = tuple(sorted(proof.assumptions | self.lowering.assumptions(form)))
        if proof.theta is not None and proof.ray is not None:
            self._unbounded = proof
            coef, intercept = coordinates.unpack(proof.theta)
            ray = coordinates.unpack(proof.ray, direction=True)
            fields |= {"coef": coef, "intercept": intercept, "ray": ray}
            fields |= {"objective": -math.inf, "lower_bound": -math.inf}
            return fields | {"violation": problem.violation(coef)}
        fields |= {"coef": np.full(problem.n_features, np.nan), "intercept": math.nan}
        fields |= {"objective": math.inf, "lower_bound": math.inf, "violation": math.inf}
        return fields | {
            "multipliers": layout.farkas_multipliers(self.lowering, form, proof.farkas)
        }


def _with_constant(found: Certificate, constant: Fraction) -> tuple[float, float, float]:
    """Return the objective, the lower bound and the gap, rounded so that they still hold."""
    if not constant:
        return found.objective, found.lower, found.gap
    nearest = float(constant)
    lower, upper = below(found.lower + below(nearest)), above(found.upper + above(nearest))
    return found.objective + nearest, lower, above(upper - lower) if upper > lower else 0.0
