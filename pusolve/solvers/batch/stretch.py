"""Neighbouring members of a family, which take Newton steps together under one Hessian."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from typing import Any

import numpy as np

from pusolve.form import Family
from pusolve.losses import Array, clamp
from pusolve.rows import Flags
from pusolve.solvers.batch.decoupling import Decoupled, decoupled, inflation
from pusolve.solvers.batch.group_steps import Splitting
from pusolve.solvers.batch.models import Local
from pusolve.solvers.batch.steps import Sharp, Spectral, Stepper, Tableau

_MOST_ROUNDS, _MOST_HESSIANS = 40, 8
# Of the Hessian's diagonal. It keeps a model bounded where columns depend, as classes always do.
_DAMPINGS = 1e-10, 1e-5
_FLATTEST = 1e-12  # The least curvature of a coordinate, as a share of a usual one.
_SHARE = 0.3  # Of the allowed excess, what aiming inside the dual's domain may cost.
_FLOOR = 4.0  # The least margin inside it, in a proof's bounds on the rounding.
_MISS, _FREE_MISS = 0.5, 0.1  # Of the margin, what a slope may miss by; less without a penalty.
_SECOND_ORDER = 100.0  # Under a ridge alone a miss costs only its square, and may be larger.
_IGNORED = 1e-5  # Of the largest miss. A smaller push may be the rounding of a damped inverse.
_SLOW = 0.6  # A round that leaves this share of a step's length asks for a new Hessian.
_OLDEST = 16  # So do this many rounds, or a pace just short of that would use them all up.
_ROUGH = 4e-5  # A step that moves the scores by this share of the loss's bend is not rounding.
_ROUGH_ROUNDS = 4
_FASTEST = 0.02  # The least share of a miss that a step is trusted to leave, if H changes.
_OVERSHOT, _SHORTEST = 0.55, 0.2  # A step is cut to its best share if that is less, but not below.
_FAR = 1e3  # With a smaller miss, a step gains too little to be judged by that.


class Stretch:
    """Members with these λ and θ. Those in ``pending`` are still to converge.

    ``local`` gives the Hessian at a θ. ``blur`` is the linear terms' part of its rounding.
    ``mark`` is the λ and the size of the Hessian, and ``before`` is the last stretch's.
    """

    def __init__(
        self,
        family: Family,
        lams: Array,
        thetas: Array,
        tol: float,
        local: Callable[[Array], Local],
        blur: float,
        loops: Any,
        stepper: Stepper | None = None,
        before: tuple[float, float] | None = None,
    ) -> None:
        self._lams, self._before = lams, before
        self.family, self.thetas, self.weights = family, thetas, family.weights(lams)
        self.tol, self._local, self._blur, self.stepper = tol, local, blur, stepper
        self.pending, self.failed = np.arange(len(lams)), np.zeros(len(lams), bool)
        self.rounds, self.hessians, self._loops = 0, 0, loops
        self._boosts, self.mark = np.ones((len(lams), 1)), before
        self._left = np.full((2, *thetas.shape), np.nan)  # Where each last was, and its r there.
        self._refresh()

    def moved(self, family: Family, local: Callable[[Array], Local]) -> "Stretch":
        """Return these members for a family on similar rows, starting from their θ and Hessian."""
        other, old, new = copy(self), self.family.form.coordinates, family.form.coordinates
        other.thetas = np.array([new.pack(*old.unpack(theta)) for theta in self.thetas])
        other.family, other._local, other.stepper = family, local, deepcopy(self.stepper)
        other.pending, other.failed = np.arange(len(self._lams)), self.failed.copy()
        other.rounds, other.hessians, other._last, other._is_stale = 0, 1, None, False
        other._left = self._left.copy()
        return other

    def _refresh(self) -> None:
        family, form, middle = self.family, self.family.form, self.pending[len(self.pending) // 2]
        theta, pattern, ridge = self.thetas[middle], family.pattern, self.weights.ridge[middle]
        self.at = at = self._local(theta)
        self.hessians, self._is_stale = self.hessians + 1, False
        least = family.penalties(self.weights.take([-1]), self.thetas[[self.pending[0]]])
        self._size = at.size and min(at.size + float(least[0]), form.baseline or np.inf)
        self._last: tuple[Array, ...] | None = None
        self._inflation = inflation(at.hessian, np.flatnonzero(pattern.free))
        if self.stepper and self.hessians == 1:
            return
        diagonal = at.hessian.diagonal()
        self.mark = lam, curvature = self._lams[middle], np.mean(diagonal / form.spread**2)
        self._rough = _ROUGH * min(form.width, 4.0 * form.scale) * np.sqrt(curvature)
        if self._before and not family.is_square:
            # As a fit gets closer its Hessian fades, about as a power of λ.
            power = np.log(curvature / self._before[1]) / np.log(lam / self._before[0])
            self._boosts = (lam / self._lams[:, None]) ** (min(power, 1.0) if power > 0 else 0.0)
        ridge = ridge + np.where(diagonal + ridge > 0, 0.0, _FLATTEST * form.usual_curvature)
        if pattern.is_quadratic and np.ptp(self.weights.ridge, axis=0).any():
            self.stepper = Spectral(at.hessian, ridge, family.unit.ridge)
            return
        hessian, lean = decoupled(at.hessian, np.flatnonzero(pattern.free))
        # Slow rounds may be creeping along a dependence, which less damping lets them follow.
        damping = max(_DAMPINGS[form.is_blockwise] / 100 ** (self.hessians - 1), _DAMPINGS[0])
        diagonal = hessian.diagonal() if lean else diagonal
        ridge = ridge + damping * diagonal * (not pattern.is_strong)
        if family.groups:
            lengths = family.groups.norms(self.thetas[self.pending]).mean(axis=0)
            bends = (self.weights.group + self.weights.lasso)[middle] / (lengths + 1e-300)
            self.stepper = Splitting(hessian, ridge, bends, pattern.lasso == 0, family.groups)
        else:
            rank = len(theta) if pattern.is_strong else at.rank
            free = np.equal(*pattern.subgradients(theta))
            self.stepper = Tableau(hessian + np.diag(ridge), free, rank, self._loops)
        if lean:
            self.stepper = Decoupled(self.stepper, *lean)

    def _aimed(self, thetas: Array) -> Sharp:
        """Return the penalty with its slopes a margin inside the dual's domain."""
        form, pattern, at = self.family.form, self.family.pattern, self.at
        ridge, lasso, group = self.weights.take(self.pending)
        sizes = np.abs(thetas) @ (form.spread * ~pattern.free)
        if groups := self.family.groups:  # A group's margin is the same in all its directions.
            sizes = groups.norms(thetas) @ (
                groups.norms(form.spread) / groups.counts * ~pattern.free
            )
        affordable = _SHARE * self.tol * self._size / (sizes + form.scale / 10)
        blur = at.blur + self._blur + np.abs(thetas) @ at.growth
        least = _FLOOR * self._inflation * blur + 1e-300
        margin = np.outer(np.maximum(affordable * (sizes > 0), least), form.spread)
        tolerance = np.outer(np.maximum(affordable, least), form.spread)
        tolerance *= np.where(pattern.free, _FREE_MISS / self._inflation, _MISS)
        if pattern.is_strong and not self.family.groups:
            most = np.sqrt(
                _SHARE
                * self.tol
                * self._size
                / len(form.spread)
                * ridge[:, :-1].min(axis=1, initial=1e300)
            )
            tolerance = np.minimum(_SECOND_ORDER * tolerance, most[:, None].clip(tolerance))
        rising, falling, ends = lasso, -lasso, pattern.safe_slopes(0.0)
        if groups:
            group = np.maximum(group - 2 * groups.norms(margin) * (sizes > 0)[:, None], group / 2)
            margin *= group == 0
        if not pattern.is_quadratic:
            low, high = (
                np.where(np.isinf(end), end, side * (lasso - margin))
                for side, end in zip((-1, 1), ends, strict=True)
            )
            two_sided = np.isfinite(ends[0] + ends[1])
            low = np.where(two_sided, np.minimum(low, -lasso / 2), low)
            high = np.where(two_sided, -low, high)
            rising, falling = clamp(rising, low, high), clamp(falling, low, high)
        return Sharp(rising, falling, group, tolerance, pattern.lower, pattern.upper, groups)

    @property
    def is_rough(self) -> bool:
        """Whether the members are still so far off that single precision will do."""
        if self.family.is_square or self.rounds > _ROUGH_ROUNDS:
            return False
        return not self._last or self._last[2][len(self.pending) // 2] > self._rough

    def _keep(self, kept: Flags) -> None:
        self.pending = self.pending[kept]
        self._last = self._last and tuple(each[kept] for each in self._last)

    def step(self, slopes: Array) -> None:
        """Take a step, given the r of the pending members."""
        assert self.stepper
        is_rough, self.rounds = self.is_rough, self.rounds + 1
        thetas, ridge = self.thetas[self.pending], self.weights.ridge[self.pending]
        sharp, gradient = self._aimed(thetas), slopes + ridge * thetas
        misses = (np.abs(sharp.miss(thetas, gradient)) / sharp.tolerance).max(axis=1)
        is_gaining = self._last and (misses < self._last[3] / 2).all()
        if not (self.family.is_square or is_gaining) and self._retreats(thetas, slopes, misses):
            return
        self._left[:, self.pending] = thetas, slopes
        is_too_wide = self.hessians > _MOST_HESSIANS and len(self.thetas) > 1
        lost = ~(misses < np.inf) | (self.rounds > _MOST_ROUNDS or is_too_wide)
        self.failed[self.pending[lost]] = True
        if not (going := (misses > 1) & ~lost).all():
            self._keep(going)
            if not going.any():
                return
            sharp, ridge, misses = sharp.take(going), ridge[going], misses[going]
            thetas, gradient = thetas[going], gradient[going]
        if self._is_stale:  # Not sooner, as a step that is not yet judged may have overflowed.
            self._refresh()
        boosts = self._boosts[self.pending]
        sharp.tolerance *= np.maximum(_IGNORED * misses, 0.25)[:, None]
        targets, solved = self.stepper.step(
            sharp.times(boosts), ridge * boosts, thetas, gradient * boosts
        )
        self.failed[self.pending] |= ~np.asarray(solved)
        done = self._advance(thetas, targets, misses)
        self._keep(~((done & (not is_rough)) | self.failed[self.pending]))

    def _retreats(self, thetas: Array, slopes: Array, misses: Array) -> bool:
        """Send back the members whose last step overshot, as the slopes at its two ends show."""
        if not 1 < self.rounds < _MOST_ROUNDS:
            return False
        (start, before), weights = self._left[:, self.pending], self.weights.take(self.pending)
        move, penalties = thetas - start, self.family.penalties
        hoped = penalties(weights, start) - penalties(weights, thetas) - np.vecdot(before, move)
        shares = hoped / np.vecdot(slopes - before, move)
        back = ~(shares > _OVERSHOT) & (hoped > 0) & ~(misses < _FAR)
        if back.any():
            shares = np.fmax(shares, _SHORTEST)[:, None]
            self.thetas[self.pending[back]] = (start + shares * move)[back]
            self._last, self._is_stale = None, True
        return bool(back.any())

    def _advance(self, thetas: Array, targets: Array, misses: Array) -> Flags:
        """Move to the targets, or past them. Return who has arrived."""
        form, hessian, steps = self.family.form, self.at.hessian, targets - thetas
        images = steps @ hessian + steps * self.weights.ridge[self.pending]
        lengths = np.sqrt(np.abs(np.vecdot(steps, images)))
        last, self._last = self._last, (targets, steps, lengths, misses, images)
        done = np.zeros(len(steps), bool)
        if last:
            rates = np.maximum(lengths / last[2], misses / last[3])
            done = 2 * np.maximum(rates, _FASTEST * (not self.family.is_square)) * misses < 1
            if not self.family.is_square:  # A short step may be only a rough gradient's rounding.
                least = self._rough * (self.rounds <= _ROUGH_ROUNDS + 2)
                self._is_stale = (lengths > np.maximum(_SLOW * last[2], least))[~done].any()
                self._is_stale |= self.rounds % _OLDEST == 0
            # A secant step along the last two corrects the shared Hessian where it is most wrong.
            change = images - last[4]
            share = np.vecdot(change, steps) / (np.vecdot(change, steps - last[1]) + 1e-300)
            further = targets - clamp(share, -1, 0.5)[:, None] * (targets - last[0])
            same = (np.sign(further) == np.sign(targets)) | (self.family.pattern.lasso == 0)
            same &= form.penalty.project(further) == further
            targets = np.where(same.all(axis=1, keepdims=True), further, targets)
        self.thetas[self.pending] = targets
        return done


def converge(stretches: Sequence[Stretch], slopes: Callable[[Array, bool], Array]) -> None:
    """Step until no member is pending. One call of ``slopes`` serves a round of all stretches."""
    while going := [each for each in stretches if len(each.pending)]:
        thetas = np.concatenate([each.thetas[each.pending] for each in going])
        found = slopes(thetas, all(each.is_rough for each in going))
        for each in going:
            own, found = found[: len(each.pending)], found[len(each.pending) :]
            try:
                each.step(own)
            except np.linalg.LinAlgError:
                each.failed[each.pending], each.pending = True, each.pending[:0]
