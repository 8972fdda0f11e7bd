"""``check``, ``compare`` and stored files, on groups, balls, several outputs and GLM families."""

import json

import dask.array as da
import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression, MultiTaskLasso

import pusolve as ps
from pusolve.problems import Cones
from pusolve.problems.several import log_sum_exp
from pusolve.testing import check_objective
from tests.shapes import CODES, LAM, OFFSET, SOME, WEIGHTS, X, Y, optimum, posed

GROUPS = [0, 0, 1, 1, 1]
SQUARES = ps.mean_loss("squared", X, Y[:, 0])


@pytest.mark.thinned
@pytest.mark.parametrize("case", SOME, ids="-".join)
def test_check_passes_the_optimum_and_names_another_lam(case):
    problem = posed(*case)
    verdict = ps.check(problem, ps.solve(problem, "cvxpy:clarabel"))
    assert verdict.ok
    assert verdict.solution.objective == pytest.approx(optimum(*case))
    assert np.shape(json.loads(json.dumps(verdict.to_dict()))["solution"]["coef"]) == (
        verdict.solution.coef.shape
    )
    other = ps.solve(problem.replace(lam=LAM / 4))
    verdict = ps.check(problem, other)
    excess = problem.objective(other.coef, other.intercept) - optimum(*case)
    assert verdict.excess == pytest.approx(excess, abs=1e-6)
    if case[1] not in ("ball", "diamond"):  # There the constraint can hide λ.
        assert (verdict.diagnoses[0].kind, verdict.diagnoses[0].value) == ("lam", LAM / 4)


@pytest.mark.parametrize("case", [("squared", "ball"), ("classes", "diamond")])
def test_an_answer_outside_the_ball_is_wrong(case):
    problem = posed(*case)
    free = ps.solve(problem.replace(constraints=problem.constraints[1:]))
    verdict = ps.check(problem, free)
    assert (verdict.ok, verdict.diagnoses[0].kind) == (False, "constraints")
    assert "breaks the constraint ball(" in verdict.notes[0]
    row = ps.compare(problem, ["auto"], candidates={"free": free}).rows[1]
    assert (row.status, row.note) == ("inaccurate", "It breaks a constraint.")


def test_slips_in_a_group_penalty_are_named():
    problem = ps.Problem(SQUARES, lam=0.2, penalty=ps.group_lasso(GROUPS) + ps.l2())
    for kind, penalty in (
        ("penalty", ps.group_lasso(GROUPS, 1) + ps.l2()),
        ("group_weight", 2 * ps.group_lasso(GROUPS) + ps.l2()),
    ):
        found = ps.check(problem, ps.solve(problem.replace(penalty=penalty))).diagnoses
        assert found[0].kind == kind
    wide = ps.mean_loss("squared", np.c_[X, np.ones(len(X))], Y[:, 0])
    penalty = ps.group_lasso([*GROUPS, 2]) + ps.l2()
    *coef, b = ps.solve(ps.Problem(wide, lam=0.02, penalty=penalty, fit_intercept=False)).coef
    assert ps.check(problem.replace(lam=0.02), coef, b).diagnoses[0].kind == "intercept_penalized"


@pytest.mark.parametrize(
    "store", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (25, -1))]
)
def test_scikit_learns_multinomial_model_is_judged(store):
    problem = ps.Problem(ps.mean_loss("multinomial", store(X), CODES), lam=1 / len(X))
    right = LogisticRegression(tol=1e-12).fit(X, CODES)
    assert ps.check(problem, right.coef_, right.intercept_ + 7).ok
    verdict = ps.check(problem, -right.coef_, -right.intercept_, diagnose=store is np.asarray)
    assert verdict.disagreement == 1
    assert [each.kind for each in verdict.diagnoses] == ["sign"] * (store is np.asarray)
    with pytest.raises(ps.InputError, match=r"needs \(3, 5\)"):
        ps.check(problem, right.coef_[0])


def test_a_comparison_takes_a_row_for_each_output():
    problem = ps.Problem(0.5 * ps.mean_loss("squared", X, Y), lam=0.3, penalty=ps.group_lasso())
    peers = {f"{alpha}": MultiTaskLasso(alpha, tol=1e-14).fit(X, Y) for alpha in (0.3, 0.31)}
    found = ps.compare(problem, ["auto", "cvxpy:clarabel", "osqp"], candidates=peers)
    statuses = [row.status for row in found.rows]
    assert statuses == ["optimal", "optimal", "declined", "optimal", "inaccurate"]
    assert found.best.coef.shape == (3, 5)


