"""Solve a problem's cvxpy program with one of cvxpy's backends."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from pusolve.errors import InputError, unknown_choice
from pusolve.solvers.backends.base import BackendSolver
from pusolve.solvers.backends.scaling import Scaled, dual_hint
from pusolve.solvers.backends.settings import BACKENDS, Backend, Options
from pusolve.solvers.backends.warm import canonical_start
from pusolve.solvers.external import Answer

# ECOS_BB is ECOS again, for integers, and DIFFCP wraps the other backends.
_REPEATS = ("ecos_bb", "diffcp")
_FIRST_ORDER = ("osqp", "scs")


def _cones(backend: str) -> set[str]:
    """Return which of a quadratic objective, "SOC" and "ExpCone" a backend takes."""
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

    Those for linear programs alone are left out, since every problem has a quadratic penalty.
    """
    from cvxpy.reductions.solvers import defines

    names = [name.lower() for name in defines.INSTALLED_SOLVERS]
    ordered = dict.fromkeys([*(name for name in BACKENDS if name in names), *sorted(names)])
    return [name for name in ordered if name not in _REPEATS and "QP" in _cones(name)]


class CvxpySolver(BackendSolver):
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

    _bytes_per_entry = 400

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
        self._backend, self._options = BACKENDS.get(self._key, Backend()), options
        self._check_options()

    def __repr__(self) -> str:
        return f"CvxpySolver({', '.join([repr(self._key), *self._options_repr()])})"

    def _lacks(self, problem: Any) -> str | None:
        reason = problem._why_no_qp()
        needed = "ExpCone" if getattr(problem, "loss", None) == "logistic" else "SOC"
        return None if needed in _cones(self._key) else reason

    def _run(
        self, scaled: Scaled, kept: dict, tol: float, deadline: float, start: Answer | None
    ) -> Answer:
        from cvxpy.settings import SOLUTION_PRESENT

        from pusolve.problems.program import Model

        if "model" not in kept:
            model = Model(scaled.problem, scaled.units)
            program = model.minimise(scaled.problem._write_cvxpy(model))
            kept.update(model=model, program=program.problem, cache={})
        model, program, cache = kept["model"], kept["program"], kept["cache"]
        model.lam.value, model.one.value = scaled.lam, 1 / scaled.units.size
        size = sum(variable.size for variable in program.variables())
        # These are the steps of Problem.solve(), which hides the backend's result when it fails.
        data, chain, inverse = program.get_problem_data(
            self._key.upper(), solver_opts=self._settings(tol, size, math.inf)
        )
        if not _is_finite(data):  # ECOS would take it without a word.
            return Answer(None, claimed="not_run", note="The scaled program overflows float64.")
        if time.perf_counter() >= deadline:
            return Answer(None, claimed="time_limit", note="Compiling took all the time.")

        def call(options: Options) -> Any:
            options = {k: v for k, v in options.items() if k not in ("verbose", "use_quad_obj")}
            solve = chain.solver.solve_via_data
            return self._call(lambda: solve(data, True, self._verbose, options, cache))

        note = ""
        if self._key not in _FIRST_ORDER:
            cache.clear()  # Clarabel would keep the options and the equilibration of its last solve.
        elif start is not None and not cache:
            model.assign(*scaled.units.pack(np.asarray(start.coef), start.intercept))
            self._seed(data, cache, call, self._settings(tol, size, math.inf))
        options = self._settings(tol, size, deadline)
        if self._key == "ecos" and deadline < math.inf:
            allowed = options["max_iters"]
            options["max_iters"] = _ecos_iterations(data, call, options, deadline)
        elif self._backend.time_option is None and deadline < math.inf:
            note = f"time_limit cannot stop {self.name}: give CvxpySolver its own option for that."
        raw = call(options)
        if self._key == "ecos" and deadline < math.inf:
            if allowed > options["max_iters"] == raw["info"]["iter"]:
                note = f"The time limit allowed ECOS {options['max_iters']} iterations."
        result = chain.invert(raw, inverse)
        if result.status not in SOLUTION_PRESENT:
            note = f"{self.name} stopped with {result.status!r}. {note}".strip()
            return Answer(None, claimed=result.status, note=note)
        if not np.isfinite(result.primal_vars[model.v.id]).all():
            return Answer(np.full(model.v.size, np.nan), claimed=result.status, note=note)
        program.unpack(result)
        dual = (
            dual_hint(scaled, [slopes() for slopes in model.slopes]) if result.dual_vars else None
        )
        found = scaled.units.unpack(model.v.value, float(model.intercept.value))
        return Answer(*found, dual=dual, claimed=result.status, note=note)

    def _seed(self, data: dict, cache: dict, call: Callable, options: Options) -> None:
        """Put the variables' values where cvxpy looks for a warm start: its last solve."""
        x, y, s = canonical_start(data)
        if self._key == "scs":
            cache["SCS"] = {"x": x, "y": y, "s": s}
            return
        call(options | {"max_iter": 1, "polishing": False})
        cache["OSQP"][0].warm_start(x, y)


def _is_finite(data: dict) -> bool:
    arrays = (data.get(key) for key in ("P", "q", "c", "A", "b", "F", "G", "h"))
    values = (a.data if hasattr(a, "nnz") else a for a in arrays if a is not None)
    return all(np.isfinite(each).all() for each in values)


def _ecos_iterations(data: dict, call: Callable, options: Options, deadline: float) -> int:
    """Return how many iterations fit before the deadline. ECOS has no time limit, so time one."""
    allowed, G = options["max_iters"], data["G"]
    entries = G.nnz + (data["A"].nnz if data["A"] is not None else 0)
    # Far more than an iteration can take. If even that fits, the trial would be a waste.
    if allowed * 1e-6 * entries * max(1, math.sqrt(entries) / 100) < deadline - time.perf_counter():
        return allowed
    timing = call(options | {"max_iters": 1})["info"]["timing"]
    # The trial factorises twice: once for the starting point and once for its step.
    left = deadline - time.perf_counter() - timing["tsetup"]
    return int(min(max(left / (timing["tsolve"] / 2) - 1, 1), allowed))
