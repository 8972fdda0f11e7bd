"""What is proven of an answer, and the bound that needs no pass over the rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.certificate.duals import Iterate
from pusolve.form import Form
from pusolve.linalg.rounding import UNDERFLOW, above, below, gamma
from pusolve.losses import Array

Duals = dict[int, Any]  # The slopes in f of each part, by slot.


@dataclass(frozen=True)
class Certificate:
    """An answer and what is proven of it, in real arithmetic.

    The optimum is at least ``lower``, and the exact objective of θ at most ``upper``, which is
    infinite if θ breaks a constraint. ``objective`` is its computed value.

    Attributes
    ----------
    duals : callable
        Builds the feasible dual behind ``lower``, or returns None. Only a final answer needs it.
    r : array or None
        Σ ω·u·a + c under that dual.
    assumptions : frozenset of str
        What ``lower`` takes on trust.
    trouble : str
        What stood in the way of a smaller gap, if the proof did and not the answer.
    """

    iterate: Iterate
    objective: float
    lower: float = -math.inf
    upper: float = math.inf
    duals: Callable[[], Duals | None] = lambda: None
    r: Array | None = None
    assumptions: frozenset[str] = frozenset()
    trouble: str = ""
    solver: str = ""

    @property
    def theta(self) -> Array:
        return self.iterate.theta

    @property
    def gap(self) -> float:
        gap = above(self.upper - self.lower)
        return gap if gap >= 0 else math.inf

    def proves(self, form: Form, tol: float) -> bool:
        """Whether the gap is small enough to call θ optimal."""
        return math.isfinite(self.objective) and self.gap <= form.allowance(tol, self.objective)

    def bounded_by(self, other: "Certificate") -> "Certificate":
        """Keep θ, and take the other's bound on the same problem if it is the better one."""
        lower = min(other.lower, self.objective)
        if not lower > self.lower:
            return self
        return replace(
            self, lower=lower, duals=other.duals, r=other.r, assumptions=other.assumptions
        )


def floor(form: Form, proof: Certificate) -> Certificate:
    """Return the bound that u = 0 gives where there is no linear term."""
    if form.means or np.any(form.tilt):
        return proof
    nearest = form.penalty.project(np.zeros(len(proof.theta)))
    least = form.penalty.value(nearest) * (1 - gamma(len(nearest) + 16))
    least += sum(part.mass * (part.shape.floor - part.shape.error) for part in form.parts)
    lower = below(form.lift + least - gamma(8) * (abs(form.lift) + abs(least)))

    def zeros() -> Duals:
        return {p.slot: p.rows.per_row(lambda block: np.zeros(len(block))) for p in form.parts}

    return Certificate(proof.iterate, proof.objective, lower - UNDERFLOW * bool(lower), duals=zeros)
