"""From a cvxpy program to a ``Problem``, or to the error that says why there is none."""

from typing import Any

import cvxpy as cp
import numpy as np

from pusolve.errors import InputError
from pusolve.public import Problem
from pusolve.reading.centring import centre
from pusolve.reading.cones import square_balls
from pusolve.reading.limits import Limits
from pusolve.reading.model import UnreadableError
from pusolve.reading.refusal import refusal, show
from pusolve.reading.root import square
from pusolve.reading.rotation import rotate
from pusolve.reading.slacks import remove_slacks
from pusolve.reading.softmax import choose_bases, rebase_maxima
from pusolve.reading.translation import Translation
from pusolve.reading.tree import read_model
from pusolve.rows.inputs import LARGEST
from pusolve.rows.matrices import stored_values


def from_cvxpy(program: cp.Problem) -> Problem:
    """Read a cvxpy program as a problem, at its parameters' current values.

    The coefficients are the entries of ``program.variables()`` in order, without the slack
    variables and the intercept. To maximise an objective is to minimise its negative.

    Parameters
    ----------
    program : cvxpy.Problem

    Raises
    ------
    InputError
        If the program holds what no problem can. The message shows that part, and names a solver
        that takes it.
    """
    if isinstance(found := read(program), Limits):
        raise InputError(
            f"The program holds {show(found.source)} in a constraint or inside another atom, so it "
            "is no single Problem. Use program.solve(method='pusolve'), which solves a few."
        )
    return found.problem


def read(
    program: cp.Problem,
    may_square: bool = False,
    is_tight: bool = False,
    may_round: bool = False,
    **options: Any,
) -> Translation | Limits:
    """Return a program's problem, or what poses several if it has smooth limits.

    With ``may_square``, an objective that is one 2-norm becomes that norm's square, which has the
    same minimisers and is far quicker to solve. With ``is_tight``, balls become smooth limits.
    With ``may_round``, the rewritings that leave a doubt are made. Other options are the model's.
    """
    if not isinstance(program, cp.Problem):
        raise InputError(
            "program must be a cvxpy.Problem, such as cp.Problem(cp.Minimize(objective)), got "
            f"{type(program).__name__}."
        )
    if not program.variables():
        raise InputError("The program has no variables, so there is nothing to solve for.")
    for each in program.parameters():
        if each.value is None:
            raise InputError(f"The parameter {each.name()} has no value. Set its .value first.")
    for prefers_fork in (True, False):
        try:
            with np.errstate(all="ignore"):
                model = read_model(program, prefers_fork)
                vars(model).update(options)
                choose_bases(model)
                remove_slacks(model)
                rebase_maxima(model)
                if is_tight:
                    square_balls(model)
                if may_round:
                    centre(model)
                    rotate(model)
                if any(each.is_limit for each in model.conditions):
                    return Limits(model)
                if may_square:
                    square(model)
                return Translation(model)
        except UnreadableError as error:
            part, reason = error.args
        except InputError as error:  # It would speak of the problem's terms.
            raise _bad_data(program) or error from None
    raise refusal(program, f"It holds {show(part)}, and {reason}")


def _bad_data(program: cp.Problem) -> InputError | None:
    """Return the error for data of the program that no problem can hold, if there is some."""
    for leaf in (*program.parameters(), *program.constants()):
        sizes = np.abs(stored_values(leaf.value))
        # A vector may be the end of a constraint, for which infinity means none.
        if not np.all((sizes <= LARGEST) | ((sizes == np.inf) & (leaf.ndim < 2))):
            return InputError(
                f"The program's data {show(leaf)} holds NaN, infinity or a value beyond "
                f"{LARGEST:g}. Drop, fill in or rescale those entries."
            )
    return None
