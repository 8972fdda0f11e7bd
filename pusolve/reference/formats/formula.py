"""A problem's formula in ASCII, so that a file explains itself in any language."""

import re
from collections.abc import Mapping
from typing import Any

from pusolve.losses import Argument, Loss, get_loss
from pusolve.problems import MeanLoss, Term
from pusolve.problems.terms import Notation
from pusolve.reference.formats.terms import name_of, samples_in

_RISKS = {
    "ridge": "mean (y - f)^2 / 2",
    "pu": "loss_scale*(prior*mean_P[l(f) - l(-f)] + mean_U l(-f))",
    "nonnegative": "loss_scale*(prior*mean_P l(f) + max(0, mean_U l(-f) - prior*mean_P l(-f)))",
    "weighted_pu": "loss_scale*(2*prior*mean_P l(f) + mean_U l(-f) - prior)",
    "classification": "loss_scale*(mean l(y*f))",
}
_ASCII = str.maketrans(
    {"−": "-", "²": "^2", "½": "0.5", "·": "*", "≤": "<=", "≥": ">="}
    | {"‖": "||", "₁": "_1", "ₖ": "_k", "Σ": "sum", "₂": "_2"}
)


def formula(kind: str, problem: Any, terms: Mapping[str, Term]) -> str:
    """Return the objective, with the ``terms`` that the file holds in place of the kind's own."""
    samples = samples_in(terms)
    notation = Notation(name=lambda rows: name_of(rows, samples))
    written = {role: term.formula(notation) for role, term in terms.items()}
    risk = (
        written.get("risk")
        or _RISKS["nonnegative" if getattr(problem, "nonnegative", False) else kind]
    )
    usual = "lam*|coef|^2" if kind == "ridge" else "lam/2*|coef|^2"
    objective = f"{risk} + " + (f"lam*({written['penalty']})" if problem.penalty else usual)
    if problem.constraints:
        objective += " subject to " + ", ".join(c.formula(notation) for c in problem.constraints)
    losses = [("l", get_loss(problem.loss))] if hasattr(problem, "loss") else []
    losses += [(a.loss.name, a.loss) for term in terms.values() for _, a in term.select(MeanLoss)]
    model = (
        ("f = coef*x" if problem.layout else "f = x*coef")
        + " + intercept" * problem.fit_intercept
        + ", w = coef"
    )
    definitions = dict.fromkeys(_definition(*each) for each in losses)
    return "; ".join([objective, *definitions, model, "means are weighted"]).translate(_ASCII)


def _definition(name: str, loss: Loss) -> str:
    argument = "m" if loss.is_margin else "r" if loss.argument is Argument.RESIDUAL else "f"
    argument += ", y" * (loss.shape is None)
    return f"{name}({argument}) = " + re.sub(r"(\d)m", r"\1*m", loss.formula)
