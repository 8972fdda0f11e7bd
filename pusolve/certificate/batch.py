"""Prove the answers to a whole family at once: from one product each way, or from a Gram matrix.

Each member's dual is its losses' slopes, moved as in ``gap`` so that rⱼ is exactly zero where there
is no penalty. Nothing is repaired: a member that fails goes to the search for a single answer.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pusolve.certificate.dependence import Factors, dependence
from pusolve.certificate.measure import evaluation_error, linear_error
from pusolve.certificate.whitening import Whitening
from pusolve.certificate.yardstick import linear_size, part_size
from pusolve.form import Family, Form, Label, Moments, Part, Weights
from pusolve.form.expansion import offset_squares
from pusolve.form.parts import TINY_NORM
from pusolve.linalg.rounding import UNDERFLOW, gamma
from pusolve.losses import Array, clamp
from pusolve.penalties import Penalty
from pusolve.rows import Block, Indices, add_all

_CACHED = 2**17  # Entries of θ that are handled at once,
_HELD = 2**22  # and scores of sparse rows.
_UNEVEN = 10
_PESSIMISM = 1e3  # A Gram matrix's bound on its rounding is about so many times the error.
_MOST_REACH = 0.5  # Well below 1, so that the dual is interior and the infimum is attained.


@dataclass(frozen=True)
class Proofs:
    """What is proven of each member, as in ``Certificate``. ``held`` is r, if there are bounds."""

    theta: Array
    objective: Array
    lower: Array
    gap: Array
    excess: Array
    scale: Array
    optimal: Any
    held: Array


class _Sums(NamedTuple):
    """For each member: Σ ω·g with its error, size and slack, and r and G with their bounds."""

    risk: Array
    error: Array
    size: Array
    slack: Array  # At the exact z.
    r: Array
    radius: Array
    roots: Array  # Bounds the root of G's diagonal.
    gram: Array  # On the coordinates without a penalty.


def _visit(
    thetas: Array, free: Indices, offsets: Array | None, part: Label, block: Block
) -> tuple[Any, ...]:
    if offsets is not None:
        block = replace(block, offset=offsets[:, block.start : block.start + len(block)])
    z, shape = block.z(thetas), part.shape
    weight = np.broadcast_to(block.weight, len(block))
    values, v, room = shape.expand(z.ravel())
    slack: Any = 0.0
    if not shape.room_is_curvature:
        v, slack, room = shape.dual(z.ravel(), v)
        slack = slack.reshape(z.shape) @ weight
    values, pulls = values.reshape(z.shape), block.signed(v.reshape(z.shape)) * block.weight
    rooms = np.broadcast_to(np.reshape(room, z.shape if np.ndim(room) else ()) * weight, z.shape)
    columns = block.columns(free[free < block.n_features]).design()[:, : len(free)]
    # Where few rows have room, as in a close fit, their largest says little about G's diagonal.
    peaks, diagonal = rooms.max(axis=1), np.zeros(thetas.shape)
    if len(free) and (uneven := peaks > _UNEVEN * rooms.mean(axis=1)).any():
        own, peaks[uneven] = rooms[uneven], 0.0
        diagonal[uneven] = np.column_stack([block.column_squares(own), (own * block.one**2).sum(1)])
    return (
        values @ weight,
        slack,
        block.combine(pulls),
        np.einsum("ij,ij->i", pulls, pulls),
        offset_squares(block),
        [rooms.max(axis=1)],
        [peaks],
        diagonal,
        (columns.T * rooms[:, None]) @ columns if free[1:].size else rooms @ (columns * columns),
        [[part.glimpse(block, each) for each in values]] if part.may_be_far else [],
    )


def _by_rows(form: Form, part: Part, thetas: Array, shifts: Array, found: Any) -> _Sums:
    """Bound the rounding of one part's sums, as ``measure`` does for a single answer."""
    risk, slack, r, squares, offsets, peaks, even, diagonal, gram, glimpses = found
    source, shape, peak = part.source, part.shape, 1.01 * np.max(peaks, axis=0)
    heaviest = source.heaviest(part.multiplier)
    duals = 1.01 * np.sqrt(squares) + TINY_NORM
    weights = 1.01 * math.sqrt(part.mass * heaviest) + TINY_NORM
    moved = source.score_error * (np.abs(thetas) @ source.norms + 1.01 * np.sqrt(offsets))
    moved += shifts * source.norms[-1] + TINY_NORM
    rounding = evaluation_error(part, risk, source.sum_error)
    error = rounding + weights * shape.steepest(duals / weights, moved) * moved
    slack = slack * (1 + 2 * source.sum_error)
    slack += peak * moved**2 if shape.curvature else error + duals * moved
    radius = (source.moment_error + gamma(shape.roundings - 16)) * duals
    radius += min(shape.error, 1e-70) * weights + UNDERFLOW
    size = np.abs(risk - part.mass * shape.floor if math.isfinite(shape.floor) else risk)
    for k, each in enumerate(zip(*glimpses, strict=True)):
        size[k] = part_size(form, part, risk[k], add_all(each), thetas[k])
    roots = np.outer(np.sqrt(1.01 * np.max(even, axis=0)), source.norms)
    if np.any(np.array(even) < peaks):
        roots += np.sqrt(1.01 * diagonal) + TINY_NORM * (1 + source.norms)
    bounds = np.outer(radius, source.norms) + UNDERFLOW, roots
    return _Sums(risk, error, size, slack, r, *bounds, gram)


