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

_SINGLE = 1e-5  # Above this share of the Hessian's trace, λ is 100 times its rounding.
_NEGLIGIBLE = 1e-20  # Products of smaller curvatures are subnormal numbers, which are slow.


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
    mass = max(float(curvature.sum()), EPS)
    # Single precision halves the time, and serves unless λ is lost beside the Hessian.
    single = lams.min() > _SINGLE * ((curvature + _NEGLIGIBLE) @ np.vecdot(X, X))
    centred = np.empty(X.shape, kind := np.float32 if single else np.float64)
    np.subtract(X, curvature @ X / mass, out=centred)
    rooted = centred * np.sqrt(curvature * (curvature > _NEGLIGIBLE)).astype(kind)[:, None]
    values, vectors = np.linalg.eigh((rooted.T @ rooted).astype(np.float64))
    rotated = np.matmul(centred, vectors.astype(kind), out=rooted).T
    inverse = (1 / (values.clip(0) + lams)).astype(kind)

    def pull(slopes: Array, penalty: Any = 0.0) -> Array:
        """Return how the scores fall in a Newton step on this gradient."""
        step = inverse * (slopes.astype(kind) @ rotated.T + penalty)
        return step.astype(kind) @ rotated + slopes.sum(axis=-1, keepdims=True) / mass

    moved = -pull(slope, lams * (solution.coef @ vectors))
    slope = slope + curvature * moved
    own_pull = np.where(positive, pull(slope * positive), pull(slope * ~positive))
    leverage = inverse @ np.square(rotated, out=rotated) + 1 / mass
    step = (slope * leverage - 2 * share * own_pull) / np.maximum(1 - 2 * share, EPS)
    unit = np.unique(unit, return_inverse=True)[1]
    step, removed = (
        np.array([np.bincount(unit, row)[unit] for row in each])
        for each in (step, curvature * leverage)
    )
    return scores + moved + step / np.maximum(1 - removed, EPS)
