"""``Loss``: a formula for people, and a shape for the solvers."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError, unknown_choice
from pusolve.losses.families import Likelihood, Summand
from pusolve.losses.lines import Envelope
from pusolve.losses.piecewise import Piecewise
from pusolve.losses.shape import Array, PerRow, Piece, Shape
from pusolve.losses.user import UserFunction, inspect_function
from pusolve.moved import Stored
from pusolve.options import as_number, as_positive

_FLAT = 1e-9  # A user's slope at infinity is known to about this.


class Argument(Enum):
    """How a row's score f and label y reach a loss, and what the shape's z is."""

    MARGIN = "m"  # y = ±1, m = y·f and z = −m.
    RESIDUAL = "r"  # y is real, r = y − f and z = −r.
    SCORE = "s"  # A ``Likelihood`` of several summands.
    CLASS = "c"  # y is a class, and f has a score for each.
    LOG_RATE = "f"  # y ≥ 0 and z = f. The loss is g(z) − y·f.


@dataclass(frozen=True)
class Loss(Stored):
    """A loss ℓ. Call it on margins m = y·f or, for a regression loss, on residuals r = y − f.

    Take one from ``LOSSES``, name one, or build one with ``huber``, ``quantile``,
    ``piecewise_linear`` or ``smooth``.

    Attributes
    ----------
    name : str
    formula : str
    convex : bool
    symmetric : bool
        Whether ℓ(m) + ℓ(−m) = 1, which makes ``WeightedPUProblem`` unbiased.
    composite_slope : float or None
        The a in ℓ(m) − ℓ(−m) = −a·m, or None where that composite is not linear.
    is_margin : bool
        Whether it is called on margins, and so serves for classification.
    parameters : tuple
        The arguments of the method that built it, if one did.
    """

    name: str
    formula: str
    _value: Callable[[Array], Array] = field(repr=False, compare=False)
    convex: bool = True
    symmetric: bool = False
    composite_slope: float | None = None
    _: KW_ONLY
    parameters: tuple[Any, ...] = field(default=(), repr=False)
    # The loss is shape(z) + tilt·z + constant. One without a shape can only be evaluated.
    shape: Shape | None = field(default=None, repr=False, compare=False)
    tilt: float = field(default=0.0, repr=False)
    constant: float = field(default=0.0, repr=False)
    argument: Argument = field(default=Argument.MARGIN, repr=False)
    # Whether it is called on margins. The square is, although it takes real labels too.
    is_margin: bool = field(default=True, repr=False)
    atom: Callable[[Any], Any] | None = field(default=None, repr=False, compare=False)
    likelihood: Likelihood | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        names = "name", "parameters", "composite_slope", "atom"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name, parameters = state["name"], state.get("parameters")
        if name == "smooth":
            options = {"composite_slope": state["composite_slope"], "cvxpy": state["atom"]}
            built = Loss.smooth(*state["parameters"], **options)
        else:
            built = getattr(Loss, name)(*parameters) if parameters else get_loss(name)
        vars(self).update(vars(built))

    @property
    def summands(self) -> tuple[Summand, ...]:
        """The shapes that the loss is the sum of, beside its linear part."""
        if self.likelihood:
            return self.likelihood.summands
        return (Summand(self.shape),) if self.shape else ()

    @property
    def linear_composite(self) -> bool:
        """Whether ℓ(m) − ℓ(−m) is linear, which makes ``PUProblem`` convex."""
        return self.composite_slope is not None

    @property
    def falls_without_end(self) -> bool:
        """Whether ℓ has a slope that stays away from zero, and so no least value."""
        shape = self.shape
        return shape is not None and bool(self.tilt or max(shape.low, -shape.high) > _FLAT)

    def __call__(self, margins: ArrayLike) -> Array:
        """Return ℓ(m)."""
        return self._value(np.asarray(margins, dtype=np.float64))

    def composite(self, margins: ArrayLike) -> Array:
        """Return ℓ(m) − ℓ(−m), the loss that the unbiased risk puts on a positive."""
        m = np.asarray(margins, dtype=np.float64)
        if self.composite_slope is not None:
            return -self.composite_slope * m
        return self(m) - self(-m)

    def at(self, scores: Array, y: PerRow) -> Array:
        """Return the loss of each score f, given its label."""
        if self.likelihood:
            return self.likelihood.at(scores, y)
        if self.argument is Argument.MARGIN:
            return self(y * scores)
        return self(y - scores + 1) if self.is_margin else self(y - scores)

    def slope_at(self, scores: Array, y: PerRow) -> Array:
        """Return the slope of ``at`` in each score, or a subgradient at a kink."""
        if family := self.likelihood:
            parts = (s.side * s.weight(y) * s.shape.slope(s.side * scores) for s in family.summands)
            return sum(parts, family.slope - family.tilt * y + 0 * scores)
        assert self.shape
        if self.argument is Argument.MARGIN:
            return -y * (self.shape.slope(-y * scores) + self.tilt)
        return self.shape.slope(scores - y)

    @property
    def has_kinks(self) -> bool:
        return any(not each.shape.width for each in self.summands)

    @classmethod
    def huber(cls, delta: float) -> "Loss":
        """Return Huber's loss: r²/2 up to |r| = δ, then δ·(|r| − δ/2)."""
        delta = as_positive(delta, "delta", "It is the residual at which the loss turns linear.")
        formula = f"r²/2 up to |r| = {delta:g}, then {delta:g}·(|r| − {delta / 2:g})"
        return cls.of_residual("huber", formula, Piece(0.0, -delta, delta, 1.0), delta)

    @classmethod
    def quantile(cls, tau: float) -> "Loss":
        """Return the pinball loss max(τ·r, (τ − 1)·r), whose minimiser is the τ quantile."""
        tau = as_number(tau, "tau")
        if not 0 < tau < 1:
            raise InputError(
                f"tau must lie strictly between 0 and 1, got {tau!r}; 0.5 is the median."
            )
        # 1 − τ is rounded down, so that every dual in the box is feasible for the exact loss.
        high = 1 - tau if math.fsum([1, -tau, tau - 1]) >= 0 else math.nextafter(1 - tau, 0)
        formula = f"max({tau:g}·r, −{1 - tau:g}·r)"
        return cls.of_residual("quantile", formula, Piece(0.0, -tau, high), tau)

    @classmethod
    def shortfall(cls, delta: float) -> "Loss":
        """Return the margin loss s², for s = max(0, −m), which turns linear at a finite δ.

        cvxpy's ``square(pos(z))`` is read as it, since a hinge would round a small z away.
        """
        if delta != math.inf:
            delta = as_positive(delta, "delta", "It is the s at which the loss turns linear.")
        shape = Piecewise((Piece(0.0, 0.0, 2 * delta, 0.5),))
        tail = f" for m ≥ −{delta:g}, else −{delta:g}·(2m + {delta:g})" * (delta < math.inf)
        value = partial(_mirrored, shape)
        return cls("shortfall", f"max(0, −m)²{tail}", value, parameters=(delta,), shape=shape)

    @classmethod
    def tweedie(cls, p: float) -> "Loss":
        """Return the Tweedie loss for amounts y ≥ 0, whose variance is the mean to the power p."""
        p = as_number(p, "p")
        if not 1 < p < 2:
            raise InputError(
                f"p must lie strictly between 1 and 2, got {p:g}. The losses at those ends are "
                "'poisson' and 'gamma'."
            )
        formula = f"exp({2 - p:g}·f)/{2 - p:g} + y·exp(−{p - 1:g}·f)/{p - 1:g}"
        return cls.of_scores("tweedie", formula, Likelihood(p), p)

    @classmethod
    def of_scores(cls, name: str, formula: str, family: Likelihood | None, *given: float) -> "Loss":
        """Return a loss that needs the label beside the score. Without a family, it has classes."""
        argument, value = Argument.SCORE if family else Argument.CLASS, partial(_needs_label, name)
        rest = {"argument": argument, "is_margin": False, "likelihood": family}
        return cls(name, formula, value, parameters=given, **rest)  # type: ignore[arg-type]

    @classmethod
    def of_residual(cls, name: str, formula: str, piece: Piece, *parameters: float) -> "Loss":
        """Return the regression loss that is one piece. Not for users."""
        shape = Piecewise((piece,))
        return cls(
            name,
            formula,
            partial(_mirrored, shape),
            parameters=parameters,
            shape=shape,
            argument=Argument.RESIDUAL,
            is_margin=False,
        )

    @classmethod
    def piecewise_linear(cls, slopes: ArrayLike, intercepts: ArrayLike) -> "Loss":
        """Return the margin loss maxₖ (slopesₖ·m + interceptsₖ).

        Its composite slope, if it has one, is found from the lines.
        """
        lines = Envelope.of(slopes, intercepts)
        shape, tilt, constant = lines.decompose()
        return cls(
            "piecewise_linear",
            lines.formula,
            lines,
            composite_slope=lines.composite_slope(),
            parameters=(lines.slopes, lines.intercepts),
            shape=shape,
            tilt=tilt,
            constant=constant,
        )

    @classmethod
    def smooth(
        cls,
        value: UserFunction,
        slope: UserFunction,
        curvature: UserFunction,
        *,
        composite_slope: float | None = None,
        cvxpy: Callable[[Any], Any] | None = None,
    ) -> "Loss":
        """Return a margin loss of your own, which must be convex and differentiable.

        The functions are tested on a grid. Proofs then trust them, and list ``user_loss`` among
        their assumptions.

        Parameters
        ----------
        value, slope, curvature : callables
            ℓ, ℓ′ and ℓ″, each from an array of margins to an array of the same shape.
        composite_slope : float, optional
            The a in ℓ(m) − ℓ(−m) = −a·m, if there is one. The unbiased PU risk needs it.
        cvxpy : callable, optional
            ℓ on a cvxpy expression, elementwise. The backends and ``to_cvxpy`` need it.

        Raises
        ------
        InputError
            If ℓ is not convex, or a derivative or the composite slope is wrong.
        """
        if composite_slope is not None:
            composite_slope = as_number(composite_slope, "composite_slope")
        shape = inspect_function(value, slope, curvature, composite_slope, cvxpy)
        return cls(
            "smooth",
            "a user's function of m",
            value,
            composite_slope=composite_slope,
            parameters=(value, slope, curvature),
            shape=shape,
            atom=cvxpy,
        )


BY_NAME: dict[str, Loss] = {}  # The built-in losses, which the catalogue enters.


def get_loss(loss: str | Loss) -> Loss:
    """Return a loss that is given by name or as itself, or raise an error with the choices."""
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in BY_NAME:
        families = ("Loss.huber(delta)", "Loss.quantile(tau)", "Loss.tweedie(p)")
        raise unknown_choice("loss", loss, [*BY_NAME, *families])
    return BY_NAME[loss]


def _needs_label(name: str, scores: Array) -> Array:
    raise InputError(f"The {name} loss depends on the label. Evaluate it with Problem.objective().")


def _mirrored(shape: Shape, r: Array) -> Array:
    return shape.value(-r.ravel()).reshape(r.shape)
