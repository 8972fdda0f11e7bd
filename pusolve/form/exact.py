"""The risk and gradient of a squared-loss problem, accumulated in doubled precision."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pusolve.form.doubled import sum_pairs, two_product, two_sum
from pusolve.form.normal import NormalForm
from pusolve.losses import Array
from pusolve.rows import Block
from pusolve.rows.base import add_all


@dataclass(frozen=True)
class _Pair:
    """A vector held as high + low, which ``+`` keeps in doubled precision."""

    high: Array
    low: Array

    def __add__(self, other: "_Pair") -> "_Pair":
        high, error = two_sum(self.high, other.high)
        return _Pair(high, error + self.low + other.low)


def exact_expansion(form: NormalForm, theta: Array) -> tuple[float, Array]:
    """Return Σ weight·g and the objective's gradient. This costs some thirty ordinary passes."""
    risk, total = form.rows.reduce(partial(_exact_block, theta))
    total += _Pair(form.linear, 0 * theta)
    total += _Pair(*two_product(form.lam, np.append(theta[:-1], 0.0)))
    gradient = total.high + total.low
    gradient[-1] *= form.fit_intercept
    return risk, gradient


def _exact_block(theta: Array, block: Block) -> tuple[float, _Pair]:
    weight = np.broadcast_to(2 * block.weight, len(block))
    y = np.broadcast_to(block.y, len(block))
    parts = []
    for rows, X in block.dense_pieces():
        A = np.column_stack([X, np.ones(len(X)), y[rows]])
        residual, tail = sum_pairs(*two_product(A, np.append(theta, -1.0)), axis=1)
        u, error = two_product(weight[rows], residual)
        high, low = two_product(A[:, :-1], u[:, None])
        low += A[:, :-1] * (error + weight[rows] * tail)[:, None]
        parts.append((float(u @ residual) / 2, _Pair(*sum_pairs(high, low, axis=0))))
    return add_all(parts)
