"""Choose the units in which a backend sees a problem.

Backends stop on residuals, and regularise their linear systems by fixed amounts. Both assume that
the data, the variables and the multipliers are of order one, which is what these units arrange.
"""

import math
from dataclasses import replace

import numpy as np

from pusolve.losses import Argument, Array
from pusolve.problems import Ball, Bounds, GroupNorm, MeanLoss, MeanScore, Norm, Problem
from pusolve.programs.units import Units, entries, shares
from pusolve.rows.matrices import column_moments, stack_rows
from pusolve.solvers.rough import rough_solve

_DRIFT = 10  # A path keeps its column scales until one of them is off by this factor.


def risk_can_fall(problem: Problem) -> bool:
    """Whether only the penalty or the constraints keep the objective from falling without end."""
    statement = problem.statement
    terms = statement.risks[0], statement.penalty
    return any(
        isinstance(atom, MeanScore) or (isinstance(atom, MeanLoss) and atom.loss.tilt)
        for term in terms
        for _, atom in term.multiples
    )


def rough_objective(problem: Problem, seconds: float) -> float | None:
    """Return roughly the optimum, if the size of the scores depends on it, or else None.

    Where a risk falls and no loss is steeper than a line, the scores grow with |J|, as 1/λ. A
    rough native solve tells that one number for far less than a failed run of a backend costs.
    """
    shapes = [s.shape for atom in problem.statement.atoms(MeanLoss) for s in atom.loss.summands]
    if not risk_can_fall(problem) or any(math.isinf(each.high - each.low) for each in shapes):
        return None
    found = rough_solve(problem, seconds)
    if found is None or not math.isfinite(found[2]):
        return 0.0
    return found[2]


def choose_units(problem: Problem, objective: float | None, kept: Units | None = None) -> Units:
    """Choose the units. The column scales of ``kept`` are reused while they are still good."""
    centre, variance, n_rows = _columns(problem)
    origin, size = _targets(problem)
    steepness = _steepness(problem, size)
    size = max(size, _forced_size(problem, variance), -(objective or 0.0) / steepness)
    spread = np.sqrt(variance + _stiffness(problem, size, steepness))
    spread[spread == 0] = 1
    units = Units(centre, spread, origin, size, n_rows / steepness, drifts=objective is not None)
    if kept and np.abs(np.log(spread / kept.spread)).max() < np.log(_DRIFT):
        return replace(units, spread=kept.spread)
    return units


def _columns(problem: Problem) -> tuple[Array | None, Array, int]:
    """Return a centre for each column, its mean square about that, and the number of rows."""
    statement = problem.statement
    samples = [atom.rows for atom in statement.atoms(MeanLoss)]
    # One row is a vector of costs, which says nothing of the coefficients' sizes.
    samples = samples or [rows for rows in statement.samples if rows.n_rows > 1]
    if not samples:
        return None, np.zeros(problem.n_features), problem.n_features
    share = np.concatenate([shares(rows) for rows in samples]) / len(samples)
    X = stack_rows([entries(rows) for rows in samples])
    return *column_moments(X, share, problem.fit_intercept), len(share)


def _is_on_labels(atom: MeanLoss) -> bool:
    return atom.is_margin or atom.loss.argument in (Argument.MARGIN, Argument.CLASS)


def _targets(problem: Problem) -> tuple[float, float]:
    """Return the usual score, and the usual distance from it. For margins they are 0 and 1."""
    atoms = list(problem.statement.atoms(MeanLoss))
    if not atoms or any(_is_on_labels(atom) for atom in atoms):
        return 0.0, 1.0
    families = [atom.loss.likelihood for atom in atoms if atom.loss.likelihood]
    samples = [atom.rows for atom in atoms if atom.loss.likelihood or not families]
    y, offset = (
        np.concatenate([np.broadcast_to(getattr(rows, name), rows.n_rows) for rows in samples])
        for name in ("y", "offset")
    )
    share = np.concatenate([shares(rows) for rows in samples]) / len(samples)
    if families:
        return families[0].best_shift(offset, y, share) * problem.fit_intercept, 1.0
    origin, square = column_moments((y - offset)[:, None], share, problem.fit_intercept)
    return float(origin[0]), float(np.sqrt(square[0])) or 1.0


def _steepness(problem: Problem, size: float) -> float:
    """Return the usual slope of the risk in a score."""
    risk, slopes = problem.statement.risks[-1], []
    for multiplier, atom in risk.select(MeanLoss):
        if (family := atom.loss.likelihood) and family.power:
            slope = (np.sum(shares(atom.rows) * atom.rows.y) or 1.0) ** (2 - family.power)
        elif _is_on_labels(atom) or atom.loss.shape is None:
            slope = 1.0
        else:
            slope = np.abs(atom.loss.shape.slope(np.array([-size, size]))).max()
        slopes.append(float(multiplier) * float(slope))
    others = (abs(float(multiplier)) for multiplier, _ in risk.multiples)
    return max(slopes or others, default=1.0)


def _forced_size(problem: Problem, variance: Array) -> float:
    """Return about the least scores that the constraints allow."""
    if not (constraints := problem.statement.constraints):
        return 0.0
    units, size = Units(spread=np.sqrt(variance) + np.finfo(float).tiny ** 0.25), 0.0
    for each in constraints:
        lengths = units.side_rows(each.matrix, problem.n_features)[1]
        if isinstance(each, Bounds):
            size = max(size, np.max(np.maximum(each.lower, -each.upper) / lengths))
        elif isinstance(each, Ball):
            size = max(size, np.max((np.abs(each.center) - each.radius) / lengths))
    return size


def _stiffness(problem: Problem, size: float, steepness: float) -> Array:
    """Return for each column the variance at which the risk pulls as hard as the norms do."""
    statement, total = problem.statement, np.zeros(problem.n_features)
    for factor, term in ((1.0, statement.risks[-1]), (problem.lam, statement.penalty)):
        for multiplier, norm in term.select(Norm | GroupNorm):  # type: ignore[arg-type]
            weights, q = norm.weights, getattr(norm, "q", 1.0)
            if norm.matrix is not None:
                weights = (abs(norm.matrix) ** q).T @ (weights * np.ones(norm.matrix.shape[0]))
            pull = factor * float(multiplier) * weights / steepness
            total += pull ** (2 / q) * size ** (2 - 2 / q)
    return total
