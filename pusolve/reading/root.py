"""Solve an objective that is one 2-norm as its square, and restate the proof."""

import math
from dataclasses import replace

import numpy as np

from pusolve.linalg.rounding import EPS
from pusolve.reading.functions import Length, Power
from pusolve.reading.model import Model
from pusolve.solvers import Solution


def square(model: Model) -> None:
    """Square the only summand that varies, if it is a 2-norm. It becomes the branch 0."""
    fixed = [s for s in model.summands if s.is_linear and not s.lines[0].rows.pruned().blocks]
    varying = [s for s in model.summands if s not in fixed and s.weight.any()]
    if len(varying) != 1 or model.fork is not None:
        return
    (norm,) = varying
    if isinstance(norm.function, Length) and len(norm.weight) == 1 and norm.weight[0] > 0:
        added = math.fsum(s.weight @ s.lines[0].rows.offset for s in fixed)
        model.root = float(norm.weight[0]), added
        norm.weight, norm.function, norm.branch = np.ones(norm.function.width), Power(2.0), 0


def as_typed(solution: Solution, root: tuple[float, float] | None) -> tuple[Solution, float]:
    """Restate a proof about a squared norm for the norm. Return also the slope between the two."""
    if root is None or not math.isfinite(solution.objective):
        return solution, 1.0
    (weight, added), up = root, 1 + 4 * EPS
    norm, least = (math.sqrt(max(x, 0.0)) for x in (solution.objective, solution.lower_bound))
    most = math.sqrt(max(solution.lower_bound + solution.gap, 0.0)) * up
    excess = weight * up * min(most, solution.excess / (norm + least) if norm else math.inf)
    scale = weight * min(math.sqrt(solution.scale), solution.scale / norm if norm else math.inf)
    # The root of a tolerance is far wider. Only an excess that passed as rounding passes as it is.
    is_proven = excess <= solution.tol * scale or solution.excess > solution.tol * solution.scale
    lower_bound = weight * least / up + added - 2 * EPS * abs(added)
    typed = replace(
        solution,
        objective=weight * norm + added,
        lower_bound=lower_bound,
        gap=up * (weight * most + added + 2 * EPS * abs(added) - lower_bound),
        excess=excess,
        scale=scale,
        status=solution.status if is_proven else "inaccurate",
    )
    # At a norm of zero, the slope zero is a subgradient.
    return typed, weight / (2 * norm) if least and weight * norm > solution.tol * scale else 0.0
