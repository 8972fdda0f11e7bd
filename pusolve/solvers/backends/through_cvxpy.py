"""Solve a problem's cvxpy program with one of cvxpy's backends."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.errors import InputError, unknown_choice
from pusolve.moved import Stored
from pusolve.problems import MeanLoss, Problem
from pusolve.programs.reasons import cones_needed
from pusolve.rows.matrices import stored_values
from pusolve.solvers.backends.base import BackendSolver, Request, hints
from pusolve.solvers.backends.cost import Cost, estimate
from pusolve.solvers.backends.settings import BACKENDS, Options
from pusolve.solvers.backends.warm import canonical_start, move_origin
from pusolve.solvers.external import Answer

# ECOS_BB is ECOS again, for integers, and DIFFCP wraps the other backends.
_REPEATS = ("ecos_bb", "diffcp")


def _cones(backend: str) -> set[str]:
    """Return the names of the cones that a backend takes, and "QP" for a quadratic objective."""
    from cvxpy.reductions.solvers import defines

    conic = defines.SOLVER_MAP_CONIC.get(backend.upper())
    cones = {cone.__name__ for cone in conic.SUPPORTED_CONSTRAINTS} if conic else set()
    if "PSD" in cones:  # cvxpy writes a second-order cone as a semidefinite one.
        cones.add("SOC")
    if "SOC" in cones or backend.upper() in defines.SOLVER_MAP_QP:
        cones.add("QP")
    return cones


def installed_backends() -> list[str]:
    """Return the lower-case names of the installed backends, the most reliable first.

    Those for linear programs alone are left out, since most problems have a quadratic penalty.
    """
    from cvxpy.reductions.solvers import defines

    names = [name.lower() for name in defines.INSTALLED_SOLVERS]
    ordered = dict.fromkeys([*(name for name in BACKENDS if name in names), *sorted(names)])
    return [name for name in ordered if name not in _REPEATS and "QP" in _cones(name)]


class CvxpySolver(Stored, BackendSolver):
    """Solve a problem's cvxpy program, scaled, with a backend.

    Parameters
    ----------
    backend : str
        "clarabel", "ecos", "scs", "osqp", "highs", or any other that cvxpy finds installed.
    **options
        The backend's own, such as ``max_iter``, and ``verbose``. They replace ours, and apply to
        the scaled problem.

    Raises
    ------
    InputError
        If the backend is not installed, or does not take the options.
    """

    def __init__(self, backend: str, **options: Any) -> None:
        self._key = str(backend).lower().removeprefix("cvxpy:")
        if self._key not in (installed := installed_backends()):
            if self._key in BACKENDS:
                raise InputError(
                    f"The backend {self._key!r} is not installed. Install it, or use one of: "
                    f"{', '.join(installed)}."
                )
            raise unknown_choice("backend", backend, installed)
        self.name = f"cvxpy:{self._key}"
        self._options = options
        self._check_options()

    def __repr__(self) -> str:
        return f"CvxpySolver({', '.join([repr(self._key), *self._options_repr()])})"

    def _lacks(self, problem: Problem) -> str | None:
        for cone, reason in cones_needed(problem).items():
            if cone not in _cones(self._key):
                return reason
        functions = (atom.loss.atom for atom in problem.statement.atoms(MeanLoss))
        if not all(map(self._takes, filter(None, functions))):
            return "it lacks a cone that the cvxpy function of Loss.smooth needs"
        return None

    def _takes(self, function: Callable[[Any], Any]) -> bool:
        import cvxpy as cp

        trial = cp.Problem(cp.Minimize(cp.sum(function(cp.Variable(2)))))
        try:
            trial.get_problem_data(self._key.upper())
        except cp.SolverError:
            return False
        return True

    def _cost(self, problem: Problem) -> Cost:
        return estimate(problem, bytes_per_entry=400, dense_in_features=self._key == "highs")

    def _run(self, request: Request, kept: dict) -> Answer:
        from cvxpy.settings import NUM_ITERS, SOLUTION_PRESENT

        from pusolve.programs.cvxpy_writer import CvxpyWriter

        units, start, deadline = request.units, request.start, request.deadline
        if "writer" not in kept:
            writer = CvxpyWriter(request.problem, units)
            kept.update(writer=writer, program=writer.write(), cache={})
        writer, program, cache = kept["writer"], kept["program"], kept["cache"]
        writer.move(request.problem.lam, units.size)
        if start is not None:
            writer.assign(*units.pack(np.asarray(start.coef), start.intercept))
        size = sum(each.size for each in program.variables())
        untimed = self._settings(replace(request, deadline=math.inf), size)
        # These are the steps of Problem.solve(), which hides the backend's result when it fails.
        data, chain, inverse = program.get_problem_data(self._key.upper(), solver_opts=untimed)
        if not _is_finite(data):  # ECOS would take it without a word.
            return Answer(None, claimed="not_run", note="The scaled program overflows float64.")
        if time.perf_counter() >= deadline:
            return Answer(None, claimed="time_limit", note="Compiling used up the time limit.")

        def call(options: Options) -> Any:
            options = {k: v for k, v in options.items() if k not in ("verbose", "use_quad_obj")}
            solve = chain.solver.solve_via_data
            with self._backend.around(options):
                return self._call(lambda: solve(data, True, self._verbose, options, cache))

        if self._key not in ("osqp", "scs"):
            cache.clear()  # Clarabel would keep the options and the scaling of its last solve.
        elif start is not None and not cache:
            self._seed(data, cache, call, untimed)
        # A linear program, which has no "q", goes to HiGHS's simplex method instead.
        may_stall = self._key == "highs" and program.constraints and "q" in data
        shift = move_origin(data, writer.v) if may_stall else 0.0
        raw, note = self._call_in_time(data, call, self._settings(request, size), deadline)
        result = chain.invert(raw, inverse)
        count = result.attr.get(NUM_ITERS)
        report = {"claimed": result.status, "iterations": None if count is None else int(count)}
        if result.status not in SOLUTION_PRESENT:
            note = f"{self.name} stopped with {result.status!r}. {note}".strip()
            return Answer(None, note=note, **report)
        program.unpack(result)
        v, c = writer.v.value + shift, float(writer.c.value or 0.0)  # No term need hold c.
        writer.assign(v, c)
        if result.dual_vars or not program.constraints:
            report |= hints(writer)
        return Answer(*units.unpack(v, c), note=note, **report)

    def _seed(self, data: dict, cache: dict, call: Callable, options: Options) -> None:
        """Put the variables' values where cvxpy looks for a warm start: in its last solve."""
        x, y, s = canonical_start(data)
        if self._key == "scs":
            cache["SCS"] = {"x": x, "y": y, "s": s}
        else:
            call(options | {"max_iter": 1, "polishing": False})
            cache["OSQP"][0].warm_start(x, y)

    def _call_in_time(
        self, data: dict, call: Callable, options: Options, deadline: float
    ) -> tuple[Any, str]:
        """Return the backend's raw result, and a note if it has no time limit of its own."""
        if deadline == math.inf or self._backend.time_option:
            return call(options), ""
        if self._key != "ecos":
            note = f"time_limit cannot stop {self.name}: give CvxpySolver its own option for that."
            return call(options), note
        limit, G = options["max_iters"], data["G"]
        # Far more than an iteration can take. If even that fits, a trial would be a waste.
        if limit * 1e-6 * G.nnz * max(1, math.sqrt(G.nnz) / 100) < deadline - time.perf_counter():
            return call(options), ""
        # So time one iteration. With the starting point, that makes two factorisations.
        raw, allowed = call(options | {"max_iters": 1}), 1
        timing = raw["info"]["timing"]
        left = deadline - time.perf_counter() - timing["tsetup"]
        if (fits := int(2 * left / max(timing["tsolve"], 1e-6)) - 1) > 1:
            allowed = min(fits, limit)
            raw = call(options | {"max_iters": allowed})
        cut_short = allowed < limit and raw["info"]["exitFlag"] != 0
        note = f"The time limit allowed ECOS {allowed} of its {limit} iterations."
        return raw, note if cut_short else ""


def _is_finite(data: dict) -> bool:
    arrays = (data.get(key) for key in ("P", "q", "c", "A", "b", "F", "G", "h"))
    return all(np.isfinite(stored_values(each)).all() for each in arrays if each is not None)
