"""Fit one basis: logistic regression of P against U, with λ chosen on held-out scores.

With P and U each of total weight ½, the best score is log(p_P / p_U), whatever the prior.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import expit

from pusolve.learn.penalised import has_model, lams_for_penalty
from pusolve.learn.ranking.members import Basis
from pusolve.learn.ranking.sample import Mask, Sample, balanced
from pusolve.losses import Array
from pusolve.problems import ClassificationProblem
from pusolve.rows import Indices
from pusolve.rows.columns import column_moments, dense
from pusolve.rows.inputs import Names
from pusolve.solvers import Solution, solve

_EPS = float(np.finfo(np.float64).eps)
# Multiples of the total variance. The held-out loss is flat enough for steps this long.
_LAMS = 4.0 ** -np.arange(1, 15)
_SEARCH_TOL = 1e-4  # Held-out scores have settled by this gap.
_LEAST_GAIN = 1e-4  # In log loss. A smaller one does not pay for a smaller λ.
# With more functions than this, refitting each fold is cheaper than factoring the Hessian.
_MAX_FACTORED = 1000


@dataclass(frozen=True)
class Fit:
    """A certified fit. ``coef`` is for the basis's functions; ``held_out`` scores each row."""

    solution: Solution
    lam: float
    coef: Array
    held_out: Array


def fit_basis(
    basis: Basis,
    sample: Sample,
    searched: tuple[Indices, Array] | None,
    terms: dict[str, Any],
    names: Names,
    solver: Any,
    tol: float,
) -> Fit:
    """Choose λ on the rows and weights ``searched``, or on all if None, then fit to all.

    ``terms`` holds a penalty and constraints, or nothing. They may go by the columns' ``names``.
    """
    whitening = basis.whitening()
    features = basis.features(sample.X, whitening)
    everything = _Path(features, sample, terms, names, solver)
    if searched is None or not sample.take(*searched).can_hold_out:
        lam, start, held_out = everything.search()
        solution = everything.solve(lam, start, tol)
    else:
        part = sample.take(*searched)
        lam, start, _ = _Path(features[searched[0]], part, terms, names, solver).search()
        # The penalty stands for a belief about the model, which more rows outweigh in proportion.
        lam *= sample.noise / part.noise
        solution = everything.solve(lam, start, tol)
        held_out = everything.held_out(lam, solution)
    coef = solution.coef if whitening is None else whitening @ solution.coef
    return Fit(solution, lam, coef, held_out)


def log_loss(scores: Array, labelled: Mask, weight: Array) -> float:
    """Return the loss that the fits minimise, over the rows that have a score."""
    known = ~np.isnan(scores)
    margins = np.where(labelled, scores, -scores)[known]
    return float(balanced(labelled[known], weight[known]) @ np.logaddexp(0, -margins))


def _inverse_root(matrix: Array) -> Array:
    """Return R with R·Rᵀ equal to the inverse of a positive definite matrix."""
    return linalg.lapack.dtrtri(linalg.cholesky(matrix, check_finite=False))[0]


