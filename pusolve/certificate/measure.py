"""One pass over the rows for a primal point and a dual: every sum that a gap needs, with bounds.

A sum over the rows is off by at most γ times the sum of its terms' sizes. In float64, the
Cauchy-Schwarz inequality bounds those sizes from the columns' lengths, which validation measured.
In doubled precision they are summed as well.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pusolve.certificate.duals import Recipe
from pusolve.certificate.yardstick import part_size, rest_size
from pusolve.form import Expansion, Form, Label, Part
from pusolve.form.expansion import offset_squares
from pusolve.form.parts import TINY_NORM
from pusolve.form.precise import precise_linear, precise_pass, precise_rest, precise_z, weighted
from pusolve.linalg.doubled import Pair, error_of_sum, sum_pairs
from pusolve.linalg.low_rank import sparse_gram
from pusolve.linalg.rounding import UNDERFLOW, UNIT, gamma
from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Argument, Array, Dual, PerRow, Shape
from pusolve.rows import Block, Indices
from pusolve.rows.outputs import OutputRows
from pusolve.rows.precise import precise_combination

FEASIBILITY = 1e-9  # A bound on Mw must hold to this share of the row's size.
_LEEWAY = 1e3  # A row with an end counts as at most so many times its own terms,
_SPILLED = 1e-5  # plus this share of the largest's, for the rounding that those spread.
_STORAGE = 4 * UNIT  # What storing θ, and the last solve for it, may leave of a score's terms.


@dataclass(frozen=True)
class Frame:
    """The coordinates on which G = Σ ω·room·aaᵀ is wanted; as WᵀGW if there is a ``basis`` W.

    A sparse G keeps the rows with more entries than ``longest`` apart, as a ``LowRank``.
    """

    columns: Indices
    basis: Array | None = None
    is_sparse: bool = False
    longest: float = math.inf


@dataclass(frozen=True)
class Largest:
    """Numbers that a reduction merges by their maximum."""

    value: Any

    def __add__(self, other: "Largest") -> "Largest":
        return Largest(np.maximum(self.value, other.value))


class RoomGram(NamedTuple):
    """G in a frame, and what bounds its error and the moves that it stands for.

    ``extent`` is each column's largest entry among the rows whose reach is limited; with a basis,
    it is the largest length of such a row. ``blur`` is the squared error of the rows in a basis.
    """

    matrix: Any
    extent: Largest
    blur: float

    def scaled(self, factor: float) -> "RoomGram":
        return RoomGram(factor * self.matrix, self.extent, factor * self.blur)


class _Sums(NamedTuple):
    """One part's sums. Those in doubled precision are under the weights as they were given."""

    risk: Any
    moment: Any
    cross: Array
    slack: float
    peak: Largest  # Of weight·room.
    breaches: float
    gram: RoomGram | None
    duals: list[tuple[Array, PerRow]]
    sizes: tuple[Any, ...]
    glimpse: list[Array]
    diagonal: Array | None = None  # G's, on rows that are no observations. Their rooms vary widely.


@dataclass(frozen=True)
class Measurement:
    """The sums for the whole form, or for one of its terms.

    Attributes
    ----------
    objective : float
    rise, fall : float
        The exact objective is at most ``objective`` + ``rise``. The dual's value is at least
        ``objective`` − ``fall``, less the slacks of the rows and of the penalty.
    slack : float
        Bounds the rows' slack, at the computed z.
    drift : float
        Bounds what that grows by at the exact z.
    size, noise, forced : float
        See ``Yardstick``.
    walled : float
        The noise of the constraints, which is in proportion to their duals and not in ``noise``.
    r, radius : arrays
        Σ ω·u·a + c lies within ``radius`` of ``r``.
    cross, cross_radius : arrays
        The same for G's last column.
    diagonal : array
        Bounds G's diagonal.
    blur : float
        Bounds Σ ω·room·(error of z)², which a move of the dual pays for.
    breaches : float
        The weighted sum of the violations of the constraints that θ breaks.
    duals : tuple
        For each part in memory, its blocks' u and room.
    """

    objective: Any
    rise: float
    fall: float
    r: Any
    radius: Array
    slack: float = 0.0
    drift: float = 0.0
    size: float = 0.0
    noise: float = 0.0
    forced: float = 0.0
    walled: float = 0.0
    cross: Any = 0.0
    cross_radius: Any = 0.0
    diagonal: Any = 0.0
    blur: float = 0.0
    breaches: float = 0.0
    gram: RoomGram | None = None
    duals: tuple[list[tuple[Array, PerRow]], ...] = ()

    def __add__(self, other: "Measurement") -> "Measurement":
        both = {k: v + getattr(other, k) for k, v in vars(self).items() if k != "gram"}
        a, b = self.gram, other.gram
        gram = RoomGram(a[0] + b[0], a[1] + b[1], a[2] + b[2]) if a and b else a or b
        return Measurement(**both, gram=gram)


