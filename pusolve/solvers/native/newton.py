"""Newton's method for the logistic loss, started from the answer on a sample."""

from collections.abc import Iterator

from pusolve.certificate import Iterate
from pusolve.form import Logistic, NormalForm
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.continuation import NATURAL_WIDTH, Continuation
from pusolve.solvers.native.run import Method, Run


def declines(form: NormalForm) -> str | None:
    if not isinstance(form.loss, Logistic):
        return "it is for the logistic loss"
    return too_large(8 * 48 * form.n_features**2)


def follow(path: Continuation, start: Iterate | None) -> Iterator[Iterate]:
    """Converge at whatever temperature that takes, then cool to the logistic loss itself."""
    form = path.form
    if start is None:
        path.begin_cold()
    else:
        path.begin(start.theta, NATURAL_WIDTH, form.cache.get("hessian"))
        path.converge(at_least=form.rows.n_rows / 8, patience=4)
    ratio, previous = 0.25, float("inf")
    while path.width > NATURAL_WIDTH and path.converge(ratio / 4):
        if path.width <= path.negligible_width():
            break
        # Once the count stops falling, the rows that are left stay in the band for good.
        settled, previous = path.count > 0.75 * previous, path.count
        ratio = max(ratio / 2, 0.01) if settled else 0.25
        path.narrow(ratio, floor=max(NATURAL_WIDTH, path.negligible_width() / 2), extrapolate=True)
    for iterate in path.finish():
        form.cache["hessian"] = path.descent.gram
        yield iterate


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    return follow(Continuation(form, run), start)


NEWTON = Method("newton", iterates, declines)
