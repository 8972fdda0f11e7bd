"""Squared losses and ℓ₂ penalties: Cholesky where that is accurate, QR where it is not."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Form, expand
from pusolve.form.precise import precise_gradient
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.factors import GramFactor, OrthogonalFactor, Reductions
from pusolve.solvers.native.systems import KernelSystem, Stack
from pusolve.solvers.protocol import Method, Run

_GRAM_CONDITION = 1e10  # Past this, forming XᵀX has lost too many digits and QR takes over.
_NEEDS_REFINING = 1e5  # An amplification of rounding error that leaves fewer than 11 digits.
_TINY = 20_000  # Entries. Doubled precision costs such a problem well under a millisecond.
_LARGEST_SVD = 5000, 2**25  # Its order, and the entries that may be made dense for it.
_INTERPOLATING = 1e-30  # A ridge, beside the data's curvature, that changes no digit of a fit.

Factor = GramFactor | OrthogonalFactor


def _size(form: Form) -> tuple[int, int]:
    return sum(part.rows.n_rows for part in form.parts), form.n_features


def _is_wide(form: Form) -> bool:
    n, d = _size(form)
    return form.in_memory and n <= d


def _has_kernel(form: Form) -> bool:
    """Whether the coefficients without a ridge are too few to fit the rows."""
    return bool(np.count_nonzero(form.penalty.ridge[:-1] == 0) < _size(form)[0] / 2)


def declines(form: Form, *, orthogonal: bool = False) -> str | None:
    if not form.is_quadratic or not form.parts:
        return "it is for the squared loss, with an ℓ₂ penalty and no constraints"
    n, d = _size(form)
    if not _is_wide(form):
        return too_large(8 * 12 * d**2)
    return too_large(8 * 6 * n * d if orthogonal or not _has_kernel(form) else 8 * 4 * n**2)


def _refined(form: Form, factor: Factor, theta: Array, run: Run, *, doubled: bool) -> Array:
    """Correct θ until the corrections stop shrinking."""
    previous = np.inf
    for _ in range(8 if doubled else 1):
        run.offer(Iterate(theta), "refining: last correction", np.sqrt(previous))
        gradient = precise_gradient(form, theta) if doubled else expand(form, theta).gradient
        step = factor.solve(gradient)
        size = abs(float(gradient @ step))
        if not size < 4 * previous:
            break
        theta = theta - step
        exhausted = (np.abs(step) * min(factor.error, 1) <= EPS * np.abs(theta)).all()
        if size > previous / 4 or exhausted:
            break
        previous = size
    return theta


def _by_factor(
    form: Form, start: Iterate | None, run: Run, *, orthogonal: bool
) -> Iterator[Iterate]:
    reductions, ridge = Reductions.of(form, start), form.penalty.ridge
    factor: Factor | None = None
    if _is_wide(form):
        gram, gradient = None, expand(form, 0 * ridge).gradient
    else:
        gram, gradient, _ = reductions.normal_equations(form)
        factor = None if orthogonal else GramFactor(gram, ridge)
    if factor is None or not factor.amplification <= _GRAM_CONDITION:
        if not orthogonal:
            note = "The normal equations are ill-conditioned, so QR took Cholesky's place."
            run.record.notes.append(note)
        factor = OrthogonalFactor(form, reductions)
    theta, unpenalised = -factor.solve(gradient), not ridge[:-1].any()
    # Out of memory a pass is dear, so the certificate decides whether one is needed.
    if form.in_memory:
        if factor.amplification == np.inf or (unpenalised and form.n_entries <= _TINY):
            theta = _refined(form, factor, theta, run, doubled=True)
        elif factor.amplification > _NEEDS_REFINING:
            theta = _refined(form, factor, theta, run, doubled=unpenalised)
    found = Iterate(theta, gram=gram, state=reductions, is_exact=True)
    yield found
    yield replace(found, theta=_refined(form, factor, theta, run, doubled=True))


def _by_kernel(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    """Solve the n × n form. Rows of weight zero take a negligible one, which it needs."""
    stack, (n, d), ridge = Stack.of(form, start), _size(form), form.penalty.ridge
    block, D = stack.block, np.empty(n)
    for part, span in zip(form.parts, stack.spans, strict=True):
        D[span] = part.shape.curvature
    D *= block.weight
    if not ridge[:-1].any():
        # Independent rows are fitted exactly, and a vanishing ridge picks the fit of least norm.
        ridge = np.append(np.full(d, _INTERPOLATING * D.sum() * form.spread.max() ** 2), ridge[-1])
    system = KernelSystem(block, np.maximum(D, 1e-40 * D.max()), ridge, stack.kernel(ridge))
    amplification = system.factor.condition()
    is_sure = _has_kernel(form) and max(amplification, system.corner.condition()) <= _NEEDS_REFINING
    factorable = n <= _LARGEST_SVD[0] and n * d <= max(_LARGEST_SVD[1], form.n_entries)
    if amplification <= _GRAM_CONDITION or not factorable:
        theta = np.zeros(d + 1)
        for attempt in range(4):
            run.meter.check()
            misfit = -block.offset - block.scores(theta)
            theta = theta + system.solve(misfit, form.linear + ridge * theta)[0]
            if attempt or is_sure:
                yield Iterate(theta, state=stack, is_exact=True)
    if factorable:
        yield from _by_factor(form, start, run, orthogonal=False)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    interpolates = not (form.penalty.ridge[:-1].any() or form.linear.any())
    if _is_wide(form) and (_has_kernel(form) or interpolates):
        return _by_kernel(form, start, run)
    return _by_factor(form, start, run, orthogonal=False)


CLOSED_FORM = Method("closed_form", iterates, declines)
QR = Method("qr", partial(_by_factor, orthogonal=True), partial(declines, orthogonal=True))
