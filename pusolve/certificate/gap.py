"""The duality gap of an answer.

For any u in the domain of g*, and r = Σ ω·u·a + c, the objective less the dual bound is

    Σ ωᵢ·[g(zᵢ) + g*(vᵢ) − vᵢ·zᵢ]  +  Σ [hⱼ(θⱼ) + hⱼ*(−rⱼ) + rⱼ·θⱼ].

Each bracket is non-negative, so the gap is never the difference of two large numbers. A solver's u
is only a hint. ``certify`` measures it, and repairs it or measures more finely until the gap is small
enough, or plainly cannot be.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.certificate.dependence import Dependence, dependence, triangle
from pusolve.certificate.duals import Inward, Iterate, Recipe, Shrink, Slide, Step
from pusolve.certificate.measure import (
    Frame,
    Measurement,
    from_expansion,
    measure,
    measure_precisely,
)
from pusolve.certificate.whitening import Whitening
from pusolve.form import Form, Label
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.orthogonal import Pivoted
from pusolve.linalg.rounding import UNDERFLOW, above, below, gamma
from pusolve.losses import Array, clamp
from pusolve.rows import Block, Indices, add_all

LARGEST_ORDER = 5000  # The most coordinates whose Gram matrix a proof factors.
_LARGEST_REPAIR = 2000  # The same for a repair that is only hoped to tighten a bound.
_LARGEST_COPY = 2**25  # Entries of a wide matrix that may be made dense for its QR.
_ROUNDS = 24  # Only a dual that is far from feasible needs more than three.
_REPAIRS = 2  # The second removes what the first left by rounding.
_BLEND = 1e-10  # The share of an interior point that gives a vertex room, at no visible cost.
_NEGLIGIBLE = 1e-9  # A dual this small beside the usual slope may stand for an exact zero.
_OVERFLOWED = 1e290
_LARGEST = float(np.finfo(np.float64).max)

Duals = dict[int, Any]  # The slopes in f of each part, by slot.


@dataclass(frozen=True)
class Certificate:
    """An answer and what is proven of it, in real arithmetic.

    The optimum is at least ``lower``, and the exact objective of θ at most ``upper``, which is
    infinite if θ breaks a constraint. ``objective`` is its computed value.

    Attributes
    ----------
    duals : callable
        Builds the feasible dual behind ``lower``, or returns None. Only a final answer needs it.
    r : array or None
        Σ ω·u·a + c under that dual.
    assumptions : frozenset of str
        What ``lower`` takes on trust.
    trouble : str
        What stood in the way of a smaller gap, if the proof did and not the answer.
    """

    iterate: Iterate
    objective: float
    lower: float = -math.inf
    upper: float = math.inf
    duals: Callable[[], Duals | None] = lambda: None
    r: Array | None = None
    assumptions: frozenset[str] = frozenset()
    trouble: str = ""
    solver: str = ""

    @property
    def theta(self) -> Array:
        return self.iterate.theta

    @property
    def gap(self) -> float:
        gap = above(self.upper - self.lower)
        return gap if gap >= 0 else math.inf

    def proves(self, form: Form, tol: float) -> bool:
        """Whether the gap is small enough to call θ optimal."""
        return math.isfinite(self.objective) and self.gap <= form.allowance(tol, self.objective)

    def bounded_by(self, other: "Certificate") -> "Certificate":
        """Keep θ, and take the other's bound on the same problem if it is the better one."""
        lower = min(other.lower, self.objective)
        if not lower > self.lower:
            return self
        proof = {"duals": other.duals, "r": other.r, "assumptions": other.assumptions}
        return replace(self, lower=lower, **proof)


def certify(form: Form, iterate: Iterate, tol: float, *, quick: bool = False) -> Certificate:
    """Bound the excess of an iterate. Costlier bounds are tried only while ``tol`` is not met.

    ``quick`` rules out factorisations and doubled precision.
    """
    with np.errstate(all="ignore"):  # An infinite slack is an answer, not an accident.
        return _best(_Search(form, iterate, tol, quick), form, tol)


