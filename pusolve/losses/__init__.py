"""The losses: pointwise mathematics. Nothing here sees the data."""

from pusolve.losses.catalogue import LOSSES
from pusolve.losses.classes import LogSumExp
from pusolve.losses.families import Summand
from pusolve.losses.loss import Argument, Loss, get_loss
from pusolve.losses.piecewise import Piece, Piecewise, Square, Wall
from pusolve.losses.shape import Array, Bend, Dual, PerRow, Shape, clamp

__all__ = [
    "LOSSES",
    "Argument",
    "Array",
    "Bend",
    "Dual",
    "LogSumExp",
    "Loss",
    "PerRow",
    "Piece",
    "Piecewise",
    "Shape",
    "Square",
    "Summand",
    "Wall",
    "clamp",
    "get_loss",
]