def _by_moments(moments: Moments, thetas: Array, shifts: Array, free: Indices) -> _Sums:
    """Take the exact slopes as the dual, so that no row has any slack."""
    gram, roots, reach = moments.gram, moments.roots, moments.reach(thetas)
    r = thetas @ gram + moments.cross
    risk = (np.einsum("ij,ij->i", r + moments.cross, thetas) + moments.squares) / 2
    share = moments.error + gamma(2 * len(gram) + 8)
    error = share * reach**2 / 2
    length = np.sqrt(2 * (np.abs(risk) + error))
    moved = shifts * roots[-1]
    error += moments.bias * length**2 + moved * (length + moved) + UNDERFLOW
    radius = np.outer(share * reach + 1.01 * moments.bias * length, roots) + UNDERFLOW
    corner = np.broadcast_to(gram[np.ix_(free, free)], (len(r), len(free), len(free)))
    return _Sums(risk, error, np.maximum(risk - error, 0), moved**2, r, radius, roots, corner)


def _move(form: Form, sums: _Sums, free: Indices) -> tuple[Array, Array]:
    """Return the energy and the reach of the move that takes r to zero on these coordinates."""
    error, count = 2 * max(part.source.sum_error for part in form.parts), len(sums.r)
    r, radius = sums.r[:, free], sums.radius[:, free]
    limited = [p.source.norms[free] for p in form.parts if p.shape.reach < math.inf]
    extent = np.max([0 * free, *limited], axis=0)
    if len(free) <= 1:
        least = sums.gram.reshape(count, -1) * (1 - error)
        length = 1.01 * (np.abs(r) + radius) / np.where(least > 1e-290, least, 0.0)
        return (length * np.sqrt(least)).sum(axis=1), length @ extent
    found = np.full((2, count), np.inf)
    for k in range(count):
        if whitening := Whitening.of_gram(sums.gram[k], extent, error):
            energy = whitening.energy(r[k], radius[k])
            found[:, k] = energy, whitening.reach(energy)
    return found[0], found[1]


def _charges(family: Family, weights: Weights, thetas: Array, r: Array, radius: Array) -> Array:
    """Bound each member's slack in the penalty, which is none where it has no term."""
    bounds, total = family.form.penalty, np.zeros(len(thetas))
    if family.pattern.is_quadratic:
        slacks = replace(family.pattern, ridge=weights.ridge).slack(thetas, r, radius)
        return slacks.sum(axis=1, where=~family.pattern.free)
    # Most often a coefficient is zero, and its slope is plainly too small to move it.
    counted = (thetas != 0) | ~(np.abs(r) + radius <= weights.lasso * (1 - gamma(32)))
    counted[:, family.pattern.free] = False
    if groups := family.groups:
        # The ℓ₂ and ℓ₁ terms take what costs them nothing, and the group the rest.
        own = Penalty(weights.ridge, weights.lasso, bounds.lower, bounds.upper)
        rest = -r - clamp(-r, *own.subgradients(thetas))
        blur = radius + gamma(32) * (np.abs(r) + np.abs(rest) + weights.lasso)
        error = gamma(int(groups.sizes.max()) + 32)
        inside = (groups.norms(rest) + groups.norms(blur)) * (
            1 + error
        ) + TINY_NORM <= weights.group
        slopes = weights.group * groups.directions(thetas)
        doubt = (blur + error * weights.group) * np.abs(thetas)
        grouped = weights.group > 0
        total += np.where(inside, (slopes - rest) * thetas + doubt, np.inf).sum(1, where=grouped)
        counted &= ~grouped
    members, j = counted.nonzero()
    some = Penalty(weights.ridge[counted], weights.lasso[counted], bounds.lower[j], bounds.upper[j])
    if len(j):
        slacks = some.slack(thetas[counted], r[counted], radius[counted])
        total += np.bincount(members, slacks, len(thetas))
    return total


