import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold

from pusolve import InputError, PURanker, PusolveWarning, l1


def small(prior="auto", **options):
    return PURanker(prior, n_centers=40, **options)


@pytest.fixture(scope="module")
def fitted(draw):
    data = draw(200, 800, gap=3)
    return data, small(0.4).fit(data.X, data.s)


def test_the_score_is_the_log_density_ratio_and_the_chances_are_the_true_ones(fitted, draw):
    _, model = fitted
    test = draw(0, 4000, gap=3, seed=1)
    chance = 1 / (1 + 1.5 * np.exp(-3 * test.X[:, 0]))
    assert np.mean((model.predict_proba(test.X)[:, 1] - chance) ** 2) < 0.01  # Excess Brier score
    assert np.mean(np.abs(np.exp(model.log_density_ratio(test.X)) - chance / 0.4)) < 0.3
    assert model.score(test.X, test.truth) > np.mean((chance > 0.5) == test.truth) - 0.01


def test_the_fitted_attributes_are_the_whole_model(fitted):
    data, model = fitted
    total = 0
    for member, solution in zip(model.members_, model.solutions_, strict=True):
        basis, X = member.basis, data.X
        if basis.knots is not None:
            X = np.transpose(list(map(np.interp, X.T, basis.knots.T, basis.levels.T)))
        functions = Z = (X - basis.mean) / basis.scale
        if basis.kind == "additive":
            functions = np.exp(-((Z[:, basis.columns] - basis.centers) ** 2) / 2 / basis.width**2)
        elif basis.kind == "gaussian":
            functions = np.exp(-cdist(Z, basis.centers, "sqeuclidean") / 2 / basis.width**2)
        elif basis.kind == "laplace":
            functions = np.exp(-cdist(Z, basis.centers, "cityblock") / basis.width)
        total += member.weight * (functions @ member.coef + member.intercept)
        assert solution.status == "optimal"
    assert len({member.basis.kind for member in model.members_}) == 4
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(restored.decision_function(data.X), total - model.threshold_)


def test_held_out_scores_are_those_of_refitting_without_each_row(draw):
    data = draw(20, 50, gap=2)
    model = PURanker(0.4, basis="linear").fit(data.X, data.s)
    Z, refitted = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0), []
    peer = LogisticRegression(C=1 / (69 * model.lams_[0]), class_weight="balanced", tol=1e-8)
    for row in range(70):
        peer.fit(np.delete(Z, row, axis=0), np.delete(data.s, row))
        refitted.append(peer.decision_function(Z[[row]])[0])
    np.testing.assert_allclose(model.held_out_scores_, refitted, atol=0.03)
    assert np.abs(model.log_density_ratio(data.X) - refitted).max() > 0.15


def test_auc_and_recall_are_those_of_the_held_out_scores(fitted):
    data, model = fitted
    scores = model.held_out_scores_
    assert model.held_out_auc_ == pytest.approx(roc_auc_score(data.s, scores))
    top = np.argsort(-scores[200:])[:160]
    assert model.recall_at(160) == pytest.approx(np.mean(scores[:200] > scores[200:][top[-1]]))
    assert model.recall_at(160) == pytest.approx(data.truth[200:][top].sum() / 320, abs=0.08)
    assert (model.recall_at(0), model.recall_at(800)) == (0, 1)


def test_the_prior_moves_the_threshold_and_never_the_order(fitted):
    data, model = fitted
    rare, estimated = (small(prior).fit(data.X, data.s) for prior in (0.05, "auto"))
    for other in (rare, estimated):
        assert np.array_equal(other.log_density_ratio(data.X), model.log_density_ratio(data.X))
    assert rare.predict_proba(data.unl)[:, 1].mean() == pytest.approx(0.05, abs=0.01)
    assert estimated.prior_ == pytest.approx(0.4, abs=0.06)


def test_with_one_sample_the_chances_are_for_the_whole_table(fitted):
    data, _ = fitted
    model = small(data.truth.mean(), sampling="one-sample").fit(data.X, data.s)
    assert model.predict_proba(data.X)[:, 1].mean() == pytest.approx(data.truth.mean(), abs=0.02)
    with pytest.warns(PusolveWarning, match="no positives hidden"):
        small(0.1, sampling="one-sample", basis="linear").fit(data.X, data.s)


