"""Terms, the convexity rule, and a problem as the engine sees it."""

from pusolve.problems.base import Problem, require_problem
from pusolve.problems.norms import Ball, Cones, Constraint, GroupNorm, ball, group_lasso
from pusolve.problems.regularisers import Bounds, Norm, bounds, l1, l2, lq, quadratic
from pusolve.problems.risks import MeanLoss, MeanScore, mean_score
from pusolve.problems.several import OutputLoss, mean_loss
from pusolve.problems.terms import Term

__all__ = [
    "Ball",
    "Bounds",
    "Cones",
    "Constraint",
    "GroupNorm",
    "MeanLoss",
    "MeanScore",
    "Norm",
    "OutputLoss",
    "Problem",
    "Term",
    "ball",
    "bounds",
    "group_lasso",
    "l1",
    "l2",
    "lq",
    "mean_loss",
    "mean_score",
    "quadratic",
    "require_problem",
]
