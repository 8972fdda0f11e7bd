"""A PU classifier that chooses its penalty and its basis by cross-validation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import (
    InputError,
    NegativeRiskWarning,
    NoSolutionError,
    PusolveWarning,
    unknown_choice,
)
from pusolve.learn.basis import GaussianBasis
from pusolve.learn.centres import POOL, mean_centres
from pusolve.learn.classifier_base import BasePUClassifier
from pusolve.learn.columns import Ranges
from pusolve.learn.features import standard_scaling
from pusolve.learn.inputs import as_count, decline_dask, descending_lams, pu_weights, validated
from pusolve.learn.ranking.members import Basis, median_distance
from pusolve.learn.risk import auc_of_table, risk_of_table
from pusolve.learn.sample import Sample
from pusolve.losses import Array, get_loss
from pusolve.rows.columns import column_moments
from pusolve.solvers import Path, solve
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.solution import UNPROVEN
from pusolve.statistics.copies import find_copies
from pusolve.statistics.cross_validation import FoldLoop, has_model
from pusolve.statistics.pu_folds import pu_folds
from pusolve.statistics.sampling import draw_each_kind, make_rng, priorities
from pusolve.statistics.selection import coarse_lams

# Multiples of the median distance between rows, smoothest first. None is the linear model.
_WIDTHS: dict[str, list[float | None]] = {
    "auto": [None, 1.0, 0.5, 0.25],
    "linear": [None],
    "gaussian": [1.0, 0.5, 0.25],
}
# Only the signs of the held-out scores count, and they have settled by this gap.
_FOLD_TOL = 1e-4
# The default search allows a gap of this times the rarer class's share, far below the noise.
_SEARCH_TOL = 1e-2
# The default search trains on at least this many unlabeled rows, and on enough of them to hide as
# many positives as are labelled. Past that, the labelled ones are the main source of noise.
_SEARCH_ROWS = 1000
# More rows would slow the search and hardly change its outcome. The final fit uses them all.
_MOST_ROWS = 20_000
# The grid starts where the scores would spread by this much. A margin is 1, so with less the
# model still answers one class.
_FIRST_SPREAD = 0.5
_MAX_LAMS = 16
_OVERFITTED = 0.01  # A rise of the held-out loss by this share of its value ends the grid.
_FAINT = 0.01  # Scores that differ by less, of a margin of 1, may do so by the solver's slack.


@dataclass(eq=False, repr=False, kw_only=True)
class PUClassifierCV(BasePUClassifier):
    """A PU classifier that chooses λ and its basis by the cross-validated zero-one PU risk.

    Positives and unlabeled rows are split separately, and scaling and basis are fitted inside each
    fold. Copies of a row share a fold, unless ``cv`` gives the splits. A fold may train on a sample
    of its rows; the final model is fitted to all.

    Parameters
    ----------
    prior, loss
        As in ``PUClassifier``.
    lams : list of float, optional
        The candidates for λ. By default each basis gets a grid that suits its scale, which ends
        where the model begins to overfit.
    basis : {"auto", "linear", "gaussian"}, default "auto"
        "linear" takes the columns as given. "gaussian" standardises them and tries Gaussian bases
        of three widths. "auto" standardises them and tries a linear model as well.
    n_centers : int or None, default 200
        The size of a Gaussian basis; None allows one function for each row. Its centres are means
        of several rows, or random points.
    cv : int, splitter or list of (train, test) indices, default 5
    penalty, constraints
        As in ``PUProblem``, on ``coef_``. With either, "auto" tries the linear model alone, and a
        Gaussian basis is not whitened. A λ at which a fold is unbounded has an infinite risk.
    sampling, pos_label, nonnegative, fit_intercept, solver, tol
        As in ``PUClassifier``.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the folds, the centres and the estimate of the prior.
    progress : bool or callable, default False
        Show progress on standard error, or pass each line of it to this function.

    Attributes
    ----------
    mean_, scale_ : arrays of shape (n_features,)
    basis_ : GaussianBasis or None
    coef_ : array
    intercept_ : float
        The score is ``Z @ coef_ + intercept_``, where Z is ``(X - mean_) / scale_``, passed
        through ``basis_`` if there is one.
    lam_ : float
        The choice. Ties go to the better ranking, then to the smoother basis and the larger λ.
    lams_ : array
        The candidates for the chosen basis, from the largest down.
    cv_risk_ : float
        The estimated error rate of the choice, clipped to [0, 1]. Having been chosen, it is
        optimistic, and with few positives it is noisy.
    cv_results_ : dict of arrays
        For each candidate: ``basis``, ``width`` (a multiple of the median distance, NaN for the
        linear model), ``lam``, ``mean_risk`` and ``std_risk`` over the folds, and ``mean_auc``,
        the held-out AUC of P against U.
    best_index_ : int
        The position of the choice in ``cv_results_``.
    solution_ : Solution
        The certified solution, on Z for a linear model and on ``Z @ whitening_`` otherwise.
    whitening_ : array or None
        With a Gaussian basis, the matrix that makes ‖w‖ the kernel norm of the model;
        ``coef_`` is ``whitening_ @ solution_.coef``.
    classes_, prior_, prior_estimate_
        As in ``PUClassifier``.
    """

    lams: ArrayLike | None = None
    basis: str = "auto"
    n_centers: int | None = 200
    cv: Any = 5
    progress: Progress = False

    def fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Fit to the rows ``X``, whose labelled positives are marked in ``y``.

        Rows with the same value in ``groups`` are held out together.
        """
        decline_dask(self, "PUClassifier", X, y, sample_weight)
        self._check_options()
        if self.basis not in tuple(_WIDTHS):
            raise unknown_choice("basis", self.basis, _WIDTHS)
        if self.n_centers is not None:
            as_count(self.n_centers, "n_centers", 1)
        lams = None if self.lams is None else descending_lams(self.lams, allow_zero=False)
        X = validated(self, X, reset=True)
        labelled = self._read_labels(y, X.shape[0])
        weight = pu_weights(sample_weight, labelled)
        self._ranges, copies = Ranges.of(X, weight), find_copies(X, labelled, weight)
        seed = int(make_rng(self.random_state).integers(2**31))
        train, test = pu_folds(self.cv, X, labelled, copies, groups, seed)
        sample = Sample(X, labelled, weight, train, test, copies.unit[copies.position])
        sample = sample.take(np.flatnonzero(weight))
        tested = sample.test[sample.labelled].any(0) & sample.test[~sample.labelled].any(0)
        for number in np.flatnonzero(~(sample.usable_folds & tested)):
            raise InputError(
                f"Split {number} of cv has only one class in its training or held-out rows. Use "
                "smaller groups, a number of folds, or a stratified splitter."
            )

        with reporter(self.progress) as report, warnings.catch_warnings():
            if lams is None or len(lams) > 1:
                # Held-out rows judge overfitting better than the sign of the training risk.
                warnings.simplefilter("ignore", NegativeRiskWarning)
            say = report or (lambda line: None)
            if self.prior == "auto":
                say("estimating the prior")
            self._set_prior(X, labelled, weight)
            self._cross_validate(sample, lams, seed, say)
            self._refit_best(sample, seed, say)
        self._warn_of_one_class(X)
        return self

    def _positive_scores(self, X: Any) -> Array:
        return self._scored(X, self._combined)

    def _combined(self, X: Any) -> Array:
        basis = Basis("linear", self.mean_, self.scale_)
        if (kept := self.basis_) is not None:
            basis = replace(basis, kind="gaussian", centers=kept.centers_, width=kept.sigma_)
        return basis.combine(X, self.coef_) + self.intercept_

    def _bases(self, table: Sample, widths: list[float | None], seed: int) -> list[Basis]:
        """Return a basis for each width, a multiple of the median distance; None means linear."""
        n, d = table.X.shape
        linear = Basis("linear", np.zeros(d), np.ones(d))
        if self.basis != "linear":
            scaling = standard_scaling(table.X, table.weight, centre=self.fit_intercept)
            linear = Basis("linear", *scaling)
        if not any(widths):
            return [linear]
        rng, count = np.random.default_rng(seed), self.n_centers or n
        pool = np.argsort(-priorities(table.weight, rng))[: POOL * count]
        Z = linear.standardised(table.X[pool])
        gaussian = replace(linear, kind="gaussian", centers=mean_centres(Z, count, rng))
        median = median_distance(Z)
        return [replace(gaussian, width=width * median) if width else linear for width in widths]

    def _whitening(self, basis: Basis) -> Array | None:
        if self._terms and basis.centers is not None:  # They are written for the basis itself.
            return np.eye(basis.centers.shape[0])
        return basis.whitening()

    def _problem_on(self, basis: Basis, posed: Sample, lam: float) -> Any:
        """Pose the problem with the features' names, since the user's terms may go by them."""
        names = self._names
        if basis.centers is not None:
            names = tuple(f"centre {k}" for k in range(posed.X.shape[1])) if self._terms else None
        weight = posed.weight if np.ptp(posed.weight) else None  # Without any, it solves faster.
        return self._problem(posed.X, posed.labelled, weight, lam, prior=self.prior_).named(names)

    def _cross_validate(self, sample: Sample, lams: Array | None, seed: int, say: Any) -> None:
        """Set ``cv_results_``."""
        # A penalty or a constraint is written for one set of features, which rules out others.
        widths = _WIDTHS["linear" if self._terms and self.basis == "auto" else self.basis]
        folds, rng, found = [], np.random.default_rng(seed), []
        for train, test in zip(sample.train.T, sample.test.T, strict=True):
            enough = max(_SEARCH_ROWS, int(np.sum(train & sample.labelled) / self.prior_))
            most = _MOST_ROWS, min(enough, _MOST_ROWS) if lams is None else _MOST_ROWS
            drawn = sample.take(*draw_each_kind(sample.labelled, sample.weight * train, *most, rng))
            folds.append((drawn, sample.take(np.flatnonzero(test))))
        bases = zip(*(self._bases(train, widths, seed) for train, _ in folds), strict=True)
        for width, own in zip(widths, bases, strict=True):
            name = "linear" if width is None else f"Gaussian, width {width:g}"
            found.append(self._path(own, folds, lams, name, say))
        risks, aucs, _, uncertified = np.concatenate([results for _, results in found], axis=2)
        if uncertified.any():
            warnings.warn(
                f"{uncertified.sum():.0f} of the fits in cross-validation were not certified, so "
                "their risks may be off. Raise the smallest lam, or standardise the features.",
                PusolveWarning,
                stacklevel=3,
            )
        each = np.array(widths, np.float64).repeat([len(grid) for grid, _ in found])
        finite = np.isfinite(risks).all(axis=0)
        self.cv_results_ = {
            "basis": np.where(np.isnan(each), "linear", "gaussian"),
            "width": each,
            "lam": np.concatenate([grid for grid, _ in found]),
            "mean_risk": risks.mean(axis=0),
            "std_risk": np.where(finite, np.where(finite, risks, 0).std(axis=0), np.nan),
            "mean_auc": aucs.mean(axis=0),
        }

    def _path(
        self,
        bases: tuple[Basis, ...],
        folds: list[tuple[Sample, Sample]],
        lams: Array | None,
        name: str,
        say: Callable[[str], None],
    ) -> tuple[Array, Array]:
        """Return the grid of one kind of basis, and ``_judge``'s figures by fold and λ."""
        # The loss can rise while large columns overfit, and fall again when small ones join in.
        stops_early = lams is None and self.basis != "linear"

        @lru_cache(None if stops_early else 1)
        def posed(fold: int) -> tuple[Any, Sample, Sample]:
            features = partial(bases[fold].features, whitening=self._whitening(bases[fold]))
            train, test = (each.on(features(each.X)) for each in folds[fold])
            return self._problem_on(bases[fold], train, 1.0), train, test

        tol = _SEARCH_TOL * min(self.prior_, 1 - self.prior_) if lams is None else _FOLD_TOL
        names = [f"{name}, fold {k + 1} of {len(folds)}" for k in range(len(folds))]
        loop = FoldLoop(lambda k: posed(k)[0], names, max(self.tol, tol), say, self.solver, False)
        if lams is None:
            problem, train, _ = posed(0)
            lams = self._default_lams(train) if problem.penalty is None else coarse_lams(problem)
        results, least = [], np.full(2, np.inf)
        for run in lams[:, None] if stops_early else [lams]:
            results.append(np.stack(loop.run(run, lambda k, x: self._judge(posed(k)[2], x)), 1))
            # The loss shows the turn more clearly than the error rate does, but may do so sooner.
            risk, _, loss, _ = results[-1].mean(axis=(1, 2))
            if risk > least[0] and loss > least[1] + _OVERFITTED * abs(least[1]):
                break
            least = np.minimum(least, [risk, loss])
        found = np.concatenate(results, axis=2)
        return lams[: found.shape[2]], found

    def _default_lams(self, train: Sample) -> Array:
        """Return a descending grid, from a nearly constant model to a nearly unpenalised one."""
        variances = column_moments(train.X, train.weight)[1]
        total = variances.sum() or 1.0
        # At a large λ, w is pull/λ times the difference between the means of P and U.
        pull = self.prior_ * abs(float(get_loss(self.loss).composite(1.0)))
        direction = np.where(train.labelled, 2, -2) * train.share @ train.X
        spread = np.sqrt(column_moments((train.X @ direction)[:, None], train.weight)[1][0])
        largest = min(total, pull * spread / _FIRST_SPREAD) or total
        smallest = min(total / (10 * max(len(train.weight), 1000)), largest / 100)
        if self.basis == "linear":
            # A column in small units takes part only once λ is below its variance.
            faintest = variances.min(initial=total, where=variances > 1e-20 * total)
            smallest = min(smallest, 1e-2 * faintest)
        top, bottom = round(2 * np.log10(largest)), round(2 * np.log10(smallest))
        step = -(-(top - bottom + 1) // _MAX_LAMS)  # Half decades, unless the range is very wide.
        return 10.0 ** (np.arange(top, bottom - step, -step) / 2)

    def _judge(self, held_out: Sample, path: Path) -> Array:
        """Return for each λ the zero-one risk, the AUC, the loss, and whether it is uncertified."""
        table = held_out.labelled, held_out.weight, self.sampling
        found = np.repeat([[np.inf], [0.5], [np.inf]], len(path), axis=1)
        for k in np.flatnonzero(has_model(path)):
            scores = held_out.X @ path.coefs[k] + path.intercepts[k]
            found[:, k] = (
                risk_of_table(np.where(scores > 0, 1.0, -1.0), *table, prior=self.prior_),
                auc_of_table(scores * (np.ptp(scores) > _FAINT), *table),
                risk_of_table(scores, *table, prior=self.prior_, loss=self.loss),
            )
        return np.vstack([found, np.isin(path.statuses, UNPROVEN)])

    def _refit_best(self, sample: Sample, seed: int, say: Callable[[str], None]) -> None:
        """Fit the best candidate that has a solution on all the rows."""
        lams, widths = self.cv_results_["lam"], np.nan_to_num(self.cv_results_["width"])
        # Rounded, so that the order of a sum does not break ties.
        risk, auc = (self.cv_results_[name].round(12) for name in ("mean_risk", "mean_auc"))
        order = np.lexsort((-auc, risk))[: max(np.isfinite(risk).sum(), 1)].tolist()
        for best in order:
            self.best_index_, self.lams_ = best, lams[widths == widths[best]]
            self.lam_ = float(lams[best])
            self.cv_risk_ = float(np.clip(self.cv_results_["mean_risk"][best], 0, 1))
            say(f"fitting all rows at λ = {self.lam_:g}")
            try:
                return self._refit(sample, float(widths[best]), seed)
            except NoSolutionError:
                if best == order[-1]:
                    raise

    def _refit(self, sample: Sample, width: float, seed: int) -> None:
        [basis] = self._bases(sample, [width], seed)
        self.whitening_ = self._whitening(basis)
        posed = sample.on(basis.features(sample.X, self.whitening_))
        self._keep(solve(self._problem_on(basis, posed, self.lam_), self.solver, tol=self.tol))
        self.mean_, self.scale_, self.basis_ = basis.mean, basis.scale, None
        if self.whitening_ is not None:
            self.basis_ = GaussianBasis(basis.width, n_centers=self.n_centers, random_state=seed)
            self.basis_.centers_, self.basis_.sigma_ = basis.centers, basis.width
            self.basis_.n_features_in_ = len(basis.mean)
            self.coef_ = self.whitening_ @ self.solution_.coef

    def _warn_of_one_class(self, X: Any) -> None:
        scores = self._combined(X)
        if scores.max() <= 0 or scores.min() > 0:
            kind = "positive" if scores.min() > 0 else "negative"
            flat = ", and gives them all the same score" if np.ptp(scores) <= _FAINT else ""
            warnings.warn(
                f"The chosen model calls every training row {kind}{flat}: at a prior of "
                f"{self.prior_:.3g}, no candidate had a lower error. To find the likeliest "
                "positives, rank the rows with PURanker.",
                PusolveWarning,
                stacklevel=3,
            )
