"""Affine expressions, alone and in a loop, are read as the functions that cvxpy evaluates."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from pusolve.reading.tree import read_model

# Each maps a matrix to a matrix. A loop's members differ in the numbers that ``rng`` draws.
STEPS = [
    lambda e, rng: -e.T,
    lambda e, rng: e + rng.normal(size=e.shape[1]),
    lambda e, rng: e / rng.uniform(1, 2) - cp.sum(e),
    lambda e, rng: cp.multiply(rng.normal(size=e.shape), e),
    lambda e, rng: rng.normal(size=(3, e.shape[0])) @ e,
    lambda e, rng: e @ sparse.csr_array(rng.normal(size=(e.shape[1], 2))),
    lambda e, rng: cp.outer(rng.normal(size=e.shape[0]) @ e, np.ones(2)),
    lambda e, rng: cp.vstack([e @ rng.normal(size=e.shape[1]), np.ones(e.shape[0])]),
    lambda e, rng: e[rng.integers(e.shape[0], size=2)],
    lambda e, rng: cp.diag(e[:, rng.integers(e.shape[1])]),
    lambda e, rng: e[::-1, :1] + e,
    lambda e, rng: cp.reshape(e, e.shape[::-1], order="C"),
    lambda e, rng: cp.hstack([e, rng.normal(size=(e.shape[0], 1)), 2 * e]),
    lambda e, rng: cp.vstack([rng.normal() * e[k % e.shape[0]] for k in range(8)]),
    lambda e, rng: sum(rng.normal() * e[:1] for _ in range(8)) + e[:1],
    lambda e, rng: cp.mean(e, axis=0, keepdims=True),
    lambda e, rng: cp.sum(e, axis=1)[:, None],
    lambda e, rng: cp.cumsum(e, axis=1),
    lambda e, rng: cp.kron(rng.normal(size=(1, 2)), e),
]


@pytest.mark.filterwarnings("ignore:.*too many subexpressions")
@settings(max_examples=40)
@given(st.lists(st.sampled_from(STEPS), max_size=3), st.sampled_from([1, 9]), st.booleans())
def test_the_rows_have_cvxpys_values(steps, count, is_shared):
    rng = np.random.default_rng(0)
    variables = [cp.Variable((2, 3), value=rng.normal(size=(2, 3))) for _ in range(count)]
    exprs = variables[:1] * count if is_shared else variables
    for step in steps:
        exprs = [step(each, rng) for each in exprs]
    program = cp.Problem(cp.Minimize(0), [each <= 0 for each in exprs])
    model = read_model(program, prefers_fork=False)
    values = {key: np.zeros(size) for key, size in model.sizes.items()}
    for each in program.variables():
        key, ids = model.places[each.id]
        values[key][ids] = each.value.ravel(order="F")
    (condition,) = model.conditions
    expected = np.concatenate([np.ravel(each.value, order="F") for each in exprs])
    assert condition.rows.at(values) == pytest.approx(expected, abs=1e-9)
