"""The interior point on a few 2-norms, balls and cones."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pusolve import (
    InputError,
    Problem,
    ball,
    from_cvxpy,
    group_lasso,
    mean_loss,
    register_cvxpy,
    solve,
)

register_cvxpy()
KINDS = {
    "norm": lambda z, w, t: (cp.norm(z), []),
    "ball": lambda z, w, t: (0, [cp.norm(z) <= t]),
    "cone": lambda z, w, t: (0, [cp.norm(z) <= t + w[0]]),
    "ℓ₁ ball": lambda z, w, t: (0, [cp.norm1(z) <= t * z.size**0.5]),
    "idle ball": lambda z, w, t: (0, [cp.norm(z) <= 1000 * t]),
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=3),
    st.sampled_from([(40, 8), (10, 30), (20, 450)]),
)
def test_it_agrees_with_clarabel_in_few_steps(seed, kinds, shape):
    rng, w = np.random.default_rng(seed), cp.Variable(shape[1])
    inside, cost, limits = rng.uniform(0, 1, shape[1]), cp.norm1(w) / 10, []
    for kind in kinds:
        A, noise = rng.normal(size=shape), rng.normal(size=shape[0])
        term, own = KINDS[kind](A @ (w - inside) - noise, w, 1.5 * np.linalg.norm(noise))
        cost, limits = cost + term, limits + own
    program = cp.Problem(cp.Minimize(cost), limits)
    found = solve(from_cvxpy(program), solver="interior_point", progress=(lines := []).append)
    assert found.objective == pytest.approx(program.solve("CLARABEL"), rel=1e-6, abs=1e-7)
    gaps = [line.split(",")[0] for line in lines]  # A path that fails is followed once more.
    assert max(np.diff([*np.flatnonzero(np.array(gaps) == gaps[0]), len(gaps)])) < 40


def test_a_planted_sparse_signal_is_the_least_in_its_residual_ball():
    """The residual is chosen so that its correlations are the signal's signs, and else less."""
    rng = np.random.default_rng(0)
    A, signal = rng.normal(size=(120, 900)), np.append(rng.normal(size=4), np.zeros(896))
    residual = np.linalg.lstsq(A[:, :4].T, np.sign(signal[:4]))[0]
    assert np.abs(residual @ A[:, 4:]).max() < 1
    w = cp.Variable(900)
    limit = cp.norm(A @ (w - signal) - residual) <= np.linalg.norm(residual)
    (program := cp.Problem(cp.Minimize(cp.norm1(w)), [limit])).solve(method="pusolve")
    assert program.solver_stats.extra_stats.solver == "interior_point"
    assert w.value == pytest.approx(signal, rel=1e-9, abs=0)
    assert limit.dual_value == pytest.approx(np.linalg.norm(residual), rel=1e-7)


def test_the_nearest_point_of_an_l1_ball_has_exact_zeros():
    risk = mean_loss("squared", np.eye(4), np.array([3.0, -2.5, 1.0, 0.5]))
    problem = Problem(risk, lam=0.0, constraints=[ball(1.5, 1)], fit_intercept=False)
    assert solve(problem, solver="interior_point").coef == pytest.approx(
        [1, -0.5, 0, 0], abs=0, rel=1e-12
    )


@given(st.integers(0, 999), st.permutations(range(3)))
def test_groups_on_orthogonal_columns_are_shrunk_or_exactly_zero(seed, names):
    y = np.random.default_rng(seed).normal(size=(3, 2))
    y *= np.array([[0.5], [1.5], [3.0]]) / np.linalg.norm(y, axis=1, keepdims=True)
    penalty = group_lasso(np.repeat(names, 2), np.ones(3))
    risk = 3 * mean_loss("squared", np.eye(6), y.ravel())
    found = solve(Problem(risk, lam=1.0, penalty=penalty, fit_intercept=False), "interior_point")
    assert found.coef == pytest.approx((y * [[0], [1 / 3], [2 / 3]]).ravel(), abs=0, rel=1e-9)


def test_it_declines_groups_whose_columns_lie_apart():
    risk = mean_loss("squared", np.eye(3), np.arange(3.0))
    problem = Problem(risk, lam=0.1, penalty=group_lasso([0, 1, 0]))
    with pytest.raises(InputError, match="unbroken groups"):
        solve(problem, solver="interior_point")
