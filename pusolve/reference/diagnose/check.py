"""``check``: is an answer optimal, and if not, what does it solve?"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.errors import InputError, NoSolutionError, NotConvergedError
from pusolve.linalg import threads
from pusolve.losses import Array
from pusolve.options import as_flag, as_positive
from pusolve.problems import MeanLoss, OutputLoss, Problem, require_problem
from pusolve.problems.answers import read_model, split_answer, untracked
from pusolve.reference.diagnose.claim import Claim, rounding_of
from pusolve.reference.diagnose.closest import closest, relative_distance
from pusolve.reference.diagnose.explain import Inquiry
from pusolve.reference.diagnose.slips import skipped_kinds
from pusolve.reference.diagnose.stuck import stuck
from pusolve.reference.diagnose.tables import columns_of
from pusolve.reference.diagnose.verdict import Verdict
from pusolve.reference.judge import (
    bracket,
    breach,
    enclosure,
    excess_over,
    flat_theta,
    model_of,
    theta_of,
)
from pusolve.reference.tight import NO_OPTIMUM, solve_tightly
from pusolve.rows import Block
from pusolve.rows.inputs import entry_names
from pusolve.rows.load import check_columns
from pusolve.solvers import Solution
from pusolve.solvers.advice import explain
from pusolve.solvers.local import descend_from
from pusolve.solvers.progress import Progress, reporter

_NOISE = 2e-12  # An intercept this small beside the scores is rounding error.
_WILD = 1e15  # No slip makes the scores this many times larger.
_NEAR = 0.25  # A relative distance from the solution.


def check(
    problem: Problem,
    coef: Any,
    intercept: Any = 0.0,
    *,
    tol: float = 1e-6,
    diagnose: bool = True,
    progress: Progress = False,
) -> Verdict:
    """Judge an answer from any solver, and name the nearby problem that it solves if it is wrong.

    Parameters
    ----------
    problem : Problem
    coef : array of shape (n_features,), or a fitted linear model
        Tensors are taken too, and scikit-learn's shapes (1, n_features) and (1,). A model is a
        ``Solution``, an estimator with ``coef_``, a ``torch.nn.Linear`` or a tuple
        (coef, intercept). With K outputs, the shape is (K, n_features).
    intercept : float, or array of shape (K,)
        Leave it out with a model, which has its own.
    tol : float
        The answer is optimal if its certified excess is at most tol·scale, as for ``solve``. It
        may break a constraint by tol times its largest coefficient.
    diagnose : bool
        False gives the verdict alone, for about the cost of one solve.
    progress : bool or callable
        As for ``solve``.

    Raises
    ------
    InputError
        If the coefficients have the wrong length, or hold NaN or infinity.
    NoSolutionError
        If the problem is unbounded or infeasible, or no point attains its infimum.
    NotConvergedError
        If the problem or the answer's objective cannot be bounded well enough to tell either way.
    """
    require_problem(problem)
    tol, diagnose = as_positive(tol, "tol", "The default is 1e-6."), as_flag(diagnose, "diagnose")
    theta = _read_answer(problem, coef, intercept)
    # A wild answer may overflow; its objective is then rightly infinite.
    with threads.claimed(), np.errstate(all="ignore"), reporter(progress) as report:
        notes = (
            [_about_intercept(problem, theta)] if theta[-1] and not problem.fit_intercept else []
        )
        solution = solve_tightly(problem, tol, progress=report or False)
        if solution.status in NO_OPTIMUM:
            raise NoSolutionError(f"No answer is optimal. {explain(problem, solution)}", solution)
        verdict = _judge(problem, theta, solution, tol, notes)
        claim = _claim(problem, theta, theta_of(verdict.solution))
        usable = verdict.objective < math.inf
        if verdict.ok:
            pass
        elif _is_local_optimum(problem, theta, tol, verdict):
            notes.append(
                "The answer is a local optimum, but another start reaches the lower objective "
                f"{verdict.solution.objective:.8g}. A correct local method can end here."
            )
        elif usable and claim.is_rounded_solution:
            notes.append(
                "The answer is the solution, rounded, and on this data the rounding alone costs "
                "more than tol allows. Give more digits (17 are exact), or raise tol."
            )
        elif diagnose:
            judged = tol, verdict.excess, verdict.allowance
            inquiry = Inquiry(
                flat := problem.flat(), claim, columns_of(flat), *judged, report, problem
            )
            verdict = _investigate(inquiry, verdict, notes)
    for name in {a.loss.name for a in problem.statement.atoms(MeanLoss) if not a.loss.convex}:
        notes.append(
            f"The {name} loss is not convex: the comparison is with the best local optimum that "
            "was found, and no certificate rules out a better one."
        )
    if trusted := verdict.solution.assumptions:
        notes.append(f"The bound takes these on trust, as solve does: {', '.join(trusted)}.")
    if verdict.skipped:
        notes.append(
            f"Dask data is never collected, so these were not tried: {', '.join(verdict.skipped)}, "
            "and the losses that the unbiased risk does not take or that are not convex. To try "
            "them, run your solver and check on a sample."
        )
    return replace(verdict, notes=tuple(notes))


def _claim(problem: Problem, theta: Array, stated: Array) -> Claim:
    """Return the answer as one to ``problem.flat()``."""
    rounding = rounding_of(theta)
    if layout := problem.layout:
        coef, intercepts = model_of(problem, rounding)
        rounding = np.r_[coef.ravel(), np.full(layout.n_intercepts, 2 * intercepts.max()), 0.0]
    rounding[-1] *= bool(problem.fit_intercept or theta[-1])
    return Claim(flat_theta(problem, theta), rounding, flat_theta(problem, stated))


def _read_answer(problem: Problem, coef: Any, intercept: Any) -> Array:
    """Return θ. An intercept that the problem forbids is a wrong answer, not bad input."""
    names = entry_names(coef) if np.iterable(coef) else getattr(coef, "feature_names_in_", None)
    if not np.iterable(coef) or isinstance(coef, tuple):
        given, (coef, own) = coef, split_answer(coef)
        if coef is given and hasattr(given, "fit"):
            raise InputError(
                f"This {type(given).__name__} has no coef_. Fit it first, and give a linear model "
                "on the problem's own columns, not a pipeline or a search around one."
            )
        if coef is not given and np.any(intercept != 0):
            raise InputError("A model has its own intercept. Leave intercept out, or give coef_.")
        intercept = intercept if coef is given else own
    if problem.layout:
        problem.read_model(
            coef, intercept
        )  # It would centre the intercepts, and hide their digits.
        theta = np.append(untracked(coef), np.zeros(problem.layout.shape[0]) + untracked(intercept))
        names = getattr(coef, "columns", names)
    else:
        theta = np.append(*read_model(coef, intercept, problem.n_features, True))
    if names is not None and set(names) == set(problem.feature_names or ()):
        d = problem.n_features
        check_columns("coef", d, tuple(names), "the data", d, problem.feature_names)
    return theta


def _about_intercept(problem: Problem, theta: Array) -> str:
    """Explain an intercept where the problem has none. Clear it if it is only rounding error."""
    b = theta[-1]
    if abs(b) <= _NOISE * np.linalg.norm(columns_of(problem).spread * theta[:-1]):
        theta[-1] = 0
        return f"The intercept {b:.3g} is rounding error beside the scores, and was taken as 0."
    return (
        f"The answer has the intercept {b:.6g}, but this problem fixes it at 0, so its objective "
        "counts as infinite. Leave the intercept out, or build the problem with fit_intercept=True."
    )


def _judge(
    problem: Problem, theta: Array, solution: Solution, tol: float, notes: list[str]
) -> Verdict:
    """Return the verdict without diagnoses. A broken constraint is added to ``notes``."""
    lowering, convex = problem.lowered(), problem.statement.is_convex
    w, b = model_of(problem, theta)
    if solution.status == "failed":
        raise NotConvergedError(
            f"The answer cannot be judged. {explain(problem, solution)}", solution
        )
    best, objective, upper = theta_of(solution), math.inf, math.inf
    if problem.fit_intercept or not theta[-1]:
        objective, upper, rule = enclosure(problem, theta, tol, best)
    if objective == math.inf:
        rule = enclosure(problem, best, tol).yardstick
    allowance = float(rule.allowance(tol))
    if not convex and objective < solution.objective:
        # The answer beats our starts. Descending from it shows whether it is a local optimum.
        solution = solve_tightly(problem, tol, start=(w, b))
    least = solution.lower_bound if convex else solution.objective
    # An answer that gains from breaking a constraint is allowed no leeway.
    size = max(np.abs(w).max(), lowering.scale / lowering.spread.max())
    blur = upper - objective + (solution.gap if convex else 0.0)
    leeway = tol * size * (not objective < least - allowance - (upper - objective))
    if broken := breach(problem, w, leeway):
        notes.append(
            f"The answer breaks the constraint {broken}. So it is wrong whatever its objective."
        )
    excess = math.inf if broken else excess_over(upper, least)
    # The computed objective is as far from its lower end as from its upper one.
    above_ours = 2 * objective - upper - solution.objective
    if convex and allowance < excess < 100 * blur < math.inf:
        above_ours, finer = bracket(problem, theta, solution, tol)
        excess = min(excess, finer)
    refuted = broken or objective == math.inf or above_ours > allowance
    # An excess that is known to 1% of the allowance counts as a plain miss.
    if not (excess <= 1.01 * allowance or refuted):
        raise NotConvergedError(
            f"The answer can be neither confirmed nor refuted. Its objective is about "
            f"{objective:.10g} and at most {upper:.10g}, and the optimum is only known to lie "
            f"between {least:.10g} and {solution.objective:.10g}. Raise tol, or standardise the "
            "features.",
            solution,
        )
    best, theta = (
        theta_of(solution),
        np.append(*problem.read_model(w, b)) if problem.layout else theta,
    )
    return Verdict(
        ok=bool(excess <= allowance),
        objective=objective,
        excess=excess,
        allowance=allowance,
        distance=relative_distance(theta, best),
        disagreement=_disagreement(problem, theta, best),
        diagnoses=(),
        skipped=(),
        notes=(),
        solution=solution,
        violation=problem.violation(w),
    )


def _is_local_optimum(problem: Problem, theta: Array, tol: float, verdict: Verdict) -> bool:
    if problem.statement.is_convex or not verdict.excess < _WILD * problem.lowered().baseline:
        return False
    theta = flat_theta(problem, theta)
    coef, _, gap = descend_from(problem.flat(), theta[:-1], theta[-1], tol)
    return gap < math.inf and np.array_equal(coef, theta[:-1])


def _investigate(inquiry: Inquiry, verdict: Verdict, notes: list[str]) -> Verdict:
    """Add the diagnoses, or else the closest problem and notes on why there are none."""
    problem, claim, lowering = inquiry.problem, inquiry.claim, inquiry.problem.lowered()
    verdict = replace(verdict, skipped=skipped_kinds(problem))
    size, usual = (
        np.linalg.norm(inquiry.columns.spread * v[:-1]) for v in (claim.theta, claim.stated)
    )
    if not size <= _WILD * max(float(usual), lowering.scale):
        notes.append("No nearby problem is named: the answer is so large that its solver diverged.")
        return verdict
    if size <= 1e-7 * lowering.scale:
        notes.append(
            "No nearby problem is named: the answer gives every row the same score, which is "
            "optimal for many, such as one with a huge λ or with U taken as negatives."
        )
        return verdict
    if diagnoses := inquiry.diagnoses() or stuck(inquiry):
        return replace(verdict, diagnoses=diagnoses)
    if hint := closest(inquiry):
        cause = "A tighter run of its solver can confirm the closest one."
    elif verdict.distance <= _NEAR and verdict.excess < math.inf:
        cause = (
            "None is much nearer to it than the stated one. A solver that stopped early ends here, "
            "and so does one with a small bug. Run it longer: if the excess stays, it is a bug."
        )
    else:
        cause = (
            "None is near it, and neither is the stated one. The solver may have stopped early, "
            "far from the optimum, or used other data or another objective."
        )
    notes.append(f"No nearby problem that was tried has the answer as its optimum. {cause}")
    if 2 * np.count_nonzero(claim.sharp) < np.count_nonzero(claim.theta[:-1]):
        notes.append("Most coefficients have under four significant digits. More may show a slip.")
    if problem.n_features == 1:
        notes.append("With one feature some λ fits nearly any answer, so none is estimated.")
    elif inquiry.is_first_step:
        notes.append(
            "The coefficients point down the gradient at zero. A solver's first step does, and "
            "so does the solution under a very large λ."
        )
    return replace(verdict, closest=hint)


def _differing(models: Array, margin: float | None, outputs: Any, block: Block) -> float:
    f = block.scores(models.reshape(-1, models.shape[-1])).reshape(2, -1, len(block))
    offset = block.offset
    if outputs:  # Then the block's are the rows' numbers.
        offset = 0.0 if outputs.offsets is None else outputs.offsets[np.asarray(offset, np.intp)].T
    a, b = f + offset
    if outputs and outputs.targets is None:
        return block.total(1.0 * (a.argmax(axis=0) != b.argmax(axis=0)))
    same = (a > 0) == (b > 0) if margin is None else abs(a - b) <= margin
    return block.total(1 - same.mean(axis=0))


def _disagreement(problem: Problem, theta: Array, best: Array) -> float:
    """Compare the predictions on the rows of the last loss, which are U in a PU risk."""
    atoms = [atom for _, atom in problem.risk.select(MeanLoss)]
    if not atoms:
        return 0.0
    atom, outputs = atoms[-1], getattr(atoms[-1], "outputs", None)
    one = atom.single(0) if isinstance(atom, OutputLoss) and not atom.classes else atom
    summary, margin = one.rows.summary(), 0.01
    if not atom.loss.likelihood:
        margin *= math.sqrt(summary.y_variance) or abs(summary.y_mean)
    pairs = (model_of(problem, each) for each in (best, theta))
    models = np.array([np.column_stack([np.atleast_2d(w), b]) for w, b in pairs])
    visit = partial(_differing, models, None if one.is_margin else margin, outputs)
    return min(atom.rows.reduce(visit) / summary.total_weight, 1.0)
