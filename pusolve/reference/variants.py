"""The problems that people solve by mistake in place of a stated one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from pusolve.losses import Array
from pusolve.problems import (
    ClassificationProblem,
    Problem,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
)
from pusolve.problems.base import MarginProblem
from pusolve.problems.samples import TwoSampleProblem
from pusolve.reference import tables
from pusolve.reference.claim import Claim
from pusolve.reference.family import Risk, samples_of
from pusolve.rows import Block
from pusolve.solvers.session import is_nonnegative, is_ramp

_UNBIASED = ("double_hinge", "logistic", "squared")
_ALL_LOSSES = (*_UNBIASED, "hinge", "ramp")


@dataclass(frozen=True)
class Variant:
    """A nearby problem, with the answer in its units. ``kind`` is None for the stated problem."""

    kind: str | None
    value: float | str | None
    what: str  # Completes "The answer is optimal ...".
    problem: Problem
    claim: Claim

    @property
    def seeks_prior(self) -> bool:
        return self.kind == "prior" and self.value is None


def in_memory(problem: Problem) -> bool:
    return all(rows.in_memory for rows in samples_of(problem))


def skipped_kinds(problem: Problem) -> tuple[str, ...]:
    """Return the kinds that are not tried on Dask data: they need P and U together in memory."""
    if in_memory(problem) or not isinstance(problem, PUProblem):
        return ()
    return "risk", "unlabeled_as_negative", "sampling"


def variants(problem: Problem, claim: Claim) -> Iterator[Variant]:
    """Yield each nearby problem in turn, so that few copies of the data exist at once."""
    if claim.theta[-1] and not problem.fit_intercept:
        what = "with a fitted intercept (fit_intercept=True)"
        yield Variant("intercept_fitted", None, what, problem.replace(fit_intercept=True), claim)
        yield from _penalized(problem, claim)
        return
    yield Variant(None, None, "", problem, claim)
    yield from _signs(problem, claim)
    yield from _without_intercept(problem, claim)
    if isinstance(problem, TwoSampleProblem):
        yield from _priors(problem, claim)
    if isinstance(problem, MarginProblem):
        yield from _losses(problem, claim)
    if problem.fit_intercept:
        yield from _penalized(problem, claim)
    yield from _standardized(problem, claim)
    if isinstance(problem, TwoSampleProblem) and in_memory(problem):
        yield from _resampled(problem, claim)


def _with_tables(problem: Problem, change: Callable[[Any], Any], added: int = 0) -> Problem:
    width, names = problem.n_features + added, problem._MATRICES
    return problem.replace(**{n: tables.changed(getattr(problem, n), change, width) for n in names})


def _recast(problem: TwoSampleProblem, kind: Any, **changes: Any) -> Problem:
    """Pose the same data and settings as another class of PU problem."""
    shared = {field.name: getattr(problem, field.name) for field in fields(WeightedPUProblem)}
    return kind(**shared | changes)


def _signs(problem: Problem, claim: Claim) -> Iterator[Variant]:
    what = "with the labels flipped: every score has the opposite sign"
    if isinstance(problem, RidgeProblem):
        what = "for −y: every coefficient has the opposite sign"
    yield Variant("sign", None, what, problem, claim.mapped(np.negative))
    if claim.theta[-1]:
        what = "for the model w·x − b: only the intercept's sign differs, as LIBSVM's rho does"
        flip = np.append(np.ones(problem.n_features), -1.0)
        yield Variant("sign", "intercept", what, problem, claim.mapped(flip.__mul__))
    if isinstance(problem, TwoSampleProblem):
        swapped = problem.replace(
            X_pos=problem.X_unl,
            X_unl=problem.X_pos,
            pos_weight=problem.unl_weight,
            unl_weight=problem.pos_weight,
        )
        yield Variant("sign", "swapped", "with the labels flipped: P and U swapped", swapped, claim)


def _without_intercept(problem: Problem, claim: Claim) -> Iterator[Variant]:
    if claim.theta[-1] or not problem.fit_intercept:
        return
    what = "without an intercept (fit_intercept=False)"
    yield Variant("no_intercept", None, what, problem.replace(fit_intercept=False), claim)
    if is_ramp(problem):
        return
    risk, w, start = Risk.of(problem), claim.theta[:-1], claim.stated[-1]
    # Twice, the second time around the first result, because Brent's tolerance is relative.
    for step in (1.0, 1e-6):
        found = minimize_scalar(
            lambda move, b=start: risk([np.append(w, b + move)])[0],
            bracket=(0, step * (abs(start) + np.sqrt(risk.baseline))),
            options={"maxiter": 60},
        )
        start += found.x if np.isfinite(found.x) else 0
    shift = np.append(0 * w, start)
    what = f"but for its intercept, which was dropped: with these coefficients it is {start:.6g}"
    yield Variant("no_intercept", "dropped", what, problem, claim.mapped(shift.__add__))


def _penalized(problem: Problem, claim: Claim) -> Iterator[Variant]:
    def widen(theta: Array) -> Array:
        return np.append(theta, 0.0)

    what = "with the intercept penalised like a coefficient, as with a column of ones or LIBLINEAR"
    widened = _with_tables(problem, tables.with_ones, 1).replace(fit_intercept=False)
    yield Variant("intercept_penalized", None, what, widened, claim.mapped(widen, widen))


def _priors(problem: TwoSampleProblem, claim: Claim) -> Iterator[Variant]:
    """Offer a prior to be searched for (value None), and any that the answer itself gives away."""
    if not is_nonnegative(problem):
        yield Variant("prior", None, "", problem, claim)
        return
    # Above its floor this risk is the unbiased one. On the floor, the floor's equation gives π.
    yield Variant("prior", None, "", problem.replace(nonnegative=False), claim)
    low, high = (
        np.subtract(*Risk.of(problem.replace(prior=prior)).pieces([claim.theta]))[0]
        for prior in (0.25, 0.75)
    )
    if low != high and 0 < (prior := float(0.25 + 0.5 * low / (low - high))) < 1:
        yield Variant("prior", prior, "", problem.replace(prior=prior), claim)


def _losses(problem: MarginProblem, claim: Claim) -> Iterator[Variant]:
    unbiased = isinstance(problem, PUProblem)
    for loss in _UNBIASED if unbiased else _ALL_LOSSES:
        if loss != problem.loss:
            yield Variant("loss", loss, f"for the {loss} loss", problem.replace(loss=loss), claim)
    if not (isinstance(problem, TwoSampleProblem) and in_memory(problem)):
        return
    if not unbiased:
        if problem.loss in _UNBIASED:
            what = "for the unbiased risk (PUProblem)"
            yield Variant("risk", "unbiased", what, _recast(problem, PUProblem), claim)
        return
    for loss in ("hinge", "ramp"):
        what = f"for the {loss} loss, in the weighted risk that takes it (WeightedPUProblem)"
        yield Variant("loss", loss, what, _recast(problem, WeightedPUProblem, loss=loss), claim)
    what = "for the weighted risk (WeightedPUProblem), which is biased with this loss"
    yield Variant("risk", "weighted", what, _recast(problem, WeightedPUProblem), claim)
    floored = not is_nonnegative(problem)
    name = "nonnegative" if floored else "unbiased"
    what = f"for the {name} risk (nonnegative={floored})"
    yield Variant("risk", name, what, problem.replace(nonnegative=floored), claim)


def _scalers(problem: Problem) -> Iterator[tuple[tables.Moments, int, str]]:
    """Yield each usual way to take the means and deviations."""
    samples = samples_of(problem)
    pools = {"all rows": samples} | ({"U": samples[1:]} if len(samples) > 1 else {})
    has_weights = any(not isinstance(rows.weight, float) for rows in samples)
    for name, weighted in product(pools, (False, True)[: 1 + has_weights]):
        found = tables.moments(*pools[name], weighted=weighted)
        for ddof in (0, 1):
            yield found, ddof, f"on {name}{', weighted' * weighted}, ddof={ddof}"


def _standardized(problem: Problem, claim: Claim) -> Iterator[Variant]:
    for found, ddof, how in _scalers(problem):
        divisor = found.divisor(ddof)
        scaled = _with_tables(problem, partial(tables.scaled, divisor=divisor))
        as_given = f"for features that were standardised first ({how}), and is in their units"
        if problem.fit_intercept:
            # Centring only moves the intercept, so a sparse matrix can stay sparse.
            centre = np.append(found.mean / divisor, 0.0)
            shifted = claim.mapped(partial(_shift, -centre), partial(_shift, np.abs(centre)))
            yield Variant("standardized", "standardized_units", as_given, scaled, shifted)
        elif all(map(tables.can_centre, samples_of(problem))):
            change = partial(tables.standardised, mean=found.mean, divisor=divisor)
            centred = _with_tables(problem, change)
            yield Variant("standardized", "standardized_units", as_given, centred, claim)
        what = f"for features that were scaled first ({how}, not centred), and is in their units"
        yield Variant("standardized", "scaled_units", what, scaled, claim)
        what = (
            f"for features that were standardised first ({how}), with the coefficients converted "
            "back, as glmnet does. That weights the penalty by each feature's variance"
        )
        stretch = np.append(divisor, 1.0).__mul__
        yield Variant(
            "standardized", "original_units", what, scaled, claim.mapped(stretch, stretch)
        )


def _shift(by: Array, theta: Array) -> Array:
    return np.append(theta[:-1], theta[-1] + by @ theta)


def _resampled(problem: TwoSampleProblem, claim: Claim) -> Iterator[Variant]:
    positives, unlabeled = problem._positives.whole(), problem._rows.whole()
    # If U holds every positive, the stated sampling is one-sample, and the other leaves them out.
    rest = tables.without(unlabeled, positives)
    share = positives.total(1.0) / (positives.total(1.0) + unlabeled.total(1.0))
    whole = Block.stack([positives, unlabeled])
    options = [("one-sample", "U is every row, the labelled ones included", whole, problem.prior)]
    how = "U is every row, and the prior is the share of positives among them all"
    options.append(("one-sample", how, whole, share + (1 - share) * problem.prior))
    if rest is not None:
        options.append(("two-sample", "U is only the rows without a label", rest, problem.prior))
        share = positives.total(1.0) / unlabeled.total(1.0)
        how = "U is the rows without a label, and the prior is the share of positives among them"
        options.append(("two-sample", how, rest, (problem.prior - share) / (1 - share)))
    for name, how, block, prior in options:
        if 0 < prior < 1:
            other = problem.replace(X_unl=block.X, unl_weight=tables.weights_of(block), prior=prior)
            yield Variant("sampling", name, f"under {name} sampling: {how}", other, claim)
    for negatives in filter(None, (rest, unlabeled)):
        yield from _as_negatives(problem, Block.stack([positives, negatives]), claim)


def _as_negatives(problem: TwoSampleProblem, table: Block, claim: Claim) -> Iterator[Variant]:
    y, weight = np.asarray(table.y), tables.weights_of(table)
    even = weight.sum() / 2 / np.where(y > 0, weight[y > 0].sum(), weight[y < 0].sum())
    for how, weights in (("", weight), (" and balanced class weights", weight * even)):
        supervised = ClassificationProblem(
            table.X,
            y,
            lam=problem.lam,
            loss=problem.loss,
            loss_scale=problem.loss_scale,
            fit_intercept=problem.fit_intercept,
            sample_weight=weights,
        )
        # An ordinary classifier brings its own loss.
        for loss in dict.fromkeys((problem.loss, "logistic", "hinge", "squared")):
            what = (
                f"for ordinary classification that takes every unlabeled row as a negative, with "
                f"the {loss} loss{how}"
            )
            yield Variant("unlabeled_as_negative", loss, what, supervised.replace(loss=loss), claim)
