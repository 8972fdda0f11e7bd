"""When to ask Clarabel, and when to stop it."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import clarabel
import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.problems.units import is_uneven
from pusolve.rows import Block
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.conic.program import Program, is_reducible
from pusolve.solvers.native.design import is_flat
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_FINEST = 1e-14  # Of the terms' sizes. Clarabel stalls about there,
_FEASIBLE = 1e-11  # and its residuals about here.
_EXACT = 1e-13  # Residuals that need no finish.
_CRAWL = 4  # Steps that do not halve a gap inside the tolerance. It can go on so for a hundred.
_FINE_DUSTS = 1e-9, 0.0  # Of the scores. The first is what only these residuals leave of a zero.
_LIGHT = 6e6  # Up to this work in a step, Clarabel's is quicker than one of ours in NumPy.
# What it adds to its matrices' diagonals. Its default is more than the least eigenvalues of a long
# chain of differences, but under a budget on them it breaks down with less, at such a residual.
_SHIFTS, _DEFAULT_SHIFT, _BROKEN = (1e-11, 1e-9), 1e-8, 1e-6
_ANSWERS = "Solved", "AlmostSolved", "InsufficientProgress", "MaxIterations", "CallbackTerminated"


def is_light(form: Form, steps: float = 1.0) -> bool:
    """Whether Clarabel's factors would be small, where we take so many steps for each of its."""
    if not form.in_memory or declines(form):
        return False
    blocks, work, d = [], 0.0, float(form.n_features)
    for part in form.parts:
        if is_reducible(part):
            used = float(np.count_nonzero(part.source.norms > 1e-150))
            work += used**2 * (2 * used + part.rows.n_rows / 400)
        elif part.source.columns is None:
            blocks.append(part.rows.whole())
    n, entries = sum(map(len, blocks)), float(sum(block.n_entries for block in blocks))
    work, most = work + 400 * n + 30 * entries, steps * _LIGHT
    if work > most or any(block.is_implicit for block in blocks):
        return False
    by_rows, by_columns = 5 * entries**2 / max(n, 1) + d**3 / 3, 5 * entries**2 / d + n**3 / 3
    if work + min(by_rows, by_columns) <= most:
        return True
    return bool(blocks) and work + Block.stack(blocks).sparse_flops / 12 <= most


def _is_curved(form: Form) -> bool:
    """Whether some cone is no orthant. Clarabel then stalls sooner, and needs its refinement."""
    return not all(is_flat(part.shape) for part in form.parts)


def declines(form: Form) -> str | None:
    if not form.parts or not all(part.shape.pieces or part.shape.cone for part in form.parts):
        return "it needs a cone for each term"
    return too_large(400 * form.n_entries) if form.in_memory else NEEDS_MEMORY


def _watch(program: Program, run: Run, stopped: list[BaseException]) -> Generator[bool, Any, None]:
    """Say after each step whether to stop, and keep an error, which Clarabel would swallow.

    A function would get Ctrl-C on entry, before it could catch it.
    """
    form, is_done, is_curved = program.form, False, _is_curved(program.form)
    # Well inside the tolerance, since moving onto the kinks costs about as much as is left.
    share = run.tol / (1e2 if is_curved else 1e3 if form.is_structured else 1e5)
    feasible, gaps = _FEASIBLE * (30 if is_curved else 1), [np.inf] * _CRAWL
    try:
        while True:
            info = yield is_done
            if run.report:
                run.report(f"Clarabel: gap {info.gap_abs / program.gain:.3g}")
            run.meter.check()
            value = info.cost_primal / program.gain + program.constant
            size = run.size or abs(value - form.least)
            gaps.append(gap := info.gap_abs / program.gain)
            is_done = max(info.res_primal, info.res_dual) <= feasible and gap <= share * size
            is_done |= is_curved and gaps[-1 - _CRAWL] / 2 < gap <= run.tol * size
    except (KeyboardInterrupt, Exception) as error:
        stopped.append(error)
    yield True


def _solve(
    program: Program, run: Run, shift: float, *, is_careful: bool = False
) -> Iterator[Iterate]:
    settings, stopped = clarabel.DefaultSettings(), list[BaseException]()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = _FINEST
    settings.tol_feas = _FEASIBLE
    # Squares under equalities take one linear solve, which refinement brings to rounding level.
    is_linear = all(isinstance(cone, clarabel.ZeroConeT) for cone in program.data[-1])
    settings.iterative_refinement_enable = is_careful or is_linear or _is_curved(program.form)
    settings.static_regularization_constant = shift
    # It would put 2e-7 in place of a pivot near the shift, and stall short of the tolerance.
    settings.dynamic_regularization_enable = is_careful
    if is_careful:  # Long steps can jam it against the side of an exponential cone.
        settings.max_step_fraction = 0.9
    solver = clarabel.DefaultSolver(*program.data, settings)
    next(watch := _watch(program, run, stopped))
    solver.set_termination_callback(watch.send)
    found, answer = solver.solve(), None
    run.record.iterations = (run.record.iterations or 0) + found.iterations
    if str(found.status) in _ANSWERS and np.isfinite(x := np.array(found.x)).all():
        run.latest = answer = program.iterate(x, np.array(found.z))
    for error in stopped:
        raise error
    if answer and found.r_prim > _BROKEN and shift < _DEFAULT_SHIFT:
        yield from _solve(program, run, _DEFAULT_SHIFT)
    elif answer and is_linear and max(found.r_prim, found.r_dual) < _EXACT:
        yield from (replace(answer, is_exact=True), answer)
    elif answer:
        yield answer
        for dust in _FINE_DUSTS:  # Moving coefficients onto kinks may have moved rows off theirs.
            last, answer = answer, program.iterate(x, np.array(found.z), dust)
            yield from [answer] * (not np.array_equal(last.theta, answer.theta))


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    # Without a loss, or under one with a row for each coefficient, the columns say less of their
    # sizes than the user's units do, unless they differ as raw data does.
    units = [form.scale / form.spread, np.full(len(form.spread), form.scale)]
    is_slight = sum(part.rows.n_entries for part in form.data) <= form.n_features
    if run.certifies and is_slight and not is_uneven(form.spread[:-1]):
        units.reverse()
    for shift, own in zip(_SHIFTS, units, strict=True):
        yield from _solve(Program(form, own), run, shift, is_careful=shift > _SHIFTS[0])


CLARABEL = Method("cvxpy:clarabel", iterates, declines, is_close=True)
