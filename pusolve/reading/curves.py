"""Make each summand a function of one affine number per row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.reading.affine import Affine, Values, close
from pusolve.reading.functions import Function, Lines
from pusolve.reading.model import Model, Summand, UnreadableError


@dataclass(eq=False)
class Curve:
    """Σ weight·function(z). Without a function it is linear.

    Attributes
    ----------
    rise : callable or None
        Set for ``Lines``, once it is a term. After a solve, how far each row's slope is along the
        way from the least slope to the largest. At a kink only the solver's dual can tell that.
        For a 2-norm, the slopes themselves.
    idle : array of bool
        The rows in which z is a constant, of which the solver knows nothing.
    """

    weight: Array
    z: Affine
    function: Function | None
    branch: int | None
    rise: Callable[[], Array] | None = None
    idle: Any = False

    def slope(self, values: Values) -> Array:
        if self.function is None:
            return np.ones(len(self.z))
        if self.rise is not None and self.function.width:
            return self.rise()
        slope = self.function.slope(self.z.at(values))
        if self.rise is None or not isinstance(self.function, Lines):
            return slope
        ends = self.function.slopes[[0, -1]]
        return np.where(self.idle, slope, np.interp(self.rise(), [0, 1], ends))


@dataclass
class Curves:
    """The curves that add up to a model's objective.

    Attributes
    ----------
    shares : dict
        After a solve, the factor on each branch in the objective that the solution minimises.
    """

    model: Model
    curves: list[Curve] = field(default_factory=list)
    shares: dict[int | None, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for summand in self.model.summands:
            if summand.weight.any():
                self._add_summand(summand)

    def _add_summand(self, summand: Summand) -> None:
        if len(summand.lines) == 1:
            self._add_plain(summand)
        elif not (self._add_aligned(summand) or self._add_pair(summand)):
            if summand.weight.min() < 0:
                raise UnreadableError(summand.source, "it is subtracted, which is not convex")
            # The lines that are the same in every row need one unknown between them, not n.
            level = [line for line in summand.lines if line.rows.is_level()]
            if 1 < len(level) < len(summand.lines):
                lines = [line for line in summand.lines if line not in level]
                lines.insert(0, self.model.above(level, is_shared=True))
            else:
                lines = [self.model.above(summand.lines)]
            self._add_summand(replace(summand, lines=lines))

    def _after(self, summand: Summand, setter: Callable[[Values, float], None]) -> None:
        """Have the duals of a summand's lines set, from the values and its branch's share."""
        self.model.undo_duals.append(lambda values: setter(values, self.shares[summand.branch]))

    def _add(self, summand: Summand, z: Affine, function: Function | None = None) -> Curve:
        curve = Curve(summand.weight, z.pruned(), function, summand.branch)
        self.curves.append(curve)
        return curve

    def _add_plain(self, summand: Summand) -> None:
        (line,) = summand.lines
        curve = self._add(summand, line.rows, summand.function)

        def setter(values: Values, share: float) -> None:
            weight = np.repeat(summand.weight, len(line.rows) // len(summand.weight))
            line.dual = share * weight * curve.slope(values)

        self._after(summand, setter)

    def _add_aligned(self, summand: Summand) -> bool:
        """Add lines that are multiples of one another but for their offsets, if they are."""
        rows = [line.rows.pruned() for line in summand.lines]
        base = max(rows, key=_is_as_given)
        multiples = [each.multiple_of(base) for each in rows]
        if None in multiples:
            return False
        # Of parallel lines, only the highest in each row counts.
        slopes, kinds = np.unique(np.array(multiples), return_inverse=True)
        offsets = np.full((len(slopes), len(base)), -np.inf)
        owners = np.zeros(offsets.shape, np.intp)
        for number, (kind, each) in enumerate(zip(kinds, rows, strict=True)):
            np.putmask(owners[kind], each.offset > offsets[kind], number)
            np.maximum(offsets[kind], each.offset, out=offsets[kind])
        if (found := _common_shape(base, slopes, offsets)) is None:
            return False
        z, heights, floor = found
        kept = _on_top(slopes, heights)
        lines, function = Lines(slopes[kept], heights[kept]), summand.function
        if function is None:
            self._add(summand, Affine.constant(floor))
            curve = self._add(summand, *((z, lines) if kept[1:] else (z.times(slopes[0]), None)))
        elif floor.any() or not lines.is_norm:
            return False
        elif function.is_even and lines.slopes[0] == -lines.slopes[1]:
            curve = self._add(summand, z.times(lines.slopes[1]), function)
        elif 0 in lines.slopes and function.one_sided():
            curve = self._add(summand, z.times(lines.slopes.sum()), function.one_sided())
        else:
            return False

        def setter(values: Values, share: float) -> None:
            weight = share * summand.weight
            if function is None:
                slope = curve.slope(values)  # With one line, any slope will do.
            else:
                slope = lines.slope(at := z.at(values))
                weight = weight * function.slope(lines.value(at))
            duals = np.zeros((len(rows), len(z)))
            # The slope is a mixture of those of the two lines that meet there.
            for k, corner in zip(kept, np.eye(len(kept)), strict=True):
                duals[owners[k], np.arange(len(z))] = weight * np.interp(
                    slope, lines.slopes, corner
                )
            for line, dual in zip(summand.lines, duals, strict=True):
                line.dual = dual

        self._after(summand, setter)
        return True

    def _add_pair(self, summand: Summand) -> bool:
        """Add max(a, b) as a + max(b − a, 0)."""
        if len(summand.lines) > 2 or summand.function is not None:
            return False
        a, b = summand.lines
        if self.model.is_literal and a.rows.pruned().blocks:
            return False
        self._add(summand, a.rows)
        curve = self._add(summand, b.rows + -a.rows, Lines(np.array([0.0, 1.0]), np.zeros(2)))

        def setter(values: Values, share: float) -> None:
            b.dual = share * summand.weight * curve.slope(values)
            a.dual = share * summand.weight - b.dual

        self._after(summand, setter)
        return True


def _is_as_given(rows: Affine) -> tuple[bool, bool]:
    """Rank lines: first those that vary, and of these the ones with no factor but a sign."""
    return bool(rows.blocks), all(np.all(np.abs(b.scale) == 1) for b in rows.blocks.values())


def _common_shape(
    base: Affine, slopes: Array, offsets: Array
) -> tuple[Affine, Array, Array] | None:
    """Return z, heights and a floor that make line k slopesₖ·z + heightsₖ + floor in each row.

    z is ``base`` with another offset, at whose zero the first and the last line meet.
    """
    if len(slopes) == 1:
        return base.with_offset(np.zeros(len(base))), np.zeros(1), offsets[0]
    shift, size = (offsets[-1] - offsets[0]) / np.ptp(slopes), np.abs(offsets).max(axis=0)
    z = base if close(shift, base.offset).all() else base.with_offset(shift)
    heights = offsets - np.outer(slopes, z.offset)
    floor = np.where(close(heights[0], 0.0, size), 0.0, heights[0])
    if len(slopes) == 2:
        return z, np.zeros(2), floor
    heights -= floor
    heights[[0, -1]] = 0
    best = np.argmin(size)  # The row with the least rounding.
    if not close(heights, heights[:, [best]], size + size[best]).all():
        return None
    return z, heights[:, best], floor


def _on_top(slopes: Array, heights: Array) -> list[int]:
    """Return the lines that are somewhere the largest."""

    def crossing(left: int, right: int) -> float:
        return (heights[left] - heights[right]) / (slopes[right] - slopes[left])

    kept: list[int] = []
    for k in range(len(slopes)):
        while len(kept) > 1 and crossing(kept[-1], k) <= crossing(kept[-2], kept[-1]):
            kept.pop()
        kept.append(k)
    return kept
