"""Every built-in convex function of a group of numbers, written again for ``verify``."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq

from pusolve.certificate.exact_losses import ONE, RISING, ZERO, Number, Piece, parabola, x_log_x

Vector = np.ndarray  # Of rationals.


class Joint(NamedTuple):
    """A function g of a vector t. A constraint's ``value`` is how far it is broken.

    ``conjugate`` is the supremum of v·t − g(t), and ``recession`` the slope of g far along t. None
    stands for infinity. ``pieces`` has one, whose ends hold every entry of a dual.
    """

    name: str
    value: Callable[[Vector], Number]
    conjugate: Callable[[Vector], Number | None]
    recession: Callable[[Vector], Number | None]
    pieces: tuple[Piece, ...] = (parabola(None, None),)
    radius: fmpq = ZERO


def length(t: Vector) -> Number:
    return arb(t @ t).sqrt() if t.any() else ZERO


def _overhang(t: Vector, radius: fmpq) -> Number:
    return ZERO if radius >= 0 and t @ t <= radius * radius else length(t) - radius


def _softmax_loss(t: Vector) -> Number:
    top = max(ZERO, *t)
    return top + (arb(-top).exp() + sum(arb(each - top).exp() for each in t)).log()


def _entropy(v: Vector) -> Number | None:
    shares = [*v, 1 - v.sum()]
    return sum(map(x_log_x, shares)) if min(shares) >= 0 else None


def _in_cone(t: Vector) -> bool:
    return bool(t[0] >= 0 and t[1:] @ t[1:] <= t[0] * t[0])


LENGTH = Joint("length", length, lambda v: ZERO if v @ v <= 1 else None, length, (parabola(-1, 1),))

# The first entry is at least the length of the others.
CONE = Joint(
    "cone",
    lambda t: _overhang(t[1:], t[0]),
    lambda v: ZERO if _in_cone(-v) else None,
    lambda t: ZERO if _in_cone(t) else None,
)

# log(1 + Σ exp t), where t is each other class's score less the true class's.
CLASSES = Joint(
    "classes", _softmax_loss, _entropy, lambda t: max(ZERO, *t), (RISING._replace(high=ONE),)
)


def ball(radius: fmpq, norm: int) -> Joint:
    """Return the constraint ‖t‖ ≤ radius. Its conjugate is the radius times the dual norm."""

    def value(t: Vector) -> Number:
        return _overhang(t, radius) if norm == 2 else max(abs(t).sum() - radius, ZERO)

    def conjugate(v: Vector) -> Number:
        return radius * (length(v) if norm == 2 else max(abs(v)))

    name = "ball" if norm == 2 else "diamond"
    return Joint(name, value, conjugate, lambda t: None if t.any() else ZERO, radius=radius)
