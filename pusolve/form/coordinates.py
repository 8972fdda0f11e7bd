"""The change of variables between a user's model and the form's θ."""

from dataclasses import dataclass

import numpy as np

from pusolve.linalg import doubled
from pusolve.losses import Array
from pusolve.rows import Indices


@dataclass(frozen=True, eq=False)
class Coordinates:
    """θ = (w, b) leaves out empty columns, and its b is the score of a centre less ``y_centre``.

    Attributes
    ----------
    n_features : int
        The number of the user's coefficients.
    columns : array of int, or None
        Those that θ holds, or None for all. The rest are zero.
    centre : array or None
        What is taken from each x, exactly.
    idle_intercept : bool
        Whether no term depends on b, which θ then holds at zero.
    """

    n_features: int
    columns: Indices | None = None
    centre: Array | None = None
    y_centre: float = 0.0
    idle_intercept: bool = False

    def narrow(self, values: Array) -> Array:
        """Keep the entries of the columns in θ."""
        return values if self.columns is None else values[self.columns]

    def widen(self, values: Array) -> Array:
        """Return one entry for each of the user's columns."""
        if self.columns is None:
            return values.copy()
        wide = np.zeros(self.n_features)
        wide[self.columns] = values
        return wide

    def _moved(self, w: Array, b: float, side: float, origin: float) -> float:
        if self.centre is None:
            return b - side * origin
        return doubled.dot(np.append(self.centre, (-origin, b)), np.append(side * w, (side, 1.0)))

    def pack(self, coef: Array, intercept: float) -> Array:
        """Turn the user's model into θ."""
        w, intercept = self.narrow(coef), 0.0 if self.idle_intercept else intercept
        return np.append(w, self._moved(w, intercept, 1.0, self.y_centre))

    def unpack(self, theta: Array, *, direction: bool = False) -> tuple[Array, float]:
        """Turn θ, or a direction in it, into the user's model."""
        w, origin = theta[:-1], 0.0 if direction else self.y_centre
        return self.widen(w), self._moved(w, float(theta[-1]), -1.0, origin)

    def unpack_all(self, thetas: Array) -> tuple[Array, Array]:
        """Turn each row of θ into the user's model."""
        if self.columns is None and self.centre is None:
            return thetas[:, :-1], thetas[:, -1] + self.y_centre
        coefs, intercepts = zip(*map(self.unpack, thetas), strict=True)
        return np.array(coefs), np.array(intercepts)

    def rounded(self, theta: Array) -> tuple[Array, float]:
        """Return θ once the user's intercept is a float, and how far its b is from that model's."""
        if self.centre is None and not self.y_centre:
            return theta, 0.0
        w = theta[:-1]
        b = self._moved(w, float(theta[-1]), -1.0, self.y_centre)
        moved = self._moved(w, b, 1.0, self.y_centre)
        size = 0.0 if self.centre is None else float(np.abs(self.centre) @ np.abs(w))
        size += abs(b) + abs(self.y_centre) if size else 0.0
        return np.append(w, moved), 2.0**-53 * abs(moved) + doubled.error_of_sum(len(w)) * size

    def origin(self, theta: Array) -> float:
        """Return about how far the user's intercept is from θ's."""
        shift = 0.0 if self.centre is None else float(self.centre @ theta[:-1])
        return abs(self.y_centre - shift)

    def slopes(self, gradient: Array) -> tuple[Array, float]:
        """Turn a gradient in θ into one in the user's model."""
        lean = 0.0 if self.centre is None else gradient[-1] * self.centre
        return self.widen(gradient[:-1] + lean), float(gradient[-1])
