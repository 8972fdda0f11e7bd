import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from pusolve import GaussianBasis, InputError

X = np.random.default_rng(0).standard_normal((60, 4))


@pytest.mark.parametrize("fitted_on", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("applied_to", [np.asarray, sp.csc_matrix])
def test_it_is_the_rbf_kernel_at_the_median_distance(fitted_on, applied_to):
    basis = GaussianBasis(n_centers=None).fit(fitted_on(X))
    assert basis.sigma_ == pytest.approx(np.median(pdist(X)))
    expected = rbf_kernel(X + 1, X, gamma=0.5 / basis.sigma_**2)
    np.testing.assert_allclose(basis.transform(applied_to(X + 1)), expected)


def test_centres_are_distinct_training_rows():
    basis = GaussianBasis(0.5, n_centers=7).fit(X)
    assert (basis.transform(X) == 1).sum(axis=0).tolist() == [1] * 7
    assert len(np.unique(basis.centers_, axis=0)) == len(basis.get_feature_names_out()) == 7


def test_a_large_offset_loses_nothing():
    shifted = GaussianBasis().fit_transform(X + 1e8)
    np.testing.assert_allclose(shifted, GaussianBasis().fit_transform(X), atol=1e-6)


def test_duplicates_do_not_make_the_width_zero():
    assert GaussianBasis().fit([[0.1]] * 50 + [[3.1]]).sigma_ == pytest.approx(3)
    assert GaussianBasis().fit(np.ones((5, 2))).sigma_ == 1


@pytest.mark.parametrize(
    "options", [{"sigma": 0}, {"sigma": np.nan}, {"n_centers": 0}, {"n_centers": 2.5}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        GaussianBasis(**options).fit(X)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("zeros", [0, 5])
def test_distances_survive_a_column_far_from_zero(storage, zeros):
    rows = storage(np.vstack([[[1e8, 0.0], [1e8, 1.0], [1e8, 3.0]], np.zeros((zeros, 2))]))
    found = GaussianBasis(1.0).fit_transform(rows)[0, :3]
    assert found == pytest.approx(np.exp(-np.array([0, 1, 9]) / 2))
