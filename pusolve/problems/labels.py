"""Read a column of two labels in the caller's own encoding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pusolve.errors import InputError


def positive_mask(
    labels: Any, pos_label: Any = None, *, name: str = "s"
) -> tuple[NDArray[np.bool_], Any, Any]:
    """Return which rows are positive, the other label (None if absent) and the positive label.

    Without ``pos_label`` the labels must be 0/1, −1/1 or booleans.
    """
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} must hold one label a row, but has shape {values.shape}.")
    if values.dtype == object:
        distinct = list(dict.fromkeys(values.tolist()))
    else:
        distinct = np.unique(values).tolist()
    if any(map(_is_missing, distinct)):
        row = next(row for row, value in enumerate(values.tolist()) if _is_missing(value))
        raise InputError(
            f"{name} is missing (NaN) at position {row} (counting from 0). Give every row a "
            "label; a row that is not known to be positive takes the other label, such as 0."
        )
    negative, positive = name_labels(distinct, pos_label, name)
    return values == positive, negative, positive


def name_labels(distinct: list[Any], pos_label: Any, name: str) -> tuple[Any, Any]:
    """Tell the other label (None if absent) from the positive one, given the values that occur."""
    shown = ", ".join(map(repr, distinct[:6])) + (", ..." if len(distinct) > 6 else "")
    if len(distinct) > 2:
        raise InputError(
            f"{name} has {len(distinct)} different labels ({shown}), but only binary labels are "
            "supported: one for the positives and one for all other rows. Recode it."
        )
    if pos_label is None:
        if not (set(distinct) <= {0, 1} or set(distinct) <= {-1, 1}):
            raise InputError(
                f"{name} holds {shown}, so which label is positive is unclear. Name it with "
                "pos_label=, or use 0/1, -1/1 or booleans."
            )
        pos_label = 1
    if pos_label not in distinct:
        raise InputError(
            f"{name} has no positives: it holds {shown or 'nothing'}, and no {pos_label!r}. "
            "Check the labels, and which of them is meant to be positive."
        )
    positive = distinct[distinct.index(pos_label)]
    return next((value for value in distinct if value != positive), None), positive


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value.
        return True
