"""A smooth form near a point, from one pass: what a Newton step and its certificate both need."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pusolve.form.form import Form
from pusolve.form.hessian import GramSum, sampled_gram
from pusolve.form.parts import Label, Part
from pusolve.losses import Array, PerRow
from pusolve.rows import Block, add_all


class PartSums(NamedTuple):
    """One part's share of an expansion. The last five are left out where no proof can use them."""

    risk: float  # Σ ω·g
    moment: Array  # Σ ω·u·a, with u the slope in f
    curvature: float  # Σ ω·g″
    n_curved: int  # The rows with g″ > 0, for a piecewise shape.
    gram: GramSum | None
    glimpse: list[Array] | None = None
    cross: Array | None = None  # Σ ω·g″·a
    slope_squares: float = 0.0  # Σ (ω·u)²
    offset_squares: float = 0.0
    duals: list[tuple[Array, PerRow]] | None = None  # u and g″ by block, for rows in memory.


@dataclass(frozen=True)
class Expansion:
    """The objective near θ.

    ``value`` is the whole objective. ``gradient`` and ``hessian`` are those of the parts that are
    smooth. The gradient also has the linear term and the ridge, and the Hessian has no ridge.
    """

    theta: Array
    parts: tuple[Part, ...]
    sums: list[PartSums]
    risk: float
    value: float
    gradient: Array
    curvature: float  # Σ ω·g″ over the observations.
    hessian: Array | None

    def balanced_gradient(self) -> Array:
        """Return the gradient once the dual has moved to cancel its intercept, as in a proof."""
        cross = sum(sums.cross for sums in self.sums if sums.cross is not None)
        if isinstance(cross, np.ndarray) and cross[-1] > 0:
            return self.gradient - self.gradient[-1] / cross[-1] * cross
        return self.gradient


def expand(
    form: Form,
    theta: Array,
    *,
    hessian_rate: float = 0.0,
    proof: bool = False,
    crosses: Mapping[int, Array] | None = None,
    arguments: Mapping[int, Array] | None = None,
) -> Expansion:
    """Expand a form whose losses have no kinks.

    An observation enters the Hessian with probability min(1, hessian_rate·ω·g″): 0 asks for no
    Hessian and inf for the exact one. ``proof`` adds the sums that let the pass on which a solver
    stops serve the certificate too. If they are known, ``crosses`` holds each part's Σ ω·g″·a
    by slot, and ``arguments`` its z, computed from the columns on which θ is not zero.
    """
    proof = proof and all(part.shape.room_is_curvature for part in form.parts)
    visit = partial(_visit, theta, hessian_rate, proof, form.in_memory, not crosses, arguments)
    sums: list[PartSums] = form.each(visit, gram=hessian_rate == np.inf)
    if proof and crosses:
        sums = [s._replace(cross=crosses[p.slot]) for p, s in zip(form.parts, sums, strict=True)]
    risk = sum(each.risk for each in sums)
    gradient = sum((each.moment for each in sums), form.linear + form.penalty.ridge * theta)
    hessian = None
    if hessian_rate:
        nothing = GramSum(np.zeros((len(theta), len(theta))))
        hessian = add_all([each.gram for each in sums if each.gram] or [nothing]).matrix()
    curvature = sum(each.curvature for each in sums)
    value = form.total(risk, theta)
    return Expansion(theta, form.parts, sums, risk, value, gradient, curvature, hessian)


def _visit(
    theta: Array,
    rate: float,
    proof: bool,
    keep: bool,
    cross: bool,
    arguments: Mapping[int, Array] | None,
    part: Label,
    block: Block,
) -> PartSums:
    shape, span = part.shape, slice(block.start, block.start + len(block))
    z = arguments[part.slot][span] if arguments else block.z(theta)
    if not part.is_data and shape.curvature is None:
        return PartSums(block.total(shape.value(z)), np.zeros(len(theta)), 0.0, 0, None)
    value, slope, curvature = shape.expand(z)
    u, gram = block.signed(slope), None
    if shape.concave_part is not None:
        curvature = np.abs(curvature)  # So that the Newton step goes downhill.
    if rate and shape.is_blockwise:
        gram = GramSum(block.hessian(shape.hessian(slope, curvature).times(block.weight)))
    elif rate:
        gram = sampled_gram(block, block.weight * curvature, rate if part.is_data else np.inf)
    counted = shape.pieces and isinstance(curvature, np.ndarray)
    sums = PartSums(
        block.total(value),
        block.moment(u),
        block.total(curvature) * part.is_data,
        int(np.count_nonzero(curvature != 0)) if counted else len(block),
        gram,
    )
    if not proof:
        return sums
    return sums._replace(
        glimpse=part.glimpse(block, value),
        cross=block.moment(curvature * block.one) if cross else None,
        slope_squares=block.squares(u),
        offset_squares=offset_squares(block),
        duals=[(u, curvature)] if keep else [],
    )


def offset_squares(block: Block) -> Any:
    offset = block.offset
    return np.vecdot(offset, offset) if isinstance(offset, np.ndarray) else offset**2 * len(block)
