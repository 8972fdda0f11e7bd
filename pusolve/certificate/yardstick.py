"""What an excess is held against: the size, at the answer, of all that the coefficients can change.

The objective itself will not do. It may hold a constant, or a wild target that acts as one, and
the objective of a plain model, J₀, may dwarf it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.form import Form, Part
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.losses.typical import typical_mean
from pusolve.penalties import Power

_LEAST = 1e-305  # An excess that is all underflow passes even where the objective is zero.
_EXACT = 16  # Terms within this many times their own rounding cannot be told from zero.


@dataclass(frozen=True)
class Yardstick:
    """The rule for one answer.

    Attributes
    ----------
    size : float
        The sum of the terms' sizes, or the user's baseline if that is more.
    noise : float
        The excess that is only rounding: of the answer to float64, and in the proof.
    ceiling : float
        max(|objective|, J₀). Nothing passes that is not within tol of this, so that an answer
        cannot earn a wider allowance through huge coefficients that cancel.
    is_exact : bool
        Whether the optimum cannot be told from zero. Only the ceiling is left to go by then.
    forced : float
        The part of the noise that a heavy penalty charges for differences which floats cannot make
        zero. It alone is not held under the ceiling.
    """

    size: float = 0.0
    noise: float = 0.0
    ceiling: float = 0.0
    is_exact: bool = False
    forced: float = 0.0

    @classmethod
    def of(
        cls, form: Form, theta: Array, objective: float, size: float, noise: float
    ) -> "Yardstick":
        usual = form.baseline or form.at_zero
        ceiling, noise = max(abs(objective), usual), noise if noise < math.inf else 0.0
        # Without a loss, J₀ is what the terms change by over a stated length. But a high power of a
        # length is no guide to what rounding leaves of it.
        is_stated = not (form.data or any(isinstance(part.shape, Power) for part in form.parts))
        # A penalty on the coefficients themselves is known to all its digits, however small.
        is_dust = size <= _EXACT * max(noise, EPS * usual * is_stated)
        is_exact = is_dust and not _penalty_size(form, theta)
        return cls(max(size, form.least_size), noise, ceiling, is_exact)

    @property
    def scale(self) -> float:
        return self.ceiling if self.is_exact else min(self.size, self.ceiling)

    def allowance(self, tol: float) -> float:
        """Return the largest excess that counts as optimal."""
        most = tol * self.ceiling + min(self.forced, math.sqrt(tol) * self.scale)
        return max(min(tol * self.scale + self.noise, most), _LEAST)

    def beside(self, other: "Yardstick") -> "Yardstick":
        """Return this rule, given what another answer to the problem shows of its optimum."""
        return replace(self, is_exact=True) if other.is_exact else self


def part_size(form: Form, part: Part, risk: float, glimpse: list[Array], theta: Array) -> float:
    """Return the size of Σ ω·g from its least value, with rows far out counted as typical ones."""
    floor = part.shape.floor
    size = abs(risk - part.mass * floor if math.isfinite(floor) else risk)
    # A loss that only fades has no rounding of its own to end at. Offsets can make J₀ any size.
    faded = _EXACT * EPS * min(form.baseline or form.at_zero, part.mass)
    if part.is_data and not part.shape.pieces and size <= faded:
        return 0.0
    if not glimpse:
        return size
    # A model can pass through as many rows as it has coefficients. Those say nothing of the rest.
    fitted = np.count_nonzero(theta) / part.rows.n_rows
    # J₀ comes from the targets, so it says nothing of rows that have none.
    most = form.baseline / part.mass * (not part.source.is_blank) or math.inf
    values, weights = np.hstack(glimpse)
    typical = part.mass * typical_mean(values, weights, min((1 + fitted) / 2, 0.9), most)
    return typical if 0 < typical < size / 2 else size


def _penalty_size(form: Form, theta: Array) -> float:
    penalty = form.penalty
    least = 0.0 if penalty.is_quadratic else penalty.value(penalty.project(0 * theta))
    return penalty.value(theta) - least


def linear_size(form: Form, theta: Array) -> Any:
    """Return the sizes of the linear terms, for one θ or many. A loss's own may be negative."""
    size = np.abs(theta @ form.tilt) if isinstance(form.tilt, np.ndarray) else 0.0
    size = size - form.least
    for multiplier, mean in form.means:
        value = theta @ mean.moment
        if not mean.is_own:
            size = size + np.abs(float(multiplier) * value)
        else:
            size = size + float(multiplier) * (value + mean.shift)
    return size


def rest_size(form: Form, theta: Array) -> float:
    """Return the sizes of all terms but the parts."""
    return _penalty_size(form, theta) + float(linear_size(form, theta))
