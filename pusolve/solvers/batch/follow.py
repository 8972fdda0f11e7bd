"""Follow a family down its values of λ, a stretch at a time, and prove what is found."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pusolve.certificate.batch import Proofs, prove
from pusolve.form import Family, Moments, Weights
from pusolve.losses import Argument, Array, clamp
from pusolve.rows import Flags, Indices, OutOfTimeError
from pusolve.solvers.batch.models import GramModel, RowModel, linear_blur
from pusolve.solvers.batch.steps import Stepper
from pusolve.solvers.batch.stretch import Stretch, converge
from pusolve.solvers.native import compiled
from pusolve.solvers.native.working_set import enlarged

_LARGEST_ORDER = 1500  # With more coordinates in play, methods that factor nothing are quicker.
_ALL_COLUMNS = 250  # Up to so many, choosing among them saves less than it costs.
_INTAKE = 60  # So many coordinates may always join a working set.
_WIDEST_GAP = 0.6  # Between values of λ that are further apart, others are solved on the way.
_WIDEST_STRETCH = 0.35  # The least ratio of λ within a stretch, if the Hessian changes.
_FIRST_STRETCH, _LONGEST_STRETCH = 8, 128
_EXCHANGES = 24  # A stretch is sized for about so many changes of face,
_ROUNDS = 10  # and so many rounds.
_SWAPPED = 0.03  # The share of a move that may be of coefficients that came to zero.
_GROUPED = 12  # The members of a stretch with groups, if the Hessian changes.
_PILOT_ROWS = 500  # For each column, the rows of Dask data that stand for it in memory.
_MARGIN = 5e-11  # The first λ is raised by this share, so that rounding leaves it on the safe side.

Model = RowModel | GramModel


class Follower:
    """Solves the members of one family. ``report`` takes a line of progress."""

    def __init__(
        self,
        family: Family,
        tol: float,
        report: Callable[[str], None] | None = None,
        moments: Moments | None = None,
    ) -> None:
        self.family, self.tol, self._report, form = family, tol, report, family.form
        tall = form.n_features <= min(max(2 * form.n_rows, _ALL_COLUMNS), _LARGEST_ORDER)
        self.moments = moments or (Moments.of(form) if family.is_square and tall else None)
        self._model: Model = RowModel(family)
        if self.moments:
            self._model = GramModel(family, self.moments, form.n_rows)
        self._blur = linear_blur(form)
        self._kept: tuple[Stepper | None, Indices] = None, np.zeros(0, np.intp)
        self._mark: tuple[float, float] | None = None
        self.latest: Array | None = None  # The last member that was solved.
        self._doubt = 0.0  # What a proof cannot tell of the slopes at the origin.
        self._optional = (family.pattern.lasso > 0) & (form.penalty.project(0 * form.spread) == 0)

    @staticmethod
    def takes(family: Family) -> bool:
        """Whether the coordinates that are never zero are few enough to factor."""
        form, needed = family.form, np.count_nonzero(family.pattern.lasso == 0)
        if not form.in_memory:
            return form.n_features <= _LARGEST_ORDER
        return bool(needed <= min(max(form.n_rows, _ALL_COLUMNS), _LARGEST_ORDER))

    @cached_property
    def _loops(self) -> Any:
        """The compiled loops, if the steps are exchanges and those repay them."""
        family = self.family
        is_exchanged = not (family.groups or family.pattern.is_quadratic)
        return is_exchanged and compiled.repays(family.form, at_once=False) and compiled.kernels()

    @cached_property
    def _pilot(self) -> "Follower | None":
        """This family on a sample in memory, if every gradient costs a pass over Dask data."""
        form = self.family.form
        if form.in_memory or self.moments:
            return None
        size = max(min(_PILOT_ROWS * form.n_features, 2**24 // form.n_features), 20_000)
        return Follower(replace(self.family, form=form.sampled(size)), self.tol**0.5)

    def _stretch(
        self, model: Model, lams: Array, thetas: Array, stepper: Stepper | None = None
    ) -> Stretch:
        local = model.local
        if self.moments and thetas.shape[1] == len(self.moments.gram) and model is not self._model:
            local = lambda theta: self._model.local(theta)._replace(growth=0 * theta)  # noqa: E731
        if pilot := self._pilot:
            local = pilot._model.local
        return Stretch(
            model.family,
            lams,
            thetas,
            self.tol,
            local,
            self._blur,
            lams.any() and self._loops,
            stepper,
            self._mark,
        )

    @cached_property
    def _origin(self) -> tuple[Array, Array]:
        """The best θ that is zero wherever λ scales a sharp term, and its r."""
        family, unit = self.family, self.family.unit
        held = (unit.lasso + unit.group > 0) | ((unit.ridge > 0) & self._optional)
        theta = family.form.penalty.project(0 * unit.ridge)[None]
        source = family.form.data[0].source
        if source.reading.argument is Argument.RESIDUAL:  # A Huber loss is flat far from there.
            theta[0, -1] = (
                source.given.summary().y_mean - source.reading.y_centre
            ) * source.reading.one
        if held.any():
            model, kept = self._model, np.flatnonzero(~held)
            if family.form.in_memory or self.moments:
                model = model.restricted(kept)
            else:  # Dask rows keep their columns, so a penalty holds them instead.
                fixed = family.fixed._replace(lasso=np.where(held, 1e100, family.fixed.lasso))
                model, kept = RowModel(Family(family.form, fixed, unit)), np.arange(len(held))
            stretch = self._stretch(model, np.zeros(1), theta[:, kept])
            stretch.tol, self._doubt = 0.0, 16 * (stretch.at.blur + self._blur)
            converge([stretch], model.slopes)
            theta[:, kept] = np.nan if stretch.failed.any() else stretch.thetas
        return theta[0], self._model.slopes(theta)[0]

    @property
    def _is_direct(self) -> bool:
        """Whether one exact step finds any member from anywhere, so that none needs a start."""
        family, order = self.family, len(self._optional)
        is_whole = order <= min(_ALL_COLUMNS, family.form.n_rows)
        is_quick = is_whole and (order <= _EXCHANGES or self._loops)
        return bool(self.moments and is_quick and not family.unit.ridge.any())

    def _excess(self, r: Array, weights: Weights) -> Array:
        """Return how far each slope is past what would hold its coordinate at zero."""
        bounds = self.family.form.penalty
        push = clamp(
            -r, np.where(bounds.lower < 0, -np.inf, 0), np.where(bounds.upper > 0, np.inf, 0)
        )
        excess = np.abs(push) - weights.lasso
        if groups := self.family.groups:
            return np.where(weights.group > 0, groups.norms(excess.clip(0)) - weights.group, excess)
        return excess

    def lam_max(self) -> float:
        """Return the least λ at which its sharp terms hold all their coordinates at zero.

        It is NaN where that takes more than one look at the slopes.
        """
        family, unit, r = self.family, self.family.unit, self._origin[1]
        held = unit.lasso + unit.group > 0
        if not held.any() or unit.ridge[~held].any() or not self._optional[held].all():
            return np.nan
        r = r + np.sign(r) * np.minimum(self._doubt * family.form.spread, 1e-9 * np.abs(r))
        if not family.groups:
            excess = self._excess(r, family.fixed)[held]
            return float(np.max(excess / unit.lasso[held]).clip(0)) * (1 + _MARGIN)
        low, high = 0.0, float(np.linalg.norm(r) / (unit.lasso + unit.group)[held].min())
        while high - low > _MARGIN * high > 1e-300:
            middle = (low + high) / 2
            moves = self._excess(r, family.weights(np.array([middle])).take(0))[held].max() > 0
            low, high = (middle, high) if moves else (low, middle)
        return high * (1 + _MARGIN)

    def _working_set(self, r: Array, weights: Weights, needed: Flags, most: float) -> Indices:
        """Return the needed coordinates, and those that are the nearest to leaving zero."""
        spread, groups = self.family.form.spread, self.family.groups
        if len(spread) <= _ALL_COLUMNS or not self.family.form.in_memory:
            return np.arange(len(spread))
        excess = self._excess(r, weights) / (groups.norms(spread) if groups else spread)
        room = min(needed.sum() // 2 + _INTAKE, max(most - needed.sum(), _INTAKE))
        chosen = enlarged(needed, excess.max(axis=0), int(room))[0]
        return np.flatnonzero(groups.sums(chosen.astype(float)) if groups else chosen)

    @cached_property
    def _most(self) -> float:
        """The most coordinates in play. Past that, another method is the quicker."""
        family, form = self.family, self.family.form
        if family.groups and family.is_wide and form.n_rows <= _LARGEST_ORDER:
            return 5 * _LARGEST_ORDER
        if family.groups or self.moments or form.is_blockwise or not form.in_memory:
            return _LARGEST_ORDER
        sparse = all(part.rows.is_mostly_zero for part in form.parts)
        is_swept = not compiled.missing() and compiled.repays(form)
        if sparse and (is_swept or not family.pattern.lasso.any()):
            return 0.3 * _LARGEST_ORDER  # Sweeps and gradients read only the entries.
        return _LARGEST_ORDER / (2 if sparse or (is_swept and family.is_wide) else 1)

    def is_past(self, theta: Array) -> bool:
        """Whether an answer has too many coordinates in play, as smaller λ will have too."""
        return bool(np.count_nonzero(theta) > self._most)

    def _solve_stretch(
        self, lams: Array, thetas: Array, r: Array
    ) -> tuple[Stretch, Array, int] | None:
        """Solve some members in place, given the r of one near them. Also return the last's.

        The count is of the first members, whose working set proved wide enough.
        """
        family, weights = self.family, self.family.weights(lams)
        needed, last = ~self._optional | thetas.any(axis=0), weights.take(slice(-1, None))
        most = self._most
        while len(kept := self._working_set(r, last, needed, most)) <= most:
            whole = len(kept) == len(needed)
            model = self._model if whole else self._model.restricted(kept)
            # Under a constant Hessian the table of the last stretch still serves.
            constant = family.is_square and not (family.unit.ridge.any() or family.groups)
            stepper = self._kept[0] if constant and np.array_equal(kept, self._kept[1]) else None
            stretch = self._stretch(model, lams, thetas[:, kept], stepper)
            converge([stretch], model.slopes)
            if stretch.failed.any():
                break
            self._kept, thetas[:, kept] = (stretch.stepper, kept), stretch.thetas
            needed[kept] = True
            # A set that serves one member all but always serves those before it. The proof tells.
            for count in range(len(lams), 0, -max(len(lams) // 4, 1)):
                found = r if whole else self._model.all_slopes(model, kept, thetas[count - 1])
                r = found if count == len(lams) else r
                if whole or self._excess(found, weights.take(count - 1))[~needed].max() <= 0:
                    return stretch, r, count
            most = 2 * self._most  # The set is full of near misses, which slow other methods too.
        self._kept = None, kept
        return None

    def _predict(self, lams: Array, thetas: Array, first: int, count: int) -> Array:
        """Extrapolate in log λ from the members before ``first``, on the last one's face."""
        last = thetas[first - 1] if first else self._origin[0]
        back = max(first - 1 - max(count // 3, 1), 0)
        moved = np.abs(last - thetas[back]) * self.family.form.spread
        # Where near twins take each other's place, the face says little of the way ahead.
        is_swap = moved[last == 0].sum() > _SWAPPED * moved.sum()
        if first < 2 or self.family.is_square or lams[back] == lams[first - 1] or is_swap:
            return np.tile(last, (count, 1))
        shares = np.log(lams[first : first + count] / lams[first - 1]) / np.log(
            lams[first - 1] / lams[back]
        )
        found = last + np.outer(shares.clip(max=6), last - thetas[back])
        crossed = (self.family.pattern.lasso > 0) & (
            (found * last <= 0) if not self.family.groups else last == 0
        )
        return self.family.form.penalty.project(np.where(crossed, 0.0, found))

    def _fill(self, lams: Array, thetas: Array, trace: list[Stretch] | None) -> None:
        """Solve falling values of λ in place, until one cannot be solved."""
        family, first, size, r = self.family, 0, _FIRST_STRETCH, self._origin[1]
        if family.is_square and (
            family.pattern.is_quadratic or len(r) <= _EXCHANGES or self._is_direct
        ):
            size = _LONGEST_STRETCH
        elif not family.pattern.lasso.any():
            size = 1
        changes = not family.is_square or (
            family.unit.ridge.any() and not family.pattern.is_quadratic
        )
        widest = _WIDEST_STRETCH ** (3 if family.pattern.is_quadratic else 1)
        while first < len(lams) and np.isfinite(r).all():
            family.form.meter.check()
            near = lams[first : first + size]
            near = near[near >= near[0] * widest * changes]
            guess = self._predict(lams, thetas, first, len(near))
            found = self._solve_stretch(near, guess, r)
            if found is None and len(near) == 1:
                return
            if found is None:
                size = max(len(near) // 4, 1)
                continue
            stretch, r, count = found
            near, guess = near[:count], guess[:count]
            thetas[first : first + count] = guess
            self._mark = stretch.mark
            if trace is not None:
                trace.append(stretch)
            first, self.latest = first + len(near), guess[-1]
            exchanges = np.count_nonzero((guess[0] == 0) != (guess[-1] == 0)) * (not family.groups)
            room = (_EXCHANGES + int(np.count_nonzero(guess[-1])) / 12) / max(int(exchanges), 1)
            room = _GROUPED / len(near) if family.groups and (changes or family.is_wide) else room
            if changes and not family.groups:
                room = min(room, _ROUNDS / stretch.rounds if len(near) > _FIRST_STRETCH else 2)
                room = min(room, 2 / stretch.hessians)  # One Hessian should serve a stretch.
            size = int(clamp(np.round(len(near) * min(room, 2.0)), 2, _LONGEST_STRETCH))
            if self._report:
                self._report(f"λ = {near[-1]:g}: {np.count_nonzero(guess[-1][:-1])} coefficients")

    def path(
        self, lams: Array, start: Array | None = None, trace: list[Stretch] | None = None
    ) -> Array:
        """Return a θ for each of some falling λ > 0. It is NaN where none was found."""
        if start is not None and self.is_past(start):
            return np.full((len(lams), len(start)), np.nan)
        is_lone = len(lams) == 1 and self.moments and len(self._optional) <= _ALL_COLUMNS
        if start is None and (is_lone or (self._is_direct and len(lams) <= _LONGEST_STRETCH)):
            start = 0 * self.family.form.spread
        if start is not None:
            thetas = np.tile(self.family.form.penalty.project(start), (len(lams), 1))
            with suppress(OutOfTimeError, np.linalg.LinAlgError):
                if self._solve_stretch(lams, thetas, self._model.slopes(thetas[:1])[0]):
                    return thetas
        if pilot := self._pilot:
            return self._refined(self._model, lams, pilot.path(lams))
        top, steps = self.lam_max(), lams
        if not self.family.pattern.is_quadratic:
            ends = np.append(top if lams[0] < top < np.inf else lams[0], lams)
            counts = np.log(ends[1:] / ends[:-1]) // np.log(_WIDEST_GAP)
            between = (
                np.geomspace(ends[k], ends[k + 1], int(counts[k]) + 2)[1:-1]
                for k in counts.nonzero()[0]
            )
            steps = np.sort(np.concatenate([lams, *between]))[::-1]
        thetas = np.full((len(steps), len(self._optional)), np.nan)
        with suppress(OutOfTimeError, np.linalg.LinAlgError):
            self._fill(steps, thetas, trace)
        self._mark = None
        return thetas if steps is lams else thetas[np.searchsorted(-steps, -lams)]

    def _refined(self, model: Model, lams: Array, thetas: Array) -> Array:
        """Take members that are near their answers the rest of the way, all in the same passes."""
        known = np.flatnonzero(np.isfinite(thetas).all(axis=1))
        runs = np.split(known, np.diff(np.log(lams[known]) // np.log(_WIDEST_GAP)).nonzero()[0] + 1)
        with suppress(OutOfTimeError, np.linalg.LinAlgError):
            stretches = [self._stretch(model, lams[run], thetas[run]) for run in runs if len(run)]
            converge(stretches, model.slopes)
            thetas[known] = np.concatenate([thetas[:0], *(each.thetas for each in stretches)])
        return thetas

    def _traced(self, lams: Array, trace: list[Stretch]) -> Array:
        """Return a smooth path. The first to be given a trace fills it, and others follow it."""
        if not trace:
            thetas = self.path(lams, trace=trace)
            if not np.isfinite(thetas).all():
                trace.clear()
            return thetas
        columns: Any = (each.form.coordinates.columns for each in (trace[0].family, self.family))
        if np.array_equal(*columns):
            stretches = [each.moved(self.family, self._model.local) for each in trace]
            with suppress(OutOfTimeError):
                converge(stretches, self._model.slopes)
                if not any(each.failed.any() for each in stretches):
                    return np.concatenate([each.thetas for each in stretches])
        return self.path(lams)

    def solve(self, lams: Array, trace: list[Stretch] | None = None) -> Proofs:
        """Return the members at some falling λ > 0, with what is proven of each."""
        family, form = self.family, self.family.form
        thetas = self.path(lams) if trace is None else self._traced(lams, trace)
        with form.meter.untimed():
            proofs = prove(family, lams, thetas, self.tol, self.moments)
        # Where a fit nearly cancels, the rows themselves tell more than their Gram matrix.
        for moments in dict.fromkeys([bool(self.moments), False]):
            again = np.flatnonzero(~proofs.optimal & np.isfinite(proofs.objective))
            if not len(again):
                break
            if self.moments or not form.in_memory:
                model = self._model if moments else RowModel(family)
                thetas[again] = self._refined(model, lams[again], thetas[again])
            for k in again if form.in_memory and not self.moments else ():
                thetas[k] = self.path(lams[k : k + 1], thetas[k])[0]
            with suppress(OutOfTimeError):
                known = self.moments if moments else None
                second = prove(family, lams[again], thetas[again], self.tol, known)
                for field in fields(proofs):
                    getattr(proofs, field.name)[again] = getattr(second, field.name)
        return proofs
