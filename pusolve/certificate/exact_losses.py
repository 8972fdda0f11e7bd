"""Every built-in convex function of one number t, written again from its definition for ``verify``.

Arguments are exact rationals. A result is a rational where the formula is rational, and otherwise
a ball: an interval that holds the true value. A comparison of balls is true only if it is certain.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from flint import arb, fmpq

Number = Any  # An fmpq or an arb.
ZERO, ONE = fmpq(0), fmpq(1)


def exact(number: Any) -> fmpq:
    """Return a float or a Fraction as the rational that it is."""
    return fmpq(*number.as_integer_ratio())


class Piece(NamedTuple):
    """The maximum of v·t − conjugate(v) over low ≤ v ≤ high, where None is no end.

    ``tangent`` maps v and t to the conjugate's derivative at v, and that derivative's slope for
    a Newton step towards t. ``softness`` is that slope, where it is a constant. These two guide the
    search for a dual, and no proof rests on them.
    """

    low: fmpq | None
    high: fmpq | None
    conjugate: Callable[[fmpq], Number]
    tangent: Callable[[arb, arb], tuple[Number, Number]]
    softness: Any = None


class Formula(NamedTuple):
    """A function, and the pieces that it is the sum of.

    ``argument`` is "margin" for t = y·f and "residual" for t = y − f. Otherwise t = f, and the loss
    has a second term: −y·f for "rate", and y·``per_label`` for "score". ``composite`` is the a in
    ℓ(m) − ℓ(−m) = −a·m, if there is one.
    """

    value: Callable[[fmpq], Number]
    pieces: tuple[Piece, ...]
    argument: str = "margin"
    composite: Number = None
    per_label: "Formula | None" = None


def parabola(low: Any, high: Any, *, kink: Any = 0, softness: Any = 0, height: Any = 0) -> Piece:
    """Return the piece whose conjugate is kink·v + softness·v²/2 − height."""
    low, high = (None if end is None else fmpq(end) for end in (low, high))
    return Piece(
        low,
        high,
        lambda v: (kink + softness * v / 2) * v - height,
        lambda v, t: (kink + softness * v, softness),
        softness,
    )


def x_log_x(x: fmpq) -> Number:
    return arb(x) * arb(x).log() if x else ZERO


def _lines(slopes: Sequence[float], intercepts: Sequence[float], argument: str) -> Formula:
    """Return maxₖ (slopesₖ·t + interceptsₖ), with one piece for each kink."""
    lines = [(exact(a), exact(b)) for a, b in zip(slopes, intercepts, strict=True)]

    def value(t: fmpq) -> fmpq:
        return max(a * t + b for a, b in lines)

    # Start on the line that is highest at −∞, and always take the first to overtake it.
    a, b = min(lines, key=lambda line: (line[0], -line[1]))
    first, jumps = a, {}
    while steeper := [((b - b2) / (a2 - a), -a2, b2) for a2, b2 in lines if a2 > a]:
        kink, minus_slope, b = min(steeper)
        jumps[kink], a = -minus_slope - a, -minus_slope
    (kink, jump), *others = jumps.items()
    pieces = [parabola(first, first + jump, kink=kink, height=value(kink))]
    pieces += [parabola(0, jump, kink=kink) for kink, jump in others]
    # If the kinks mirror each other, they cancel in ℓ(m) − ℓ(−m), which is then linear.
    mirrored = argument == "margin" and all(jumps.get(-kink) == jumps[kink] for kink in jumps)
    return Formula(value, tuple(pieces), argument, value(-ONE) - value(ONE) if mirrored else None)


def _huber(delta: float) -> Formula:
    d = exact(delta)
    piece = parabola(-d, d, softness=1)
    return Formula(
        lambda r: r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2), (piece,), "residual"
    )


def _shortfall(delta: float) -> Formula:
    d = exact(delta) if delta < math.inf else None
    piece = parabola(d and -2 * d, 0, softness=_HALF)
    return Formula(lambda m: min(m, ZERO) ** 2 - (min(m + d, ZERO) ** 2 if d else 0), (piece,))


def _quantile(tau: float) -> Formula:
    p = exact(tau)
    return Formula(lambda r: max(p * r, (p - 1) * r), (parabola(p - 1, p),), "residual")


_LOGISTIC = Piece(
    -ONE,
    ZERO,
    lambda v: x_log_x(-v) + x_log_x(1 + v),
    lambda v, t: (((1 + v) / -v).log(), -1 / (v * (1 + v))),
)
_FALLING = Piece(None, ZERO, lambda v: x_log_x(-v) + v, lambda v, t: (-(-v).log(), -1 / v))
RISING = Piece(ZERO, None, lambda v: x_log_x(v) - v, lambda v, t: (v.log(), 1 / v))
_SHARE = Piece(
    ZERO,
    ONE,
    lambda v: x_log_x(v) + x_log_x(1 - v),
    lambda v, t: ((v / (1 - v)).log(), 1 / (v * (1 - v))),
)
_HALF = fmpq(1, 2)
LINEAR = Formula(lambda t: t, (parabola(1, 1),))


def _softplus(t: fmpq) -> Number:
    return max(t, ZERO) + arb(-abs(t)).exp().log1p()


def _growth(rate: fmpq) -> Formula:
    """Return exp(rate·f)/|rate|, whose slope has the rate's sign."""
    piece = RISING if rate > 0 else _FALLING
    scaled = piece._replace(
        conjugate=lambda v: piece.conjugate(v) / abs(rate),
        tangent=lambda v, t: tuple(each / abs(rate) for each in piece.tangent(v, t)),
    )
    return Formula(lambda f: arb(rate * f).exp() / abs(rate), (scaled,), "score")


