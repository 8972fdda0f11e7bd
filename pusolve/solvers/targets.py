"""Least squares for many targets, all from one Gram matrix, and proven as one batch."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pusolve.certificate.batch import prove
from pusolve.form import Family, Moments
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.rounding import gamma
from pusolve.losses import Array
from pusolve.problems.several import OutputLoss
from pusolve.rows import Block, MemoryRows
from pusolve.solvers.batch import Follower
from pusolve.solvers.driver import Driver
from pusolve.solvers.path import Path
from pusolve.solvers.solution import Solution

_LARGEST_ORDER = 4000


def _cross(offsets: Array, block: Block) -> tuple[Array, Array, Array]:
    own = offsets[block.start : block.start + len(block)]
    weighted = own * np.reshape(block.weight, (-1, 1))
    return block.combine(weighted.T), np.einsum("ij,ij->j", weighted, own), weighted.sum(axis=0)


def _minimisers(family: Family, moments: Moments, lams: Array, driver: Driver) -> Array:
    """Return θ for each λ and each target."""
    if family.pattern.is_quadratic:
        found = []
        for ridge in family.weights(lams).ridge:
            factor = Cholesky(moments.gram, ridge)
            thetas = -factor.solve(moments.cross.T).T
            miss = thetas @ moments.gram + thetas * ridge + moments.cross
            found.append(thetas - factor.solve(miss.T).T)
        return np.array(found)
    paths, order = [], np.argsort(-lams, kind="stable")
    for k, baseline in enumerate(np.atleast_1d(family.form.baseline)):
        form = replace(family.form, baseline=baseline, scale=math.sqrt(baseline) or 1.0)
        own = replace(moments, cross=moments.cross[k : k + 1], squares=moments.squares[k : k + 1])
        paths.append(Follower(replace(family, form=form), driver.tol, None, own).path(lams[order]))
    return np.stack(paths, axis=1)[np.argsort(order)]


def solve_targets(driver: Driver, lams: Array, *, apart: float = 0.0) -> Path | None:
    """Return the path, or None if the problem is of another kind or some answer is not proven.

    With ``apart``, there is one λ, and the result has a member for each target, whose dual
    is that multiple of its slopes.
    """
    problem, began = driver.problem, time.perf_counter()
    atom, *others = problem.statement.atoms(OutputLoss)
    is_square = atom.loss.shape and atom.loss.shape.curvature and isinstance(atom.rows, MemoryRows)
    if others or not (is_square and problem.layout and problem.layout.is_separable):
        return None
    if problem.constraints or problem.added or problem.baseline:
        return None
    if problem.n_features > min(2 * atom.rows.n_rows, _LARGEST_ORDER):
        return None
    lowering = problem.single(0).lowered()
    family, lowering.meter.deadline = lowering.family(), driver.deadline
    if not family or family.groups or not (lams.all() or family.pattern.is_quadratic):
        return None
    (part,), (targets, offsets) = family.form.parts, atom.tables()
    source, mass = part.source, part.mass
    sums = part.rows.reduce(partial(_cross, (0.0 if offsets is None else offsets) - targets))
    gram = Moments.of(family.form)
    moments = replace(gram, cross=2 * sums[0], squares=2 * sums[1], error=source.sum_error + 1e-14)
    baselines = np.maximum(sums[1] - problem.fit_intercept * sums[2] ** 2 / mass, 0.0)
    coordinates = replace(lowering.coordinates, y_centre=0.0)
    # Only the batched proof reads this form, and it takes a baseline for each member.
    form = replace(family.form, baseline=baselines, coordinates=coordinates)  # type: ignore[arg-type]
    family = replace(family, form=form)
    if not lams.all():  # Then λ = 0 leaves coordinates free, which the proof must know.
        if lams.any():
            return None
        family = replace(family, unit=family.unit._replace(ridge=0 * family.unit.ridge))
    try:
        thetas = _minimisers(family, moments, lams, driver)
    except np.linalg.LinAlgError:
        return None
    pairs = zip(lams, thetas, strict=True)
    proofs = [prove(family, np.full(len(own), lam), own, driver.tol, moments) for lam, own in pairs]
    if not all(each.optimal.all() for each in proofs):
        return None
    coefs, intercepts = map(
        np.array, zip(*(coordinates.unpack_all(p.theta) for p in proofs), strict=True)
    )
    totals = {
        name: np.array([getattr(each, name).sum() for each in proofs])
        for name in ("objective", "lower", "gap", "excess", "scale")
    }
    blur, seconds = gamma(len(baselines)) * totals["objective"], time.perf_counter() - began
    totals["lower_bound"], totals["gap"] = totals.pop("lower") - blur, totals["gap"] + 2 * blur

    def dual(index: int, k: Any) -> Array:
        thetas = np.column_stack([coefs[index], intercepts[index]])[k]
        scores = atom.rows.whole().scores(thetas).T + (0.0 if offsets is None else offsets[:, k])
        return 2 * (apart or 1.0) * (scores - targets[:, k])

    def member(index: int, k: Any = slice(None)) -> Solution:
        """Return the answer for all targets, or for the k-th."""
        own, whole = proofs[index], isinstance(k, slice)
        figures = {
            name: totals[name][index] if whole else getattr(own, name.removesuffix("_bound"))[k]
            for name in totals
        }
        return Solution(
            coef=coefs[index, k],
            intercept=intercepts[index, k] if whole else float(intercepts[index, k]),
            **{name: float(value) for name, value in figures.items()},  # type: ignore[arg-type]
            dual=None,
            status="optimal",
            claimed="optimal",
            solver="closed_form" if family.pattern.is_quadratic else "path_newton",
            notes=("auto solved and proved all targets from one Gram matrix.",),
            tol=driver.tol,
            seconds=seconds / len(lams),
            passes=2 * (not index),
            feature_names=problem.feature_names,
        ).with_dual(partial(dual, index, k))

    if apart:
        return Path.of(lams.repeat(len(baselines)), [member(0, k) for k in range(len(baselines))])
    columns = {"objectives": totals["objective"], "gaps": totals["gap"]}
    statuses = np.full(len(lams), "optimal", "U10")
    return Path(lams, member, coefs=coefs, intercepts=intercepts, statuses=statuses, **columns)
