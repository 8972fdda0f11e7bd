"""Which programs a problem can be written as, and why not the others."""

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Loss
from pusolve.penalties import norm_shape
from pusolve.problems import Ball, Cones, GroupNorm, MeanLoss, Norm, Problem

_CONES = {"ExpCone": "exponential", "SOC": "second-order", "PowCone3D": "power"}
_MARGINS = np.linspace(-3, 3, 13) + 0.1  # Where a user's cvxpy function is held to their loss.


def why_no_program(problem: Problem) -> str | None:
    """Return why a problem has no explicit program, or None if it has one."""
    obstacle = _obstacle(problem)
    return obstacle[0] if obstacle else None


def why_no_qp(problem: Problem) -> str | None:
    """Return why a problem cannot be written as a quadratic program, or None if it can."""
    if reason := why_no_program(problem) or next(iter(cones_needed(problem).values()), None):
        return reason
    if any(atom.loss.atom for atom in problem.statement.atoms(MeanLoss)):
        return "a loss from Loss.smooth has no quadratic pieces, so it is not a QP"
    return None


def cones_needed(problem: Problem) -> dict[str, str]:
    """Return cvxpy's names of the cones that a program needs beyond a QP's, each with the reason.

    What a user's own cvxpy function needs is not among them.
    """
    statement = problem.flat().statement
    losses = [atom.loss for atom in statement.atoms(MeanLoss)]
    shapes = [(f"the {loss.name} loss", each.shape) for loss in losses for each in loss.summands]
    users = [(name, shape.cone) for name, shape in shapes if shape.cone]
    if len(statement.risks) > 1 and any(s.pieces and not s.is_polyhedral for _, s in shapes):
        users.append(("the larger of two quadratics", "SOC"))
    users += [(repr(norm), norm_shape(norm.q).cone) for norm in statement.atoms(Norm)]
    users += [("group_lasso()", "SOC") for g in statement.atoms(GroupNorm) if g.labels is not None]
    for each in statement.constraints:
        if isinstance(each, Cones) or (isinstance(each, Ball) and each.norm == 2):
            users.append((repr(each), "SOC"))
    return {
        cone: f"{name} needs the {_CONES[cone]} cone, so it is not a QP"
        for name, cone in users
        if cone
    }


def require_program(problem: Problem) -> None:
    """Raise the error for a problem that has no explicit program."""
    if obstacle := _obstacle(problem):
        reason, remedy = obstacle
        raise InputError(f"This problem cannot be written out: {reason}. Use solve(), or {remedy}.")


def _obstacle(problem: Problem) -> tuple[str, str] | None:
    """Return what keeps a problem from being written, and the remedy."""
    for atom in problem.statement.atoms(MeanLoss):
        loss = atom.loss
        if not loss.convex:
            reason = f"the {loss.name} loss is not convex, so it has no convex program"
            return reason, "choose a convex loss"
        is_known = all(each.shape.pieces or each.shape.cone for each in loss.summands)
        if not is_known and (fault := _fault_of_atom(loss)):
            return fault, "give Loss.smooth(..., cvxpy=) the loss in cvxpy's convex atoms"
    if not problem.statement.in_memory:
        reason = "an explicit program holds every row in memory, and this is Dask data"
        return reason, "call compute() on the data, or on a sample"
    return None


def _fault_of_atom(loss: Loss) -> str | None:
    if loss.atom is None:
        return "a loss from Loss.smooth has no cvxpy function"
    import cvxpy as cp

    margins = cp.Variable(len(_MARGINS), value=_MARGINS)
    try:
        written = loss.atom(margins)
        convex, values = written.is_convex(), written.value
    except Exception as error:  # It is the user's code.
        return f"the cvxpy function of Loss.smooth raised {type(error).__name__}: {error}"
    if not convex:
        return "cvxpy's rules do not show that the cvxpy function of Loss.smooth is convex"
    if np.shape(values) != _MARGINS.shape or not np.allclose(values, loss(_MARGINS), 1e-7, 1e-10):
        return "the cvxpy function of Loss.smooth does not give the loss of each margin"
    return None
