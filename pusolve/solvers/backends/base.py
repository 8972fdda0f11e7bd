"""What ``CvxpySolver`` and ``OSQPSolver`` share: refusals, options, and the report of a run."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from pusolve.errors import InputError
from pusolve.problems import Norm, Problem, mean_loss
from pusolve.programs import why_no_program
from pusolve.programs.units import Units
from pusolve.programs.writer import Writer
from pusolve.solvers.backends.child import solve_in_child
from pusolve.solvers.backends.cost import Cost
from pusolve.solvers.backends.interrupts import interruptible
from pusolve.solvers.backends.quiet import quiet
from pusolve.solvers.backends.scaling import choose_units, risk_can_fall, rough_objective
from pusolve.solvers.backends.settings import BACKENDS, Backend, Options, Task
from pusolve.solvers.external import Answer, unflattened
from pusolve.solvers.memory_limit import too_large

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """One solve: a problem, the units to write it in, and when and where to stop and start."""

    problem: Problem
    units: Units
    tol: float
    deadline: float = math.inf
    start: Answer | None = None


class BackendSolver(ABC):
    """Scales a problem, hands it to a backend, and turns whatever happens into an ``Answer``."""

    name: str
    _key: str  # In BACKENDS.
    _options: Options
    _path: dict[str, Any] | None = None  # What the last solve of a path left for the next.

    @abstractmethod
    def _lacks(self, problem: Problem) -> str | None:
        """Return why the backend cannot take this kind of program, or None."""

    @abstractmethod
    def _cost(self, problem: Problem) -> Cost:
        """Estimate what the problem takes."""

    @abstractmethod
    def _run(self, request: Request, kept: dict) -> Answer:
        """Solve. ``kept`` is empty, or holds what was built with these column scales."""

    def declines(self, problem: Problem) -> str | None:
        """Return why this solver cannot take the problem, or None if it can."""
        reason = why_no_program(problem) or self._lacks(problem)
        return reason or too_large(self._cost(problem).n_bytes)

    def for_path(self) -> Self:
        """Return a copy that keeps its work between the values of λ of one problem."""
        other = copy.copy(self)
        other._path = {}
        return other

    def solve(
        self,
        problem: Problem,
        *,
        tol: float = 1e-8,
        time_limit: float | None = None,
        start: Answer | None = None,
    ) -> Answer:
        """Return the backend's answer, uncertified. ``pusolve.solve`` calls this and judges it."""
        if reason := self.declines(problem):
            raise InputError(f"Solver {self.name!r} declines this problem: {reason}.")
        if layout := problem.layout:
            begin = start and Answer(layout.pack(start.coef, start.intercept))
            found = self.solve(problem.flat(), tol=tol, time_limit=time_limit, start=begin)
            return unflattened(layout, found)
        # No backend looks at the clock while it compiles or factorises.
        if time_limit is not None and self._cost(problem).blind_seconds > max(2, time_limit / 4):
            alone = copy.copy(self)
            alone._path = None
            work = partial(alone.solve_here, problem, tol, time_limit, start)
            return solve_in_child(work, time_limit, self._verbose)
        return self.solve_here(problem, tol, time_limit, start)

    def solve_here(
        self, problem: Problem, tol: float, time_limit: float | None, start: Answer | None
    ) -> Answer:
        allowed = math.inf if time_limit is None else time_limit
        kept = {} if self._path is None else self._path
        with np.errstate(all="ignore"), quiet(self._verbose):
            deadline = time.perf_counter() + allowed
            objective = rough_objective(problem, allowed / 4)
            began = time.perf_counter()  # The native solve is not the backend's work.
            try:
                units = choose_units(problem, objective, kept.get("units"))
                # At λ = 0 the penalty's variables are left out, which makes another program.
                if (
                    not kept
                    or units.spread is not kept["units"].spread
                    or not problem.lam * kept["lam"]
                ):
                    kept.clear()
                kept.update(units=units, lam=problem.lam)
                answer = self._run(Request(problem, units, tol, deadline, start), kept)
            except Exception as error:  # Each backend has its own kinds. Ctrl-C is not among them.
                note = f"{self.name} raised {type(error).__name__}: {str(error).rstrip('.')}."
                answer = Answer(None, claimed="solver_error", note=note)
        answer = replace(answer, seconds=time.perf_counter() - began)
        return self._reported(problem, answer, kept, deadline)

    def _reported(self, problem: Problem, answer: Answer, kept: dict, deadline: float) -> Answer:
        notes = [answer.note]
        if answer.coef is not None and not np.isfinite([*answer.coef, answer.intercept]).all():  # type: ignore[misc]
            answer = replace(answer, coef=None, intercept=0.0, dual=None, multipliers=None)
            notes.append(f"{self.name} returned values that are not finite.")
        if answer.coef is None:
            kept.clear()
        elif problem.lam == 0:
            notes.append("If columns are dependent, this minimiser need not be that of least norm.")
        if time.perf_counter() >= deadline and "time limit" not in answer.note:
            notes.append("The time limit was reached.")
        return replace(answer, note=" ".join(filter(None, notes)))

    @property
    def _backend(self) -> Backend:
        return BACKENDS.get(self._key, Backend())

    @property
    def _verbose(self) -> bool:
        return bool(self._options.get("verbose"))

    def _settings(self, request: Request, size: int) -> Options:
        """Return our options under the user's. Of two time limits the earlier holds."""
        problem, deadline = request.problem, request.deadline
        task = Task(request.tol, size, _may_be_unbounded(problem), bool(problem.constraints))
        options = self._backend.merged(task, self._options)
        if (key := self._backend.time_option) and deadline < math.inf:
            left = max(deadline - time.perf_counter(), 1e-4)  # 0 is an error, or means no limit.
            options[key] = min(left, options.get(key) or left)
        return options

    def _call(self, call: Callable[[], T]) -> T:
        """Run the backend, and raise the Ctrl-C that it caught."""
        if self._backend.interrupted is None:
            return call()

        def muted() -> T:
            with quiet(self._verbose):
                return call()

        raw = interruptible(muted)
        if self._backend.interrupted(raw):
            raise KeyboardInterrupt
        return raw

    def _check_options(self) -> None:
        """Try the user's options on a toy problem, since only the backend knows which it takes."""
        if not self._options.keys() - {"verbose"}:
            return
        trial = copy.copy(self)
        trial._options = {**self._options, "verbose": False}
        toy = Problem(mean_loss("squared", [[0.0], [1.0]], [0.0, 1.0]) / 2, lam=2.0)
        try:
            with np.errstate(all="ignore"), quiet():
                trial._run(Request(toy, choose_units(toy, None), 1e-4), {})
        except Exception as error:
            raise InputError(
                f"{self.name} does not take the options {self._options}: {type(error).__name__}: "
                f"{error}. They go to the backend as they are; see its manual for names and values."
            ) from error

    def _options_repr(self) -> list[str]:
        return [f"{name}={value!r}" for name, value in self._options.items()]


def hints(writer: Writer) -> dict[str, Any]:
    """Return an ``Answer``'s ``dual`` and ``multipliers`` from a solved program, if it has them."""
    dual, multipliers = writer.hints()
    usable = all(np.isfinite(each).all() for each in (dual, *multipliers))
    return {"dual": dual, "multipliers": multipliers} if usable else {}


def _may_be_unbounded(problem: Problem) -> bool:
    """A risk that can fall is held by a norm that grows faster in every coefficient."""
    holding = (norm for norm in problem.statement.atoms(Norm) if norm.matrix is None and norm.q > 1)
    held = problem.lam > 0 and any(np.all(norm.weights) for norm in holding)
    return risk_can_fall(problem) and not held
