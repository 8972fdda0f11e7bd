"""Every slip is named, alone and together with a changed λ."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pusolve import (
    ClassificationProblem,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    check,
    solve,
)
from tests.reference.slips import (
    kinds,
    pu_data,
    real_pu,
    ridge_data,
    six_decimals,
    six_digits,
    solve_pu,
    solve_supervised,
)
from tests.thinning import only

LOSSES = ["double_hinge", "logistic", "squared"]
SLIPS = [
    "prior",
    "intercept_penalized",
    "no_intercept",
    "loss",
    "sign",
    "standardized",
    "unlabeled_as_negative",
    "sampling",
    "risk",
]


def slipped(kind, P, U, **settings):
    """Return an answer with one slip, and the value that its diagnosis must have."""
    X, y = np.vstack([P, U]), np.repeat([1, -1], [len(P), len(U)])
    if kind == "prior":
        prior = 0.77 * settings["prior"]
        return solve_pu(P, U, **settings | {"prior": prior}), pytest.approx(prior, rel=0.01)
    if kind == "loss":
        loss = "squared" if settings["loss"] != "squared" else "double_hinge"
        return solve_pu(P, U, **settings | {"loss": loss}), loss
    if kind == "sign":
        w, b = solve_pu(P, U, **settings)
        return (-w, -b), None
    if kind == "standardized":
        scale = StandardScaler().fit(X).transform
        return solve_pu(scale(P), scale(U), **settings), "standardized_units"
    if kind == "unlabeled_as_negative":
        return solve_supervised(X, y, lam=settings["lam"], loss="logistic"), "logistic"
    if kind == "sampling":
        return solve_pu(P, X, **settings), "one-sample"
    if kind == "risk":
        return solve_pu(P, U, **settings, risk="weighted"), "weighted"
    intercept = "penalized" if kind == "intercept_penalized" else False
    return solve_pu(P, U, **settings, intercept=intercept), None


def assert_named(verdict, kind, value, lam=None):
    assert not verdict.ok
    assert kinds(verdict)[: 2 if lam else 1] == [kind, "lam"][: 2 if lam else 1], str(verdict)
    assert verdict.diagnoses[0].value == value
    assert verdict.diagnoses[0].together_with == ("lam" if lam else None)
    assert verdict.diagnoses[0].excess < verdict.excess / 10
    if lam:
        assert verdict.diagnoses[1].value == pytest.approx(lam, rel=0.02)
        assert verdict.diagnoses[1].together_with == kind


@pytest.mark.thinned
@pytest.mark.parametrize("factor", [1, pytest.param(2, marks=pytest.mark.slow), 3.7])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", SLIPS)
def test_a_slip_is_named_alone_and_with_another_lam(kind, loss, factor):
    P, U = pu_data(SLIPS.index(kind) + int(10 * factor), d=8)
    answer, value = slipped(kind, P, U, prior=0.4, lam=0.1 * factor, loss=loss)
    verdict = check(PUProblem(P, U, prior=0.4, lam=0.1, loss=loss), *six_digits(*answer))
    assert_named(verdict, kind, value, lam=0.1 * factor if factor != 1 else None)


@pytest.mark.thinned
@pytest.mark.parametrize("rounding", [lambda *answer: answer, six_digits, six_decimals])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("seed", "factor"), [(0, 0.5), (1, 4), (2, 0.31), (3, 7.3)])
def test_lam_is_recovered(seed, factor, loss, rounding):
    P, U = pu_data(seed, d=8)
    answer = rounding(*solve_pu(P, U, prior=0.4, lam=0.1 * factor, loss=loss))
    verdict = check(PUProblem(P, U, prior=0.4, lam=0.1, loss=loss), *answer)
    assert kinds(verdict) == ["lam"]
    assert verdict.diagnoses[0].value == pytest.approx(0.1 * factor, rel=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "double_hinge"])
def test_prior_and_lam_where_the_risk_is_far_below_zero(loss):
    # The coefficients are near 1e4 here, which is beyond the cvxpy backends.
    P, U, prior = real_pu("breast_cancer", seed=2)
    problem = PUProblem(P, U, prior=prior, lam=1e-5, loss=loss)
    other = solve(problem.replace(prior=0.6 * prior, lam=2.21e-6), tol=1e-10)
    verdict = check(problem, *six_digits(other.coef, other.intercept))
    assert_named(verdict, "prior", pytest.approx(0.6 * prior, rel=0.01), lam=2.21e-6)


def assert_named_on_a_table(name, loss):
    P, U, prior = real_pu(name)
    problem = PUProblem(P, U, prior=prior, lam=0.5, loss=loss)
    verdict = check(problem, *six_digits(*solve_pu(P, U, prior=prior, lam=1.7, loss=loss)))
    assert_named(verdict, "lam", pytest.approx(1.7, rel=1e-3))
    for kind in ("prior", "standardized", "no_intercept"):
        answer, value = slipped(kind, P, U, prior=prior, lam=0.25, loss=loss)
        assert_named(check(problem, *six_digits(*answer)), kind, value, lam=0.25)


@pytest.mark.parametrize("loss", only(LOSSES, "double_hinge"))
@pytest.mark.parametrize("name", [pytest.param("wine", marks=pytest.mark.slow), "breast_cancer"])
def test_unscaled_shipped_tables(name, loss):
    assert_named_on_a_table(name, loss)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "loss"), [("magic", "double_hinge"), ("spambase", "squared")])
def test_unscaled_public_tables(data_dir, name, loss):
    assert_named_on_a_table(name, loss)


@pytest.mark.thinned
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["prior", "standardized", "sampling"])
def test_weights_sparse_data_and_no_intercept(kind, intercept, store):
    P, U = (X * (np.abs(X) > 0.5) for X in pu_data(3, d=8))
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 4, len(P)), rng.integers(0, 4, len(U))
    settings = {"prior": 0.4, "lam": 0.33, "loss": "double_hinge", "intercept": intercept}
    if kind == "sampling":
        stacked = weights[0], np.concatenate(weights)
        answer, value = slipped(kind, P, U, **settings, weights=stacked)
    else:
        answer, value = slipped(kind, P, U, **settings, weights=weights)
    problem = PUProblem(store(P), store(U), prior=0.4, lam=0.1, fit_intercept=intercept)
    problem = problem.replace(pos_weight=weights[0], unl_weight=weights[1])
    assert_named(check(problem, *answer), kind, value, lam=0.33)


@pytest.mark.parametrize(
    ("prior", "words"), [(0.6, "1 − prior"), (0.25, "the labelled share of all rows")]
)
def test_a_familiar_prior_is_recognised(prior, words):
    P, U = pu_data(0)
    answer = solve_pu(P, U, prior=prior, lam=0.1, loss="double_hinge")
    verdict = check(PUProblem(P, U, prior=0.4, lam=0.1), *answer)
    assert_named(verdict, "prior", prior)
    assert words in verdict.diagnoses[0].message


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_two_sample_answer_to_a_one_sample_problem(store):
    P, U = pu_data(1)
    order = np.random.default_rng(0).permutation(len(P) + len(U))
    X, s = np.vstack([P, U])[order], order < len(P)
    problem = PUProblem.from_labels(store(X), s, prior=0.45, lam=0.1, sampling="one-sample")
    answer = solve_pu(P, U, prior=0.45, lam=0.1, loss="double_hinge")
    assert_named(check(problem, *answer), "sampling", "two-sample")


@pytest.mark.thinned
@pytest.mark.parametrize(
    ("loss", "lam"),  # The risk is on its floor at the smaller lam, and above it at the larger.
    [
        pytest.param("double_hinge", 0.01, marks=pytest.mark.slow),
        ("logistic", 0.01),
        ("squared", 0.01),
        *((loss, 2.0) for loss in LOSSES),
    ],
)
def test_nonnegative_risk(loss, lam):
    P, U = pu_data(2, d=12, n_unl=45)
    problem = PUProblem(P, U, prior=0.7, lam=lam, loss=loss, nonnegative=True)
    settings = {"prior": 0.7, "lam": lam, "loss": loss, "risk": "nonnegative"}
    assert check(problem, *solve_pu(P, U, **settings)).ok
    verdict = check(problem, *six_digits(*solve_pu(P, U, **settings | {"prior": 0.63})))
    assert_named(verdict, "prior", pytest.approx(0.63, rel=0.01))
    if lam < 1:
        verdict = check(problem, *solve_pu(P, U, **settings | {"risk": "unbiased"}))
        assert_named(verdict, "risk", "unbiased")
        verdict = check(problem.replace(nonnegative=False), *solve_pu(P, U, **settings))
        assert_named(verdict, "risk", "nonnegative")


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_weighted_problem(loss):
    P, U = pu_data(4, d=8)
    answer = solve_pu(P, U, prior=0.47, lam=0.33, loss=loss, risk="weighted")
    verdict = check(WeightedPUProblem(P, U, prior=0.4, lam=0.1, loss=loss), *answer)
    assert_named(verdict, "prior", pytest.approx(0.47, rel=0.01), lam=0.33)


def test_ramp_answers_are_diagnosed_through_their_local_problem():
    P, U = pu_data(5, d=8)
    problem = WeightedPUProblem(P, U, prior=0.4, lam=0.02)
    other = solve(problem.replace(lam=0.066))
    assert_named(check(problem, other.coef, other.intercept), "lam", pytest.approx(0.066, rel=0.01))
    answer = solve_pu(P, U, prior=0.4, lam=0.02, loss="hinge", risk="weighted")
    assert_named(check(problem, *answer), "loss", "hinge")


def test_scikit_learn_classifiers():
    P, U = pu_data(6, d=8)
    U = U[36:]  # Only its negatives: on mixed classes the hinge's optimum is w = 0.
    X, y = np.vstack([P, U]), np.repeat([1, 0], [len(P), len(U)])
    problem, C = ClassificationProblem(X, y, lam=0.05, loss="logistic"), 1 / (len(X) * 0.05)

    def verdict(model, problem=problem):
        return check(problem, model.fit(X, y).coef_, model.intercept_)

    assert_named(verdict(LogisticRegression(C=C / 2)), "lam", 0.1)  # At its default tolerance.
    assert "default, C=1" in verdict(LogisticRegression(tol=1e-8)).diagnoses[0].message
    liblinear = LogisticRegression(C=C, solver="liblinear", tol=1e-8)
    assert_named(verdict(liblinear), "intercept_penalized", None)
    svm = SVC(kernel="linear", C=C, tol=1e-6)
    assert_named(verdict(svm), "loss", "hinge")
    hinge = problem.replace(loss="hinge")
    assert_named(check(hinge, svm.coef_, -svm.intercept_), "sign", "intercept")
    balanced = LogisticRegression(class_weight="balanced", tol=1e-8)
    found = verdict(balanced, PUProblem(P, U, prior=0.4, lam=0.05))
    assert_named(found, "unlabeled_as_negative", "logistic", lam=1 / len(X))


@pytest.mark.parametrize("factor", [1, 0.5, 9.1])
def test_scikit_learn_ridge_on_an_unscaled_table(factor):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    problem, lam = RidgeProblem(X, y, lam=0.1), 0.1 * factor if factor != 1 else None
    alpha = 2 * len(X) * 0.1 * factor
    ones = Ridge(alpha, fit_intercept=False).fit(np.column_stack([X, np.ones(len(X))]), y).coef_
    scaler = StandardScaler().fit(X)
    scaled = Ridge(alpha).fit(scaler.transform(X), y)
    back = scaled.coef_ / scaler.scale_
    for answer, kind, value in [
        ((ones[:-1], ones[-1]), "intercept_penalized", None),
        ((Ridge(alpha, fit_intercept=False).fit(X, y).coef_, 0), "no_intercept", None),
        ((Ridge(alpha).fit(X, y).coef_, 0), "no_intercept", "dropped"),
        ((scaled.coef_, scaled.intercept_), "standardized", "standardized_units"),
        ((back, scaled.intercept_ - back @ scaler.mean_), "standardized", "original_units"),
    ]:
        assert_named(check(problem, *six_digits(*answer)), kind, value, lam)


def test_ridge_without_a_penalty_on_either_side():
    X, y = ridge_data(0)
    plain, ridge = LinearRegression().fit(X, y), Ridge(7.0).fit(X, y)
    assert_named(check(RidgeProblem(X, y, lam=0.1), plain.coef_, plain.intercept_), "lam", 0)
    verdict = check(RidgeProblem(X, y, lam=0), ridge.coef_, ridge.intercept_)
    assert_named(verdict, "lam", pytest.approx(7 / (2 * len(X))))


def test_a_familiar_lam_is_named_even_with_one_feature():
    problem = RidgeProblem([[0], [1], [2], [3]], [1, 3, 5, 7], lam=5)
    assert_named(check(problem, [1.0], 2.5), "lam", 5 / 8)


def test_a_lam_close_to_a_familiar_one_is_not_snapped_to_it():
    X, y = ridge_data(1)
    model = Ridge(2 * len(X) * 0.2002).fit(X, y)
    verdict = check(RidgeProblem(X, y, lam=0.1), model.coef_, model.intercept_)
    assert_named(verdict, "lam", pytest.approx(0.2002, rel=1e-5))


def test_a_corner_of_the_hinge_is_said_to_fit_a_range():
    # Both rows stay on their margins for every λ ≤ 1, and w = 1/λ beyond.
    problem = ClassificationProblem([[1.0], [-1.0]], [1, 0], lam=2, loss="hinge")
    verdict = check(problem, [1.0])
    assert verdict.diagnoses[0].value <= 1
    assert "Other values near it fit as well" in verdict.diagnoses[0].message
