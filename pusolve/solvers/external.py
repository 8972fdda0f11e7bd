"""What a solver outside the native ones must offer: a backend's wrapper, or a user's object."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pusolve.moved import Stored
from pusolve.problems.outputs import Layout


@dataclass(frozen=True, eq=False)
class Answer(Stored):
    """What a solver found. Nothing in it is trusted: ``solve`` recomputes the gap.

    Attributes
    ----------
    coef : array of shape (n_features,), or None
        None if the solver failed. With K outputs it is (K, n_features).
    intercept : float, or array of shape (K,)
    dual : array, optional
        A hint, in the convention of ``Solution.dual``. It need not be feasible.
    multipliers : sequence of arrays, optional
        The same for ``Solution.multipliers``.
    claimed : str
        The solver's own word for its status.
    note : str
        Anything else that the user should know, such as why it failed.
    seconds : float, optional
        The solver's own time, if that is not all the time that the call took.
    iterations : int, optional
    """

    coef: ArrayLike | None
    intercept: Any = 0.0
    _: KW_ONLY
    dual: ArrayLike | None = None
    claimed: str = "optimal"
    note: str = ""
    multipliers: Sequence[ArrayLike] | None = None
    seconds: float | None = None
    iterations: int | None = None


def unflattened(layout: Layout, answer: Answer) -> Answer:
    """Return an answer in the long vector as one with a row for each output."""
    if answer.coef is None:
        return answer
    coef, intercept = layout.unpack(np.asarray(answer.coef))
    return replace(answer, coef=coef, intercept=intercept, dual=None, multipliers=None)


class Solver(Protocol):
    """A solver object, which carries its own settings.

    Two more methods are optional. ``declines(problem)`` returns None, or the reason why the solver
    cannot take the problem. ``for_path()`` returns a solver that ``solve_path`` calls for every
    λ of one problem, and that may therefore keep a compiled program or a factorisation.
    """

    @property
    def name(self) -> str: ...

    def solve(
        self, problem: Any, *, tol: float, time_limit: float | None, start: Answer | None
    ) -> Answer: ...
