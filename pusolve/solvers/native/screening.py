"""Smoothing and screening, for piecewise linear losses on many more rows than columns.

Newton's method on ever narrower smoothed kinks locates the answer. Every row far from a kink then
has a known slope and moves into the linear term. The few rows that remain form a smaller problem
of the same kind, solved in the same way or by the interior point. Fixed rows that turn out to have
crossed a kink are added, until there are none. Along a path, exchanges come first where they suit.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, Part
from pusolve.losses import Array, Piecewise
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native import augmented_lagrangian
from pusolve.solvers.native.continuation import NARROWING, Continuation
from pusolve.solvers.native.exchanges import by_exchanges, suits
from pusolve.solvers.native.finish import finish
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.native.near_rows import NearRows, worth_gathering
from pusolve.solvers.native.subset import CACHED
from pusolve.solvers.protocol import DivergenceError, Method, Run

_NARROW = 150  # Past so many columns, factoring every row that is left is the larger cost.
_EARLY = 3  # A band with up to this many times the rows that can be gathered is cut down to them,
_STILL = 20  # if what is left is this many times wider than the last step.
_WIDENINGS = 10
_NEAREST = 0.01  # Of a band, the share that an answer's last steps stay in.
_STUCK = 0.75  # A band that keeps this share of its rows holds rows that stay on a kink.
_CRAWL = 12  # After so many steps, an interior point takes such rows even if they are many.
_STEEPEST_NARROWING = 1e-3
_CLOSE = 0.05  # Of a usual score.
_RULER_ROWS = 1000
_DIVERGED = 1e6  # The rows that are left may be too few to bound the problem: this many J₀.


def declines(form: Form) -> str | None:
    if not form.data or not all(part.shape.is_polyhedral for part in form.data):
        return "it is for piecewise linear losses, such as the hinges"
    return too_large(8 * 48 * form.n_features**2)


def _leaf_size(form: Form) -> int:
    """Return the number of rows that the interior point solves faster than more smoothing would."""
    return max(7 * form.n_features, 300)


def _follow(path: Continuation, finishes: bool = False) -> Iterator[Iterate]:
    """Narrow the band, and screen whenever it holds few enough rows."""
    form = path.form
    n, leaf = form.n_rows, _leaf_size(form)
    few = max(1.6 * leaf, worth_gathering(form))
    caution, ratio, previous, steps = 1.0, NARROWING, np.inf, path.steps_left
    while path.converge(NARROWING if ratio >= NARROWING else ratio / 10):
        if path.width <= path.negligible_width():
            yield from path.finish()
            return
        count = path.count
        stuck = count > _STUCK * previous
        is_slow = steps - path.steps_left > _CRAWL
        most = max(min(n / 3, 8 * few), is_slow * min(_STUCK * n, CACHED / form.n_features))
        # A large band's middle will do, once the scores have settled well within it.
        is_still = path.descent.movement * _STILL * count <= path.width * few
        early = few > 1.6 * leaf and count <= _EARLY * few and is_still and not stuck
        if count <= few or early or (stuck and count <= most):
            wanted = leaf if count <= 1.6 * leaf else 0.7 * few if early else count + 1
            share = min(1, wanted / (count + 1))
            start, margin = path.iterate(path.estimate()), share * path.width / 2
            near = NearRows.gather(form, start.theta, caution * margin)
            given = near.margin, path.run, path.descent.at.value, finishes, stuck
            if (yield from _screen(form, near, start, *given)):
                return
            caution *= 3
        # Rows that sit on a kink at the optimum never leave the band, so stop waiting for them.
        ratio = max(ratio / 4, _STEEPEST_NARROWING) if stuck and count > few else NARROWING
        if few < count < 4 * few and not stuck:
            ratio = max(NARROWING, 0.7 * few / count)
        previous = count
        path.narrow(ratio, floor=path.negligible_width() / 2, extrapolate=ratio < NARROWING)


def _finished(form: Form, near: NearRows, reduced: Form, found: Iterate, run: Run) -> Iterate:
    """Carry an answer on the near rows back to all, at rounding level if that can be had."""
    if reduced.n_rows > 3 * _leaf_size(form):
        nearest = NearRows.gather(reduced, found.theta, _NEAREST * near.margin)
        if (least := nearest.reduced(reduced)) and 2 * least.n_rows < reduced.n_rows:
            given = reduced, nearest, least, nearest.restrict(reduced, found), run
            return near.extend(form, _finished(*given))
    # Whether a row is on its kink is judged by the band's width, and not by a usual score.
    own = replace(run, size=reduced.mass * form.usual_slope * near.margin)
    return near.extend(form, finish(reduced, found, own) or found)


def _screen(
    form: Form,
    near: NearRows,
    start: Iterate,
    margin: float,
    run: Run,
    objective: float,
    finishes: bool = False,
    is_stuck: bool = False,
) -> Generator[Iterate, None, bool]:
    """Solve on the near rows and add to them until they are right; False if they were far too few.

    The scores of ``start`` are thought to lie within ``margin`` of the answer's.
    """
    for _ in range(_WIDENINGS):
        reduced, found = near.reduced(form), None
        if reduced is None:
            return False
        inner, start = run.inner(form, objective), near.restrict(form, start)
        if near.margin > 2 * margin:
            nearer = NearRows.gather(reduced, start.theta, margin)
            found = next(_screen(reduced, nearer, start, margin, inner, objective), None)
        may_shrink = not is_stuck and reduced.n_rows <= _STUCK * form.n_rows
        found = found or _solve_reduced(reduced, may_shrink, start, near.margin, inner)
        if found is None:
            return False
        start = near.extend(form, found)
        # The certificate reads every row anyway, so it is the first to look for crossed ones.
        if run.certifies and not form.penalty.free[:-1].any():
            first = _finished(form, near, reduced, found, run) if finishes else start
            yield replace(first, is_tentative=True)
        wider = near.widened(form, start.theta)
        if wider is near:
            yield start
        if wider is None or wider is near:
            return wider is near
        near = wider
    return False


def _solve_reduced(
    form: Form, may_shrink: bool, start: Iterate, margin: float, run: Run
) -> Iterate | None:
    """Solve on the rows that are left, by screening them again if many more may go."""
    found = None
    if not form.penalty.is_strong:
        run.floor = form.objective(start.theta) - _DIVERGED * form.unit
    try:
        if may_shrink and form.n_rows > 3 * _leaf_size(form):
            path = Continuation(form, run)
            path.begin(start.theta, margin / 2)
            found = next(_follow(path), None)
        elif form.n_features > _NARROW and augmented_lagrangian.is_one_kinked_loss(form):
            found = next(
                augmented_lagrangian.iterates(form, start, run, error=margin / 2, limit=60), None
            )
        return found or next(follow_path(form, run, start.theta, margin / 8), None)
    except DivergenceError:
        return None


@dataclass(frozen=True)
class _State:
    """What one solve leaves to the next on the same rows."""

    data: tuple[Part, ...]
    ruler: Form | None = None  # A sample, on which distances are measured.
    theta: Array | None = None  # The last answer,
    miss: float | None = None  # how far its start was from it,
    near: NearRows | None = None  # and near rows with room for more answers.


def _apart(ruler: Form, a: Array, b: Array) -> float:
    """Return a distance that nearly every row's scores under two models are within."""
    changes = np.concatenate([part.rows.whole().scores(a - b) for part in ruler.data])
    return 6 * float(np.sqrt(np.mean(changes**2)))


