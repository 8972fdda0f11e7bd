"""The table of native methods, and the automatic choice among them."""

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
from pusolve.solvers.native.conic import CLARABEL, is_light
from pusolve.solvers.native.coordinate_descent import COORDINATE_DESCENT
from pusolve.solvers.native.dual_coordinate_descent import DUAL_COORDINATE_DESCENT
from pusolve.solvers.native.interior_point import INTERIOR_POINT, INTERIOR_POINT_CG
from pusolve.solvers.native.newton import NEWTON
from pusolve.solvers.native.newton_cg import NEWTON_CG
from pusolve.solvers.native.screening import SCREENING
from pusolve.solvers.native.working_set import working_set
from pusolve.solvers.protocol import Method

_FACTORABLE = 6000  # Past this order a factorisation is too slow to serve even as a fallback.
_BACKEND_WORK = 1e8  # Up to this many entries times the order, a backend is the last resort.
_SMALL_ORDER = 150  # Up to this order, twenty factorisations cost less than iterating.
_TALL = 8  # Rows per column, from which sampling or screening the rows pays.
_FEW_ROWS = 3000  # Below this, one interior point is quicker than one for each Newton step.
_KINKED = 6  # With kinks there are so many times the steps, and so many times more with blocks.
_LARGE_ORDER = 400  # From this order on, conjugate gradients are tried first under sharp terms,
_CUBE_PER_ENTRY = 2000  # if its cube is this many times the entries that one of their steps reads.
_FACTORISATIONS = 20  # What an interior point takes.
_LEAST_PATIENCE = 100
_AT_ONCE = "it takes every term at once"
_FEW = "most coefficients may be zero"
_DEAR = "a factorisation would cost more"
_COUPLED = "a term couples rows"


def _order(form: Form) -> int:
    """Return the order of the matrix that an interior point factors."""
    stored = (part for part in form.parts if part.source.columns is None)
    return min(sum(part.rows.n_rows for part in stored), form.n_features)


def patience(form: Form) -> float:
    """Return the passes that an iterative method may make before factoring would have been done."""
    tied = sum(p.rows.n_rows for p in form.parts if not p.is_data and p.source.columns is None)
    cost = form.factoring_cost + min(tied, form.n_features) ** 3 / 36 / max(form.n_entries, 1)
    return max(cost * (1 if form.is_quadratic else _FACTORISATIONS), _LEAST_PATIENCE)


