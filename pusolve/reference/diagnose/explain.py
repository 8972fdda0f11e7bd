"""Name the nearby problems that an answer solves, where the evidence is beyond chance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product

import numpy as np

from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.reference.diagnose.claim import Claim, largest_mismatch
from pusolve.reference.diagnose.conventions import Named, named_lams
from pusolve.reference.diagnose.family import Family, Solved
from pusolve.reference.diagnose.search import EXACT, Search, Trial
from pusolve.reference.diagnose.slips import Slip, slips
from pusolve.reference.diagnose.tables import Moments
from pusolve.reference.diagnose.verdict import Diagnosis
from pusolve.reference.judge import enclosure, excess_over

_MOST_KEPT = 200_000  # Entries. Each slip may copy the data, so larger data is posed anew.

Option = tuple[float | None, float | None]  # λ and the dial's setting; None is to be fitted.


@dataclass(frozen=True)
class _Explanation:
    """A certified account of the answer: one slip, or one slip and a changed λ."""

    diagnoses: tuple[Diagnosis, ...]  # Empty if the match could be chance.
    n_slips: int
    n_fitted: int
    mismatch: float
    is_local: bool  # A local optimum is weaker evidence, since a problem has many.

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
    allowance: float
    report: Callable[[str], None] | None
    typed: Problem  # ``problem`` is this one's flat form.

    @cached_property
    def _downhill(self) -> Array:
        return -self.problem.gradient(np.zeros(self.problem.n_features))[0]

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

    def _build(self) -> Iterator[Family]:
        for slip in slips(self.typed, self.claim):
            family = Family(slip, self.claim)
            if np.isfinite(family.here).all():
                yield family

    @cached_property
    def _kept(self) -> list[Family] | None:
        entries = sum(rows.n_entries for rows in self.problem.samples.values())
        return list(self._build()) if entries <= _MOST_KEPT else None

    def families(self, leeway: float) -> Iterator[Family]:
        """Yield the family of each slip whose constraints the answer meets, within ``leeway``."""
        for family in self._kept or self._build():
            if self.report:
                self.report(f"looking for a slip of kind {family.slip.kind or 'lam'}")
            if family.admits_answer(leeway):
                yield family

    def diagnoses(self) -> tuple[Diagnosis, ...]:
        """Return the diagnoses, best first."""
        found: list[_Explanation] = []
        for family in self.families(self.tol):
            search = Search(family, self.tol, self.excess)
            found += self._explain(search, [each for each in found if len(each.diagnoses) == 1])
        return _ranked(found)

    def _explain(self, search: Search, rivals: list[_Explanation]) -> Iterator[_Explanation]:
        """Try the stated and the recognised values first, and only then fitted ones."""
        slip, lam = search.family.slip, self.problem.lam
        lams = [lam] * bool(slip.kind) + [*named_lams(lam, slip.problem), None]
        if slip.kind == "loss" and slip.slight:  # Some λ makes nearly any answer a local optimum.
            lams.pop()
        ts: list[float | None] = [*slip.dial.named, None] if slip.dial else [0.0]

        def complexity(option: Option) -> tuple[bool, int]:
            return option[0] != lam, option.count(None)

        options = sorted(product(lams, ts), key=complexity)
        for (changes_lam, n_fitted), equals in groupby(options, complexity):
            n_slips, exact = (slip.kind is not None) + changes_lam, False
            # Skip a pair if even an exact match would lose to a single slip that is already known.
            if n_slips == 2 and not all(r.is_beaten_by(2, n_fitted, EXACT) for r in rivals):
                continue
            for option in equals:
                trial = search.fit(*option)
                if not (trial and trial.certified):
                    continue
                diagnoses: tuple[Diagnosis, ...] = ()
                if self._convinces(search, option, trial):
                    diagnoses = self._describe(search, trial)
                    exact |= trial.mismatch <= EXACT and bool(diagnoses)
                local = not search.family.is_convex
                yield _Explanation(diagnoses, n_slips, n_fitted, trial.mismatch, local)
            if exact:
                return

    def _convinces(self, search: Search, option: Option, trial: Trial) -> bool:
        """Whether a certified trial matches too well for that to be chance."""
        stated, family, slip = self.problem, search.family, search.family.slip
        fits_lam, fits_t = option[0] is None, option[1] is None or slip.estimated
        fitted, telling = fits_lam or fits_t, search.columns.spread > 0
        # A fitted value can match a coefficient of one or two digits whatever produced it.
        n_features = int(np.count_nonzero(telling & family.claim.sharp if fitted else telling))
        # The intercept's condition fixes a prior, though at a kink only to within one row.
        # Beside a fitted λ it needs a coefficient of its own: descent in a plane mimics the pair.
        doubtful = n_features <= 2 if fits_lam else family.is_kinked and n_features == 1
        t_is_known = slip.kind == "prior" and stated.fit_intercept and not doubtful
        spare = n_features - fits_lam - (fits_t and not t_is_known)
        paired = slip.kind is not None and trial.lam != stated.lam
        novelty = self.claim.novelty(self._downhill, self.columns)
        if trial.mismatch > largest_mismatch(spare, novelty, fitted=fitted, paired=paired):
            return False
        # Descent leaves its error along the flattest direction, and λ moves the solution mostly
        # along that one too. The objective, which weighs the steep directions, tells them apart.
        if trial.leftover > (1e-4 if fitted else 1e-2):
            return False
        if fits_lam and (family.is_kinked or paired) and self.is_first_step:
            return False
        if paired and not self._needs_both(family, trial):
            return False
        # Solvers stall on a kink beside the solution. With few features, nearby values lead there.
        if fitted and family.is_kinked and spare <= 2 and (slip.kind is None or slip.dial):
            pairs = (trial.lam, stated.lam), (trial.t, slip.dial.stated if slip.dial else 0)
            return any(abs(new - old) > 0.05 * old for new, old in pairs)
        return True

    def _needs_both(self, family: Family, trial: Trial) -> bool:
        """Whether a slip that comes with another λ explains much that this λ alone does not."""
        if self.excess == np.inf:
            return True
        alone = Family(Slip(None, None, "", self.problem), self.claim)
        found = alone.solve(trial.lam, 0.0, 1e-10)
        return found is None or found.excess > 10 * trial.solved.excess

    def _describe(self, search: Search, trial: Trial) -> tuple[Diagnosis, ...]:
        """Put a trial into words. There are none if its excess cannot be proved."""
        slip, stated = search.family.slip, self.problem.lam
        excess = proven_excess(search.family, trial.solved, self.tol)
        if not excess <= trial.allowed:
            return ()
        lead = "Up to its rounding, the answer" if trial.needs_rounding else "The answer"
        what = describe_slip(slip, trial.t, 1e-4)
        what += _vagueness(search, trial, 1, 1.01) if slip.dial and trial.t else ""
        value = trial.t if slip.dial else slip.value
        if slip.kind and trial.lam == stated:
            return (Diagnosis(slip.kind, value, f"{lead} is optimal {what}", excess),)
        what_lam = describe_lam(slip, trial.lam, stated, 0.0)
        what_lam += _vagueness(search, trial, 1.01, 1) if trial.lam else ""
        if not slip.kind:
            return (Diagnosis("lam", trial.lam, f"{lead} is optimal {what_lam}", excess),)
        first = f"{lead} is optimal, under another λ, {what}"
        second = f"With that change it is optimal {what_lam}"
        return (
            Diagnosis(slip.kind, value, first, excess, "lam"),
            Diagnosis("lam", trial.lam, second, excess, slip.kind),
        )


def proven_excess(family: Family, solved: Solved, tol: float) -> float:
    """Bound the answer's excess in a member of a family, or its height above a local optimum."""
    problem, solution = solved.problem, solved.solution
    least = (
        solution.lower_bound if solution else problem.objective(solved.theta[:-1], solved.theta[-1])
    )
    return excess_over(enclosure(problem, family.claim.theta, tol).upper, least)


