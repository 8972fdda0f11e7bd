"""A program as sums over affine rows, between cvxpy's expressions and a ``Problem``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pusolve.losses import Array
from pusolve.reading.affine import ROUNDING, Affine, Values, ratio
from pusolve.reading.functions import Function, Length, Power
from pusolve.rows import Indices

Places = dict[int, tuple[int, Indices]]


class UnreadableError(Exception):
    """Its arguments are a cvxpy expression or constraint, and why no ``Problem`` holds it."""


@dataclass(eq=False)
class Use:
    """Affine rows that the program uses, and after a solve the Lagrangian's slope in each."""

    rows: Affine
    dual: Array = field(init=False)

    def __post_init__(self) -> None:
        self.dual = np.zeros(len(self.rows))


@dataclass(eq=False)
class Summand:
    """Σ weightᵢ·function(the largest of the lines in row i). Without a function, Σ weight·largest.

    A function of several numbers takes that many rows in turn for each weight.

    Attributes
    ----------
    source : cvxpy expression
        What to show in an error.
    branch : int or None
        Where the objective holds the larger of two sums, which of them this belongs to.
    """

    weight: Array
    lines: list[Use]
    function: Function | None
    source: Any
    branch: int | None = None

    @property
    def is_linear(self) -> bool:
        return self.function is None and len(self.lines) == 1

    def largest(self, values: Values) -> Array:
        return reduce(np.maximum, (line.rows.at(values) for line in self.lines))

    def terms(self, values: Values) -> Array:
        largest = self.largest(values)
        return self.weight * (self.function.value(largest) if self.function else largest)

    def noise(self, values: Values) -> Array:
        """Return about what each term changes by when the sums in its rows are rounded."""
        largest = self.largest(values)
        blur = ROUNDING * np.max([line.rows.reach(values) for line in self.lines], axis=0)
        value = self.function.value if self.function else np.positive
        return np.abs(self.weight * (value(largest + np.copysign(blur, largest)) - value(largest)))


@dataclass(eq=False)
class Condition(Use):
    """The constraint that the rows are at most zero, or are zero.

    A curved one adds a ``summand`` first: an equal number of its terms in turn to each row.
    It ``is_inner`` if it stands for a part of the objective, and ``is_tight`` if it is a ball that
    may have no room.
    """

    is_equality: bool = False
    summand: Summand | None = None
    is_inner: bool = False
    is_tight: bool = False

    @property
    def is_limit(self) -> bool:
        """Whether it is curved, and no cone: a smooth function other than the squares of a ball."""
        function = self.summand and self.summand.function
        if isinstance(function, Power) and function.degree == 2:
            return self.is_tight or bool(self.rows.pruned().blocks)
        return function is not None and not isinstance(function, Length)


class Scores(NamedTuple):
    """The argument of a log_sum_exp, in runs of ``width``, and the two summands that it became."""

    rows: Affine
    width: int
    base: Summand
    loss: Summand


