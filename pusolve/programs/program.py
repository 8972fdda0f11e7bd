"""A problem as a cvxpy program."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pusolve.problems import Problem
from pusolve.programs.reasons import require_program

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True, eq=False)
class Program:
    """A problem as a cvxpy program.

    Attributes
    ----------
    problem : cvxpy.Problem
    coef : cvxpy.Variable of shape (n_features,), or (K, n_features) for K outputs
    intercept : cvxpy.Variable
        The constant 0 if the problem has no intercept.
    lam, prior : cvxpy.Parameter
        Set their ``value`` and solve again without recompiling. ``prior`` is None for a problem
        that has none.
    """

    problem: "cp.Problem"
    coef: "cp.Variable"
    intercept: "cp.Expression"
    lam: "cp.Parameter"
    prior: "cp.Parameter | None"


def to_cvxpy(problem: Problem) -> Program:
    """Write a problem as a cvxpy program. See ``Problem.to_cvxpy``."""
    require_program(problem)
    from pusolve.programs.cvxpy_writer import ReadableWriter

    writer = ReadableWriter(problem)
    return Program(
        writer.write(), writer.coef, writer.intercept, writer.lam_parameter, writer.prior
    )