def test_units_storage_and_copies_change_nothing(fitted):
    data, model = fitted
    expected = model.decision_function(data.X)
    X = data.X * [1e-8, 1, 1e9] + [0, 1e6, 0]
    again = small(0.4).fit(sp.csr_array(X.repeat(3, axis=0)), data.s.repeat(3))
    np.testing.assert_allclose(again.decision_function(X), expected, atol=1e-3)
    assert again.held_out_auc_ == pytest.approx(model.held_out_auc_, abs=1e-3)


def test_the_order_of_rows_with_equal_values_changes_nothing():
    rng = np.random.default_rng(0)
    X = rng.poisson(1.0, (600, 8)) * rng.uniform(1, 2, 8)
    s, order = (X[:, 0] > 2) & (rng.random(600) < 0.5), rng.permutation(600)
    models = small(0.2).fit(X, s), small(0.2).fit(X[order], s[order])
    pairs = zip(*(model.members_ for model in models), strict=True)
    knots = [(a.basis.knots, b.basis.knots) for a, b in pairs if a.basis.knots is not None]
    assert knots
    assert all(np.array_equal(*pair) for pair in knots)


def test_a_curved_boundary_is_found_among_noise_and_wild_values():
    rng = np.random.default_rng(0)
    X, y = make_circles(2000, noise=0.12, factor=0.4, random_state=0)
    X = np.column_stack([X, rng.lognormal(0, 3, (2000, 20)), np.ones(2000)])
    X[[5, 600], 0] = 1e9
    s = (np.arange(1000) < 300) & (y[:1000] == 1)
    model = PURanker(n_centers=100).fit(X[:1000], s)
    assert roc_auc_score(y[1000:], model.decision_function(X[1000:])) > 0.97


@pytest.mark.parametrize("contained", [False, True])
def test_noise_is_not_taken_for_signal(contained):
    X = np.random.default_rng(0).standard_normal((500, 30))
    X = np.vstack([X[:150], X if contained else X[150:]])
    model = small().fit(X, np.arange(len(X)) < 150)
    assert model.held_out_auc_ == pytest.approx(0.5, abs=0.08)
    with pytest.warns(PusolveWarning, match="too wide to set a threshold"):
        model.predict(X)


def test_five_positives_are_enough(draw):
    data = draw(5, 500, prior=0.05)
    scores = small().fit(data.X, data.s).decision_function(data.unl)
    assert roc_auc_score(data.truth[5:], scores) > 0.95


def test_text_stays_sparse_beside_a_column_in_other_units():
    rng = np.random.default_rng(0)
    truth = np.arange(900) < 400
    words = sp.random_array((900, 1500), density=0.01, rng=rng, format="lil")
    words[:, :20] = rng.random((900, 20)) < np.where(truth, 0.3, 0.02)[:, None]
    words[:, 20] = rng.uniform(0, 1e7, (900, 1))
    model = PURanker().fit(words.tocsr(), np.arange(900) < 200)
    assert roc_auc_score(truth[200:], model.held_out_scores_[200:]) > 0.95
    assert not model.members_[0].basis.mean.any()


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
def test_groups_are_held_out_whole(cv):
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 10
    X = rng.standard_normal((60, 4))[groups] + 0.01 * rng.standard_normal((600, 4))
    model = small(basis="gaussian", cv=cv).fit(X, groups < 20, groups=groups.astype(str))
    assert model.held_out_auc_ < 0.7 < 0.9 < small().fit(X, groups < 20).held_out_auc_


def test_a_splitter_gives_the_scores_of_its_own_folds(draw):
    data = draw()
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(data.X, data.s))
    model = PURanker(basis="linear", cv=folds[:2]).fit(data.X, data.s)
    Z, (train, test) = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0), folds[0]
    peer = LogisticRegression(C=1 / (len(train) * model.lams_[0]), class_weight="balanced")
    expected = peer.fit(Z[train], data.s[train]).decision_function(Z[test])
    np.testing.assert_allclose(model.held_out_scores_[test], expected, atol=0.05)
    assert np.isnan(model.held_out_scores_[folds[2][1]]).all()
    assert PURanker(basis="linear", cv=ShuffleSplit(3, random_state=0)).fit(Z, data.s).slope_ > 0