def select(block: Block, columns: Indices) -> Block:
    """Return the rows on some coordinates. The intercept keeps its place even if not among them."""
    return block.columns(columns[columns < block.n_features])


def room_gram(
    frame: Frame, part: Label, block: Block, room: PerRow, whole: PerRow | None = None
) -> RoomGram:
    """Return a block's share of G. Rows with a larger ``whole`` room reach less far."""
    m, weight = len(frame.columns), np.broadcast_to(block.weight * room, len(block))
    rows, size = weight.nonzero()[0], len(block)
    block = select(block if len(rows) == len(block) else block.take(rows), frame.columns)
    weight, limited = weight[rows], part.shape.reach < math.inf and len(rows)
    if frame.basis is None:
        seen = block
        if limited and whole is not None and not block.is_implicit:
            share = np.broadcast_to(room / whole * (1 + gamma(4)), size)[rows]
            seen = replace(block, X=scale_rows(block.X, share), one=block.one * share)
        extent = seen.extent()[:m] if limited else np.zeros(m)
        if frame.is_sparse:
            A = block.sparse_design()[:, :m]
            return RoomGram(sparse_gram(A, weight, frame.longest), Largest(extent), 0.0)
        return RoomGram(block.gram(weight)[:m, :m], Largest(extent), 0.0)
    order = frame.basis.shape[1]
    matrix, longest, blur = np.zeros((order, order)), 0.0, 0.0
    for which, piece in block.pieces():
        A = piece.design()[:, :m]
        B = A @ frame.basis
        error = gamma(m + 2) * np.linalg.norm(np.abs(A) @ np.abs(frame.basis), axis=1)
        longest = max(longest, (np.linalg.norm(B, axis=1) + error).max() if limited else 0.0)
        B *= np.sqrt(weight[which])[:, None]
        matrix += B.T @ B
        blur += weight[which] @ error**2
    return RoomGram(matrix, Largest(longest), blur)


def row_size(own: Any, borrowed: Any, end: Any) -> Any:
    """Return a row's size, from that of its own terms and that with each as large as the largest.

    Only a row whose end is zero can be all rounding. No huge coefficient excuses any other.
    """
    most = _LEEWAY * (own + end) + _SPILLED * borrowed
    return np.where(end, np.minimum(borrowed, most), borrowed)


def _breaches(wall: Shape, block: Block, z: Array, theta: Array, sizes: Array) -> float:
    rows, end = block.magnitudes(), np.abs(block.offset)
    stated = end + getattr(wall, "radius", 0.0)
    size = row_size(rows.scores(np.abs(theta)), rows.scores(sizes) + end, stated)
    broken = ~((violation := wall.violation(z)) <= FEASIBILITY * size)
    return block.total(violation * broken) + UNDERFLOW * bool(broken.any())


def _drift(shape: Shape, z: Array, dual: Dual, error: Array) -> Array:
    """Bound what each row's slack grows by if z is off by ``error``: nothing, on a linear piece."""
    if shape.is_constraint:
        return np.maximum(dual.room, np.abs(dual.v)) * error
    if shape.is_blockwise and not shape.width:  # Both the slope and the dual are at most 1.
        return 2 * error
    if not shape.is_polyhedral:  # A rounded slope is the exact one at a z this close.
        error = error + gamma(8) * (np.abs(z) + max((abs(p.kink) for p in shape.pieces), default=0))
    ends = (np.nextafter(z + side * error, side * np.inf) for side in (-1, 1))
    if shape.is_blockwise:  # No slope changes faster than the largest z of its group.
        return error * (np.abs(shape.slope(z) - dual.v) + shape.together(error))
    return error * np.maximum(*(np.abs(shape.slope(end) - dual.v) for end in ends))


