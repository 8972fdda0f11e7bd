"""Run methods on one convex form until an answer is certified."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pusolve.certificate import Certificate, Iterate, certify
from pusolve.certificate.rays import feasible_point
from pusolve.form import Form
from pusolve.rows import OutOfTimeError
from pusolve.solvers.protocol import DivergenceError, Method, Run, TooSlowError, untimed

Convex = Callable[[Form, Iterate | None, Run], Certificate]
# Raises if it can prove that a form has no solution. It is given the method's last iterate.
Inquest = Callable[[Form, Iterate | None, Run], None]

_MOST_FAILURES = 15  # Candidates of one method that the certificate may turn down.
_FACTORISATIONS = 20  # What an interior point takes.
_LEAST_PATIENCE = 100
_QUICK_ORDER = 500  # Up to this d, a factorisation is quick even when time is up.
_SUSPICIOUS = 1e3  # An objective this many J₀ below zero may be falling without end.


def judge(form: Form, iterate: Iterate, run: Run, *, quick: bool = False) -> Certificate:
    """Certify an iterate. Once time is up, or if ``quick``, only the cheap bounds are tried."""
    began, deadline = time.perf_counter(), -math.inf if quick else run.meter.deadline
    with untimed(run.meter):
        found = certify(form, iterate, run.tol, deadline)
    run.record.judging += time.perf_counter() - began
    return found


def best_of(candidates: Sequence[Certificate]) -> Certificate:
    """Return the best answer among some to one problem, with the best of their bounds."""
    best = min(candidates, key=lambda each: (each.upper, each.objective))
    for other in candidates:
        best = best.bounded_by(other)
    return best


def solve_form(
    form: Form,
    start: Iterate | None,
    run: Run,
    methods: Sequence[Method],
    inquest: Inquest | None = None,
) -> Certificate:
    """Return the first answer that is proved optimal, or else the best that any method found."""
    seen: list[Certificate] = []

    def proved(iterate: Iterate, *, quick: bool = False) -> bool:
        found = judge(form, iterate, run, quick=quick)
        mendable = found.upper == math.inf > found.objective
        mendable &= not quick or form.n_features <= _QUICK_ORDER
        if mendable and (near := feasible_point(form, iterate.theta)):
            found = judge(form, replace(iterate, theta=near.theta), run, quick=quick)
        seen.append(replace(found, solver=name))
        return found.proves(form, run.tol)

    claimed, waiting = "stalled", list(methods)
    doubtful = inquest and form.may_be_unbounded and not form.penalty.is_strong
    run.floor = form.constant - _SUSPICIOUS * form.baseline if doubtful else -math.inf
    while waiting:
        method = waiting.pop(0)
        name, run.latest, trouble = method.name, None, "could not be certified"
        cost = form.factoring_cost * (1 if form.is_quadratic else _FACTORISATIONS)
        run.patience = max(cost, _LEAST_PATIENCE) if waiting else math.inf
        try:
            try:
                for failures, iterate in enumerate(method.iterates(form, start, run)):
                    if proved(iterate, quick=iterate.is_tentative):
                        return seen[-1]
                    if failures >= _MOST_FAILURES:
                        break
            except np.linalg.LinAlgError as error:
                trouble = f"broke down ({error})"
            except TooSlowError:
                trouble = "was converging slowly"
            except DivergenceError:
                waiting.insert(0, method)  # If there is no ray, it is let go on.
            if inquest:
                inquest(form, run.latest, run)
        except OutOfTimeError:
            claimed = "time_limit"
        inquest, run.floor = None, -math.inf
        if run.latest is not None and proved(run.latest, quick=True):
            return seen[-1]
        if claimed == "time_limit":
            run.record.notes.append("The time limit was reached; this is the best iterate so far.")
            break
        if waiting and waiting[0] is not method:
            run.record.notes.append(f"{name} {trouble}, so auto moved to {waiting[0].name}.")
            start = None
    if start:
        proved(start, quick=True)
    if not any(each.upper <= form.baseline for each in seen):
        proved(Iterate(np.zeros(form.n_features + 1)), quick=True)
    best = best_of(seen)
    trouble = best.trouble or next(
        (each.trouble for each in seen if each.upper < math.inf and each.trouble), ""
    )
    return replace(best, iterate=replace(best.iterate, claimed=claimed), trouble=trouble)
