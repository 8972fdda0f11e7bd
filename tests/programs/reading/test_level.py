"""Unknowns that cancel out of a program, as an intercept does in the gap between two means."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pusolve import InputError, from_cvxpy, solve
from pusolve.solvers import convex
from tests.programs.reading.oracle import TIGHT, assert_same_value

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
seeds = given(st.integers(0, 2**32))
quick = settings(max_examples=8, derandomize=True, deadline=None)


def data(seed):
    """Return features, balanced labels, and groups in each of which the labels are balanced."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(n := 2 * rng.integers(20, 200))
    return rng.normal(size=(n, 4)), (-1.0) ** order, np.eye(3)[order // 2 % 3]


LEVELS = {
    "intercept": lambda G: cp.Variable(),
    "column of ones": lambda G: np.ones((len(G), 2)) @ cp.Variable(2),
    "fixed effects": lambda G: G @ cp.Variable(3),
    "factors that add up to zero": lambda G: (b := cp.Variable()) * 0.1 + 0.2 * b - 0.3 * b,
}
GAPS = {
    "two means": lambda f, y: cp.mean(f[y > 0]) - cp.mean(f[y < 0]),
    "mean margin": lambda f, y: 2 * cp.mean(cp.multiply(y, f)),
    "product": lambda f, y: (2 * y / len(y)) @ f,
}


@pytest.mark.thinned
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("gap", GAPS)
@quick
@seeds
def test_the_widest_gap_of_means_is_along_their_difference(level, gap, seed):
    (X, y, G), w = data(seed), cp.Variable(4)
    goal = GAPS[gap](X @ w + LEVELS[level](G), y) - cp.sum_squares(w) / 2
    program, best = cp.Problem(cp.Maximize(goal), []), X[y > 0].mean(0) - X[y < 0].mean(0)
    assert program.solve(method="pusolve") == pytest.approx(best @ best / 2, rel=1e-8)
    assert w.value == pytest.approx(best, abs=1e-6)
    assert solve(from_cvxpy(program)).objective == pytest.approx(-best @ best / 2, rel=1e-8)


def test_a_slope_that_is_small_but_no_rounding_is_a_ray():
    (X, y, _), w, b = data(0), cp.Variable(4), cp.Variable()
    program = cp.Problem(cp.Minimize((y + 1e-11) @ (X @ w + b) + cp.sum_squares(w)))
    assert program.solve(method="pusolve") == -np.inf


SPELLINGS = {
    "gaps of groups": lambda f, w, y, M: (cp.sum_squares(w - 1), (M[1:] - M[0]) @ f >= 0.1),
    "beside a flat loss": lambda f, w, y, M: (
        cp.mean(cp.multiply(y, f)) + cp.mean(cp.pos(f - 1)) + cp.sum_squares(w),
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
@quick
@seeds
def test_what_rounding_leaves_of_a_column_of_ones_is_no_feature(name, seed):
    (X, y, G), v = data(seed), cp.Variable(5)
    scores = np.column_stack([X, np.ones(len(y))]) @ v
    objective, *constraints = SPELLINGS[name](scores, v[:4], y, (G / G.sum(0)).T)
    assert_same_value(cp.Problem(cp.Minimize(objective), constraints))


@quick
@seeds
def test_centred_scores_cannot_fit_a_constant(seed):
    (X, y, _), v = data(seed), cp.Variable(5)
    centred = (np.eye(len(y)) - 1 / len(y)) @ (np.column_stack([X, np.ones(len(y))]) @ v)
    program = cp.Problem(cp.Minimize(cp.sum_squares(centred - 1)))
    assert program.solve(method="pusolve") == pytest.approx(len(y), rel=1e-12)


def residuals(n):
    rng = np.random.default_rng(n)
    return np.column_stack([rng.normal(size=(n, 4)), np.ones(n)]), rng.normal(size=n)


def assert_quantile_fit(deviation, A, y, p):
    """The least gap between the mean of the worst fifth and the mean is a quantile's loss."""
    e = A @ cp.Variable(5) - y
    expected = cp.Problem(cp.Minimize(p @ cp.maximum(4 * e, -e))).solve(**TIGHT)
    assert cp.Problem(cp.Minimize(deviation)).solve(method="pusolve") == pytest.approx(expected)


@pytest.mark.parametrize("n", [4838, 6024])
def test_a_long_mean_keeps_the_dependence_of_two_intercepts(n):
    A, y = residuals(n)
    e = A @ cp.Variable(5) - y
    assert_quantile_fit(cp.cvar(e, 0.8) - cp.mean(e), A, y, np.full(n, 1 / n))


@pytest.mark.parametrize("miss", [-(2.0**-52), 2.0**-52, 2.0**-50])
def test_a_mean_that_the_user_rounded_opens_no_ray(miss):
    (A, y), v, level = residuals(200), cp.Variable(5), cp.Variable()
    tail = level + 5 * cp.mean(cp.pos(A @ v - y - level))
    mean = (A.mean(axis=0) * (1 + miss)) @ v - y.mean()
    assert_quantile_fit(tail - mean, A, y, np.full(200, 1 / 200))


@pytest.mark.parametrize("worst", [cp.max, lambda e: cp.cvar(e, 0.8)])
def test_a_deviation_from_the_mean_is_proven_at_the_first_attempt(worst, monkeypatch):
    calls, certify = [], convex.certify
    monkeypatch.setattr(convex, "certify", lambda *a, **k: calls.append(1) or certify(*a, **k))
    A, y = residuals(500)
    e = A @ cp.Variable(5) - y
    assert_same_value(cp.Problem(cp.Minimize(worst(e) - cp.mean(e))))
    assert 0 < len(calls) < 4


def test_a_cost_that_overflows_an_exact_sum_is_named():
    w = cp.Variable(3)
    with pytest.raises(InputError, match=r"data 1e\+305 holds"):
        from_cvxpy(cp.Problem(cp.Minimize(1e305 * cp.sum(w)), [w >= 1]))
