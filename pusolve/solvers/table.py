"""The table of solvers, and the automatic choice among the native ones."""

from pusolve.errors import InputError, unknown_choice
from pusolve.form import Kinked, NormalForm, Squared
from pusolve.solvers.cvxpy_backend import CvxpySolver, installed_backends
from pusolve.solvers.external import Solver
from pusolve.solvers.native.augmented_lagrangian import AUGMENTED_LAGRANGIAN
from pusolve.solvers.native.closed_form import CLOSED_FORM, QR
from pusolve.solvers.native.interior_point import INTERIOR_POINT
from pusolve.solvers.native.newton import NEWTON
from pusolve.solvers.native.newton_cg import NEWTON_CG
from pusolve.solvers.native.run import Method, factoring_cost
from pusolve.solvers.native.screening import SCREENING
from pusolve.solvers.osqp_direct import OSQPSolver

NATIVE = {
    method.name: method
    for method in (
        CLOSED_FORM,
        QR,
        NEWTON,
        NEWTON_CG,
        SCREENING,
        AUGMENTED_LAGRANGIAN,
        INTERIOR_POINT,
    )
}

_FACTORABLE = 6000  # Past this order a factorisation is too slow to serve even as a fallback.


def external_names() -> list[str]:
    """Return the names of the solvers that are not ours. This imports cvxpy."""
    return ["osqp", *(f"cvxpy:{backend}" for backend in installed_backends())]


def look_up(solver: object) -> Method | Solver:
    """Return the solver that a name or an object stands for."""
    if not isinstance(solver, str):
        if isinstance(solver, type) or not callable(getattr(solver, "solve", None)):
            raise InputError(
                f"solver must be a name, or an object with a solve() method, got {solver!r}. "
                "solvers_for(problem) lists the names."
            )
        return solver  # type: ignore[return-value]
    name = solver.lower()
    if name in NATIVE:
        return NATIVE[name]
    if name == "osqp":
        return OSQPSolver()
    if name not in external_names():
        raise unknown_choice("solver", solver, ["auto", *NATIVE, *external_names()])
    return CvxpySolver(name.removeprefix("cvxpy:"))


def choose(form: NormalForm) -> tuple[list[Method], str]:
    """Return the methods to try, the fastest first and then ever safer ones, and the reason."""
    rows = form.rows
    n, d = rows.n_rows, rows.n_features
    order = min(n, d)
    factoring = factoring_cost(form)
    wide_sparse = rows.is_sparse and d > n
    if isinstance(form.loss, Squared):
        direct = not rows.in_memory or factoring < 300 or order <= 200
        plan = [CLOSED_FORM, QR] if direct else [NEWTON_CG, CLOSED_FORM, QR]
        why = "one factorisation solves it" if direct else "a factorisation would cost more"
    elif isinstance(form.loss, Kinked):
        if not rows.in_memory or (n >= 8 * d and factoring < 150):
            plan, why = [SCREENING, INTERIOR_POINT], "few of its many rows can lie on a kink"
        elif order <= 150 and not wide_sparse:
            plan, why = [INTERIOR_POINT, AUGMENTED_LAGRANGIAN], "its Newton systems are small"
        else:
            plan = [AUGMENTED_LAGRANGIAN, INTERIOR_POINT]
            why = "only the rows on a kink need enter a Newton system"
    elif not rows.in_memory or (n >= d and (d <= 150 or (factoring < 100 and n >= 8 * d))):
        plan, why = [NEWTON, INTERIOR_POINT], "the loss is smooth and its Hessian is small"
    elif order <= 150 and not wide_sparse:
        plan, why = [INTERIOR_POINT, NEWTON_CG], "its Newton systems are small"
    else:
        plan, why = [NEWTON_CG, INTERIOR_POINT], "the loss is smooth and its Hessian is large"
    storage = "Dask" if not rows.in_memory else "sparse" if rows.is_sparse else "dense"
    plan = plan if order <= _FACTORABLE else plan[:1]
    return plan, f"the data is {storage}, {n:,} × {d:,}, and {why}"
