"""The values of λ on a path: those that were given, or a default grid."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from pusolve.errors import InputError, NotConvergedError
from pusolve.losses import Array
from pusolve.problems import GroupNorm, Norm, Problem
from pusolve.problems.lowering import Lowering
from pusolve.solvers.lam_max import lam_max

_COUNT = 100
_TALL, _WIDE = 1e-3, 1e-2  # The least λ as a share of lam_max. Below that a wide fit saturates.
_ABOVE, _BELOW = 1e2, 1e-5  # Without a lam_max, the ends beside the λ that balances the risk.


def read_lams(problem: Problem, lams: Any) -> Array:
    """Validate a user's values."""
    if isinstance(lams, str) or not np.iterable(lams):
        raise InputError(f"lams must be a sequence of numbers, got {lams!r}. For one, use solve().")
    if not (isinstance(lams, np.ndarray) and lams.dtype.kind == "f" and lams.ndim == 1):
        lams = [problem.read_lam(lam) for lam in lams]
    if not len(found := np.array(lams, np.float64)):
        raise InputError("lams is empty. Give at least one value.")
    for end in found.min(), found.max():
        problem.read_lam(float(end))
    return found


def default_lams(problem: Problem, lowering: Lowering, top: float = math.nan) -> Array:
    """Return falling values, from an untrained model to one that is hardly penalised.

    ``top`` is lam_max, if that is known.
    """
    form = lowering.form(1.0)
    if math.isnan(top):
        with suppress(InputError, NotConvergedError):
            top = lam_max(problem)
    if top > 0:
        return top * np.geomspace(1, _WIDE if form.n_rows < form.n_features else _TALL, _COUNT)
    # Two models with scores of a usual size: one leans on the large columns, and one on all.
    spread, signs = form.spread[:-1], np.sign(np.cos(np.arange(form.n_features) ** 2.0))
    balances = []
    for lean in (spread / spread.max()) ** 2, np.ones(len(spread)):
        coef = lowering.coordinates.widen(form.scale * signs * lean / np.linalg.norm(lean) / spread)
        terms = problem.statement.penalty.multiples
        size = sum(float(m) * a.value(coef) for m, a in terms if isinstance(a, Norm | GroupNorm))
        balances.append(form.unit / size if size > 0 else 1.0)
    return np.geomspace(_ABOVE * max(balances), _BELOW * min(balances), _COUNT)
