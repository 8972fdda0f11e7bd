"""A J₀ for a program whose trivial model costs nothing, so that an optimum of zero has a scale."""

from typing import Any

import numpy as np

from pusolve.reading.curves import Curve
from pusolve.reading.model import Model

_MOST_CUTS, _MANY = 100, 10


def least_change(model: Model, curves: list[Curve]) -> float:
    """Return what the objective can change by over the shortest length that the program states.

    An end or a target states one, and so does a linear term beside a curved one: the length at
    which that overtakes it. A program that states none is the same in any units.
    """
    every = [*(curve.z for curve in curves), *(each.rows for each in model.conditions)]
    reaches = [rows.lengths() for rows in every]
    lengths = [z.offset / r for z, r in zip(every, reaches, strict=True)]
    length = min((abs(x).min(where=abs(x) > 0, initial=np.inf) for x in lengths), default=np.inf)
    # Some of many targets may be next to zero. Those that zero breaks ask for a length anyway.
    broken = (each[(each > 0) & (each < np.inf)] for each in lengths[len(curves) :])
    length = max(length, min((np.median(x) for x in broken if len(x) >= _MANY), default=0))

    def change(length: float) -> float:
        total: Any = 0.0
        for curve, reach in zip(curves, reaches, strict=False):
            value = curve.function.value if curve.function else np.positive
            here, *ends = (value(side * length * reach) for side in (0, -1, 1))
            total += np.abs(curve.weight) @ (np.maximum(*ends) - here)
        return float(total)

    total = change(length := length if length < np.inf else 1.0)
    for _ in range(_MOST_CUTS * any(c.z.blocks and not c.function for c in curves)):
        if 8 * (less := change(length := length / 4)) > total:
            break
        total = less
    return total if total < np.inf else 0.0
