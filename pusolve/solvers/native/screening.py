"""Smoothing and screening, for a kinked loss on many more rows than columns.

Newton's method on ever narrower smoothed kinks locates the answer. Every row far from a kink then
has a known slope and moves into the linear term. The few rows that remain form a smaller problem
of the same kind, solved in the same way or by the interior point. Fixed rows that turn out to have
crossed a kink are added, until there are none.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Kinked, NormalForm
from pusolve.losses import Array
from pusolve.rows import Block, MemoryRows
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.augmented_lagrangian import follow_multipliers
from pusolve.solvers.native.continuation import Continuation
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.native.run import Method, Run
from pusolve.solvers.native.working_set import WorkingSet

_NARROW = 150  # Columns. Past this, factoring every row of a working set is the larger cost.
_COLLECTED = 2**23  # The most entries that are gathered from rows that are not in memory.


def declines(form: NormalForm) -> str | None:
    if not isinstance(form.loss, Kinked):
        return "it is for the hinge losses"
    return too_large(8 * 48 * form.n_features**2)


def _leaf_size(form: NormalForm) -> int:
    """Return the number of rows that the interior point solves faster than more smoothing would."""
    return max(10 * form.n_features, 300)


def _worth_gathering(form: NormalForm) -> float:
    """Return the most rows that are worth copying into a smaller problem of the same kind."""
    rows = form.rows
    count = rows.n_rows / 12 if rows.n_entries > 10**6 else 0
    return count if rows.in_memory else min(count, _COLLECTED / form.n_features)


def _follow(path: Continuation) -> Iterator[Iterate]:
    """Narrow the band, and screen whenever it holds few enough rows."""
    form = path.form
    n, leaf = form.rows.n_rows, _leaf_size(form)
    few = max(1.6 * leaf, _worth_gathering(form))
    caution, ratio, previous = 1.0, 0.25, np.inf
    while path.converge(0.25 if ratio >= 0.25 else ratio / 10):
        if path.width <= path.negligible_width():
            yield from path.finish()
            return
        count = path.count
        stuck = count > 0.75 * previous
        if count <= few or (stuck and count <= min(n / 3, 8 * few)):
            share = min(1, leaf / (count + 1)) if count <= 1.6 * leaf else 1
            start, margin = Iterate(path.estimate(), path.descent.loss), share * path.width / 2
            near = WorkingSet.gather(form, start.theta, caution * margin)
            if (yield from _screen(form, near, start, near.margin, path.run)):
                return
            caution *= 3
        # Rows that sit on a kink at the optimum never leave the band, so stop waiting for them.
        ratio = max(ratio / 4, 1e-3) if stuck and count > few else 0.25
        if few < count < 4 * few and not stuck:
            ratio = max(0.25, 0.7 * few / count)
        previous = count if ratio <= 0.25 else np.inf
        path.narrow(ratio, floor=path.negligible_width() / 2, extrapolate=ratio < 0.25)


def _screen(
    form: NormalForm, near: WorkingSet, start: Iterate, margin: float, run: Run
) -> Generator[Iterate, None, bool]:
    """Solve on the working set and widen it until it is right; False if it was far too small.

    The scores of ``start`` are thought to lie within ``margin`` of the answer's.
    """
    for _ in range(10):
        reduced, found = near.reduced(form), None
        if reduced is None:
            return False
        inner, start = run.inner(form), _restricted(start, near)
        if near.margin > 2 * margin:
            nearer = WorkingSet.gather(reduced, start.theta, margin)
            found = next(_screen(reduced, nearer, start, margin, inner), None)
        found = found or _solve_reduced(reduced, start, near.margin, inner)
        if found is None:
            return False
        start = Iterate(found.theta, Multipliers(found.dual_on(near.loss, near.block), near.ids))
        # The certificate reads every row anyway, so it is the first to look for crossed ones.
        if run.certifies:
            yield start
        wider = near.widened(form, start.theta)
        if wider is near and not run.certifies:
            yield start
        if wider is None or wider is near:
            return wider is near
        near = wider
    return False


def _restricted(start: Iterate, near: WorkingSet) -> Iterate:
    """Carry a start's dual over to the rows of a working set."""
    hint = start.hint
    if not isinstance(hint, Multipliers):
        return start
    if hint.ids is None:
        return Iterate(start.theta, Multipliers(hint.values[near.ids]))
    _, old, new = np.intersect1d(hint.ids, near.ids, assume_unique=True, return_indices=True)
    return Iterate(start.theta, Multipliers(hint.values[old], new))


