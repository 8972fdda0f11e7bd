"""A form in the coordinates φ of θ = origin + basis·φ, for when its own have failed.

Normal equations square a condition, so that methods give out on, say, a polynomial of degree
twelve. And they stop at a share of the data's size, which a close fit lies far below. The scores
and the duals are the same in any coordinates, once the penalty is written as rows too.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from pusolve.certificate import Certificate, Iterate
from pusolve.certificate.dependence import triangle
from pusolve.form import Form, Mean, Part, Source
from pusolve.form.coordinates import Coordinates
from pusolve.linalg.orthogonal import Pivoted, rank_noise
from pusolve.losses import Array
from pusolve.penalties import Penalty
from pusolve.rows import Block, MemoryRows, Meter, Reading, add_all
from pusolve.solvers.native.design import coordinate_rows, penalty_rows, stored

CLOSE_FIT = 1e-4  # Below this share of J₀, the units that methods started with are too coarse.
_ILL = 1e4  # The condition from which that can be why a method has failed.
_MOST_ENTRIES, _MOST_WORK = 2**23, 4e9  # The second is rows times the square of the columns.
_HELD = 1e-6  # What an ℓ₁ term, a group or a bound counts for in a basis, beside the data.
_DUST = 1e-13  # Of the terms that add up to a coefficient.


def _orthonormal_basis(form: Form) -> tuple[Array, float]:
    """Return a basis in which the columns are orthonormal, and about their condition now.

    It leaves out those that are only rounding, and keeps the intercept.
    """
    d, prior = form.n_features, form.penalty.ridge / form.usual_curvature
    for _, index, *_ in coordinate_rows(form):
        prior[index] += _HELD**2
    blocks = (part.rows.whole() for part in stored(form).parts)
    alike = (replace(b, weight=b.weight / (b.total(1.0) or 1.0)) for b in blocks)
    rows, count = add_all(triangle(np.arange(d + 1), block) for block in alike)
    R = np.vstack([rows.R, np.diag(np.sqrt(prior) * form.spread)])[:, : d + form.penalty.free[d]]
    pivots, basis = Pivoted.of(R, rank_noise(count, d)), np.zeros((d + 1, d + 1))
    kept, first = pivots.kept, int(d in pivots.kept)  # An intercept is the first pivot.
    basis[np.ix_(kept, kept[kept < d])], basis[d, d] = pivots.inverse[:, first:], first
    return basis, float(np.abs(pivots.inverse.T * np.linalg.norm(R, axis=0)[kept]).max(initial=0))


@dataclass(frozen=True)
class Rebased:
    """``units`` is the form as it was, but for its usual sizes."""

    units: Form
    origin: Array
    basis: Array
    condition: float

    @classmethod
    def of(cls, form: Form, seen: list[Certificate]) -> "Rebased | None":
        """Return None if that is too dear, or the answers so far give no reason for it."""
        parts, d = stored(form).parts, form.n_features
        given = [part.source.given for part in parts] + [m.source.given for _, m in form.means]
        n, is_tall = sum(rows.n_rows for rows in given), 1 < d <= sum(p.rows.n_rows for p in parts)
        is_small = is_tall and n <= min(_MOST_ENTRIES / d, _MOST_WORK / d**2)
        is_plain = all(type(rows) is MemoryRows for rows in given)  # Not Dask, and one output.
        if not (is_small and is_plain and form.meter.affords(6 * n * d * d)) or form.is_structured:
            return None
        (basis, condition), usual = _orthonormal_basis(form), form.baseline or form.at_zero
        near = min(seen, key=lambda each: each.upper, default=None)
        if near and 0 < (size := near.yardstick.size) < CLOSE_FIT * usual:
            form = replace(form.at_size(size), least_size=size)
            form = form if form.data else replace(form, scale=form.scale * size / usual)
            return cls(form, near.theta, basis, condition)
        return cls(form, 0 * form.spread, basis, condition) if condition > _ILL else None

    def _turned(self, source: Source) -> Source:
        given = source.given
        assert isinstance(given, MemoryRows)
        A = given.view(source.reading, source.meter).whole().design()
        given = replace(given, X=A @ self.basis[:, :-1], offset=given.offset + A @ self.origin)
        reading = replace(source.reading, centre=None)
        return replace(source, given=given, reading=reading, columns=None)

    def form(self) -> Form:
        """Return the form in φ."""
        form, d, tilt = self.units, self.units.n_features, self.units.tilt + 0 * self.origin
        terms = [(p.slot, p.source, p.shape, p.multiplier) for p in form.parts]
        least = min(0, *(part.slot for part in form.parts))
        for k, (shape, index, weight, kink) in enumerate(penalty_rows(form, with_ridge=True)):
            own = index < d  # An absent intercept's ridge is no row.
            rows = MemoryRows.of(Block.identity(index[own], d, weight[own], -kink[own]))
            source = Source(rows, Reading(one=0.0), Meter(), is_data=False)
            terms += [(least - 1 - k, source, shape, Fraction(1))] * bool(rows.n_rows)
        means = ((m, old, Mean.of(self._turned(old.source), old.labelled)) for m, old in form.means)
        return replace(
            form,
            parts=tuple(Part.of(slot, self._turned(rows), g, m) for slot, rows, g, m in terms),
            penalty=Penalty.quadratic(~self.basis.any(0) * form.usual_curvature / form.spread**2),
            spread=np.ones(d + 1),
            coordinates=Coordinates(d),
            means=tuple((m, replace(new, is_own=old.is_own)) for m, old, new in means),
            tilt=tilt @ self.basis if tilt.any() else 0.0,
            lift=form.lift + float(tilt @ self.origin),
        )

    def undone(self, found: Iterate) -> Iterate:
        """Return an answer in θ, with exact zeros and bounds."""
        theta = self.origin + self.basis @ found.theta
        dust = _DUST * (np.abs(self.origin) + np.abs(self.basis) @ np.abs(found.theta))
        for _, index, _, kink in coordinate_rows(self.units):
            theta[index] = np.where(np.abs(theta[index] - kink) <= dust[index], kink, theta[index])
        return Iterate(theta + 0.0, found.hints)
