"""Walk a cvxpy program's expressions, and write down its ``Model``.

The objective is read from the top, with the weight that each entry has in it. So a sum over the
user's rows stays a sum over those rows, and is never added up here.
"""

from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.power import Power as PowerAtom
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero
from scipy import sparse

from pusolve.errors import InputError
from pusolve.losses import Array, PerRow
from pusolve.programs.reading.affine import Affine
from pusolve.programs.reading.functions import Exp, Function, Huber, Power, Softplus
from pusolve.programs.reading.model import Condition, Model, Summand, UnreadableError, Use
from pusolve.programs.reading.quadratic import squares_of
from pusolve.programs.reading.refusal import show
from pusolve.rows.columns import dense
from pusolve.rows.matrices import as_operand, lone_entries, row_counts

# The atoms that only pick and repeat the entries of one argument.
_SELECTIONS = (index, special_index, Promote, broadcast_to, cp.reshape, cp.transpose)
_HUBER = type(cp.huber(0))  # Its name depends on cvxpy's version.
# For each constraint, the sign with which its expression is at most zero, and whether it is zero.
_RELATIONS = {
    Inequality: (1, False),
    NonPos: (1, False),
    NonNeg: (-1, False),
    Equality: (1, True),
    Zero: (1, True),
}
_SIGNS = {"nonneg": 1, "pos": 1, "nonpos": -1, "neg": -1}
_MOST_LINES = 64  # Sums of maxima multiply their numbers of lines.
_MOST_REPEATED = 10**7  # The entries that repeating a sum of coefficients in many rows may fill in.


class Operand(NamedTuple):
    """An argument of an affine atom, which adds scale·(matrix @ argument) to it."""

    expr: Any
    matrix: Any = None
    scale: PerRow = 1.0

    def applied_to(self, rows: Affine) -> Affine:
        rows = rows if self.matrix is None else rows.mapped(self.matrix)
        return rows if np.all(self.scale == 1) else rows.times(self.scale)


def read_model(program: cp.Problem, prefers_fork: bool) -> Model:
    """Return the model of a program, at its parameters' current values.

    With ``prefers_fork``, the larger of two sums is a fork even if both are affine. They are where
    slack variables stand for the losses.
    """
    for parameter in program.parameters():
        if parameter.value is None:
            raise InputError(
                f"The parameter {parameter.name()} has no value. Set its .value first."
            )
    reader = _Reader(Model({each.id: each.size for each in program.variables()}), prefers_fork)
    for variable in program.variables():
        reader.read_attributes(variable)
    sign = -1.0 if isinstance(program.objective, cp.Maximize) else 1.0
    reader.add(program.objective.expr, np.array([sign]), None)
    for constraint in {each.id: each for each in program.constraints}.values():
        reader.require(constraint)
    reader.model.stack_single_rows()
    return reader.model


def _varies(expr: Any) -> bool:
    """Whether an expression holds a variable. cvxpy's ``variables`` would list them all."""
    return isinstance(expr, cp.Variable) or any(map(_varies, expr.args))


def _value(expr: Any) -> Any:
    while isinstance(expr, Wrap):
        expr = expr.args[0]
    if np.iscomplexobj(value := expr.value):
        raise UnreadableError(expr, "it is complex")
    return value


