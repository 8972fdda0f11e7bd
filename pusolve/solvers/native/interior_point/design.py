"""Every row that the interior point sees: the stored ones, and then those of the identity."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from pusolve.form import Form
from pusolve.losses import Array, Shape, Wall
from pusolve.penalties import norm_shape
from pusolve.rows import Block, Indices
from pusolve.solvers.native.interior_point.barrier import Group
from pusolve.solvers.native.systems import Stack


def stored(form: Form) -> Form:
    """Return the form without the parts that are rows of the identity."""
    return form.having(part for part in form.parts if part.source.columns is None)


def _coordinate_rows(form: Form) -> Iterator[tuple[Shape, Indices, Array, Array]]:
    """Yield the rows of the identity: their shape, coordinates, weights and kinks."""
    for part in form.parts:
        if (index := part.source.columns) is not None:
            yield part.shape, index, part.rows.weight + np.zeros(len(index)), np.zeros(len(index))
    penalty = form.penalty
    if penalty.is_quadratic:
        return
    natural = (form.baseline or 1.0) / form.scale * form.spread
    fixed = penalty.lower == penalty.upper
    for shape, chosen, weight, kink in (
        (norm_shape(1), (penalty.lasso > 0) & ~fixed, penalty.lasso, 0 * natural),
        (Wall(0.0, math.inf), np.isfinite(penalty.upper) & ~fixed, natural, penalty.upper),
        (Wall(-math.inf, 0.0), np.isfinite(penalty.lower) & ~fixed, natural, penalty.lower),
        (Wall(-math.inf, math.inf), fixed, natural, penalty.lower),
    ):
        if len(index := chosen.nonzero()[0]):
            yield shape, index, weight[index], kink[index]


class Design:
    """The rows of a form whose weight is not zero.

    Attributes
    ----------
    block, ids
        The stored rows, and their places in the stack.
    index, kinks
        For each row of the identity, its coordinate and the value at which its z is zero.
    weight : array
        Of all rows.
    """

    def __init__(self, form: Form, stack: Stack) -> None:
        self.form, self.stack, none = form, stack, np.zeros(0, np.intp)
        whole = stack.block if stack.parts else Block.identity(none, form.n_features, 1.0, 0.0)
        weight = np.broadcast_to(whole.weight, len(whole))
        self.ids = weight.nonzero()[0]
        self.block = whole if len(self.ids) == len(whole) else whole.take(self.ids)
        self._runs: list[tuple[Shape, bool, int]] = []  # The shape, whether data, and the count.
        pairs = zip(stack.parts, stack.spans, strict=True)
        for kind, same in groupby(pairs, lambda pair: (pair[0].shape, pair[0].is_data)):
            self._runs.append((*kind, sum(int(np.count_nonzero(weight[span])) for _, span in same)))
        extra = list(_coordinate_rows(form))
        self._runs += [(shape, False, len(index)) for shape, index, *_ in extra]
        self.index = np.concatenate([none, *(each[1] for each in extra)])
        self.kinks = np.concatenate([none, *(each[3] for each in extra)])
        self.weight = np.concatenate([weight[self.ids], *(each[2] for each in extra)])

    def groups(self) -> list[Group]:
        """Return a new group for each run of rows with one shape."""
        # The barrier weighs all observations alike, and gives all other rows as much in all.
        n_data = sum(size for _, is_data, size in self._runs if is_data)
        groups, first = [], 0
        for shape, is_data, size in self._runs:
            span, first = slice(first, first + size), first + size
            if size:
                share = self.form.mass / (n_data if is_data else len(self.weight) - n_data)
                groups.append(Group(shape, span, self.weight[span], np.full(size, share)))
        return groups

    def z(self, theta: Array) -> Array:
        """Return the argument of each row's shape."""
        z = self.block.z(theta)
        return np.append(z, theta[self.index] - self.kinks) if len(self.index) else z

    def gathered(self, values: Array) -> Array | float:
        """Sum by coordinate those of all rows' values that belong to the identity."""
        if not len(self.index):
            return 0.0
        sums = np.bincount(self.index, values[len(self.block) :], self.form.n_features + 1)
        return sums.astype(np.float64, copy=False)
