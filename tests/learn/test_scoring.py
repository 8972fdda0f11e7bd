import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from pusolve import (
    InputError,
    PUClassifier,
    PUClassifierCV,
    PURanker,
    PusolveWarning,
    pu_risk,
    pu_scorer,
)


@pytest.mark.parametrize("loss", ["zero_one", "logistic"])
@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
@pytest.mark.parametrize("names", [("no", "yes"), ("unlabeled", "positive")])
def test_scorer_finds_the_positive_side_of_any_classifier(draw, loss, sampling, names):
    data = draw()
    y = np.array(names)[data.s]
    f = LogisticRegression().fit(data.X, data.s).decision_function(data.X)
    unl = f if sampling == "one-sample" else f[data.s == 0]
    scorer = pu_scorer(prior=0.4, loss=loss, sampling=sampling, pos_label=names[1])
    score = pickle.loads(pickle.dumps(scorer))(LogisticRegression().fit(data.X, y), data.X, y)
    assert score == pytest.approx(-pu_risk(f[data.s == 1], unl, prior=0.4, loss=loss))


def test_scorer_says_when_it_needs_a_decision_function(draw):
    data = draw()
    tree = DecisionTreeClassifier().fit(data.X, data.s)
    assert pu_scorer(prior=0.4)(tree, data.X, data.s) == pytest.approx(0.4)
    with pytest.raises(InputError, match="decision_function"):
        pu_scorer(prior=0.4, loss="ramp")(tree, data.X, data.s)


def test_routed_weights_reach_the_risk(draw):
    data, weight = draw(gap=2), np.random.default_rng(0).uniform(0.1, 5, 500)
    train, test = next(StratifiedKFold(2).split(data.X, data.s))
    with sklearn.config_context(enable_metadata_routing=True):
        model = PUClassifier(0.4, lam=1).set_fit_request(sample_weight=False)
        scorer = pu_scorer(prior=0.4).set_score_request(sample_weight=True)
        options = {"cv": [(train, test)], "params": {"sample_weight": weight}}
        [found] = cross_val_score(model, data.X, data.s, scoring=scorer, **options)
    f = model.fit(data.X[train], data.s[train]).decision_function(data.X)
    pos, unl = test[:50], test[50:]
    risk = pu_risk(f[pos], f[unl], prior=0.4, pos_weight=weight[pos], unl_weight=weight[unl])
    assert found == pytest.approx(-risk)


def test_the_scorer_tunes_a_threshold(draw):
    data = draw()
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=pu_scorer(prior=0.4), cv=3)
    tuned.set_params(cv=StratifiedKFold(3, shuffle=True, random_state=0)).fit(data.X, data.s)
    assert tuned.score(data.X, data.truth) > 0.93 > tuned.estimator_.score(data.X, data.truth)


@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()])
def test_auc_is_against_the_unlabeled_rows_or_with_a_prior_the_negatives(draw, model):
    data = draw(0, 300, gap=1)
    X, s = np.vstack([data.X[:120], data.X]), np.arange(420) < 120
    y = np.where(s, "positive", "unlabeled")
    chance = model.fit(X, y).predict_proba(X)[:, 0]
    plain, corrected = (pu_scorer(prior=p, metric="auc", pos_label="positive") for p in (None, 0.4))
    assert plain(model, X, y) == pytest.approx(roc_auc_score(s, chance))
    assert corrected(model, X, y) == pytest.approx(roc_auc_score(data.truth, chance[120:]))


@pytest.mark.thinned
@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        PUClassifier(0.4, loss="logistic", lam=1),
        PUClassifierCV(0.4, loss="logistic", basis="linear", lams=[1], cv=2),
        PURanker(0.4, basis="linear"),
    ],
)
@pytest.mark.parametrize("labels", [("unlabeled", "positive"), ("no", "yes"), (1, 0)])
def test_no_measure_depends_on_how_the_labels_are_spelled(draw, estimator, labels):
    data, found = draw(), []
    for other, positive in ((0, 1), labels):
        y, folds = np.where(data.s, positive, other), KFold(2, shuffle=True, random_state=0)
        model = clone(estimator).set_params(pos_label=positive).fit(data.X, y)
        scorers = [
            *map(get_scorer, ("roc_auc", "neg_log_loss")),
            pu_scorer(metric="auc", pos_label=positive),
            pu_scorer(prior=0.4, loss="logistic", pos_label=positive),
        ]
        calibrated = CalibratedClassifierCV(model, cv=folds).fit(data.X, y)
        chance = calibrated.predict_proba(data.X)[:, calibrated.classes_ == positive].ravel()
        measures = [model.score(data.X, y), *(each(model, data.X, y) for each in scorers)]
        found.append([*measures, *chance, *(model.predict(data.X) == positive)])
    assert found[1] == pytest.approx(found[0], abs=1e-4)
    assert found[1][1] > 0.7


def test_a_positive_label_that_sorts_first_is_announced(draw):
    data = draw()
    with pytest.warns(PusolveWarning, match="high for 'unlabeled'"):
        PUClassifier(0.4, pos_label="a").fit(data.X, np.where(data.s, "a", "unlabeled"))


@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
def test_score_estimates_the_true_accuracy(draw, sampling):
    train, test = draw(gap=2), draw(4000, 8000, gap=2, seed=1)
    rows = test.s == 0 if sampling == "two-sample" else slice(None)
    model = PUClassifier(test.truth[rows].mean(), lam=0.1, sampling=sampling).fit(train.X, train.s)
    accuracy = np.mean((model.predict(test.X) == test.truth)[rows])
    assert model.score(test.X, test.s) == pytest.approx(accuracy, abs=0.02)


def test_a_search_without_a_scorer_finds_the_hidden_positives(draw):
    data = draw()
    search = GridSearchCV(PUClassifier(0.4), {"lam": [100, 0.5]}).fit(data.X, data.s)
    assert np.mean(search.predict(data.X) == data.truth) > 0.9


@pytest.mark.parametrize(("options", "message"), [({}, "needs prior"), ({"metric": "f1"}, "auc")])
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        pu_scorer(**options)
