"""One solve as a batch of one: the end of a short path, along which its sharp terms weaken."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Family, Form
from pusolve.penalties import Penalty
from pusolve.solvers.batch.follow import Follower
from pusolve.solvers.protocol import Method, Run


def _family(form: Form) -> Family | None:
    """Return the family whose member at λ = 1 is this form."""
    penalty, zero = form.penalty, 0 * form.spread
    smooth = replace(form.having(form.data), penalty=replace(penalty, lasso=zero))
    unit = Penalty(zero, penalty.lasso, penalty.lower, penalty.upper)
    return Family.of(smooth, unit, form.parts[len(form.data) :])


def declines(form: Form) -> str | None:
    if form.is_quadratic or not (family := _family(form)):
        return "it is for a smooth loss, under ℓ₂, ℓ₁, and either plain bounds or plain groups"
    return None if Follower.takes(family) else "too many coefficients are never zero"


def iterates(form: Form, start: Iterate | None, run: Run) -> Iterator[Iterate]:
    family = _family(form)
    assert family
    share = run.aim(form, form.baseline) / run.allowance(form, form.baseline)

    def report(line: str) -> None:
        if run.report:  # The family's λ is a multiple of the user's.
            run.report(line.replace("λ =", "path: λ times"))

    for tol in (run.tol * max(share, 1e-4), run.tol * 1e-5):
        follower = Follower(family, tol, report)
        (theta,) = follower.path(np.ones(1), start.theta if start else None)
        run.latest = run.latest if follower.latest is None else Iterate(follower.latest)
        run.meter.check()
        if not np.isfinite(theta).all():
            return
        run.offer(start := Iterate(theta), "path: coefficients", int(np.count_nonzero(theta)))
        yield start


PATH_NEWTON = Method("path_newton", iterates, declines)
