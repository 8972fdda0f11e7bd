import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pusolve import (
    GaussianBasis,
    LinearClassifier,
    LinearRegressor,
    PUClassifier,
    PUClassifierCV,
    PURanker,
    RidgeRegressor,
    RidgeRegressorCV,
)

WEIGHTS_AS_REPEATS = (
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
)


def expected_failures(estimator):
    failures = {}
    if isinstance(estimator, PUClassifier | PUClassifierCV | PURanker):
        failures["check_classifiers_classes"] = (
            "It gives strings without pos_label, and the two labels do not play the same part."
        )
    if isinstance(estimator, RidgeRegressorCV):
        reason = "A row of weight 2 is left out whole, but of two copies one stays in."
        failures |= dict.fromkeys(WEIGHTS_AS_REPEATS, reason)
    if getattr(estimator, "prior", None) == "auto":
        reason = "The prior's trees are random, and the check leaves them one unlabeled row."
        failures |= dict.fromkeys(WEIGHTS_AS_REPEATS, reason)
    if getattr(estimator, "basis", "linear") != "linear" and isinstance(estimator, PUClassifierCV):
        reason = "Centres and width come from the rows as listed, and copies change that list."
        failures |= dict.fromkeys(WEIGHTS_AS_REPEATS, reason)
    return failures


@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
@parametrize_with_checks(
    [
        GaussianBasis(),
        LinearRegressor(lam=0.01),
        LinearClassifier(lam=0.01),
        RidgeRegressor(),
        RidgeRegressorCV(),
        PUClassifier(0.3, loss="logistic"),
        PUClassifierCV(0.3, loss="squared", basis="linear", cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.thinned
@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
@parametrize_with_checks(
    [
        LinearRegressor(cv=2),
        LinearClassifier(lam=[1, 0.01], cv=2),
        PURanker(0.3),
        PUClassifier(),
        PUClassifierCV(0.3, loss="squared", basis="gaussian", cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks_of_costly_fits(estimator, check):
    check(estimator)