def _best(search: "_Search", form: Form, tol: float) -> Certificate:
    best = search.attempt()
    for _ in range(_ROUNDS):
        if best.proves(form, tol) or best.upper == math.inf or not search.advance():
            break
        found = search.attempt()
        best = found.bounded_by(best) if found.upper <= best.upper else best.bounded_by(found)
    return replace(best, trouble="" if best.proves(form, tol) else search.trouble)


def enclose(form: Form, theta: Array, tol: float) -> Certificate:
    """Bound the objective of θ from above, to a small share of ``tol``. Nothing else is proven."""
    theta, shift = form.coordinates.rounded(form.penalty.project(theta))
    found = measure(form, theta, shift, Recipe({}), None)
    if not found.rise <= form.allowance(tol, found.objective) / 4:
        found = measure_precisely(form, theta, shift, Recipe({}), None)
    return _enclosed(form, Iterate(theta), found)


def _enclosed(form: Form, iterate: Iterate, found: Measurement) -> Certificate:
    if not abs(found.objective) < _OVERFLOWED:
        return Certificate(iterate, math.inf)
    if found.breaches:
        return Certificate(iterate, found.objective, trouble="The answer breaks a constraint.")
    rounding = gamma(len(form.parts) + 4) * abs(found.objective)
    upper = above(found.objective + (found.rise + rounding))
    # An upper bound that overflowed is kept finite, to tell it from a broken constraint.
    return Certificate(iterate, found.objective, upper=upper if upper < math.inf else _LARGEST)


@dataclass(frozen=True)
class _Move:
    """The move t that makes a dual exactly feasible on some coordinates, and r after it.

    ``energy`` bounds √(tᵀGt), and ``reach`` each limited row's |a·t|, which must not pass 1.
    """

    t: Array
    energy: float
    reach: float
    r: Array
    radius: Array


