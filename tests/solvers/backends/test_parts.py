"""The backends on problems that are built from parts, and what they report of a run."""

import time

import numpy as np
import pytest

from benchmarks import datasets
from pusolve import (
    CvxpySolver,
    Problem,
    PUProblem,
    bounds,
    l1,
    l2,
    mean_loss,
    solve,
    solve_path,
    solvers_for,
)
from pusolve.problems import MeanLoss
from pusolve.solvers.backends import scaling
from pusolve.solvers.table import external_names, look_up
from tests.programs.cases import PARTS, from_parts, make

EXTERNAL = external_names()
OPTIONAL = {
    name: pytest.mark.skipif(f"cvxpy:{name}" not in EXTERNAL, reason="not installed")
    for name in ("ecos", "piqp")
}


@pytest.mark.thinned
@pytest.mark.parametrize("case", PARTS[::2], ids=str)
def test_every_backend_finds_the_optimum(case):
    problem = from_parts(*case)
    exact, names = solve(problem), set(EXTERNAL) & set(solvers_for(problem))
    assert "cvxpy:clarabel" in names
    for name in names:
        answer = look_up(name).solve(problem)
        found = problem.objective(answer.coef, answer.intercept)
        assert found == pytest.approx(exact.objective, abs=1e-6), name
        assert problem.violation(answer.coef) < 1e-7, name


@pytest.mark.thinned
@pytest.mark.parametrize("name", ["osqp", "cvxpy:clarabel"])
@pytest.mark.parametrize(
    "case",
    [("huber", "kernel", "ordered"), ("lines", "fused", "box"), ("quantile", "l2", "simplex")],
)
def test_the_hints_are_the_native_duals_and_multipliers(case, name):
    problem = from_parts(*case)
    exact, answer = solve(problem), look_up(name).solve(problem)
    counted = next(problem.statement.atoms(MeanLoss)).rows.weight > 0
    assert answer.dual[counted] == pytest.approx(exact.dual[counted], abs=1e-4)
    for found, expected in zip(answer.multipliers, exact.multipliers, strict=True):
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.thinned
@pytest.mark.parametrize("loss", ["logistic", "double_hinge"])
@pytest.mark.parametrize("penalty", [l1(), l1(matrix=np.diff(np.eye(13), axis=0)) + l2()], ids=repr)
def test_unscaled_data_with_constraints_is_certified(loss, penalty):
    P, U, prior = datasets.split_pu(*datasets.table("wine"), 20, 80)
    simplex = [bounds(lower=0), bounds(1, 1, matrix=np.ones((1, 13)))]
    problem = PUProblem(
        P, U, prior=prior, lam=1e-2, loss=loss, penalty=penalty, constraints=simplex
    )
    assert solve(problem, "cvxpy:clarabel").objective == pytest.approx(solve(problem).objective)


@pytest.mark.parametrize("name", ["osqp", "cvxpy:osqp", "cvxpy:scs"])
def test_a_start_at_the_optimum_saves_iterations_under_constraints(name):
    problem = from_parts("hinge", "elastic", "ordered")
    cold, warm = (solve(problem, name, start=start) for start in (None, solve(problem)))
    assert warm.iterations <= 25 < cold.iterations


@pytest.mark.parametrize("name", ["osqp", "cvxpy:clarabel", "cvxpy:highs"])
def test_a_path_follows_an_l1_penalty_down_to_zero(name):
    problem, lams = from_parts("modified_huber", "elastic", "box"), [1, 0.1, 0.01, 0]
    found, expected = ([s.objective for s in solve_path(problem, lams, n)] for n in (name, "auto"))
    assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "name", ["osqp", "cvxpy:clarabel", "cvxpy:scs", "cvxpy:osqp", "cvxpy:highs"]
)
def test_a_backend_claims_that_there_is_no_solution(name):
    unbounded = PUProblem([[2]], [[-1], [1]], prior=0.5, lam=0.5, penalty=l1())
    apart = [bounds(upper=0), bounds(lower=1, matrix=[[1]])]
    infeasible = Problem(mean_loss("squared", [[0], [1]], [1, 3]), lam=1, constraints=apart)
    for problem, word in ((unbounded, "unbounded"), (infeasible, "infeasible")):
        answer = look_up(name).solve(problem)
        assert (answer.coef, answer.claimed) == (None, word)


def test_the_native_solve_that_scales_is_not_on_the_backends_clock(monkeypatch):
    clock, rough = time.perf_counter, scaling.rough_solve

    def an_hour_long(*arguments):
        found = rough(*arguments)
        monkeypatch.setattr(time, "perf_counter", lambda: clock() + 3600)
        return found

    monkeypatch.setattr(scaling, "rough_solve", an_hour_long)
    solution = solve(make("pu", "double_hinge"), "cvxpy:clarabel")
    assert 0 < solution.solver_seconds < 3600 < solution.seconds


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("scs", {"use_indirect": True}),
        ("highs", {"highs_options": {"primal_feasibility_tolerance": 1e-10, "time_limit": 99.0}}),
        ("highs", {"threads": 1}),
        ("highs", {"threads": 2}),
    ],
)
def test_a_users_option_replaces_the_one_that_it_clashes_with(backend, options):
    problem = make("pu", "double_hinge")
    solve(problem, f"cvxpy:{backend}")  # After this, HiGHS has its threads.
    assert (
        solve(problem, CvxpySolver(backend, **options), tol=1e-6, time_limit=60).claimed
        == "optimal"
    )


@OPTIONAL["piqp"]
def test_piqp_follows_the_tolerance():
    problem = make("pu", "double_hinge")
    loose, tight = (solve(problem, "cvxpy:piqp", tol=tol) for tol in (1e-2, 1e-11))
    assert loose.iterations < tight.iterations


@OPTIONAL["ecos"]
@pytest.mark.parametrize("case", [("pu", "squared"), ("weighted", "logistic")])
def test_ecos_is_asked_for_what_it_can_reach(case):
    assert solve(make(*case), "cvxpy:ecos").claimed == "optimal"
