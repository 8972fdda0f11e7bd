"""Make each summand a function of one affine number per row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.programs.reading.affine import Affine, Values, close
from pusolve.programs.reading.functions import Function, Lines
from pusolve.programs.reading.model import Condition, Model, Summand, UnreadableError, Use


@dataclass(eq=False)
class Curve:
    """Σ weight·function(z). Without a function it is linear.

    Attributes
    ----------
    rise : callable or None
        Set for ``Lines``, once it is a term. After a solve, how far each row's slope is along the
        way from the least slope to the largest. At a kink only the solver's dual can tell that.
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
        slope = self.function.slope(self.z.at(values))
        if self.rise is None or not isinstance(self.function, Lines):
            return slope
        ends = self.function.slopes[[0, -1]]
        return np.where(self.idle, slope, np.interp(self.rise(), [0, 1], ends))


@dataclass
class Curves:
    """The curves that add up to a model's objective."""

    model: Model
    curves: list[Curve] = field(default_factory=list)
    # Each sets the duals of one summand's lines, from the values and its branch's share.
    _setters: list[tuple[int | None, Callable[[Values, float], None]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for summand in self.model.summands:
            if not summand.weight.any():
                continue
            if len(summand.lines) == 1:
                self._add_plain(summand)
            elif not (self._add_aligned(summand) or self._add_pair(summand)):
                self._add_variable(summand)

    def set_duals(self, values: Values, shares: dict[int | None, float]) -> None:
        """Give each line of each summand the objective's slope in it."""
        for branch, setter in self._setters:
            setter(values, shares[branch])

    def _add(self, summand: Summand, z: Affine, function: Function | None = None) -> Curve:
        self.curves.append(curve := Curve(summand.weight, z.pruned(), function, summand.branch))
        return curve

    def _add_plain(self, summand: Summand) -> None:
        (line,) = summand.lines
        curve = self._add(summand, line.rows, summand.function)

        def setter(values: Values, share: float) -> None:
            line.dual = share * summand.weight * curve.slope(values)

        self._setters.append((summand.branch, setter))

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

        self._setters.append((summand.branch, setter))
        return True

    def _add_pair(self, summand: Summand) -> bool:
        """Add max(a, b) as a + max(b − a, 0)."""
        if len(summand.lines) > 2 or summand.function is not None:
            return False
        a, b = summand.lines
        self._add(summand, a.rows)
        curve = self._add(summand, b.rows + -a.rows, Lines(np.array([0.0, 1.0]), np.zeros(2)))

        def setter(values: Values, share: float) -> None:
            b.dual = share * summand.weight * curve.slope(values)
            a.dual = share * summand.weight - b.dual

        self._setters.append((summand.branch, setter))
        return True

    def _add_variable(self, summand: Summand) -> None:
        """Give each row an unknown of its own, which lies above the lines."""
        if summand.weight.min() < 0:
            raise UnreadableError(
                summand.source, "it is subtracted, so the objective is not convex"
            )
        key = min(0, *self.model.sizes) - 1  # cvxpy's own ids are positive.
        self.model.sizes[key] = len(summand.weight)
        top = Affine.variable(key, len(summand.weight))
        self._add(summand, top, summand.function)
        pairs: list[tuple[Use, Condition]] = [(a, Condition(a.rows + -top)) for a in summand.lines]
        self.model.conditions += [condition for _, condition in pairs]

        def setter(values: Values, share: float) -> None:
            for line, condition in pairs:
                line.dual = condition.dual

        self._setters.append((summand.branch, setter))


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
