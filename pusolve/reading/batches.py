"""cvxpy's expressions in batches, and each affine atom as matrices on its arguments.

A loop over the rows leaves thousands of expressions that differ only in their constants and
indices. Such a batch is read at once, as the vector that holds their entries in turn.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap
from scipy import sparse

from pusolve.losses import Array, PerRow
from pusolve.reading.affine import Affine, selection
from pusolve.reading.model import Places, UnreadableError
from pusolve.rows import Indices
from pusolve.rows.columns import dense
from pusolve.rows.matrices import as_operand, lone_entries, stack_rows

CONSTANT, AFFINE, CURVED = range(3)
INDEXING = (index, special_index)
REARRANGING = (Promote, broadcast_to, cp.reshape, cp.transpose, Hstack, Vstack, Concatenate)
_LOOP = 8  # Fewer expressions of one form are read one by one, so their data is not copied.
_LARGEST_STACKED = 10_000  # A constant with more entries is never stacked with others.


def pool(program: cp.Problem) -> tuple[Places, dict[int, int]]:
    """Return the variables' places, and the pools' sizes.

    A loop's variables share a pool. They have one shape, and are used equally often.
    """

    def mentions(part: Any) -> Iterator[int]:
        if isinstance(part, cp.Variable):
            yield part.id
        for arg in part.args:
            yield from mentions(arg)

    variables, uses = program.variables(), Counter[int]()
    if len(variables) >= _LOOP:
        uses.update(k for part in (program.objective, *program.constraints) for k in mentions(part))
    roles = [(each.shape, uses[each.id]) for each in variables]
    members, keys, places, sizes = Counter(roles), dict[Any, int](), {}, dict[int, int]()
    for each, role in zip(variables, roles, strict=True):
        key = keys.setdefault(role, each.id) if members[role] >= _LOOP else each.id
        places[each.id] = key, sizes.get(key, 0) + np.arange(each.size)
        sizes[key] = sizes.get(key, 0) + each.size
    return places, sizes


class Forms:
    """Numbers expressions, so that those which can share a batch have one number."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._numbers: dict[Any, int] = {}
        # By id. Each expression is kept too, so that its id is not given to another.
        self._known: dict[int, tuple[int, int, Any]] = {}

    def of(self, expr: Any) -> tuple[int, int, Any]:
        """Return an expression's number, and CONSTANT, AFFINE or CURVED. This reads no data."""
        if (known := self._known.get(id(expr))) is not None:
            return known
        inner = [self.of(arg) for arg in expr.args]
        kind, form = max([each[1] for each in inner], default=CONSTANT), tuple[Any, ...]()
        if kind:
            kind = kind if isinstance(expr, AffAtom) else CURVED
            form = type(expr), _settings(expr), *[each[0] for each in inner]
        elif not inner and isinstance(expr, cp.Variable):
            kind, form = AFFINE, ("variable", self.places[expr.id][0])
        elif expr.size > _LARGEST_STACKED:
            form = (id(expr),)
        number = self._numbers.setdefault((expr.shape, form), len(self._numbers))
        self._known[id(expr)] = known = number, kind, expr
        return known

    def classes(self, exprs: Iterable[Any]) -> list[list[int]]:
        """Return the positions of some expressions, grouped into batches."""
        found: dict[int, list[int]] = {}
        for position, expr in enumerate(exprs):
            found.setdefault(self.of(expr)[0], []).append(position)
        groups = ([ids] if len(ids) >= _LOOP else [[i] for i in ids] for ids in found.values())
        return sorted(ids for group in groups for ids in group)


def _settings(atom: Any) -> Any:
    """Return what the members of a batch must share, beside the forms of their arguments."""
    if isinstance(atom, (AddExpression, *INDEXING)):
        return None
    if isinstance(atom, cp.sum_largest):  # A sorted ℓ₁ norm is one of these for each k.
        return repr((atom.get_data()[1:], atom.k * atom.size >= atom.args[0].size))
    if isinstance(atom, cp.QuadForm):
        Q = atom.args[1].value
        return Q.tobytes() if isinstance(Q, np.ndarray) and Q.size <= _LARGEST_STACKED else id(atom)
    data = atom.get_data()
    exact = data and [np.ravel(x.value).tolist() if hasattr(x, "value") else x for x in data]
    return data and repr((exact, getattr(atom, "original_p", None)))


def value_of(expr: Any) -> Any:
    while isinstance(expr, Wrap):
        expr = expr.args[0]
    if np.iscomplexobj(value := expr.value):
        raise UnreadableError(expr, "it is complex")
    return value


