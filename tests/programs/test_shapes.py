"""Programs and backends for groups, balls, several outputs and the GLM families."""

import pickle

import numpy as np
import osqp
import pytest

from pusolve import (
    Answer,
    CvxpySolver,
    InputError,
    Problem,
    mean_loss,
    solve,
    solve_path,
    solvers_for,
)
from pusolve.problems import Cones
from tests.shapes import ALL, SOME, X, Y, optimum, posed


@pytest.mark.thinned
@pytest.mark.parametrize(("risk", "terms"), ALL)
def test_the_program_has_the_optimum_of_one_written_by_hand(risk, terms):
    problem = posed(risk, terms)
    program = problem.to_cvxpy()
    assert program.problem.is_dpp()
    assert program.problem.solve("CLARABEL") == pytest.approx(optimum(risk, terms), rel=1e-6)
    at_answer = problem.objective(program.coef.value, program.intercept.value)
    assert at_answer == pytest.approx(optimum(risk, terms), rel=1e-6)


@pytest.mark.thinned
@pytest.mark.parametrize(("risk", "terms"), ALL)
def test_a_backend_is_certified_and_gives_the_native_duals(risk, terms):
    problem = posed(risk, terms)
    assert solve(problem, "cvxpy:clarabel").objective == pytest.approx(optimum(risk, terms))
    if risk not in ("hinge", "medians"):  # Their duals need not be unique.
        found, ours = CvxpySolver("clarabel").solve(problem.flat()), solve(problem.flat())
        weighed = problem.flat().statement.samples[0].weight > 0
        assert found.dual[weighed] == pytest.approx(ours.dual[weighed], abs=2e-4)
        for theirs, own in zip(found.multipliers, ours.multipliers, strict=True):
            assert theirs == pytest.approx(own, abs=2e-4)


@pytest.mark.parametrize(("risk", "terms"), SOME[::3])
def test_a_backend_follows_a_path_without_an_intercept(risk, terms):
    problem, lams = posed(risk, terms, fit_intercept=False), [0.3, 0.01]
    theirs = solve_path(problem, lams, "cvxpy:clarabel").objectives
    assert theirs == pytest.approx(solve_path(problem, lams).objectives)


def test_cones_of_several_sizes_have_their_multipliers():
    cones = Cones(np.array([0, 1, 0, 2, 0, 2]), np.vstack([np.eye(5), -X[:1]]), 0.1)
    problem = Problem(mean_loss("squared", X, Y[:, 0]), lam=0.1, constraints=[cones])
    found, ours = CvxpySolver("clarabel").solve(problem), solve(problem)
    assert found.coef == pytest.approx(ours.coef, abs=1e-5)
    assert found.multipliers[0] == pytest.approx(ours.multipliers[0], abs=1e-4)


@pytest.mark.parametrize(
    "case", [("targets", "diamond"), ("medians", "l2"), ("squared", "columns")]
)
def test_a_quadratic_program_unpacks_to_the_answer(case):
    problem, solver = posed(*case), osqp.OSQP()
    qp = problem.to_qp()
    solver.setup(
        qp.P, qp.q, qp.A, qp.l, qp.u, eps_abs=1e-8, eps_rel=1e-8, max_iter=10**5, verbose=False
    )
    x = solver.solve(raise_error=True).x
    assert problem.objective(*qp.unpack(x)) == pytest.approx(optimum(*case), rel=1e-6)
    assert solve(problem, "osqp", tol=1e-6).objective == pytest.approx(optimum(*case), rel=1e-5)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (("targets", "columns"), "group_lasso.* second-order"),
        (("squared", "ball"), "ball.* second-order"),
        (("classes", "l2"), "multinomial loss needs the exponential"),
        (("gamma", "l2"), "gamma loss needs the exponential"),
    ],
)
def test_what_is_no_quadratic_program_is_refused(case, reason):
    with pytest.raises(InputError, match=reason):
        posed(*case).to_qp()
    assert not {"osqp", "cvxpy:osqp"} & set(solvers_for(posed(*case)))


@pytest.mark.parametrize("case", [("classes", "ball"), ("targets", "diamond")])
def test_what_a_backend_is_given_can_go_to_its_own_process(case):
    for problem in posed(*case).flat(), *([posed(*case).single(1)] if "targets" in case else []):
        problem = problem.replace(lam=0.3)
        again, coef = pickle.loads(pickle.dumps(problem)), np.cos(np.arange(problem.n_features))
        assert again.objective(coef) == problem.objective(coef)
        assert again.violation(coef) == problem.violation(coef)


def test_the_formula_counts_the_outputs():
    assert str(posed("shares", "diamond")).splitlines() == [
        "minimise    Σₖ mean_X binomial(f + o, y) + λ·‖w‖₁",
        "subject to  ‖Mw − c‖₁ ≤ 0.3",
        "where       fₖ = wₖ·x + bₖ for k = 1…3, λ = 0.05, X is 40 × 5",
    ]
    assert "binomial(f, y)" in str(Problem(mean_loss("binomial", X, Y > 0), lam=1))


class Own:
    name = "own"

    def __init__(self, change=lambda coef: coef):
        self.change, self.seen = change, []

    def solve(self, problem, **options):
        self.seen.append((problem.risk, options["start"]))
        found = CvxpySolver("clarabel").solve(problem, **options)
        return Answer(self.change(found.coef), found.intercept)


@pytest.mark.parametrize("case", [("targets", "l2"), ("classes", "ball")])
def test_a_users_solver_is_given_the_users_problem(case):
    problem, own = posed(*case), Own()
    path = solve_path(problem, [1, problem.lam], own)
    assert path.objectives[1] == pytest.approx(optimum(*case))
    assert [risk for risk, _ in own.seen] == [problem.risk] * 2
    assert own.seen[1][1].coef.shape == (3, 5)
    assert solve(problem, Own(lambda coef: coef / 2), strict=False).status == "inaccurate"
    failed = solve(problem, Own(np.transpose), strict=False)
    assert failed.status == "failed"
    assert "(3, 5)" in failed.notes[0]


def test_a_start_that_leads_to_no_proof_is_dropped():
    problem = posed("targets", "l2")
    own = Own(lambda coef: coef if own.seen[-1][1] is None else coef / 2)
    found = solve(problem, own, start=np.ones((3, 5)))
    assert found.objective == pytest.approx(optimum("targets", "l2"))
    assert [start is None for _, start in own.seen] == [False, True]
    assert "start" in found.notes[0]
