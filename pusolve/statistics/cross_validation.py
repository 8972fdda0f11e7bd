"""``cross_validate``: a proven path for every fold, and its loss on the rows that were held out."""

import gc
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pusolve.errors import NoSolutionError, NotConvergedError
from pusolve.linalg import threads
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.options import as_time_limit
from pusolve.problems import Problem, require_problem
from pusolve.solvers import Path
from pusolve.solvers.advice import explain, warn_of_overfitting
from pusolve.solvers.driver import Driver, working
from pusolve.solvers.grid import read_lams
from pusolve.solvers.outputs import open_driver
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.solution import NO_SOLUTION
from pusolve.statistics.folds import Folds

T = TypeVar("T")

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


@dataclass
class FoldLoop:
    """The one loop over folds. ``pose`` takes a fold's place in ``names``, and gives its problem.

    A fold resumes from its last answer, so a grid may be tried a few values at a time.
    """

    pose: Callable[[int], Problem]
    names: Sequence[str]
    tol: float
    report: Callable[[str], None] | None = None
    solver: Any = "auto"
    strict: bool = True
    workers: int = 1
    deadline: float = math.inf

    def __post_init__(self) -> None:
        self._stop, self._last = threading.Event(), dict[int, tuple[float, Any]]()

    def _relay(self, fold: int, line: str) -> None:
        """Pass on a line of progress. It is also where a fold in another thread learns to stop."""
        if self._stop.is_set():
            raise _StoppedError
        if self.report:
            self.report(f"{self.names[fold]}, {line}")

    def driver(self, fold: int) -> Driver:
        driver = open_driver(
            self.pose(fold), self.solver, self.tol, None, partial(self._relay, fold)
        )
        driver.deadline = self.deadline
        if hasattr(driver.solver, "for_path"):
            driver.solver = driver.solver.for_path()
        return driver

    def _path(self, fold: int, lams: Array, trace: list[Any] | None) -> Path:
        driver, (above, start) = self.driver(fold), self._last.get(fold, (0.0, None))
        try:
            with driver.working():
                if trace is not None:
                    driver.shares(lams, trace)
                path = driver.path(lams, start if above >= lams.max() else None, strict=self.strict)
        except NotConvergedError as error:
            raise NotConvergedError(f"On {self.names[fold]}: {error}", error.solution) from None
        if path.statuses[k := int(lams.argmin())] == "infeasible":  # It is so in every fold.
            raise NoSolutionError(explain(driver.problem, path[k]), path[k])
        if has_model(path)[k]:
            self._last[fold] = lams[k], (path.coefs[k].copy(), path.intercepts[k])
        return path

    def run(self, lams: Array, judge: Callable[[int, Path], T]) -> list[T]:
        """Return what ``judge`` makes of each fold's path."""
        trace: list[Any] | None = []

        def fit(fold: int) -> T:
            gc.collect(1)  # A solve leaves cycles, which would keep the last fold's rows alive.
            return judge(fold, self._path(fold, lams, trace))

        if self.workers == 1:
            return list(map(fit, range(len(self.names))))
        with working():
            leads = self.driver(0).shares(lams, [])
        first = [fit(0)] if leads else []  # The others start from its answers.
        trace = trace or None
        with ThreadPoolExecutor(self.workers, initializer=threads.limit_worker) as pool:
            try:
                return first + list(pool.map(fit, range(len(first), len(self.names))))
            except BaseException:
                self._stop.set()
                pool.shutdown(cancel_futures=True)
                raise


def has_model(path: Path) -> Any:
    """Return which solves gave coefficients to judge, and not a failure or a proof of none."""
    return ~np.isin(path.statuses, (*NO_SOLUTION, "failed"))


@contextmanager
def validator(
    problem: Problem,
    folds: Any,
    random_state: Any,
    tol: float,
    time_limit: float | None = None,
    progress: Progress = False,
) -> Iterator[tuple[Callable[[], Array], Callable[[Array], CrossValidation]]]:
    """Split the rows once, and yield functions that give the default grid, and try any grid."""
    with reporter(progress) as report, working(), threads.claimed() as workers:
        split, statement = Folds(problem, folds, random_state), problem.statement
        names = ["all rows", *(f"fold {name!r}" for name in split.names)]
        loop = FoldLoop(lambda place: split.training(place - 1), names, tol, report)
        loop.deadline = time.perf_counter() + (as_time_limit(time_limit) or math.inf)
        large = sum(rows.n_entries for rows in statement.samples) >= _THREADED_ENTRIES
        loop.workers = workers if large and statement.in_memory else 1

        def judge(place: int, path: Path) -> Any:
            """Return the path on all rows, or a fold's losses."""
            if not place:
                return path
            solved, losses = has_model(path), np.full(len(path), np.inf)
            if not solved.any():
                top = path[int(path.lams.argmax())]
                reason = explain(problem.replace(lam=path.lams.max()), top)
                raise NoSolutionError(f"No lam has a solution on {names[place]}. {reason}", top)
            with working():
                models = path.coefs[solved], path.intercepts[solved]
                losses[solved] = split.held_out(place - 1, *models)
            return np.nan_to_num(losses, nan=np.inf, posinf=np.inf)

        def validate(lams: Array) -> CrossValidation:
            path, *losses = loop.run(lams, judge)
            return CrossValidation(path.lams, np.array(losses), path)

        yield (lambda: loop.driver(0).default_lams()), validate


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
    given = None if lams is None else read_lams(problem, lams)
    problem = problem.replace(lam=problem.lam or 1.0 if given is None else given.min())
    with validator(problem, folds, random_state, tol, time_limit, progress) as (default, validate):
        found = validate(default() if given is None else given)
    best = int(np.flatnonzero(found.lams == found.lam_min)[0])
    warn_of_overfitting(problem, found.lams[best : best + 1], found.path[best : best + 1])
    return found
