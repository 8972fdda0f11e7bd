"""``LinearRegressor`` and ``LinearClassifier``, against scikit-learn and formulas by hand."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.linear_model import LassoCV, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pusolve import (
    FrameEncoder,
    InputError,
    LinearClassifier,
    LinearRegressor,
    Loss,
    NoSolutionError,
    Problem,
    PusolveWarning,
    ball,
    bounds,
    group_lasso,
    infer,
    l1,
    load_model,
    mean_loss,
    save_model,
    solve,
)

RNG, N = np.random.default_rng(0), 150
Z = RNG.normal(size=(N, 4))
X, F = Z * [1, 100, 0.01, 3] + [0, 500, 0, -2], Z @ [1, -0.5, 0, 0]
Y, WEIGHT, EXPOSURE = F + RNG.normal(size=N), RNG.uniform(0.5, 2, N), RNG.uniform(1, 5, N)
COUNTS, ANSWERS = RNG.poisson(EXPOSURE * np.exp(F)), np.where(Y > 0, "yes", "no")
KINDS = np.array(["low", "mid", "top"])[np.digitize(Y, [-0.7, 1.5])]
FRAME = pd.DataFrame(
    {
        "age": np.where(np.arange(N) % 10, X[:, 1], np.nan),
        "soil": np.array(["clay", "peat", "sand"])[np.digitize(Z[:, 0], [-0.5, 0.5])],
        "side": RNG.choice(list("abcd"), N),
    }
)


def test_the_lasso_chooses_as_scikit_learn_does_on_standardised_columns():
    folds = KFold(5, shuffle=True, random_state=0)
    ours = LinearRegressor(penalty=l1(), cv=folds).fit(X, Y)
    peer = make_pipeline(StandardScaler(), LassoCV(cv=folds, tol=1e-12)).fit(X, Y)
    assert ours.lam_ == pytest.approx(2 * peer[1].alpha_)
    np.testing.assert_allclose(ours.cv_.losses, peer[1].mse_path_.T, rtol=1e-4)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-7)
    best = ours.cv_.lams.tolist().index(ours.lam_)
    np.testing.assert_allclose(ours.cv_.path.coefs[best], ours.coef_, rtol=1e-4)
    np.testing.assert_allclose(ours.solution_.decision_function(X), ours.predict(X))
    sparser = LinearRegressor(penalty=l1(), cv=folds, rule="1se").fit(X, Y)
    assert sparser.lam_ == ours.cv_.lam_1se > ours.lam_
    assert np.flatnonzero(sparser.coef_).tolist() == [0, 1]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, 40)])
def test_counts_with_an_exposure_are_rates_with_weights(storage):
    ours = LinearRegressor("poisson", lam=0.1 * EXPOSURE.mean())
    ours.set_params(standardize=False).fit(storage(Z), COUNTS, offset=np.log(EXPOSURE))
    peer = PoissonRegressor(alpha=0.1, tol=1e-10).fit(Z, COUNTS / EXPOSURE, EXPOSURE)
    found = ours.predict(storage(Z), offset=np.log(EXPOSURE))
    np.testing.assert_allclose(found, EXPOSURE * peer.predict(Z), rtol=1e-4)
    with pytest.warns(PusolveWarning, match="offset"):
        np.testing.assert_allclose(ours.predict(Z), ours.predict(Z, offset=0))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, 40)])
def test_weighted_logistic_regression_matches_scikit_learn(storage):
    ours = LinearClassifier(lam=0.05).fit(storage(X), ANSWERS, WEIGHT)
    scaled = StandardScaler().fit(X, sample_weight=WEIGHT).transform(X)
    peer = LogisticRegression(C=20 / WEIGHT.sum(), tol=1e-10).fit(scaled, ANSWERS, WEIGHT)
    np.testing.assert_allclose(ours.predict_proba(storage(X)), peer.predict_proba(scaled), 1e-3)
    np.testing.assert_array_equal(ours.predict(storage(X)), peer.predict(scaled))


def test_three_classes_match_scikit_learns_multinomial():
    ours = LinearClassifier(lam=0.05).fit(X, KINDS)
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=20 / N, tol=1e-10)).fit(X, KINDS)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    assert ours.summary().loc[("top", "x1"), "coef"] == ours.coef_[2, 1]
    lazy = ours.predict(da.from_array(X, 40))
    assert lazy.compute().tolist() == ours.predict(X).tolist() == peer.predict(X).tolist()


def test_unpenalised_classes_sum_to_zero_as_their_errors_assume():
    model = LinearClassifier(lam=0).fit(FRAME[["age", "side"]], KINDS)
    np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-9)
    assert model.summary().loc[("mid", "side=b"), "std_error"] > 0.1


def test_other_losses_set_each_class_against_the_rest():
    ours = LinearClassifier("squared_hinge", lam=[1, 0.1], cv=3).fit(X, KINDS)
    alone = LinearClassifier("squared_hinge", lam=ours.lam_).fit(X, KINDS == "top")
    np.testing.assert_allclose(ours.coef_[2], alone.coef_, rtol=1e-5)


@pytest.mark.parametrize("model", [LinearClassifier(), LinearRegressor()])
def test_a_group_lasso_drops_a_column_from_every_output(model):
    y = KINDS if isinstance(model, LinearClassifier) else np.c_[Y, 2 * F - Y]
    model.set_params(penalty=group_lasso(), cv=3, rule="1se").fit(X, y)
    assert model.coef_[:, 0].all() and not model.coef_[:, 2:].any()


@pytest.mark.parametrize(
    ("loss", "y"), [("gamma", np.exp(Y)), (Loss.tweedie(1.5), COUNTS), ("binomial", COUNTS / 100)]
)
def test_the_families_predict_the_mean(loss, y):
    model = LinearRegressor(loss, lam=1e9).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y.mean(), rtol=1e-4)
    assert model.set_params(lam="cv", cv=3).fit(X, y).score(X, y) > 0.2


def test_the_hinge_is_a_support_vector_machine():
    ours = LinearClassifier("hinge", lam=0.1, standardize=False).fit(Z, ANSWERS)
    peer = SVC(kernel="linear", C=10 / N, tol=1e-9).fit(Z, ANSWERS)
    np.testing.assert_allclose(ours.coef_, peer.coef_[0], atol=1e-4)
    assert not hasattr(ours, "predict_proba") and "kink" in ours.summary().attrs["note"]


@pytest.mark.parametrize("loss", [Loss.quantile(0.8), Loss.huber(1), "absolute"])
def test_any_loss_is_cross_validated(loss):
    model = LinearRegressor(loss, penalty=l1(), cv=3).fit(X, Y)
    direct = solve(Problem(mean_loss(loss, X, Y), lam=model.lam_, penalty=l1(X.std(axis=0))))
    assert model.solution_.objective == pytest.approx(direct.objective) and model.coef_[0] > 0
    share = 0.8 if getattr(loss, "name", "") == "quantile" else 0.5
    assert np.mean(model.predict(X) > Y) == pytest.approx(share, abs=0.06)


@given(powers=st.lists(st.integers(-6, 6), min_size=4, max_size=4))
def test_the_units_of_the_columns_do_not_matter(powers):
    units, model = 10.0 ** np.array(powers), LinearRegressor(lam=0.1, penalty=l1())
    np.testing.assert_allclose(model.fit(X * units, Y).coef_ * units, model.fit(X, Y).coef_, 1e-6)


def test_bounds_are_in_the_columns_own_units():
    lower, upper = [-9, -1e-3, -9, 0.07], [0.3, 9, 9, 9]
    model = LinearRegressor(lam=0, constraints=[bounds(lower, upper)]).fit(X, Y)
    expected = lsq_linear(X - X.mean(axis=0), Y, (lower, upper), "bvls").x
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-6)
    assert model.coef_[[0, 1, 3]].tolist() == [0.3, -1e-3, 0.07]
    plain = solve(Problem(mean_loss("squared", X, Y), lam=0, constraints=model.constraints))
    np.testing.assert_allclose(model.solution_.multipliers, plain.multipliers, rtol=1e-5)
    total = LinearRegressor(cv=3, constraints=[bounds(1, 1, matrix=[[1, 1, 1, 1]])]).fit(X, Y)
    assert total.coef_.sum() == pytest.approx(1)


@pytest.mark.parametrize("penalty", [None, l1()])
def test_the_grid_grows_while_the_best_value_is_at_its_end(penalty):
    precise = LinearRegressor(penalty=penalty, cv=3).fit(X, F + 1e-5 * (Y - F))
    assert precise.cv_.mean.min() < 1e-9 and np.all(np.diff(precise.cv_.lams) < 0)
    assert precise.cv_.path[-1].objective == precise.cv_.path.objectives[-1]


@pytest.mark.slow
def test_the_search_goes_on_where_the_model_is_constant_at_first():
    model = LinearClassifier("sigmoid", cv=2).fit(X, F > 0.5)
    assert model.score(X, F > 0.5) > 0.9


def test_costly_fits_get_a_short_grid_that_brackets_the_best():
    rng = np.random.default_rng(0)
    wide = sparse.random_array((1500, 700), density=0.01, rng=rng, format="csr")
    for noise in (0.3, 6):
        y = wide @ rng.normal(size=700) + noise * rng.normal(size=1500)
        found = LinearRegressor(cv=3).fit(wide, y)
        assert len(found.cv_.lams) < 14 and found.cv_.lams[-1] < found.lam_ < found.cv_.lams[0]


def test_folds_may_be_labels_or_follow_groups():
    block = np.arange(N) // 50
    by_label = LinearRegressor(lam=[1, 0.1], cv=block).fit(X, Y).cv_
    by_group = LinearRegressor(lam=[1, 0.1], cv=GroupKFold(3)).fit(X, Y, groups=block).cv_
    np.testing.assert_allclose(by_label.mean, by_group.mean)


@pytest.mark.parametrize("kind", ["robust", "model"])
def test_the_summary_of_a_raw_frame_is_that_of_treatment_coding(kind):
    age = FRAME.age.fillna(FRAME.age.mean())
    coded = pd.get_dummies(FRAME.assign(age=age), prefix_sep="=", drop_first=True, dtype=float)
    coded["age (missing)"] = FRAME.age.isna() * 1.0
    problem = Problem(mean_loss("logistic", coded, np.sign(Y)), lam=0)
    expected = infer(problem, solve(problem, tol=1e-12), kind=kind).to_frame(0.9)
    for frame in (FRAME, pl.DataFrame(FRAME.to_dict("list"))):
        table = LinearClassifier(lam=0, tol=1e-12).fit(frame, ANSWERS).summary(0.9, kind=kind)
        np.testing.assert_allclose(table.loc[expected.index], expected, rtol=1e-4)
        assert table.loc["soil=clay", ["coef", "std_error"]].tolist() == [0, 0]


def test_a_summary_without_intervals_says_why():
    table = LinearRegressor(lam=0.1, penalty=l1(), fit_intercept=False).fit(X, Y).summary()
    assert table.index.tolist() == ["x0", "x1", "x2", "x3"] and list(table) == ["coef"]
    assert "selects" in table.attrs["note"]


def test_a_group_lasso_keeps_a_categorys_levels_together():
    model = LinearRegressor(penalty=group_lasso(), cv=3, rule="1se").fit(FRAME, Y)
    for coefs in model.cv_.path.coefs:
        assert all(group.all() or not group.any() for group in np.split(coefs, [2, 5]))
    assert model.coef_[2:5].all() and not model.coef_[5:].any()
    Z = FrameEncoder("indicate").fit_transform(FRAME)
    by_hand = group_lasso(np.repeat([0, 1, 2], [2, 3, 4]))
    direct = solve(Problem(mean_loss("squared", Z / Z.std(0), Y), lam=model.lam_, penalty=by_hand))
    assert model.solution_.objective == pytest.approx(direct.objective)


@pytest.mark.parametrize("norm", [1, 2])
def test_a_ball_is_in_the_columns_own_units(norm):
    limit = [ball(0.5, norm, center=[0, 0, 1, 0])]
    direct = solve(Problem(mean_loss("squared", X, Y), lam=0, constraints=limit))
    found = LinearRegressor(lam=0, constraints=limit).fit(X, Y)
    np.testing.assert_allclose(found.coef_, direct.coef, atol=1e-4)


def test_terms_may_go_by_a_raw_frames_columns():
    free = pd.Series({"age": 1e3, "soil": 0, "side": 1e3})
    coef = LinearRegressor(lam=1, penalty=l1(free)).fit(FRAME, Y).summary().coef
    assert {name[:4] for name in coef.index[coef != 0]} == {"soil", "(int"}
    with pytest.raises(InputError, match="order differs"):
        LinearRegressor(lam=1, penalty=l1(free[::-1])).fit(FRAME, Y)


@pytest.mark.thinned
@pytest.mark.parametrize("rows", [X, FRAME, sparse.csr_array(X)])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearRegressor("poisson", lam=0.1), COUNTS),
        (LinearRegressor(Loss.quantile(0.3), lam=0.1), Y),
        (LinearClassifier(lam=[1, 0.01], penalty=l1(), cv=3), ANSWERS),
        (LinearClassifier("hinge", lam=0.1), Y > 0),
        (LinearClassifier("multinomial", lam=0.1), KINDS),
        (LinearClassifier("squared", lam=0.1), KINDS),
        (LinearRegressor("gamma", lam=0.1), np.exp(np.c_[Y, F])),
    ],
)
def test_a_loaded_model_answers_as_the_estimator_did(tmp_path, rows, model, y):
    offset = np.log(EXPOSURE)
    save_model(model.fit(rows, y, offset=offset), tmp_path / "model.json")
    for loaded in (load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert loaded.score(rows, y, offset=offset) == pytest.approx(
            model.score(rows, y, None, offset)
        )
        assert loaded.predict(rows, offset).dtype == model.predict(rows, offset).dtype
        assert hasattr(loaded, "predict_proba") == hasattr(model, "predict_proba")
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(loaded.predict_proba(rows, 1), model.predict_proba(rows, 1))
        with pytest.warns(PusolveWarning, match="offset"):
            loaded.predict(rows)


def test_a_search_over_a_pipeline_is_saved(tmp_path):
    pipeline = make_pipeline(StandardScaler(), LinearClassifier(lam=0.1))
    search = GridSearchCV(pipeline, {"linearclassifier__penalty": [None, l1()]}, cv=2)
    save_model(search.fit(X, ANSWERS), tmp_path / "model.json")
    found = load_model(tmp_path / "model.json").predict_proba(X)
    np.testing.assert_allclose(found, search.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (LinearRegressor("poisson"), Y, "counts must be zero or more"),
        (LinearRegressor("poisson"), 0 * COUNTS, "0 throughout"),
        (LinearRegressor("logistic"), Y, "LinearClassifier"),
        (LinearRegressor(), ANSWERS, "LinearClassifier"),
        (LinearRegressor(), pd.Series(ANSWERS), "LinearClassifier"),
        (LinearClassifier("poisson"), ANSWERS, "LinearRegressor"),
        (LinearClassifier(), Y, "LinearRegressor"),
        (LinearClassifier(), np.where(np.arange(N), "a", "b"), "'b' has only 1 sample"),
        (LinearClassifier(cv=1 * (Y > 0)), ANSWERS, "holds out every row of the class"),
        (LinearClassifier(cv=1 * (KINDS == "top")), KINDS, "every row of the class 'low'"),
        (LinearClassifier(), [None, *ANSWERS[1:]], "missing"),
        (LinearRegressor(rule="2se"), Y, "min, 1se"),
        (LinearRegressor(lam="auto"), Y, '"cv"'),
        (LinearRegressor(cv=1), Y, "at least 2"),
        (LinearRegressor(constraints=[bounds([0, 0])]), Y, "2 columns"),
    ],
)
def test_bad_input_says_what_to_change(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y)


def test_an_offset_has_a_value_for_each_row_or_each_score():
    model = LinearClassifier(lam=1).fit(X, KINDS)
    moved = model.decision_function(X, Z[:, :3]) - model.decision_function(X, Z[:, 0])
    np.testing.assert_allclose(moved, Z[:, :3] - Z[:, :1], atol=1e-12)
    for y in (KINDS, ANSWERS):
        with pytest.raises(InputError, match="offset has"):
            model.fit(X, y).predict(X, Z)


def test_separable_classes_need_a_penalty():
    with pytest.raises(NoSolutionError):
        LinearClassifier(lam=0).fit(X, F > 0)
    assert LinearClassifier(cv=3).fit(X, F > 0).score(X, F > 0) > 0.98
