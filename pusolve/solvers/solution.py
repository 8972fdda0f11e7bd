"""A certified answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.rows import is_dask, predict_scores
from pusolve.rows.inputs import Names

Status = Literal[
    "optimal", "inaccurate", "failed", "local", "unbounded", "unattained", "infeasible"
]
NO_SOLUTION = ("unbounded", "unattained", "infeasible")
UNPROVEN = "inaccurate", "failed"


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Stored):
    """A model, and a proof of how close to the optimum it is.

    Attributes
    ----------
    coef : array of shape (n_features,)
    intercept : float
    objective, lower_bound, gap : float
        In real arithmetic, the optimum is at least ``lower_bound``, and the objective of this model
        is at most ``lower_bound`` + ``gap``. All three are recomputed from the data.
    excess, scale : float
        A proven bound on the objective less the optimum, which is at most ``gap``, and the size of
        all that the coefficients can change in the objective.
    dual : array or None
        The slopes behind the bound, one for each row that a loss is applied to. Lazy for Dask data,
        and then left out of a pickle. None if there is no answer, or the loss is not convex.
    multipliers : tuple of arrays
        Those of each penalty with a matrix, and then of each constraint. One is positive at an
        upper end, and negative at a lower one. For an infeasible problem they are the proof.
    violation : float
        The most by which the model breaks a constraint. Plain bounds hold exactly.
    ray : (array, float) or None
        For an unbounded problem, coefficients and an intercept. The objective falls without end as
        multiples of them are added to this model, which is feasible. Under "unattained" it falls
        for ever too, but only to its infimum.
    assumptions : tuple of str
        What the proof takes on trust, if anything: "rank", "psd", "flat" or "user_loss".
    status : {"optimal", "inaccurate", "failed", "local", "unbounded", "unattained", "infeasible"}
        "optimal" means excess ≤ tol·scale, or that the excess is only rounding. "local" is its
        counterpart for a loss that is not convex. Under "failed" and "infeasible", ``coef`` is NaN.
    claimed : str
        The solver's own word, which has no bearing on ``status``.
    solver : str
        The solver that gave this answer.
    notes : tuple of str
        What was chosen and why, and every move to another solver.
    tol : float
    seconds, solver_seconds : float
        The whole time, and the solver's alone, without the certificate.
    iterations : int or None
    passes : int
        How often the rows were read in full, the certificate included.
    feature_names : tuple of str, or None
    """

    coef: Array
    intercept: Any
    objective: float
    lower_bound: float
    gap: float
    dual: Any
    status: Status
    claimed: str
    solver: str
    notes: tuple[str, ...]
    tol: float
    seconds: float
    passes: int
    feature_names: Names
    multipliers: tuple[Array, ...] = ()
    violation: float = 0.0
    ray: tuple[Array, float] | None = None
    assumptions: tuple[str, ...] = ()
    solver_seconds: float = math.nan
    iterations: int | None = None
    excess: float = math.nan
    scale: float = math.nan

    def __post_init__(self) -> None:
        for values in (self.coef, self.dual, *self.multipliers, *(self.ray or ())):
            if isinstance(values, np.ndarray):
                values.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        # A lazy dual is a recipe that holds the data, or a cluster's references to it.
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"dual": None if is_dask(self.dual) else self.dual}

    def with_dual(self, find: Callable[[], Any] | None) -> "Solution":
        """Return a copy without a dual, or with one that is found when it is first asked for."""
        other = replace(self, dual=None)
        if find:
            del vars(other)["dual"]
            vars(other)["_find"] = find
        return other

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name != "dual" or "_find" not in vars(self):
                raise AttributeError(f"'Solution' object has no attribute {name!r}")
            vars(self)["dual"] = vars(self)["_find"]()
            self.__post_init__()
            return self.dual

    def decision_function(self, X: Any) -> Any:
        """Return the scores X·coef + intercept; lazily if ``X`` is a Dask collection."""
        thetas = np.column_stack([np.atleast_2d(self.coef), np.atleast_1d(self.intercept)])
        scores = [predict_scores(X, theta, self.feature_names) for theta in thetas]
        return scores[0] if self.coef.ndim == 1 else np.stack(scores, axis=1)

    def __repr__(self) -> str:
        return (
            f"Solution(status={self.status!r}, objective={self.objective:.10g}, "
            f"gap={self.gap:.1e}, solver={self.solver!r}, seconds={self.seconds:.3g})"
        )
