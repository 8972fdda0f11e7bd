"""Supervised binary classification: the baseline that PU learning is measured against."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.form import NormalForm
from pusolve.problems.base import MarginProblem
from pusolve.problems.labels import positive_mask
from pusolve.options import as_loss
from pusolve.problems.qp import QP, QPWriter
from pusolve.rows import Meter, is_dask, load_rows

if TYPE_CHECKING:
    from pusolve.problems.program import Model

_LOSSES = ("hinge", "logistic", "squared", "double_hinge", "ramp")


@dataclass(frozen=True, eq=False, repr=False)
class ClassificationProblem(MarginProblem):
    """Minimise mean ℓ(y·f) + (λ/2)‖w‖².

    Parameters
    ----------
    X : matrix of shape (n, d)
    y : array of shape (n,)
        Two values, of which 1 (or True) is the positive class. The attribute ``y`` holds −1/1.
    lam : float
        λ > 0.
    loss : {"hinge", "logistic", "squared", "double_hinge", "ramp"}
    loss_scale : float
        Multiplies ℓ.
    fit_intercept : bool
    sample_weight : array of shape (n,), optional
    """

    X: Any
    y: Any
    _: KW_ONLY
    lam: float
    loss: str
    loss_scale: float = 1.0
    fit_intercept: bool = True
    sample_weight: Any = None

    _MATRICES = ("X",)
    _VECTORS = ("y", "sample_weight")

    def _check_options(self) -> None:
        super()._check_options()
        why_not = "there is no solver for it."
        self._set(loss=as_loss(self.loss, "ClassificationProblem", _LOSSES, why_not))

    def _load(self) -> None:
        if is_dask(self.X) or is_dask(self.y):
            raise InputError(
                "ClassificationProblem needs its data in memory. Call compute() on it, or on a "
                "sample."
            )
        signs = np.where(positive_mask(self.y, 1, name="y")[0], 1.0, -1.0)
        rows, names = load_rows(self.X, "X", y=signs, weight=self.sample_weight)
        if np.ptp(signs[np.broadcast_to(rows.weight, len(signs)) > 0]) == 0:
            raise InputError("y has only one class with any weight. Give rows of both classes.")
        weight = None if self.sample_weight is None else rows.weight
        self._set(_rows=rows, feature_names=names, X=rows.X, y=rows.y, sample_weight=weight)

    def _write_cvxpy(self, model: "Model") -> Any:
        import cvxpy as cp

        margins = cp.multiply(self.y, model.scores(self.X))
        risk = model.mean_loss(self.loss, margins, self.sample_weight)
        return self.loss_scale * risk + model.lam / 2 * model.squared_norm()

    def _write_qp(self, qp: QPWriter) -> QP:
        margins = sparse.diags_array(self.y) @ qp.scores(self.X)
        risk = qp.mean_loss(self.loss, sparse.csr_array(margins), self.sample_weight)
        return qp.minimise(self.loss_scale * risk + qp.lam / 2 * qp.squared_norm())

    def _normal_form(self, meter: Meter) -> NormalForm:
        return self._form_of(self._rows, meter, 1.0)
