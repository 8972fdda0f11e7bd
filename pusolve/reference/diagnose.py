"""Name the nearby problems that an answer solves, where the evidence is beyond chance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product

import numpy as np

from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.problems.samples import TwoSampleProblem
from pusolve.reference.claim import Claim, largest_mismatch
from pusolve.reference.conventions import Named, named_lams, named_priors
from pusolve.reference.family import Family, Risk
from pusolve.reference.search import EXACT, Search, Trial
from pusolve.reference.tables import Moments
from pusolve.reference.variants import Variant, variants
from pusolve.reference.verdict import Diagnosis
from pusolve.solvers.session import is_nonnegative

Option = tuple[float | None, float | None]  # λ and the prior; None is to be fitted.


@dataclass(frozen=True)
class _Explanation:
    """A certified account of the answer: one slip, or one slip and a changed λ."""

    diagnoses: tuple[Diagnosis, ...]  # Empty if the match could be chance.
    n_slips: int
    n_fitted: int
    mismatch: float

    def gives_way_to(self, other: "_Explanation") -> bool:
        return bool(other.diagnoses) and self.is_beaten_by(
            other.n_slips, other.n_fitted, other.mismatch
        )

    def is_beaten_by(self, n_slips: int, n_fitted: int, mismatch: float) -> bool:
        """Whether that match is decisively better. One more fitted slip can fit mere noise."""
        elaborate = n_slips > self.n_slips and n_fitted > self.n_fitted
        factor = 1000 if elaborate and self.diagnoses else 20
        return self.mismatch > factor * max(mismatch, EXACT)


@dataclass(frozen=True)
class Inquiry:
    """An answer whose ``excess`` in the stated ``problem`` is more than ``tol`` allows."""

    problem: Problem
    claim: Claim
    columns: Moments
    tol: float
    excess: float

    @cached_property
    def _downhill(self) -> Array:
        return -Risk.of(self.problem).gradient_at_zero()[:-1]

    @cached_property
    def is_first_step(self) -> bool:
        """Whether the coefficients point down the gradient at zero, as a solver's first step does.

        While no score has reached a kink, every such answer is optimal for a hinge under some λ,
        and all losses come near that as λ grows.
        """
        w, down = self.claim.theta[:-1], self._downhill
        if not down @ w > 0:
            return False
        beside = w - down * (down @ w) / (down @ down)
        slack = np.linalg.norm(self.claim.rounding[:-1]) + 1e-5 * np.linalg.norm(w)
        return bool(np.linalg.norm(beside) <= slack)

    def diagnoses(self, report: Callable[[str], None] | None) -> tuple[Diagnosis, ...]:
        """Return the diagnoses, best first."""
        found: list[_Explanation] = []
        for variant in variants(self.problem, self.claim):
            if report:
                report(f"looking for a slip of kind {variant.kind or 'lam'}")
            found += self._explain(variant, [each for each in found if len(each.diagnoses) == 1])
        return _ranked(found)

    def _explain(self, variant: Variant, rivals: list[_Explanation]) -> Iterator[_Explanation]:
        """Try the stated and the recognised values first, and only then fitted ones."""
        stated = self.problem
        family = Family.of(variant.problem, variant.claim.theta, vary_prior=variant.seeks_prior)
        if family is None:
            return
        search = Search(variant.problem, family, variant.claim, self.tol, self.excess)
        lam_names = named_lams(stated, variant.problem)
        prior_names: Named = {}
        if variant.kind == "prior" and isinstance(stated, TwoSampleProblem):
            prior_names = named_priors(stated)
        lams: list[float | None] = [stated.lam] if variant.kind else []
        lams += [*lam_names, None]
        priors: list[float | None] = [*prior_names, None] if variant.seeks_prior else [0.0]

        def complexity(option: Option) -> tuple[bool, int]:
            return option[0] != stated.lam, option.count(None)

        options = sorted(product(lams, priors), key=complexity)
        for (changes_lam, n_fitted), equals in groupby(options, complexity):
            n_slips, exact = (variant.kind is not None) + changes_lam, False
            # Skip a pair if even an exact match would lose to a single slip that is already known.
            if n_slips == 2 and not all(r.is_beaten_by(2, n_fitted, EXACT) for r in rivals):
                continue
            for option in equals:
                trial = search.fit(*option)
                if not (trial and trial.certified):
                    continue
                diagnoses: tuple[Diagnosis, ...] = ()
                if self._convinces(variant, search, option, trial):
                    diagnoses = _describe(stated, variant, search, trial, lam_names, prior_names)
                    exact |= trial.mismatch <= EXACT
                yield _Explanation(diagnoses, n_slips, n_fitted, trial.mismatch)
            if exact:
                return

    def _convinces(self, variant: Variant, search: Search, option: Option, trial: Trial) -> bool:
        """Whether a certified trial matches too well for that to be chance."""
        stated, fits_lam = self.problem, option[0] is None
        fits_prior = option[1] is None or (variant.kind == "prior" and not variant.seeks_prior)
        fitted, telling = fits_lam or fits_prior, search.columns.spread > 0
        # A fitted value can match a coefficient of one or two digits whatever produced it.
        n_features = int(np.count_nonzero(telling & variant.claim.sharp if fitted else telling))
        # The intercept's condition fixes a prior, though at a kink only to within one row.
        # Beside a fitted λ it needs a coefficient of its own: descent in a plane mimics the pair.
        doubtful = n_features <= 2 if fits_lam else search.is_kinked and n_features == 1
        prior_is_known = stated.fit_intercept and not doubtful
        spare = n_features - fits_lam - (fits_prior and not prior_is_known)
        paired = variant.kind is not None and trial.lam != stated.lam
        novelty = self.claim.novelty(self._downhill, self.columns)
        limit = largest_mismatch(spare, novelty, fitted=fitted, paired=paired)
        if trial.mismatch > limit:
            return False
        # Descent leaves its error along the flattest direction, and λ moves the solution mostly
        # along that one too. The objective, which weighs the steep directions, tells them apart.
        if trial.leftover > (1e-4 if fitted else 1e-2):
            return False
        if fits_lam and (search.is_kinked or paired) and self.is_first_step:
            return False
        # Solvers stall on a kink beside the solution. With few features, nearby values lead there.
        if fitted and search.is_kinked and spare <= 2 and _barely_differs(stated, variant, trial):
            return False
        if variant.seeks_prior and is_nonnegative(stated):
            # The search was on the unbiased risk, which is the stated one only above the floor.
            pieces = Risk.of(stated.replace(prior=trial.prior)).pieces([variant.claim.theta])
            return bool(pieces[0, 0] >= pieces[1, 0])
        return True


def _barely_differs(stated: Problem, variant: Variant, trial: Trial) -> bool:
    """Whether the only changes are of under 5% to λ and the prior."""
    changes = [trial.lam / stated.lam - 1]
    if variant.seeks_prior and isinstance(stated, TwoSampleProblem):
        changes.append(trial.prior / stated.prior - 1)
    return (variant.kind is None or variant.seeks_prior) and max(map(abs, changes)) < 0.05


def _ranked(found: list[_Explanation]) -> tuple[Diagnosis, ...]:
    """Keep the simplest of the closest explanations, and of each kind the best."""
    found = [each for each in found if not any(map(each.gives_way_to, found))]
    # Even an unconvincing account by one slip shows that a second slip adds nothing.
    fewest = min((each.n_slips for each in found), default=0)
    found = [each for each in found if each.diagnoses and each.n_slips == fewest]
    found.sort(key=lambda each: (each.n_fitted, max(each.mismatch, EXACT)))
    by_kind: dict[str, tuple[Diagnosis, ...]] = {}
    for each in found:
        by_kind.setdefault(each.diagnoses[0].kind, each.diagnoses)
    return tuple(diagnosis for diagnoses in by_kind.values() for diagnosis in diagnoses)


def _vagueness(search: Search, trial: Trial, lam_factor: float, prior_factor: float) -> str:
    """Say so if other values fit as well, as they do at a corner of a hinge loss."""
    for power in (1, -1):
        lam, prior = trial.lam * lam_factor**power, trial.prior * prior_factor**power
        near = search.at(lam, prior) if prior < 1 else None
        if near and near.certified and near.mismatch <= max(1.5 * trial.mismatch, EXACT):
            return " Other values near it fit as well."
    return ""


def _describe(
    stated: Problem,
    variant: Variant,
    search: Search,
    trial: Trial,
    lam_names: Named,
    prior_names: Named,
) -> tuple[Diagnosis, ...]:
    slips: list[tuple[str, float | str | None, str]] = []
    if variant.kind == "prior" and isinstance(stated, TwoSampleProblem):
        prior = trial.prior if variant.value is None else float(variant.value)
        close = [name for name in prior_names if abs(name - prior) <= 1e-4 * name]
        why = f" That is {prior_names[close[0]]}." if close else ""
        why += _vagueness(search, trial, 1, 1.01) if variant.seeks_prior else ""
        slips.append(("prior", prior, f"for prior={prior:.5g}, not {stated.prior:.5g}.{why}"))
    elif variant.kind is not None:
        slips.append((variant.kind, variant.value, f"{variant.what}."))
    if trial.lam != stated.lam:
        ratio = f" That is {trial.lam / stated.lam:.4g} times as much." if stated.lam else ""
        why = f" That is {lam_names[trial.lam]}." if trial.lam in lam_names else ratio
        why += _vagueness(search, trial, 1.01, 1) if trial.lam else ""
        slips.append(("lam", trial.lam, f"for lam={trial.lam:.5g}, not {stated.lam:.5g}.{why}"))
    lead = "Up to its rounding, the answer" if trial.needs_rounding else "The answer"
    if len(slips) == 1:
        kind, value, what = slips[0]
        return (Diagnosis(kind, value, f"{lead} is optimal {what}", trial.excess),)
    (kind, value, what), (_, lam, what_lam) = slips
    return (
        Diagnosis(kind, value, f"{lead} is optimal, under another λ, {what}", trial.excess, "lam"),
        Diagnosis("lam", lam, f"With that change it is optimal {what_lam}", trial.excess, kind),
    )