def flat(value: Any, shape: tuple[int, ...]) -> Array:
    value = dense(value)
    return (value if value.shape == shape else np.broadcast_to(value, shape)).ravel(order="F")


def _positions(expr: Any) -> Any:
    return np.arange(expr.size).reshape(expr.shape, order="F")


class Batch:
    """Expressions of one form."""

    def __init__(self, exprs: Sequence[Any], forms: Forms) -> None:
        self.exprs, self.first, self.forms = exprs, exprs[0], forms
        self.size, self.kind = len(exprs) * self.first.size, forms.of(self.first)[1]

    def arg(self, *slots: int) -> "Batch":
        return Batch([each.args[slot] for each in self.exprs for slot in slots], self.forms)

    def values(self, shape: tuple[int, ...]) -> Array:
        """Return the entries of constants, each repeated as NumPy would to fill this shape."""
        found = [flat(value_of(each), shape) for each in self.exprs]
        return np.concatenate(found) if found[1:] else found[0]

    def distinct(self) -> tuple["Batch", Indices]:
        """Return each member once, and where each is found among those."""
        exprs = {id(each): each for each in self.exprs}
        ranks = {key: rank for rank, key in enumerate(exprs)}
        return Batch([*exprs.values()], self.forms), np.array([ranks[id(e)] for e in self.exprs])

    def tiled(self, ids: Any, step: int) -> Indices:
        """Return one member's positions for every member, which are ``step`` apart."""
        ids = np.ravel(ids, order="F").astype(np.intp)
        return (step * np.arange(len(self.exprs))[:, None] + ids).ravel()

    def spread(self, *slots: int, scale: PerRow = 1.0) -> "Operand":
        """Return the sum of like arguments of an elementwise atom, repeated as NumPy would."""
        arg = self.arg(*slots)
        if arg.size == self.size and len(slots) == 1:
            return Operand(arg, None, scale)
        size, each = arg.first.size, np.broadcast_to(_positions(arg.first), self.first.shape)
        ids = self.tiled(each, len(slots) * size)[:, None] + size * np.arange(len(slots))
        return Operand(arg, selection(ids, arg.size), scale)

    def groups(self) -> Indices:
        """Return the entry of a reducing atom to which each entry of its argument goes."""
        atom, shape = self.first, self.first.args[0].shape
        ids = _positions(atom)
        if atom.size > 1 and ids.ndim < len(shape):
            ids = np.expand_dims(ids, atom.axis)
        return self.tiled(np.broadcast_to(ids if atom.size != 1 else 0, shape), atom.size)

    def operands(self) -> list["Operand"]:
        """Return the operands of an affine atom, which add up to it."""
        atom = self.first
        if isinstance(atom, AddExpression):
            return [self.spread(*slots) for slots in self.forms.classes(atom.args)]
        if isinstance(atom, NegExpression | Wrap | cp.conj):
            return [Operand(self.arg(0), None, -1.0 if isinstance(atom, NegExpression) else 1.0)]
        if isinstance(atom, INDEXING):
            (arg, ranks), positions = self.arg(0).distinct(), _positions(atom.args[0])
            picks = [each.numeric([positions]).ravel(order="F") for each in self.exprs]
            ids = (np.array(picks, np.intp) + positions.size * ranks[:, None]).ravel()
            return [Operand(arg, selection(ids, arg.size))]
        if isinstance(atom, REARRANGING):
            return self._rearranged()
        if isinstance(atom, Sum):
            arg = self.arg(0)
            if self.size == 1:
                return [Operand(arg, np.ones((1, arg.size)))]
            members = np.argsort(self.groups(), kind="stable").reshape(self.size, -1)
            return [Operand(arg, selection(members, arg.size))]
        if isinstance(atom, MulExpression | DivExpression) and (found := self._multiplied()):
            return [found]
        return self._differentiated()

    def _rearranged(self) -> list["Operand"]:
        args, classes = self.first.args, self.forms.classes(self.first.args)
        order = [slot for slots in classes for slot in slots]
        starts = dict(zip(order, np.cumsum([0, *(args[k].size for k in order)]), strict=False))
        picks = self.first.numeric([starts[k] + _positions(arg) for k, arg in enumerate(args)])
        picks, operands = np.ravel(picks, order="F"), []
        for slots in classes:
            arg, size, ids = (
                self.arg(*slots),
                len(slots) * args[slots[0]].size,
                picks - starts[slots[0]],
            )
            inside = np.tile((ids >= 0) & (ids < size), len(self.exprs))
            operands.append(Operand(arg, selection(self.tiled(ids, size), arg.size, inside)))
        return operands

    def _multiplied(self) -> "Operand | None":
        atom, on_left = self.first, self.arg(0).kind != CONSTANT
        slot, factors = int(not on_left), self.arg(int(on_left))
        if factors.kind != CONSTANT or (isinstance(atom, DivExpression) and not on_left):
            raise UnreadableError(atom, "it multiplies or divides by a variable")
        if isinstance(atom, DivExpression | cp.multiply):
            scale = factors.values(atom.shape)
            return self.spread(slot, scale=scale if isinstance(atom, cp.multiply) else 1 / scale)
        if any(arg.ndim not in (1, 2) for arg in atom.args):
            return None
        (arg, ranks), inner = self.arg(slot).distinct(), atom.args[0].shape[-1]
        found = [as_operand(M.T if on_left else M) for M in map(value_of, factors.exprs)]
        found = [M if M.ndim == 2 else M.reshape(1, inner) for M in found]
        matrix = stack_rows(found) if found[1:] else found[0]
        if (copies := arg.first.size // inner) > 1:  # A matrix is several vectors.
            eye, order = sparse.eye_array(copies), np.arange(self.size)
            matrix = sparse.kron(*((matrix, eye) if on_left else (eye, matrix)), format="csr")
            if found[1:] and not on_left:
                matrix = matrix[order.reshape(copies, len(found), -1).swapaxes(0, 1).ravel()]
        return Operand(arg, _shifted(matrix, ranks))

    def _differentiated(self) -> list["Operand"]:
        """Return the operands of any other affine atom, from its value and gradient at zero."""
        slots = [k for k in range(len(self.first.args)) if self.arg(k).kind != CONSTANT]
        offsets, matrices = [], {slot: list[Any]() for slot in slots}
        for atom in self.exprs:
            args = list(atom.args)
            for slot in slots:
                args[slot] = cp.Variable(args[slot].shape, value=np.zeros(args[slot].shape))
            if not (alone := atom.copy(args)).is_affine():
                raise UnreadableError(atom, "it is not affine in its arguments")
            offsets.append(flat(value_of(alone), atom.shape))
            gradients = alone.grad
            for slot in slots:
                matrices[slot].append(as_operand(gradients[args[slot]]).reshape(-1, atom.size).T)
        ranks = np.arange(len(self.exprs))
        return [
            Operand(Batch([cp.Constant(np.concatenate(offsets))], self.forms)),
            *(Operand(self.arg(k), _shifted(stack_rows(matrices[k]), ranks)) for k in slots),
        ]


def _shifted(matrix: Any, ranks: Indices) -> Any:
    """Move each member's rows of a matrix to the block of columns that its rank gives."""
    if not ranks.any():
        return matrix
    M, (height, width) = sparse.csr_array(matrix), matrix.shape
    shifts = np.repeat(np.repeat(ranks * width, height // len(ranks)), np.diff(M.indptr))
    return sparse.csr_array(
        (M.data, M.indices + shifts, M.indptr), (height, width * (max(ranks) + 1))
    )


class Operand(NamedTuple):
    """An argument of an affine atom, which adds scale·(matrix @ argument) to it."""

    batch: Batch
    matrix: Any = None
    scale: PerRow = 1.0

    def applied_to(self, rows: Affine) -> Affine:
        rows = rows if self.matrix is None else rows.mapped(self.matrix)
        return rows if np.all(self.scale == 1) else rows.times(self.scale)

    def innermost(self) -> "Operand":
        """Return the same, past the affine atoms that only rearrange or scale one argument."""
        if self.matrix is None or not isinstance(self.batch.first, AffAtom):
            return self
        inner, *others = self.batch.operands()
        if (
            others
            or not inner.batch.size
            or not (inner.matrix is None or lone_entries(inner.matrix))
        ):
            return self
        matrix = sparse.csr_array(self.matrix) * (inner.scale + np.zeros(self.batch.size))
        matrix = matrix if inner.matrix is None else matrix @ inner.matrix
        return Operand(inner.batch, matrix, self.scale).innermost()

    def pulled(self, weight: Array) -> Array:
        """Return the weights of the argument's entries, from those of the atom's."""
        weight = weight * self.scale
        return weight if self.matrix is None else self.matrix.T @ weight
