"""Follow the minimiser of a smoothed loss while the smoothing is taken away.

Newton's method needs many rows with curvature. A hinge has none, and the logistic loss has few once
the scores are large, as they are where the PU risk is negative. Spreading the bend of the loss over
a band of scores restores them, and each narrower band then starts from a good point.
"""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Kinked, NormalForm, Squared
from pusolve.losses import Array
from pusolve.solvers.native.descent import Descent
from pusolve.solvers.native.line_search import search_rows
from pusolve.solvers.native.run import Run

NATURAL_WIDTH = 4.0  # The logistic loss's own. For a hinge, it holds every row at θ = 0.


def _sample_size(form: NormalForm) -> int:
    """Return the size of a sample worth solving first, or 0 if the problem is small already."""
    n, d = form.rows.n_rows, form.n_features
    most = 1000 * d if form.rows.in_memory else 4e6 / d + 60 * d
    # A smaller sample would be overfitted, which is a worse start than zero.
    size = max(int(min(max(n / 10, 60 * d), most)), 1000)
    return size if n >= 5 * size else 0


class Continuation:
    """Newton's method on the loss smoothed to ``width``, with a budget of steps."""

    width: float

    def __init__(self, form: NormalForm, run: Run, engine: type[Descent] = Descent) -> None:
        assert not isinstance(form.loss, Squared)
        self.form, self.loss, self.run = form, form.loss, run
        self.descent = engine(form, run)
        # A safer method, where there is one, is the quicker way out of a long crawl.
        self.steps_left = 120 if run.patience < np.inf or not run.certifies else 1000
        self._history: list[tuple[float, Array]] = []

    @property
    def count(self) -> float:
        """The number of rows in the band."""
        at, form = self.descent.at, self.form
        if isinstance(self.loss, Kinked):
            return at.n_curved
        return form.rows.n_rows * float(at.cross[-1]) * self.width / form.mass

    def iterate(self) -> Iterate:
        """Return the current point, with the smoothed slopes as its dual."""
        loss = self.descent.loss
        return Iterate(self.descent.at.theta, None if loss is self.loss else loss, self.estimate())

    def begin(self, theta: Array, width: float, gram: Array | None = None) -> None:
        self.width = width
        self.descent.begin(theta, self.loss.smoothed(width), width, gram)

    def _begin_at_zero(self) -> None:
        self.begin(np.zeros(self.form.n_features + 1), NATURAL_WIDTH)
        self.converge(at_least=self.form.rows.n_rows / 8)

    def begin_cold(self) -> None:
        """Start from the answer on a sample, or from zero."""
        form, size = self.form, _sample_size(self.form)
        if not size:
            self._begin_at_zero()
            return
        rough = Continuation(form.sampled(size), self.run.inner(form), type(self.descent))
        rough.steps_left = 25
        rough._begin_at_zero()
        # With fewer rows than this, the band would not cover the sample's own error.
        enough = 3 * np.sqrt(size * form.n_features)
        if isinstance(self.loss, Kinked):
            for _ in range(3):
                if not rough.converge() or rough.count < 1.5 * enough:
                    break
                rough.narrow(max(0.25, enough / rough.count))
        else:
            # Past the sample's own error, further steps would only fit its noise.
            error = np.sqrt(form.n_features / size) * form.mass
            for _ in range(4):
                descent = rough.descent
                if descent.movement * descent.at.cross[-1] <= error or not descent.step():
                    break
        self.begin(rough.estimate(), rough.width)
        at_zero = form.mass * self.descent.loss.expand(np.zeros(1), -1.0)[0][0] + form.constant
        self._retreat(
            np.zeros(form.n_features + 1), at_zero
        )  # The sample may have been overfitted.
        self.converge(at_least=min(enough / size, 0.75) * form.rows.n_rows / 6)

    def converge(self, accuracy: float = 0.25, at_least: float = 0, patience: int = 0) -> bool:
        """Step until the scores settle to this share of the width; False if the steps run out.

        A band with fewer rows than ``at_least`` is widened, after ``patience`` steps.
        """
        descent, widenings = self.descent, 8
        while self.steps_left > 0:
            self.run.offer(self.iterate(), "Newton: decrement", descent.decrement)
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
        return descent.at.theta + (descent.movement <= self.width) * descent.direction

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
        at, loss = self.descent.at, self.descent.loss
        if at.value <= ceiling:
            return
        step = at.theta - theta
        slope = float(self.form.expand(theta, loss).gradient @ step)
        length = search_rows(self.form, loss, theta, step, slope) if slope < 0 else 0.0
        self.begin(theta + length * step if length else theta, self.width)

    def negligible_width(self) -> float:
        """Return the width below which the smoothed slopes will do as a dual.

        Narrower still would be worse: the slopes magnify the scores' rounding error by 1/width.
        """
        at = self.descent.at
        band = float(at.cross[-1]) * self.width or self.form.mass
        # The slack of a row in the band averages less than this share of the width.
        share = 1 / 16 if isinstance(self.loss, Kinked) else 1 / 4
        return self.form.allowance(self.run.tol, at.value) / 2 / (share * band)

    def finish(self) -> Iterator[Iterate]:
        """Converge at this width, and yield each point whose gradient is small enough."""
        descent, form = self.descent, self.form
        for _ in range(max(self.steps_left, 10)):
            at = descent.at
            # The certificate removes the intercept's share of the gradient by moving the dual.
            gradient = at.gradient
            if len(at.cross) > 1 and at.cross[-1] > 0:
                gradient = gradient - gradient[-1] / at.cross[-1] * at.cross
            aim = self.run.aim(form, at.value) / (1 if descent.loss is self.loss else 2)
            if gradient @ gradient / form.lam + descent.decrement <= 2 * aim:
                yield self.iterate()
            self.run.offer(self.iterate(), "Newton: decrement", descent.decrement)
            if not descent.step():
                break
        yield self.iterate()
