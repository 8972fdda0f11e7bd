"""Thousands of coefficients that only their differences and far fewer scattered rows hold."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import pusolve as ps
from pusolve.linalg.sparse import factor, factoring_flops
from pusolve.solvers import no_solution


def differences(d, order):
    steps, offsets = np.diff(np.eye(order + 1), order)[:, 0], range(order + 1)
    return sparse.diags_array(steps, offsets=offsets, shape=(d - order, d), format="csr")


def scattered(n, d, length):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.normal(size=(n, d)) * (rng.random((n, d)) < length / d))
    truth = np.interp(np.arange(d), np.linspace(0, d, 6), [0, 3, 1, 4, 4.5, 2])
    return X, X @ truth + rng.normal(size=n)


def fused(loss, X, y, order):
    penalty = ps.l1(matrix=differences(X.shape[1], order))
    risk = len(y) * ps.mean_loss(loss, X, y)
    return ps.Problem(risk, lam=5, penalty=penalty, fit_intercept=False)


def test_clarabel_does_not_stall_on_second_differences():
    X, y = scattered(300, 3000, 30)
    found, w = ps.solve(fused("squared", X, y, 2)), cp.Variable(3000)
    program = cp.Problem(cp.Minimize(cp.sum_squares(X @ w - y) + 5 * cp.norm1(cp.diff(w, 2))))
    assert found.objective == pytest.approx(program.solve(solver="CLARABEL"), rel=1e-6)
    assert (found.solver, len(found.notes)) == ("cvxpy:clarabel", 1)


def test_short_scattered_rows_are_a_border():
    A = sparse.vstack([scattered(300, 3000, 10)[0], differences(3000, 2)], format="csr")
    assert factoring_flops(A) < 3000**3 / 6


def test_a_long_chain_of_second_differences_stays_a_band():
    rng, n, D = np.random.default_rng(0), 2000, differences(2000, 2)
    rows = sparse.vstack([rng.normal(size=(20, n)), D])
    K = sparse.block_array(
        [[1e-16 * sparse.eye_array(n), rows.T], [rows, -sparse.eye_array(n + 18)]]
    )
    factors, x = factor(K, 0.01), rng.normal(size=2 * n + 18)
    found = factors.solve(K @ x)  # A band may cost half the digits, which a refinement restores.
    assert found + factors.solve(K @ (x - found)) == pytest.approx(x, abs=1e-9)
    assert len(factors._thick) < 60


def test_rows_that_hold_the_level_show_that_a_fused_fit_is_attained(monkeypatch):
    X, y = scattered(200, 2100, 30)
    monkeypatch.setattr(no_solution, "_recession", lambda *_: pytest.fail("a ray was looked for"))
    assert ps.solve(fused("logistic", X, np.sign(y), 1)).status == "optimal"


def test_a_level_that_separates_the_rows_is_a_ray():
    X, y = scattered(100, 600, 30)
    y = np.sign(y)
    problem = fused("logistic", sparse.diags_array(y) @ abs(X), y, 1)
    assert problem.lowered().form(5).is_structured
    assert ps.solve(problem, strict=False).status == "unattained"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 2), st.integers(0, 3), st.sampled_from([5, 40]), st.integers(0, 55))
def test_a_chain_is_held_by_no_fewer_rows_than_its_order(order, count, length, first):
    X, y = scattered(60, 300, length)
    form = fused("logistic", X, np.sign(y), order).lowered().form(5)
    unfaded = np.isin(np.arange(60), first + np.arange(count))
    rows = sparse.vstack([X[unfaded], differences(300, order)]).toarray()
    rows /= np.linalg.norm(rows, axis=0)
    values = np.linalg.eigvalsh(rows.T @ rows)

    def holds(part, block):
        return unfaded if len(block) == 60 else 1.0

    count = no_solution._nullity(form, holds, np.arange(300), 1e-11)
    assert np.sum(values < 1e-13) <= count <= np.sum(values < 1e-9)


def test_a_level_that_only_separated_rows_see_is_proven():
    """The other rows sum to zero, so the infimum is their optimum."""
    X, y = scattered(100, 600, 30)
    steps = X[:, 1:] @ differences(600, 1)
    steps.data = np.rint(8 * steps.data)
    steps -= sparse.csr_array((steps.sum(axis=1), (range(100), [0] * 100)), steps.shape)
    rows, labels = sparse.vstack([steps, abs(X[:5])], format="csr"), np.r_[np.sign(y), [1] * 5]
    found = ps.solve(fused("logistic", rows, labels, 1), strict=False)
    w = cp.Variable(600)
    least = cp.sum(cp.logistic(-cp.multiply(np.sign(y), steps @ w))) + 5 * cp.tv(w)
    expected = cp.Problem(cp.Minimize(least)).solve(solver="CLARABEL")
    assert found.excess <= 1e-8 * found.scale and found.objective == pytest.approx(expected, 1e-7)
