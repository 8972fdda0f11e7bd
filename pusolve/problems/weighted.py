"""PU learning as cost-sensitive classification of P against U."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from pusolve.form import NormalForm
from pusolve.losses import LOSSES
from pusolve.options import as_loss
from pusolve.problems.qp import QP, QPWriter
from pusolve.problems.samples import TwoSampleProblem
from pusolve.rows import Block, MemoryRows, Meter

if TYPE_CHECKING:
    from pusolve.problems.program import Model

_LOSSES = ("ramp", "hinge", "logistic", "squared", "double_hinge")


@dataclass(frozen=True, eq=False, repr=False)
class WeightedPUProblem(TwoSampleProblem):
    """Minimise 2π·mean_P ℓ(f) + mean_U ℓ(−f) − π + (λ/2)‖w‖².

    The risk is unbiased for the ramp loss, which is not convex and is solved to a local optimum.
    For the convex losses it exceeds the true risk by ``superfluous_term``.

    Parameters
    ----------
    loss : {"ramp", "hinge", "logistic", "squared", "double_hinge"}

    The other parameters are those of ``PUProblem``. ``loss_scale`` multiplies the constant −π too.
    """

    X_pos: Any
    X_unl: Any
    _: KW_ONLY
    prior: float
    lam: float
    loss: str = "ramp"
    loss_scale: float = 1.0
    fit_intercept: bool = True
    pos_weight: Any = None
    unl_weight: Any = None

    @property
    def class_weights(self) -> tuple[float, float]:
        """The weights 2π/η of a positive and 1/(1 − η) of an unlabeled row; η = n_P/(n_P + n_U)."""
        n_pos, n_unl = self._positives.summary().total_weight, self._rows.summary().total_weight
        return 2 * self.prior * (n_pos + n_unl) / n_pos, (n_pos + n_unl) / n_unl

    def superfluous_term(self, coef: ArrayLike, intercept: float = 0.0) -> float:
        """Return π·mean_P[ℓ(f) + ℓ(−f)] − π, by which this risk exceeds the unbiased one."""
        w, b = self._check_model(coef, intercept)
        loss = LOSSES[self.loss]

        def both_ways(block: Block) -> float:
            scores = block.X @ w + b
            return block.total(loss(scores) + loss(-scores) - 1)

        mean = self._positives.reduce(both_ways) / self._positives.summary().total_weight
        return self.loss_scale * self.prior * mean

    def _check_options(self) -> None:
        super()._check_options()
        why_not = "there is no solver for it."
        self._set(loss=as_loss(self.loss, "WeightedPUProblem", _LOSSES, why_not))

    def _load(self) -> None:
        super()._load()
        self._require_memory("WeightedPUProblem")

    def _write_cvxpy(self, model: "Model") -> Any:
        positive = model.mean_loss(self.loss, model.scores(self.X_pos), self.pos_weight)
        unlabeled = model.mean_loss(self.loss, -model.scores(self.X_unl), self.unl_weight)
        risk = 2 * model.prior * positive + unlabeled - model.prior
        return self.loss_scale * risk + model.lam / 2 * model.squared_norm()

    def _write_qp(self, qp: QPWriter) -> QP:
        positive = qp.mean_loss(self.loss, qp.scores(self.X_pos), self.pos_weight)
        unlabeled = qp.mean_loss(self.loss, -qp.scores(self.X_unl), self.unl_weight)
        risk = 2 * self.prior * positive + unlabeled
        objective = self.loss_scale * risk + qp.lam / 2 * qp.squared_norm()
        return qp.minimise(objective, offset=-self.loss_scale * self.prior)

    def _normal_form(self, meter: Meter) -> NormalForm:
        samples = zip((self._positives, self._rows), self.class_weights, strict=True)
        blocks = [rows.view(factor=w, centre=None, meter=meter).whole() for rows, w in samples]
        stacked = MemoryRows.of(Block.stack(blocks))
        return self._form_of(stacked, meter, 2 * self.prior + 1, constant=-self.prior)
