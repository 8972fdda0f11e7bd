"""Every term as rows: the stored ones, then rows of the identity for ℓ₁ terms and plain bounds."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from pusolve.certificate import Multipliers
from pusolve.form import Form
from pusolve.losses import Array, Shape, Wall
from pusolve.penalties import Ball, Cone, Groups, Length, norm_shape
from pusolve.rows import Block, Indices
from pusolve.solvers.native.arrow import Arrow
from pusolve.solvers.native.systems import Stack


def is_flat(shape: Shape) -> bool:
    """Whether a shape needs no cone but the orthant."""
    return bool(shape.pieces) or (isinstance(shape, Ball) and shape.norm == 1)


def stored(form: Form) -> Form:
    """Return the form without the parts that are rows of the identity."""
    return form.having(part for part in form.parts if part.source.columns is None)


def coordinate_rows(form: Form) -> Iterator[tuple[Shape, Indices, Array, Array]]:
    """Yield the rows of the identity: their shape, coordinates, weights and kinks."""
    for part in form.parts:
        if (index := part.source.columns) is not None:
            zeros = np.zeros(len(index))
            yield part.shape, index, zeros + part.rows.weight, zeros - part.rows.whole().offset
    yield from penalty_rows(form)


def penalty_rows(
    form: Form, with_ridge: bool = False
) -> Iterator[tuple[Shape, Indices, Array, Array]]:
    """Yield the ℓ₁ terms and the plain bounds as such rows, and perhaps first the ℓ₂ terms."""
    penalty = form.penalty
    if with_ridge and len(index := np.flatnonzero(penalty.ridge)):
        yield norm_shape(2), index, penalty.ridge[index], np.zeros(len(index))
    if penalty.is_quadratic:
        return
    natural = form.unit / form.scale * form.spread
    fixed = penalty.lower == penalty.upper
    for shape, chosen, weight, kink in (
        (norm_shape(1), (penalty.lasso > 0) & ~fixed, penalty.lasso, 0 * natural),
        (Wall(0.0, math.inf), np.isfinite(penalty.upper) & ~fixed, natural, penalty.upper),
        (Wall(-math.inf, 0.0), np.isfinite(penalty.lower) & ~fixed, natural, penalty.lower),
        (Wall(-math.inf, math.inf), fixed, natural, penalty.lower),
    ):
        if len(index := chosen.nonzero()[0]):
            yield shape, index, weight[index], kink[index]


def _apart(shape: Shape, size: int) -> list[tuple[Shape, int]]:
    """Return a run of rows with each of its cones or groups on its own."""
    if not isinstance(shape, Cone | Length):
        return [(shape, size)]
    sizes = shape.groups.counts[shape.groups.leads].tolist()
    return [(type(shape)(Groups(np.zeros(n, np.intp))), n) for n in sizes]


class Design:
    """The rows of a form whose weight is not zero.

    Attributes
    ----------
    block, ids
        The stored rows, and their places in the stack.
    index, kinks
        For each row of the identity, its coordinate and the value at which its z is zero.
    is_careful : bool
        Whether no system may be reduced to normal equations, which square its condition.
    weight : array
        Of all rows.
    runs : list
        For consecutive rows of one shape: the shape, whether they are observations, and their span.
    """

    def __init__(self, form: Form, stack: Stack, is_careful: bool = False) -> None:
        self.is_careful = is_careful
        self.form, self.stack, none = form, stack, np.zeros(0, np.intp)
        whole = stack.block if stack.parts else Block.identity(none, form.n_features, 1.0, 0.0)
        weight = np.broadcast_to(whole.weight, len(whole))
        self.ids = weight.nonzero()[0]
        self.block = whole if len(self.ids) == len(whole) else whole.take(self.ids)
        runs: list[tuple[Shape, bool, int]] = []
        pairs = zip(stack.parts, stack.spans, strict=True)
        for kind, same in groupby(pairs, lambda pair: (pair[0].shape, pair[0].is_data)):
            runs.append((*kind, sum(int(np.count_nonzero(weight[span])) for _, span in same)))
        extra = list(coordinate_rows(form))
        runs += [(shape, False, len(index)) for shape, index, *_ in extra]
        runs = [
            (one, is_data, size) for shape, is_data, n in runs for one, size in _apart(shape, n)
        ]
        self.index = np.concatenate([none, *(each[1] for each in extra)])
        self.kinks = np.concatenate([none, *(each[3] for each in extra)])
        self.weight = np.concatenate([weight[self.ids], *(each[2] for each in extra)])
        ends = accumulate(size for *_, size in runs)
        self.runs = [
            (shape, is_data, slice(end - size, end))
            for (shape, is_data, size), end in zip(runs, ends, strict=True)
            if size
        ]
        self.n_data = sum(size for _, is_data, size in runs if is_data)

    def z(self, theta: Array) -> Array:
        """Return the argument of each row's shape."""
        z = self.block.z(theta)
        return np.append(z, theta[self.index] - self.kinks) if len(self.index) else z

    def change(self, step: Array) -> Array:
        """Return what a step adds to that."""
        return np.append(self.block.signed(self.block.scores(step)), step[self.index])

    @cached_property
    def arrow(self) -> Arrow | None:
        return None if self.is_careful else Arrow.of(self.block)

    @cached_property
    def _alike(self) -> tuple[dict[int, Array], Indices | slice, Block]:
        """The Hessians of long runs of rows that curve alike, by their first row, and the rest."""
        block, grams, is_left = self.block, {}, np.ones(len(self.block), bool)
        for shape, _, span in self.runs:
            is_long = span.stop <= len(block) <= 8 * (span.stop - span.start)
            if is_long and (shape.curvature or (shape.is_blockwise and not is_flat(shape))):
                shares, is_left[span] = self.weight[span] / self.weight[span.start], False
                grams[span.start] = block.take(span).gram(shares)
        others = np.flatnonzero(is_left)
        return (grams, others, block.take(others)) if grams else (grams, slice(None), block)

    def gram(self, D: Array) -> Array:
        """Return the Hessian of the stored rows, given their curvatures."""
        grams, others, block = self._alike
        total = block.gram(D[others])
        for first, gram in grams.items():
            total += D[first] * gram
        return total

    def gathered(self, values: Array) -> Array | float:
        """Sum by coordinate those of all rows' values that belong to the identity."""
        if not len(self.index):
            return 0.0
        sums = np.bincount(self.index, values[len(self.block) :], self.form.n_features + 1)
        return sums.astype(np.float64, copy=False)

    def hints(self, v: Array) -> dict[int, Multipliers]:
        """Return the slopes v of all rows as hints at the dual of each part."""
        first, u = len(self.block), self.block.signed(v[: len(self.block)])
        if self.stack.parts and first < len(self.stack.block):
            u, some = np.zeros(len(self.stack.block)), u
            u[self.ids] = some
        hints = self.stack.hints(u)
        for part in self.form.parts:
            if part.source.columns is not None:
                hints[part.slot] = Multipliers(v[first : first + part.rows.n_rows])
                first += part.rows.n_rows
        return hints


def residual_cost(form: Form, theta: Array, residual: Array) -> float:
    """Estimate the gap that a residual in the dual's equations leaves."""
    # It is its square over the ridge, or about its product with the coefficient.
    miss, ridge = np.abs(residual), form.penalty.ridge
    reach = np.abs(theta) + form.scale / form.spread
    return float(miss @ np.where(ridge > 0, np.fmin(miss / (2 * ridge), 1e3 * reach), reach))
