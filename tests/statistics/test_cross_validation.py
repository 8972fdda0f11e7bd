"""Cross-validation, against loops that are written out by hand."""

import pickle
from itertools import product

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold, TimeSeriesSplit

import pusolve as ps
from pusolve import InputError, Problem, cross_validate, l1, mean_loss, solve

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 6)) + np.eye(6)[5] * 1e3
Y = X[:, 0] - X[:, 1] / 2 + RNG.normal(size=120)
SIGNS, LABELS, LAMS = np.sign(Y - 0.8), np.arange(120) % 4, np.array([0.01, 0.3, 0.05, 0.1])


@pytest.mark.parametrize(
    "store", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (50, 6))]
)
def test_the_lasso_is_scikit_learns(store):
    found = cross_validate(ps.RidgeProblem(store(X), Y, lam=1, penalty=l1()), folds=KFold(5))
    theirs = LassoCV(alphas=found.lams, cv=KFold(5), tol=1e-13, max_iter=10**5).fit(X, Y)
    assert 2 * found.losses == pytest.approx(theirs.mse_path_.T, rel=1e-7)
    assert found.lam_min == theirs.alpha_
    assert found.path.coefs[found.lams == found.lam_min][0] == pytest.approx(theirs.coef_, abs=1e-7)


@pytest.mark.thinned
@pytest.mark.parametrize("folds", [LABELS, TimeSeriesSplit(3)], ids=["labels", "splitter"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
def test_weights_and_offsets_go_with_their_rows(loss, folds):
    weights, offset = np.arange(120) % 5, np.sin(np.arange(120))

    def risk(rows):
        return 3 * mean_loss(
            loss, X[rows], SIGNS[rows], sample_weight=weights[rows], offset=offset[rows]
        )

    found = cross_validate(Problem(risk(slice(None)) + 0.1 * l1() + 7, lam=1), LAMS, folds=folds)
    splits = [(k != LABELS, k == LABELS) for k in range(4)] if folds is LABELS else folds.split(X)
    for losses, (train, test) in zip(found.losses, splits, strict=True):
        for lam, ours in zip(LAMS, losses, strict=True):
            fit = solve(Problem(risk(train) + 0.1 * l1(), lam=lam))
            held_out = Problem(risk(test), lam=0).objective(fit.coef, fit.intercept)
            assert ours == pytest.approx(held_out, rel=1e-5)
    spread = found.losses.std(axis=0, ddof=1) / np.sqrt(len(found.losses))
    best = found.mean.argmin()
    assert found.standard_error == pytest.approx(spread)
    assert found.lam_1se == LAMS[found.mean <= found.mean[best] + spread[best]].max()
    assert pickle.loads(pickle.dumps(found)).lam_min == LAMS[best]


@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-7])
def test_held_out_squares_keep_their_digits_in_a_close_fit(noise):
    Z, weights, offset = X[:, :5], np.arange(120) % 5, np.cos(np.arange(120))
    y = Z.sum(axis=1) + offset + noise * np.sin(np.arange(120) ** 2)
    risk = mean_loss("squared", Z, y, sample_weight=weights, offset=offset)
    found = cross_validate(Problem(risk, lam=1), lams := noise * LAMS, folds=LABELS)
    train, A = weights * (LABELS != 0) / weights[LABELS != 0].sum(), np.c_[Z, np.ones(120)]
    for lam, ours in zip(lams, found.losses[0], strict=True):
        gram = A.T * train @ A + np.diag([lam / 2] * 5 + [0])
        misses = A @ np.linalg.solve(gram, A.T * train @ (y - offset)) + offset - y
        expected = np.average(misses**2, weights=weights * (LABELS == 0))
        assert ours / expected == pytest.approx(1, abs=1e-12 / noise)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_folds_that_start_from_the_whole_path_reach_their_own_optima(loss):
    # One fold lacks the last column, and another lies far from the rest in the first.
    Z = np.c_[X[:, 0] + 30 * (LABELS == 1), X[:, 1:], (LABELS == 2) * X[:, 1]]
    y = SIGNS if loss == "logistic" else np.digitize(Y, [-0.5, 0.5])
    lams = np.geomspace(10, 1e-4, 12)
    found = cross_validate(Problem(mean_loss(loss, Z, y), lam=1), lams, folds=LABELS, tol=1e-11)
    for k, place in product(range(4), [0, 5, 11]):
        train, test = (mean_loss(loss, Z[rows], y[rows]) for rows in (k != LABELS, k == LABELS))
        fit = solve(Problem(train, lam=lams[place]), tol=1e-11)
        held_out = Problem(test, lam=0).objective(fit.coef, fit.intercept)
        assert found.losses[k, place] == pytest.approx(held_out, rel=1e-5)


