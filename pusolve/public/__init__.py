"""``Problem`` and the named problems as users get them. The engine imports none of these."""

from pusolve.public.classification import ClassificationProblem
from pusolve.public.problem import Problem
from pusolve.public.pu import PUProblem
from pusolve.public.ridge import RidgeProblem
from pusolve.public.weighted import WeightedPUProblem

__all__ = ["ClassificationProblem", "PUProblem", "Problem", "RidgeProblem", "WeightedPUProblem"]