def _sizes(form: Form, theta: Array) -> Array:
    """Return the size of each coefficient, as a row's size counts it.

    One that is zero still has the rounding error of the others, whichever units those are in.
    """
    w, spread = np.abs(theta[:-1]), form.spread[:-1]
    for rows in (part.source.given for part in form.data):
        if isinstance(rows, OutputRows) and rows.n_features == len(w):
            w[rows.intercepts] = 0  # They lie among the coefficients, and may be far larger.
    return np.append(np.minimum(w.max(), (w * spread).max() / spread), 0.0)


@dataclass(frozen=True)
class _Pass:
    """What is done to each block. It holds no rows, since it may be sent to a worker."""

    theta: Array
    recipe: Recipe
    frame: Frame | None
    keep: bool
    sizes: Array
    origin: float = 0.0  # The size of the user's intercept, which is rounded as well.
    crosses: bool = True  # Whether G's last column is wanted.

    @classmethod
    def of(cls, form: Form, theta: Array, recipe: Recipe, frame: Frame | None) -> "_Pass":
        walled = any(part.shape.is_constraint for part in form.parts)
        sizes = _sizes(form, theta) if walled else theta
        return cls(theta, recipe, frame, form.in_memory, sizes, form.coordinates.origin(theta))

    def _common(self, part: Label, block: Block, z: Array, dual: Dual, u: Array) -> dict[str, Any]:
        whole: Any = dual.room
        roomy = block
        if part.shape.is_polyhedral and 4 * len(rows := whole.nonzero()[0]) < len(block):
            whole, roomy = whole[rows], block.take(rows)
        room, whole = self.recipe.narrowed(part.shape, whole), whole if self.recipe.opened else None
        wall = part.shape if part.shape.is_constraint else None
        is_side = not (part.is_data or block.is_implicit)
        each = np.broadcast_to(roomy.weight * room, len(roomy))
        return {
            "cross": roomy.moment(room * roomy.one) if self.crosses else np.zeros(len(self.theta)),
            "slack": block.total(dual.slack),
            "peak": Largest(each.max(initial=0.0)),
            "breaches": _breaches(wall, block, z, self.theta, self.sizes) if wall else 0,
            "diagonal": roomy.column_squares(each) if is_side else None,
            "gram": self.frame and room_gram(self.frame, part, roomy, room, whole),
            "duals": [(u, dual.room)] if self.keep else [],
        }

    def plain(self, part: Label, block: Block) -> _Sums:
        z = block.z(self.theta)
        slope = part.shape.slope(z)
        dual = self.recipe.dual(part, block, z, slope)
        u, values = block.signed(dual.v), part.shape.value(z)
        return _Sums(
            risk=block.total(values),
            glimpse=part.glimpse(block, values),
            moment=block.moment(u),
            sizes=(block.squares(u), block.squares(slope), offset_squares(block)),
            **self._common(part, block, z, dual, u),
        )

    def precise(self, part: Label, offset_error: float, shift: float, block: Block) -> _Sums:
        shape, magnitudes, exact = part.shape, block.magnitudes(), precise_z(block, self.theta)
        z, offset = exact.high, np.abs(block.offset)
        terms = magnitudes.scores(np.abs(self.theta))
        error = error_of_sum(len(self.theta)) * (terms + offset)
        error += np.abs(exact.low) + offset_error * offset
        slope, values = shape.slope(z), shape.value(z)
        dual = self.recipe.dual(part, block, z, slope)
        u, moved = block.signed(dual.v), error + shift * block.one
        own, stored = dual._replace(v=slope), _STORAGE * (terms + self.origin * block.one)
        if not shape.width:  # A row is forgiven its distance from a kink, if that is only rounding.
            stored = np.where((distance := shape.distance(z)) <= 16 * stored, distance, 0.0)
            own = dual if part.slot in self.recipe.hints or shape.is_constraint else own
        sizes = (
            magnitudes.moment(np.abs(u)),
            block.total(np.abs(u) * error),
            block.total(shape.steepest(np.abs(slope), shape.together(moved)) * moved),
            block.total(dual.room * error**2),
            block.total(_drift(shape, z, dual, moved)),
            block.total(_drift(shape, z, own, moved + stored)),
        )
        return _Sums(
            risk=sum_pairs(weighted(block, values)),
            glimpse=part.glimpse(block, values),
            moment=precise_combination(block, weighted(block, u)),
            sizes=sizes,
            **self._common(part, block, z, dual, u),
        )


def evaluation_error(part: Part, risk: Any, summed: float) -> Any:
    """Bound the error of Σ ω·g at the computed z, given the relative error of the summation."""
    shape = part.shape
    relative = summed + gamma(shape.roundings)
    return relative * abs(risk) + part.mass * shape.error + UNDERFLOW


