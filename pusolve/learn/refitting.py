"""Cross-validate ridge by refitting, for a penalty or constraints that allow no shortcut."""

from typing import Any

import numpy as np

from pusolve.learn.leave_one_out import RidgeErrors
from pusolve.learn.penalised import half_decades, has_model, lams_for_penalty
from pusolve.losses import Array
from pusolve.problems import RidgeProblem
from pusolve.rows.columns import column_moments
from pusolve.solvers import solve, solve_path

# Up to this many rows, each is left out in turn. Beyond, ten folds do as well at a fixed cost.
_MAX_LEFT_OUT, _FOLDS = 100, 10
# The default λ, as multiples of the total variance: from all shrunk away to nearly unpenalised.
_LAM_RANGE = (10.0, 1e-6)


def refitted_errors(
    problems: list[RidgeProblem], lams: Array | None, **options: Any
) -> tuple[RidgeErrors, Array]:
    """Return the errors that are known, and the mean squared error on the held-out rows."""
    X, given = problems[0].X, problems[0].sample_weight
    weight = np.ones(X.shape[0]) if given is None else given
    if lams is None:
        variance = column_moments(X, weight)[1].sum() or 1.0
        plain = half_decades(*(variance * end for end in _LAM_RANGE))
        lams = max((lams_for_penalty(each, plain) for each in problems), key=lambda grid: grid[0])
    solve(problems[0].replace(lam=lams[0]), **options)  # Infeasible constraints are reported once.

    rows = np.random.default_rng(0).permutation(np.flatnonzero(weight))
    one_out, errors = len(rows) <= _MAX_LEFT_OUT, np.zeros(len(lams))
    for held_out in np.array_split(rows, len(rows) if one_out else _FOLDS):
        train = np.setdiff1d(rows, held_out)
        # The other rows keep the penalty on their sum of squares, as in the shortcut.
        grid = lams * weight.sum() / weight[train].sum()
        for problem in problems:
            reduced = problem.replace(X=X[train], y=problem.y[train], sample_weight=weight[train])
            reduced = reduced.named(problem.feature_names)
            for index, fit in enumerate(solve_path(reduced, grid, strict=False, **options)):
                residuals = problem.y[held_out] - X[held_out] @ fit.coef - fit.intercept
                errors[index] += weight[held_out] @ residuals**2 if has_model(fit) else np.inf
    errors /= weight.sum() * len(problems)
    loo, gcv, dof = np.full((3, len(lams)), np.nan)
    return RidgeErrors(lams, errors if one_out else loo, gcv, dof), errors
