"""What a backend will need for a problem, from its shape alone."""

from dataclasses import dataclass

from pusolve.problems import MeanLoss, Problem
from pusolve.rows import MemoryRows


@dataclass(frozen=True)
class Cost:
    """The peak memory, and roughly the longest step in which a backend never looks at the clock."""

    n_bytes: float
    blind_seconds: float


def estimate(problem: Problem, bytes_per_entry: int, *, dense_in_features: bool = False) -> Cost:
    """Estimate the cost. ``dense_in_features`` is for a backend that keeps a d × d factor."""
    statement = problem.flat().statement
    d = statement.n_features
    # A row of the data is written once for each piece of its loss.
    blocks = [
        (atom.rows, sum(len(each.shape.pieces) or 1 for each in atom.loss.summands))
        for atom in statement.atoms(MeanLoss)
    ]
    blocks += [(MemoryRows(m.matrix), 1) for m in statement.multiplied if m.matrix is not None]
    n = sum(rows.n_rows for rows, _ in blocks) or 1
    stored = sum(rows.n_entries for rows, _ in blocks)
    copies = max((count for _, count in blocks), default=1)
    # A row's variables and constraints, or a feature's, take as much as about ten entries.
    entries = copies * stored + 10 * (n + d)
    # Once a row meets another through its columns, on average, the factor's last corner fills in.
    order = min(copies * n, d, stored) if stored**2 > n * d else 0
    if dense_in_features:
        order = d
    operations = order**3 / 3 + copies * stored * min(stored / n, stored / d)
    return Cost(bytes_per_entry * entries + 12.0 * order**2, 2e-6 * entries + 1e-9 * operations)
