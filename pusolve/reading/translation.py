"""A cvxpy program as a ``Problem``, and that problem's solution in the program's terms."""

import math
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.public import Problem
from pusolve.reading.affine import Affine, Values
from pusolve.reading.assemble import non_negative_risk, one_risk
from pusolve.reading.cones import straighten
from pusolve.reading.constraints import Constraints
from pusolve.reading.curves import Curves
from pusolve.reading.functions import Length, Power
from pusolve.reading.layout import Layout
from pusolve.reading.model import Condition, Model, UnreadableError
from pusolve.reading.refusal import refusal, show
from pusolve.reading.slacks import remove_slacks
from pusolve.reading.slopes import SolvedSlopes
from pusolve.reading.terms import Terms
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
        of cvxpy's that takes it.
    """
    return Translation(program).problem


class Translation:
    """One reading of a program.

    With ``may_square``, an objective that is one 2-norm becomes that norm's square, which has the
    same minimisers and is far quicker to solve.

    Attributes
    ----------
    problem : Problem
    root : (float, float) or None
        If the norm was squared, the a and b for which the objective is a·√(the problem's) + b.
    """

    problem: Problem
    root: tuple[float, float] | None = None

    def __init__(self, program: cp.Problem, may_square: bool = False) -> None:
        if not isinstance(program, cp.Problem):
            raise InputError(
                "program must be a cvxpy.Problem, such as cp.Problem(cp.Minimize(objective)), got "
                f"{type(program).__name__}."
            )
        self._variables = program.variables()
        if not self._variables:
            raise InputError("The program has no variables, so there is nothing to solve for.")
        for each in program.parameters():
            if each.value is None:
                raise InputError(f"The parameter {each.name()} has no value. Set its .value first.")
        with np.errstate(all="ignore"):
            for prefers_fork in (True, False):
                try:
                    self._read(read_model(program, prefers_fork), may_square)
                    return
                except UnreadableError as error:
                    part, reason = error.args
                except InputError as error:  # It would speak of the problem's terms.
                    raise _bad_data(program) or error from None
        raise refusal(program, f"It holds {show(part)}, and {reason}")

    def _read(self, model: Model, may_square: bool) -> None:
        self._model, self.root = model, None
        remove_slacks(model)
        straighten(model)
        if may_square:
            self._square(model)
        self._curves = Curves(model)
        curves = [curve for curve in self._curves.curves if not self.root or curve.branch == 0]
        self._layout = layout = Layout(model, curves)
        self._constraints = Constraints(model.conditions, layout)
        self._slopes, self._floor = SolvedSlopes(), 0
        rest = self._constraints.bounds, layout.intercept is not None
        if model.fork is None:
            try:
                self.problem = one_risk(Terms(curves, layout, self._slopes), *rest)
            except InputError:  # By the convexity rule.
                for each in model.summands:
                    if not each.is_linear and each.weight.min() < 0:
                        why = "it is subtracted, which is convex only as in the PU risk"
                        raise UnreadableError(each.source, why) from None
                raise
            return
        if (found := non_negative_risk(curves, layout, self._slopes, *rest)) is None:
            why = "the larger of two sums is read only as the non-negative PU risk with a penalty"
            raise UnreadableError(model.fork, why)
        self.problem, self._floor = found

    def _square(self, model: Model) -> None:
        """Square the only summand that varies, if it is a 2-norm. It becomes the branch 0."""
        fixed = [s for s in model.summands if s.is_linear and not s.lines[0].rows.pruned().blocks]
        varying = [s for s in model.summands if s not in fixed and s.weight.any()]
        if len(varying) != 1 or model.fork is not None:
            return
        (norm,) = varying
        if isinstance(norm.function, Length) and len(norm.weight) == 1 and norm.weight[0] > 0:
            added = math.fsum(s.weight @ s.lines[0].rows.offset for s in fixed)
            self.root = float(norm.weight[0]), added
            norm.weight, norm.function, norm.branch = np.ones(norm.function.width), Power(2.0), 0

    def start(self) -> tuple[Array, float]:
        """Return the model that the variables' current values make."""
        values = {key: np.zeros(size) for key, size in self._model.sizes.items()}
        for each in self._variables:
            key, ids = self._model.places[each.id]
            if key in values and each.value is not None:
                values[key][ids] = np.ravel(each.value, order="F")
        return self._layout.pack(values)

    def values(self, solution: Any) -> dict[int, Array]:
        """Return the entries of each of the model's variables at a solution."""
        values = self._layout.unpack(solution.coef, solution.intercept)
        for undo in reversed(self._model.undo_values):
            undo(values)
        return values

    def primal(self, values: Values) -> dict[int, Array]:
        """Return the value of each of the program's variables, by its id."""
        places = ((each, *self._model.places[each.id]) for each in self._variables)
        return {v.id: values[k][i].reshape(v.shape, order="F") for v, k, i in places}

    def duals(self, solution: Any, values: Values, factor: float) -> dict[int, Array]:
        """Return the dual of each of the program's constraints in cvxpy's signs, by its id.

        ``factor`` is the slope of the program's objective in the problem's.
        """
        if not self._model.origins or solution.dual is None:
            return {}
        self._slopes.load(self.problem, solution)
        mixture, floor = self._slopes.risk_shares, self._floor
        self._curves.shares = {None: 1.0, floor: factor * mixture[0], 1 - floor: mixture[-1]}
        skipped = len(solution.multipliers) - len(self.problem.constraints)
        self._constraints.set_duals([factor * each for each in solution.multipliers[skipped:]])
        for undo in reversed(self._model.undo_duals):
            undo(values)
        return self._by_constraint(lambda condition, rows: condition.dual)

    def reaches(self, values: Values) -> dict[int, Array]:
        """Return the sizes of the numbers that each constraint adds up, by its id."""
        return self._by_constraint(lambda condition, rows: rows.reach(values))

    def _by_constraint(self, read: Callable[[Condition, Affine], Array]) -> dict[int, Array]:
        found: dict[int, Array] = {}
        for constraints, ids, condition, rows in self._model.origins:
            entries = np.zeros((len(constraints), constraints[0].size))
            entries.flat[ids] = read(condition, rows)
            for each, own in zip(constraints, entries, strict=True):
                found[each.id] = found.get(each.id, 0.0) + own
        return found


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
