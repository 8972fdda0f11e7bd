"""Smoothing and screening, for a kinked loss on many more rows than columns.

Newton's method on ever narrower smoothed kinks locates the answer. Every row far from a kink then
has a known slope and moves into the linear term. The few rows that remain form a smaller problem
of the same kind, solved in the same way or by the interior point. Fixed rows that turn out to have
crossed a kink are added, until there are none.
"""

from collections.abc import Generator, Iterator

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Kinked, NormalForm
from pusolve.rows import MemoryRows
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
            near = WorkingSet.gather(form, path.estimate(), caution * share * path.width / 2)
            if (yield from _screen(form, near, Iterate(near.anchor, path.descent.loss), path.run)):
                return
            caution *= 3
        # Rows that sit on a kink at the optimum never leave the band, so stop waiting for them.
        ratio = max(ratio / 4, 1e-3) if stuck and count > few else 0.25
        if few < count < 4 * few and not stuck:
            ratio = max(0.25, 0.7 * few / count)
        previous = count if ratio <= 0.25 else np.inf
        path.narrow(ratio, floor=path.negligible_width() / 2, extrapolate=ratio < 0.25)


def _screen(
    form: NormalForm, near: WorkingSet, start: Iterate, run: Run
) -> Generator[Iterate, None, bool]:
    """Solve on the working set and widen it until it is right; False if it was far too small."""
    for _ in range(10):
        reduced = near.reduced(form)
        if reduced is None:
            return False
        found = _solve_reduced(reduced, _restricted(start, near), near.margin, run.inner(form))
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


def _from_start(form: NormalForm, start: Iterate, run: Run) -> Iterator[Iterate]:
    """Screen at once, trusting the start as far as the last one deserved; else smooth from it."""
    assert isinstance(form.loss, Kinked)
    n, d = form.rows.n_rows, form.n_features
    if "sample" not in form.cache:
        form.cache["sample"] = form.rows.sample(min(n, 1000))
    sample = form.cache["sample"]
    scores = sample.scores(start.theta)
    distances = np.sort(form.loss.distance(scores, sample.y))

    def margin_for(count: float) -> float:
        """Return the distance from a kink within which about ``count`` rows lie."""
        rank = min(count / n, 0.5) * len(sample)
        return max(distances[int(max(rank, 10))] * min(rank / 10, 1), 1e-9)

    margin = margin_for(_leaf_size(form))
    if "miss" in form.cache:
        margin = max(margin_for(3 * d), 6 * form.cache["miss"])

    def candidates() -> Iterator[Iterate]:
        if start.hint is not None and np.mean(distances <= margin) < max(0.2, 30 * d / n):
            near = WorkingSet.gather(form, start.theta, margin)
            if (yield from _screen(form, near, start, run)):
                return
        path = Continuation(form, run)
        path.begin(start.theta, max(2 * margin, 2 * margin_for(3 * np.sqrt(n * d)), 1e-3))
        path.converge(at_least=min(np.sqrt(n * d), n / 6))
        yield from _follow(path)

    for found in candidates():
        form.cache["miss"] = float(np.sqrt(np.mean((sample.scores(found.theta) - scores) ** 2)))
        yield found


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if form.rows.n_rows <= 2 * _leaf_size(form):
        block = form.rows.take(np.arange(form.rows.n_rows))
        yield from follow_path(form.altered(rows=MemoryRows.of(block)), run)
    elif start is not None:
        yield from _from_start(form, start, run)
    else:
        path = Continuation(form, run)
        path.begin_cold()
        yield from _follow(path)


SCREENING = Method("screening", iterates, declines)
