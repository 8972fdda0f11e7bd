"""Penalties, constraints and Loss objects in the estimators."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Lasso

from pusolve import (
    LOSSES,
    InputError,
    Loss,
    NoSolutionError,
    PUClassifier,
    PUClassifierCV,
    PURanker,
    RidgeRegressor,
    RidgeRegressorCV,
    bounds,
    l1,
    pu_risk,
    pu_scorer,
)

ESTIMATORS = [PUClassifier, PUClassifierCV, PURanker, RidgeRegressor, RidgeRegressorCV]


def regression(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 4))
    return X, X @ [2, -1, 0, 0] + rng.standard_normal(n)


def coefficients(model):
    return model.members_[0].coef if isinstance(model, PURanker) else model.coef_


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_constraints_reach_the_fit_and_survive_cloning(draw, kind):
    data = draw()
    model = kind(constraints=[bounds(upper=[0.05, 0, 0])])
    fitted = pickle.loads(pickle.dumps(clone(model))).fit(data.X, data.s)
    assert coefficients(fitted)[0] == 0.05 and np.all(coefficients(fitted)[1:] <= 0)
    impossible = [bounds(upper=0), bounds(lower=1, matrix=[[1, 1, 1]])]
    brief = {"lams": [0.1], "cv": 2, "prior": 0.4}
    brief = {name: brief[name] for name in brief.keys() & model.get_params().keys()}
    with pytest.raises(NoSolutionError):
        kind(constraints=impossible, **brief).fit(data.X, data.s)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_stored_without_the_arguments_has_their_defaults(kind):
    old = kind()
    del old.penalty, old.constraints
    assert clone(pickle.loads(pickle.dumps(old))).get_params() == kind().get_params()
    assert repr(old) == f"{kind.__name__}()"


@pytest.mark.parametrize("kind", [PUClassifierCV, PURanker])
def test_the_default_grid_of_an_l1_penalty_finds_a_sparse_model(draw, kind):
    data = draw(d=20)
    # How many zeros one draw of the folds leaves varies from 3 to 18.
    fits = [kind(0.4, penalty=l1(), random_state=seed).fit(data.X, data.s) for seed in range(3)]
    assert np.median([np.sum(coefficients(each) == 0) for each in fits]) >= 5
    assert all(coefficients(x)[0] > 0 and x.score(data.X, data.truth) > 0.92 for x in fits)


def test_cross_validation_passes_over_an_unbounded_lam(draw):
    data = draw(d=20)
    model = PUClassifierCV(0.5, lams=[0.5, 1e-4], basis="linear", penalty=l1(), cv=3)
    assert model.fit(data.X, data.s).lam_ == 0.5
    assert model.cv_results_["mean_risk"][1] == np.inf
    with pytest.raises(NoSolutionError):
        model.set_params(lams=[1e-4]).fit(data.X, data.s)


def test_terms_on_a_gaussian_basis_are_on_its_coefficients(draw):
    data = draw()
    model = PUClassifierCV(0.4, basis="gaussian", n_centers=20, cv=2, constraints=[bounds(-1, 2)])
    coef = model.fit(data.X, data.s).coef_
    assert coef.min() >= -1 and coef.max() <= 2 and model.score(data.X, data.truth) > 0.9
    with pytest.raises(InputError, match="linear"):
        PURanker(basis="gaussian", penalty=l1()).fit(data.X, data.s)


def test_leave_one_out_under_l1_is_that_of_refitting_the_lasso():
    (X, y), lams = regression(15), [0.5, 0.05]
    found = RidgeRegressorCV(lams, penalty=l1(), tol=1e-12).fit(X, y).cv_results_
    for index, lam in enumerate(lams):
        peer = Lasso(lam * 15 / 14, tol=1e-12)
        fits = (peer.fit(np.delete(X, row, 0), np.delete(y, row)) for row in range(15))
        errors = [fit.predict(X[[row]])[0] - y[row] for row, fit in enumerate(fits)]
        assert found["loo"][index] == pytest.approx(np.mean(np.square(errors)), rel=1e-5)
    with pytest.raises(InputError, match="gcv"):
        RidgeRegressorCV(penalty=l1(), criterion="gcv").fit(X, y)


def test_a_binding_constraint_shows_in_the_error_of_many_rows():
    X, y = regression(300)
    model = RidgeRegressorCV(constraints=[bounds(lower=0)], fit_intercept=False).fit(X, y)
    assert model.cv_risk_ == pytest.approx(nnls(X, y)[1] ** 2 / 300, rel=0.05)


def test_several_targets_keep_their_penalty():
    X, y = regression(50)
    Y = np.column_stack([y, -2 * y])
    found = RidgeRegressor(0.3, penalty=l1()).fit(X, Y).coef_
    np.testing.assert_allclose(found, Lasso(0.3, tol=1e-12).fit(X, Y).coef_, atol=1e-4)


def test_a_loss_of_ones_own_works_wherever_its_name_does(draw):
    data = draw(gap=2)
    slope, curvature = (lambda m: -expit(-m)), (lambda m: expit(m) * expit(-m))
    own = Loss.smooth(lambda m: np.logaddexp(0, -m), slope, curvature, composite_slope=1)
    ours, named = (
        PUClassifierCV(0.4, loss=loss, basis="linear", cv=2).fit(data.X, data.s)
        for loss in (own, "logistic")
    )
    np.testing.assert_allclose(ours.predict_proba(data.X), named.predict_proba(data.X), atol=1e-3)
    for loss, name in ((own, "logistic"), (LOSSES["zero_one"], "zero_one")):
        found, expected = (pu_scorer(prior=0.4, loss=each) for each in (loss, name))
        assert found(named, data.X, data.s) == pytest.approx(expected(named, data.X, data.s))


def test_only_smooth_losses_with_a_linear_composite_give_probabilities(draw):
    having = {name for name in LOSSES if hasattr(PUClassifier(loss=name), "predict_proba")}
    assert having == {"logistic", "squared", "modified_huber"}
    data = draw()
    fitted = PUClassifier(0.4, loss="modified_huber", lam=1).fit(data.X, data.s)
    expected = np.clip((fitted.decision_function(data.X) + 1) / 2, 0, 1)
    np.testing.assert_allclose(fitted.predict_proba(data.X)[:, 1], expected, atol=1e-12)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_sigmoid_is_fitted_and_scored(draw, nonnegative):
    data = draw()
    fitted = PUClassifier(0.4, loss="sigmoid", nonnegative=nonnegative).fit(data.X, data.s)
    assert fitted.solution_.status == "local" and fitted.score(data.X, data.truth) > 0.94
    pos, unl = map(fitted.decision_function, (data.pos, data.unl))
    negative = expit(unl).mean() - 0.4 * expit(pos).mean()
    expected = 0.4 * expit(-pos).mean() + (max(negative, 0) if nonnegative else negative)
    found = pu_risk(pos, unl, prior=0.4, loss="sigmoid", nonnegative=nonnegative)
    assert found == pytest.approx(expected)
    with pytest.raises(InputError, match="regression"):
        pu_risk(pos, unl, prior=0.4, loss=Loss.huber(1))


@pytest.mark.thinned
@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
@pytest.mark.parametrize("names", [["a", "b", "c"], [7, 8, 9]])
@pytest.mark.parametrize("term", ["penalty", "constraints"])
@pytest.mark.parametrize(
    "make",
    [
        partial(RidgeRegressor, 0.1),
        partial(RidgeRegressorCV, [0.1]),
        partial(PUClassifier, 0.4, lam=1),
        partial(PUClassifierCV, 0.4, lams=[1], cv=2),
        partial(PURanker, 0.4),
    ],
)
def test_terms_by_name_never_land_on_other_columns(draw, make, term, names):
    data = draw(30, 90)
    X = pd.DataFrame(data.X, columns=names)

    def fit(sizes):
        stated = l1(1 + 1e3 * sizes) if term == "penalty" else [bounds(upper=1 - sizes)]
        return make(**{term: stated}).fit(X, data.s)

    first = pd.Series([1.0, 0.0, 0.0], names)
    model = fit(first)
    assert (model.members_[0].coef if hasattr(model, "members_") else model.coef_)[0] <= 1e-9
    with pytest.raises(InputError, match="the order differs"):
        fit(first.iloc[::-1])


def test_terms_by_name_are_refused_on_a_gaussian_basis(draw):
    data = draw(30, 90)
    box = [bounds(upper=pd.Series(1.0, list("abc")))]
    model = PUClassifierCV(0.4, basis="gaussian", n_centers=3, constraints=box)
    with pytest.raises(InputError, match="do not match"):
        model.fit(pd.DataFrame(data.X, columns=list("abc")), data.s)
