import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

from pusolve import LOSSES, Loss, theory
from pusolve.theory import Estimate, GaussianClasses, LinearGaussian, NoisyFunction
from tests.theory.simulation import assert_agrees

COV = [[2, 0.8], [0.8, 1]]
LINEAR = LinearGaussian([1, -2], sigma2=0.5, cov=COV)
PARABOLA = NoisyFunction(lambda X: X[:, 0] ** 2, sigma2=0.1)
TWO = GaussianClasses([[0, 0], [2, 1]], priors=[0.7, 0.3], sigma2=1.5)
FOUR = GaussianClasses([[0, 0], [2, 0], [0, 2], [2, 0]], priors=[0.4, 0.3, 0.2, 0.1], sigma2=0.6)


def test_empirical_risk():
    assert theory.empirical_risk([1, 2, 3], [1, 4, 2]) == pytest.approx(5 / 3)
    assert theory.empirical_risk([0, 1, 2, 2], [0.0, 2, 2, 0], loss="zero_one") == 0.5
    names = pd.Series(["a", "b", "c", "c"])
    assert theory.empirical_risk(names, ["a", "b", "c", "b"], loss="zero_one") == 0.25
    assert theory.empirical_risk(np.uint8([0]), np.uint8([20])) == 400


@pytest.mark.parametrize("law", [LINEAR, PARABOLA, TWO, FOUR, GaussianClasses([1, 1])])
def test_the_bayes_predictor_has_the_bayes_risk(law):
    X, y = law.sample(300_000)
    errors = law.bayes_predict(X) - y
    losses = errors**2 if law.loss == "squared" else errors != 0
    assert_agrees(losses, law.bayes_risk, standard_error=0.0015)
    assert theory.excess_risk(law.bayes_predict, law, n_test=100).value == 0


@pytest.mark.parametrize("k", [3, 5, 10])
def test_bayes_risk_of_many_classes_against_exact_integrals(k):
    on_a_line = GaussianClasses(1.5 * np.arange(k) + 1e6)
    assert on_a_line.bayes_risk == pytest.approx(2 * (k - 1) / k * norm.sf(0.75), abs=1e-4)
    right = quad(lambda z: norm.pdf(z - 2) * norm.cdf(z) ** (k - 1), -9, 11)[0]
    assert GaussianClasses(2 * np.eye(k)).bayes_risk == pytest.approx(1 - right, abs=1e-4)


def test_posterior_follows_bayes_rule():
    X, _ = FOUR.sample(20)
    joint = FOUR.priors * norm.pdf(X[:, None], FOUR.means, np.sqrt(0.6)).prod(axis=2)
    np.testing.assert_allclose(FOUR.posterior(X), joint / joint.sum(axis=1, keepdims=True))


def test_excess_risk_against_closed_forms():
    off = np.array([0.5, 0.25])
    linear = theory.excess_risk(lambda X: X @ (LINEAR.coef + off), LINEAR)
    assert_agrees(linear, off @ COV @ off, standard_error=0.004)
    constant = theory.excess_risk(lambda X: np.full(len(X), 2), FOUR)
    assert_agrees(constant, 0.8 - FOUR.bayes_risk, standard_error=0.002)


@pytest.mark.parametrize("best", [None, lambda X: np.full(len(X), 1 / 3)])
def test_the_split_for_a_constant_fit_to_a_parabola(best):
    # Var(x²) = 4/45 is out of a constant's reach, and the mean of n rows has variance Var(Y)/n.
    split = theory.split_excess_risk(
        DummyRegressor(), PARABOLA, n=10, best_in_class=best, n_repeats=600
    )
    assert_agrees(split.approximation, 4 / 45, standard_error=1e-4 if best else 1e-3)
    assert_agrees(split.estimation, (4 / 45 + 0.1) / 10, standard_error=0.002)
    assert split.excess.value == pytest.approx(split.approximation.value + split.estimation.value)
    assert split.bayes_risk == 0.1


def test_the_learning_curve_of_least_squares_is_the_closed_form():
    curve = theory.learning_curve(
        LinearRegression(), LINEAR, [20, 80, 320], n_repeats=250, n_test=300
    )
    for n, value, error in zip([20, 80, 320], curve.values, curve.standard_errors, strict=True):
        exact = theory.least_squares_excess(n, 2, sigma2=0.5, fit_intercept=True)
        assert_agrees(Estimate(value, error), exact, standard_error=0.1 * exact)
    assert curve.slope.value == pytest.approx(-1, abs=0.15)


def test_only_a_consistent_learner_reaches_the_bayes_risk():
    def last_excess(estimator):
        return theory.learning_curve(estimator, FOUR, [3000], n_repeats=3, n_test=1000).values[-1]

    assert last_excess(LinearDiscriminantAnalysis()) < 0.002
    assert last_excess(lambda n: KNeighborsClassifier(round(n**0.5))) < 0.01
    assert last_excess(KNeighborsClassifier(1)) > 0.07


