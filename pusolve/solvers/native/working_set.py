"""Solve on the columns that matter, and add those whose optimality conditions are broken.

This is the one reducer of columns. What solves the smaller problem is given to it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, Label, Part, expand
from pusolve.losses import Array
from pusolve.rows import Block, Flags, Indices
from pusolve.solvers.native.subset import Subset
from pusolve.solvers.protocol import NEEDS_MEMORY, DivergenceError, Method, Run

_LEAST_COLUMNS = 100  # A smaller set would save less than another round costs.
_FACTORISATIONS = 60  # What a round is charged, against the cost of solving on all columns.
_ROUGH = 1e-4  # The tolerance while the set is still growing.
_ROUNDS = 60
_WIDE_INTAKE = 300  # Where a pass is dear beside a sweep, up to so many columns join in a round.
_SPARE = 20  # Columns that join the set although they are only close to breaking their condition.
_SETTLED = 0.1  # With fewer columns to add than this share of the set, it is solved exactly.
_COPIED = 0.3  # The largest share of a tall matrix that is copied. Past it, all columns are used.
_TALL = 8  # Rows per column.
FEW_ROWS = 25  # Of constraints. A first set has columns enough to meet so many.


@dataclass(frozen=True)
class Round:
    """What a round leaves to the next, or to the next λ. ``slopes`` omit the plain penalty's."""

    data: tuple[Part, ...]
    slopes: Array
    subset: Subset


# Given the smaller form, its start, its columns, the last set, and whether to solve it exactly.
# The answer's state is the Gram matrix to keep.
Inner = Callable[[Form, Iterate, Run, Indices, Subset, bool], Iterate | None]


def optional_columns(form: Form) -> Any:
    """Return which coefficients have a kink or a bound at zero."""
    low, high = form.penalty.subgradients(np.zeros(form.n_features + 1))
    return ((low < high) & (form.penalty.lower <= 0) & (form.penalty.upper >= 0))[:-1]


def _n_broken(form: Form) -> int:
    """Count the rows of constraints that zero breaks."""
    limits = ((part.shape, part.rows.whole()) for part in form.parts if part.shape.is_constraint)
    return sum(int((shape.violation(rows.z(0 * form.spread)) > 0).sum()) for shape, rows in limits)


def declines(form: Form) -> str | None:
    if not form.parts or 2 * optional_columns(form).sum() < form.n_features:
        return "it is for an ℓ₁ penalty or a bound at zero on most coefficients"
    coupled = (part for part in form.parts if part.shape.is_blockwise)
    if any(part.is_data or part.source.columns is not None for part in coupled):
        return "it takes no groups or classes"
    if _n_broken(form) > FEW_ROWS:
        return "it starts from zero, which many rows of the constraints exclude"
    return None if form.in_memory else NEEDS_MEMORY