def _rooms(part: Part, sums: _Sums, factor: float) -> dict[str, Any]:
    """Return the entries that both precisions work out alike."""
    source, peak = part.source, factor * float(sums.peak.value) * 1.01
    diagonal = peak * source.norms**2
    if sums.diagonal is not None:
        own = 1.01 * factor * sums.diagonal + (peak + 1) * UNDERFLOW
        diagonal[:-1] = np.minimum(diagonal[:-1], own)
    return {
        "slack": factor * sums.slack * (1 + 2 * source.sum_error),
        "cross": factor * sums.cross,
        "cross_radius": source.sum_error * peak * source.norms[-1] * source.norms,
        "diagonal": diagonal,
        "breaches": sums.breaches,
        "gram": sums.gram and sums.gram.scaled(factor),
        "duals": (sums.duals,),
    }


def _plain_part(form: Form, part: Part, sums: _Sums, theta: Array, shift: float) -> Measurement:
    source = part.source
    duals, slopes, offsets = (math.sqrt(each) * 1.01 + TINY_NORM for each in sums.sizes)
    weights = math.sqrt(part.mass * source.heaviest(part.multiplier)) * 1.01
    weights += TINY_NORM
    # The lengths of the vector of errors in z, without and with the intercept's own.
    error = source.score_error * (float(source.norms @ np.abs(theta)) + offsets)
    moved = error + shift * source.norms[-1]
    steepest = weights * float(part.shape.steepest(slopes / weights, moved))
    rounding = evaluation_error(part, sums.risk, source.sum_error)
    # A slope that was held above underflow is off by less than the shape's own error.
    summed = source.moment_error if form.penalty.is_strong else source.column_errors
    radius = (summed + gamma(part.shape.roundings - 16)) * duals
    radius += min(part.shape.error, 1e-70) * weights
    peak, drift, noise = float(sums.peak.value), rounding + (steepest + duals) * moved, 0.0
    if part.shape.curvature:
        bend = 1.01 * part.shape.curvature * source.heaviest(part.multiplier)  # Room may be less.
        noise = bend * (moved + UNIT * form.coordinates.origin(theta) * source.norms[-1]) ** 2
        drift = noise + 2 * math.sqrt(sums.slack * noise) + UNDERFLOW
    elif not part.shape.pieces:
        noise = 2 * part.mass * part.shape.error
    return Measurement(
        sums.risk,
        rounding + steepest * moved,
        rounding + duals * error,
        sums.moment,
        radius * source.norms + UNDERFLOW * source.norms + UNDERFLOW * (source.norms > 0),
        blur=peak * error * error,
        drift=drift if not part.shape.is_constraint else math.inf,
        size=part_size(form, part, sums.risk, sums.glimpse, theta),
        noise=noise,
        **_rooms(part, sums, 1.0),
    )


def linear_error(form: Form) -> tuple[Array, Any]:
    """Bound the rounding of the form's linear term, and of its constant."""
    radius = gamma(len(form.means) + len(form.parts) + 4) * np.abs(form.tilt + 0 * form.spread)
    error = gamma(8) * abs(form.lift)
    for multiplier, mean in form.means:
        share = abs(float(multiplier)) * mean.source.sum_error
        radius += share * mean.size * mean.source.norms
        error += share * mean.shift_size
    return radius, error


def _plain_rest(form: Form, theta: Array, shift: float) -> Measurement:
    """Measure the linear terms and the penalty."""
    radius, error = linear_error(form)
    size, penalty = np.abs(theta), form.penalty.value(theta)
    error += float(radius @ size) + gamma(len(theta) + 16) * (np.abs(form.linear) @ size + penalty)
    value = float(form.linear @ theta) + form.constant + penalty
    rise = error + shift * abs(form.linear[-1])
    return Measurement(value, rise, error, form.linear, radius, **_rest(form, theta))


def _rest(form: Form, theta: Array) -> dict[str, Any]:
    """Return what the linear terms and the penalty add to the yardstick."""
    noise = _STORAGE * float(np.abs(form.linear) @ np.abs(theta))
    return {"size": rest_size(form, theta), "noise": noise, "diagonal": 0 * theta}


