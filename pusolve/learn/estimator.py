"""What every estimator shares: how it takes rows, and its penalty and constraints."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pusolve.errors import InputError, PusolveWarning
from pusolve.learn.columns import Ranges, finite_scores
from pusolve.learn.inputs import in_memory, registered, validated
from pusolve.learn.responses import has_chances
from pusolve.learn.restating import for_features
from pusolve.losses import Array, get_loss
from pusolve.moved import Stored, estimator_state
from pusolve.rows import is_dask, predict_scores
from pusolve.rows.inputs import Names
from pusolve.tables.frames import FrameEncoder, is_raw


def has_probabilities(classifier: Any) -> bool:
    """Tell ``available_if`` whether the classifier's loss gives ``predict_proba``."""
    with suppress(InputError):  # Reporting it is left to fit.
        if has_chances(get_loss(classifier.loss)):
            return True
    raise AttributeError(
        f'predict_proba needs a smooth loss, such as loss="logistic" or "squared", not '
        f"{classifier.loss!r}. decision_function ranks rows under any loss."
    )


def _side_by_side(*columns: Array) -> Array:
    return np.hstack(columns)


class Estimator(Stored, BaseEstimator):
    """An estimator of dense or sparse rows, which may have a ``penalty`` and ``constraints``."""

    coef_: Array
    intercept_: Any
    penalty: Any = None
    constraints: Any = ()
    _ranges: Ranges | None = None
    _names: Names = None  # The columns' names, by which a penalty or a constraint may be written.
    _encoder: FrameEncoder | None = None  # Set where the estimator was fitted to a raw frame.
    # What becomes of a raw frame's missing cells. With None, a frame must be a matrix of numbers.
    _missing: str | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(estimator_state(state))

    @property
    def _terms(self) -> dict[str, Any]:
        """The arguments for a problem. There are none with the plain penalty and no constraint."""
        free = self.constraints is None or (np.iterable(self.constraints) and not self.constraints)
        if self.penalty is None and free:
            return {}
        return {"penalty": self.penalty, "constraints": self.constraints}

    @property
    def _feature_terms(self) -> dict[str, Any]:
        """Those arguments, with a value per feature where one was given per column."""
        return for_features(self._terms, self._encoder)

    @property
    def _keeps_empty_columns(self) -> bool:
        return True

    def _encoded(self, X: Any, *, lazy: bool = False) -> Any:
        """Record the columns of the training rows, perhaps a raw frame, and return features."""
        self._encoder = None
        if lazy and is_dask(X):
            return registered(self, X, reset=True)
        if self._missing is None or not is_raw(X):
            return validated(self, X, reset=True)
        self._encoder = FrameEncoder(self._missing).fit(registered(self, X, reset=True))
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

    def _linear_scores(self, X: Any) -> Any:
        """Return ``X @ coef_.T + intercept_``, lazily where ``X`` is a Dask collection."""
        if not is_dask(X):
            return self._scored(X, lambda X: X @ self.coef_.T + self.intercept_)
        X = registered(self, X, reset=False)
        thetas = np.c_[np.atleast_2d(self.coef_), np.ravel(self.intercept_)]
        first, *others = (predict_scores(X, theta, self._names)[:, None] for theta in thetas)
        if self.coef_.ndim == 1:
            return first[:, 0]
        chunks = first.chunks[0], (len(thetas),)
        return first.map_blocks(_side_by_side, *others, chunks=chunks, dtype=np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