@pytest.mark.filterwarnings("ignore::pusolve.NegativeRiskWarning")
@pytest.mark.parametrize(
    "options", [{"loss": "squared"}, {"loss": "logistic", "nonnegative": True}]
)
def test_each_sample_of_a_pu_risk_is_split_on_its_own(options):
    P, own = X[SIGNS > 0][:24] + 0.01, LABELS[:24]
    problem = ps.PUProblem(P, X, prior=0.3, lam=1, **options)
    found = cross_validate(problem, LAMS, folds=np.r_[own, LABELS])
    for k, lam in [(0, 0), (3, 2)]:
        fit = solve(problem.replace(X_pos=P[own != k], X_unl=X[k != LABELS], lam=LAMS[lam]))
        test = problem.replace(X_pos=P[own == k], X_unl=X[k == LABELS], lam=1e-300)
        assert found.losses[k, lam] == pytest.approx(
            test.objective(fit.coef, fit.intercept), abs=1e-5
        )


def test_a_loss_that_is_not_convex_is_fitted_to_the_training_rows():
    found = cross_validate(Problem(mean_loss("ramp", X[:, :3], SIGNS), lam=1), [0.1], folds=LABELS)
    train, test = (
        mean_loss("ramp", X[each, :3], SIGNS[each]) for each in (LABELS > 0, LABELS == 0)
    )
    fit = solve(Problem(train, lam=0.1))
    assert found.losses[0, 0] == pytest.approx(
        Problem(test, lam=0).objective(fit.coef, fit.intercept)
    )


def test_a_number_of_folds_is_stratified_and_seeded():
    rare = np.where(np.arange(120) < 5, 1, -1)
    problem = Problem(mean_loss("logistic", X[:, :2], rare), lam=1)
    found, again, other = (
        cross_validate(problem, [1e9, 1], folds=5, random_state=s) for s in (0, 0, 1)
    )
    assert np.ptp(found.losses[:, 0]) < 1e-8  # Every fold holds out one rare row.
    assert (found.losses == again.losses).all()
    assert (found.losses != other.losses).any()


def test_a_lam_that_is_unbounded_in_some_fold_has_an_infinite_loss():
    problem = ps.PUProblem(X[SIGNS > 0][:20], X, prior=0.6, lam=1, loss="logistic", penalty=l1())
    found = cross_validate(problem, [10, 1, 1e-3], folds=3)
    assert np.isfinite(found.mean[:2]).all()
    assert found.mean[2] == found.standard_error[2] == np.inf
    assert found.lam_1se >= found.lam_min > 1e-3


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "at least 2"),
        (121, "fold 120 would hold out none"),
        (2.5, "whole number"),
        (LABELS[1:], "one label for the 120 rows"),
        (np.where(LABELS, LABELS, np.nan), "missing"),
        (np.where(SIGNS > 0, "a", "b"), "Fold 'a' holds out every row of the class \\+1"),
        (
            [(np.arange(120), np.arange(0)), (np.arange(100), np.arange(100, 120))],
            "Fold 0 holds out no row",
        ),
    ],
)
def test_bad_folds_are_named(folds, message):
    with pytest.raises(InputError, match=message):
        cross_validate(Problem(mean_loss("logistic", X, SIGNS), lam=1), LAMS, folds=folds)


def test_a_fold_that_takes_every_positive_is_named():
    with pytest.raises(InputError, match="Fold 0 holds out every row of P"):
        cross_validate(ps.PUProblem(X[:9], X, prior=0.3, lam=1), LAMS, folds=[[0] * 9, LABELS])


def test_an_interruption_stops_every_fold():
    rng, lines = np.random.default_rng(0), []
    data = rng.normal(size=(3000, 40))
    problem = Problem(
        mean_loss("logistic", data, np.sign(data[:, 0] + data[::-1, 1])), lam=1, penalty=l1()
    )

    def progress(line):
        lines.append(line)
        if len(lines) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cross_validate(problem, progress=progress)
    assert lines[0].startswith(("all rows, λ", "fold 0, λ"))
    assert len(lines) < 30