def _describe_value(name: str, value: float, stated: float, named: Named, rtol: float) -> str:
    known = min(named, key=lambda each: abs(each - value), default=np.inf)
    why = f" That is {value / stated:.4g} times as much." if stated else ""
    if abs(known - value) <= rtol * value:
        why = f" That is {'about ' * (abs(known - value) > 1e-4 * value)}{named[known]}."
    return f"for {name}={value:.5g}, not {stated:.5g}.{why}"


def describe_lam(slip: Slip, lam: float, stated: float, rtol: float) -> str:
    """Complete "The answer is optimal ...". A familiar value within ``rtol`` is named."""
    return _describe_value("lam", lam, stated, named_lams(stated, slip.problem), rtol)


def describe_slip(slip: Slip, t: float, rtol: float) -> str:
    """Do the same for the slip itself."""
    dial = slip.dial
    return _describe_value(dial.name, t, dial.stated, dial.named, rtol) if dial else f"{slip.what}."


def _ranked(found: list[_Explanation]) -> tuple[Diagnosis, ...]:
    """Keep the simplest of the closest explanations, and of each kind the first."""
    found = [each for each in found if not any(map(each.gives_way_to, found))]
    # Even an unconvincing account by one slip shows that a second slip adds nothing.
    fewest = min((each.n_slips for each in found), default=0)
    found = [each for each in found if each.diagnoses and each.n_slips == fewest]
    # What is left matches about equally well, so ties keep the order of the slips.
    found.sort(key=lambda each: (each.is_local, each.n_fitted))
    by_kind: dict[str, tuple[Diagnosis, ...]] = {}
    for each in found:
        by_kind.setdefault(each.diagnoses[0].kind, each.diagnoses)
    return tuple(diagnosis for diagnoses in by_kind.values() for diagnosis in diagnoses)


def _vagueness(search: Search, trial: Trial, lam_factor: float, t_factor: float) -> str:
    """Say so if other values fit as well, as they do at a corner of a hinge loss."""
    for power in (1, -1):
        near = search.at(trial.lam * lam_factor**power, trial.t * t_factor**power)
        if near and near.certified and near.mismatch <= max(1.5 * trial.mismatch, EXACT):
            return " Other values near it fit as well."
    return ""