def measure(
    form: Form,
    theta: Array,
    shift: float,
    recipe: Recipe,
    frame: Frame | None,
    gram: Array | None = None,
) -> Measurement:
    """Measure in float64. The user's intercept is within ``shift`` of θ's.

    ``gram`` is G, if that is known. Its last column then need not be summed again.
    """
    visit = replace(_Pass.of(form, theta, recipe, frame), crosses=gram is None).plain
    found = _assembled(form, theta, shift, form.each(visit, gram=frame is not None))
    return found if gram is None else replace(found, cross=gram[-1])


def from_expansion(form: Form, at: Expansion, shift: float) -> Measurement:
    """Measure with each row's slope as its dual, from a pass that has been made already."""
    found = []
    for part, sums in zip(form.parts, at.sums, strict=True):
        assert sums.cross is not None
        summary, factor = part.source.given.summary(), part.source.factor(part.multiplier)
        curvature = part.shape.curvature
        peak = curvature * factor * summary.largest_weight if curvature else sums.curvature
        sizes = sums.slope_squares, sums.slope_squares, sums.offset_squares
        rest = 0.0, Largest(peak), 0, None, sums.duals or [], sizes, sums.glimpse or []
        found.append(_Sums(sums.risk, sums.moment, sums.cross, *rest))
    return _assembled(form, at.theta, shift, found)


def _assembled(form: Form, theta: Array, shift: float, found: list[_Sums]) -> Measurement:
    parts = (_plain_part(form, *each, theta, shift) for each in zip(form.parts, found, strict=True))
    return sum(parts, _plain_rest(form, theta, shift))


def _precise_part(form: Form, part: Part, visit: _Pass, shift: float) -> Measurement:
    source, offset = part.source, part.source.given.offset
    # Offset less target, or less another offset, is rounded, unless there is no offset.
    exact = source.reading.argument is Argument.MARGIN or (np.ndim(offset) == 0 and not offset)
    function = partial(visit.precise, part.label, 0.0 if exact else 2 * UNIT, shift)
    scale, sums = precise_pass(source, part.multiplier, function)
    summed, risk = 4 * error_of_sum(source.given.summary().longest_sum), scale * sums.risk
    sizes, fall, rise, blur, drift, noise = (1.01 * scale.high * each for each in sums.sizes)
    rounding = evaluation_error(part, risk.high, summed)
    # A repair by steps aims by the rounding that is stated, and so needs one.
    shape = part.shape
    is_repaired = not (shape.curvature or visit.recipe.opened)
    relative = summed + gamma(is_repaired if shape.keeps_dual else shape.roundings - 8)
    radius = relative * sizes + UNDERFLOW * source.norms + UNDERFLOW * (source.norms > 0)
    rooms = _rooms(part, sums, scale.high)
    # The slack of pieces is exact for a z within the drift's reach. The others' are differences.
    unsure = part.mass * part.shape.error + UNDERFLOW if part.shape.pieces else rounding
    size = part_size(form, part, float(risk.high), sums.glimpse, visit.theta)
    rooms |= {"blur": blur, "drift": drift + unsure, "noise": noise + 4 * unsure, "size": size}
    if shape.is_constraint:
        rooms |= {"noise": 4 * unsure, "walled": noise}
    rooms["forced"] = 0.0 if part.is_data or part.shape.width or part.shape.is_constraint else noise
    return Measurement(risk, rounding + rise, rounding + fall, scale * sums.moment, radius, **rooms)


def measure_precisely(
    form: Form, theta: Array, shift: float, recipe: Recipe, frame: Frame | None
) -> Measurement:
    """Measure in doubled precision."""
    linear, constant = precise_linear(form)
    radius, size = np.zeros(len(theta)), np.abs(theta)
    error = gamma(8) * (abs(form.lift) + form.penalty.value(theta))
    for multiplier, mean in form.means:
        share = 4 * abs(float(multiplier)) * error_of_sum(mean.source.given.summary().longest_sum)
        radius += share * mean.size * mean.source.norms
        error += share * mean.shift_size
    error += float(radius @ size) + error_of_sum(len(theta)) * float(np.abs(linear.high) @ size)
    value: Pair = precise_rest(form, theta, linear, constant)
    rise = error + shift * abs(linear.high[-1])
    total = Measurement(value, rise, error, linear, radius, **_rest(form, theta))
    visit = _Pass.of(form, theta, recipe, frame)
    total = sum((_precise_part(form, part, visit, shift) for part in form.parts), total)
    r = total.r.rounded()
    radius = total.radius + 2 * UNIT * np.abs(r)
    return replace(total, objective=float(total.objective.rounded()), r=r, radius=radius)
