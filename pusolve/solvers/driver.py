"""The one loop over λ: as a batch where the problem allows it, and one by one for the rest."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pusolve.certificate import Iterate, certify
from pusolve.certificate.batch import Proofs, identified
from pusolve.errors import NotConvergedError
from pusolve.linalg import threads
from pusolve.losses import Array
from pusolve.options import as_positive, as_time_limit
from pusolve.problems import Problem
from pusolve.rows import OutOfTimeError
from pusolve.solvers import layout
from pusolve.solvers.advice import explain
from pusolve.solvers.batch import Follower
from pusolve.solvers.batch.stretch import Stretch
from pusolve.solvers.extrapolate import Trail
from pusolve.solvers.far_bounds import open_session
from pusolve.solvers.grid import default_lams
from pusolve.solvers.path import Path
from pusolve.solvers.protocol import Method
from pusolve.solvers.publish import batch_columns, member_fields
from pusolve.solvers.solution import UNPROVEN, Solution
from pusolve.solvers.table import look_up

_KEPT_DUALS = 2**20  # Entries in all. Past this, a path finds a dual again when it is asked for.
_LEAST_BATCH = 3
_TRACED = 500  # With more columns, a Hessian for each stretch of a path is too much to keep.


def working(*, native: bool = True) -> AbstractContextManager[Any]:
    """Return the setting of a solve. Overflow is harmless: the certificate judges the outcome."""
    stack = ExitStack()
    stack.enter_context(np.errstate(all="ignore"))
    if native:
        stack.enter_context(threads.claimed())
    return stack


class Driver:
    """Solves one problem at any values of λ. Its methods are called under ``working``."""

    def __init__(
        self,
        problem: Problem,
        solver: Any,
        tol: float,
        time_limit: float | None,
        report: Callable[[str], None] | None,
    ) -> None:
        self.problem, self.report, self._began = problem, report, time.perf_counter()
        self.tol = as_positive(tol, "tol", "The default is 1e-8.")
        self.deadline = self._began + (as_time_limit(time_limit) or math.inf)
        is_auto = isinstance(solver, str) and solver.lower() == "auto"
        self._trace: list[Stretch] | None = None
        self.solver: Any = None if is_auto else look_up(solver)

    def working(self) -> AbstractContextManager[Any]:
        return working(native=self.solver is None or isinstance(self.solver, Method))

    @cached_property
    def session(self) -> Any:
        return open_session(self.problem, self.solver, self.tol, self.report)

    @cached_property
    def follower(self) -> Follower | None:
        """The batched method, if the problem is one family."""
        family = self.solver is None and self.session.lowering.family()
        if family and Follower.takes(family):
            self.session.meter.deadline = self.deadline
            with suppress(OutOfTimeError):
                return Follower(identified(family), self.tol, self.report)
        return None

    def default_lams(self) -> Array:
        with self.session.meter.untimed():
            top = self.follower.lam_max() if self.follower else math.nan
            return default_lams(self.problem, self.session.lowering, top)

    def answer(self, start: Any, *, strict: bool) -> Solution:
        """Solve at the problem's own λ."""
        begin = self.session.read_start(self.problem, start)
        return self.one(self.problem.lam, begin, strict=strict)[0]

    def one(self, lam: float, start: Iterate | None, *, strict: bool) -> tuple[Solution, Any]:
        """Solve at one λ. Also return what the next solve can start from."""
        problem = self.problem if lam == self.problem.lam else self.problem.replace(lam=lam)
        solution, iterate = self.session.solve(problem, start, self.deadline)
        if start and solution.status in UNPROVEN and time.perf_counter() < self.deadline:
            cold, end = self.session.solve(problem, None, self.deadline)
            if cold.status not in UNPROVEN:
                notes = "the start led to no proof, and was dropped", *cold.notes
                solution = replace(cold, seconds=solution.seconds + cold.seconds, notes=notes)
                iterate = end
        if strict and solution.status in UNPROVEN:
            raise NotConvergedError(explain(problem, solution), solution)
        if self.report:
            self.report(f"λ = {lam:g}: {solution.status}, gap {solution.gap:.1e}")
        return solution, iterate

    def shares(self, lams: Array, trace: list[Stretch]) -> bool:
        """Leave this path's stretches in ``trace``, or start from those there, if that helps.

        Under a sharp penalty the last λ is a better start than other rows are.
        """
        family = len(lams) >= _LEAST_BATCH and not self.solver and self.session.lowering.family()
        if family and family.pattern.is_quadratic and not family.is_square:
            fits = family.form.in_memory and family.form.n_features <= _TRACED
            self._trace = trace if fits else None
        return self._trace is not None

    def _batch(self, lams: Array, guess: Iterate | None) -> Proofs | None:
        """Return what one batch proves at some falling values."""
        if np.count_nonzero(lams) >= _LEAST_BATCH and self.follower:
            if guess and self.follower.is_past(guess.theta):
                return None
            self.session.meter.deadline = self.deadline
            with suppress(OutOfTimeError):
                return self.follower.solve(lams[lams > 0], self._trace)
        return None

    def path(self, lams: Array, start: Any, *, strict: bool) -> Path:
        """Solve at each value, from the largest down."""
        order, lowering = np.argsort(-lams, kind="stable"), self.session.lowering
        guess = self.session.read_start(self.problem, start)
        proofs, trail, solutions = self._batch(lams[order], guess), Trail(), {}
        proven, places = np.zeros(len(lams), bool), np.argsort(order)
        if proofs:
            columns = batch_columns(lowering, lams[order], proofs)
            proven[: len(proofs.optimal)] = proofs.optimal & self.session.admits(columns["coefs"])
            spent = time.perf_counter() - self._began, self.session.take_passes()
        keeps = (
            len(lams) * sum(rows.n_rows for rows in self.problem.statement.samples) <= _KEPT_DUALS
        )
        for place in np.flatnonzero(~proven):
            lam = float(lams[order[place]])
            begin = trail.predict(lam) or guess
            if proofs and place < len(proofs.optimal) and np.isfinite(proofs.objective[place]):
                begin = Iterate(proofs.theta[place])
            elif proofs and place and proven[place - 1]:
                begin = Iterate(proofs.theta[place - 1])
            solution, iterate = self.one(lam, begin, strict=strict)
            if iterate is not None:
                trail.add(lam, iterate)
            if not keeps and isinstance(solution.dual, np.ndarray):
                solution = solution.with_dual(
                    partial(self._dual, lam, solution.coef, solution.intercept)
                )
            solutions[place] = solution
        if not proofs or not proven.any():
            return Path.of(lams, [solutions[place] for place in places])

        def member(index: int) -> Solution:
            if (place := places[index]) in solutions:
                return solutions[place]
            assert self.follower
            lam, family = float(lams[index]), self.follower.family
            fields = member_fields(lowering, family, lam, proofs, columns, place)
            seconds, passes = spent[0] / proven.sum(), spent[1] * (place == proven.argmax())
            fields |= {"seconds": seconds, "solver_seconds": seconds, "passes": int(passes)}
            found = Solution(**fields, tol=self.tol, feature_names=self.problem.feature_names)
            return found.with_dual(partial(self._dual, lam, found.coef, found.intercept))

        merged = {
            name: values[places.clip(max=len(values) - 1)] for name, values in columns.items()
        }
        merged["statuses"] = np.full(len(lams), "optimal", "U10")
        if solutions:
            others = Path.of(lams[order[~proven]], list(solutions.values()))
            for name in Path.COLUMNS:
                merged[name][order[~proven]] = getattr(others, name)
        return Path(lams, member, **{name: merged[name] for name in Path.COLUMNS})

    def _dual(self, lam: float, coef: Array, intercept: float) -> Any:
        """Return the dual of an answer that has been proven before."""
        self.problem.statement.check_seals()
        with working():
            again = Driver(self.problem.replace(lam=lam), "auto", self.tol, None, None)
            lowering = again.session.lowering
            start, forms = Iterate(lowering.coordinates.pack(coef, intercept)), lowering.forms(lam)
            if len(forms) == 1 and (found := certify(forms[0], start, self.tol)).proves(self.tol):
                return layout.user_dual(lowering, found.duals() or {})
            return again.one(lam, start, strict=False)[0].dual
