"""The parts that the problems' cvxpy programs are written from. Importing this imports cvxpy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import expit

from pusolve.losses import LOSSES, Array
from pusolve.problems.units import Units, shares


@dataclass(frozen=True, eq=False)
class Program:
    """A problem as a cvxpy program.

    Attributes
    ----------
    problem : cvxpy.Problem
    coef : cvxpy.Variable of shape (n_features,)
    intercept : cvxpy.Variable
        The constant 0 if the problem has no intercept.
    lam, prior : cvxpy.Parameter
        Set their ``value`` and solve again without recompiling. ``prior`` is None for a problem
        that has none.
    """

    problem: cp.Problem
    coef: cp.Variable
    intercept: cp.Expression
    lam: cp.Parameter
    prior: cp.Parameter | None


class Model:
    """The variables of f(x) = w·x + b, and the constraints that its losses have added so far.

    Without ``units`` the program is the user's. With them it is a backend's: scores are counted in
    ``units.size``, so the 1 in a loss becomes the parameter ``one``.

    Attributes
    ----------
    slopes : list of callables
        For each loss term, what returns the slope of ℓ at each row's margin after a solve. At a
        kink only the multipliers can tell which slope it is.
    """

    def __init__(self, problem: Any, units: Units | None = None) -> None:
        self.units = units or Units()
        self.v = cp.Variable(problem.n_features, name="coef")
        self.intercept = (
            cp.Variable(name="intercept") if problem.fit_intercept else cp.Constant(0.0)
        )
        self.lam = cp.Parameter(nonneg=True, name="lam", value=problem.lam)
        self.one = cp.Constant(1.0) if units is None else cp.Parameter(nonneg=True, value=1.0)
        self.prior: Any = None
        if hasattr(problem, "prior"):
            self.prior = cp.Parameter(nonneg=True, name="prior", value=problem.prior)
        self.constraints: list[cp.Constraint] = []
        self.slopes: list[Callable[[], Array]] = []
        self._fills: list[tuple[cp.Variable, Callable[[], Array]]] = []

    def squared_norm(self) -> cp.Expression:
        """Return ‖w‖²."""
        if np.ndim(self.units.spread) == 0:
            return cp.sum_squares(self.v) / self.units.spread**2
        # For sum_squares(v / spread), cvxpy would bring the badly scaled w back as a variable.
        return self.units.spread**-2.0 @ cp.square(self.v)

    def scores(self, X: Any) -> cp.Expression:
        """Return f(x) for each row."""
        return self.units.features(X) @ self.v + self.intercept

    def targets(self, y: Array) -> Array:
        """Return regression targets in the units of the scores."""
        return (y - self.units.origin) / self.units.size

    def mean_score(self, X: Any, weight: Array | None) -> cp.Expression:
        """Return the mean of f(x), which is f at the mean row."""
        mean = self.units.features(X).T @ shares(weight, X.shape[0])
        return self.units.gain * (mean @ self.v + self.intercept)

    def mean_square(self, residuals: cp.Expression, weight: Array | None) -> cp.Expression:
        """Return the mean of the squares."""
        self.slopes.append(lambda: 2 * residuals.value)
        # Unlike quad_form, sum_squares needs no Gram matrix and no check that it is definite.
        root = np.sqrt(self.units.gain * shares(weight, residuals.size))
        return cp.sum_squares(cp.multiply(root, residuals))

    def mean_loss(self, loss: str, margins: cp.Expression, weight: Array | None) -> cp.Expression:
        """Return the mean of ℓ(m). Minimising it presses each slack down onto its loss."""
        if loss == "squared":
            return self.mean_square(margins - self.one, weight)
        share = self.units.gain * shares(weight, margins.size)
        # A slack that costs nothing could grow without bound, which breaks interior-point methods.
        kept = np.flatnonzero(share)
        m = margins if len(kept) == len(share) else margins[kept]
        slack = cp.Variable(len(kept), name="slack")
        pull = self._logistic(m, slack) if loss == "logistic" else self._hinge(loss, m, slack)

        def slopes() -> Array:
            values = np.zeros(len(share))
            values[kept] = -pull()
            return values

        self.slopes.append(slopes)
        return share[kept] @ slack

    def _hinge(self, loss: str, m: cp.Expression, slack: cp.Variable) -> Callable[[], Array]:
        pieces = [slack >= 0, slack >= self.one - m]
        if loss == "double_hinge":
            pieces.append(slack >= -2 * m)
        self.constraints += pieces
        self._fills.append((slack, lambda: self.one.value * LOSSES[loss](m.value / self.one.value)))

        def pull() -> Array:
            # Piece k has slope −k, and a row's multipliers add up to its weight in the objective.
            multipliers = np.array([piece.dual_value for piece in pieces])
            return np.arange(len(pieces)) @ multipliers / multipliers.sum(axis=0)

        return pull

    def _logistic(self, m: cp.Expression, slack: cp.Variable) -> Callable[[], Array]:
        # slack ≥ log(1 + exp(−m)) says that exp(−m − slack) + exp(−slack) ≤ 1.
        wrong, right = cp.Variable(m.size, name="wrong"), cp.Variable(m.size, name="right")
        one = self.one * np.ones(m.size)
        cones = [cp.ExpCone(-m - slack, one, wrong), cp.ExpCone(-slack, one, right)]
        self.constraints += [*cones, wrong + right <= one]
        self._fills += [
            (slack, lambda: self.one.value * LOSSES["logistic"](m.value / self.one.value)),
            (wrong, lambda: self.one.value * expit(-m.value / self.one.value)),
            (right, lambda: self.one.value - wrong.value),
        ]

        def pull() -> Array:
            first, second = (cone.dual_variables[0].value for cone in cones)
            return first / (first + second)

        return pull

    def assign(self, v: Array, c: float) -> None:
        """Give the model's variables these values, and the others the best values for them."""
        self.v.save_value(v)  # Unlike ``value``, it takes the NaN of a failed solve too.
        if isinstance(self.intercept, cp.Variable):
            self.intercept.save_value(np.array(c))
        for variable, fill in self._fills:
            variable.save_value(fill())

    def minimise(self, objective: cp.Expression) -> Program:
        """Finish the program."""
        problem = cp.Problem(cp.Minimize(objective), self.constraints)
        return Program(problem, self.v, self.intercept, self.lam, self.prior)
