"""A squared loss with ℓ₁ terms or constraints: one pass for the Gram matrix, and a small QP."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, expand
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.factors import Reductions
from pusolve.solvers.native.model import minimise_model
from pusolve.solvers.protocol import Method, Run

_REFINEMENTS = 6
# The ℓ₁ weights are lowered by this share of the tolerance, so that the dual is strictly feasible.
_INSIDE = 0.02


def declines(form: Form) -> str | None:
    if not form.data or not all(part.shape.curvature for part in form.data):
        return "it is for the squared loss"
    if form.is_quadratic:
        return "a squared loss with an ℓ₂ penalty has a closed form"
    return too_large(8 * 12 * form.n_features**2)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    reductions, penalty = Reductions.of(form, start), form.penalty
    gram, gradient = reductions.normal_equations(form)
    share = _INSIDE * run.aim(form, 0.0) / form.allowance(1.0, 0.0)
    inside = replace(form, penalty=replace(penalty, lasso=penalty.lasso * (1 - share)))
    theta = start.theta if start else np.zeros(len(gram))
    gradient, value = gradient + gram @ theta + penalty.ridge * theta, 0.0
    # It is the certificate's G only if no other rows have room.
    known = gram if all(part.shape.curvature for part in form.parts) else None
    for _ in range(_REFINEMENTS):
        found = minimise_model(inside, theta, gradient, gram, value, run)
        at = expand(form, found.theta, proof=run.certifies)
        found = replace(found, expansion=at, gram=known, state=reductions)
        run.offer(found, "active set: objective", at.value, at.value)
        yield found
        # The Gram matrix squared the data's condition, but the gradient has not.
        theta, gradient, value = at.theta, at.gradient, at.value


ACTIVE_SET = Method("active_set", iterates, declines)
