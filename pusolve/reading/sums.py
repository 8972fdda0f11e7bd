"""Write the long sums of slack variables as trees of short ones.

Unless they have a bound, a proof must move the dual of every row that holds such a sum, and a long
row would fill its matrix.
"""

import numpy as np
from scipy import sparse

from pusolve.reading.affine import Affine
from pusolve.reading.cones import Cone
from pusolve.reading.curves import Curve
from pusolve.reading.model import Condition, Model
from pusolve.rows.matrices import row_counts

_LONG, _SHORT = 100, 12


def shorten_sums(model: Model, curves: list[Curve]) -> None:
    """Split the sums of each variable that has no cost but through those."""
    for key in [key for key, size in model.sizes.items() if size > _LONG]:
        costs = [each for each in curves if key in each.z.blocks]
        limits = [each for each in model.conditions if key in each.rows.blocks]
        every = *(each.z for each in costs), *(each.rows for each in limits)
        counts = [row_counts(rows.blocks[key].matrix) for rows in every]
        is_slack = all(c.function and n.max() > _LONG for c, n in zip(costs, counts, strict=False))
        is_slack = is_slack and not any(_is_bound(each, key) for each in limits)
        # A product with data is no such sum: it holds each entry many times.
        if is_slack and sum(each[each > 1].sum() for each in counts) <= 2 * model.sizes[key]:
            for cost in costs:
                cost.z = _split(model, cost.z, key, is_exact=True)
            for each in limits:  # Inequalities leave an idle sum a dual of exactly zero.
                each.rows = _split(
                    model, each.rows, key, each.is_equality or isinstance(each, Cone)
                )


def _is_bound(limit: Condition, key: int) -> bool:
    """Whether a condition is a plain bound on a variable, whose entries then need no move."""
    blocks = {} if isinstance(limit, Cone) else limit.rows.pruned().blocks
    return list(blocks) == [key] and blocks[key].entries() is not None


def _split(model: Model, rows: Affine, key: int, is_exact: bool, most: int = _LONG) -> Affine:
    """Return the rows with a new unknown for the mean of each short run of a variable's entries."""
    if (counts := row_counts(matrix := rows.blocks[key].multiplied())).max() <= most:
        return rows
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.eliminate_zeros()
    starts = np.flatnonzero(
        (np.arange(matrix.nnz) - matrix.indptr[:-1].repeat(counts)) % _SHORT == 0
    )
    ends, totals = np.append(starts, matrix.nnz), np.add.reduceat(np.abs(matrix.data), starts)
    inner = matrix.data / totals.repeat(np.diff(ends)), matrix.indices, ends
    outer = totals, np.arange(len(starts)), starts.searchsorted(matrix.indptr)
    entries, means = Affine.variable(key, matrix.shape[1]), model.variable(len(starts))
    runs = entries.mapped(sparse.csr_array(inner, (len(means), len(entries))))
    model.conditions.append(Condition(runs + -means, is_exact))
    rows = rows.without(key) + means.mapped(sparse.csr_array(outer, (len(rows), len(means))))
    return _split(model, rows, min(means.blocks), is_exact, _SHORT)
