"""The row-block seam: the only code that knows dense from sparse from Dask."""

from pusolve.rows.base import Meter, OutOfTimeError, Reading, Rows, Summary, add_all, is_far
from pusolve.rows.block import Block, Flags, Indices, pick
from pusolve.rows.inputs import as_matrix, as_vector, is_dask
from pusolve.rows.load import load_rows, load_sample, predict_scores
from pusolve.rows.memory import MemoryRows

__all__ = [
    "Block",
    "Flags",
    "Indices",
    "MemoryRows",
    "Meter",
    "OutOfTimeError",
    "Reading",
    "Rows",
    "Summary",
    "add_all",
    "as_matrix",
    "as_vector",
    "is_dask",
    "is_far",
    "load_rows",
    "load_sample",
    "pick",
    "predict_scores",
]
