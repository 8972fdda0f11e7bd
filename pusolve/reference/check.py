"""``check``: is an answer optimal, and if not, what does it solve?"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import NotConvergedError
from pusolve.form import NormalForm
from pusolve.form.cholesky import EPS
from pusolve.losses import Array
from pusolve.options import as_flag, as_positive
from pusolve.problems import Problem, RidgeProblem
from pusolve.reference.claim import Claim, rounding_of
from pusolve.reference.diagnose import Inquiry
from pusolve.reference.family import columns_of, convex_near, solve_tightly
from pusolve.reference.variants import skipped_kinds
from pusolve.reference.verdict import Diagnosis, Verdict
from pusolve.rows import Block, Meter, threads
from pusolve.rows.load import check_columns
from pusolve.solvers import Solution
from pusolve.solvers.front import _require_problem
from pusolve.solvers.progress import Progress, reporter
from pusolve.solvers.session import is_ramp

__all__ = ["Diagnosis", "Verdict", "check"]


def check(
    problem: Problem,
    coef: ArrayLike,
    intercept: float = 0.0,
    *,
    tol: float = 1e-6,
    diagnose: bool = True,
    progress: Progress = False,
) -> Verdict:
    """Judge an answer from any solver, and name the nearby problem that it solves if it is wrong.

    Parameters
    ----------
    problem : RidgeProblem, PUProblem, WeightedPUProblem or ClassificationProblem
    coef : array of shape (n_features,)
        scikit-learn's shapes (1, n_features) and, for the intercept, (1,) are taken too.
    intercept : float
    tol : float
        The answer is optimal if its certified excess is at most tol·max(|objective|, J₀).
    diagnose : bool
        False gives the verdict alone, for the cost of one solve.
    progress : bool or callable
        As for ``solve``.

    Raises
    ------
    InputError
        If the coefficients have the wrong length, or hold NaN or infinity.
    NotConvergedError
        If the problem itself cannot be solved well enough to tell either way.
    """
    _require_problem(problem)
    tol, diagnose = as_positive(tol, "tol", "The default is 1e-6."), as_flag(diagnose, "diagnose")
    theta = _read_answer(problem, coef, intercept)
    notes = []
    # A wild answer may overflow; its objective is then rightly infinite.
    with threads.claimed(), np.errstate(all="ignore"), reporter(progress) as report:
        form = problem._normal_form(Meter())
        if theta[-1] and not problem.fit_intercept:
            notes.append(_about_intercept(form, theta))
        feasible = problem.fit_intercept or not theta[-1]
        objective = problem._objective(form, form.pack(theta[:-1], theta[-1]))
        objective = objective if feasible and math.isfinite(objective) else math.inf
        solution = solve_tightly(problem, tol, progress=report or False)
        allowance = form.allowance(tol, objective if objective < math.inf else solution.objective)
        if is_ramp(problem) and objective < solution.objective:
            # The answer beats our starts. Descending from it shows whether it is a local optimum.
            solution = solve_tightly(problem, tol, start=(theta[:-1], theta[-1]))
        excess = _excess(solution, objective, allowance)
        ok, best = excess <= allowance, np.append(solution.coef, solution.intercept)
        claim = Claim(theta, rounding_of(theta), best)
        claim.rounding[-1] *= bool(problem.fit_intercept or theta[-1])
        diagnoses: tuple[Diagnosis, ...] = ()
        skipped: tuple[str, ...] = ()
        if not ok and feasible and is_ramp(problem) and _is_local_optimum(problem, theta, tol):
            notes.append(
                "The answer is a local optimum, but another start reaches the lower objective "
                f"{solution.objective:.8g}. A correct local method can end here."
            )
        elif not ok and feasible and _is_rounded(claim):
            notes.append(
                "The answer is the solution, rounded, and on this data the rounding alone costs "
                "more than tol allows. Give more digits (17 are exact), or raise tol."
            )
        elif not ok and diagnose:
            diagnoses, remarks = _investigate(problem, claim, form.baseline, tol, excess, report)
            skipped = skipped_kinds(problem)
            notes += remarks
        if is_ramp(problem):
            notes.append(
                "The ramp loss is not convex: the comparison is with the best local optimum that "
                "was found, and no certificate rules out a better one."
            )
        if skipped:
            notes.append(
                f"Dask data is never collected, so these were not tried: {', '.join(skipped)}, and "
                "the hinge and ramp losses. To try them, run your solver and check on a sample."
            )
        return Verdict(
            ok=ok,
            objective=objective,
            excess=excess,
            allowance=allowance,
            distance=float(np.linalg.norm(theta - best) / (np.linalg.norm(best) or 1.0)),
            disagreement=_disagreement(problem, theta, best),
            diagnoses=diagnoses,
            skipped=skipped,
            notes=tuple(notes),
            solution=solution,
        )


def _read_answer(problem: Problem, coef: Any, intercept: float) -> Array:
    """Return θ. An intercept that the problem forbids is a wrong answer, not bad input."""
    theta = np.append(*problem.replace(fit_intercept=True)._check_model(coef, intercept))
    names = tuple(map(str, coef.keys())) if hasattr(coef, "keys") else ()
    if problem.feature_names and set(names) == set(problem.feature_names):
        check_columns("coef", len(names), names, "the data", len(names), problem.feature_names)
    return theta


def _excess(solution: Solution, objective: float, allowance: float) -> float:
    above = objective - solution.objective
    excess = max(above, 0) + (0 if solution.status == "local" else solution.gap)
    if solution.status == "failed" or (above <= allowance < excess):
        raise NotConvergedError(
            f"The answer can be neither confirmed nor refuted. Its objective is {objective:.10g}, "
            f"and the optimum is only known to lie between {solution.lower_bound:.10g} and "
            f"{solution.objective:.10g}. Raise tol, or standardise the features.",
            solution,
        )
    return float(excess)


def _squared_scores(theta: Array, block: Block) -> float:
    return block.total(block.scores(theta) ** 2)


def _about_intercept(form: NormalForm, theta: Array) -> str:
    """Explain an intercept where the problem has none. Clear it if it is only rounding error."""
    b = theta[-1]
    if b**2 <= (1e4 * EPS) ** 2 * form.rows.reduce(partial(_squared_scores, theta)) / form.mass:
        theta[-1] = 0
        return f"The intercept {b:.3g} is rounding error beside the scores, and was taken as 0."
    return (
        f"The answer has the intercept {b:.6g}, but this problem fixes it at 0, so its objective "
        "counts as infinite. Leave the intercept out, or build the problem with fit_intercept=True."
    )


def _is_local_optimum(problem: Problem, theta: Array, tol: float) -> bool:
    near = convex_near(problem, theta)
    return near is not None and check(near, theta[:-1], theta[-1], tol=tol, diagnose=False).ok


def _is_rounded(claim: Claim) -> bool:
    """Whether rounding the solution, give or take its own error, gives the answer."""
    own_error = 1e-9 * np.abs(claim.stated)
    miss = np.abs(claim.theta - claim.stated)
    coarse = (claim.rounding > 10 * own_error).any() and claim.theta[:-1].any()
    return bool(coarse and (miss <= 1.1 * claim.rounding + own_error).all())


def _investigate(
    problem: Problem,
    claim: Claim,
    baseline: float,
    tol: float,
    excess: float,
    report: Callable[[str], None] | None,
) -> tuple[tuple[Diagnosis, ...], list[str]]:
    """Return the diagnoses, or notes on why there are none."""
    columns = columns_of(problem)
    if np.linalg.norm(columns.spread * claim.theta[:-1]) <= 1e-7 * np.sqrt(baseline):
        return (), [
            "No nearby problem is named: the answer gives every row the same score, which is "
            "optimal for many, such as one with a huge λ or with U taken as negatives."
        ]
    inquiry = Inquiry(problem, claim, columns, tol, excess)
    if diagnoses := inquiry.diagnoses(report):
        return diagnoses, []
    notes = [
        "No nearby problem that was tried explains the answer. The solver may have stopped early, "
        "or used other data or another objective. A slip shows only in an answer that solves its "
        "own problem within tol."
    ]
    if 2 * np.count_nonzero(claim.sharp) < np.count_nonzero(claim.theta[:-1]):
        notes.append("Most coefficients have under four significant digits. More may show a slip.")
    if problem.n_features == 1:
        notes.append("With one feature some λ fits nearly any answer, so none is estimated.")
    elif inquiry.is_first_step:
        notes.append(
            "The coefficients point down the gradient at zero. A solver's first step does, and "
            "so does the solution under a very large λ."
        )
    return (), notes


def _differing(ours: Array, theirs: Array, margin: float | None, block: Block) -> float:
    if margin is None:
        return block.total(1.0 * ((block.scores(ours) > 0) != (block.scores(theirs) > 0)))
    return block.total(np.where(np.abs(block.scores(theirs - ours)) <= margin, 0.0, 1.0))


def _disagreement(problem: Problem, theta: Array, best: Array) -> float:
    summary, margin = problem._rows.summary(), None
    if isinstance(problem, RidgeProblem):
        margin = 0.01 * (math.sqrt(summary.y_variance) or abs(summary.y_mean))
    differing = problem._rows.reduce(partial(_differing, best, theta, margin))
    return min(differing / summary.total_weight, 1.0)
