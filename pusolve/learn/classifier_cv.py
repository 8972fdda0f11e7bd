"""A PU classifier that chooses its penalty and its basis by cross-validation."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import NegativeRiskWarning, PusolveWarning, unknown_choice
from pusolve.learn.basis import check_n_centers
from pusolve.learn.classifier_base import BasePUClassifier
from pusolve.learn.features import Features, fit_features
from pusolve.learn.inputs import decline_dask, descending_lams, make_rng, validated
from pusolve.learn.risk import risk_of_table
from pusolve.learn.search import Indices, Table, default_lams, explore_path, make_folds
from pusolve.losses import Array
from pusolve.solvers import Solution, solve, solve_path
from pusolve.solvers.progress import Progress, reporter

# Multiples of the median distance between rows, smoothest first. None is the linear model.
_WIDTHS: dict[str, list[float | None]] = {
    "auto": [None, 1.0, 0.5, 0.25],
    "linear": [None],
    "gaussian": [1.0, 0.5, 0.25],
}
# Only the signs of the held-out scores count, and they have settled by this gap.
_FOLD_TOL = 1e-4


class PUClassifierCV(BasePUClassifier):
    """A PU classifier that chooses λ and its basis by the cross-validated zero-one PU risk.

    Positives and unlabeled rows are split separately, and scaling and basis are fitted inside each
    fold. A fold trains on at most 20,000 rows of each kind; the final model is fitted to all.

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
        The size of a Gaussian basis, as in ``GaussianBasis``.
    cv : int, splitter or list of (train, test) indices, default 5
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
        The choice. Ties go to the smoother basis, then to the larger λ.
    lams_ : array
        The candidates for the chosen basis, from the largest down.
    cv_risk_ : float
        The estimated error rate of the choice, clipped to [0, 1]. Having been chosen, it is
        optimistic, and with few positives it is noisy.
    cv_results_ : dict of arrays
        For each candidate: ``basis``, ``width`` (a multiple of the median distance, NaN for the
        linear model), ``lam``, and ``mean_risk`` and ``std_risk`` over the folds.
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
        loss: str = "double_hinge",
        lams: ArrayLike | None = None,
        basis: str = "auto",
        n_centers: int | None = 200,
        cv: Any = 5,
        sampling: str = "two-sample",
        pos_label: Any = None,
        nonnegative: bool = False,
        fit_intercept: bool = True,
        solver: Any = "auto",
        tol: float = 1e-8,
        random_state: Any = 0,
        progress: Progress = False,
    ) -> None:
        self.prior = prior
        self.loss = loss
        self.lams = lams
        self.basis = basis
        self.n_centers = n_centers
        self.cv = cv
        self.sampling = sampling
        self.pos_label = pos_label
        self.nonnegative = nonnegative
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.random_state = random_state
        self.progress = progress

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
        seed = int(make_rng(self.random_state).integers(2**31))
        folds = make_folds(self.cv, table, groups, seed)

        with reporter(self.progress) as report, warnings.catch_warnings():
            if lams is None or len(lams) > 1:
                # Held-out rows judge overfitting better than the sign of the training risk.
                warnings.simplefilter("ignore", NegativeRiskWarning)
            say = report or (lambda line: None)
            if self.prior == "auto":
                say("estimating the prior")
            self._set_prior(X, labelled, table.weight)
            width = self._choose(*self._cross_validate(table, folds, lams, seed, say))
            say(f"fitting all rows at λ = {self.lam_:g}")
            self._refit(table, width, seed)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return each row's score; above 0 means positive."""
        check_is_fitted(self, "solution_")
        features = Features(self.mean_, self.scale_, self.basis_)
        return features.combine(validated(self, X, reset=False), self.coef_) + self.intercept_

    def _features(self, table: Table, widths: list[float | None], seed: int) -> list[Features]:
        return fit_features(
            table.X,
            table.weight,
            widths,
            standardise=self.basis != "linear",
            centre=self.fit_intercept,
            n_centers=self.n_centers,
            seed=seed,
        )

    def _cross_validate(
        self,
        table: Table,
        folds: list[tuple[Indices, Indices]],
        lams: Array | None,
        seed: int,
        say: Any,
    ) -> tuple[list[Array], list[Array]]:
        """Return, for each basis, its grid and its risks, with one row a fold."""
        widths = _WIDTHS[self.basis]
        grids = [] if lams is None else [lams] * len(widths)
        risks: list[list[list[float]]] = [[] for _ in widths]
        options = {"solver": self.solver, "tol": max(self.tol, _FOLD_TOL), "strict": False}
        uncertified = 0
        for number, rows in enumerate(folds, start=1):
            train, held_out = map(table.take, rows)
            for index, features in enumerate(self._features(train, widths, seed)):
                name = "linear" if widths[index] is None else f"Gaussian, width {widths[index]:g}"
                say(f"fold {number} of {len(folds)}: {name}")
                posed = replace(train, X=features.transform(train.X))
                problem = self._problem(
                    posed.X, posed.labelled, posed.problem_weight, 1.0, prior=self.prior_
                )
                risk = partial(self._risk, replace(held_out, X=features.transform(held_out.X)))
                if index < len(grids):
                    path = solve_path(problem, grids[index], **options)
                else:
                    grid = default_lams(posed, own_units=self.basis == "linear")
                    path = explore_path(problem, grid, risk, **options)
                    grids.append(grid[: len(path)])
                risks[index].append([risk(solution) for solution in path])
                uncertified += sum(each.status not in ("optimal", "local") for each in path)
        if uncertified:
            warnings.warn(
                f"{uncertified} of the fits in cross-validation were not certified, so their "
                "risks may be off. Raise the smallest lam, or standardise the features.",
                PusolveWarning,
                stacklevel=3,
            )
        return grids, [np.array(each) for each in risks]

    def _risk(self, held_out: Table, solution: Solution) -> float:
        if solution.status == "failed":
            return 2.0  # Worse than any classifier's estimate.
        signs = np.where(held_out.X @ solution.coef + solution.intercept > 0, 1.0, -1.0)
        return risk_of_table(
            signs, held_out.labelled, held_out.weight, self.sampling, prior=self.prior_
        )

    def _choose(self, grids: list[Array], risks: list[Array]) -> float | None:
        """Record the results and the choice, and return its width."""
        widths = _WIDTHS[self.basis]
        owner = np.repeat(np.arange(len(widths)), [len(grid) for grid in grids])
        by_fold = np.hstack(risks)
        self.cv_results_ = {
            "basis": np.array(["linear" if w is None else "gaussian" for w in widths])[owner],
            "width": np.array(widths, dtype=np.float64)[owner],
            "lam": np.concatenate(grids),
            "mean_risk": by_fold.mean(axis=0),
            "std_risk": by_fold.std(axis=0),
        }
        # Rounded, so that the order of a sum does not break ties.
        best = self.best_index_ = int(np.argmin(self.cv_results_["mean_risk"].round(12)))
        self.lams_ = grids[owner[best]]
        self.lam_ = float(self.cv_results_["lam"][best])
        self.cv_risk_ = float(np.clip(self.cv_results_["mean_risk"][best], 0, 1))
        return widths[owner[best]]

    def _refit(self, table: Table, width: float | None, seed: int) -> None:
        if not table.weight.all():
            table = table.take(np.flatnonzero(table.weight))
        [features] = self._features(table, [width], seed)
        Z = features.transform(table.X)
        problem = self._problem(
            Z, table.labelled, table.problem_weight, self.lam_, prior=self.prior_
        )
        self._keep(solve(problem, self.solver, tol=self.tol))
        self.mean_, self.scale_ = features.mean, features.scale
        self.basis_, self.whitening_ = features.basis, features.whitening
        if self.whitening_ is not None:
            self.coef_ = self.whitening_ @ self.solution_.coef
