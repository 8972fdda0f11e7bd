import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, Ridge

from pusolve import theory
from tests.theory.simulation import assert_agrees


def design(n, p, seed=0):
    return np.random.default_rng(seed).standard_normal((n, p)) * np.geomspace(3, 0.2, p) + 1


def hat_matrix(X, lam, fit_intercept):
    """scikit-learn's fit to each unit vector."""
    ridge = Ridge(2 * len(X) * lam, fit_intercept=fit_intercept, solver="svd")
    return ridge.fit(X, np.eye(len(X))).predict(X)


@pytest.mark.thinned
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("n", "p"), [(10, 1), (15, 4), (40, 8)])
def test_least_squares_excess_against_simulation(n, p, fit_intercept):
    rng = np.random.default_rng(0)
    root = np.tril(rng.random((p, p))) + np.eye(p)
    X = rng.standard_normal((25_000, n, p)) @ root.T
    if fit_intercept:
        X = np.concatenate([X, np.ones((len(X), n, 1))], axis=2)
    noise = np.sqrt(2) * rng.standard_normal((len(X), n, 1))
    error = np.linalg.solve(X.mT @ X, X.mT @ noise)[..., 0]
    excess = ((error[:, :p] @ root) ** 2).sum(axis=1) + (error[:, p:] ** 2).sum(axis=1)
    exact = theory.least_squares_excess(n, p, sigma2=2, fit_intercept=fit_intercept)
    assert_agrees(excess, exact, standard_error=0.012 * exact)


def test_least_squares_excess_at_its_edges():
    assert theory.least_squares_excess(7, 5, sigma2=3) == 15
    assert theory.least_squares_excess(6, 5, sigma2=3) == np.inf
    assert theory.least_squares_excess(7, 5, sigma2=3, fit_intercept=True) == np.inf
    assert theory.least_squares_excess(5, 5, sigma2=0) == 0


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("shape", [(30, 5), (6, 11)])
def test_spectrum_against_scikit_learn(shape, fit_intercept):
    X, lam = design(*shape), 0.15
    y = np.random.default_rng(1).standard_normal(len(X))
    spectrum = theory.ridge_spectrum(X, lam=lam, fit_intercept=fit_intercept)

    plain = LinearRegression(fit_intercept=fit_intercept).fit(X, y).coef_
    ridge = Ridge(2 * len(X) * lam, fit_intercept=fit_intercept).fit(X, y).coef_
    kept = (spectrum.directions @ ridge) / (spectrum.directions @ plain)
    np.testing.assert_allclose(spectrum.shrinkage, kept)
    trace = np.trace(hat_matrix(X, lam, fit_intercept))
    assert spectrum.degrees_of_freedom == pytest.approx(trace - fit_intercept)
    Z = X - fit_intercept * X.mean(axis=0)
    system = Z.T @ Z + 2 * len(X) * lam * np.eye(shape[1])
    assert spectrum.condition_number == pytest.approx(np.linalg.cond(system))


def test_degrees_of_freedom_are_the_covariance_of_fit_and_noise():
    X = design(20, 6)
    noise = np.random.default_rng(2).standard_normal((20, 40_000))
    fitted = Ridge(2 * 20 * 0.3, fit_intercept=False).fit(X, noise).predict(X)
    exact = theory.ridge_spectrum(X, lam=0.3, fit_intercept=False).degrees_of_freedom
    assert_agrees((fitted * noise).sum(axis=0), exact, standard_error=0.015)


def test_dependent_and_constant_columns_add_no_freedom():
    x = np.arange(7.0)
    spectrum = theory.ridge_spectrum(np.c_[x + 1e9, 2 * x, np.full(7, 0.1)], lam=0)
    assert (spectrum.degrees_of_freedom, spectrum.condition_number) == (1, np.inf)
    assert theory.ridge_spectrum(design(4, 9) + 1e6, lam=0).degrees_of_freedom == 3
    flat = theory.ridge_spectrum(np.full((7, 1), 0.1), lam=1)
    assert (flat.degrees_of_freedom, flat.condition_number) == (0, 1)


@given(st.integers(2, 15), st.integers(1, 15), st.floats(1e-9, 1), st.integers(-60, 60))
def test_lam_for_degrees_of_freedom_inverts_the_spectrum(n, p, share, exponent):
    X, df = design(n, p) * 10.0**exponent, share * min(n - 1, p)
    lam = theory.lam_for_degrees_of_freedom(X, df)
    assert theory.ridge_spectrum(X, lam=lam).degrees_of_freedom == pytest.approx(df, rel=1e-10)


def test_five_degrees_of_freedom_give_the_published_prostate_slopes(data_dir):
    table = pd.read_csv(data_dir / "prostate.csv")
    published = json.loads((data_dir / "published" / "esl_table3_3.json").read_text())
    features = table.drop(columns=["lpsa", "train"])
    train = table["train"].astype(bool)
    X = ((features - features.mean()) / features.std())[train]
    lam = theory.lam_for_degrees_of_freedom(X, 5)
    slopes = Ridge(2 * len(X) * lam).fit(X, table["lpsa"][train]).coef_
    thousandths = np.round(1000 * np.array([slopes, published["ridge"][1:]]))  # As printed.
    assert np.ptp(thousandths, axis=0).max() <= 2


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("shape", "lam"), [((25, 4), 0.0), ((25, 4), 0.5), ((8, 12), 0.2)])
def test_exact_bias_and_variance_against_simulation(shape, lam, fit_intercept):
    X = design(*shape)
    mean = np.sin(X[:, 0]) + X[:, 1] + 2
    exact = theory.ridge_bias_variance(X, mean, sigma2=0.5, lam=lam, fit_intercept=fit_intercept)
    hat = hat_matrix(X, lam, fit_intercept)
    y, fresh = mean + np.sqrt(0.5) * np.random.default_rng(3).standard_normal((2, 30_000, len(X)))
    fitted = y @ hat.T
    assert exact.squared_bias == pytest.approx(((hat @ mean - mean) ** 2).mean())
    spread = ((fitted - fitted.mean(axis=0)) ** 2).mean(axis=1)
    assert_agrees(spread, exact.variance, standard_error=0.002)
    assert_agrees(((fitted - fresh) ** 2).mean(axis=1), exact.risk, standard_error=0.004)