class _Search:
    """Looks for a dual that proves a small gap. ``equal`` marks the rⱼ that are proven exactly."""

    def __init__(self, form: Form, iterate: Iterate, tol: float, quick: bool) -> None:
        self.form, self.tol, self.quick = form, tol, quick
        # The proof is for the model that the user gets, whose intercept has been rounded.
        self.theta, self.shift = form.coordinates.rounded(form.penalty.project(iterate.theta))
        self.iterate = replace(iterate, theta=self.theta)
        self.recipe, self.equal = Recipe(iterate.hints), form.penalty.free.copy()
        # A smooth norm on single coordinates takes up whatever is left of their rⱼ, as a ridge does.
        self.norms = [part for part in form.parts if part.source.columns is not None]
        for part in self.norms:
            self.equal[part.source.columns] = False
        self.unit = form.usual_slope
        self.precise, self.repairs, self.blend, self.trouble = False, 0, 0.0, ""
        self.tried: set[Callable[[], bool]] = set()
        self._reframe()

    def _reframe(self, wanted: Any = False) -> None:
        """Start afresh on ``equal``, and ask for G on those coordinates and on the ``wanted``."""
        self.split: Dependence | None = None
        columns = np.flatnonzero(self.equal | wanted)
        # With more columns than rows G is singular, so the dependent ones go first.
        fits = len(columns) <= min(LARGEST_ORDER, sum(p.rows.n_rows for p in self.form.parts) + 1)
        needed = columns.size and columns[0] < self.form.n_features and not self.quick
        self.frame = Frame(columns) if needed and fits else None

    @property
    def _kept(self) -> Indices:
        return self.split.kept if self.split else np.flatnonzero(self.equal)

    def _measure(self) -> Measurement:
        form, at, given = self.form, self.iterate.expansion, (self.theta, self.shift)
        if self.precise:
            return measure_precisely(form, *given, self.recipe, self.frame)
        frame = None if self._has_gram else self.frame
        plain = frame is None and not self.recipe.moves and not self.recipe.hints
        same = at and at.parts == form.parts and np.array_equal(at.theta, self.theta)
        if at and same and plain and at.sums and at.sums[0].cross is not None:
            return from_expansion(form, at, self.shift)
        return measure(form, *given, self.recipe, frame, self.iterate.gram)

    @property
    def _has_gram(self) -> bool:
        """Whether the solver's Gram matrix is the G that is wanted."""
        return self.iterate.gram is not None and not (self.frame and self.frame.basis is not None)

    def _gram(self, columns: Indices) -> tuple[Array, Array] | None:
        """Return G and the columns' extents on some of the frame's coordinates."""
        if self.iterate.gram is not None and self._has_gram:
            return self.iterate.gram[np.ix_(columns, columns)], np.zeros(len(columns))
        found, frame = self.found.gram, self.frame
        if found is None or frame is None or frame.basis is not None:
            return None
        places = frame.columns.searchsorted(columns)
        return found.matrix[np.ix_(places, places)], found.extent.value[places]

    def _whitening(self) -> Whitening | None:
        error = max((part.source.sum_error for part in self.form.parts), default=0.0)
        if self.frame and self.frame.basis is not None and self.found.gram:
            return Whitening.of_basis(self.frame.basis, self.found.gram, error)
        gram = self._gram(self._kept) if self.frame else None
        return gram and Whitening.of_gram(*gram, error)  # type: ignore[return-value]

    def _aims(self, r: Array) -> Array:
        """Return the r nearest to this one at which the penalty has no slack."""
        return -clamp(-r, *self.form.penalty.subgradients(self.theta))

    def _move(self) -> _Move | None:
        found, kept, d = self.found, self._kept, self.form.n_features
        r, radius, t, energy, reach = found.r, found.radius, np.zeros(d + 1), 0.0, 0.0
        # A dependent column's rⱼ follows from the others' only if those are zero.
        dropping = len(kept) < np.count_nonzero(self.equal)
        weak = not dropping and self.form.penalty.ridge[kept].any()
        targets = self._aims(r) * (self.form.penalty.ridge > 0) if weak else np.zeros(d + 1)
        if len(kept) == 1 and kept[0] == d:
            # G's column for the intercept is known, so r can follow the move closely.
            least = found.cross[d] - found.cross_radius[d] if self.form.parts else 0.0
            if not least > 0:
                return None
            t[d] = -r[d] / found.cross[d]
            doubt = (radius[d] + abs(t[d]) * (found.cross_radius[d] + gamma(4) * least)) / least
            size = (abs(t[d]) + doubt) * (1 + gamma(8))
            limited = any(part.shape.reach < math.inf for part in self.form.data)
            energy, reach = size * math.sqrt(found.cross[d] + found.cross_radius[d]), size * limited
            radius = radius + size * found.cross_radius + gamma(4) * np.abs(r)
            radius += (doubt + gamma(4) * size) * np.abs(found.cross)
            r = r + t[d] * found.cross
        elif len(kept):
            if (whitening := self._whitening()) is None:
                return None
            residual = (r - targets)[kept]
            energy = whitening.energy(residual, radius[kept])
            t[kept], reach = -whitening.solve(residual), whitening.reach(energy)
            radius = radius + energy * np.sqrt(found.diagonal)
        r, radius = np.where(self.equal, targets, r), np.where(self.equal, 0.0, radius)
        return _Move(t, energy, reach, r, radius)

    def _charges(self, move: _Move) -> tuple[Array, Array]:
        """Return each coordinate's share of the gap, and the r that it is for."""
        penalty, theta, r = self.form.penalty, self.theta, move.r
        charges = penalty.slack(theta, r, move.radius)
        for part in self.norms:
            j, block = part.source.columns, part.rows.whole()
            aims = self._inside(self._aims(move.r), gamma(64) * penalty.lasso)
            dual, shift = (
                self.recipe.at(theta, part.label, block),
                (aims - move.r)[j] / block.weight,
            )
            blur = move.radius[j] / block.weight + gamma(8) * (np.abs(shift) + np.abs(dual.v))
            ends = (
                part.shape.dual(theta[j], dual.v + shift + side * blur).slack for side in (-1, 1)
            )
            own = 1.01 * block.weight * np.maximum(*ends) + penalty.slack(theta, aims, 0.0)[j]
            better = (own < charges[j]) & ~self.equal[j]
            r, charges[j] = r.copy(), np.where(better, own, charges[j])
            r[j] = np.where(better, aims[j], r[j])
        return charges, r

    def attempt(self) -> Certificate:
        """Measure the current dual, and return what it proves."""
        form, theta = self.form, self.theta
        self.found = found = self._measure()
        proof = _enclosed(form, self.iterate, found)
        if proof.objective == math.inf:
            return proof
        self.trouble = proof.trouble or self.trouble
        rounding = gamma(len(form.parts) + 4) * abs(found.objective)
        self.allowed, self.move = form.allowance(self.tol, found.objective), self._move()
        if (move := self.move) and move.reach <= 1:
            bend = max((part.shape.bend for part in form.parts), default=0.0)
            root = math.sqrt((1 + move.reach) * found.slack) + math.sqrt(bend) * move.energy
            self.charges, r = self._charges(move)
            slack = (root * root + float(self.charges.sum())) * (1 + gamma(len(theta) + 16))
            fall = found.fall + rounding + 1.01 * move.energy * math.sqrt(found.blur)
            if (lower := below(found.objective - above(slack + fall))) > -math.inf:
                trusted = {part.shape.assumption for part in form.parts}
                trusted.add("rank" if self.split and self.split.assumed else None)
                duals = partial(_duals, form, theta, self.recipe, move.t, found.duals)
                assumptions = frozenset(filter(None, trusted))
                proof = replace(proof, lower=lower, duals=duals, r=r, assumptions=assumptions)
        return proof if proof.proves(form, self.tol) else proof.bounded_by(floor(form, proof))

    def advance(self) -> bool:
        """Choose the next dual or a finer measurement. Return False if nothing would help."""
        found, move = self.found, self.move
        if move is None or not move.reach <= 1:
            return self._make_room()
        rounding = found.rise + found.fall
        finite, hopeful = self.charges.max() < math.inf, found.slack <= self.allowed + rounding
        if self.quick or (finite and not hopeful):
            return not finite and self._once(self._shrink)
        # What the penalty's slack would be if every rounding error had fallen our way.
        nearest = clamp(self._aims(move.r), move.r - move.radius, move.r + move.radius)
        penalty = self.form.penalty
        inside = penalty.slack(self.theta, self._inside(nearest, 0.0), 0.0).sum()
        consistent = inside <= self.allowed and np.array_equal(nearest, self._inside(nearest, 0.0))
        if hopeful and (rounding > self.allowed / 3 or (finite and consistent)) and self._refine():
            return True
        if self.repairs < _REPAIRS and self._repair():
            return True
        steps = (self._promote, self._refine, self._shrink) if hopeful else (self._shrink,)
        return any(map(self._once, steps))

    def _once(self, step: Callable[[], bool]) -> bool:
        fresh = step not in self.tried
        self.tried.add(step)
        return fresh and step()

    def _refine(self) -> bool:
        """Go over to doubled precision."""
        if self.precise or self.quick:
            return False
        self.precise, self.repairs = True, 0
        self.trouble = (
            "Rounding error keeps the proof from being tighter, even in doubled precision: large "
            "terms cancel in the scores, or the penalty is negligible beside some columns."
        )
        return True

    def _inside(self, r: Array, margin: Any) -> Array:
        """Clip r to where the penalty's conjugate is finite, by a margin where there is room."""
        low, high = self.form.penalty.slopes_at_infinity()
        margin = np.minimum(margin, (high - low) / 2)
        return -clamp(-r, low + margin, high - margin)

    def _repair(self) -> bool:
        """Take a Newton step on the dual towards the r at which the penalty has no slack."""
        found, penalty, theta, d = self.found, self.form.penalty, self.theta, self.form.n_features
        radius = self.move.radius if self.move and self.move.reach <= 1 else found.radius
        # Aim inside by more than rounding could undo, and by what a sliver of the gap can pay for.
        affordable = self.allowed / 20 / (np.abs(theta) @ np.sqrt(found.diagonal) or math.inf)
        margin = 4 * np.maximum(radius, found.radius) + affordable * np.sqrt(found.diagonal)
        aims = self._inside(self._aims(found.r), margin + gamma(64) * penalty.lasso)
        low, high = penalty.subgradients(theta)
        wanted = self.equal | (low == high) | (aims != found.r)
        if np.count_nonzero(wanted) > (_LARGEST_REPAIR if penalty.is_strong else LARGEST_ORDER):
            wanted = self.equal
        columns = np.flatnonzero(wanted)
        known = self.frame and (self._has_gram or np.isin(columns, self.frame.columns).all())
        t = np.zeros(d + 1)
        if self.move and np.array_equal(wanted, self.equal):
            t = self.move.t
        elif known and (gram := self._gram(columns)):
            factor = Cholesky(gram[0], penalty.ridge[columns])
            t[columns] = factor.solve((aims - found.r)[columns])
        elif self.frame and self.frame.basis is not None:
            return False
        else:
            if self.frame:
                columns = np.union1d(columns, self.frame.columns)
            self.frame = Frame(columns)
            return True
        self.repairs += 1
        self.recipe = self.recipe.then(Step(t))
        return bool(t.any() and np.isfinite(t).all())

    def _promote(self) -> bool:
        """Prove exactly each rⱼ that has no slack to absorb its rounding error."""
        penalty = self.form.penalty
        costly = self.charges > self.allowed / 4 / len(self.theta)
        eligible = (penalty.lasso == 0) | (penalty.ridge > 0)
        if not (costly & eligible & ~self.equal).any():
            return False
        low, high = penalty.subgradients(self.theta)
        # The move disturbs its neighbours, so all that lie between their bounds go with them.
        loose = (low == high) & ((penalty.ridge == 0) | self.precise)
        self.equal, self.repairs = self.equal | (eligible & (costly | loose)), 0
        self._reframe()
        self.tried -= {self._split, self._orthogonalise}
        return True

    def _shrink(self) -> bool:
        """Without a linear term, r shrinks with the dual, and can be made to fit."""
        if self.form.linear.any() or self.move is None:
            return False
        low, high = self.form.penalty.slopes_at_infinity()
        r, radius = self.move.r, 2 * self.move.radius + gamma(64) * np.abs(self.move.r)
        excess = np.fmax((radius - r) / high, (-radius - r) / low)[~self.equal]
        factor = 1 / np.fmax.reduce(excess, initial=1.0)
        if not 0 < factor < 1:
            return False
        self.recipe = self.recipe.then(Step(self.move.t)).then(Shrink(factor))
        return True

    def _make_room(self) -> bool:
        """Deal with a G that could not be inverted, or a move that is too long."""
        move, found = self.move, self.found
        if not self.equal[:-1].any():
            return self._balance()
        if self.quick:
            return False
        if move is None and (self._once(self._split) or self._once(self._orthogonalise)):
            return True
        if move is not None and self.repairs < _REPAIRS + 1:
            self.repairs += 1
            self.recipe = self.recipe.then(Step(move.t))
            return True
        if found.slack > self.allowed + found.rise + found.fall:
            return False
        if (
            move is not None
            and found.radius @ np.abs(move.t) > move.energy**2 / 100
            and self._refine()
        ):
            return True
        self.trouble = self.trouble or (
            "No feasible dual was found. Coefficients without a penalty have columns that are "
            "nearly dependent, or rows that they separate."
        )
        return self._once(self._snap) or self._once(self._open)

    def _balance(self) -> bool:
        """Bring the intercept's entry of r near zero, and leave room for the rest of the way."""
        form, imbalance = self.form, self.found.r[-1]
        limit = form.intercept_slopes()[int(imbalance < 0)]
        share = imbalance / (imbalance - limit)
        if 0 < share <= 1 and abs(imbalance) > _BLEND * form.mass * self.unit:
            self.recipe = self.recipe.then(Slide(-math.copysign(share, imbalance)))
        elif self.move and math.isinf(limit):  # Some domain has no end on that side.
            self.recipe = self.recipe.then(Step(self.move.t))
        elif self.blend < 1 and not share > 1:
            self.blend = min(
                max(30 * self.blend, abs(imbalance) / form.mass / self.unit, _BLEND / 100), 1.0
            )
            self.recipe = self.recipe.then(Inward(self.blend, self.unit))
        else:
            return False
        return True

    def _restart(self, move: Inward | Shrink) -> bool:
        self.recipe, self.repairs = Recipe(self.recipe.hints, (move,)), 0
        self._reframe()
        self.tried -= {self._split, self._orthogonalise}
        return True

    def _snap(self) -> bool:
        """Set tiny duals to zero. A column with entries on no other rows then needs no proof."""
        return self._restart(Shrink(least=_NEGLIGIBLE, unit=self.unit))

    def _open(self) -> bool:
        """Give every row a little room, as a vertex needs."""
        return self._restart(Inward(_BLEND, self.unit))

    def _is_factorable(self) -> bool:
        m, n = int(np.count_nonzero(self.equal)), sum(p.rows.n_rows for p in self.form.parts)
        if m <= LARGEST_ORDER or (n <= LARGEST_ORDER and max(n, m - n) * m <= _LARGEST_COPY):
            return bool(self.form.parts)
        self.trouble = (
            f"{m:,} coefficients have neither an ℓ₁ nor an ℓ₂ penalty of their own, and a proof "
            f"can take {LARGEST_ORDER:,} such."
        )
        return False

    def _split(self) -> bool:
        """Leave out the columns that depend on the others."""
        if not self._is_factorable():
            return False
        columns = np.flatnonzero(self.equal)
        self.split = dependence(self.form, self.theta, self.recipe, columns)
        if len(self.split.kept) == len(columns):
            return False
        self.frame = self.frame or (Frame(self.split.kept) if len(self.split.kept) else None)
        return True

    def _orthogonalise(self) -> bool:
        """Take W from a QR decomposition, which never squares the data."""
        kept = self._kept
        if not self._is_factorable() or not len(kept):
            return False
        visit = partial(_room_triangle, self.theta, self.recipe, kept)
        pivots = Pivoted.of(add_all(self.form.each(visit, gram=True))[0].rows, 1e-17)
        if len(pivots.dropped):
            return False
        self.frame = Frame(kept, pivots.inverse)
        return True


