"""Proofs that there is no minimiser: a feasible point, and a ray along which the objective falls.

Both must meet some linear equations exactly, which floats seldom can. So each is shown to be near
an exact one: if the rows that must be zero are independent, a small correction makes them so.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.certificate.whitening import Whitening
from pusolve.form import Form, Part
from pusolve.linalg.orthogonal import Pivoted, rank_noise, simplest
from pusolve.linalg.rounding import gamma
from pusolve.losses import Array, LogSumExp, Shape, Wall, clamp
from pusolve.penalties import Cone, Length
from pusolve.rows import Block, Rows, add_all
from pusolve.rows.precise import scores_vanish

_TIGHT = 1e-6  # A row this close to a wall, beside its own size, is taken to lie on it.
_NEGLIGIBLE = 1e-7  # An entry of a ray this small beside the largest is taken to be zero.
_DUST = 1e-11
_MOST_DENSE = 1e9
_GATHERED = 4000  # The most rows of one block that enter a correction.

Walls = Sequence[tuple[Rows, Wall]]


@dataclass(frozen=True)
class Settled:
    """A point within ``radius`` of one that meets every wall exactly, in each coordinate."""

    theta: Array
    radius: Array
    assumptions: frozenset[str] = frozenset()


def wall_at_infinity(shape: Shape) -> Wall | None:
    """Return the constraint on a ray under which a shape grows no faster than linearly."""
    ends = [end if math.isinf(end) else 0.0 for end in (shape.low, shape.high)]
    return Wall(*ends) if any(ends) else None


def homogeneous(part: Part) -> Part:
    """Return a part without its offsets."""
    source = replace(part.source, reading=replace(part.source.reading, homogeneous=True))
    return Part.of(part.slot, source, part.shape, part.multiplier)


def _doubtful(wall: Wall, theta: Array, radius: Array, share: float, block: Block) -> Any:
    """Return the rows that may be past a wall, give or take a share of their size."""
    magnitudes, z = block.magnitudes(), block.z(theta)
    error = share * (magnitudes.scores(np.abs(theta)) + np.abs(block.offset))
    error += 1.01 * magnitudes.scores(radius)
    wrong = (wall.violation(z + error) > 0) | (wall.violation(z - error) > 0)
    return (wrong & (np.asarray(block.weight) > 0)).nonzero()[0]


def _gather(wall: Wall, theta: Array, block: Block) -> tuple[list[Block], int]:
    rows = _doubtful(wall, theta, 0 * theta, _TIGHT, block)
    return [block.take(rows[:: len(rows) // _GATHERED + 1])], len(rows)


def _recount(wall: Wall, theta: Array, radius: Array, block: Block) -> tuple[Any, Any, Any]:
    """Count the rows that are in doubt, those not exactly on the wall, and those plainly off it."""
    noise = gamma(len(theta) + 4)
    near = block.take(_doubtful(wall, theta, radius, noise, block))
    if not len(near):
        return 0, 0, 0
    size = near.magnitudes().scores(np.abs(theta)) + np.abs(near.offset)
    inexact = np.count_nonzero(~scores_vanish(near, theta, near.offset))
    return len(near), inexact, np.count_nonzero(wall.violation(near.z(theta)) > 4 * noise * size)


def _counts(walls: Walls, theta: Array, radius: Array) -> tuple[int, int, int]:
    found = [rows.reduce(partial(_recount, wall, theta, radius)) for rows, wall in walls]
    return add_all([(0, 0, 0), *found])


def settle(form: Form, walls: Walls, theta: Array, movable: Any) -> Settled | None:
    """Move the ``movable`` coordinates a little, so that θ lies on the walls that are near it."""
    none = np.zeros(len(theta))
    if not _counts(walls, theta, none)[1]:
        return Settled(theta, none)
    blocks, count = add_all([rows.reduce(partial(_gather, wall, theta)) for rows, wall in walls])
    near = Block.stack(blocks)
    size = len(near) * len(theta)
    if form.is_structured and size * min(len(near), len(theta)) > _MOST_DENSE:
        return None  # It would take far longer than another solve.
    if size > _GATHERED**2 * 4 or not form.meter.affords(6 * size * min(len(near), len(theta))):
        return None
    design, spread = near.design(), form.spread[movable]
    A = design[:, movable] / spread
    pivots = Pivoted.of(A.T, rank_noise(*A.shape[::-1]))
    kept = near.take(pivots.kept)
    A, given, theta, radius = A[pivots.kept], theta, theta.copy(), none.copy()
    if len(A):
        whitening = Whitening.of_gram(A @ A.T, np.zeros(len(A)), gamma(A.shape[1] + 4))
        if whitening is None:
            return None
        for _ in range(2):
            theta[movable] -= whitening.solve(kept.scores(theta) + kept.offset) @ A / spread
        if (held := np.abs(theta) < _DUST * np.abs(given)).any():  # The walls hold these at zero.
            return settle(form, walls, theta * ~held, movable & ~held)
        reach = kept.magnitudes().scores(np.abs(theta)) + np.abs(kept.offset)
        miss = kept.scores(theta) + kept.offset
        radius[movable] = whitening.energy(miss, gamma(len(theta) + 4) * reach) / spread
    in_doubt, _, broken = _counts(walls, theta, radius)
    if broken:
        return None
    # A row that repeats a kept one, up to its sign, is met with it. Others are taken to be.
    rows = np.column_stack([design, np.broadcast_to(near.offset, len(near))])
    leading = rows[np.arange(len(rows)), (rows != 0).argmax(axis=1)]
    distinct = len(np.unique(rows * np.sign(leading)[:, None] + 0.0, axis=0))
    proven = in_doubt <= count == len(near) and distinct == len(A)
    return Settled(theta, radius, frozenset() if proven else frozenset({"rank"}))


def feasible_point(form: Form, theta: Array) -> Settled | None:
    """Return a point near θ that is proven to be near a feasible one."""
    # Where the answer is zero, its rounding errors are all that there is to break a constraint.
    penalty, dust = form.penalty, np.abs(theta) * form.spread < _DUST * form.scale
    theta = penalty.project(np.where(dust, 0.0, theta))
    walls = [(part.rows, part.shape) for part in form.parts if isinstance(part.shape, Wall)]
    movable = (penalty.lower < theta) & (theta < penalty.upper)
    movable[-1] = False
    found = settle(form, walls, theta, movable)
    if found is None:
        return None
    inside = (penalty.lower <= found.theta - found.radius) & (
        found.theta + found.radius <= penalty.upper
    )
    rounded = (part for part in form.parts if part.shape.is_constraint and part.shape.is_blockwise)
    return found if inside.all() and all(_holds(part, found) for part in rounded) else None


def _holds(part: Part, point: Settled) -> bool:
    """Whether a ball or a cone holds, whatever rounding has hidden."""
    block, shape = part.rows.whole(), part.shape
    z, share = block.z(point.theta), part.source.score_error + gamma(shape.roundings)
    error = block.magnitudes().scores(share * np.abs(point.theta) + point.radius)
    error = 2 * (error + share * np.abs(block.offset))
    # A cone's first row is in more danger when it is smaller, and every other when it is larger.
    first = shape.groups.leads if isinstance(shape, Cone) else False
    return not shape.violation(np.where(first, z - error, np.abs(z) + error)).any()


def _growth(shape: Shape, ray: Settled, error: float, block: Block) -> float:
    """Bound Σ ω times the shape's slope at infinity along any ray near this one."""
    z = block.z(ray.theta)
    blur = 1.01 * block.magnitudes().scores(error * np.abs(ray.theta) + ray.radius)
    # Where an end is infinite, the wall keeps z on the other side.
    ends = [end for end in (shape.low, shape.high) if math.isfinite(end)] or [0.0]
    growth = np.maximum(ends[0] * z, ends[-1] * z)
    if isinstance(shape, Length):
        growth = shape.value(z) * (1 + gamma(shape.roundings)) + shape.error
    if isinstance(shape, LogSumExp):  # Only the largest of a run counts.
        growth = growth.reshape(-1, shape.size).max(axis=1).repeat(shape.size) / shape.size
    growth = growth + max(map(abs, ends)) * blur
    return block.total(growth) + error * block.total(np.abs(growth))


