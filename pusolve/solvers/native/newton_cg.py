"""Truncated Newton for the smooth losses: conjugate gradients, and no matrix but X."""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Kinked, NormalForm, Squared
from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.solvers.native.line_search import search
from pusolve.solvers.native.run import NEEDS_MEMORY, Method, Run
from pusolve.solvers.native.systems import conjugate_gradients


def declines(form: NormalForm) -> str | None:
    if isinstance(form.loss, Kinked):
        return "it is for the squared and logistic losses"
    return None if form.rows.in_memory else NEEDS_MEMORY


def _step_length(
    form: NormalForm, block: Block, theta: Array, f: Array, direction: Array, slope: float
) -> float:
    change = block.scores(direction)

    def loss_part(t: float) -> tuple[float, float]:
        _, u, curvature = form.loss.expand(f + t * change, block.y)  # type: ignore[union-attr]
        return block.total(u * change), block.total(curvature * change * change)

    return search(form, theta, direction, loss_part, slope)


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    assert not isinstance(form.loss, Kinked)
    block = form.rows.whole()
    # From zero, CG stays in the row space, so at λ = 0 it finds the answer of least norm.
    theta = start.theta if start and form.lam else np.zeros(form.n_features + 1)
    first_norm, least, stalls = 0.0, np.inf, 0

    def tick() -> None:
        run.meter.passes += 1
        run.meter.check()

    for _ in range(100):
        f = block.scores(theta)
        value, u, curvature = form.loss.expand(f, block.y)
        objective = form.total(block.total(value), theta)
        gradient = form.complete_gradient(block.moment(u), theta)
        run.meter.passes += 1
        norm = float(np.linalg.norm(gradient))
        first_norm = first_norm or norm
        goal = np.sqrt(form.lam * run.aim(form, objective)) if form.lam else 1e-13 * first_norm
        if norm <= goal:
            yield Iterate(theta)
        run.offer(Iterate(theta), "Newton-CG: gradient", norm)
        D = np.broadcast_to(block.weight * curvature, len(block)).copy()
        # A quadratic needs one exact solve; other losses are not worth it far from the answer.
        forcing = 1e-9 if isinstance(form.loss, Squared) else min(0.2, (norm / first_norm) ** 0.5)
        accuracy = max(forcing * norm, 0.5 * min(goal, norm))
        direction = -conjugate_gradients(form, block, D, gradient, accuracy, tick)
        slope = float(gradient @ direction)
        stalls = stalls + 1 if norm > least / 2 and -slope < 1e-14 * abs(objective) else 0
        least = min(least, norm)
        if not slope < 0 or stalls > 2:
            break
        theta = theta + _step_length(form, block, theta, f, direction, slope) * direction
    yield Iterate(theta)


NEWTON_CG = Method("newton_cg", iterates, declines)
