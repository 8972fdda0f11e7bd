"""The rows that a PU estimator is fitted to, and which of them are held out together."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pusolve.losses import Array
from pusolve.rows import Indices

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """Rows of positive weight.

    Attributes
    ----------
    X, labelled, weight
    train, test : boolean arrays of shape (n_rows, n_folds)
        The rows that each fold is fitted to, and those that it scores.
    unit : array of int
        Rows with the same number are equal, and are left out together.
    """

    X: Any
    labelled: Mask
    weight: Array
    train: Mask
    test: Mask
    unit: Indices

    @cached_property
    def share(self) -> Array:
        """The weights, scaled so that P and U each have a total of ½."""
        return balanced(self.labelled, self.weight)

    @property
    def noise(self) -> float:
        """1/n_P + 1/n_U, in effective rows: the variance of a difference of their means."""
        return 4 * float(self.share @ self.share)

    @property
    def usable_folds(self) -> Mask:
        """Which folds train on both kinds of row, and hold some out."""
        parts = self.train[self.labelled], self.train[~self.labelled], self.test
        return np.all([part.any(axis=0) for part in parts], axis=0)

    @property
    def can_hold_out(self) -> bool:
        """Whether those folds hold out both kinds."""
        return len(np.unique(self.labelled[self.test[:, self.usable_folds].any(axis=1)])) == 2

    def on(self, features: Any) -> "Sample":
        """Return the same rows, with other columns."""
        return replace(self, X=features)

    def take(self, rows: Indices, weight: Array | None = None) -> "Sample":
        """Return the given rows, perhaps with new weights."""
        if len(rows) == len(self.weight) and weight is None:
            return self
        taken = {each.name: getattr(self, each.name)[rows] for each in fields(self)}
        return Sample(**taken if weight is None else taken | {"weight": weight})


def balanced(labelled: Mask, weight: Array) -> Array:
    """Scale the weights so that P and U each have a total of ½."""
    return weight / np.where(labelled, 2 * weight[labelled].sum(), 2 * weight[~labelled].sum())
