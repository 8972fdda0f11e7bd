"""Standard errors, against statsmodels' figures and against the spread of repeated fits."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

from pusolve import (
    InputError,
    Loss,
    Problem,
    PUProblem,
    RidgeProblem,
    ball,
    bounds,
    group_lasso,
    infer,
    l1,
    l2,
    mean_loss,
    solve,
)

ROW = np.arange(40.0)
X, WEIGHT, EXPOSURE = np.c_[np.sin(ROW), np.cos(ROW**2) + 1950], 1 + ROW % 3, 1 + ROW % 4
F, NOISE = X[:, 0] - (X[:, 1] - 1950) / 2, np.sin(7 * ROW + 1) * (1 + np.abs(X[:, 0]))
Y = F + NOISE
# The labels, then the plain and the HC0 errors of statsmodels 0.15, by WLS and by GLM.
PUBLISHED = {
    "squared": (Y, [0.2717737, 0.2901901, 565.9495], [0.323475, 0.2692781, 525.1015]),
    "logistic": (np.sign(Y), [0.3662806, 0.4163351, 812.0075], [0.5631649, 0.5591309, 1090.448]),
    "poisson": (
        np.floor(np.exp(F + NOISE / 2) * EXPOSURE),
        [0.1219855, 0.09046951, 176.3965],
        [0.2042967, 0.17253, 336.3814],
    ),
    "binomial": (
        np.round(expit(Y) * WEIGHT) / WEIGHT,
        [0.3703147, 0.3998927, 779.9234],
        [0.3835769, 0.3917169, 763.998],
    ),
    "gamma": (
        np.exp(F + NOISE / 2),
        [0.1225982, 0.130906, 255.3022],
        [0.1351755, 0.11986, 233.7307],
    ),
    Loss.tweedie(1.5): (
        np.floor(np.exp(F + NOISE / 2)),
        [0.4042998, 0.3354511, 654.121],
        [0.372473, 0.2218404, 432.5005],
    ),
}


def errors(problem, **options):
    return infer(problem, solve(problem), **options)


def squares(X=X, y=Y, **options):
    return Problem(mean_loss("squared", X, y), **{"lam": 0} | options)


@pytest.mark.thinned
@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, 15)])
def test_the_errors_are_those_of_statsmodels(name, storage):
    y, model, robust = PUBLISHED[name]
    offset = np.log(EXPOSURE) if name == "poisson" else None
    problem = Problem(
        3 * mean_loss(name, storage(X), y, sample_weight=WEIGHT, offset=offset), lam=0
    )
    solution = solve(problem, tol=1e-12)
    for kind, expected in (("model", model), ("robust", robust)):
        found = infer(problem, solution, kind=kind).standard_errors
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_multinomials_contrasts_have_the_errors_of_statsmodels():
    problem = Problem(mean_loss("multinomial", X - [0, 1950], np.digitize(Y, [-0.7, 0.7])), lam=0)
    # MNLogit sets the second and the third class against the first.
    published = {
        "model": [0.5488100, 0.6055732, 0.7079072, 0.6993807, 0.4486749, 0.5063059],
        "robust": [0.5377492, 0.5952765, 0.7324028, 0.5765111, 0.4350022, 0.5051077],
    }
    contrasts = np.eye(9)[[2, 3, 4, 5, 7, 8]] - np.eye(9)[[0, 1, 0, 1, 6, 6]]
    for kind, expected in published.items():
        found = infer(problem, solve(problem, tol=1e-12), kind=kind)
        variances = np.diag(contrasts @ found.covariance @ contrasts.T)
        np.testing.assert_allclose(np.sqrt(variances), expected, rtol=1e-5)
        np.testing.assert_allclose(found.covariance[6:].sum(axis=0), 0, atol=1e-12)
    assert found.to_frame().index[[3, 8]].tolist() == [(1, "x1"), (2, "(intercept)")]


def test_each_of_several_targets_has_the_errors_that_it_has_alone():
    both = errors(squares(y=np.c_[Y, Y**2], lam=0.1)).to_frame()
    np.testing.assert_allclose(both.loc[1], errors(squares(y=Y**2, lam=0.1)).to_frame(), rtol=1e-6)


def test_least_squares_has_the_intervals_of_students_t():
    problem = RidgeProblem(pd.DataFrame(X, columns=["a", "b"]), Y, lam=0, sample_weight=WEIGHT)
    table = pickle.loads(pickle.dumps(errors(problem, kind="model"))).to_frame()
    assert table.index.tolist() == ["a", "b", "(intercept)"]
    found = table.loc["a", ["lower", "upper", "p_value"]]
    np.testing.assert_allclose(found, [0.52170994, 1.62304145, 0.00034185249], rtol=1e-6)


@given(shift=st.floats(-1e7, 1e7), power=st.integers(-8, 8))
def test_the_errors_follow_the_units_and_ignore_the_origin(shift, power):
    found = errors(squares((X + shift) * [10.0**power, 1])).standard_errors[:2] * [10.0**power, 1]
    np.testing.assert_allclose(found, errors(squares()).standard_errors[:2], rtol=1e-6)


def test_an_equality_gives_the_errors_of_the_smaller_model():
    tied = errors(squares(constraints=[bounds(0, 0, matrix=[[1, -1]])])).standard_errors
    np.testing.assert_allclose(tied[1:], errors(squares(X @ [[1], [1]])).standard_errors, 1e-6)
    held = errors(squares(constraints=[bounds([0, -9], [0, 9])])).standard_errors
    np.testing.assert_allclose(held, [0, *errors(squares(X[:, 1:])).standard_errors], 1e-6)
    loose = errors(squares(constraints=[ball(9)])).covariance
    np.testing.assert_allclose(loose, errors(squares()).covariance, rtol=1e-5)
    assert errors(squares(fit_intercept=False)).covariance.shape == (2, 2)


def test_rows_of_weight_zero_do_not_count():
    weighted = RidgeProblem(X, np.where(ROW < 9, np.nan, Y), lam=0, sample_weight=1.0 * (ROW >= 9))
    for kind in ("model", "robust"):
        expected = errors(squares(X[9:], Y[9:]), kind=kind).covariance
        np.testing.assert_allclose(errors(weighted, kind=kind).covariance, expected, rtol=1e-7)


@pytest.mark.thinned
@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_the_variance_is_the_sum_of_each_rows_squared_influence(sampling, loss):
    def fitted(weight):
        options = {"sampling": sampling, "loss": loss, "penalty": l2(matrix=[[1, 2], [0, 1]])}
        problem = PUProblem.from_labels(
            X[:20], Y[:20] > 0.5, prior=0.4, lam=0.1, sample_weight=weight, **options
        )
        return problem, solve(problem, tol=1e-13)

    moved = (fitted(1 + 1e-4 * sign * row)[1] for row in np.eye(20) for sign in (1, -1))
    thetas = np.array([[*each.coef, each.intercept] for each in moved])
    influence = (thetas[::2] - thetas[1::2]) / 2e-4
    np.testing.assert_allclose(infer(*fitted(None)).covariance, influence.T @ influence, rtol=1e-4)


def drawn(name, rng, n):
    """Return a problem whose target is the slope 1 and the intercept 0."""
    x = rng.normal(size=(n, 1))
    if name == "pu":  # Unit Gaussians that are 1 apart have the log odds x at a prior of ½.
        positives = rng.normal(0.5, size=(n // 2, 1))
        x += rng.choice([-0.5, 0.5], (n, 1))
        return PUProblem(positives, x, prior=0.5, lam=1e-9, loss="logistic")
    f = x[:, 0]
    y = {
        "huber": f + rng.standard_t(3, n) * (1 + np.abs(f)),
        "logistic": np.where(rng.random(n) < expit(f), 1, -1),
        "poisson": rng.poisson(np.exp(f) * rng.gamma(8, 1 / 8, n)),
    }[name]
    return Problem(mean_loss(Loss.huber(1) if name == "huber" else name, x, y), lam=0)


@pytest.mark.parametrize(
    "name",
    ["pu", *(pytest.param(x, marks=pytest.mark.slow) for x in ("huber", "logistic", "poisson"))],
)
def test_intervals_cover_the_truth(name):
    rng = np.random.default_rng(0)
    found = [errors(drawn(name, rng, 2000)) for _ in range(600)]
    misses = np.array([np.abs(each.estimates - [1, 0]) / each.standard_errors for each in found])
    assert 0.93 <= np.mean(misses < 1.96) <= 0.97


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (squares(lam=0.1, penalty=l1()), "selects"),
        (squares(constraints=[bounds(upper=0.5)]), "active at x0"),
        (squares(constraints=[ball(0.5)]), "is active"),
        (squares(lam=0.1, penalty=group_lasso([0, 0])), "selects"),
        (squares(constraints=[bounds(upper=0, matrix=[[1, 0]])]), "active at row 0"),
        (Problem(mean_loss("absolute", X, Y), lam=0), "kink"),
        (PUProblem(X[:9], X, prior=0.3, lam=1), "kink"),
        (squares(np.c_[X, 2 * X[:, 0]]), "determine x0, x2"),
        (squares(X[:3], Y[:3]), "too few"),
        (PUProblem(X[Y > 1], X, prior=0.7, lam=0.01, loss="logistic", nonnegative=True), "kink"),
    ],
)
def test_false_formulas_are_refused(problem, reason):
    with pytest.raises(InputError, match=reason):
        errors(problem)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="not a minimum"):
        infer(squares(), solve(squares(lam=1)))
    with pytest.raises(InputError, match="likelihood"):
        errors(Problem(mean_loss(Loss.huber(1), X, Y), lam=0), kind="model")
    with pytest.raises(InputError, match="robust, model"):
        errors(squares(), kind="HC3")
    with pytest.raises(InputError, match="level"):
        errors(squares()).to_frame(95)
