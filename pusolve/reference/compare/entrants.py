"""What a user enters into a comparison: solvers, plain functions and finished answers."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.problems import Problem
from pusolve.problems.answers import split_answer
from pusolve.reference.tight import Candidate
from pusolve.solvers import Answer
from pusolve.solvers.table import look_up, solver_name


class _Function:
    """A function of a problem, as a solver. It gets ``tol`` and ``time_limit`` if it names them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "function")
        self.takes = inspect.signature(function).parameters.keys() & {"tol", "time_limit"}

    def solve(self, problem: Problem, **options: Any) -> Answer:
        found = self.function(problem, **{name: options[name] for name in self.takes})
        return found if isinstance(found, Answer) else Answer(*split_answer(found), claimed="")


def is_auto(entrant: Any) -> bool:
    return isinstance(entrant, str) and entrant == "auto"


def read_solvers(solvers: Any) -> list[tuple[str, Any]]:
    """Return each solver under its name, as a name or an object that ``solve`` takes."""
    if isinstance(solvers, Mapping):
        return [(str(name), _read_solver(each)) for name, each in solvers.items()]
    listed = [solvers] if isinstance(solvers, str) or not np.iterable(solvers) else solvers
    entrants = map(_read_solver, listed)
    return [(each if isinstance(each, str) else solver_name(each), each) for each in entrants]


def _read_solver(given: Any) -> Any:
    if callable(given) and not hasattr(given, "solve"):
        return _Function(given)
    entrant = given.lower() if isinstance(given, str) else given
    if not is_auto(entrant):
        look_up(entrant)
    return entrant


def read_candidates(problem: Problem, candidates: Any) -> list[tuple[str, Candidate]]:
    """Return each outside answer under its name."""
    if candidates is None:
        return []
    if not isinstance(candidates, Mapping):
        raise InputError(
            "candidates must map a name to each answer, as in {'mine': (coef, intercept)}, got "
            f"{type(candidates).__name__}."
        )
    read = []
    for name, value in candidates.items():
        try:
            if hasattr(value, "fit") and not (hasattr(value, "coef") or hasattr(value, "coef_")):
                raise InputError("it has no coef_. Fit it first; it must be a linear model.")
            model = problem.read_model(*split_answer(value))
        except ValueError as error:
            raise InputError(f"Candidate {name!r} does not fit this problem: {error}") from None
        read.append((str(name), Candidate(str(name), Answer(*model, claimed=""))))
    return read


def by_distinct_names(named: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Number a name that repeats, as in "osqp (2)"."""
    distinct: dict[str, Any] = {}
    for first, value in named:
        name, count = first, 1
        while name in distinct:
            count += 1
            name = f"{first} ({count})"
        distinct[name] = value
    return distinct
