"""Every error and warning that pusolve raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class PusolveError(Exception):
    """Base class of pusolve's errors."""


class InputError(PusolveError, ValueError):
    """The input is unusable. The message names the cause and the remedy."""


class NotConvergedError(PusolveError):
    """The answer could not be certified.

    Attributes
    ----------
    solution : Solution
        The best answer found, with its true gap.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class NoSolutionError(PusolveError):
    """The problem is proven to be unbounded or infeasible.

    Attributes
    ----------
    solution : Solution
        The proof: a feasible point and its ``ray``, or Farkas ``multipliers``.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class PusolveWarning(UserWarning):
    """Base class of pusolve's warnings."""


class NegativeRiskWarning(PusolveWarning):
    """The PU risk at the optimum is negative, which no true risk is: the model is overfitting."""


def unknown_choice(what: str, value: object, choices: Iterable[str]) -> InputError:
    """Build the error for a name that is not among ``choices``."""
    names = list(choices)
    close = get_close_matches(str(value).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {value!r}.{hint} The choices are: {', '.join(names)}.")
