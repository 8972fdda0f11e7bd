"""The least λ at which every coefficient with an ℓ₁ penalty is zero.

Let θ₀ be the best model with those coefficients at zero. It stays optimal while no direction gains
more, per unit of ℓ₁ norm, than λ. For smooth terms that is read off the gradient. At a kink the
best direction solves a linear program, which Dinkelbach's iteration finds in a few solves.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from pusolve.certificate import Certificate
from pusolve.errors import InputError, NotConvergedError
from pusolve.form import Form, Part
from pusolve.linalg import threads
from pusolve.losses import Array, clamp
from pusolve.penalties import Length, Penalty
from pusolve.problems import GroupNorm, Norm, Problem
from pusolve.problems.lowering import Lowering
from pusolve.rows import MemoryRows
from pusolve.solvers.batch import Follower
from pusolve.solvers.largest import solve_largest
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.natively import solve_convex
from pusolve.solvers.no_solution import NoMinimumError
from pusolve.solvers.protocol import Run

_TOL = 1e-12
_FINISHED = 1e-10  # Enough where kinks make the finish exact. A tighter proof costs many solves.
_USABLE = 1e-8  # The relative gap that a solve here must reach.
_TANGENT = 1e-6  # The same where a group's cone is all but tangent to the risk.
_MOST_STEPS = 60
_FEW = 5  # Steps go on among the columns in use, if those are at most one in so many.
_TIE = 1e-9  # Two risks this close at θ₀ both count.
_WIDE = 100.0
_NEAR = 1e-6  # Rows within this share of a usual score from a kink may be on it.
_GUESSES = np.array([0, 0.05, 0.25, 0.55, 0.85])  # Shares of a λ that is large enough.
_MARGIN = 1e-11  # The answer is raised by this share, so that rounding leaves it on the safe side.


def _solve(forms: list[Form], usable: float = _USABLE) -> Certificate:
    tol = _TOL if forms[0].width or not forms[0].in_memory else _FINISHED
    found = solve_largest(forms, None, Run(tol, forms[0].meter), solve_convex)
    if not found.proves(usable):
        raise NotConvergedError(f"lam_max could not certify a solve that it needs. {found.trouble}")
    return found


def _narrowed(problem: Problem, lowering: Lowering, unit: Array) -> Lowering:
    """Return the lowering on the columns that λ puts no ℓ₁ term on, and on the first."""
    if not problem.statement.in_memory:
        return lowering
    columns = np.union1d(0, np.flatnonzero(unit[:-1] <= 0))
    if (occupied := lowering.coordinates.columns) is not None:
        columns = occupied[columns]
    given = problem.statement, problem.fit_intercept, lowering.baseline
    return Lowering(*given, lowering.meter, columns=columns)


def _best_without(lowering: Lowering, lam: float) -> tuple[Array, float]:
    """Return the best model whose coefficients are zero where λ scales an ℓ₁ term."""
    forms = lowering.forms(lam)
    held, penalty = _weights(lowering)[1] > 0, forms[0].penalty
    slots = {part.slot for part in _groups(lowering)}
    forms = [form.having(part for part in form.parts if part.slot not in slots) for form in forms]
    lower, upper = (np.where(held, 0.0, end) for end in (penalty.lower, penalty.upper))
    penalty = replace(penalty, lower=lower, upper=upper)
    found = _solve([replace(form, penalty=penalty) for form in forms]).iterate
    theta = found.theta if found.next_theta is None else found.next_theta
    return lowering.coordinates.unpack(penalty.project(theta))


def _weights(lowering: Lowering) -> tuple[Array, Array]:
    """Return the ℓ₁ weights that λ does not scale, and those that it does."""
    fixed = lowering.form(0.0).penalty.lasso
    unit = lowering.form(1.0).penalty.lasso - fixed
    for part in _groups(lowering):
        unit[part.source.columns] += part.rows.weight
    return fixed, unit


def _groups(lowering: Lowering, lam: float = 1.0) -> list[Part]:
    """Return the groups of coefficients that λ scales."""
    owners = len(lowering.statement.risks)
    grouped = (part for part in lowering.form(lam).parts if isinstance(part.shape, Length))
    return [part for part in grouped if lowering.slots[part.slot].owner == owners]


def _linearised(form: Form, theta: Array) -> Form:
    """Return the form with its tangent at θ in place of every smooth term."""
    smooth = form.having(part for part in form.parts if part.shape.width)
    tilt = smooth.gradient(theta) + form.penalty.ridge * theta
    lift = smooth.objective(theta) - float(tilt @ theta + form.penalty.lasso @ np.abs(theta))
    sharp = tuple(part for part in form.parts if not part.shape.width)
    penalty = replace(form.penalty, ridge=0 * theta)
    return replace(form, parts=sharp, penalty=penalty, means=(), tilt=tilt, lift=lift)


def _on_kinks(form: Form, theta: Array) -> Form:
    """Return the form with their tangent at θ in place of the observations that are off a kink."""
    parts, tilt = list(form.parts[len(form.data) :]), 0 * theta
    for part in form.data:
        if not isinstance(given := part.source.given, MemoryRows):
            return form
        z = (block := part.rows.whole()).z(theta)
        near = (part.shape.distance(z) <= _NEAR * form.scale) & (block.weight > 0)
        tilt += block.moment(block.signed(np.where(near, 0.0, part.shape.slope(z))))
        if near.any():
            source = replace(part.source, given=given.subset(near))
            share = Fraction(source.given.summary().total_weight / given.summary().total_weight)
            parts.insert(0, Part.of(part.slot, source, part.shape, share * part.multiplier))
    return form.having(parts, tilt)


def _ceiling(form: Form, theta: Array, unit: Array, groups: list[Part]) -> float:
    """Return about the λ that holds θ if all observations on a kink have the same slope."""
    nudge = np.append(0 * theta[:-1], 2 * _NEAR * form.scale)
    data = form.having(form.data)
    low, high = data.gradient(theta - nudge), data.gradient(theta + nudge)
    share = clamp(np.array(-low[-1] / (high[-1] - low[-1] or np.inf)), 0.0, 1.0)
    sizes = np.abs(low + share * (high - low))
    for part in groups:
        sizes[part.source.columns] = part.shape.together(sizes[part.source.columns] ** 2) ** 0.5
    return float((sizes / unit)[unit > 0].max())


def _further(form: Form, unit: Array, level: float, rise: float) -> float:
    """Return what more Dinkelbach steps add to this rise in λ, on a few columns.

    They need no proof: any point within the bounds shows that λ is at least so large.
    """
    first, penalty = rise, form.penalty
    for _ in range(_MOST_STEPS):
        raised = replace(form, penalty=replace(penalty, lasso=penalty.lasso + rise * unit))
        try:
            theta = next(follow_path(raised, Run(_FINISHED, form.meter).inner(form, level))).theta
        except (StopIteration, np.linalg.LinAlgError):
            break
        gain, size = level - raised.objective(theta), float(unit @ np.abs(theta))
        if not (size and gain > _TIE * form.unit):
            break
        rise += gain / size
    return rise - first


def _threshold(lowering: Lowering, lam: float, theta: Array) -> float:
    """Return the least λ at which θ is optimal, if the ℓ₁ weights are fixed + λ·unit."""
    (fixed, unit), groups, forms = _weights(lowering), _groups(lowering), lowering.forms(lam)
    held, form, slots = unit > 0, forms[0], {part.slot for part in groups}
    lasso = lowering.form(1.0).penalty.lasso - fixed
    forms = [each.having(p for p in each.parts if p.slot not in slots) for each in forms]
    forms = [replace(each, penalty=replace(form.penalty, lasso=fixed)) for each in forms]
    forms = [_linearised(each, theta) for each in forms]
    forms = [_on_kinks(forms[0], theta)] if len(forms) == 1 else forms
    values, penalty = [each.objective(theta) for each in forms], forms[0].penalty
    level = max(values)
    usual = max(abs(level), form.baseline)
    forms = [f for f, v in zip(forms, values, strict=True) if level - v <= _TIE * usual]
    if len(forms) == 1 and not (forms[0].parts or groups):
        gradient = forms[0].linear
        excess = np.abs(gradient + clamp(-gradient, *penalty.subgradients(theta)))
        return float((excess[held] / unit[held]).max())
    # Any box around θ₀ has the same best ratio. The others' is wide, so that it seldom binds.
    reach = form.scale / form.spread * np.where(held, 1.0, _WIDE)
    reach[-1] *= not form.penalty.ridge[-1]
    box = np.maximum(penalty.lower, theta - reach), np.minimum(penalty.upper, theta + reach)
    # Near the answer few coefficients move, which is far quicker to solve than λ = 0.
    guesses = list(_ceiling(forms[0], theta, unit, groups) * _GUESSES)
    lam, size = guesses.pop(), 0.0
    is_walled = any(part.shape.is_constraint for part in form.parts)
    may_narrow = form.in_memory and len(forms) == 1 and not (groups or is_walled)
    for _ in range(_MOST_STEPS):
        boxed = Penalty(0 * theta, fixed + lam * lasso, *box)
        scaled = tuple(_groups(lowering, lam)) if lam else ()
        trial = [replace(each, penalty=boxed, parts=each.parts + scaled) for each in forms]
        found = _solve(trial, _USABLE if not scaled else _TANGENT)
        gain, last, size = level - found.objective, size, float(lasso @ np.abs(found.theta))
        for part in groups:
            size += part.rows.whole().total(part.shape.value(found.theta[part.source.columns]))
        if not size or gain <= 10 * max(_TOL * usual, found.excess):
            if not guesses:
                return lam + (max(level - found.lower, 0.0) / last if scaled else 0.0)
            lam = guesses.pop()
        else:
            lam, guesses, kept = lam + gain / size, [], np.flatnonzero((found.theta != 0) | ~held)
            if may_narrow and max(_FEW * len(kept), form.n_rows) < len(theta):
                lam += _further(trial[0].restricted(kept[:-1]), lasso[kept], level, gain / size)
    return lam


def _check(problem: Problem, lowering: Lowering) -> Array:
    """Refuse a problem that has no such λ."""
    statement, form = problem.statement, lowering.form(1.0)
    if not statement.is_convex:
        raise InputError("lam_max needs a convex loss. Take it from the double hinge's problem.")
    for _, norm in statement.penalty.multiples:
        if (
            isinstance(norm, Norm | GroupNorm)
            and getattr(norm, "q", 1) == 1
            and norm.matrix is not None
        ):
            raise InputError(
                f"lam_max does not take {norm!r}: a large lam makes Mw zero there, and not the "
                "coefficients. Use solve_path on a wide range of lam."
            )
    if not (unit := _weights(lowering)[1]).any():
        raise InputError(
            "lam_max needs an l1() term or a group_lasso() in the penalty, to give zeros."
        )
    excluded = ((form.penalty.lower > 0) | (form.penalty.upper < 0))[unit > 0].any()
    for part in form.parts if (unit[:-1] > 0).all() else ():
        if part.shape.is_constraint:
            excluded |= part.shape.violation(part.rows.whole().z(0 * unit)).any()
    if excluded:
        raise InputError(_EXCLUDED)
    return unit


_EXCLUDED = (
    "lam_max does not exist: the constraints exclude zero, so no lam makes every coefficient with "
    "an ℓ₁ penalty zero. Use solve_path on a wide range of lam."
)


def lam_max(problem: Problem) -> float:
    """See ``Problem.lam_max``."""
    with threads.claimed(), np.errstate(all="ignore"):
        lowering = problem.lowered(compact=True)
        family = lowering.family()
        if family and Follower.takes(family) and (lam := Follower(family, _TOL).lam_max()) >= 0:
            return lam
        unit = _check(problem, lowering)
        narrow = _narrowed(problem, lowering, unit)
        # λ matters to θ₀ only if it also scales a term on the other coefficients.
        atoms = (a for _, a in problem.statement.penalty.multiples if not isinstance(a, GroupNorm))
        others = [atom for atom in atoms if getattr(atom, "q", 0) != 1]
        coupled = others and not (
            (unit[:-1] > 0).all() and all(isinstance(a, Norm) for a in others)
        )

        def threshold(lam: float) -> float:
            theta = lowering.coordinates.pack(*_best_without(narrow, lam))
            return _threshold(lowering, lam, theta)

        try:
            lam = threshold(problem.lam or 1.0)
            if coupled and lam:
                from scipy.optimize import brentq

                low = high = lam
                while threshold(high) > high:
                    high *= 4
                while threshold(low) < low and low > lam * _TOL:
                    low /= 4
                if low < high and low > lam * _TOL:
                    lam = brentq(
                        lambda each: threshold(each) - each, low, high, xtol=_TOL * low, rtol=1e-10
                    )
                else:
                    lam = low if low == high else 0.0
        except NoMinimumError as proof:
            raise InputError(
                _EXCLUDED
                if proof.status == "infeasible"
                else "lam_max does not exist: the problem is unbounded at every lam, in the "
                "coefficients that have no ℓ₁ penalty. Penalise or bound them."
            ) from None
    return lam * (1 + _MARGIN)
