"""The rows and targets of ridge, centred and multiplied by the root of their weight."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.public import RidgeProblem
from pusolve.rows.columns import centring_fills, column_means, dense, inner_products

_BLOCK_CELLS = 50_000
_BLOCK_COLUMNS = 2048


class CentredData:
    """Centres ``X`` a block at a time, so that it is never copied whole.

    Attributes
    ----------
    target : array of shape (n, n_targets)
        Already centred and weighted.
    constant : array of shape (n,)
        The unit vector that the intercept fits, or zeros.
    total : float
        The sum of the weights.
    """

    def __init__(self, X: Any, Y: Array, weight: Array | None, fit_intercept: bool) -> None:
        n, d = X.shape
        w = np.ones(n) if weight is None else weight
        root = np.sqrt(w)
        self.X, self.total, self.is_tall = X, float(w.sum()), n > d + fit_intercept
        self.root = None if weight is None else root
        self.mean = column_means(X, w / self.total) if fit_intercept else np.zeros(d)
        self.target = root[:, None] * (Y - w @ Y / self.total * fit_intercept)
        self.constant = root / np.sqrt(self.total) * fit_intercept

    @classmethod
    def of(cls, problems: Sequence[RidgeProblem]) -> "CentredData":
        """Return the rows that have weight, with the target of each of some problems on them."""
        X, weight = problems[0].X, problems[0].sample_weight
        Y = np.array([problem.y for problem in problems]).T
        if weight is not None and not weight.all():
            X, Y, weight = X[weight > 0], Y[weight > 0], weight[weight > 0]
        return cls(X, Y, weight, problems[0].fit_intercept)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield the centred, weighted rows in blocks that stay in the processor's cache."""
        n, d = self.X.shape
        size = max(256, _BLOCK_CELLS // d)
        for start in range(0, n, size):
            rows = slice(start, start + size)
            yield rows, self.dense(rows)

    def dense(self, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        """Return a part of the centred, weighted rows."""
        block = dense(self.X[rows, columns]) - self.mean[columns]
        if self.root is not None:
            block *= self.root[rows, None]
        return block

    @cached_property
    def normal_equations(self) -> tuple[Array, Array]:
        """XᵀX and XᵀY."""
        d = self.X.shape[1]
        gram, moment = np.zeros((d, d)), np.zeros((d, self.target.shape[1]))
        for rows, block in self.blocks():
            gram += block.T @ block
            moment += block.T @ self.target[rows]
        return gram, moment

    @cached_property
    def row_gram(self) -> tuple[Array, float]:
        """XXᵀ, and the size of what cancelled in centring it."""
        (n, d), q = self.X.shape, self.constant
        if centring_fills(self.X):
            gram = inner_products(self.X, self.X)
            if self.root is not None:
                gram *= np.outer(self.root, self.root)
            cancelled = float(q @ gram @ q)
            gram -= np.outer(q, q @ gram)
            gram -= np.outer(gram @ q, q)
            return gram, cancelled
        gram = np.zeros((n, n))
        for start in range(0, d, _BLOCK_COLUMNS):
            block = self.dense(columns=slice(start, start + _BLOCK_COLUMNS))
            gram += block @ block.T
        return gram, 0.0
