"""Find the proof that a problem is infeasible or unbounded, or that its infimum is not attained.

Each question is a convex problem of its own, which the native methods answer.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from pusolve.certificate import Certificate, Iterate
from pusolve.certificate.rays import (
    Settled,
    fades,
    feasible_point,
    homogeneous,
    prove_escape,
    prove_ray,
    ray_limits,
)
from pusolve.form import Coordinates, Form, Label, Part
from pusolve.linalg.low_rank import longest_inside, sparse_gram
from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Array, Piece, Piecewise, Shape, Wall
from pusolve.penalties import Ball, Cone, Length, Penalty, norm_shape
from pusolve.rows import Block, Indices, MemoryRows, add_all
from pusolve.rows.matrices import join_columns
from pusolve.solvers.convex import solve_form
from pusolve.solvers.native.plan import INTERIOR_POINT, choose
from pusolve.solvers.protocol import Run

# A loss that grows faster than linearly forbids a ray. A slope this many usual ones stands in for
# that wall, and gives the same answer once it is steep enough.
_STEEP = (1e3, 1e7)
_TOL, _ROUGH = 1e-11, 1e-7
_FADED = 1e-6  # A slope this small beside a usual one may belong to a row that is being separated.
_SHORTEST = 1e-7  # A ray that moves the scores by less is rounding error.
_UNSEEN = 1e-13  # An eigenvalue of a scaled Gram matrix that may be rounding.
_DEFINITE = 1e-11  # One that is surely not. A long chain of differences has such small ones.
_MOST_HELD = 2000  # The most columns whose Gram matrix is formed to rule a ray out.
_THINNER = 1e-5
_REWARD = 1e-3  # What separating rows earns, beside the slopes that it must not raise.

Holds = Callable[[Label, Block], Any]  # Says which rows of a block a ray may not move.


@dataclass
class NoMinimumError(Exception):
    """A proof that a form has no solution. ``solve`` turns it into a ``Solution``.

    An unbounded form has a feasible ``theta`` and a ``ray``. An infeasible one has a positive
    bound ``farkas`` on the violation ``form``, or none if two plain bounds contradict each other.
    """

    status: Literal["unbounded", "infeasible"]
    form: Form
    theta: Array | None = None
    ray: Array | None = None
    farkas: Certificate | None = None
    assumptions: frozenset[str] = frozenset()


def _solve(form: Form, run: Run, methods: Any = None, tol: float = _TOL) -> Certificate:
    found = solve_form(form, None, Run(tol, run.meter), methods or choose(form)[0])
    run.meter.check()
    return found


def _compared(form: Form, level: float, run: Run) -> Certificate:
    """Solve a form as finely as it takes to tell which side of a level its optimum is on."""
    form = replace(form, least_size=level or form.baseline)
    found = _solve(form, run, tol=_ROUGH)
    return _solve(form, run) if found.lower <= level <= found.upper else found


def _kink(shape: Shape, steep: float) -> Piecewise:
    """Return a shape's slopes at infinity, those that are infinite being ``steep``."""
    return Piecewise((Piece(0.0, max(shape.low, -steep), min(shape.high, steep)),))


def _restated(part: Part, block: Block) -> Part:
    """Return a part on other rows, which a proof is then about."""
    source = replace(part.source, given=MemoryRows.of(block, undivided=True))
    return Part.of(part.slot, source, part.shape, part.multiplier)


def _narrowed(part: Part, margin: float = 0.0) -> Part:
    """Return a part whose cones are thinner and moved in, so that an answer is strictly inside."""
    if not isinstance(part.shape, Cone):
        return part
    block, leads = part.rows.whole(), part.shape.groups.leads
    factor = 1 - _THINNER * leads
    offset = factor * block.offset - margin * leads
    return _restated(part, replace(block, X=scale_rows(block.X, factor), offset=offset))


def _widened(form: Form) -> Form:
    """Return the form that minimises one more coefficient, which is added to each cone's head."""

    def widen(part: Part) -> Part:
        block, shape = part.rows.whole(), part.shape
        heads = shape.groups.leads if isinstance(shape, Cone) else np.zeros(len(block))
        X = join_columns([block.X, sparse.csr_array(part.reach(form.spread) * heads[:, None])])
        return _restated(part, replace(block, X=X))

    d, cost = form.n_features, form.unit / form.scale
    ends = zip(astuple(form.penalty), (0.0, cost, 0.0, math.inf), strict=True)
    return replace(
        form,
        parts=tuple(map(widen, form.parts)),
        penalty=Penalty(*(np.insert(each, d, value) for each, value in ends)),
        spread=np.insert(form.spread, d, 1.0),
        coordinates=Coordinates(d + 1),
    )


def require_consistent_bounds(form: Form) -> None:
    """Raise ``NoMinimumError`` if two plain bounds contradict each other."""
    if (form.penalty.lower > form.penalty.upper).any():
        raise NoMinimumError("infeasible", form)


