"""The learning problems: each has its objective, its cvxpy program and its normal form."""

from pusolve.problems.base import Problem
from pusolve.problems.classification import ClassificationProblem
from pusolve.problems.pu import PUProblem
from pusolve.problems.ridge import RidgeProblem
from pusolve.problems.weighted import WeightedPUProblem

__all__ = ["ClassificationProblem", "PUProblem", "Problem", "RidgeProblem", "WeightedPUProblem"]