class _Path:
    """Fits to one matrix of features at any λ, and their held-out scores."""

    def __init__(
        self, features: Any, sample: Sample, terms: dict[str, Any], names: Names, solver: Any
    ) -> None:
        self.names = names if terms else None
        self.features, self.sample, self.terms, self.solver = features, sample, terms, solver
        self.problem = self._problem(slice(None))
        self.by_folds = sample.needs_folds or bool(terms) or features.shape[1] > _MAX_FACTORED
        self.fold_starts: dict[int, Solution] = {}

    def _problem(self, rows: Any) -> ClassificationProblem:
        labelled = self.sample.labelled[rows]
        weight = balanced(labelled, self.sample.weight[rows])
        return ClassificationProblem(
            self.features[rows],
            labelled,
            lam=1.0,
            loss="logistic",
            sample_weight=weight,
            **self.terms,
        ).named(self.names)

    def solve(self, lam: float, start: Any, tol: float, *, strict: bool = True) -> Solution:
        return solve(
            self.problem.replace(lam=lam), self.solver, tol=tol, start=start, strict=strict
        )

    def search(self) -> tuple[float, Solution | None, Array]:
        """Lower λ, from a nearly constant model, until the held-out loss stops falling."""
        variance = float(column_moments(self.features, self.sample.share)[1].sum()) or 1.0
        solution, tried = None, []
        for lam in lams_for_penalty(self.problem, variance * _LAMS).tolist():
            if not self.by_folds:
                solution = self.solve(lam, solution, _SEARCH_TOL, strict=False)
            scores = self.held_out(lam, solution)
            loss = log_loss(scores, self.sample.labelled, self.sample.weight)
            tried.append((loss, lam, solution, scores))
            # Under a user's terms, the model can stay the same over many steps.
            needed = -_LEAST_GAIN if self.terms else _LEAST_GAIN
            if len(tried) > 1 and not loss < tried[-2][0] - needed:
                break
        return min(tried, key=lambda each: each[0])[1:]

    def held_out(self, lam: float, solution: Solution | None) -> Array:
        """Score each row by a fit without it; NaN where no fold holds it out."""
        if self.by_folds or solution is None:
            return self._by_folds(lam)
        return self._one_out(lam, solution)

    def _by_folds(self, lam: float) -> Array:
        sample = self.sample
        total, count = np.zeros((2, len(sample.labelled)))
        for fold, (train, test) in enumerate(zip(sample.train.T, sample.test.T, strict=True)):
            if not test.any() or len(np.unique(sample.labelled[train])) < 2:
                continue
            problem = self._problem(np.flatnonzero(train)).replace(lam=lam)
            start = self.fold_starts.get(fold)
            fit = solve(problem, self.solver, tol=_SEARCH_TOL, start=start, strict=False)
            if not has_model(fit):
                fit = solve(problem, self.solver, tol=_SEARCH_TOL)  # This raises, with the reason.
            self.fold_starts[fold] = fit
            total[test] += self.features[np.flatnonzero(test)] @ fit.coef + fit.intercept
            count += test
        return total / np.where(count > 0, count, np.nan)

    def _one_out(self, lam: float, solution: Solution) -> Array:
        """Take one Newton step towards the fit that lacks the row and its copy.

        The other rows of its kind take over its weight. Otherwise the intercept would move against
        every row that is left out, and a model that knows nothing would rank worse than chance.
        """
        labelled, share, unit = self.sample.labelled, self.sample.share, self.sample.unit
        features = dense(self.features)
        scores = features @ solution.coef + solution.intercept
        chance = expit(scores)
        slope, curvature = share * (chance - labelled), share * chance * expit(-scores)
        # Centring by the curvature takes the intercept out of the Hessian.
        mass = max(float(curvature.sum()), _EPS)
        centred = features - curvature @ features / mass
        rooted = centred * np.sqrt(curvature)[:, None]
        root = _inverse_root(rooted.T @ rooted + lam * np.eye(features.shape[1]))
        whitened = linalg.blas.dtrmm(1.0, root, centred.T, trans_a=1, overwrite_b=1).T
        leverage = np.vecdot(whitened, whitened) + 1 / mass

        kinds = slope * [labelled, ~labelled]
        pulls = whitened @ (kinds @ whitened).T + kinds.sum(axis=1) / mass
        own_pull = np.where(labelled, pulls[:, 0], pulls[:, 1])
        step = (slope * leverage - 2 * share * own_pull) / np.maximum(1 - 2 * share, _EPS)
        unit = np.unique(unit, return_inverse=True)[1]
        step, removed = (np.bincount(unit, each)[unit] for each in (step, curvature * leverage))
        return scores + step / np.maximum(1 - removed, _EPS)
