"""Follow the minimiser of a smoothed loss while the smoothing is taken away.

Newton's method needs many rows with curvature. A hinge has none, and the logistic loss has few once
the scores are large, as they are where the PU risk is negative. Spreading the bend of the loss over
a band of scores restores them, and each narrower band then starts from a good point.
"""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.losses import Array
from pusolve.solvers.native.descent import Descent, engine_for
from pusolve.solvers.protocol import Run

NARROWING = 0.25  # The usual ratio of one band to the one before.
_NATURAL_WIDTH = 4.0  # The logistic loss's own.
_KINKED_WIDTH = 2.5  # It holds every row of a hinge at θ = 0, and saves steps but no passes.
_SAMPLE_STEPS = 25
_STEPS = 120  # A safer method, where there is one, is the quicker way out of a long crawl.
_LAST_RESORT_STEPS = 1000
_WIDENINGS = 8


def natural_width(form: Form) -> float:
    """Return the width of a band that holds most rows before anything is fitted."""
    return (_NATURAL_WIDTH if form.width or not form.in_memory else _KINKED_WIDTH) * form.scale


def sample_size(form: Form) -> int:
    """Return the size of a sample worth solving first, or 0 if the problem is small already."""
    n, d = form.n_rows, form.n_features
    most = 1000 * d if form.in_memory else 4e6 / d + 60 * d
    # A smaller sample would be overfitted, which is a worse start than zero.
    size = max(int(min(max(n / 10, 60 * d), most)), 1000)
    return size if n >= 5 * size else 0


