"""Take an answer that is nearly optimal to rounding level, by Newton's method on its face.

The face is the coordinates that lie on a kink or a bound, and the rows that lie on a kink or a
wall. Each is read from the answer and its dual, and changed where a step shows it to be wrong.
"""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, clamp
from pusolve.rows import Block, add_all
from pusolve.solvers.native.faces import NOISE, Kinks, Rounds
from pusolve.solvers.native.factors import Reductions
from pusolve.solvers.native.saddle import SaddleSystem, cheapest
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import Run

_ALWAYS_CHEAP = 1e9  # Operations, in matrix products: some tens of milliseconds.
_PASS = 25  # What a pass over the rows costs for each entry, in such operations.
_MOST_ENTRIES = 2**21  # With more entries than this, the passes of the steps themselves are dear.
_SPARSE = 8  # An entry of sparse data counts for so many more.
_LOOSE = 1e-5  # Whoever asks for less than this does not want rounding level.
_DAMPINGS = 1e-11, 1e-16  # The second is for a face so ill-conditioned that the first stalls.
_FILL = 16  # Under that one, a sparse factorisation must pivot, and may fill in so much more.
_UNSEEN = 1e-9  # No damping here resolves a direction that moves the scores so little.
_MOST_FACES, _MOST_STEPS = 8, 6
_WILD = 100  # No change of face multiplies the slopes by so much.
_MOSTLY = 0.9  # With this share of the rows in use, a copy of those costs more than the others.
_MARGIN = 4  # The dual is aimed inside by this many times the proof's bound on its rounding.


