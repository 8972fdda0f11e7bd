"""Hand a form to Clarabel. It is the quickest where its factors stay sparse, or are tiny."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form
from pusolve.linalg.cholesky import Cholesky
from pusolve.losses import Array, Shape, clamp
from pusolve.penalties import Ball, Cone, Groups, Length, Power
from pusolve.rows import Block, Indices
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.cones import Cones, Term
from pusolve.solvers.native.design import penalty_rows
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_FINEST = 1e-14  # Of the terms' sizes. Clarabel stalls about there.
_FEASIBLE = 1e-11
_LIGHT = 6e6  # Up to this work in a step, Clarabel's is quicker than one of ours in NumPy.
_SHORT = 30  # Squares of rows with so many entries go into the Hessian, and need no variables.
_DUST = 1e-5  # Nothing further than this share of the scores from a kink is moved onto it.
_ANSWERS = "Solved", "AlmostSolved", "InsufficientProgress", "MaxIterations", "CallbackTerminated"


@dataclass
class _Rows:
    """A term's rows. Those of a tall norm are a triangle, whose slopes ``basis`` maps back."""

    shape: Shape
    block: Block
    index: Indices | None = None
    basis: Array | None = None

    def entries(self, first: int) -> tuple[Any, Any, Array]:
        """Return the rows, the columns and the values of the map from θ to z."""
        block, rows = self.block, np.arange(len(self.block))
        if self.index is not None:
            return rows + first, self.index, np.ones(len(rows))
        X, one = block.sparse(), block.one + np.zeros(len(rows))
        i = np.append(rows.repeat(np.diff(X.indptr)), ones := one.nonzero()[0])
        j = np.append(X.indices, np.full(len(ones), block.n_features))
        return i + first, j, np.append(X.data, one[ones]) * block.signed(np.ones(len(rows)))[i]


def _is_flat(shape: Shape) -> bool:
    """Whether a shape needs no cone but the orthant."""
    return bool(shape.pieces) or (isinstance(shape, Ball) and shape.norm == 1)


def _is_reducible(shape: Shape, block: Block) -> bool:
    """Whether a term is a function of one length, of far more rows than there are columns."""
    is_round = isinstance(shape, Length) or (isinstance(shape, Ball) and shape.norm == 2)
    is_one = shape.curvature or (is_round and len(shape.groups.sizes) == 1)  # type: ignore[attr-defined]
    n, d = block.X.shape
    return bool(is_one) and n > 2 * d + 4 and block.n_entries > max(d * d / 4, 2 * n)


def is_light(form: Form) -> bool:
    """Whether Clarabel's factors would be small."""
    if not form.in_memory or declines(form):
        return False
    blocks, work, d = [], 0.0, float(form.n_features)
    for part in form.parts:
        if _is_reducible(part.shape, block := part.rows.whole()):
            used = float(np.count_nonzero(part.source.norms > 1e-150))
            work += used**2 * (2 * used + len(block) / 400)
        elif part.source.columns is None:
            blocks.append(block)
    n, entries = sum(map(len, blocks)), float(sum(block.n_entries for block in blocks))
    work += 400 * n + 30 * entries
    if work > _LIGHT or any(block.is_implicit for block in blocks):
        return False
    by_rows, by_columns = 5 * entries**2 / max(n, 1) + d**3 / 3, 5 * entries**2 / d + n**3 / 3
    if work + min(by_rows, by_columns) <= _LIGHT:
        return True
    return bool(blocks) and work + Block.stack(blocks).sparse_flops / 12 <= _LIGHT


def _reduced(shape: Shape, block: Block, index: Indices | None) -> _Rows:
    if not _is_reducible(shape, block):
        return _Rows(shape, block, index)
    d, weight = block.n_features, float(np.mean(block.weight))
    gram = replace(block, weight=block.weight / weight).moments()
    factor, used = Cholesky(gram, 0.0), gram.diagonal() > 0
    root = factor.root() * used
    small = Block(root[:, :d], weight, -1.0, 0, root[:, -1], root[:, d])
    if not shape.curvature:
        shape = replace(shape, groups=Groups(np.zeros(d + 2, np.intp)))  # type: ignore[type-var]
    return _Rows(shape, small, None, factor.inverse_root())


