"""A block's products in doubled precision. They cost some thirty ordinary ones."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pusolve.linalg.doubled import Pair, Summation, sum_pairs, sums_vanish, two_product
from pusolve.losses import Array, PerRow
from pusolve.rows.base import add_all
from pusolve.rows.block import Block, pick

_ENTRIES = 2**15  # The dozen temporaries of a run this long stay in cache.


def _runs(block: Block) -> Iterator[tuple[slice, Block]]:
    step = len(block) if block.is_sparse else max(_ENTRIES // (block.n_features + 1), 8)
    for first in range(0, len(block), step):
        rows = slice(first, first + step)
        yield rows, block if step >= len(block) else block.take(rows)


def _entries(block: Block) -> tuple[Array, Any, Any]:
    """Return the entries of the rows aᵢ, and indices of their rows and columns that broadcast."""
    n, d = block.X.shape
    if not block.is_sparse:
        return block.design(), np.arange(n)[:, None], np.arange(d + 1)[None]
    X, ids = block.X, np.arange(n)
    return (
        np.append(X.data, np.broadcast_to(block.one, n)),
        np.append(ids.repeat(np.diff(X.indptr)), ids),
        np.append(X.indices, np.full(n, d)),
    )


def _grouped(index: Any, count: int, axis: int) -> tuple[Summation, Summation]:
    """Return how to sum the entries that share an index, and how to spread the sums back."""
    if index.ndim == 2:
        return partial(np.add.reduce, axis=axis), lambda sums: sums[index]
    return lambda values: np.bincount(index, values, count), lambda sums: sums[index]


def precise_scores(block: Block, theta: Array) -> Pair:
    """Return each aᵢ·θ."""
    sums, used = [], np.append(np.flatnonzero(theta[:-1]), -1)
    if 2 * len(used) < len(theta) and not block.is_sparse:
        block, theta = block.columns(used[:-1]), theta[used]
    for _, run in _runs(block):
        values, rows, columns = _entries(run)
        sums.append(sum_pairs(two_product(values, theta[columns]), *_grouped(rows, len(run), 1)))
    return Pair(np.concatenate([s.high for s in sums]), np.concatenate([s.low for s in sums]))


def precise_combination(block: Block, v: Pair) -> Pair:
    """Return Σ vᵢ·aᵢ."""
    sums = []
    for which, run in _runs(block):
        values, rows, columns = _entries(run)
        high, low = (pick(pick(half, which), rows) for half in (v.high, v.low))
        terms = two_product(values, high)
        terms = Pair(terms.high, terms.low + values * low)
        sums.append(sum_pairs(terms, *_grouped(columns, block.n_features + 1, 0)))
    return add_all(sums)


def scores_vanish(block: Block, theta: Array, offset: PerRow = 0.0) -> Any:
    """Return for each row whether aᵢ·θ + offset is proven to be exactly zero."""
    used, found = np.append(np.flatnonzero(theta[:-1]), -1), []
    for which, run in _runs(block.columns(used[:-1])):
        values, rows, columns = _entries(run)
        add, spread = _grouped(rows, len(run), 1)
        terms = two_product(values, factors := theta[used][columns])
        # A product that nearly underflows is not split exactly.
        tiny = (np.abs(terms.high) < 1e-280) & (values != 0) & (factors != 0)
        shift = pick(offset, which) + np.zeros(len(run))
        found.append(sums_vanish(terms, shift, add, spread) & (add(tiny) == 0))
    return np.concatenate(found)
