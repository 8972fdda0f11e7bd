"""A cvxpy program as a ``Problem``, and that problem's solution in the program's terms."""

from typing import Any

import cvxpy as cp
import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.programs.reading.affine import Values
from pusolve.programs.reading.assemble import non_negative_risk, one_risk
from pusolve.programs.reading.constraints import Constraints
from pusolve.programs.reading.curves import Curves
from pusolve.programs.reading.layout import Layout
from pusolve.programs.reading.model import Model, UnreadableError
from pusolve.programs.reading.refusal import refusal, show
from pusolve.programs.reading.slacks import remove_slacks
from pusolve.programs.reading.slopes import SolvedSlopes
from pusolve.programs.reading.terms import Terms
from pusolve.programs.reading.tree import read_model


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

    Attributes
    ----------
    problem : Problem
    """

    problem: Problem

    def __init__(self, program: cp.Problem) -> None:
        if not isinstance(program, cp.Problem):
            raise InputError(
                "program must be a cvxpy.Problem, such as cp.Problem(cp.Minimize(objective)), got "
                f"{type(program).__name__}."
            )
        if not program.variables():
            raise InputError("The program has no variables, so there is nothing to solve for.")
        self._variables = {each.id: each for each in program.variables()}
        with np.errstate(all="ignore"):
            for prefers_fork in (True, False):
                try:
                    self._read(read_model(program, prefers_fork))
                    return
                except UnreadableError as error:
                    part, reason = error.args
        raise refusal(program, f"It holds {show(part)}, and {reason}")

    def _read(self, model: Model) -> None:
        self._model = model
        self._steps = remove_slacks(model, self._variables)
        self._curves = Curves(model)
        curves = self._curves.curves
        self._layout = layout = Layout.of(model, curves)
        self._constraints = Constraints(model.conditions, layout)
        self._slopes, self._floor = SolvedSlopes(), 0
        rest = self._constraints.bounds, layout.intercept is not None
        if model.fork is None:
            terms = Terms(curves, layout, self._slopes)
            try:
                self.problem = one_risk(terms, *rest)
            except InputError as error:  # By the convexity rule.
                for each in model.summands:
                    if not each.is_linear and each.weight.min() < 0:
                        raise UnreadableError(each.source, f"it is subtracted. {error}") from None
                raise
            return
        branches = [
            Terms([c for c in curves if c.branch in (None, k)], layout, self._slopes)
            for k in (0, 1)
        ]
        if (found := non_negative_risk(branches, *rest)) is None:
            why = "the larger of two sums is read only as the non-negative PU risk with a penalty"
            raise UnreadableError(model.fork, why)
        self.problem, self._floor = found

    def start(self) -> tuple[Array, float]:
        """Return the model that the variables' current values make."""
        known = ((key, each.value) for key, each in self._variables.items())
        return self._layout.pack({k: np.ravel(v, order="F") for k, v in known if v is not None})

    def values(self, solution: Any) -> dict[int, Array]:
        """Return the entries of each of the program's variables at a solution, by its id."""
        values = self._layout.unpack(solution.coef, solution.intercept)
        for step in reversed(self._steps):
            step.restore_value(values)
        return values

    def duals(self, solution: Any, values: Values) -> dict[int, Array]:
        """Return the dual of each of the program's constraints in cvxpy's signs, by its id."""
        if not self._model.origins or solution.dual is None:
            return {}
        self._slopes.load(self.problem, solution)
        mixture = self._slopes.risk_shares
        shares = {None: 1.0, self._floor: mixture[0], 1 - self._floor: mixture[-1]}
        skipped = len(solution.multipliers) - len(self.problem.constraints)
        self._constraints.set_duals(solution.multipliers[skipped:])
        self._curves.set_duals(values, shares)
        for step in reversed(self._steps):
            step.restore_duals()
        duals: dict[int, Array] = {}
        for constraint, ids, condition, _ in self._model.origins:
            duals.setdefault(constraint.id, np.zeros(constraint.size))[ids] += condition.dual
        return duals

    def reaches(self, constraint: Any, values: Values, size: float) -> bool:
        """Whether a constraint adds up numbers of this size, at these values."""
        found = (rows for origin, *_, rows in self._model.origins if origin is constraint)
        # The offsets often settle it, without a pass over the data.
        return any(size <= abs(r.offset).max() or size <= r.reach(values).max() for r in found)
