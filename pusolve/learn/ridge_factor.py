"""One factorisation that answers the ridge problems of several targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from pusolve.losses import Array
from pusolve.solvers import Answer
from pusolve.statistics.centred import CentredData

_MAX_ORDER = 5000  # The factor of this order takes 200 MB.
# An iterative solve of one target costs about this many dense multiplications per stored value.
_ITERATIVE_COST = 2000
# A smaller relative pivot means columns so nearly dependent that the answer needs QR.
_LEAST_PIVOT = 1e-8


@dataclass(frozen=True)
class Factored:
    """A solver that hands in one target's answer, for ``solve`` to certify against the data."""

    answer: Answer
    name: str = "shared_cholesky"

    def solve(self, problem: Any, **options: Any) -> Answer:
        return self.answer


def factored_solvers(data: CentredData, lam: float) -> list[Factored] | None:
    """Return a solver for each target, or None where the normal equations will not serve."""
    (n, d), order = data.X.shape, min(data.X.shape)
    iterating = _ITERATIVE_COST * data.X.size * data.target.shape[1]
    if order > _MAX_ORDER or n * d * order > iterating:
        return None
    gram, right = data.normal_equations if data.is_tall else (data.row_gram[0], data.target)
    hessian = gram + 2 * data.total * lam * np.eye(len(gram))
    try:
        factor = linalg.cho_factor(hessian, check_finite=False)
    except linalg.LinAlgError:
        return None
    if not np.all(np.diag(factor[0]) ** 2 > _LEAST_PIVOT * np.diag(hessian)):
        return None
    solved: Array = linalg.cho_solve(factor, right, check_finite=False)
    coefs = solved if data.is_tall else data.transposed_product(solved)
    intercepts = data.target_mean - data.mean @ coefs
    return [Factored(Answer(w, float(b))) for w, b in zip(coefs.T, intercepts, strict=True)]
