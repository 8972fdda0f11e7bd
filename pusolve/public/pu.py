"""PU learning with the unbiased risk, and with its non-negative correction."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from pusolve.errors import InputError
from pusolve.losses import Loss, get_loss
from pusolve.options import as_flag
from pusolve.problems.norms import GroupNorm
from pusolve.problems.regularisers import Norm
from pusolve.problems.terms import Term
from pusolve.public.samples import TwoSampleProblem


@dataclass(frozen=True, eq=False, repr=False)
class PUProblem(TwoSampleProblem):
    """Minimise π·mean_P[ℓ(f) − ℓ(−f)] + mean_U ℓ(−f) + (λ/2)‖w‖².

    Parameters
    ----------
    X_pos, X_unl : matrices with the same columns
        Arrays, lists, frames, SciPy sparse matrices or Dask collections.
    prior : float
        π, the share of positives among the unlabeled rows.
    lam : float
        λ > 0.
    loss : str or Loss
        One with a linear composite: "double_hinge", "logistic", "squared" or "modified_huber". Or
        "sigmoid", which is not convex and is solved to a local optimum.
    loss_scale : float
        Multiplies ℓ.
    fit_intercept : bool
        False fixes b = 0. The intercept is never penalised.
    pos_weight, unl_weight : arrays, optional
        Make the means weighted ones.
    nonnegative : bool
        Minimise π·mean_P ℓ(f) + max(0, mean_U ℓ(−f) − π·mean_P ℓ(−f)) + (λ/2)‖w‖² instead.
    penalty, constraints
        As for ``Problem``. A penalty takes the place of ½‖w‖².
    """

    X_pos: Any
    X_unl: Any
    _: KW_ONLY
    prior: float
    lam: float
    loss: str | Loss = "double_hinge"
    loss_scale: float = 1.0
    fit_intercept: bool = True
    pos_weight: Any = None
    unl_weight: Any = None
    nonnegative: bool = False
    penalty: Term | None = None
    constraints: Any = ()

    @classmethod
    def why_not(cls, loss: Loss) -> str | None:
        if (reason := super().why_not(loss)) or loss.linear_composite:
            return reason
        if loss.symmetric and loss.shape is not None and loss.shape.width > 0:
            return None  # Stationarity means something for a smooth loss.
        return (
            "its composite ℓ(m) − ℓ(−m) is not linear, so the problem is not convex. "
            "WeightedPUProblem takes this loss."
        )

    def _check_options(self) -> None:
        super()._check_options()
        self._set(nonnegative=as_flag(self.nonnegative, "nonnegative"))
        if not self.nonnegative:
            return
        if get_loss(self.loss).falls_without_end:
            raise InputError(
                "nonnegative=True needs a loss that is bounded below, and this one falls without "
                "end. Give it a flat piece, or use the unbiased risk."
            )
        if self.penalty is not None and not all(
            isinstance(atom, Norm | GroupNorm) for _, atom in self.penalty.multiples
        ):
            raise InputError(
                "nonnegative=True needs a penalty that is a sum of norms, such as l1 and l2, but "
                f"got {self.penalty!r}. Leave out its means, or use the unbiased risk."
            )

    def _written_risks(self) -> tuple[Term, ...]:
        positive = self._on_positives(+1.0)
        unbiased = positive - self._on_positives(-1.0) + self._mean_loss(self._unlabeled)
        # A + max(0, B) is max(A, A + B), and A + B is the unbiased risk.
        return (positive, unbiased) if self.nonnegative else (unbiased,)
