"""The duals, points and rays that ``verify`` tries, likeliest first. No proof rests on this file.

The solution's own come first, moved as little as makes them exact. If those settle nothing, the
problem is solved afresh, to many more digits than a float has.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq, fmpq_mat

from pusolve.certificate import exact_duals
from pusolve.certificate.exact_cones import lift
from pusolve.certificate.exact_duals import Duals, exact_matrix, leading, to_rationals
from pusolve.certificate.exact_groups import length
from pusolve.certificate.exact_losses import EXACTLY_ZERO, ONE, ZERO, exact
from pusolve.certificate.exact_terms import ExactProblem, Sum, Vector, rationals
from pusolve.problems import GroupNorm, MeanLoss, Norm, OutputLoss, Problem

Shares = Sequence[fmpq] | None

_ERRORS = (1e-16, 1e-24, 1e-36, 1e-50)  # Beside the objective: when a fresh solve is tried.
_PATIENCE = 30  # It is tried after this many steps too, since it may be on its way to infinity.
_MIXTURES = 24  # Each is a fresh solve. A secant that has not converged by then will not.
_DIVERGED = 1e6  # Slopes this far apart, beside the risk, come from a mixture without a minimum.
_STILL = 1e-9  # A ray that moves a row by this share of its terms is meant to leave it alone.
_MOVES = 30  # Each holds at least one more row on its wall, and usually all that need it.


class Candidate(NamedTuple):
    shares: Shares = None
    dual: list[list[Vector]] | None = None
    point: Vector | None = None
    ray: Vector | None = None


def _finite(values: Any, length: int) -> np.ndarray:
    """Return a hint, with zeros for whatever is missing or unusable."""
    if values is None or np.size(values) != length:
        return np.zeros(length)
    return np.nan_to_num(np.asarray(values, dtype=float).ravel(), posinf=0.0, neginf=0.0)


def _gradient(name: str, t: Vector) -> Vector:
    """Return about the gradient of a group's function, or of how far it breaks a constraint."""
    if name == "cone":
        return np.append(-ONE, _gradient("length", t[1:]))
    if name == "classes":
        odds = [arb(each - max(ZERO, *t)).exp() for each in (*t, ZERO)]
        return to_rationals(np.array(odds[:-1]) / sum(odds))
    if name == "diamond" or not t.any():
        return rationals(np.sign(t.astype(float)), len(t))
    return to_rationals(t / length(t))


def _slopes(each: Sum, theta: Vector) -> np.ndarray:
    if each.name:
        t, found = each.arguments(theta), np.full(len(each.weight), ZERO)
        for rows in each.groups:
            found[rows] = _gradient(each.name, t[rows])
        return found.astype(float)
    step, value = fmpq(1, 2**200), each.formula.value
    slopes = [(value(t + step) - value(t - step)) / (2 * step) for t in each.arguments(theta)]
    return _finite([float(arb(slope)) for slope in slopes], len(slopes))


def _cuts(each: Sum, t: Vector) -> Iterator[tuple[Vector, fmpq]]:
    """Yield a row and what it must fall by, for each group that breaks its constraint."""
    for rows in each.groups:
        if (excess := each.formula.value(t[rows])) != 0:
            normal = np.full(len(t), ZERO)
            normal[rows] = _gradient(each.name, t[rows])
            # The edge curves away from its tangent, so aim past it.
            yield each.matrix.transposed_times(normal), 2 * to_rationals(arb(excess))


