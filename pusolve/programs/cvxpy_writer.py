"""Write cvxpy programs: one for a backend, and one for people. Importing this imports cvxpy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import expit

from pusolve.losses import Array, LogSumExp, Loss, PerRow, Piece, Shape
from pusolve.losses.smooth import Exponential
from pusolve.penalties import Groups, norm_shape
from pusolve.problems import Problem
from pusolve.problems.outputs import Layout
from pusolve.programs.units import Units
from pusolve.programs.writer import Arguments, Reader, Writer, Written, numbers_of
from pusolve.rows import Indices


def _by_size(groups: Groups) -> Iterator[Indices]:
    """Yield for each size a table of rows with a column for each group. cvxpy is slow on many."""
    order = np.argsort(groups.labels, kind="stable")
    for size in np.unique(groups.sizes):
        yield order[groups.counts[order] == size].reshape(-1, size).T


def _table(rows: cp.Expression, ids: Indices) -> cp.Expression:
    return cp.reshape(rows[ids.ravel("F")], ids.shape, order="F")


def _lengths(table: cp.Expression) -> Array:
    return np.linalg.norm(table.value, axis=0)


class CvxpyWriter(Writer):
    """Writes a program whose multipliers can be read, and that can move to another λ."""

    def __init__(self, problem: Problem, units: Units) -> None:
        super().__init__(problem, units)
        self.v = cp.Variable(problem.n_features, name="coef")
        self.c = cp.Variable(name="intercept") if problem.fit_intercept else cp.Constant(0.0)
        self.lam_parameter = cp.Parameter(nonneg=True, name="lam", value=problem.lam)
        self._rows: list[cp.Constraint] = []
        self._best: list[tuple[cp.Variable, Reader]] = []
        self._parameters: dict[tuple[float, bool], cp.Parameter] = {}

    def write(self) -> cp.Problem:
        """Return the program."""
        return cp.Problem(cp.Minimize(self.objective()), self._rows)

    def move(self, lam: float, size: float) -> None:
        """Set the parameters for another λ, and for another size where that drifts."""
        self.lam, self.units = lam, replace(self.units, size=size)
        self.lam_parameter.value = lam
        for (power, times_lam), parameter in self._parameters.items():
            parameter.value = super().size_to(power, times_lam=times_lam)

    def assign(self, v: Array, c: float) -> None:
        """Give the model's variables these values, and the others the best values for them."""
        self.v.save_value(v)  # Unlike ``value``, it takes the NaN of a failed solve too.
        if self.problem.fit_intercept:
            self.c.save_value(np.array(c))
        for variable, best in self._best:
            variable.save_value(best())

    def size_to(self, power: float, *, times_lam: bool = False) -> Any:
        if not (self.units.drifts and power):
            return self.units.size**power * (self.lam_parameter if times_lam else 1.0)
        # One parameter for each product, since a product of parameters would be compiled anew.
        value = super().size_to(power, times_lam=times_lam)
        parameter = cp.Parameter(nonneg=True, value=value)
        return self._parameters.setdefault((power, times_lam), parameter)

    def affine(self, matrix: Any, intercept: PerRow) -> cp.Expression:
        if not (self.problem.fit_intercept and np.any(intercept)):
            return matrix @ self.v
        return matrix @ self.v + (self.c if np.all(intercept == 1) else intercept * self.c)

    def variable(self, n: int, name: str, best: Reader) -> cp.Variable:
        self._best.append((variable := cp.Variable(n, name=name), best))
        return variable

    def constrain(self, linear: cp.Expression, low: PerRow, high: PerRow) -> Reader:
        lows, highs = (np.broadcast_to(end, linear.size) for end in (low, high))
        added = []
        for relation, end, chosen, sign in (
            (cp.Expression.__eq__, highs, lows == highs, 1),
            (cp.Expression.__ge__, lows, lows < highs, -1),
            (cp.Expression.__le__, highs, lows < highs, 1),
        ):
            if len(ids := np.flatnonzero(chosen & np.isfinite(end))):
                part = linear if len(ids) == linear.size else linear[ids]
                self._rows.append(row := relation(part, self.size_to(-1) * end[ids]))
                added.append((ids, sign, row))

        def multipliers() -> Array:
            found = np.zeros(linear.size)
            for ids, sign, row in added:
                found[ids] += sign * row.dual_value
            return found

        return multipliers

    def value(self, linear: cp.Expression) -> Array:
        return linear.value

    def total(self, weight: Array, linear: cp.Expression) -> cp.Expression:
        return weight @ linear

    def squares(self, weight: Array, variable: cp.Variable) -> cp.Expression:
        if not np.ptp(weight):
            return weight[0] * cp.sum_squares(variable)
        # For sum_squares(root·variable), cvxpy would bring in a second, badly scaled variable.
        return weight @ cp.square(variable)

    def _scaled(self, z: Arguments) -> cp.Expression:
        """Return z/size."""
        return z.linear + self.size_to(-1) * z.offset if z.offset.any() else z.linear

    def squared_rows(self, z: Arguments) -> cp.Expression:
        # Unlike quad_form, sum_squares needs no Gram matrix and no check that it is definite.
        root = np.sqrt(z.weight / z.weight.max())
        rows = cp.multiply(root, self._scaled(z)) if np.ptp(root) else self._scaled(z)
        return z.weight.max() * cp.sum_squares(rows)

    def largest(self, risks: list[Any]) -> tuple[cp.Expression, Reader]:
        top = self.variable(1, "risk", lambda: np.array([max(risk.value for risk in risks)]))
        self._rows += (rows := [risk <= top for risk in risks])
        return top[0], lambda: np.hstack([row.dual_value for row in rows])

    def curved(self, shape: Shape, z: Arguments, loss: Loss | None) -> Written:
        if loss is None or loss.atom is None:
            return shape.write(self, z)
        margins = -(self.size_to(1) * z.linear + z.offset)
        value = z.factor(0) * (z.weight @ loss.atom(margins))
        return self._with_slope(value, shape.slope, z)

    def _with_slope(self, value: Any, slope: Callable[[Array], Array], z: Arguments) -> Written:
        return Written(value, lambda: slope(self.z_of(z)))

    def softplus(self, z: Arguments) -> Written:
        """Write log(1 + exp z) ≤ t as exp(z − t) + exp(−t) ≤ 1, with the 1 in units of size."""
        n, one = len(z.weight), self.size_to(-1) * np.ones(len(z.weight))

        def new(name: str, best: Callable[[Array], Array]) -> cp.Variable:
            return self.variable(n, name, lambda: best(self.z_of(z)) / self.units.size)

        slack = new("slack", lambda at: np.logaddexp(0, at))
        wrong, right = new("wrong", expit), new("right", lambda at: expit(-at))
        cones = [cp.ExpCone(self._scaled(z) - slack, one, wrong), cp.ExpCone(-slack, one, right)]
        self._rows += [*cones, wrong + right <= one]

        def slope() -> Array:
            first, second = (cone.dual_variables[0].value for cone in cones)
            return first / np.where(first + second == 0, 1.0, first + second)

        return Written(z.factor(1) * (z.weight @ slack), slope)

    def exp(self, z: Arguments, rate: float) -> Written:
        """Write exp(rate·z)/rate. A backend has its usual level taken out, for cones near 1."""
        level = np.average(z.offset, weights=z.weight) if self.units.are_scaled else 0.0
        rates = cp.exp(rate * self.size_to(1) * z.linear + rate * (z.offset - level))
        value = z.factor(0) * ((np.exp(rate * level) / rate * z.weight) @ rates)
        return self._with_slope(value, Exponential(rate).slope, z)

    def log_sum_exp(self, z: Arguments, size: int) -> Written:
        """Write log(1 + Σ exp z) over each run of rows."""
        runs = cp.reshape(self.size_to(1) * z.linear + z.offset, (-1, size), order="C")
        each = cp.log_sum_exp(cp.hstack([np.zeros((runs.shape[0], 1)), runs]), axis=1)
        return self._with_slope(z.factor(0) * (z.weight[::size] @ each), LogSumExp(size).slope, z)

    def _cones(self, heads: cp.Expression, tails: cp.Expression) -> Reader:
        """Require each head to be at least its column's length. The multipliers are a table."""
        self._rows.append(cone := cp.SOC(heads, tails, axis=0))
        return lambda: (
            -np.vstack([np.reshape(each.value, (-1, heads.size)) for each in cone.dual_variables])
        )

    def lengths(self, z: Arguments, groups: Groups) -> Written:
        value, read = 0.0, []
        for ids in _by_size(groups):
            table = _table(self._scaled(z), ids)
            slack = self.variable(ids.shape[1], "length", partial(_lengths, table))
            value = value + z.weight[ids[0]] @ slack
            read.append((ids, self._cones(slack, table)))

        def slope() -> Array:
            found = np.zeros(len(z.weight))
            for ids, multipliers in read:
                own = multipliers()
                found[ids] = own[1:] / np.where(own[0] == 0, 1.0, -own[0])
            return found

        return Written(z.factor(1) * value, slope)

    def within(self, z: Arguments, radius: float) -> Reader:
        table = _table(self._scaled(z), np.arange(len(z.weight))[:, None])
        read = self._cones(self.size_to(-1) * cp.Constant([radius]), table)
        return lambda: read()[1:, 0]

    def in_cones(self, z: Arguments, groups: Groups) -> Reader:
        rows, read = self._scaled(z), []
        for ids in _by_size(groups):
            if len(ids) > 1:
                read.append((ids, self._cones(rows[ids[0]], _table(rows, ids[1:]))))
            else:
                read.append((ids, self.constrain(z.linear[ids[0]], -z.offset[ids[0]], math.inf)))

        def multipliers() -> Array:
            found = np.zeros(len(z.weight))
            for ids, own in read:
                found[ids] = own()
            return found

        return multipliers

    def power(self, z: Arguments, q: float) -> Written:
        """Write |z|^q/q."""
        shape = norm_shape(q)
        powers = cp.power(cp.abs(self._scaled(z)), q, approx=shape.cone == "SOC")
        return self._with_slope(z.factor(q) / q * (z.weight @ powers), shape.slope, z)