def _solve_reduced(form: NormalForm, start: Iterate, margin: float, run: Run) -> Iterate | None:
    found = None
    if form.rows.n_rows > 3 * _leaf_size(form):
        path = Continuation(form, run)
        path.begin(start.theta, margin / 2)
        found = next(_follow(path), None)
    elif form.n_features > _NARROW:
        found = next(follow_multipliers(form, run, start, margin / 2, 60), None)
    return found or next(follow_path(form, run, start.theta, margin / 8), None)


@dataclass
class _Memory:
    """What one solve leaves to the next on the same rows. Distances are measured on a sample."""

    sample: Block
    theta: Array | None = None  # The last answer,
    miss: float | None = None  # how far its start was from it,
    near: WorkingSet | None = None  # and a working set with room for more answers.

    def apart(self, a: Array, b: Array) -> float:
        """Return a distance that nearly every row's scores under two models are within."""
        return 6 * float(np.sqrt(np.mean(self.sample.scores(a - b) ** 2)))


def _from_start(form: NormalForm, start: Iterate, memory: _Memory, run: Run) -> Iterator[Iterate]:
    """Screen at once, trusting the start as far as the last one deserved; else smooth from it."""
    assert isinstance(form.loss, Kinked)
    n, d, sample, theta = form.rows.n_rows, form.n_features, memory.sample, start.theta
    distances = np.sort(form.loss.distance(sample.scores(theta), sample.y))

    def margin_for(count: float) -> float:
        """Return the distance from a kink within which about ``count`` rows lie."""
        rank = min(count / n, 0.5) * len(sample)
        return max(distances[int(max(rank, 10))] * min(rank / 10, 1), 1e-9)

    margin = (
        margin_for(_leaf_size(form)) if memory.miss is None else max(margin_for(3 * d), memory.miss)
    )
    if start.hint is not None and np.mean(distances <= margin) < max(0.2, 30 * d / n):
        near = memory.near
        if near is None or margin + memory.apart(theta, near.anchor) > near.margin:
            stride = np.inf if memory.theta is None else memory.apart(theta, memory.theta)
            roomy = min(margin + 6 * stride, margin_for(_worth_gathering(form)))
            near = WorkingSet.gather(form, theta, roomy if roomy > margin + stride else margin)
        memory.near = near
        if (yield from _screen(form, near, start, margin, run)):
            return
    memory.near, path = None, Continuation(form, run)
    width = max(min(margin, margin_for(n / 8)), margin_for(3 * np.sqrt(n * d)), 5e-4)
    path.begin(theta, 2 * width)
    path.converge(at_least=min(np.sqrt(n * d), n / 6))
    yield from _follow(path)


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    rows = form.rows
    if rows.n_rows <= 2 * _leaf_size(form):
        block = rows.take(np.arange(rows.n_rows))
        yield from follow_path(form.altered(rows=MemoryRows.of(block)), run)
    elif start is None:
        form.cache["cold"] = True
        path = Continuation(form, run)
        path.begin_cold()
        yield from _follow(path)
    else:
        if "screening" not in form.cache:
            # After a cold solve of the same rows, the start is the answer to another problem.
            miss = np.inf if "cold" in form.cache else None
            form.cache["screening"] = _Memory(rows.sample(min(rows.n_rows, 1000)), miss=miss)
        memory = form.cache["screening"]
        for found in _from_start(form, start, memory, run):
            memory.theta, memory.miss = found.theta, memory.apart(found.theta, start.theta)
            yield found


SCREENING = Method("screening", iterates, declines)
