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
from pusolve.form import Kinked, NormalForm, Smoothed
from pusolve.losses import Array
from pusolve.rows import Block, Indices, MemoryRows
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.descent import Descent, begin_from_sample, sample_size
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.native.line_search import search_rows
from pusolve.solvers.native.run import Method, Run

_FIRST_WIDTH = 4.0  # Wide enough for the band to hold every row at θ = 0.
_COLLECTED_ENTRIES = 2**23  # The most that is gathered from rows that are not in memory.


def declines(form: NormalForm) -> str | None:
    if not isinstance(form.loss, Kinked):
        return "it is for the hinge losses"
    return too_large(8 * 48 * form.n_features**2)


def _leaf_size(form: NormalForm) -> int:
    """Return the number of rows that the interior point solves faster than more smoothing would."""
    return max(10 * form.n_features, 300)


class _Smoothing:
    """Follows the minimiser of the smoothed problem as the band narrows."""

    def __init__(self, form: NormalForm, run: Run) -> None:
        assert isinstance(form.loss, Kinked)
        self.form, self.loss, self.run = form, form.loss, run
        self.descent = Descent(form, 0.3 * form.mass)
        self.steps_left = 150 if form.rows.in_memory else 1000
        self._history: list[tuple[float, Array]] = []

    @property
    def width(self) -> float:
        return self.descent.loss.width

    @property
    def count(self) -> int:
        return self.descent.at.n_curved

    def begin(self, theta: Array, width: float) -> None:
        self.descent.begin(theta, Smoothed(self.loss, width), width)

    def begin_cold(self) -> None:
        form = self.form
        if size := sample_size(form):
            rough = _Smoothing(form.sampled(size), self.run.inner())
            rough.steps_left = 25
            rough.begin_cold()
            # Narrower than this, the band would not cover the sample's own error.
            enough = 3 * np.sqrt(size * form.n_features)
            for _ in range(3):
                if not rough.converge() or rough.count < 1.5 * enough:
                    break
                rough.narrow(max(0.25, enough / rough.count))
            loss = Smoothed(self.loss, rough.width)
            begin_from_sample(self.descent, rough.estimate(), loss, rough.width)
            self.converge(at_least=enough / size * form.rows.n_rows / 6)
        else:
            self.begin(np.zeros(form.n_features + 1), _FIRST_WIDTH)
            self.converge(at_least=form.rows.n_rows / 8)

    def converge(self, accuracy: float = 0.25, at_least: float = 0.0) -> bool:
        """Step until the scores settle to this share of the band, widening a band that empties."""
        descent, widenings = self.descent, 8
        while self.steps_left > 0:
            self.run.offer(Iterate(descent.at.theta, descent.loss), "smoothing: width", self.width)
            if self.count < at_least and widenings:
                widenings -= 1
                growth = min(3 * at_least / (self.count + 1), 100)
                self.begin(descent.at.theta, self.width * max(growth, 2))
                continue
            if descent.movement <= accuracy * self.width:
                return True
            self.steps_left -= 1
            if not descent.step():
                return True
        return False

    def estimate(self) -> Array:
        """Return the minimiser at this width: the last Newton step is taken on trust if small."""
        descent = self.descent
        return descent.at.theta + (descent.movement <= self.width) * descent.direction

    def narrow(self, ratio: float) -> None:
        before, width = self.descent.at, ratio * self.width
        target = self.estimate()
        self._history.append((self.width, target))
        if len(self._history) > 1 and ratio < 0.2:
            # While no row leaves the band, the minimiser is linear in the width.
            (wider, older), (last, _) = self._history[-2:]
            target = target + (target - older) * (width - last) / (last - wider)
        self.begin(target, width)
        # Narrowing lowers the smoothed loss everywhere, so a rise means that the step was bad.
        if not self.descent.at.value <= before.value:
            loss, step = self.descent.loss, target - before.theta
            slope = float(self.form.expand(before.theta, loss).gradient @ step)
            length = search_rows(self.form, loss, before.theta, step, slope) if slope < 0 else 0.0
            self.begin(before.theta + length * step, width)

    def follow(self) -> Iterator[Iterate]:
        """Narrow the band, and screen whenever it holds few enough rows."""
        form, run = self.form, self.run
        n, leaf = form.rows.n_rows, _leaf_size(form)
        few = max(1.6 * leaf, n / 12 if form.rows.n_entries > 10**6 else 0)
        if not form.rows.in_memory:
            few = max(1.6 * leaf, min(n / 12, _COLLECTED_ENTRIES / form.n_features))
        caution, ratio, previous = 1.0, 0.25, np.inf
        while self.converge(0.25 if ratio >= 0.2 else ratio / 10):
            at = self.descent.at
            # A row in the band has a slack of at most width/16.
            if at.cross[-1] * self.width**2 / 16 <= run.aim(form, at.value) / 2 and self.count:
                yield from self._finish_smoothed()
                return
            stuck = self.count > 0.75 * previous
            if self.count <= few or (stuck and self.count <= min(n / 3, 8 * few)):
                share = min(1, leaf / (self.count + 1)) if self.count <= 1.6 * leaf else 1
                margin = caution * share * self.width / 2
                if found := _screen(form, self.estimate(), margin, run):
                    yield found
                    return
                caution *= 3
            # Rows that sit on a kink at the optimum never leave the band, so stop waiting for them.
            ratio = max(ratio / 4, 1e-3) if stuck and self.count > few else 0.25
            if few < self.count < 4 * few and not stuck:
                ratio = max(0.25, 0.7 * few / self.count)
            previous = self.count if ratio <= 0.25 else np.inf
            self.steps_left -= 1
            self.narrow(ratio)

    def _finish_smoothed(self) -> Iterator[Iterate]:
        """Give the smoothed answer, whose slopes are a dual once the gradient is small."""
        descent = self.descent
        for _ in range(30):
            at = descent.at
            if at.gradient @ at.gradient <= self.form.lam * self.run.aim(self.form, at.value):
                yield Iterate(at.theta, descent.loss)
            if not descent.step():
                break
        yield Iterate(descent.at.theta, descent.loss)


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
        smoothing = _Smoothing(form, run)
        smoothing.begin(theta, margin / 2)
        found = next(smoothing.follow(), None)
    found = found or next(follow_path(form, run, theta, margin / 8), None)
    return None if found is None else (found.theta, found.dual_on(form.loss, block))


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if form.rows.n_rows <= 2 * _leaf_size(form):
        block = form.rows.take(np.arange(form.rows.n_rows))
        yield from follow_path(form.altered(rows=MemoryRows.of(block)), run)
        return
    smoothing = _Smoothing(form, run)
    if start is None:
        smoothing.begin_cold()
    else:
        n, d = form.rows.n_rows, form.n_features
        sample = form.rows.sample(min(n, 2000))
        offsets = np.abs(smoothing.loss.offsets(sample.scores(start.theta), sample.y)).min(axis=0)
        share = min(0.5, max(2 * np.sqrt(d / n), _leaf_size(form) / n))
        smoothing.begin(start.theta, max(2 * np.quantile(offsets, share), 1e-3))
        smoothing.converge(at_least=share * n / 6)
    yield from smoothing.follow()


SCREENING = Method("screening", iterates, declines)
