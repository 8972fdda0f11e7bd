"""What ``check`` returns."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from pusolve.moved import Stored
from pusolve.reference.layout import plain
from pusolve.solvers import Solution


@dataclass(frozen=True)
class Diagnosis(Stored):
    """One way in which the problem that an answer solves differs from the stated one.

    Attributes
    ----------
    kind : str
        "lam", "prior", "l1_weight", "l2_weight", "lq_weight", "group_weight", "penalty",
        "constraints", "intercept_penalized", "no_intercept", "intercept_fitted", "loss", "risk",
        "sign", "standardized", "unlabeled_as_negative", "sampling" or "stuck".
    value : float, str or None
        The λ, prior, weight, loss, risk or sampling scheme that was used, or the slip's form.
    message : str
    excess : float
        A proved bound on the answer's excess in that problem.
    together_with : str or None
        A changed λ and another slip are two consecutive diagnoses, each with the other's kind here.
        ``Verdict.closest`` is one diagnosis, whose message then gives the λ.
    distance : float or None
        For ``Verdict.closest``, the answer's distance from that problem's solution, measured as
        ``Verdict.distance`` is. None for a certified diagnosis.
    """

    kind: str
    value: float | str | None
    message: str
    excess: float
    together_with: str | None = None
    distance: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Stored):
    """Whether an answer is optimal, and what it solves if it is not. Print it for a report.

    It is true in a condition if ``ok`` is.

    Attributes
    ----------
    ok : bool
        Whether ``excess`` ≤ ``allowance``.
    objective : float
        The answer's objective; infinite if it has an intercept where the problem has none.
    excess : float
        A proved bound on how far that lies above the optimum or, for a loss that is not convex,
        above the best local optimum found. Infinite if the answer breaks a constraint.
    allowance : float
        tol·scale at the answer, and what is only rounding: the rule of ``solve``.
    distance : float
        ‖(w, b) − (w*, b*)‖ relative to ‖(w*, b*)‖, or absolute where that is zero.
    disagreement : float
        The share of the rows, the unlabeled ones in a PU problem, that the answer and the solution
        put in different classes. For regression, the share whose predictions differ by over 1% of
        the standard deviation of y.
    diagnoses : tuple of Diagnosis
        Best first. Empty if the answer is optimal, or if nothing explains it.
    skipped : tuple of str
        The kinds of slip that were not looked for; ``notes`` says why.
    notes : tuple of str
    solution : Solution
        The solution that the answer was compared with.
    closest : Diagnosis or None
        Where there is no diagnosis, the nearby problem whose solution is much nearer to the answer
        than the stated one's. It is a hint, and is not certified.
    violation : float
        The most by which the answer breaks a constraint.
    """

    ok: bool
    objective: float
    excess: float
    allowance: float
    distance: float
    disagreement: float
    diagnoses: tuple[Diagnosis, ...]
    skipped: tuple[str, ...]
    notes: tuple[str, ...]
    solution: Solution
    closest: Diagnosis | None = None
    violation: float = 0.0

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        kinds = [diagnosis.kind for diagnosis in self.diagnoses]
        closest = f", closest={self.closest.kind!r}" if self.closest else ""
        return f"Verdict(ok={self.ok}, excess={self.excess:.3g}, diagnoses={kinds}{closest})"

    def __str__(self) -> str:
        local = self.solution.status == "local"
        word = "Not optimal" if not self.ok else "Locally optimal" if local else "Optimal"
        lines = [f"{word}."]
        if math.isfinite(self.excess):
            above = "the best found" if local else "the optimum"
            lines[0] = (
                f"{word}: the objective {self.objective:.8g} is {'at most ' * self.ok}"
                f"{self.excess:.3g} above {above}, and tol allows {self.allowance:.3g}."
            )
        lines.append(
            f"Relative distance from the solution: {self.distance:.3g}. "
            f"Predictions that differ: {self.disagreement:.1%}."
        )
        opened = False  # Whether the line before is the first half of a pair.
        for position, diagnosis in enumerate(self.diagnoses):
            lead = "  and" if opened else "Or" if position else "Diagnosis"
            lines.append(f"{lead} [{diagnosis.kind}]: {diagnosis.message}")
            opened = diagnosis.together_with is not None and not opened
        if self.closest:
            lines.append(f"Closest, uncertified [{self.closest.kind}]: {self.closest.message}")
        return "\n".join([*lines, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """Return the verdict as strict JSON values; a number that is not finite becomes None."""
        numbers = ("objective", "excess", "allowance", "distance", "disagreement", "violation")
        ours = ("coef", "intercept", "objective", "lower_bound", "status")
        return {
            "ok": self.ok,
            **{name: plain(getattr(self, name)) for name in numbers},
            "diagnoses": [_fields(diagnosis) for diagnosis in self.diagnoses],
            "closest": self.closest and _fields(self.closest),
            "skipped": list(self.skipped),
            "notes": list(self.notes),
            "solution": {
                **{name: plain(getattr(self.solution, name)) for name in ours},
                "assumptions": list(self.solution.assumptions),
            },
        }


def _fields(diagnosis: Diagnosis) -> dict[str, Any]:
    return asdict(diagnosis) | {"excess": plain(diagnosis.excess)}
