"""Products in doubled precision, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pusolve.rows import Block
from pusolve.rows.precise import scores_vanish


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@given(seed=st.integers(0, 10**6))
def test_a_score_vanishes_exactly_when_its_fractions_do(store, seed):
    rng = np.random.default_rng(seed)
    half = rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-9, 9, 3) * (rng.random((30, 3)) < 0.7)
    X, w = np.hstack([half, -half]), np.tile(rng.normal(size=3) * (rng.random(3) < 0.8), 2)
    theta = np.append(w, rng.normal())
    offset = np.full(30, -theta[-1])
    X[:10, 0], offset[10:15] = np.nextafter(X[:10, 0], 9.0) * (X[:10, 0] != 0), 1e-30
    exact = [
        sum(Fraction(a) * Fraction(b) for a, b in zip([*row, 1, 1], [*theta, own], strict=True))
        for row, own in zip(X, offset, strict=True)
    ]
    found = scores_vanish(Block(store(X), 1.0, -1.0), theta, offset)
    assert list(found) == [each == 0 for each in exact]
    assert found[15:].all() and not found[10:15].any()