class _Face:
    """θ, the slopes v of all rows, and which of them are held."""

    def __init__(self, form: Form, iterate: Iterate, run: Run) -> None:
        self.form, self.stack = form, Stack.of(form, iterate)
        self.block, self.theta = self.stack.block, form.penalty.project(iterate.theta)
        self.weight = np.broadcast_to(self.block.weight, len(self.block))
        self.z = self.block.z(self.theta)
        self.parts = list(zip(form.parts, self.stack.spans, strict=True))
        slopes = [iterate.slopes(p.label, p.rows.whole(), self.z[span]) for p, span in self.parts]
        self.v = np.concatenate(slopes)
        risk = sum(self.weight[span] @ part.shape.value(self.z[span]) for part, span in self.parts)
        size = run.size or form.usual_size(form.total(risk, self.theta)) or 1.0
        # The first rows may be squares whose Hessian the method has. They stay out of the system.
        grams = Reductions.of(form, iterate).grams
        known = list(takewhile(grams.__contains__, form.parts))
        self.grams, self.first = [grams[p][0] for p in known], sum(p.rows.n_rows for p in known)
        self.kinks: dict[int, Kinks] = {}
        self.rounds: dict[int, Rounds] = {}
        for part, span in self.parts:
            given = form, part, self.z[span], self.v[span], size
            if part.shape.is_blockwise:
                self.rounds[span.start] = Rounds(*given, run.tol)
            elif part.shape.is_polyhedral or part.shape.is_constraint:
                self.kinks[span.start] = Kinks(*given)
        # Each coordinate moves within an interval on which its penalty is smooth, or not at all.
        low, high = form.penalty.subgradients(self.theta)
        self.free, self.side = low == high, np.sign(self.theta)

    def expand(self) -> None:
        """Set each row's slope, its curvature D, and the change t that is wanted in its z."""
        z = self.z
        self.form.parts[0].rows.meter.passes += 1
        D, self.t, self.rooms = np.zeros((3, len(z)))
        for part, span in self.parts:
            if sharp := self.kinks.get(span.start) or self.rounds.get(span.start):
                sharp.expand(z[span], self.v[span], D[span], self.t[span])
                self.rooms[span] = sharp.room if isinstance(sharp, Rounds) else 0.0
            else:
                self.v[span], D[span] = part.shape.derivatives(z[span])
        self.D = np.where(self.weight > 0, self.weight * D, 0.0)
        self.r = self.block.moment(self.block.signed(self.v)) + self.form.linear

    def linearise(self) -> None:
        """Pick out the rows and the coordinates that a step can use."""
        block, self.columns = self.block, np.append(self.free[:-1].nonzero()[0], -1)
        self.rows = self.first + self.D[self.first :].nonzero()[0]
        if len(self.rows) > _MOSTLY * len(block) and not self.first:
            self.rows = np.arange(len(block))
        self.sums = [s for k, each in self.rounds.items() for s in each.mixtures(k, len(block))]
        used = [block if len(self.rows) == len(block) else block.take(self.rows)]
        used += [block.mixed(sums) for sums, *_ in self.sums]
        self.used = Block.stack([each.columns(self.columns[:-1]) for each in used])
        self.bends = np.concatenate([self.D[self.rows], *(D for _, D, _ in self.sums)])

    def flops(self) -> float:
        ridge = self.form.penalty.ridge[self.columns]
        return cheapest(self.used, self.bends, ridge, has_gram=bool(self.first))[1]

    def factor(self, damping: float) -> None:
        ridge, unit = self.form.penalty.ridge, self.form.usual_curvature
        given = ridge[self.columns], unit[self.columns], damping
        gram = add_all(self.grams)[self.columns][:, self.columns] if self.first else None
        self.system = SaddleSystem(self.used, self.bends, *given, gram=gram)

    def _solve(self, share: float, c: Array) -> tuple[Array, Array]:
        """Return the changes in θ and in the slopes of the system's rows, for a share of t."""
        t = [self.t[self.rows], *(self.rooms[rows] * (D > 0) for _, D, rows in self.sums)]
        given = share * self.used.signed(np.hstack(t)), c[self.columns]
        step = np.zeros(len(c))
        step[self.columns], pulls = self.system.solve(*given, softly=not share or bool(self.sums))
        own, *others = np.split(self.used.signed(pulls), np.cumsum([*map(len, t)])[:-1])
        change = np.zeros(len(self.v))
        change[self.rows] = own
        for each, (sums, *_) in zip(others, self.sums, strict=True):
            change += each @ sums
        return step, np.where(change, change / self.weight, 0.0)

    def converge(self) -> bool:
        """Take steps with one factor. Return whether they came down to rounding level."""
        penalty, spread, last = self.form.penalty, self.form.spread[self.columns], np.inf
        self.before = self.theta, self.z, self.v.copy()
        is_plain, last_seen = not (self.kinks or self.rounds or penalty.ridge[:-1].any()), np.inf
        for _ in range(_MOST_STEPS):
            slope = self.r + penalty.ridge * self.theta + penalty.lasso * self.side
            step, change = self._solve(1.0, slope)
            self.theta, self.v, before = self.theta + step, self.v + change, self.z
            self.z = self.block.z(self.theta)
            self.expand()
            size = np.abs(self.theta[self.columns] * spread).max() + EPS * self.form.scale
            length = np.abs(step[self.columns] * spread).max() / size
            if length < last < np.inf and length * length / last < EPS:  # The next would be less.
                return True
            # Along a dependence the steps are magnified rounding, which less damping makes worse.
            seen = np.abs(self.z - before).max() / size if is_plain else np.inf
            if seen < _UNSEEN * length:
                return True
            if not (length < last / 4 or seen < last_seen / 100) or length < EPS:
                break
            last, last_seen = length, seen
        return bool(length < 1e3 * NOISE)

    def radius(self) -> Array:
        """Bound the rounding error of r as a proof does."""
        squares = (self.weight * self.v) ** 2  # A part may hold only some of its source's rows.
        means = ((part.source, squares[span].mean()) for part, span in self.parts)
        sizes = [(source, (mean * source.given.n_rows) ** 0.5) for source, mean in means]
        sizes += [(mean.source, abs(float(m)) * mean.size) for m, mean in self.form.means]
        return np.asarray(sum(source.sum_error * size * source.norms for source, size in sizes))

    def _cut_short(self, kinked: list[tuple[Kinks, slice]]) -> None:
        """Take back most of a step on a face that held too many rows, or too few."""
        (theta, z, v), room = self.before, max(len(self.columns) - np.isinf(self.D).sum(), 1)
        # Held rows that contradict each other drive their slopes apart. Only the first must go.
        if np.abs(self.v).max() > _WILD * np.abs(v).max():
            share = min(1.01 * min(each.first_out(v[s], self.v[s]) for each, s in kinked), 1)
        elif len(ends := np.hstack([each.crossings(z[s], self.z[s]) for each, s in kinked])) > room:
            share = np.sort(ends)[room - 1 : room + 1].mean()
            self.theta, self.z = theta + share * (self.theta - theta), z + share * (self.z - z)
        else:
            return
        self.v = v + share * (self.v - v)
        self.expand()

    def mend(self) -> bool:
        """Change the face where θ or v has left it. Return whether there was any such place."""
        kinked = [(self.kinks[s.start], p, s) for p, s in self.parts if s.start in self.kinks]
        if kinked:
            self._cut_short([(kinks, span) for kinks, _, span in kinked])
        penalty, theta, changed = self.form.penalty, self.theta, False
        for kinks, part, span in kinked:
            blur = NOISE * part.rows.whole().magnitudes().scores(np.abs(theta))
            doubt = np.where(self.weight[span] > 0, blur, np.inf)
            changed |= kinks.mend(self.z[span], self.v[span], doubt)
        crossed = (penalty.lasso > 0) & (theta * self.side < 0)
        self.theta = penalty.project(np.where(crossed, 0.0, theta))
        self.z = self.z if np.array_equal(self.theta, theta) else self.block.z(self.theta)
        low, high = penalty.subgradients(self.theta)
        push = -self.r - clamp(-self.r, low, high)
        leaving, entering = self.theta != theta, ~self.free & (np.abs(push) > self.radius())
        self.side = np.where(entering & (self.theta == 0), np.sign(push), np.sign(self.theta))
        self.free = (low == high) | entering
        return changed or bool(leaving.any() or entering.any())

    def hints(self) -> dict[int, Multipliers]:
        """Return the slopes, moved so that no rounding in a proof can make them infeasible."""
        penalty, v = self.form.penalty, self.v.copy()
        low, high = penalty.safe_slopes(self.theta)
        margin = np.minimum(_MARGIN * self.radius() + NOISE * penalty.lasso, (high - low) / 2)
        miss = (self.r + clamp(-self.r, low + margin, high - margin)) * (low < high)
        if miss[self.columns].any():
            step, change = self._solve(0.0, miss)
            v += change
            for part, span in self.parts[: len(self.grams)]:
                block = part.rows.whole()
                v[span] += (part.shape.curvature or 0.0) * block.signed(block.scores(step))
        return self.stack.hints(self.block.signed(v))


