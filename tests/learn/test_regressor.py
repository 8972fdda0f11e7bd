import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge, RidgeCV

from pusolve import (
    InputError,
    LinearRegressor,
    RidgeProblem,
    RidgeRegressor,
    RidgeRegressorCV,
    group_lasso,
    l1,
    verify,
)


def regression(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + 1
    return X, X @ rng.standard_normal(d) + rng.standard_normal(n) + 3, rng.uniform(0.5, 3, n)


def refitted_loo(X, y, lam):
    """Leave each row out in turn, in 80-digit arithmetic. λ = 0 stands for its limit."""
    n, d = X.shape
    with mpmath.workdps(80):
        A = mpmath.matrix(np.column_stack([X, np.ones(n)]).tolist())
        gram = A.T * A + mpmath.diag([2 * n * mpmath.mpf(lam or 1e-40)] * d + [0])
        moment = A.T * mpmath.matrix(y.tolist())
        errors = []
        for row, target in ((A[i, :], y[i]) for i in range(n)):
            theta = mpmath.lu_solve(gram - row.T * row, moment - row.T * target)
            errors.append(float((row * theta)[0] - target) ** 2)
    return np.mean(errors)


def test_regressor_matches_scikit_learn():
    X, y, weight = regression(50, 4)
    ours = RidgeRegressor(0.1).fit(X, y, weight)
    peer = Ridge(2 * weight.sum() * 0.1).fit(X, y, weight)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X))
    assert ours.solution_.status == "optimal"


@given(
    shape=st.sampled_from([(40, 5), (9, 8), (8, 8), (7, 30), (700, 120)]),
    storage=st.sampled_from([np.asarray, sp.csr_array]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_leave_one_out_matches_scikit_learn(shape, storage, weighted, fit_intercept):
    X, y, weight = regression(*shape)
    weight = weight if weighted else np.ones(len(y))
    lams = np.array([10, 0.1, 1e-3])
    ours = RidgeRegressorCV(lams, fit_intercept=fit_intercept)
    ours.fit(storage(X), y, weight if weighted else None)
    peer = RidgeCV(2 * weight.sum() * lams, fit_intercept=fit_intercept, store_cv_results=True)
    peer.fit(X, y, weight)
    expected = peer.cv_results_.sum(axis=0) / weight.sum()
    np.testing.assert_allclose(ours.cv_results_["loo"], expected, rtol=1e-8)
    assert ours.lam_ == lams[np.argmin(expected)]
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-7)


def hard_designs():
    X = regression(12, 3)[0]
    outlier = X.copy()
    outlier[0, 0] = 1e7
    return {
        "units": X * [1e-3, 1, 1e3],
        "units beside a constant": X * [1e3, 0, 1e-3],
        "extreme units": X * [1e-5, 1, 1e5],
        "offset": X + 1e6,
        "collinear": np.column_stack([X, 2 * X[:, 0], np.ones(12)]),
        "polynomial": np.vander(np.arange(12.0), 7)[:, :-1],
        "lone row": np.column_stack([X, np.arange(12) == 3]),
        "outlier": outlier,
        "wide": regression(5, 8)[0],
        "wide with copies": regression(3, 8)[0][[0, 1, 2, 2, 0]],
    }


@pytest.mark.parametrize("name", hard_designs())
def test_leave_one_out_is_exact_on_ill_conditioned_data(name):
    X = hard_designs()[name]
    y, lams = regression(len(X), 1, seed=1)[1], [1e-2, 1e-11, 0.0]
    expected = [refitted_loo(X, y, lam) for lam in lams]
    for storage in (np.asarray, sp.csr_array):
        found = RidgeRegressorCV(lams).fit(storage(X), y).cv_results_["loo"]
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(30, 4), (10, 25)])
@pytest.mark.parametrize("extra", [[], [0.0]])
def test_gcv_follows_from_the_hat_matrix(shape, extra):
    X, y, _ = regression(*shape)
    X, n = np.column_stack([X, X[:, 0]]), len(y)  # With λ = 0, the copy forces the safe path.
    centred = X - X.mean(axis=0)
    hat = 1 / n + centred @ np.linalg.solve(centred.T @ centred + n * np.eye(X.shape[1]), centred.T)
    results = RidgeRegressorCV([0.5, *extra], criterion="gcv").fit(X, y).cv_results_
    assert results["dof"][0] == pytest.approx(np.trace(hat))
    gcv = np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / n) ** 2
    assert results["mean_risk"][0] == pytest.approx(gcv)


@pytest.mark.parametrize("shape", [(60, 20), (20, 60)])
def test_the_default_grid_follows_the_units(shape):
    X, y, _ = regression(*shape)
    plain, rescaled = RidgeRegressorCV().fit(X, y), RidgeRegressorCV().fit(X * 1e6, y)
    assert len(plain.lams_) == 50
    assert plain.cv_results_["dof"][0] < 1.5 < 19.9 < plain.cv_results_["dof"][-1]
    np.testing.assert_allclose(rescaled.predict(X * 1e6), plain.predict(X), rtol=1e-6)