def test_rows_left_out_of_the_fit_are_scored_by_it(draw):
    data, lines = draw(300, 2000), []
    weight = np.arange(2300) > 0
    model = small(max_rows=200, progress=lines.append).fit(data.X, data.s, weight)
    unseen = model.held_out_scores_ == model.log_density_ratio(data.X)
    assert unseen[0] and len(model.solutions_[0].dual) == 400
    assert np.isclose(model.held_out_scores_, model.log_density_ratio(data.X)).sum() >= 1900
    assert lines[0] == "basis 1 of 7: linear" and lines[-1] == "scoring the other 1,900 rows"


def test_inspection_tools_find_the_column_that_matters(draw):
    data = draw()
    frame = pd.DataFrame(data.X, columns=["signal", "b", "c"])
    model = small(0.4).fit(frame, data.s)
    found = permutation_importance(model, frame, data.s, scoring="roc_auc", random_state=0)
    assert found.importances_mean[0] > 5 * found.importances_mean[1:].max()
    curve = partial_dependence(model, frame, ["signal"], grid_resolution=5)["average"][0]
    assert curve[0] < 0.1 < 0.8 < curve[-1]


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"basis": "rbf"}, {}, "laplace"),
        ({"n_centers": 0}, {}, "n_centers"),
        ({"max_rows": 0.5}, {}, "max_rows"),
        ({"cv": 1}, {}, "at least 2 folds"),
        ({"cv": KFold(2)}, {}, "only one class"),
        ({}, {"groups": np.arange(500) < 100}, "only one class"),
        ({}, {"groups": [1, 2]}, "500 values"),
        ({}, {"groups": np.full(500, np.nan)}, "missing"),
        ({}, {"sample_weight": np.arange(500) >= 99}, "1 positive"),
    ],
)
def test_bad_input_is_named(draw, options, arguments, message):
    data = draw()
    with pytest.raises(InputError, match=message):
        PURanker(**options).fit(data.X, data.s, **arguments)


def test_ties_in_discrete_columns_do_not_count_against_the_positives(draw):
    data = draw(200, 800, d=2)
    X = (data.X > 0).astype(float)
    model = small().fit(X, data.s)
    assert model.held_out_auc_ == pytest.approx(roc_auc_score(data.s, X[:, 0]), abs=0.03)
    assert model.prior_ == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["identifiers", "noise", "constant"])
def test_useless_columns_are_at_chance_and_leave_the_prior_open(kind, seed):
    noise = np.random.default_rng(seed).normal(size=(600, 3))
    X = {"identifiers": np.eye(100 + seed), "noise": noise, "constant": 0 * noise}[kind]
    ranker = PURanker(basis="linear").fit(X, np.arange(len(X)) < len(X) // 4)
    assert ranker.at_chance_ and ranker.held_out_auc_ == pytest.approx(0.5, abs=0.07)
    assert (ranker.prior_estimate_.low, ranker.prior_estimate_.high) == (0, 1)


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_classes_give_an_upper_bound_on_the_prior(draw, seed):
    data = draw(300, 1500, prior=0.15, gap=0.8, seed=seed)
    ranker = PURanker(basis="linear").fit(data.X, data.s)
    assert not ranker.at_chance_
    assert ranker.prior_estimate_.low <= 0.15 <= ranker.prior_estimate_.high


def test_empty_sparse_columns_cost_nothing_and_change_nothing():
    narrow = sp.random_array((90, 400), density=0.05, format="csr", rng=0)
    wide = sp.csr_array((narrow.data, narrow.indices * np.int64(2**31), narrow.indptr), (90, 2**40))
    s = narrow[:, :20].sum(axis=1) > 0.5
    expected = PURanker(0.3).fit(narrow, s).decision_function(narrow)
    assert PURanker(0.3).fit(wide, s).decision_function(wide) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="Drop the empty ones"):
        PURanker(0.3, penalty=l1()).fit(wide, s)


@pytest.mark.parametrize("size", [1e-310, 1e200])
def test_values_whose_squares_are_lost_are_refused(draw, size):
    data = draw()
    with pytest.raises(InputError, match="Rescale"):
        small().fit(data.X * size, data.s)
