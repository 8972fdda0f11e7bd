"""The table of native methods, and the automatic choice among them."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from pusolve.form import Form
from pusolve.losses import Wall
from pusolve.penalties import Length
from pusolve.rows.outputs import OutputRows
from pusolve.solvers.batch import PATH_NEWTON
from pusolve.solvers.native import compiled
from pusolve.solvers.native.active_set import ACTIVE_SET
from pusolve.solvers.native.arrow import Arrow
from pusolve.solvers.native.augmented_lagrangian import (
    AUGMENTED_LAGRANGIAN,
    MULTIPLIERS,
    is_one_kinked_loss,
)
from pusolve.solvers.native.box import has_one_multiplier
from pusolve.solvers.native.closed_form import CLOSED_FORM, QR
from pusolve.solvers.native.conic import CLARABEL, is_light
from pusolve.solvers.native.coordinate_descent import COORDINATE_DESCENT
from pusolve.solvers.native.design import stored
from pusolve.solvers.native.dual_coordinate_descent import DUAL_COORDINATE_DESCENT
from pusolve.solvers.native.interior_point import INTERIOR_POINT, INTERIOR_POINT_CG
from pusolve.solvers.native.interior_point.cone import is_coupled
from pusolve.solvers.native.newton import NEWTON
from pusolve.solvers.native.newton_cg import NEWTON_CG
from pusolve.solvers.native.screening import SCREENING
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.native.working_set import FEW_ROWS, working_set
from pusolve.solvers.protocol import Method

_FACTORABLE = 6000  # Past this order a factorisation is too slow to serve even as a fallback.
_BACKEND_WORK = 1e8  # Up to this many entries times the order, a backend is the last resort.
_SMALL_ORDER = 150  # Up to this order, twenty factorisations cost less than iterating.
_TALL = 8  # Rows per column, from which sampling or screening the rows pays.
_FEW_COLUMNS = 64  # Up to here, groups are solved sooner at once than down a path.
_MANY_ROWS = 3000  # Below this, one interior point is quicker than one for each Newton step.
_KINKED = 6  # Kinks take so many times the steps, and blocks so many times more. That counts
_SIDE_ROWS = 4  # only if a step is dear, as under more matrix rows than this for each column.
_LARGE_ORDER = 400  # From this order on, conjugate gradients are tried first under sharp terms,
_CUBE_PER_ENTRY = 2000  # if its cube is this many times the entries that one of their steps reads.
_DENSE_ORDER = 2000  # On dense rows they and the multipliers are the slower up to this order.
_TANGLED = 0.05, 0.2  # The fill from which conjugate gradients win, and the same with kinks.
_FACTORISATIONS = 20  # What an interior point takes.
_FEW_CONES = 4  # Past so many in one term, multipliers are quicker than the interior point.
_LEAST_PATIENCE, _BORDER = 100, 20_000
_FACTORING = CLOSED_FORM, QR, ACTIVE_SET, NEWTON, SCREENING, INTERIOR_POINT, PATH_NEWTON, CLARABEL


def _order(form: Form) -> int:
    """Return the order of the matrix that an interior point factors."""
    stored = (part for part in form.parts if part.source.columns is None)
    return min(sum(part.rows.n_rows for part in stored), form.n_features)


def patience(form: Form) -> float:
    """Return the passes that an iterative method may make before factoring would have been done."""
    tied = sum(p.rows.n_rows for p in form.parts if not p.is_data and p.source.columns is None)
    a_pass = 36 * max(form.n_entries, 1)  # In units of the cube of a factored order.
    again = cost = form.factoring_cost + min(tied, form.n_features) ** 3 / a_pass
    if form.has_smooth_penalties and form.penalty.is_strong and _order(form) < form.n_features:
        again = min(_order(form) ** 3 / a_pass, cost)  # The kernel is kept.
    return max(cost + again * (0 if form.is_quadratic else _FACTORISATIONS - 1), _LEAST_PATIENCE)


class _Traits:
    """What the choice of a method goes by."""

    def __init__(self, form: Form) -> None:
        self.form, n, d, cost = form, form.n_rows, form.n_features, form.factoring_cost
        held, side, order = form.in_memory, form.parts[len(form.data) :], _order(form)
        # The terms.
        self.sharp, self.kinked = not form.has_smooth_penalties, not form.width
        self.squares = all(part.shape.curvature for part in form.data)
        self.lines = all(part.shape.is_polyhedral for part in form.data)
        self.walled = not all(part.is_smooth for part in side)
        chains = [part for part in side if not part.is_smooth and part.source.columns is None]
        self.chained = sum(part.rows.n_rows for part in chains)
        self.n_chained = sum(part.rows.n_rows for part in chains if not part.shape.is_blockwise)
        self.linear = self.lines and not form.penalty.is_strong  # Iterating is slow on those.
        # The factors.
        thin = 4 * form.n_entries < order * d and order**3 > _CUBE_PER_ENTRY * form.n_entries
        # Beside an ℓ₁ term, the wide rows of a 2-norm fill the factors as those of a loss do.
        norms = [part for part in chains if part.shape.is_blockwise and part.rows.n_rows < d]
        self.fits = form.data or norms * bool(form.penalty.lasso.any())
        self.sparse = all(part.rows.is_mostly_zero for part in self.fits)
        most = _LARGE_ORDER if self.sparse else _DENSE_ORDER
        most = _FACTORABLE if not thin else _FACTORABLE // 2 if self.linear else most
        # The interior point takes a few cones, but multipliers do better than it does unfactored.
        plain = (part.shape for part in side if part.source.columns is not None)
        self.coupled = is_coupled(form, _FEW_CONES) or any(isinstance(s, Length) for s in plain)
        self.coupled |= form.is_blockwise and (thin or order > most)
        self.dear = held and self.sharp and not self.coupled and order > most
        self.dear = self.dear and not (self.arrow and len(self.arrow.rest) <= most)
        self.order, self.work = order, form.n_entries * order
        # The rows.
        self.outputs = any(
            part.shape.is_blockwise or isinstance(part.source.given, OutputRows)
            for part in form.data
        )
        self.tall = tall = not held or (n >= _TALL * d and cost < _SMALL_ORDER)
        is_dear = self.coupled or sum(part.rows.n_rows for part in side) > _SIDE_ROWS * d
        steps = self.coupled + (is_dear or not self.kinked)
        steps = _KINKED**steps if self.kinked else steps * (not self.squares)
        # A Newton step's own program is dense, and may have more entries than sparse rows do.
        outweighs = held and self.n_chained > FEW_ROWS and form.n_entries < d * d
        self.many = tall and n >= _MANY_ROWS * steps and not outweighs
        is_cheap = not self.walled or has_one_multiplier(form)  # What a Newton step then is.
        is_steady = self.squares or (form.is_blockwise and not self.kinked)
        self.many |= n >= 2 * d and self.walled and is_cheap and is_steady
        bent = sum(part.rows.n_entries for part in side if part.shape.curvature)
        # As the dual of a kernel machine is. Under w ≥ 0 alone, few of many columns are in use.
        is_long_only = not form.penalty.lower[:-1].any() and np.isinf(form.penalty.upper).all()
        self.boxed = is_cheap and self.sharp and not n and _SMALL_ORDER**2 < d * d <= bent
        self.boxed = self.boxed and not (is_long_only and d > 2 * _LARGE_ORDER)
        self.small = min(n, d) <= _SMALL_ORDER and (d <= n or form.n_entries >= n * d)
        self.narrow = not held or (n >= d and (d <= _SMALL_ORDER or (cost < 100 and tall)))
        self.slight = held and n >= d <= _FEW_COLUMNS and not self.outputs
        self.wide = d > max(_LARGE_ORDER, 2 * n)
        self.tied = held and self.sharp and 0 < 4 * n < order > _LARGE_ORDER  # By a matrix term.

    @cached_property
    def arrow(self) -> Arrow | None:
        stack = Stack.of(stored(self.form))
        return Arrow.of(stack.block) if stack.parts else None

    @property
    def at_once(self) -> bool:
        """Whether one interior point is quicker than Newton steps, which each need a program."""
        if self.tied or (self.walled and not self.many):
            return True
        if self.kinked:
            return not (self.tall and self.lines)
        return not (self.narrow or (self.sharp and self.form.n_features <= 2 * self.form.n_rows))

    @property
    def is_conic(self) -> bool:
        """Whether Clarabel is quicker than our interior point, where the factors are sparse.

        Ours is the quicker on exponentials, and on a wide border of dense rows, which it leaves to
        LAPACK. But it only makes equalities stiff, and a long chain of them gives way.
        """
        form, shapes = self.form, [part.shape for part in self.form.parts]
        dense = sum(part.rows.n_entries for part in self.fits if not part.rows.is_mostly_zero)
        if form.is_blockwise and (is_coupled(form) or not (self.arrow or dense > _BORDER)):
            return True
        dense = max(dense, len(self.arrow.block) * len(self.arrow.rest) if self.arrow else 0)
        suits = all(shape.pieces or shape.is_blockwise for shape in shapes)
        suits = suits or Wall(-math.inf, math.inf) in shapes
        return suits and dense <= _BORDER

    def reducers(self) -> list[Method]:
        """Return the methods on a working set of columns, if most coefficients may be zero."""
        form, d = self.form, self.form.n_features
        # Bounds alone leave about half of them, and a matrix admits them a few at a time.
        is_lasso = form.penalty.lasso.any() and form.parts == form.data
        is_lasso = is_lasso and not (self.kinked and form.penalty.is_strong)
        is_slow = self.n_chained > FEW_ROWS and (d < 2 * form.n_rows or self.order > _LARGE_ORDER)
        if d <= 2 * _SMALL_ORDER or is_slow or (self.dear and not is_lasso):
            return []
        # Beside a few rows, a vertex takes many rounds, and each costs as much as all columns do.
        if WORKING_SET.declines(form) or not (form.data or 3 * self.order > d):
            return []
        if compiled.repays(form) and not COORDINATE_DESCENT.declines(form):
            return [COORDINATE_DESCENT, WORKING_SET][: 1 + (self.order > _LARGE_ORDER)]
        is_brief = self.at_once and not (self.dear or self.tied) and self.work <= _BACKEND_WORK / 2
        return [] if is_brief else [WORKING_SET]

    def unfactored(self) -> list[Method]:
        """Return the methods with conjugate gradients, if a factorisation would cost more."""
        form = self.form
        if not self.dear:
            is_large = form.factoring_cost >= 300 and min(form.n_rows, form.n_features) > 200
            is_large = is_large if form.is_quadratic else not (self.small or self.narrow)
            is_balled = form.is_blockwise and not (self.chained or self.kinked or is_coupled(form))
            is_balled = is_balled and self.sparse and self.wide and bool(form.data)
            return [INTERIOR_POINT_CG] * is_balled + [NEWTON_CG] * is_large
        if not self.sparse or (self.linear and self.chained):
            return [AUGMENTED_LAGRANGIAN, INTERIOR_POINT_CG, *[MULTIPLIERS] * self.sparse]
        return [MULTIPLIERS, INTERIOR_POINT_CG][:: -1 if self.chained else 1]


def _ladder(form: Form, *, is_whole: bool) -> list[tuple[Any, list[Method], str]]:
    """Return the rungs from the top: whether each suits the form, its methods, and why.

    A working set's own problems are not ``is_whole``, and get no reducer and no backend.
    """
    it = _Traits(form)
    if is_whole and (it.sharp or not form.penalty.is_strong) and form.is_structured:
        why, safe = "its factors are sparse", [INTERIOR_POINT, CLARABEL, AUGMENTED_LAGRANGIAN]
        least = _TANGLED[it.chained > 0] if it.order > 2 * _LARGE_ORDER or not it.chained else 1.0
        filled = form.fill > least and it.sparse and not it.kinked and not it.arrow
        tangled = filled, [NEWTON_CG, INTERIOR_POINT_CG, CLARABEL], "its factors would fill in"
        return [(it.is_conic, [CLARABEL], why), tangled, (True, safe, why)]
    light = (it.kinked and form.is_blockwise) or (it.sparse and (it.kinked or it.squares))
    is_hard = it.sparse and it.wide and it.linear and it.coupled and it.work <= _BACKEND_WORK
    is_flat = it.kinked or not form.data or it.chained > form.n_features
    steps = _KINKED if it.sparse and it.coupled and is_flat else 1
    light = light and is_whole and it.walled and not it.outputs
    light = light and (is_hard or is_light(form, steps))
    has_kernel = it.small or (it.wide and not it.sparse and it.order <= _DENSE_ORDER)
    by_rows = is_one_kinked_loss(form) and not (it.tall or has_kernel)
    by_path = it.coupled and not it.slight and (it.tall or not it.squares)
    blocks = (it.tied and not it.linear and it.order > _DENSE_ORDER) or (it.coupled and not it.many)
    swept = is_whole and by_rows and it.sparse and compiled.repays(form)
    reducers = [ACTIVE_SET] * it.boxed + it.reducers() if is_whole else []
    backend = [CLARABEL] * (is_whole and it.work <= _BACKEND_WORK)
    safe = [INTERIOR_POINT, *[NEWTON_CG] * (not it.narrow), NEWTON]
    safe += [*[AUGMENTED_LAGRANGIAN] * (it.sharp or it.lines), *backend]
    return [
        (light, [CLARABEL], "its factors are small"),
        (is_whole, reducers, "most coefficients may be zero"),
        (swept, [DUAL_COORDINATE_DESCENT], "a step on one row reads few entries"),
        (True, it.unfactored(), "a factorisation would cost more"),
        (form.is_quadratic, [CLOSED_FORM, QR], "one factorisation solves it"),
        (by_path, [PATH_NEWTON], "a term couples rows"),
        (by_rows or blocks, [AUGMENTED_LAGRANGIAN, PATH_NEWTON], "few rows lie on a kink"),
        (it.at_once, [INTERIOR_POINT], "it takes every term at once"),
        (it.walled and it.wide, backend, "a Newton step would be a program of its own"),
        (it.tall or it.sharp or it.narrow, [ACTIVE_SET, NEWTON], "its Hessian is small"),
        (it.tall or it.walled, [SCREENING], "few of its many rows can lie on a kink"),
        (not form.is_quadratic, safe, "it is the safest"),
    ]


def _plan(form: Form, *, is_whole: bool = False) -> dict[Method, str]:
    """Return the methods of the rungs that suit a form and take it, or else all that take it."""
    suited: dict[Method, str] = {}
    for suits, methods, why in _ladder(form, is_whole=is_whole):
        suited |= {each: why for each in methods if suits and each not in suited}
    plan = {method: why for method, why in suited.items() if not method.declines(form)}
    first = next(iter(plan), CLARABEL)
    if _order(form) > _FACTORABLE and not form.is_blockwise and first not in _FACTORING:
        plan = {method: why for method, why in plan.items() if method not in _FACTORING}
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
