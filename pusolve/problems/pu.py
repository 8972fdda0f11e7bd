"""PU learning with the unbiased risk, and with its non-negative correction."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

from pusolve.form import NormalForm
from pusolve.losses import LOSSES, Array, get_loss
from pusolve.options import as_flag, as_loss
from pusolve.problems.qp import QP, QPWriter
from pusolve.problems.samples import TwoSampleProblem
from pusolve.rows import Meter

if TYPE_CHECKING:
    from pusolve.problems.program import Model

_LOSSES = [name for name, loss in LOSSES.items() if loss.linear_composite]


@dataclass(frozen=True, eq=False, repr=False)
class PUProblem(TwoSampleProblem):
    """Minimise π·mean_P[ℓ(f) − ℓ(−f)] + mean_U ℓ(−f) + (λ/2)‖w‖².

    Parameters
    ----------
    X_pos, X_unl : matrices with the same columns
        Arrays, lists, pandas or Polars frames, SciPy sparse matrices or Dask collections.
    prior : float
        π, the share of positives among the unlabeled rows.
    lam : float
        λ > 0.
    loss : {"double_hinge", "logistic", "squared"}
    loss_scale : float
        Multiplies ℓ.
    fit_intercept : bool
        False fixes b = 0. The intercept is never penalised.
    pos_weight, unl_weight : arrays, optional
        Make the means weighted ones.
    nonnegative : bool
        Minimise π·mean_P ℓ(f) + max(0, mean_U ℓ(−f) − π·mean_P ℓ(−f)) + (λ/2)‖w‖² instead.
    """

    X_pos: Any
    X_unl: Any
    _: KW_ONLY
    prior: float
    lam: float
    loss: str = "double_hinge"
    loss_scale: float = 1.0
    fit_intercept: bool = True
    pos_weight: Any = None
    unl_weight: Any = None
    nonnegative: bool = False

    def _check_options(self) -> None:
        super()._check_options()
        why_not = "its composite ℓ(m) − ℓ(−m) is not linear, so the problem is not convex."
        if get_loss(self.loss).name in ("hinge", "ramp"):
            why_not += " WeightedPUProblem takes this loss."
        self._set(
            loss=as_loss(self.loss, "PUProblem", _LOSSES, why_not),
            nonnegative=as_flag(self.nonnegative, "nonnegative"),
        )

    def _write_cvxpy(self, model: "Model") -> Any:
        import cvxpy as cp

        # ℓ(m) − ℓ(−m) = −a·m, so positives enter only through their mean.
        a = LOSSES[self.loss].composite_slope
        composite = -a * model.mean_score(self.X_pos, self.pos_weight)  # type: ignore[operator]
        unlabeled = model.mean_loss(self.loss, -model.scores(self.X_unl), self.unl_weight)
        risk = model.prior * composite + unlabeled
        if self.nonnegative:
            # A + max(0, B) is max(A, A + B), and A + B is the unbiased risk, which is convex.
            positive = model.mean_loss(self.loss, model.scores(self.X_pos), self.pos_weight)
            risk = cp.maximum(model.prior * positive, risk)
        return self.loss_scale * risk + model.lam / 2 * model.squared_norm()

    def _write_qp(self, qp: QPWriter) -> QP:
        a = LOSSES[self.loss].composite_slope
        composite = -a * qp.mean_score(self.X_pos, self.pos_weight)  # type: ignore[operator]
        unlabeled = qp.mean_loss(self.loss, -qp.scores(self.X_unl), self.unl_weight)
        risk = self.prior * composite + unlabeled
        if self.nonnegative:
            positive = qp.mean_loss(self.loss, qp.scores(self.X_pos), self.pos_weight)
            risk = qp.maximum(self.prior * positive, risk)
        return qp.minimise(self.loss_scale * risk + qp.lam / 2 * qp.squared_norm())

    def _normal_form(self, meter: Meter) -> NormalForm:
        """Build the form of the unbiased risk."""
        if self.nonnegative:
            self._require_memory("The non-negative risk")
        form = self._form_of(self._rows, meter, 1.0)
        # The composite is linear, so the positives enter only through their mean.
        pull = float(LOSSES[self.loss].composite(1.0)) * self.loss_scale * self.prior
        linear = pull * self._positives.mean(form.centre)
        linear[-1] = pull
        return replace(form, linear=linear)

    def _positive_form(self, form: NormalForm) -> NormalForm:
        """Build π·mean_P ℓ(f) + (λ/2)‖w‖². The non-negative objective is the larger of the two."""
        mass = self.prior * self.loss_scale
        factor = mass / self._positives.summary().total_weight
        rows = self._positives.view(factor=factor, centre=form.centre, meter=Meter())
        return form.altered(rows=rows, linear=0 * form.linear, mass=mass)

    def _objective(self, form: NormalForm, theta: Array) -> float:
        unbiased = super()._objective(form, theta)
        if not self.nonnegative:
            return unbiased
        return max(unbiased, self._positive_form(form).objective(theta))
