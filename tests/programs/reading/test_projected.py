"""Programs that take means or fits out of their residuals, which leaves columns of rounding."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import Problem, mean_loss, quadratic


def panel(seed):
    """Return covariates, a full set of dummies and a target."""
    rng = np.random.default_rng(seed)
    n, k = rng.integers(100, 400), rng.integers(2, 8)
    X, G = rng.normal(size=(n, 4)), np.eye(k)[rng.permutation(n) % k]
    return X, G, X[:, 0] + G @ rng.normal(size=k) + rng.normal(size=n)


def by_a_pseudoinverse(e, G):
    return (np.eye(len(G)) - G @ np.linalg.pinv(G)) @ e


def by_group_means(e, G):
    return e - G @ ((G / G.sum(axis=0)).T @ e)


def by_a_basis(e, G):
    Q = np.linalg.qr(G)[0]
    return e - Q @ (Q.T @ e)


def by_centring(e, G):
    return (np.eye(len(G)) - 1 / len(G)) @ e


def by_a_weighted_mean(e, G):
    return e - np.random.default_rng(0).dirichlet(np.ones(len(G))) @ e


def least(cost, *constraints, **how):
    return cp.Problem(cp.Minimize(cost), constraints).solve(**how or {"method": "pusolve"})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loss", [cp.sum_squares, cp.norm1])
@pytest.mark.parametrize("removed", [by_a_pseudoinverse, by_group_means, by_a_basis])
def test_effects_that_are_projected_away_fit_nothing(removed, loss, seed):
    (X, G, y), w = panel(seed), cp.Variable(4)
    expected = least(loss(removed(X, G) @ w - removed(y, G)), solver="CLARABEL")
    found = least(loss(removed(X @ w + G @ cp.Variable(G.shape[1]) - y, G)))
    assert found == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("removed", [by_centring, by_a_weighted_mean])
def test_centred_dummies_fit_as_they_do_without_one_of_them(removed, seed):
    X, G, y = panel(seed)
    A = np.c_[X, G]
    expected = np.linalg.lstsq(removed(A[:, :-1], G), removed(y, G))[1][0]
    found = least(cp.sum_squares(removed(A @ cp.Variable(A.shape[1]) - y, G)))
    assert found == pytest.approx(expected, rel=1e-10)


def test_a_row_in_tiny_units_is_kept_where_the_other_rows_cancel():
    w, A = cp.Variable(2), np.array([[1.0, 1.0], [2e-20, 2e-20]])
    assert least(w[0], A @ w - A * [[1], [0.5]] @ w >= [0, 3e-20], w[1] == 0) == pytest.approx(3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("miss", [0.0, 1e-9])
@pytest.mark.parametrize(
    "identity",
    [
        lambda e, G: 0 * e[0] + 0.1 + 0.2 - 0.3,
        lambda e, G: cp.sum(by_centring(e, G)),
        lambda e, G: cp.mean(e - cp.mean(e)),
        lambda e, G: G.T @ by_a_pseudoinverse(e, G),
        lambda e, G: cp.hstack([e[0], 0.1 + 0 * e[1]]) * 3 - cp.hstack([3 * e[0], 0.3]),
    ],
)
def test_a_constraint_that_always_holds_does_so_despite_rounding(identity, miss, seed):
    (X, G, y), w = panel(seed), cp.Variable(4)
    found = least(cp.sum_squares(X @ w - y), identity(X @ w - y, G) == miss)
    assert found == pytest.approx(np.inf if miss else np.linalg.lstsq(X, y)[1][0], rel=1e-10)


def test_only_a_term_that_is_present_lends_its_rounding_to_the_rank():
    X, _, y = panel(0)
    problem = Problem(mean_loss("squared", X, y), penalty=quadratic(np.ones((4, 4))), lam=1.0)
    forms = (problem.lowered().forms(lam)[0] for lam in (0.0, 1.0))
    assert [any(part.source.is_computed for part in form.parts) for form in forms] == [False, True]
