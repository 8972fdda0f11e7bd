"""Notice an edit of a large matrix, which a problem refers to and does not copy.

Making the caller's array read-only would change it, and would not stop its other views. A hash
costs a third of the time of a copy, and no memory.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from xxhash import xxh3_64

from pusolve.errors import InputError
from pusolve.rows.block import rows_per_block
from pusolve.rows.inputs import is_borrowed


@dataclass(frozen=True)
class Seal:
    """A matrix, its name for people, and a hash of what it held."""

    X: Any
    name: str
    digest: int

    @classmethod
    def of(cls, X: Any, name: str) -> "Seal | None":
        """Return None for a matrix that nobody can edit."""
        return cls(X, name, _digest(X)) if is_borrowed(X) else None

    def check(self) -> None:
        if _digest(self.X) != self.digest:
            raise InputError(
                f"{self.name} was edited after the problem was built from it, and a problem does "
                f"not copy data this large. Build the problem again, from {self.name}.copy() if "
                "you will go on editing."
            )


def _digest(X: Any) -> int:
    found = xxh3_64()
    for array in (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,):
        rows = array.T if abs(array.strides[0]) < abs(array.strides[-1]) else array
        step = len(rows) if rows.flags.c_contiguous else rows_per_block(rows[0].size)
        for first in range(0, len(rows), step or 1):
            found.update(np.ascontiguousarray(rows[first : first + step]).data)
    return found.intdigest()
