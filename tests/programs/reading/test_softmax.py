"""Likelihoods that are typed as a log_sum_exp less the label's score."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from pusolve import from_cvxpy, solve
from tests.programs.reading.oracle import TIGHT, assert_duals_are_optimal, assert_same_value
from tests.programs.reading.test_no_minimiser import assert_infimum

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
K = 3


def one_hot(X, labels, weight):
    S = X @ cp.Variable((X.shape[1], K)) + cp.Variable((1, K))
    picked = cp.sum(cp.multiply(np.eye(K)[labels], S), axis=1)
    return weight @ (cp.log_sum_exp(S, axis=1) - picked)


def in_a_loop(X, labels, weight):
    S = X @ cp.Variable((X.shape[1], K))
    return sum(weight[i] * (cp.log_sum_exp(S[i]) - S[i, k]) for i, k in enumerate(labels))


def with_a_reference_class(X, labels, weight):
    S = X @ cp.Variable((X.shape[1], K - 1))
    every = cp.hstack([S[:, :1], np.zeros((len(X), 1)), S[:, 1:]])
    given = weight[:, None] * np.eye(K)[labels][:, [0, 2]]
    return weight @ cp.log_sum_exp(every, axis=1) - cp.sum(cp.multiply(given, S))


def as_choices(X, labels, weight):
    Z, w = np.kron(X, np.eye(K)), cp.Variable(K * X.shape[1])
    runs = cp.reshape(Z @ w, (len(X), K), order="C")
    return weight @ (cp.log_sum_exp(runs, axis=1) - Z[K * np.arange(len(X)) + labels] @ w)


SPELLINGS = one_hot, in_a_loop, with_a_reference_class, as_choices


def least(loss, *constraints):
    return cp.Problem(cp.Minimize(loss), list(constraints))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_separated_classes_have_the_infimum_zero(spelling):
    X = np.random.default_rng(0).normal(size=(21, 3))
    assert_infimum(least(spelling(X, X.argmax(axis=1), np.full(21, 1 / 21))), 0.0)


@pytest.mark.thinned
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("is_discrete", [False, True])
def test_a_column_of_one_class_only_takes_its_rows_out(spelling, is_discrete):
    rng = np.random.default_rng(1)
    X = np.eye(2)[rng.integers(2, size=40)] if is_discrete else rng.normal(size=(40, 2))
    labels, weight = np.r_[2, 2, rng.integers(K, size=38)], rng.choice([0.1, 0.7], 40)
    expected = least(spelling(X[2:], labels[2:], weight[2:])).solve(**TIGHT)
    assert_infimum(least(spelling(np.c_[X, np.arange(40) < 2], labels, weight)), expected)


def test_a_cox_model_whose_order_is_foretold_has_the_infimum_zero():
    X = np.random.default_rng(2).normal(size=(12, 3))
    f = X[np.argsort(X[:, 0])] @ cp.Variable(3)
    assert_infimum(least(sum(cp.log_sum_exp(f[i:]) - f[i] for i in range(12)) / 12), 0.0)


def test_a_penalty_may_leave_the_separating_column_out():
    rng = np.random.default_rng(3)
    X, labels = rng.normal(size=(30, 2)), np.r_[2, 2, rng.integers(K, size=28)]

    def program(X, labels):
        W = cp.Variable((X.shape[1], K))
        fit = cp.log_sum_exp(X @ W, axis=1) - (X @ W)[np.arange(len(X)), labels]
        return least(cp.sum(fit) / 30 + cp.sum_squares(W[:2]))

    expected = program(X[2:], labels[2:]).solve(**TIGHT)
    assert_infimum(program(np.c_[X, np.arange(30) < 2], labels), expected)


def test_a_long_run_is_proven_although_its_last_score_is_far_below_the_rest():
    rng = np.random.default_rng(4)
    X, y, w = rng.normal(size=(1500, 30)), rng.normal(size=1500), cp.Variable(30)
    y[-1] = 0.0
    Z, offset = 15 * np.r_[X, -X], 15 * np.r_[y, -y]
    peer = minimize(
        lambda w: (logsumexp(Z @ w - offset), softmax(Z @ w - offset) @ Z), np.zeros(30), jac=True
    )
    program = least(cp.log_sum_exp(Z @ w - offset))
    assert program.solve(method="pusolve", time_limit=20) == pytest.approx(peer.fun, rel=1e-8)
    found = program.solver_stats.extra_stats
    assert not found.assumptions
    assert len(found.notes) == 1  # No method was left for another.


def test_a_long_run_gives_the_duals_of_what_defines_its_scores():
    rng, w, f = np.random.default_rng(5), cp.Variable(3), cp.Variable(150)
    program = least(cp.log_sum_exp(f), f == rng.normal(size=(150, 3)) @ w + 40, w[0] >= 1)
    assert_same_value(program)
    assert_duals_are_optimal(program)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1.0, 1 + 1e-6, 0.5]), st.booleans())
def test_only_labels_are_taken_for_labels(seed, share, is_defined):
    """Rows repeat, have offsets and go through a variable, and their linear terms may be off."""
    rng = np.random.default_rng(seed)
    Z, w, t = rng.integers(-1, 2, (30, 2)) / 3, cp.Variable(2), cp.Variable(30)
    f = t if is_defined else Z @ w + rng.normal(size=30)
    runs, picks = cp.reshape(f, (10, K), order="C"), K * np.arange(10) + rng.integers(K, size=10)
    loss = cp.sum(cp.log_sum_exp(runs, axis=1)) - share * cp.sum(f[picks])
    program = least(loss, cp.abs(w) <= 1, *[t == Z @ w + 1] * is_defined)
    assert_same_value(program)
    assert_duals_are_optimal(program)


@pytest.mark.parametrize("n", [7000, 7001])
def test_newtons_method_keeps_the_scores_of_a_row_together_in_its_sample(n):
    rng = np.random.default_rng(0)
    X, W, labels = rng.normal(size=(n, 4)), cp.Variable((4, 3)), rng.integers(4, size=n)
    risk = cp.sum(cp.log_sum_exp(cp.hstack([X @ W, np.zeros((n, 1))]), 1))
    risk -= cp.sum(cp.multiply(np.eye(4)[labels, :3], X @ W))
    cp.Problem(cp.Minimize(risk + cp.sum_squares(W))).solve(method="pusolve", solver="newton")
    misfit = softmax(np.c_[X @ W.value, np.zeros(n)], axis=1) - np.eye(4)[labels]
    assert X.T @ misfit[:, :3] + 2 * W.value == pytest.approx(0, abs=1e-2)


@pytest.mark.parametrize("n", [12, 60, 150])
def test_a_density_with_many_knots_is_proven_as_first_read(n):
    x, knots = np.sort(np.random.default_rng(0).random(n)), np.linspace(0, 1.001, 101)
    B = BSpline.design_matrix(x, np.pad(knots, 3, "edge"), 3).toarray()
    a = cp.Variable(B.shape[1])
    likelihood = cp.log_sum_exp(B @ a) - B[n // 3 : n // 2].mean(axis=0) @ a
    program = cp.Problem(cp.Minimize(likelihood + 0.01 * cp.sum_squares(cp.diff(a, 2))))
    assert solve(from_cvxpy(program)).objective == pytest.approx(program.solve(**TIGHT), rel=1e-7)
