import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from pusolve import InputError
from pusolve import theory as t

LINE = t.LinearGaussian([1, 2], sigma2=1)
TWO, THREE = t.GaussianClasses([0, 1]), t.GaussianClasses([0, 1, 2])
X = np.eye(3)

MISTAKES = [
    ("at least 3 entries, but y has 2", lambda: t.james_stein([1, 2], sigma2=1)),
    ("at least 3 entries, but mu has 1", lambda: t.james_stein_risk([1], sigma2=1)),
    ("Give sigma2", lambda: t.james_stein([1, 2, 3])),
    (r"nan at index \[1\]", lambda: t.james_stein([1, np.nan, 3], sigma2=1)),
    ("real numbers", lambda: t.james_stein(["a", "b", "c"], sigma2=1)),
    ("complex", lambda: t.james_stein([1j, 2, 3], sigma2=1)),
    ("above 0, got -1", lambda: t.james_stein([1, 2, 3], sigma2=-1)),
    ("sigma2 must be finite", lambda: t.james_stein([1, 2, 3], sigma2=np.inf)),
    ("one variance or 3", lambda: t.james_stein([1, 2, 3], sigma2=[1, 2])),
    ("equal variances", lambda: t.james_stein_bound([1, 2, 3], sigma2=[1, 2, 3])),
    ("differ by more", lambda: t.james_stein_risk([0, 0, 0], sigma2=[1, 1e-99, 1])),
    ("n must be a whole number", lambda: t.james_stein_risk([1, 2, 3], sigma2=1, n=2.5)),
    ("lam must be", lambda: t.ridge_mean([1], lam=np.nan)),
    ("empty", lambda: t.empirical_risk([], [])),
    ("y has 2 values", lambda: t.empirical_risk([1, 2], [1])),
    ("must be a vector", lambda: t.empirical_risk([1, 2], [[1], [2]])),
    ("text and the other numbers", lambda: t.empirical_risk(["1"], [1], loss="zero_one")),
    ("must be finite", lambda: t.empirical_risk([np.nan], [1], loss="zero_one")),
    ("Did you mean 'zero_one'", lambda: t.empirical_risk([1], [1], loss="zero-one")),
    ("positive definite", lambda: t.LinearGaussian([1, 2], sigma2=1, cov=[[1, 2], [2, 1]])),
    ("callable", lambda: t.NoisyFunction(3, sigma2=1)),
    ("one prediction for each", lambda: t.NoisyFunction(np.sin, sigma2=1, n_features=2).sample(5)),
    ("sum 1", lambda: t.GaussianClasses([0, 1], priors=[0.5, 0.6])),
    ("two classes", lambda: t.GaussianClasses([[0, 1]])),
    ("3 columns", lambda: LINE.bayes_predict(X)),
    ("random_state", lambda: LINE.sample(3, random_state=-1)),
    ("classes are 0 to 1", lambda: t.excess_risk(lambda X: -np.ones(len(X)), TWO)),
    ("fitted estimator or a function", lambda: t.excess_risk([1, 2], LINE)),
    ("distribution must be", lambda: t.excess_risk(LINE, np.sin)),
    ("such as Ridge", lambda: t.learning_curve(Ridge, LINE, [5])),
    ("list sample sizes", lambda: t.learning_curve(Ridge(), LINE, 5)),
    ("two different sizes", lambda: t.learning_curve(Ridge(), LINE, [5], n_repeats=2).slope),
    ("Give one of n", lambda: t.bias_variance(Ridge(), LINE)),
    ("LinearGaussian or NoisyFunction", lambda: t.bias_variance(Ridge(), TWO, n=5)),
    ("cannot determine 5", lambda: t.least_squares_excess(4, 5, sigma2=1)),
    ("at most 2, the rank", lambda: t.lam_for_degrees_of_freedom(X, 3)),
    ("df must be a finite number > 0", lambda: t.lam_for_degrees_of_freedom(X, 0)),
    ("toarray", lambda: t.ridge_spectrum(sparse.eye(3), lam=1)),
    ("X @ coef", lambda: t.ridge_bias_variance(X, [1, 2], sigma2=1, lam=1)),
    ("two classes, got 3", lambda: t.plug_in_excess(np.sin, THREE)),
    ("coef has 2 entries", lambda: t.pu_risks(TWO, [1, 2])),
    ("give as many", lambda: t.pu_convergence(TWO, n_pos=[5], n_unl=[5, 6])),
    ("convex", lambda: t.pu_convergence(TWO, loss="hinge")),
]


@pytest.mark.parametrize(("message", "call"), MISTAKES, ids=[message for message, _ in MISTAKES])
def test_a_mistake_is_named(message, call):
    with pytest.raises(InputError, match=message):
        call()


def test_a_distribution_keeps_its_own_parameters():
    coef = np.ones(2)
    law = t.LinearGaussian(coef, sigma2=1)
    coef[0] = 5
    assert law.coef[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        law.coef[0] = 5
    with pytest.raises(AttributeError):
        law.sigma2 = 2
