"""Find a few coefficients that are wrong while all the others are optimal for them.

That is what a loop leaves when it skips a column. Running it longer changes nothing.
"""

from collections.abc import Iterator

import numpy as np

from pusolve.errors import InputError
from pusolve.problems import MeanLoss, Problem, bounds
from pusolve.reference.diagnose.explain import Inquiry
from pusolve.reference.diagnose.verdict import Diagnosis
from pusolve.reference.judge import enclosure, excess_over
from pusolve.reference.tight import solve_tightly
from pusolve.rows import Indices

_LEFT = 0.01  # The share of the stated excess that may remain once the suspects are held.
_FAINT = 1e-4  # Beside the largest, a coefficient's share of the slope that is only noise.
_EACH = 20  # Up to this many coefficients are tried one by one.
_NAMED = 8


def _suspects(inquiry: Inquiry) -> Iterator[Indices]:
    problem, theta = inquiry.problem, inquiry.claim.theta
    d, way = problem.n_features, inquiry.claim.stated - theta
    # On the way to the solution, an optimal coefficient adds nothing to the fall. The first hair
    # of that way puts the slope of an ℓ₁ term on the right side of its kink.
    fall = -problem.gradient(theta[:-1] + 1e-9 * way[:-1], theta[-1])[0] * way[:-1]
    noise = _FAINT * fall.max()
    yield np.flatnonzero(fall > 100 * noise)
    yield np.flatnonzero(np.abs(fall) > noise)
    # A slope says little at a kink of the loss, or on a bound.
    yield np.flatnonzero((theta[:-1] == 0) & (way[:-1] != 0))
    each = range(d) if d <= _EACH and problem.statement.in_memory else (d - 1, 0)
    yield from (np.array([j]) for j in each)


def _excess_if_held(inquiry: Inquiry, held: list[int]) -> float | None:
    """Return the answer's excess with these coefficients held, if it is then optimal."""
    problem, theta, tol = inquiry.problem, inquiry.claim.theta, inquiry.tol
    lower, upper = np.outer([-np.inf, np.inf], np.ones(problem.n_features))
    lower[held] = upper[held] = theta[held]
    try:
        posed = problem.replace(constraints=[*problem.constraints, bounds(lower, upper)])
        found = solve_tightly(posed, tol, start=(theta[:-1], theta[-1]))
    except InputError:  # No solver takes bounds on data of this size.
        return None
    excess = excess_over(enclosure(problem, theta, tol).upper, found.lower_bound)
    passes = found.status == "optimal" and excess <= min(inquiry.allowance, _LEFT * inquiry.excess)
    return excess if passes else None


def _has_slopes(problem: Problem) -> bool:
    """Whether the gradient alone tells which coefficients are optimal."""
    statement = problem.statement
    return not statement.multiplied and not any(a.loss.has_kinks for a in statement.atoms(MeanLoss))


def stuck(inquiry: Inquiry) -> tuple[Diagnosis, ...]:
    """Return the diagnosis, if there is one."""
    problem, w = inquiry.problem, inquiry.claim.theta[:-1]
    if not (problem.statement.is_convex and inquiry.excess < np.inf):
        return ()
    for held in map(list, dict.fromkeys(map(tuple, _suspects(inquiry)))):
        free = len(w) - len(held)
        # After any step of coordinate descent, one coefficient is optimal for the others.
        if not 0 < len(held) <= free or (free == 1 and w[held].any()):
            continue
        if (excess := _excess_if_held(inquiry, held)) is None:
            continue
        # Holding more passes too, so let go of each that can be spared.
        for j in held if len(held) <= _EACH else ():
            fewer = [k for k in held if k != j]
            if fewer and (still := _excess_if_held(inquiry, fewer)) is not None:
                held, excess = fewer, still
        if len(held) <= _EACH or _has_slopes(problem):
            return (_describe(inquiry, held, excess),)
    return ()


def _describe(inquiry: Inquiry, held: list[int], excess: float) -> Diagnosis:
    names, claim = inquiry.problem.feature_names, inquiry.claim
    labels = [repr(names[j]) if names else str(j) for j in held]
    if layout := inquiry.typed.layout:
        count, d = layout.shape
        labels = [f"[{j // d}, {j % d}]" if j < count * d else f"b[{j - count * d}]" for j in held]
    listed = [
        f"{label} (at {claim.theta[j]:.5g}, not {claim.stated[j]:.5g})"
        for label, j in zip(labels, held[:_NAMED], strict=False)
    ]
    more = f" and {len(held) - _NAMED} more" * (len(held) > _NAMED)
    message = (
        f"The answer is stuck in coefficient{'s' * (len(held) > 1)} {', '.join(listed)}{more}"
        f"{'' if names else ', counting from 0'}. Given that, all the others are optimal. Look for "
        "a loop that skips a column, a step that is too short for its units, or another penalty "
        "on it."
    )
    return Diagnosis("stuck", ", ".join(map(str, held)), message, excess)
