"""Smooth problems that differ only in the weights of a penalty on the coefficients themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pusolve.form.form import Form
from pusolve.form.parts import Part
from pusolve.losses import Array
from pusolve.penalties import Groups, Length, Penalty
from pusolve.rows import Indices


class Weights(NamedTuple):
    """The weights of ½·θ², of |θ| and of its group's length. Members are rows."""

    ridge: Array
    lasso: Array
    group: Array

    def take(self, index: Any) -> "Weights":
        return Weights(*(each[index] for each in self))


@dataclass(frozen=True, eq=False)
class Family:
    """The losses and bounds of ``form``, under the weights fixed + λ·unit. θ has a row for each λ.

    A coordinate that is in no group is alone in one of weight zero. Groups come without bounds.
    """

    form: Form
    fixed: Weights
    unit: Weights
    groups: Groups | None = None

    @classmethod
    def of(cls, form: Form, unit: Penalty, scaled: Sequence[Part]) -> "Family | None":
        """Return the family form + λ·(unit + Σ scaled), if that has the shape of one."""
        side, penalty = [*form.parts[len(form.data) :], *scaled], form.penalty
        if not (form.data and form.width and form.is_convex) or len(side) > 1:
            return None
        weights, groups = np.zeros((2, len(form.spread))), None
        for part in side:
            index, block = part.source.columns, part.rows.whole()
            bounded = np.isfinite([penalty.lower, penalty.upper]).any()
            if (
                not isinstance(part.shape, Length)
                or index is None
                or bounded
                or np.any(block.offset)
            ):
                return None
            labels = -1 - np.arange(len(form.spread))  # The others stand alone.
            labels[index], weights[len(scaled), index] = part.shape.groups.labels, block.weight
            groups = Groups.of(np.unique(labels, return_index=True)[1][Groups.of(labels).labels])
        pairs = zip((penalty, unit), weights, strict=True)
        fixed, own = (Weights(each.ridge, each.lasso, group) for each, group in pairs)
        return cls(form.having(form.data) if side else form, fixed, own, groups)

    def weights(self, lams: Array) -> Weights:
        shape, pairs = (len(lams), len(self.form.spread)), zip(self.fixed, self.unit, strict=True)
        found = (fixed + lams[:, None] * unit if unit.any() else fixed for fixed, unit in pairs)
        return Weights(*(np.broadcast_to(each, shape) for each in found))

    @cached_property
    def pattern(self) -> Penalty:
        """A penalty that is zero and infinite where every member's is. Groups count as ℓ₁ terms."""
        ridge, lasso, group = map(np.add, self.fixed, self.unit)
        return replace(self.form.penalty, ridge=ridge, lasso=lasso + group)

    @property
    def is_square(self) -> bool:
        """Whether the Hessian of the losses is a constant."""
        return all(part.shape.curvature for part in self.form.parts)

    @property
    def is_wide(self) -> bool:
        """Whether a Hessian is cheaper as its rows, which are few, than as a matrix."""
        form = self.form
        return form.in_memory and 1.5 * form.n_rows < form.n_features

    def penalties(self, weights: Weights, thetas: Array) -> Array:
        """Return each member's penalty."""
        slopes = weights.ridge * thetas / 2 + weights.lasso * np.sign(thetas)
        if self.groups:
            slopes += weights.group * self.groups.directions(thetas)
        return np.einsum("ij,ij->i", slopes, thetas)

    def restricted(self, kept: Indices, form: Form) -> "Family":
        """Return the family on these coordinates, given its form on them."""
        grouped = (self.fixed.group + self.unit.group)[kept].any()
        groups = Groups.of(self.groups.labels[kept]) if self.groups and grouped else None
        return Family(form, self.fixed.take(kept), self.unit.take(kept), groups)


@dataclass(frozen=True)
class Moments:
    """Squared losses as θᵀ·gram·θ/2 + cross·θ + squares/2, with a row of ``cross`` for each target.

    An entry is off by at most ``error`` times the root of the two diagonal entries that it joins.
    Each part's share is also off by a factor within ``bias`` of 1, which its total weight brings.
    """

    gram: Array
    cross: Array
    squares: Array
    error: float
    bias: float

    @classmethod
    def of(cls, form: Form) -> "Moments":
        passes = form.meter.passes
        total: Array | float = 0.0
        for part in form.parts:
            source = part.source
            factor = (part.shape.curvature or 0.0) * source.factor(part.multiplier)
            total = total + factor * source.given.moments(source.reading, form.meter)
        form.meter.passes = min(form.meter.passes, passes + 1)
        bias, p = max(part.source.sum_error for part in form.parts), len(form.spread)
        assert isinstance(total, np.ndarray)
        return cls(total[:p, :p], total[p:, :p], total.diagonal()[p:], 0.55 * bias + 1e-14, bias)

    @cached_property
    def roots(self) -> Array:
        return np.sqrt(self.gram.diagonal()) * (1 + self.error) + 1e-150

    def reach(self, thetas: Array) -> Array:
        """Bound the length of each member's residuals, if nothing in them cancelled."""
        return np.abs(thetas) @ self.roots + np.sqrt(self.squares) * (1 + self.error)
