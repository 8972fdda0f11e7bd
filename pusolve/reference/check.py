"""``check``: is an answer optimal, and if not, what does it solve?"""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import NotConvergedError
from pusolve.form import NormalForm
from pusolve.form.cholesky import EPS
from pusolve.losses import Array
from pusolve.problems import Problem, RidgeProblem
from pusolve.problems.options import as_flag, as_positive
from pusolve.reference import diagnose as diagnosing
from pusolve.reference.claim import Claim, rounding_of
from pusolve.reference.family import convex_near, solve_tightly
from pusolve.reference.variants import skipped_kinds
from pusolve.reference.verdict import Diagnosis, Verdict
from pusolve.rows import Block, Meter, threads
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
    theta = np.append(*problem.replace(fit_intercept=True)._check_model(coef, intercept))
    notes = []
    # A wild answer may overflow; its objective is then rightly infinite.
    with threads.claimed(), np.errstate(all="ignore"), reporter(progress) as report:
        form = problem._normal_form(Meter())
        if theta[-1] and not problem.fit_intercept:
            notes.append(_about_intercept(form, theta))
        feasible = problem.fit_intercept or not theta[-1]
        objective = problem._objective(form, form.pack(theta[:-1], theta[-1]))
        objective = objective if feasible and math.isfinite(objective) else math.inf
        # Descending from the answer too shows whether it is a local optimum of the ramp.
        start = (theta[:-1], theta[-1]) if is_ramp(problem) and objective < math.inf else None
        solution = solve_tightly(problem, tol, start=start, progress=report or False)
        allowance = form.allowance(tol, objective if objective < math.inf else solution.objective)
        excess = _excess(solution, objective, allowance)
        ok, best = excess <= allowance, np.append(solution.coef, solution.intercept)
        claim = Claim(theta, rounding_of(theta), best)
        claim.rounding[-1] *= bool(problem.fit_intercept or theta[-1])
        diagnoses: tuple[Diagnosis, ...] = ()
        skipped: tuple[str, ...] = ()
        if is_ramp(problem):
            notes.append(_about_ramp(problem, theta, solution, tol, ok, feasible))
        if not ok and feasible and _is_rounded(claim):
            notes.append(
                "The answer is the solution, rounded, and on this data the rounding alone costs "
                "more than tol allows. Give more digits (17 are exact), or raise tol."
            )
        elif not ok and diagnose:
            diagnoses = diagnosing.diagnose(problem, claim, tol, excess, report)
            skipped = skipped_kinds(problem)
            notes += _about_search(problem, diagnoses, skipped)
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


def _about_ramp(
    problem: Problem, theta: Array, solution: Solution, tol: float, ok: bool, feasible: bool
) -> str:
    caveat = "The ramp loss is not convex, so no certificate rules out a better answer elsewhere."
    if ok:
        return f"{caveat} None of our starts found one."
    near = convex_near(problem, theta) if feasible else None
    if near is not None and check(near, theta[:-1], theta[-1], tol=tol, diagnose=False):
        return (
            "The answer is a local optimum of the ramp loss, but another start reaches the lower "
            f"objective {solution.objective:.8g}. A correct local method can end here."
        )
    return "The ramp loss is not convex: the comparison is with the best local optimum found."


def _is_rounded(claim: Claim) -> bool:
    """Whether rounding the solution, give or take its own error, gives the answer."""
    own_error = 1e-9 * np.abs(claim.stated)
    miss = np.abs(claim.theta - claim.stated)
    coarse = (claim.rounding > 10 * own_error).any() and claim.theta[:-1].any()
    return bool(coarse and (miss <= 1.1 * claim.rounding + own_error).all())


def _about_search(problem: Problem, found: tuple[Diagnosis, ...], skipped: tuple) -> list[str]:
    notes = []
    if not found:
        notes.append(
            "No nearby problem that was tried explains the answer. The solver may have stopped "
            "early, or used other data or another objective."
        )
        if problem.n_features == 1:
            notes.append("With one feature some λ fits nearly any answer, so none is estimated.")
    if skipped:
        notes.append(
            f"Dask data is never collected, so these were not tried: {', '.join(skipped)}, and the "
            "hinge and ramp losses. To try them, run your solver and this check on a sample."
        )
    return notes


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