def enlarged(needed: Flags, excess: Array, most: int) -> tuple[Flags, bool]:
    """Add up to ``most`` coordinates to a set, by how far each slope is past holding it at zero.

    Also return whether the set has nearly settled.
    """
    excess = np.where(needed, -np.inf, excess)
    size, broken = int(np.count_nonzero(needed)), int(np.count_nonzero(excess > 0))
    count = min(2 * broken + max(_SPARE, size // 20), most, len(excess))
    chosen = needed.copy()
    chosen[np.argpartition(-excess, count - 1)[:count]] = True
    return chosen, broken <= max(_SETTLED * size, _SPARE / 2)


def _choose(form: Form, theta: Array, state: Round, *, keep: bool) -> tuple[Indices, bool]:
    """Return the next set, and whether it has nearly settled."""
    low, high = form.penalty.subgradients(np.zeros(len(theta)))
    excess = (np.maximum(-state.slopes - high, state.slopes + low) / form.spread)[:-1]
    needed, d = ~optional_columns(form) | (theta[:-1] != 0), form.n_features
    needed[state.subset.columns] |= keep
    size = int(np.count_nonzero(needed)) // (2 if form.width else 1)
    chosen, settled = enlarged(
        needed, excess, max(_LEAST_COLUMNS, size, min(d // 40, _WIDE_INTAKE))
    )
    is_tall = form.n_entries >= (_TALL if form.parts == form.data else _COPIED) * d**2
    if is_tall and np.count_nonzero(chosen) > _COPIED * d:
        return np.arange(d), True
    return chosen.nonzero()[0], settled


def _moment(found: Iterate, part: Label, block: Block) -> Array:
    if part.shape.is_constraint and part.slot not in found.hints:  # It pulls if it is broken.
        z = block.z(found.theta)
        return block.moment(block.signed(np.sign(z) * (part.shape.violation(z) > 0)))
    return block.moment(block.signed(found.slopes(part, block)))


def _sloped(form: Form, found: Iterate, small: Form, kept: Indices, proof: bool) -> Iterate:
    """Return the iterate with the slopes as its state. The smaller form gives its scores."""
    if form.parts != form.data or not form.width:
        return replace(found, state=sum(form.each(partial(_moment, found)), form.linear))
    scores = methodcaller("z", found.theta[kept])
    arguments = {part.slot: part.rows.per_row(scores) for part in small.parts}
    at = expand(form, found.theta, proof=proof, arguments=arguments)
    slopes = at.balanced_gradient() - form.penalty.ridge * at.theta
    return Iterate(at.theta, expansion=at, state=slopes)


def reduced(inner: Inner, form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    d, state = form.n_features, start and start.state
    theta = form.penalty.project(start.theta if start else np.zeros(d + 1))
    found = Iterate(theta, start.hints if start else {})
    warm = isinstance(state, Round) and state.data == form.data
    if not isinstance(state, Round) or not warm:
        used = (
            np.flatnonzero(theta[:-1]) if form.parts == form.data and form.width else np.arange(d)
        )
        slopes = _sloped(form, found, form.restricted(used), np.append(used, d), True).state
        state = Round(form.data, slopes, Subset())
    exact, tol, is_excluded = False, run.tol, _n_broken(form) > 0
    for count in range(_ROUNDS):
        # Columns stay once the set has settled, so that it cannot cycle.
        keep = exact or count > _ROUNDS / 3 or (count > 0 and not form.width)
        columns, settled = _choose(form, found.theta, state, keep=keep)
        exact, kept = (
            exact or warm or (settled and bool(count or form.width)),
            np.append(columns, d),
        )
        small, own = state.subset.restricted(form, columns), run.inner(form)
        own = replace(own, floor=run.floor, tol=tol, patience=run.patience)
        may_lack = is_excluded and len(columns) < d  # Too few columns may leave no feasible point.
        own.may_be_infeasible = may_lack or (is_excluded and run.may_be_infeasible)
        try:
            answer = inner(
                small, replace(found, theta=found.theta[kept]), own, columns, state.subset, exact
            )
        except DivergenceError:
            if not may_lack:
                assert own.latest is not None
                run.latest = Iterate(_widened(own.latest.theta, kept))
                raise
            answer = None
        if answer is None and may_lack:
            state, exact = replace(state, subset=Subset(np.arange(d))), True
            continue
        if answer is None:
            return
        # The rows of an lq penalty go with the columns, and their slopes need no hint.
        moving = {part.slot for part in form.parts if part.source.columns is not None}
        hints = {slot: hint for slot, hint in answer.hints.items() if slot not in moving}
        found = _sloped(form, Iterate(_widened(answer.theta, kept), hints), small, kept, exact)
        state = Round(form.data, found.state, Subset.of(small, columns, answer.state))
        run.patience = own.patience if len(columns) < d else np.inf
        del small  # So that two large copies of columns are never held at once.
        iterate, found = replace(found, state=state), Iterate(found.theta, hints)
        value = iterate.expansion.value if iterate.expansion else 0.0
        run.offer(iterate, "working set: columns", len(columns), value)
        low, high = form.penalty.subgradients(found.theta)
        broken = (-state.slopes < low) | (-state.slopes > high)
        broken[kept] = False
        if exact and not broken.any():
            yield iterate
            if tol < run.tol:
                return
            tol /= 1000


def _widened(values: Array, kept: Indices) -> Array:
    theta = np.zeros(kept[-1] + 1)
    theta[kept] = values
    return theta


def working_set(plan: Callable[[Form], Sequence[Method]]) -> Method:
    """Return the method that solves each smaller form by the first of a plan that can."""

    def inner(
        small: Form, start: Iterate, run: Run, columns: Indices, last: Subset, exact: bool
    ) -> Iterate | None:
        run.patience -= _FACTORISATIONS * small.factoring_cost * small.n_entries / run.entries
        left, run.patience, found = run.patience, np.inf, None
        run.tol, warm = run.tol if exact else max(run.tol, _ROUGH), start.hints or start.theta.any()
        for method in plan(small)[: 1 if run.may_be_infeasible else None]:
            with suppress(np.linalg.LinAlgError):
                found = found or next(method.iterates(small, start if warm else None, run), None)
        run.patience = left
        return found and replace(found, state=None)

    return Method("working_set", partial(reduced, inner), declines)