class ReadableWriter(CvxpyWriter):
    """Writes the user's program: unscaled, in cvxpy's own atoms, with the prior as a parameter."""

    writes_penalty = True  # λ is the user's to change.

    def __init__(self, problem: Any) -> None:
        super().__init__(problem.flat(), Units())
        self.coef, self.intercept, self.prior = self.v, self.c, None
        if layout := problem.layout:
            self._shape_outputs(layout)
        if "prior" in problem.arguments():
            self.prior = cp.Parameter(nonneg=True, name="prior", value=problem.prior)
            self._at_priors = [problem.replace(prior=prior).statement for prior in (0.25, 0.5)]

    def _shape_outputs(self, layout: Layout) -> None:
        """Make the variables K × d and K, and the long vector an expression in them."""
        count, free = layout.shape[0], layout.n_intercepts
        self.coef = cp.Variable(layout.shape, name="coef")
        b = cp.Variable(count, name="intercept") if free else cp.Constant(np.zeros(count))
        self.intercept, self.v = b, cp.vec(self.coef, order="C")
        if free:
            self.v = cp.hstack([self.v, b if free == count else b[:-1] - b[-1]])
        if 0 < free < count:
            self._rows.append(cp.sum(b) == 0)

    def lengths(self, z: Arguments, groups: Groups) -> Written:
        rows = self._scaled(z)
        each = (z.weight[ids[0]] @ cp.norm(_table(rows, ids), axis=0) for ids in _by_size(groups))
        return self._with_slope(z.factor(1) * sum(each), groups.directions, z)

    def multipliers_of(self, owner: int) -> list[Any]:
        if self.prior is None or owner == len(self.problem.statement.risks):
            return super().multipliers_of(owner)
        # Each is affine in the prior, and exact, so two of its values give it.
        quarter, half = (numbers_of(statement.risks[owner]) for statement in self._at_priors)
        lines = [(float(2 * a - b), float(4 * (b - a))) for a, b in zip(quarter, half, strict=True)]
        return [height + slope * self.prior if slope else height for height, slope in lines]

    def largest(self, risks: list[Any]) -> tuple[cp.Expression, Reader]:
        return cp.maximum(*risks), lambda: np.ones(len(risks))

    def softplus(self, z: Arguments) -> Written:
        return self._with_slope(z.factor(1) * (z.weight @ cp.logistic(self._scaled(z))), expit, z)

    def soft_piece(self, piece: Piece, z: Arguments) -> Any:
        kink, low, high, softness = piece
        if low == -high == -math.inf:
            return super().soft_piece(piece, z)
        s = self._scaled(replace(z, offset=z.offset - kink))
        sides = [(s, high)] if low == -high else [(cp.pos(s), high), (cp.neg(s), -low)]
        parts = [
            cp.square(side) if slope == math.inf else cp.huber(side, softness * slope)
            for side, slope in sides
            if slope
        ]
        return z.factor(2) / (2 * softness) * (z.weight @ sum(parts[1:], parts[0]))
