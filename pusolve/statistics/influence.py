"""The curvature of a risk at a model, and how much its slope varies from sample to sample."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pusolve.losses import Argument, Array, Loss
from pusolve.problems import MeanLoss, MeanScore, Term
from pusolve.rows import Block, Indices, Meter, Rows, is_dask
from pusolve.rows.base import Reading
from pusolve.rows.columns import row_keys


def derivatives(loss: Loss, scores: Array, y: Any) -> tuple[Array, Array]:
    """Return the first two derivatives of each row's loss in its score."""
    assert loss.shape is not None
    sign = -y if loss.argument is Argument.MARGIN else 1.0
    slope, curvature = loss.shape.derivatives(
        scores - y if loss.argument is Argument.RESIDUAL else sign * scores
    )
    slope = sign * (slope + loss.tilt) - (y if loss.argument is Argument.LOG_RATE else 0.0)
    return slope, curvature + np.zeros_like(scores)


@dataclass(frozen=True)
class Mean:
    """One term of the risk. Each array has a value per row, and ``share`` sums to 1."""

    share: Array
    slope: Array
    curvature: Array

    def among(self, places: Indices, n_rows: int) -> "Mean":
        """Return the same term on a larger sample, in which its rows stand at ``places``."""
        spread = np.zeros((3, n_rows))
        spread[:, places] = self.share, self.slope, self.curvature
        return Mean(*spread)


def _columns(theta: Array, block: Block) -> list[Array]:
    return [
        np.array(np.broadcast_arrays(block.scores(theta) + block.offset, block.y, block.weight))
    ]


def scored(rows: Rows, theta: Array) -> Array:
    """Return each row's score with its offset, its label and its weight."""
    return np.hstack(rows.reduce(partial(_columns, theta)))


def _mean(factor: float, atom: MeanLoss | MeanScore, theta: Array) -> Mean:
    scores, y, weight = scored(atom.rows, theta)
    if isinstance(atom, MeanLoss):
        found = derivatives(atom.loss, scores, y)
    else:
        found = (y if atom.labelled else np.ones(len(y))), np.zeros(len(y))
    return Mean(weight / weight.sum(), *np.where(weight > 0, factor * np.array(found), 0.0))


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


def _gram(diagonal: Array, block: Block) -> Array:
    return block.gram(diagonal[block.start : block.start + len(block)])


def _sums(values: Array, block: Block) -> Array:
    return block.combine(values[:, block.start : block.start + len(block)])


@dataclass(frozen=True)
class Sample:
    """Rows that were drawn independently of all others, and the terms that average over them."""

    rows: Rows
    means: list[Mean]

    def gram(self, diagonal: Array) -> Array:
        """Return Σ diagonalᵢ·aᵢaᵢᵀ, where a is a row followed by a one."""
        return self.rows.reduce(partial(_gram, diagonal), gram=True)

    def _sums(self, values: Any) -> Array:
        return self.rows.reduce(partial(_sums, np.array(values)))

    @cached_property
    def gradients(self) -> Array:
        """Each term's gradient."""
        return self._sums([mean.share * mean.slope for mean in self.means])

    def hessian(self) -> Array:
        return self.gram(np.sum([mean.share * mean.curvature for mean in self.means], axis=0))

    def variance(self) -> Array:
        """Return Σ ψᵢψᵢᵀ, where ψᵢ sums shareᵢ·(slopeᵢ·aᵢ − gradient) over the terms."""
        shares = np.array([mean.share for mean in self.means])
        slope = np.sum([mean.share * mean.slope for mean in self.means], axis=0)
        cross = self._sums(shares * slope).T @ self.gradients
        centres = self.gradients.T @ (shares @ shares.T) @ self.gradients
        return self.gram(slope**2) - cross - cross.T + centres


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
