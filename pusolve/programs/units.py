"""The units in which an explicit program is written."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Array, PerRow
from pusolve.rows import Rows
from pusolve.rows.matrices import standardised
from pusolve.rows.outputs import OutputRows


@dataclass(frozen=True)
class Units:
    """A change of variables that leaves the minimiser alone.

    The program's variables v and c give the score f = origin + size·(v·(x − centre)/spread + c),
    and its objective is ``gain``/``size`` times the problem's. The defaults change nothing; a
    backend is given better ones.

    Attributes
    ----------
    drifts : bool
        Whether ``size`` depends on λ.
    """

    centre: Array | None = None
    spread: PerRow = 1.0
    origin: float = 0.0
    size: float = 1.0
    gain: float = 1.0
    drifts: bool = False

    @property
    def are_scaled(self) -> bool:
        """Whether these are a backend's units, and not the user's."""
        return isinstance(self.spread, np.ndarray)

    def features(self, X: Any) -> Any:
        """Return (X − centre)/spread in float64."""
        return standardised(X, self.centre, self.spread)

    def side_rows(self, matrix: Any, d: int) -> tuple[Any, Array]:
        """Return N and lengths with Mw = size·lengths·Nv, for a penalty's or a constraint's M.

        In a backend's units, the largest entry of each row of N is ±1.
        """
        matrix = sparse.eye_array(d, format="csr") if matrix is None else matrix
        rows, lengths = standardised(matrix, None, self.spread), np.ones(matrix.shape[0])
        if self.are_scaled:
            largest = abs(sparse.csr_array(rows)).max(axis=1).toarray().ravel()
            lengths = np.where(largest > 0, largest, 1.0)
        return scale_rows(rows, 1 / lengths), lengths

    def unpack(self, v: Array, c: float) -> tuple[Array, float]:
        """Turn the program's variables into the user's model."""
        coef = self.size * v / self.spread
        shift = 0.0 if self.centre is None else self.centre @ coef
        return coef, float(self.origin - shift + self.size * c)

    def pack(self, coef: Array, intercept: float) -> tuple[Array, float]:
        """Turn the user's model into the program's variables."""
        shift = 0.0 if self.centre is None else self.centre @ coef
        return coef * self.spread / self.size, float(intercept + shift - self.origin) / self.size


def entries(rows: Rows) -> Any:
    """Return the rows as an array or a sparse matrix."""
    return rows.X.tocsr() if isinstance(rows, OutputRows) else rows.X


def shares(rows: Rows) -> Array:
    """Return each row's share of a mean."""
    weight = np.broadcast_to(rows.weight, rows.n_rows)
    return weight / weight.sum()
