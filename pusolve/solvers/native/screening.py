"""Smoothing and screening, for a kinked loss on many more rows than columns.

Newton's method on ever narrower smoothed kinks locates the answer. Every row far from a kink then
has a known slope and moves into the linear term. The few rows that remain form a smaller problem
of the same kind, solved in the same way or by the interior point. Fixed rows that turn out to have
crossed a kink are added, until there are none.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Kinked, NormalForm
from pusolve.losses import Array
from pusolve.rows import Block, Indices, MemoryRows
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.continuation import Continuation
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.native.run import Method, Run

_COLLECTED = 2**23  # The most entries that are gathered from rows that are not in memory.


def declines(form: NormalForm) -> str | None:
    if not isinstance(form.loss, Kinked):
        return "it is for the hinge losses"
    return too_large(8 * 48 * form.n_features**2)


def _leaf_size(form: NormalForm) -> int:
    """Return the number of rows that the interior point solves faster than more smoothing would."""
    return max(10 * form.n_features, 300)


def _follow(path: Continuation) -> Iterator[Iterate]:
    """Narrow the band, and screen whenever it holds few enough rows."""
    form = path.form
    n, leaf = form.rows.n_rows, _leaf_size(form)
    few = n / 12 if form.rows.n_entries > 10**6 else 0
    few = max(1.6 * leaf, few if form.rows.in_memory else min(few, _COLLECTED / form.n_features))
    caution, ratio, previous = 1.0, 0.25, np.inf
    while path.converge(0.25 if ratio >= 0.25 else ratio / 10):
        if path.width <= path.negligible_width():
            yield from path.finish()
            return
        count = path.count
        stuck = count > 0.75 * previous
        if count <= few or (stuck and count <= min(n / 3, 8 * few)):
            share = min(1, leaf / (count + 1)) if count <= 1.6 * leaf else 1
            if found := _screen(form, path.estimate(), caution * share * path.width / 2, path.run):
                yield found
                return
            caution *= 3
        # Rows that sit on a kink at the optimum never leave the band, so stop waiting for them.
        ratio = max(ratio / 4, 1e-3) if stuck and count > few else 0.25
        if few < count < 4 * few and not stuck:
            ratio = max(0.25, 0.7 * few / count)
        previous = count if ratio <= 0.25 else np.inf
        path.narrow(ratio, floor=path.negligible_width() / 2, extrapolate=ratio < 0.25)


def _split(loss: Kinked, anchor: Array, margin: float, block: Block) -> tuple:
    """Return the linear term of the rows far from a kink, and the other rows with their numbers."""
    f = block.scores(anchor)
    near = (np.minimum.reduce(np.abs(loss.offsets(f, block.y))) <= margin).nonzero()[0]
    slope = loss.slope(f, block.y)
    slope[near] = 0
    return block.moment(slope), [near + block.start], [block.take(near)]


def _crossed(
    loss: Kinked, anchor: Array, theta: Array, ids: Indices, share: float, block: Block
) -> tuple:
    """Count the fixed rows whose slope differs at θ, and return at most a ``share`` of the block."""
    wrong = loss.slope(block.scores(theta), block.y) != loss.slope(block.scores(anchor), block.y)
    wrong[block.locate(ids)[1]] = False
    found = wrong.nonzero()[0]
    kept = found[: int(share * len(block)) + 32]
    return (len(found), [kept + block.start], [block.take(kept)]) if len(found) else (0, [], [])


def _screen(form: NormalForm, anchor: Array, margin: float, run: Run) -> Iterate | None:
    """Solve exactly on the rows within ``margin`` of a kink; None if that set was far too small."""
    loss = form.loss
    assert isinstance(loss, Kinked)
    fixed, numbers, blocks = form.rows.reduce(partial(_split, loss, anchor, margin))
    theta = anchor
    for _ in range(10):
        ids, block = np.concatenate(numbers), Block.stack(blocks)
        order = np.argsort(ids, kind="stable")
        if theta is not anchor:
            ids, block = ids[order], block.take(order)
        numbers, blocks = [ids], [block]
        reduced = form.altered(
            rows=MemoryRows.of(block), linear=form.linear + fixed, mass=block.total(1.0)
        )
        found = _solve_reduced(reduced, theta, margin, run.inner())
        if found is None:
            return None
        theta, dual = found
        visit = partial(_crossed, loss, anchor, theta, ids, 2 * len(ids) / form.rows.n_rows)
        count, new_numbers, new_blocks = form.rows.reduce(visit)
        if not count:
            return Iterate(theta, Multipliers(dual, ids))
        if count > max(len(ids), 100):
            return None
        added = Block.stack(new_blocks)
        fixed = fixed - added.moment(loss.slope(added.scores(anchor), added.y))
        numbers += new_numbers
        blocks.append(added)
    return None


def _solve_reduced(
    form: NormalForm, theta: Array, margin: float, run: Run
) -> tuple[Array, Array] | None:
    """Return θ and the dual of every row, or None if these rows cannot balance the intercept."""
    block = form.rows.whole()
    highest = form.loss.top * (form.mass - block.total(block.y)) / 2
    balanced = highest - form.loss.top * form.mass < -form.linear[-1] < highest
    if not form.mass > 0 or (form.fit_intercept and not balanced):
        return None
    found = None
    if len(block) > 3 * _leaf_size(form):
        smoothing = Continuation(form, run)
        smoothing.begin(theta, margin / 2)
        found = next(_follow(smoothing), None)
    found = found or next(follow_path(form, run, theta, margin / 8), None)
    return None if found is None else (found.theta, found.dual_on(form.loss, block))


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    assert isinstance(form.loss, Kinked)
    if form.rows.n_rows <= 2 * _leaf_size(form):
        block = form.rows.take(np.arange(form.rows.n_rows))
        yield from follow_path(form.altered(rows=MemoryRows.of(block)), run)
        return
    smoothing = Continuation(form, run)
    if start is None:
        smoothing.begin_cold()
    else:
        n, d = form.rows.n_rows, form.n_features
        sample = form.rows.sample(min(n, 2000))
        offsets = np.abs(form.loss.offsets(sample.scores(start.theta), sample.y)).min(axis=0)
        share = min(0.5, max(2 * np.sqrt(d / n), _leaf_size(form) / n))
        smoothing.begin(start.theta, max(2 * np.quantile(offsets, share), 1e-3))
        smoothing.converge(at_least=share * n / 6)
    yield from _follow(smoothing)


SCREENING = Method("screening", iterates, declines)