def test_a_multinomial_objective_is_compared_term_by_term():
    def objective(W, b, factor=1):
        f = X @ W.T + b + OFFSET
        losses = special.logsumexp(f, axis=1) - f[np.arange(len(X)), CODES]
        return np.average(losses, weights=WEIGHTS) + factor * LAM * np.linalg.norm(W, axis=0).sum()

    def gradient(W, b):
        slopes = special.softmax(X @ W.T + b + OFFSET, axis=1) - np.eye(3)[CODES]
        slopes *= WEIGHTS[:, None] / WEIGHTS.sum()
        return slopes.T @ X + LAM * W / np.linalg.norm(W, axis=0), slopes.sum(axis=0)

    problem = posed("classes", "columns")
    assert check_objective(problem, objective, gradient).ok
    factors = check_objective(problem, lambda W, b: objective(W, b, 2)).objective.factors
    assert factors == {"the penalty λ·Σ c_g·‖w_g‖₂": pytest.approx(2)}


@pytest.mark.thinned
@pytest.mark.parametrize("case", SOME, ids="-".join)
def test_the_engines_objective_and_gradient_agree_with_the_terms(case):
    problem = posed(*case)
    assert check_objective(problem, problem.objective, problem.gradient, rtol=1e-10).ok


STORED = {"-".join(case): posed(*case) for case in SOME} | {
    "sparse": posed("classes", "overlap", sparse.csr_array, fit_intercept=False),
    "one row": ps.Problem(
        ps.mean_loss("squared", X[:1], Y[:1]),
        lam=1,
        penalty=ps.group_lasso([7] * 5),
        fit_intercept=False,
    ),
    "cones": ps.Problem(SQUARES, lam=1, constraints=[Cones(np.array(GROUPS), X[:5], 0.1)]),
    "runs": ps.Problem(log_sum_exp(X, Y[:, 0], np.ones(len(X)), 4), lam=1, fit_intercept=False),
}


@pytest.mark.thinned
@pytest.mark.parametrize("suffix", ["npz", "mat"])
@pytest.mark.parametrize("name", STORED)
def test_an_export_is_the_same_problem(name, suffix, tmp_path):
    problem = STORED[name]
    ps.export(problem, path := tmp_path / f"problem.{suffix}")
    again, count = ps.read_export(path), problem.statement.n_outputs
    assert (str(again), repr(again.risk)) == (str(problem), repr(problem.risk))
    assert getattr(again.risk.multiples[0][1], "classes", ()) in ((), ("a", "b", "c"))
    coef = X[:3] if count else X[0]
    assert again.objective(coef) == pytest.approx(problem.objective(coef), rel=1e-15)
    assert again.violation(coef) == problem.violation(coef)


def test_mps_holds_several_outputs_but_no_cone(tmp_path):
    highs = pytest.importorskip("highspy").Highs()
    ps.export(posed("medians", "diamond"), path := tmp_path / "problem.mps")
    highs.silent(), highs.readModel(str(path)), highs.run()
    assert highs.getObjectiveValue() == pytest.approx(optimum("medians", "diamond"))
    assert highs.getLp().col_names_[14:16] == ["w5_3", "b_1"]
    with pytest.raises(ps.InputError, match="second-order cone"):
        ps.export(posed("squared", "ball"), path)


def test_vectors_keep_their_shapes(tmp_path):
    clash = posed("targets", "l2").replace(constraints=[ps.ball(1), ps.bounds(lower=1)])
    separated = ps.Problem(ps.mean_loss("multinomial", X, X[:, :3].argmax(axis=1)), lam=0)
    problems = STORED | {"infeasible": clash, "unattained": separated}
    written = ps.write_vectors(path := tmp_path / "vectors.json", problems)
    assert all(
        case["problem"]["formula"].isascii() for case in json.loads(path.read_text())["cases"]
    )
    for ours, read in zip(written, ps.read_vectors(path), strict=True):
        for name in ("status", "coef", "intercept", "dual", "multipliers", "ray", "scale"):
            np.testing.assert_equal(getattr(read, name), getattr(ours, name))
    assert [each.status for each in written[-2:]] == ["infeasible", "unattained"]
