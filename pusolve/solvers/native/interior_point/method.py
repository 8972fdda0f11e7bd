"""Follow the central path, and decide when to stop, to offer an answer or to start again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, Label
from pusolve.losses import Array
from pusolve.rows import Block, add_all
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native import augmented_lagrangian
from pusolve.solvers.native.design import Design, residual_cost, stored
from pusolve.solvers.native.interior_point.cone import MOST_CONES, is_coupled
from pusolve.solvers.native.interior_point.path import Path
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import NEEDS_MEMORY, DivergenceError, Method, Run

_MOST_ITERATIONS = 300
_MOST_STALLED = 40  # Iterations that do not halve the gap. Without a solution, none does.
_SHORT, _JAMMED = 0.3, 7  # After so many steps in a row that are this short, a path starts again,
_BOOST, _RESTARTS = 1e3, 4  # this many times further out, up to this often.
_MOST_IDLE = 5  # The same, once only rounding error is left to remove.
_CAREFUL = 1e7  # Up to so many operations a step, a failed path is followed again with more care.
_WARM_TRIAL = 10  # By this iteration a warm start has cut μ a hundredfold, or was too far off.
_PROMISING = 1e4  # The certificate may yet mend an estimated gap of this many times the allowed.
_INTERIOR = 0.05  # A dual with this share of the allowed gap is still well inside its bounds.


def _unsuited(form: Form) -> str | None:
    if form.is_quadratic and form.parts:
        return "a squared loss with an ℓ₂ penalty has a closed form"
    if is_coupled(form):
        return f"it takes no classes, and at most {MOST_CONES} balls, cones and unbroken groups"
    if not all(part.shape.has_conjugate or part.shape.is_blockwise for part in form.parts):
        return "it needs the conjugate of each loss, which a user's function does not give"
    return None if form.in_memory else NEEDS_MEMORY


def declines(form: Form) -> str | None:
    n, d = sum(part.rows.n_rows for part in stored(form).parts), form.n_features
    dense = 0 if form.is_structured else 5 * min(n, d) ** 2
    return _unsuited(form) or too_large(8 * (dense + 50 * (n + d) + form.n_entries))


def follow_path(
    form: Form,
    run: Run,
    theta: Array | None = None,
    error: float | None = None,
    stack: Stack | None = None,
    *,
    iterative: bool = False,
    careful: bool = False,
) -> Iterator[Iterate]:
    """Iterate from θ, whose scores are off by about ``error``, or from a cold start."""
    if is_coupled(form):  # The multipliers stand in, for the methods that need an inner one.
        start = None if theta is None else Iterate(theta)
        yield from augmented_lagrangian.iterates(form, start, run)
        return
    design = Design(form, stack or Stack.of(stored(form)), careful)
    mu = error and error * form.usual_slope
    path = Path(design, theta, mu, 1.0, run if iterative else None)
    best, interior, boost, crawled = None, None, 1.0, 0
    least, goal, mark, lowest, idle, stalled = np.inf, 0.0, np.inf, np.inf, 0, 0
    for count in range(_MOST_ITERATIONS):
        iterate, objective, gap = path.measure()
        if mu and count == _WARM_TRIAL and path.complementarity > mu * path.barrier / 300:
            yield from follow_path(form, run, stack=design.stack, iterative=iterative)
            return
        form.meter.passes += 3 * run.certifies
        if np.isnan(gap):
            break
        # Where J₀ is zero, so may the optimum be, for as long as the gap covers the objective.
        allowed = run.allowance(form, objective * bool(form.baseline or abs(objective) > gap))
        stalled, mark = (stalled + 1, mark) if gap > mark / 2 else (0, gap)
        # The best gap is held against its own objective: a later one may be far larger.
        idle = idle + 1 if stalled and (path.complementarity < allowed or 10 * least < goal) else 0
        if gap < least:
            best, least, goal = path.copy(), gap, allowed
        if interior is None and gap <= _INTERIOR * allowed and not form.penalty.is_strong:
            interior = iterate.hints
        done = gap <= min(run.aim(form, objective), 0.1 * allowed)
        if best and (done or (idle and least < goal / 2)):
            answer = best.answer(allowed)
            if interior:
                yield replace(answer, hints=interior)
                interior = {}
            yield answer
        if idle > _MOST_IDLE or stalled > _MOST_STALLED:
            break
        if objective < lowest or not count:
            lowest, offered = objective, iterate
        run.offer(offered, "interior point: gap", gap, objective)
        crawled = crawled + 1 if path.advance() < _SHORT and gap > _PROMISING * allowed else 0
        if crawled == _JAMMED and boost > 1 and run.may_be_infeasible:
            raise DivergenceError
        if crawled == _JAMMED and boost < _BOOST**_RESTARTS:
            # The scores or the multipliers are far larger than the start was chosen for.
            boost, mu = boost * _BOOST, None
            path, mark, crawled = (
                Path(design, None, None, boost, run if iterative else None),
                np.inf,
                0,
            )
    if best and least < _PROMISING * goal:
        yield best.answer(goal)


def _miss(start: Iterate, part: Label, block: Block) -> tuple[float, Array]:
    """Return the rows' share of a start's gap, with violations at a usual multiplier, and of r."""
    z, shape = block.z(start.theta), part.shape
    v, slack, _ = shape.dual(z, start.slopes(part, block, z))
    slack = slack + (shape.violation(z) if shape.is_constraint else 0.0)
    return block.total(slack), block.moment(block.signed(v))


def iterates(
    form: Form, start: Iterate | None, run: Run, *, iterative: bool = False
) -> Iterator[Iterate]:
    # A point on the boundary is a poor start for this method, so a warm start is only checked.
    if start and form.penalty.is_quadratic:
        r = form.linear + form.penalty.ridge * start.theta
        miss, r = add_all([(0.0, r), *form.each(partial(_miss, start))])
        miss += residual_cost(form, start.theta, r)
        if miss <= _PROMISING * run.allowance(form, form.objective(start.theta)):
            yield start
    yield from follow_path(form, run, stack=Stack.of(stored(form), start), iterative=iterative)
    n = sum(part.rows.n_rows for part in form.parts)
    if not iterative and n * form.n_features * min(n, form.n_features) <= _CAREFUL:
        yield from follow_path(form, run, careful=True)


INTERIOR_POINT = Method("interior_point", iterates, declines)
INTERIOR_POINT_CG = Method("interior_point_cg", partial(iterates, iterative=True), _unsuited)
