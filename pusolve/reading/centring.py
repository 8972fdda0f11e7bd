"""Centre the columns that lie far from zero, where a condition holds what would be the intercept.

A problem centres only for its own intercept. Any two values of such a column subtract exactly, but
the level that takes up the centres is rounded afterwards, and that leaves the model a doubt.
"""

from dataclasses import replace

import numpy as np

from pusolve.linalg import doubled
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.reading.affine import Values
from pusolve.reading.layout import Entry, column, levels
from pusolve.reading.model import Model, Use
from pusolve.rows.base import is_far

_GLIMPSE = 16  # Rows.


def centre(model: Model) -> None:
    """Centre the tallest matrix of the conditions, if a level goes with it wherever that stands."""
    curved = (line for each in model.conditions if each.summand for line in each.summand.lines)
    uses: list[Use] = [*model.conditions, *curved]
    blocks = ((use, key, b.matrix) for use in uses for key, b in use.rows.blocks.items())
    dense = [each for each in blocks if isinstance(each[2], np.ndarray) and len(each[2]) > _GLIMPSE]
    if not dense:
        return
    tallest, key, X = max(dense, key=lambda each: each[2].size)
    if not _centres([X[:: len(X) // _GLIMPSE]]).any():
        return
    uses += [line for each in model.summands for line in each.lines]
    for level in levels(model, tallest.rows):
        held = [use for use in uses if column(use.rows, level).any()]
        for sign in (sign for sign in (1, -1) if all(_follows(u, key, level, sign) for u in held)):
            if (centres := _centres([use.rows.blocks[key].matrix for use in held])).any():
                _move(model, uses, held, key, level, sign, centres)
            return


def _follows(use: Use, key: int, level: Entry, sign: int) -> bool:
    """Whether the level stands in each row as a column of ones in the variable's matrix would."""
    if (block := use.rows.blocks.get(key)) is None or not isinstance(block.matrix, np.ndarray):
        return False
    return np.array_equal(column(use.rows, level), sign * block.scale)


def _centres(matrices: list[Array]) -> Array:
    ranges = np.array([(X.min(axis=0), X.max(axis=0)) for X in matrices])
    low, high = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    return np.where(is_far(low, high) & (low < high), (low + high) / 2, 0.0)


def _move(
    model: Model, uses: list[Use], held: list[Use], key: int, level: Entry, sign: int, c: Array
) -> None:
    """Give the level's variable a new key, under which it is the score of the centres c."""
    (old, j), new = level, max(key for key, _ in model.places.values()) + 1
    weights = [np.abs(use.rows.blocks[key].scale) for use in held]
    for use in dict.fromkeys(uses):
        blocks = dict(use.rows.blocks)
        if use in held:
            blocks[key] = blocks[key]._replace(matrix=blocks[key].matrix - c)
        use.rows = replace(use.rows, blocks={new if k == old else k: b for k, b in blocks.items()})
    model.sizes[new] = model.sizes.pop(old)

    def undo(values: dict[int, Array]) -> None:
        values[old] = values[new].copy()
        values[old][j] = doubled.dot(
            np.append(-sign * c, 1), np.append(values[key], values[new][j])
        )

    def doubt(values: Values) -> float:
        pulls = (np.abs(use.dual) @ weight for use, weight in zip(held, weights, strict=True))
        return float(sum(pulls) * EPS * abs(values[old][j]))

    model.undo_values.append(undo)
    model.doubts.append(doubt)
