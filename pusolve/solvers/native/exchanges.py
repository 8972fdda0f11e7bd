"""A dual active set for piecewise linear forms, whose work follows the rows that change sides."""

from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.losses import Array, Piecewise, clamp
from pusolve.solvers.native import compiled
from pusolve.solvers.native.design import Design, residual_cost
from pusolve.solvers.native.subset import CACHED
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import Run

# Smoothing is the quicker past so many rows for each column, or this n·d². A linear program takes
# so many times the exchanges.
_TALLEST, _LARGEST, _LINEAR = 400, 5e8, 4
_WORK = 2e8, 2e4  # Operations, and more for each d², that take about as long as smoothing does.
_IN_PLAY = 8  # For each column, the rows that are looked at from the start.
_PROXIMAL, _ANCHORS = 1e-8, 5  # The ridge that is lent, in natural units, and its most centres.
_WILD = 1e4  # A first step of more usual sizes than this leaves its rounding in the answer.
_SLIVER = 0.05  # The share of the tolerance that aiming inside the ℓ₁ weights may cost.
_MET = 1e-13  # The share of its usual size by which a row may miss its kink.
_DUST = 1e-11  # A coefficient within this share of a kink or a bound is put on it.


def suits(form: Form) -> bool:
    """Whether exchanges can be had, and are the quickest way from one answer to a near one."""
    n, d = form.n_rows, form.n_features
    is_flat = all(part.shape.pieces and not part.shape.width for part in form.parts)
    work = n * d * d * (1 if form.penalty.is_strong else _LINEAR)
    fits = form.in_memory and form.n_entries <= CACHED and n <= _TALLEST * d and work <= _LARGEST
    repays = is_flat and fits and compiled.repays(form, at_once=False, is_long=True)
    return bool(repays and compiled.kernels())


def _pieces(design: Design, start: Iterate, z: Array) -> list[Any]:
    """Return each piece's row and kink, and the two ends and the start of its weighted slope."""
    hinted = np.hstack([start.slopes(part.label, part.rows.whole()) for part in design.form.parts])
    found = []
    for shape, _, span in design.runs:
        v = hinted[design.ids[span]] if span.start < len(design.block) else shape.slope(z[span])
        v = clamp(v, shape.low, shape.high)
        shares = shape.split(v) if isinstance(shape, Piecewise) else [v]
        for (kink, low, high, _), share in zip(shape.pieces, shares, strict=True):
            slopes = (design.weight[span] * each for each in (low, high, share))
            found.append((np.arange(span.start, span.stop), np.full(len(v), kink), *slopes))
    return list(map(np.concatenate, zip(*found, strict=True)))


def _compressed(design: Design) -> tuple[Any, Array]:
    """Return the rows as the compiled loop reads them. Those of the identity store nothing."""
    block, X, (n, d) = design.block, design.block.X, design.block.X.shape
    facts = np.ones((3, len(design.weight)))
    facts[0, :n], facts[1, :n], facts[2, :n], facts[2, n:] = -block.y, block.one, d, design.index
    values, columns, starts = (
        (X.data, X.indices, X.indptr) if block.is_sparse else (X.ravel(), [], d * np.arange(n + 1))
    )
    starts = np.append(starts, np.full(len(design.index), starts[-1])).astype(np.uint64)
    (values := np.ascontiguousarray(values).view()).flags.writeable = False  # One compilation.
    return (values, np.array(columns, np.uint32), starts), facts


def by_exchanges(form: Form, start: Iterate, run: Run) -> Iterate | None:
    """Solve from slopes that are nearly right, or give up once that has cost too much.

    A coordinate without a ridge is lent a slight one, round its last value.
    """
    penalty = replace(form.penalty, lasso=form.penalty.lasso * (1 - _SLIVER * run.tol))
    design, d = Design(replace(form, penalty=penalty), Stack.of(form)), form.n_features
    theta, block, n = penalty.project(start.theta), design.block, len(design.block)
    ids, kinks, low, high, u = _pieces(design, start, z := design.z(theta))
    lent = np.where(penalty.ridge > 0, 0.0, _PROXIMAL * form.usual_curvature)
    work, scale = _WORK[0] + _WORK[1] * d * d, (penalty.ridge + lent) ** -0.5
    rows, reaches = _compressed(design), [part.reach(form.spread) for part in form.parts]
    reach = np.repeat(reaches, [part.rows.n_rows for part in form.parts])[design.ids]
    reach = np.append(reach, 1 / form.spread[design.index])[ids]
    for count in range(_ANCHORS):
        run.meter.check()
        form.meter.passes += 2 * run.certifies
        z = (design.z(theta) if count else z)[ids] - kinks
        slopes: Any = np.bincount(ids, u)
        gradient = block.combine(block.signed(slopes[:n])) + design.gathered(slopes)
        gradient += form.linear + penalty.ridge * theta
        # A slope on a coordinate's own kink comes with no hint, and takes up what the others leave.
        for k in np.flatnonzero((ids >= n) & (z == 0)) if len(slopes) > n and not count else ():
            j = design.index[ids[k] - n]
            move = min(max(-gradient[j], low[k] - u[k]), high[k] - u[k])
            u[k], gradient[j] = u[k] + move, gradient[j] + move
        step, size = -gradient * scale**2, np.max(np.abs(theta) * form.spread, initial=form.scale)
        is_wild = np.max(np.abs(step) * form.spread) > _WILD * size
        safety = np.abs(z) * ((u == np.where(z > 0, high, low)) & (ids < design.n_data))
        first = min(max(_IN_PLAY * d, 2 * int(np.count_nonzero(safety == 0))), len(u))
        order, terms = np.argpartition(safety, first - 1), np.array([z, low, high, 1 / reach])
        given = ids, terms, order, first, scale, u, step, _MET * size
        if (work := compiled.kernels().exchange_rows(*rows, *given, work)) <= 0:
            break
        aim = run.aim(form, form.total(u @ z, theta))
        theta, miss = theta + step, lent * step
        if penalty.is_strong:  # A proof moves the intercept's miss onto the coefficients.
            cost = miss[-1] ** 2 * np.sum(form.spread[:-1] ** 2 / penalty.ridge[:-1])
        else:
            cost = residual_cost(form, theta, miss)
        if cost <= aim and not is_wild:
            misses = np.abs(theta[design.index] - design.kinks) * form.spread[design.index]
            held = misses <= _DUST * size
            theta[design.index[held]] = design.kinks[held]
            hints = design.hints(np.bincount(ids, u) / design.weight)
            return Iterate(penalty.project(theta), hints)
    return None