def test_a_slope_and_its_standard_error():
    curve = theory.Curve(np.exp([0.0, 2]), np.exp([1.0, 0]), np.exp([1.0, 0]) * [0.06, 0.08])
    assert (curve.slope.value, curve.slope.standard_error) == pytest.approx((-0.5, 0.05))
    assert f"{curve.slope:.2f}" == "-0.50 ± 0.05"


def test_simulated_bias_and_variance_match_ridge_on_a_fixed_design():
    X, _ = LINEAR.sample(15)
    simulated = theory.bias_variance(Ridge(2 * 15 * 0.2), LINEAR, design=X, n_repeats=400)
    exact = theory.ridge_bias_variance(X, X @ LINEAR.coef, sigma2=0.5, lam=0.2)
    for part in ("squared_bias", "variance", "risk"):
        estimate = Estimate(getattr(simulated, part), getattr(simulated, f"{part}_se"))
        assert_agrees(estimate, getattr(exact, part), standard_error=0.02)


def test_bias_and_variance_are_unbiased_and_their_standard_errors_honest():
    runs = [
        theory.bias_variance(
            DummyRegressor(), PARABOLA, n=2, n_repeats=10, n_test=30, random_state=seed
        )
        for seed in range(200)
    ]
    variance = (4 / 45 + 0.1) / 2
    exact = {"squared_bias": 4 / 45, "variance": variance, "risk": 4 / 45 + variance + 0.1}
    for part, value in exact.items():
        values = [getattr(run, part) for run in runs]
        assert_agrees(values, value, standard_error=0.004)
        claimed = np.sqrt(np.mean([getattr(run, f"{part}_se") ** 2 for run in runs]))
        assert 0.85 < claimed / np.std(values) < 1.5


def test_the_bias_of_a_nearest_neighbour_grows_with_dimension():
    def squared_bias(d):
        law = NoisyFunction(lambda X: np.sin(np.pi * X[:, 0]), sigma2=0.01, n_features=d)
        neighbour = KNeighborsRegressor(1)
        return theory.bias_variance(neighbour, law, n=100, n_repeats=20, n_test=200).squared_bias

    assert squared_bias(1) < 0.001 < squared_bias(4) < 0.2 < squared_bias(30)


def test_a_random_learner_is_seeded_and_left_as_it_was():
    tree = make_pipeline(ExtraTreeRegressor())
    first, again, other = (
        theory.bias_variance(tree, LINEAR, n=20, n_repeats=3, random_state=seed)
        for seed in (5, 5, 6)
    )
    assert first == again != other
    assert tree[0].random_state is None
    assert not hasattr(tree[0], "tree_")


def test_plug_in_rule_and_bound():
    assert theory.plug_in_classify([-1, 0.49, 0.5, 2]).tolist() == [0, 0, 1, 1]
    assert theory.plug_in_bound(0.04) == pytest.approx(0.4)


def test_plug_in_excess_against_drawn_labels():
    fitted = LinearRegression().fit(*TWO.sample(15, random_state=1))
    result = theory.plug_in_excess(fitted, TWO, n_test=400_000)
    X, y = TWO.sample(400_000, random_state=2)
    eta, best = fitted.predict(X), TWO.posterior(X)[:, 1]
    assert_agrees((eta >= 0.5) != y, TWO.bayes_risk + result.zero_one.value, standard_error=0.001)
    assert_agrees((eta - y) ** 2 - (best - y) ** 2, result.squared.value, standard_error=0.001)


@given(st.lists(st.floats(-2, 2), min_size=3, max_size=3))
def test_the_plug_in_bound_holds_for_any_regression(theta):
    result = theory.plug_in_excess(lambda X: X @ theta[:2] + theta[2], TWO, n_test=2000)
    assert result.zero_one.value <= result.bound


def test_the_plug_in_bound_is_reached():
    # With P(Y = 1 | X) = 0.2 everywhere, η = ½ is wrong everywhere at the least squared cost.
    law = GaussianClasses([0, 0], priors=[0.8, 0.2])
    result = theory.plug_in_excess(lambda X: np.full(len(X), 0.5), law, n_test=10)
    assert (result.zero_one.value, result.bound) == pytest.approx((0.6, 0.6))


def test_the_empirical_risk_takes_a_loss_object():
    assert theory.empirical_risk([3, 0], [1, 1], loss=LOSSES["squared"]) == 2.5
    assert theory.empirical_risk([3, 0], [1, 1], loss=Loss.quantile(0.25)) == (0.5 + 0.75) / 2
