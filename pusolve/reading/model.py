"""A program as sums over affine rows, between cvxpy's expressions and a ``Problem``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.reading.affine import Affine, Values, ratio
from pusolve.reading.functions import Function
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

    def terms(self, values: Values) -> Array:
        largest = np.max([line.rows.at(values) for line in self.lines], axis=0)
        return self.weight * (self.function.value(largest) if self.function else largest)


@dataclass(eq=False)
class Condition(Use):
    """The constraint that the rows are at most zero, or are zero.

    A curved one adds a ``summand`` first: an equal number of its terms in turn to each row.
    """

    is_equality: bool = False
    summand: Summand | None = None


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
    fork : cvxpy expression or None
        The larger of two sums, if the objective holds one.
    undo_values, undo_duals : list
        What each rewriting of the model leaves to do after a solve. The last is done first.
    """

    places: Places
    sizes: dict[int, int]
    summands: list[Summand] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    origins: list[tuple[Sequence[Any], Indices, Condition, Affine]] = field(default_factory=list)
    fork: Any = None
    undo_values: list[Callable[[dict[int, Array]], None]] = field(default_factory=list)
    undo_duals: list[Callable[[Values], None]] = field(default_factory=list)
    n_added: int = 0

    @property
    def costs(self) -> list[Summand]:
        """The summands of the objective, and those of the curved conditions."""
        return self.summands + [each.summand for each in self.conditions if each.summand]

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