def _distances(ruler: Form, theta: Array) -> Array:
    """Return each row's distance from a kink, in rising order."""
    shapes = ((part.shape, part.rows.whole()) for part in ruler.data)
    found = [
        shape.distance(rows.z(theta)) for shape, rows in shapes if isinstance(shape, Piecewise)
    ]
    return np.sort(np.concatenate(found))


def _from_start(form: Form, start: Iterate, state: _State, run: Run) -> Iterator[Iterate]:
    """Screen at once, trusting the start as far as the last one deserved; else smooth from it."""
    n, d, theta = form.n_rows, form.n_features, start.theta
    ruler = state.ruler or form.sampled(min(n, _RULER_ROWS))
    distances = _distances(ruler, theta)

    def margin_for(count: float) -> float:
        """Return the distance from a kink within which about ``count`` rows lie."""
        rank = min(count / n, 0.5) * len(distances)
        return max(distances[int(max(rank, 10))] * min(rank / 10, 1), 1e-9 * form.scale)

    def remembered(found: Iterate, near: NearRows | None) -> Iterate:
        miss = _apart(ruler, found.theta, theta)
        return replace(found, state=_State(form.data, ruler, found.theta, miss, near))

    margin = (
        margin_for(_leaf_size(form)) if state.miss is None else max(margin_for(3 * d), state.miss)
    )
    if not form.in_memory:  # A pass costs more than solving on all the rows that can be gathered.
        margin = max(margin_for(worth_gathering(form)), state.miss or 0.0)
    if start.hints and margin < np.inf and np.mean(distances <= margin) < max(0.2, 30 * d / n):
        near = state.near
        if near is None or margin + _apart(ruler, theta, near.anchor) > near.margin:
            stride = np.inf if state.theta is None else _apart(ruler, theta, state.theta)
            roomy = min(margin + 6 * stride, margin_for(worth_gathering(form)))
            near = NearRows.gather(form, theta, roomy if roomy > margin + stride else margin)
        objective = form.having([*ruler.data, *form.parts[len(form.data) :]]).objective(theta)
        for found in _screen(form, near, start, margin, run, objective, state.miss is None):
            yield remembered(found, near)
    path = Continuation(form, run)
    least = margin_for(3 * np.sqrt(n * d)), 5e-4 * form.scale
    path.begin(theta, 2 * max(min(margin, margin_for(n / 8)), *least))
    path.converge(at_least=min(np.sqrt(n * d), n / 6))
    for found in _follow(path, finishes=state.miss is None):  # A path is held to tol alone.
        yield remembered(found, None)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if form.n_rows <= 2 * _leaf_size(form):
        whole = (part.on(part.rows.take(np.arange(part.rows.n_rows))) for part in form.parts)
        yield from follow_path(form.having(whole), run)
    elif start is None:
        path = Continuation(form, run)
        path.begin_cold()
        # The next start on these rows will be the answer to another problem.
        for found in _follow(path, finishes=True):
            yield replace(found, state=_State(form.data, miss=np.inf))
    else:
        state = start.state if isinstance(start.state, _State) else _State(form.data)
        if state.data != form.data:  # The ruler still serves if only the weights have changed.
            same = [part.source for part in state.data] == [part.source for part in form.data]
            state = _State(form.data, state.ruler if same and not form.in_memory else None)
        # Once exchanges have given up, they wait for a start that was close.
        is_hopeful = start.hints and not _CLOSE * form.scale < (state.miss or 0) < np.inf
        if is_hopeful and suits(form) and (moved := by_exchanges(form, start, run)):
            found = replace(moved, state=_State(form.data, miss=np.inf))
            # As below, only an answer that is on no path is finished.
            yield from [replace(found, is_tentative=True), found][state.miss is None :]
        yield from _from_start(form, start, state, run)


SCREENING = Method("screening", iterates, declines)
