"""What scores stand for: labels, probabilities and means. Dask scores give lazy answers."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from pusolve.errors import InputError, PusolveWarning
from pusolve.losses import LOSSES, Array, Loss
from pusolve.rows import as_vector, is_dask

# The function from a score to the mean of y, for each loss under which they differ.
_MEANS = {"poisson": np.exp, "gamma": np.exp, "tweedie": np.exp, "binomial": expit}


def _by_row(function: Callable[[Array], Any], scores: Any) -> Any:
    if not is_dask(scores):
        return function(scores)
    like = function(np.zeros((1, *scores.shape[1:])))
    axes = {1: {"new_axis": 1}, 0: {}, -1: {"drop_axis": 1}}[like.ndim - scores.ndim]
    chunks = scores.chunks[0], *((size,) for size in like.shape[1:])
    return scores.map_blocks(function, meta=like[:0], chunks=chunks, **axes)


def with_offset(scores: Any, offset: Any, expected: bool) -> Any:
    """Add an offset to the scores. ``expected`` says that the model was fitted with one."""
    if offset is None:
        if expected:
            message = "The model was fitted with an offset, and 0 stands in. Pass offset=."
            warnings.warn(message, PusolveWarning, stacklevel=4)
        return scores
    if not is_dask(offset) and not np.ndim(offset):
        return scores + as_vector([offset], "offset", 1, "call")[0]
    if is_dask(offset):
        offset = offset if hasattr(offset, "chunks") else offset.to_dask_array(lengths=True)
    else:
        each = np.transpose(offset) if np.ndim(offset) == scores.ndim == 2 else [offset]
        if len(each) not in (1, scores.shape[-1]):
            raise InputError(f"offset has {len(each)} columns, for {scores.shape[-1]} outputs.")
        offset = np.column_stack([as_vector(x, "offset", len(scores), "row") for x in each])
    return (scores.T + offset.T).T.reshape(scores.shape)


def labels(scores: Any, classes: NDArray[Any]) -> Any:
    """Return the class with the highest score; of two with one score, the second if it is > 0."""
    return _by_row(lambda f: classes[f.argmax(axis=1) if f.ndim > 1 else (f > 0) * 1], scores)


def has_chances(loss: Loss) -> bool:
    """Whether the best score under the loss tells the chance of a positive. A kink hides it."""
    return loss.linear_composite and loss.shape is not None and loss.shape.width > 0


def chance(scores: Array, loss: Loss) -> Array:
    """Return the chance of a positive.

    With a composite slope a, the best score f at a chance p has −ℓ′(−f) = a·p, and p = ½ at f = 0.
    """
    assert loss.shape is not None and loss.composite_slope is not None
    a, slope = loss.composite_slope, loss.shape.slope
    found = slope(scores.ravel()) + (a / 2 - slope(np.zeros(1)))
    return np.clip(found / a, 0, 1).reshape(scores.shape)


def chances(scores: Any, loss: Loss) -> Any:
    """Return a column for each class. Several scores are multinomial, or each against the rest."""

    loss = LOSSES["logistic"] if loss.name == "multinomial" else loss

    def of(f: Array) -> Array:
        if f.ndim > 1 and loss.name == "logistic":
            return softmax(f, axis=1)
        each = chance(f if f.ndim > 1 else np.column_stack([-f, f]), loss)
        each[~each.any(axis=1)] = 1
        return each / each.sum(axis=1, keepdims=True)

    return _by_row(of, scores)


def require_a_mean(loss: Loss, y: Any, name: str) -> None:
    """Refuse a target that no finite intercept fits."""
    for end in (0, 1) if loss.name == "binomial" else (0,):
        if (y == end).all(axis=0).any():
            raise InputError(f"{name} is {end} throughout, which no {loss.name} model predicts.")


def means(scores: Any, loss: str) -> Any:
    """Return the predictions on the scale of y, under the loss of this name."""

    def of(f: Array) -> Array:
        with np.errstate(over="ignore"):
            found = _MEANS[loss](f)
        for row in np.nonzero(np.isinf(found))[0][:1]:
            raise InputError(
                f"The prediction for row {row} (counting from 0) overflows. Look for a huge value "
                "in that row, or for an offset that should be a logarithm."
            )
        return found

    return _by_row(of, scores) if loss in _MEANS else scores


def score(y: Any, predicted: Any, weight: Any, *, has_classes: bool) -> float:
    """Return the accuracy, or R²."""
    from sklearn.metrics import accuracy_score, r2_score  # Slow to load, and seldom needed.

    return float((accuracy_score if has_classes else r2_score)(y, predicted, sample_weight=weight))


def class_targets(loss: Loss, codes: Any, count: int) -> tuple[Loss, Any]:
    """Return the loss and the labels for ``mean_loss``, given each row's class by its number."""
    if loss.name in ("logistic", "multinomial"):
        loss = LOSSES["logistic" if count == 2 else "multinomial"]
    if count == 2:
        return loss, 2.0 * codes - 1
    if loss.name == "multinomial":
        return loss, codes
    return loss, np.where(codes[:, None] == np.arange(count), 1.0, -1.0)
