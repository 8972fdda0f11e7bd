"""Whether an answer meets the constraints, by the certificate's rule."""

import numpy as np

from pusolve.certificate.measure import FEASIBILITY
from pusolve.losses import Array, PerRow
from pusolve.problems import Problem


def is_feasible(problem: Problem, coef: Array, slack: PerRow = 0.0) -> bool:
    """Whether plain bounds hold to ``slack``, and bounds on Mw to a share of each row's size."""
    largest = np.full(len(coef), np.abs(coef).max())
    for each in problem.constraints:
        values = coef if each.matrix is None else each.matrix @ coef
        nearest = np.clip(values, each.lower, each.upper)
        allowed = slack
        if each.matrix is not None:
            allowed = FEASIBILITY * (abs(each.matrix) @ largest + np.abs(nearest))
        if not np.all(np.abs(values - nearest) <= allowed):
            return False
    return True
