"""What Newton's method asks of the losses, for many θ at once: from rows, or from a Gram matrix."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from pusolve.certificate.yardstick import linear_size
from pusolve.form import Family, Form, Label, Moments, Source, expand
from pusolve.linalg.cholesky import Cholesky
from pusolve.linalg.rounding import gamma
from pusolve.losses import Array
from pusolve.rows import Block, Indices, MemoryRows, add_all
from pusolve.solvers.native.subset import CACHED, Subset

_MANY, _LARGE = 4, 10**5  # With so many members and entries, it pays to convert rows to single.
_TALL, _STIFF = 10, 1e4  # Rows for each column that repay an estimate of the condition; its limit.


class Wide:
    """The matrix AᵀA, for an A with fewer rows than columns."""

    __array_ufunc__ = None  # So that an array on the left leaves ``@`` to this class.

    def __init__(self, root: Array) -> None:
        self.root = root

    def diagonal(self) -> Array:
        return np.einsum("ij,ij->j", self.root, self.root)

    def __rmatmul__(self, rows: Array) -> Array:
        return rows @ self.root.T @ self.root

    def solver(self, ridge: Array) -> Callable[[Array], Array]:
        """Return what divides rows by this matrix plus a ridge, to the few digits of a step."""
        scale = ridge**-0.5
        scaled = (self.root * scale).astype(np.float32)
        root = Cholesky((scaled @ scaled.T).astype(np.float64), 1.0).inverse_root()
        basis = root.T.astype(np.float32) @ scaled

        def solve(rows: Array) -> Array:
            rows = rows * scale
            sizes = np.abs(rows).max(axis=1, keepdims=True) + 1e-300
            return (
                rows - sizes * ((basis @ (rows / sizes).T.astype(np.float32)).T @ basis)
            ) * scale

        return solve


class Local(NamedTuple):
    """The losses near one θ: their Hessian, and their size if rounding level is too dear to aim at.

    ``blur`` times the spread of a column is about a proof's bound on the error of its rⱼ.
    """

    hessian: Any
    size: float
    blur: float
    growth: Array  # What each unit of a coefficient adds to ``blur``.
    rank: int  # The rows that bend, which the Hessian's rank is at most.


def _blur(source: Source, length: float) -> float:
    return source.moment_error * length * source.given.n_rows**0.5


def linear_blur(form: Form) -> float:
    """Return the linear terms' part of a ``blur``."""
    return sum(_blur(mean.source, abs(float(m)) * mean.size) for m, mean in form.means)


def _slopes(thetas: Array, is_rough: bool, part: Label, block: Block) -> Array:
    block = block.single if is_rough else block
    z = block.z(thetas)
    return block.combine(part.shape.slope(z.ravel()).reshape(z.shape) * block.signed(block.weight))  # type: ignore[arg-type]


def _local(
    theta: Array, known: bool, wide: bool, is_rough: bool, part: Label, block: Block
) -> tuple[Any, ...]:
    values, slopes, curvature = part.shape.expand(block.z(theta))
    if known:
        return 0.0, block.total(values), block.squares(slopes), len(block)
    bend = part.shape.hessian(slopes, curvature).times(block.weight)
    rows = block.single if is_rough else block
    hessian = [bend.root(block.design()).T] if wide else rows.hessian(bend)
    return hessian, block.total(values), block.squares(slopes), np.sum(curvature + 0 * slopes > 0)


