"""Minimise a quadratic model of the smooth terms, together with the terms that are not smooth.

This is the step of a proximal Newton method. With only ℓ₁ terms and plain bounds, an active set
gives exact zeros. A penalty or a constraint with a matrix takes the interior point.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, Part, Source
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, Square, clamp
from pusolve.penalties import Penalty
from pusolve.rows import MemoryRows, Meter, Reading
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.protocol import Run

_DAMPING = 1e-13  # Of the Hessian's diagonal. It keeps the model bounded where columns depend.
_FLATTEST = 1e-14  # The least curvature of a coordinate, as a share of a usual one.
_ENTERING = 10  # At least this many coordinates may leave a kink or a bound at once.
_MODEL_SLOT = -1


def sharp_value(form: Form, theta: Array) -> float:
    """Return the terms that a quadratic model leaves as they are."""
    blocks = ((part.shape, part.rows.whole()) for part in form.parts if not part.is_smooth)
    rows = sum(block.total(shape.value(block.z(theta))) for shape, block in blocks)
    return rows + float(form.penalty.lasso @ np.abs(theta))


def minimise_model(
    form: Form, theta: Array, gradient: Array, gram: Array, value: float, run: Run
) -> Iterate:
    """Minimise the model at θ, whose Hessian is ``gram`` and the ridge, and whose value is given."""
    usual = form.mass * form.usual_slope / form.scale * form.spread**2
    diagonal = gram.diagonal() + form.penalty.ridge
    hessian = gram.copy()
    np.fill_diagonal(hessian, np.where(diagonal > 0, diagonal * (1 + _DAMPING), _FLATTEST * usual))
    sharp = [part for part in form.parts if not part.is_smooth]
    if not sharp:
        return Iterate(by_active_set(hessian, gradient, theta, form.penalty, run))
    root = Cholesky(hessian, 0.0).root()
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
    found = next(follow_path(model, inner), None)
    if found is None:
        raise np.linalg.LinAlgError("its quadratic model has no minimum within the constraints")
    return Iterate(found.theta, {p.slot: found.hints[p.slot] for p in sharp})


def by_active_set(
    hessian: Array, gradient: Array, theta: Array, penalty: Penalty, run: Run
) -> Array:
    """Minimise gradient·s + ½·sᵀHs + the ℓ₁ term at θ + s, within the bounds."""
    lasso, lower, upper = penalty.lasso, penalty.lower, penalty.upper
    sharp, roots = replace(penalty, ridge=0 * theta), np.sqrt(hessian.diagonal())
    x, solved = penalty.project(theta), False

    def gain(slope: Array, old: Array, new: Array, H: Array, weights: Array) -> float:
        step = new - old
        return float(step @ (slope + H @ step / 2) + weights @ (np.abs(new) - np.abs(old)))

    for _ in range(20 + 5 * len(x)):
        run.meter.check()
        slope = gradient + hessian @ (x - theta)
        low, high = sharp.subgradients(x)
        excess = slope + clamp(-slope, low, high)  # The steepest slope that the penalty leaves.
        noise = 8 * EPS * (np.abs(gradient) + lasso + roots * (roots @ np.abs(x - theta)))
        entering = ((low < high) & (np.abs(excess) > noise)).nonzero()[0]
        if solved and not len(entering):
            break
        free = (low == high).nonzero()[0]
        worst = np.argsort(-np.abs(excess[entering]) / roots[entering])
        entering = entering[worst[: max(_ENTERING, len(free))]]
        while True:
            moving = np.append(free, entering)
            H = hessian[np.ix_(moving, moving)]
            step = -Cholesky(H, 0.0).solve(excess[moving]) if len(moving) else np.zeros(0)
            # A coordinate that the step would push the wrong way stays where it is.
            right = (step * excess[moving])[len(free) :] < 0
            if right.all():
                break
            entering = (
                entering[right] if right.any() or len(right) == 1 or not solved else entering[:1]
            )
        if solved and not len(entering):
            break
        # No coordinate may pass zero or a bound, where the model's formula changes.
        old, kinked = x[moving], lasso[moving] > 0
        side = np.where(old == 0, np.sign(step), np.sign(old)) * kinked
        floor = np.where(side > 0, np.maximum(lower[moving], 0), lower[moving])
        ceiling = np.where(side < 0, np.minimum(upper[moving], 0), upper[moving])
        end = np.where(step > 0, ceiling, floor)
        reach = np.where(step != 0, (end - old) / step, np.inf)
        first = float(reach.min(initial=1.0))
        best, solved = np.where(reach <= first, end, old + first * step), first == 1
        length, terms = 1.0, (H, lasso[moving])
        while length > max(first, 0.01):  # A longer step, projected, may settle many at once.
            trial = clamp(old + length * step, floor, ceiling)
            if gain(slope[moving], old, trial, *terms) < gain(slope[moving], old, best, *terms):
                best = trial
                break
            length /= 2
        x = x.copy()
        x[moving] = clamp(best, floor, ceiling)
    return x
