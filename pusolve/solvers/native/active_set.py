"""A squared loss with ℓ₁ terms or constraints: one pass for the Gram matrix, and a small QP."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, expand
from pusolve.losses import Array
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.factors import Reductions
from pusolve.solvers.native.model import minimise_model, with_sliver
from pusolve.solvers.protocol import Method, Run

_REFINEMENTS = 6
_INSIDE = 0.2  # The share of the gap that a sliver may cost.


def declines(form: Form) -> str | None:
    bends = [part.shape.curvature for part in form.parts]
    if not (any(bends) and all(bends[: len(form.data)])):
        return "it is for the squared loss"
    if form.is_quadratic:
        return "a squared loss with an ℓ₂ penalty has a closed form"
    return too_large(8 * 12 * form.n_features**2)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    reductions, penalty = Reductions.of(form, start), form.penalty
    gram, origin, squares = reductions.normal_equations(form)
    theta = start.theta if start else np.zeros(len(gram))
    gradient = origin + gram @ theta + penalty.ridge * theta

    def objective(theta: Array) -> float:
        return form.total(squares + float((origin - form.linear + gram @ theta / 2) @ theta), theta)

    # It is the certificate's G only if no other rows have room.
    known = gram if all(part.shape.curvature for part in form.parts) else None
    crosses, value = None if known is None else reductions.crosses(), 0.0
    for _ in range(_REFINEMENTS):
        found = minimise_model(form, theta, gradient, gram, value, run)
        # How thick a sliver may be is known only near the answer.
        value, step = objective(found.theta), found.theta - theta
        if (aimed := with_sliver(form, found.theta, run.aim(form, value) * _INSIDE)) is not form:
            slope = gradient + gram @ step + penalty.ridge * step
            found = minimise_model(aimed, found.theta, slope, gram, value, run)
        at = expand(form, found.theta, proof=run.certifies, crosses=crosses)
        found = replace(found, expansion=at, gram=known, state=reductions)
        run.offer(found, "active set: objective", at.value, at.value)
        yield found
        # The Gram matrix squared the data's condition, but the gradient has not.
        theta, gradient, value = at.theta, at.gradient, at.value


ACTIVE_SET = Method("active_set", iterates, declines)