class Continuation:
    """Newton's method on the losses smoothed to ``width``, with a budget of steps."""

    width: float

    def __init__(self, form: Form, run: Run, engine: type[Descent] | None = None) -> None:
        self.form, self.run = form, run
        self.descent = (engine or engine_for(form))(form, run)
        has_fallback = run.patience < np.inf or not run.certifies
        self.steps_left = _STEPS if has_fallback else _LAST_RESORT_STEPS
        self._history: list[tuple[float, Array]] = []

    @property
    def count(self) -> float:
        """The number of rows in the band."""
        at, count = self.descent.at, 0.0
        for part, sums in zip(at.parts[: len(self.form.data)], at.sums, strict=False):
            if part.shape.width == np.inf:
                count += part.rows.n_rows
            elif part.shape.pieces:
                count += sums.n_curved
            else:
                count += part.rows.n_rows * sums.curvature * self.width / part.mass
        return count

    def iterate(self, theta: Array | None = None) -> Iterate:
        """Return the current point or another, with the smoothed slopes as its dual."""
        descent = self.descent
        pairs = zip(self.form.parts, descent.at.parts, strict=True)
        hints = {
            part.slot: smooth.shape for part, smooth in pairs if smooth.shape is not part.shape
        }
        theta = descent.at.theta if theta is None else theta
        return Iterate(theta, {**hints, **descent.hints}, self.estimate(), descent.at)

    def begin(self, theta: Array, width: float, gram: Array | None = None) -> None:
        self.width = width
        self.descent.begin(theta, width, gram)

    def _begin_at_zero(self, width: float) -> None:
        self.begin(np.zeros(self.form.n_features + 1), width)
        self._origin = self.descent.at.theta
        self.converge(at_least=self.form.n_rows / 8)

    def begin_cold(self) -> None:
        """Start from the answer on a sample, or from zero."""
        form, size, width = self.form, sample_size(self.form), natural_width(self.form)
        if not size:
            self._begin_at_zero(width)
            return
        rough = Continuation(form.sampled(size), self.run.inner(form), type(self.descent))
        rough.steps_left = _SAMPLE_STEPS
        rough._begin_at_zero(width)
        # With fewer rows than this, the band would not cover the sample's own error.
        enough = 3 * np.sqrt(size * form.n_features)
        if not form.width:
            for _ in range(3):
                if not rough.converge() or rough.count < 1.5 * enough:
                    break
                rough.narrow(max(NARROWING, enough / rough.count))
        else:
            # Past the sample's own error, further steps would only fit its noise.
            error = np.sqrt(form.n_features / size) * form.unit / form.scale / np.log(2)
            for _ in range(4):
                descent = rough.descent
                if descent.movement * descent.at.curvature <= error or not descent.step():
                    break
        origin = rough._origin
        at_origin = rough.descent.smooth.objective(origin)
        if not form.penalty.is_strong and not rough.converge():  # The sample may be unbounded.
            self._begin_at_zero(width)
            return
        self.begin(rough.estimate(), rough.width)
        self._retreat(origin, at_origin)  # The sample may have been overfitted.
        self.converge(at_least=min(enough / size, 0.75) * form.n_rows / 6)

    def _offer(self) -> None:
        descent = self.descent
        self.run.offer(self.iterate(), "Newton: decrement", descent.decrement, descent.at.value)

    def converge(self, accuracy: float = 0.25, at_least: float = 0, patience: int = 0) -> bool:
        """Step until the scores settle to this share of the width; False if the steps run out.

        A band with fewer rows than ``at_least`` is widened, after ``patience`` steps.
        """
        descent, widenings = self.descent, _WIDENINGS
        while self.steps_left > 0:
            self._offer()
            lost = patience <= 0 or descent.movement > 3 * self.width
            if lost and widenings and self.count < at_least:
                widenings -= 1
                growth = min(max(3 * at_least / (self.count + 1), 2), 100)
                self.begin(descent.at.theta, self.width * growth)
                continue
            if descent.movement <= accuracy * self.width:
                return True
            self.steps_left, patience = self.steps_left - 1, patience - 1
            if not descent.step():
                return True
        return False

    def estimate(self) -> Array:
        """Return the minimiser at this width: the last Newton step is taken on trust if small."""
        descent = self.descent
        return descent.target() if descent.movement <= self.width else descent.at.theta

    def narrow(self, ratio: float, *, floor: float = 0.0, extrapolate: bool = False) -> None:
        """Move to a narrower band. While no row leaves it, the minimiser is linear in its width."""
        before, width, target = self.descent.at, max(ratio * self.width, floor), self.estimate()
        self.steps_left -= 1
        self._history = [*self._history[-1:], (self.width, target)]
        if extrapolate and len(self._history) > 1:
            wider, older = self._history[0]
            target = target + (target - older) * (width - self.width) / (self.width - wider)
        self.begin(target, width)
        self._retreat(before.theta, before.value)  # Narrowing lowers the loss everywhere.

    def _retreat(self, theta: Array, ceiling: float) -> None:
        """If the objective is above ``ceiling``, which θ is not, go to the best point between."""
        if not self.descent.at.value <= ceiling:
            self.begin(self.descent.best_between(theta, self.descent.at.theta), self.width)

    def negligible_width(self) -> float:
        """Return the width below which the smoothed slopes will do as a dual.

        Narrower still would be worse: the slopes magnify the scores' rounding error by 1/width.
        """
        at = self.descent.at
        pairs = zip(at.parts, at.sums, strict=True)
        band = sum(sums.curvature for part, sums in pairs if part.shape.width < np.inf) * self.width
        # The slack of a row in the band averages less than this share of the width.
        share = 1 / 4 if self.form.width else 1 / 16
        return self.run.allowance(self.form, at.value) / 2 / (share * (band or self.form.mass))

    def finish(self) -> Iterator[Iterate]:
        """Converge at this width, and yield each point whose gap may be small enough."""
        descent, form = self.descent, self.form
        for _ in range(max(self.steps_left, 10)):
            aim = self.run.aim(form, descent.at.value) / (1 if descent.smooth is form else 2)
            if descent.estimated_gap() <= aim:
                yield self.iterate(descent.answer())
            self._offer()
            if not descent.step():
                break
        yield self.iterate(descent.answer())
