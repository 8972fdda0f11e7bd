"""``cross_validate``: a proven path for every fold, and its loss on the rows that were held out."""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pusolve.errors import NoSolutionError, NotConvergedError
from pusolve.linalg import threads
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.problems import Problem, require_problem
from pusolve.solvers import Path
from pusolve.solvers.advice import explain, warn_of_overfitting
from pusolve.solvers.driver import working
from pusolve.solvers.grid import read_lams
from pusolve.solvers.outputs import open_driver
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.solution import NO_SOLUTION
from pusolve.statistics.folds import Folds

_THREADED_ENTRIES = 100_000  # On less data, the folds would only wait for each other's turn.


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Stored):
    """The held-out loss of each λ, and the path on all rows.

    Attributes
    ----------
    lams : array of shape (n_lams,)
    losses : array of shape (n_folds, n_lams)
        The data terms of the risk on a fold's held-out rows. Infinite where it has no minimiser.
    mean, standard_error : arrays of shape (n_lams,)
        The latter is the sample deviation of the losses over √n_folds.
    lam_min, lam_1se : float
        The λ with the least mean, and the largest whose mean is within one standard error of that.
    path : Path
    """

    lams: Array
    losses: Array
    path: Path

    @property
    def mean(self) -> Array:
        return self.losses.mean(axis=0)

    @property
    def standard_error(self) -> Array:
        finite = np.isfinite(self.losses).all(axis=0)
        deviation = np.where(finite, self.losses, 0.0).std(axis=0, ddof=1)
        return np.where(finite, deviation, np.inf) / math.sqrt(len(self.losses))

    @property
    def lam_min(self) -> float:
        return float(self.lams[self.mean == self.mean.min()].max())

    @property
    def lam_1se(self) -> float:
        best = np.flatnonzero(self.lams == self.lam_min)[0]
        return float(self.lams[self.mean <= self.mean[best] + self.standard_error[best]].max())

    def __repr__(self) -> str:
        return (
            f"CrossValidation({len(self.losses)} folds, {len(self.lams)} values of lam, "
            f"lam_min={self.lam_min:.4g}, lam_1se={self.lam_1se:.4g})"
        )


class _StoppedError(Exception):
    """Another fold has failed, or the user has interrupted."""


def _relay(
    name: str, report: Callable[[str], None] | None, stop: threading.Event, line: str
) -> None:
    """Pass on a line of progress. It is also where a fold in another thread learns to stop."""
    if stop.is_set():
        raise _StoppedError
    if report:
        report(f"{name}, {line}")


def cross_validate(
    problem: Problem,
    lams: Iterable[float] | None = None,
    *,
    folds: Any = 10,
    random_state: Any = 0,
    tol: float = 1e-8,
    time_limit: float | None = None,
    progress: Progress = False,
) -> CrossValidation:
    """Fit a path to the training rows of each fold, and measure it on the others.

    Every fit is proven. Each sample of rows is split on its own, and terms on the same rows share
    their folds.

    Parameters
    ----------
    problem : Problem
    lams : sequence of float, optional
        The default is that of ``solve_path``.
    folds : int, array of labels, or scikit-learn splitter
        A number of folds is stratified by class. With several samples, the labels of their rows
        follow each other in the order of ``problem.samples``.
    random_state : int or None
        Shuffles the rows, for a number of folds.
    tol, time_limit, progress
        As for ``solve``. The limit covers all folds.

    Raises
    ------
    InputError
        If a fold has no rows of some sample on one side, or trains on no row of some class.
    NotConvergedError
        If a fit cannot be proven.
    NoSolutionError
        If no λ has a minimiser in every fold.
    """
    require_problem(problem)
    given, stop = None if lams is None else read_lams(problem, lams), threading.Event()
    problem = problem.replace(lam=problem.lam or 1.0 if given is None else given.min())
    with reporter(progress) as report, working(), threads.claimed() as workers:
        split = Folds(problem, folds, random_state)
        names = [*(f"fold {name!r}" for name in split.names), "all rows"]

        def named(fold: int) -> Callable[[str], None]:
            return partial(_relay, names[fold], report, stop)

        whole = open_driver(split.training(-1), "auto", tol, time_limit, named(-1))
        grid = whole.default_lams() if given is None else given

        def fit(fold: int) -> Any:
            """Return the path on all rows, or a fold's losses."""
            name, driver = names[fold], whole
            if fold >= 0:
                driver = open_driver(split.training(fold), "auto", tol, None, named(fold))
                driver.deadline = whole.deadline
            with working():
                try:
                    path = driver.path(grid, None, strict=True)
                except NotConvergedError as error:
                    raise NotConvergedError(f"On {name}: {error}", error.solution) from None
                if fold < 0:
                    return path
                solved, losses = ~np.isin(path.statuses, NO_SOLUTION), np.full(len(grid), np.inf)
                if solved.any():
                    losses[solved] = split.held_out(
                        fold, path.coefs[solved], path.intercepts[solved]
                    )
                else:
                    first = int(grid.argmax())
                    reason = explain(problem.replace(lam=grid[first]), path[first])
                    raise NoSolutionError(f"No lam has a solution on {name}. {reason}", path[first])
            return np.nan_to_num(losses, nan=np.inf, posinf=np.inf)

        samples = problem.statement.samples
        large = sum(rows.n_entries for rows in samples) >= _THREADED_ENTRIES
        workers = workers if large and problem.statement.in_memory else 1
        path, *losses = _each(fit, range(-1, len(split.names)), workers, stop)
    found = CrossValidation(path.lams, np.array(losses), path)
    best = int(np.flatnonzero(path.lams == found.lam_min)[0])
    warn_of_overfitting(problem, path.lams[best : best + 1], path[best : best + 1])
    return found


def _each(
    fit: Callable[[int], Any], folds: range, workers: int, stop: threading.Event
) -> list[Any]:
    if workers == 1:
        return list(map(fit, folds))
    with ThreadPoolExecutor(workers, initializer=threads.limit_worker) as pool:
        try:
            return list(pool.map(fit, folds))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
