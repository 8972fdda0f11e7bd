"""The table of native methods, and the automatic choice among them."""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.solvers.batch import PATH_NEWTON
from pusolve.solvers.native import compiled
from pusolve.solvers.native.active_set import ACTIVE_SET
from pusolve.solvers.native.augmented_lagrangian import (
    AUGMENTED_LAGRANGIAN,
    MULTIPLIERS,
    is_one_kinked_loss,
)
from pusolve.solvers.native.closed_form import CLOSED_FORM, QR
from pusolve.solvers.native.coordinate_descent import COORDINATE_DESCENT
from pusolve.solvers.native.dual_coordinate_descent import DUAL_COORDINATE_DESCENT
from pusolve.solvers.native.interior_point import INTERIOR_POINT, INTERIOR_POINT_CG
from pusolve.solvers.native.newton import NEWTON
from pusolve.solvers.native.newton_cg import NEWTON_CG
from pusolve.solvers.native.screening import SCREENING
from pusolve.solvers.native.working_set import working_set
from pusolve.solvers.protocol import Method, Run

_FACTORABLE = 6000  # Past this order a factorisation is too slow to serve even as a fallback.
_BACKEND_WORK = 1e8  # Up to this many entries times the order, a backend is the last resort.
_BRIEF = 200_000
_SMALL_ORDER = 150  # Up to this order, twenty factorisations cost less than iterating.
_TALL = 8  # Rows per column, from which sampling or screening the rows pays.
_FEW_ROWS = 3000  # Below this, one interior point is quicker than one for each Newton step.
_KINKED = 6  # With kinks there are so many times the steps.
_LARGE_ORDER = 400  # From this order on, conjugate gradients are tried first under sharp terms,
_CUBE_PER_ENTRY = 2000  # if its cube is this many times the entries that one of their steps reads.


