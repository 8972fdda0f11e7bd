"""What a backend will need for a problem, from its shape alone."""

from dataclasses import dataclass
from typing import Any

from scipy import sparse

from pusolve.solvers.backends.scaling import loss_rows


@dataclass(frozen=True)
class Cost:
    """The peak memory, and roughly the longest step in which a backend never looks at the clock."""

    n_bytes: float
    blind_seconds: float


def estimate(problem: Any, bytes_per_entry: int, *, dense_in_features: bool = False) -> Cost:
    """Estimate the cost. ``dense_in_features`` is for a backend that keeps a d × d factor."""
    matrices = [X for X, *_ in loss_rows(problem)]
    n, d = sum(X.shape[0] for X in matrices), problem.n_features
    stored = sum(X.nnz if sparse.issparse(X) else X.size for X in matrices)
    copies = 2 if getattr(problem, "loss", None) == "double_hinge" else 1
    # A row's variables and constraints, or a feature's, take as much as about ten entries.
    entries = copies * stored + 10 * (n + d)
    # Once a row meets another through its columns, on average, the factor's last corner fills in.
    order = min(copies * n, d, stored) if stored**2 > n * d else 0
    if dense_in_features:
        order = d
    operations = order**3 / 3 + copies * stored * min(stored / n, stored / d)
    return Cost(bytes_per_entry * entries + 12.0 * order**2, 2e-6 * entries + 1e-9 * operations)
