"""Quadratics in a box under one row: the duals of kernel machines, and portfolios."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from pusolve import from_cvxpy, register_cvxpy, solve
from pusolve.solvers.native import model
from tests.programs.reading.oracle import TIGHT

register_cvxpy()


def classes(n, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(n, d))
    return X, np.sign(X[:, 0] + rng.normal(size=n))


def svm_dual(K, y, C):
    a = cp.Variable(len(y))
    cost = cp.quad_form(cp.multiply(a, y), cp.psd_wrap(K)) / 2 - cp.sum(a)
    return from_cvxpy(cp.Problem(cp.Minimize(cost), [a >= 0, a <= C, y @ a == 0]))


@pytest.fixture
def no_other_way(monkeypatch):
    monkeypatch.delattr(model, "by_dual")


@pytest.mark.usefixtures("no_other_way")
@pytest.mark.parametrize("C", [0.1, 1.0, 30.0])
def test_the_dual_of_a_kernel_machine_is_libsvms(C):
    X, y = classes(250, 10)
    K = rbf_kernel(X)
    found, peer = solve(svm_dual(K, y, C)), SVC(C=C, kernel="precomputed", tol=1e-10).fit(K, y)
    assert found.solver == "active_set"
    assert np.array_equal(np.flatnonzero(found.coef), np.sort(peer.support_))
    assert (y * found.coef)[peer.support_] == pytest.approx(peer.dual_coef_[0], abs=1e-4 * C)


def test_an_active_set_that_gives_up_leaves_the_same_answer(monkeypatch):
    X, y = classes(200, 10)
    expected = solve(problem := svm_dual(rbf_kernel(X), y, 1.0))
    monkeypatch.setattr(model, "_LEAST_WORK", -np.inf)
    found = solve(problem)
    assert found.solver == "active_set"
    assert found.coef == pytest.approx(expected.coef, abs=1e-9)


@pytest.mark.usefixtures("no_other_way")
@pytest.mark.parametrize(
    "rule",
    [
        lambda total: total == 1,
        lambda total: total >= 1,
        lambda total: total <= 0.01,
        lambda total: total <= 1e3,
    ],
)
@pytest.mark.parametrize("gain", [0.0, 1.0])
def test_a_budget_has_clarabels_multiplier_whether_or_not_it_binds(rule, gain):
    returns = np.random.default_rng(0).normal(0.01, 1.0, size=(400, 160))
    w = cp.Variable(160)
    cost = cp.quad_form(w, np.cov(returns.T)) - gain * returns.mean(axis=0) @ w
    program = cp.Problem(cp.Minimize(cost), [budget := rule(cp.sum(w)), w >= 0, w <= 0.05])
    expected = program.solve(**TIGHT), float(budget.dual_value)
    found = program.solve(method="pusolve"), float(budget.dual_value)
    assert found == pytest.approx(expected, abs=1e-7)
    assert program.solver_stats.extra_stats.solver == "active_set"
