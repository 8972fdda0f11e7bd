"""Ridge regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from pusolve.errors import InputError
from pusolve.losses import LOSSES
from pusolve.options import as_positive
from pusolve.problems.regularisers import l2
from pusolve.problems.risks import MeanLoss
from pusolve.problems.statement import Statement
from pusolve.problems.terms import Term
from pusolve.public.problem import Problem
from pusolve.rows import Rows, load_sample

_SQUARED_NORM = 2 * l2()


@dataclass(frozen=True, eq=False, repr=False)
class RidgeProblem(Problem):
    """Minimise (1/2n)·‖y − Xw − b‖² + λ‖w‖².

    Parameters
    ----------
    X : matrix of shape (n, d)
        An array, a list, a frame, a SciPy sparse matrix or a Dask collection.
    y : array of shape (n,)
    lam : float
        λ ≥ 0. At 0 with dependent columns and no constraint, the answer is the one of least norm.
    fit_intercept : bool
        False fixes b = 0. The intercept is never penalised.
    sample_weight : array of shape (n,), optional
        Makes the mean a weighted one, and n the sum of the weights.
    penalty, constraints
        As for ``Problem``. A penalty takes the place of ‖w‖², so ``l1()`` gives the lasso.
    """

    X: Any
    y: Any
    _: KW_ONLY
    lam: float
    fit_intercept: bool = True
    sample_weight: Any = None
    penalty: Term | None = None
    constraints: Any = ()

    DATA = ("X", "y", "sample_weight")

    @classmethod
    def from_alpha(
        cls, X: Any, y: Any, *, alpha: float, fit_intercept: bool = True, sample_weight: Any = None
    ) -> Self:
        """Build ‖y − Xw − b‖² + alpha·‖w‖², as in scikit-learn: λ = alpha/(2n)."""
        alpha = as_positive(alpha, "alpha", or_zero=True)
        problem = cls(X, y, lam=0.0, fit_intercept=fit_intercept, sample_weight=sample_weight)
        return problem.replace(lam=alpha / (2 * problem.samples["X"].summary().total_weight))

    def _load(self) -> None:
        if self.y is None:
            raise InputError("y is None. Ridge regression needs one target for each row of X.")
        rows, names = load_sample(self.X, "X", y=self.y, weight=self.sample_weight)
        weight = None if self.sample_weight is None else rows.weight
        given = rows.as_given
        self._set(_rows=rows, feature_names=names, X=given.X, y=given.y, sample_weight=weight)

    @property
    def samples(self) -> dict[str, Rows]:
        return {"X": vars(self)["_rows"]}

    def _state(self) -> Statement:
        error = MeanLoss(LOSSES["squared"], self.samples["X"], self.feature_names, regression=True)
        self._set(risk=Term.of(error) / 2, baseline=None)
        return self._statement_of(self.risk, default=_SQUARED_NORM, dual_scale=0.5)
