"""Bounds so far out that they stand for none, such as 1e20.

They ruin a barrier's start, and multiply every error of a dual. So the problem is solved without
them first. An answer that meets them anyway is an answer to the whole problem, with the same proof:
their multipliers are zero. Otherwise they were meant, and are put back.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.certificate import Iterate
from pusolve.losses import Array
from pusolve.problems import Bounds, Constraint, Problem
from pusolve.solvers.session import Session
from pusolve.solvers.solution import Solution

_FAR = 1e9


def _split(each: Constraint) -> tuple[Constraint, Bounds]:
    """Return a constraint's near ends, and its far ones."""
    if not isinstance(each, Bounds):
        return each, Bounds(-np.inf, np.inf)
    near: dict[str, Any] = {}
    far: dict[str, Any] = {}
    for name, end, none in (("lower", each.lower, -np.inf), ("upper", each.upper, np.inf)):
        is_far = (np.sign(none) * end >= _FAR) & (each.lower != each.upper)
        near[name], far[name] = np.where(is_far, none, end)[()], np.where(is_far, end, none)[()]
    return replace(each, **near), replace(each, **far)


def open_session(
    problem: Problem, solver: Any, tol: float, report: Callable[[str], None] | None
) -> "Session | _NearFirst":
    """Return a session, which leaves out far bounds for as long as they do not matter."""
    pairs = [_split(each) for each in problem.constraints]
    if not any(np.isfinite(end).any() for _, far in pairs for end in (far.lower, far.upper)):
        return Session(problem, solver, tol, report)

    def whole() -> Session:
        fresh = solver.for_path() if hasattr(solver, "for_path") else solver
        return Session(problem, fresh, tol, report)

    near, far = (problem.replace(constraints=side) for side in zip(*pairs, strict=True))
    return _NearFirst(Session(near, solver, tol, report), near, far, whole)


class _NearFirst:
    def __init__(
        self, session: Session, near: Problem, far: Problem, whole: Callable[[], Session]
    ) -> None:
        self._session, self._near, self._far = session, near, far
        self._whole: Callable[[], Session] | None = whole  # None once it has taken over.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def solve(
        self, problem: Problem, start: Iterate | None, deadline: float
    ) -> tuple[Solution, Iterate | None]:
        if self._whole:
            found, iterate = self._session.solve(
                self._near.replace(lam=problem.lam), start, deadline
            )
            if found.status in ("infeasible", "failed") or self._stays_near(found):
                return found, iterate
            self._session, self._whole = self._whole(), None
        # A path would mix the iterates of the two sessions, whose rows differ.
        return self._session.solve(problem, None, deadline)[0], None

    def admits(self, coefs: Array) -> Any:
        return np.array([np.isfinite(w).all() and not self._far.violation(w) for w in coefs])

    def _stays_near(self, found: Solution) -> bool:
        return found.ray is None and self._far.violation(found.coef) == 0
