"""What each backend is told, so that it does its best on a scaled problem."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Options = dict[str, Any]


@dataclass(frozen=True)
class Backend:
    """One backend's dialect.

    Attributes
    ----------
    options : callable
        From the tolerance of the certificate and the number of variables, to the backend's options.
    time_option : str or None
        The name of its limit in seconds.
    interrupted : callable or None
        Whether its raw result says that it caught Ctrl-C, which cvxpy would report as a failure.
        None if it leaves Ctrl-C to Python.
    """

    options: Callable[[float, int], Options] = lambda tol, size: {}
    time_option: str | None = None
    interrupted: Callable[[Any], bool] | None = None


def _aim(tol: float, margin: float) -> float:
    """Residuals are not a gap, so a backend must aim below ``tol``, within what float64 allows."""
    return min(max(tol * margin, 1e-13), 1e-4)


def _clarabel(tol: float, size: int) -> Options:
    aim = _aim(tol, 1e-2)
    # With accept_unknown, a stalled run still hands over its last iterate for us to judge.
    return {"tol_gap_abs": aim, "tol_gap_rel": aim, "tol_feas": aim, "accept_unknown": True}


def _ecos(tol: float, size: int) -> Options:
    aim = _aim(tol, 1e-2)
    return {"abstol": aim, "reltol": aim, "feastol": aim, "max_iters": 200}


def _osqp(tol: float, size: int) -> Options:
    aim = _aim(tol, 1e-1)
    return {
        "eps_abs": aim,
        "eps_rel": aim,
        # Every problem here has a minimum, but a weak penalty looks like none at the default.
        "eps_dual_inf": 1e-14,
        "eps_prim_inf": 1e-14,
        "max_iter": 100_000,
        "scaling": 0,  # Its own equilibration undoes ours.
        "adaptive_rho_interval": 200,  # Adapting sooner keeps it from settling.
        "polishing": True,
    }


def _scs(tol: float, size: int) -> Options:
    import scs

    aim = _aim(tol, 1e-1)
    options: Options = {"eps_abs": aim, "eps_rel": aim, "eps_infeas": 1e-14, "max_iters": 100_000}
    if hasattr(scs, "LinearSolver"):  # Such releases prefer MKL, which is slower on these systems.
        options["linear_solver"] = "qdldl"
    return options


def _highs(tol: float, size: int) -> Options:
    aim = max(_aim(tol, 1e-1), 1e-10)  # It refuses anything smaller.
    return {
        "primal_feasibility_tolerance": aim,
        "dual_feasibility_tolerance": aim,
        # The default moves the minimiser, and without any it fails on dependent columns.
        "qp_regularization_value": 1e-11,
        # Its active-set method can cycle for ever.
        "qp_iteration_limit": 1000 + 20 * size,
    }


# The most reliable first.
BACKENDS = {
    "clarabel": Backend(_clarabel, "time_limit"),
    "ecos": Backend(_ecos, None, lambda raw: raw["info"]["exitFlag"] == -4),
    "scs": Backend(_scs, "time_limit_secs", lambda raw: raw["info"]["status_val"] == -5),
    "osqp": Backend(_osqp, "time_limit", lambda raw: raw.info.status_val == 10),
    "highs": Backend(_highs, "time_limit"),
}
