"""Newton steps under a few rows of kinks and walls, which are found through their dual."""

from unittest import mock

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pusolve as ps
from pusolve.solvers.native import model


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["squared", "logistic"]), st.booleans())
def test_a_few_rows_need_no_interior_point(seed, loss, is_simplex):
    rng, d = np.random.default_rng(seed), 8
    X = rng.normal(size=(4000, d)) + rng.normal(size=(4000, 1))
    y = np.sign(X @ rng.normal(size=d) + 3 * rng.normal(size=4000))
    D, w = np.diff(np.eye(d), axis=0), cp.Variable(d)
    if is_simplex:
        constraints = [ps.bounds(0), ps.bounds(1, 1, matrix=np.ones((1, d)))]
        rules = [w >= 0, cp.sum(w) == 1]
    else:
        constraints, rules = [ps.bounds(0, matrix=D[:3])], [D[:3] @ w >= 0]
    penalty = ps.l1() + ps.l1(matrix=D)
    problem = ps.Problem(
        ps.mean_loss(loss, X, y), lam=0.01, penalty=penalty, constraints=constraints
    )
    with mock.patch.object(model, "is_light", side_effect=AssertionError):
        found = ps.solve(problem)
    # The answer minimises the sharp terms plus the loss's tangent there, as only an optimum does.
    f = X @ found.coef + found.intercept
    slopes = 2 * (f - y) if loss == "squared" else -y / (1 + np.exp(y * f))
    cost = (slopes @ X / 4000) @ w + 0.01 * (cp.norm1(w) + cp.norm1(D @ w))
    least = cp.Problem(cp.Minimize(cost), [*rules, cp.abs(w) <= 9]).solve(solver="HIGHS")
    w.value = found.coef
    assert cost.value == pytest.approx(least, abs=1e-7) and abs(slopes.mean()) < 1e-10
    assert found.violation < 1e-12


def test_screening_takes_a_risk_that_is_zero_at_zero():
    rng, d = np.random.default_rng(0), 10
    returns = rng.normal(4e-4, 0.01, (3000, 1)) + rng.normal(2e-4, 0.015, (3000, d))
    w, level = cp.Variable(d, nonneg=True), cp.Variable()
    cvar = level + cp.mean(cp.pos(-returns @ w - level)) / 0.05
    program = cp.Problem(cp.Minimize(cvar), [cp.sum(w) == 1])
    found = ps.solve(ps.from_cvxpy(program), "screening")
    assert found.objective == pytest.approx(program.solve(solver="HIGHS"), rel=1e-7)
    assert found.iterations < 100


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1, 2]), st.sampled_from([0.0, 0.05]), st.booleans())
def test_a_ball_of_coefficients_needs_no_interior_point(seed, norm, lam, is_positive):
    rng, d = np.random.default_rng(seed), 8
    X = rng.normal(size=(60, d)) + rng.normal(size=(60, 1))
    y, radius = X @ rng.normal(size=d) + rng.normal(size=60), 10 ** rng.uniform(-2, 1.3)
    constraints = [ps.ball(radius, norm), *[ps.bounds(0)] * is_positive]
    risk = ps.mean_loss("squared", X, y)
    with mock.patch.object(model, "is_light", side_effect=AssertionError):
        found = ps.solve(ps.Problem(risk, lam=lam, penalty=ps.l1(), constraints=constraints))
    w, b = cp.Variable(d, nonneg=is_positive), cp.Variable()
    cost = cp.sum_squares(X @ w + b - y) / 60 + lam * cp.norm1(w)
    expected = cp.Problem(cp.Minimize(cost), [cp.norm(w, norm) <= radius]).solve(solver="CLARABEL")
    assert (found.solver, found.objective) == ("active_set", pytest.approx(expected, rel=1e-6))