def find_feasible(form: Form, run: Run) -> Settled | None:
    """Return a feasible point, or None if that cannot be decided.

    Raises
    ------
    NoMinimumError
        If the constraints contradict each other.
    """
    penalty, zero = form.penalty, np.zeros(form.n_features + 1)
    require_consistent_bounds(form)
    if point := feasible_point(form, zero):
        return point
    limits = [part for part in form.parts if part.shape.is_constraint]
    walls = [part for part in limits if not part.shape.is_blockwise]
    natural = form.unit / form.scale**2 * form.spread**2
    box = Penalty(natural, zero, penalty.lower, penalty.upper)
    nearest = replace(form, parts=tuple(walls), penalty=box, means=(), tilt=0.0, lift=0.0)
    flat = replace(box, ridge=np.append(zero[:-1], natural[-1]))
    if len(walls) < len(limits):
        find_feasible(form.having(walls), run)
        return _within_balls(replace(nearest, penalty=flat), limits, run)
    # The least total violation. A lower bound on it above zero is a Farkas certificate.
    violation = replace(
        nearest,
        parts=tuple(replace(part, shape=_kink(part.shape, 1.0)) for part in walls),
        penalty=flat,
    )
    violation = replace(violation, baseline=violation.objective(penalty.project(zero)))
    found = _compared(violation, 0.0, run)
    if found.lower > 0:
        raise NoMinimumError("infeasible", violation, farkas=found, assumptions=found.assumptions)
    near = _solve(nearest, run, [INTERIOR_POINT])
    point = feasible_point(form, near.theta) if near.upper < math.inf else None
    return point or feasible_point(form, found.theta)


def _within_balls(form: Form, limits: list[Part], run: Run) -> Settled | None:
    """Add each ball in turn. Its least norm under the others is held against its radius.

    Cones come last, and the least widening that lets them hold a point is held against zero.
    """
    point = None
    for part in limits:
        if isinstance(ball := part.shape, Ball):
            shape = Length(ball.groups) if ball.norm == 2 else norm_shape(1)
            level = ball.radius * float(np.max(part.rows.weight))
            least = form.having([*form.parts, replace(part, shape=shape)])
            found = _compared(replace(least, baseline=level), level * (1 + _TOL), run)
            if found.lower > level * (1 + _TOL):
                raise NoMinimumError(
                    "infeasible", least, farkas=found, assumptions=found.assumptions
                )
            form, point = form.having([*form.parts, part]), found.theta
    if cones := [part for part in limits if isinstance(part.shape, Cone)]:
        found = _compared(_widened(whole := form.having(limits)), 0.0, run)
        if found.lower > 0:
            farkas = replace(found, r=None if found.r is None else np.delete(found.r, -2))
            raise NoMinimumError("infeasible", whole, None, None, farkas, found.assumptions)
        inside = (_narrowed(p, _THINNER * form.scale * p.reach(form.spread)) for p in cones)
        ridge = replace(form.penalty, ridge=form.usual_curvature)
        nearest = replace(form.having([*form.parts, *inside]), penalty=ridge)
        point = _solve(nearest, run, tol=_ROUGH).theta
    return None if point is None else feasible_point(form.having(limits), point)


def _recession(form: Form, steep: float) -> Form:
    """Return the slope at infinity as a function of the ray, plus a square that bounds it."""
    parts = [_narrowed(homogeneous(part)) for part in form.parts]
    for k, part in enumerate(parts):
        if isinstance(part.shape, Ball):
            parts[k] = replace(part, shape=Wall(-math.inf, math.inf))
        elif not (part.shape.is_constraint or isinstance(part.shape, Length)):
            # A penalty's rows have other units than the data's.
            unit = (
                form.usual_slope
                if part.is_data
                else form.mass * form.usual_slope / part.mass / part.reach(form.spread)
            )
            parts[k] = replace(
                part, shape=_kink(part.shape, max(steep * unit, *_finite_ends(part.shape)))
            )
    penalty = Penalty(form.usual_curvature, form.penalty.lasso, *ray_limits(form))
    return replace(form, parts=tuple(parts), penalty=penalty, means=(), tilt=form.linear, lift=0.0)


def _finite_ends(shape: Shape) -> list[float]:
    return [0.0, *(abs(end) for end in (shape.low, shape.high) if math.isfinite(end))]


def _is_steep(part: Label, block: Block) -> bool:
    """Whether no ray may move these rows either way."""
    return part.shape.low == -math.inf == -part.shape.high and not isinstance(part.shape, Cone)


def _gram(holds: Holds, columns: Indices, part: Label, block: Block) -> Array:
    return block.columns(columns).gram(block.weight * holds(part, block))


def _nullity(form: Form, holds: Holds, columns: Indices, level: float) -> float:
    """Count the directions in these columns that the ridge and some rows leave free, if cheap."""
    ridge = form.penalty.ridge[np.append(columns, -1)]
    if form.is_structured:
        blocks = [(part.label, part.rows.whole()) for part in form.parts]
        rows = Block.stack([replace(b, weight=b.weight * holds(part, b)) for part, b in blocks])
        A, weight = rows.columns(columns).sparse_design(), rows.weight + np.zeros(len(rows))
        longest = min(longest_inside(np.diff(A.indptr), len(columns)), len(ridge))
        with suppress(np.linalg.LinAlgError):
            return sparse_gram(A, weight, longest).nullity(ridge, min(level, _DEFINITE))
    if len(columns) > _MOST_HELD:
        return math.inf
    gram = add_all([np.diag(ridge), *form.each(partial(_gram, holds, columns), gram=True)])
    roots = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    return int(np.count_nonzero(np.linalg.eigvalsh(gram / np.outer(roots, roots)) <= level))