@dataclass
class RowModel:
    """``subset`` keeps a constant Hessian once that is known, for the next set of columns."""

    family: Family
    subset: Subset = field(default_factory=Subset)
    _last: Subset = field(default_factory=Subset)
    _is_stiff = False  # Whether a Hessian has needed more digits than single precision has.

    def slopes(self, thetas: Array, is_rough: bool = False) -> Array:
        """Return each member's r, to about six digits if it ``is_rough``."""
        form = self._form
        is_rough = is_rough and len(thetas) >= _MANY and self._fits_single
        visit = partial(_slopes, thetas, is_rough)
        return sum(form.each(visit, gram=form.n_features > form.n_rows), form.linear)

    def all_slopes(self, small: "RowModel | GramModel", kept: Indices, theta: Array) -> Array:
        """Return the r of one θ, which is zero but on the coordinates of a smaller model."""
        form, scores = self.family.form, methodcaller("z", theta[kept])
        arguments = {part.slot: part.rows.per_row(scores) for part in small.family.form.parts}
        return expand(form, theta, arguments=arguments).gradient - form.penalty.ridge * theta

    @cached_property
    def _form(self) -> Form:
        """The form, in one block if it is small. That is converted once, and threads wait less."""
        form = self.family.form
        if not (self._fits_single and form.n_entries <= CACHED):
            return form
        parts: Any = form.parts
        return form.having(replace(p, rows=replace(p.rows, undivided=True)) for p in parts)

    @cached_property
    def _fits_single(self) -> bool:
        form = self.family.form
        sizes = np.append(form.spread, [form.scale, form.mass * form.usual_slope])
        is_dense = all(isinstance(p.rows, MemoryRows) and not p.rows.is_sparse for p in form.parts)
        repays = is_dense and form.n_entries >= _LARGE and not self.family.is_square
        return repays and np.abs(np.log10(sizes)).max() < 8

    def local(self, theta: Array) -> Local:
        form, known = self._form, self.subset.gram
        wide = bool(self.family.groups) and self.family.is_wide
        is_rough = self._fits_single and form.n_rows >= _TALL * len(theta) and not self._is_stiff
        found = form.each(partial(_local, theta, known is not None, wide, is_rough), gram=True)
        pairs = zip(form.parts, found, strict=True)
        blur = sum(_blur(part.source, each[2] ** 0.5) for part, each in pairs)
        hessian, risk, _, rank = add_all(found)
        if is_rough and not Cholesky(hessian, 1e-30).condition() < _STIFF:
            self._is_stiff = True
            return self.local(theta)
        if wide and known is None:
            hessian = Wide(np.hstack(hessian).T)
        elif self.family.is_square:
            hessian = self.subset.gram = hessian if known is None else known
        size = min(abs(risk + linear_size(form, theta)), form.baseline or np.inf)
        return Local(hessian, 0.0 if self.family.is_square else size, blur, 0 * theta, rank)

    def restricted(self, kept: Indices) -> "RowModel":
        family, columns = self.family, kept[:-1]
        small = self._last.restricted(family.form, columns)
        self._last = Subset.of(small, columns, self._last.extended(small, columns))
        return RowModel(family.restricted(kept, small), self._last)


@dataclass(frozen=True)
class GramModel:
    family: Family
    moments: Moments
    n_rows: int

    def slopes(self, thetas: Array, is_rough: bool = False) -> Array:
        return thetas @ self.moments.gram + (self.moments.cross + self.family.form.linear)

    def all_slopes(self, small: "RowModel | GramModel", kept: Indices, theta: Array) -> Array:
        return self.slopes(theta)[0]

    def local(self, theta: Array) -> Local:
        moments = self.moments
        share = moments.error + 1.2 * moments.bias + gamma(2 * len(self.family.form.spread) + 8)
        steepest = float(np.max(moments.roots / self.family.form.spread))
        share *= steepest
        blur = share * moments.squares.max() ** 0.5
        return Local(moments.gram, 0.0, blur, share * moments.roots, self.n_rows)

    def restricted(self, kept: Indices) -> "GramModel":
        family, moments = self.family, self.moments
        gram, cross = moments.gram.take(kept, axis=0).take(kept, axis=1), moments.cross[:, kept]
        form = family.form.having(()).restricted(kept[:-1])
        moments = replace(moments, gram=gram, cross=cross)
        return GramModel(family.restricted(kept, form), moments, self.n_rows)
