"""A program as sums over affine rows, between cvxpy's expressions and a ``Problem``."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pusolve.losses import Array
from pusolve.programs.reading.affine import Affine
from pusolve.programs.reading.functions import Function
from pusolve.rows import Indices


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
class Condition(Use):
    """The constraint that the rows are at most zero, or are zero."""

    is_equality: bool = False


@dataclass(eq=False)
class Summand:
    """Σ weightᵢ·function(the largest of the lines in row i). Without a function, Σ weight·largest.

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


@dataclass
class Model:
    """Minimise the sum of the summands, subject to the conditions.

    Attributes
    ----------
    sizes : dict
        The number of entries of each variable, by its id.
    origins : list
        For each condition of the user's: their constraint, which of its entries the rows are, the
        condition, and the rows as they were read.
    fork : cvxpy expression or None
        The larger of two sums, if the objective holds one.
    """

    sizes: dict[int, int]
    summands: list[Summand] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    origins: list[tuple[Any, Indices, Condition, Affine]] = field(default_factory=list)
    fork: Any = None

    @property
    def uses(self) -> list[Use]:
        return [*(line for each in self.summands for line in each.lines), *self.conditions]

    def stack_single_rows(self) -> None:
        """Make one summand of those that a loop over the rows wrote one by one."""
        kinds: dict[Any, list[Summand]] = {}
        for each in self.summands:
            variables = tuple(frozenset(line.rows.blocks) for line in each.lines)
            kind = repr(each.function), variables, each.branch, each.weight[0] > 0
            is_single = len(each.weight) == 1 and not each.is_linear
            kinds.setdefault(kind if is_single else each, []).append(each)
        self.summands = []
        for first, *others in kinds.values():
            rows = zip(
                *([line.rows for line in each.lines] for each in (first, *others)), strict=True
            )
            first.lines = [Use(Affine.stack(parts)) for parts in rows]
            first.weight = np.concatenate([each.weight for each in (first, *others)])
            self.summands.append(first)
