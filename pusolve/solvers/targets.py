"""Least squares for many targets, all from one Gram or kernel matrix, and proven as one batch."""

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
from pusolve.solvers.native.systems import KernelSystem, Stack
from pusolve.solvers.path import Path
from pusolve.solvers.solution import Solution

_LARGEST_ORDER = 4000
_NEEDS_REFINING = 1e3


def _sums(targets: Array, is_tall: bool, block: Block) -> tuple[Any, ...]:
    """Return each target's weighted sum of squares and sum, and on tall rows what else it needs."""
    own, weight = targets[:, block.start : block.start + len(block)], block.weight
    weighted, factor = (own * weight, 1.0) if np.ndim(weight) else (own, weight)
    sums = factor * np.einsum("ij,ij->i", weighted, own), factor * weighted.sum(axis=1)
    return (*sums, block.gram(weight), factor * block.combine(weighted)) if is_tall else sums


def _by_kernel(family: Family, lams: Array, targets: Array) -> Array:
    """Return θ for each λ and each target, under a ridge on more columns than rows."""
    stack = Stack.of(family.form)
    D, zero = 2 * stack.block.weight + np.zeros(len(stack.block)), 0 * family.form.spread
    ridges, D = family.weights(lams).ridge, np.maximum(D, 1e-40 * D.max())
    systems = (KernelSystem(stack.block, D, ridge, stack.kernel(ridge)) for ridge in ridges)
    return np.array([system.solve(targets, zero)[0] for system in systems])


def _minimisers(family: Family, moments: Moments, lams: Array, driver: Driver) -> Array:
    """Return θ for each λ and each target."""
    if family.pattern.is_quadratic:
        found = []
        for ridge in family.weights(lams).ridge:
            factor = Cholesky(moments.gram, ridge)
            thetas = -factor.solve(moments.cross.T).T
            if factor.condition() > _NEEDS_REFINING:
                thetas -= factor.solve((thetas @ moments.gram + thetas * ridge + moments.cross).T).T
            found.append(thetas)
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
    if min(problem.n_features, atom.rows.n_rows) > _LARGEST_ORDER:
        return None
    lowering = problem.single(0).lowered()
    family, lowering.meter.deadline = lowering.family(), driver.deadline
    if not family or family.groups or not (lams.all() or family.pattern.is_quadratic):
        return None
    (part,), (targets, given) = family.form.parts, atom.tables()
    pattern, n, d = family.pattern, part.rows.n_rows, problem.n_features
    is_wide = d > n and lams.all() and pattern.is_quadratic and pattern.is_strong
    if not is_wide and d > min(2 * n, _LARGEST_ORDER):
        return None
    wanted, moments = (targets if given is None else targets - given).T, None
    squares, sums, *tall = part.rows.reduce(partial(_sums, wanted, not is_wide), gram=True)
    baselines = np.maximum(squares - problem.fit_intercept * sums**2 / part.mass, 0.0)
    if tall:
        error = part.source.sum_error
        moments = Moments(2 * tall[0], -2 * tall[1], 2 * squares, error + 1e-14, error)
    coordinates = replace(lowering.coordinates, y_centre=0.0)
    # Only the batched proof reads this form, and it takes a baseline for each member.
    form = replace(family.form, baseline=baselines, coordinates=coordinates)
    family = replace(family, form=form)
    if not lams.all():  # Then λ = 0 leaves coordinates free, which the proof must know.
        if lams.any():
            return None
        family = replace(family, unit=family.unit._replace(ridge=0 * family.unit.ridge))
    try:
        thetas = (
            _minimisers(family, moments, lams, driver)
            if moments
            else _by_kernel(family, lams, wanted)
        )
    except np.linalg.LinAlgError:
        return None
    proofs = []
    for lam, own in zip(lams, thetas, strict=True):
        # Where a fit nearly cancels, the rows themselves tell more than their Gram matrix.
        for known in [moments, None] if moments else [None]:
            offsets = None if known else -wanted
            found = prove(family, np.full(len(own), lam), own, driver.tol, known, offsets)
            if found.optimal.all():
                proofs.append(found)
                break
        else:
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
        problem.statement.check_seals()
        thetas = np.column_stack([coefs[index], intercepts[index]])[k]
        scores = atom.rows.whole().scores(thetas).T + (0.0 if given is None else given[:, k])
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
            notes=("auto solved and proved all targets as one batch.",),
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
