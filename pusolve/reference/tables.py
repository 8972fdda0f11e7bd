"""The changes to a table that other people's code makes before it fits a model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.rows import Block, Rows, is_dask

_LARGEST_DENSE_COPY = 2**24  # Entries.


@dataclass(frozen=True)
class Moments:
    """Each column's mean and standard deviation, which is exactly 0 for a constant column."""

    mean: Array
    spread: Array
    count: float

    def about_zero(self) -> "Moments":
        """Return the root mean squares, which matter where no intercept absorbs the mean."""
        return Moments(0 * self.mean, np.hypot(self.mean, self.spread), self.count)

    def divisor(self, ddof: int) -> Array:
        """Return what standardising divides by. Like scikit-learn, it spares constant columns."""
        correction = np.sqrt(self.count / (self.count - ddof)) if self.count > ddof else 1.0
        return np.where(self.spread > 0, correction * self.spread, 1.0)


def _sums(weighted: bool, block: Block) -> Array:
    return (block if weighted else replace(block, weight=1.0)).moment(1.0)


def _squares(weighted: bool, mean: Array, block: Block) -> Array:
    weight = np.broadcast_to(block.weight if weighted else 1.0, len(block))
    if block.is_sparse:  # Centring would fill it.
        return block.column_squares(weight) - mean * (2 * block.pull(weight) - weight.sum() * mean)
    return weight @ (block.X - mean) ** 2


def moments(*samples: Rows, weighted: bool = True) -> Moments:
    """Return the moments of the samples, pooled."""
    sums = np.sum([rows.reduce(partial(_sums, weighted)) for rows in samples], axis=0)
    mean, count = sums[:-1] / sums[-1], float(sums[-1])
    squares = np.sum([rows.reduce(partial(_squares, weighted, mean)) for rows in samples], axis=0)
    spread = np.sqrt(np.maximum(squares, 0) / count)
    noise = 1e-7 if any(rows.is_sparse for rows in samples) else 1e-13
    return Moments(mean, np.where(spread > noise * np.abs(mean), spread, 0.0), count)


def changed(X: Any, change: Callable[[Any], Any], width: int) -> Any:
    """Apply a change to each row that leaves it ``width`` long; lazily for Dask data."""
    if not is_dask(X):
        return change(X)
    array = (X.to_dask_array() if hasattr(X, "columns") else X).rechunk({1: -1})
    return array.map_blocks(
        partial(_on_floats, change), chunks=(array.chunks[0], (width,)), meta=np.empty((0, width))
    )


def _on_floats(change: Callable[[Any], Any], chunk: Any) -> Any:
    return change(chunk.astype(np.float64, copy=False))


def with_ones(X: Any) -> Any:
    """Append a column of ones."""
    ones = np.ones((X.shape[0], 1))
    return sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])


def scaled(X: Any, divisor: Array) -> Any:
    """Divide each column."""
    return X @ sparse.diags_array(1 / divisor) if sparse.issparse(X) else X / divisor


def can_centre(rows: Rows) -> bool:
    """Whether centring, which fills a sparse matrix, is affordable."""
    return not rows.is_sparse or rows.n_rows * rows.n_features <= _LARGEST_DENSE_COPY


def standardised(X: Any, mean: Array, divisor: Array) -> Any:
    """Centre and divide each column."""
    return ((X.toarray() if sparse.issparse(X) else X) - mean) / divisor


def weights_of(block: Block) -> Array:
    """Return one weight a row."""
    return np.broadcast_to(block.weight, len(block))


def without(unlabeled: Block, positives: Block) -> Block | None:
    """Remove one copy of each positive row; None unless all of them are there, and others too."""
    if len(positives) >= len(unlabeled):
        return None
    both = Block.stack([positives, unlabeled])
    # Equal rows get equal keys only if each is summed alike, which BLAS does not promise.
    direction = np.random.default_rng(0).uniform(1, 2, both.n_features)
    if both.is_sparse:
        keys = both.X.sorted_indices() @ direction
    else:
        keys = sum(both.X[:, column] * factor for column, factor in enumerate(direction))
    first, rest = keys[: len(positives)], keys[len(positives) :]
    if not np.isin(first, rest).all():
        return None
    wanted = Counter(zip(first, weights_of(positives), strict=True))
    keep, weights = np.ones(len(rest), dtype=bool), weights_of(unlabeled)
    for row in np.flatnonzero(np.isin(rest, first)):
        if wanted[rest[row], weights[row]]:
            wanted[rest[row], weights[row]] -= 1
            keep[row] = False
    if wanted.total() or not weights[keep].any():
        return None
    return unlabeled.take(np.flatnonzero(keep))
