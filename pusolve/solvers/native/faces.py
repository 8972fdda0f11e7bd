"""Where each row of a sharp term lies at an answer: on a kink or a wall, or beside it.

Of a row's distance from there and its dual's distance from an end, one is all but zero. Each class
reads from that which rows are held, and then sets their slopes v, curvatures D and wanted moves t.
"""

import numpy as np
from scipy import sparse

from pusolve.form import Form, Part
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, Piecewise
from pusolve.penalties import Ball, Cone, Groups, Length
from pusolve.rows import Indices
from pusolve.solvers.native.design import is_flat

NOISE = 64 * EPS  # A change of face must rest on more than this share of the terms.


def _rate(form: Form, part: Part, slopes: Array, size: float) -> float:
    """Return the slope that counts for as much as one unit of z."""
    length = form.scale * (1.0 if part.is_data else part.reach(form.spread))
    usual = max(slopes.max(initial=0, where=slopes < np.inf), size / part.mass / length)
    return usual * (usual * part.mass / size)


class Kinks:
    """The rows of a part that is piecewise linear: for each, the interval that its slope is in.

    Between two kinks that interval is a point. On a kink it is not, and the row is held there.
    """

    def __init__(self, form: Form, part: Part, z: Array, v: Array, size: float) -> None:
        pieces, shape = part.shape.pieces, part.shape
        self.kinks = np.array([-np.inf, *(piece.kink for piece in pieces), np.inf])
        lows, highs = ([piece[end] for piece in pieces] for end in (1, 2))
        self.slopes = np.array([sum(highs[:k]) + sum(lows[k:]) for k in range(len(pieces) + 1)])
        shares = shape.split(v) if isinstance(shape, Piecewise) else v[None]
        low, high = np.array(lows)[:, None], np.array(highs)[:, None]
        rate = _rate(form, part, np.minimum(shares - low, high - shares), size)
        pushed = shares + rate * (z - self.kinks[1:-1, None])
        # Even places are between kinks, and odd ones on a kink.
        self.place = np.sum(pushed > low, axis=0) + np.sum(pushed >= high, axis=0)

    def ends(self) -> tuple[Array, Array, Array]:
        """Return the least and the largest slope of each row, and the kink that it is held to."""
        below, above = self.place // 2, (self.place + 1) // 2
        return self.slopes[below], self.slopes[above], self.kinks[above]

    def expand(self, z: Array, v: Array, D: Array, t: Array) -> None:
        low, high, kink = self.ends()
        D[:], t[:] = np.where(low < high, np.inf, 0.0), np.where(low < high, kink - z, 0.0)
        v[:] = np.where(low < high, v, low)

    def first_out(self, old: Array, new: Array) -> float:
        """Return the share of a change in the slopes at which the first leaves its interval."""
        low, high, _ = self.ends()
        shares = (np.where(new > old, high, low) - old) / (new - old)
        return float(shares.min(where=(low < high) & (shares > 0), initial=1.0))

    def crossings(self, old: Array, new: Array) -> Array:
        """Return the shares of a change in z at which rows between two kinks reach one."""
        shares = (self.kinks[self.place // 2 + (new > old)] - old) / (new - old)
        return shares[(self.place % 2 == 0) & (shares > 0) & (shares < 1)]

    def mend(self, z: Array, v: Array, blur: Array) -> bool:
        """Move the rows whose z or v has left its place. Return whether there were any."""
        (low, high, _), between = self.ends(), self.place // 2
        slack = NOISE * np.abs(v).max(initial=0)
        off = (z - blur > self.kinks[between + 1]) * 1 - (z + blur < self.kinks[between])
        move = np.where(self.place % 2, (v - slack > high) * 1 - (v + slack < low), off)
        self.place = self.place + move
        return bool(move.any())


class Rounds:
    """The rows of 2-norms, of a ball or of cones: cells whose lengths add up to at most a head.

    A cell is held at its ``tip``, lies on its smooth ``side``, or is in a constraint with room. In
    an ℓ₁ ball each row is a cell. The dual is kept the share ``inside`` from its edge, for a proof.
    """

    def __init__(self, form: Form, part: Part, z: Array, v: Array, size: float, tol: float) -> None:
        shape = self.shape = part.shape
        assert isinstance(shape, Length | Ball | Cone)
        self.owners, self.radius = shape.groups, shape.radius if isinstance(shape, Ball) else 0.0
        self.cells = Groups(np.arange(len(z))) if is_flat(shape) else shape.groups
        self.heads = shape.groups.leads if isinstance(shape, Cone) else np.zeros(len(z), bool)
        lengths, duals = (self.cells.norms(each * ~self.heads) for each in (z, v))
        mu = -self.owners.sums(v * self.heads) + duals.max() * isinstance(shape, Ball)
        mu = mu + isinstance(shape, Length)
        rate = _rate(form, part, mu, size)
        is_tight = (mu > rate * self._room(z, lengths)) | isinstance(shape, Length)
        self.tip = is_tight & (np.maximum(mu - duals, 0) >= rate * lengths)
        self.side = is_tight & ~self.tip
        cost = part.rows.whole().total(mu * lengths / self.cells.counts)
        self.inside = tol / 100 * min(size / (cost or size), 1.0)
        self.weight = part.rows.weight + np.zeros(len(z))

    def _room(self, z: Array, lengths: Array) -> Array:
        return self.radius + self.owners.sums(z * self.heads - lengths / self.cells.counts)

    def expand(self, z: Array, v: Array, D: Array, t: Array) -> None:
        tails = self.side & ~self.heads
        lengths = self.cells.norms(z * tails)
        self.normal = np.where(tails, z / lengths, 0.0)
        if self.shape.is_constraint:
            count = self.owners.sums(self.side / self.cells.counts)
            mu = np.where(self.side, self.owners.sums(self.normal * v) / count, 0.0)
        else:
            mu = self.side * (1 - self.inside)
        v[:] = np.where(self.tip, v, mu * (self.normal - self.heads * (1 + self.inside)))
        self.bend = np.where(tails & (self.cells.counts > 1), np.abs(mu) / lengths, 0.0)
        D[:], t[:] = np.where(self.tip, np.inf, self.bend), np.where(self.tip, -z, 0.0)
        self.room = self._room(z, lengths)

    def mixtures(self, first: int, n: int) -> list[tuple[sparse.csr_array, Array, Indices]]:
        """Return sums of the n rows, of which these start at ``first``, with D and a row of each.

        A length is straight along its own direction, and a tight constraint holds its sum.
        """
        found, is_held = [], self.side & self.shape.is_constraint
        for groups, factors, D in (
            (self.cells, self.normal * (self.bend > 0), -self.weight * self.bend),
            (self.owners, (self.normal - self.heads) * is_held, self.weight + np.inf),
        ):
            if len(rows := np.flatnonzero(factors)):
                _, leads, places = np.unique(groups.labels[rows], True, True)
                sums = sparse.csr_array((factors[rows], (places, first + rows)), (len(leads), n))
                found.append((sums, D[rows[leads]], first + rows[leads]))
        return found
