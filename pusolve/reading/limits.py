"""Solve a model with smooth limits g(x) ≤ t(x), which no ``Problem`` holds, by their tangents ℓ.

A step minimises f + μ·(g − ℓ) subject to ℓ ≤ t, and the multipliers of that are the next μ. This is
Robinson's linearly constrained Lagrangian, with the line search of Han and Powell.

The proof is the lower bound of f + μ·(g − t) subject to ℓ ≤ t, which holds for any μ ≥ 0 and any
tangents. It is tight if μ is a little below the true multipliers: the tangents then carry the rest,
and so μ need not be exact, as it would in a plain Lagrangian.
"""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from pusolve.certificate.measure import FEASIBILITY, row_size
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.public import Problem
from pusolve.reading.affine import ROUNDING, Affine, Values, at_largest, largest_entry, ratio
from pusolve.reading.functions import ABSENT, Exp, Power
from pusolve.reading.model import Condition, Model, Summand, UnreadableError, Use
from pusolve.reading.shifts import pin_shifts
from pusolve.reading.slacks import cancel_slope, remove_slacks
from pusolve.reading.translation import Translation
from pusolve.solvers.solution import UNPROVEN, Solution, Status

# Solves a problem from a start or from none, to a share of the tolerance or as the final answer.
Solve = Callable[[Problem, Solution | tuple[Array, float] | None, float | None], Solution]

_PROVEN = "optimal", "unattained"
_MOST_STEPS, _MOST_PROOFS, _MOST_RAYS, _HALVINGS = 60, 6, 10, 30
_ENDS = np.array([-np.inf, np.inf])
_TRUSTED, _HELD = 4.0, 3.9  # Times the largest entry so far: a step's reach, and all but that.
_CARRIED = 0.9  # The share of the multipliers that a proof puts on the limits themselves.
_LEAP = 10.0  # By which a multiplier may fall in a step. One that rises more is suspect.
_FURTHEST = 1e60  # From their first guess. Further on, no problem could hold the multipliers.
_FAR = 1e9  # So many times a ray, which moves the scores by about 1, reach any limit in its way.
_SUNK = 1e6  # A step this many J₀ below zero is taken to have a ray, proven or not.
_DUST = 1e-30  # Nearer zero, a power's slope may be too small for a problem to hold.
_FADED = FEASIBILITY / 10  # Terms that add up to less than this share of a limit have no tangent.
_ROUNDED = 1e-11  # A gap of this share of its terms is as small as their rounding allows.
_EXACT = 16 * EPS  # What is taken for zero: in terms that fade, or in what is squared.
_SPARE = 1e-3  # The room that shows a flat stretch, as a share of a limit's usual size.
_LEAST_SCALE = 1e-4  # An objective below this share of a proof's terms may be zero at the optimum.


def _rounding(found: Solution) -> float:
    """Return an excess that has passed only as rounding, or zero."""
    return found.excess if found.status in _PROVEN and found.excess > found.tol * found.scale else 0


