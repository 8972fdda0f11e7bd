"""Answers that are a little inexact get a hint, but never an all-clear."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from benchmarks.diagnosis import run_case
from pusolve import ClassificationProblem, PUProblem, check, solve
from tests.reference.slips import kinds, pu_data, solve_pu

X, y = load_breast_cancer(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
P, U = pu_data(0, d=8)
PROBLEM = PUProblem(P, U, prior=0.4, lam=0.1)


def noisy(**slip):
    theta = np.append(*solve_pu(P, U, **{"prior": 0.4, "lam": 0.1, "loss": "double_hinge"} | slip))
    theta *= 1 + 0.02 * np.random.default_rng(0).standard_normal(9)
    return theta[:-1], theta[-1]


def test_a_hint_is_marked_as_uncertified():
    verdict = check(PROBLEM, *noisy(lam=0.2))
    hint = verdict.closest
    assert not verdict.ok and not verdict.diagnoses
    assert (hint.kind, hint.value) == ("lam", pytest.approx(0.2, rel=0.1))
    assert hint.distance < 0.03 < 0.1 < verdict.distance
    assert "uncertified" in str(verdict) and "2·lam" in hint.message
    assert json.loads(json.dumps(verdict.to_dict()))["closest"]["distance"] == hint.distance
    assert check(PROBLEM, *noisy(lam=0.2), diagnose=False).closest is None


def test_a_hint_of_a_slip_together_with_another_lam():
    hint = check(PROBLEM, *noisy(lam=0.5, loss="squared")).closest
    assert (hint.kind, hint.value, hint.together_with) == ("loss", "squared", "lam")


def test_noise_on_a_right_answer_is_near_and_noise_alone_is_not():
    verdict = check(PROBLEM, *noisy())
    assert verdict.closest is None and "Run it longer" in str(verdict)
    verdict = check(PROBLEM, np.random.default_rng(0).standard_normal(8), 1.0)
    assert verdict.closest is None and "Run it longer" not in str(verdict)


@pytest.mark.slow
def test_the_rates_with_two_percent_noise():
    slipped = [run_case(seed, True) for seed in range(12)]
    hits = [kind == named for kind, named, moved in slipped if moved > 0.1]
    assert len(hits) >= 8 and np.mean(hits) >= 0.9
    assert np.mean([run_case(seed, False)[1] is not None for seed in range(12)]) < 0.1


def first(verdict):
    return verdict.diagnoses[0] if verdict.diagnoses else verdict.closest


def test_scikit_learn_at_its_default_tolerances():
    problem = ClassificationProblem(X, y, lam=0.01, loss="logistic")
    found = first(check(problem, LogisticRegression().fit(X, y)))
    assert (found.kind, found.value) == ("lam", pytest.approx(1 / len(y), rel=0.1))
    problem, C = problem.replace(loss="hinge"), 1 / (0.01 * len(y))
    right = check(problem, SVC(kernel="linear", C=C, tol=0.01).fit(X, y))
    assert not right.ok and first(right) is None and "Run it longer" in str(right)
    found = first(check(problem, SVC(kernel="linear", C=10 * C, tol=0.01).fit(X, y)))
    assert (found.kind, found.value) == ("lam", pytest.approx(0.001, rel=0.1))


@pytest.mark.parametrize("seed", range(3))
def test_a_doubled_lam_comes_before_the_ramp_that_shares_its_solution(seed):
    # No margin is below −1 here, so the hinge at 2λ and the ramp at λ agree.
    rng = np.random.default_rng(seed)
    labels = np.repeat([1, -1], 30)
    table = rng.standard_normal((60, 6)) + labels[:, None]
    model = SVC(kernel="linear", C=1 / (60 * 0.2), tol=1e-9).fit(table, labels)
    found = kinds(check(ClassificationProblem(table, labels, lam=0.1, loss="hinge"), model))
    assert found[0] == "lam" and "loss" in found


def test_a_second_slip_is_not_added_to_absorb_a_solvers_error():
    # The intercept is near zero, so a penalty on it changes next to nothing.
    table = np.vstack([X[:100, :10], -X[:100, :10] + 0.01])
    labels = np.concatenate([y[:100], 1 - y[:100]])
    problem = ClassificationProblem(table, labels, lam=0.1, loss="logistic")
    for tol in (1e-2, 1e-3, 1e-4):
        found = first(check(problem, LogisticRegression(tol=tol).fit(table, labels), tol=1e-5))
        assert (found.kind, found.together_with) == ("lam", None)


@pytest.mark.slow
def test_a_wrong_prior_in_the_non_negative_sigmoid_risk():
    problem = PUProblem(*pu_data(0, d=10), prior=0.4, lam=0.01, loss="sigmoid", nonnegative=True)
    other = solve(problem.replace(prior=0.6))
    coef = other.coef * (1 + 0.02 * np.random.default_rng(0).standard_normal(10))
    hint = check(problem, coef, other.intercept).closest
    assert (hint.kind, hint.value) == ("prior", pytest.approx(0.6, rel=0.05))