def _ladder(form: Form, *, is_whole: bool) -> list[tuple[bool, list[Method], str]]:
    """Return the rungs from the top: whether each suits the form, its methods, and why.

    A working set's own problems are not ``is_whole``, and get no reducer and no backend.
    """
    n, d, order, cost = form.n_rows, form.n_features, _order(form), form.factoring_cost
    held, side = form.in_memory, form.parts[len(form.data) :]
    # The terms.
    sharp, coupled, kinked = not form.has_smooth_penalties, form.is_blockwise, not form.width
    squares = all(part.shape.curvature for part in form.data)
    lines, plain = all(part.shape.is_polyhedral for part in form.data), is_one_kinked_loss(form)
    walled = not all(part.is_smooth for part in side)
    chained = any(not part.is_smooth and part.source.columns is None for part in side)
    # The rows.
    sparse = all(part.rows.is_mostly_zero for part in form.data)
    tall = not held or (n >= _TALL * d and cost < _SMALL_ORDER)
    many = tall and n >= _FEW_ROWS * (_KINKED ** (1 + coupled) if kinked else not squares)
    small = min(n, d) <= _SMALL_ORDER and (d <= n or form.n_entries >= n * d)
    narrow = not held or (n >= d and (d <= _SMALL_ORDER or (cost < 100 and tall)))
    # The factorisations.
    if is_whole and (sharp or not form.penalty.is_strong) and form.is_structured:
        why = "its factors stay sparse"
        return [
            (coupled or all(part.shape.pieces for part in form.parts), [CLARABEL], why),
            (True, [INTERIOR_POINT, AUGMENTED_LAGRANGIAN, CLARABEL], why),
        ]
    thin = 4 * form.n_entries < order * d and order**3 > _CUBE_PER_ENTRY * form.n_entries
    linear = lines and not form.penalty.is_strong  # Conjugate gradients are slow on such programs.
    most = _FACTORABLE if not thin else _FACTORABLE / 2 if linear else _LARGE_ORDER
    dear = held and sharp and not coupled and order > most
    tied = held and sharp and 0 < 4 * n < order > _LARGE_ORDER
    flat = cost >= 300 and min(n, d) > 200 if form.is_quadratic else not (small or narrow)
    at_once = tied or (walled and not many) or (kinked and not (tall and lines))
    at_once = at_once or not (kinked or narrow or (sharp and d <= 2 * n))
    # The columns. Bounds alone leave about half, and a matrix admits them a few at a time.
    lasso = bool(form.penalty.lasso.any()) and not side and not (kinked and form.penalty.is_strong)
    few = is_whole and d > 2 * _SMALL_ORDER and (lasso or not dear)
    few = few and not (chained and (d < 2 * n or order > _LARGE_ORDER))
    few = few and not WORKING_SET.declines(form)
    swept = few and compiled.repays(form) and not COORDINATE_DESCENT.declines(form)
    work = form.n_entries * order
    brief = at_once and not (dear or tied) and work <= _BACKEND_WORK / 2
    by_rows = is_whole and plain and sparse and not (tall or small) and compiled.repays(form)
    light = is_whole and walled and sparse and (chained or not n) and (kinked or squares)
    free = [  # These factor nothing of the whole problem's order.
        (light and is_light(form), [CLARABEL], "its factors are small"),
        (swept, [COORDINATE_DESCENT], _FEW),
        (order > _LARGE_ORDER if swept else few and not brief, [WORKING_SET], _FEW),
        (by_rows, [DUAL_COORDINATE_DESCENT], "a step on one row reads few entries"),
        (plain and not (tall or small), [AUGMENTED_LAGRANGIAN], "few rows lie on a kink"),
        (
            dear and (not sparse or (linear and chained)),
            [AUGMENTED_LAGRANGIAN, INTERIOR_POINT_CG],
            _DEAR,
        ),
        (dear and sparse and not chained, [MULTIPLIERS], _DEAR),  # Chains slow multipliers down.
        (dear and sparse, [INTERIOR_POINT_CG, MULTIPLIERS], _DEAR),
        (flat and not (sharp or kinked), [NEWTON_CG], _DEAR),
    ]
    if order > _FACTORABLE and not coupled and any(suits for suits, *_ in free):
        return free
    return [
        *free,
        (form.is_quadratic, [CLOSED_FORM, QR], "one factorisation solves it"),
        (tied and not linear, [AUGMENTED_LAGRANGIAN], "most of its rows are a matrix term's"),
        (coupled and (tall or not squares), [PATH_NEWTON], _COUPLED),
        (coupled and not many, [AUGMENTED_LAGRANGIAN, PATH_NEWTON], _COUPLED),
        (at_once, [INTERIOR_POINT], _AT_ONCE),
        (not (form.is_quadratic or narrow), [NEWTON_CG], _DEAR),
        (tall or d <= 2 * n or sharp, [ACTIVE_SET, NEWTON], "its Hessian is small"),
        (tall or walled, [SCREENING], "few of its many rows can lie on a kink"),
        (True, [INTERIOR_POINT, NEWTON], _AT_ONCE),
        # It needs no guess of the answer's size, as a barrier does.
        (sharp or lines, [AUGMENTED_LAGRANGIAN], _AT_ONCE),
        (is_whole and held and work <= _BACKEND_WORK and not form.is_quadratic, [CLARABEL], ""),
    ]


def _plan(form: Form, *, is_whole: bool = False) -> dict[Method, str]:
    """Return the methods of the rungs that suit a form and take it, or else all that take it."""
    suited: dict[Method, str] = {}
    for suits, methods, why in _ladder(form, is_whole=is_whole):
        suited |= {each: why for each in methods if suits and each not in suited}
    plan = {method: why for method, why in suited.items() if not method.declines(form)}
    if any(method is not CLARABEL for method in plan):
        return plan
    others = (each for each in NATIVE.values() if each is not WORKING_SET)
    return {each: "few others take it" for each in others if not each.declines(form)}


WORKING_SET = working_set(lambda form: list(_plan(form)))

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


def choose(form: Form) -> tuple[list[Method], str]:
    """Return the methods to try, the fastest first and then ever safer ones, and the reason."""
    plan = _plan(form, is_whole=True)
    storage = " and ".join(dict.fromkeys(part.rows.storage for part in form.data)) or "empty"
    why = next(iter(plan.values()), "")
    return list(plan), f"the data is {storage}, {form.n_rows:,} × {form.n_features:,}, and {why}"