def _flat(value: Any, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(dense(value), shape).ravel(order="F")


def _positions(expr: Any) -> Any:
    return np.arange(expr.size).reshape(expr.shape, order="F")


def _selection(positions: Any, width: int) -> Any:
    """Return the matrix that picks these entries, or None if they are all of them in order."""
    ids = np.ravel(positions, order="F").astype(np.intp)
    if np.array_equal(ids, np.arange(width)):
        return None
    return sparse.csr_array((np.ones(len(ids)), ids, np.arange(len(ids) + 1)), (len(ids), width))


def _spread(arg: Any, shape: tuple[int, ...], scale: PerRow = 1.0) -> Operand:
    """Return an argument of an elementwise atom, repeated as NumPy would."""
    if arg.shape == shape:
        return Operand(arg, None, scale)
    return Operand(arg, _selection(np.broadcast_to(_positions(arg), shape), arg.size), scale)


def _operands(expr: Any) -> list[Operand]:
    """Return the operands of an affine atom, which add up to it."""
    args, shape = expr.args, expr.shape
    varying = [arg for arg in args if _varies(arg)]
    if isinstance(expr, AddExpression):
        return [_spread(arg, shape) for arg in args]
    if isinstance(expr, NegExpression):
        return [Operand(args[0], None, -1.0)]
    if isinstance(expr, _SELECTIONS):
        return [Operand(args[0], _selection(expr.numeric([_positions(args[0])]), args[0].size))]
    if isinstance(expr, Sum) and expr.size == 1:
        return [Operand(args[0], np.ones((1, args[0].size)))]
    if isinstance(expr, MulExpression | DivExpression):
        if len(varying) > 1 or (isinstance(expr, DivExpression) and varying[0] is args[1]):
            raise UnreadableError(expr, "it multiplies or divides by a variable")
        (arg,), on_left = varying, varying[0] is args[0]
        factor = _value(args[on_left])
        if isinstance(expr, DivExpression):
            return [_spread(arg, shape, 1 / _flat(factor, shape))]
        if isinstance(expr, cp.multiply):
            return [_spread(arg, shape, _flat(factor, shape))]
        if factor.ndim in (1, 2) and arg.size == factor.shape[0 if on_left else -1]:
            matrix = as_operand(factor.T if on_left else factor)
            return [Operand(arg, matrix if matrix.ndim == 2 else matrix.reshape(1, -1))]
    return _differentiated(expr)


def _differentiated(expr: Any) -> list[Operand]:
    """Return the operands of any other affine atom, from its value and gradient at zero."""
    stand_ins = [
        cp.Variable(arg.shape, value=np.zeros(arg.shape)) if _varies(arg) else arg
        for arg in expr.args
    ]
    alone = expr.copy(stand_ins)
    if not alone.is_affine():
        raise UnreadableError(expr, "it is not affine in its arguments")
    gradients, operands = alone.grad, [Operand(cp.Constant(_flat(_value(alone), expr.shape)))]
    for arg, stand_in in zip(expr.args, stand_ins, strict=True):
        if stand_in is not arg:
            gradient = as_operand(gradients[stand_in]).reshape(arg.size, expr.size)
            operands.append(Operand(arg, sparse.csr_array(gradient.T)))
    return operands


def _summed_along(expr: Any) -> Any:
    """Return the sum over the axes that an atom reduces, of entries shaped like its argument."""
    return cp.sum(cp.Variable(expr.args[0].shape), axis=expr.axis, keepdims=expr.keepdims)


class _Reader:
    def __init__(self, model: Model, prefers_fork: bool) -> None:
        self.model, self._prefers_fork = model, prefers_fork
        # By id. Each expression is kept too, so that its id is not given to another.
        self._affine: dict[int, tuple[Any, Affine]] = {}

    def read_attributes(self, variable: Any) -> None:
        rows = self.affine(variable)
        for name, setting in variable.attributes.items():
            if name == "bounds" and setting is not None:
                for sign, end in zip((-1.0, 1.0), variable.bounds, strict=True):
                    values = _value(end) if isinstance(end, cp.Expression) else end
                    self._hold(rows.with_offset(-_flat(values, variable.shape)).times(sign))
            elif name in _SIGNS and setting:
                self._hold(rows.times(-_SIGNS[name]))
            elif setting is not None and setting is not False:
                raise UnreadableError(variable, f"it is a variable with the attribute {name!r}")

    def require(self, constraint: Any) -> None:
        if type(constraint) not in _RELATIONS:
            raise UnreadableError(constraint, "it is not a linear equality or inequality")
        sign, is_equality = _RELATIONS[type(constraint)]
        lines = self.lines(constraint.expr, sign)
        if lines is None or (is_equality and len(lines) > 1):
            raise UnreadableError(constraint, "it does not come down to linear constraints")
        for line in lines:
            self._hold(line, is_equality, constraint)

    def _hold(self, rows: Affine, is_equality: bool = False, origin: Any = None) -> None:
        if np.isnan(rows.offset).any() or (rows.offset == np.inf).any():
            raise InputError(
                "A constraint or a bound holds NaN, or an infinite end that no number meets."
            )
        ids = np.flatnonzero((rows.offset != -np.inf) | is_equality)
        if len(ids):
            self.model.conditions.append(condition := Condition(rows.take(ids), is_equality))
            if origin is not None:
                self.model.origins.append((origin, ids, condition, condition.rows))

    def is_affine(self, expr: Any) -> bool:
        """Unlike cvxpy's own test, this reads no data."""
        if isinstance(expr, AffAtom) or not expr.args:
            return all(map(self.is_affine, expr.args))
        return not _varies(expr)

    def affine(self, expr: Any) -> Affine:
        if id(expr) not in self._affine:
            if isinstance(expr, cp.Variable):
                rows = Affine.variable(expr.id, expr.size)
            elif not _varies(expr):
                rows = Affine.constant(_flat(_value(expr), expr.shape))
            else:
                rows = reduce(Affine.__add__, map(self._applied, _operands(expr)))
            self._affine[id(expr)] = expr, rows
        return self._affine[id(expr)][1]

    def _applied(self, operand: Operand) -> Affine:
        rows = self.affine(operand.expr)
        if len(rows) == 1 and operand.matrix is not None:
            length = sum(int(row_counts(block.matrix)[0]) for block in rows.blocks.values())
            if (
                length > 1
                and length * np.count_nonzero(row_counts(operand.matrix)) > _MOST_REPEATED
            ):
                why = "repeating it in every row would fill in a large matrix"
                raise UnreadableError(operand.expr, why)
        return operand.applied_to(rows)

    def lines(self, expr: Any, sign: float) -> list[Affine] | None:
        """Return the affine functions of which sign·expr is the largest, if there are such."""
        if self.is_affine(expr):
            return [self.affine(expr) if sign > 0 else -self.affine(expr)]
        if isinstance(expr, AffAtom):
            sets = [self._lines_of(operand, sign) for operand in _operands(expr)]
            if (
                None in sets
                or np.prod([len(each or ()) for each in sets], dtype=float) > _MOST_LINES
            ):
                return None
            return [reduce(Affine.__add__, choice) for choice in product(*filter(None, sets))]
        # Of a single number, cvxpy writes every norm as the 1-norm.
        is_size = isinstance(expr, cp.abs | cp.norm1) and expr.size == expr.args[0].size
        if is_size and sign > 0:
            operands = [Operand(expr.args[0]), Operand(expr.args[0], None, -1.0)]
        elif isinstance(expr, cp.maximum if sign > 0 else cp.minimum):
            operands = [_spread(arg, expr.shape) for arg in expr.args]
        elif isinstance(expr, cp.max if sign > 0 else cp.min) and isinstance(expr.axis, int):
            layers = np.moveaxis(_positions(arg := expr.args[0]), expr.axis, 0)
            operands = [Operand(arg, _selection(layer, arg.size)) for layer in layers]
        else:
            return None
        sets = [self._lines_of(operand, sign) for operand in operands]
        return None if None in sets else [line for each in sets for line in each or ()]

    def _lines_of(self, operand: Operand, sign: float) -> list[Affine] | None:
        if self.is_affine(operand.expr):
            return [self._applied(operand).times(sign)]
        entries = (None, 1.0) if operand.matrix is None else lone_entries(operand.matrix)
        if entries is None:
            return None
        factors = sign * operand.scale * entries[1]
        inner = 1.0 if np.all(factors >= 0) else -1.0
        lines = self.lines(operand.expr, inner) if np.all(inner * factors >= 0) else None
        return lines and [operand.applied_to(line).times(sign * inner) for line in lines]

    def add(self, expr: Any, weight: Array, branch: int | None) -> None:
        """Add Σ weight·expr to the objective."""
        if not expr.size:
            return
        if self.is_affine(expr) and (expr.size > 1 or not (expr.args and _varies(expr))):
            self._append(Summand(weight, [Use(self.affine(expr))], None, expr, branch))
        elif isinstance(expr, AffAtom):
            for operand in _operands(expr):
                self.add(operand.expr, _pulled(operand, weight), branch)
        else:
            self._add_atom(expr, weight, branch)

    def _append(self, summand: Summand) -> None:
        weight, offsets = summand.weight, (line.rows.offset for line in summand.lines)
        if not all(np.isfinite(each).all() for each in (weight, *offsets)):
            raise InputError(
                f"{show(summand.source)} holds NaN or infinity, or the objective divides by zero."
            )
        if not summand.is_linear and weight.min() < 0 < weight.max():
            raise UnreadableError(summand.source, "some of its entries are subtracted")
        if summand.weight.any():
            self.model.summands.append(summand)

    def _add_atom(self, expr: Any, weight: Array, branch: int | None) -> None:
        arg = expr.args[0]

        def each_entry(inner: Any) -> Array:
            return _pulled(_operands(_summed_along(inner))[-1], weight)

        if isinstance(expr, cp.max | cp.min) and arg.size == expr.size:
            self.add(arg, weight, branch)
        elif isinstance(expr, cp.norm1):
            self.add(cp.abs(arg), each_entry(expr), branch)
        elif isinstance(expr, cp.quad_over_lin) and not _varies(expr.args[1]):
            self._apply(Power(2.0), expr, arg, each_entry(expr) / _value(expr.args[1]), branch)
        elif isinstance(expr, QuadForm) and self.is_affine(arg) and not _varies(expr.args[1]):
            try:
                squares = squares_of(as_operand(_value(expr.args[1])))
            except InputError as error:
                raise UnreadableError(expr, str(error)) from None
            for matrix, weights, trust in squares:
                rows = Operand(arg, matrix).applied_to(self.affine(arg))
                self._append(
                    Summand(weight * weights, [Use(rows)], Power(2.0, trust), expr, branch)
                )
        elif isinstance(expr, PowerAtom) and (q := float(expr.p.value)) >= 1:
            if q == 1:
                self.add(arg, weight, branch)
            elif isinstance(arg, Pnorm) and float(arg.original_p) == q:
                self._apply(Power(q), expr, arg.args[0], each_entry(arg), branch)
            else:
                self._apply(Power(q), expr, arg, weight, branch)
                # cvxpy defines most powers, such as x³, on x ≥ 0 only.
                if expr.copy([cp.Variable(arg.shape)]).domain and not arg.is_nonneg():
                    self._hold(-self.affine(arg))
        elif isinstance(expr, _HUBER):
            if limit := float(expr.M.value):
                self._apply(Huber(limit), expr, arg, weight, branch)
        elif isinstance(expr, cp.logistic | cp.exp):
            self._apply(
                Exp() if isinstance(expr, cp.exp) else Softplus(), expr, arg, weight, branch
            )
        else:
            self._add_largest(expr, weight, branch)

    def _apply(
        self, function: Function, expr: Any, arg: Any, weight: Array, branch: int | None
    ) -> None:
        """Add a function of an argument that is affine, or the largest of some lines."""
        if not arg.size:
            return
        lines = self.lines(arg, 1.0)
        rises = lines and (len(lines) == 1 or not function.is_even or arg.is_nonneg())
        if not rises and function.is_even and arg.is_nonpos():
            rises = lines = self.lines(arg, -1.0)
        if not (lines and rises):
            raise UnreadableError(expr, "its argument is not affine, nor abs, pos or neg of that")
        self._append(Summand(weight, [Use(line) for line in lines], function, expr, branch))

    def _add_largest(self, expr: Any, weight: Array, branch: int | None) -> None:
        is_larger = isinstance(expr, cp.maximum if weight[0] >= 0 else cp.minimum)
        can_fork = is_larger and expr.size == 1 and len(expr.args) == 2 and self.model.fork is None
        for sign in () if can_fork and self._prefers_fork else (1.0, -1.0):
            if lines := self.lines(expr, sign):
                self._append(Summand(sign * weight, list(map(Use, lines)), None, expr, branch))
                return
        if not can_fork:
            raise UnreadableError(expr, "it is not among the atoms that pusolve reads")
        self.model.fork = expr
        for side, arg in enumerate(expr.args):
            self.add(arg, weight, side)


def _pulled(operand: Operand, weight: Array) -> Array:
    """Return the weights of an operand's entries, from those of its atom."""
    weight = weight * operand.scale
    return weight if operand.matrix is None else operand.matrix.T @ weight