def _falls(form: Form, parts: Sequence[Part], ray: Settled) -> bool:
    penalty, size = form.penalty, np.abs(ray.theta) + ray.radius
    if np.any((ray.radius > 0) & (ray.radius >= np.abs(ray.theta))):
        return False
    slope = float(form.linear @ ray.theta + np.abs(form.linear) @ ray.radius + penalty.lasso @ size)
    slope += gamma(len(size) + 16) * float((np.abs(form.linear) + penalty.lasso) @ size)
    for multiplier, mean in form.means:
        source = mean.source
        slope += abs(float(multiplier)) * source.sum_error * mean.size * float(source.norms @ size)
    for part in parts:
        error = part.source.sum_error + part.source.score_error
        slope += part.rows.reduce(partial(_growth, part.shape, ray, error))
    return slope < 0


def ray_limits(form: Form) -> tuple[Array, Array]:
    """Return the bounds on each coordinate of a ray, which are 0 or infinite."""
    low, high = form.penalty.slopes_at_infinity()
    return np.where(np.isinf(low), 0.0, -np.inf), np.where(np.isinf(high), 0.0, np.inf)


def _settled_ray(form: Form, walls: Walls, direction: Array) -> Settled | None:
    """Return a ray near this direction, with its signs, that meets these walls exactly."""
    weight = np.abs(direction) * form.spread
    if not 0 < weight.max() < math.inf:
        return None
    direction = np.where(weight > _NEGLIGIBLE * weight.max(), direction / weight.max(), 0.0)
    ray = settle(form, walls, direction, direction != 0)
    if ray and ray.assumptions:
        simple = simplest(ray.theta, form.spread) / 2.0**19
        if not _counts(walls, simple, 0 * simple)[1]:
            ray = Settled(simple, 0 * simple)
    if ray is None or np.any(ray.theta * (np.sign(ray.theta) != np.sign(direction))):
        return None
    trusted = frozenset(filter(None, (part.shape.assumption for part in form.parts)))
    return replace(ray, assumptions=ray.assumptions | trusted)


