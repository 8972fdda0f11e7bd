"""Leave-one-out scores of a balanced logistic regression, each one Newton step from the full fit.

One eigendecomposition of the Hessian serves every row, and also the values of λ nearby.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.public import ClassificationProblem
from pusolve.rows import Indices
from pusolve.rows.columns import dense
from pusolve.solvers import Solution


def one_out_scores(
    problem: ClassificationProblem, solution: Solution, lams: Any, unit: Indices
) -> Array:
    """Return, for each of ``lams``, each row's score under the fit that lacks it and its copies.

    The problem has the plain penalty, and each class has a total weight of ½. Copies share their
    ``unit``. The other rows of a class take over the weight of one that is left out. Otherwise the
    intercept would move against it, and a model that knows nothing would rank worse than chance.
    """
    X, share, positive, lams = dense(problem.X), problem.sample_weight, problem.y > 0, np.c_[lams]
    scores = X @ solution.coef + solution.intercept
    chance = expit(scores)
    slope, curvature = share * (chance - positive), share * chance * expit(-scores)
    # Centring by the curvature takes the intercept out of the Hessian.
    mass, root = max(float(curvature.sum()), EPS), np.sqrt(np.maximum(curvature, 1e-100))
    rooted = X - curvature @ X / mass
    rooted *= root[:, None]
    values, vectors = np.linalg.eigh(rooted.T @ rooted)
    rotated, inverse = vectors.T @ rooted.T, 1 / (values.clip(0) + lams)

    def pull(slopes: Array, penalty: Any = 0.0) -> Array:
        """Return how the scores fall in a Newton step on this gradient."""
        gradient = (slopes / root) @ rotated.T + penalty
        return (inverse * gradient) @ rotated / root + slopes.sum(axis=-1, keepdims=True) / mass

    moved = -pull(slope, lams * (solution.coef @ vectors))
    slope = slope + curvature * moved
    own_pull = np.where(positive, pull(slope * positive), pull(slope * ~positive))
    leverage = inverse @ np.square(rotated, out=rotated) / root**2 + 1 / mass
    step = (slope * leverage - 2 * share * own_pull) / np.maximum(1 - 2 * share, EPS)
    unit = np.unique(unit, return_inverse=True)[1]
    step, removed = (
        np.array([np.bincount(unit, row)[unit] for row in each])
        for each in (step, curvature * leverage)
    )
    return scores + moved + step / np.maximum(1 - removed, EPS)
