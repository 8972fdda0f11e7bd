"""The rows that a ranker is fitted to, and which of them are held out together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pusolve.losses import Array
from pusolve.rows import Indices

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """Distinct rows of positive weight.

    Attributes
    ----------
    X, labelled, weight
    unit : array of int
        Rows with the same number are equal, and are held out together.
    train, test : boolean arrays of shape (n_rows, n_folds)
        The rows that each fold is fitted to, and those that it scores.
    needs_folds : bool
        Whether rows depend on each other, so that leaving out one at a time would flatter.
    """

    X: Any
    labelled: Mask
    weight: Array
    unit: Indices
    train: Mask
    test: Mask
    needs_folds: bool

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

    def take(self, rows: Indices, weight: Array) -> "Sample":
        """Return the given rows, with new weights."""
        per_row = ("X", "labelled", "unit", "train", "test")
        return replace(self, weight=weight, **{name: getattr(self, name)[rows] for name in per_row})


def balanced(labelled: Mask, weight: Array) -> Array:
    """Scale the weights so that P and U each have a total of ½."""
    return weight / np.where(labelled, 2 * weight[labelled].sum(), 2 * weight[~labelled].sum())