class Search:
    """The candidates for one solution. ``end`` says why there were no more."""

    def __init__(
        self, terms: ExactProblem, problem: Problem, solution: Any, say: Callable[[str], None]
    ) -> None:
        self._terms, self._solution, self._say = terms, solution, say
        self._statement, self.end = problem.statement, "Solving it afresh did not settle it."
        self._floats = self._vector((solution.coef, solution.intercept))
        self._theta, self._units = rationals(self._floats, terms.width), np.ones(terms.width)

    def _vector(self, model: Any) -> np.ndarray:
        return _finite(self._terms.vector(*model)[: self._terms.width], self._terms.width)

    def _hints(self) -> dict[Sum, Vector]:
        """Return the stated dual of each sum that has one, times the share of its risk."""
        statement, solution = self._statement, self._solution
        owners = list(enumerate((*statement.risks, statement.penalty)))
        losses = [(k, atom) for k, term in owners for _, atom in term.select(MeanLoss)]
        lengths = [atom.rows.n_rows for _, atom in losses]
        count = self._terms.n_outputs
        dual = (
            _finite(solution.dual, count * sum(lengths)).reshape(-1, count) / statement.dual_scale
        )
        stated = dict(zip(losses, np.split(dual, np.cumsum(lengths)), strict=False))
        atoms = [(k, atom) for k, term in owners for _, atom in term.multiples]
        norms = [
            (k, a) for k, a in atoms if isinstance(a, Norm | GroupNorm) and a.matrix is not None
        ]
        multiplied = [*norms, *((len(owners), each) for each in statement.constraints)]
        multipliers = dict(zip(multiplied, solution.multipliers, strict=False))
        hints = {}
        for each in self._terms.sums:
            key, n = (each.owner, each.atom), len(each.weight)
            if key in stated and each.name:
                if solution.dual is not None:
                    hints[each] = rationals(stated[key].T.ravel()[each.ids], n)
            elif key in stated and each.formula.argument != "score":  # type: ignore[union-attr]
                is_table = isinstance(each.atom, OutputLoss)
                y = rationals(each.atom.tables()[0].T.ravel() if is_table else each.atom.rows.y, n)
                u = rationals(stated[key].T.ravel(), n)
                by_argument = {"margin": u * y, "residual": -u, "rate": u + y}
                hints[each] = by_argument[each.formula.argument]  # type: ignore[union-attr]
            elif key in multipliers and not each.is_plain:
                M = each.atom.matrix
                size = self._terms.n_features if M is None else count * M.shape[0]
                mu = rationals(_finite(multipliers[key], size)[each.ids], n)
                weight = each.weight * (self._terms.lam if each.owner == len(owners) - 1 else ONE)
                hints[each] = mu / np.where(weight != 0, weight, ONE)
        return hints

    def _shares(self, hints: dict[Sum, Vector]) -> Shares:
        """Return the mixture of the risks that the stated dual is for."""
        terms = self._terms
        if self._solution.status == "infeasible":
            return None
        if len(self._statement.risks) == 1:
            return [ONE]
        losses = [each for each in hints if isinstance(each.atom, MeanLoss) and each.owner < 2]
        if len(losses) < 2 or not hints[losses[0]].any():
            return [ZERO, ONE]
        if terms.width > self._statement.n_features:  # The intercept's moment must be zero.
            pull = sum(e.matrix.transposed_times(e.weight * hints[e])[-1] for e in losses)
            t = -pull / sum(e.weight.sum() for e in terms.sums if e.atom is None)
        else:  # Away from a kink, the dual is t times the slope.
            slopes = _slopes(losses[1], self._theta)
            ratios = (hints[losses[1]].astype(float) / slopes)[np.abs(slopes) > 1e-6]
            t = exact(np.median(ratios) if len(ratios) else 0.5)
        t = exact(min(max(float(t), 0.0), 1.0))
        return [1 - t, t]

    def _guess(self, hints: dict[Sum, Vector], shares: Shares) -> list[list[Vector]]:
        """Return the hints, with each shared out among its pieces and within their ends."""
        dual = []
        for each in self._terms.sums:
            if each in hints:
                share = shares[each.owner] if shares and each.owner < len(shares) else ONE
                left = hints[each] / (share or ONE)
            elif (
                each.formula.pieces[0].softness is not None and each.name != "length"
            ):  # Left to ``share_out``.
                left = rationals(0.0, len(each.weight))
            else:
                left = rationals(_slopes(each, self._theta), len(each.weight))
            vectors = []
            for low, high, *_ in each.formula.pieces:
                v = left if low is None else np.maximum(left, low)
                vectors.append(v := v if high is None else np.minimum(v, high))
                left = left - v
            dual.append(vectors)
        return dual

    def candidates(self) -> Iterator[Candidate]:
        terms, hints = self._terms, self._hints()
        shares = self._shares(hints)
        duals = Duals(terms, shares, self._floats)
        self._units = np.ldexp(1.0, np.frexp(duals.units)[1])
        if self._solution.status == "unbounded":
            self._say("making the point and the ray exact")
            ray = rationals(self._vector(self._solution.ray or (0.0, 0.0)), terms.width)
            yield Candidate(point=self._point(self._theta), ray=self._ray(ray))
        else:
            self._say("making the stated dual exactly feasible")
            v, spare = duals.share_out(duals.join(self._guess(hints, shares)))
            for aside in (spare, {})[: 1 + bool(spare)]:
                if (repaired := duals.repair(v.copy(), aside)) is not None:
                    self._say("evaluating that dual's bound")
                    yield Candidate(shares, duals.split(repaired))
            # A bound may be no more than the least value of every loss.
            v = duals.share_out(v * 0)[0]
            yield Candidate(shares, duals.split(v), self._point(self._theta))
        if not duals.fits(lift(terms)[0].width):
            self.end = (
                f"It is solved afresh only up to {exact_duals.MOST_COLUMNS} columns, and "
                f"{exact_duals.MOST_ENTRIES:,} rows times columns."
            )
        elif shares is None or len(shares) == 1:
            yield from self._afresh(duals, shares, _ERRORS)
        else:
            yield from self._mixtures(shares[1])

    def _afresh(
        self, duals: Duals, shares: Shares, errors: Sequence[float]
    ) -> Generator[Candidate, None, Vector]:
        """Yield ever better answers of a fresh solve, and return its last θ."""
        stated = self._solution.objective, self._solution.lower_bound
        scale = min((abs(each) for each in stated if 1e-100 < abs(each) < math.inf), default=1.0)
        due, theta = [scale * error for error in errors], self._theta
        lifted, back = lift(self._terms)
        conic = Duals(lifted, shares, np.pad(self._floats, (0, lifted.width - len(theta))))
        for step, (near, v, error) in enumerate(conic.interior_points(scale), 1):
            self._say(f"solving afresh: step {step}, error {error:.1e}")
            if error > due[0] and step % _PATIENCE:
                continue
            theta = to_rationals(near)[: len(theta)]
            repaired = duals.repair(duals.join(back(conic.split(to_rationals(v)))), {})
            dual = None if repaired is None else duals.split(repaired)
            ray = self._ray(theta) if self._solution.status == "unbounded" else None
            yield Candidate(shares, dual, self._point(theta), ray)
            if not (due := [each for each in due if each < error]):
                break
        return theta

    def _mixtures(self, t: fmpq) -> Iterator[Candidate]:
        """Search for the best mixture (1 − t)·A + t·B. The bound's slope in t is B − A."""
        sides: dict[bool, tuple[fmpq, Vector, Any, Any]] = {}
        for probe in range(_MIXTURES):
            duals = Duals(self._terms, [1 - t, t], self._floats)
            theta = yield from self._afresh(duals, [1 - t, t], _ERRORS[1:2])
            a, b = map(arb, self._terms.risks(theta))
            sides[rises := bool(b > a)] = t, theta, a, b - a
            if len(sides) == 1:
                stride = fmpq(100**probe, 10**8) * (1 if rises else -1)
                if t == (t := min(max(t + stride, ZERO), ONE)):
                    return
                continue
            (t0, theta0, a0, slope0), (t1, theta1, a1, slope1) = sides[True], sides[False]
            share = to_rationals(slope0 / (slope0 - slope1))
            yield Candidate(point=self._point(theta0 + share * (theta1 - theta0)))
            # By turns, the secant's root, and where the two tangents meet, which finds a kink.
            t = to_rationals((a1 - a0) / (slope0 - slope1)) if probe % 2 else t0 + share * (t1 - t0)
            diverged = slope0 - slope1 > _DIVERGED * min(abs(a0), abs(a1))
            t = exact(float(t if t0 < t < t1 and not diverged else (t0 + t1) / 2))
            if not t0 < t < t1:
                return

    def _point(self, theta: Vector) -> Vector | None:
        return self._within(theta, self._terms.walls, ONE)

    def _ray(self, ray: Vector) -> Vector | None:
        penalty = len(self._statement.risks)
        counted = [each for each in self._terms.sums if self._terms.lam or each.owner != penalty]
        return self._within(ray, counted, ZERO)

    def fading_rays(self) -> Iterator[Vector]:
        """Yield the stated ray, and one near it that holds still the rows which hardly move."""
        floats = self._vector(self._solution.ray or (0.0, 0.0))
        yield (ray := rationals(floats, len(floats)))
        still = []
        for each in self._terms.sums:
            A = each.floats
            rows = np.abs(A @ floats) <= _STILL * (abs(A) @ np.abs(floats))
            if self._terms.lam or each.owner != len(self._statement.risks):
                still.append(Sum(A[rows], each.shift[rows], each.weight[rows], EXACTLY_ZERO, 0))
        if (moved := self._within(ray, still, ZERO)) is not None:
            yield moved

    def _within(self, start: Vector, sums: list[Sum], shifted: fmpq) -> Vector | None:
        """Move a vector least, so that no row's argument has a sign where its dual has no end."""
        theta, units = start, rationals(self._units, len(start))
        held, misses = np.empty((0, len(start)), dtype=object), np.empty(0, dtype=object)
        for _ in range(_MOVES):
            before = len(held)
            for each in sums:
                first, shift = each.formula.pieces[0], shifted * each.shift
                if None not in first[:2]:
                    continue
                t = each.matrix.times(theta) + shift
                if each.name == "cone" or (each.name and shifted):
                    for new, miss in _cuts(each, t):
                        held = np.vstack([held, new * units])
                        misses = np.append(misses, new @ (start - theta) + miss)
                    continue
                wrong = ((t > 0) & (first.high is None)) | ((t < 0) & (first.low is None))
                if len(rows := np.flatnonzero(wrong & (each.weight != 0))):
                    if (len(held) + len(rows)) * len(start) > exact_duals.MOST_ENTRIES:
                        return None
                    new = exact_matrix(each.floats[rows].toarray())
                    held = np.vstack([held, new * units])
                    misses = np.append(misses, new @ start + shift[rows])
            if len(held) == before:
                return theta
            independent = leading(fmpq_mat(held.T.tolist()))[1]
            if not before < len(independent) <= exact_duals.MOST_COLUMNS:
                return None
            held, misses = held[independent], misses[independent]
            A = fmpq_mat(held.tolist())
            weights = (A * A.transpose()).solve(fmpq_mat(misses[:, None].tolist()))
            theta = start - units * np.array((A.transpose() * weights).entries())
        return None
