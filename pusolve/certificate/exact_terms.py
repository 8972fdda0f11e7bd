"""A problem's terms in exact arithmetic, and the three things that ``verify`` evaluates on them.

Every mean, norm and constraint is read as rows: Σ weightᵢ·g(tᵢ), where t = A·θ + shift and tᵢ is
one row or a group of them. θ holds each output's coefficients in turn, and then any intercepts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb, fmpq, fmpq_mat
from scipy import sparse

from pusolve.certificate import exact_groups as joints
from pusolve.certificate import exact_losses as formulas
from pusolve.certificate.exact_groups import Joint, Vector
from pusolve.certificate.exact_losses import ONE, ZERO, Formula, Number, exact
from pusolve.problems import (
    Ball,
    Bounds,
    Cones,
    GroupNorm,
    MeanLoss,
    MeanScore,
    Norm,
    OutputLoss,
    Problem,
    Term,
)

_ROUNDING = fmpq(4, 2**52)  # The convexity rule counts a smaller share of the multipliers as zero.


class NotCoveredError(Exception):
    """The problem has a term that no proof here covers."""


def rationals(values: Any, length: int) -> Vector:
    """Return one float, or one for each row, as a vector of rationals."""
    if not np.ndim(values):
        return np.full(length, exact(float(values)), dtype=object)
    return np.array([exact(x) for x in np.asarray(values, dtype=float).tolist()], dtype=object)


class Matrix:
    """A matrix of floats, held as integers times one power of two. Its products are exact."""

    def __init__(self, floats: Any) -> None:
        self.floats = floats
        entries = floats.tocoo(copy=True)  # SciPy may sort the original in place.
        self._rows, self._columns = entries.coords
        fractions, exponents = np.frexp(entries.data)
        least = int(exponents.min(initial=0))
        digits = np.ldexp(fractions, 53).astype(np.int64).astype(object)
        self._integers = digits << (exponents - least).astype(object)
        self._unit = fmpq(2) ** (least - 53)

    def times(self, vector: Vector) -> Vector:
        return self._product(vector, self._columns, self._rows, self.floats.shape[0])

    def transposed_times(self, vector: Vector) -> Vector:
        return self._product(vector, self._rows, self._columns, self.floats.shape[1])

    def _product(self, vector: Vector, source: Any, target: Any, length: int) -> Vector:
        numerators, denominator = fmpq_mat(len(vector), 1, vector.tolist()).numer_denom()
        integers = np.array([int(x) for x in numerators.entries()], dtype=object)
        sums, used = np.zeros(length, dtype=object), (integers != 0)[source]
        np.add.at(sums, target[used], self._integers[used] * integers[source[used]])
        return sums * (self._unit / denominator)


@dataclass(eq=False)
class Sum:
    """Σ weightᵢ·formula(aᵢ·θ + shiftᵢ), which stands for the rows ``ids`` of ``atom``.

    ``owner`` is the position of its term: the risks come first, then the penalty, and last the
    constraints. A weight is negative only under the linear formula. A joint formula takes the rows
    of each of its ``groups`` together, and they share one weight.
    """

    floats: Any
    shift: Vector
    weight: Vector
    formula: Formula | Joint
    owner: int
    atom: Any = None
    ids: Any = ...
    groups: Sequence[np.ndarray] = ()

    @property
    def name(self) -> str:
        """The name of a joint formula, or nothing."""
        return self.formula.name if isinstance(self.formula, Joint) else ""

    @property
    def is_plain(self) -> bool:
        """Whether each row is one coefficient: a norm or a bound without a matrix."""
        return isinstance(self.atom, Norm | Bounds) and self.atom.matrix is None

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix(self.floats)

    def arguments(self, theta: Vector) -> Vector:
        return self.matrix.times(theta) + self.shift

    def split(self, weight: Vector, values: Vector) -> Iterator[tuple[fmpq, Any]]:
        """Yield the weight and the values of each row, or of each group, that has a weight."""
        grouped = ((weight[rows[0]], values[rows]) for rows in self.groups)
        pairs = grouped if self.name else zip(weight, values, strict=True)
        return (pair for pair in pairs if pair[0])


def _grouped(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _formula(atom: MeanLoss | Norm) -> Formula:
    if isinstance(atom, Norm):
        return formulas.power(atom.q)
    if atom.loss.name not in formulas.LOSSES:
        raise NotCoveredError(
            f"The {atom.loss.name} loss is not one of the built-in convex losses."
        )
    return formulas.LOSSES[atom.loss.name](*atom.loss.parameters)


def _equal(a: Any, b: Any) -> bool:
    """Whether two matrices, vectors or shared numbers hold the same values. None equals None."""
    if a is b or a is None or b is None:
        return a is b
    if np.ndim(a) and np.ndim(b) and a.shape != b.shape:
        return False
    if np.ndim(a) == 2:
        a, b = (sparse.csr_array(each, dtype=float, copy=True) for each in (a, b))
        return not (a != b).nnz
    return bool(np.all(a == b))


def _alike(a: Any, b: Any) -> bool:
    """Whether two atoms are equal, but for their labels."""
    if isinstance(a, Norm) and isinstance(b, Norm):
        return a.q == b.q and _equal(a.weights, b.weights) and _equal(a.matrix, b.matrix)
    if not (type(a) is type(b) is MeanLoss):
        return a is b
    return (a.loss.name, a.loss.parameters) == (b.loss.name, b.loss.parameters) and all(
        _equal(getattr(a.rows, k), getattr(b.rows, k)) for k in ("X", "weight", "offset")
    )


def _labels(atom: Any) -> Any:
    return atom.rows.y if isinstance(atom, MeanLoss) else 0.0


class ExactProblem:
    """Minimise max(risks) + lam·penalty under the constraints, read from the terms as typed."""

    def __init__(self, problem: Problem) -> None:
        statement = problem.statement
        self.n_outputs, self._columns = statement.n_outputs or 1, problem.n_features
        self.n_features = self.n_outputs * self._columns
        self._intercept = self.n_outputs * problem.fit_intercept
        self.width, self.lam = self.n_features + self._intercept, exact(problem.lam)
        # The floor of the non-negative risk and the default penalty are single terms.
        penalty = statement.penalty if problem.penalty is None else problem.penalty
        typed = (*statement.risks[:-1], problem.risk, penalty)
        self.constants = [*(exact(term.constant) for term in typed), ZERO]
        self.sums: list[Sum] = []
        for owner, merged in enumerate((*statement.risks, statement.penalty)):
            self.sums += self._merge(typed[owner], merged, owner)
        self.walls: list[Sum] = []
        for each in problem.constraints:
            self.walls += (self._walls if isinstance(each, Bounds) else self._joint)(
                each, len(typed)
            )
        self.sums += self.walls

    def _merge(self, typed: Term, merged: Term, owner: int) -> Iterator[Sum]:
        """Apply the convexity rule. ``merged`` only says which labels the dual was stated for."""
        kept = merged.select(MeanLoss | Norm | GroupNorm)  # type: ignore[arg-type]
        groups: list[tuple[Any, Any, list[fmpq]]] = [(a, _labels(a), []) for _, a in kept]
        for multiplier, atom in typed.multiples:
            factor = exact(multiplier)
            if isinstance(atom, MeanScore):
                yield self._linear(atom, factor, atom.rows.y if atom.labelled else 1.0, owner)
                continue
            a: Number = _formula(atom).composite if type(atom) is MeanLoss else None
            y = _labels(atom)
            alike = [group for group in groups if _alike(group[0], atom)]
            found = [group for group in alike if _equal(group[1], y)]
            found += [group for group in alike if a is not None and _equal(group[1], -y)]
            if not found:  # Where the multipliers cancel, it is ℓ(−f) that the rule drops.
                found = [(atom, y if a is None or _equal(y, -1.0) else -y, [])]
                groups += found
            found[0][2].append(factor)
            if not _equal(found[0][1], y):  # ℓ(m) = ℓ(−m) − a·m.
                yield self._linear(atom, -a * factor, y, owner)
        for atom, y, factors in groups:
            net = sum(factors, ZERO)
            if abs(net) <= _ROUNDING * sum(map(abs, factors)):
                continue
            if net < 0:
                raise NotCoveredError(f"In exact arithmetic, {atom!r} has a negative multiplier.")
            if isinstance(atom, Norm):
                A = self._on_coefficients(atom.matrix)
                shift, weight = (rationals(self._each(v, A), A.shape[0]) for v in (0, atom.weights))
                yield Sum(A, shift, net * weight, _formula(atom), owner, atom)
            elif isinstance(atom, GroupNorm):
                yield from self._joint(atom, owner, net)
            elif atom.loss.name == "multinomial":
                yield self._classes(atom, net, owner)
            else:
                yield from self._loss(atom, net, y, owner)

    def _for_outputs(self, matrix: Any) -> Any:
        """Return the matrix that applies one to each output's coefficients in turn."""
        return sparse.block_diag([sparse.csr_array(matrix, dtype=float)] * self.n_outputs, "csr")

    def _each(self, values: Any, A: Any) -> np.ndarray:
        """Repeat for each output one value for all rows, or one for each."""
        return np.tile(np.broadcast_to(values, A.shape[0] // self.n_outputs), self.n_outputs)

    def _on_coefficients(self, matrix: Any) -> Any:
        M = self._for_outputs(sparse.eye_array(self._columns) if matrix is None else matrix)
        return sparse.csr_array((M.data, M.indices, M.indptr), (M.shape[0], self.width), copy=True)

    def _scores(self, atom: Any, factor: fmpq) -> tuple[Any, Vector, Vector]:
        """Return A and the shift that give f + offset, and the weights of factor·mean."""
        rows, offset = atom.rows, atom.rows.offset
        if hasattr(rows, "outputs"):
            raise NotCoveredError("Give verify() the problem with its outputs as they were typed.")
        if isinstance(atom, OutputLoss):
            offset = 0.0 if (table := atom.tables()[1]) is None else table.T.ravel()
        columns = rows.X, np.ones((rows.n_rows, int(self._intercept > 0)))
        A = sparse.hstack([self._for_outputs(each) for each in columns], format="csr")
        weight = rationals(rows.weight, rows.n_rows)
        weight = np.tile(weight * (factor / weight.sum()), self.n_outputs)
        return A, rationals(offset, len(weight)), weight

    def _linear(self, atom: Any, factor: fmpq, y: Any, owner: int) -> Sum:
        """Return factor·mean y·(f + offset)."""
        A, offset, weight = self._scores(atom, factor)
        return Sum(A, offset, weight * rationals(y, len(weight)), formulas.LINEAR, owner)

    def _loss(self, atom: MeanLoss, factor: fmpq, y: Any, owner: int) -> Iterator[Sum]:
        A, shift, weight = self._scores(atom, factor)
        y = atom.tables()[0].T.ravel() if isinstance(atom, OutputLoss) else y
        formula, labels = _formula(atom), rationals(y, len(weight))
        if formula.argument == "margin":  # The labels are ±1, so the product is exact.
            A, shift = sparse.diags_array(np.broadcast_to(y, len(weight))) @ A, labels * shift
        elif formula.argument == "residual":
            A, shift = -A, labels - shift
        elif formula.per_label:
            yield Sum(A, shift, weight * labels, formula.per_label, owner, atom)
        else:
            yield self._linear(atom, -factor, y, owner)
        is_linear = formula.pieces is formulas.LINEAR.pieces
        yield Sum(A, shift, weight, formulas.LINEAR if is_linear else formula, owner, atom)

    def _classes(self, atom: Any, factor: fmpq, owner: int) -> Sum:
        A, shift, weight = self._scores(atom, factor)
        if not isinstance(atom, OutputLoss):  # Its rows are the differences already.
            runs = np.arange(len(weight)).reshape(-1, atom.loss.shape.size)
            return Sum(A, shift, weight, joints.CLASSES, owner, atom, groups=list(runs))
        n, places = atom.rows.n_rows, np.arange(len(weight))
        own = np.tile(atom.rows.y.astype(int) * n + np.arange(n), self.n_outputs)
        ids = np.flatnonzero(places != own)
        # Two outputs share no column, so the difference of their rows is exact.
        rows = A[ids] - A[own[ids]], shift[ids] - shift[own[ids]], weight[ids]
        return Sum(*rows, joints.CLASSES, owner, atom, ids, _grouped(ids % n))

    def _joint(self, atom: Any, owner: int, factor: fmpq = ONE) -> Iterator[Sum]:
        """Yield a group penalty, whose groups span the outputs, or a constraint on each output."""
        A = self._on_coefficients(atom.matrix)
        outputs, rows = np.divmod(np.arange(A.shape[0]), A.shape[0] // self.n_outputs)
        labels = rows if atom.labels is None else self._each(atom.labels, A)
        weights = self._each(atom.weights, A) if isinstance(atom, GroupNorm) else labels >= 0
        if isinstance(atom, Ball):
            formula, labels = joints.ball(exact(atom.radius), atom.norm), outputs
        elif isinstance(atom, Cones):
            formula, labels = joints.CONE, labels * self.n_outputs + outputs
        else:
            formula = joints.LENGTH
        shift, weight = (
            rationals(each, len(rows)) for each in (self._each(atom.center, A), weights)
        )
        # Each output's ball is a sum of its own.
        for k in range(self.n_outputs) if isinstance(atom, Ball) else [outputs]:
            if len(ids := np.flatnonzero((weights != 0) & (outputs == k))):
                terms = A[ids], -shift[ids], factor * weight[ids], formula, owner, atom, ids
                yield Sum(*terms, _grouped(labels[ids]))

    def _walls(self, bounds: Bounds, owner: int) -> Iterator[Sum]:
        A = self._on_coefficients(bounds.matrix)
        lower, upper = (self._each(end, A) for end in (bounds.lower, bounds.upper))
        for formula, end, chosen in (
            (formulas.EXACTLY_ZERO, upper, lower == upper),
            (formulas.AT_MOST_ZERO, upper, lower != upper),
            (formulas.AT_LEAST_ZERO, lower, lower != upper),
        ):
            if n := len(ids := np.flatnonzero(chosen & np.isfinite(end))):
                shift, weight = rationals(-end[ids], n), rationals(1.0, n)
                yield Sum(A[ids], shift, weight, formula, owner, bounds, ids)

    def vector(self, coef: Any, intercept: Any) -> np.ndarray:
        """Return a model as θ, followed by its intercepts even if θ has none."""
        return np.append(coef, intercept + np.zeros(self.n_outputs))

    def factors(self, shares: Sequence[fmpq] | None) -> list[fmpq]:
        """Return what multiplies each owner in a mixture of the risks, or in no objective."""
        if shares is None:
            return [ZERO] * (len(self.constants) - 1) + [ONE]
        return [*shares, self.lam, ONE]

    def risks(self, theta: Vector) -> list[Number]:
        """Return each risk plus the penalty."""
        totals = list(self.constants)
        for each in self.sums:
            if each not in self.walls:
                rows = each.split(each.weight, each.arguments(theta))
                totals[each.owner] += sum(q * each.formula.value(t) for q, t in rows)
        return [risk + self.lam * totals[-2] if self.lam else risk for risk in totals[:-2]]

    def objective(self, theta: Vector) -> Number:
        first, last = (risks := self.risks(theta))[0], risks[-1]
        if len(risks) == 1 or first >= last:
            return first
        return last if last >= first else arb(first).max(arb(last))

    def is_feasible(self, theta: Vector) -> bool:
        rows = ((w, t) for w in self.walls for _, t in w.split(w.weight, w.arguments(theta)))
        return all(wall.formula.value(t) == 0 for wall, t in rows)

    def falls_along(self, ray: Vector) -> bool:
        """Whether, from any feasible point, a ray stays feasible and the objective goes to −∞."""
        steepest = self._steepest_along(ray)
        return steepest is not None and steepest < 0

    def fades_along(self, ray: Vector) -> bool:
        """Whether a ray leads from every feasible point to a better one.

        A piece that is curved everywhere never reaches the slope that bounds it.
        """
        steepest, factors = self._steepest_along(ray), self.factors([ONE] * len(self.constants[2:]))
        curved = (e for e in self.sums if any(p.softness is None for p in e.formula.pieces))
        moves = any((e.weight * factors[e.owner] * e.matrix.times(ray) != 0).any() for e in curved)
        return steepest is not None and steepest <= 0 and moves and len(self.constants) == 3

    def _steepest_along(self, ray: Vector) -> fmpq | None:
        """Bound the objective's slope along a ray, by each piece's ends. None is no bound."""
        slopes, factors = (
            [ZERO] * len(self.constants),
            self.factors([ONE] * len(self.constants[2:])),
        )
        for each in self.sums:
            weight = each.weight * factors[each.owner]
            rows = list(each.split(weight, each.matrix.times(ray)))
            if isinstance(each.formula, Joint):
                for q, t in rows:
                    if (slope := each.formula.recession(t)) is None:
                        return None
                    slopes[each.owner] += q * (
                        slope.upper().fmpq() if isinstance(slope, arb) else slope
                    )
                continue
            rows = [(q, t) for q, t in rows if t]
            for piece in each.formula.pieces:
                for q, t in rows:
                    if (end := piece.high if t > 0 else piece.low) is None:
                        return None
                    slopes[each.owner] += q * end * t
        return max(slopes[:-2]) + slopes[-2]

    def bound(self, shares: Sequence[fmpq] | None, dual: Sequence[Sequence[Vector]]) -> Number:
        """Return the lower bound that a dual proves, or None if it is not exactly feasible.

        The largest risk is at least any mixture of the risks, and each piece at least v·t less its
        conjugate at v. If the terms in θ cancel in the sum of these, what is left is a lower bound.
        ``dual`` has a vector v for each piece of each sum. With ``shares`` None, the objective is
        taken as zero, so that a positive bound proves that no point is feasible.
        """
        if shares is not None and (min(shares) < 0 or sum(shares) != 1):
            return None
        factors, moment = self.factors(shares), np.full(self.width, ZERO)
        total = sum(a * b for a, b in zip(factors, self.constants, strict=True))
        for each, vectors in zip(self.sums, dual, strict=True):
            used = np.flatnonzero(weight := each.weight * factors[each.owner])
            moment += each.matrix.transposed_times(weight * sum(vectors))
            if isinstance(each.formula, Joint):
                total += (weight * each.shift) @ vectors[0]
                for q, v in each.split(weight, vectors[0]):
                    if (cost := each.formula.conjugate(v)) is None:
                        return None
                    total -= q * cost
                continue
            for (low, high, conjugate, *_), v in zip(each.formula.pieces, vectors, strict=True):
                if any(
                    (low is not None and x < low) or (high is not None and x > high)
                    for x in v[used]
                ):
                    return None
                # Short fractions come first, which keeps the sum quick.
                order = sorted(used, key=lambda i: v[i].height_bits())
                total += sum(weight[i] * (v[i] * each.shift[i] - conjugate(v[i])) for i in order)
        return None if moment.any() else total
