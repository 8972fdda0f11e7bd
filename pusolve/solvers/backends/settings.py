"""What each backend is told, so that it does its best on a scaled problem."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

Options = dict[str, Any]


@dataclass(frozen=True)
class Task:
    """What a backend's options depend on.

    Attributes
    ----------
    tol : float
        The tolerance of the certificate.
    size : int
        The number of variables.
    """

    tol: float
    size: int
    may_be_unbounded: bool = False
    may_be_infeasible: bool = False


@dataclass(frozen=True)
class Backend:
    """One backend's dialect.

    Attributes
    ----------
    options : callable
        From a task to the backend's options.
    time_option : str or None
        The name of its limit in seconds.
    interrupted : callable or None
        Whether its raw result says that it caught Ctrl-C, which cvxpy would report as a failure.
        None if it leaves Ctrl-C to Python.
    rivals : mapping
        From an option that a user may give, to ours for the same thing under another name.
    nested : str or None
        The option that holds a dictionary of more options.
    around : callable
        From the options, to the context in which the backend must run.
    """

    options: Callable[[Task], Options] = lambda task: {}
    time_option: str | None = None
    interrupted: Callable[[Any], bool] | None = None
    rivals: Mapping[str, str] = field(default_factory=dict)
    nested: str | None = None
    around: Callable[[Options], AbstractContextManager] = nullcontext

    def merged(self, task: Task, given: Options) -> Options:
        """Return our options, with the user's in place of those that they clash with."""
        given = dict(given)
        if self.nested:
            given |= given.pop(self.nested, {})
        replaced = {self.rivals.get(name) for name in given}
        return {k: v for k, v in self.options(task).items() if k not in replaced} | given


def _aim(tol: float, margin: float) -> float:
    """Residuals are not a gap, so a backend must aim below ``tol``, within what float64 allows."""
    return min(max(tol * margin, 1e-13), 1e-4)


def _suspicion(possible: bool) -> float:
    """Return the tolerance for saying that there is no solution.

    At the backends' defaults a weak penalty looks like none. Where a minimum is certain, the test
    is as good as switched off.
    """
    return 1e-9 if possible else 1e-14


def _clarabel(task: Task) -> Options:
    aim = _aim(task.tol, 1e-2)
    # With accept_unknown, a stalled run still hands over its last iterate for us to judge.
    return {"tol_gap_abs": aim, "tol_gap_rel": aim, "tol_feas": aim, "accept_unknown": True}


def _ecos(task: Task) -> Options:
    # Its residuals stall near 1e-9. Asked for less, it calls a good answer inaccurate.
    aim = _aim(task.tol, 1e-1)
    return {"abstol": aim, "reltol": aim, "feastol": _aim(task.tol, 1), "max_iters": 200}


def _osqp(task: Task) -> Options:
    aim = _aim(task.tol, 1e-1)
    return {
        "eps_abs": aim,
        "eps_rel": aim,
        "eps_dual_inf": _suspicion(task.may_be_unbounded),
        "eps_prim_inf": _suspicion(task.may_be_infeasible),
        "max_iter": 100_000,
        "scaling": 0,  # Its own equilibration undoes ours.
        "adaptive_rho_interval": 200,  # Adapting sooner keeps it from settling.
        "polishing": True,
    }


def _scs(task: Task) -> Options:
    import scs

    aim = _aim(task.tol, 1e-1)
    options: Options = {"eps_abs": aim, "eps_rel": aim, "max_iters": 100_000}
    options["eps_infeas"] = _suspicion(task.may_be_unbounded or task.may_be_infeasible)
    if hasattr(scs, "LinearSolver"):  # Such releases prefer MKL, which is slower on these systems.
        options["linear_solver"] = "qdldl"
    return options


def _highs(task: Task) -> Options:
    aim = max(_aim(task.tol, 1e-1), 1e-10)  # It refuses anything smaller.
    return {
        "primal_feasibility_tolerance": aim,
        "dual_feasibility_tolerance": aim,
        # The default moves the minimiser, and without any it fails on dependent columns.
        "qp_regularization_value": 1e-11,
        # Its active-set method can cycle for ever.
        "qp_iteration_limit": 1000 + 20 * task.size,
    }


@contextmanager
def _own_highs_threads(options: Options) -> Iterator[None]:
    """HiGHS keeps the threads of its first run, and fails if a later one asks for others."""
    if "threads" not in options:
        yield
        return
    from highspy import Highs

    Highs.resetGlobalScheduler(True)
    try:
        yield
    finally:
        Highs.resetGlobalScheduler(True)


def _piqp(task: Task) -> Options:
    aim = _aim(task.tol, 1e-2)
    return dict.fromkeys(("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), aim)


# The most reliable first.
BACKENDS = {
    "clarabel": Backend(_clarabel, "time_limit"),
    "ecos": Backend(_ecos, None, lambda raw: raw["info"]["exitFlag"] == -4),
    "scs": Backend(
        _scs,
        "time_limit_secs",
        lambda raw: raw["info"]["status_val"] == -5,
        rivals={"use_indirect": "linear_solver"},
    ),
    "osqp": Backend(_osqp, "time_limit", lambda raw: raw.info.status_val == 10),
    "highs": Backend(_highs, "time_limit", nested="highs_options", around=_own_highs_threads),
    "piqp": Backend(_piqp),
}
