"""Look for a dual that proves a small gap.

A solver's dual is only a hint. It is repaired, or measured more finely, until the gap is small
enough or plainly cannot be.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.certificate.claim import Certificate
from pusolve.certificate.dependence import Dependence, Factors, dependence, triangle
from pusolve.certificate.duals import Inward, Iterate, Recipe, Shrink, Slide, Step
from pusolve.certificate.gap import DENSE_ORDER, LARGEST_ORDER, Trial
from pusolve.certificate.measure import Frame
from pusolve.certificate.nudge import Nudge
from pusolve.form import Form, Label, Part
from pusolve.form.parts import TINY_NORM
from pusolve.linalg.low_rank import factor_damped
from pusolve.linalg.orthogonal import Pivoted
from pusolve.linalg.rounding import gamma
from pusolve.losses import Array, clamp
from pusolve.penalties import Cone, Length
from pusolve.rows import Block, Indices, OutOfTimeError, add_all

_LARGEST_REPAIR = 2000  # The order of a repair that is only hoped to tighten a bound.
_DEAR_REPAIR = 500  # With more coefficients in play, shrinking a dual is tried before a repair.
_LARGEST_COPY = 2**25  # Entries of a wide matrix that may be made dense for its QR.
_PIVOTING = 6  # The operations of a QR with pivoting, for each of a Gram matrix.
_DEAR_VERTEX = 1e9  # Past these, a sparse proof waits for a dual that has more room.
_ROUNDS = 32  # Only a dual that is far from feasible needs more than three.
_REPAIRS = 2  # The second removes what the first left by rounding.
_CRAMPED = 0.03  # The share of some row's room that a move may take up by rounding alone.
_NEAR = 30  # Doubled precision is tried before more room, if rounding reaches no further.
_BLEND = 1e-10  # The share of an interior point that gives a vertex room, at no visible cost.
_NUDGES, _SPOILT = 16, 100  # The most that are taken, and what they may multiply the slack by.
_UNEVEN = 1e3  # A dense bound can use rooms that differ so much. A sparse one needs them alike.
_PROBE = 1e-6  # Such a share whose cost stands out from the slack that a dual has anyway.
_NEGLIGIBLE = 1e-9  # A dual this small beside the usual slope may stand for an exact zero.


def certify(form: Form, iterate: Iterate, tol: float, *, quick: bool = False) -> Certificate:
    """Bound the excess of an iterate. Costlier bounds are tried only while ``tol`` is not met.

    Under ``quick`` no factorisation and no pass in doubled precision is begun. The same holds past
    the meter's deadline, but even then an answer gets the passes that the cheap bounds need.
    """
    with np.errstate(all="ignore"):  # An infinite slack is an answer, not an accident.
        if not quick:
            with suppress(OutOfTimeError):
                form.meter.check()
                return _best(_Search(form, iterate, tol, quick=False))
        with form.meter.untimed():
            return _best(_Search(form, iterate, tol, quick=True))


def _best(search: "_Search") -> Certificate:
    form, tol, best = search.form, search.tol, search.attempt()
    for _ in range(_ROUNDS):
        if best.proves(tol) or best.upper == math.inf or not search.advance():
            break
        found = search.attempt()
        best = found.bounded_by(best) if found.upper <= best.upper else best.bounded_by(found)
    if best.proves(tol):
        return replace(best, trouble="")
    return replace(best, trouble=_coarse_intercept(form, best, tol) or search.trouble)


def _coarse_intercept(form: Form, found: Certificate, tol: float) -> str:
    """Say so if the floats near the user's intercept are too far apart for the tolerance."""
    intercept = form.coordinates.unpack(found.theta)[1]
    cost = math.ulp(intercept) * form.mass * form.usual_slope
    if not found.yardstick.allowance(tol) < found.excess < 10 * cost < math.inf:
        return ""
    return (
        f"The intercept is {intercept:.3g}, and rounding it to float64 can cost the whole gap. "
        "Subtract their means from any columns or targets that lie far from zero."
    )


