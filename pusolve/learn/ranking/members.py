"""Bases, and the members of a ranker: plain arrays and numbers, and the scores they give."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from pusolve.learn.columns import take_columns
from pusolve.losses import Array
from pusolve.rows import Indices
from pusolve.rows.columns import dense, row_blocks, scaled, scaled_product, squared_distances

Kind = Literal["linear", "additive", "gaussian", "laplace"]
MEDIAN_ROWS = 300
_JITTER = 1e-5  # Added to the kernel's diagonal of ones, since centres can all but coincide.


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of a row x, of which a member's score is a linear combination.

    With ``inputs``, x is cut down to those columns. With ``knots``, column j is replaced by
    ``numpy.interp(x[j], knots[:, j], levels[:, j])``. Then z = (x − ``mean``) / ``scale``, and
    the functions are, by ``kind``:

    - "linear": the entries of z;
    - "gaussian": exp(−‖z − c‖² / 2·width²) for each row c of ``centers``;
    - "laplace": exp(−‖z − c‖₁ / width) for each row c of ``centers``;
    - "additive": exp(−(z[j] − c)² / 2·width²) for each j in ``columns`` and its c in ``centers``.

    Attributes
    ----------
    kind : str
    mean, scale : arrays of shape (n_features,)
    knots, levels : arrays of shape (n_knots, n_features), or None
    centers : array of shape (n_functions, n_features) or (n_functions,), or None
        In a ranker they are dense, and are means of several rows or random points.
    width : float
    columns : array of int of shape (n_functions,), or None
    inputs : array of int, or None
        For a sparse matrix whose columns are mostly empty, the positions of the others.
    """

    kind: Kind
    mean: Array
    scale: Array
    knots: Array | None = None
    levels: Array | None = None
    centers: Array | None = None
    width: float = 1.0
    columns: Indices | None = None
    inputs: Indices | None = None

    def warped(self, X: Any) -> Any:
        """Return the rows with each column passed through its knots."""
        if self.inputs is not None:
            X = take_columns(X, self.inputs)
        if self.knots is None or self.levels is None:
            return X
        columns = zip(dense(X).T, self.knots.T, self.levels.T, strict=True)
        return np.column_stack([np.interp(*column) for column in columns])

    def standardised(self, X: Any) -> Any:
        """Return z for each row."""
        return scaled(self.warped(X), self.mean, self.scale)

    def at(self, Z: Any) -> Any:
        """Return the functions at standardised rows."""
        if self.centers is None:
            return Z
        exponents = self.exponents(Z)
        # Products of smaller values are subnormal numbers, which slow every later step many times.
        return np.exp(np.maximum(exponents, -230, out=exponents), out=exponents)

    def exponents(self, Z: Any) -> Array:
        """Return the functions' logarithms."""
        if self.kind == "additive":
            found = np.square(dense(Z)[:, self.columns] - np.asarray(self.centers))
        elif self.kind == "laplace":
            found = cdist(dense(Z), self.centers, "cityblock")
        else:
            found = squared_distances(Z, self.centers)
        found *= self.rate
        return found

    @property
    def rate(self) -> float:
        """The exponent at a distance of 1."""
        return -1 / self.width if self.kind == "laplace" else -0.5 / self.width**2

    def whitening(self) -> Array | None:
        """Return the matrix that makes a plain penalty the kernel norm (the Nyström method)."""
        if self.kind in ("linear", "additive"):
            return None
        kernel = self.at(self.centers)
        kernel += _JITTER * np.eye(len(kernel))
        return linalg.lapack.dtrtri(linalg.cholesky(kernel, check_finite=False))[0]

    def features(self, X: Any, whitening: Array | None) -> Any:
        """Return the columns that a problem is posed on. ``whitening`` is upper triangular."""
        if whitening is None:
            return self.at(self.standardised(X))
        found = np.empty((X.shape[0], len(whitening)))
        for rows in row_blocks(X.shape[0], max(len(whitening), len(self.mean))):
            values = self.at(self.standardised(X[rows])).T
            found[rows] = linalg.blas.dtrmm(1.0, whitening, values, trans_a=1, overwrite_b=1).T
        return found

    def combine(self, X: Any, coef: Array) -> Array:
        """Return the functions at the rows of ``X`` times ``coef``, a block of rows at a time."""
        result = np.empty((X.shape[0], *coef.shape[1:]))
        width = X.size // X.shape[0] if self.centers is None else max(len(coef), len(self.mean))
        for rows in row_blocks(X.shape[0], width):
            if self.centers is None:
                result[rows] = scaled_product(self.warped(X[rows]), self.mean, self.scale, coef)
            else:
                result[rows] = self.at(self.standardised(X[rows])) @ coef
        return result


def median_distance(X: Any, kind: Kind = "gaussian") -> float:
    """Return the median distance between different rows among the first, as a kernel sees it."""
    X = X[:MEDIAN_ROWS]
    distances = cdist(X, X, "cityblock") if kind == "laplace" else np.sqrt(squared_distances(X, X))
    # Where all rows are the same, any width serves.
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def gaussian(Z: Any, centers: Any, width: float) -> Array:
    """Return exp(−‖z − c‖² / 2·width²) for each row z and each centre c."""
    return Basis("gaussian", np.zeros(0), np.ones(0), centers=centers, width=width).at(Z)


@dataclass(frozen=True, eq=False)
class Member:
    """One model of the log density ratio: its basis functions times ``coef``, plus ``intercept``.

    Attributes
    ----------
    basis : Basis
    coef : array of shape (n_functions,)
    intercept : float
    weight : float
        Its share in the ranker's average. The shares sum to 1.
    """

    basis: Basis
    coef: Array
    intercept: float
    weight: float

    def scores(self, X: Any) -> Array:
        """Return this member's score for each row of an array or a CSR matrix."""
        return self.basis.combine(X, self.coef) + self.intercept


def log_ratio(members: tuple[Member, ...], X: Any) -> Array:
    """Return the members' weighted average for each row of an array or a CSR matrix."""
    return np.asarray(sum(member.weight * member.scores(X) for member in members))
