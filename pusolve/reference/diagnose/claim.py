"""Someone's answer, the digits it was given to, and how much a match with it proves."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from pusolve.losses import Array, PerRow
from pusolve.reference.diagnose.tables import Moments

_FEWEST_DIGITS = 4  # A shorter number, such as 2.5, is taken to have lost trailing zeros.
_SAMPLE = 256


def rounding_of(theta: Array) -> Array:
    """Return how far each number can be from the one that was rounded to it.

    Rounding keeps either significant digits or decimals. Both are read off the longest number,
    and the wrong reading is never the coarser of the two.
    """
    sizes = np.abs(theta)
    sample = sizes[(sizes > 1e-200) & (sizes < 1e30)][:_SAMPLE]
    if not sample.size:
        return np.zeros_like(theta)
    single = sample.astype(np.float32)
    if (single == sample).all():
        sample = single  # Its shortest digits are then those of a float32.
    printed = [Decimal(str(value)).normalize().as_tuple() for value in sample]
    digits = max(_FEWEST_DIGITS, *(len(each.digits) for each in printed))
    decimals = max(_FEWEST_DIGITS, *(-int(each.exponent) for each in printed))
    leading = 10 ** np.floor(np.log10(np.maximum(sizes, 1e-300)))
    step = np.maximum(leading * 10.0 ** (1 - digits), 10.0**-decimals)
    return np.maximum(step / 2, sizes * np.finfo(sample.dtype).eps)


@dataclass(frozen=True)
class Units:
    """Reads an answer θ as another problem's: times ``scale``, then lean·w + shift is added to b.

    If ``widened``, that problem takes b for a coefficient, and has no intercept.
    """

    scale: PerRow = 1.0
    lean: PerRow = 0.0
    shift: float = 0.0
    widened: bool = False

    def forth(self, theta: Array) -> Array:
        theta = self.scale * theta
        theta[-1] += np.sum(self.lean * theta[:-1]) + self.shift
        return np.append(theta, 0.0) if self.widened else theta

    def back(self, theta: Array) -> Array:
        theta = (theta[:-1] if self.widened else theta).copy()
        theta[-1] -= np.sum(self.lean * theta[:-1]) + self.shift
        return theta / self.scale


@dataclass(frozen=True)
class Claim:
    """An answer θ = (w, b), its rounding, and the stated problem's solution, in the same units."""

    theta: Array
    rounding: Array
    stated: Array

    def in_units(self, units: Units) -> "Claim":
        sizes = Units(np.abs(units.scale), np.abs(units.lean), widened=units.widened)
        return Claim(units.forth(self.theta), sizes.forth(self.rounding), units.forth(self.stated))

    @property
    def is_rounded_solution(self) -> bool:
        """Whether rounding the solution, give or take its own error, gives the answer."""
        own_error = 1e-9 * np.abs(self.stated)
        miss = np.abs(self.theta - self.stated)
        coarse = (self.rounding > 10 * own_error).any() and self.theta[:-1].any()
        return bool(coarse and (miss <= 1.1 * self.rounding + own_error).all())

    @property
    def sharp(self) -> NDArray[np.bool_]:
        """Which coefficients have four significant digits. Six decimals may leave fewer."""
        return self.rounding[:-1] <= 5.001 * 10.0**-_FEWEST_DIGITS * np.abs(self.theta[:-1])

    def novelty(self, downhill: Array, columns: Moments) -> float:
        """Return what a blend of the stated solution and a first step leaves, like ``mismatch``."""
        w, stated, first = (
            columns.spread * v for v in (self.theta[:-1], self.stated[:-1], downhill)
        )
        plane = np.column_stack([v / (np.linalg.norm(v) or 1.0) for v in (stated, first)])
        to_explain = min(np.linalg.norm(w - stated), np.linalg.norm(w))
        if not (np.isfinite(plane).all() and 0 < to_explain < np.inf):
            return 0.0
        return float(np.linalg.norm(w - plane @ np.linalg.lstsq(plane, w)[0]) / to_explain)

    def mismatch(self, solved: Array, columns: Moments, excess_ratio: float | None) -> float:
        """Return the answer's distance from ``solved``, as a share of what there is to explain.

        What there is to explain is its distance from the stated solution, or from zero if that is
        nearer. One large column can dominate a norm, and one free parameter can then fit it, so
        the typical coefficient must match as well. The hinge losses' intercept is not unique:
        for them, ``excess_ratio`` may vouch for it.
        """
        miss, error = self.theta - solved, self.theta - self.stated
        beyond = np.maximum(np.abs(miss) - self.rounding, 0)

        def slopes(v: Array) -> float:
            return float(np.linalg.norm(columns.spread * v[:-1]))

        def level(v: Array) -> float:
            return abs(float(columns.mean @ v[:-1] + v[-1]))

        size, to_explain = slopes(self.theta), float(np.hypot(slopes(error), level(error)))
        if not (size > 0 and to_explain > 0):
            return np.inf
        slack = float(np.abs(columns.mean) @ self.rounding[:-1] + self.rounding[-1])
        in_level = max(level(miss) - slack, 0) / to_explain
        if excess_ratio is not None:
            in_level = min(in_level, excess_ratio)
        w = np.abs(self.theta[:-1])
        larger = np.maximum(w, np.abs(solved[:-1]))
        telling = (larger > 1e-9 * larger.max()) & (columns.spread > 0)
        if not telling.any():
            return np.inf
        moved = np.clip(np.abs(error[:-1]), min(to_explain / size, 1) * larger, larger)[telling]
        each = np.sort(beyond[:-1][telling] / moved)
        # Rounding excuses a miss, but it also blurs the evidence: some coefficient must be sharp.
        blurred = np.sort(np.abs(miss[:-1])[telling] / moved)[min(1, len(moved) - 1)] / 30
        typical = each[(2 * len(each)) // 3]
        return float(max(slopes(beyond) / min(to_explain, size), in_level, typical, blurred))


def largest_mismatch(spare: int, novelty: float, *, fitted: bool, paired: bool) -> float:
    """Return the mismatch that chance explains too rarely to matter.

    Each fitted parameter absorbs one coefficient, and only the ``spare`` ones are evidence. A
    mismatch r in s of those has a chance of about rˢ. Errors are seldom spread evenly, though:
    gradient descent runs close to the path of λ, and closer still to one of the many paths that
    a fitted value ``paired`` with another slip can follow. Those need a sharper match, unless
    the match also accounts for nearly all of the answer's ``novelty``, which descent does not.
    """
    if spare <= 0:
        return -1.0
    by_dimension = 1e-5 if spare == 1 else 1e-3 if spare == 2 else 1e-2
    limit = min(by_dimension, 1e-2 if not fitted else 1e-4 if paired else 1e-3)
    return max(limit, min(novelty / 20, 1e-2 if fitted else 3e-2)) if spare >= 4 else limit
