"""Minimise a quadratic model of the smooth terms, together with the terms that are not smooth.

This is the step of a proximal Newton method. With only ℓ₁ terms and plain bounds, an active set
gives exact zeros. It also serves a ball or one long row, and the dual of a few penalties and
constraints with a matrix. Others take an interior point.
"""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, Part, Source
from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array, Square
from pusolve.rows import MemoryRows, Meter, Reading
from pusolve.solvers.native.box import by_active_set, by_dual, by_multiplier, has_one_multiplier
from pusolve.solvers.native.conic import CLARABEL, is_light
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.protocol import Run, TooSlowError

_DAMPING = 1e-13  # Of the Hessian's diagonal. It keeps the model bounded where columns depend.
_FLATTEST = 1e-14  # The least curvature of a coordinate, as a share of a usual one.
_SINGULAR, _ROUGH = 1e10, 1e-5  # From such a condition on, a rough step takes this damping.
_LEAST_WORK = 4e8  # With six times the order's cube, the operations of about an interior point.
_MODEL_SLOT = -1
_THINNEST, _THICKEST = 1e-11, 1e-4  # Slivers. A thinner one is lost in the rounding of a slope.
_NEGLIGIBLE = 1e-5  # A coefficient's part in the scores, as a share of their usual size.


def sharp_change(form: Form, old: Array, new: Array) -> float:
    """Return what a step adds to the terms that a quadratic model leaves as they are."""
    change = float(form.penalty.lasso @ (np.abs(new) - np.abs(old)))
    for part in form.parts:
        if not part.is_smooth:
            block, value = part.rows.whole(), part.shape.value
            change += block.total(value(block.z(new)) - value(block.z(old)))
    return change


def with_sliver(form: Form, theta: Array, aim: float) -> Form:
    """Lower the ℓ₁ weights by a sliver that adds at most about ``aim`` to the gap near θ.

    Close to that form's answer the loss's slopes are a strictly feasible dual, which the
    certificate then has no need to repair. Where that cannot work, the form is returned as it is.
    """
    penalty, size = form.penalty, np.abs(theta)
    if not all(part.is_smooth for part in form.parts):
        return form
    # At the λ where the first coefficient is about to leave zero, it must stay there.
    if not np.any((penalty.lasso > 0) & (size * form.spread > _NEGLIGIBLE * form.scale)):
        return form
    # A slope's error, and its rounding, are in proportion to its column's spread.
    scores = float((size * form.spread) @ (penalty.lasso > 0))
    slivers = aim / 2 / max(scores, form.scale / 10) * form.spread
    if not np.any((slivers > _THINNEST * penalty.lasso) & (penalty.lasso > 0)):
        return form
    lasso = penalty.lasso - np.minimum(slivers, _THICKEST * penalty.lasso)
    return replace(form, penalty=replace(penalty, lasso=lasso))


def model_diagonal(form: Form, diagonal: Array) -> Array:
    """Add the ridge to the diagonal of a Gram matrix, and make it positive."""
    diagonal = diagonal + form.penalty.ridge
    return np.where(diagonal > 0, diagonal * (1 + _DAMPING), _FLATTEST * form.usual_curvature)


def model_hessian(form: Form, gram: Array) -> Array:
    hessian = gram.copy()
    np.fill_diagonal(hessian, model_diagonal(form, gram.diagonal()))
    return hessian


def minimise_model(
    form: Form,
    theta: Array,
    gradient: Array,
    gram: Array,
    value: float,
    run: Run,
    is_rough: bool = False,
) -> Iterate:
    """Minimise the model at θ, given its value there. Its Hessian is ``gram`` and the ridge.

    If the step ``is_rough`` anyway, a singular model may be damped, so that it has a dual.
    """
    hessian = model_hessian(form, gram)
    sharp = [part for part in form.parts if not part.is_smooth]
    given, factor = (hessian, gradient, theta), cache(lambda: Cholesky(hessian, 0.0))
    brief = replace(run, patience=6.0 * len(theta) ** 3 + _LEAST_WORK)
    with suppress(TooSlowError):
        if not sharp:
            return Iterate(by_active_set(*given, form.penalty, brief))
        limits, is_damped = form.having(sharp), is_rough and factor().condition() > _SINGULAR
        damping = _ROUGH * is_damped * hessian.diagonal()
        damped = (hessian + np.diag(damping) if is_damped else hessian), gradient, theta
        if has_one_multiplier(limits) and (found := by_multiplier(limits, *damped, brief)):
            return found
        own = Cholesky(hessian, damping) if is_damped else factor()
        if found := by_dual(limits, own, gradient, theta, brief):
            return found
    root = factor().root()
    rows = MemoryRows(root[:, :-1], offset=-root @ theta, one=root[:, -1])
    source = Source(rows, Reading(), Meter(), is_data=False)
    squares = Part(_MODEL_SLOT, rows, Square(1.0), len(root), source, Fraction(1))
    model = replace(
        form,
        parts=(squares, *sharp),
        penalty=replace(form.penalty, ridge=np.zeros(len(theta))),
        means=(),
        tilt=gradient,
        lift=-float(gradient @ theta),
    )
    inner = replace(run.inner(form, value), tol=run.tol / 100)
    found = next(CLARABEL.iterates(model, None, inner), None) if is_light(model) else None
    found = found or next(follow_path(model, inner), None)
    if found is None:
        raise np.linalg.LinAlgError("its quadratic model has no minimum within the constraints")
    return Iterate(found.theta, {p.slot: found.hints[p.slot] for p in sharp})
