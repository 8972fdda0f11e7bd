"""Find an exactly feasible dual near a guess, or near the optimum. No proof rests on this file.

Each piece of each row is a row here, with a dual v between two ends. A dual is feasible if the
moment Σ weightᵢ·vᵢ·aᵢ + linear is zero. Balls serve as long floats, whose radii are ignored.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from flint import arb, arb_mat, fmpq, fmpq_mat
from scipy import sparse

from pusolve.certificate.exact_cones import Ease, closing, freedom, inside, middles, scaling
from pusolve.certificate.exact_losses import LINEAR, ONE, ZERO, Piece
from pusolve.certificate.exact_terms import ExactProblem, Matrix, Vector, rationals

# Units 1e24 apart, columns that agree to the last bit and the interior point each take about 100.
BITS = 512
MOST_COLUMNS = 400  # Of a dense system, whose exact solve costs the fourth power of this.
MOST_ENTRIES = 6_000_000
_FLAT = arb(2) ** -200  # Stands for a curvature or a ridge of zero.
_RIDGE = arb(2) ** -400  # Keeps a Gram matrix of dependent columns regular.
_SETTLED = arb(2) ** -100  # A dual that a step leaves this share of its room lies at its end.
_AMPLE = 1e-6  # With this share of its size as room, a dual takes up its column's moment alone.
_TIGHT = fmpq(999_999, 10**6)  # So does a group's, if its squared length is below this.
_ROUNDS = 8  # Of least squares. A dual that needs more is too far from feasible to be of use.
_STEPS = 150  # Of the interior point, which gains about two digits with each.
_STRIDE = 0.995  # The share of the way to an end that such a step may go.

_CENTRING = 0.03  # With cones, a step aims at no less than this share of the gap,
_CONE_STRIDE = 0.95  # and stays further from their edges.


def _rational(x: arb) -> fmpq:
    return x.mid().fmpq() if 1e-300 < abs(x) < 1e300 else ZERO


to_rationals = np.frompyfunc(_rational, 1, 1)


def leading(matrix: fmpq_mat) -> tuple[fmpq_mat, list[int]]:
    """Return the reduced echelon form, and the first columns that are independent."""
    form, rank = matrix.rref()
    return form, [next(j for j in range(i, form.ncols()) if form[i, j]) for i in range(rank)]


def exact_matrix(floats: np.ndarray) -> np.ndarray:
    return rationals(floats.ravel(), floats.size).reshape(floats.shape)


class _Dense:
    """A matrix in long floats."""

    def __init__(self, floats: np.ndarray) -> None:
        self._floats, self._A = floats, arb_mat(*floats.shape, floats.ravel().tolist())
        self._transposed = self._A.transpose()

    @staticmethod
    def _apply(product: Callable[[arb_mat], arb_mat], vector: Vector) -> Vector:
        return np.array(product(arb_mat(len(vector), 1, vector.tolist()).mid()).mid().entries())

    def times(self, vector: Vector) -> Vector:
        return self._apply(self._A.__mul__, vector)

    def transposed_times(self, vector: Vector) -> Vector:
        return self._apply(self._transposed.__mul__, vector)

    def solver(self, weight: Vector, ease: Ease) -> Callable[[Vector], Vector]:
        """Return the function that solves with Aᵀ·diag(weight)·ease·A."""
        terms = [(rows, q, c * weight[rows[0]]) for rows, q, c in ease.terms]
        scaled = (Ease(middles(weight * ease.diagonal), terms) @ self._floats).ravel().tolist()
        gram = (self._transposed * arb_mat(*self._floats.shape, scaled).mid()).mid()
        for j in range(gram.nrows()):
            gram[j, j] = gram[j, j] * (1 + _RIDGE) if gram[j, j] != 0 else 1
        return lambda b: self._apply(lambda right: gram.solve(right, True, "approx"), b)


class Duals:
    """The duals of one mixture of the risks, as one vector."""

    def __init__(self, terms: ExactProblem, shares: Sequence[fmpq] | None, theta: np.ndarray):
        self._terms, self._linear = terms, np.full(terms.width, ZERO)
        factors, self._cells = terms.factors(shares), []
        floats = [sparse.csr_array((0, terms.width))]
        self._pieces: list[Piece] = []
        weights, shifts, plain = ([np.empty(0, dtype=kind)] for kind in (object, object, bool))
        self._groups: list[tuple[str, np.ndarray]] = []
        for k, each in enumerate(terms.sums):
            used = np.flatnonzero(weight := each.weight * factors[each.owner])
            if each.formula is LINEAR:
                self._linear += each.matrix.transposed_times(weight)
                continue
            first, is_plain = len(self._pieces), np.full(len(weight), each.is_plain)
            for rows in (rows for rows in each.groups if weight[rows[0]]):
                self._groups.append((each.name, first + used.searchsorted(rows)))
                # A group of coefficients at zero takes up their moments, as an ℓ₁ term does.
                if each.name == "length" and each.atom.matrix is None:
                    is_plain[rows] = not (theta[each.ids[rows]].any() or each.shift[rows].any())
            for p, piece in enumerate(each.formula.pieces):
                self._cells.append((k, p, used))
                self._pieces += [piece] * len(used)
                floats.append(each.floats[used])
                weights.append(weight[used])
                shifts.append(each.shift[used])
                plain.append(is_plain[used])
        self._floats = sparse.vstack(floats, format="csr")
        self._matrix = Matrix(self._floats)
        self._weight, self._shift = np.concatenate(weights), np.concatenate(shifts)
        self._is_rounded = np.zeros(len(self._weight), bool)  # Its dual lies in a ball, not a box.
        for name, rows in self._groups:
            self._is_rounded[rows] = name == "length"
        self._plain: dict[int, list[int]] = {}  # The plain rows of each column.
        # A group comes last in each, since it has the least room to share.
        for i in sorted(
            np.flatnonzero(np.concatenate(plain)).tolist(), key=lambda i: self._is_rounded[i]
        ):
            self._plain.setdefault(self._floats.indices[self._floats.indptr[i]], []).append(i)
        ends = [
            (i, side, end)
            for i, piece in enumerate(self._pieces)
            for side, end in ((1, piece.low), (-1, piece.high))
            if end is not None
        ]
        at, self._side, self._end = np.array(ends, dtype=object).reshape(-1, 3).T
        self._at = at.astype(int)
        self._size = middles(self._usual_sizes(theta, ~np.concatenate(plain)))

    def _usual_sizes(self, theta: np.ndarray, shaped: np.ndarray) -> np.ndarray:
        """Return about how large each row's argument is."""
        entries, shift = abs(self._floats), np.abs(self._shift.astype(float))
        self.units = np.ones(len(theta))
        if shaped.any():
            largest = entries[shaped].max(axis=0).toarray().ravel()
            self.units = (shift[shaped].mean() or 1.0) / np.where(largest > 0, largest, 1.0)
        sizes = entries @ (np.abs(theta) + self.units) + shift
        return np.where((sizes > 0) & (sizes < np.inf), sizes, 1.0)

    def join(self, dual: Sequence[Sequence[Vector]]) -> Vector:
        return np.concatenate([self._shift[:0], *(dual[k][p][used] for k, p, used in self._cells)])

    def split(self, v: Vector) -> list[list[Vector]]:
        dual = [
            [
                np.full(len(each.weight), ONE if each.formula is LINEAR else ZERO)
                for _ in each.formula.pieces
            ]
            for each in self._terms.sums
        ]
        first = 0
        for k, p, used in self._cells:
            dual[k][p][used] = v[first : (first := first + len(used))]
        return dual

    def _clip(self, i: int, v: Any) -> Any:
        low, high = self._pieces[i][:2]
        return low if low is not None and v < low else high if high is not None and v > high else v

    def _moment(self, v: Vector) -> Vector:
        return self._matrix.transposed_times(self._weight * v) + self._linear

    def _per_row(self, values: Vector) -> Vector:
        """Add up what belongs to each row's ends."""
        totals = np.full(len(self._weight), ZERO)
        np.add.at(totals, self._at, values)
        return totals

    def _tangents(self, v: Vector, t: Vector, rows: Any) -> tuple[Vector, Vector]:
        pairs = [self._pieces[i].tangent(arb(v[i]), t[i]) for i in rows]
        slope, curvature = np.array(pairs, dtype=object).reshape(-1, 2).T
        return slope, curvature

    def fits(self, columns: int) -> bool:
        return columns <= MOST_COLUMNS and len(self._weight) * columns <= MOST_ENTRIES

    def share_out(self, v: Vector) -> tuple[Vector, dict[int, int]]:
        """Let each column's plain rows cancel as much of its moment as they can, most cheaply.

        Returns the dual, and for each column that has one, a row with room for any small change.
        """
        v, moment = v.copy(), self._moment(v)
        spare: dict[int, int] = {}
        weight, shift, pieces = self._weight, self._shift, self._pieces
        for j, rows in self._plain.items():
            flat = [i for i in rows if pieces[i].softness == 0]
            squares = [i for i in rows if pieces[i].softness == 1]
            curved = [i for i in rows if pieces[i].softness is None]
            # The coefficient that minimises the Lagrangian: a soft threshold, and then the bounds.
            pull = sum(weight[i] * v[i] for i in flat + squares) - moment[j]
            w = pull / (ridge := sum((weight[i] for i in squares), _FLAT.fmpq()))
            for i in sorted(flat, key=lambda i: None in pieces[i][:2]):
                w -= self._clip(i, (w + shift[i]) * ridge / weight[i]) * weight[i] / ridge
            for i in flat + squares:
                end = pieces[i].high if w + shift[i] > 0 else pieces[i].low
                v[i] = w if i in squares else end if w + shift[i] and end is not None else ZERO
                pull -= weight[i] * v[i]
            kinked = [i for i in flat if not w + shift[i]]
            for i in kinked + squares + curved + flat:
                moved = self._clip(i, v[i] + pull / weight[i])
                pull, v[i] = pull - weight[i] * (moved - v[i]), moved
            for i in kinked + squares + curved:
                room = [abs(v[i] - end) for end in pieces[i][:2] if end is not None]
                if all(arb(each) > _AMPLE * (arb(abs(v[i])) + _AMPLE) for each in room):
                    spare.setdefault(j, i)
        tight = {
            i
            for name, rows in self._groups
            if name == "length" and v[rows] @ v[rows] > _TIGHT
            for i in rows
        }
        return v, {j: i for j, i in spare.items() if i not in tight}

    def _ease(self, v: Vector) -> tuple[Ease, Vector]:
        """Return how cheaply each row's dual moves, and its distances from its ends."""
        distance = self._side * (v[self._at] - self._end)
        free = np.ones(len(v), dtype=bool)
        free[self._at[distance <= 0]] = False
        ease, room = np.full(len(v), arb(0)), np.where(distance > 0, distance, ONE)
        curvature = self._tangents(v, self._size, np.flatnonzero(free))[1]
        ease[free] = 1 / (curvature + (self._size * self._per_row(1 / room))[free] + _FLAT)
        terms = []
        for name, rows in self._groups:
            ease[rows], q, c = freedom(name, v[rows], self._size[rows].sum())
            terms.append((rows, middles(q), c))
        return Ease(ease, terms), distance

    def _inside(self, v: Vector) -> tuple[Vector, bool]:
        """Return a dual whose groups all have some room, and whether they had it already."""
        found, had = v.copy(), True
        for name, rows in self._groups:
            found[rows] = moved = inside(name, own := v[rows])
            had = had and moved is own
        return found, had

    def repair(self, v: Vector, spare: dict[int, int]) -> Vector | None:
        """Move a dual until its moment is exactly zero. ``spare`` rows see to their own columns."""
        columns = np.setdiff1d(np.arange(self._terms.width), list(spare))
        v, had_room = self._inside(v)
        v = v if had_room else np.array([to_rationals(x) if isinstance(x, arb) else x for x in v])
        moment = self._moment(v)
        if moment[columns].any():
            if not self.fits(len(columns)):
                return None
            floats = self._floats[:, columns].toarray()
            moved, ease = self._project(middles(v), middles(moment[columns]), floats)
            v = np.array([self._clip(i, x) for i, x in enumerate(to_rationals(moved))])
            moment = self._moment(v)
            order = sorted(
                np.flatnonzero(floats.any(axis=1) & (ease != 0)), key=lambda i: -ease[i].mid()
            )
            if (change := _eliminate(floats, order, moment[columns])) is None:
                return None
            v, moment = v + change / self._weight, moment + self._matrix.transposed_times(change)
        for j, i in spare.items():
            v[i] -= moment[j] / self._weight[i]
        return v

    def _project(self, v: Vector, moment: Vector, floats: np.ndarray) -> tuple[Vector, Vector]:
        """Spread a moment over all rows by least squares, stopping those that reach an end."""
        for _ in range(_ROUNDS):
            ease, before = self._ease(v)
            if not len(free := np.flatnonzero((ease.diagonal != 0) | bool(ease.terms))):
                break
            A, weight, moved = _Dense(floats[free]), self._weight[free], v.copy()
            ease.diagonal = ease.diagonal[free]
            moved[free] = middles(v[free] - ease @ A.times(A.solver(weight, ease)(moment)))
            after = self._side * (moved[self._at] - self._end)
            stopped = (before > 0) & (after < before * _SETTLED) & ~self._is_rounded[self._at]
            moved[self._at[stopped]] = middles(self._end[stopped])
            moved, had_room = self._inside(moved)
            moment, v = moment + A.transposed_times(weight * (moved - v)[free]), moved
            if had_room and not stopped.any():
                break
        return v, self._ease(v)[0].diagonal * self._weight * self._size**2

    def interior_points(self, scale: float) -> Iterator[tuple[Vector, Vector, float]]:
        """Yield θ, v and about their error after each step of Mehrotra's interior point.

        The only groups that it takes are those of a problem that has been through ``lift``.
        """
        n, at, side, end = len(self._weight), self._at, middles(self._side), middles(self._end)
        if not n:
            return
        A, weight, shift = (
            _Dense(self._floats.toarray()),
            middles(self._weight),
            middles(self._shift),
        )
        linear, theta = middles(self._linear), np.full(self._terms.width, arb(0))
        boxed = np.bincount(at, minlength=n) == 2
        v = middles(self._per_row(end) / np.where(boxed, 2, 1).astype(object))
        lone, cost = ~boxed[at], (weight * self._size)[at]
        cones, shares = ([r for name, r in self._groups if name == k] for k in ("cone", "shares"))
        for rows in shares:
            v[rows], lone[np.isin(at, rows)] = 1 / arb(len(rows)), False
        slack = np.full(n, arb(0))  # What t becomes in the cones. It is strictly inside them.
        for rows in cones:
            slack[rows[0]] = self._size[rows].sum()
        mu = max([arb(scale) / n, *(cost * side * (v[at] - end)), *(weight * slack)])
        v[at[lone]] += (side * mu / cost)[lone]
        for head, *_ in cones:
            v[head] = -mu / weight[head] / slack[head]
        s = mu / (weight[at] * side * (v[at] - end))  # The multipliers of the ends.
        count, stride = len(at) + len(cones), _CONE_STRIDE if cones else _STRIDE
        in_cones = np.isin(np.arange(n), np.concatenate([[-1], *cones])).astype(int).astype(object)
        for step in range(_STEPS):
            t, distance = A.times(theta) + shift, side * (v[at] - end)
            slope, curvature = self._tangents(v, t if step else self._size, range(n))
            ease, pull = Ease(1 / (curvature + self._per_row(s / distance) + _FLAT)), 0 * slack
            for rows in shares:
                ease.terms.append((rows, q := ease.diagonal[rows], -1 / q.sum()))
            for rows in cones:
                ease.diagonal[rows], q, c, inverse = scaling(-v[rows], slack[rows])
                ease.terms.append((rows, q, c))
                pull[rows] = inverse / weight[rows]
            solve = A.solver(weight, ease)
            gap = sum(weight[at] * s * distance, arb(0)) - (weight * v) @ slack
            aim: Any = 0
            target: Any = 0
            for corrects in (False, True)[: 1 + bool(count)]:
                miss = t - slope + self._per_row(side * target / distance) - aim * pull
                d_theta = -solve(A.transposed_times(weight * (v + ease @ miss)) + linear)
                dv = ease @ (push := (dt := A.times(d_theta)) + miss)
                closer, d_slack = side * dv[at], in_cones * (t + dt - slack)
                ds = (target - s * closer) / distance - s
                worst = max([0.0, *np.append(-closer / distance, -ds / s).astype(float)])
                for rows in cones:
                    worst = max(
                        worst, closing(-v[rows], -dv[rows]), closing(slack[rows], d_slack[rows])
                    )
                length = arb(stride / max(worst, stride))
                if count and not corrects:
                    left = sum(weight[at] * (s + length * ds) * (distance + length * closer))
                    left -= (weight * (v + length * dv)) @ (slack + length * d_slack)
                    aim = ((left / gap) ** 3).max(_CENTRING * bool(cones)) * gap / count
                    target = aim / weight[at] - length * closer * ds
            moves = (theta, d_theta), (v, dv), (s, ds), (slack, d_slack)
            theta, v, s, slack = (middles(x + length * dx) for x, dx in moves)
            if not (error := float(gap + sum(weight * dv * push))) < np.inf:
                return
            yield theta, v, error


def _eliminate(floats: np.ndarray, order: list[Any], moment: Vector) -> Vector | None:
    """Return multiples of the earliest independent rows in ``order`` that cancel a moment."""
    change, count = np.full(len(floats), ZERO), len(moment)
    while moment.any():
        rows = order[:count]
        system = np.column_stack([exact_matrix(floats[rows].T), -moment])
        form, pivots = leading(fmpq_mat(system.tolist()))
        if pivots[-1] < len(rows):
            for i, j in enumerate(pivots):
                change[rows[j]] = form[i, len(rows)]
            break
        if count >= len(order):
            return None
        # Only rows that are independent, or not yet tried, can help.
        order, count = [rows[j] for j in pivots[:-1]] + order[count:], 2 * count
    return change