@pytest.mark.parametrize("shape", [(6, 2), (3, 5)])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_columns_give_the_mean(shape, value):
    y = np.arange(shape[0]) ** 2.0
    fitted = RidgeRegressorCV().fit(np.full(shape, value), y)
    assert fitted.intercept_ == pytest.approx(y.mean())
    assert fitted.cv_risk_ == pytest.approx(np.var(y) * (len(y) / (len(y) - 1)) ** 2)


def test_a_weight_of_zero_drops_the_row():
    X, y, weight = regression(30, 3)
    weight[:10] = 0
    with_zeros = RidgeRegressorCV().fit(X, y, weight)
    without = RidgeRegressorCV().fit(X[10:], y[10:], weight[10:])
    np.testing.assert_allclose(with_zeros.cv_results_["gcv"], without.cv_results_["gcv"])


def test_frames_keep_their_names():
    X, y, _ = regression(30, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    fitted = RidgeRegressorCV().fit(frame, pd.Series(y))
    assert fitted.solution_.feature_names == ("a", "b", "c")
    with pytest.raises(InputError, match="order"):
        fitted.predict(frame[list("cba")])


def test_bad_input_is_named():
    X, y, _ = regression(10, 2)
    for estimator, data, message in [
        (RidgeRegressorCV([-1]), (X, y), "lams"),
        (RidgeRegressorCV([]), (X, y), "lams"),
        (RidgeRegressorCV(criterion="aic"), (X, y), "loo, gcv"),
        (RidgeRegressorCV(criterion="gcv"), (sp.eye_array(20_000), np.ones(20_000)), "loo"),
        (RidgeRegressor(), (X, np.ma.masked_greater(y, y.mean())), "masked"),
        (RidgeRegressor(), (np.ma.masked_greater(X, 1), y), "NaN at row"),
    ]:
        with pytest.raises(InputError, match=message):
            estimator.fit(*data)


@pytest.mark.parametrize("shape", [(60, 5), (8, 30)])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_several_targets_match_scikit_learn(shape, storage, fit_intercept):
    X, y, weight = regression(*shape)
    Y, lams = np.column_stack([y, y**2, X[:, 0]]), np.array([10, 0.1, 1e-3])
    ours = RidgeRegressorCV(lams, fit_intercept=fit_intercept).fit(storage(X), Y, weight)
    peer = RidgeCV(2 * weight.sum() * lams, fit_intercept=fit_intercept).fit(X, Y, weight)
    assert ours.cv_risk_ == pytest.approx(-peer.best_score_ / weight.mean())
    plain = RidgeRegressor(ours.lam_, fit_intercept=fit_intercept)
    for fitted in (ours, plain.fit(storage(X), pd.DataFrame(Y), weight)):
        np.testing.assert_allclose(fitted.coef_, peer.coef_, atol=1e-8)
        np.testing.assert_allclose(fitted.predict(X), peer.predict(X), atol=1e-8)
        assert [each.status for each in fitted.solution_] == ["optimal"] * 3


def test_several_targets_on_dependent_columns_get_the_answer_of_least_norm():
    X, y, _ = regression(40, 3)
    X, Y = np.column_stack([X, X @ [0.1, 0.2, 0.7]]), np.column_stack([y, y**2])
    expected = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ Y
    np.testing.assert_allclose(RidgeRegressor(0).fit(X, Y).coef_, expected.T, atol=1e-7)


@pytest.mark.parametrize(("penalty", "factor"), [(None, 4), (l1(), 2)])
@pytest.mark.parametrize("solver", ["auto", "interior_point"])
def test_ridge_is_a_linear_regressor_whose_solutions_are_of_ridge_problems(penalty, factor, solver):
    X, y, weight = regression(30, 3)
    Y, solver = np.column_stack([y, y**2]), solver if penalty or solver == "auto" else "qr"
    ridge = RidgeRegressor(0.1, penalty=penalty, solver=solver).fit(X, Y, weight)
    linear = LinearRegressor(lam=0.1 * factor, penalty=penalty, standardize=False).fit(X, Y, weight)
    np.testing.assert_allclose(ridge.summary().coef, linear.summary().coef, atol=1e-6)
    for target, solution in zip(Y.T, ridge.solution_, strict=True):
        problem = RidgeProblem(X, target, lam=0.1, penalty=penalty, sample_weight=weight)
        np.testing.assert_allclose(solution.dual, solution.decision_function(X) - target, atol=1e-5)
        assert verify(problem, solution).ok


def test_targets_may_be_sparse_but_not_masked_and_frames_are_not_encoded():
    X, y, _ = regression(20, 2)
    Y = np.column_stack([y, -y])
    expected = RidgeRegressor().fit(X, Y).coef_
    np.testing.assert_allclose(RidgeRegressor().fit(X, sp.csr_array(Y)).coef_, expected)
    with pytest.raises(InputError, match="LinearRegressor"):
        RidgeRegressorCV(penalty=group_lasso()).fit(X, Y)
    with pytest.raises(InputError, match="masked"):
        RidgeRegressor().fit(X, np.ma.masked_greater(Y, 0))
    with pytest.raises(InputError, match="NaN"):
        RidgeRegressor().fit(pd.DataFrame(X, columns=["a", "b"]).where(X > 0), y)
