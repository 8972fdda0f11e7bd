"""Fit a ranker to encoded rows. It needs no scikit-learn, which ``pusolve rank`` need not load."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from pusolve.errors import InputError, PusolveWarning
from pusolve.learn.columns import Ranges, take_columns
from pusolve.learn.prior import PriorEstimate, for_sampling
from pusolve.learn.ranking.bases import check_sizes, choose_bases, occupied_columns
from pusolve.learn.ranking.calibration import calibrate
from pusolve.learn.ranking.fit import Fitter, log_loss
from pusolve.learn.ranking.members import Member, log_ratio
from pusolve.learn.ranking.weights import member_weights
from pusolve.learn.risk import places_among_unlabeled
from pusolve.learn.sample import Mask, Sample, balanced
from pusolve.losses import Array
from pusolve.rows.inputs import Names
from pusolve.solvers.progress import Progress, reporter
from pusolve.statistics.copies import Copies, find_copies
from pusolve.statistics.mixture import share_of_positives
from pusolve.statistics.pu_folds import pu_folds
from pusolve.statistics.sampling import draw_each_kind, make_rng

# λ is chosen on this many rows of each kind at most. More would hardly change the choice.
_SEARCH_ROWS = 1000
_SEARCH_ROWS_ALONE = 5000  # A single basis has no others to make up for a poor choice.
_WORTH_THINNING = 0.7  # With a larger share of the rows, the search may as well have them all.
# The positives' own noise dwarfs that of an unlabeled sample this many times larger.
_UNLABELED_PER_POSITIVE, _UNLABELED_AT_LEAST = 5, 5000
# A ranking z standard errors from chance gains about z²/8 of the sample's noise in log loss.
_LEAST_GAIN = 0.01
# The held-out AUC of pure noise is this many standard errors above ½ in about 2% of draws.
_BEYOND_CHANCE = 2.5


@dataclass(eq=False, repr=False)
class Ensemble:
    """``PURanker`` has the parameters and the fitted attributes."""

    prior: float | str = "auto"
    _: KW_ONLY
    basis: str = "auto"
    sampling: str = "two-sample"
    pos_label: Any = None
    cv: Any = None
    n_centers: int = 250
    max_rows: int = 20_000
    penalty: Any = None
    constraints: Any = ()
    solver: Any = "auto"
    tol: float = 1e-8
    random_state: Any = 0
    progress: Progress = False

    _task = "pu"

    def _learn(
        self, X: Any, labelled: Mask, weight: Array, groups: Any, terms: Any, names: Names
    ) -> None:
        """``terms`` has a penalty and constraints, or nothing. They may go by the ``names``."""
        rng = make_rng(self.random_state)
        self._ranges: Ranges | None = Ranges.of(X, weight)
        inputs = None if terms else occupied_columns(X)  # Terms may be written for every column.
        X = X if inputs is None else take_columns(X, inputs)

        copies = find_copies(X, labelled, weight)
        sample = self._draw(X, labelled, copies, groups, rng)
        check_sizes(sample.X)
        # Where rows depend on each other, leaving out one at a time would flatter.
        by_folds = self.cv is not None or groups is not None
        fitter = Fitter(terms, names, self.solver, self.tol, by_folds)

        with reporter(self.progress) as report:
            say = report or (lambda line: None)
            # A row that was not drawn shares the score of a copy that was. Weight zero is unit −1.
            unit = np.append(copies.unit, -1)[copies.position]
            by_unit = np.full(unit.max() + 2, np.nan)
            by_unit[sample.unit] = self._fit_members(sample, fitter, rng, say)
            scores, unseen = by_unit[unit], ~np.isin(unit, sample.unit)
            if unseen.any():
                say(f"scoring the other {unseen.sum():,} rows")
                scores[unseen] = log_ratio(self.members_, X[unseen])
        self.members_: tuple[Member, ...] = tuple(
            replace(member, basis=replace(member.basis, inputs=inputs)) for member in self.members_
        )
        # A row that was not drawn is no fair test where others of its group were.
        fair = ~np.isnan(scores) & ~(unseen & by_folds)
        self._judge(scores, copies, fair[copies.rows])
        self._set_threshold(scores[copies.rows], copies, fair[copies.rows])
        self._n_unlabeled = np.count_nonzero(weight[~labelled])

    def recall_at(self, k: int) -> float:
        top = k / self._n_unlabeled
        above, level, weight = self._places
        # A positive takes any place among the rows that it ties with.
        found = np.clip((top - above) / np.maximum(level - above, 1e-12), 0, 1)
        return 1.0 if top >= 1 else float(np.average(found, weights=weight))

    def _draw(
        self, X: Any, labelled: Mask, copies: Copies, groups: Any, rng: np.random.Generator
    ) -> Sample:
        """Return the rows to fit, with their folds."""
        folds = pu_folds(self.cv, X, labelled, copies, groups, int(rng.integers(2**31)))
        most_unl = max(_UNLABELED_PER_POSITIVE * int(copies.labelled.sum()), _UNLABELED_AT_LEAST)
        most = self.max_rows, min(most_unl, self.max_rows)
        drawn, weight = draw_each_kind(copies.labelled, copies.weight, *most, rng)
        # Where a splitter would part the copies of a row, they follow the first of them.
        train, test = (each[copies.leaders[drawn]] for each in folds)
        rows = copies.rows[drawn]
        sample = Sample(X[rows], labelled[rows], weight, train, test, copies.unit[drawn])
        if not sample.can_hold_out:
            raise InputError(
                "The folds leave only one class, to train on or to hold out. Use smaller groups, "
                "a stratified splitter, or a larger max_rows."
            )
        return sample

    def _fit_members(
        self, sample: Sample, fitter: Fitter, rng: np.random.Generator, say: Callable[[str], None]
    ) -> Array:
        """Set the members, and return the sample's held-out scores."""
        bases = choose_bases(sample, "linear" if fitter.terms else self.basis, self.n_centers, rng)
        most = _SEARCH_ROWS if len(bases) > 1 else _SEARCH_ROWS_ALONE
        part = draw_each_kind(sample.labelled, sample.weight, most, most, rng)
        # How λ should shrink with more rows is known only for the plain penalty.
        thin = len(part[0]) <= _WORTH_THINNING * len(sample.labelled) and not fitter.terms
        searched = part if thin else None
        fits = []
        for number, basis in enumerate(bases, start=1):
            say(f"basis {number} of {len(bases)}: {basis.kind}")
            fits.append(fitter.fit(basis, sample, searched))

        weights = member_weights([fit.held_out for fit in fits], sample)
        kept = np.flatnonzero(weights).tolist()
        self.members_ = tuple(
            Member(bases[k], fits[k].coef, fits[k].solution.intercept, float(weights[k]))
            for k in kept
        )
        self.solutions_ = tuple(fits[k].solution for k in kept)
        self.lams_, self._noise = np.array([fits[k].lam for k in kept]), sample.noise
        return weights[kept] @ [fits[k].held_out for k in kept]

    def _judge(self, scores: Array, copies: Copies, fair: Mask) -> None:
        """Measure the ranking by the held-out scores of the merged rows that are a fair test."""
        rows, labelled, weight = copies.rows[fair], copies.labelled[fair], copies.weight[fair]

        def measure(scores: Array) -> None:
            pos, unl = scores[rows[labelled]], scores[rows[~labelled]]
            above, level = places_among_unlabeled(pos, unl, weight[~labelled])
            self.held_out_scores_, self._places = scores, (above, level, weight[labelled])
            self.held_out_auc_ = 1 - float(np.average(above + level, weights=weight[labelled])) / 2

        measure(scores)
        noise = 4 * float(np.sum(balanced(labelled, weight) ** 2))
        gain = np.log(2) - log_loss(scores[rows], labelled, weight)
        # Leaving a row out moves the fit away from it. Where there is nothing to learn, that trace
        # is all that the scores hold, and the AUC, which is blind to their size, would magnify it.
        if self.held_out_auc_ < 0.5 or abs(gain) < _LEAST_GAIN * noise:
            measure(np.where(np.isnan(scores), np.nan, 0.0))
        self.at_chance_ = bool(self.held_out_auc_ < 0.5 + _BEYOND_CHANCE * np.sqrt(noise / 12))

    def _set_threshold(self, scores: Array, copies: Copies, fair: Mask) -> None:
        """Set the prior, the threshold and the slope from the merged rows' held-out scores."""
        pos, unl = fair & copies.labelled, fair & ~copies.labelled
        pos_weight, unl_weight = copies.weight[pos], copies.weight[unl]
        labelled_share = float(np.average(copies.labelled, weights=copies.weight))
        self.prior_estimate_: PriorEstimate | None
        if isinstance(self.prior, str):
            found = share_of_positives(scores[pos], scores[unl], pos_weight, unl_weight)
            found = (found[0], 0.0, 1.0) if self.at_chance_ else found
            estimate = for_sampling(PriorEstimate(*found), labelled_share, self.sampling)
            self.prior_, self.prior_estimate_ = estimate.prior, estimate
        else:
            self.prior_, self.prior_estimate_ = float(self.prior), None
        hidden = self._hidden_share(labelled_share, int(unl.sum()))
        kind, weight = copies.labelled[fair], copies.weight[fair]
        threshold, self.slope_ = calibrate(scores[fair], kind, weight, hidden)
        # The whole table has the same two classes as its unlabeled rows, at other odds.
        self.threshold_ = float(threshold - (logit(self.prior_) - logit(hidden)) / self.slope_)

    def _hidden_share(self, labelled_share: float, n_unlabeled: int) -> float:
        """Return the share of positives among the rows without a label."""
        if self.sampling == "two-sample":
            return self.prior_
        if self.prior_ > labelled_share:
            return (self.prior_ - labelled_share) / (1 - labelled_share)
        warnings.warn(
            f"The prior, {self.prior_:.3g}, leaves no positives hidden, since {labelled_share:.3g} "
            'of the table is labelled. With sampling="one-sample" it counts the labelled rows too.',
            PusolveWarning,
            stacklevel=5,
        )
        return 0.5 / n_unlabeled
