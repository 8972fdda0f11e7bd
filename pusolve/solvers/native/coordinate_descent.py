"""Proximal Newton on a working set of columns, with each step found by compiled coordinate descent.

It is for a smooth loss whose ℓ₁ penalty or bounds leave most coefficients at zero. One pass over
all columns chooses the set, and the last such pass also serves the certificate.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, Part, expand
from pusolve.losses import Array
from pusolve.rows import Block, Indices
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native import compiled
from pusolve.solvers.native.continuation import Continuation, natural_width
from pusolve.solvers.native.coordinate_steps import CACHED, CoordinateDescent
from pusolve.solvers.native.working_set import LEAST_COLUMNS, optional_columns
from pusolve.solvers.protocol import NEEDS_MEMORY, DivergenceError, Method, Run

_ROUNDS = 60
_WIDE_INTAKE = 300  # Where a pass is dear beside a sweep, up to so many columns join in a round.
_SPARE = 20  # Columns that join the set although they are only close to breaking their condition.
_SETTLED = 0.1  # With fewer columns to add than this share of the set, it is solved exactly.
_ROUGH_STEPS = 2  # Until then a round takes at most so many steps,
_ROUGH_GAIN = 0.03  # and may leave this share of the decrement.
_COPIED = 0.3  # The largest share of a tall matrix that is copied. Past it, all columns are used.
_TALL = 8  # Rows per column.


def declines(form: Form) -> str | None:
    if form.penalty.is_quadratic or not form.data or not form.width:
        return "it is for a loss without kinks, under an ℓ₁ penalty or plain bounds"
    if len(form.parts) > len(form.data) or form.is_blockwise:
        return "it takes no lq penalty, and no penalty or constraint with a matrix"
    if not form.in_memory:
        return NEEDS_MEMORY
    order = min(form.n_rows, form.n_features, form.n_entries**0.5)
    return compiled.missing() or too_large(8 * 6 * order**2)


@dataclass(frozen=True)
class _State:
    """What a round leaves to the next, and a solve to the next on the same rows.

    ``slopes`` are the loss's on all columns. ``gram`` is the Hessian on ``columns`` and the
    intercept, if that is a constant. ``blocks`` are the parts' rows on them, if those are small.
    """

    data: tuple[Part, ...]
    slopes: Array
    columns: Indices
    gram: Array | None = None
    blocks: tuple[Block, ...] = ()


def _choose(form: Form, theta: Array, state: _State, *, keep: bool) -> tuple[Indices, bool]:
    """Return the next set, and whether it has nearly settled."""
    low, high = form.penalty.subgradients(np.zeros(len(theta)))
    excess = (np.maximum(-state.slopes - high, state.slopes + low) / form.spread)[:-1]
    chosen = ~optional_columns(form) | (theta[:-1] != 0)
    chosen[state.columns] |= keep
    excess[chosen] = -np.inf
    size, broken = int(np.count_nonzero(chosen)), int(np.count_nonzero(excess > 0))
    intake = max(LEAST_COLUMNS, size // 2, min(len(excess) // 40, _WIDE_INTAKE))
    count = min(2 * broken + max(_SPARE, size // 20), intake, len(excess))
    chosen[np.argpartition(-excess, count - 1)[:count]] = True
    is_tall = form.n_entries >= _TALL * form.n_features**2
    if is_tall and np.count_nonzero(chosen) > _COPIED * form.n_features:
        return np.arange(form.n_features), True
    return chosen.nonzero()[0], broken <= max(_SETTLED * size, _SPARE / 2)


def _restricted(form: Form, columns: Indices, state: _State) -> Form:
    """Return the form on these columns, reading only those that the last round did not have."""
    if not state.blocks or len(columns) == form.n_features:
        return form.restricted(columns)
    pairs = zip(form.parts, state.blocks, strict=True)
    parts = (part.on(part.rows.columns(columns, (state.columns, block))) for part, block in pairs)
    return form.having(()).restricted(columns).having(parts)


def _constant_gram(small: Form, columns: Indices, state: _State) -> Array | None:
    """Return the Hessian of a squared loss on these columns, if most of it is known already."""
    if state.gram is None:
        return None
    known = np.append(np.isin(columns, state.columns, kind="table"), True)
    if 2 * np.count_nonzero(known) < len(known):
        return None
    places = np.append(state.columns.searchsorted(columns), len(state.columns))
    gram, new = state.gram.take(places, axis=0).take(places, axis=1), np.flatnonzero(~known)
    if len(new):
        blocks = ((part.shape.curvature or 0.0, part.rows.whole()) for part in small.parts)
        gram[new] = sum(block.gram_rows(bend * block.weight, new) for bend, block in blocks)
        gram[:, new] = gram[new].T
    return gram


def _descend(
    small: Form, theta: Array, gram: Array | None, run: Run, *, exact: bool
) -> tuple[Array, Array | None]:
    """Solve on the set, and return the answer and the last Hessian."""
    path = Continuation(small, run, CoordinateDescent)
    descent = path.descent
    assert isinstance(descent, CoordinateDescent)
    descent.is_rough = not exact
    path.begin(theta, min(small.width, natural_width(small)), gram)
    if exact:
        return next(path.finish()).theta, descent.gram
    enough = _ROUGH_GAIN * descent.decrement
    for _ in range(0 if descent.is_exact else _ROUGH_STEPS):
        if not descent.step() or descent.decrement <= enough:
            break
    # The last step is not searched along, and where few rows have curvature it can be wild.
    is_sound = descent.is_exact or descent.smooth.objective(descent.target()) <= descent.at.value
    return descent.target() if is_sound else descent.at.theta, descent.gram


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if not compiled.kernels():
        return
    d, is_constant = form.n_features, all(part.shape.curvature for part in form.parts)
    theta = form.penalty.project(start.theta if start else np.zeros(d + 1))
    state = start.state if start else None
    warm = isinstance(state, _State) and state.data == form.data
    if not isinstance(state, _State) or not warm:
        zero = {part.slot: _at_zero(part) for part in form.parts if not theta.any()}
        slopes = expand(form, theta, proof=True, arguments=zero).balanced_gradient()
        state = _State(form.data, slopes - form.penalty.ridge * theta, np.zeros(0, np.intp))
    exact, tol = False, run.tol
    for count in range(_ROUNDS):
        # Columns stay once the set has settled, so that it cannot cycle.
        columns, settled = _choose(form, theta, state, keep=exact or count > _ROUNDS / 3)
        exact, kept = exact or settled or warm, np.append(columns, d)
        small = _restricted(form, columns, state)
        inner = replace(run.inner(form), floor=run.floor, tol=tol)
        try:
            found, gram = _descend(
                small, theta[kept], _constant_gram(small, columns, state), inner, exact=exact
            )
        except DivergenceError:
            assert inner.latest is not None
            run.latest = Iterate(_widened(inner.latest.theta, kept))
            raise
        theta = _widened(found, kept)
        arguments = {part.slot: part.rows.per_row(methodcaller("z", found)) for part in small.parts}
        blocks = tuple(part.rows.whole() for part in small.parts if small.n_entries <= CACHED)
        del small  # So that two large copies of columns are never held at once.
        at = expand(form, theta, proof=exact, arguments=arguments)
        slopes = at.balanced_gradient() - form.penalty.ridge * theta
        state = _State(form.data, slopes, columns, gram if is_constant else None, blocks)
        iterate = Iterate(theta, expansion=at, state=state)
        run.offer(iterate, "coordinate descent: columns", len(columns), at.value)
        low, high = form.penalty.subgradients(theta)
        broken = (-slopes < low) | (-slopes > high)
        broken[kept] = False
        if exact and not broken.any():
            yield iterate
            if tol < run.tol:
                return
            tol /= 1000


def _at_zero(part: Part) -> Array:
    """Return the rows' z at θ = 0, which takes no pass."""
    return part.rows.columns(np.zeros(0, np.intp)).z(np.zeros(1))


def _widened(values: Array, kept: Indices) -> Array:
    theta = np.zeros(kept[-1] + 1)
    theta[kept] = values
    return theta


COORDINATE_DESCENT = Method("coordinate_descent", iterates, declines)
