"""The hinge of Crammer and Singer: each row's largest score with a margin, less its label's."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import from_cvxpy
from pusolve.problems import MeanScore
from tests.programs.reading.oracle import assert_duals_are_optimal, assert_same_value

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def by_axis(S, Y):
    return cp.max(S + 1 - Y, axis=1), []


def by_class(S, Y):
    return cp.maximum(*(S[:, k] + 1 - Y[:, k] for k in range(Y.shape[1]))), []


def by_least(S, Y):
    return -cp.min(Y.T - 1 - S.T, axis=0), []


def with_slacks(S, Y):
    top = cp.Variable(len(Y))
    return top, [top[:, None] >= S + 1 - Y]


def program(spelling, n, d, K, penalty=lambda W: 0, own=1.0):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(n, d)), rng.choice([0.1, 0.7], n) / n
    Y = np.eye(K)[(X @ rng.normal(size=(d, K)) + rng.gumbel(size=(n, K))).argmax(axis=1)]
    S = X @ (W := cp.Variable((d, K))) + cp.Variable((1, K))
    largest, rules = spelling(S, Y)
    loss = weight @ largest - own * cp.sum(cp.multiply(weight[:, None] * Y, S))
    return cp.Problem(cp.Minimize(loss + 0.003 * penalty(W)), rules)


@pytest.mark.thinned
@pytest.mark.parametrize("spelling", [by_axis, by_class, by_least, with_slacks])
@pytest.mark.parametrize("shape", [(90, 4, 2), (90, 4, 3), (20, 30, 3), (60, 2, 18)])
def test_the_labels_scores_go_into_the_largest(spelling, shape):
    fit = program(spelling, *shape)
    assert_same_value(fit)
    assert fit.solver_stats.extra_stats.assumptions == ()
    if fit.constraints:
        # Each row's duals share out its weight among the classes whose scores are the largest.
        shares, data = fit.constraints[0].dual_value, fit.objective.expr.constants()
        weight = next(each.value for each in data if each.shape == shape[:1])
        assert shares.sum(axis=1) == pytest.approx(weight, abs=1e-9)
        assert np.abs(shares * fit.constraints[0].expr.value).max() < 1e-8


@pytest.mark.parametrize("K", [2, 4])
def test_the_duals_of_the_slacks_are_those_of_their_own_classes(K):
    fit = program(with_slacks, 80, 3, K, cp.sum_squares)
    _, (theirs,) = assert_same_value(fit)
    assert fit.constraints[0].dual_value == pytest.approx(theirs, abs=1e-6)


def test_a_linear_term_that_is_no_labels_score_stays():
    fit = program(with_slacks, 50, 3, 3, cp.sum_squares, own=0.9)
    fit = cp.Problem(fit.objective, [*fit.constraints, *(v >= -2 for v in fit.variables())])
    assert_same_value(fit)
    assert_duals_are_optimal(fit)


def test_two_classes_come_to_a_plain_hinge():
    assert not list(from_cvxpy(program(by_axis, 30, 3, 2)).statement.atoms(MeanScore))


@pytest.mark.parametrize("solver", ["auto", "interior_point"])
def test_an_l1_penalty_on_an_even_number_of_classes_leaves_ties_and_is_proven(solver):
    fit = program(by_axis, 1200, 12, 4, lambda W: cp.sum(cp.abs(W)))
    expected = fit.solve(solver="CLARABEL")
    assert fit.solve(method="pusolve", solver=solver) == pytest.approx(expected, rel=1e-7)
    assert len(fit.solver_stats.extra_stats.notes) <= 1
    assert fit.solver_stats.num_iters < 35


def raw(n=500, d=10, K=3):
    """Columns in uneven units and away from zero, with their labels and the model's variables."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n, d))
    Y = np.eye(K)[(Z @ rng.normal(size=(d, K)) + rng.gumbel(size=(n, K))).argmax(axis=1)]
    X = (Z + rng.uniform(0, 5, d)) * np.logspace(-1, 2.5, d)
    return X, Y, cp.Variable((d, K)), cp.Variable((1, K))


@pytest.mark.parametrize("axis", [None, 1])
def test_with_norms_on_raw_columns(axis):
    X, Y, W, b = raw()
    loss = cp.mean(by_axis(S := X @ W + b, Y)[0]) - cp.sum(cp.multiply(Y, S)) / len(X)
    norms = cp.sum(cp.norm(W, "fro" if axis is None else 2, axis=axis))
    assert_same_value(cp.Problem(cp.Minimize(loss + 0.01 * norms)))


def test_as_a_limit_on_an_l1_objective():
    X, Y, W, b = raw()
    loss = cp.mean(by_axis(S := X @ W + b, Y)[0]) - cp.sum(cp.multiply(Y, S)) / len(X)
    assert_same_value(cp.Problem(cp.Minimize(cp.sum(cp.abs(W))), [loss <= 0.7]))


@pytest.mark.parametrize("ridge", [0.0, 0.01])
def test_with_the_labels_multiplied_out(ridge):
    X, Y, W, b = raw()
    X = X / X.std(axis=0)
    own = cp.sum(cp.multiply(X.T @ Y, W)) + b[0] @ Y.sum(axis=0)
    loss = (cp.sum(by_axis(X @ W + b, Y)[0]) - own) / len(X)
    assert_same_value(fit := cp.Problem(cp.Minimize(loss + ridge * cp.sum_squares(W))))
    assert fit.solver_stats.extra_stats.assumptions == ()
