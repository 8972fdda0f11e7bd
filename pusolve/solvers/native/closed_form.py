"""The squared loss in closed form: Cholesky where that is accurate, QR where it is not."""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import NormalForm, Squared, quadratic
from pusolve.form.cholesky import EPS
from pusolve.form.exact import exact_expansion
from pusolve.losses import Array
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.run import Method, Run
from pusolve.solvers.native.systems import KernelSystem, cached_kernel

_NEEDS_REFINING = 1e5  # An amplification of rounding error that leaves fewer than 11 digits.
_TINY = 20_000  # Entries. Doubled precision costs such a problem well under a millisecond.


def _is_wide(form: NormalForm) -> bool:
    return form.rows.in_memory and form.rows.n_rows <= form.n_features


def declines(form: NormalForm, *, orthogonal: bool = False) -> str | None:
    if not isinstance(form.loss, Squared):
        return "it is for the squared loss"
    n, d = form.rows.n_rows, form.n_features
    if not _is_wide(form):
        return too_large(8 * 12 * d**2)
    return too_large(8 * 6 * n * d if orthogonal or not form.lam else 8 * 4 * n**2)


def _gradient_at_zero(form: NormalForm) -> Array:
    if _is_wide(form):
        return form.expand(np.zeros(form.n_features + 1)).gradient
    return quadratic.normal_equations(form)[1]


def _refined(form: NormalForm, theta: Array, run: Run, *, doubled: bool) -> Array:
    """Correct θ until the corrections stop shrinking."""
    factor, previous = quadratic.factor(form), np.inf
    for _ in range(8 if doubled else 1):
        run.offer(Iterate(theta), "refining: last correction", np.sqrt(previous))
        gradient = exact_expansion(form, theta)[1] if doubled else form.expand(theta).gradient
        step = factor.solve(gradient)
        size = abs(float(gradient @ step))
        if not size < 4 * previous:
            break
        theta = theta - step
        if (
            size > previous / 4
            or (np.abs(step) * min(factor.error, 1) <= EPS * np.abs(theta)).all()
        ):
            break
        previous = size
    return theta


def _by_factor(form: NormalForm, run: Run, *, orthogonal: bool) -> Iterator[Iterate]:
    factor = quadratic.factor(form, orthogonal=orthogonal)
    theta = -factor.solve(_gradient_at_zero(form))
    if isinstance(factor, quadratic.OrthogonalFactor) and not orthogonal:
        run.notes.append("The normal equations are ill-conditioned, so QR took Cholesky's place.")
    # Out of memory a pass is dear, so the certificate decides whether one is needed.
    if form.rows.in_memory:
        exacting = form.lam == 0 and form.rows.n_entries <= _TINY
        if isinstance(factor, quadratic.OrthogonalFactor) or exacting:
            theta = _refined(form, theta, run, doubled=True)
        elif factor.amplification > _NEEDS_REFINING:
            theta = _refined(form, theta, run, doubled=form.lam == 0)
    yield Iterate(theta)
    yield Iterate(_refined(form, theta, run, doubled=True))


def _by_kernel(form: NormalForm, run: Run) -> Iterator[Iterate]:
    """Solve the n × n form. Rows of weight zero take a negligible one, which it needs."""
    block = form.rows.whole()
    D = np.broadcast_to(2 * block.weight, len(block))
    system = KernelSystem(form, block, np.maximum(D, 1e-40 * D.max()), cached_kernel(form))
    amplification = system.factor.condition()
    if amplification > quadratic.GRAM_CONDITION and quadratic.can_factor(form):
        yield from _by_factor(form, run, orthogonal=False)
        return
    theta = np.zeros(form.n_features + 1)
    for attempt in range(4):
        misfit = block.y - block.scores(theta)
        theta = theta + system.solve(misfit, form.complete_gradient(0 * theta, theta))[0]
        if attempt or amplification <= _NEEDS_REFINING:
            yield Iterate(theta)


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    if _is_wide(form) and form.lam:
        return _by_kernel(form, run)
    return _by_factor(form, run, orthogonal=False)


CLOSED_FORM = Method("closed_form", iterates, declines)
QR = Method(
    "qr",
    lambda form, start, run: _by_factor(form, run, orthogonal=True),
    lambda form: declines(form, orthogonal=True),
)
