"""Name the nearby problems that an answer solves, where the evidence is beyond chance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np

from pusolve.problems import Problem
from pusolve.problems.samples import TwoSampleProblem
from pusolve.reference.claim import Claim, largest_mismatch
from pusolve.reference.conventions import Named, named_lams, named_priors
from pusolve.reference.family import Family, Risk
from pusolve.reference.search import EXACT, Search, Trial
from pusolve.reference.variants import Variant, variants
from pusolve.reference.verdict import Diagnosis
from pusolve.solvers.session import is_nonnegative

_DECISIVE = 20  # A simpler explanation gives way only to one that matches this much better.


@dataclass(frozen=True)
class _Explanation:
    """A complete account of the answer: one slip, or one slip and a changed λ."""

    diagnoses: tuple[Diagnosis, ...]
    n_fitted: int
    mismatch: float


def diagnose(
    problem: Problem, claim: Claim, tol: float, excess: float, report: Callable[[str], None] | None
) -> tuple[Diagnosis, ...]:
    """Return the diagnoses of an answer whose ``excess`` in ``problem`` is too large."""
    found: list[_Explanation] = []
    for variant in variants(problem, claim):
        if report:
            report(f"looking for a slip of kind {variant.kind or 'lam'}")
        # Once one slip explains everything, only its equals are of interest.
        settled = any(len(each.diagnoses) == 1 and each.mismatch <= EXACT for each in found)
        found += _explain(problem, variant, tol, excess, vary_lam=not settled)
    if not found:
        return ()
    sharpest = max(min(each.mismatch for each in found), EXACT)
    found = [each for each in found if each.mismatch <= _DECISIVE * sharpest]
    fewest = min(len(each.diagnoses) for each in found)
    found = [each for each in found if len(each.diagnoses) == fewest]
    found.sort(key=lambda each: (each.n_fitted, max(each.mismatch, EXACT)))
    by_kind: dict[str, tuple[Diagnosis, ...]] = {}
    for each in found:
        by_kind.setdefault(each.diagnoses[0].kind, each.diagnoses)
    return tuple(diagnosis for diagnoses in by_kind.values() for diagnosis in diagnoses)


def _explain(
    stated: Problem, variant: Variant, tol: float, excess: float, *, vary_lam: bool
) -> Iterator[_Explanation]:
    """Try the stated and the recognised values first, and only then values fitted to the answer."""
    vary_prior = variant.kind == "prior" and variant.value is None
    family = Family.of(variant.problem, variant.claim.theta, vary_prior=vary_prior)
    if family is None:
        return
    search = Search(variant.problem, family, variant.claim, tol, excess)
    lam_names = named_lams(stated, variant.problem) if vary_lam else {}
    prior_names: Named = {}
    if variant.kind == "prior" and isinstance(stated, TwoSampleProblem):
        prior_names = named_priors(stated)
    lams: list[float | None] = [stated.lam] * (variant.kind is not None)
    lams += [*lam_names, None] if vary_lam else []
    priors: list[float | None] = [*prior_names, None] if vary_prior else [0.0]

    def complexity(option: tuple[float | None, float | None]) -> tuple[bool, int]:
        return option[0] != stated.lam, option.count(None)

    for (_, n_fitted), options in groupby(
        sorted(product(lams, priors), key=complexity), complexity
    ):
        exact = False
        for lam, prior in options:
            trial = search.fit(lam, prior)
            if trial is None or not trial.certified:
                continue
            # The intercept's condition fixes a prior, so that uses up no coefficient.
            used = (lam is None) + (prior is None and not stated.fit_intercept)
            if variant.kind == "prior" and not vary_prior:
                used += 1
            limit = largest_mismatch(int(np.count_nonzero(search.columns.spread)), used)
            if trial.mismatch > min(limit, 1e-3 if n_fitted else 1):
                continue
            if vary_prior and is_nonnegative(stated) and _below_floor(stated, variant, trial):
                continue
            diagnoses = _describe(stated, variant, search, trial, lam_names, prior_names)
            yield _Explanation(diagnoses, n_fitted, trial.mismatch)
            exact |= trial.mismatch <= EXACT
        if exact:
            return


def _below_floor(stated: Problem, variant: Variant, trial: Trial) -> bool:
    """Whether the unbiased risk, on which a prior was sought, differs here from the stated one."""
    unbiased, floor = Risk.of(stated.replace(prior=trial.prior)).pieces([variant.claim.theta])
    return bool(unbiased[0] < floor[0])


def _describe(
    stated: Problem,
    variant: Variant,
    search: Search,
    trial: Trial,
    lam_names: Named,
    prior_names: Named,
) -> tuple[Diagnosis, ...]:
    def loosely(lam_factor: float, prior_factor: float) -> str:
        """Say so if values 2% away fit as well, as they do at a corner of a hinge loss."""
        for power in (1, -1):
            lam, prior = trial.lam * lam_factor**power, trial.prior * prior_factor**power
            near = search.at(lam, prior) if prior < 1 else None
            if near and near.certified and near.mismatch <= max(1.5 * trial.mismatch, EXACT):
                return " Other values near it fit as well."
        return ""

    slips: list[tuple[str, float | str | None, str]] = []
    if variant.kind == "prior" and isinstance(stated, TwoSampleProblem):
        prior = trial.prior if variant.value is None else float(variant.value)
        close = [name for name in prior_names if abs(name - prior) <= 1e-4 * name]
        why = f" That is {prior_names[close[0]]}." if close else ""
        vague = loosely(1, 1.02) if variant.value is None else ""
        slips.append(
            ("prior", prior, f"for prior={prior:.6g}, not {stated.prior:.6g}.{why}{vague}")
        )
    elif variant.kind is not None:
        slips.append((variant.kind, variant.value, f"{variant.what}."))
    if trial.lam != stated.lam:
        ratio = f" That is {trial.lam / stated.lam:.4g} times as much." if stated.lam else ""
        why = f" That is {lam_names[trial.lam]}." if trial.lam in lam_names else ratio
        vague = loosely(1.02, 1) if trial.lam else ""
        slips.append(
            ("lam", trial.lam, f"for lam={trial.lam:.6g}, not {stated.lam:.6g}.{why}{vague}")
        )
    lead = "Up to its rounding, the answer" if trial.needs_rounding else "The answer"
    if len(slips) == 1:
        kind, value, what = slips[0]
        return (Diagnosis(kind, value, f"{lead} is optimal {what}", trial.excess),)
    (kind, value, what), (_, lam, what_lam) = slips
    return (
        Diagnosis(kind, value, f"{lead} is optimal, under another λ, {what}", trial.excess, "lam"),
        Diagnosis("lam", lam, f"With that change it is optimal {what_lam}", trial.excess, kind),
    )
