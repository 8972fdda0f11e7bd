"""One problem under every λ and prior: its objective in parts, and its certified solutions."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pusolve.errors import NegativeRiskWarning
from pusolve.form import Kinked, NormalForm
from pusolve.losses import Array
from pusolve.problems import ClassificationProblem, Problem, PUProblem
from pusolve.problems.base import MarginProblem
from pusolve.reference.tables import Moments, moments, weights_of
from pusolve.rows import Block, Meter
from pusolve.solvers import Solution, solve
from pusolve.solvers.session import is_ramp


def solve_tightly(problem: Problem, tol: float, **options: Any) -> Solution:
    """Solve so far past ``tol`` that our own gap cannot sway a verdict."""
    with warnings.catch_warnings():
        # Whether the model overfits has no bearing on whether it was computed rightly.
        warnings.simplefilter("ignore", NegativeRiskWarning)
        return solve(problem, tol=max(min(tol / 100, 1e-10), 1e-14), strict=False, **options)


def convex_near(problem: Problem, theta: Array) -> Problem | None:
    """Return a convex problem of which θ is the optimum just if it is a local one of ``problem``.

    Near θ the ramp is half a hinge on the rows with a margin above −1, and constant on the rest.
    None if those rows are of one class, which leaves nothing to solve.
    """
    if not (isinstance(problem, MarginProblem) and is_ramp(problem)):
        return problem
    form = problem._normal_form(Meter())
    block = form.rows.whole()
    y = np.broadcast_to(block.y, len(block))
    weight = weights_of(block) * (y * block.scores(form.pack(theta[:-1], theta[-1])) >= -1)
    if len(set(y[weight > 0])) < 2:
        return None
    X = Block.stack([rows.whole() for rows in samples_of(problem)]).X
    return ClassificationProblem(
        X,
        y,
        lam=problem.lam,
        loss="hinge",
        loss_scale=float(weight.sum()),
        fit_intercept=problem.fit_intercept,
        sample_weight=weight,
    )


def samples_of(problem: Problem) -> list[Any]:
    """Return the problem's rows as given: P and then U, or its one table."""
    positives = getattr(problem, "_positives", None)
    return [problem._rows] if positives is None else [positives, problem._rows]


def columns_of(problem: Problem) -> Moments:
    """Return the moments that measure a model's scores."""
    found = moments(*samples_of(problem))
    return found if problem.fit_intercept else found.about_zero()


def _totals(loss: Any, thetas: list[Array], block: Block) -> Array:
    return np.array([block.total(loss.value(block.scores(theta), block.y)) for theta in thetas])


def _slopes_at_zero(loss: Any, block: Block) -> Array:
    return block.moment(loss.slope(np.zeros(len(block)), block.y))


def _bend(loss: Any, theta: Array, rounding: Array, block: Block) -> Array:
    """Sum the second and first differences of g across each score's reach under rounding."""
    f, reach = block.scores(theta), abs(block.X) @ rounding[:-1] + rounding[-1]
    below, here, above = (loss.value(f + side * reach, block.y) for side in (-2, 0, 2))
    return np.array([block.total(above + below - 2 * here), block.total(np.abs(above - below))])


@dataclass(frozen=True)
class Risk:
    """A convex problem's objective without its penalty: the largest of its forms' values."""

    forms: tuple[NormalForm, ...]

    @classmethod
    def of(cls, problem: Problem) -> "Risk":
        form = problem._normal_form(Meter())
        if isinstance(problem, PUProblem) and problem.nonnegative:
            return cls((form, problem._positive_form(form)))
        return cls((form,))

    @property
    def is_kinked(self) -> bool:
        return isinstance(self.forms[0].loss, Kinked)

    @property
    def baseline(self) -> float:
        return self.forms[0].baseline

    def pieces(self, thetas: list[Array]) -> Array:
        """Evaluate each form (a row) at each θ (a column), in one pass a form."""
        packed = [self.forms[0].pack(theta[:-1], theta[-1]) for theta in thetas]
        return np.array(
            [
                form.rows.reduce(partial(_totals, form.loss, packed))
                + np.array(packed) @ form.linear
                + form.constant
                for form in self.forms
            ]
        )

    def __call__(self, thetas: list[Array]) -> Array:
        return self.pieces(thetas).max(axis=0)

    def gradient_at_zero(self) -> Array:
        """Return the gradient of the first form where every score is zero."""
        form = self.forms[0]
        moment = form.rows.reduce(partial(_slopes_at_zero, form.loss))
        gradient = moment + form.linear
        if form.centre is not None:
            gradient[:-1] += gradient[-1] * form.centre[:-1]
        return gradient

    def cost_of_rounding(self, theta: Array, rounding: Array) -> float:
        """Bound the excess risk that rounding an optimum to θ can have caused.

        At an optimum the first order cancels, and second differences bound what is left. Where
        two forms tie it does not cancel, and their first differences count too.
        """
        form = self.forms[0]
        packed, reach = form.pack(theta[:-1], theta[-1]), rounding.copy()
        if form.centre is not None:
            reach[-1] += np.abs(form.centre[:-1]) @ rounding[:-1]
        second, first = np.sum(
            [each.rows.reduce(partial(_bend, each.loss, packed, reach)) for each in self.forms],
            axis=0,
        )
        if len(self.forms) > 1:
            first = first / 4 + np.abs(form.linear) @ reach
            second += first * (np.ptp(self.pieces([theta])) <= first)
        return max(float(second), 0.0)


class Family:
    """The objective of a problem as (risk + prior·pull + λ·penalty), for a fixed answer.

    Parameters are written as a point (1, λ, prior), so that an objective is a dot product. The
    pull is zero unless ``vary_prior`` is set, which needs a risk that is linear in the prior.
    """

    def __init__(self, problem: Problem, convex: list[Problem], theta: Array) -> None:
        self._problem, self._theta = problem, theta
        self.risks = [Risk.of(each) for each in convex]

    @classmethod
    def of(cls, problem: Problem, theta: Array, *, vary_prior: bool) -> "Family | None":
        """Return the family, or None for a ramp problem that is flat around θ."""
        posed = [problem.replace(prior=p) for p in (0.25, 0.75)] if vary_prior else [problem]
        convex = [near for each in posed if (near := convex_near(each, theta))]
        return cls(problem, convex, theta) if convex else None

    @property
    def varies_prior(self) -> bool:
        return len(self.risks) == 2

    def parts(self, thetas: list[Array]) -> Array:
        """Return one row (risk, penalty, pull) for each θ."""
        low, *high = (risk(thetas) for risk in self.risks)
        pull = 2 * (high[0] - low) if high else 0 * low
        penalty = [self._problem._PENALTY / 2 * (theta[:-1] @ theta[:-1]) for theta in thetas]
        return np.column_stack([low - pull / 4, penalty, pull])

    def solve(self, point: Array, tol: float, start: Solution | None) -> Solution:
        """Solve the member at ``point``."""
        prior = {"prior": float(point[2])} if self.varies_prior else {}
        member = convex_near(self._problem.replace(lam=float(point[1]), **prior), self._theta)
        assert member is not None  # Which rows count depends on θ alone.
        return solve_tightly(member, tol, start=start)
