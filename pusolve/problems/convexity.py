"""The convexity rule, which lets the PU, NU and PNU risks be typed as the papers print them.

Where ℓ(m) − ℓ(−m) = −a·m, each ℓ(f) is ℓ(−f) − a·f. So on the same rows

    α·mean ℓ(f) + β·mean ℓ(−f) = (α + β)·mean ℓ(−f) − α·a·mean f,

which is convex exactly when α + β ≥ 0. A symmetric loss merges through ℓ(−m) = 1 − ℓ(m) instead.
"""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.problems.norms import GroupNorm
from pusolve.problems.regularisers import Norm
from pusolve.problems.risks import MeanLoss, MeanScore, relabelled
from pusolve.problems.terms import Term
from pusolve.rows import MemoryRows, Rows, is_dask

_LEAST, _LARGEST = Fraction(1, 10**100), 10**100
_ROUNDING = Fraction(4, 2**52)  # A sum of multipliers this small beside its terms is zero.


@dataclass
class _Group:
    """The multiples of one atom, and those of the same loss on the opposite labels."""

    atom: Any
    same: list[Fraction] = field(default_factory=list)
    opposite: list[Fraction] = field(default_factory=list)
    mirror: Any = None


def _net(multipliers: list[Fraction]) -> Fraction:
    if len(multipliers) == 1:
        return multipliers[0]
    total = sum(multipliers, Fraction(0))
    return total if abs(total) > _ROUNDING * sum(map(abs, multipliers)) else Fraction(0)


def _same_values(a: Any, b: Any, sign: int = 1) -> bool:
    if is_dask(a) or is_dask(b):
        if not (is_dask(a) and is_dask(b)):
            return False
        from dask.base import tokenize

        pairs = [(a, b)] if sign == 1 else [(-a, b), (a, -b)]
        return any(tokenize(left) == tokenize(right) for left, right in pairs)
    comparable = np.shape(a) == np.shape(b) or not np.ndim(a) or not np.ndim(b)
    return comparable and bool(np.all(a == sign * b))


def _side(known: Any, atom: Any) -> int:
    """Return 1 if two atoms are the same, −1 if they differ in their labels' sign alone, or 0."""
    if isinstance(known, Norm) and isinstance(atom, Norm):
        a, b = known.matrix, atom.matrix
        alike = a is b or (a is not None and b is not None and MemoryRows(a).matches(MemoryRows(b)))
        return alike and known.q == atom.q and _same_values(known.weights, atom.weights)
    if not (isinstance(known, MeanLoss) and isinstance(atom, MeanLoss)) or known.loss != atom.loss:
        return 0
    if type(known) is not MeanLoss or type(atom) is not MeanLoss:  # Their labels lie elsewhere.
        return 0
    mirrors = known.is_margin and (known.loss.linear_composite or known.loss.symmetric)
    for sign in (1, -1) if mirrors else (1,):
        if _same_values(known.rows.y, atom.rows.y, sign):
            return sign * known.rows.matches(atom.rows)
    return 0


def _margin_sum(factor: Fraction, rows: Rows, names: Any) -> Term:
    """Return factor·mean y·(f + offset)."""
    if isinstance(rows.y, float):
        return factor * Fraction(rows.y) * Term.of(MeanScore(rows, names))
    return factor * Term.of(MeanScore(rows, names, labelled=True))


def _combined(group: _Group) -> Term:
    """Return a group as one multiple of an atom, and what that leaves over."""
    atom, mirror, same, opposite = group.atom, group.mirror, group.same, group.opposite
    if isinstance(atom, MeanLoss) and atom.loss.symmetric:
        net = _net(same + [-each for each in opposite])
        if net >= 0 or not (mirror or isinstance(atom.rows.y, float)):
            return net * Term.of(atom) + sum(opposite)
        mirror = mirror or replace(atom, rows=relabelled(atom.rows, -atom.rows.y))
        return -net * Term.of(mirror) + sum(same)
    if mirror is None:
        return _net(same) * Term.of(atom)
    kept, gone, alpha = mirror, atom, sum(same)
    if isinstance(atom.rows.y, float) and atom.rows.y < 0:  # It is ℓ(−f) that stays.
        kept, gone, alpha = atom, mirror, sum(opposite)
    linear = _margin_sum(-alpha * Fraction(atom.loss.composite_slope), gone.rows, gone.names)
    return _net(same + opposite) * Term.of(kept) + linear


def _reason(atom: Any) -> str:
    if isinstance(atom, Norm | GroupNorm):
        return "A penalty cannot be subtracted."
    if not atom.is_margin:
        return "Only mean_score, or a margin loss with a linear composite, can be subtracted."
    if atom.loss.linear_composite or atom.loss.symmetric:
        return (
            "α·mean ℓ(f) + β·mean ℓ(−f) is convex only if α + β ≥ 0, with both terms on the same "
            "rows, weights and offsets."
        )
    return (
        f"The composite ℓ(m) − ℓ(−m) of the {atom.loss.name} loss is odd, so it is convex only if "
        "it is linear, and it is not. It is for double_hinge, logistic, squared and modified_huber."
    )


def merged(term: Term, role: str) -> Term:
    """Return an equal term in which no loss or norm repeats, and each has a positive multiplier.

    Raises
    ------
    InputError
        If there is none, which makes the ``role`` not convex.
    """
    groups: list[_Group] = []
    for multiplier, atom in term.multiples:
        sides = ((group, _side(group.atom, atom)) for group in groups)
        group, side = next((each for each in sides if each[1]), (None, 1))
        if group is None:
            groups.append(group := _Group(atom))
        if side > 0:
            group.same.append(multiplier)
        else:
            group.opposite.append(multiplier)
            group.mirror = atom
    total = sum(map(_combined, groups), Term(constant=term.constant))
    for multiplier, atom in total.multiples:
        if multiplier and not _LEAST <= abs(multiplier) <= _LARGEST:
            raise InputError(
                f"In the {role}, the multiplier of {atom!r} is beyond 1e+100 or its inverse, "
                "where squares leave the range of float64. Rescale the whole objective."
            )
        if multiplier < 0 and not isinstance(atom, MeanScore):
            raise InputError(
                f"The {role} is not convex: {atom!r} has the negative multiplier "
                f"{float(multiplier):g}. {_reason(atom)}"
            )
    return Term(tuple(each for each in total.multiples if each[0]), total.constant)
