"""Solve a problem with several outputs: one by one if nothing ties them, and else as one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pusolve.linalg.rounding import gamma
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.problems.answers import split_answer
from pusolve.problems.base import Stated
from pusolve.problems.several import OutputLoss
from pusolve.rows import OutOfTimeError
from pusolve.solvers.driver import Driver
from pusolve.solvers.path import Path
from pusolve.solvers.solution import Solution
from pusolve.solvers.table import AsTyped, is_users
from pusolve.solvers.targets import solve_targets

# The status of several outputs is the first of these that any of them has.
_STATUSES = "infeasible", "unbounded", "failed", "inaccurate", "local", "unattained", "optimal"
_ROUNDED = gamma(12)  # Twice what unpacking moves an intercept by, as a share of the largest.
_SUMMED = (
    "objective",
    "lower_bound",
    "gap",
    "excess",
    "scale",
    "seconds",
    "solver_seconds",
    "passes",
)


def open_driver(problem: Problem, *options: Any) -> "Driver":
    return (Driver if problem.layout is None else OutputsDriver)(problem, *options)


def _centred(problem: Problem) -> Problem:
    assert problem.layout
    statement = problem.layout.centred().flat()
    return Stated.of(problem, statement, fit_intercept=False, made=(_centred, problem))


class OutputsDriver(Driver):
    """Drives the problems that stand for one with several outputs, and joins their answers."""

    def __init__(self, problem: Problem, *options: Any, centres: bool = True) -> None:
        super().__init__(problem, *options)
        assert problem.layout
        self._layout, self._options = problem.layout, options
        self._apart = self._layout.is_separable and not is_users(self.solver)
        if centres and not is_users(self.solver):
            self._layout = self._layout.centred()

    def _driver(self, problem: Problem) -> Driver:
        driver = Driver(problem, *self._options)
        driver.deadline = self.deadline
        driver.solver = self.solver.for_path() if hasattr(self.solver, "for_path") else self.solver
        if is_users(self.solver):
            driver.solver = AsTyped(driver.solver, self.problem)
        return driver

    @cached_property
    def _flat(self) -> Driver:
        is_plain = self._layout.centre is None
        return self._driver(self.problem.flat() if is_plain else _centred(self.problem))

    def _uncentred(self, intercepts: Array) -> Driver | None:
        """Return a driver that does not centre, if rounding these would show in the proof."""
        most = np.sqrt(self.tol) / (100 * _ROUNDED)
        if self._layout.centre is None or not np.any(np.abs(intercepts) > most):
            return None
        driver = OutputsDriver(self.problem, *self._options, centres=False)
        driver.deadline = self.deadline
        return driver

    def _each(self, start: Any, visit: Callable[[Driver, Any], Any]) -> list[Any]:
        layout = self._layout
        flat = None if start is None else layout.pack(*split_answer(start))
        if not self._apart:
            return [visit(self._flat, flat)]
        starts = (
            [None] * layout.shape[0] if flat is None else zip(*layout.unpack(flat), strict=True)
        )
        return [visit(self._driver(self.problem.single(k)), own) for k, own in enumerate(starts)]

    def default_lams(self) -> Array:
        if not self._apart:
            return self._flat.default_lams()
        ends = np.array(self._each(None, lambda driver, _: driver.default_lams()))
        return ends[ends[:, 0].argmax()]

    def shares(self, lams: Array, trace: list[Any]) -> bool:
        return not self._apart and self._flat.shares(lams, trace)

    def _at_once(self, lams: Array) -> Path | None:
        try:
            return solve_targets(self, lams) if self.solver is None else None
        except OutOfTimeError:
            return None

    def answer(self, start: Any, *, strict: bool) -> Solution:
        if path := self._at_once(np.array([self.problem.lam])):
            return path[0]
        found = self._joined(self._each(start, lambda one, own: one.answer(own, strict=strict)))
        other = self._uncentred(np.asarray(found.intercept))
        return other.answer(start, strict=strict) if other else found

    def path(self, lams: Array, start: Any, *, strict: bool) -> Path:
        if path := self._at_once(lams):
            return path
        paths = self._each(start, lambda driver, own: driver.path(lams, own, strict=strict))
        columns = {name: np.array([getattr(path, name) for path in paths]) for name in Path.COLUMNS}
        coefs, intercepts = self._model(columns["coefs"], columns["intercepts"])
        if other := self._uncentred(intercepts):
            return other.path(lams, start, strict=strict)
        blur = self._blur(intercepts, columns["objectives"], columns["gaps"])
        return Path(
            lams,
            lambda index: self._joined([path[index] for path in paths]),
            coefs=coefs,
            intercepts=intercepts,
            objectives=columns["objectives"].sum(axis=0),
            gaps=columns["gaps"].sum(axis=0) + 3 * blur,
            statuses=[min(each, key=_STATUSES.index) for each in columns["statuses"].T],
        )

    def _model(self, coefs: Array, intercepts: Array) -> tuple[Array, Array]:
        """Join the arrays of the problems that were solved, which the first axis runs over."""
        if self._apart:
            return np.moveaxis(coefs, 0, -2), np.moveaxis(intercepts, 0, -1)
        return self._layout.unpack(coefs[0])

    def _blur(self, intercepts: Array, objectives: Array, gaps: Array) -> Any:
        """Bound what adding the objectives loses, and what centring the intercepts can cost."""
        statement, K = self.problem.statement, self._layout.shape[0]
        mass = sum(abs(float(m)) for risk in statement.risks for m, _ in risk.select(OutputLoss))
        shift = _ROUNDED * np.abs(intercepts).max(axis=-1) * (self._layout.n_intercepts < K)
        # A softmax bends by at most its mass, so a small gap bounds its slope in the intercepts.
        size = np.abs(objectives).sum(axis=0)
        slope = np.sqrt(2 * mass * (gaps.sum(axis=0) + self.tol * size)) + mass * shift
        return np.nan_to_num(shift * np.fmin(mass, slope) + gamma(K) * size, posinf=0.0)

    def _joined(self, found: Sequence[Solution]) -> Solution:
        def stacked(name: str) -> Array:
            return np.array([getattr(each, name) for each in found])

        worst = min(found, key=lambda each: _STATUSES.index(each.status))
        coef, intercept = self._model(stacked("coef"), stacked("intercept"))
        fields = {name: stacked(name).sum().item() for name in _SUMMED}
        blur = float(self._blur(intercept, stacked("objective"), stacked("gap")))
        fields["gap"] += 3 * blur  # For the objective, for the bound, and for these two roundings.
        fields["lower_bound"] -= blur
        fields["excess"] += blur
        if worst.ray:
            rays = (each.ray if each is worst else (0 * worst.ray[0], 0.0) for each in found)
            fields["ray"] = self._model(*map(np.array, zip(*rays, strict=True)))
        for name in "notes", "assumptions":
            fields[name] = tuple(dict.fromkeys(sum((getattr(each, name) for each in found), ())))
        fields |= {"violation": stacked("violation").max(), "multipliers": self._multipliers(found)}
        fields |= {
            "coef": coef,
            "intercept": intercept,
            "feature_names": self.problem.feature_names,
        }
        return replace(worst, dual=None, **fields).with_dual(partial(self._dual_of, found))

    def _multipliers(self, found: Sequence[Solution]) -> tuple[Array, ...]:
        """Return for each matrix penalty and each constraint a row of multipliers an output."""
        (K, d), own = self._layout.shape, list(found[0].multipliers)
        if self._apart or not own:
            return tuple(map(np.array, zip(*(each.multipliers for each in found), strict=False)))
        joined = []
        for atom in self.problem.statement.multiplied:
            flat = np.asarray(sum(own.pop(0) for _ in range(K if hasattr(atom, "radius") else 1)))
            joined.append((flat[: K * d] if atom.matrix is None else flat).reshape(K, -1))
        return tuple(joined)

    def _dual_of(self, found: Sequence[Solution]) -> Array | None:
        """Return the slope of each row's loss in each of its scores."""
        if any(each.dual is None for each in found):
            return None
        if self._apart:
            return np.column_stack([np.asarray(each.dual) for each in found])
        flat, pieces = np.asarray(found[0].dual), []
        for atom in self.problem.statement.atoms(OutputLoss):
            own, flat = np.split(flat, [atom.rows.n_rows * atom.outputs.per_observation])
            pieces.append(atom.slopes(own.reshape(atom.rows.n_rows, -1)))
        return np.concatenate(pieces)
