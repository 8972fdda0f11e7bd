"""Fit one basis: logistic regression of P against U, with λ chosen on held-out scores.

With P and U each of total weight ½, the best score is log(p_P / p_U), whatever the prior.
"""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pusolve.learn.ranking.members import Basis
from pusolve.learn.sample import Mask, Sample, balanced
from pusolve.losses import Array
from pusolve.public import ClassificationProblem
from pusolve.rows import Indices
from pusolve.rows.columns import column_moments
from pusolve.rows.inputs import Names
from pusolve.solvers import Path, Solution, solve
from pusolve.statistics.cross_validation import FoldLoop, has_model
from pusolve.statistics.one_step import one_out_scores
from pusolve.statistics.selection import coarse_lams

# Multiples of the total variance. The held-out loss is flat enough for steps this long.
_LAMS = 4.0 ** -np.arange(1, 15)
_REACH = 2  # One fit foretells the loss well enough to look so many steps away.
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


def log_loss(scores: Array, labelled: Mask, weight: Array) -> float:
    """Return the loss that the fits minimise, over the rows that have a score."""
    known = ~np.isnan(scores)
    margins = np.where(labelled, scores, -scores)[known]
    return float(balanced(labelled[known], weight[known]) @ np.logaddexp(0, -margins))


def ratio_problem(X: Any, labelled: Mask, weight: Array, lam: float = 1.0, **terms: Any) -> Any:
    """Return the problem whose best score is the log density ratio."""
    options = {"loss": "logistic", "sample_weight": balanced(labelled, weight), **terms}
    return ClassificationProblem(X, labelled, lam=lam, **options)


@dataclass
class Fitter:
    """Fits one basis after another. Each search starts at the ``place`` where the last one ended.

    ``terms`` holds a penalty and constraints, or nothing. They may go by the columns' ``names``.
    """

    terms: dict[str, Any]
    names: Names
    solver: Any
    tol: float
    by_folds: bool
    place: int = 2

    def fit(self, basis: Basis, sample: Sample, searched: tuple[Indices, Array] | None) -> Fit:
        """Choose λ on the rows and weights ``searched``, or on all if None, then fit to all."""
        gc.collect(1)  # A solve leaves cycles, which would keep the last basis's features alive.
        whitening = basis.whitening()
        whole = part = sample.on(basis.features(sample.X, whitening))
        if searched is not None and sample.take(*searched).can_hold_out:
            part = whole.take(*searched)
        lams = (float(column_moments(part.X, part.share)[1].sum()) or 1.0) * _LAMS
        by_folds = self.by_folds or self.terms or whole.X.shape[1] > _MAX_FACTORED
        if self.terms.get("penalty") is not None:
            lams = coarse_lams(self._problem(part))
        lam, start, held_out = (self._by_folds if by_folds else self._one_out)(part, lams)
        # The penalty stands for a belief about the model, which more rows outweigh in proportion.
        problem = self._problem(whole).replace(lam=lam * (whole.noise / part.noise))
        solution = solve(problem, self.solver, tol=self.tol, start=start)
        if not by_folds:
            [held_out] = one_out_scores(problem, solution, [problem.lam], whole.unit)
        elif part is not whole:
            held_out = self._by_folds(whole, np.array([problem.lam]))[2]
        coef = solution.coef if whitening is None else whitening @ solution.coef
        return Fit(solution, problem.lam, coef, held_out)

    def _problem(self, sample: Sample, train: Mask | bool = True) -> Any:
        problem = ratio_problem(sample.X, sample.labelled, sample.weight * train, **self.terms)
        return problem.named(self.names) if self.terms else problem

    def _turn(self, losses: Sequence[float]) -> int:
        """Return the best place before the held-out loss stops falling."""
        # Under a user's terms, the model can stay the same over many steps.
        falls = np.diff(losses) < (_LEAST_GAIN if self.terms else -_LEAST_GAIN)
        return int(np.argmin(losses[: [*falls, False].index(False) + 2]))

    def _one_out(self, sample: Sample, lams: Array) -> tuple[float, Solution | None, Any]:
        """Move λ until its neighbours, by leave-one-out, promise no better.

        One step flatters a smaller λ, so only a larger one is taken without a fit of its own.
        """
        whole, solution, tried = self._problem(sample), None, set[int]()
        losses = np.full(len(lams), np.nan)
        while not tried & {self.place, self.place + 1}:
            problem = whole.replace(lam=lams[self.place])
            solution = solve(problem, self.solver, tol=_SEARCH_TOL, start=solution, strict=False)
            near = [k for k in range(len(lams)) if abs(k - self.place) <= _REACH and k not in tried]
            scores = one_out_scores(problem, solution, lams[near], sample.unit)
            losses[near] = [log_loss(each, sample.labelled, sample.weight) for each in scores]
            tried.add(self.place)
            known = np.flatnonzero(~np.isnan(losses))
            self.place = int(known[self._turn(losses[known].tolist())])
        return float(lams[self.place]), solution, None

    def _by_folds(self, sample: Sample, lams: Array) -> tuple[float, Any, Any]:
        """Lower λ until the loss stops falling. A row that no fold holds out scores NaN."""
        train, test = (each.T[sample.usable_folds] for each in (sample.train, sample.test))
        problems = [self._problem(sample, rows) for rows in train]
        names = [f"fold {k}" for k in range(len(train))]
        loop = FoldLoop(problems.__getitem__, names, _SEARCH_TOL, solver=self.solver, strict=False)

        def model(fold: int, path: Path) -> tuple[Array, float]:
            if not has_model(path)[0]:  # This raises, with the reason.
                solve(problems[fold].replace(lam=path.lams[0]), self.solver, tol=_SEARCH_TOL)
            return path.coefs[0], path.intercepts[0]

        tried, losses = [], []
        for lam in lams.tolist():
            models = loop.run(np.array([lam]), model)
            scores = np.array([sample.X @ coef + intercept for coef, intercept in models])
            held_out = (scores * test).sum(axis=0) / np.where(test.any(0), test.sum(0), np.nan)
            tried.append((lam, models[0], held_out))
            losses.append(log_loss(held_out, sample.labelled, sample.weight))
            if self._turn([*losses, -np.inf]) < len(losses):
                break
        return tried[self._turn(losses)]
