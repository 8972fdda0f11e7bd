"""What every estimator shares: how it takes rows, and its penalty and constraints."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pusolve.errors import PusolveWarning
from pusolve.learn.columns import Ranges, finite_scores
from pusolve.learn.inputs import in_memory, registered, validated
from pusolve.losses import Array
from pusolve.rows.inputs import Names
from pusolve.tables.frames import FrameEncoder, is_raw


class Estimator(BaseEstimator):
    """An estimator of dense or sparse rows, which may have a ``penalty`` and ``constraints``."""

    # A pickle that lacks these finds them here.
    penalty: Any = None
    constraints: Any = ()
    _ranges: Ranges | None = None
    _names: Names = None  # The columns' names, by which a penalty or a constraint may be written.
    _encoder: FrameEncoder | None = None  # Set where the estimator was fitted to a raw frame.

    @property
    def _terms(self) -> dict[str, Any]:
        """The arguments for a problem. There are none with the plain penalty and no constraint."""
        free = self.constraints is None or (np.iterable(self.constraints) and not self.constraints)
        if self.penalty is None and free:
            return {}
        return {"penalty": self.penalty, "constraints": self.constraints}

    @property
    def _keeps_empty_columns(self) -> bool:
        return True

    def _encoded(self, X: Any) -> Any:
        """Record the columns of the training rows, perhaps a raw frame, and return features."""
        self._encoder = None
        if not is_raw(X):
            return validated(self, X, reset=True)
        self._encoder = FrameEncoder().fit(registered(self, X, reset=True))
        self._names = tuple(self._encoder.get_feature_names_out())
        return in_memory(self._encoder.transform(X), "X")

    def _scored(self, X: Any, score: Callable[[Any], Array]) -> Array:
        """Apply ``score`` to a user's rows in memory, with the checks that a saved model makes."""
        encoder, names = self._encoder, self._names
        X = validated(self, X, reset=False) if encoder is None else encoder.transform(X)

        def name_of(j: int) -> str:
            return f"column {j} (counting from 0)" if names is None else repr(names[j])

        scores = finite_scores(score, X)
        if self._ranges is not None and (complaint := self._ranges.complaint(X, name_of)):
            warnings.warn(complaint, PusolveWarning, stacklevel=3)
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
