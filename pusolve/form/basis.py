"""A form in the coordinates φ of θ = origin + basis·φ, for when its own have failed.

Normal equations square a condition, so that methods give out on, say, a polynomial of degree
twelve. And they stop at a share of the data's size, which a close fit lies far below. The scores
and the duals are the same in any coordinates.
"""

from dataclasses import replace

import numpy as np

from pusolve.form.coordinates import Coordinates
from pusolve.form.form import Form
from pusolve.form.parts import Mean, Part, Source
from pusolve.linalg.orthogonal import Pivoted, rank_noise
from pusolve.losses import Array
from pusolve.rows import Block, MemoryRows

_MOST_ENTRIES = 2**23


def orthonormal_basis(form: Form) -> tuple[Array, float] | None:
    """Return a basis in which the free columns are orthonormal, and about their condition now.

    It leaves out those that are only rounding, and keeps the intercept and all other coordinates.
    """
    free, d = form.penalty.free.copy(), form.n_features
    stored = [part for part in form.parts if part.source.columns is None]
    for part in set(form.parts) - set(stored):
        free[part.source.columns] = False
    n, columns = sum(part.rows.n_rows for part in stored), np.flatnonzero(free)
    if not (form.in_memory and 1 < len(columns) <= n <= _MOST_ENTRIES / d) or form.is_structured:
        return None
    blocks = [part.rows.whole() for part in stored]
    if any(block.is_implicit for block in blocks) or not form.meter.affords(6 * n * d * d):
        return None
    rows = Block.stack([replace(b, weight=b.weight / (b.total(1.0) or 1.0)) for b in blocks])
    A = rows.design()[:, columns] * np.sqrt(np.reshape(rows.weight, (-1, 1)))
    pivots = Pivoted.of(A, rank_noise(*A.shape))
    kept, lengths = columns[pivots.kept], np.linalg.norm(A, axis=0)[pivots.kept]
    basis, first = np.diag(1.0 * ~free), int(d in kept)  # An intercept is the first pivot.
    basis[np.ix_(kept, kept[kept < d])], basis[d, d] = pivots.inverse[:, first:], first
    return basis, float(np.abs(pivots.inverse.T * lengths).max(initial=0))


def in_basis(form: Form, origin: Array, basis: Array) -> Form:
    """Return the form in φ. The origin must be zero where a coordinate is not free."""

    def turned(source: Source) -> Source:
        if source.columns is not None:
            return source
        given = source.given
        assert isinstance(given, MemoryRows)
        A = given.view(source.reading, source.meter).whole().design()
        given = replace(given, X=A @ basis[:, :-1], offset=given.offset + A @ origin)
        return replace(source, given=given, reading=replace(source.reading, centre=None))

    is_kept, is_new = basis.any(axis=0), basis.diagonal() != 1
    ridge = np.where(is_kept, form.penalty.ridge, form.usual_curvature / form.spread**2)
    means = ((m, each, Mean.of(turned(each.source), each.labelled)) for m, each in form.means)
    tilt = form.tilt + 0 * origin
    return replace(
        form,
        parts=tuple(Part.of(p.slot, turned(p.source), p.shape, p.multiplier) for p in form.parts),
        penalty=replace(form.penalty, ridge=ridge),
        spread=np.where(is_new, 1.0, form.spread),
        coordinates=Coordinates(form.n_features),
        means=tuple((m, replace(new, is_own=old.is_own)) for m, old, new in means),
        tilt=tilt @ basis if tilt.any() else 0.0,
        lift=form.lift + float(tilt @ origin),
    )
