"""``Term``: a sum of multiples of atoms, with the arithmetic that lets a formula be typed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any, Protocol, TypeVar, cast

from pusolve.errors import InputError
from pusolve.moved import Stored
from pusolve.options import as_number
from pusolve.rows import Rows

A = TypeVar("A")


@dataclass(frozen=True)
class Notation:
    """How a formula is written: as text or as LaTeX, and with which name for each sample."""

    latex: bool = False
    name: Callable[[Rows], str] = lambda rows: "X"

    def pick(self, text: str, latex: str) -> str:
        return latex if self.latex else text


class Atom(Protocol):
    """One mean or one norm. Its ``repr`` is the call that made it, and names it in errors."""

    def formula(self, notation: Notation) -> str: ...


@dataclass(frozen=True, eq=False, repr=False)
class Term(Stored):
    """A part of an objective. Terms add, subtract and scale by numbers, and numbers add to them.

    Attributes
    ----------
    multiples : tuple of (Fraction, atom)
        The multipliers are exact, so that arithmetic on terms rounds nothing.
    constant : Fraction
    """

    multiples: tuple[tuple[Fraction, Any], ...] = ()
    constant: Fraction = Fraction(0)

    __array_ufunc__ = None  # So that NumPy's numbers leave the arithmetic to this class.

    @classmethod
    def of(cls, atom: Atom) -> "Term":
        return cls(((Fraction(1), atom),))

    def select(self, kind: type[A]) -> Iterator[tuple[Fraction, A]]:
        """Yield the multiples of one kind of atom, in order."""
        return ((factor, atom) for factor, atom in self.multiples if isinstance(atom, kind))

    def __add__(self, other: "Term | float | Fraction") -> "Term":
        if isinstance(other, Term):
            return Term(self.multiples + other.multiples, self.constant + other.constant)
        return Term(self.multiples, self.constant + _exact(other, "added to"))

    def __mul__(self, number: float | Fraction) -> "Term":
        factor = _exact(number, "multiplied by")
        if factor == 1:  # Exact arithmetic is a fair part of what a small solve costs.
            return self
        multiples = tuple((factor * multiplier, atom) for multiplier, atom in self.multiples)
        return Term(multiples, self.constant and factor * self.constant)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, number: float) -> "Term":
        if not (divisor := _exact(number, "divided by")):
            raise InputError(f"The term {self!r} is divided by zero.")
        return self * (1 / divisor)

    def __neg__(self) -> "Term":
        return self * -1

    def __pos__(self) -> "Term":
        return self

    def __sub__(self, other: "Term | float") -> "Term":
        return self + -other if isinstance(other, Term) else -(-self + other)

    def __rsub__(self, other: float) -> "Term":
        return -self + other

    def _joined(self, write: Callable[[Any], str], times: str, minus: str) -> str:
        written = [(factor, write(atom)) for factor, atom in self.multiples]
        text = ""
        for factor, body in written + [(self.constant, "")] * bool(self.constant or not written):
            number = "" if abs(factor) == 1 and body else f"{abs(float(factor)):.6g}"
            sign = f" {minus} " if factor < 0 else " + "
            text += sign if text else sign.strip(" +")
            text += times.join(filter(None, (number, body)))
        return text

    def formula(self, notation: Notation) -> str:
        signs = notation.pick("·", r"\,"), notation.pick("−", "-")
        return self._joined(lambda atom: atom.formula(notation), *signs)

    def __repr__(self) -> str:
        return self._joined(repr, " * ", "-")


def _exact(number: Any, verb: str) -> Fraction:
    if isinstance(number, Fraction):
        return number
    if getattr(number, "shape", None) == ():
        number = number.item()
    if (
        isinstance(number, bool)
        or not isinstance(number, Real)
        or not -math.inf < cast(float, number) < math.inf
    ):
        others = "another term or " if verb == "added to" else ""
        raise InputError(
            f"A term can be {verb} {others}a finite number only, got {number!r:.80}. Weights for "
            "rows go in sample_weight=, those for coefficients in a penalty's weights, and "
            "bounds(...) in constraints=."
        )
    return Fraction(as_number(number, f"The number that a term is {verb}"))
