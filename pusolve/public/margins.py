"""What the named classification problems share."""

from typing import Any

from pusolve.errors import InputError
from pusolve.losses import LOSSES, Loss, get_loss
from pusolve.options import as_positive
from pusolve.problems.baseline import Baseline
from pusolve.problems.risks import MeanLoss
from pusolve.problems.statement import Statement
from pusolve.problems.terms import Term
from pusolve.public.problem import Problem
from pusolve.rows import Rows


class MarginProblem(Problem):
    """A problem with one margin loss, which ``loss_scale`` multiplies."""

    loss: Any
    loss_scale: float

    BASELINE = Baseline.USUAL

    @classmethod
    def why_not(cls, loss: Loss) -> str | None:
        """Return why this kind of problem does not take a loss, or None if it does."""
        if not loss.is_margin:
            return "it is for regression. Use Problem with mean_loss."
        if loss.shape is None:
            return "it is neither convex nor continuous, and serves for evaluation with pu_risk()."
        return None

    def read_lam(self, lam: object) -> float:
        why = "Without a penalty the problem can be unbounded; 1e-3 suits standardised features."
        return as_positive(lam, "lam", why)

    def _check_options(self) -> None:
        super()._check_options()
        self._set(loss_scale=as_positive(self.loss_scale, "loss_scale"))
        loss = get_loss(self.loss)
        if reason := self.why_not(loss):
            accepted = ", ".join(name for name, each in LOSSES.items() if not self.why_not(each))
            raise InputError(
                f"{type(self).__name__} does not take the {loss.name} loss: {reason} Use one of: "
                f"{accepted}."
            )

    def _mean_loss(self, rows: Rows) -> Term:
        return self.loss_scale * Term.of(MeanLoss(get_loss(self.loss), rows, self.feature_names))

    def _written_risks(self) -> tuple[Term, ...]:
        raise NotImplementedError

    def _state(self) -> Statement:
        risks, at_zero = self._written_risks(), abs(float(get_loss(self.loss)([0.0])[0]))
        self._set(risk=risks[-1], baseline=self.loss_scale * at_zero)
        return self._statement_of(*risks, dual_scale=self.loss_scale)
