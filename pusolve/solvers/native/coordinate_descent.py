"""Proximal Newton on a working set of columns, with each step found by compiled coordinate descent.

It is for a smooth loss whose ℓ₁ penalty or bounds leave most coefficients at zero. One pass over
all columns chooses the set, and the last such pass also serves the certificate.
"""

from collections.abc import Iterator

from pusolve.certificate import Iterate
from pusolve.form import Form
from pusolve.rows import Indices
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native import compiled
from pusolve.solvers.native.continuation import Continuation, natural_width
from pusolve.solvers.native.coordinate_steps import CoordinateDescent, is_swept_by_entries
from pusolve.solvers.native.subset import Subset
from pusolve.solvers.native.working_set import reduced
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_ROUGH_STEPS = 2  # Until then a round takes at most so many steps,
_ROUGH_GAIN = 0.03  # and may leave this share of the decrement.


def declines(form: Form) -> str | None:
    if form.penalty.is_quadratic or not form.data or not form.width:
        return "it is for a loss without kinks, under an ℓ₁ penalty or plain bounds"
    if len(form.parts) > len(form.data) or form.is_blockwise:
        return "it takes no lq penalty, and no penalty or constraint with a matrix"
    if not form.in_memory:
        return NEEDS_MEMORY
    order = min(form.n_rows, form.n_features, form.n_entries**0.5)
    return compiled.missing() or too_large(8 * 6 * order**2)


def _descend(
    small: Form, start: Iterate, run: Run, columns: Indices, last: Subset, exact: bool
) -> Iterate:
    """Solve on the set, and return the answer and the last Hessian."""
    path = Continuation(small, run, CoordinateDescent)
    descent = path.descent
    assert isinstance(descent, CoordinateDescent)
    descent.is_rough = not exact
    gram = None if is_swept_by_entries(small) else last.extended(small, columns)
    path.begin(start.theta, min(small.width, natural_width(small)), gram)
    if exact:
        return Iterate(next(path.finish()).theta, state=descent.gram if descent.is_exact else None)
    enough = _ROUGH_GAIN * descent.decrement
    for _ in range(0 if descent.is_exact else _ROUGH_STEPS):
        if not descent.step() or descent.decrement <= enough:
            break
    # The last step is not searched along, and where few rows have curvature it can be wild.
    is_sound = descent.is_exact or descent.smooth.objective(descent.target()) <= descent.at.value
    theta = descent.target() if is_sound else descent.at.theta
    return Iterate(theta, state=descent.gram if descent.is_exact else None)


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    return reduced(_descend, form, start, run) if compiled.kernels() else iter(())


COORDINATE_DESCENT = Method("coordinate_descent", iterates, declines)
