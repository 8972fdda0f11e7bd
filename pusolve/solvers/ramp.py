"""The ramp loss, by the concave-convex procedure.

The ramp is half of max(0, 1 − m) − max(0, −1 − m). Replacing the second term by its tangent gives
a hinge problem that lies above the objective and touches it at the current θ, so solving that
problem cannot raise the objective. A θ that is certified for its own hinge problem is a local
optimum in the sense of this procedure.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pusolve.certificate import Certificate, Iterate
from pusolve.form import NormalForm
from pusolve.losses import Array
from pusolve.problems import PUProblem, WeightedPUProblem
from pusolve.problems.base import MarginProblem
from pusolve.rows import Block
from pusolve.solvers.convex import Outcome, untimed
from pusolve.solvers.native.run import Run
from pusolve.solvers.nonnegative import Convex


def _majorant(form: NormalForm, theta: Array) -> NormalForm:
    def tangent(block: Block) -> tuple[Array, float]:
        given_up = (block.y * block.scores(theta) < -1).astype(np.float64)
        return block.moment(block.y * given_up), block.total(given_up)

    linear, constant = form.rows.reduce(tangent)
    return replace(form, linear=linear, constant=form.constant + constant)


def _starts(
    problem: MarginProblem, form: NormalForm, convex: Convex, run: Run
) -> Iterator[tuple[str, Array]]:
    if isinstance(problem, WeightedPUProblem):
        # At this scale the double hinge has the ramp's slope and the ramp's value at zero.
        for scale in (problem.loss_scale / 2, problem.loss_scale):
            unbiased = PUProblem(
                problem.X_pos,
                problem.X_unl,
                prior=problem.prior,
                lam=problem.lam,
                loss_scale=scale,
                fit_intercept=problem.fit_intercept,
                pos_weight=problem.pos_weight,
                unl_weight=problem.unl_weight,
            )._normal_form(run.meter)
            theta = convex(unbiased, None, run).certificate.theta
            yield "the double-hinge solution", form.pack(*unbiased.unpack(theta))
    yield "zero", np.zeros(form.n_features + 1)


def _descend(
    form: NormalForm, objective: Callable[[Array], float], theta: Array, convex: Convex, run: Run
) -> tuple[Outcome, list[float]]:
    """Return the last step's outcome, holding the final θ, and the objective after each step."""
    values, start = [objective(theta)], Iterate(theta)
    for step in range(200):
        if run.report:
            run.report(f"concave-convex step {step}: objective {values[-1]:.17g}")
        with untimed(run.meter):
            majorant = _majorant(form, theta)
        outcome = convex(majorant, start, replace(run, tol=run.tol / 4))
        inner = outcome.certificate
        # How much any θ could gain on this θ's own hinge problem.
        room = max(values[-1] - inner.objective, 0) + inner.gap
        here = Certificate(theta, values[-1], room, lambda: None)
        if here.proves(form, run.tol):
            return replace(outcome, certificate=here, claimed="local"), values
        value = objective(inner.theta)
        if value < values[-1]:
            theta, start = inner.theta, outcome.iterate
            values.append(value)
        if outcome.claimed == "time_limit" or theta is not inner.theta:
            break
    here = Certificate(theta, values[-1], np.inf, lambda: None)
    claimed = "time_limit" if outcome.claimed == "time_limit" else "stalled"
    return replace(outcome, certificate=here, claimed=claimed), values


def solve_ramp(
    problem: MarginProblem, form: NormalForm, convex: Convex, start: Iterate | None, run: Run
) -> Outcome:
    """Descend from each start and keep the lowest. The gap returned is that of the last step."""

    def objective(theta: Array) -> float:
        with untimed(run.meter):
            return problem._objective(form, theta)

    def starts() -> Iterator[tuple[str, Array]]:
        if start:
            yield "the given start", start.theta
        yield from _starts(problem, form, convex, run)

    results = []
    for name, theta in starts():
        results.append((name, *_descend(form, objective, theta, convex, run)))
        if results[-1][1].claimed == "time_limit":
            break
    name, best, values = min(results, key=lambda result: result[2][-1])
    run.notes.append(
        f"Concave-convex procedure: the best of {len(results)} starts was {name}, from which the "
        f"objective fell from {values[0]:.6g} to {values[-1]:.6g} in {len(values) - 1} steps. The "
        f"last convex step has a gap of {best.certificate.gap:.1e}."
    )
    return best