def prove_ray(form: Form, direction: Array) -> Settled | None:
    """Return a ray near this direction along which the objective falls without end, if any."""
    parts = [homogeneous(part) for part in form.parts]
    cones = [part for part in parts if isinstance(part.shape, Cone)]
    # A ray may stay at the tips of the cones, or run strictly inside them.
    for inside in ([], cones) if cones else ([],):
        walled = (part for part in parts if part not in inside)
        walls = [(part.rows, wall) for part in walled if (wall := wall_at_infinity(part.shape))]
        ray = _settled_ray(form, walls, clamp(direction, *ray_limits(form)))
        if ray and all(_holds(part, ray) for part in inside) and _falls(form, parts, ray):
            return ray
    return None


def fades(shape: Shape) -> bool:
    """Whether a shape falls for ever as z does, with a slope that vanishes."""
    if shape.pieces or shape.low != 0:
        return False
    return shape.is_blockwise or bool(shape.slope(np.array([-30.0]))[0] > 0)


def _separated(ray: Settled, error: float, block: Block) -> float:
    """Return the weight of the rows whose z surely falls along a ray."""
    blur = 1.01 * block.magnitudes().scores(error * np.abs(ray.theta) + ray.radius)
    return block.total((block.z(ray.theta) + blur < 0).astype(np.float64))


def prove_escape(form: Form, direction: Array) -> Settled | None:
    """Return a ray near this direction along which no term rises and some row falls for ever.

    From any point it leads to a better one, so there is no minimiser.
    """
    parts = [homogeneous(part) for part in form.parts]
    walls = [
        (
            part.rows,
            Wall(-math.inf if part.shape.low else 0.0, math.inf if part.shape.high else 0.0),
        )
        for part in parts
    ]
    for source, labelled in form.linear_rows():
        reading = replace(source.reading, homogeneous=True, by_label=labelled)
        walls.append((source.given.view(reading, form.meter), Wall(-math.inf, math.inf)))
    movable = form.penalty.lasso == 0
    ray = _settled_ray(form, walls, clamp(direction, *ray_limits(form)) * movable)
    if (
        ray is None
        or np.any(form.tilt)
        or np.any((ray.radius > 0) & (ray.radius >= abs(ray.theta)))
    ):
        return None
    fading = (part for part in parts if fades(part.shape))
    counts = (p.rows.reduce(partial(_separated, ray, p.source.score_error)) for p in fading)
    return ray if any(counts) else None