class _Search(Trial):
    """A trial that can choose its next dual. Each remedy in ``tried`` has had its turn."""

    def __init__(self, form: Form, iterate: Iterate, tol: float, quick: bool) -> None:
        super().__init__(form, iterate, tol, quick)
        self.unit, self.repairs, self.nudges, self.blend = form.usual_slope, 0, 0, 0.0
        self.is_round, self.least_slack = any(map(_is_round, form.parts)), math.inf
        self.factors: Factors = None  # What finds the dependent columns after each new dual.
        self.tried: set[Callable[[], bool]] = set()

    def advance(self) -> bool:
        """Choose the next dual or a finer measurement. Return False if nothing would help."""
        found, move = self.found, self.move
        self.least_slack = min(self.least_slack, found.slack)
        if move is None or not move.reach <= 1:
            # A zero needs no dual, only a measurement that can tell it from rounding.
            may_be_zero = found.size <= found.rise and not self.form.linear.any()
            return (may_be_zero and self._refine()) or self._make_room()
        rounding = found.rise + found.fall
        finite, hopeful = self.charges.max() < math.inf, found.slack <= self.allowed + rounding
        is_dear = not finite and np.count_nonzero(self.theta) > _DEAR_REPAIR
        if (self.overshoot or is_dear) and hopeful and self._once(self._trim):
            return True
        if finite and hopeful and rounding < TINY_NORM and not self.precise:
            self.precise = True  # Only the margin for underflow keeps this zero from its proof.
            return True
        if self.quick:
            return not finite and self._once(self._shrink)
        unheld = np.isinf(self.charges) & (found.diagonal < TINY_NORM) & (self.form.linear == 0)
        if hopeful and unheld.any():
            self.equal = self.equal | unheld
            return self._shed()  # No row with a dual holds them, so they need no proof.
        # A repair aims inside by more than rounding, and a sphere has no room for that.
        # Under ℓ₁, though, dependent columns allow nothing else.
        is_on_edge = self.is_round and not (finite or self.form.penalty.lasso.any())
        if hopeful and is_on_edge and self._once(self._promote):
            return self._once(self._open) or True
        if hopeful and self._once(self._promote_heavy):
            return True
        if finite and not hopeful:
            # Only doubled precision tells what rounding the user's intercept costs on a kink.
            cost = math.ulp(self.form.coordinates.origin(self.theta)) * self.form.mass * self.unit
            return (found.slack <= self.allowed + 8 * cost and self._refine()) or self._retreat()
        # What the penalty's slack would be if every rounding error had fallen our way.
        nearest = clamp(self.aims(move.r), move.r - move.radius, move.r + move.radius)
        penalty = self.form.penalty
        inside = penalty.slack(self.theta, self.inside(nearest, 0.0), 0.0).sum()
        consistent = inside <= self.allowed and np.array_equal(nearest, self.inside(nearest, 0.0))
        if finite or self.overshoot:
            rounding += float(move.radius @ (np.abs(self.theta) * (penalty.ridge == 0)))
        blur = rounding + found.drift + move.energy**2 + (self.charges.sum() - inside)
        if blur < self.allowed / 20:  # No finer measurement would help, and it is dear.
            is_repaired = self.repairs < _REPAIRS and self._repair()
            return is_repaired or (hopeful and self.precise and self._once(self._promote))
        # A repair aims inside by more than rounding, and a sphere has little room for that.
        # Nor can it better a dual whose only fault is the move's own rounding.
        is_cramped = move.is_blurred and (
            move.reach > _CRAMPED or penalty.slack(self.theta, move.r, 0.0).sum() < self.allowed
        )
        is_coarse = rounding > self.allowed / 3 or (finite and consistent) or is_cramped
        if hopeful and is_coarse and self._refine():
            return True
        if self.repairs < _REPAIRS and self._repair():
            return True
        # A flat stretch of a face needs room on every row, which a sphere does not have.
        reopen = [self._open] * (self.is_round and not finite)
        steps = self._trim, *reopen, self._promote, self._refine, self._promote_all
        return any(map(self._once, (*steps * bool(hopeful), self._retreat, self._shrink)))

    def _once(self, step: Callable[[], bool]) -> bool:
        fresh = step not in self.tried
        self.tried.add(step)
        return fresh and step()

    def _refine(self) -> bool:
        """Go over to doubled precision."""
        if self.precise or self.quick:
            return False
        self.precise, self.repairs = True, 0
        self.tried.discard(self._trim)  # It has far less rounding to get past.
        self.trouble = self.trouble or (
            "Rounding error keeps the proof from being tighter, even in doubled precision: large "
            "terms cancel in the scores, or the penalty is negligible beside some columns."
        )
        return True

    def _retreat(self) -> bool:
        """Start again with room, if repairs have used up the gap."""
        return self.least_slack <= self.allowed < self.found.slack and self._once(self._open)

    def _is_off_kinks(self) -> Any:
        return np.equal(*self.form.penalty.subgradients(self.theta))

    def _is_resting(self) -> Any:
        """Return which coordinates lie in a group at zero that takes up their rⱼ."""
        resting = np.zeros(len(self.theta), bool)
        for part in self.norms if self.move and self.move.reach <= 1 else ():
            if isinstance(part.shape, Length):
                own = (np.abs(self.theta) + np.isinf(self.charges))[part.source.columns]
                resting[part.source.columns] |= part.shape.together(own) == 0
        return resting

    def _repair(self) -> bool:
        """Take a Newton step on the dual towards the r at which the penalty has no slack."""
        found, penalty, theta, d = self.found, self.form.penalty, self.theta, self.form.n_features
        radius = self.move.radius if self.move and self.move.reach <= 1 else found.radius
        # Aim inside by more than rounding could undo, and by what a sliver of the gap can pay for.
        affordable = self.allowed / 20 / (np.abs(theta) @ np.sqrt(found.diagonal) or math.inf)
        margin = 4 * np.maximum(radius, found.radius) + affordable * np.sqrt(found.diagonal)
        aims = self.inside(self.aims(found.r), margin + gamma(64) * penalty.lasso)
        for part in self.norms if self.overshoot else ():
            # One share for all groups, since dependent columns allow no other.
            block = part.rows.whole()
            pulls = block.weight * self.recipe.at(theta, part.label, block).v
            aims[part.source.columns] += self._sliver() / 2 * pulls
        equal = self.equal & (found.diagonal >= TINY_NORM)
        loose = (self._is_off_kinks() | (aims != found.r)) & ~self._is_resting()
        wanted = np.where(self.equal, equal, loose)
        if np.count_nonzero(wanted) > (_LARGEST_REPAIR if penalty.is_strong else self.most):
            if not penalty.is_strong and np.count_nonzero(self.equal) <= LARGEST_ORDER:
                self.trouble = (
                    f"{np.count_nonzero(wanted):,} coefficients without an ℓ₂ penalty are neither "
                    f"zero nor at a bound, and a proof can take {LARGEST_ORDER:,} such."
                )
            wanted = equal
        if self.recipe.opened:
            self.repairs += 1
            columns = np.union1d(self.kept, np.flatnonzero(wanted & ~self.equal))
            return bool(len(columns)) and self._take(self.nudged(columns, aims - found.r))
        columns = np.flatnonzero(wanted)
        t = np.zeros(d + 1)
        if self.move and np.array_equal(wanted, equal):
            t = self.move.t
        elif self.frame and (gram := self.gram(columns)):
            try:
                factor = factor_damped(gram[0], penalty.ridge[columns])
            except np.linalg.LinAlgError:  # G overflowed.
                return False
            t[columns] = factor.solve((aims - found.r)[columns])
        elif not self.form.parts or (self.frame and self.frame.basis is not None):
            return False
        else:
            if self.frame:
                columns = np.union1d(columns, self.frame.columns)
            self.frame = self.framed(columns)
            return True
        self.repairs += 1
        self.recipe = self.recipe.then(Step(t))
        return bool(t.any() and np.isfinite(t).all())

    def _promote(self) -> bool:
        """Prove exactly each rⱼ that has no slack to absorb its rounding error."""
        costly = self.charges > self.allowed / 4 / len(self.theta)
        if not (costly & ~self.equal).any():
            return False
        # The move disturbs its neighbours, so all that cannot absorb that go with them.
        return self._equate(costly | (self._is_off_kinks() & (self.form.penalty.ridge == 0)))

    def _promote_heavy(self) -> bool:
        """Prove only the rⱼ whose columns are so large that their ℓ₁ terms are as good as none."""
        penalty = self.form.penalty
        is_slight = penalty.lasso * np.abs(self.theta) < self.allowed / 4 / len(self.theta)
        heavy = is_slight & (penalty.lasso > 0) & (penalty.lasso < self.found.radius)
        is_few = 2 * np.count_nonzero(heavy) < self.form.n_rows  # Or they would leave only u = 0.
        return bool(is_few) and self._equate(heavy & (penalty.ridge == 0))

    def _promote_all(self) -> bool:
        """Prove exactly the rⱼ of every coefficient that is on no kink and no bound."""
        costly = self.charges > self.allowed / 4 / len(self.theta)
        return self._equate(costly | (self._is_off_kinks() & (self.found.diagonal > 0)))

    def _equate(self, chosen: Any) -> bool:
        chosen = chosen & ~self._is_resting()
        # Under a ridge on many columns, another step of the method is far cheaper than this.
        is_dear = self.form.penalty.is_strong and len(self.theta) > _LARGEST_REPAIR
        most = _LARGEST_REPAIR / 4 if is_dear else self.most
        if not (chosen & ~self.equal).any() or np.sum(chosen & ~self.equal) + len(self.kept) > most:
            return False
        self.equal = self.equal | chosen
        return self._restart(self.recipe)

    def _sliver(self) -> float:
        """Return the share of the sharp penalties that costs half of the allowed excess."""
        sharp = float(self.form.penalty.lasso @ np.abs(self.theta))
        for part in self.norms:
            block = part.rows.whole()
            sharp += block.total(part.shape.value(block.z(self.theta)))
        return min(self.allowed / 2 / sharp, 1e-3) if 0 < sharp < math.inf else 0.0

    def _trim(self) -> bool:
        """Shrink the dual if that costs only a small share of the gap."""
        # Under smooth losses, only the sharp penalties lose by it in proportion.
        is_smooth = all(part.shape.width for part in self.form.parts if part not in self.norms)
        return self._shrink(1 - max(self._sliver() * is_smooth, 0.4 * self.tol))

    def _shrink(self, least: float = 0.0) -> bool:
        """With the dual r shrinks to the linear term, and so can be made to fit if that does."""
        linear = self.form.linear
        low, high = (end + linear for end in self.form.penalty.safe_slopes(self.theta))
        if self.move is None or low.max() > 0 or high.min() < 0:
            return False
        r = self.move.r - linear
        radius = 2 * self.move.radius + gamma(64) * (np.abs(r) + np.abs(linear))
        alone = ~self.equal  # The others have a norm to take up their rⱼ.
        for part in self.norms:
            alone[part.source.columns] = False
        excess = np.fmax((radius - r) / high, (-radius - r) / low)[alone]
        factor = 1 / np.fmax.reduce(excess, initial=max(self.overshoot, 1.0))
        if not least < factor < 1:
            return False
        self.recipe = self.recipe.then(Step(self.move.t)).then(Shrink(factor))
        return True

    def _make_room(self) -> bool:
        """Deal with a G that could not be inverted, or a move that is too long."""
        move, found = self.move, self.found
        if not (self.equal[:-1].any() or self.recipe.opened):
            is_one_sided = 0 in self.form.intercept_slopes()  # Only u = 0 then balances it.
            return (is_one_sided and self._once(self._split_idle)) or self._balance()
        if self.quick:
            return False
        is_unheld = self.frame and (found.diagonal[self.kept] < TINY_NORM).any()
        if move is None and is_unheld and self._once(self._shed):
            return True
        is_smooth = self.form.width and any(part.shape.width for part in self.form.parts)
        if move is None and is_smooth and self._once(self._split_sparsely):
            return True
        is_walled = any(part.shape.is_constraint for part in self.form.parts)
        if (is_walled or (move is None and self.is_round)) and self._once(self._split_idle):
            return True
        is_sparse = self.frame and self.frame.is_sparse
        if is_sparse and move and move.is_blurred and move.reach < _NEAR and self._refine():
            return True
        is_small = self.is_round and len(self.kept) <= DENSE_ORDER
        if move is None and is_small and self._once(self._split):
            self.factors = "dense"  # A nudge would run off along the dependence.
            return self._once(self._open) or True
        # Room is far cheaper than a dense factorisation, and all that a flat edge lacks.
        if (self.is_round or is_sparse) and self._once(self._open):
            return True
        if move is None and self._once(self._split_sparsely):
            return True
        if is_walled and self.frame and len(self.kept) > DENSE_ORDER and self._once(self._open):
            return True
        if move is None and (self._once(self._split) or self._once(self._orthogonalise)):
            return True
        blurred = move is not None and move.is_blurred
        if move and move.nudge and not blurred and self._take(move.nudge):
            return True
        if move and not (move.nudge or blurred) and self.repairs < _REPAIRS + 1:
            self.repairs += 1
            self.recipe = self.recipe.then(Step(move.t))
            return True
        if found.slack > self.allowed + found.rise + found.fall:
            return self._retreat()
        if blurred and self._refine():
            return True
        if not self._is_factorable():
            return False
        self.trouble = (
            "No feasible dual was found. Coefficients without a penalty have columns that are "
            "nearly dependent, or rows that they separate."
        )
        return any(map(self._once, (self._snap, self._open, self._blend)))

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

    def _restart(self, recipe: Recipe) -> bool:
        self.recipe, self.repairs = recipe, 0
        return self._shed() if self.split else self._reframe()

    def _reframe(self, split: Dependence | None = None) -> bool:
        """Start afresh on ``equal``, on which the factorisations have their turn again."""
        self.reframe(split)
        self.tried -= {self._split, self._split_sparsely, self._orthogonalise}
        return True

    def _snap(self) -> bool:
        """Set tiny duals to zero. A column with entries on no other rows then needs no proof.

        The steps so far have cut the duals of separated rows down to that size. Without a linear
        term, shrinking the others gives them room and keeps them balanced.
        """
        factor = 1.0 if self.form.linear.any() else 1 - min(self.tol / 10, 1e-6)
        return self._restart(self.recipe.then(Shrink(factor, _NEGLIGIBLE, self.unit)))

    def _blend(self) -> bool:
        """Give every row a fixed room, for some bound where the tolerance pays for too little."""
        return self._restart(replace(self.recipe, moves=(Inward(_BLEND, self.unit),), opened=None))

    def _open(self) -> bool:
        """Give every row what room a share of the tolerance pays for, as a vertex needs."""
        # A nudge needs the duals at hand, and a solver's own G has all of each room.
        if not (self.form.in_memory and self.form.parts) or self.iterate.gram is not None:
            return self._once(self._blend)
        recipe = replace(self.recipe, moves=(), opened=None)
        probe = partial(_slacks, self.theta, recipe.then(Inward(_PROBE, self.unit)))
        own, walled = _PROBE * np.fmin(self.allowed / 5 / add_all(self.form.each(probe)), 1.0)
        own = min(own, self.tol / 3)  # All duals shrink by it, which may cost that share of J.
        move = Inward(own, self.unit, walled / own)
        self.precise, self.nudges, self.repairs = True, 0, 0
        widest = 1.0 if self.frame and self.frame.is_sparse else _UNEVEN
        self.recipe = replace(recipe, moves=(move,), opened=move, widest=widest)
        return self._shed()

    def _take(self, nudge: Nudge | None) -> bool:
        """Go on from the end of a nudge."""
        is_spoilt = self.found.slack > _SPOILT * (self.least_slack + self.allowed)
        if nudge is None or is_spoilt or self.nudges == _NUDGES:
            return False
        self.recipe = replace(self.recipe, hints=nudge.hints, moves=())
        self.nudges += 1
        return self._shed()

    def _shed(self) -> bool:
        """Leave out the columns that no row with a dual has."""
        columns = np.flatnonzero(self.equal)
        factors = self.factors if len(columns) <= DENSE_ORDER else None
        return self._reframe(dependence(self.form, self.theta, self.recipe, columns, factors))

    def _is_factorable(self) -> bool:
        m, n = int(np.count_nonzero(self.equal)), sum(p.rows.n_rows for p in self.form.parts)
        flops = _PIVOTING * min(m, n) ** 2 * max(m, n)
        can_wait = self.iterate.is_exact or (self.equal & ~self.form.penalty.free).any()
        if flops > _DEAR_VERTEX and can_wait and self.form.is_structured:
            return False
        if not self.form.meter.affords(flops):
            raise OutOfTimeError
        if m <= LARGEST_ORDER or (n <= LARGEST_ORDER and max(n, m - n) * m <= _LARGEST_COPY):
            return True
        self.trouble = (
            f"{m:,} coefficients have neither an ℓ₁ nor an ℓ₂ penalty of their own, and a proof "
            f"can take {LARGEST_ORDER:,} such."
        )
        return False

    def _split(self, factors: Factors = "dense") -> bool:
        """Leave out the columns that depend on the others."""
        if factors == "dense" and not self._is_factorable():
            return False
        columns = np.flatnonzero(self.equal)
        self.split = dependence(self.form, self.theta, self.recipe, columns, factors)
        if len(kept := self.split.kept) == len(columns):
            return False
        if not (self.frame and np.isin(kept, self.frame.columns).all()):
            self.frame = self.framed(kept) if len(kept) else None
        return True

    def _split_idle(self) -> bool:
        """The same for those whose rows have next to no dual. Room would only give them one."""
        recipe = self.recipe.then(Shrink(1.0, _NEGLIGIBLE, self.unit))
        held = dependence(self.form, self.theta, recipe, self.kept, None).kept
        if len(held) == len(self.kept):
            return False
        self.recipe = recipe
        return self._shed()

    def _split_sparsely(self) -> bool:
        """The same for a sparse G."""
        form, m = self.form, int(np.count_nonzero(self.equal))
        # On thin rows this is far cheaper than a QR, even if the factors fill in.
        is_thin = form.in_memory and not form.is_blockwise and m <= LARGEST_ORDER
        is_thin = is_thin and all(part.rows.is_mostly_zero for part in form.data)
        is_thin = is_thin and 8 * form.n_entries < m * sum(part.rows.n_rows for part in form.parts)
        if m <= DENSE_ORDER or not (is_thin or form.is_structured):
            return False
        with suppress(np.linalg.LinAlgError):
            return self._split("sparse")
        return False

    def _orthogonalise(self) -> bool:
        """Take W from a QR decomposition, which never squares the data."""
        kept = self.kept
        if not (self._is_factorable() and len(kept) and self.form.parts):
            return False
        visit = partial(_room_triangle, self.theta, self.recipe, kept)
        pivots = Pivoted.of(add_all(self.form.each(visit, gram=True))[0].rows, 1e-17)
        if len(pivots.dropped):
            return False
        self.frame = Frame(kept, pivots.inverse)
        return True


def _is_round(part: Part) -> bool:
    """Whether a part's rows are stored, and its duals lie on a sphere, where they have no room."""
    return part.source.columns is None and isinstance(part.shape, Length | Cone)


def _slacks(theta: Array, recipe: Recipe, part: Label, block: Block) -> Array:
    """Return the slack of the terms, and that of the constraints."""
    return block.total(recipe.at(theta, part, block).slack) * np.eye(2)[+part.shape.is_constraint]


def _room_triangle(
    theta: Array, recipe: Recipe, columns: Indices, part: Label, block: Block
) -> Any:
    room = recipe.narrowed(part.shape, recipe.at(theta, part, block).room)
    weight = np.broadcast_to(block.weight * room, len(block))
    return triangle(columns, replace(block, weight=weight).take(weight.nonzero()[0]))