class _Program:
    """A form in units that make the variables, the rows and the multipliers of order one."""

    def __init__(self, form: Form, units: Array) -> None:
        self.form, self.units, d = form, units, len(units)
        self.terms = [_reduced(p.shape, p.rows.whole(), p.source.columns) for p in form.parts]
        for shape, index, weight, kink in penalty_rows(form):
            self.terms.append(
                _Rows(shape, Block(np.empty((len(index), 0)), weight, -1.0, 0, -kink), index)
            )
        self.is_curved = not all(map(_is_flat, (part.shape for part in form.parts)))
        ends = np.cumsum([0, *(len(each.block) for each in self.terms)])
        self.spans, n = list(map(slice, ends, ends[1:])), int(ends[-1])
        i, j, values = map(np.concatenate, zip(*map(_Rows.entries, self.terms, ends), strict=True))
        values = values * self.units[j]
        lengths, counts = (
            np.bincount(i, values**2, n).astype(np.float64),
            np.bincount(i, minlength=n),
        )
        cones, (offset, self.weights) = Cones(n), np.empty((2, n))
        for term, span in zip(self.terms, self.spans, strict=True):
            shape, block, own = term.shape, term.block, counts[span]
            mean = shape.together(lengths[span]) / shape.together(np.ones(len(block)))
            is_free = shape.pieces or not shape.width or isinstance(shape, Power)
            lengths[span] = np.where((mean > 0) & bool(is_free), np.sqrt(mean), 1.0)
            length = lengths[span]
            offset[span] = block.signed(block.offset + np.zeros(len(block))) / length
            self.weights[span] = weight = block.weight * length
            if shape.curvature and own @ own <= max(_SHORT, min(len(own), d)) * own.sum():
                cones.bends[0][span] = shape.curvature * weight * length
            else:
                cones.write(shape, Term(np.arange(span.start, span.stop), weight, length))
        # The map from θ and the added variables to z and the added variables.
        added = np.arange(cones.n_variables - n)
        places = np.append(i, added + n), np.append(j, added + d)
        values = np.append(values / lengths[i], np.ones(len(added)))
        self.map = sparse.csr_array((values, places), (n + len(added), d + len(added)))
        self.offset, self.cones, self.matrix = np.append(offset, 0 * added), cones, cones.matrix()
        self.costs, self.bends = np.concatenate(cones.costs), np.concatenate(cones.bends)

    def data(self) -> tuple[Any, ...]:
        """Return Clarabel's P, q, A, b and cones."""
        form, M, d = self.form, self.map, len(self.units)
        roots = np.sqrt(self.bends).repeat(np.diff(M.indptr))
        bent = sparse.csr_array((M.data * roots, M.indices.copy(), M.indptr.copy()), M.shape)
        bent.eliminate_zeros()
        ridge, q = np.zeros(M.shape[1]), (self.costs + self.bends * self.offset) @ M
        ridge[:d] = form.penalty.ridge * self.units**2
        q[:d] += form.linear * self.units
        P = sparse.triu(bent.T @ bent + sparse.diags_array(ridge), format="csc")
        b = np.concatenate(self.cones.constants) + self.matrix @ self.offset
        sizes = np.abs(q) + P.diagonal()
        self.gain = np.count_nonzero(sizes) / sizes.sum() if sizes.any() else 1.0
        self.constant = float((self.costs + self.bends * self.offset / 2) @ self.offset)
        return self.gain * P, self.gain * q, -(self.matrix @ M).tocsc(), b, self.cones.cones

    def iterate(self, x: Array, y: Array) -> Iterate:
        """Return θ, with exact zeros and bounds, and the slopes of each part."""
        form, z = self.form, self.map @ x + self.offset
        pulls = self.costs + self.bends * z - y @ self.matrix / self.gain
        theta, hints = x[: len(self.units)] * self.units, {}
        dust = _DUST * max(np.abs(x[: len(theta)]).max(), 1.0)
        for k, (term, span) in enumerate(zip(self.terms, self.spans, strict=True)):
            shape, weight = term.shape, self.weights[span]
            v = np.where(weight > 0, pulls[span] / weight, 0.0)
            if term.index is not None and not shape.width:
                held = _is_held(shape, v, z[span] / (self.gain * weight)) & (np.abs(z[span]) < dust)
                theta[term.index] = np.where(held, 0 - term.block.offset, theta[term.index])
            if k < len(form.parts) and not (shape.curvature and term.basis is not None):
                block = form.parts[k].rows.whole()
                if term.basis is None:
                    u = block.signed(v)
                else:
                    u = block.scores((t := term.basis @ v)[:-1]) + t[-1] * block.offset
                hints[form.parts[k].slot] = Multipliers(u)
        return Iterate(form.penalty.project(theta), hints)


