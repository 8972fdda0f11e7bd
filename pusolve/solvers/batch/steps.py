"""Minimise many quadratic models at once. They share a Hessian H, and differ in slope and penalty.

``step(penalty, θ, gradient)`` returns the minimisers, and which of them it found.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.linalg import blas, eigh, lapack

from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array, clamp
from pusolve.penalties import Groups
from pusolve.rows import Indices

_CACHED_ORDER = 350  # Up to this order a table stays in cache, and single exchanges are quick.
_DEPENDENT = 1e-7  # The share of its curvature that a coordinate keeps beside the free ones.
_MOST_EXCHANGES = 300
_TWIN, _TANGLED = 1e-4, 0.01  # Such a share of near twins leaves exchanges to go one at a time.
_BOLD = 7  # After so many exchanges a step ends at the first kink that it meets, and cannot cycle.


@dataclass
class Sharp:
    """The part of each member's penalty that is not smooth.

    Its slope is ``rising`` above zero and ``falling`` below. ``group`` weighs a group's length.
    A slope may miss by its ``tolerance``.
    """

    rising: Array
    falling: Array
    group: Array
    tolerance: Array
    lower: Array
    upper: Array
    groups: Groups | None

    def __post_init__(self) -> None:
        self.is_bounded = bool(self.lower.max() > -np.inf or self.upper.min() < np.inf)

    def _mapped(self, change: Callable[[Array], Array]) -> "Sharp":
        own = change(self.rising), change(self.falling), change(self.group), change(self.tolerance)
        return Sharp(*own, self.lower, self.upper, self.groups)

    def take(self, members: Any) -> "Sharp":
        return self._mapped(lambda each: each[members])

    def times(self, factors: Array) -> "Sharp":
        return self._mapped(factors.__mul__)

    def slopes(self, x: Array) -> tuple[Array, Array]:
        """Return the slopes just below and just above x, without the groups'."""
        low = np.where(x > 0, self.rising, self.falling)
        high = np.where(x < 0, self.falling, self.rising)
        if self.is_bounded:
            low[x <= self.lower], high[x >= self.upper] = -np.inf, np.inf
        return low, high

    def miss(self, x: Array, gradient: Array) -> Array:
        """Return the least slope of the whole objective."""
        miss = gradient + clamp(-gradient, *self.slopes(x))
        if groups := self.groups:
            along = miss + self.group * groups.directions(x)
            return np.where(groups.norms(x) > 0, along, groups.shrunk(miss, self.group))
        return miss

    def prox(self, x: Array, length: Array) -> Array:
        """Return the proximal point. The step ``length`` is the same throughout a group."""
        x = x - clamp(x, length * self.falling, length * self.rising)
        if self.groups:
            return self.groups.shrunk(x, length * self.group)
        return clamp(x, self.lower, self.upper)


class Stepper(Protocol):
    def step(self, sharp: Sharp, ridge: Array, theta: Array, gradient: Array) -> tuple[Array, Any]:
        """``gradient`` includes that of each member's ``ridge``."""


class Spectral:
    """For smooth penalties: one eigendecomposition serves every ridge ``fixed`` + λ·``unit``."""

    def __init__(self, hessian: Array, ridge: Array, unit: Array) -> None:
        root = Cholesky(hessian, ridge).inverse_root()
        self._values, vectors = eigh((root.T * unit) @ root, check_finite=False, driver="evd")
        self._basis, self._ridge, self._unit = root @ vectors, ridge, unit

    def step(self, sharp: Sharp, ridge: Array, theta: Array, gradient: Array) -> tuple[Array, Any]:
        j = self._unit.argmax()
        beyond = (ridge[:, j] - self._ridge[j]) / self._unit[j]
        scaled = gradient @ self._basis / (1 + np.outer(beyond, self._values))
        return theta - scaled @ self._basis.T, True


