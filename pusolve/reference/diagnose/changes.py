"""Functions from a problem to a problem, which the slips are composed of."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Loss
from pusolve.problems import Ball, Bounds, MeanLoss, MeanScore, Norm, Problem, Term
from pusolve.reference.diagnose import tables
from pusolve.rows import Block, load_rows


def mapped(term: Term, change: Callable[[Any], Any]) -> Term:
    """Return a term with each atom changed."""
    return Term(tuple((factor, change(atom)) for factor, atom in term.multiples), term.constant)


def own_loss(problem: Problem) -> Loss | None:
    """Return the loss of a risk that has just one, on margins."""
    atoms = [atom for _, atom in problem.risk.select(MeanLoss)]
    alike = atoms and all(atom.is_margin and atom.loss == atoms[0].loss for atom in atoms)
    return atoms[0].loss if alike else None


def swapped_loss(term: Term, loss: Loss) -> Term:
    """Return a term with another loss."""
    return mapped(term, lambda a: replace(a, loss=loss) if isinstance(a, MeanLoss) else a)


def with_loss(problem: Problem, loss: Loss) -> Problem:
    """Put another loss in the place of ``own_loss``."""
    if "loss" in problem.arguments():
        return problem.replace(loss=loss)
    return problem.replace(risk=swapped_loss(problem.risk, loss))


def recast(problem: Problem, kind: Any, **changes: Any) -> Problem:
    """Pose as another class of problem, with every argument that the two share."""
    shared = problem.arguments().keys() & kind.arguments().keys()
    return kind(**{name: getattr(problem, name) for name in shared} | changes)


def with_columns(problem: Problem, change: Callable[[Block], Block], added: int = 0) -> Problem:
    """Change the columns of all the data. ``added`` new ones are penalised, and not constrained."""
    d = problem.n_features

    def padded(values: Any, fill: float) -> Any:
        return np.append(values, np.full(added, fill)) if np.ndim(values) else values

    def convert(atom: Any) -> Any:
        if isinstance(atom, MeanLoss | MeanScore):
            old = atom.rows
            vectors = {name: getattr(old, name) for name in ("y", "weight", "offset")}
            shared = {name: v for name, v in vectors.items() if isinstance(v, float)}
            X = tables.changed(old.X, change, d + added)
            rows, _ = load_rows(X, "X", **{k: v for k, v in vectors.items() if k not in shared})
            vars(rows).update(shared)
            return replace(atom, rows=rows, names=None)
        if atom.matrix is not None:
            return replace(atom, matrix=atom.matrix @ sparse.eye_array(d, d + added), names=None)
        if isinstance(atom, Norm):
            return replace(atom, weights=padded(atom.weights, 1.0), names=None)
        if not isinstance(atom, Bounds):
            labels = np.arange(d) if atom.labels is None else atom.labels + np.zeros(d, np.intp)
            own = {"labels": padded(labels, -1 if isinstance(atom, Ball) else labels.max() + 1)}
            own |= {} if isinstance(atom, Ball) else {"weights": padded(atom.weights, 1.0)}
            return replace(atom, center=padded(atom.center, 0.0), names=None, **own)
        lower, upper = (np.broadcast_to(end, d) for end in (atom.lower, atom.upper))
        return Bounds(padded(lower, -np.inf), padded(upper, np.inf))

    matrices = [name for name in problem.DATA if name.startswith("X")]
    data = {name: tables.changed(getattr(problem, name), change, d + added) for name in matrices}
    return problem.replace(
        **data or {"risk": mapped(problem.risk, convert)},
        penalty=problem.penalty and mapped(problem.penalty, convert),
        constraints=map(convert, problem.constraints),
    )


def with_penalized_intercept(problem: Problem) -> Problem:
    """Make the intercept the coefficient of a column of ones."""
    return with_columns(problem, Block.with_ones, 1).replace(fit_intercept=False)
