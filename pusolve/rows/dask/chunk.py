"""The rows of one Dask task."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from pusolve.losses import Array
from pusolve.rows.base import T
from pusolve.rows.block import Block, Indices, pick
from pusolve.rows.memory import MemoryRows


class ChunkRows(MemoryRows):
    """Rows in memory that start no threads, since Dask has put a task on every core."""

    def reduce(
        self, function: Callable[[Block], T], *, gram: bool = False, parallel: bool = False
    ) -> T:
        return super().reduce(function, gram=gram, parallel=False)


@dataclass
class SortedRows(ChunkRows):
    """A chunk in an order that its values decide.

    After a shuffle, a partition has the same rows on every read, but not in the same order. Solvers
    remember the rows near a kink by number, so the numbers must not depend on that.
    """

    order: Indices = field(kw_only=True)

    @classmethod
    def arrange(cls, rows: MemoryRows) -> "SortedRows":
        vectors = {"weight": rows.weight, "y": rows.y, "offset": rows.offset}
        values = pd.DataFrame(rows.X, copy=False).assign(**vectors)
        order = pd.util.hash_pandas_object(values, index=False).to_numpy().argsort()
        weight, y, offset = (pick(vector, order) for vector in vectors.values())
        return cls(rows.X[order], weight, y, offset, start=rows.start, order=order)

    def per_row(self, function: Callable[[Block], Array]) -> Array:
        values = np.empty(self.n_rows)
        values[self.order] = super().per_row(function)
        return values


@sizeof.register((Block, MemoryRows))
def _bytes(rows: Block | MemoryRows) -> int:
    # A cluster goes by this to decide what to spill, and what is too large to move.
    return sum(map(sizeof, (rows.X, rows.weight, rows.y, rows.offset)))
