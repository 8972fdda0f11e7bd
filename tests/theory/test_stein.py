import warnings

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from pusolve import PusolveWarning, theory
from pusolve.theory import james_stein, james_stein_bound, james_stein_risk
from tests.theory.simulation import assert_agrees

means = st.lists(st.floats(-30, 30), min_size=3, max_size=40).map(np.array)


def losses(mu, sigma2, *, positive_part=False, draws=200_000):
    """Squared errors of the estimator, written out from its definition."""
    y = mu + np.sqrt(sigma2) * np.random.default_rng(1).standard_normal((draws, len(mu)))
    factor = 1 - np.mean(sigma2) * (len(mu) - 2) / (y**2).sum(axis=1, keepdims=True)
    return (((factor.clip(0) if positive_part else factor) * y - mu) ** 2).sum(axis=1)


def test_worked_values():
    np.testing.assert_allclose(james_stein([1, 2, 2], sigma2=3), [2 / 3, 4 / 3, 4 / 3])
    np.testing.assert_allclose(james_stein([1, 2, 2], sigma2=18), [-1, -2, -2])
    assert not james_stein([1, 2, 2], sigma2=18, positive_part=True).any()
    kept = james_stein([1, 2, 2], sigma2=3, positive_part=True)
    np.testing.assert_allclose(kept, [2 / 3, 4 / 3, 4 / 3])


def test_a_sample_is_its_mean_with_variance_over_n():
    rows = np.random.default_rng(0).normal(1, 2, (7, 5))
    before = rows.copy()
    np.testing.assert_allclose(
        james_stein(rows, sigma2=4), james_stein(rows.mean(axis=0), sigma2=4 / 7)
    )
    assert np.array_equal(rows, before)
    assert rows.flags.writeable
    for function in (james_stein_risk, james_stein_bound):
        assert function(rows[0], sigma2=4, n=8) == pytest.approx(function(rows[0], sigma2=0.5))


@pytest.mark.parametrize("positive_part", [False, True])
def test_zero_and_extreme_observations(positive_part):
    assert not james_stein(np.zeros(5), sigma2=1, positive_part=positive_part).any()
    huge = np.full(4, 1e200)
    np.testing.assert_allclose(james_stein(huge, sigma2=1, positive_part=positive_part), huge)
    tiny = james_stein(np.full(4, 1e-200), sigma2=1, positive_part=positive_part)
    np.testing.assert_allclose(tiny, 0 if positive_part else -0.5e200)
    assert james_stein_risk(huge, sigma2=2, positive_part=positive_part) == 8
    assert james_stein_bound(huge, sigma2=2) == 8


@pytest.mark.parametrize("p", [3, 4, 5, 10, 101, 20_000])
@pytest.mark.parametrize("signal", [0, 1e-6, 1, 30, 1500, 1e12])
def test_risk_matches_the_hypergeometric_closed_form(p, signal):
    with mpmath.workdps(40):
        kummer = mpmath.hyp1f1(1, mpmath.mpf(p) / 2, -mpmath.mpf(signal) / 2)
        exact = float(3 * (p - (p - 2) * kummer))
    mu = np.full(p, np.sqrt(3 * signal / p))
    assert james_stein_risk(mu, sigma2=3) == pytest.approx(exact, rel=0, abs=3 * p * 1e-14)


@pytest.mark.thinned
@pytest.mark.parametrize("positive_part", [False, True])
@pytest.mark.parametrize(("p", "level"), [(5, 0.0), (6, 0.7), (10, 1.0), (10, 4.0), (30, 0.3)])
def test_risk_matches_simulation(p, level, positive_part):
    mu = np.full(p, level)
    exact = james_stein_risk(mu, sigma2=2, positive_part=positive_part)
    assert_agrees(losses(mu, 2, positive_part=positive_part), exact, standard_error=0.03)


def test_positive_part_risk_in_three_dimensions():
    mu = np.array([0.5, 0, 1])
    exact = james_stein_risk(mu, sigma2=1, positive_part=True)
    assert_agrees(losses(mu, 1, positive_part=True), exact, standard_error=0.005)


@pytest.mark.parametrize("sigma2", [np.linspace(0.5, 2, 8), np.r_[20.0, np.ones(7)]])
def test_risk_with_unequal_variances_matches_simulation(sigma2):
    mu = np.linspace(3, -1, 8)
    assert_agrees(losses(mu, sigma2), james_stein_risk(mu, sigma2=sigma2), standard_error=0.08)


