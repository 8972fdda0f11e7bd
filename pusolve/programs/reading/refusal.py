"""The error for a program that is no pusolve problem."""

import textwrap
from typing import Any

import cvxpy as cp

from pusolve.errors import InputError

_SHOWN_ENTRIES = 4  # A constant with more entries is shown by its shape.


def refusal(program: cp.Problem, cause: str) -> InputError:
    """Return the error that gives the cause, and a solver of cvxpy's that takes the program."""
    if not program.is_dcp():
        remedy = (
            "It breaks cvxpy's rules of convexity (DCP) too, so CLARABEL would refuse it as well"
        )
    elif program.is_mixed_integer():
        remedy = f"Use program.solve(solver={'HIGHS' if program.is_lp() else 'SCIP'!r})"
    else:
        remedy = "Use program.solve(solver='CLARABEL')"
    return InputError(f"pusolve cannot read this program. {cause.rstrip('.')}. {remedy}.")


def show(part: Any) -> str:
    """Return an expression or a constraint on one line, without its data."""
    return textwrap.shorten(str(_without_data(part)), 300, placeholder=" ...")


def _without_data(part: Any) -> Any:
    if isinstance(part, cp.Constant) and part.size > _SHOWN_ENTRIES:
        name = f"<{' × '.join(f'{length:,}' for length in part.shape)}>"
        is_square = part.ndim == 2 and part.shape[0] == part.shape[1]
        return cp.Parameter(part.shape, name=name, symmetric=is_square)  # As quad_form requires.
    if not part.args:
        return part
    return part.copy([_without_data(arg) for arg in part.args])
