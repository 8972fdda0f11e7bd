"""Try as much of a grid as it takes to find the best λ."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pusolve.errors import NotConvergedError
from pusolve.losses import Argument, Array
from pusolve.problems import Bounds, MeanLoss, Problem
from pusolve.solvers import Path
from pusolve.solvers.driver import working
from pusolve.solvers.outputs import open_driver
from pusolve.solvers.progress import Progress
from pusolve.statistics.cross_validation import CrossValidation, validator

RULES = ("min", "1se")
# With so few rows or columns, a smooth problem's whole path costs about as much as a few fits.
_CHEAP_ORDER = 600
_FEW_ENTRIES = 100_000  # On less data, stopping early would save nothing worth having.
_STRIDE = 6  # Where each λ costs a solve, one of so many is tried.
_DECADES_BEYOND = 5  # How far the grid may grow past either end.
_FLAT = 1e-5  # A change in the loss below this share of its size tells nothing.
_IDLE = 1e-3  # A loss that varies by less than this share has not begun to move.
# Where classes are separable the loss falls for ever, and a smaller gain is of no use.
_LEAST_GAIN, _ON_CLASSES = 1e-4, (Argument.MARGIN, Argument.CLASS)
# Held-out losses have settled to about six digits by the first tolerance, and five by the second,
# which is also loose enough for a solve to skip its finish.
_CHEAP_TOL, _COSTLY_TOL = 1e-6, 2e-5


def coarse_lams(problem: Problem) -> Array:
    """Return every few values of the default grid."""
    with working():
        return open_driver(problem, "auto", _COSTLY_TOL, None, None).default_lams()[::_STRIDE]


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


class _Plan(NamedTuple):
    """A ladder of λ, and places on it, in decades below ``top``.

    The search starts from ``first`` to ``last``, and grows by ``run``. Down to ``usual``, a loss
    that has not begun to move is no reason to stop.
    """

    top: float
    step: float
    highest: float
    first: float
    last: float
    usual: float
    run: float
    beyond: float = _DECADES_BEYOND


def _plan(problem: Problem, lams: Array, cheap: bool, standardised: bool) -> _Plan:
    """``lams`` is the default grid of a path."""
    squares = problem.statement.samples[0].summary().squares
    span, sizes = np.log10(lams[0] / lams[-1]), np.log10(squares[squares > 0]) / 2
    # The loss can rise while large columns overfit, and fall again as small ones join in.
    units = 0 if standardised or not len(sizes) else min(np.ptp(sizes) // 1, _DECADES_BEYOND)
    if span > 4:  # There is no lam_max. With round values, the choice does not move with every row.
        top = 10 ** np.round(np.log10(lams[0]))
        step, last = (1 / 3, 5) if cheap else (1 / 2, 3)
        return _Plan(top, step, -_DECADES_BEYOND, 2, last + 2 * units, span, 1)
    step = span / (len(lams) - 1)
    if not cheap:
        return _Plan(lams[0], _STRIDE * step, 0, 0, 1 + units, span, 0.5)
    small = sum(rows.n_entries for rows in problem.statement.samples) < _FEW_ENTRIES
    return _Plan(lams[0], step, 0, 0, (span if small else 2) + units, span, 1)


def _grown(
    validate: Callable[[Array], CrossValidation], plan: _Plan, gain: float
) -> CrossValidation:
    """Try more of the ladder while a rule's choice is near an end, and ``gain`` is to be had."""
    highest, first, last, usual, run, beyond = (round(decades / plan.step) for decades in plan[2:])

    def rungs(first: int, last: int) -> CrossValidation:
        return validate(plan.top * 10 ** (-plan.step * np.arange(first, last + 1)))

    found, near = rungs(first, last), max(run // 3, 1)
    while True:
        mean, flat = found.mean, max(_FLAT * abs(found.mean.min()), gain)
        falls = mean[-near:].min() < mean[:-near].min() - flat
        idle = last < usual and mean.max() <= mean.min() + _IDLE * abs(mean.min())
        try:
            if idle or (falls and last < usual + beyond):
                found, last = _joined(found, rungs(last + 1, last + run)), last + run
            elif first > highest and found.lam_1se == found.lams[0] and np.ptp(mean[:2]) > flat:
                found, first = _joined(rungs(first - run, first - 1), found), first - run
            else:
                return found
        except NotConvergedError:
            return found  # What is proven so far stands.


def search_lams(
    problem: Problem,
    *,
    folds: Any,
    tol: float,
    standardised: bool = False,
    random_state: Any = 0,
    progress: Progress = False,
) -> CrossValidation:
    """Return ``cross_validate`` on a falling grid that grows while the best value is at its end.

    Where each λ costs a solve of its own, the grid is coarser, and starts from a few values.
    """
    cheap = _is_cheap(problem)
    tol = max(tol, _CHEAP_TOL if cheap else _COSTLY_TOL)
    has_classes = any(x.loss.argument in _ON_CLASSES for x in problem.statement.atoms(MeanLoss))
    with validator(problem, folds, random_state, tol, progress=progress) as (default, validate):
        plan = _plan(problem, default(), cheap, standardised)
        if not problem.statement.is_convex:  # Its local optima cannot be proven at a tiny λ.
            plan = plan._replace(beyond=0)
        return _grown(validate, plan, _LEAST_GAIN * has_classes)
