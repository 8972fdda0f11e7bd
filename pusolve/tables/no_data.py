"""The codes that instruments, surveys and GIS software write where they have no value."""

import re

import numpy as np

from pusolve.errors import InputError
from pusolve.tables.table import ReadOptions, Table, name_keys

_CODE = re.compile(
    r"-?(99+|999+\.9+|999+[678]|7777+|8888+|3276[678]|2\.147484e\+09|1e\+(20|3\d)|9\.969\d*e\+36"
    r"|(3\.4|1\.7)\d*e\+30?8)|-99\.9+|-999\.25|6553[45]|4\.294967e\+09"
)


def is_code(value: float) -> bool:
    return any(_CODE.fullmatch(f"{value:.{digits}g}") for digits in (7, 15))  # 7 is float32's.


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """The ends beyond which a code is far from all the values that are no codes."""
    rest = values[np.isfinite(values)]
    for extreme in (np.min, np.max):
        while len(rest) and is_code(code := extreme(rest)):
            rest = rest[rest != code]
    low, high = np.clip([rest.min(), rest.max()], -1e300, 1e300) if len(rest) else (0.0, 0.0)
    # A true maximum is 99 far more often than a true minimum is −99, so it needs a wider gap.
    ends = min(low - (high - low) / 2, 1.5 * low) * (low < 0), max(3 * high - 2 * low, 2 * high)
    # They are saved with a model, so they are rounded and give no row's value away.
    return float(f"{ends[0]:.2g}") + 0.0, float(f"{ends[1]:.2g}")


def coded(values: np.ndarray, usual: tuple[float, float]) -> np.ndarray:
    """Which values are codes that lie far outside both ``usual`` and the values beside them."""
    codes = list(filter(is_code, np.unique(values[(values < usual[0]) | (values > usual[1])])))
    low, high = usual_range(values) if codes else usual
    return np.isin(values, [code for code in codes if not low <= code <= high])


def sparse_checked(table: Table, options: ReadOptions) -> Table:
    """A sparse matrix has no missing cells, so refuse a code far from all its other values."""
    if (X := table.sparse) is not None:
        plain = name_keys(options.numeric)
        for entry in np.flatnonzero(coded(X.data, usual_range(X.data)) & (abs(X.data) > 999)):
            if (name := f"x{X.indices[entry] + table.first_index}") not in plain:
                where = table.where(int(np.searchsorted(X.indptr, entry, side="right")) - 1)
                raise InputError(
                    f"{table.source}, {where}: {X.data[entry]:g} is a code for no data, and a "
                    f"sparse file has no missing cells. If it is a number, give --numeric {name}."
                )
    return table
