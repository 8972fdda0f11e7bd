"""An augmented Lagrangian with semismooth Newton steps, for a kinked loss on wide or sparse data.

Each subproblem smooths the kinks around the current dual, so the band need not shrink to nothing.
Only the rows inside it have curvature, and a Newton step touches only those.
"""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Kinked, NormalForm
from pusolve.form.cholesky import Hessian
from pusolve.form.pointwise import clamp, signed
from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.solvers.native.line_search import search
from pusolve.solvers.native.run import NEEDS_MEMORY, Method, Run
from pusolve.solvers.native.systems import KernelSystem, conjugate_gradients

_DIRECT_ORDER = 400  # Up to this order, factoring beats conjugate gradients on dense rows.


def declines(form: NormalForm) -> str | None:
    if not isinstance(form.loss, Kinked):
        return "it is for the hinge losses"
    return None if form.rows.in_memory else NEEDS_MEMORY


def _newton_direction(form: NormalForm, block: Block, D: Array, gradient: Array, run: Run) -> Array:
    active = D.nonzero()[0]
    rows, D = block.take(active), D[active]
    order = min(len(active), form.n_features)
    if 0 < order <= (_DIRECT_ORDER if not rows.is_sparse else 100):
        if len(active) < form.n_features:
            return KernelSystem(form, rows, D, rows.kernel()).solve(np.zeros(order), gradient)[0]
        return -Hessian(rows.gram(D), form.lam, form.fit_intercept).solve(gradient)
    goal = 0.1 * float(np.linalg.norm(gradient[:-1]))
    return -conjugate_gradients(form, rows, D, gradient, goal, run, limit=200)


def _step_length(
    form: NormalForm,
    block: Block,
    theta: Array,
    direction: Array,
    slope: float,
    position: Array,
    change: Array,
    width: float,
) -> float:
    rate = change / width

    def loss_part(t: float) -> tuple[float, float]:
        moved = position + t * rate
        v = clamp(moved, 0, 1)
        inside = np.add.reduce(moved == v, dtype=np.float64)
        return block.total(np.add.reduce(v) * change), block.total(inside * change * rate)

    return search(form, theta, direction, loss_part, slope, accuracy=0.1)


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    loss, block = form.loss, form.rows.whole()
    assert isinstance(loss, Kinked)
    theta, width = np.zeros(form.n_features + 1), 4.0
    centre = np.full((len(loss.kinks), len(block)), 0.5)
    if start is not None:
        theta, width = start.theta, 0.5
        centre = loss.pieces(start.dual_on(loss, block), block.y)
    offsets = loss.offsets(block.scores(theta), block.y)
    decrement, steps = np.inf, 0
    for _ in range(400):
        position = offsets / width + centre
        v = clamp(position, 0, 1)
        # The subproblem is solved well enough once its error is small beside the dual's move.
        if decrement <= width * block.total(np.add.reduce((v - centre) ** 2)):
            centre, width = v, width / (3 if steps <= 2 else 1.5 if steps <= 5 else 1)
            position, steps = offsets / width + centre, 0
            v_next = clamp(position, 0, 1)
        else:
            v_next = v
        v = v_next
        u = signed(np.add.reduce(v), block.y)
        gradient = form.complete_gradient(block.moment(u), theta)
        run.meter.passes += 1
        objective = form.total(block.total(np.add.reduce(np.maximum(offsets, 0))), theta)
        gap = block.total(np.add.reduce(offsets * ((offsets > 0) - v)))
        gap += gradient @ gradient / (2 * form.lam)
        iterate = Iterate(theta, Multipliers(u))
        if gap <= run.aim(form, objective):
            yield iterate
        run.offer(iterate, "augmented Lagrangian: gap", gap)
        D = block.weight * np.add.reduce(position == v, dtype=np.float64) / width
        direction = _newton_direction(form, block, D, gradient, run)
        slope = float(gradient @ direction)
        if not slope < 0:
            decrement, steps = 0.0, 9
            continue
        change = signed(block.scores(direction), block.y)
        length = _step_length(form, block, theta, direction, slope, position, change, width)
        theta, offsets = theta + length * direction, offsets + length * change
        decrement, steps = -slope * min(1, 1.1 - min(length, 1)), steps + 1
    yield iterate


AUGMENTED_LAGRANGIAN = Method("augmented_lagrangian", iterates, declines)
