"""The shares and multipliers of rows that have one shape, and their part of a Newton step."""

from collections.abc import Sequence

import numpy as np

from pusolve.losses import Array, PerRow, Piece, Shape
from pusolve.losses.piecewise import PieceTable, add_rows

VANISHING = 0.75  # A multiplier that the predictor step cuts to below this share is heading for 0.


class Group:
    """The rows in ``span``, which share a shape. Arrays have a row for each piece.

    ``distance`` and ``multiplier`` have a layer for each finite end. ``spread`` is each row's
    weight in the barrier over its weight in the objective. Rows that are coupled yield by a factor
    more along each of their ``axes``: a direction, the row that reads it off, and that factor.
    """

    axes: Sequence[tuple[Array, Array, float]] = ()

    def __init__(self, shape: Shape, span: slice, weight: Array, barrier: Array) -> None:
        self.shape, self.span, self.weight, self.spread = shape, span, weight, barrier / weight
        self.table = PieceTable.of(shape.pieces or (Piece(0.0, shape.low, shape.high),))
        ends = {1.0: self.table.low, -1.0: self.table.high}
        self.ends = {side: end for side, end in ends.items() if np.isfinite(end).all()}
        self.sides = np.array(list(self.ends))[:, None, None]  # How each distance moves with v.
        self.is_equality = shape.is_constraint and not self.ends
        self.barrier = float(barrier.sum()) * len(self.ends) * len(self.table.kink)

    def start(self, z: Array, mu: float, usual: PerRow) -> None:
        """Take the shares nearest to the central path at these z. ``usual`` is a slope's size."""
        s, level = z - self.table.kink, mu * self.spread
        if len(self.ends) == 2:
            # The exact centre, written so that neither multiplier cancels.
            least = level / (self.table.high - self.table.low)
            larger = (np.abs(s) + np.hypot(s, 2 * least)) / 2
            self.multiplier = least + np.where(self.sides * s < 0, larger, least * least / larger)
        else:
            self.multiplier = np.abs(self.sides * s) + level / usual
        self.distance = level / self.multiplier
        self.v = np.zeros(s.shape) if self.shape.pieces or self.ends else self.shape.slope(z)[None]
        for (side, end), distance in zip(self.ends.items(), self.distance[:1], strict=False):
            self.v = end + side * distance

    def total(self, values: Array) -> float:
        """Sum values of any number of layers, under the rows' weights."""
        return float(np.add.reduce(values @ self.weight, axis=None))

    def products(self, ahead: bool = False) -> float:
        """Sum each distance times its multiplier, or the same of their steps."""
        if ahead:
            return self.total(self.distance_step * self.multiplier_step)
        return self.total(self.distance * self.multiplier)

    def slack(self, z: Array) -> float:
        self.z, self.s = z, z - self.table.kink
        if not self.shape.is_polyhedral:
            return self.total(self.shape.dual(z, add_rows(self.v)).slack)
        below, above = self.distance
        return self.total(np.abs(self.s) * np.where(self.s > 0, above, below))

    def stiffen(self, curvature: Array) -> Array:
        """Let this curvature stand in for the infinite one of an equality."""
        self.row_compliance = curvature / self.weight
        self.compliance = self.row_compliance[None]
        return curvature

    def linearise(self) -> Array:
        """Return how much each row's slope yields to its z."""
        self.ratios = self.multiplier / self.distance
        if not self.shape.pieces:
            psi, resistance = self.shape.linearise(self.z, self.v[0], self.distance[:, 0])
            self.offsets = self.s - psi
        else:
            resistance = self.table.softness
            self.offsets = self.s - resistance * self.v if self.shape.pieces[0].softness else self.s
        self.compliance = 1 / (np.add.reduce(self.ratios) + resistance)
        self.row_compliance = add_rows(self.compliance)
        return self.row_compliance

    def target(self, mu: float, trust: float) -> Array:
        """Return the products to aim at, less a share of what the last step's square adds."""
        return mu * self.spread - trust * self.distance_step * self.multiplier_step

    def aim(self, products: Array | float) -> Array:
        """Aim at these products of distance and multiplier. Return each row's mean drive."""
        self.pulls = products / self.distance
        self.drive = self.offsets + np.add.reduce(self.sides * self.pulls)
        if len(self.drive) == 1:
            self.mean_drive = self.drive[0]
        else:
            self.mean_drive = add_rows(self.compliance * self.drive) / self.row_compliance
        return self.mean_drive

    def follow(self, misfit: Array, measured: Array) -> float:
        """Work out the step, and return the largest share by which it cuts a positive number.

        Only rows with an axis that yields less need the step in z as it was ``measured``.
        """
        self.v_step = self.compliance * (misfit + (self.drive - self.mean_drive))
        self.distance_step = self.sides * self.v_step
        return self._cut()

    def _cut(self) -> float:
        self.multiplier_step = self.pulls - self.multiplier - self.ratios * self.distance_step
        if not self.ends:
            return 0.0
        return -min(
            (self.distance_step / self.distance).min(),
            (self.multiplier_step / self.multiplier).min(),
        )

    def recentring(self, length: float, mu: float) -> Array:
        """Return the change that brings each product after such a step within tenfold of μ."""
        level, distance = mu * self.spread, self.distance + length * self.distance_step
        products = distance * (self.multiplier + length * self.multiplier_step)
        return np.maximum(np.clip(products, level / 10, 10 * level) - products, -10 * level)

    def move(self, length: float) -> None:
        self.v = self.v + length * self.v_step
        self.distance = self.distance + length * self.distance_step
        self.multiplier = self.multiplier + length * self.multiplier_step

    def on_kink(self) -> Array:
        """Return which rows of one piece end on their kink, going by a predictor step."""
        after = np.abs(self.multiplier + self.multiplier_step).max(axis=0, initial=0.0)
        vanishing = after <= VANISHING * self.multiplier.max(axis=0, initial=0.0)
        return vanishing[0] & bool(self.shape.pieces or self.shape.is_blockwise)
