"""Take an answer that is nearly optimal to rounding level, by Newton's method on its face.

The face is the coordinates that lie on a kink or a bound, and the rows that lie on a kink or a
wall. Each is read from the answer and its dual, and changed where a step shows it to be wrong.
"""

from dataclasses import replace

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form, Part
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, Piecewise, clamp
from pusolve.solvers.native.saddle import SaddleSystem, cheapest
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import Run

_ALWAYS_CHEAP = 1e9  # Operations, in matrix products: some tens of milliseconds.
_PASS = 25  # What a pass over the rows costs for each entry, in such operations.
_MOST_ENTRIES = 2**21  # With more entries than this, the passes of the steps themselves are dear.
_SPARSE = 8  # An entry of sparse data counts for so many more.
LOOSE = 1e-5  # Whoever asks for less than this does not want rounding level.
_DAMPINGS = 1e-11, 1e-16  # The second is for a face so ill-conditioned that the first stalls.
_MOST_FACES, _MOST_STEPS = 8, 6
_NOISE = 64 * EPS  # A change of face must rest on more than this share of the terms.
_MARGIN = 4  # The dual is aimed inside by this many times the proof's bound on its rounding.


class _Kinks:
    """The rows of a part that is piecewise linear: for each, the interval that its slope is in.

    Between two kinks that interval is a point. On a kink it is not, and the row is held there.
    """

    def __init__(self, form: Form, part: Part, z: Array, v: Array, size: float) -> None:
        pieces, shape = part.shape.pieces, part.shape
        self.kinks = np.array([-np.inf, *(piece.kink for piece in pieces), np.inf])
        lows, highs = ([piece[end] for piece in pieces] for end in (1, 2))
        self.slopes = np.array([sum(highs[:k]) + sum(lows[k:]) for k in range(len(pieces) + 1)])
        shares = shape.split(v) if isinstance(shape, Piecewise) else v[None]
        low, high = np.array(lows)[:, None], np.array(highs)[:, None]
        # One of z − kink and the dual's distance from an end is all but zero. Units decide which.
        length = form.scale * (1.0 if part.is_data else part.reach(form.spread))
        inside = np.minimum(shares - low, high - shares)
        usual = max(inside.max(initial=0, where=inside < np.inf), size / part.mass / length)
        pushed = shares + usual * (usual * part.mass / size) * (z - self.kinks[1:-1, None])
        # Even places are between kinks, and odd ones on a kink.
        self.place = np.sum(pushed > low, axis=0) + np.sum(pushed >= high, axis=0)

    def ends(self) -> tuple[Array, Array, Array]:
        """Return the least and the largest slope of each row, and the kink that it is held to."""
        below, above = self.place // 2, (self.place + 1) // 2
        return self.slopes[below], self.slopes[above], self.kinks[above]

    def mend(self, z: Array, v: Array, blur: Array) -> bool:
        """Move the rows whose z or v has left its place. Return whether there were any."""
        (low, high, _), between = self.ends(), self.place // 2
        slack = _NOISE * np.abs(v).max(initial=0)
        off = (z - blur > self.kinks[between + 1]) * 1 - (z + blur < self.kinks[between])
        move = np.where(self.place % 2, (v - slack > high) * 1 - (v + slack < low), off)
        self.place = self.place + move
        return bool(move.any())


