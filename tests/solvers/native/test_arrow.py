"""Many columns that share no row, beside a few dense ones."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

import pusolve as ps
from pusolve.linalg.sparse import factor, least_eigenvalue
from pusolve.rows import Block
from pusolve.solvers.native import saddle
from pusolve.solvers.native.arrow import Arrow, ArrowSystem


def effects(rng, n, groups, d):
    """Dense columns, and a slope for each group that some rows lack, in any order."""
    values = rng.uniform(1, 2, n) * (rng.random(n) < 0.9)
    own = sparse.csr_array((values, (np.arange(n), np.arange(n) % groups)))
    own.eliminate_zeros()
    X = sparse.hstack([own, sparse.csr_array(rng.normal(size=(n, d)))], "csr")
    return X[:, rng.permutation(groups + d)]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 6), st.integers(0, 3))
def test_the_system_agrees_with_dense_normal_equations(seed, d, n_long):
    rng = np.random.default_rng(seed)
    X = sparse.vstack([effects(rng, 700 - n_long, 80, d), rng.random((n_long, 80 + d))], "csr")
    block = Block(X, 1.0, -1.0, one=1.0 * (rng.random(700) < 0.5))
    D, ridge = 10 ** rng.uniform(-3, 3, 700), rng.choice([0.0, 2.0], 81 + d)
    t, c, A = rng.normal(size=700), rng.normal(size=81 + d), block.design()
    arrow = Arrow.of(block)
    assert (len(arrow.lone), len(arrow.long)) == (80, n_long)
    theta, misfit = ArrowSystem(arrow, D, ridge).solve(t, c)
    exact = np.linalg.solve(A.T * D @ A + np.diag(ridge), A.T @ (D * t) - c)
    assert theta == pytest.approx(exact, abs=1e-8)
    assert misfit == pytest.approx(A @ exact - t, abs=1e-8)


def test_a_median_fit_with_fixed_effects_agrees_with_a_linear_program():
    rng = np.random.default_rng(0)
    X, y = effects(rng, 600, 100, 4), rng.standard_t(2, 600)
    problem = ps.Problem(ps.mean_loss("absolute", X, y), lam=0, fit_intercept=False)
    dual = optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(104), bounds=(-1 / 600, 1 / 600))
    assert ps.solve(problem, solver="interior_point").objective == pytest.approx(-dual.fun, 1e-9)


@pytest.mark.parametrize("diagonal", [0.5, np.linspace(0, 2, 1500)])
def test_the_gram_matrix_of_dense_columns_beside_indicators(diagonal):
    rng = np.random.default_rng(1)
    block = Block(effects(rng, 1500, 200, 12), 1.0, -1.0, one=rng.random(1500))
    A = block.design()
    assert np.allclose(block.gram(diagonal), A.T * diagonal @ A, rtol=0, atol=1e-10)


def test_full_columns_are_factored_last_and_the_least_eigenvalue_is_bounded():
    X = effects(np.random.default_rng(2), 2000, 400, 5)
    factors, rhs = factor(gram := X.T @ X), np.arange(405.0)
    exact = np.linalg.eigvalsh(gram.toarray())[0]
    assert factors.L.nnz <= 6 * 405
    assert gram @ factors.solve(rhs) == pytest.approx(rhs, abs=1e-8)
    assert exact / 5 < least_eigenvalue(gram, factors) < exact


def test_a_hard_margin_on_many_rows_takes_few_steps():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2000, 20)) + 0.5 * rng.normal(size=(2000, 1))
    A = np.sign(X @ (rng.normal(size=20) * (np.arange(20) % 3 == 0)))[:, None] * X
    margins = [ps.bounds(lower=1, matrix=A)]
    problem = ps.Problem(ps.mean_score(0 * X[:1]), lam=1, constraints=margins, fit_intercept=False)
    found = ps.solve(problem, solver="interior_point")
    assert found.iterations < 50
    w = cp.Variable(20)
    cp.Problem(cp.Minimize(cp.sum_squares(w)), [A @ w >= 1]).solve(solver="CLARABEL")
    assert found.coef == pytest.approx(w.value, rel=1e-5, abs=1e-5)


def test_rows_without_curvature_are_no_part_of_a_sparse_factorisation(monkeypatch):
    seen, X = [], effects(np.random.default_rng(3), 300, 100, 1)
    monkeypatch.setattr(saddle, "factor", lambda matrix, *_, **__: seen.append(matrix))
    D = 1.0 * (np.arange(300) < 10)
    saddle.SaddleSystem(
        Block(X, 1.0, -1.0, one=0.0), D, np.ones(102), np.ones(102), 1e-11, "sparse"
    )
    assert seen[0].nnz == 2 * X[:10].nnz + 102 + 300