class _Limit:
    """The rows g − t of a curved condition."""

    def __init__(self, model: Model, condition: Condition) -> None:
        summand, self.condition = condition.summand, condition
        assert summand is not None
        assert summand.function is not None
        lines, self.function, weight = summand.lines, summand.function, summand.weight
        if lines[1:] and (one_sided := self.function.one_sided()):
            nonzero = [x for x in lines if x.rows.pruned().blocks or x.rows.offset.any()]
            if len(nonzero) == 1:
                lines, self.function = nonzero, one_sided
        self.line = model.above(lines) if lines[1:] else lines[0]
        self.rows = self.line.rows
        self.rest, width = condition.rows, self.function.width
        if width and len(weight) == len(self.rest) == 1 and weight[0] > 0:
            # As exp(−t) + Σ exp(z − t) ≤ 1 it has the same multiplier, and couples no rows.
            rows = Affine.stack([self.rows, Affine.constant(np.zeros(1))])
            self.rows = rows + self.rest.times(1 / weight).take(np.zeros(len(rows), np.intp))
            self.function, self.rest = Exp(), Affine.constant(-weight)
            weight = weight.repeat(len(rows))
        self.summand = replace(
            summand, weight=weight, lines=[Use(self.rows)], function=self.function
        )

    def by_row(self, terms: Array) -> Array:
        return terms.reshape(len(self.rest), -1).sum(axis=1)

    @property
    def usual(self) -> Array:
        """A guess at each row's size. An exponential's offsets can make that anything."""
        weights, ends = self.by_row(self.summand.weight), np.abs(self.rest.offset)
        is_stated = isinstance(self.function, Exp) and not self.rest.blocks
        return np.where(is_stated & (ends > 0), ends, weights)

    def excess(self, values: Values) -> Array:
        """Return g − t."""
        return self.by_row(self.summand.terms(values)) + self.rest.at(values)

    def _size(self, values: Values) -> Array:
        """Return the terms' sizes. As in any constraint, an entry counts as the largest."""
        terms = self.by_row(self.summand.terms(values))
        return row_size(self.rest.reach(values), terms + self.rest.reach(at_largest(values)), terms)

    def holds(self, values: Values, share: float = FEASIBILITY) -> bool:
        """Whether g ≤ t to a share of their terms' sizes."""
        size = self._size(values)
        noise = self.by_row(self.summand.noise(values)) + EPS * size.max()
        return bool(np.all(self.excess(values) <= share * size + noise))

    def has_room(self, values: Values) -> bool:
        """Whether every g is below its t by a share of its usual size."""
        return bool(np.all(self.excess(values) < -_LEAST_SCALE * self.usual))

    def add_to(
        self, model: Model, mu: Array, at: Values | None, proves: bool, cost: float, room: float
    ) -> None:
        """Add ℓ ≤ t and μ·(g − ℓ), or for a proof μ·(g − t).

        A limit inside the objective keeps ``room`` times its usual size to spare.
        Without values, ℓ is level if g has a least value. A step then sends off at once the rows
        that can run off. Those get no tangent again, since it would hold them to a crawl.
        Inside the objective, they are measured against its ``cost`` for each row.
        """
        rows, weight, rest = self.rows, self.summand.weight, self.rest
        is_level = self.function.fades and not self.function.width
        z = np.full(len(rows), ABSENT * is_level) if at is None else rows.at(at)
        z = z * (np.abs(z) > _DUST)
        each, count = weight.repeat(len(z) // len(weight)), len(z) // len(mu)
        if at and self.function.fades:
            size = np.maximum(self._size(at), self.condition.is_inner * ratio(cost + 0 * mu, mu))
            z[each * self.function.slope(z) < _FADED * size.repeat(count) / count] = ABSENT
        slope = each * self.function.slope(z)
        tangent = rows.with_offset(rows.offset - z).times(slope).summed(len(mu))
        tangent += Affine.constant(self.by_row(weight * self.function.value(z)) * (1 - ROUNDING))
        # A steep tangent would dwarf the data's rows in a proof, and a flat one hide t's units.
        far = max((np.abs(at[key]).max() for key in rows.blocks), default=0.0) if at else 0.0
        least = np.minimum(self._size(at) / far, 0.5) if at and far else 0.5
        lengths = tangent.lengths()
        unit = np.ldexp(1.0, -np.frexp(np.where(lengths, np.maximum(lengths, least), 0.5))[1])
        spare = Affine.constant(room * self.usual * self.condition.is_inner)
        model.conditions.append(cut := Condition((rest + tangent + spare).times(unit)))
        weights = weight * mu.repeat(len(weight) // len(mu))
        model.summands += [
            replace(self.summand, weight=weights, lines=[Use(rows)]),
            Summand(mu, [Use(rest if proves else -tangent)], None, self.summand.source),
        ]

        def undo(values: Values) -> None:
            self.condition.dual = dual = unit * cut.dual
            self.line.dual = (slope * dual.repeat(count))[: len(self.line.rows)]

        model.undo_duals.append(undo)

    def restrict(self, model: Model, at: Values) -> None:
        """Add a stricter limit with the same rays: from a point on, g has its steepest slopes."""
        rows, weight, width = self.rows, self.summand.weight, self.function.width
        move, lines = rows.with_offset(rows.offset - rows.at(at)), []
        if width:
            lines = [move.take(np.arange(k, len(move), width)) for k in range(width)]
        for side, slope in () if width else zip((-1, 1), self.function.slope(_ENDS), strict=True):
            if np.isinf(slope):
                model.conditions.append(Condition(move.times(side)))
            elif slope:
                lines.append(move.times(slope))
        lines.append(Affine.constant(np.zeros(len(weight))))
        rise = model.above([*map(Use, lines)]).rows.times(weight).summed(len(self.rest))
        level = self.by_row(self.summand.terms(at)) - np.maximum(self.excess(at), 0)
        level -= ROUNDING * (np.abs(level) + self.rest.reach(at))  # The point itself must pass.
        model.conditions.append(Condition(self.rest + rise + Affine.constant(level)))


class Limits:
    """A model with smooth limits. The multipliers of all their rows are one vector."""

    def __init__(self, model: Model) -> None:
        if model.fork is not None:
            raise UnreadableError(model.fork, "the larger of two sums takes no smooth limit")
        limits = [each for each in model.conditions if each.is_limit]
        self.model, self._limits = model, [_Limit(model, each) for each in limits]
        self.source = self._limits[0].summand.source
        self._ends = np.cumsum([len(each.rows) for each in limits])
        stated = [min(each.rows.blocks, default=0) >= 0 for each in limits]  # No unknown of ours.
        self._stated = np.repeat(stated, lengths := np.diff(self._ends, prepend=0))
        # At first the limits together weigh as much as the objective's heaviest sum.
        heaviest = max((np.abs(each.weight).sum() for each in model.summands), default=0) or 1.0
        weights = np.concatenate([each.usual for each in self._limits])
        self._mu = ratio(np.full(len(weights), heaviest / len(weights)), weights)
        self._own_mu = self._mu * np.repeat([each.is_inner for each in limits], lengths)
        inner = (each.summand for each in self._limits if each.condition.is_inner)
        self._curved = [(s.function, s) for s in (*model.summands, *inner) if s.function]
        self._lower, self._n_proofs, self._n_rays = -math.inf, 0, 0
        self._answers: dict[tuple[object, ...], Solution] = {}
        self._first = self._posed(self._mu, None)  # This refuses what cannot be read.
        self.may_be_flat = self._first.may_be_flat

    @cached_property
    def _baseline(self) -> float:
        """J₀ of the objective, or of the atoms inside it if that is less.

        The constraints have other units, and so has an unknown that stands for an atom.
        """
        both = (self._posed(self._own_mu, None, costs=costs).problem for costs in (True, False))
        whole, inner = (each.lowered().baseline for each in both)
        return min(whole, inner or whole, self.model.unit)

    def _posed(
        self,
        mu: Array,
        at: Values | None,
        *,
        proves: bool = False,
        costs: bool = True,
        room: float = 0.0,
    ) -> Translation:
        model = self.model
        if not costs:
            pin_shifts(model := replace(model, summands=[], conditions=[*model.conditions]))
        model, cost = model.without_limits(), self._size(at) / len(mu) if at else 0.0
        for limit, own in zip(self._limits, np.split(mu, self._ends), strict=False):
            limit.add_to(model, own, at, proves, cost, room)
        # A step that has run off once may only go so far. Raising μ instead would make it crawl.
        if self._n_rays and at and not proves:
            far = _TRUSTED * largest_entry(at) or np.inf
            for key, side in product(at, (-1.0, 1.0)) if far < np.inf else ():
                rows = Affine.variable(key, len(at[key])).times(side)
                model.conditions.append(Condition(rows.with_offset(rows.offset - far)))
        if at and proves and costs:
            for key in sorted({key for each in self._limits for key in each.rest.blocks}):
                cancel_slope(model, key, at)
        remove_slacks(model)
        return Translation(model)

    def _resumed(
        self, solve: Solve, posed: Translation, at: Values | None, share: float
    ) -> Solution:
        """Solve from the last answer in the same unknowns, whose face soon stops changing."""
        shape = posed.layout.n_features, posed.layout.intercept
        start = self._answers.get(shape) or (posed.layout.pack(at) if at else None)
        if (found := solve(posed.problem, start, share)).status == "optimal":
            self._answers[shape] = found
            if isinstance(start, Solution) and np.array_equal(found.coef, start.coef):
                del self._answers[shape]  # It would be good enough for ever, and get no better.
        return found

    def _excess(self, values: Values) -> Array:
        return np.concatenate([each.excess(values) for each in self._limits])

    def _nu(self) -> Array:
        return np.concatenate([np.maximum(each.condition.dual, 0) for each in self._limits])

    def _terms(self, values: Values) -> Array:
        return np.concatenate([[], *(each.terms(values) for each in self.model.summands)])

    def _search(self, old: Values, new: Values, prices: Array) -> Values:
        """Halve a step while that lowers the objective plus a price on the violations."""
        least = math.inf
        for _ in range(_HALVINGS):
            merit = self._terms(new).sum() + prices @ np.maximum(self._excess(new), 0)
            if merit >= least - FEASIBILITY * abs(least):
                break
            least, best = merit if merit < math.inf else math.inf, new
            new = {key: (old[key] + new[key]) / 2 for key in old}
        return best

    def _contradiction(self, solve: Solve, mu: Array, at: Values | None) -> Solution | None:
        """Return the proof that there is no feasible point, if μ·(g − t) is always positive."""
        # Without the objective, nothing holds down an unknown that stands for an atom.
        mu = mu * self._stated if self._stated.any() else mu
        mu = mu / (mu.sum() or 1.0)
        found = solve(self._posed(mu, at, proves=True, costs=False).problem, None, 1.0)
        self._n_proofs += found.status in UNPROVEN
        if found.status != "infeasible" and not found.lower_bound > FEASIBILITY * found.scale:
            return None
        ends = dict.fromkeys(("objective", "lower_bound", "violation"), math.inf)
        return replace(found, status="infeasible", coef=math.nan * found.coef, **ends)  # type: ignore[arg-type]

    def _ray(self, solve: Solve) -> Solution | None:
        """Return the proof that the model is unbounded, from its shortest point, or infeasible."""
        shortest, sizes = copy(self), self.model.sizes
        squares = ([Use(Affine.variable(key, size))] for key, size in sizes.items())
        costs = [Summand(np.ones(len(s[0].rows)), s, Power(2.0), self.source) for s in squares]
        shortest.model = replace(self.model, summands=costs, typed=lambda values: math.inf)
        shortest._n_rays, shortest._n_proofs = 0, 0
        shortest._first, shortest._answers = shortest._posed(self._mu, None), {}
        found, at = shortest.minimise(solve)
        if at and all(each.holds(at) for each in self._limits):
            model = self.model.without_limits()
            for each in self._limits:
                each.restrict(model, at)
            remove_slacks(model)
            found = solve(Translation(model).problem, None, 1.0)
        return found if found.status == ("unbounded" if at else "infeasible") else None

    def _relaxed(self, solve: Solve) -> tuple[Solution, Values] | None:
        """Return the answer without the limits, if it meets them."""
        remove_slacks(model := self.model.without_limits())
        found = solve((posed := Translation(model)).problem, None, None)
        values = posed.values(found) if found.status in _PROVEN else None
        if not (values and all(each.holds(values, 0.0) for each in self._limits)):
            return None
        for use in (use for each in self._limits for use in (each.condition, each.line)):
            use.dual = np.zeros(len(use.rows))
        posed.set_duals(found, values)
        if found.ray is not None:  # A limit may bind further out, where nothing is left to gain.
            coef, intercept = (_FAR * each for each in found.ray)
            far = replace(found, coef=found.coef + coef, intercept=found.intercept + intercept)
            if not all(each.holds(posed.values(far)) for each in self._limits):
                found = replace(found, status="optimal", ray=None)
        return found, values

    def _miss(self, values: Values) -> float:
        """Return what broken limits add to the objective: infinity, unless they are inside it."""
        broken = [each.condition for each in self._limits if not each.holds(values)]
        if not all(each.is_inner for each in broken):
            return math.inf
        return abs(self.model.typed(values) - math.fsum(self._terms(values))) if broken else 0.0

    def _size(self, values: Values) -> float:
        """Return the size of the terms that the variables can change."""
        return sum(np.abs(each.terms(values)).sum() for each in self.model.moved)

    def _judged(
        self,
        step: Solution,
        values: Values,
        nu: Array,
        miss: float,
        solve: Solve,
        *,
        is_zero: bool = False,
    ) -> Solution:
        """Restate a step's solution for the model, with a proof if the step was short.

        If the optimum ``is_zero``, as far as steps can tell, J₀ is its scale.
        """
        terms, broken = self._terms(values), np.maximum(self._excess(values), 0)
        objective, noise = math.fsum(terms), sum(s.noise(values).sum() for s in self.model.summands)
        most = _LEAP**2 * max(abs(objective), self.model.unit)  # Far from zero, terms cancel.
        scale = min(float(np.abs(terms).sum()), step.scale, most)
        loose = math.sqrt(step.tol) * max(step.scale, abs(objective)) + _rounding(step)
        allowed, gain = min(2 * noise, loose), float(nu @ broken)
        is_nonneg = self.model.is_nonneg
        # A step needs no full proof of its own, only feasibility and duals that are near right.
        # Its objective is above f by μ·(g − ℓ), which shows how far it went.
        short = step.tol / 10 * step.scale + _rounding(step)
        holds = max(gain, miss, step.objective - objective - noise) <= short
        holds = holds and step.excess <= loose and miss <= step.tol * scale
        # Without room μ grows without end, and only its rounding may excuse a violation.
        excused = min(gain, _EXACT * step.scale)
        holds = holds and gain <= step.tol * scale + excused + _rounding(step)
        # What the violations gain counts against the answer, as if it had been paid for.
        upper = objective + noise + gain + (miss if miss < math.inf else 0.0)
        may_vanish = is_nonneg and (step.excess < math.inf or not step.violation)
        fades = self._curved and all(function.fades for function, _ in self._curved)
        dust = _EXACT if fades else _EXACT**2
        if is_zero or (may_vanish and objective + miss - allowed <= dust * self._baseline):
            holds, scale = True, self._baseline
            if is_nonneg:  # That floor needs no dual.
                self._lower = 0.0
                for _, _, condition, _ in self.model.origins:
                    condition.dual = np.zeros(len(condition.rows))
        carried = _CARRIED * nu * (nu * _LEAP**2 > self._mu)  # The others are falling to zero.
        if holds and upper - self._lower > step.tol * scale + allowed:
            share = max(scale / step.scale, _LEAST_SCALE) / 2 if scale < step.scale else 0.5
            posed = self._posed(carried, None if is_zero else values, proves=True)
            proof = self._resumed(solve, posed, None, share)
            rises = step.tol * scale < proof.lower_bound - self._lower < math.inf
            self._n_proofs += (bool(carried.any()) and not rises) or proof.status not in _PROVEN
            self._n_proofs += 2 * (proof.status in UNPROVEN and proof.excess == math.inf)
            if self._lower < proof.lower_bound < math.inf:
                self._lower = proof.lower_bound
            if proof.status in _PROVEN:  # Under a tight limit, μ·g and its rounding can dwarf f.
                scale = max(scale, _LEAST_SCALE * min(proof.scale, step.scale, self._baseline))
                most = min(_ROUNDED * proof.scale, math.sqrt(step.tol) * scale)
                allowed += excused + min(proof.gap, max(most, 2 * _rounding(proof)))
        gap = float(upper - (lower := min(self._lower, objective)))
        # Rows that run off in an idle limit lead to no better point.
        idle = [each.summand for each in self._limits if each.has_room(values)]
        curved = ((f, s) for f, s in self._curved if f.fades and s not in idle)
        slopes = (f.slope(s.largest(values)).min() for f, s in curved)
        runs_off = step.status == "unattained" and (
            carried.any() or min(slopes, default=1) < _FADED
        )
        status: Status = "unattained" if runs_off else "optimal"
        return replace(
            step,
            status=status if holds and gap <= step.tol * scale + allowed else "inaccurate",
            objective=objective,
            lower_bound=lower,
            gap=gap,
            excess=gap,
            scale=scale,
            violation=max(step.violation, float(broken.max())),
        )

    def _attained(self, solve: Solve, at: Values) -> tuple[Solution, Values] | None:
        """Return a minimiser, if rows run off only inside atoms that are flat further on."""
        step = solve((posed := self._posed(self._mu, at, room=_SPARE)).problem, None, 1.0)
        if step.status not in _PROVEN:
            return None
        posed.set_duals(step, values := posed.values(step))
        found = self._judged(step, values, self._nu(), self._miss(values), solve)
        return (found, values) if found.status == "optimal" else None

    def minimise(self, solve: Solve) -> tuple[Solution, Values | None]:
        """Return the answer with its proof, and its values. The model's duals are set."""
        at: Values | None = None
        low = math.inf  # The least multiplier since a contradiction was last looked for.
        least, zero_step = math.inf, None  # The step whose terms are the smallest.
        answer, prices, was_met, fall = None, 0 * self._mu, False, 1.0
        ends, ray = (self._mu / _FURTHEST, self._mu * _FURTHEST), cache(lambda: self._ray(solve))
        # A limit that leaves room round zero may well be idle. Others show it after a step.
        zero = {key: np.zeros(size) for key, size in self.model.sizes.items()}
        is_tilted = any(s.is_linear and s.lines[0].rows.blocks for s in self.model.summands)
        was_relaxed = not is_tilted and self._excess(zero).max() < 0 and self._stated.all()
        if was_relaxed and (relaxed := self._relaxed(solve)):
            return relaxed
        for count in range(_MOST_STEPS):
            posed = self._posed(self._mu, at) if count else self._first
            step = self._resumed(solve, posed, at, 1.0)
            if step.status == "infeasible" and self._n_rays and at:  # Only within its reach.
                self._n_rays = 0
                continue
            if step.status == "infeasible":
                return step, None
            has_run_off = step.excess == math.inf and step.objective < -_SUNK * self._baseline
            if step.status == "unbounded" or has_run_off:
                self._mu, self._n_rays = self._mu * _LEAP**2, self._n_rays + 1
                # The first guess at μ may only have been too small, and a ray is dear to look for.
                if count and (found := ray()):
                    return found, None
                if self._n_rays < _MOST_RAYS:
                    continue
            if step.status in ("failed", "unbounded"):
                break
            posed.set_duals(step, values := posed.values(step))
            is_held = self._n_rays and at and largest_entry(values) > _HELD * largest_entry(at)
            if is_held and (found := ray()):
                return found, None
            nu, miss = self._nu(), self._miss(values)
            answer = self._judged(step, values, nu, miss, solve), values
            if answer[0].status == "unattained" and self._own_mu.any():
                if attained := self._attained(solve, values):
                    return attained
                posed.set_duals(step, values)
            if (size := self._size(values) + miss) < least and step.excess < math.inf:
                least, zero_step = size, (posed, step, values, nu, miss)
            self._n_proofs += 2 * (step.excess > math.sqrt(step.tol) * step.scale + _rounding(step))
            stops = step.claimed == "time_limit" or self._n_proofs >= _MOST_PROOFS
            is_blind = step.status in UNPROVEN and least <= EPS * self._baseline
            if answer[0].status in _PROVEN or stops or is_blind:
                break
            rises = nu.sum() > (_LEAP if at else _LEAP**3) * (low := min(low, self._mu.sum()))
            low = math.inf if rises else low
            was_met = was_met or all(each.holds(values) for each in self._limits)
            # A tangent near the least value of g is flat, and sends a step too far for any duals.
            suspect = (self._mu, None) if step.status in UNPROVEN else (nu, at) if rises else None
            suspect = None if was_met or self._own_mu.all() else suspect
            if suspect and (found := self._contradiction(solve, *suspect)):
                return found, None
            if step.excess == math.inf and not self.model.ease:
                break  # A flat ray is the likely cause, and another reading the cure.
            # The first guess knows nothing of the units, so a fall that goes on gathers speed.
            falls = bool(np.all(nu * _LEAP**2 < self._mu))
            if falls and was_met and not was_relaxed:
                was_relaxed = True
                if relaxed := self._relaxed(solve):
                    return relaxed
            fall = min(fall * _LEAP, _LEAP**3) if falls else _LEAP
            prices = np.maximum(nu, np.minimum((prices + nu) / 2, _LEAP**2 * self._mu))
            # A level tangent has no multiplier but the objective's own slope, which sets units.
            stays, inner = (self._excess(values) > 0) & (not at), self._own_mu > 0
            if not at and (share := nu @ inner / (self._mu @ inner)) > math.sqrt(_FADED):
                self._mu = self._mu * np.where(inner, share, 1.0)
            self._mu = np.maximum(nu, self._mu / np.where(stays, 1.0, fall)).clip(*ends)
            own = {key: values[key] for key in self.model.sizes}  # Each step adds other unknowns.
            at = self._search(at, own, 2 * prices) if at else own
        if zero_step and answer and answer[0].status in UNPROVEN and least <= EPS * self._baseline:
            posed, step, values, nu, miss = zero_step
            posed.set_duals(step, values)
            answer = self._judged(step, values, nu, miss, solve, is_zero=True), values
        if self._n_rays and not (answer and answer[0].status in _PROVEN) and (found := ray()):
            return found, None
        return answer or (replace(step, status="failed", excess=math.inf), None)
