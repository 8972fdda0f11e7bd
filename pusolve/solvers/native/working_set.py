"""Solve on few columns, for a penalty or bounds that leave most coefficients at zero.

The set holds the coefficients that are not zero, and as many again of those whose optimality
condition is broken most. Whichever method suits the smaller problem solves it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, Label
from pusolve.losses import Array, Wall, clamp
from pusolve.rows import Block
from pusolve.solvers.protocol import NEEDS_MEMORY, DivergenceError, Method, Run

Plan = Callable[[Form], Sequence[Method]]

LEAST_COLUMNS = 100  # A smaller set would save less than another round costs.
_ROUNDS = 100
_ROUGH = 1e-4  # The tolerance while the set is still growing.


def optional_columns(form: Form) -> Any:
    """Return which coefficients have a kink or a bound at zero."""
    low, high = form.penalty.subgradients(np.zeros(form.n_features + 1))
    return ((low < high) & (form.penalty.lower <= 0) & (form.penalty.upper >= 0))[:-1]


def declines(form: Form) -> str | None:
    if (
        form.penalty.is_quadratic
        or not form.data
        or form.is_blockwise
        or 2 * optional_columns(form).sum() < form.n_features
    ):
        return "it is for an ℓ₁ penalty or a bound at zero on most coefficients"
    for part in form.parts[len(form.data) :]:
        block = part.rows.whole()
        if isinstance(part.shape, Wall) and part.shape.violation(block.z(0 * form.spread)).any():
            return "it starts from zero, which the constraints exclude"
    return None if form.in_memory else NEEDS_MEMORY


def _moment(found: Iterate, part: Label, block: Block) -> Array:
    return block.moment(block.signed(found.slopes(part, block)))


def _solve(plan: Plan, form: Form, start: Iterate | None, run: Run) -> Iterate | None:
    for method in plan(form):
        try:
            if found := next(method.iterates(form, start, run), None):
                return found
        except np.linalg.LinAlgError:
            continue
    return None


def _iterates(plan: Plan, form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    penalty, d = form.penalty, form.n_features
    found = Iterate(
        penalty.project(start.theta if start else np.zeros(d + 1)), start.hints if start else {}
    )
    optional, chosen, exact = optional_columns(form), np.zeros(d, bool), False
    for count in range(_ROUNDS):
        r = sum(form.each(partial(_moment, found)), form.linear)
        excess = np.abs(r + clamp(-r, *penalty.subgradients(0 * r)))[:-1] / form.spread[:-1]
        excess[chosen] = 0
        if exact and not excess.any():
            yield found
            run = replace(run, tol=run.tol / 100)
        exact = exact or (count > 0 and np.count_nonzero(excess) <= chosen.sum() / 10)
        needed = ~optional | (found.theta[:-1] != 0)
        # Columns stay once the set has nearly settled, so that it cannot cycle.
        chosen = needed | (chosen & (exact or not form.width or count > _ROUNDS / 10))
        excess[chosen] = 0
        worst = np.argsort(-excess)[: max(LEAST_COLUMNS, int(needed.sum()))]
        chosen[worst[excess[worst] > 0]] = True
        chosen[0] |= not chosen.any()
        kept, theta = np.append(chosen, True), np.zeros(d + 1)
        inner = replace(
            run.inner(form), floor=run.floor, tol=run.tol if exact else max(run.tol, _ROUGH)
        )
        warm = Iterate(found.theta[kept], found.hints) if count or start else None
        try:
            small = _solve(plan, form.restricted(chosen.nonzero()[0]), warm, inner)
        except DivergenceError:
            assert inner.latest is not None
            theta[kept] = inner.latest.theta
            run.latest = Iterate(theta)
            raise
        if small is None:
            return
        theta[kept] = small.theta
        # The rows of an lq penalty go with the columns, and their slopes need no hint.
        moving = {part.slot for part in form.parts if part.source.columns is not None}
        found = Iterate(theta, {k: hint for k, hint in small.hints.items() if k not in moving})
        run.offer(found, "working set: columns", chosen.sum())


def working_set(plan: Plan) -> Method:
    """Return the method, given what chooses the methods for the smaller problems."""
    return Method("working_set", partial(_iterates, plan), declines)
