"""The losses: pointwise mathematics. Nothing here sees the data."""

from pusolve.losses.catalogue import LOSSES, NAMED_LOSSES, get_loss
from pusolve.losses.loss import Argument, Loss
from pusolve.losses.piecewise import Piece, Piecewise, Square, Wall
from pusolve.losses.shape import Array, Dual, PerRow, Shape, clamp

__all__ = [
    "LOSSES",
    "NAMED_LOSSES",
    "Argument",
    "Array",
    "Dual",
    "Loss",
    "PerRow",
    "Piece",
    "Piecewise",
    "Shape",
    "Square",
    "Wall",
    "clamp",
    "get_loss",
]


def __getattr__(name: str) -> Loss:
    """Resolve the functions that version 1 pickles of a ``Loss`` name, such as ``_hinge``."""
    if name.startswith("_") and name[1:] in LOSSES:
        return LOSSES[name[1:]]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
