"""Newton's method for smooth losses, started from the answer on a sample.

With ℓ₁ terms or constraints it is the proximal Newton method.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pusolve.certificate import Iterate
from pusolve.form import Form, Part
from pusolve.losses import Array
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.continuation import NARROWING, Continuation, natural_width
from pusolve.solvers.native.near_rows import NearRows, worth_gathering
from pusolve.solvers.protocol import Method, Run

_STEEPEST_NARROWING = 0.01
_REACH = 2  # Rows this many widths from the band's middle are not expected to enter it,
_STRAIGHT = 8  # and a loss is straight there if the band is this many times wider than its bend.


@dataclass(frozen=True)
class _State:
    """The last Hessian, which is good enough to start on the same rows."""

    data: tuple[Part, ...]
    hessian: Array | None


def declines(form: Form) -> str | None:
    if all(part.shape.curvature for part in form.data):
        return "the Hessian of a squared loss is constant, and one factorisation serves"
    if all(part.shape.is_polyhedral for part in form.data):
        return "it is for losses with curvature, such as the logistic loss"
    return too_large(8 * 48 * form.n_features**2)


def follow(path: Continuation, start: Iterate | None) -> Iterator[Iterate]:
    """Converge at whatever width that takes, then narrow down to the losses themselves."""
    form = path.form
    sharpest = min(form.width, natural_width(form))
    if start is None:
        path.begin_cold()
    else:
        state = start.state
        known = state.hessian if isinstance(state, _State) and state.data == form.data else None
        path.begin(start.theta, sharpest or natural_width(form), known)
        path.converge(at_least=form.n_rows / 8, patience=4)
    return _narrowed(path, sharpest)


def _narrowed(path: Continuation, sharpest: float) -> Iterator[Iterate]:
    form, ratio, previous = path.form, NARROWING, float("inf")
    screens = path.run.certifies and form.penalty.is_strong  # Else a few rows may be unbounded.
    while path.width > sharpest and path.converge(ratio / 4):
        if path.width <= path.negligible_width():
            break
        if screens and (found := _on_near_rows(path, sharpest)):
            yield found
        # Once the count stops falling, the rows that are left stay in the band for good.
        settled, previous = path.count > 0.75 * previous, path.count
        ratio = max(ratio / 2, _STEEPEST_NARROWING) if settled else NARROWING
        path.narrow(ratio, floor=max(sharpest, path.negligible_width() / 2), extrapolate=True)
    for iterate in path.finish():
        yield replace(iterate, state=_State(form.data, path.descent.gram))


def _on_near_rows(path: Continuation, sharpest: float) -> Iterate | None:
    """Finish on the rows near the band, if they are few and all others lie where g is straight."""
    form, theta, margin = path.form, path.estimate(), _REACH * path.width
    widest = max(part.shape.width for part in form.data)
    if 2 * _REACH * path.count > worth_gathering(form) or path.width < _STRAIGHT * widest:
        return None
    reduced = NearRows.gather(form, theta, margin).reduced(form)
    if reduced is None:
        return None
    rest = Continuation(reduced, path.run.inner(form, path.descent.at.value), type(path.descent))
    rest.begin(theta, path.width)
    found = next(_narrowed(rest, sharpest))
    return Iterate(found.theta, found.hints, is_tentative=True)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    return follow(Continuation(form, run), start)


NEWTON = Method("newton", iterates, declines)
