"""The changes to a table that other people's code makes before it fits a model."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.rows import Block, Meter, Reading, Rows, is_dask, is_far

_LARGEST_DENSE_COPY = 2**24  # Entries.
_CONSTANT = 1e-7  # A spread this small beside the mean that it was measured from is rounding.


@dataclass(frozen=True)
class Moments:
    """Each column's mean and standard deviation, which is exactly 0 for a constant column."""

    mean: Array
    spread: Array
    count: float

    def divisor(self, ddof: int) -> Array:
        """Return what standardising divides by. Like scikit-learn, it spares constant columns."""
        correction = np.sqrt(self.count / (self.count - ddof)) if self.count > ddof else 1.0
        return np.where(self.spread > 0, correction * self.spread, 1.0)


def _powers(weighted: bool, block: Block) -> Array:
    weight = weights_of(block) if weighted else np.ones(len(block))
    sums = block.pull(weight), block.column_squares(weight)
    return np.array([np.full(block.n_features, weight.sum()), *sums])


def moments(samples: Iterable[Rows], *, weighted: bool = True) -> Moments:
    """Return the moments of the samples, pooled."""
    samples = list(samples)
    low = np.min([rows.summary().low for rows in samples], axis=0)
    far = is_far(low, np.max([rows.summary().high for rows in samples], axis=0))
    reading = Reading(centre=far * low if far.any() else None)
    sums = (rows.view(reading, Meter()).reduce(partial(_powers, weighted)) for rows in samples)
    count, first, second = np.sum(list(sums), axis=0)
    spread = np.sqrt(np.maximum(second / count - (first / count) ** 2, 0))
    spread[spread <= _CONSTANT * np.abs(first / count)] = 0
    return Moments(first / count + far * low, spread, float(count[0]))


def columns_of(problem: Problem) -> Moments:
    """Return the moments that measure a model's scores. Without an intercept they are about 0."""
    if not problem.samples:
        return Moments(np.zeros(problem.n_features), np.ones(problem.n_features), 1.0)
    found = moments(problem.samples.values())
    if problem.fit_intercept:
        return found
    return replace(found, mean=0 * found.mean, spread=np.hypot(found.mean, found.spread))


def changed(X: Any, change: Callable[[Block], Block], width: int) -> Any:
    """Apply a change to each row that leaves it ``width`` long; lazily for Dask data."""
    if not is_dask(X):
        return change(Block(X.astype(np.float64, copy=False), 1.0, -1.0)).X
    array = (X.to_dask_array() if hasattr(X, "columns") else X).rechunk({1: -1})
    on_chunk = partial(changed, change=change, width=width)
    return array.map_blocks(on_chunk, chunks=(array.chunks[0], (width,)), meta=np.empty((0, width)))


def can_centre(rows: Rows) -> bool:
    """Whether centring, which fills every entry, is affordable."""
    return rows.n_rows * rows.n_features <= max(rows.n_entries, _LARGEST_DENSE_COPY)


def standardised(block: Block, mean: Array, divisor: Array) -> Block:
    """Centre and divide each column."""
    return replace(block, X=(block.dense() - mean) / divisor)


def weights_of(block: Block) -> Array:
    """Return one weight per row."""
    return np.broadcast_to(block.weight, len(block))


def without(unlabeled: Block, positives: Block) -> Block | None:
    """Remove one copy of each positive row; None unless all of them are there, and others too."""
    # Equal rows get equal keys only if each is summed alike, which BLAS does not promise.
    direction = np.random.default_rng(0).uniform(1, 2, unlabeled.n_features)
    first, rest = (sparse.csr_array(block.X) @ direction for block in (positives, unlabeled))
    wanted = Counter(zip(first, weights_of(positives), strict=True))
    keep, weights = np.ones(len(rest), dtype=bool), weights_of(unlabeled)
    for row in np.flatnonzero(np.isin(rest, first)):
        if wanted[rest[row], weights[row]]:
            wanted[rest[row], weights[row]] -= 1
            keep[row] = False
    if wanted.total() or not weights[keep].any():
        return None
    return unlabeled.take(np.flatnonzero(keep))
