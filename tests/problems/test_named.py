"""The objectives against their formulas, and the other problems against other solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import SVC

from benchmarks.datasets import gaussian_pu, split_pu, table
from pusolve import LOSSES, ClassificationProblem, PUProblem, WeightedPUProblem, solve, solve_path
from tests.planted import LOSS, PU_LOSSES, pu_objective

P, U = gaussian_pu(300, 3)
MODELS = st.lists(st.floats(-30, 30), min_size=4, max_size=4).map(lambda v: (np.array(v[1:]), v[0]))


@pytest.mark.parametrize("name", [name for name in LOSSES if LOSSES[name].is_margin])
def test_the_catalogue_describes_its_losses(name):
    loss, m = LOSSES[name], np.linspace(-4, 4, 40)
    assert loss.symmetric == np.allclose(loss(m) + loss(-m), 1)
    assert loss.linear_composite == np.allclose(np.diff(loss(m) - loss(-m), 2), 0)
    assert loss.convex == (np.diff(loss(m), 2).min() > -1e-12)
    np.testing.assert_allclose(loss.composite(m), loss(m) - loss(-m), atol=1e-12)
    if name in LOSS:
        np.testing.assert_allclose(loss(m), LOSS[name](m))


@given(model=MODELS, loss=st.sampled_from(PU_LOSSES), nonnegative=st.booleans())
def test_the_pu_objective_is_its_formula(model, loss, nonnegative):
    weights = {"pos_weight": np.arange(30), "unl_weight": np.arange(300) % 3}
    problem = PUProblem(
        P, U, prior=0.7, lam=0.3, loss=loss, loss_scale=0.25, nonnegative=nonnegative, **weights
    )
    (coef, intercept), f = model, LOSS[loss]
    pos, unl = P @ coef + intercept, U @ coef + intercept
    on_pos = 0.7 * np.average([f(pos), f(-pos)], axis=1, weights=weights["pos_weight"])
    negatives = np.average(f(-unl), weights=weights["unl_weight"]) - on_pos[1]
    risk = on_pos[0] + (max(0, negatives) if nonnegative else negatives)
    assert problem.objective(*model) == pytest.approx(risk / 4 + 0.15 * coef @ coef, rel=1e-11)


@given(model=MODELS, loss=st.sampled_from(list(LOSS)))
def test_the_weighted_objective_is_the_unbiased_one_plus_the_superfluous_term(model, loss):
    problem = WeightedPUProblem(P, U, prior=0.4, lam=0.3, loss=loss, loss_scale=0.5)
    (coef, intercept), f = model, LOSS[loss]
    pos, unl, penalty = P @ coef + intercept, U @ coef + intercept, 0.15 * coef @ coef
    unbiased = 0.5 * (0.4 * np.mean(f(pos) - f(-pos)) + np.mean(f(-unl))) + penalty
    assert problem.objective(*model) == pytest.approx(unbiased + problem.superfluous_term(*model))
    on_pos, on_unl = problem.class_weights
    classified = np.mean(np.r_[on_pos * f(pos), on_unl * f(-unl)])
    assert problem.objective(*model) == pytest.approx(0.5 * (classified - 0.4) + penalty)


@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [((0, 1), None), ((-1, 1), None), ((False, True), None), (("?", "yes"), "yes"), ((1, 0), 0)],
)
@pytest.mark.parametrize(
    ("sampling", "unlabeled"), [("two-sample", U), ("one-sample", np.r_[P, U])]
)
def test_from_labels_splits_the_table(labels, pos_label, sampling, unlabeled):
    s = [labels[1]] * len(P) + [labels[0]] * len(U)
    problem = PUProblem.from_labels(
        np.r_[P, U], s, prior=0.4, lam=1, sampling=sampling, pos_label=pos_label
    )
    np.testing.assert_array_equal(problem.X_pos, P)
    np.testing.assert_array_equal(problem.X_unl, unlabeled)


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("hinge", SVC(kernel="linear", C=1 / 3.3, tol=1e-9)),
        ("logistic", LogisticRegression(C=1 / 3.3, solver="newton-cholesky", tol=1e-12)),
        ("squared", RidgeClassifier(alpha=3.3 / 2)),
    ],
)
def test_classification_and_the_weighted_risk_match_scikit_learn(loss, peer):
    X, y = np.r_[P, U], np.r_[np.ones(30), -np.ones(300)]
    weighted = WeightedPUProblem(P, U, prior=0.4, lam=0.01, loss=loss)
    weight = np.where(y > 0, *weighted.class_weights)
    peer.fit(X, y, sample_weight=weight)
    lam = 3.3 / weight.sum()
    supervised = ClassificationProblem(X, y, lam=lam, loss=loss, sample_weight=weight)
    for problem in (weighted, supervised):
        np.testing.assert_allclose(solve(problem).coef, peer.coef_.ravel(), atol=1e-5)


@pytest.mark.thinned
@pytest.mark.parametrize("loss", PU_LOSSES)
@pytest.mark.parametrize(("prior", "floor_is_active"), [(0.2, False), (0.8, True)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_nonnegative_risk_matches_cvxpy(loss, prior, floor_is_active, fit_intercept):
    problem = PUProblem(
        P, U, prior=prior, lam=1e-2, loss=loss, nonnegative=True, fit_intercept=fit_intercept
    )
    solution, program = solve(problem), problem.to_cvxpy().problem
    assert solution.objective == pytest.approx(program.solve(solver="CLARABEL"), abs=1e-7)
    assert any("floor is active" in note for note in solution.notes) == floor_is_active


@pytest.mark.parametrize("loss", PU_LOSSES)
@pytest.mark.parametrize("name", ["wine", pytest.param("breast_cancer", marks=pytest.mark.slow)])
def test_the_nonnegative_risk_is_certified_on_unscaled_tables(loss, name):
    positives, unlabeled, prior = split_pu(*table(name), 5, 150)
    problem = PUProblem(positives, unlabeled, prior=prior, lam=1, loss=loss, nonnegative=True)
    lams = [1, 1e-3, 1e-6]
    for lam, found in zip(lams, solve_path(problem, lams), strict=True):
        objective = pu_objective(problem.replace(lam=lam), found.coef, found.intercept)
        assert 0 <= objective <= found.lower_bound + 1e-8
        assert found.passes < 5000  # No probe is held to more than the search needs of it.


@pytest.mark.parametrize("seed", range(4))
def test_the_ramp_descends_to_a_local_optimum_below_the_double_hinge(seed):
    samples, lines = gaussian_pu(400, 2, seed=seed), []
    problem = WeightedPUProblem(*samples, prior=0.4, lam=1e-2)
    solution = solve(problem, progress=lines.append)
    assert solution.status == "local"
    assert solution.lower_bound == pytest.approx(-0.4)

    steps = [line.split() for line in lines if line.startswith("concave-convex")]
    falls = [float(a[-1]) - float(b[-1]) for a, b in zip(steps, steps[1:]) if b[2] != "0:"]  # noqa: B905, RUF007
    assert min(falls) > 0

    convex = solve(PUProblem(*samples, prior=0.4, lam=1e-2))
    assert solution.objective <= problem.objective(convex.coef, convex.intercept)
    for nudge in 1e-5 * np.random.default_rng(0).normal(size=(50, 3)):
        nearby = problem.objective(solution.coef + nudge[1:], solution.intercept + nudge[0])
        assert nearby >= solution.objective - 1e-8
