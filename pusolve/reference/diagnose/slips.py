"""The problems that people solve by mistake in place of a stated one, the simplest first."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from pusolve.errors import InputError
from pusolve.losses import LOSSES, Array, Loss
from pusolve.problems import GroupNorm, Norm, Problem, Term, l1, l2
from pusolve.public import ClassificationProblem, PUProblem, WeightedPUProblem
from pusolve.public.samples import TwoSampleProblem
from pusolve.reference.diagnose import changes, tables
from pusolve.reference.diagnose.claim import Claim, Units
from pusolve.reference.diagnose.conventions import Named, named_priors, named_weights
from pusolve.reference.diagnose.terms import values
from pusolve.rows import Block

# The losses that people use in place of each other. Those that are not convex come last of all.
_CONVEX = [LOSSES[name] for name in ("double_hinge", "logistic", "squared", "hinge")]
_CONVEX += [LOSSES["squared_hinge"], LOSSES["modified_huber"]]
_NOT_CONVEX = [LOSSES["sigmoid"], LOSSES["ramp"]]
_NORMS: Any = Norm | GroupNorm
_PRIORS = (1e-6, 1 - 1e-6)


@dataclass(frozen=True)
class Dial:
    """A number t besides λ that may be wrong. The objective is risk + λ·penalty + t·pull."""

    name: str
    stated: float
    named: Named
    risk: Term
    penalty: Term
    pull: Term
    turn: Callable[[Problem, float], Problem]
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Slip:
    """A nearby problem, and how to read the answer as one to it.

    Attributes
    ----------
    kind : str or None
        None for the stated problem.
    what : str
        Completes "The answer is optimal ...".
    dial : Dial or None
        The slip's value, where that is to be searched for.
    estimated : bool
        Whether ``value`` was worked out from the answer.
    slight : bool
        Whether only a precise answer can tell this slip from another.
    """

    kind: str | None
    value: float | str | None
    what: str
    problem: Problem
    units: Units = Units()  # noqa: RUF009
    dial: Dial | None = None
    estimated: bool = False
    slight: bool = False

    def pose(self, lam: float, t: float) -> Problem:
        """Return the problem at this λ and this setting of the dial."""
        problem = self.problem.replace(lam=lam)
        return self.dial.turn(problem, t) if self.dial else problem


def skipped_kinds(problem: Problem) -> tuple[str, ...]:
    """Return the kinds that are not tried on Dask data: they need P and U together in memory."""
    if problem.statement.in_memory or not isinstance(problem, PUProblem):
        return ()
    return "risk", "unlabeled_as_negative", "sampling"


def slips(problem: Problem, claim: Claim) -> Iterator[Slip]:
    """Yield each nearby problem in turn, so that few copies of the data exist at once."""
    if problem.layout:  # These need no intercept in the last place, which the flat form lacks.
        found = Slip(None, None, "", problem), *_penalties(problem, claim), *_signs(problem, claim)
        yield from (replace(each, problem=each.problem.flat()) for each in found if not each.dial)
        return
    if claim.theta[-1] and not problem.fit_intercept:
        what = "with a fitted intercept (fit_intercept=True)"
        yield Slip("intercept_fitted", None, what, problem.replace(fit_intercept=True))
        yield _penalized(problem)
        return
    yield Slip(None, None, "", problem)
    yield from _penalties(problem, claim)
    yield from _signs(problem, claim)
    yield from _without_intercept(problem, claim)
    if isinstance(problem, TwoSampleProblem):
        yield from _priors(problem, claim)
        yield from _risks(problem) if problem.statement.in_memory else ()
    yield from _losses(problem, _CONVEX)
    if problem.fit_intercept:
        yield _penalized(problem)
    yield from _standardized(problem) if problem.samples else ()
    if problem.statement.in_memory:
        if isinstance(problem, TwoSampleProblem):
            yield from _resampled(problem)
        elif problem.fit_intercept:
            yield from _as_linear_svc(problem)
        yield from _losses(problem, _NOT_CONVEX)


def _penalties(problem: Problem, claim: Claim) -> Iterator[Slip]:
    """Offer the constraints left out, another weight on one norm, and another norm."""
    constraints, penalty = problem.constraints, problem.statement.penalty
    for k, dropped in enumerate(constraints):
        rest = problem.replace(constraints=constraints[:k] + constraints[k + 1 :])
        yield Slip("constraints", repr(dropped), f"without the constraint {dropped!r}", rest)
    if len(constraints) > 1:
        yield Slip("constraints", "all", "without any constraint", problem.replace(constraints=()))
    if len(penalty.multiples) > 1 and problem.lam and len(problem.statement.risks) == 1:
        yield from (_weight(problem, "penalty", *each) for each in penalty.select(_NORMS))
    yield from (
        _weight(problem, "risk", *each) for each in problem.statement.risks[0].select(_NORMS)
    )
    if any(np.any(norm.weights != 1) for _, norm in penalty.select(GroupNorm)):
        even = changes.mapped(
            penalty, lambda a: replace(a, weights=1.0) if isinstance(a, GroupNorm) else a
        )
        what = "with the weight 1 on every group. Ours are by default the roots of their sizes"
        yield Slip("penalty", "unweighted_groups", what, problem.replace(penalty=even))
    powers = [getattr(norm, "q", "group") for norm in problem.statement.atoms(_NORMS)]
    if 1 in powers or "group" in powers:
        yield Slip("penalty", "l2", "for the penalty ½‖w‖²", problem.replace(penalty=l2()))
    if powers != [1] and not claim.theta[:-1].all():
        yield Slip("penalty", "l1", "for the penalty ‖w‖₁", problem.replace(penalty=l1()))


def _weight(problem: Problem, role: str, multiplier: Fraction, norm: Any) -> Slip:
    """Free the weight of one norm in the risk or the penalty. That weight includes λ."""
    pull, scaled = Term.of(norm), role == "penalty"
    rest = {"risk": problem.statement.risks[0], "penalty": problem.statement.penalty}
    rest[role] = Term(tuple(each for each in rest[role].multiples if each[1] is not norm))

    def turn(other: Problem, t: float) -> Problem:
        return other.replace(**{role: rest[role] + pull * t / (other.lam if scaled else 1)})

    stated = float(multiplier) * (problem.lam if scaled else 1)
    named = named_weights(stated, problem)
    dial = Dial(f"the weight of {norm!r}", stated, named, rest["risk"], rest["penalty"], pull, turn)
    kind = "group" if isinstance(norm, GroupNorm) else f"l{norm.q:g}" if norm.q in (1, 2) else "lq"
    return Slip(f"{kind}_weight", None, "", problem, dial=dial)


def _signs(problem: Problem, claim: Claim) -> Iterator[Slip]:
    what = "with the labels flipped: every score has the opposite sign"
    if not changes.own_loss(problem):
        what = "for −y: every coefficient has the opposite sign"
    yield Slip("sign", None, what, problem, Units(-1.0))
    if claim.theta[-1]:
        what = "for the model w·x − b: only the intercept's sign differs, as LIBSVM's rho does"
        flip = np.append(np.ones(problem.n_features), -1.0)
        yield Slip("sign", "intercept", what, problem, Units(flip))
    if isinstance(problem, TwoSampleProblem):
        swapped = problem.replace(
            X_pos=problem.X_unl,
            X_unl=problem.X_pos,
            pos_weight=problem.unl_weight,
            unl_weight=problem.pos_weight,
        )
        yield Slip("sign", "swapped", "with the labels flipped: P and U swapped", swapped)


def _risks_at(problem: Problem, theta: Array) -> list[float]:
    return [values(risk, theta[None])[0] for risk in problem.statement.risks]


def _without_intercept(problem: Problem, claim: Claim) -> Iterator[Slip]:
    if claim.theta[-1] or not problem.fit_intercept:
        return
    what = "without an intercept (fit_intercept=False)"
    yield Slip("no_intercept", None, what, problem.replace(fit_intercept=False))
    if not problem.statement.is_convex:
        return
    w, start, scale = claim.theta[:-1], claim.stated[-1], problem.lowered().scale
    # Twice, the second time around the first result, because Brent's tolerance is relative.
    for step in (1.0, 1e-6):
        found = minimize_scalar(
            lambda move, b=start: max(_risks_at(problem, np.append(w, b + move))),
            bracket=(0, step * (abs(start) + scale)),
            options={"maxiter": 60},
        )
        start += found.x if np.isfinite(found.x) else 0
    what = f"but for its intercept, which was dropped: with these coefficients it is {start:.6g}"
    yield Slip("no_intercept", "dropped", what, problem, Units(shift=start))


def _penalized(problem: Problem) -> Slip:
    what = (
        "with the intercept penalised like a coefficient, as with a column of ones, LIBLINEAR or "
        "PyTorch's weight_decay"
    )
    widened = changes.with_penalized_intercept(problem)
    return Slip("intercept_penalized", None, what, widened, Units(widened=True))


def _as_linear_svc(problem: Problem) -> Iterator[Slip]:
    loss = LOSSES["squared_hinge"]
    if changes.own_loss(problem) not in (None, loss):
        with suppress(InputError):
            other = changes.with_penalized_intercept(changes.with_loss(problem, loss))
            what = "for the squared_hinge loss with the intercept penalised, as in LinearSVC"
            yield Slip("loss", loss.name, what, other, Units(widened=True))


def _priors(problem: TwoSampleProblem, claim: Claim) -> Iterator[Slip]:
    """Offer a prior to be searched for, and any that the answer itself gives away."""
    # Above its floor the non-negative risk is the unbiased one, which is linear in the prior.
    low, high = (problem.replace(prior=prior) for prior in (0.25, 0.75))
    pull = 2 * (high.statement.risks[-1] - low.statement.risks[-1])
    terms = low.statement.risks[-1] - pull / 4, problem.statement.penalty, pull

    def turn(other: Problem, prior: float) -> Problem:
        return other.replace(prior=prior)

    dial = Dial("prior", problem.prior, named_priors(problem), *terms, turn, _PRIORS)
    yield Slip("prior", None, "", problem, dial=dial)
    if len(problem.statement.risks) > 1:  # On the floor, the floor's equation gives π.
        a, b = (np.diff(_risks_at(each, claim.theta))[0] for each in (low, high))
        if a != b and 0 < (prior := float(0.25 + 0.5 * a / (a - b))) < 1:
            what = f"for prior={prior:.5g}, not {problem.prior:.5g}"
            yield Slip("prior", prior, what, turn(problem, prior), estimated=True, slight=True)


def _losses(problem: Problem, losses: list[Loss]) -> Iterator[Slip]:
    own = changes.own_loss(problem)
    for loss in (each for each in losses if own and each != own):
        what = f"for the {loss.name} loss"
        try:
            other = changes.with_loss(problem, loss)
        except InputError:
            if not (isinstance(problem, PUProblem) and problem.statement.in_memory):
                continue
            what += ", in the weighted risk that takes it (WeightedPUProblem)"
            other = changes.recast(problem, WeightedPUProblem, loss=loss)
        # With kinks and no convexity, some local optimum lies near almost any answer.
        yield Slip(
            "loss",
            loss.name,
            what,
            other,
            slight=not (loss.convex or (loss.shape and loss.shape.width)),
        )


def _risks(problem: TwoSampleProblem) -> Iterator[Slip]:
    if not isinstance(problem, PUProblem):
        with suppress(InputError):
            other = changes.recast(problem, PUProblem)
            yield Slip("risk", "unbiased", "for the unbiased risk (PUProblem)", other)
        return
    floored = not problem.nonnegative
    name = "nonnegative" if floored else "unbiased"
    what = f"for the {name} risk (nonnegative={floored})"
    yield Slip("risk", name, what, problem.replace(nonnegative=floored))
    if problem.statement.is_convex:  # For a symmetric loss the two risks are the same.
        what = "for the weighted risk (WeightedPUProblem), which is biased with this loss"
        yield Slip("risk", "weighted", what, changes.recast(problem, WeightedPUProblem))


def _scalers(problem: Problem) -> Iterator[tuple[tables.Moments, int, str]]:
    """Yield each usual way to take the means and deviations."""
    samples = problem.samples
    pools = {"all rows": list(samples.values())} | ({"U": [samples["U"]]} if "U" in samples else {})
    has_weights = any(not isinstance(rows.weight, float) for rows in samples.values())
    for name, weighted in product(pools, (False, True)[: 1 + has_weights]):
        found = tables.moments(pools[name], weighted=weighted)
        for ddof in (0, 1):
            yield found, ddof, f"on {name}{', weighted' * weighted}, ddof={ddof}"


def _standardized(problem: Problem) -> Iterator[Slip]:
    for number, (found, ddof, how) in enumerate(_scalers(problem)):
        divisor, slip = found.divisor(ddof), partial(Slip, "standardized", slight=number > 0)
        scaled = changes.with_columns(problem, partial(Block.scaled, factors=1 / divisor))
        what = f"for features that were standardised first ({how}), and is in their units"
        if problem.fit_intercept:
            # Centring only moves the intercept, so a sparse matrix can stay sparse.
            yield slip("standardized_units", what, scaled, Units(lean=-found.mean / divisor))
        elif all(map(tables.can_centre, problem.samples.values())):
            change = partial(tables.standardised, mean=found.mean, divisor=divisor)
            yield slip("standardized_units", what, changes.with_columns(problem, change))
        what = f"for features that were scaled first ({how}, not centred), and is in their units"
        yield slip("scaled_units", what, scaled)
        what = (
            f"for features that were standardised first ({how}), with the coefficients converted "
            "back, as glmnet and lm.ridge do. That weights the penalty by each feature's spread"
        )
        yield slip("original_units", what, scaled, Units(np.append(divisor, 1.0)))


def _resampled(problem: TwoSampleProblem) -> Iterator[Slip]:
    positives, unlabeled = (rows.whole() for rows in problem.samples.values())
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
            yield Slip("sampling", name, f"under {name} sampling: {how}", other)
    for negatives in filter(None, (rest, unlabeled)):
        yield from _as_negatives(problem, Block.stack([positives, negatives]))


def _as_negatives(problem: TwoSampleProblem, table: Block) -> Iterator[Slip]:
    y, weight = np.asarray(table.y), tables.weights_of(table)
    even = weight.sum() / 2 / np.where(y > 0, weight[y > 0].sum(), weight[y < 0].sum())
    for how, weights in (("", weight), (" and balanced class weights", weight * even)):
        plain = changes.recast(
            problem, ClassificationProblem, X=table.X, y=y, sample_weight=weights
        )
        # An ordinary classifier brings its own loss.
        usual = (LOSSES[name] for name in ("logistic", "hinge", "squared"))
        for loss in filter(None, dict.fromkeys((changes.own_loss(problem), *usual))):
            what = (
                f"for ordinary classification that takes every unlabeled row as a negative, with "
                f"the {loss.name} loss{how}"
            )
            yield Slip("unlabeled_as_negative", loss.name, what, plain.replace(loss=loss))
