import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_circles
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pusolve import (
    InputError,
    NoSolutionError,
    PUClassifier,
    PUClassifierCV,
    PUProblem,
    PusolveWarning,
    bounds,
    pu_scorer,
)


@pytest.fixture(scope="module")
def rings():
    """Positives inside a ring of negatives, in columns of very different units."""
    X, y = make_circles(2400, noise=0.12, factor=0.4, random_state=0)
    X = X * [1e-3, 1e4] + [5, 0]
    train = np.vstack([X[:300][y[:300] == 1], X[300:900]])
    s = (np.arange(len(train)) < y[:300].sum()).astype(int)
    return train, s, PUClassifierCV(n_centers=50).fit(train, s), X[900:], y[900:]


def test_one_call_learns_a_curved_boundary(rings):
    *_, fitted, X, y = rings
    assert fitted.prior_ == pytest.approx(0.5, abs=0.05)
    assert fitted.score(X, y) > 0.95
    assert fitted.cv_risk_ == pytest.approx(1 - fitted.score(X, y), abs=0.06)


def test_the_fitted_attributes_are_the_whole_model(rings):
    train, s, fitted, *_ = rings
    Z = (train - fitted.mean_) / fitted.scale_
    distances = np.sum((Z[:, None] - fitted.basis_.centers_) ** 2, axis=2)
    basis = np.exp(-distances / (2 * fitted.basis_.sigma_**2))
    scores = basis @ fitted.coef_ + fitted.intercept_
    np.testing.assert_allclose(fitted.decision_function(train), scores, atol=1e-9)

    solution = fitted.solution_
    problem = PUProblem.from_labels(
        basis @ fitted.whitening_, s, prior=fitted.prior_, lam=fitted.lam_
    )
    assert solution.status == "optimal"
    assert problem.objective(solution.coef, solution.intercept) == pytest.approx(solution.objective)
    assert fitted.cv_results_["lam"][fitted.best_index_] == fitted.lam_
    assert max(fitted.cv_results_["mean_risk"].min(), 0) == pytest.approx(fitted.cv_risk_)


@pytest.mark.thinned
@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_risks_match_scikit_learns_cross_validation(draw, sampling, basis):
    data = draw(gap=2)
    X = data.X.copy()
    X[0, 0] = 300  # Scaling that saw this row while it was held out would give other risks.
    options = {"loss": "squared", "sampling": sampling}
    folds = StratifiedKFold(3, shuffle=True, random_state=1)
    fitted = PUClassifierCV(0.5, lams=[0.01, 1], basis=basis, cv=folds, **options).fit(X, data.s)
    for index, lam in enumerate([1, 0.01]):
        scaler = StandardScaler() if basis == "auto" else "passthrough"
        model = make_pipeline(scaler, PUClassifier(0.5, lam=lam, **options))
        scorer = pu_scorer(prior=0.5, sampling=sampling)
        risks = -cross_val_score(model, X, data.s, cv=folds, scoring=scorer)
        assert fitted.cv_results_["mean_risk"][index] == pytest.approx(risks.mean())
        assert fitted.cv_results_["std_risk"][index] == pytest.approx(risks.std())


@pytest.mark.parametrize("units", [[1e-4] * 3, [1e5] * 3, [1e-3, 1, 1e2]])
def test_the_linear_grid_reaches_columns_in_any_units(draw, units):
    data = draw()
    fitted = PUClassifierCV(0.4, basis="linear", cv=3).fit(data.X * units, data.s)
    assert fitted.score(data.X * units, data.truth) > 0.94
    assert fitted.coef_ is fitted.solution_.coef


@pytest.mark.parametrize("basis", ["auto", "gaussian"])
def test_a_model_scores_dense_and_sparse_rows_alike(draw, basis):
    data = draw(gap=8)
    X = np.column_stack([data.X, np.zeros(500), np.full(500, 0.1), np.arange(500) == 7])
    for fitted_on in (X, sp.csr_array(X)):
        fitted = PUClassifierCV(0.4, loss="squared", basis=basis, n_centers=20, cv=2)
        fitted.fit(fitted_on, data.s)
        assert fitted.score(X, data.truth) > 0.95
        dense, sparse = fitted.decision_function(X), fitted.decision_function(sp.csr_array(X))
        np.testing.assert_allclose(sparse, dense, atol=1e-8)


