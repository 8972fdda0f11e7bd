"""The fitted state of a ranker: plain arrays and numbers, and the scores that they give."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.spatial.distance import cdist

from pusolve.learn.basis import decay, gaussian
from pusolve.losses import Array
from pusolve.rows import Indices
from pusolve.rows.columns import dense, row_blocks, scaled, scaled_product, squared_distances

Kind = Literal["linear", "additive", "gaussian", "laplace"]


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of a row x, of which a member's score is a linear combination.

    Where there are ``knots``, column j is first replaced by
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
        Always dense.
    width : float
    columns : array of int of shape (n_functions,), or None
    """

    kind: Kind
    mean: Array
    scale: Array
    knots: Array | None = None
    levels: Array | None = None
    centers: Array | None = None
    width: float = 1.0
    columns: Indices | None = None

    def warped(self, X: Any) -> Any:
        """Return the rows with each column passed through its knots."""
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
        if self.kind == "additive":
            return gaussian((dense(Z)[:, self.columns] - self.centers) ** 2, self.width)
        if self.kind == "laplace":
            return decay(cdist(dense(Z), self.centers, "cityblock"), 1 / self.width)
        return gaussian(squared_distances(Z, self.centers), self.width)

    def combine(self, X: Any, coef: Array) -> Array:
        """Return the functions at the rows of ``X`` times ``coef``, a block of rows at a time."""
        result = np.empty((X.shape[0], *coef.shape[1:]))
        width = X.size // X.shape[0] if self.centers is None else max(len(coef), X.shape[1])
        for rows in row_blocks(X.shape[0], width):
            if self.centers is None:
                result[rows] = scaled_product(self.warped(X[rows]), self.mean, self.scale, coef)
            else:
                result[rows] = self.at(self.standardised(X[rows])) @ coef
        return result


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
