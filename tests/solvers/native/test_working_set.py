"""The working set on portfolios: there is no loss, and zero breaks the budget."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import InputError, Problem, ball, bounds, l2, mean_score, solve, solve_path

D = 640
rng = np.random.default_rng(0)
ROOT = np.vstack([rng.normal(0.03, 0.05, (8, D)), rng.normal(0, 0.01, (D // 2, D))])
MEANS, ONES = rng.normal(0.05, 0.03, (1, D)), np.ones((1, D))
SIMPLEX = [bounds(0), bounds(1, 1, matrix=ONES)]


def portfolio(*constraints, lam=6.0):
    rest = {"constraints": [*SIMPLEX, *constraints], "fit_intercept": False}
    return Problem(-1 * mean_score(MEANS), penalty=l2(matrix=ROOT), lam=lam, **rest)


def test_a_planted_sparse_portfolio_is_found_at_every_value_of_a_path():
    """The means are chosen so that the conditions of optimality hold at λ = 2."""
    planted = np.where(np.arange(D) % 40 == 7, 1 / 16, 0.0)
    means = 2 * (ROOT @ planted) @ ROOT + 0.05 - rng.uniform(0.001, 0.01, D) * (planted == 0)
    problem = portfolio().replace(risk=-1 * mean_score(means[None]))
    path = solve_path(problem, [8.0, 4.0, 2.0])
    assert {(each.solver, each.status) for each in path} == {("working_set", "optimal")}
    assert path.coefs[2] == pytest.approx(planted, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("lam", "ours", "theirs"),
    [
        (0.0, ball(0.1, matrix=ROOT), lambda w: cp.norm(ROOT @ w) <= 0.1),
        (6.0, bounds(0.1, matrix=MEANS), lambda w: MEANS @ w >= 0.1),
        (6.0, bounds(None, 0.004), lambda w: w <= 0.004),  # No first set has a feasible point.
    ],
)
def test_it_agrees_with_a_program_written_by_hand(lam, ours, theirs):
    w = cp.Variable(D, nonneg=True)
    cost = lam / 2 * cp.sum_squares(ROOT @ w) - MEANS[0] @ w
    expected = cp.Problem(cp.Minimize(cost), [cp.sum(w) == 1, theirs(w)]).solve("CLARABEL")
    found = solve(portfolio(ours, lam=lam), solver="working_set")
    assert found.objective == pytest.approx(expected, abs=1e-8)


def test_a_return_that_no_asset_has_is_infeasible():
    problem = portfolio(bounds(MEANS.max() + 0.01, matrix=MEANS))
    assert solve(problem, solver="working_set", strict=False).status == "infeasible"


def test_it_declines_where_zero_breaks_many_rows():
    with pytest.raises(InputError, match="many rows of the constraints exclude"):
        solve(portfolio(bounds(0.001, matrix=ROOT[:50])), solver="working_set")
