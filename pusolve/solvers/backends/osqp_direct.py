"""Call OSQP directly, on our own matrices."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.problems import Problem
from pusolve.programs import QP, why_no_qp
from pusolve.programs.qp import QPWriter
from pusolve.solvers.backends.base import BackendSolver, Request, hints
from pusolve.solvers.backends.cost import Cost, estimate
from pusolve.solvers.backends.warm import multipliers
from pusolve.solvers.external import Answer

_OUT_OF_TIME = 8
# Solved, nearly solved, and the two limits. After any other status x holds 2.143e9, not an iterate.
_HAS_ITERATE = (1, 2, 7, _OUT_OF_TIME)
_CLAIMS = {
    3: "infeasible",
    4: "infeasible_inaccurate",
    5: "unbounded",
    6: "unbounded_inaccurate",
    _OUT_OF_TIME: "time_limit",
}
_NO_LIMIT = 1e10


class OSQPSolver(Stored, BackendSolver):
    """Solve a problem's QP with OSQP, without cvxpy.

    Parameters
    ----------
    **settings
        OSQP's own, such as ``max_iter``. They replace ours, and apply to the scaled problem.

    Raises
    ------
    InputError
        If OSQP does not take the settings.
    """

    name = _key = "osqp"

    def __init__(self, **settings: Any) -> None:
        import_module("osqp")  # Now, so that it is not counted in the time of a solve.
        self._options = settings
        self._check_options()

    def __repr__(self) -> str:
        return f"OSQPSolver({', '.join(self._options_repr())})"

    def _lacks(self, problem: Problem) -> str | None:
        return why_no_qp(problem)

    def _cost(self, problem: Problem) -> Cost:
        return estimate(problem, bytes_per_entry=150)

    def _run(self, request: Request, kept: dict) -> Answer:
        writer = QPWriter(request.problem, request.units)
        qp, start = writer.write(), request.start
        settings = {"verbose": False, "time_limit": _NO_LIMIT}
        solver = _prepared(qp, settings | self._settings(request, len(qp.q)), kept)
        if start is not None:
            x = writer.complete(np.asarray(start.coef), start.intercept)
            solver.warm_start(x, kept["y"] if "y" in kept else _multipliers(qp, x))
        result = self._call(partial(solver.solve, raise_error=False))
        status, iterations = result.info.status_val, int(result.info.iter)
        claimed = _CLAIMS.get(status, result.info.status)
        if status not in _HAS_ITERATE:
            note = f"OSQP stopped with {result.info.status!r}."
            return Answer(None, claimed=claimed, note=note, iterations=iterations)
        writer.x = result.x
        writer.y = kept["y"] = result.y.copy()
        model = request.units.unpack(*qp.unpack(result.x))
        return Answer(*model, claimed=claimed, iterations=iterations, **hints(writer))


def _prepared(qp: QP, settings: dict[str, Any], kept: dict) -> Any:
    """Set OSQP up, or update the one that a path has kept. λ leaves A as it is."""
    import osqp

    solver, last = kept.get("osqp", (None, None))
    if solver is None or not np.array_equal(qp.P.indptr, last.P.indptr):
        solver = osqp.OSQP()
        # OSQP keeps the matrix that it is given, and writes later updates into it.
        solver.setup(qp.P.copy(), qp.q, qp.A, qp.l, qp.u, **settings)
    else:
        solver.update(q=qp.q, l=qp.l, u=qp.u)
        if not np.array_equal(qp.P.data, last.P.data):
            solver.update(Px=qp.P.data)  # The ordering and the symbolic factorisation are kept.
        solver.update_settings(time_limit=settings["time_limit"])
    kept["osqp"] = solver, qp
    return solver


def _multipliers(qp: QP, x: Array) -> Array:
    below, above = qp.A @ x - qp.l, qp.u - qp.A @ x
    y = multipliers(qp.A, qp.P @ x + qp.q, np.minimum(below, above))
    # The multiplier of a lower bound is at most zero, and that of an upper one at least zero.
    return np.where(qp.l == qp.u, y, np.where(below < above, np.minimum(y, 0), np.maximum(y, 0)))
