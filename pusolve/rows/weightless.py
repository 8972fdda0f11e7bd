"""Keep rows of weight zero from mattering, whatever they hold.

Such a row keeps its place, since results have an entry for each row. But 0·NaN is NaN, and a fill
value such as 1e30 would set the scale of its column and swamp every bound on rounding.
"""

from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.rows.block import rows_per_block

_WILD = 1e5  # Times a column's usual range. Nearer rows do no harm, and are not worth a copy.
_USUAL_ROWS = 64


def tamed(values: Any, weight: Array) -> Any:
    """Return a vector or a matrix in which a row that counts stands in for each wild one.

    It is the same object, and no copy, unless some row of weight zero is wild.
    """
    idle, counted = np.flatnonzero(weight == 0), np.flatnonzero(weight)
    if not len(idle):
        return values
    usual = values[counted[:: len(counted) // _USUAL_ROWS + 1]]
    with np.errstate(all="ignore"):
        find = _wild_sparse if sparse.issparse(values) else _wild_dense
        wild = idle[find(values, idle, usual)]
    if not len(wild):
        return values
    if not len(counted):  # A chunk of a larger table. One is a label that every loss takes.
        return np.ones(len(weight)) if values.ndim == 1 else _zeros_like(values)
    source = np.arange(len(weight))
    source[wild] = counted[0]
    result = values[source]
    if isinstance(result, np.ndarray):
        result.flags.writeable = False
    return result


def _zeros_like(X: Any) -> Any:
    return sparse.csr_array(X.shape) if sparse.issparse(X) else np.zeros(X.shape)


def _wild_dense(values: np.ndarray, idle: Any, usual: np.ndarray) -> Any:
    table = values.reshape(len(values), -1)
    usual = usual.reshape(-1, table.shape[1]).astype(np.float64) if len(usual) else np.zeros(1)
    if not np.isfinite(usual).all():  # Bad input, to be reported where it is.
        return []
    low, width = usual.min(axis=0), np.ptp(usual, axis=0)
    reach = _WILD * np.where(width > 0, width, np.where(low, np.abs(low), 1))
    runs = np.array_split(idle, len(idle) // rows_per_block(table.shape[1]) + 1)
    return ~np.concatenate([(np.abs(table[run] - low) <= reach).all(axis=1) for run in runs])


def _wild_sparse(X: Any, idle: Any, usual: Any) -> Any:
    reach = _WILD * (np.abs(usual.data).max(initial=0) or 1)
    if not np.isfinite(reach):
        return []
    entries = np.flatnonzero(~((X.data <= reach) & (X.data >= -reach)))
    return np.isin(idle, X.indptr.searchsorted(entries, "right") - 1)
