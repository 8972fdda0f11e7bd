"""A certified answer."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pusolve.losses import Array
from pusolve.rows import is_dask, predict_scores
from pusolve.rows.inputs import Names

Status = Literal["optimal", "inaccurate", "failed", "local"]


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A model, and a proof of how close to the optimum it is.

    Attributes
    ----------
    coef : array of shape (n_features,)
    intercept : float
    objective, lower_bound, gap : float
        The optimum lies between ``lower_bound`` and ``objective``, which are ``gap`` apart. All
        three are recomputed from the data.
    dual : array or None
        The feasible multipliers behind the bound, one for each row that the loss is applied to.
        Lazy for Dask data, and then left out of a pickle. None if the solve failed, and for the
        ramp loss.
    status : {"optimal", "inaccurate", "failed", "local"}
        "optimal" means gap ≤ tol·max(|objective|, J₀), and "local" is its counterpart for the
        ramp loss. "failed" means that there is no answer, and ``coef`` is NaN.
    claimed : str
        The solver's own word, which has no bearing on ``status``.
    solver : str
        The solver that gave this answer.
    notes : tuple of str
        What was chosen and why, and every move to another solver.
    tol, seconds : float
    passes : int
        How often the rows were read in full, the certificate included.
    feature_names : tuple of str, or None
    """

    coef: Array
    intercept: float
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

    def __post_init__(self) -> None:
        for values in (self.coef, self.dual):
            if isinstance(values, np.ndarray):
                values.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        # A lazy dual is a recipe that holds the data, or a cluster's references to it.
        return {**vars(self), "dual": None if is_dask(self.dual) else self.dual}

    def decision_function(self, X: Any) -> Any:
        """Return the scores X·coef + intercept; lazily if ``X`` is a Dask collection."""
        return predict_scores(X, np.append(self.coef, self.intercept), self.feature_names)

    def __repr__(self) -> str:
        return (
            f"Solution(status={self.status!r}, objective={self.objective:.10g}, "
            f"gap={self.gap:.1e}, solver={self.solver!r}, seconds={self.seconds:.3g})"
        )
