"""The units in which an explicit program is written."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array


@dataclass(frozen=True)
class Units:
    """A change of variables that leaves the minimiser alone.

    The program's variables v and c give the score f = origin + size·(v·(x − centre)/spread + c),
    and its objective is ``gain``/``size`` times the problem's (``gain``/``size``² for ridge). The
    defaults change nothing; a backend is given better ones.
    """

    centre: Array | None = None
    spread: Array | float = 1.0
    origin: float = 0.0
    size: float = 1.0
    gain: float = 1.0

    def features(self, X: Any) -> Any:
        """Return (X − centre)/spread in float64. Sparse data stays sparse."""
        if not sparse.issparse(X):
            centre = 0.0 if self.centre is None else self.centre
            return np.subtract(X, centre, dtype=np.float64) / self.spread
        if self.centre is not None and self.centre.any():
            X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.centre[None])
        X = sparse.csr_array(X, copy=True)
        X.data /= np.broadcast_to(self.spread, X.shape[1])[X.indices]
        return X

    def unpack(self, v: Array, c: float) -> tuple[Array, float]:
        """Turn the program's variables into the user's model."""
        coef = self.size * v / self.spread
        shift = 0.0 if self.centre is None else self.centre @ coef
        return coef, float(self.origin - shift + self.size * c)

    def pack(self, coef: Array, intercept: float) -> tuple[Array, float]:
        """Turn the user's model into the program's variables."""
        shift = 0.0 if self.centre is None else self.centre @ coef
        return coef * self.spread / self.size, float(intercept + shift - self.origin) / self.size


def shares(weight: Array | None, n_rows: int) -> Array:
    """Return each row's share of a mean."""
    return np.full(n_rows, 1 / n_rows) if weight is None else weight / weight.sum()
