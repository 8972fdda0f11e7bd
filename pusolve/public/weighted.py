"""PU learning as cost-sensitive classification of P against U."""

from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any

from numpy.typing import ArrayLike

from pusolve.losses import Loss, get_loss
from pusolve.problems.terms import Term
from pusolve.public.samples import TwoSampleProblem
from pusolve.rows import Block


@dataclass(frozen=True, eq=False, repr=False)
class WeightedPUProblem(TwoSampleProblem):
    """Minimise 2π·mean_P ℓ(f) + mean_U ℓ(−f) − π + (λ/2)‖w‖².

    The risk is unbiased for the ramp and the sigmoid, which are not convex and are solved to a
    local optimum. For the convex losses it exceeds the true risk by ``superfluous_term``.

    Parameters
    ----------
    loss : str or Loss
        Any margin loss but "zero_one".
    loss_scale : float
        Multiplies ℓ, and the constant −π with it.
    X_pos, X_unl, prior, lam, fit_intercept, pos_weight, unl_weight, penalty, constraints
        As for ``PUProblem``.
    """

    X_pos: Any
    X_unl: Any
    _: KW_ONLY
    prior: float
    lam: float
    loss: str | Loss = "ramp"
    loss_scale: float = 1.0
    fit_intercept: bool = True
    pos_weight: Any = None
    unl_weight: Any = None
    penalty: Term | None = None
    constraints: Any = ()

    @property
    def class_weights(self) -> tuple[float, float]:
        """The weights 2π/η of a positive and 1/(1 − η) of an unlabeled row; η = n_P/(n_P + n_U)."""
        n_pos, n_unl = (rows.summary().total_weight for rows in self.samples.values())
        return 2 * self.prior * (n_pos + n_unl) / n_pos, (n_pos + n_unl) / n_unl

    def superfluous_term(self, coef: ArrayLike, intercept: float = 0.0) -> float:
        """Return π·mean_P[ℓ(f) + ℓ(−f)] − π, by which this risk exceeds the unbiased one."""
        w, b = self.read_model(coef, intercept)
        loss = get_loss(self.loss)

        def both_ways(block: Block) -> float:
            scores = block.X @ w + b
            return block.total(loss(scores) + loss(-scores) - 1)

        mean = self._positives.reduce(both_ways) / self._positives.summary().total_weight
        return self.loss_scale * self.prior * mean

    def _meant_risk(self) -> Term:
        # Only under a symmetric loss does this risk equal the unbiased one.
        composite = self._on_positives(+1.0) - self._on_positives(-1.0)
        return composite + self._mean_loss(self._unlabeled)

    def _written_risks(self) -> tuple[Term, ...]:
        constant = Term(constant=Fraction(self.loss_scale) * Fraction(self.prior))
        return (2 * self._on_positives(+1.0) + self._mean_loss(self._unlabeled) - constant,)
