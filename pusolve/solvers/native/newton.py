"""Newton's method for the logistic loss, started from the answer on a sample."""

from collections.abc import Iterator

import numpy as np

from pusolve.certificate import Iterate, certify
from pusolve.form import Logistic, NormalForm
from pusolve.solvers.memory_limit import too_large
from pusolve.solvers.native.descent import Descent, begin_from_sample, sample_size
from pusolve.solvers.native.run import Method, Run


def declines(form: NormalForm) -> str | None:
    if not isinstance(form.loss, Logistic):
        return "it is for the logistic loss"
    return too_large(8 * 12 * form.n_features**2)


def _begin(form: NormalForm, start: Iterate | None, run: Run) -> Descent:
    descent = Descent(form, 0.15 * form.mass)
    if start is not None:
        descent.begin(start.theta, form.loss, gram=form.cache.get("hessian"))
    elif size := sample_size(form):
        rough = _begin(form.sampled(size), None, run)
        for _ in range(8):
            run.meter.check()
            # The sample's own error in the scores is about 2·√(d/size).
            if rough.movement < 2 * np.sqrt(form.n_features / size) or not rough.step():
                break
        settled = rough.movement < 1
        begin_from_sample(descent, rough.at.theta + settled * rough.direction, form.loss)
    else:
        descent.begin(np.zeros(form.n_features + 1), form.loss)
    return descent


def iterates(form: NormalForm, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    descent = _begin(form, start, run)
    # In memory, the interior point is a quicker way out of a long crawl.
    for _ in range(60 if form.rows.in_memory else 500):
        at = descent.at
        iterate, aim = Iterate(at.theta), run.aim(form, at.value)
        form.cache["hessian"] = descent.gram
        if descent.decrement <= 2 * aim and certify(form, iterate, run.tol).gap <= aim:
            yield iterate
        run.offer(iterate, "Newton: decrement", descent.decrement)
        if not descent.step():
            break
    yield Iterate(descent.at.theta)


NEWTON = Method("newton", iterates, declines)
