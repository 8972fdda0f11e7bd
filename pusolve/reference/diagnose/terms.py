"""A problem's terms at many models at once: their values, their slopes, and what rounding costs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pusolve.losses import Array, PerRow, Shape
from pusolve.penalties import Groups
from pusolve.problems import GroupNorm, MeanLoss, Norm, Term
from pusolve.reference.diagnose.tables import weights_of
from pusolve.rows import Block


class _Pointwise(NamedTuple):
    """What an atom applies to each row's score f and label y. It holds no rows."""

    value: Callable[[Array, PerRow], Array]
    slope: Callable[[Array, PerRow], Any]
    concave_part: Shape | None = None


def _pointwise(atom: Any, d: int) -> _Pointwise:
    if isinstance(atom, MeanLoss):
        if (shape := atom.loss.shape) and shape.is_blockwise:
            return _Pointwise(lambda f, y: shape.value(f), lambda f, y: shape.slope(f))
        return _Pointwise(atom.loss.at, atom.loss.slope_at, shape and shape.concave_part)
    if isinstance(atom, GroupNorm):
        m = d if atom.matrix is None else atom.matrix.shape[0]
        groups = Groups.of(np.arange(m) if atom.labels is None else atom.labels)
        return _Pointwise(
            lambda f, y: (groups.norms(f.reshape(-1, m)) / groups.counts).ravel(),
            lambda f, y: groups.directions(f),
        )
    if isinstance(atom, Norm):
        q = atom.q
        return _Pointwise(lambda f, y: abs(f) ** q / q, lambda f, y: np.sign(f) * abs(f) ** (q - 1))
    power = int(atom.labelled)
    return _Pointwise(lambda f, y: y**power * f, lambda f, y: y**power + 0 * f)


def _summed(term: Term, d: int, visit: Callable[[_Pointwise, Block], Array], zero: Array) -> Array:
    """Add up ``visit`` over the rows of every atom. A norm's rows are those of its matrix."""
    total = zero
    for multiplier, atom in term.multiples:
        each, offset = partial(visit, _pointwise(atom, d)), -getattr(atom, "center", 0.0)
        if not isinstance(atom, Norm | GroupNorm):
            found = atom.rows.reduce(each) / atom.rows.summary().total_weight
        elif atom.matrix is None:
            found = each(Block.identity(np.arange(d), d, atom.weights, offset))
        else:
            found = each(Block(atom.matrix, atom.weights, -1.0, offset=offset, one=0.0))
        total = total + float(multiplier) * found
    return total


def values(term: Term, thetas: Array, anchor: Array | None = None) -> Array:
    """Evaluate a term at each row θ = (w, b) of ``thetas``.

    With an ``anchor``, a loss that is not convex gives way to the convex function that lies above
    it and touches it there. The anchor is a local optimum just if it minimises that.
    """

    def visit(g: _Pointwise, block: Block) -> Array:
        f = (thetas[:, -1:] * block.one + block.offset + (block.X @ thetas[:, :-1].T).T).ravel()
        y = np.tile(block.y, len(thetas)) if np.ndim(block.y) else block.y
        value = g.value(f, y)
        if (concave := g.concave_part) and anchor is not None:
            z, at = -y * f, np.tile(block.z(anchor), len(thetas))
            value = value + concave.value(z) - concave.value(at) - concave.slope(at) * (z - at)
        return value.reshape(len(thetas), -1) @ weights_of(block)

    return _summed(term, thetas.shape[1] - 1, visit, np.full(len(thetas), float(term.constant)))


def differences(term: Term, theta: Array, rounding: Array) -> Array:
    """Sum the second and the first differences across each score's reach under rounding."""

    def visit(g: _Pointwise, block: Block) -> Array:
        f, reach = block.scores(theta) + block.offset, block.magnitudes().scores(rounding)
        below, here, above = (g.value(f + side * reach, block.y) for side in (-2, 0, 2))
        return np.array([block.total(abs(d)) for d in (above + below - 2 * here, above - below)])

    sizes = Term(tuple((abs(multiplier), atom) for multiplier, atom in term.multiples))
    return _summed(sizes, len(theta) - 1, visit, np.zeros(2))


def expansions(term: Term, thetas: Array, rtol: float) -> tuple[Array, Array]:
    """Return for each θ a row with the value and then the gradient, and a row with their sizes.

    A size is what the rounding error of that number is proportional to.
    """

    def visit(g: _Pointwise, block: Block) -> Array:
        absolute, found = block.magnitudes(), []
        for theta in thetas:
            f = block.scores(theta) + block.offset
            # The scores have their own rounding error, which can even carry a row across a kink.
            blur = rtol / 10 * (absolute.scores(np.abs(theta)) + np.abs(block.offset))
            value, slope = (each(f, block.y) for each in (g.value, g.slope))
            value_size, slope_size = (
                abs(here) + abs(each(f + blur, block.y) - each(f - blur, block.y)) / rtol
                for here, each in ((value, g.value), (slope, g.slope))
            )
            found.append(np.append(block.total(value), block.moment(slope)))
            found.append(np.append(block.total(value_size), absolute.moment(slope_size)))
        return np.array(found)

    start = np.zeros((2 * len(thetas), thetas.shape[1] + 1))
    start[:, 0] = float(term.constant)
    both = _summed(term, thetas.shape[1] - 1, visit, start)
    return both[::2], np.abs(both[1::2])
