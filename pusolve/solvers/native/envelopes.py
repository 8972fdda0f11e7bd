"""The terms of a form, each smoothed round its current multipliers."""

from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.losses import Array, Bend, Shape, clamp
from pusolve.losses.piecewise import PieceTable, add_rows, add_where
from pusolve.penalties import Ball, Blockwise, Cone, Length
from pusolve.rows import Block, Flags, Indices


class Envelope:
    """Rows of one shape. Where that has kinks, ``centre`` holds each piece's multipliers.

    Attributes
    ----------
    rate : array or float
        At a stiffness of 1, the slope that one unit of z adds inside a kink.
    index : array of int, or None
        If the rows are rows of the identity, the coordinate of each.
    block, ids
        The rows in play, and their places among all. The others keep their multipliers, and are
        the linear function ``tilt``·θ + ``lift``.
    edge, share
        Which slopes can lie on the edge of their domain, and what they are multiplied by to aim
        inside it. Either may be None.
    """

    def __init__(self, shape: Shape, block: Block, rate: Any, index: Indices | None) -> None:
        self.shape, self.whole, self.block, self.rate, self.index = shape, block, block, rate, index
        self.is_sharp, self.ids = not shape.width, np.arange(len(block))
        self.table = PieceTable.of(shape.pieces) if self.is_sharp and shape.pieces else None
        self.centre = self._all = np.zeros((len(shape.pieces) or 1, len(block)))
        self.edge: Any = 1.0 if self.is_sharp and not shape.is_constraint else None
        self.edge = 1.0 * ~shape.groups.leads if isinstance(shape, Cone) else self.edge
        self.share: Any = None
        self.tilt: Array | float = 0.0
        self.lift = 0.0

    def begin(self, slopes: Array | None) -> None:
        """Start the multipliers at these slopes, or in the middle of their range."""
        if slopes is not None:
            split = getattr(self.shape, "split", np.atleast_2d)
            self.centre = self._all = split(clamp(slopes, self.shape.low, self.shape.high))
        elif self.table and not self.shape.is_constraint:
            self.centre += (self.table.low + self.table.high) / 2

    def change(self, step: Array) -> Array:
        """Return what a step in θ adds to z."""
        return (
            self.block.signed(self.block.scores(step)) if self.index is None else step[self.index]
        )

    def locate(self, theta: Array) -> None:
        self.z = (
            self.block.z(theta) if self.index is None else theta[self.index] + self.block.offset
        )

    def expand(self, z: Array, stiffness: float) -> tuple[Array, Array, Bend]:
        """Return each piece's share of the slope, the slope, and the Hessian."""
        rate = stiffness * self.rate
        if self.table:
            position = self.centre + rate * (z - self.table.kink)
            shares = clamp(position, self.table.low, self.table.high)
            v, bend = add_rows(shares), Bend(add_where(shares == position, rate))
        elif isinstance(self.shape, Blockwise):
            v, bend = self.shape.envelope(self.centre[0] + rate * z, rate)
            shares, bend = v[None], bend.times(rate)
        else:
            v, curvature = self.shape.derivatives(z)
            shares, bend = self.centre, self.shape.hessian(v, curvature)
        return shares, v if self.share is None else self.share * v, bend

    def differentiate(self, stiffness: float, size: int) -> Array:
        """Return the gradient in θ, and keep the rest."""
        block = self.block
        self.shares, self.v, self.bend = self.expand(self.z, stiffness)
        if self.index is None:
            return block.moment(block.signed(self.v)) + self.tilt
        return np.asarray(np.bincount(self.index, block.weight * self.v, size))

    def measure(self) -> tuple[float, float]:
        """Return the value of the rows in play, and their slack."""
        block, shape, table = self.block, self.shape, self.table
        if table and not shape.is_constraint:
            offsets = self.z - table.kink
            values = np.maximum(offsets * table.low, offsets * table.high)
            return block.total(add_rows(values)), block.total(
                add_rows(values - offsets * self.shares)
            )
        slack = shape.dual(self.z, add_rows(self.shares)).slack if self.is_sharp else 0.0
        if shape.is_constraint:  # A point outside gains what a multiplier of usual size charges.
            slack = slack + np.maximum(np.abs(self.v), 1.0) * shape.violation(self.z)
        return block.total(shape.value(self.z)), block.total(slack)

    def movement(self) -> float:
        """Return the squared move that the multipliers would make, at a stiffness of 1."""
        return self.block.total(add_rows((self.shares - self.centre) ** 2) / self.rate)

    def review(self, theta: Array, margin: float) -> None:
        """Look at every row, and keep in play those within ``margin`` of a kink."""
        whole, shares, table = self.whole, self._all, self.table
        assert table
        shares[:, self.ids] = self.centre
        z = self.z if self.block is whole else whole.z(theta)
        offsets = z - table.kink
        # Positive where the row's share is at an end and its score agrees, by this much.
        safety = np.where(shares == table.high, offsets, -offsets * (shares == table.low))
        ids = (np.minimum.reduce(safety) <= margin).nonzero()[0]
        if 2 * len(ids) > len(whole):
            ids, self.block, self.tilt, self.lift = np.arange(len(whole)), whole, 0.0, 0.0
        else:
            v, values = np.add.reduce(shares), np.add.reduce(shares * offsets)
            v[ids] = values[ids] = 0
            self.block, self.tilt = whole.take(ids), whole.moment(whole.signed(v))
            self.lift = whole.total(values) - float(self.tilt @ theta)
        self.ids, self.z, self.centre = ids, z[ids], shares[:, ids]

    def slopes(self) -> Array:
        """Return the slope in f of every row."""
        v = self.v
        if self.block is not self.whole:
            v = np.add.reduce(self._all)
            v[self.ids] = self.v
        return self.whole.signed(v)

    def curved(self) -> list[tuple[Block, Array]]:
        """Return rows and weights that make up the Hessian, but for the identity's diagonal."""
        block, found = self.block, []
        bend = self.bend.times(block.weight)
        if self.index is None:
            D = bend.diagonal + np.zeros(len(block))
            active = D.nonzero()[0]
            if len(active) <= max(len(block) * block.share_worth_copying, block.cheap_order):
                block, D = block.take(active), D[active]
            found.append((block, D))
        if bend.terms:
            mixture, weights = bend.coupling()
            found.append((self.block.mixed(mixture), weights))
        return [each for each in found if len(each[1])]

    def diagonal(self, size: int) -> Array | float:
        """Return the part of the Hessian that ``curved`` leaves out."""
        if self.index is None:
            return 0.0
        curvature = self.block.weight * self.bend.diagonal + 0 * self.z
        return np.asarray(np.bincount(self.index, curvature, size))

    def settle(self, theta: Array, dust: Array, bounded: Flags) -> None:
        """Move the coordinates exactly onto the kinks and the walls that hold them."""
        shape, index, block = self.shape, self.index, self.block
        if isinstance(shape, Length):
            held = self.bend.terms[0][1] == 0
        elif isinstance(shape, Ball) and shape.norm == 1:
            held = self.bend.diagonal != 0
        else:
            held = self.bend.diagonal != 0 if self.table and index is not None else False
        if index is not None:
            offset = block.offset + 0 * self.z
            if self.is_sharp:  # Where the dual lies on its edge as well, only rounding is left.
                held = held | (shape.together((np.abs(self.z) > dust[index]).astype(float)) == 0)
            theta[index] = np.where(held, 0 - offset, theta[index])
            if isinstance(shape, Ball) and shape.violation(z := theta[index] + offset).any():
                theta[index] = _within(shape, z, bounded[index], theta[index], offset)
        elif np.any(held):  # A row that only picks a coefficient holds it too.
            rows = block.take(np.flatnonzero(held & (block.offset == 0)))
            marks = replace(rows, X=1.0 * (rows.X != 0))
            theta[:-1][marks.pull(1.0 * (marks.row_squares() == 1)) > 0] = 0


def _within(ball: Ball, z: Array, bounded: Flags, theta: Array, offset: Array) -> Array:
    """Shrink θ into a ball. Those on a bound stay there, if the others can make up for them."""
    whole, kept = (ball.size(each) ** ball.norm for each in (z, z * bounded))
    bounded, kept = (bounded, kept) if kept < 0.99 * whole else (np.zeros_like(bounded), 0.0)
    room = max(ball.radius**ball.norm * (1 - 2.0**-49) - kept, 0.0)
    return np.where(bounded, theta, z * (room / (whole - kept)) ** (1 / ball.norm) - offset)
