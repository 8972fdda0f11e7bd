"""Fit very wide sparse data on the columns that occur in it.

An empty column's coefficient is exactly 0, so the problem and its certificate are unchanged. But
hashed LIBSVM indices leave millions of them, and each would be carried through every solve.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.learn.saved.model import Model
from pusolve.tables.columns import Number
from pusolve.tables.dataset import Dataset
from pusolve.tables.encoding import Encoder

_WIDE = 100_000


def occupied_columns(data: Dataset) -> np.ndarray | None:
    """The columns with an entry, if leaving the others out is worth while."""
    width = data.encoder.sparse_width or 0
    if width <= _WIDE:
        return None
    used = np.unique(data.X.indices)
    return used if 0 < 2 * len(used) < width else None


def _reindexed(X: Any, indices: np.ndarray, width: int) -> Any:
    return sparse.csr_array((X.data, indices, X.indptr), shape=(X.shape[0], width))


def narrowed(data: Dataset, used: np.ndarray) -> Dataset:
    columns = tuple(Number(f"x{j}", 0.0) for j in used + data.encoder.first_index)
    X = _reindexed(data.X, np.searchsorted(used, data.X.indices), len(used))
    return replace(data, X=X, encoder=Encoder(columns))


def widened(model: Model, used: np.ndarray, encoder: Encoder) -> Model:
    """Undo ``narrowed`` on a model of its data."""

    def spread(values: np.ndarray, elsewhere: float) -> np.ndarray:
        full = np.full(encoder.width, elsewhere)
        full[used] = values
        return full

    transform, coef = model.transformation, model.coef
    if transform.mean is not None and transform.scale is not None:
        mean, scale = spread(transform.mean, 0.0), spread(transform.scale, 1.0)
        transform = replace(transform, mean=mean, scale=scale)
    if transform.sigma is None:
        coef = spread(coef, 0.0)
    else:
        centers = _reindexed(transform.centers, used[transform.centers.indices], encoder.width)
        transform = replace(transform, centers=centers)
    return replace(model, coef=coef, encoder=encoder, transformation=transform)
