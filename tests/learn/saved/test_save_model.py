"""A saved estimator scores as the estimator does, in Python and on the command line."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from pusolve import (
    LOSSES,
    GaussianBasis,
    InputError,
    Loss,
    PUClassifier,
    PUClassifierCV,
    PURanker,
    RidgeRegressor,
    RidgeRegressorCV,
    bounds,
    l1,
    l2,
    load_model,
    save_model,
)

pytestmark = [
    pytest.mark.usefixtures("cli"),
    pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning"),
]
NUMBERS = ["age", "balance", "usage"]
FEW = {"lams": [0.1], "cv": 2, "n_centers": 20}
ESTIMATORS = {
    "hinge": PUClassifier(0.3, lam=1),
    "squared": PUClassifier(0.3, loss="squared", fit_intercept=False),
    "ramp": make_pipeline(MaxAbsScaler(), PUClassifier(0.3, loss="ramp")),
    "linear search": PUClassifierCV(0.3, basis="linear", loss="logistic", **FEW),
    "scaled search": make_pipeline(MaxAbsScaler(), PUClassifierCV(0.3, **FEW)),
    "gaussian search": PUClassifierCV(0.3, basis="gaussian", loss="logistic", **FEW),
    "basis": make_pipeline(MaxAbsScaler(), GaussianBasis(n_centers=9), RidgeRegressor()),
    "ridge": RidgeRegressorCV(),
    "grid": GridSearchCV(RidgeRegressor(), {"lam": [0.1, 1]}, cv=2),
    "lasso": RidgeRegressor(penalty=l1(), constraints=[bounds(lower=0)]),
    "sparse basis": PUClassifierCV(0.3, basis="gaussian", penalty=l1() + l2(), **FEW),
    "modified huber": PUClassifier(0.3, loss="modified_huber", lam=1),
    "loss object": PUClassifier(0.3, loss=LOSSES["logistic"], lam=1),
    "own lines": PUClassifier(0.3, loss=Loss.piecewise_linear([0, -1, -2], [0, 2, 0]), lam=1),
    "bounded ranker": PURanker(0.3, constraints=[bounds(0, 1, matrix=[[1, 1, 1]])]),
    "ranker": PURanker(n_centers=20),
    "scaled ranker": make_pipeline(MaxAbsScaler(), PURanker(0.3, n_centers=20)),
}


def assert_same(estimator, X):
    save_model(estimator, "m.json")
    model = load_model("m.json")
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")
    for method in ("decision_function", "predict", "predict_proba"):
        if hasattr(estimator, method):
            assert_allclose(getattr(model, method)(X), getattr(estimator, method)(X), atol=1e-9)
    return model


@pytest.mark.thinned
@pytest.mark.parametrize("storage", ["frame", "sparse"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(cli, customers, name, storage):
    estimator, X = ESTIMATORS[name], customers[NUMBERS]
    X = X if storage == "frame" else sparse.csr_array(X)
    model = assert_same(estimator.fit(X, customers.label), X)
    text = Path("m.json").read_text()
    assert json.loads(text)["format_version"] == 3
    save_model(pickle.loads(pickle.dumps(model)), "again.json")
    assert Path("again.json").read_text() == text
    if storage == "frame":
        customers.to_csv("d.csv", index=False)
        key = "score" if model.task == "pu" else "prediction"
        rows = cli("predict m.json d.csv --json").json["rows"]
        assert_allclose([row[key] for row in rows], model.decision_function(X))


@pytest.mark.thinned
@pytest.mark.parametrize("fill_levels", [False, True])
@pytest.mark.parametrize("last", [PUClassifier(0.3, loss="logistic"), PURanker(0.3, n_centers=20)])
def test_a_pipeline_from_raw_columns(customers, last, fill_levels):
    X = customers.assign(
        age=customers.age.where(customers.index % 7 > 0),
        region=customers.region.where(customers.index % 9 > 0),
    )
    filling = [SimpleImputer(strategy="most_frequent")] * fill_levels
    columns = make_column_transformer(
        (make_pipeline(*filling, OneHotEncoder(sparse_output=False)), ["region"]),
        (make_pipeline(MinMaxScaler(), SimpleImputer(strategy="median"), RobustScaler()), [2]),
        ("passthrough", slice("balance", "usage")),
    )
    pipeline = make_pipeline(columns, StandardScaler(), last).fit(X, X.label)
    model = assert_same(pipeline, X)
    assert_allclose(model.decision_function(X.to_numpy()), pipeline.decision_function(X))
    with pytest.raises(InputError, match=r"(?s)'usage'.*no value to fill in"):
        model.predict(X.assign(usage=np.nan))


@pytest.mark.parametrize("name", ["ridge", "basis", "grid"])
def test_several_targets(cli, customers, name):
    customers.to_csv("d.csv", index=False)
    X = customers[["age", "balance"]]
    estimator = make_pipeline(StandardScaler(), clone(ESTIMATORS[name]))
    assert_same(estimator.fit(X, customers[["usage", "label"]]), X)
    rows = cli("predict m.json d.csv --json").json["rows"]
    assert_allclose([[x["prediction_1"], x["prediction_2"]] for x in rows], estimator.predict(X))


def test_wide_text_is_saved_without_names():
    X = sparse.random_array((60, 1500), density=0.02, format="csr", rng=0)
    assert assert_same(PURanker(0.3).fit(X, np.arange(60) % 2), X).feature_names is None


def test_the_command_line_checks_a_saved_pipeline(cli, customers):
    customers.to_csv("d.csv", index=False)
    pipeline = make_pipeline(StandardScaler(), PUClassifier(0.3, lam=0.1))
    save_model(pipeline.fit(customers[NUMBERS], customers.label), "m.json")
    cli("check d.csv --label label --coef m.json")
    cli("check d.csv --label label --coef m.json --lam 1", code=1)
    save_model(PURanker(0.3, n_centers=20).fit(customers[NUMBERS], customers.label), "m.json")
    assert "is a ranker" in cli("check d.csv --label label --coef m.json", code=2).err


@pytest.mark.parametrize("name", ["sparse basis", "own lines"])
def test_the_command_line_does_not_check_what_no_flag_states(cli, customers, name):
    customers.to_csv("d.csv", index=False)
    save_model(ESTIMATORS[name].fit(customers[NUMBERS], customers.label), "m.json")
    assert "which no flag states" in cli("check d.csv --label label --coef m.json", code=2).err


def test_a_smooth_loss_of_ones_own_keeps_its_scores_but_not_its_probabilities(customers):
    slope, curvature = (lambda m: -expit(-m)), (lambda m: expit(m) * expit(-m))
    own = Loss.smooth(lambda m: np.logaddexp(0, -m), slope, curvature, composite_slope=1)
    X = customers[NUMBERS]
    estimator = PUClassifier(0.3, loss=own, lam=1).fit(X, customers.label)
    save_model(estimator, "m.json")
    model = load_model("m.json")
    assert_allclose(model.decision_function(X), estimator.decision_function(X))
    assert not hasattr(model, "predict_proba")  # A file holds no code.


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Ridge()], "cannot express Ridge"),
        ([PCA(2), RidgeRegressor()], "cannot express PCA"),
        ([MinMaxScaler(clip=True), RidgeRegressor()], "clip=True"),
        ([OneHotEncoder(drop="first"), RidgeRegressor()], "with drop"),
        ([SimpleImputer(add_indicator=True), RidgeRegressor()], "add_indicator"),
        ([GaussianBasis(), StandardScaler(), RidgeRegressor()], "cannot express GaussianBasis"),
        ([GaussianBasis(n_centers=3), PURanker(n_centers=9)], "a basis of its own"),
    ],
)
def test_what_the_file_cannot_express_is_refused(customers, steps, message):
    with pytest.raises(InputError, match=message):
        save_model(make_pipeline(*steps).fit(customers[NUMBERS], customers.label), "m.json")
    assert not Path("m.json").exists()


def test_an_unfitted_estimator_is_refused():
    with pytest.raises(InputError, match="not fitted"):
        save_model(make_pipeline(StandardScaler(), PURanker()), "m.json")


@pytest.mark.parametrize("name", ["hinge", "linear search", "ridge", "ranker"])
def test_inspection_tools_see_what_they_do_in_the_estimator(customers, name):
    X, y = customers[NUMBERS].astype(float), customers.label
    estimator = ESTIMATORS[name].fit(X, y)
    found = []
    for each in (estimator, assert_same(estimator, X)):
        curve = partial_dependence(each, X, ["usage"], grid_resolution=4)["average"]
        falls = [
            permutation_importance(each, X, y, scoring=scoring, n_repeats=1, random_state=0)
            for scoring in (None, "r2" if name == "ridge" else "roc_auc")
        ]
        found.append(np.concatenate([curve[0], *(x.importances_mean for x in falls)]))
    assert_allclose(*found, atol=1e-9)