def _room_triangle(
    theta: Array, recipe: Recipe, columns: Indices, part: Label, block: Block
) -> Any:
    weight = np.broadcast_to(block.weight * recipe.at(theta, part, block).room, len(block))
    return triangle(columns, replace(block, weight=weight).take(weight.nonzero()[0]))


def floor(form: Form, proof: Certificate) -> Certificate:
    """Return the bound that u = 0 gives where there is no linear term."""
    if form.means or np.any(form.tilt):
        return proof
    nearest = form.penalty.project(np.zeros(len(proof.theta)))
    least = form.penalty.value(nearest) * (1 - gamma(len(nearest) + 16))
    least += sum(part.mass * (part.shape.floor - part.shape.error) for part in form.parts)
    lower = below(form.lift + least - gamma(8) * (abs(form.lift) + abs(least)))

    def zeros() -> Duals:
        return {p.slot: p.rows.per_row(lambda block: np.zeros(len(block))) for p in form.parts}

    return Certificate(proof.iterate, proof.objective, lower - UNDERFLOW * bool(lower), duals=zeros)


def _duals(form: Form, theta: Array, recipe: Recipe, t: Array, kept: tuple[Any, ...]) -> Duals:
    """Build the dual from the blocks that were kept, or else from the recipe, lazily on Dask."""
    found = {}
    for part, blocks in zip(form.parts, kept, strict=True):
        if blocks and not t[:-1].any():
            lean = t[-1] * part.source.reading.one
            found[part.slot] = np.concatenate([u + lean * room for u, room in blocks])
        else:
            found[part.slot] = part.rows.per_row(partial(_moved, theta, recipe, t, part.label))
    return found


def _moved(theta: Array, recipe: Recipe, t: Array, part: Label, block: Block) -> Array:
    dual = recipe.at(theta, part, block)
    return block.signed(dual.v) + dual.room * block.scores(t)