@dataclass
class Model:
    """Minimise the sum of the summands, subject to the conditions.

    Attributes
    ----------
    places : dict
        For the id of each of the program's variables, the key of the model's variable that holds
        its entries, and their positions there.
    sizes : dict
        The number of entries of each of the model's variables, by its key.
    origins : list
        For each condition of the user's: their constraints, which of the entries of these the rows
        are, the condition, and the rows as they were read.
    root : (float, float) or None
        If the objective's norm was squared, the a and b for which it was a·√(this one) + b.
    fork : cvxpy expression or None
        The larger of two sums, if the objective holds one.
    typed : callable
        The objective as typed, which reads only the program's own variables.
    is_nonneg : bool
        Whether the signs of its atoms show that the objective is never negative.
    is_literal : bool
        Whether each kink keeps its own slopes. Otherwise one may be written as another and a linear
        term, which is quicker to solve, but leaves a flat side flat only up to rounding.
    ease : float
        The share by which the linear terms are weakened. A ray along which they cancel the other
        terms' slopes then rises, whichever way the multipliers were rounded.
    undo_values, undo_duals : list
        What each rewriting of the model leaves to do after a solve. The last is done first.
    doubts : list
        Once the duals are set, what each rewriting that is not exact may have moved the value by.
    """

    places: Places
    sizes: dict[int, int]
    summands: list[Summand] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    origins: list[tuple[Sequence[Any], Indices, Use, Affine]] = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)
    root: tuple[float, float] | None = None
    fork: Any = None
    typed: Callable[[Values], float] = lambda values: np.inf
    is_nonneg: bool = False
    is_literal: bool = False
    ease: float = 0.0
    undo_values: list[Callable[[dict[int, Array]], None]] = field(default_factory=list)
    undo_duals: list[Callable[[Values], None]] = field(default_factory=list)
    doubts: list[Callable[[Values], float]] = field(default_factory=list)
    n_added: int = 0

    @property
    def costs(self) -> list[Summand]:
        """The summands of the objective, and those of the curved conditions."""
        return self.summands + [each.summand for each in self.conditions if each.summand]

    @property
    def moved(self) -> list[Summand]:
        """The summands that are no constants."""
        return [each for each in self.summands if any(line.rows.blocks for line in each.lines)]

    @property
    def unit(self) -> float:
        """Their total weight. Unlike J₀, it does not grow with the answer's distance from zero."""
        return sum(float(np.abs(each.weight).sum()) for each in self.moved) or 1.0

    def without_limits(self) -> "Model":
        """Return a copy to rewrite, without the smooth limits. It hands its duals back to this."""
        twins: list[tuple[Use, Use]] = []

        def twin(use: Any, **changes: Any) -> Any:
            twins.append((use, replace(use, **changes)))
            return twins[-1][1]

        def fresh(summand: Summand) -> Summand:
            return replace(summand, lines=[*map(twin, summand.lines)])

        def undo(values: Values) -> None:
            for own, other in twins:
                own.dual = other.dual

        kept = (each for each in self.conditions if not each.is_limit)
        return replace(
            self,
            sizes=dict(self.sizes),
            summands=[*map(fresh, self.summands)],
            conditions=[twin(c, summand=c.summand and fresh(c.summand)) for c in kept],
            undo_values=[*self.undo_values],
            undo_duals=[*self.undo_duals, undo],
        )

    def by_constraint(self, read: Callable[[Use, Affine], Array]) -> dict[int, Array]:
        """Return something of each entry of the user's constraints, by their ids."""
        found: dict[int, Array] = {}
        for constraints, ids, condition, rows in self.origins:
            entries = np.zeros((len(constraints), constraints[0].size))
            entries.flat[ids] = read(condition, rows)
            for each, own in zip(constraints, entries, strict=True):
                found[each.id] = found.get(each.id, 0.0) + own
        return found

    def variable(self, size: int) -> Affine:
        """Return a new unknown. Its key is negative, as cvxpy's own ids are not."""
        self.n_added += 1
        self.sizes[-self.n_added] = size
        return Affine.variable(-self.n_added, size)

    def above(self, lines: Sequence[Use], is_shared: bool = False) -> Use:
        """Return a new unknown that lies above some lines: one for all rows, if they are alike."""
        n = len(lines[0].rows)
        picks = np.zeros(n, np.intp) if is_shared else np.arange(n)
        top = self.variable(picks[-1] + 1)
        floors = [Condition(line.rows.take(np.arange(len(top))) + -top) for line in lines]
        self.conditions += floors
        use = Use(top.take(picks))

        def undo(values: Values) -> None:
            part = ratio(use.dual, np.full(n, use.dual.sum())) if is_shared else 1.0
            for line, floor in zip(lines, floors, strict=True):
                line.dual = part * floor.dual

        self.undo_duals.append(undo)
        return use
