"""What the search for an exact dual needs of functions of groups. No proof rests on this file."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from flint import arb
from scipy import sparse

from pusolve.certificate.exact_groups import CLASSES, CONE, Joint, Vector, length
from pusolve.certificate.exact_losses import AT_LEAST_ZERO, AT_MOST_ZERO, LINEAR, ONE, RISING, ZERO
from pusolve.certificate.exact_terms import ExactProblem, Sum

_ROOM = arb(2) ** -120  # How far inside a curved edge a dual is kept, for the last exact move.
# The shares of all classes, the true one included. Their sum is held at 1.
SHARES = CLASSES._replace(name="shares", pieces=(RISING,))

middles = np.frompyfunc(lambda x: arb(x).mid(), 1, 1)


@dataclass
class Ease:
    """A matrix that is diagonal but for a term c·qqᵀ on the rows of each group."""

    diagonal: Vector
    terms: list[tuple[Any, Vector, Any]] = field(default_factory=list)

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        found = (self.diagonal * x.T).T
        for rows, q, c in self.terms:
            found[rows] += np.multiply.outer(c * q, q @ x[rows])
        return found


def inside(name: str, v: Vector) -> Vector:
    """Return a group's dual, or one near it that has some room if it has too little."""
    if name == "cone":
        reach = length(v[1:])
        return v if -v[0] >= reach * (1 + _ROOM) else middles([-reach * (1 + 2 * _ROOM), *v[1:]])
    size = length(v) if name == "length" else v.sum() if name == "classes" else 0
    return v if size < 1 - _ROOM else middles(v * ((1 - 2 * _ROOM) / size))


def freedom(name: str, v: Vector, size: Any) -> tuple[Vector, Vector, Any]:
    """Return the diagonal, q and c of how cheaply a group's dual moves: along an edge, not out."""
    if name == "classes":
        return v, v, -1
    ease = (1 if name == "length" else max(middles(abs(v)))) / size
    if name == "cone" and ease:
        return ease + 0 * v, np.append(length(v[1:]), v[1:]), -ease / (2 * v[0] ** 2)
    return ease + 0 * v, v, -ease * (name == "length")


def _flipped(x: Vector) -> Vector:
    return np.append(x[0], -x[1:])


def scaling(x: Vector, s: Vector) -> tuple[Vector, Vector, Any, Vector]:
    """Return Nesterov and Todd's matrix, which takes s to x inside a cone, and the inverse of x."""
    of_x, of_s = (x @ _flipped(x)).sqrt(), (s @ _flipped(s)).sqrt()
    w = (x / of_x + _flipped(s) / of_s) / (2 + 2 * (x @ s) / of_x / of_s).sqrt()
    eta = of_x / of_s
    return -_flipped(eta + 0 * x), w, 2 * eta, _flipped(x) / of_x**2


def closing(x: Vector, dx: Vector) -> float:
    """Return one over the step along dx that takes x to the edge of its cone."""
    a, b, c = dx @ _flipped(dx), x @ _flipped(dx), x @ _flipped(x)
    return float((abs(b * b - a * c).mid().sqrt() - b) / c)


def _headed(each: Sum, width: int, shift: Any, first: int | None) -> Sum:
    """Put a row before each group: a constant, or else a new variable, counted from ``first``."""
    count, n = len(each.groups), len(each.weight)
    heads = sparse.eye_array(count, width, k=first) if first else sparse.csr_array((count, width))
    return replace(
        each,
        floats=sparse.vstack([each.floats, heads], format="csr"),
        shift=np.append(each.shift, [shift] * count),
        weight=np.append(each.weight, [each.weight[rows[0]] for rows in each.groups]),
        groups=[np.append(n + k, rows) for k, rows in enumerate(each.groups)],
        formula=SHARES if each.formula is CLASSES else CONE,
    )


def _lifted(each: Sum, first: int, width: int) -> tuple[list[Sum], int]:
    """Return sums that stand for one, and how many of them make up its dual."""
    A, joint, n = each.floats, each.formula, len(each.weight)
    each = replace(each, floats=sparse.csr_array((A.data, A.indices, A.indptr), (n, width)))
    if not isinstance(joint, Joint) or joint is CONE:
        return [each], 1
    each = replace(each, atom=None)
    if joint.name == "diamond":
        slacks, one = sparse.eye_array(n, width, k=first, format="csr"), np.array([ONE])
        total = sparse.csr_array(slacks.sum(axis=0)[None])
        return [
            replace(each, floats=each.floats - slacks, formula=AT_MOST_ZERO, groups=()),
            replace(each, floats=each.floats + slacks, formula=AT_LEAST_ZERO, groups=()),
            Sum(total, -joint.radius * one, one, AT_MOST_ZERO, each.owner),
        ], 2
    if joint.name != "length":
        return [_headed(each, width, joint.radius, None)], 1
    cones = _headed(each, width, ZERO, first)
    return [cones, Sum(cones.floats[n:], cones.shift[n:], cones.weight[n:], LINEAR, each.owner)], 1


def lift(terms: ExactProblem) -> tuple[ExactProblem, Callable[[Sequence], list[list[Vector]]]]:
    """Return the problem in cones and shares alone, with more variables, and the way back."""
    extra = [
        {"length": len(each.groups), "diamond": len(each.weight)}.get(each.name, 0)
        for each in terms.sums
    ]
    *firsts, width = np.cumsum([terms.width, *extra]).tolist()
    parts = [_lifted(each, first, width) for each, first in zip(terms.sums, firsts, strict=True)]
    lifted = copy.copy(terms)
    lifted.width, lifted.sums = width, [each for sums, _ in parts for each in sums]

    def back(dual: Sequence) -> list[list[Vector]]:
        found, at = [], 0
        for each, (sums, count) in zip(terms.sums, parts, strict=True):
            pieces = zip(*dual[at : at + count], strict=True)
            found.append([np.sum(vectors, axis=0)[: len(each.weight)] for vectors in pieces])
            at += len(sums)
        return found

    return lifted, back
