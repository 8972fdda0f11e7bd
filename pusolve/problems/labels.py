"""Read a column of two labels in the caller's own encoding."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pusolve.errors import InputError
from pusolve.rows.inputs import as_array

_MOST_COUNTED = 100  # A column of measurements would otherwise send every value to the client.


def positive_mask(
    labels: Any, pos_label: Any = None, *, name: str = "s"
) -> tuple[NDArray[np.bool_], Any, Any]:
    """Return which rows are positive, the other label (None if absent) and the positive label.

    Without ``pos_label`` the labels must be 0/1, −1/1 or booleans.
    """
    values = as_array(labels, name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} must hold one label a row, but has shape {values.shape}.")
    distinct, missing = _scan(values)
    if missing is not None:
        _reject_missing(name, missing)
    negative, positive = name_labels(distinct, pos_label, name)
    return values == positive, negative, positive


@dataclass(frozen=True)
class ChunkedLabels:
    """The rules of ``positive_mask``, for a column that is only ever seen a chunk at a time."""

    pos_label: Any
    needs_unlabeled: bool
    name: str = "s"

    def mask(self, values: np.ndarray) -> NDArray[np.bool_]:
        return values == (1 if self.pos_label is None else self.pos_label)

    def scan(self, values: np.ndarray) -> tuple[list[Any], int | None]:
        distinct, missing = _scan(values)
        return distinct[: _MOST_COUNTED + 1], missing

    def check(self, distinct: list[Any], missing: int | None) -> None:
        if missing is not None:
            _reject_missing(self.name, missing)
        if len(distinct) > _MOST_COUNTED:
            _reject_many(self.name, f"over {_MOST_COUNTED}", distinct)
        if name_labels(distinct, self.pos_label, self.name)[0] is None and self.needs_unlabeled:
            raise InputError("Every row is labelled, so U is empty. Add unlabeled rows.")


def _scan(values: np.ndarray) -> tuple[list[Any], int | None]:
    """Return the distinct labels, and the position of the first missing one."""
    if values.dtype == object:
        distinct = list(dict.fromkeys(values.tolist()))
    else:
        distinct = np.unique(values).tolist()
    if not any(map(_is_missing, distinct)):
        return distinct, None
    return distinct, next(row for row, value in enumerate(values.tolist()) if _is_missing(value))


def _reject_missing(name: str, row: int) -> NoReturn:
    raise InputError(
        f"{name} is missing (NaN) at position {row} (counting from 0). Give every row a "
        "label; a row that is not known to be positive takes the other label, such as 0."
    )


def _show(distinct: list[Any]) -> str:
    return ", ".join(map(repr, distinct[:6])) + (", ..." if len(distinct) > 6 else "")


def _reject_many(name: str, count: object, distinct: list[Any]) -> NoReturn:
    raise InputError(
        f"{name} has {count} different labels ({_show(distinct)}), but only binary labels are "
        "supported: one for the positives and one for all other rows. Recode it."
    )


def name_labels(distinct: list[Any], pos_label: Any, name: str) -> tuple[Any, Any]:
    """Tell the other label (None if absent) from the positive one, given the values that occur."""
    shown = _show(distinct)
    if len(distinct) > 2:
        _reject_many(name, len(distinct), distinct)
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
