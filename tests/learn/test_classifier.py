import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pusolve import (
    GaussianBasis,
    InputError,
    PUClassifier,
    PUClassifierCV,
    PUProblem,
    PusolveWarning,
    pu_scorer,
    solve,
)


def quick_cv(*prior, **options):
    return PUClassifierCV(*prior, **{"lams": [0.1, 0.01], "cv": 2, "n_centers": 10} | options)


both = pytest.mark.parametrize("make", [PUClassifier, quick_cv])


@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_it_solves_the_problem_that_its_options_name(draw, sampling, nonnegative):
    data = draw()
    options = {"prior": 0.6, "lam": 0.05, "loss": "logistic", "nonnegative": nonnegative}
    weight = np.linspace(1, 2, len(data.s))
    fitted = PUClassifier(sampling=sampling, **options).fit(data.X, data.s, weight)
    unl = slice(100 * (sampling == "two-sample"), None)
    problem = PUProblem(
        data.pos, data.X[unl], pos_weight=weight[:100], unl_weight=weight[unl], **options
    )
    assert problem.objective(fitted.coef_, fitted.intercept_) == pytest.approx(
        solve(problem).objective
    )
    assert fitted.solution_.status == "optimal"


@pytest.mark.parametrize("loss", ["double_hinge", "logistic", "squared", "ramp"])
def test_every_loss_finds_the_hidden_positives(draw, loss):
    data, test = draw(), draw(0, 2000, seed=1)
    assert PUClassifier(0.4, loss=loss).fit(data.X, data.s).score(test.X, test.truth) > 0.95


@pytest.mark.parametrize(("sampling", "prior"), [("two-sample", 0.4), ("one-sample", 0.55)])
def test_the_estimated_prior_follows_the_sampling(draw, sampling, prior):
    data = draw(300, 900)
    fitted = PUClassifier(sampling=sampling).fit(data.X, data.s)
    assert fitted.prior_ == pytest.approx(prior, abs=0.04)
    assert fitted.prior_estimate_.low < prior < fitted.prior_estimate_.high


def test_it_warns_when_no_positives_seem_hidden(draw):
    data = draw(prior=0, gap=10)
    with pytest.warns(PusolveWarning, match="none of the unlabeled rows"):
        PUClassifier().fit(data.X, data.s)


@pytest.mark.thinned
@both
@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [
        (np.array([-1, 1], dtype=np.int8), None),
        (np.array([0.0, 1.0]), None),
        (np.array([False, True]), None),
        (np.array([1, 0]), 0),
        (np.array(["no", "yes"]), "yes"),
        (np.array(["unlabeled", "positive"], dtype=object), "positive"),
    ],
)
def test_predictions_come_in_the_callers_labels(draw, make, labels, pos_label):
    data = draw()
    plain = make(0.4, loss="squared").fit(data.X, data.s)
    fitted = make(0.4, loss="squared", pos_label=pos_label).fit(data.X, labels[data.s])
    predicted = fitted.predict(data.X)
    assert predicted.dtype == labels.dtype
    np.testing.assert_array_equal(predicted, labels[plain.predict(data.X)])
    np.testing.assert_array_equal(
        fitted.classes_[fitted.predict_proba(data.X).argmax(1)], predicted
    )


def test_other_numbers_follow_scikit_learn_aloud(draw):
    data = draw()
    with pytest.warns(PusolveWarning, match="pos_label"):
        assert PUClassifier(0.4).fit(data.X, data.s + 1).classes_.tolist() == [1, 2]


@both
@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, [0, 1, 2, 0], "3 different labels"),
        ({}, [0, 0, 0, 0], "no positives"),
        ({}, [1, 1, 1, 1], "Add unlabeled rows"),
        ({}, [0, 1, np.nan, 1], "missing"),
        ({}, ["a", "b", "a", "b"], "pos_label"),
        ({}, [0, 1], "2 labels, but X has 4 rows"),
        ({"pos_label": "c"}, ["a", "b", "a", "b"], "no 'c'"),
        ({"prior": "Auto"}, [0, 1, 0, 1], "prior"),
        ({"prior": 1.5}, [0, 1, 0, 1], "prior"),
        ({"loss": "hinge"}, [0, 1, 0, 1], "not convex"),
        ({"loss": "ramp", "nonnegative": True}, [0, 1, 0, 1], "convex loss"),
        ({"sampling": "one"}, [0, 1, 0, 1], "one-sample"),
        ({"tol": "tight"}, [0, 1, 0, 1], "tol"),
    ],
)
def test_bad_input_is_named(make, options, labels, message):
    with pytest.raises(InputError, match=message):
        make(**{"prior": 0.5} | options).fit(np.eye(4), labels)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@both
def test_probabilities_are_bounded_and_ignore_the_batch(draw, make, loss):
    data = draw()
    fitted = make(0.4, loss=loss).fit(data.X, data.s)
    X = np.vstack([data.X[:5], 1e6 * data.X[-5:]])
    together = fitted.predict_proba(X)
    assert np.all((together >= 0) & (together <= 1))
    np.testing.assert_allclose(together, [fitted.predict_proba([row])[0] for row in X])
    assert not hasattr(make(0.4), "predict_proba")


def test_logistic_probabilities_are_the_true_posterior(draw):
    data = draw(20_000, 40_000, gap=1.5)
    fitted = PUClassifier(0.4, loss="logistic", lam=1e-5).fit(data.X, data.s)
    posterior = expit(1.5 * data.X[:, 0] + np.log(0.4 / 0.6))
    assert np.abs(fitted.predict_proba(data.X)[:, 1] - posterior).mean() < 0.02


@pytest.mark.thinned
@both
@pytest.mark.parametrize(
    "storage",
    [sp.csr_matrix, sp.coo_array, np.ndarray.tolist, np.float32, pd.DataFrame, pl.DataFrame],
)
def test_storage_does_not_change_the_model(draw, make, storage):
    data = draw()
    expected = make(0.4, loss="squared").fit(data.X, data.s).decision_function(data.X)
    fitted = make(0.4, loss="squared").fit(storage(data.X), data.s)
    fitted = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(fitted.decision_function(storage(data.X)), expected, atol=1e-5)


@pytest.mark.parametrize("weight", [None, np.linspace(1, 2, 500)])
def test_grid_search_over_a_pipeline(draw, weight):
    data = draw()
    pipeline = make_pipeline(StandardScaler(), GaussianBasis(n_centers=20), PUClassifier(0.4))
    search = GridSearchCV(
        pipeline,
        {"puclassifier__lam": [100, 0.01]},
        scoring={"risk": pu_scorer(prior=0.4)},
        refit="risk",
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
        error_score="raise",
    ).fit(data.X, data.s, puclassifier__sample_weight=weight)
    assert search.best_params_ == {"puclassifier__lam": 0.01}
    assert np.mean(search.predict(data.X) == data.truth) > 0.93
