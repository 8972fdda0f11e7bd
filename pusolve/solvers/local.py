"""Losses that are not convex, by the concave-convex procedure.

Such a loss is one convex function less another. Replacing the second by its tangent gives a convex
problem that lies above the objective and touches it at the current θ, so solving that problem
cannot raise the objective. A θ that is certified for its own such problem is stationary.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq

from pusolve.certificate import Certificate, Iterate
from pusolve.form import Expansion, Form, Label, expand
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.rows import Block, OutOfTimeError, add_all
from pusolve.solvers.convex import Convex, solve_form
from pusolve.solvers.largest import evaluate, largest, solve_largest
from pusolve.solvers.native.continuation import natural_width
from pusolve.solvers.native.descent import engine_for
from pusolve.solvers.native.model import minimise_model
from pusolve.solvers.native.newton_cg import TruncatedDescent
from pusolve.solvers.native.plan import choose
from pusolve.solvers.protocol import Run

_MOST_STEPS = 200
_NEWTON_STEPS = 200
_LARGEST_HESSIAN = 1000
_ATTEMPTS, _CORRECTIONS = 12, 3  # Ever shorter steps along a floor, and the aims of each.
_DAMPING = 1e-5  # Of a usual curvature. Without a ridge, dependent columns would allow any step.
_WEIGHT_TOLERANCE = 1e-12
_LEAST_GAIN = 0.01  # Of the gap that is aimed at, or allowed.
_FAR = 3  # An intercept of this many times the loss's width may have run off.
_SHORTENINGS = (0.5, 0.95)


def _tangent(theta: Array, part: Label, block: Block) -> tuple[Array, float]:
    concave = part.shape.concave_part
    if concave is None:
        return 0 * theta, 0.0
    z = block.z(theta)
    slope = concave.slope(z)
    at_zero = concave.value(z) - slope * (z - block.signed(block.offset + 0 * z))
    return -block.moment(block.signed(slope)), -block.total(at_zero)


def majorant(form: Form, theta: Array) -> Form:
    """Return the convex form that lies above this one and touches it at θ."""
    with form.meter.untimed():
        tilt, lift = add_all(form.each(partial(_tangent, theta)))
    return form.having((replace(p, shape=p.shape.convex_part) for p in form.parts), tilt, lift)


def _by_newton(form: Form, theta: Array, run: Run) -> Array:
    """Descend on a smooth form itself, which is far quicker than through its majorants."""
    large = form.n_features > _LARGEST_HESSIAN
    if not form.width or (large and not (form.has_smooth_penalties and form.in_memory)):
        return theta
    descent = (TruncatedDescent if large else engine_for(form))(form, run.inner(form))
    try:
        descent.begin(theta, min(form.width, natural_width(form)))
        for _ in range(_NEWTON_STEPS):
            theta = descent.answer()
            if descent.decrement <= run.aim(form, descent.at.value) / 1e4 or not descent.step():
                break
    except (OutOfTimeError, np.linalg.LinAlgError):
        pass
    return theta


def _step_on_floor(
    form: Form, at: Sequence[Expansion], hessian: Array, level: float, run: Run
) -> tuple[Array, float]:
    """Minimise a quadratic plus the larger of two risks' tangents, which are ``level`` apart.

    Also return the weight of the second risk in the mixture that has the same minimiser.
    """
    theta, normal = at[0].theta, at[1].gradient - at[0].gradient

    @cache
    def target(weight: float) -> Array:
        gradient = at[0].gradient + weight * normal
        return minimise_model(form, theta, gradient, hessian, at[1].value, run).theta

    def lead(weight: float) -> float:
        return level + float(normal @ (target(weight) - theta))

    weight = 1.0 if not lead(1.0) < 0 else 0.0
    if not weight and lead(0.0) > 0:
        weight = brentq(lead, 0, 1, xtol=_WEIGHT_TOLERANCE, disp=False)
    return target(weight), weight


def _along_floor(forms: Sequence[Form], theta: Array, run: Run) -> Array:
    """Descend on the larger of two smooth risks, by sequential quadratic programming.

    Where they are equal, a step on either alone soon raises the other.
    """
    form, inner, weight, stiffness = forms[1], run.inner(forms[1]), 1.0, 1.0
    damping = np.diag(_DAMPING * form.spread**2 * (form.penalty.ridge == 0))

    def lower_point(at: list[Expansion], hessian: Array) -> tuple[Array, float, float]:
        level, value = at[1].value - at[0].value, max(each.value for each in at)
        for _ in range(_CORRECTIONS):
            trial, weight = _step_on_floor(form, at, hessian, level, inner)
            first, second = (each.objective(trial) for each in forms)
            if (gain := value - max(first, second)) > 0:
                break
            # The floor is curved, so aim off by as much as its tangent was wrong.
            level = second - first - float((at[1].gradient - at[0].gradient) @ (trial - theta))
        return trial, weight, gain

    with suppress(OutOfTimeError, np.linalg.LinAlgError):
        for _ in range(_NEWTON_STEPS):
            at = [expand(each, theta, hessian_rate=np.inf) for each in forms]
            hessian = np.average(np.array([each.hessian for each in at]), 0, [1 - weight, weight])
            for _ in range(_ATTEMPTS):
                damped = stiffness * (hessian + at[1].curvature * damping)
                trial, weight, gain = lower_point(at, damped)
                stiffness *= 0.5 if gain > 0 else 4
                if gain > 0:
                    theta = trial
                    break
            if not gain > _LEAST_GAIN * run.aim(form, at[1].value):
                break
    return theta


def _reined_in(forms: Sequence[Form], theta: Array, run: Run) -> Array:
    """Shorten an intercept that has run off, as far as that costs next to nothing.

    Where a constant model is best, the risk falls without end as b grows. Once the slopes round to
    zero there, nothing can be proved.
    """

    def value(point: Array) -> float:
        with run.meter.untimed():
            return max(form.objective(point) for form in forms)

    if not _is_far(forms[0], theta[-1]):
        return theta
    most = (here := value(theta)) + _LEAST_GAIN * run.allowance(forms[0], here)
    for share in _SHORTENINGS:
        while _is_far(forms[0], theta[-1]):
            if not value(shorter := np.append(theta[:-1], share * theta[-1])) <= most:
                break
            theta = shorter
    return theta


def _is_far(form: Form, intercept: float) -> bool:
    return 0 < _FAR * form.width < abs(intercept) < math.inf


def _descend(
    forms: Sequence[Form], theta: Array, run: Run, convex: Convex, steps: int = _MOST_STEPS
) -> tuple[Certificate, list[float]]:
    """Return the last θ with the bound on its own majorant, and the objective after each step."""

    def at(theta: Array) -> Certificate:
        return largest(evaluate(forms, _reined_in(forms, theta, run), run))

    here, start = at(theta), Iterate(theta)
    values = [here.objective]
    for step in range(steps):
        if run.report:
            run.report(f"concave-convex step {step}: objective {here.objective:.17g}")
        majorants = [majorant(form, here.theta) for form in forms]
        inner = solve_largest(majorants, start, replace(run, tol=run.tol / 4), convex)
        # The gap is now how much any θ could gain on this θ's own convex problem.
        found = replace(here.bounded_by(inner), solver=inner.solver, duals=lambda: None)
        if found.proves(run.tol):
            return replace(found, iterate=Iterate(here.theta, claimed="local")), values
        best, start = at(inner.theta), inner.iterate
        if forms[0].width:
            trials = (_by_newton(form, best.theta, run) for form in forms[::-1][: 1 + (step == 0)])
            best = min([best, *map(at, trials)], key=lambda each: each.upper)
            if forms[1:] and forms[0].n_features <= _LARGEST_HESSIAN:
                best = min(best, at(_along_floor(forms, best.theta, run)), key=lambda x: x.upper)
        if best.upper < here.upper:
            here = best
            values.append(here.objective)
            start = start if np.array_equal(here.theta, start.theta) else Iterate(here.theta)
        if inner.iterate.claimed == "time_limit" or here is not best:
            break
    claimed = "time_limit" if inner.iterate.claimed == "time_limit" else "stalled"
    return replace(here, iterate=Iterate(here.theta, claimed=claimed), solver=inner.solver), values


def solve_locally(
    forms: Sequence[Form], starts: Iterable[tuple[str, Array]], run: Run, convex: Convex
) -> Certificate:
    """Descend from each named start and keep the lowest. Its bound is that of the last step."""
    results = []
    for name, theta in starts:
        results.append((name, *_descend(forms, theta, run, convex)))
        if results[-1][1].iterate.claimed == "time_limit":
            break
    name, best, values = min(
        results, key=lambda result: (result[1].upper == math.inf, result[2][-1])
    )
    run.record.notes.append(
        f"Concave-convex procedure: the best of {len(results)} starts was {name}, from which the "
        f"objective fell from {values[0]:.6g} to {values[-1]:.6g} in {len(values) - 1} steps. The "
        f"last convex step has a gap of {best.gap:.1e}."
    )
    theta, form = best.theta, forms[-1]
    if _is_far(form, theta[-1]) and np.abs(theta * form.spread)[:-1].sum() < form.width:
        run.record.notes.append(
            "The best model found puts every row in one class, and its intercept's size is "
            "arbitrary. Lower lam."
        )
    return best


def descend_from(
    problem: Problem, coef: Array, intercept: float, tol: float, steps: int | None = None
) -> tuple[Array, float, float]:
    """Return the local optimum below one model, trying no other start, and its last step's gap."""

    def convex(form: Form, start: Iterate | None, run: Run) -> Certificate:
        return solve_form(form, start, run, choose(form)[0])

    lowering = problem.lowered()
    theta, run = lowering.coordinates.pack(coef, intercept), Run(tol, lowering.meter)
    found, _ = _descend(lowering.forms(problem.lam), theta, run, convex, steps or _MOST_STEPS)
    return *lowering.coordinates.unpack(found.theta), found.gap