def find_ray(form: Form, guess: Array | None, run: Run) -> Settled | None:
    """Return a ray along which the objective falls without end, if one can be proven."""
    if guess is not None and (ray := prove_ray(form, guess)):
        return ray
    has_walls = any(
        not p.shape.is_constraint and math.isinf(p.shape.high - p.shape.low) for p in form.parts
    )
    movable = np.flatnonzero(np.less(*ray_limits(form))[:-1])
    if has_walls and not _nullity(form, _is_steep, movable, _SHORTEST):
        return None
    for steep in _STEEP if has_walls else _STEEP[:1]:
        # Without a ray the optimum is zero, which has no digits of its own to prove.
        found = _solve(replace(_recession(form, steep), least_size=1e-6 * form.baseline), run)
        if not found.objective < -_TOL * form.baseline / 1e3:
            break
        if ray := prove_ray(form, found.theta):
            return ray
    return None


def inquest(form: Form, last: Iterate | None, run: Run) -> None:
    """Raise ``NoMinimumError`` if the form can be proven to have no solution."""
    guess = None if last is None or not np.isfinite(last.theta).all() else last.theta
    near = None if guess is None else feasible_point(form, guess)
    point = near or find_feasible(form, run)
    if point and form.may_be_unbounded and (ray := find_ray(form, guess, run)):
        point = (near and find_feasible(form, run)) or point  # The last iterate has run far off.
        trusted = point.assumptions | ray.assumptions
        raise NoMinimumError("unbounded", form, point.theta, ray.theta, assumptions=trusted)


def _faded(theta: Array, least: float, part: Label, block: Block) -> tuple[int, Array, Array]:
    """Count the rows whose slope has all but vanished, and sum them."""
    faded = (part.shape.slope(block.z(theta)) < least) & (block.weight > 0) & fades(part.shape)
    push = block.moment(block.signed(faded.astype(float)))
    return int(np.count_nonzero(faded)), push, block.magnitudes().moment((~faded).astype(float))


def _is_unfaded(at: Iterate, least: float, part: Label, block: Block) -> Any:
    """A wall with a multiplier counts too, since a ray that left it would raise the objective."""
    if (shape := part.shape).is_constraint:
        return (np.abs(at.slopes(part, block)) >= _FADED) | _is_steep(part, block)
    return (np.abs(shape.slope(block.z(at.theta))) >= least) | (shape.low < 0 < shape.high)


def _is_held(form: Form, at: Iterate, least: float, columns: Indices) -> bool:
    """Whether the rows that have not faded, which no such ray moves, also hold these columns."""
    loose = _nullity(form, partial(_is_unfaded, at, least), columns, _SHORTEST)
    # A direction that moves no row at all, as dummies and classes have, is no ray.
    return not loose or loose == _nullity(form, lambda *_: 1.0, columns, _UNSEEN) < math.inf


def find_escape(form: Form, at: Iterate, run: Run) -> Settled | None:
    """Return a ray along which the objective falls for ever and ever more slowly, if there is one.

    θ is near the infimum, so the rows that such a ray separates have all but faded there.
    """
    theta, (low, high) = at.theta, form.penalty.slopes_at_infinity()
    open_ended = np.flatnonzero(((low == 0) | (high == 0))[:-1])
    if not any(fades(part.shape) for part in form.data):
        return None
    # Under any penalty, the intercept can still run off if all rows have one label.
    summaries = [part.source.given.summary() for part in form.data]
    labels = {end for each in summaries for end in (each.y_low, each.y_high)}
    if not len(open_ended) and (len(labels) > 1 or form.linear[-1] or form.penalty.ridge[-1]):
        return None
    count, push, others = add_all(form.each(partial(_faded, theta, _FADED * form.usual_slope)))
    if not count or _is_held(form, Iterate(theta, at.hints), _FADED * form.usual_slope, open_ended):
        return None
    # Columns that only those rows have, such as rare levels, give the plainest ray.
    if ray := prove_escape(form, -np.sign(push) * (others == 0)) or prove_escape(form, theta):
        return ray
    # The shortest ray that raises no slope, and pushes those rows further out.
    push = push / (float(np.linalg.norm(push / form.spread)) or 1.0)
    reward = _REWARD * form.mass * form.usual_slope
    recession = _recession(form, _STEEP[0])
    penalty = replace(recession.penalty, ridge=_REWARD * recession.penalty.ridge)
    found = _solve(replace(recession, penalty=penalty, tilt=form.linear + reward * push), run)
    long = float(np.linalg.norm(found.theta * form.spread)) > _SHORTEST * form.scale
    return prove_escape(form, found.theta) if long else None