class Tableau:
    """An active set for ℓ₁ terms and bounds, which exchanges many coordinates at a time.

    On a face, a free coordinate's change of slope is known, and a fixed one's step. The table maps
    what is known to what is not, for one face. A member on another face near it needs only a
    small solve more. Unlike coordinate descent, this does not slow down on correlated columns.
    ``loops`` are the compiled ones, if they are worth having.
    """

    def __init__(self, hessian: Array, free: Any, rank: int, loops: Any) -> None:
        self._roots, self._rank = np.sqrt(hessian.diagonal()), rank
        inner, factor = self._independent(hessian, np.flatnonzero(free))
        self._free = np.zeros_like(free)
        self._free[inner] = True
        # With H = UᵀU on the face, the table is AᵀA but for signs, where A = U⁻ᵀ·(I or H beside).
        half = hessian[inner] * ~self._free
        half[np.arange(len(inner)), inner] = 1
        half /= self._roots[inner, None]
        half = blas.dtrsm(1.0, factor, half.T, side=1, overwrite_b=1) if len(inner) else half.T
        self._table = half @ half.T
        outer = np.flatnonzero(~self._free)
        self._table[outer] = hessian[outer] * ~self._free - self._table[outer]
        twins = np.count_nonzero(self._table.diagonal()[outer] < _TWIN * self._roots[outer] ** 2)
        is_quicker = len(free) <= _CACHED_ORDER or twins > _TANGLED * len(free)
        self._loops: Any = loops if is_quicker else None

    def _independent(self, matrix: Array, index: Indices) -> tuple[Indices, Array]:
        """Drop the coordinates that depend on others. Freeing one would spoil the table.

        Also return the Cholesky factor on the rest, scaled by the roots, in its upper triangle.
        """
        scaled = matrix[index].take(index, axis=1) / np.outer(*[self._roots[index]] * 2)
        if not scaled.diagonal().max(initial=0) > _DEPENDENT:
            return index[:0], scaled[:0, :0]
        factor, order, rank = lapack.dpstrf(scaled.T, tol=_DEPENDENT, overwrite_a=1)[:3]
        return index[order[:rank] - 1], factor[:rank, :rank]

    def _exchange(self, index: Indices) -> None:
        table = self._table
        rows, columns = table.take(index, axis=0), table.take(index, axis=1)
        inverse = np.linalg.inv(columns[index])
        rows = inverse @ rows
        table -= columns @ rows
        rows[:, index] = inverse
        table[:, index], table[index] = -columns @ inverse, rows
        self._free[index] ^= True

    def _solve(self, free: Any, known: Array) -> Array:
        """Return the step of the free coordinates, and the change of slope of the others."""
        if np.count_nonzero((middle := free[len(free) // 2]) != self._free) > 8 + len(middle) // 25:
            if len(leaving := np.flatnonzero(self._free & ~middle)):
                self._exchange(leaving)
            self._exchange(self._independent(self._table, np.flatnonzero(middle & ~self._free))[0])
        other = free != self._free
        counts = other.sum(axis=1)
        if not (most := int(counts.max())):
            return known @ self._table
        given = known * ~other
        members, j = other.nonzero()
        places = np.arange(len(j)) - np.repeat(np.cumsum(counts) - counts, counts)
        # Each member's small system is padded with the identity, to the size of the largest.
        index, rhs = np.zeros((len(free), most), np.intp), np.zeros((len(free), most, 1))
        index[members, places] = j
        rhs[members, places, 0] = (known - given @ self._table)[other]
        used = np.arange(most) < counts[:, None]
        systems = self._table.take(index[:, None] * len(self._free) + index[:, :, None])
        systems = np.where(used[:, None] & used[:, :, None], systems, np.eye(most))
        given[other] = np.linalg.solve(systems, rhs)[members, places, 0]
        return np.where(other, given, given @ self._table)

    def _most_pressing(self, push: Array, free: Any) -> Array:
        """Keep only so many of the pushes that the face stays well within the Hessian's rank."""
        room = np.maximum((self._rank - free.sum(axis=1)) // 4, 2)
        if (np.count_nonzero(push, axis=1) <= room).all():
            return push
        sizes = np.abs(push) / self._roots
        least = np.sort(sizes, axis=1)[np.arange(len(push)), -np.minimum(room, push.shape[1])]
        return push * (sizes >= least[:, None])

    def _one_by_one(self, sharp: Sharp, theta: Array, gradient: Array) -> tuple[Array, Any]:
        """Walk through the members from the end that is nearer the table's face."""
        misses = np.count_nonzero((theta[[0, -1]] != 0) != self._free, axis=1)
        order = slice(None, None, 1 if misses[0] <= misses[1] else -1)
        members = np.stack([theta, gradient, sharp.rising, sharp.falling, sharp.tolerance], axis=1)[
            order
        ].copy()
        terms, found = np.array([sharp.lower, sharp.upper, self._roots]), theta[order].copy()
        count = self._loops.exchange(
            self._table, self._free, found[0].copy(), members, terms, found
        )
        return found[order], np.arange(len(theta))[order] < count

    def step(self, sharp: Sharp, ridge: Array, theta: Array, gradient: Array) -> tuple[Array, Any]:
        if self._loops:
            return self._one_by_one(sharp, theta, gradient)
        found, solved, members = theta.copy(), np.zeros(len(theta), bool), np.arange(len(theta))
        low, high = sharp.slopes(theta)
        x, free, rises, slope = theta, low == high, theta > 0, gradient
        leaving = np.zeros_like(free)
        for count in range(_MOST_EXCHANGES):
            push = -slope - clamp(-slope, low, high)
            push[free | (np.abs(push) <= sharp.tolerance)] = 0
            if count > _BOLD:
                push[leaving.any(axis=1)] = 0
            if self._rank < len(self._free):
                push = self._most_pressing(push, free)
            entering = push != 0
            if count and not (going := (entering | leaving).any(axis=1)).all():
                found[members[~going]], solved[members[~going]] = x[~going], True
                if not going.any():
                    break
                state = members, theta, gradient, x, free, rises, push, entering, leaving
                members, theta, gradient, x, free, rises, push, entering, leaving = (
                    each[going] for each in state
                )
                sharp = sharp.take(going)
            free = (free & ~leaving) | entering
            rises = np.where(entering, np.where(x == 0, push, x) > 0, rises)
            pull = np.where(rises, sharp.rising, sharp.falling)
            unknown = self._solve(free, np.where(free, -gradient - pull, x - theta))
            reached, slope = np.where(free, theta + unknown, x), gradient + unknown
            crossed = (sharp.rising > sharp.falling) & free & (rises != (reached > 0))
            end = np.where(crossed, 0.0, reached)
            end = clamp(end, sharp.lower, sharp.upper) if sharp.is_bounded else end
            leaving = end != reached
            if count >= _BOLD:
                shares = np.where(leaving, (end - x) / (reached - x), 1.0)
                first = shares.min(axis=1, keepdims=True)
                leaving &= shares <= first
                end = np.where(leaving | (first == 1), end, x + first * (reached - x))
            x, (low, high) = end, sharp.slopes(end)
        return found, solved
