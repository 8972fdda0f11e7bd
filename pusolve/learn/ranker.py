"""A ranker of unlabeled rows that needs no prior."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError, PusolveWarning, unknown_choice
from pusolve.learn.classifier_base import BasePUEstimator
from pusolve.learn.columns import Ranges, take_columns
from pusolve.learn.inputs import as_count, decline_dask, make_rng
from pusolve.learn.prior import PriorEstimate
from pusolve.learn.ranking.bases import KINDS, check_sizes, choose_bases, occupied_columns
from pusolve.learn.ranking.calibration import calibrate
from pusolve.learn.ranking.fit import Fitter, log_loss
from pusolve.learn.ranking.members import Member, log_ratio
from pusolve.learn.ranking.weights import member_weights
from pusolve.learn.risk import places_among_unlabeled
from pusolve.learn.sample import Mask, Sample, balanced
from pusolve.losses import Array
from pusolve.solvers.progress import Progress, reporter
from pusolve.statistics.copies import Copies, find_copies
from pusolve.statistics.mixture import share_of_positives
from pusolve.statistics.pu_folds import pu_folds
from pusolve.statistics.sampling import draw_each_kind

_DEFAULT_FOLDS = 5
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


class PURanker(BasePUEstimator):
    """Rank rows by how much they resemble the labelled positives, with no need of a prior.

    The score is log(p_P(x) / p_U(x)), the log of the ratio of the densities of the positives and of
    the rows without a label. It is an average of logistic regressions of P against U on several
    bases, each a certified convex solve. Columns may be in any units. ``X`` may be sparse, or
    a frame with categories, dates and free text, as ``FrameEncoder`` takes it.

    Parameters
    ----------
    prior : float or "auto", default "auto"
        The share of positives (see ``sampling``). It sets the threshold of ``predict`` and the
        probabilities, and never the order. "auto" estimates it from the held-out scores.
    basis : {"auto", "linear", "additive", "gaussian", "laplace"}, default "auto"
        The kind of basis. "auto" takes every kind that suits the shape of the data.
    sampling, pos_label
        As in ``PUClassifier``.
    cv : int, splitter or list of (train, test) indices, optional
        How rows are held out. By default it is one at a time, or in five folds where ``fit`` is
        given ``groups`` or a basis has over 1,000 functions. Copies of a row go with it.
    n_centers : int, default 250
        The number of functions in a Gaussian or Laplace basis.
    max_rows : int, default 20,000
        The fit takes at most this many rows of each kind, drawn by weight.
    penalty, constraints
        As in ``ClassificationProblem``, on the coefficients of the scaled columns. With either, the
        linear basis is the only one, and rows are held out in folds.
    solver, tol
        As in ``PUClassifier``.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the draws of rows, centres and folds.
    progress : bool or callable, default False
        Show progress on standard error, or pass each line of it to this function.

    Attributes
    ----------
    members_ : tuple of Member
        The model. The log density ratio is the sum of each member's ``weight`` times its
        ``scores(X)``. A member and its ``basis`` are dataclasses of arrays, numbers and a name.
    threshold_, slope_ : float
        A row's score is the log density ratio minus ``threshold_``, and the log odds of a positive
        are ``slope_`` times that. With ``members_`` and ``classes_``, that is all of the model.
    held_out_scores_ : array of shape (n_rows,)
        The log density ratio of each training row, under a fit that left it and its copies out.
        It is NaN for a row that was fitted but is in no test part of ``cv``. Where these scores
        do no better than a constant, they are all 0.
    held_out_auc_ : float
        The chance that a labelled positive outscores a row without a label, by those scores.
        Hidden positives cap it at 1 − π/2, where π is their share.
    at_chance_ : bool
        Whether that AUC is within its noise of ½. The data then say nothing about the prior.
    solutions_ : tuple of Solution
        The certified solution of each member. On a Gaussian or Laplace basis it is in coordinates
        in which ‖w‖ is the kernel norm.
    lams_ : array
        The penalty of each member.
    classes_, prior_, prior_estimate_
        As in ``PUClassifier``.
    """

    members_: tuple[Member, ...]
    _missing = "error"

    def __init__(
        self,
        prior: float | str = "auto",
        *,
        basis: str = "auto",
        sampling: str = "two-sample",
        pos_label: Any = None,
        cv: Any = None,
        n_centers: int = 250,
        max_rows: int = 20_000,
        penalty: Any = None,
        constraints: Any = (),
        solver: Any = "auto",
        tol: float = 1e-8,
        random_state: Any = 0,
        progress: Progress = False,
    ) -> None:
        self._take(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Fit to the rows ``X``, whose labelled positives are marked in ``y``.

        Rows with the same value in ``groups``, such as a block on a map, are held out together.
        """
        decline_dask(self, None, X, y, sample_weight)
        self._check_options()
        if self.basis not in tuple(KINDS):
            raise unknown_choice("basis", self.basis, KINDS)
        if self._terms and "linear" not in KINDS[self.basis]:
            raise InputError(
                "penalty and constraints are for the coefficients of the columns, which "
                f'basis={self.basis!r} does not have. Use basis="linear".'
            )
        as_count(self.n_centers, "n_centers", 1)
        as_count(self.max_rows, "max_rows", 2)
        X = self._encoded(X)
        labelled = self._read_labels(y, X.shape[0])
        weight = self._read_weights(sample_weight, labelled)
        rng = make_rng(self.random_state)

        self._ranges = Ranges.of(X, weight)
        inputs = None if self._keeps_empty_columns else occupied_columns(X)
        X = X if inputs is None else take_columns(X, inputs)

        copies = find_copies(X, labelled, weight)
        sample = self._draw(X, labelled, copies, groups, rng)
        check_sizes(sample.X)
        # Where rows depend on each other, leaving out one at a time would flatter.
        by_folds = self.cv is not None or groups is not None

        with reporter(self.progress) as report:
            say = report or (lambda line: None)
            # A row that was not drawn shares the score of a copy that was. Weight zero is unit −1.
            unit = np.append(copies.unit, -1)[copies.position]
            by_unit = np.full(unit.max() + 2, np.nan)
            by_unit[sample.unit] = self._fit_members(sample, by_folds, rng, say)
            scores, unseen = by_unit[unit], ~np.isin(unit, sample.unit)
            if unseen.any():
                say(f"scoring the other {unseen.sum():,} rows")
                scores[unseen] = log_ratio(self.members_, X[unseen])
        self.members_ = tuple(
            replace(member, basis=replace(member.basis, inputs=inputs)) for member in self.members_
        )
        # A row that was not drawn is no fair test where others of its group were.
        fair = ~np.isnan(scores) & ~(unseen & by_folds)
        self._judge(scores, copies, fair[copies.rows])
        self._set_threshold(scores[copies.rows], copies, fair[copies.rows])
        self._n_unlabeled = np.count_nonzero(weight[~labelled])
        return self

    def log_density_ratio(self, X: Any) -> Array:
        """Return log(p_P(x) / p_U(x)) for each row. It does not depend on the prior."""
        check_is_fitted(self, "members_")
        return self._scored(X, partial(log_ratio, self.members_))

    def _positive_scores(self, X: Any) -> Array:
        return self.log_density_ratio(X) - self.threshold_

    def predict(self, X: Any) -> Any:
        """Return each row's likelier label."""
        labels = super().predict(X)
        self._warn_of_a_vague_prior(stacklevel=2)
        return labels

    def predict_proba(self, X: Any) -> Array:
        """Return the chance of each of ``classes_``, for rows like the unlabeled ones."""
        log_odds = self.decision_function(X) * self.slope_
        self._warn_of_a_vague_prior(stacklevel=2)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def recall_at(self, k: int) -> float:
        """Estimate the share of the hidden positives that are among the top ``k`` unlabeled rows.

        It is the share of the labelled positives whose held-out score would put them there, and
        needs no prior.

        Parameters
        ----------
        k : int
            A number of the training rows without a label.

        Returns
        -------
        float
        """
        check_is_fitted(self, "held_out_scores_")
        top = as_count(k, "k", 0) / self._n_unlabeled
        above, level, weight = self._places
        # A positive takes any place among the rows that it ties with.
        found = np.clip((top - above) / np.maximum(level - above, 1e-12), 0, 1)
        return 1.0 if top >= 1 else float(np.average(found, weights=weight))

    @property
    def _keeps_empty_columns(self) -> bool:
        """A penalty or a constraint may be written for every column."""
        return bool(self._terms)

    def _draw(
        self, X: Any, labelled: Mask, copies: Copies, groups: Any, rng: np.random.Generator
    ) -> Sample:
        """Return the rows to fit, with their folds."""
        given = self.cv is not None
        cv, seed = self.cv if given else _DEFAULT_FOLDS, int(rng.integers(2**31))
        folds = pu_folds(cv, X, labelled, copies, groups, seed, aloud=given)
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
        self, sample: Sample, by_folds: bool, rng: np.random.Generator, say: Callable[[str], None]
    ) -> Array:
        """Set the members, and return the sample's held-out scores."""
        bases = choose_bases(sample, "linear" if self._terms else self.basis, self.n_centers, rng)
        most = _SEARCH_ROWS if len(bases) > 1 else _SEARCH_ROWS_ALONE
        part = draw_each_kind(sample.labelled, sample.weight, most, most, rng)
        # How λ should shrink with more rows is known only for the plain penalty.
        thin = len(part[0]) <= _WORTH_THINNING * len(sample.labelled) and not self._terms
        searched = part if thin else None
        fits, fitter = [], Fitter(self._feature_terms, self._names, self.solver, self.tol, by_folds)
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
        if isinstance(self.prior, str):
            found = share_of_positives(scores[pos], scores[unl], pos_weight, unl_weight)
            found = (found[0], 0.0, 1.0) if self.at_chance_ else found
            self._adopt_prior(PriorEstimate(*found), labelled_share)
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
            stacklevel=4,
        )
        return 0.5 / n_unlabeled
