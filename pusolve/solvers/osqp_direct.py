"""Call OSQP directly, on our own matrices."""

from functools import partial
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.problems.qp import QP, QPWriter
from pusolve.solvers.backends.base import BackendSolver
from pusolve.solvers.backends.cost import Cost, estimate
from pusolve.solvers.backends.scaling import Scaled, dual_hint
from pusolve.solvers.backends.warm import multipliers
from pusolve.solvers.external import Answer

_OUT_OF_TIME = 8
# Solved, nearly solved, and the two limits. After any other status x holds 2.143e9, not an iterate.
_HAS_ITERATE = (1, 2, 7, _OUT_OF_TIME)
_NO_LIMIT = 1e10


class OSQPSolver(BackendSolver):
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
        self._options = settings
        self._check_options()

    def __repr__(self) -> str:
        return f"OSQPSolver({', '.join(self._options_repr())})"

    def _lacks(self, problem: Any) -> str | None:
        return problem._why_no_qp()

    def _cost(self, problem: Any) -> Cost:
        return estimate(problem, bytes_per_entry=150)

    def _run(
        self, scaled: Scaled, kept: dict, tol: float, deadline: float, start: Answer | None
    ) -> Answer:
        writer = QPWriter(scaled.problem, scaled.units, scaled.lam)
        qp = scaled.problem._write_qp(writer)
        settings = {"verbose": False, "time_limit": _NO_LIMIT}
        solver = _prepared(qp, settings | self._settings(tol, len(qp.q), deadline), kept)
        if start is not None:
            x = writer.complete(np.asarray(start.coef), start.intercept)
            solver.warm_start(x, kept["y"] if "y" in kept else _multipliers(qp, x))
        result = self._call(partial(solver.solve, raise_error=False))
        status = result.info.status_val
        claimed = "time_limit" if status == _OUT_OF_TIME else result.info.status
        if status not in _HAS_ITERATE:
            return Answer(None, claimed=claimed, note=f"OSQP stopped with {claimed!r}.")
        kept["y"] = result.y.copy()
        dual = dual_hint(scaled, [slopes(result.x, result.y) for slopes in writer.slopes])
        return Answer(*scaled.units.unpack(*qp.unpack(result.x)), dual=dual, claimed=claimed)


def _prepared(qp: QP, settings: dict[str, Any], kept: dict) -> Any:
    """Set OSQP up, or update the one that a path has kept. λ changes only P and the bounds."""
    import osqp

    solver, last = kept.get("osqp", (None, None))
    if solver is None or not np.array_equal(qp.P.indptr, last.P.indptr):
        solver = osqp.OSQP()
        # OSQP keeps the matrix that it is given, and writes later updates into it.
        solver.setup(qp.P.copy(), qp.q, qp.A, qp.l, qp.u, **settings)
    else:
        solver.update(l=qp.l, u=qp.u)
        if not np.array_equal(qp.P.data, last.P.data):
            solver.update(Px=qp.P.data)  # The ordering and the symbolic factorisation are kept.
        solver.update_settings(time_limit=settings["time_limit"])
    kept["osqp"] = solver, qp
    return solver


def _multipliers(qp: QP, x: Array) -> Array:
    y = multipliers(qp.A, qp.P @ x + qp.q, qp.A @ x - qp.l)
    # The multiplier of a lower bound is at most zero.
    return np.where(qp.l == qp.u, y, np.minimum(y, 0))
