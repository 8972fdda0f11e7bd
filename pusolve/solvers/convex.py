"""Run native methods on one normal form until an answer is certified."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pusolve.certificate import Certificate, Iterate, certify
from pusolve.form import NormalForm, Squared
from pusolve.rows import Meter, OutOfTimeError
from pusolve.solvers.native.run import Method, Run, TooSlowError, factoring_cost


@dataclass(frozen=True)
class Outcome:
    """A certified iterate, who found it, and why they stopped."""

    certificate: Certificate
    iterate: Iterate
    solver: str
    claimed: str


@contextmanager
def untimed(meter: Meter) -> Iterator[None]:
    """Suspend the deadline: even an answer that is cut short gets its certificate."""
    deadline, meter.deadline = meter.deadline, math.inf
    try:
        yield
    finally:
        meter.deadline = deadline


def solve_form(
    form: NormalForm, methods: Sequence[Method], start: Iterate | None, run: Run
) -> Outcome:
    """Return the first answer that is proved optimal, or else the best that any method found."""
    seen: list[Outcome] = []

    def judge(iterate: Iterate, name: str, *, quick: bool = False) -> bool:
        with untimed(run.meter):
            certificate = certify(form, iterate, run.tol, quick=quick)
        seen.append(Outcome(certificate, iterate, name, "optimal"))
        return certificate.proves(form, run.tol)

    claimed = "stalled"
    for position, method in enumerate(methods):
        name, run.latest, trouble = method.name, None, "could not be certified"
        # An interior point factors some twenty times, and the closed form once.
        cost = factoring_cost(form) * (1 if isinstance(form.loss, Squared) else 20)
        run.patience = max(cost, 100) if position + 1 < len(methods) else math.inf
        try:
            for failures, iterate in enumerate(method.iterates(form, start, run)):
                if judge(iterate, name):
                    return seen[-1]
                if failures >= 15:
                    break
        except np.linalg.LinAlgError as error:
            trouble = f"broke down ({error})"
        except TooSlowError:
            trouble = "was converging slowly"
        except OutOfTimeError:
            claimed = "time_limit"
        if run.latest is not None and judge(run.latest, name, quick=True):
            return seen[-1]
        if claimed == "time_limit":
            run.notes.append("The time limit was reached; this is the best iterate so far.")
            break
        if position + 1 < len(methods):
            run.notes.append(f"{name} {trouble}, so auto moved to {methods[position + 1].name}.")
            start = None
    if start:
        judge(start, name, quick=True)
    if not any(each.certificate.objective <= form.baseline for each in seen):
        judge(Iterate(np.zeros(form.n_features + 1)), name, quick=True)
    best = min(seen, key=lambda each: each.certificate.objective)
    certificate = best.certificate
    for other in seen:
        certificate = certificate.bounded_by(other.certificate)
    return Outcome(certificate, best.iterate, best.solver, claimed)
