"""Every solver by name: the native methods and the backends."""

from dataclasses import dataclass, replace
from typing import Any

from pusolve.errors import InputError, unknown_choice
from pusolve.form import Form
from pusolve.problems import Problem
from pusolve.solvers.backends import CvxpySolver, OSQPSolver, installed_backends
from pusolve.solvers.backends.base import BackendSolver
from pusolve.solvers.external import Answer, Solver, unflattened
from pusolve.solvers.local import majorant
from pusolve.solvers.native.plan import NATIVE
from pusolve.solvers.protocol import NEEDS_MEMORY, Method


def external_names() -> list[str]:
    """Return the names of the solvers that are not ours. This imports cvxpy."""
    return ["osqp", *(f"cvxpy:{backend}" for backend in installed_backends())]


def look_up(solver: object) -> Method | Solver:
    """Return the solver that a name or an object stands for."""
    if not isinstance(solver, str):
        if isinstance(solver, type) or not callable(getattr(solver, "solve", None)):
            raise InputError(
                f"solver must be a name, or an object with a solve() method, got {solver!r}. "
                "solvers_for(problem) lists the names."
            )
        return solver  # type: ignore[return-value]
    name = solver.lower()
    if name in NATIVE:
        return NATIVE[name]
    if name == "osqp":
        return OSQPSolver()
    if name not in external_names():
        raise unknown_choice("solver", solver, ["auto", *NATIVE, *external_names()])
    return CvxpySolver(name.removeprefix("cvxpy:"))


def solver_name(solver: Method | Solver) -> str:
    return str(getattr(solver, "name", type(solver).__name__))


def convex_form(form: Form) -> Form:
    """Return a form like those that the methods will be given."""
    return form if form.is_convex else majorant(form, 0 * form.spread)


def reason_to_decline(
    solver: Method | Solver, problem: Problem, form: Form | None = None
) -> str | None:
    """Return why a solver cannot take the problem, or None if it can."""
    if isinstance(solver, Method):
        return solver.declines(form or convex_form(problem.lowered(compact=True).form(problem.lam)))
    if hasattr(solver, "declines"):
        return solver.declines(problem)
    return None if problem.statement.in_memory else NEEDS_MEMORY


def is_users(solver: Method | Solver | None) -> bool:
    return not (solver is None or isinstance(solver, Method | BackendSolver))


@dataclass(frozen=True)
class AsTyped:
    """Takes a problem's ``flat`` form, and puts the problem itself to a user's solver."""

    solver: Solver
    problem: Problem

    @property
    def name(self) -> str:
        return solver_name(self.solver)

    def declines(self, flat: Problem) -> str | None:
        return reason_to_decline(self.solver, self.problem.replace(lam=flat.lam))

    def solve(self, problem: Problem, *, start: Answer | None, **options: Any) -> Answer:
        typed, layout = self.problem.replace(lam=problem.lam), self.problem.layout
        assert layout
        found = self.solver.solve(typed, start=start and unflattened(layout, start), **options)
        if not isinstance(found, Answer) or found.coef is None:
            return found
        try:
            coef = layout.pack(found.coef, found.intercept)
        except InputError as error:
            return replace(found, coef=None, note=str(error))
        return replace(found, coef=coef, intercept=0.0, dual=None, multipliers=None)
