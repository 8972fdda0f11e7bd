"""No point and no hint, however bad, may give a bound above the optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pusolve import (
    Answer,
    NotConvergedError,
    Problem,
    RidgeProblem,
    bounds,
    l2,
    mean_loss,
    mean_score,
    solve,
)
from pusolve.certificate import Iterate, Multipliers, certify
from tests.planted import PU_LOSSES, plant, pu_dual_bound

KINDS = ("ridge", *PU_LOSSES)


class Says:
    """A solver that calls whatever it was given optimal."""

    name = "says"

    def __init__(self, *model, **extras):
        self.answer = Answer(*model, **extras)

    def solve(self, problem, *, tol, time_limit, start):
        return self.answer


@settings(max_examples=60)
@given(
    kind=st.sampled_from(KINDS),
    error=st.sampled_from([0, 1e-9, 1e-4, 0.1, 30]),
    hint=st.sampled_from([None, 0, 1e-6, 0.1, 5]),
    bias=st.sampled_from([0, 1e-3, -0.3, 3]),
    fit_intercept=st.booleans(),
    weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_hint_is_repaired_into_a_true_bound(
    kind, error, hint, bias, fit_intercept, weighted, seed
):
    planted = plant(kind, 30, 4, fit_intercept=fit_intercept, weighted=weighted, seed=seed)
    rng, form = np.random.default_rng(seed), planted.problem.lowered().form(planted.problem.lam)
    intercept = planted.intercept + fit_intercept * error * rng.normal()
    theta = form.coordinates.pack(planted.coef + error * rng.normal(size=4), intercept)
    if hint is not None:
        dual = solve(planted.problem).dual / planted.problem.statement.dual_scale
        hint = Multipliers(dual + bias + hint * rng.normal(size=30))
    found = certify(form, Iterate(theta, {0: hint} if hint else {}), 1e-8)
    rounding = 1e-13 * max(1, abs(found.objective))
    assert -np.inf < found.lower <= planted.optimum + rounding
    if kind != "ridge":
        assert found.lower <= pu_dual_bound(planted.problem, found.duals()[0]) + rounding


@pytest.mark.parametrize("kind", KINDS)
def test_the_status_ignores_what_the_solver_claims(kind):
    planted = plant(kind, 50, 3)
    wrong = Says(planted.coef * 1.01, planted.intercept, dual=solve(planted.problem).dual)
    with pytest.raises(NotConvergedError, match="strict=False") as caught:
        solve(planted.problem, wrong)
    solution = caught.value.solution
    assert (solution.status, solution.claimed) == ("inaccurate", "optimal")
    assert solution.gap == pytest.approx(solution.objective - planted.optimum, rel=1e-3)

    modest = solve(planted.problem, Says(planted.coef, planted.intercept, claimed="gave up"))
    assert (modest.status, modest.claimed) == ("optimal", "gave up")


@pytest.mark.parametrize("coef", [None, [np.nan] * 3, [1.0], [1e200] * 3])
def test_an_unusable_answer_is_a_failure(coef):
    solution = solve(plant("logistic", 50, 3).problem, Says(coef), strict=False)
    assert (solution.status, solution.gap, solution.lower_bound) == ("failed", np.inf, -np.inf)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("error", "status"), [(1e-6, "optimal"), (1e-3, "inaccurate")])
@pytest.mark.parametrize("lam", [0, 0.625])
def test_rescaling_the_target_never_changes_a_status(scale, error, status, lam):
    problem = RidgeProblem([[0], [1], [2], [3]], scale * np.array([1, 3, 5, 7]), lam=lam)
    w, b = (1, 2.5) if lam else (2, 1)
    assert solve(problem, Says([scale * (w + error)], scale * b), strict=False).status == status


def test_a_flat_direction_does_not_hide_a_large_excess():
    # The gradient at w = 0 is tiny, yet the nearly equal columns' difference fits y exactly.
    rng = np.random.default_rng(0)
    x, y = np.linalg.qr(rng.normal(size=(40, 2)))[0].T
    problem = RidgeProblem(np.c_[x, x + 1e-11 * y], y, lam=0, fit_intercept=False)
    solution = solve(problem, Says([0.0, 0.0]), strict=False)
    assert solution.status == "inaccurate"
    assert solution.lower_bound <= 1e-9


@pytest.mark.parametrize("size", [1e9, 1e12, 1e15])
@pytest.mark.parametrize("lam", [0, 1e-60])
def test_cancellation_in_the_scores_does_not_lift_the_bound(size, lam):
    rng = np.random.default_rng(0)
    x, y = np.round(rng.normal(size=40), 3), rng.normal(size=40)
    problem = RidgeProblem(np.c_[x, 2 * x], y, lam=lam)
    best = solve(problem)
    found = solve(problem, Says(best.coef + size * np.array([2, -1]), best.intercept), strict=False)
    assert found.lower_bound <= best.objective + 1e-15


def test_a_column_whose_squares_underflow_still_counts():
    solution = solve(RidgeProblem(1e-200 * np.arange(4.0)[:, None], [1, 3, 5, 7], lam=0))
    assert solution.coef == pytest.approx([2e200])


@pytest.mark.parametrize("miss", [1e-3, 0.5])
def test_huge_coefficients_do_not_excuse_an_objective_below_the_optimum(miss):
    """The least w₁ − w₂ that is at least 1 is 1. Beside 1e11, the miss passes for feasible."""
    M = np.array([[1.0, -1.0]])
    limit = bounds(lower=1.0, matrix=M)
    problem = Problem(mean_score(M), constraints=[limit], fit_intercept=False, lam=0)

    class Wild:
        def solve(self, problem, **options):
            return Answer(np.array([1e11 + 1 - miss, 1e11]), 0.0)

    assert solve(problem, Wild(), strict=False).status == "inaccurate"


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "modified_huber"])
def test_an_intercept_that_takes_every_row_past_its_margin_needs_no_dual(loss):
    X = np.random.default_rng(0).normal(size=(50, 2))
    problem = Problem(
        mean_loss(loss, X, np.ones(50)),
        lam=1.0,
        penalty=l2(matrix=[[1.0, 0.0], [1.0, -1.0]]),
        constraints=[bounds([0.5, -1.0], 2.0)],
    )
    assert solve(problem).objective == pytest.approx(0.5**2 / 2)


def test_the_bound_for_an_outside_answer_has_a_time_limit_of_its_own(monkeypatch):
    planted = plant("double_hinge", 200, 5)
    says = Says(planted.coef, planted.intercept)
    assert solve(planted.problem, says, time_limit=1e-9).status == "optimal"
    monkeypatch.setattr("pusolve.solvers.outside._LEAST_GRACE", 0.0)
    assert solve(planted.problem, says, time_limit=1e-9, strict=False).status == "inaccurate"
    assert solve(planted.problem, says).status == "optimal"
