"""Walk a cvxpy program's expressions, and write down its ``Model``.

The objective is read from the top, with the weight that each entry has in it. So a sum over the
user's rows stays a sum over those rows, and is never added up here. An atom inside another, or in
a constraint, is the largest of some lines, or else a new unknown that lies above it.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.power import Power as PowerAtom
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero
from scipy import sparse

from pusolve.errors import InputError
from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Array
from pusolve.reading.affine import Affine, Values
from pusolve.reading.batches import (
    CONSTANT,
    CURVED,
    Batch,
    Forms,
    Operand,
    flat,
    pool,
    value_of,
)
from pusolve.reading.functions import (
    Exp,
    Function,
    Huber,
    Length,
    LogSumExp,
    Power,
    Softplus,
)
from pusolve.reading.model import Condition, Model, Places, Scores, Summand, UnreadableError, Use
from pusolve.reading.quadratic import squares_of
from pusolve.reading.refusal import show
from pusolve.reading.shifts import pin_shifts
from pusolve.reading.softmax import rebased
from pusolve.rows import Indices
from pusolve.rows.matrices import as_operand, lone_entries, row_counts, stored_values

_HUBER = type(cp.huber(0))  # Its name depends on cvxpy's version.
# For each constraint, the sign with which its expression is at most zero, and whether it is zero.
RELATIONS = {
    Inequality: (1, False),
    NonPos: (1, False),
    NonNeg: (-1, False),
    Equality: (1, True),
    Zero: (1, True),
}
_LARGEST = (cp.abs, cp.maximum, cp.minimum, cp.max, cp.min, cp.norm_inf)
_SIGNS = {"nonneg": [0, np.inf], "pos": [0, np.inf], "nonpos": [-np.inf, 0], "neg": [-np.inf, 0]}
_MOST_LINES = 16  # Sums of maxima multiply their numbers of lines.
_LONGEST_SUM = 200  # A longer sum in more rows than this gets an unknown, and fills no matrix.
_PADDING = 10  # The most rows that sums of unequal lengths may have for each entry.
_NOT_CONVEX = "the way that it is used is not convex"


def read_model(program: cp.Problem, prefers_fork: bool) -> Model:
    """Return the model of a program, at its parameters' current values.

    With ``prefers_fork``, the larger of two sums is a fork even if both are affine. They are where
    slack variables stand for the losses.
    """
    model = Model(*pool(program))
    reader = _Reader(model, forms := Forms(model.places), prefers_fork)
    reader.read_attributes(program.variables())
    sign = -1.0 if isinstance(program.objective, cp.Maximize) else 1.0
    model.summands += reader.summands(Batch([program.objective.expr], forms), np.array([sign]))
    for each in model.conditions:
        each.is_inner = True
    if any(each.is_limit for each in model.conditions):
        reader.tops.clear()  # These may be broken, so no constraint may lean on their unknowns.
    reader.require([*{each.id: each for each in program.constraints}.values()])
    pin_shifts(model)
    if any(each.is_limit for each in model.conditions):  # Or a Problem knows.
        model.is_nonneg = (objective := sign * program.objective.expr).is_nonneg()
        model.typed = partial(_value_at, objective, model.places)
    return model


def _value_at(expr: Any, places: Places, values: Values) -> float:
    """Evaluate an expression, and leave its variables as they were."""
    before = [(each, each.value) for each in expr.variables()]
    try:
        for each, _ in before:
            key, ids = places[each.id]
            each.save_value(values[key][ids].reshape(each.shape, order="F"))
        return float(np.ravel(expr.value)[0])
    finally:
        for each, value in before:
            each.save_value(value)


class _Reader:
    def __init__(self, model: Model, forms: Forms, prefers_fork: bool) -> None:
        self.model, self._forms, self._may_fork = model, forms, prefers_fork
        self._affine: dict[tuple[int, ...], Affine] = {}
        self.tops: dict[tuple[float, ...], Affine] = {}

    def read_attributes(self, variables: Sequence[Any]) -> None:
        ends = {key: np.full((2, size), -np.inf) for key, size in self.model.sizes.items()}
        for each in variables:
            key, ids = self._forms.places[each.id]
            for name, setting in each.attributes.items():
                if name == "bounds" and setting is not None:
                    limits = [value_of(b) if hasattr(b, "value") else b for b in each.bounds]
                elif name in _SIGNS and setting:
                    limits = _SIGNS[name]
                elif setting is None or setting is False:
                    continue
                else:
                    raise UnreadableError(each, f"it is a variable with the attribute {name!r}")
                lower, upper = (flat(end, each.shape) for end in limits)
                ends[key][:, ids] = np.maximum(ends[key][:, ids], [lower, -upper])
        for key, both in ends.items():
            for sign, end in zip((-1.0, 1.0), both, strict=True):
                if np.any(end != -np.inf):
                    self._hold(Affine.variable(key, len(end)).times(sign).with_offset(end))

    def require(self, constraints: Sequence[Any]) -> None:
        for kind in dict.fromkeys(map(type, constraints)):
            alike: list[Any] = [each for each in constraints if type(each) is kind]
            if kind is cp.SOC:
                forms: dict[tuple[int, ...], list[Any]] = {}
                for each in alike:
                    form = each.axis, *(self._forms.of(arg)[0] for arg in each.args)
                    forms.setdefault(form, []).append(each)
                for cones in forms.values():
                    self._hold_cones(cones)
                continue
            if kind not in RELATIONS:
                raise UnreadableError(alike[0], "it is no equality, inequality or SOC")
            sign, is_equality = RELATIONS[kind]
            for ids in self._forms.classes(each.expr for each in alike):
                batch = Batch([alike[i].expr for i in ids], self._forms)
                if is_equality and batch.kind == CURVED:
                    raise UnreadableError(alike[ids[0]], "an equality must be affine")
                for line in self.lines(batch, sign) if batch.size else ():
                    self._hold(line, is_equality, [alike[i] for i in ids])

    def _hold(self, rows: Affine, is_equality: bool = False, origin: Sequence[Any] = ()) -> None:
        if np.isnan(rows.offset).any() or (rows.offset == np.inf).any():
            what = show(origin[0]) if origin else "A variable's bound"
            raise InputError(f"{what} holds NaN, or an infinite end that no number meets.")
        ids = np.flatnonzero((rows.offset != -np.inf) | is_equality)
        if len(ids):
            self.model.conditions.append(condition := Condition(rows.take(ids), is_equality))
            if origin:
                self.model.origins.append((origin, ids, condition, condition.rows))

    def _hold_cones(self, cones: list[Any]) -> None:
        """Read SOC(t, X) as ‖X‖ ≤ t. Its dual has an entry for each row of both."""
        heads, tails = (Batch([each.args[k] for each in cones], self._forms) for k in (0, 1))
        if CURVED in (heads.kind, tails.kind):
            raise UnreadableError(cones[0], "its arguments must be affine")
        order = np.arange(tails.first.size).reshape(tails.first.shape, order="F")
        order = tails.tiled(order.T if cones[0].axis else order, order.size)
        top, rows, n = self.affine(heads), self.affine(tails).take(order), heads.size
        norms = _summand(np.ones(n), [rows], Length(tails.size // n), cones[0], None)
        self.model.conditions.append(condition := Condition(-top, summand=norms))
        both = Use(top.heading(rows))
        self.model.origins.append((cones, np.arange(len(both.rows)), both, both.rows))

        def undo(values: Values) -> None:
            both.dual = np.c_[condition.dual, -norms.lines[0].dual.reshape(n, -1)].ravel()

        self.model.undo_duals.append(undo)

    def _keep_domain(self, expr: Any) -> None:
        """An atom that counts for nothing still confines its argument."""
        if self._forms.of(expr)[1] != CURVED:
            return
        if not isinstance(expr, AffAtom) and not _is_even_power(expr):
            self.require([each for each in expr._domain() if each.is_dcp()])
        for arg in expr.args:
            self._keep_domain(arg)

    def affine(self, batch: Batch) -> Affine:
        if (name := tuple(map(id, batch.exprs))) not in self._affine:
            if batch.kind == CONSTANT:
                rows = Affine.constant(batch.values(batch.first.shape))
            elif isinstance(batch.first, cp.Variable):
                keys, ids = zip(*(self._forms.places[each.id] for each in batch.exprs), strict=True)
                rows = Affine.variable(keys[0], self.model.sizes[keys[0]], np.concatenate(ids))
            elif _is_long_cumsum(batch.first):
                rows = self._running_sums(batch)
            else:
                parts = [self._applied(each) for each in batch.operands() if each.batch.size]
                rows = reduce(Affine.__add__, parts or [Affine.constant(np.zeros(batch.size))])
            self._affine[name] = rows
        return self._affine[name]

    def _applied(self, operand: Operand) -> Affine:
        rows = self.affine(operand.batch)
        if len(rows) == 1 and operand.matrix is not None:
            length = sum(int(row_counts(block.matrix)[0]) for block in rows.blocks.values())
            if min(length, int(np.count_nonzero(row_counts(operand.matrix)))) > _LONGEST_SUM:
                total = self.model.variable(1)
                self._hold(rows + -total, is_equality=True)
                rows = total
        return operand.applied_to(rows)

    def _running_sums(self, batch: Batch) -> Affine:
        atom, sums = batch.first, self.model.variable(batch.size)
        ids = np.arange(atom.size).reshape(atom.shape, order="F")
        before = np.roll(ids, 1, atom.axis)
        has_earlier = batch.tiled(before < ids, 0).astype(np.float64)
        earlier = sums.take(batch.tiled(before, atom.size)).times(has_earlier)
        self._hold(self.affine(batch.arg(0)) + earlier + -sums, is_equality=True)
        return sums

    def top(self, batch: Batch, sign: float) -> Affine:
        """Return rows that are at least sign·expression, and that the solver can press onto it."""
        if (name := (sign, *map(id, batch.exprs))) not in self.tops:
            self.tops[name] = self._largest(self.lines(batch, sign))
        return self.tops[name]

    def _largest(self, lines: list[Affine]) -> Affine:
        return self.model.above([*map(Use, lines)]).rows if lines[1:] else lines[0]

    def lines(self, batch: Batch, sign: float) -> list[Affine]:
        """Return the affine functions of which sign·expression is the largest."""
        atom = batch.first
        if batch.kind != CURVED:
            return [self.affine(batch) if sign > 0 else -self.affine(batch)]
        if isinstance(atom, AffAtom):
            sets = [self._lines_of(each, sign) for each in batch.operands() if each.batch.size]
            sets = sets or [[Affine.constant(np.zeros(batch.size))]]
            if math.prod(map(len, sets)) > max(_MOST_LINES, *map(len, sets)):
                sets = [[self._largest(each)] for each in sets]
            return [reduce(Affine.__add__, choice) for choice in product(*sets)]
        if _is_identity(atom):
            return self.lines(batch.arg(0), sign)
        is_single = isinstance(atom, cp.norm1) and atom.size == atom.args[0].size
        if not (is_single or isinstance(atom, _LARGEST)):
            return [self._total(batch, np.full(batch.size, sign), batch.size)]
        if sign != _curvature(atom):
            raise UnreadableError(atom, _NOT_CONVEX)
        # Of a single number, cvxpy writes every norm as the 1-norm.
        if isinstance(atom, cp.abs | cp.norm1 | cp.norm_inf) and atom.size == atom.args[0].size:
            return self._sizes(batch.arg(0), both=True)
        if isinstance(atom, cp.maximum | cp.minimum):
            operands = map(batch.spread, range(len(atom.args)))
            return [line for each in operands for line in self._lines_of(each, sign)]
        arg, top = batch.arg(0), self.model.variable(batch.size)
        is_size = isinstance(atom, cp.norm_inf)
        for line in self._sizes(arg, both=True) if is_size else self.lines(arg, sign):
            self._hold(line + -top.take(batch.groups()))
        return [top]

    def _lines_of(self, operand: Operand, sign: float) -> list[Affine]:
        batch, matrix, scale = operand
        if batch.kind != CURVED:
            return [self._applied(operand).times(sign)]
        size = batch.size if matrix is None else matrix.shape[0]
        if not np.isfinite(scale).all():  # As in the mean of an empty group.
            raise InputError(f"The program divides {show(batch.first)} by zero, or holds NaN.")
        entries = np.ones(1) if matrix is None else stored_values(matrix)
        a, b = ([np.min(x, initial=0), np.max(x, initial=0)] for x in (entries, scale))
        ends = np.outer(a, b)
        if not ends.any():
            for expr in batch.exprs:
                self._keep_domain(expr)
            return [Affine.constant(np.zeros(size))]
        is_pick = matrix is None or (size <= batch.size and lone_entries(matrix) is not None)
        if size == 1 and not is_pick:
            return [self._total(batch, operand.pulled(np.array([sign])), 1)]
        if ends.min() < 0 < ends.max():
            raise UnreadableError(batch.first, "some of its entries are subtracted")
        if not is_pick and (shares := _shares(sums := operand.innermost(), sign)):
            return [self._total(sums.batch, np.ones(sums.batch.size), size, shares)]
        inner = sign if ends.max() > 0 else -sign
        lines = self.lines(batch, inner) if is_pick else [self.top(batch, inner)]
        return [operand.applied_to(line).times(sign * inner) for line in lines]

    def _sizes(self, arg: Batch, both: bool = False) -> list[Affine]:
        """Return the lines to which an even function can be applied: |arg|'s own, if ``both``."""
        if arg.kind != CURVED:
            return [self.affine(arg), -self.affine(arg)] if both else [self.affine(arg)]
        if isinstance(arg.first, cp.abs):
            return self._sizes(arg.arg(0), both)
        for sign, test in ((1.0, "is_nonneg"), (-1.0, "is_nonpos")):
            if all(getattr(each, test)() for each in arg.exprs):
                return self.lines(arg, sign)
        raise UnreadableError(arg.first, "it is in a norm or a power, but its sign is not known")

    def _total(self, batch: Batch, weight: Array, size: int, shares: Any = None) -> Affine:
        """Return so many rows, each above its share of the entries of weight·expression."""
        total, self._may_fork = Affine.constant(np.zeros(size)), False
        for each in self.summands(batch, weight):
            if not each.is_linear and each.weight.min() < 0:
                raise UnreadableError(each.source, _NOT_CONVEX)
            if shares:
                ids = np.arange(len(each.weight)).reshape(batch.size, -1)[shares[0]]
                each.weight = (each.weight[ids] * shares[1][:, None]).ravel()
                each.lines = [Use(line.rows.take(ids.ravel())) for line in each.lines]
            rows, weight = [line.rows for line in each.lines], each.weight
            if each.function is None and (each.is_linear or size > 1):
                total += self._largest(rows).times(weight).summed(size)
                continue
            top = self.model.variable(len(weight) if isinstance(each.function, Length) else size)
            if isinstance(each.function, LogSumExp):  # Its base may run off while the sum stays.
                top += -total
            self.model.conditions.append(Condition(-top, summand=each))
            if isinstance(each.function, Length):  # Each is a cone of its own.
                each.weight, top = np.ones(len(weight)), top.times(weight).summed(size)
            elif size == 1 and len(weight) == len(rows[0]) and weight.any():
                ids = np.flatnonzero(weight)  # As where a mask picks one group's losses.
                each.weight, each.lines = weight[ids], [Use(line.take(ids)) for line in rows]
            total += top
        return total

    def summands(self, batch: Batch, weight: Array, branch: int | None = None) -> Iterator[Summand]:
        """Yield what Σ weight·expression adds up."""
        atom = batch.first
        if not np.isfinite(weight).all():
            raise InputError(
                f"The factor on {show(atom)} is NaN or infinite, or the program divides by zero."
            )
        if not weight.any():
            for expr in batch.exprs:
                self._keep_domain(expr)
        elif batch.kind == CONSTANT or (batch.kind != CURVED and (batch.size > 1 or not atom.args)):
            yield _summand(weight, [self.affine(batch)], None, atom, branch)
        elif isinstance(atom, AffAtom):
            for operand in batch.operands():
                yield from self.summands(operand.batch, operand.pulled(weight), branch)
        elif _is_identity(atom):
            yield from self.summands(batch.arg(0), weight, branch)
        elif self._may_fork and _is_fork(batch, weight):
            self._may_fork, self.model.fork = False, atom
            for side in (0, 1):
                yield from self.summands(batch.arg(side), weight, side)
        elif weight.min() < 0 < weight.max():  # As where a loop writes the PU risk.
            for side in (1, -1):
                yield from self.summands(batch, weight * (side * weight > 0), branch)
        else:
            for each in self._atom(batch, weight, branch):
                # A subtracted atom would push its new unknowns away, and not press them down.
                has_unknowns = any(key < 0 for line in each.lines for key in line.rows.blocks)
                if has_unknowns and np.min(weight * _curvature(atom)) < 0:
                    raise UnreadableError(atom, _NOT_CONVEX)
                yield each

    def _atom(self, batch: Batch, weight: Array, branch: int | None) -> Iterator[Summand]:
        """Yield the summands of a curved atom. In each, the terms follow the atom's entries."""
        atom, arg = batch.first, batch.arg(0)

        def summand(weight: Any, lines: list[Affine], function: Function | None) -> Summand:
            return _summand(weight, lines, function, atom, branch)

        def grouped(reducing: Batch, lines: list[Affine]) -> tuple[Indices, list[Affine]]:
            order = np.argsort(groups := reducing.groups(), kind="stable")
            return groups[order], [line.take(order) for line in lines]

        def entrywise(reducing: Batch, weight: Array, function: Function | None) -> Summand:
            groups, lines = grouped(reducing, self._sizes(reducing.arg(0), function is None))
            return summand(weight[groups], lines, function)

        is_given = all(batch.arg(k).kind == CONSTANT for k in range(1, len(atom.args)))
        if not arg.size:
            return
        if isinstance(atom, cp.norm1):
            yield entrywise(batch, weight, None)
        elif isinstance(atom, cp.quad_over_lin) and is_given:
            yield entrywise(batch, weight / batch.arg(1).values(atom.shape), Power(2.0))
        elif isinstance(atom, cp.QuadForm) and is_given and arg.kind != CURVED:
            try:
                squares = squares_of(as_operand(value_of(atom.args[1])))
            except InputError:
                why = "its matrix is not finite, symmetric, semidefinite and of order up to 10,000"
                raise UnreadableError(atom, why) from None
            for matrix, weights, trust in squares:
                if matrix is not None and len(weight) > 1:
                    matrix = sparse.kron(sparse.eye_array(len(weight)), matrix, format="csr")
                rows = Operand(arg, matrix).applied_to(self.affine(arg))
                yield summand(np.kron(weight, weights), [rows], Power(2.0, trust))
        elif isinstance(atom, PowerAtom) and (q := float(atom.p.value)) > 1:
            if isinstance(arg.first, Pnorm) and float(arg.first.original_p) == q:
                yield entrywise(arg, weight, Power(q))
                return
            yield summand(weight, self._sizes(arg), Power(q))
            # cvxpy defines most powers, such as x³, on x ≥ 0 only.
            if not _is_even_power(atom) and not all(each.is_nonneg() for each in arg.exprs):
                for line in self.lines(arg, -1.0):
                    self._hold(line)
        elif isinstance(atom, _HUBER):
            if limit := float(atom.M.value):
                yield summand(weight, self._sizes(arg), Huber(limit))
        elif isinstance(atom, cp.logistic | cp.exp):
            function: Function = Exp() if isinstance(atom, cp.exp) else Softplus()
            yield summand(weight, self.lines(arg, 1.0), function)
        elif isinstance(atom, Pnorm) and atom.original_p == 2:
            lines = grouped(batch, self._sizes(arg))[1]
            yield summand(weight, lines, Length(arg.size // batch.size))
        elif isinstance(atom, cp.log_sum_exp):
            # It is one score, plus log(1 + Σ exp) of how far the others lie above that one.
            (rows,), width = grouped(batch, [self.top(arg, 1.0)])[1], arg.size // batch.size
            firsts = np.arange(0, arg.size, width)
            k = width - 1 if rows.take(firsts).pruned().blocks else 0  # A constant one, if any.
            base, above = rebased(rows, width, firsts + k)
            function = Softplus() if width == 2 else LogSumExp(width - 1)
            both = summand(weight, [base], None), summand(weight, [above], function)
            self.model.scores.append(Scores(rows, width, *both))
            yield from both
        elif isinstance(atom, cp.sum_largest):  # The least of k·level + Σ max(x − level, 0).
            groups, lines = grouped(batch, self.lines(arg, 1.0))
            if atom.k * batch.size >= arg.size:
                yield summand(weight[groups], lines, None)
                return
            level = self.model.variable(batch.size)
            zero, below = Affine.constant(np.zeros(arg.size)), -level.take(groups)
            counts = np.repeat([float(each.k) for each in batch.exprs], atom.size)
            yield summand(weight * counts, [level], None)
            # The largest of |z| are the largest of z and −z, which need no unknown for each row.
            is_abs = isinstance(arg.first, cp.abs) and arg.arg(0).kind != CURVED
            for some in zip(lines) if is_abs else [lines]:
                yield summand(weight[groups], [zero, *(line + below for line in some)], None)
        elif isinstance(atom, _LARGEST):
            yield summand(_curvature(atom) * weight, self.lines(batch, _curvature(atom)), None)
        else:
            raise UnreadableError(atom, "it is not among the atoms that pusolve reads")


def _summand(
    weight: Array, lines: list[Affine], function: Function | None, source: Any, branch: int | None
) -> Summand:
    if not all(np.isfinite(each).all() for each in (weight, *(line.offset for line in lines))):
        raise InputError(f"{show(source)} holds NaN or infinity, or the program divides by zero.")
    return Summand(weight, [*map(Use, lines)], function, source, branch)


def _shares(operand: Operand, sign: float) -> tuple[Indices, Array] | None:
    """Return the entries and factors in each of some sums of a smooth atom, padded with zeros.

    Such sums then need no unknown for each entry.
    """
    batch, matrix, scale = operand
    if not isinstance(batch.first, PowerAtom | _HUBER | cp.logistic | cp.exp):
        return None
    rows = scale_rows(sparse.csr_array(matrix), sign * scale)
    counts, places = np.diff(rows.indptr)[:, None], np.arange(row_counts(rows).max())
    is_small = 2 <= len(places) <= _PADDING * batch.size / len(counts)
    if _is_identity(batch.first) or not (is_small and counts.all() and rows.data.min() > 0):
        return None
    ids = rows.indptr[:-1, None] + places % counts
    return rows.indices[ids].ravel(), (rows.data[ids] * (places < counts)).ravel()


def _curvature(atom: Any) -> float:
    return -1.0 if isinstance(atom, cp.minimum | cp.min) else 1.0


def _is_identity(atom: Any) -> bool:
    if isinstance(atom, cp.max | cp.min | cp.log_sum_exp):
        return atom.size == atom.args[0].size
    return isinstance(atom, PowerAtom) and atom.p.value == 1


def _is_even_power(atom: Any) -> bool:
    """Whether cvxpy solves a power on the whole line. Its ``domain`` says less."""
    if not isinstance(atom, PowerAtom) or (q := float(atom.p.value)) <= 1:
        return False
    return q % 2 == 0 if type(atom) is PowerAtom else math.log2(q).is_integer()


def _is_long_cumsum(atom: Any) -> bool:
    is_cumsum = isinstance(atom, cp.cumsum) and atom.axis is not None and atom.ndim
    return is_cumsum and atom.shape[atom.axis] > _LONGEST_SUM


def _is_fork(batch: Batch, weight: Array) -> bool:
    is_larger = isinstance(batch.first, cp.maximum if weight[0] > 0 else cp.minimum)
    return is_larger and batch.size == 1 and len(batch.first.args) == 2
