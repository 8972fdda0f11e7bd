"""Terms, the convexity rule, ``Problem``, and the named problems that are built from them."""

from pusolve.problems.classification import ClassificationProblem
from pusolve.problems.norms import Ball, Cones, Constraint, GroupNorm, ball, group_lasso
from pusolve.problems.problem import Problem, require_problem
from pusolve.problems.pu import PUProblem
from pusolve.problems.regularisers import Bounds, Norm, bounds, l1, l2, lq, quadratic
from pusolve.problems.ridge import RidgeProblem
from pusolve.problems.risks import MeanLoss, MeanScore, mean_score
from pusolve.problems.several import OutputLoss, mean_loss
from pusolve.problems.terms import Term
from pusolve.problems.weighted import WeightedPUProblem

__all__ = [
    "Ball",
    "Bounds",
    "ClassificationProblem",
    "Cones",
    "Constraint",
    "GroupNorm",
    "MeanLoss",
    "MeanScore",
    "Norm",
    "OutputLoss",
    "PUProblem",
    "Problem",
    "RidgeProblem",
    "Term",
    "WeightedPUProblem",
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
