"""What a solver outside the native ones must offer: a backend's wrapper, or a user's object."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from numpy.typing import ArrayLike

from pusolve.moved import Stored


@dataclass(frozen=True, eq=False)
class Answer(Stored):
    """What a solver found. Nothing in it is trusted: ``solve`` recomputes the gap.

    Attributes
    ----------
    coef : array of shape (n_features,), or None
        None if the solver failed.
    intercept : float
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
    intercept: float = 0.0
    _: KW_ONLY
    dual: ArrayLike | None = None
    claimed: str = "optimal"
    note: str = ""
    multipliers: Sequence[ArrayLike] | None = None
    seconds: float | None = None
    iterations: int | None = None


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
