"""The curvature of a risk at a model, and how much its slope varies from sample to sample.

A model θ has a row (w, b) for each output, and vectors and matrices list those rows in turn.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from pusolve.losses import Argument, Array, Loss
from pusolve.problems import MeanLoss, MeanScore, Term
from pusolve.problems.several import OutputLoss
from pusolve.rows import Block, Indices, Meter, Rows, is_dask
from pusolve.rows.base import Reading
from pusolve.rows.columns import row_keys


def _curvature(loss: Loss, scores: Array, y: Array) -> Any:
    """Return the second derivative of each row's loss in its score."""
    if not loss.likelihood:
        scores = -y * scores if loss.argument is Argument.MARGIN else scores - y
    return sum(x.weight(y) * x.shape.derivatives(x.side * scores)[1] for x in loss.summands)


class Mean(NamedTuple):
    """One term of the risk. ``share`` has a value per row, and the others one for each output too.

    A row's Hessian in its scores is diag(curvature) − coupling·couplingᵀ.
    """

    share: Array
    slope: Array
    curvature: Array
    coupling: Array

    def among(self, places: Indices, n_rows: int) -> "Mean":
        """Return the same term on a larger sample, in which its rows stand at ``places``."""
        spread = Mean(*(np.zeros((*values.shape[:-1], n_rows)) for values in self))
        for wide, values in zip(spread, self, strict=True):
            wide[..., places] = values
        return spread


def _columns(theta: Array, block: Block) -> list[Array]:
    own = np.broadcast_arrays(np.zeros(len(block)), block.offset, block.y, block.weight)[1:]
    return [np.vstack([block.scores(theta), *own])]


def scored(atom: MeanLoss | MeanScore, theta: Array) -> tuple[Array, Array, Array]:
    """Return the scores with their offsets, the labels, and the weights."""
    *scores, offset, y, weight = np.hstack(atom.rows.reduce(partial(_columns, theta)))
    if isinstance(atom, OutputLoss):
        targets, offsets = atom.tables()
        offset, y = 0.0 if offsets is None else offsets.T, y if targets is None else targets.T
    return np.array(scores) + offset, y, weight


def _mean(factor: float, atom: MeanLoss | MeanScore, theta: Array) -> Mean:
    scores, y, weight = scored(atom, theta)
    slope, curvature, coupling = found = np.zeros((3, *scores.shape))
    if isinstance(atom, MeanScore):
        slope += y if atom.labelled else 1.0
    elif atom.loss.argument is Argument.CLASS:
        curvature += special.softmax(scores, axis=0)
        slope += curvature - (np.arange(len(theta))[:, None] == y)
        coupling += curvature / np.sqrt(factor)
    else:
        flat = scores.ravel(), np.broadcast_to(y, scores.shape).ravel()
        slope.flat, curvature.flat = atom.loss.slope_at(*flat), _curvature(atom.loss, *flat)
    return Mean(weight / weight.sum(), *np.where(weight > 0, factor * found, 0.0))


def _places(part: Rows, whole: Rows) -> Indices | None:
    """Return where the rows of one sample stand in another, if they are the same draws."""
    if part.X is whole.X:
        return np.arange(part.n_rows)
    if is_dask(part.X) or is_dask(whole.X):
        return np.arange(part.n_rows) if part.matches(whole) else None
    own, keys = row_keys(part.X), row_keys(whole.X)
    if np.array_equal(own, keys):
        return np.arange(part.n_rows)
    # Copies pair off in order.
    ranked, order = np.argsort(own, kind="stable"), np.argsort(keys, kind="stable")
    own, keys = own[ranked], keys[order]
    first, last = (keys.searchsorted(own, side) for side in ("left", "right"))
    found = first + np.arange(len(own)) - own.searchsorted(own)
    # Where most rows recur, as in discrete data, separate draws would match as well.
    if (found >= last).any() or np.mean(last - first > 1) > 0.5:
        return None
    return order[found][np.argsort(ranked)]


def _outer(values: Array, block: Block) -> Array:
    own = values[:, block.start : block.start + len(block)]
    if len(own) == 1:
        return block.gram(own[0] ** 2)
    total: Any = 0.0
    for rows, piece in block.pieces():
        wide = (own[:, rows].T[:, :, None] * piece.design()[:, None]).reshape(len(piece), -1)
        total = total + wide.T @ wide
    return total


def _sums(values: Array, block: Block) -> Array:
    return block.combine(values[:, block.start : block.start + len(block)])


@dataclass(frozen=True)
class Sample:
    """Rows that were drawn independently of all others, and the terms that average over them."""

    rows: Rows
    means: list[Mean]

    def outer(self, values: Array) -> Array:
        """Return Σ vᵢvᵢᵀ, where vᵢ holds aᵢ = (xᵢ, 1) times each output's value in row i."""
        return self.rows.reduce(partial(_outer, values), gram=True)

    def _sums(self, values: list[Array]) -> Array:
        return self.rows.reduce(partial(_sums, np.vstack(values))).reshape(len(values), -1)

    @cached_property
    def gradients(self) -> Array:
        """Each term's gradient."""
        return self._sums([mean.share * mean.slope for mean in self.means])

    @cached_property
    def hessian(self) -> Array:
        curvature = np.sum([mean.share * mean.curvature for mean in self.means], axis=0)
        own = linalg.block_diag(*(self.outer(np.sqrt(each)[None]) for each in curvature))
        coupled = (np.sqrt(mean.share) * mean.coupling for mean in self.means)
        return own - sum(self.outer(each) for each in coupled if each.any())

    def variance(self) -> Array:
        """Return Σ ψᵢψᵢᵀ, where ψᵢ sums shareᵢ·(slopeᵢ·aᵢ − gradient) over the terms."""
        shares = np.array([mean.share for mean in self.means])
        slope = np.sum([mean.share * mean.slope for mean in self.means], axis=0)
        cross = self._sums([share * slope for share in shares]).T @ self.gradients
        centres = self.gradients.T @ (shares @ shares.T) @ self.gradients
        return self.outer(slope) - cross - cross.T + centres


def samples_of(terms: Term, theta: Array, centre: Array) -> list[Sample]:
    """Group the means by their rows, from which ``centre`` is then taken.

    A sample whose rows all lie in a larger one, as P does in a whole table, joins that one.
    """
    atoms = [(float(m), atom) for m, atom in terms.multiples if hasattr(atom, "rows")]
    found: list[Sample] = []
    for factor, atom in sorted(atoms, key=lambda each: -each[1].rows.n_rows):
        mean = _mean(factor, atom, theta)
        for sample in found:
            if (places := _places(atom.rows, sample.rows)) is not None:
                sample.means.append(mean.among(places, sample.rows.n_rows))
                break
        else:
            found.append(Sample(atom.rows, [mean]))
    return [Sample(each.rows.view(Reading(centre=centre), Meter()), each.means) for each in found]
