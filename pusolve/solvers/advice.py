"""The words for a solve that did not end well, and for one whose answer should not be trusted."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from pusolve.errors import NegativeRiskWarning
from pusolve.problems import MeanLoss, Norm, Problem
from pusolve.solvers.native.plan import NATIVE
from pusolve.solvers.solution import Solution

_SHOWN = 4


def _leading(problem: Problem, values: np.ndarray) -> str:
    """Name the coefficients with the largest entries."""
    values = np.abs(np.atleast_2d(values)).max(axis=0)
    order = [j for j in np.argsort(-np.abs(values))[:_SHOWN] if values[j]]
    names = problem.feature_names
    shown = ", ".join(repr(names[j]) if names else f"w[{j}]" for j in order)
    return shown + (", ..." if np.count_nonzero(values) > _SHOWN else "")


def _unbounded(problem: Problem, solution: Solution) -> str:
    assert solution.ray is not None
    head = f"At lam={problem.lam:g} the problem is unbounded: the objective falls without end"
    if not solution.ray[0].any():
        return (
            f"{head} as the intercept grows. The linear terms outweigh the losses: check their "
            "multipliers, such as the prior, or pass fit_intercept=False."
        )
    return (
        f"{head} along a ray in the coefficients {_leading(problem, solution.ray[0])}. Raise lam, "
        "add an l2() term to the penalty, or bound those coefficients."
    )


def _unattained(problem: Problem, solution: Solution) -> str:
    assert solution.ray is not None
    head = f"At lam={problem.lam:g} the problem has no minimiser: the objective keeps falling"
    if not solution.ray[0].any():
        return (
            f"{head} as the intercept grows, as it does when all rows have one label. Add rows of "
            "the other kind, or pass fit_intercept=False."
        )
    return (
        f"{head} as the coefficients {_leading(problem, solution.ray[0])} grow, since they "
        "separate some rows. Penalise them, with lam > 0 and l2(), or bound or drop them."
    )


def _infeasible(problem: Problem, solution: Solution) -> str:
    multipliers = solution.multipliers[len(solution.multipliers) - len(problem.constraints) :]
    pairs = enumerate(zip(problem.constraints, multipliers, strict=True))
    involved = [f"constraint {number}, {each!r}" for number, (each, mu) in pairs if mu.any()]
    return (
        f"The problem is infeasible: no coefficients meet {' and '.join(involved)} (counting from "
        "0). Widen or drop one of them; the multipliers show which rows conflict."
    )


def explain(problem: Problem, solution: Solution) -> str:
    """Say why a solution is neither optimal nor local, and what to change."""
    proofs = {"unbounded": _unbounded, "unattained": _unattained, "infeasible": _infeasible}
    if solution.status in proofs:
        return proofs[solution.status](problem, solution)
    if solution.status == "failed":
        what = "gave no answer"
    else:
        what = f"may be {solution.excess:.2e} above the optimum, on a scale of {solution.scale:.6g}"
    if solution.claimed in ("time_limit", "user_limit"):
        remedy = "Raise time_limit"
    elif solution.solver not in NATIVE:
        remedy = "Use solver='auto'"
    elif solution.tol < 1e-13:
        remedy = "Loosen tol, which is at the limit of float64"
    elif problem.lam == 0 or not any(norm.q == 2 for norm in problem.statement.atoms(Norm)):
        remedy = "Add a small l2() penalty, drop columns that repeat others, or loosen tol"
    else:
        remedy = "Raise lam, bring the columns to one scale if they are not, or loosen tol"
    return (
        f"At lam={problem.lam:g}, {solution.solver} (which says {solution.claimed!r}) {what}, so "
        f"tol={solution.tol:g} is not certified. {' '.join(solution.notes)} {remedy}, or pass "
        "strict=False to take the answer as it is. It is also this error's .solution."
    )


def _penalty_at(problem: Problem, lam: float, coef: np.ndarray) -> float:
    statement = problem.statement
    total = float(statement.added) + lam * float(statement.penalty.constant)
    for factor, term in (1.0, statement.risks[-1]), (lam, statement.penalty):
        total += factor * sum(float(m) * norm.value(coef) for m, norm in term.select(Norm))
    return total


def warn_of_overfitting(problem: Problem, lams: Any, solutions: Sequence[Solution]) -> None:
    """Warn once, at the largest λ where a risk that subtracts a loss has come out negative."""
    typed = [factor for factor, _ in problem.risk.select(MeanLoss)]
    for index in np.argsort(lams)[::-1] if min(typed, default=0) < 0 else ():
        lam, solution = lams[index], solutions[index]
        risk = solution.objective - _penalty_at(problem, lam, solution.coef)
        if -np.inf < risk < -1e-12 * float(max(typed)):
            warnings.warn(
                f"The PU risk is {risk:.3g} at lam={lam:g}. No true risk is negative, so "
                "the model is overfitting. Raise lam, standardise the features, check that the "
                "prior is not too high, or pass nonnegative=True to PUProblem.",
                NegativeRiskWarning,
                stacklevel=3,
            )
            return
