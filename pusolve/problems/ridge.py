"""Ridge regression."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pusolve.errors import InputError
from pusolve.form import POINTWISE, NormalForm, prepare_rows
from pusolve.problems.base import Problem
from pusolve.options import as_flag, as_positive
from pusolve.problems.qp import QP, QPWriter
from pusolve.rows import Meter, load_rows
from pusolve.rows.inputs import LARGEST

if TYPE_CHECKING:
    from pusolve.problems.program import Model


@dataclass(frozen=True, eq=False, repr=False)
class RidgeProblem(Problem):
    """Minimise (1/2n)·‖y − Xw − b‖² + λ‖w‖².

    Parameters
    ----------
    X : matrix of shape (n, d)
        An array, a list, a pandas or Polars frame, a SciPy sparse matrix or a Dask collection.
    y : array of shape (n,)
    lam : float
        λ ≥ 0. At 0 with dependent columns, the answer is the one of least norm.
    fit_intercept : bool
        False fixes b = 0. The intercept is never penalised.
    sample_weight : array of shape (n,), optional
        Makes the mean a weighted one, and n the sum of the weights.
    """

    X: Any
    y: Any
    _: KW_ONLY
    lam: float
    fit_intercept: bool = True
    sample_weight: Any = None

    _MATRICES = ("X",)
    _VECTORS = ("y", "sample_weight")
    _PENALTY = 2.0

    @classmethod
    def from_alpha(
        cls, X: Any, y: Any, *, alpha: float, fit_intercept: bool = True, sample_weight: Any = None
    ) -> Self:
        """Build ‖y − Xw − b‖² + alpha·‖w‖², as in scikit-learn: λ = alpha/(2n)."""
        alpha = as_positive(alpha, "alpha", or_zero=True)
        problem = cls(X, y, lam=0.0, fit_intercept=fit_intercept, sample_weight=sample_weight)
        return problem.replace(lam=alpha / (2 * problem._rows.summary().total_weight))

    def _check_options(self) -> None:
        self._set(
            lam=as_positive(self.lam, "lam", "Use 0 for plain least squares.", or_zero=True),
            fit_intercept=as_flag(self.fit_intercept, "fit_intercept"),
        )

    def _load(self) -> None:
        if self.y is None:
            raise InputError("y is None. Ridge regression needs one target for each row of X.")
        rows, names = load_rows(self.X, "X", y=self.y, weight=self.sample_weight)
        weight = None if self.sample_weight is None else rows.weight
        self._set(_rows=rows, feature_names=names, X=rows.X, y=rows.y, sample_weight=weight)

    def _write_cvxpy(self, model: "Model") -> Any:
        residuals = model.scores(self.X) - model.targets(self.y)
        risk = model.mean_square(residuals, self.sample_weight) / 2
        return risk + model.lam * model.squared_norm()

    def _write_qp(self, qp: QPWriter) -> QP:
        risk = 0.5 * qp.mean_square(qp.scores(self.X), qp.targets(self.y), self.sample_weight)
        return qp.minimise(risk + qp.lam * qp.squared_norm())

    def _normal_form(self, meter: Meter) -> NormalForm:
        rows, centre, extent = prepare_rows(
            self._rows, meter, mass=0.5, fit_intercept=self.fit_intercept, centre_y=True
        )
        summary = self._rows.summary()
        if 0 < max(summary.high[-1], -summary.low[-1]) < 1 / LARGEST:
            raise InputError(
                f"y is so small that its square underflows. Rescale it to above {1 / LARGEST:g}."
            )
        spread = summary.y_variance + (0.0 if self.fit_intercept else summary.y_mean**2)
        return NormalForm(
            rows,
            POINTWISE["squared"],
            np.zeros(self.n_features + 1),
            self._PENALTY * self.lam,
            self.fit_intercept,
            mass=0.5,
            baseline=spread / 2,
            dual_unit=0.5,
            centre=centre,
            extent=extent,
        )
