"""A PU classifier that chooses its penalty and its basis by cross-validation."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import NegativeRiskWarning, NoSolutionError, PusolveWarning, unknown_choice
from pusolve.learn.basis import GaussianBasis, check_n_centers
from pusolve.learn.centres import POOL, mean_centres
from pusolve.learn.classifier_base import BasePUClassifier
from pusolve.learn.columns import Ranges
from pusolve.learn.features import standard_scaling
from pusolve.learn.inputs import decline_dask, descending_lams, make_rng, validated
from pusolve.learn.ranking.members import Basis, median_distance
from pusolve.learn.risk import auc_of_table, risk_of_table
from pusolve.learn.search import MAX_TRAINING_ROWS, Table, default_lams
from pusolve.losses import Array, Loss, get_loss
from pusolve.rows import Indices
from pusolve.solvers import Solution, solve, solve_path
from pusolve.solvers.progress import Progress, reporter
from pusolve.statistics.pu_folds import fold_rows
from pusolve.statistics.sampling import priorities
from pusolve.statistics.selection import coarse_lams, descend, has_model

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
_OVERFITTED = 0.01  # A rise of the held-out loss by this share of its value ends the grid.
_FAINT = 0.01  # Scores that differ by less, of a margin of 1, may do so by the solver's slack.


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

    def __init__(
        self,
        prior: float | str = "auto",
        *,
        loss: str | Loss = "double_hinge",
        lams: ArrayLike | None = None,
        basis: str = "auto",
        n_centers: int | None = 200,
        cv: Any = 5,
        sampling: str = "two-sample",
        pos_label: Any = None,
        nonnegative: bool = False,
        fit_intercept: bool = True,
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

        ``groups`` is passed to a ``cv`` splitter that needs it.
        """
        decline_dask(self, "PUClassifier", X, y, sample_weight)
        self._check_options()
        if self.basis not in tuple(_WIDTHS):
            raise unknown_choice("basis", self.basis, _WIDTHS)
        check_n_centers(self.n_centers)
        lams = None if self.lams is None else descending_lams(self.lams, allow_zero=False)
        X = validated(self, X, reset=True)
        labelled = self._read_labels(y, X.shape[0])
        table = Table(X, labelled, self._read_weights(sample_weight, labelled))
        self._ranges = Ranges.of(X, table.weight)
        seed = int(make_rng(self.random_state).integers(2**31))
        folds = fold_rows(self.cv, X, labelled, table.weight, groups, seed)

        with reporter(self.progress) as report, warnings.catch_warnings():
            if lams is None or len(lams) > 1:
                # Held-out rows judge overfitting better than the sign of the training risk.
                warnings.simplefilter("ignore", NegativeRiskWarning)
            say = report or (lambda line: None)
            if self.prior == "auto":
                say("estimating the prior")
            self._set_prior(X, labelled, table.weight)
            grids, results = self._cross_validate(table, folds, lams, seed, say)
            self._refit_best(table, grids, self._record(grids, results), seed, say)
        self._warn_of_one_class(X)
        return self

    def _positive_scores(self, X: Any) -> Array:
        return self._scored(X, self._combined)

    def _combined(self, X: Any) -> Array:
        basis = Basis("linear", self.mean_, self.scale_)
        if (kept := self.basis_) is not None:
            basis = replace(basis, kind="gaussian", centers=kept.centers_, width=kept.sigma_)
        return basis.combine(X, self.coef_) + self.intercept_

    @property
    def _widths(self) -> list[float | None]:
        """A penalty or a constraint is written for one set of features, which rules out others."""
        return _WIDTHS["linear" if self._terms and self.basis == "auto" else self.basis]

    def _bases(self, table: Table, widths: list[float | None], seed: int) -> list[Basis]:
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

    def _problem_on(self, basis: Basis, posed: Table, lam: float) -> Any:
        """Pose the problem with the features' names, since the user's terms may go by them."""
        names = self._names
        if basis.centers is not None:
            names = tuple(f"centre {k}" for k in range(posed.X.shape[1])) if self._terms else None
        data = posed.X, posed.labelled, posed.problem_weight
        return self._problem(*data, lam, prior=self.prior_).named(names)

    def _cross_validate(
        self,
        table: Table,
        folds: list[tuple[Indices, Indices]],
        lams: Array | None,
        seed: int,
        say: Any,
    ) -> tuple[list[Array], list[Array]]:
        """Return, for each basis, its grid, and the risk and AUC of each fold and λ."""
        widths = self._widths
        grids = [] if lams is None else [lams] * len(widths)
        results: list[list[list[tuple[float, float]]]] = [[] for _ in widths]
        tol = _SEARCH_TOL * min(self.prior_, 1 - self.prior_) if lams is None else _FOLD_TOL
        options = {"solver": self.solver, "tol": max(self.tol, tol), "strict": False}
        uncertified, rng = 0, np.random.default_rng(seed)
        for number, rows in enumerate(folds, start=1):
            train, held_out = map(table.take, rows)
            enough = max(_SEARCH_ROWS, train.labelled.sum() / self.prior_)
            n_unlabeled = min(enough, MAX_TRAINING_ROWS) if lams is None else MAX_TRAINING_ROWS
            train = train.thinned(int(n_unlabeled), rng)
            for index, basis in enumerate(self._bases(train, widths, seed)):
                name = "linear" if widths[index] is None else f"Gaussian, width {widths[index]:g}"
                say(f"fold {number} of {len(folds)}: {name}")
                whitening = self._whitening(basis)
                posed = replace(train, X=basis.features(train.X, whitening))
                problem = self._problem_on(basis, posed, 1.0)
                judged = replace(held_out, X=basis.features(held_out.X, whitening))
                with warnings.catch_warnings():
                    # A λ that overfits or is unbounded is simply not chosen.
                    warnings.simplefilter("ignore", PusolveWarning)
                    if index == len(grids):
                        grid, path = self._explore(problem, posed, judged, options)
                        grids.append(grid)
                    else:
                        path = solve_path(problem, grids[index], **options)
                results[index].append([self._judge(judged, solution) for solution in path])
                uncertified += sum(each.status in ("inaccurate", "failed") for each in path)
        if uncertified:
            warnings.warn(
                f"{uncertified} of the fits in cross-validation were not certified, so their "
                "risks may be off. Raise the smallest lam, or standardise the features.",
                PusolveWarning,
                stacklevel=3,
            )
        return grids, [np.array(each) for each in results]

    def _explore(
        self, problem: Any, train: Table, held_out: Table, options: dict[str, Any]
    ) -> tuple[Array, Sequence[Solution]]:
        """Return the default grid as far as it is of use, with its solutions."""
        own_units = self.basis == "linear"
        pull = self.prior_ * abs(float(get_loss(self.loss).composite(1.0)))
        plain = problem.penalty is None
        grid = default_lams(train, pull, own_units=own_units) if plain else coarse_lams(problem)
        if own_units:
            # The loss can rise while large columns overfit, and fall again when small ones join in.
            return grid, solve_path(problem, grid, **options)
        path, least = [], np.inf
        for _, [fit] in descend([problem], grid, options["solver"], options["tol"]):
            path.append(fit)
            # The loss shows the turn more clearly than the error rate does.
            loss = np.inf
            if has_model(fit):
                loss = self._risk(held_out, fit.decision_function(held_out.X), loss=self.loss)
            if loss > least + _OVERFITTED * abs(least):
                break
            least = min(least, loss)
        return grid[: len(path)], path

    def _risk(self, table: Table, scores: Array, **options: Any) -> float:
        return risk_of_table(
            scores, table.labelled, table.weight, self.sampling, prior=self.prior_, **options
        )

    def _judge(self, held_out: Table, solution: Solution) -> tuple[float, float]:
        """Return the zero-one risk and the AUC."""
        if not has_model(solution):
            return np.inf, 0.5
        scores = held_out.X @ solution.coef + solution.intercept
        ranking = scores if np.ptp(scores) > _FAINT else np.zeros_like(scores)
        auc = auc_of_table(ranking, held_out.labelled, held_out.weight, self.sampling)
        return self._risk(held_out, np.where(scores > 0, 1.0, -1.0)), auc

    def _record(self, grids: list[Array], results: list[Array]) -> Indices:
        """Set ``cv_results_``, and return the number of each candidate's basis."""
        widths = self._widths
        owner = np.repeat(np.arange(len(widths)), [len(grid) for grid in grids])
        by_fold, aucs = np.moveaxis(np.hstack(results), 2, 0)
        finite = np.isfinite(by_fold).all(axis=0)
        self.cv_results_ = {
            "basis": np.array(["linear" if w is None else "gaussian" for w in widths])[owner],
            "width": np.array(widths, dtype=np.float64)[owner],
            "lam": np.concatenate(grids),
            "mean_risk": by_fold.mean(axis=0),
            "std_risk": np.where(finite, np.where(finite, by_fold, 0).std(axis=0), np.nan),
            "mean_auc": aucs.mean(axis=0),
        }
        return owner

    def _refit_best(
        self, table: Table, grids: list[Array], owner: Indices, seed: int, say: Any
    ) -> None:
        """Fit the best candidate that has a solution on all the rows."""
        # Rounded, so that the order of a sum does not break ties.
        risk, auc = (self.cv_results_[name].round(12) for name in ("mean_risk", "mean_auc"))
        order = np.lexsort((-auc, risk))[: max(np.isfinite(risk).sum(), 1)].tolist()
        for best in order:
            self.best_index_, self.lams_ = best, grids[owner[best]]
            self.lam_ = float(self.cv_results_["lam"][best])
            self.cv_risk_ = float(np.clip(self.cv_results_["mean_risk"][best], 0, 1))
            say(f"fitting all rows at λ = {self.lam_:g}")
            try:
                return self._refit(table, self._widths[owner[best]], seed)
            except NoSolutionError:
                if best == order[-1]:
                    raise

    def _refit(self, table: Table, width: float | None, seed: int) -> None:
        if not table.weight.all():
            table = table.take(np.flatnonzero(table.weight))
        [basis] = self._bases(table, [width], seed)
        self.whitening_ = self._whitening(basis)
        posed = replace(table, X=basis.features(table.X, self.whitening_))
        problem = self._problem_on(basis, posed, self.lam_)
        self._keep(solve(problem, self.solver, tol=self.tol))
        self.mean_, self.scale_ = basis.mean, basis.scale
        self.basis_ = None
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
