"""A problem's terms, checked and merged: what every program, solver and proof starts from."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.problems.convexity import merged
from pusolve.problems.norms import Constraint, GroupNorm
from pusolve.problems.regularisers import Bounds, Norm
from pusolve.problems.risks import MeanLoss, MeanScore
from pusolve.problems.several import count_outputs
from pusolve.problems.terms import Term
from pusolve.rows import Rows
from pusolve.rows.inputs import LARGEST, Names
from pusolve.rows.load import check_columns, check_entries, share_first_pass

HOLD_AT_ZERO = "To hold something at zero, use the constraint bounds(0, 0)."


@dataclass(frozen=True, eq=False)
class Statement:
    """Minimise max(risks) + lam·penalty + added, subject to the constraints.

    In each term, every loss and norm has a positive multiplier.

    Attributes
    ----------
    risks : tuple of Term
        One, or for the non-negative PU risk its floor and then the unbiased risk.
    loss_at_zero : float
        The sum of |multiplier|·ℓ(0) over the margin losses of the risk as it was typed.
    added : Fraction
        A constant that has no bearing on the tolerance.
    dual_scale : float
        ``Solution.dual`` is this multiple of the losses' slopes.
    is_computed : bool
        Whether its matrices may be products, and so are dependent only up to their rounding.
    """

    risks: tuple[Term, ...]
    penalty: Term
    constraints: tuple[Constraint, ...]
    n_features: int
    names: Names
    loss_at_zero: float
    added: Fraction = Fraction(0)
    dual_scale: float = 1.0
    is_computed: bool = False

    @classmethod
    def of(
        cls,
        risks: tuple[Term, ...],
        penalty: Term,
        constraints: tuple[Constraint, ...],
        **rest: Any,
    ) -> "Statement":
        """Check that all terms agree on the columns, and apply the convexity rule."""
        atoms = [atom for term in (*risks, penalty) for _, atom in term.multiples]
        columns = _common_columns([*atoms, *constraints])
        margins = [(m, atom.loss) for m, atom in risks[-1].select(MeanLoss) if atom.is_margin]
        at_zero = sum(abs(float(m) * float(loss(np.zeros(1))[0])) for m, loss in margins)
        risks = tuple(merged(risk, "risk") for risk in risks)
        for multiplier, norm in (each for risk in risks for each in risk.multiples):
            if isinstance(norm, Norm | GroupNorm) and _room(multiplier, norm) < 1:
                raise InputError(f"The weights of {norm!r} in the risk overflow. {HOLD_AT_ZERO}")
        statement = cls(risks, merged(penalty, "penalty"), constraints, *columns, at_zero, **rest)
        averaged = [atom.rows for atom in statement.atoms(MeanScore)]
        share_first_pass(statement.samples, averaged)
        return statement

    def atoms(self, kind: Any) -> Iterator[Any]:
        """Yield the atoms of one kind: those of the risks, then those of the penalty."""
        return (atom for term in (*self.risks, self.penalty) for _, atom in term.select(kind))

    @cached_property
    def n_outputs(self) -> int | None:
        """The number of targets or classes, or None for one plain output."""
        return count_outputs(list(self.atoms(MeanLoss | MeanScore)))

    @property
    def samples(self) -> list[Rows]:
        """The rows of every mean."""
        return [atom.rows for atom in self.atoms(MeanLoss | MeanScore)]

    def check_seals(self) -> None:
        """Raise the error for data that was edited after its terms were made."""
        for seal in {id(rows.seal): rows.seal for rows in self.samples}.values():
            if seal:
                seal.check()

    @cached_property
    def largest_lam(self) -> float:
        """The largest λ at which no weight of the penalty overflows."""
        return min((_room(*each) for each in self.penalty.multiples), default=math.inf)

    @property
    def is_convex(self) -> bool:
        return all(atom.loss.convex for atom in self.atoms(MeanLoss))

    @property
    def in_memory(self) -> bool:
        return all(rows.in_memory for rows in self.samples)

    @property
    def multiplied(self) -> list[Norm | GroupNorm | Constraint]:
        """What ``Solution.multipliers`` has an array for: matrix penalties, then constraints."""
        norms = self.atoms(Norm | GroupNorm)
        return [*(norm for norm in norms if norm.matrix is not None), *self.constraints]

    @property
    def bounds(self) -> list[Bounds]:
        return [each for each in self.constraints if isinstance(each, Bounds)]


def _room(multiplier: Fraction, atom: Any) -> float:
    """Return the largest factor that a term can take. The weights of rows get squared."""
    is_norm = isinstance(atom, Norm | GroupNorm)
    is_plain = isinstance(atom, Norm) and atom.matrix is None and atom.q in (1, 2)
    weight = float(np.max(atom.weights, initial=0)) if is_norm else 1.0
    limit = sys.float_info.max if is_plain else LARGEST
    return limit / abs(float(multiplier)) / weight if weight and multiplier else math.inf


def _width(atom: Any) -> int | None:
    if isinstance(atom, MeanLoss | MeanScore):
        return atom.rows.n_features
    if atom.matrix is not None:
        return atom.matrix.shape[1]
    vectors = (
        getattr(atom, name, None) for name in ("labels", "weights", "lower", "upper", "center")
    )
    return next((len(each) for each in vectors if isinstance(each, np.ndarray)), None)


def _common_columns(atoms: list[Any]) -> tuple[int, Names]:
    """Return the number of coefficients, and their names if a frame gave any."""
    sized = [(atom, width) for atom in atoms if (width := _width(atom)) is not None]
    if not sized:
        raise InputError(
            "No term says how many coefficients there are. Put a mean_loss or a mean_score in the "
            "risk."
        )
    data = [each for each in sized if isinstance(each[0], MeanLoss | MeanScore)]
    first, d = next((each for each in (*data, *sized) if each[0].names), sized[0])
    for atom, width in sized:
        is_sample = isinstance(atom, MeanLoss | MeanScore)
        if width != d and isinstance(atom, GroupNorm) and atom.matrix is None:
            raise InputError(
                f"group_lasso() was given {width:,} labels or weights, but {first!r} has {d:,} "
                "columns. groups needs one label for each column."
            )
        if width != d or (is_sample and atom.names and atom.names != first.names):
            check_columns(repr(atom), width, atom.names, repr(first), d, first.names)
        if atom.names and not is_sample:
            against = data[0][0] if atom is first and data else first
            check_entries(repr(atom), atom.names, repr(against), against.names)
    return d, next((atom.names for atom, _ in data if atom.names), None)