# From a loss's name to the function that takes its parameters.
LOSSES: dict[str, Callable[..., Formula]] = {
    "squared": lambda: Formula(
        lambda r: r * r, (parabola(None, None, softness=_HALF),), "residual", 4
    ),
    "logistic": lambda: Formula(lambda m: _softplus(-m), (_LOGISTIC,), composite=1),
    "double_hinge": lambda: _lines([0, -1, -2], [0, 1, 0], "margin"),
    "hinge": lambda: _lines([0, -1], [0, 1], "margin"),
    "exponential": lambda: Formula(lambda m: arb(-m).exp(), (_FALLING,)),
    "squared_hinge": lambda: Formula(
        lambda m: max(ZERO, 1 - m) ** 2, (parabola(None, 0, kink=1, softness=_HALF),)
    ),
    "modified_huber": lambda: Formula(
        lambda m: max(ZERO, 1 - m) ** 2 if m >= -1 else -4 * m,
        (parabola(-4, 0, kink=1, softness=_HALF),),
        composite=4,
    ),
    "piecewise_linear": lambda slopes, intercepts: _lines(slopes, intercepts, "margin"),
    "absolute": lambda: _lines([-1, 1], [0, 0], "residual"),
    "huber": _huber,
    "quantile": _quantile,
    "shortfall": _shortfall,
    "poisson": lambda: Formula(lambda f: arb(f).exp(), (RISING,), "rate"),
    "binomial": lambda: Formula(_softplus, (_SHARE,), "rate"),
    "gamma": lambda: LINEAR._replace(argument="score", per_label=_growth(-ONE)),
    "tweedie": lambda p: _growth(2 - exact(p))._replace(per_label=_growth(1 - exact(p))),
}

# A constraint's value is how far it is broken. Its piece is 0 where it holds, and else infinite.
AT_MOST_ZERO = Formula(lambda t: max(t, ZERO), (parabola(0, None),))
AT_LEAST_ZERO = Formula(lambda t: max(-t, ZERO), (parabola(None, 0),))
EXACTLY_ZERO = Formula(abs, (parabola(None, None),))


def _raised(x: Number, exponent: fmpq) -> Number:
    return ZERO if x == 0 else arb(abs(x)) ** arb(exponent)


def power(order: float) -> Formula:
    """Return |t|^q/q. Its conjugate is |v|^p/p, where 1/p + 1/q = 1."""
    if order == 1:
        return Formula(abs, (parabola(-1, 1),))
    if order == 2:
        return Formula(lambda t: t * t / 2, (parabola(None, None, softness=1),))
    q = exact(order)
    p = q / (q - 1)

    def secant(v: arb, t: arb) -> tuple[Number, Number]:
        # The true tangent is flat or upright at zero, where Newton's method would swing.
        here, there = v.sgn() * _raised(v, p - 1), t.sgn() * _raised(t, q - 1)
        slope = (t - here) / (there - v)
        return here, slope if slope > 0 else (p - 1) * _raised(v, p - 2)

    piece = Piece(None, None, lambda v: _raised(v, p) / p, secant)
    return Formula(lambda t: _raised(t, q) / q, (piece,))