def _conclude(
    family: Family, lams: Array, thetas: Array, shifts: Array, sums: _Sums, tol: float
) -> tuple[Any, ...]:
    form, weights, free = family.form, family.weights(lams), np.flatnonzero(family.pattern.free)
    radius, error = linear_error(form)
    sums = sums._replace(r=sums.r + form.linear, radius=sums.radius + radius)
    energy, reach = _move(form, sums, free)
    charges = _charges(family, weights, thetas, sums.r, sums.radius + energy[:, None] * sums.roots)
    bend = max(part.shape.bend for part in form.parts)
    excess = (np.sqrt((1 + reach) * sums.slack) + math.sqrt(bend) * energy) ** 2 + charges
    excess = np.where(reach <= _MOST_REACH, excess * (1 + gamma(len(radius) + 16)), np.inf)
    penalty, sizes = family.penalties(weights, thetas), np.abs(thetas)
    objective = sums.risk + thetas @ form.linear + form.constant + penalty
    terms = sizes @ np.abs(form.linear) + penalty + np.abs(sums.risk) + abs(form.constant)
    error += sums.error + sizes @ radius + gamma(len(radius) + 32) * terms
    error += shifts * abs(form.linear[-1])
    if (nearest := form.penalty.project(0 * radius)).any():
        penalty = penalty - family.penalties(weights, np.broadcast_to(nearest, thetas.shape))
    ceiling = np.maximum(np.abs(objective), form.baseline)
    size = sums.size + penalty + linear_size(form, thetas)
    scale = np.minimum(np.maximum(size, form.least_size), ceiling)
    gap = (excess + 2 * error) * (1 + gamma(8))
    noise = sum(2 * part.mass * part.shape.error for part in form.parts if not part.shape.pieces)
    optimal = (excess <= tol * scale + noise) & (gap <= tol * ceiling) & (ceiling < 1e290)
    held = sums.r if np.isfinite([form.penalty.lower, form.penalty.upper]).any() else sums.r[:, :0]
    return thetas, objective, objective - error - excess, gap, excess, scale, optimal, held


def identified(family: Family) -> Family:
    """Return a family with the same least values, in which spare coefficients are drawn to zero.

    An empty column needs none. Nor does a free one that is an exact combination of other free ones,
    as one of a full set of dummies is. So an ℓ₂ term on them costs nothing.
    """
    form, pattern, zero = family.form, family.pattern, 0 * family.form.spread
    bare = (pattern.ridge + pattern.lasso == 0) & (pattern.project(zero) == 0)
    groups: list[tuple[Any, Factors]] = [(pattern.free, "dense"), (bare & ~pattern.free, None)]
    ridge = family.fixed.ridge.copy()
    for chosen, factors in groups:
        if chosen[:-1].any():
            split = dependence(form, zero, None, columns := np.flatnonzero(chosen), factors)
            spare = np.setdiff1d(columns, columns if split.assumed else split.kept)
            ridge[spare] = form.usual_curvature[spare]
    return replace(family, fixed=family.fixed._replace(ridge=ridge))


def prove(
    family: Family,
    lams: Array,
    thetas: Array,
    tol: float,
    moments: Moments | None = None,
    offsets: Array | None = None,
) -> Proofs:
    """Prove each row of θ at its λ: by one pass, or by none if the ``moments`` are given.

    ``offsets`` has a row for each member, which takes the place of the one part's own.
    """
    form, free, count = family.form, np.flatnonzero(family.pattern.free), len(lams)
    thetas, shifts = form.penalty.project(thetas), np.zeros(count)
    if form.coordinates.centre is not None or form.coordinates.y_centre:
        thetas, shifts = map(np.array, zip(*map(form.coordinates.rounded, thetas), strict=True))
    step, wide = count, form.n_features > form.n_rows  # Wide rows are quicker in large blocks.
    if form.in_memory and offsets is None:
        longest = max(part.rows.n_rows * (part.rows.storage == "sparse") for part in form.parts)
        step = max(min(_CACHED // thetas.shape[1], _HELD // max(longest, 1)), 16)
    found, passes = [], form.meter.passes
    for first in range(0, count, step):
        some = (
            lams[first : first + step],
            thetas[first : first + step],
            shifts[first : first + step],
        )
        if moments:
            sums = _by_moments(moments, *some[1:], free)
        else:
            passed = form.each(partial(_visit, some[1], free, offsets), gram=wide)
            visits = zip(form.parts, passed, strict=True)
            sums = add_all(_by_rows(form, part, *some[1:], each) for part, each in visits)
        found.append(_conclude(family, *some, sums, tol))
    form.meter.passes = min(form.meter.passes, passes + 1)
    proofs = Proofs(*map(np.concatenate, zip(*found, strict=True)))
    if moments:  # Where a fit nearly cancels, they leave its objective too few digits.
        proofs.optimal[proofs.gap > _PESSIMISM * tol * proofs.scale] = False
    return proofs
