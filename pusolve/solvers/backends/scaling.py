"""Choose the units in which a backend sees a problem.

Backends stop on residuals, and regularise their linear systems by fixed amounts. Both assume that
the data, the variables and the multipliers are of order one, which is what these units arrange.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.problems import PUProblem, RidgeProblem, WeightedPUProblem
from pusolve.problems.units import Units, shares
from pusolve.rows import Meter
from pusolve.solvers.convex import solve_form
from pusolve.solvers.native.run import Run

_DRIFT = 10  # A path keeps its column scales until one of them is off by this factor.


def loss_rows(problem: Any) -> list[tuple[Any, Array | None, Array | float]]:
    """Return the matrix, weights and labels of each loss term, in the order of the dual."""
    if not hasattr(problem, "X_unl"):
        return [(problem.X, problem.sample_weight, problem.y)]
    positives = (problem.X_pos, problem.pos_weight, 1.0)
    unlabeled = (problem.X_unl, problem.unl_weight, -1.0)
    both = isinstance(problem, WeightedPUProblem) or problem.nonnegative
    return [positives, unlabeled] if both else [unlabeled]


@dataclass(frozen=True)
class Scaled:
    """A problem with its ``loss_scale`` divided out, its units, and λ in those units."""

    problem: Any
    units: Units
    lam: float
    loss_scale: float


def scale(problem: Any, deadline: float, kept: Units | None = None) -> Scaled:
    """Choose the units. The column scales of ``kept`` are reused while they are still good."""
    centre, variance, n_rows = _columns(problem)
    loss_scale = getattr(problem, "loss_scale", 1.0)
    if isinstance(problem, RidgeProblem):
        share = shares(problem.sample_weight, n_rows)
        origin, square = _moments(problem.y[:, None], share, problem.fit_intercept)
        units = Units(centre, origin=origin[0], size=np.sqrt(square[0]) or 1.0, gain=n_rows)
        lam, curvature = problem.lam, 2 * problem.lam
    else:
        problem = problem.replace(loss_scale=1.0, lam=problem.lam / loss_scale)
        units = Units(centre, size=_score_size(problem, deadline), gain=n_rows)
        lam = curvature = problem.lam * units.size
    spread = np.sqrt(variance + curvature)
    spread[spread == 0] = 1
    if kept and np.abs(np.log(spread / kept.spread)).max() < np.log(_DRIFT):
        return Scaled(problem, replace(units, spread=kept.spread), lam * n_rows, loss_scale)
    return Scaled(problem, replace(units, spread=spread), lam * n_rows, loss_scale)


def dual_hint(scaled: Scaled, slopes: list[Array]) -> Array | None:
    """Turn the slopes of ℓ at each margin into the convention of ``Solution.dual``."""
    if isinstance(scaled.problem, RidgeProblem):
        return scaled.units.size * slopes[0] / 2
    if getattr(scaled.problem, "nonnegative", False):
        return None  # Its certificate needs the weight that mixes the two risks as well.
    labels = [label for *_, label in loss_rows(scaled.problem)]
    dual = np.concatenate([label * slope for label, slope in zip(labels, slopes, strict=True)])
    return scaled.loss_scale * dual if np.isfinite(dual).all() else None


def _columns(problem: Any) -> tuple[Array, Array, int]:
    """Return a centre for each column, its mean square about that, and the number of rows."""
    matrices, weights, _ = zip(*loss_rows(problem), strict=True)
    share = np.concatenate([shares(w, X.shape[0]) for X, w in zip(matrices, weights, strict=True)])
    share /= len(matrices)
    if not any(map(sparse.issparse, matrices)):
        X = np.vstack(matrices, dtype=np.float64)
        return *_moments(X, share, problem.fit_intercept), len(share)
    X = sparse.vstack([sparse.csr_array(X, dtype=np.float64) for X in matrices], format="csr")
    centre, variance = np.zeros(X.shape[1]), X.power(2).T @ share
    # Centring fills a column in, so only those that are mostly full already are centred.
    full = np.flatnonzero(2 * np.bincount(X.indices) > X.shape[0])
    centre[full], variance[full] = _moments(X[:, full].toarray(), share, problem.fit_intercept)
    return centre, variance, len(share)


def _moments(X: Array, share: Array, centred: bool) -> tuple[Array, Array]:
    centre = np.zeros(X.shape[1])
    if centred:
        anchor = X[np.argmax(share)]  # Subtracted first, so that a constant has no variance at all.
        centre = anchor + share @ (X - anchor)
    return centre, share @ (X - centre) ** 2


def _score_size(problem: Any, deadline: float) -> float:
    """Return the order of magnitude of the optimal scores.

    Only the unbiased risk can fall far below zero. Where it does, the scores grow with |J|, as 1/λ.
    A rough native solve tells that one number for far less than a failed run of a backend costs.
    """
    if not isinstance(problem, PUProblem) or problem.nonnegative or problem.loss == "squared":
        return 1.0
    from pusolve.solvers.table import choose  # The table lists the backends, so it imports this.

    now = time.perf_counter()
    meter = Meter()
    form = problem._normal_form(meter)
    meter.deadline = now + (deadline - now) / 4
    methods = [method for method in choose(form)[0] if not method.declines(form)]
    if not methods:
        return 1.0
    return max(1.0, -solve_form(form, methods, None, Run(0.5, meter)).certificate.objective)
