"""Rows cut into cells, so that the Gram matrices of all folds cost no more than one."""

import copy
import threading
from functools import partial

import numpy as np

from pusolve.losses import Argument, Array
from pusolve.rows.base import Meter, Reading, Rows
from pusolve.rows.block import Block, Indices

_MOST_ENTRIES = 2**24  # In the Gram matrices of all cells.
_CANCELLED = 1e-4  # A sum that is a smaller share of its terms may have under eleven digits.


def _by_cell(labels: Indices, count: int, block: Block) -> Array:
    own = labels[block.start : block.start + len(block)]
    return np.array([block.take(np.flatnonzero(own == cell)).moments() for cell in range(count)])


class Partition:
    """Some rows, and for each the number of its cell."""

    def __init__(self, rows: Rows, labels: Indices) -> None:
        self._rows, self._count = rows, int(labels.max()) + 1
        self._labels = labels.astype(np.min_scalar_type(self._count))
        self._known: dict[object, Array] = {}
        self._lock = threading.Lock()

    @property
    def is_affordable(self) -> bool:
        return self._count * self._rows.n_features**2 <= _MOST_ENTRIES

    def without(self, cell: int) -> Rows:
        """Return the rows outside a cell. The cell −1 has none."""
        self._rows.summary()
        rows = copy.copy(self._rows) if cell < 0 else self._rows.masked(self._labels != cell)
        rows.fold = self, cell
        return rows

    def mean_squares(self, cell: int, coefs: Array, intercepts: Array) -> Array | None:
        """Return each model's mean squared residual on a cell, if the Gram matrix tells it well."""
        if (known := self._known.get((None, 0.0, Argument.RESIDUAL, 1.0))) is None:
            return None
        gram, thetas = known[cell], np.column_stack([coefs, intercepts, np.ones(len(coefs))])
        sums, reach = np.vecdot(thetas @ gram, thetas), np.abs(thetas) @ np.sqrt(gram.diagonal())
        return sums / gram[-2, -2] if np.all(sums > _CANCELLED * reach**2) else None

    def moments(self, reading: Reading, meter: Meter, *, without: int) -> Array:
        """Add up the other cells: subtracting one from the total could cancel."""
        centre = None if reading.centre is None else reading.centre.tobytes()
        key = centre, reading.y_centre, reading.argument, reading.one
        with self._lock:
            if key not in self._known:
                visit = partial(_by_cell, self._labels, self._count)
                self._known[key] = self._rows.view(reading, meter).reduce(visit, gram=True)
        return self._known[key].sum(
            axis=0, where=(np.arange(self._count) != without)[:, None, None]
        )
