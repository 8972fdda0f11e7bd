"""The duality gap of an answer.

For any u in the domain of g*, and r = Σ ω·u·a + c, the objective less the dual bound is

    Σ ωᵢ·[g(zᵢ) + g*(vᵢ) − vᵢ·zᵢ]  +  Σ [hⱼ(θⱼ) + hⱼ*(−rⱼ) + rⱼ·θⱼ].

Each bracket is non-negative, so the gap is never the difference of two large numbers. The bound
holds for any u, so a mistake in the search for one can only make it weaker.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pusolve.certificate.claim import Certificate, Duals, floor
from pusolve.certificate.dependence import Dependence
from pusolve.certificate.duals import Iterate, Recipe, Step
from pusolve.certificate.measure import (
    Frame,
    Measurement,
    from_expansion,
    measure,
    measure_precisely,
)
from pusolve.certificate.nudge import Nudge, nudge
from pusolve.certificate.whitening import (
    SparseWhitening,
    SplitWhitening,
    Whitening,
    whiten_sparsely,
)
from pusolve.certificate.yardstick import Yardstick
from pusolve.form import Form, Label
from pusolve.linalg.low_rank import LowRank, longest_inside
from pusolve.linalg.rounding import above, below, gamma
from pusolve.losses import Array, clamp
from pusolve.rows import Block, Indices, add_all
from pusolve.rows.matrices import are_equal

LARGEST_ORDER = 5000  # The most coordinates whose Gram matrix a proof factors.
DENSE_ORDER = 200
_ONLY_ROUNDING = 32  # A slack within so many times the noise is taken to be no more than that.
_OVERFLOWED = 1e290
_LARGEST = float(np.finfo(np.float64).max)


def enclose(form: Form, theta: Array, tol: float) -> Certificate:
    """Bound the objective of θ from above, to a small share of ``tol``. Nothing else is proven."""
    theta, shift = form.coordinates.rounded(form.penalty.project(theta))
    found = measure(form, theta, shift, Recipe({}), None)
    if not found.rise <= _yardstick(form, theta, found).allowance(tol) / 4:
        found = measure_precisely(form, theta, shift, Recipe({}), None)
    return _enclosed(form, Iterate(theta), found)


def _yardstick(form: Form, theta: Array, found: Measurement) -> Yardstick:
    rule = Yardstick.of(form, theta, found.objective, found.size, found.noise + found.walled)
    return replace(rule, forced=found.forced)


def _enclosed(form: Form, iterate: Iterate, found: Measurement) -> Certificate:
    if not abs(found.objective) < _OVERFLOWED:
        return Certificate(iterate, math.inf)
    proof = Certificate(iterate, found.objective, yardstick=_yardstick(form, iterate.theta, found))
    if found.breaches:
        return replace(proof, trouble="The answer breaks a constraint.", breaches=found.breaches)
    rounding = gamma(len(form.parts) + 4) * abs(found.objective)
    upper = above(found.objective + (found.rise + rounding))
    # An upper bound that overflowed is kept finite, to tell it from a broken constraint.
    return replace(proof, upper=upper if upper < math.inf else _LARGEST)


@dataclass(frozen=True)
class Correction:
    """The move t that makes a dual exactly feasible on some coordinates, and r after it.

    ``energy`` bounds √(tᵀGt), and ``reach`` each limited row's |a·t|, which must not pass 1.
    ``is_blurred`` says that they come from what rounding might hide, and not from what is known.
    A ``nudge`` does all of the move that is not rounding, and t is then left at zero.
    """

    t: Array
    energy: float
    reach: float
    r: Array
    radius: Array
    is_blurred: bool = False
    nudge: Nudge | None = None


class Trial:
    """A θ and a recipe for a dual. ``equal`` marks the rⱼ that are proven exactly."""

    def __init__(self, form: Form, iterate: Iterate, tol: float, quick: bool) -> None:
        self.form, self.tol, self.quick = form, tol, quick
        # The proof is for the model that the user gets, whose intercept has been rounded.
        self.theta, self.shift = form.coordinates.rounded(form.penalty.project(iterate.theta))
        self.iterate = replace(iterate, theta=self.theta)
        self.recipe, self.equal = Recipe(iterate.hints), form.penalty.free.copy()
        # A norm on the coordinates themselves takes up what is left of their rⱼ, as a ridge does.
        self.norms = [part for part in form.parts if part.source.columns is not None]
        self.norms.sort(key=lambda part: not part.shape.is_blockwise)
        for part in self.norms:
            self.equal[part.source.columns] = False
        self.precise, self.trouble = False, ""
        self._known: tuple[Any, SparseWhitening | SplitWhitening | None] | None = None
        self.reframe()

    def reframe(self, split: Dependence | None = None) -> None:
        """Start afresh on ``equal``, and ask for G on those coordinates that need a proof."""
        self.split = split
        columns = self.kept
        # With more columns than rows G is singular, so the dependent ones go first.
        fits = len(columns) <= min(self.most, sum(p.rows.n_rows for p in self.form.parts) + 1)
        needed = columns.size and (columns[0] < self.form.n_features or self.recipe.opened)
        self.frame = self.framed(columns) if needed and fits and not self.quick else None

    @cached_property
    def _pattern(self) -> tuple[list[Any], float]:
        """Each part's rows, and the entries past which a row stays apart from a sparse G."""
        rows = [part.rows.whole().sparse() for part in self.form.parts]
        return rows, longest_inside(np.hstack([np.diff(X.indptr) for X in rows]), len(self.theta))

    @cached_property
    def is_sparse(self) -> bool:
        """Whether G is cheap as a sparse matrix."""
        if not self.form.is_structured:
            return False
        (rows, longest), d, entries = self._pattern, self.form.n_features, 0.0
        for X in (X[np.diff(X.indptr) <= longest] for X in rows):
            thick = np.bincount(X.indices, minlength=d) > d / 8  # Each fills a row and a column.
            lengths = np.diff(np.append(0, np.cumsum(~thick[X.indices]))[X.indptr])
            entries += 2 * d * np.count_nonzero(thick) + np.sum(lengths**2.0)
        return entries < d**2 / 4

    @property
    def most(self) -> float:
        """The most coordinates whose G may be factored."""
        return (
            math.inf if self.form.n_features > LARGEST_ORDER and self.is_sparse else LARGEST_ORDER
        )

    def framed(self, columns: Indices) -> Frame:
        """Return a frame that is sparse if G is, unless most of these columns are thick."""
        if len(columns) <= DENSE_ORDER or not self.is_sparse:
            return Frame(columns)
        counts = sum(_column_counts(part.rows.whole())[columns] for part in self.form.parts)
        is_thin = float(np.median(counts)) <= self.form.n_features / 8
        return Frame(columns, None, is_thin or self._pattern[1] < math.inf, self._pattern[1])

    @property
    def kept(self) -> Indices:
        return self.split.kept if self.split else np.flatnonzero(self.equal)

    def measure(self) -> Measurement:
        form, at, given = self.form, self.iterate.expansion, (self.theta, self.shift)
        if self.precise:
            return measure_precisely(form, *given, self.recipe, self.frame)
        frame = None if self.has_gram else self.frame
        plain = frame is None and self.recipe == Recipe({})
        same = at and at.parts == form.parts and np.array_equal(at.theta, self.theta)
        if at and same and plain and at.sums and at.sums[0].cross is not None:
            return from_expansion(form, at, self.shift)
        return measure(form, *given, self.recipe, frame, self.iterate.gram)

    @property
    def has_gram(self) -> bool:
        """Whether the solver's Gram matrix is the G that is wanted."""
        return self.iterate.gram is not None and not (self.frame and self.frame.basis is not None)

    def gram(self, columns: Indices) -> tuple[Any, Array] | None:
        """Return G and the columns' extents on some coordinates, if the frame has them all."""
        if self.iterate.gram is not None and self.has_gram:
            return self.iterate.gram[np.ix_(columns, columns)], np.zeros(len(columns))
        found, frame = self.found.gram, self.frame
        if found is None or frame is None or frame.basis is not None:
            return None
        if not np.isin(columns, frame.columns).all():
            return None
        places, matrix = frame.columns.searchsorted(columns), found.matrix
        if len(places) < len(frame.columns):
            is_split = isinstance(matrix, LowRank)
            matrix = matrix.among(places) if is_split else matrix[places][:, places]
        return matrix, found.extent.value[places]

    def _whitening(self) -> Whitening | SparseWhitening | SplitWhitening | None:
        error = max((part.source.sum_error for part in self.form.parts), default=0.0)
        if self.frame and self.frame.basis is not None and self.found.gram:
            return Whitening.of_basis(self.frame.basis, self.found.gram, error)
        gram = self.gram(self.kept) if self.frame else None
        if gram and not isinstance(gram[0], np.ndarray):
            terms = add_all(_column_counts(part.rows.whole()) for part in self.form.parts)
            most = terms.max() + 32  # γ is convex, so a shorter sum has at most its share of this.
            errors = gamma(most) * (terms[self.kept] + 32) / most, error
            length = max(part.source.given.summary().longest_row for part in self.form.parts) + 1
            if isinstance(gram[0], LowRank):
                return whiten_sparsely(*gram, errors, min(length, self._pattern[1]))
            # Squares and equalities keep their room, so that G may be the last attempt's.
            key = gram[0], np.hstack([gram[1], errors[0], length])[None]
            if not (self._known and all(map(are_equal, key, self._known[0]))):
                self._known = key, whiten_sparsely(*gram, errors, length)
            return self._known[1]
        return Whitening.of_gram(*gram, error) if gram else None

    def aims(self, r: Array) -> Array:
        """Return the r nearest to this one at which the penalty has no slack."""
        return -clamp(-r, *self.form.penalty.subgradients(self.theta))

    def nudged(self, columns: Indices, change: Array) -> Nudge | None:
        """Return the move of an opened dual that aims at this change in r, on these columns."""
        assert self.recipe.opened
        given = self.form, self.found.duals, self.recipe.opened, self.framed(columns)
        return nudge(*given, change, self.allowed)

    def _move(self) -> Correction | None:
        found, kept, d = self.found, self.kept, self.form.n_features
        r, radius, t, energy, reach = found.r, found.radius, np.zeros(d + 1), 0.0, 0.0
        penalty, targets, is_blurred, nudge = self.form.penalty, np.zeros(d + 1), False, None
        if penalty.ridge[kept].any() or penalty.lasso[kept].any():
            penalised = (penalty.ridge > 0) | (penalty.lasso > 0)
            # A dependent column's rⱼ follows from the others' only if those are zero.
            if self.split and len(kept) < np.count_nonzero(self.equal):
                penalised &= np.isin(np.arange(d + 1), self.split.apart)
            targets = self.inside(self.aims(r), gamma(64) * penalty.lasso) * penalised
        if len(kept) == 1 and kept[0] == d and not self.recipe.opened:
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
            if self.recipe.opened:
                if not (nudge := self.nudged(kept, targets - r)):
                    return None
                radius = radius + nudge.radius + gamma(2) * (np.abs(r) + np.abs(nudge.change))
                r = r + nudge.change
                if nudge.reach > 0.5:  # It is better taken, and another one found.
                    return Correction(t, math.inf, math.inf, r, radius, nudge=nudge)
            if (whitening := self._whitening()) is None:
                return None
            residual = (r - targets)[kept]
            energy = whitening.energy(residual, radius[kept])
            is_blurred = whitening.energy(0 * residual, radius[kept]) > 0.75 * energy
            radius, reach = radius + energy * np.sqrt(found.diagonal), whitening.reach(energy)
            if nudge:
                is_blurred = is_blurred and reach > nudge.reach
                energy, reach = energy + nudge.energy, reach + nudge.reach
            else:
                t[kept] = -whitening.solve(residual)
        r, radius = np.where(self.equal, targets, r), np.where(self.equal, 0.0, radius)
        return Correction(t, energy, reach, r, radius, is_blurred, nudge)

    def _charges(self, move: Correction) -> tuple[Array, Array]:
        """Return each coordinate's share of the gap, and the r that it is for."""
        penalty, theta, r, taken = self.form.penalty, self.theta, move.r.copy(), self.equal.copy()
        charges, self.shifts, self.overshoot = penalty.slack(theta, r, move.radius), {}, 0.0
        for part in self.norms:
            j, block, shape = part.source.columns, part.rows.whole(), part.shape
            aims = self.inside(self.aims(move.r), gamma(64) * penalty.lasso)
            v, shift = self.recipe.at(theta, part.label, block).v, (aims - move.r)[j] / block.weight
            blur = move.radius[j] / block.weight + gamma(8) * (np.abs(shift) + np.abs(v))
            own = 1.01 * block.weight * shape.absorbed(block.z(theta), v + shift, blur)
            own += penalty.slack(theta, aims, 0.0)[j]
            # A group takes up all its coordinates' or none, and no coordinate is taken twice.
            better = shape.together(own) < shape.together(charges[j])
            better &= shape.together(1.0 * taken[j]) == 0
            charges[j], r[j] = np.where(better, own, charges[j]), np.where(better, aims[j], r[j])
            taken[j], self.shifts[part.slot] = taken[j] | better, np.where(better, shift, 0.0)
            over = np.where(charges[j] < np.inf, 0.0, shape.overshoot(v + shift, 2 * blur))
            self.overshoot = max(self.overshoot, float(over.max()))
        return charges, r

    def attempt(self) -> Certificate:
        """Measure the current dual, and return what it proves."""
        form, theta = self.form, self.theta
        self.found = found = self.measure()
        proof = _enclosed(form, self.iterate, found)
        if proof.objective == math.inf:
            return proof
        self.trouble = proof.trouble or self.trouble
        rounding = gamma(len(form.parts) + 4) * abs(found.objective)
        self.allowed, self.move = proof.yardstick.allowance(self.tol), self._move()
        if (move := self.move) and move.reach <= 1:
            bend = max((part.shape.bend for part in form.parts), default=0.0)
            self.charges, r = self._charges(move)
            # At the computed z, for the lower bound, and at the exact z, for the excess.
            rows = (1 + move.reach) * np.array([found.slack, found.slack + found.drift])
            total = (np.sqrt(rows) + math.sqrt(bend) * move.energy) ** 2 + self.charges.sum()
            slack, excess = (total * (1 + gamma(len(theta) + 16))).tolist()
            fall = found.fall + rounding + 1.01 * move.energy * math.sqrt(found.blur)
            lower = below(found.objective - above(slack + fall))
            if self.split and self.split.is_refuted(form, theta, self.recipe.then(Step(move.t))):
                self.trouble = (
                    "Some columns differ only in their last digits, and yet that difference fits "
                    "the labels. Replace one of them by the difference, or drop it."
                )
            elif lower > -math.inf:
                trusted = {part.shape.assumption for part in form.parts}
                trusted.add("rank" if self.split and self.split.assumed else None)
                shifts = self.shifts, move.nudge.shifts if move.nudge else {}
                duals = partial(_duals, form, theta, self.recipe, move.t, found.duals, *shifts)
                assumptions = frozenset(filter(None, trusted))
                proof = replace(proof, lower=lower, duals=duals, r=r, assumptions=assumptions)
                proof = replace(proof, slack=excess if excess >= 0 else math.inf)
        # A wild dual has a wild rounding, which excuses nothing unless that is all that it leaves.
        if found.walled and not proof.slack <= _ONLY_ROUNDING * (found.noise + found.walled):
            proof = replace(proof, yardstick=_yardstick(form, theta, replace(found, walled=0.0)))
        return proof if proof.proves(self.tol) else proof.bounded_by(floor(form, proof))

    def inside(self, r: Array, margin: Any) -> Array:
        """Clip r to the penalty's safe slopes, by a margin where there is room."""
        low, high = self.form.penalty.safe_slopes(self.theta)
        margin = np.minimum(margin, (high - low) / 2)
        return -clamp(-r, low + margin, high - margin)


def _column_counts(block: Block) -> Any:
    """Return the entries in each column, which are the most terms in an entry of G there."""
    return np.append(block.column_counts(len(block)), len(block) * np.any(block.one))


def _duals(
    form: Form, theta: Array, recipe: Recipe, t: Array, kept: tuple[Any, ...], *shifts: Duals
) -> Duals:
    """Build the dual from the blocks that were kept, or else from the recipe, lazily on Dask."""
    found = {}
    for part, blocks in zip(form.parts, kept, strict=True):
        if blocks and not t[:-1].any():
            lean = t[-1] * part.source.reading.one
            found[part.slot] = np.concatenate([u + lean * room for u, room in blocks])
        else:
            found[part.slot] = part.rows.per_row(partial(_moved, theta, recipe, t, part.label))
    for each in shifts:
        found |= {slot: found[slot] + shift for slot, shift in each.items()}
    return found


def _moved(theta: Array, recipe: Recipe, t: Array, part: Label, block: Block) -> Array:
    dual = recipe.at(theta, part, block)
    return block.signed(dual.v) + dual.room * block.scores(t)
