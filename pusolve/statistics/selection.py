"""Try as much of a grid as it takes to find the best λ."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from pusolve.errors import NotConvergedError
from pusolve.losses import Array
from pusolve.problems import Bounds, MeanLoss, Problem
from pusolve.solvers import Path, Solution, solve
from pusolve.solvers.driver import working
from pusolve.solvers.outputs import open_driver
from pusolve.statistics.cross_validation import CrossValidation, cross_validate

RULES = ("min", "1se")
# With so few rows or columns, a smooth problem's whole path costs about as much as a few fits.
_CHEAP_ORDER = 600
_FEW_ENTRIES = 100_000  # On less data, stopping early would save nothing worth having.
_STRIDE = 6  # Where each λ costs a solve, one of so many is tried.
_DECADES_BEYOND = 5  # How far the grid may grow past either end.
_FLAT = 1e-6  # A change in the loss below this share of its size tells nothing.
_COSTLY_TOL = 1e-5  # Held-out losses have settled by this tolerance.


def has_model(solution: Solution) -> bool:
    """Whether the solve gave coefficients to judge, and not a failure or a proof of no solution."""
    return solution.status in ("optimal", "local", "inaccurate")


def _default_lams(problem: Problem) -> Array:
    with working():
        return open_driver(problem, "auto", _COSTLY_TOL, None, None).default_lams()


def coarse_lams(problem: Problem) -> Array:
    """Return every few values of the default grid."""
    return _default_lams(problem)[::_STRIDE]


def descend(
    problems: Sequence[Problem], lams: Array, solver: Any, tol: float
) -> Iterator[tuple[float, list[Solution]]]:
    """Solve some problems side by side at each λ, for as long as the caller asks for more."""
    starts: list[Solution | None] = [None] * len(problems)
    for lam in lams.tolist():
        fits = [
            solve(problem.replace(lam=lam), solver, tol=tol, start=start, strict=False)
            for problem, start in zip(problems, starts, strict=True)
        ]
        starts = [fit if has_model(fit) else None for fit in fits]
        yield lam, fits


def _is_cheap(problem: Problem) -> bool:
    statement = problem.statement
    losses = [atom.loss for atom in statement.atoms(MeanLoss)]
    smooth = all(loss.convex and (loss.shape is None or loss.shape.width) for loss in losses)
    plain = all(isinstance(each, Bounds) and each.matrix is None for each in statement.multiplied)
    rows = sum(each.n_rows for each in statement.samples)
    tied = problem.layout.shape[0] if problem.layout and not problem.layout.is_separable else 1
    return smooth and plain and tied * min(rows, problem.n_features) <= _CHEAP_ORDER


def _joined(upper: CrossValidation, lower: CrossValidation) -> CrossValidation:
    lams, count = np.append(upper.lams, lower.lams), len(upper.lams)
    parts = {name: [getattr(x.path, name) for x in (upper, lower)] for name in Path.COLUMNS}
    path = Path(
        lams,
        lambda k: upper.path[k] if k < count else lower.path[k - count],
        **{name: np.concatenate(both) for name, both in parts.items()},
    )
    return CrossValidation(path.lams, np.hstack([upper.losses, lower.losses]), path)


def _grown(
    validate: Callable[[Array], CrossValidation], ladder: Array, first: int, last: int, run: int
) -> CrossValidation:
    """Try ``ladder[first:last]``, and more of it while either rule's choice is near an end."""
    found, near = validate(ladder[first:last]), max(run // 3, 1)
    while True:
        mean = found.mean
        flat = _FLAT * abs(mean.min())
        try:
            if last < len(ladder) and mean[-near:].min() < mean[:-near].min() - flat:
                found, last = _joined(found, validate(ladder[last : last + run])), last + run
            elif first and found.lam_1se == found.lams[0] and abs(mean[1] - mean[0]) > flat:
                first, end = max(first - run, 0), first
                found = _joined(validate(ladder[first:end]), found)
            else:
                return found
        except NotConvergedError:
            return found  # What is proven so far stands.


def search_lams(
    problem: Problem, *, standardised: bool = False, tol: float, **options: Any
) -> CrossValidation:
    """Return ``cross_validate`` on a falling grid that grows while the best value is at its end.

    Where each λ costs a solve of its own, the grid is coarser, and starts from a few values.
    The ``options`` of ``cross_validate`` must give the same folds every time.
    """
    lams, squares = _default_lams(problem), problem.statement.samples[0].summary().squares
    cheap, span = _is_cheap(problem), np.log10(lams[0] / lams[-1])
    # All in decades. The loss can rise while large columns overfit, and fall as small ones join in.
    sizes = np.log10(squares[squares > 0]) / 2
    units = 0 if standardised or not len(sizes) else min(np.ptp(sizes) // 1, _DECADES_BEYOND)
    if span < 4:  # It starts at lam_max, above which nothing changes.
        top, step, above = lams[0], span / (len(lams) - 1) * (1 if cheap else _STRIDE), 0.0
        small = sum(rows.n_entries for rows in problem.statement.samples) < _FEW_ENTRIES
        start, end, run = (0, (span if small else 2) + units, 1) if cheap else (0, 1 + units, 0.5)
    else:  # Round values, so that the choice does not move with every row.
        top, step, above = (
            10 ** np.round(np.log10(lams[0])),
            0.25 if cheap else 0.5,
            _DECADES_BEYOND,
        )
        start, end, run = (1, 5.5 + 2 * units, 1.5) if cheap else (2, 3 + 2 * units, 1)
    ends = np.rint(np.array([above, span + _DECADES_BEYOND, start, end, run]) / step).astype(int)
    higher, lower, first, last, more = ends.tolist()
    ladder = top * 10 ** (-step * np.arange(-higher, lower))
    tol = tol if cheap else max(tol, _COSTLY_TOL)
    validate = partial(cross_validate, problem, tol=tol, **options)
    return _grown(validate, ladder, higher + first, higher + last + 1, more)
