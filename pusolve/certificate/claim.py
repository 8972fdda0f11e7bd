"""What is proven of an answer, and the bound that needs no pass over the rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.certificate.duals import Iterate
from pusolve.certificate.yardstick import Yardstick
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
    slack : float
        Bounds the objective less the optimum, as a sum in which nothing cancels.
    breaches : float
        How far θ is from meeting the constraints, to rank answers that do not.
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
    slack: float = math.inf
    breaches: float = 0.0
    yardstick: Yardstick = Yardstick()  # noqa: RUF009  It is frozen.

    @property
    def theta(self) -> Array:
        return self.iterate.theta

    @property
    def gap(self) -> float:
        gap = above(self.upper - self.lower)
        return gap if gap >= 0 else math.inf

    @property
    def excess(self) -> float:
        """The least bound on the objective less the optimum."""
        return min(self.slack, self.gap) if self.upper < math.inf else math.inf

    def proves(self, tol: float) -> bool:
        """Whether the excess is small enough to call θ optimal."""
        return math.isfinite(self.objective) and self.excess <= self.yardstick.allowance(tol)

    def bounded_by(self, other: "Certificate") -> "Certificate":
        """Keep θ, and take the other's bound on the same problem if it is the better one."""
        # Only a violation takes θ below a proven bound. That is as far off as being above it.
        lower = min(other.lower, self.objective, 2 * self.upper - other.lower)
        found = self
        if other.yardstick.is_exact and other.upper < math.inf:
            found = replace(self, yardstick=self.yardstick.beside(other.yardstick))
        if not lower > self.lower:
            return found
        if self.slack < self.upper - lower:  # The dual that it has is what proves the most.
            return replace(found, lower=lower, assumptions=self.assumptions | other.assumptions)
        found = replace(found, duals=other.duals, r=other.r, assumptions=other.assumptions)
        return replace(found, lower=lower, slack=math.inf)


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
