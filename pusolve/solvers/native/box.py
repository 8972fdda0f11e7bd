"""An active set for a quadratic with ℓ₁ terms in a box, for one constraint, and for a few rows."""

from dataclasses import replace

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, clamp
from pusolve.penalties import Ball, Penalty
from pusolve.solvers.native.design import Design, is_flat
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import Run, TooSlowError

_ENTERING = 10  # At least this many coordinates may leave a kink or a bound at once.
_ZIGZAG = 20  # After so many steps in a row that were cut short, none may until one is whole.
_PER_STEP, _PER_ENTRY = 2e6, 150  # What Python and the copies of a matrix cost, in operations.
_FEW_ROWS, _SPARE_ROWS = 1.5, 30  # For each column, and beside those. More make a dual degenerate.
_DUAL_STEPS = 10  # Twice so many cost about as much as an interior point.
_MULTIPLIERS = 20  # The most that are tried for one constraint.
_LONG = 100  # With fewer coefficients, a row's multiplier is found sooner together with theirs.
_WELL_POSED = 1e8  # The dual holds the Hessian's inverse, and loses digits by its condition.
_MET = 1e-11  # The share of its terms by which a row may miss its kink.


def by_dual(
    sharp: Form, factor: Cholesky, gradient: Array, theta: Array, run: Run
) -> Iterate | None:
    """Minimise a model through the slopes of its kinks and walls, which lie in a box."""
    penalty = sharp.penalty
    held = (penalty.lasso > 0) | np.isfinite(penalty.lower) | np.isfinite(penalty.upper)
    count = sum(part.rows.n_rows for part in sharp.parts) + np.count_nonzero(held)
    is_few = count <= _FEW_ROWS * len(theta) + _SPARE_ROWS
    is_flat = all(part.shape.pieces for part in sharp.parts)
    if not (is_few and is_flat and factor.condition() <= _WELL_POSED):
        return None
    design, basis = Design(sharp, Stack.of(sharp)), factor.inverse_root()
    rows, ends = design.block.design(), np.empty((2, len(design.weight)))
    for shape, _, span in design.runs:
        ends[:, span] = np.outer([shape.low, shape.high], design.weight[span])
    B, z = np.vstack([rows @ basis, basis[design.index]]), design.z(theta)
    if not B.any(axis=1).all():
        return None
    box, u = Penalty(0 * z, 0 * z, *ends), np.where(z > 0, ends[1], ends[0])
    u, Q = np.where((z != 0) & np.isfinite(u), u, 0.0), B @ B.T
    x = theta - basis @ (gradient @ basis + u @ B)
    for _ in range(2):  # The second goes on, or removes what the first left by rounding.
        u, before = by_active_set(Q, -design.z(x), u, box, run, _DUAL_STEPS), u
        x = x - basis @ ((u - before) @ B)
        z, size = design.z(x), np.max(np.abs(x) * sharp.spread) / sharp.spread
        miss = np.where(z > 0, u < ends[1], u > ends[0]) * np.abs(z)
        if np.all(miss <= _MET * np.append(np.abs(rows) @ size, size[design.index])):
            is_held = ((ends[0] < u) & (u < ends[1]))[len(rows) :]
            x[design.index[is_held]] = design.kinks[is_held]
            return Iterate(penalty.project(x), design.hints(u / design.weight))
    return None


def has_one_multiplier(form: Form) -> bool:
    """Whether the only part that is not smooth is a ball round zero, or a long constraint's row."""
    sharp = [part for part in form.parts if not part.is_smooth]
    if len(sharp) != 1 or not sharp[0].shape.is_constraint:
        return False
    rows, shape = sharp[0].rows, sharp[0].shape
    if isinstance(shape, Ball) and shape.radius and sharp[0].source.columns is not None:
        return not np.any(rows.whole().offset)
    return bool(shape.pieces) and rows.n_rows == 1 and form.n_features > _LONG


def by_multiplier(
    sharp: Form, hessian: Array, gradient: Array, theta: Array, run: Run
) -> Iterate | None:
    """Minimise a model under one constraint, as the term μ·z or μ·‖w‖ᵖ/p that makes it hold."""
    (part,), penalty, (inside, row) = sharp.parts, sharp.penalty, np.zeros((2, len(theta)))
    ball, index, block = part.shape, part.source.columns, part.rows.whole()
    is_l1, x, low, high = is_flat(ball), theta, -np.inf, np.inf
    # This gives μ if θ is the answer. At zero it would only just hold every coefficient there.
    push = gradient + clamp(-gradient, *replace(penalty, ridge=0 * x).subgradients(x))
    if isinstance(ball, Ball):
        inside[index], ends = 1, (0.0, np.inf)
        mu = np.abs(push[index]).max() if is_l1 else np.linalg.norm(push[index]) / ball.radius
        mu = mu if theta[index].any() else mu / 2
    else:
        row, ends = block.signed(block.design()[0]), (ball.low, ball.high)
        own_row = row * np.equal(*penalty.subgradients(x))
        mu = np.clip(-(push @ own_row) / (own_row @ own_row or 1.0), *ends)
    for count in range(_MULTIPLIERS):
        lasso, ridge = (mu * inside * each for each in (is_l1, not is_l1))
        own = replace(penalty, lasso=penalty.lasso + lasso)
        H = hessian if is_l1 else hessian + np.diag(ridge)
        x = by_active_set(H, gradient + hessian @ (x - theta) + ridge * x + mu * row, x, own, run)
        normal = row + inside * (np.sign(x) if is_l1 else x)
        if isinstance(ball, Ball):
            size = ball.size(x[index])
            over, room = size - ball.radius, ball.radius
        else:
            over, room = block.z(x)[0], float(np.abs(row) @ np.abs(x))
        if abs(over) <= _MET * room or mu == ends[int(over > 0)]:
            spare = clamp(-gradient - hessian @ (x - theta), -mu, mu) * is_l1
            u = np.where(x, mu * normal, spare)[index] if inside.any() else np.full(1, mu)
            return Iterate(x, {part.slot: Multipliers(block.signed(u) / block.weight)})
        low, high = (mu, high) if over > 0 else (low, mu)
        free = np.flatnonzero(np.equal(*own.subgradients(x)))
        fall = (row + inside) ** 2 @ (1 / H.diagonal()) / 10**count  # If no coefficient can move.
        if normal[free].any():
            fall = normal[free] @ Cholesky(H[np.ix_(free, free)], 0.0).solve(normal[free])
        # Newton's step. Under the norm 2 it is for 1/‖w‖, which is nearly linear in μ.
        mu = np.clip(mu + over * (1 if is_l1 else size**2 / room) / fall, *ends)
        if not np.isfinite(mu := mu if low < mu < high else (max(low, ends[0]) + high) / 2):
            break
    return None