def _is_stationary(form: Form, iterate: Iterate) -> bool:
    """Whether the pass on which a method stopped shows a gradient that is only rounding."""
    at = iterate.expansion
    if not (at and at.parts == form.parts and form.has_smooth_penalties):
        return False
    sizes = (
        np.sqrt(s.slope_squares) * p.source.norms for s, p in zip(at.sums, at.parts, strict=True)
    )
    return at.theta is iterate.theta and bool((np.abs(at.gradient) <= NOISE * sum(sizes)).all())


def finish(form: Form, iterate: Iterate, run: Run) -> Iterate | None:
    """Return the optimum on the iterate's face, or None if that is dear or cannot be found."""
    rows = [part.rows for part in form.data]
    entries = form.n_entries + sum(_SPARSE * r.n_entries for r in rows if r.storage == "sparse")
    cheap = run.finishes and run.tol <= _LOOSE and form.in_memory and 0 < entries <= _MOST_ENTRIES
    # Classes are dear to write out, and an image has many more flat cells than it can hold.
    cells = sum(part.rows.n_rows for part in form.parts if part.shape.is_blockwise)
    is_image = 4 * cells > form.n_features and form.is_structured
    if is_image or any(part.shape.is_blockwise for part in form.data):
        return None
    if iterate.is_exact or not cheap or _is_stationary(form, iterate):
        return None
    budget = max(_ALWAYS_CHEAP, _PASS * form.n_entries * run.meter.passes / 2)
    face = _Face(form, iterate, run)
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
            if converged or len(dampings) == 1 or (form.is_structured and _FILL * flops > budget):
                # At a vertex that more kinks meet in than it needs, a zero comes out as rounding.
                is_sparse = (form.penalty.lasso > 0) | form.is_blockwise
                dust = np.abs(face.theta) * form.spread <= NOISE * form.scale
                is_charged = (ridge := form.penalty.ridge > 0) | (not ridge[:-1].any())
                is_zero = dust[is_charged].all() and not form.baseline  # It then costs nothing.
                theta = form.penalty.project(face.theta * ~(dust & (is_sparse | is_zero)))
                found = replace(iterate, theta=theta + 0.0, hints=face.hints(), is_exact=True)
                return replace(found, next_theta=None, expansion=None, is_given=False)
            dampings.pop(0)
    except np.linalg.LinAlgError:
        pass
    return None
