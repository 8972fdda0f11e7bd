"""``verify`` on groups, balls, several outputs and the GLM families."""

import math
from dataclasses import replace

import numpy as np
import pytest

import pusolve as ps
from benchmarks.soundness_cases import Draw
from pusolve.certificate import exact_duals, exact_groups
from pusolve.certificate.exact_terms import rationals
from pusolve.problems import Cones
from pusolve.problems.several import log_sum_exp
from pusolve.reference.tight import Candidate
from tests.shapes import CODES, SOME, D, X, Y, optimum, posed


@pytest.mark.thinned
@pytest.mark.parametrize("case", SOME, ids="-".join)
def test_a_solution_is_confirmed_by_its_own_dual(case):
    problem, said = posed(*case), []
    proof = ps.verify(problem, ps.solve(problem), progress=said.append)
    assert proof.ok, proof.reason
    assert (proof.lower, proof.upper) == pytest.approx([optimum(*case)] * 2)
    assert not any("afresh" in line for line in said)


@pytest.mark.parametrize("case", SOME[1::2], ids="-".join)
def test_a_fresh_solve_decides_a_bound_either_way(case):
    problem = posed(*case)
    best = ps.solve(problem)
    blind = replace(best, coef=0 * best.coef, dual=None, multipliers=(), status="inaccurate")
    for shift, holds in ((-1e-9, True), (1e-9, False)):
        claim = replace(blind, lower_bound=best.objective + shift, gap=math.inf)
        assert ps.verify(problem, claim).ok is holds


def test_an_answer_outside_its_ball_is_refuted():
    problem = posed("classes", "ball")
    best = ps.solve(problem)
    coef = np.where(best.coef > 0, 1.001, 1) * best.coef
    assert "breaks a constraint" in ps.verify(problem, replace(best, coef=coef)).reason


def test_large_intercepts_do_not_excuse_a_broken_constraint():
    free = ps.Problem(ps.mean_loss("squared", X, Y + 1e9), lam=0.05, penalty=ps.group_lasso())
    best, held = ps.solve(free, strict=False), free.replace(constraints=[ps.bounds(0, matrix=D)])
    outside = Candidate("", ps.Answer(best.coef, best.intercept))
    assert ps.solve(held, outside, tol=1e-6, strict=False).status == "inaccurate"


def test_a_cone_on_the_coefficients_takes_up_only_the_slopes_that_it_holds():
    problem = ps.Problem(SQUARES, lam=0, constraints=[Cones(np.zeros(5, int), None)])
    outside = Candidate("", ps.Answer(np.zeros(5), Y[:, 0].mean()))
    assert ps.solve(problem, outside, strict=False).status == "inaccurate"


def test_several_targets_out_of_time_have_an_honest_answer():
    problem = posed("targets", "l2")
    assert ps.verify(problem, ps.solve(problem, time_limit=1e-9, strict=False)).ok


def test_groups_at_zero_need_no_dense_system(monkeypatch):
    wide = np.random.default_rng(1).standard_normal((10, 60))
    penalty = ps.group_lasso(np.arange(60) // 4) + 0.1 * ps.l1()
    problem = ps.Problem(
        ps.mean_loss("squared", wide, wide[:, :9].sum(1)), lam=0.5, penalty=penalty
    )
    monkeypatch.setattr(exact_duals, "MOST_COLUMNS", 40)
    assert ps.verify(problem, ps.solve(problem)).ok


SQUARES, PULL = ps.mean_loss("squared", X, Y[:, 0]), ps.mean_score(X[:3]) - ps.mean_score(X)
CONES = Cones(np.array([0, 1, 0, 2, 0, 2]), np.vstack([np.eye(5), -X[:1]]), 0.1)
SEPARATED = ps.mean_loss("multinomial", X, X[:, :3].argmax(axis=1))
RUNS = log_sum_exp(X, Y[:, 0], np.repeat(1.0 + CODES[:10], 4), 4)
OUTCOMES = [
    ("optimal", ps.Problem(SQUARES, lam=0.1, constraints=[CONES])),
    ("optimal", ps.Problem(RUNS, lam=0.1, fit_intercept=False)),
    ("infeasible", ps.Problem(SQUARES, lam=1, constraints=[ps.ball(2), ps.bounds(lower=0.9)])),
    ("infeasible", ps.Problem(SEPARATED, lam=1, constraints=[ps.ball(1, 1), ps.ball(1, center=1)])),
    ("unbounded", ps.Problem(PULL, lam=0.01, penalty=ps.group_lasso([0, 0, 1, 1, 1]))),
    ("unbounded", ps.Problem(PULL, lam=0, constraints=[ps.ball(1, matrix=X[:2], center=3)])),
    ("unattained", ps.Problem(SEPARATED, lam=0)),
    ("unattained", Draw(401).problem),  # Their rays are only near exact ones.
    ("unattained", Draw(450).problem),
    ("unattained", ps.Problem(ps.mean_loss("binomial", X, 1.0 * (X[:, :2] > 0)), lam=0)),
    ("unattained", ps.Problem(ps.mean_loss(ps.Loss.tweedie(1.5), X > 1, X[:, 0] < 1), lam=0)),
]


@pytest.mark.parametrize(("status", "problem"), OUTCOMES)
def test_each_kind_of_proof_is_confirmed(status, problem):
    solution = ps.solve(problem, strict=False)
    assert solution.status == status
    proof = ps.verify(problem, solution)
    assert proof.ok, proof.reason


def test_a_ray_must_stay_in_its_cone():
    cone = Cones(np.zeros(3, int), np.eye(3))
    for slope, falls in ((0.9, True), (1.1, False)):
        risk = ps.mean_score([[slope, -0.6, -0.8]])
        problem = ps.Problem(risk, lam=0, constraints=[cone], fit_intercept=False)
        blank = ps.solve(problem.replace(lam=1), strict=False)
        claim = replace(blank, status="unbounded", ray=(np.array([1, 0.6, 0.8000001]), 0.0))
        assert ps.verify(problem, claim).ok is falls


@pytest.mark.parametrize("status", ["infeasible", "unbounded"])
def test_a_false_claim_of_no_solution_is_refuted(status):
    limits = [ps.ball(2.02), ps.bounds(lower=0.9)]
    problem = ps.Problem(
        PULL, lam=0.01, penalty=ps.group_lasso([0, 0, 1, 1, 1]), constraints=limits
    )
    claim = replace(ps.solve(problem), status=status, ray=(np.ones(5), 0.0))
    assert ps.verify(problem, claim).ok is False


@pytest.mark.parametrize(
    ("joint", "within", "beyond"),
    [
        (exact_groups.LENGTH, [0.5] * 4, [0.5] * 4 + [1e-30]),
        (exact_groups.CONE, [-5, 3, 4], [-5, 3, 4, 1e-30]),
        (exact_groups.CONE, [0, 0], [5, 3]),
        (exact_groups.CLASSES, [0.5, 0.5], [0.5, 0.5, 1e-30]),
        (exact_groups.CLASSES, [0, 0], [-1e-30, 0.5]),
    ],
)
def test_a_dual_just_outside_its_domain_proves_nothing(joint, within, beyond):
    assert joint.conjugate(rationals(within, len(within))) is not None
    assert joint.conjugate(rationals(beyond, len(beyond))) is None