def by_active_set(
    hessian: Array, gradient: Array, theta: Array, penalty: Penalty, run: Run, steps: int = 0
) -> Array:
    """Minimise gradient·s + ½·sᵀHs + the ℓ₁ term at θ + s, within the bounds.

    Under a singular H they may be met one at a time. That spends the run's patience, which is
    counted in operations here.
    """
    sharp, roots = replace(penalty, ridge=0 * theta), np.sqrt(hessian.diagonal())
    x, slope, solved, cut = penalty.project(theta), gradient, False, 0
    for _ in range(steps or 20 + 5 * len(x)):
        run.meter.check()
        if run.patience < 0:
            raise TooSlowError
        slope = slope if cut else gradient + hessian @ (x - theta)
        low, high = sharp.subgradients(x)
        excess = slope + clamp(-slope, low, high)  # The steepest slope that the penalty leaves.
        noise = 8 * EPS * (np.abs(gradient) + penalty.lasso + roots * (roots @ np.abs(x - theta)))
        entering = ((low < high) & (np.abs(excess) > noise)).nonzero()[0]
        if solved and not len(entering):
            break
        free = (low == high).nonzero()[0]
        worst = np.argsort(-np.abs(excess[entering]) / roots[entering])
        entering = entering[worst[: max(_ENTERING, len(free)) * (cut < _ZIGZAG)]]
        while True:
            moving = np.append(free, entering)
            H = (rows := hessian.take(moving, axis=0)).take(moving, axis=1)
            step = -Cholesky(H, 0.0).solve(excess[moving]) if len(moving) else np.zeros(0)
            run.patience -= H.size * len(H) / 3 + _PER_ENTRY * (H.size + rows.size / 4) + _PER_STEP
            # A coordinate that the step would push the wrong way stays where it is.
            right = (step * excess[moving])[len(free) :] < 0
            if right.all():
                break
            entering = (
                entering[right] if right.any() or len(right) == 1 or not solved else entering[:1]
            )
        if solved and not len(entering):
            break
        x, old = x.copy(), x[moving]
        x[moving], solved = _advance(H, slope[moving], old, step, penalty.take(moving))
        if cut := 0 if solved else cut + 1:
            slope = slope + (x[moving] - old) @ rows
    return x


def step_on_face(hessian: Array, slope: Array, x: Array, penalty: Penalty) -> Array:
    """Take a Newton step from x in the coordinates that are on no kink and no bound."""
    low, high = penalty.subgradients(x)
    free = (low == high).nonzero()[0]
    H, penalty, x = hessian.take(free, axis=0).take(free, axis=1), penalty.take(free), x.copy()
    step = -Cholesky(H, 0.0).solve(slope[free] + penalty.lasso * np.sign(x[free]))
    x[free] = _advance(H, slope[free], x[free], step, penalty)[0]
    return x


def _advance(
    hessian: Array, slope: Array, old: Array, step: Array, penalty: Penalty
) -> tuple[Array, bool]:
    """Follow a Newton step. Return where it ends, and whether it was taken in full.

    No coordinate may pass zero or a bound, where the model's formula changes.
    """
    side = np.where(old == 0, np.sign(step), np.sign(old)) * (penalty.lasso > 0)
    floor = np.where(side > 0, np.maximum(penalty.lower, 0), penalty.lower)
    ceiling = np.where(side < 0, np.minimum(penalty.upper, 0), penalty.upper)
    end = np.where(step > 0, ceiling, floor)
    reach = np.where(step != 0, (end - old) / step, np.inf)
    first = float(reach.min(initial=1.0))
    best = clamp(np.where(reach <= first, end, old + first * step), floor, ceiling)
    if first == 1:
        return best, True

    def change(new: Array) -> float:
        move = new - old
        sharp = penalty.lasso @ (np.abs(new) - np.abs(old))
        return float(move @ (slope + hessian @ move / 2) + sharp)

    length, least = 1.0, change(best)
    while length > max(first, 0.01):  # A longer step, projected, may settle many at once.
        if change(trial := clamp(old + length * step, floor, ceiling)) < least:
            return trial, False
        length /= 2
    return best, False
