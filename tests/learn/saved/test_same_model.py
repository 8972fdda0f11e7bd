"""A loaded model takes, refuses, answers and warns as its estimator does."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pusolve import (
    GaussianBasis,
    InputError,
    PUClassifier,
    PUClassifierCV,
    PURanker,
    PusolveWarning,
    RidgeRegressor,
    load_model,
    save_model,
)

pytestmark = [
    pytest.mark.usefixtures("cli"),
    pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning"),
]


def loaded(estimator):
    save_model(estimator, "m.json")
    return load_model("m.json")


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([True, False]),
        np.array([0.0, 1.0], "float32"),
        np.array([-1, 1], "int8"),
        np.array([2**63 + 1, 2**63], "uint64"),
        np.array(["unlabeled", "positive"]),
        np.array(["no", "yes"], object),
        np.array([0, "yes"], object),
    ],
    ids=str,
)
def test_labels_keep_their_type_and_order(draw, labels):
    data = draw()
    y = labels[data.s]
    estimator = PUClassifier(0.4, loss="logistic", pos_label=labels[1]).fit(data.X, y)
    model = loaded(estimator)
    assert_array_equal(model.classes_, estimator.classes_, strict=True)
    assert_array_equal(model.predict(data.X), estimator.predict(data.X), strict=True)
    assert_allclose(model.predict_proba(data.X), estimator.predict_proba(data.X), atol=1e-12)
    assert_allclose(model.decision_function(data.X), estimator.decision_function(data.X))
    assert model.score(data.X, y) == estimator.score(data.X, y)


def test_what_no_file_can_hold_is_refused(draw):
    data = draw()
    with pytest.raises(InputError, match="cannot hold the labels"):
        loaded(PUClassifier(0.4, pos_label=b"y").fit(data.X, np.where(data.s, b"y", b"n")))
    texts = np.where(data.truth, "red wine", "white wine")
    with pytest.raises(InputError, match="cannot express TfidfVectorizer"):
        loaded(make_pipeline(TfidfVectorizer(), PUClassifier(0.4)).fit(texts, data.s))
    wide = sparse.csr_array((data.X[:, 0], np.zeros(500, int), np.arange(501)), (500, 2**40))
    with pytest.raises(InputError, match="could not be loaded"):
        loaded(PURanker(0.4).fit(wide, data.s))


INPUTS = {
    "arrow": lambda X: pytest.importorskip("pyarrow").table(X),
    "polars": lambda X: pytest.importorskip("polars").from_pandas(X),
    "frame": lambda X: X,
    "list": lambda X: X.to_numpy().tolist(),
    "sparse": lambda X: sparse.coo_matrix(X.to_numpy()),
    "nothing masked": lambda X: np.ma.array(X.to_numpy()),
    "! masked": lambda X: np.ma.masked_greater(X.to_numpy(), 1),
    "! no rows": lambda X: X[:0],
    "! infinite": lambda X: X.assign(b=np.inf),
    "! dates": lambda X: X.assign(b=pd.Timestamp(0)),
    "! overflowing": lambda X: X.assign(a=1e308),
}


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("kind", INPUTS)
def test_the_same_rows_are_taken_and_refused(draw, kind, named):
    X = pd.DataFrame(draw().X, columns=list("abc"))
    estimator = RidgeRegressor().fit(X if named else X.to_numpy(), 9 * X.a)
    model, rows = loaded(estimator), INPUTS[kind](X)
    if not kind.startswith("!"):
        assert_allclose(model.predict(rows), estimator.predict(rows))
        return
    for each in (estimator, model):
        with pytest.raises(InputError):
            each.predict(rows)


def test_an_unknown_level_is_refused_only_where_the_pipeline_refuses_it(customers):
    X, new = customers[["region"]], pd.DataFrame({"region": ["East"]})
    strict, lenient = (
        make_pipeline(OneHotEncoder(handle_unknown=how), RidgeRegressor()).fit(X, customers.age)
        for how in ("error", "ignore")
    )
    assert_allclose(loaded(lenient).predict(new), lenient.predict(new))
    with pytest.raises(InputError, match="'region' has a level"):
        loaded(strict).predict(new)


def test_a_ranker_keeps_its_doubt_about_the_prior(cli, draw):
    data = draw(gap=0)
    model = loaded(PURanker(basis="linear").fit(data.X, data.s))
    for method in (model.predict, model.predict_proba):
        with pytest.warns(PusolveWarning, match="too wide to set a threshold"):
            method(data.X)
    with warnings.catch_warnings(action="error"):
        model.decision_function(data.X)
    pd.DataFrame(data.X, columns=["x1", "x2", "x3"]).to_csv("d.csv", index=False)
    assert "too wide to set a threshold" in cli("predict m.json d.csv").err


@pytest.mark.parametrize(
    "estimator",
    [
        RidgeRegressor(),
        PURanker(0.4, n_centers=10),
        PUClassifierCV(0.4, lams=[0.1], cv=2, n_centers=10),
        make_pipeline(StandardScaler(), PUClassifier(0.4)),
        make_pipeline(StandardScaler(), GaussianBasis(n_centers=10), RidgeRegressor()),
    ],
)
def test_values_far_outside_the_training_rows_are_noted(draw, estimator):
    X, new = (pd.DataFrame(20 + draw(seed=k).X, columns=list("abc")) for k in (0, 1))
    model = loaded(estimator.fit(X, draw().s))
    for each in (estimator, model):
        with warnings.catch_warnings(action="error"):
            each.predict(new)
        with pytest.warns(PusolveWarning, match="far outside the training data: ('b'|column 1)"):
            each.predict(new.assign(b=new.b + 273))