class _Face:
    """θ, the slopes v of all rows, and which of them are held."""

    def __init__(self, form: Form, iterate: Iterate, size: float | None) -> None:
        self.form, self.stack = form, Stack.of(form, iterate)
        self.block, self.theta = self.stack.block, form.penalty.project(iterate.theta)
        self.v = np.concatenate([iterate.slopes(p.label, p.rows.whole()) for p in form.parts])
        self.weight = np.broadcast_to(self.block.weight, len(self.block))
        self.z = self.block.z(self.theta)
        self.parts = list(zip(form.parts, self.stack.spans, strict=True))
        risk = sum(self.weight[span] @ part.shape.value(self.z[span]) for part, span in self.parts)
        size = size or form.usual_size(form.total(risk, self.theta)) or 1.0
        self.kinks = {
            span.start: _Kinks(form, part, self.z[span], self.v[span], size)
            for part, span in self.parts
            if part.shape.is_polyhedral or part.shape.is_constraint
        }
        # Each coordinate moves within an interval on which its penalty is smooth, or not at all.
        low, high = form.penalty.subgradients(self.theta)
        self.free, self.side = low == high, np.sign(self.theta)

    def expand(self) -> None:
        """Set each row's slope, its curvature D, and the change t that is wanted in its z."""
        self.z = z = self.block.z(self.theta)
        self.form.meter.passes += 1
        D, self.t = np.empty(len(z)), np.zeros(len(z))
        for part, span in self.parts:
            if kinks := self.kinks.get(span.start):
                low, high, kink = kinks.ends()
                D[span] = np.where(low < high, np.inf, 0.0)
                self.v[span] = np.where(low < high, self.v[span], low)
                self.t[span] = np.where(low < high, kink - z[span], 0.0)
            else:
                self.v[span], D[span] = part.shape.derivatives(z[span])
        self.D = np.where(self.weight > 0, self.weight * D, 0.0)
        self.r = self.block.moment(self.block.signed(self.v)) + self.form.linear

    def linearise(self) -> None:
        """Pick out the rows and the coordinates that a step can use."""
        self.rows, self.columns = self.D.nonzero()[0], np.append(self.free[:-1].nonzero()[0], -1)
        block = self.block.columns(self.columns[:-1])
        self.used = block if len(self.rows) == len(block) else block.take(self.rows)

    def flops(self) -> float:
        return cheapest(self.used, self.D[self.rows], self.form.penalty.ridge[self.columns])[1]

    def factor(self, damping: float) -> None:
        ridge, unit = (
            each[self.columns] for each in (self.form.penalty.ridge, self.form.usual_curvature)
        )
        self.system = SaddleSystem(self.used, self.D[self.rows], ridge, unit, damping)

    def _solve(self, t: Array, c: Array) -> tuple[Array, Array]:
        """Return the changes in the free coordinates, and in the slopes of the rows in use."""
        step, change = self.system.solve(self.used.signed(t[self.rows]), c[self.columns])
        return step, self.used.signed(change) / self.weight[self.rows]

    def converge(self) -> bool:
        """Take steps with one factor. Return whether they came down to rounding level."""
        penalty, spread, last = self.form.penalty, self.form.spread[self.columns], np.inf
        for _ in range(_MOST_STEPS):
            slope = self.r + penalty.ridge * self.theta + penalty.lasso * self.side
            step, change = self._solve(self.t, slope)
            self.theta = self.theta.copy()
            self.theta[self.columns] += step
            self.v[self.rows] += change
            self.expand()
            size = np.abs(self.theta[self.columns] * spread).max() + EPS * self.form.scale
            length = np.abs(step * spread).max() / size
            if not length < last / 4 or length < EPS:
                break
            last = length
        return bool(length < 1e3 * _NOISE)

    def radius(self) -> Array:
        """Bound the rounding error of r as a proof does."""
        pulls = self.weight * self.v
        sizes = [(p.source, float(np.linalg.norm(pulls[span]))) for p, span in self.parts]
        sizes += [(mean.source, abs(float(m)) * mean.size) for m, mean in self.form.means]
        return np.asarray(sum(source.sum_error * size * source.norms for source, size in sizes))

    def mend(self) -> bool:
        """Change the face where θ or v has left it. Return whether there was any such place."""
        penalty, theta, changed = self.form.penalty, self.theta, False
        if self.kinks:
            blur = _NOISE * self.block.magnitudes().scores(np.abs(theta))
        for _, span in self.parts:
            if kinks := self.kinks.get(span.start):
                counted = self.weight[span] > 0
                doubt = np.where(counted, blur[span], np.inf)
                changed |= kinks.mend(self.z[span], self.v[span], doubt)
        crossed = (penalty.lasso > 0) & (theta * self.side < 0)
        self.theta = penalty.project(np.where(crossed, 0.0, theta))
        low, high = penalty.subgradients(self.theta)
        push = -self.r - clamp(-self.r, low, high)
        leaving, entering = self.theta != theta, ~self.free & (np.abs(push) > self.radius())
        self.side = np.where(entering & (self.theta == 0), np.sign(push), np.sign(self.theta))
        self.free = (low == high) | entering
        return changed or bool(leaving.any() or entering.any())

    def hints(self) -> dict[int, Multipliers]:
        """Return the slopes, moved so that no rounding in a proof can make them infeasible."""
        penalty, v = self.form.penalty, self.v.copy()
        low, high = penalty.slopes_at_infinity()
        margin = np.minimum(_MARGIN * self.radius() + _NOISE * penalty.lasso, (high - low) / 2)
        miss = (self.r + clamp(-self.r, low + margin, high - margin)) * (low < high)
        if miss[self.columns].any():
            v[self.rows] += self._solve(0 * self.t, miss)[1]
        return self.stack.hints(self.block.signed(v))


def _is_stationary(form: Form, iterate: Iterate) -> bool:
    """Whether the pass on which a method stopped shows a gradient that is only rounding."""
    at = iterate.expansion
    if not (at and at.parts == form.parts and form.has_smooth_penalties):
        return False
    sizes = (
        np.sqrt(s.slope_squares) * p.source.norms for s, p in zip(at.sums, at.parts, strict=True)
    )
    return at.theta is iterate.theta and bool((np.abs(at.gradient) <= _NOISE * sum(sizes)).all())


def finish(form: Form, iterate: Iterate, run: Run) -> Iterate | None:
    """Return the optimum on the iterate's face, or None if that is dear or cannot be found."""
    rows = [part.rows for part in form.data]
    entries = form.n_entries + sum(_SPARSE * r.n_entries for r in rows if r.storage == "sparse")
    cheap = run.finishes and run.tol <= LOOSE and form.in_memory and 0 < entries <= _MOST_ENTRIES
    if iterate.is_exact or not cheap or form.is_blockwise or _is_stationary(form, iterate):
        return None
    budget = max(_ALWAYS_CHEAP, _PASS * form.n_entries * run.meter.passes / 2)
    face = _Face(form, iterate, run.size)
    dampings = list(_DAMPINGS)
    try:
        for _ in range(_MOST_FACES):
            face.expand()
            face.linearise()
            if not (flops := face.flops()) <= budget or not run.meter.affords(flops):
                return None
            face.factor(dampings[0])
            converged = face.converge()
            if not np.isfinite(face.r).all():
                return None
            if face.mend():
                continue
            if converged or len(dampings) == 1:
                # At a vertex that more kinks meet in than it needs, a zero comes out as rounding.
                dust = np.abs(face.theta) * form.spread <= _NOISE * form.scale
                theta = form.penalty.project(face.theta * ~(dust & (form.penalty.lasso > 0)))
                found = replace(iterate, theta=theta + 0.0, hints=face.hints(), is_exact=True)
                return replace(found, next_theta=None, expansion=None)
            dampings.pop(0)
    except np.linalg.LinAlgError:
        pass
    return None