def _ask(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if run.backend and (found := run.backend()):
        run.latest = found
        yield found


BACKEND = Method("cvxpy:clarabel", _ask, lambda form: None)


def is_brief(form: Form) -> bool:
    """Whether a backend's steps are short. Else only a process of its own can stop it in time."""
    return form.n_entries <= _BRIEF and form.is_structured


def _order(form: Form) -> int:
    """Return the order of the matrix that an interior point factors."""
    stored = (part for part in form.parts if part.source.columns is None)
    return min(sum(part.rows.n_rows for part in stored), form.n_features)


def _without_factors(form: Form) -> list[Method]:
    """Return the methods for sharp penalties and constraints, if factorisations are too costly."""
    order = _order(form)
    costly = (
        order > _LARGE_ORDER
        and 4 * form.n_entries < order * form.n_features
        and order**3 > _CUBE_PER_ENTRY * form.n_entries
    )
    if form.has_smooth_penalties or not form.in_memory or form.is_blockwise:
        return []
    if not (costly or order > _FACTORABLE):
        return []
    if not all(part.rows.is_mostly_zero for part in form.data):
        return [AUGMENTED_LAGRANGIAN, INTERIOR_POINT_CG]
    if all(part.is_smooth or part.source.columns is not None for part in form.parts):
        return [MULTIPLIERS, INTERIOR_POINT_CG]
    return [INTERIOR_POINT_CG, MULTIPLIERS]  # Chained constraints slow the multipliers down.


def _preference(form: Form) -> tuple[list[Method], str]:
    n, d, cost = form.n_rows, form.n_features, form.factoring_cost
    order, tall = min(n, d), not form.in_memory or (n >= _TALL * d and cost < _SMALL_ORDER)
    small = order <= _SMALL_ORDER and (d <= n or form.n_entries >= n * d)
    if form.is_quadratic:
        if not form.in_memory or cost < 300 or order <= 200:
            return [CLOSED_FORM, QR], "one factorisation solves it"
        return [NEWTON_CG, CLOSED_FORM, QR], "a factorisation would cost more"
    if (
        form.in_memory
        and n
        and _order(form) > max(_LARGE_ORDER, 4 * n)
        and not form.has_smooth_penalties
    ):
        return [AUGMENTED_LAGRANGIAN, INTERIOR_POINT], "most of its rows are a matrix term's"
    by_rows = [SCREENING, NEWTON, ACTIVE_SET]  # At most one of these takes a given loss.
    if form.is_blockwise:
        plan = [AUGMENTED_LAGRANGIAN, *by_rows]
        return [
            PATH_NEWTON,
            *(plan[::-1] if tall and n > _FEW_ROWS else plan),
        ], "a term couples rows"
    if (
        not all(part.is_smooth for part in form.parts)
        and (n < _FEW_ROWS * (1 if form.width else _KINKED) or not tall)
        and form.in_memory
    ):
        return [INTERIOR_POINT, *by_rows], "it takes every term at once"
    if all(part.shape.curvature for part in form.data) and (tall or d <= n):
        return [ACTIVE_SET, INTERIOR_POINT], "its Gram matrix is small"
    if all(part.shape.is_polyhedral for part in form.data):
        if tall:
            return [SCREENING, INTERIOR_POINT], "few of its many rows can lie on a kink"
        if small or not is_one_kinked_loss(form):
            return [INTERIOR_POINT, AUGMENTED_LAGRANGIAN], "its Newton systems are small"
        why = "only the rows on a kink need enter a Newton system"
        return [AUGMENTED_LAGRANGIAN, INTERIOR_POINT], why
    if not form.width and form.in_memory:
        return [INTERIOR_POINT, NEWTON], "it takes every term at once"
    if not form.in_memory or (n >= d and (d <= _SMALL_ORDER or (cost < 100 and tall))):
        return [NEWTON, INTERIOR_POINT], "the loss is smooth and its Hessian is small"
    if not form.has_smooth_penalties:
        plan = by_rows if d <= 2 * n else [INTERIOR_POINT, *by_rows]
        return [*plan, INTERIOR_POINT], "the loss is smooth and the penalty is not"
    if small:
        return [INTERIOR_POINT, NEWTON_CG], "its Newton systems are small"
    return [NEWTON_CG, INTERIOR_POINT, NEWTON], "the loss is smooth and its Hessian is large"


def _for_all_columns(form: Form) -> tuple[list[Method], str]:
    preferred, why = _preference(form)
    plan = [method for method in dict.fromkeys(preferred) if not method.declines(form)]
    others = (method for method in NATIVE.values() if method not in _IN_FRONT)
    plan = plan or [method for method in others if not method.declines(form)]
    if iterative := [method for method in _without_factors(form) if not method.declines(form)]:
        direct = [method for method in plan if method not in iterative]
        return iterative + direct * (_order(form) <= _FACTORABLE), "a factorisation would cost more"
    last = AUGMENTED_LAGRANGIAN  # It needs no guess of the answer's size, as a barrier does.
    if not (form.has_smooth_penalties or last in plan or last.declines(form)):
        plan.append(last)
    factorable = min(form.n_rows, form.n_features) <= _FACTORABLE or form.is_blockwise
    return plan if factorable else plan[:1], why


WORKING_SET = working_set(lambda form: _for_all_columns(form)[0])

NATIVE = {
    method.name: method
    for method in (
        CLOSED_FORM,
        QR,
        ACTIVE_SET,
        NEWTON,
        NEWTON_CG,
        SCREENING,
        AUGMENTED_LAGRANGIAN,
        DUAL_COORDINATE_DESCENT,
        COORDINATE_DESCENT,
        WORKING_SET,
        INTERIOR_POINT,
        INTERIOR_POINT_CG,
        MULTIPLIERS,
        PATH_NEWTON,
    )
}

_IN_FRONT = (WORKING_SET, COORDINATE_DESCENT, DUAL_COORDINATE_DESCENT)  # Only ``choose`` adds them.


def _may_have_few_columns(form: Form) -> bool:
    """Whether a working set is likely to be the quickest way."""
    is_tied = any(part.source.columns is None for part in form.parts[len(form.data) :])
    if WORKING_SET.declines(form) or (is_tied and form.n_features < 2 * form.n_rows):
        return False
    # Bounds alone leave about half of the columns, and a matrix admits them a few at a time.
    lasso = bool(form.penalty.lasso.any()) and len(form.parts) == len(form.data)
    return not _without_factors(form) or (lasso and (form.width > 0 or not form.penalty.is_strong))


def choose(form: Form) -> tuple[list[Method], str]:
    """Return the methods to try, the fastest first and then ever safer ones, and the reason."""
    plan, why = _for_all_columns(form)
    is_easy = form.penalty.is_strong and form.has_smooth_penalties
    if plan and not is_easy and form.is_structured:
        rest = [each for each in (INTERIOR_POINT, AUGMENTED_LAGRANGIAN) if not each.declines(form)]
        plan, why = [BACKEND, *rest], "its systems stay sparse when they are factored"
        if form.meter.deadline < np.inf and not is_brief(form):
            plan = [*rest, BACKEND]
    elif form.n_features > 2 * _SMALL_ORDER and _may_have_few_columns(form):
        first, why = [WORKING_SET], "most coefficients may be zero"
        if compiled.repays(form) and not COORDINATE_DESCENT.declines(form):
            first = [COORDINATE_DESCENT, *first * (_order(form) > _LARGE_ORDER)]
        elif plan[:1] == [INTERIOR_POINT] and form.n_entries * _order(form) <= _BACKEND_WORK / 2:
            first, why = [], "its Newton systems are small"
        plan = [*first, *plan]
    elif plan[:1] == [AUGMENTED_LAGRANGIAN] and compiled.repays(form):
        sparse = all(part.rows.is_mostly_zero for part in form.parts)
        if sparse and not DUAL_COORDINATE_DESCENT.declines(form):
            plan, why = [DUAL_COORDINATE_DESCENT, *plan], "a step on one row reads few entries"
    small = form.in_memory and form.n_entries * _order(form) <= _BACKEND_WORK
    if plan and small and BACKEND not in plan and not form.is_quadratic:
        plan = [*plan, BACKEND]
    storage = " and ".join(dict.fromkeys(part.rows.storage for part in form.data)) or "empty"
    return plan, f"the data is {storage}, {form.n_rows:,} × {form.n_features:,}, and {why}"
