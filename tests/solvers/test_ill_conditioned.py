"""Columns that nearly depend on each other, and optima that are far smaller than the data."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.polynomial import chebyshev

from pusolve import Loss, NotConvergedError, Problem, group_lasso, mean_loss, register_cvxpy, solve

register_cvxpy()
x = np.linspace(0, 1, 400)
y = np.sin(6 * x) + 0.1 * np.random.default_rng(0).normal(size=400)


def pairs(e):
    return cp.norm(cp.vstack([e[::2], e[1::2]]), axis=0)


FITS = {
    "minimax": lambda e: (cp.norm(e, "inf"), []),
    "through the ends": lambda e: (cp.norm(e, "inf"), [e[0] == 0, e[-1] == 0]),
    "from above": lambda e: (cp.sum_squares(e), [e >= 0]),
    "cones": lambda e: (cp.max(pairs(e)), []),
    "groups": lambda e: (cp.sum(pairs(e)), []),
}


def fit(kind, A):
    objective, constraints = FITS[kind](A @ cp.Variable(A.shape[1]) - y)
    return cp.Problem(cp.Minimize(objective), constraints)


@pytest.mark.parametrize("kind", FITS)
def test_powers_fit_as_chebyshev_polynomials_do(kind):
    expected = fit(kind, chebyshev.chebvander(2 * x - 1, 12)).solve(solver="CLARABEL")
    assert fit(kind, np.vander(x, 13)).solve(method="pusolve") == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("loss", ["absolute", Loss.huber(0.01), Loss.quantile(0.9)])
def test_a_loss_on_powers_and_an_intercept_has_the_same_optimum(loss):
    bases = np.vander(x, 15)[:, :-1], chebyshev.chebvander(2 * x - 1, 14)[:, 1:]
    powers, orthogonal = (solve(Problem(mean_loss(loss, A, y), lam=0)) for A in bases)
    assert powers.objective == pytest.approx(orthogonal.objective, rel=1e-7)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_groups_of_raw_powers_are_solved_and_the_idle_one_is_zero(loss):
    A, groups = np.vander(100 * x, 13, True)[:, 1:], np.arange(12) // 2
    found = solve(Problem(mean_loss(loss, A, y), lam=1.0, penalty=group_lasso(groups)))
    Q, R = np.linalg.qr(A - A.mean(axis=0))
    basis, v, b = np.linalg.inv(R), cp.Variable(12), cp.Variable()
    miss, w = Q @ v + b - y, basis @ v
    risk = cp.mean(cp.square(miss) if loss == "squared" else cp.abs(miss))
    cost = risk + 2**0.5 * sum(cp.norm(w[groups == g]) for g in range(6))
    assert found.objective == pytest.approx(
        cp.Problem(cp.Minimize(cost)).solve("CLARABEL"), rel=1e-6
    )
    assert not found.coef[:2].any()


@pytest.mark.parametrize("degree", [8, 10, 12, 14])
def test_the_least_monic_polynomial_is_chebyshevs(degree):
    points = (1 + np.cos(np.linspace(0, np.pi, 20 * degree + 1))) / 2  # They hold its extremes.
    w = cp.Variable(degree)
    miss = points**degree - np.vander(points, degree) @ w
    found = cp.Problem(cp.Minimize(cp.norm(miss, "inf"))).solve(method="pusolve")
    assert found == pytest.approx(2.0 ** (1 - 2 * degree), rel=1e-8, abs=2e-14)


def window(degree, edge):
    """Return the program for the lowest side lobes past an edge, on a grid with their peaks."""
    peaks = np.cos(np.linspace(0, np.pi / 2, 12 * degree + 1))
    angles, w = 2 * np.arccos(peaks * np.cos(edge / 2)), cp.Variable(degree + 1)
    lobes = np.cos(np.outer(angles, np.arange(degree + 1))) @ w
    return cp.Problem(cp.Minimize(cp.max(cp.abs(lobes))), [cp.sum(w) == 1])


@pytest.mark.parametrize("degree", [10, 14, 16, 18])
def test_side_lobes_far_below_the_main_one_are_dolphs(degree):
    level = 1 / np.cosh(2 * degree * np.arccosh(1 / np.cos(0.5)))
    assert window(degree, 1.0).solve(method="pusolve") == pytest.approx(level, rel=1e-8, abs=2e-15)


@pytest.mark.parametrize(("taps", "edge"), [(16, 0.6), (24, 0.5)])
def test_a_stop_band_of_160_db_is_that_of_the_filter_in_balanced_units(taps, edge):
    def design(stop, keep):
        w = cp.Variable(taps)
        return cp.Problem(cp.Minimize(cp.norm(stop @ w, "inf")), [cp.abs(keep @ w - 1) <= 0.1])

    C = np.cos(np.outer(np.pi * x, np.arange(taps)))
    stop, keep = C[x > edge], C[x < 0.3]
    Q = np.linalg.qr(np.vstack([1e8 * stop, keep]))[0]
    expected = 1e-8 * design(Q[: len(stop)], Q[len(stop) :]).solve(solver="CLARABEL")
    assert design(stop, keep).solve(method="pusolve") == pytest.approx(expected, rel=1e-6, abs=0)


def test_side_lobes_below_rounding_count_as_zero():
    assert window(40, 1.0).solve(method="pusolve") < 1e-9


def test_a_stop_band_below_rounding_counts_as_zero():
    C, w = np.cos(np.outer(np.pi * x, np.arange(32))), cp.Variable(32)
    stop, keep = C[x > 0.6] @ w, C[x < 0.3] @ w
    program = cp.Problem(cp.Minimize(cp.max(cp.abs(stop))), [keep <= 1.1, keep >= 0.9])
    assert program.solve(method="pusolve") < 1e-9
    assert np.abs(keep.value - 1).max() <= 0.1 + 1e-9


def test_coefficients_that_float64_cannot_hold_are_named_as_the_cause():
    with pytest.raises(NotConvergedError, match=r"nearly depend on each other.*Chebyshev"):
        fit("minimax", np.vander(x, 19)).solve(method="pusolve")


@pytest.mark.parametrize("degree", [20, 24, 28])
def test_an_absent_intercept_stays_at_zero_under_qr(degree):
    problem = Problem(
        mean_loss("absolute", np.vander(2 * x - 1, degree), y), lam=0, fit_intercept=False
    )
    assert solve(problem, "interior_point", strict=False).intercept == 0


def test_an_unproven_answer_with_huge_coefficients_is_handed_over():
    program = fit("groups", np.vander(x, 24))
    assert program.solve(method="pusolve", strict=False) < fit("groups", np.vander(x, 13)).solve()


def test_a_named_solver_is_the_one_that_solves_again():
    problem = Problem(mean_loss("absolute", np.vander(x, 15)[:, :-1], y), lam=0)
    found = solve(problem, "augmented_lagrangian")
    assert found.solver == "augmented_lagrangian"
    assert any("orthonormal" in note for note in found.notes)
