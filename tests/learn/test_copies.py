import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from pusolve.rows import columns
from pusolve.statistics.copies import find_copies

values = st.sampled_from([0.0, -0.0, 0.1, -2.0, 1.0, 1e8, 1e8 + 1])
tables = arrays(np.float64, st.tuples(st.integers(2, 9), st.integers(1, 4)), elements=values)
storages = st.sampled_from([np.asarray, sp.csr_array])


@given(X=tables, storage=storages)
def test_column_functions_agree_with_their_definitions(X, storage):
    weight = 1.0 + np.arange(len(X))
    mean, variance, filled = columns.column_moments(storage(X), weight)
    np.testing.assert_allclose(mean, np.average(X, 0, weight), atol=1e-7)
    np.testing.assert_allclose(variance, np.average((X - mean) ** 2, 0, weight), rtol=1e-6)
    np.testing.assert_allclose(filled, np.average(X != 0, 0, weight))
    assert not variance[np.ptp(X, axis=0) == 0].any()
    distances = columns.squared_distances(storage(X), storage(X[1:]))
    np.testing.assert_allclose(distances, cdist(X, X[1:], "sqeuclidean"), rtol=1e-8)
    ranks, expected = columns.dense(columns.column_ranks(storage(X))), 2 * rankdata(X, axis=0)
    np.testing.assert_array_equal(ranks - ranks[0], expected - expected[0])
    keys = columns.row_keys(storage(X))
    np.testing.assert_array_equal(keys[:, None] == keys, np.all(X[:, None] == X, axis=2))


def test_copies_merge_within_a_sample_and_are_held_out_together_across_them():
    X = np.array([[1.0], [2], [1], [2], [3], [3], [4]])
    found = find_copies(X, np.arange(7) < 3, np.array([1, 1, 2, 1, 1, 5, 0.0]))
    assert found.rows.tolist() == [0, 1, 3, 4]
    assert found.weight.tolist() == [3, 1, 1, 6]
    assert found.unit.tolist() == [0, 1, 1, 2]
    assert found.position.tolist() == [0, 1, 0, 2, 3, 3, -1]


def test_common_values_are_separate_draws():
    rng, labelled = np.random.default_rng(0), np.arange(600) < 200
    answers = rng.integers(2, size=(600, 3)).astype(float)
    assert len(find_copies(answers, labelled, np.ones(600)).rows) == 600
    often_zero = rng.random((600, 3)) * (np.arange(600) % 4 > 0)[:, None]
    assert len(find_copies(often_zero, labelled, np.ones(600)).rows) == 600