def _is_held(shape: Shape, v: Array, z: Array) -> Any:
    """Which rows end on their kink: their slope is further from its end than z is from zero."""
    if isinstance(shape, Cone) or (isinstance(shape, Ball) and shape.norm == 2):
        return False
    if isinstance(shape, Length):
        return shape.groups.norms(v + z) < 1
    if isinstance(shape, Ball):
        return np.abs(v + z) < np.abs(v).max() * (1 - _DUST)
    return clamp(v + z, shape.low, shape.high) == v + z


def declines(form: Form) -> str | None:
    if not form.parts or not all(part.shape.pieces or part.shape.cone for part in form.parts):
        return "it needs a cone for each term"
    return too_large(400 * form.n_entries) if form.in_memory else NEEDS_MEMORY


def _watch(program: _Program, run: Run, stopped: list[BaseException]) -> Generator[bool, Any, None]:
    """Say after each step whether to stop, and keep an error, which Clarabel would swallow.

    A function would get Ctrl-C on entry, before it could catch it.
    """
    form, is_done = program.form, False
    share = run.tol / (1e2 if program.is_curved else 1e3 if form.is_structured else 1e5)
    feasible = _FEASIBLE * (30 if program.is_curved else 1)
    try:
        while True:
            info = yield is_done
            run.meter.check()
            value = info.cost_primal / program.gain + program.constant
            size = run.size or abs(value - form.least)
            is_done = max(info.res_primal, info.res_dual) <= feasible
            is_done = is_done and info.gap_abs <= share * program.gain * size
    except (KeyboardInterrupt, Exception) as error:
        stopped.append(error)
    yield True


def _solve(program: _Program, run: Run, *, is_careful: bool) -> Iterate | None:
    settings, stopped = clarabel.DefaultSettings(), list[BaseException]()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = _FINEST
    settings.tol_feas, settings.iterative_refinement_enable = (
        _FEASIBLE,
        is_careful or program.is_curved,
    )
    # Its default, 1e-8, is more than the least eigenvalues of a long chain of differences.
    settings.static_regularization_constant = 1e-9 if is_careful else 1e-11
    solver = clarabel.DefaultSolver(*program.data(), settings)
    next(watch := _watch(program, run, stopped))
    solver.set_termination_callback(watch.send)
    found, answer = solver.solve(), None
    run.record.iterations = (run.record.iterations or 0) + found.iterations
    if str(found.status) in _ANSWERS and np.isfinite(x := np.array(found.x)).all():
        run.latest = answer = program.iterate(x, np.array(found.z))
    for error in stopped:
        raise error
    return answer


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    # Without a loss, the columns say less of the coefficients' sizes than the user's units do.
    units = [form.scale / form.spread, np.ones(len(form.spread))][
        :: 1 if form.data or not run.certifies else -1
    ]
    for is_careful, own in zip((False, True), units, strict=True):
        if found := _solve(_Program(form, own), run, is_careful=is_careful):
            yield found


CLARABEL = Method("cvxpy:clarabel", iterates, declines, is_close=True)