@given(means, st.floats(1e-3, 1e3))
def test_the_risks_are_ordered(mu, sigma2):
    chain = [
        james_stein_risk(mu, sigma2=sigma2, positive_part=True),
        james_stein_risk(mu, sigma2=sigma2),
        james_stein_bound(mu, sigma2=sigma2),
        theory.sample_mean_risk(len(mu), sigma2=sigma2),
    ]
    assert (np.diff([0, *chain]) >= -1e-12 * chain[-1]).all()


def test_worked_bound():
    assert james_stein_bound([3, 0, 0, 0, 0], sigma2=2) == pytest.approx(4 + 6 * 9 / (6 + 9))


@pytest.mark.parametrize(("largest", "safe"), [(2.9, True), (3.1, False)])
def test_the_warning_marks_where_the_gain_is_lost(largest, safe):
    sigma2 = np.r_[largest, np.full(9, (10 - largest) / 9)]  # Mean 1, so the limit is 3.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimate = james_stein(np.arange(10), sigma2=sigma2)
    assert [w.category for w in caught] == ([] if safe else [PusolveWarning])
    assert all(w.filename == __file__ for w in caught)
    np.testing.assert_allclose(estimate, james_stein(np.arange(10), sigma2=1))
    risks = [james_stein_risk(np.eye(10)[0] * far, sigma2=sigma2) for far in (0, 3, 10, 30, 100)]
    assert (max(risks) < 10) == safe


def test_the_limit_itself_warns():
    with pytest.warns(PusolveWarning, match="2 times their mean"):
        james_stein(np.ones(6), sigma2=[2, 1, 1, 1, 0.5, 0.5])


def test_estimated_variance_keeps_its_known_share_of_the_gain():
    n, mu = 3, np.full(8, 0.5)
    samples = mu + 2 * np.random.default_rng(2).standard_normal((12_000, n, 8))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        errors = [((james_stein(rows) - mu) ** 2).sum() for rows in samples]
    assert len(caught) < 0.05 * len(samples)
    plain, m = 8 * 4 / n, 8 * (n - 1)
    gain = plain - james_stein_risk(mu, sigma2=4, n=n)
    assert_agrees(errors, plain - gain * m / (m + 2), standard_error=0.06)


def test_estimated_variance_by_hand():
    rows = np.array([[1.0, 2, 3], [3, 4, 5]])  # Squares sum to 6, so σ² = 6/(3 + 2).
    np.testing.assert_allclose(james_stein(rows), (1 - 0.6 / 29) * np.array([2, 3, 4]))


def test_a_sample_with_plainly_unequal_variances_warns():
    rows = np.random.default_rng(0).standard_normal((30, 6)) * [10, 1, 1, 1, 1, 1]
    with pytest.warns(PusolveWarning, match="largest variance") as caught:
        james_stein(rows)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("lam", [0, 0.3, 4])
def test_ridge_mean_against_simulation(lam):
    mu, sigma2 = np.array([1.0, -2.0]), np.array([3.0, 1.0])
    noise = np.sqrt(sigma2) * np.random.default_rng(3).standard_normal((4, 100_000, 2))
    # Entries are shrunk one by one, so many samples can stand side by side.
    estimates = theory.ridge_mean((mu + noise).reshape(4, -1), lam=lam).reshape(-1, 2)
    exact = theory.ridge_mean_risk(mu, sigma2=sigma2, lam=lam, n=4)
    assert_agrees(((estimates - mu) ** 2).sum(axis=1), exact.risk, standard_error=0.005)
    spread = ((estimates - estimates.mean(axis=0)) ** 2).sum(axis=1)
    assert_agrees(spread, exact.variance, standard_error=0.005)
    if lam == 0:
        assert exact.risk == theory.sample_mean_risk(2, sigma2=sigma2, n=4) == 1


def test_ridge_mean_minimises_the_ridge_objective():
    y = np.array([[1.0], [2], [6]])
    best = minimize_scalar(lambda m: ((y - m) ** 2).mean() / 2 + 0.7 * m**2).x
    assert theory.ridge_mean(y, lam=0.7) == pytest.approx([best])


def test_best_lam_minimises_the_risk():
    mu = [1, 2, -1]
    search = minimize_scalar(
        lambda lam: theory.ridge_mean_risk(mu, sigma2=5, n=2, lam=lam).risk, bounds=(0, 50)
    )
    assert theory.ridge_mean_best_lam(mu, sigma2=5, n=2) == pytest.approx(search.x, rel=1e-4)
    at_zero = theory.ridge_mean_best_lam([0, 0], sigma2=1)
    assert theory.ridge_mean_risk([0, 0], sigma2=1, lam=at_zero).risk == 0
