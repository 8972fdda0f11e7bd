"""Entries of a vector that belong together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pusolve.losses import Array


@dataclass(frozen=True, eq=False)
class Groups:
    """A label for each entry, from 0 with none left out. Sums run along an array's last axis."""

    labels: NDArray[np.intp]

    @classmethod
    def of(cls, labels: NDArray[np.intp]) -> "Groups":
        return cls(np.unique(labels, return_inverse=True)[1])

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.labels)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """For each entry, the size of its group."""
        return self.sizes[self.labels]

    @cached_property
    def leads(self) -> NDArray[np.bool_]:
        """Which entries are the first of their group."""
        return np.isin(np.arange(len(self.labels)), np.unique(self.labels, return_index=True)[1])

    @cached_property
    def _order(self) -> tuple[NDArray[np.intp] | slice, NDArray[np.intp]]:
        is_sorted = (np.diff(self.labels) >= 0).all()
        order = slice(None) if is_sorted else np.argsort(self.labels, kind="stable")
        return order, np.cumsum(self.sizes) - self.sizes

    def sums(self, values: Array) -> Array:
        """Return for each entry the sum over its group."""
        order, starts = self._order
        return np.add.reduceat(values[..., order], starts, axis=-1).take(self.labels, axis=-1)

    def norms(self, values: Array) -> Array:
        """Return for each entry the length of its group."""
        if 0 < np.abs(values).max(initial=0) < 2.0**-300:  # Their squares would underflow.
            return self.norms(values * 2.0**300) * 2.0**-300
        return np.sqrt(self.sums(values * values))

    def directions(self, values: Array) -> Array:
        """Return each group scaled to length 1, or left at zero."""
        norms = self.norms(values)
        return values / np.where(norms > 0, norms, 1.0)

    def shrunk(self, values: Array, length: Array | float) -> Array:
        """Return each group shortened by ``length``, or zero if it is no longer than that."""
        norms = self.norms(values)
        return values * np.maximum(1 - length / np.where(norms > 0, norms, 1.0), 0.0)
