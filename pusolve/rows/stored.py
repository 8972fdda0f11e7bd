"""Sparse matrices as plain arrays, for the file formats that have no such type."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

CSR_PARTS = ("shape", "indptr", "indices", "data")


def sparse_parts(value: Any) -> dict[str, Any] | None:
    """Return a sparse matrix as its ``CSR_PARTS``, and None for anything else."""
    if not sparse.issparse(value):
        return None
    rows = sparse.csr_array(value)
    return {part: getattr(rows, part) for part in CSR_PARTS}


def from_sparse_parts(parts: Mapping[str, Any]) -> Any:
    """Undo ``sparse_parts``."""
    arrays = parts["data"], parts["indices"], parts["indptr"]
    shape = tuple(map(int, parts["shape"]))  # Other languages may write 3 as 3.0.
    return intact(sparse.csr_array(arrays, shape=shape, dtype=np.float64))


def intact(value: Any) -> Any:
    """Return a value from a file, or raise ``ValueError`` if its indices point outside it."""
    if sparse.issparse(value):
        value.check_format(full_check=True)
    return value


def bytes_by_columns(value: Any) -> int:
    """Return the size of a value in a file that keeps sparse columns, with 32-bit indices."""
    if sparse.issparse(value):
        return 12 * value.nnz + 4 * (value.shape[1] + 1)
    return np.asarray(value).nbytes