def test_rows_of_weight_zero_play_no_part(draw):
    data = draw()
    X, s = np.vstack([data.X, 50 * data.X[90:110]]), np.append(data.s, data.s[90:110])
    model = PUClassifierCV(0.4, loss="squared", basis="gaussian", n_centers=20)
    expected = model.fit(data.X, data.s).decision_function(data.X)
    found = model.fit(X, s, np.arange(520) < 500).decision_function(data.X)
    np.testing.assert_allclose(found, expected)


def test_few_positives_get_fewer_folds_aloud(draw):
    data, lines = draw(3, 40), []
    with pytest.warns(PusolveWarning, match="3 folds, not 5"):
        PUClassifierCV(0.4, basis="linear", progress=lines.append).fit(data.X, data.s)
    assert any(line.startswith("linear, fold 3 of 3") for line in lines)


def test_groups_are_held_out_whole(draw):
    data = draw()
    model = PUClassifierCV(0.4, loss="squared", basis="linear", cv=StratifiedGroupKFold(2))
    assert model.fit(data.X, data.s, groups=np.arange(500) % 7).cv_risk_ < 0.15
    groups = np.arange(500) % 2
    by_splitter = model.fit(data.X, data.s, groups=groups).cv_results_["mean_risk"]
    by_number = model.set_params(cv=2, lams=model.lams_).fit(data.X, data.s, groups=groups)
    np.testing.assert_allclose(by_number.cv_results_["mean_risk"], by_splitter, atol=0.01)
    with pytest.raises(InputError, match="smaller groups"):
        model.fit(data.X, data.s, groups=data.s)


def test_contradictory_constraints_are_refused_at_the_first_fit(draw):
    data, lines = draw(), []
    impossible = [bounds(upper=0), bounds(lower=1, matrix=[[1, 1, 1]])]
    with pytest.raises(NoSolutionError, match="infeasible"):
        PUClassifierCV(0.4, constraints=impossible, progress=lines.append).fit(data.X, data.s)
    assert sum("infeasible" in line for line in lines) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": "rbf"}, "gaussian"),
        ({"lams": [0.1, 0]}, "positive"),
        ({"lams": "auto"}, "lams"),
        ({"cv": 1}, "at least 2"),
        ({"cv": "five"}, "cv"),
        ({"cv": KFold(2)}, "only one class"),
        ({"n_centers": -1}, "n_centers"),
        ({"solver": "newtn"}, "newton"),
    ],
)
def test_bad_options_are_named(draw, options, message):
    data = draw()
    with pytest.raises(InputError, match=message):
        PUClassifierCV(0.4, **options).fit(data.X, data.s)


def test_copies_share_a_fold(draw):
    data = draw(40, 160, d=20, gap=2)
    model = PUClassifierCV(0.4, loss="squared", basis="linear", lams=[1, 1e-3])
    once = model.fit(data.X, data.s).cv_results_["mean_risk"]
    thrice = model.fit(data.X.repeat(3, axis=0), data.s.repeat(3)).cv_results_["mean_risk"]
    np.testing.assert_allclose(thrice, once)


def test_equal_risks_go_to_the_better_ranking_and_one_class_is_announced(draw):
    data = draw(prior=0.02, gap=1)
    with pytest.warns(PusolveWarning, match="every training row negative"):
        fitted = PUClassifierCV(0.02, loss="logistic", basis="linear", lams=[100, 0.05])
        fitted.fit(data.X, data.s)
    assert np.ptp(fitted.cv_results_["mean_risk"]) < 1e-12
    assert fitted.lam_ == 0.05 and fitted.cv_results_["mean_auc"][1] > 0.65


def test_thinning_keeps_the_shares_of_one_sample(draw):
    data = draw(400, 6000, prior=0.2)
    model = PUClassifierCV(data.truth.mean(), loss="squared", basis="linear", sampling="one-sample")
    risks = model.fit(data.X, data.s).cv_results_["mean_risk"]
    on_all_rows = model.set_params(lams=model.lams_).fit(data.X, data.s).cv_results_["mean_risk"]
    np.testing.assert_allclose(risks, on_all_rows, atol=0.02)
