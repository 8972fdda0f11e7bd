"""Small problems of every kind: the named ones, and those built from parts."""

import math

import cvxpy as cp
import numpy as np
from scipy import sparse

from pusolve import (
    ClassificationProblem,
    Loss,
    Problem,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    bounds,
    l1,
    l2,
    lq,
    mean_loss,
    mean_score,
    quadratic,
)
from pusolve.losses import LOSSES, Piece

CONVEX = ("squared", "logistic", "double_hinge")
KINDS = [
    ("ridge", None),
    *((kind, loss) for kind in ("pu", "nonnegative") for loss in CONVEX),
    *((kind, loss) for kind in ("weighted", "classification") for loss in (*CONVEX, "hinge")),
]
QPS = [each for each in KINDS if each[1] != "logistic" and each != ("nonnegative", "squared")]


def make(kind, loss, *, seed=0, plain=False, fit_intercept=True, store=np.asarray):
    """A small problem. Unless plain, it has a loss scale and weights, some of them zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 4)) * [1, 3, 0.5, 1] + [0, 5, 0, 0]
    X[:, 2:] *= rng.random((30, 2)) < 0.4
    X[:8, 0] += 2
    weight = None if plain else rng.uniform(0.5, 3, 30) * (np.arange(30) % 7 != 3)
    options = {"lam": 0.05, "fit_intercept": fit_intercept, "sample_weight": weight}
    if kind == "ridge":
        return RidgeProblem(store(X), X[:, 0] + rng.normal(size=30) + 3, **options)
    options |= {"loss": loss, "loss_scale": 1.0 if plain else 0.3}
    labels = np.arange(30) < 8
    if kind == "classification":
        return ClassificationProblem(store(X), labels, **options)
    if kind == "weighted":
        return WeightedPUProblem.from_labels(store(X), labels, prior=0.4, **options)
    nonnegative = kind == "nonnegative"
    return PUProblem.from_labels(store(X), labels, prior=0.4, nonnegative=nonnegative, **options)


OWN = Loss.smooth(
    lambda m: np.hypot(m, 1) - m,
    lambda m: m / np.hypot(m, 1) - 1,
    lambda m: np.hypot(m, 1) ** -3,
    composite_slope=2,
    cvxpy=lambda m: cp.norm(cp.vstack([m, np.ones(m.size)]), axis=0) - m,
)
# A new convex loss in the catalogue is tested without a word here.
EVERY_LOSS = {name: loss for name, loss in LOSSES.items() if loss.convex and loss.summands} | {
    "huber": Loss.huber(0.7),
    "quantile": Loss.quantile(0.3),
    "lines": Loss.piecewise_linear([-3, -1, -0.25], [0.5, 2, 1.5]),
    "one open end": Loss.of_residual("open", "", Piece(0.2, -math.inf, 0.6, 2.0)),
    "own": OWN,
}
DIFFERENCES = np.diff(np.eye(4), axis=0)
PENALTIES = {
    "l2": l2([1, 2, 0.5, 3]),
    "elastic": 0.5 * l1([1, 0, 2, 1]) + 0.5 * l2() + 2,
    "fused": l1([1, 0, 2], matrix=sparse.csr_array(DIFFERENCES)) + 0.1 * l2(),
    "kernel": quadratic(np.eye(4) + 0.5) + l2([3, 0, 1], matrix=DIFFERENCES),
    "power": lq(1.5) + lq(3, [1, 2, 0], matrix=DIFFERENCES),
}
CONSTRAINTS = {
    "free": [],
    "box": [bounds([0, None, -0.1, 0.2], [0.3, None, None, 0.2])],
    "simplex": [bounds(lower=0), bounds(1, 1, matrix=np.ones((1, 4)))],
    "ordered": [bounds([0, -0.1, None], [None, 0.1, -0.05], matrix=DIFFERENCES)],
}


def from_parts(loss, penalty="l2", constraints="free", *, seed=0, store=np.asarray, **options):
    """A problem with weights, some of them zero, offsets, a linear term and a constant."""
    rng, loss = np.random.default_rng(seed), EVERY_LOSS[loss]
    X = rng.normal(size=(30, 4)) * [1, 3, 0.5, 1] + [0, 2, 0, 0]
    X[:, 2:] *= rng.random((30, 2)) < 0.4
    y = X[:, 0] + rng.normal(size=30)
    y = np.sign(y) if loss.is_margin else np.round(np.exp(y / 2))
    y = {"binomial": np.minimum(y / 3, 1), "gamma": y + 0.5}.get(loss.name, y)
    weight = rng.uniform(0.5, 3, 30) * (np.arange(30) % 7 != 3)
    risk = 1.5 * mean_loss(loss, store(X), y, sample_weight=weight, offset=rng.normal(size=30) / 3)
    risk += 0.05 * (mean_score(store(X[:5]), sample_weight=weight[:5]) - mean_score(X)) - 3
    options = {"lam": 0.05, "penalty": PENALTIES[penalty]} | options
    return Problem(risk, constraints=CONSTRAINTS[constraints], **options)


# Each loss meets two penalties and two sets of constraints, and each of those meets many losses.
PARTS = [
    (loss, list(PENALTIES)[(k + turn) % 5], list(CONSTRAINTS)[(k + 3 * turn) % 4])
    for k, loss in enumerate(EVERY_LOSS)
    for turn in (0, 1)
]
