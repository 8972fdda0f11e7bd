"""The worst of several norms or sums of squares, and other programs with many cones."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import InputError, cvxpy_method, from_cvxpy
from tests.programs.reading.oracle import assert_duals_are_optimal, assert_same_value

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.fixture
def solves(monkeypatch):
    """The problems that the method solves."""
    seen, solve = [], cvxpy_method.solve
    monkeypatch.setattr(cvxpy_method, "solve", lambda p, **k: seen.append(p) or solve(p, **k))
    return seen


def planted(n_cones, n_rows, d, unit):
    """Return residuals of w, a cost, and the norms at the optimum. Half of the cones bind there."""
    rng = np.random.default_rng(n_cones)
    A, best = unit * rng.normal(size=(n_cones, n_rows, d)), rng.normal(size=d)
    misses = unit * rng.normal(size=(n_cones, n_rows))
    mu = rng.uniform(1, 2, n_cones) * (np.arange(n_cones) % 2 == 0)
    cost, w = -2 * np.einsum("k,ki,kij->j", mu, misses, A), cp.Variable(d)
    residuals = [a @ w - (a @ best - miss) for a, miss in zip(A, misses, strict=True)]
    return w, residuals, cost, best, np.linalg.norm(misses, axis=1) * np.where(mu, 1, 1.5), mu


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("shape", [(3, 8, 5), (14, 120, 20)])
@pytest.mark.parametrize("is_squared", [False, True])
def test_a_planted_optimum_is_proven_in_one_solve(solves, unit, shape, is_squared):
    """A proof must move the duals of long cones along their sides, where they have room."""
    w, residuals, cost, best, norms, mu = planted(*shape, unit)
    tilt = unit * cp.sum(w - best)  # It makes no limit a ball.
    if is_squared:
        limits = [
            cp.sum_squares(z) <= r * r + unit * tilt for z, r in zip(residuals, norms, strict=True)
        ]
        cost = cost + mu.sum() * unit**2
    else:
        limits = [cp.norm(z) <= r + tilt for z, r in zip(residuals, norms, strict=True)]
        cost = cost + (mu := 2 * mu * norms).sum() * unit
    program = cp.Problem(cp.Minimize(cost @ w), limits)
    assert program.solve(method="pusolve") == pytest.approx(cost @ best, rel=1e-8)
    assert program.solver_stats.extra_stats.lower_bound <= cost @ best + 1e-12 * abs(cost @ best)
    assert w.value == pytest.approx(best, abs=1e-6)
    assert np.hstack([each.dual_value for each in limits]) == pytest.approx(mu, abs=1e-5 * max(mu))
    assert len(solves) == 1


@pytest.mark.parametrize("atom", [cp.norm, cp.sum_squares])
def test_the_worst_of_some_fits_on_a_simplex_has_clarabels_value_and_duals(solves, atom):
    w, residuals, *_ = planted(6, 9, 7, 1.0)
    program = cp.Problem(cp.Minimize(cp.maximum(*map(atom, residuals))), [w >= 0, cp.sum(w) == 1])
    assert_same_value(program)
    assert_duals_are_optimal(program)
    assert len(solves) == 1


def test_the_worst_of_some_norms_needs_one_unknown_and_one_constraint():
    _, residuals, *_ = planted(6, 9, 7, 1.0)
    problem = from_cvxpy(cp.Problem(cp.Minimize(cp.maximum(*map(cp.norm, residuals)))))
    assert (problem.n_features, len(problem.constraints)) == (8, 1)


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7])
def test_squares_far_below_their_data_keep_their_digits(gap):
    """A cone would add the square of the gap to that of 1, and lose it."""
    w = cp.Variable()
    program = cp.Problem(cp.Minimize(cp.maximum(cp.square(w - 1), cp.square(w - 1 - gap))))
    assert program.solve(method="pusolve") == pytest.approx(gap**2 / 4, rel=1e-7, abs=0)


@pytest.mark.parametrize("budget", [1e-6, 1.0, 1e6])
def test_the_size_of_a_worst_variance_is_guessed_from_the_budget(solves, budget):
    w, scales = cp.Variable(2), np.array([[1.0, 3.0], [3.0, 1.0]])
    worst = cp.maximum(*(cp.quad_form(w, np.diag(each)) for each in scales))
    program = cp.Problem(cp.Minimize(worst), [cp.sum(w) == budget])
    assert program.solve(method="pusolve") == pytest.approx(budget**2, rel=1e-8, abs=0)
    assert program.constraints[0].dual_value == pytest.approx(-2 * budget, rel=1e-6, abs=0)
    assert len(solves) == 1


@pytest.mark.parametrize("penalty", [lambda w: 0, lambda w: cp.norm1(w) / 100])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_norm_of_losses_on_dummies_and_twins(penalty, is_grouped):
    rng, w = np.random.default_rng(0), cp.Variable(7)
    X = np.c_[rng.normal(size=(60, 3))[:, [0, 0, 1, 2]], np.eye(3)[np.arange(60) % 3]]
    losses = cp.huber(X @ w + cp.Variable() - X[:, 1:5].sum(axis=1) - rng.normal(size=60))
    sums = np.kron(np.eye(6), np.ones(10)) @ losses if is_grouped else losses
    assert_same_value(cp.Problem(cp.Minimize(cp.norm(sums) + penalty(w))))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_bad_data_in_a_square_is_named(bad):
    w, A = cp.Variable(2), np.array([[1.0, bad], [2.0, 1.0], [1.0, 3.0]])
    worst = cp.maximum(cp.sum_squares(A @ w - 1), cp.sum_squares(w), cp.square(w[0] - 1))
    with pytest.raises(InputError, match="holds NaN, infinity or a value beyond"):
        cp.Problem(cp.Minimize(worst)).solve(method="pusolve")
