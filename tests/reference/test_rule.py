"""Every judge of an answer goes by the rule of ``solve``."""

import json
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import pusolve
from pusolve import Loss, Problem, RidgeProblem, check, compare, mean_loss, solve, verify
from pusolve.testing import assert_optimal

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y = X @ [1, 3, -2] + 0.1 * rng.normal(size=60)
STRONG = RidgeProblem(X * [1000, 1, 1], y + 999 * X[:, 0], lam=0.1)
SEPARABLE = Problem(mean_loss("logistic", [[-2], [-1], [1], [2]], [-1, -1, 1, 1]), lam=0)


def passes(problem, coef, intercept, tol=1e-6):
    """Return the common verdict of ``check`` and ``compare``."""
    ok = check(problem, coef, intercept, tol=tol, diagnose=False).ok
    theirs = pusolve.Answer(coef, intercept, claimed="optimal")
    row = compare(problem, ["auto", lambda _: theirs], tol=tol).rows[-1]
    assert (row.certified, row.false_claim) == (ok, not ok)
    return ok


def test_a_strong_feature_does_not_hide_another_lam():
    wrong, right = (Ridge(alpha=alpha).fit(STRONG.X, STRONG.y) for alpha in (0.1, 12))
    assert passes(STRONG, right.coef_, right.intercept_)
    assert not passes(STRONG, wrong.coef_, wrong.intercept_)
    with pytest.raises(AssertionError, match=r"Diagnosis \[lam\]"):
        assert_optimal(STRONG, wrong)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    st.sampled_from(["huber", "quantile"]),
    st.sampled_from([1e2, 1e12, 1e30]),
    st.sampled_from([0, 1e15]),
    st.sampled_from([0, 1e5]),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_a_verdict_ignores_outliers_constants_levels_and_units(name, wild, added, level, unit):
    def posed(top, level, unit):
        loss = Loss.huber(0.2 * unit) if name == "huber" else Loss.quantile(0.7)
        return mean_loss(loss, X, unit * (np.r_[top, y[1:]] + level))

    fit = solve(Problem(posed(100, 0, 1), lam=0), tol=1e-12)
    problem = Problem(posed(wild, level, unit) + added, lam=0)
    assert passes(problem, unit * fit.coef, unit * (fit.intercept + level))
    assert not passes(problem, unit * (fit.coef + 0.01), unit * (fit.intercept + level))


def test_an_outside_answer_to_an_exact_fit_passes():
    problem = RidgeProblem(X, X @ [1, 3, -2] + 5, lam=0)
    assert passes(problem, np.array([1, 3, -2 + 1e-6]), 5)
    assert not passes(problem, np.array([1, 3, -2.1]), 5)


def test_verify_refutes_an_optimal_status_whose_interval_is_true():
    fit = solve(STRONG)
    coef = fit.coef + np.array([0, 0.01, 0])
    gap = 2 * (STRONG.objective(coef, fit.intercept) - fit.lower_bound)
    loose = replace(fit, coef=coef, gap=gap)
    assert [verify(STRONG, each).ok for each in (fit, loose)] == [True, False]
    assert verify(STRONG, replace(loose, status="inaccurate")).ok


def test_a_vector_holds_the_scale_and_an_older_one_gets_it(tmp_path):
    (vector,) = pusolve.write_vectors(path := tmp_path / "v.json", STRONG)
    content = json.loads(path.read_text())
    assert content["cases"][0]["solution"].pop("scale") == pytest.approx(vector.objective)
    path.write_text(json.dumps(content | {"format_version": 2}))
    assert pusolve.read_vectors(path)[0].scale == vector.scale < 1e-5 * vector.baseline


def test_no_judge_finds_an_optimum_that_is_not_attained(tmp_path):
    with pytest.raises(pusolve.NoSolutionError):
        check(SEPARABLE, [100.0])
    comparison = compare(SEPARABLE, ["auto"], candidates={"far": [100.0]})
    assert [row.status for row in comparison.rows] == ["unattained", "inaccurate"]
    pusolve.write_vectors(tmp_path / "v.json", SEPARABLE)
    (vector,) = pusolve.read_vectors(tmp_path / "v.json")
    assert vector.status == "unattained" and vector.ray[0][0] > 0
    found = solve(SEPARABLE, strict=False)
    assert verify(SEPARABLE, found).ok
    for ray in (-found.ray[0], 0.0), (0 * found.ray[0], 0.0):
        assert verify(SEPARABLE, replace(found, ray=ray)).ok is None


def test_cvxpy_is_told_of_an_infimum_that_is_not_attained():
    pusolve.register_cvxpy()
    w = cp.Variable()
    program = cp.Problem(cp.Minimize(cp.sum(cp.logistic(-w * np.array([1, 2])))))
    with pytest.warns(Warning) as caught:
        assert program.solve(method="pusolve") == pytest.approx(0, abs=1e-7)
    assert program.status == "optimal_inaccurate" and "attains" in str(caught[0].message)


def test_stored_proofs_keep_their_assumptions(tmp_path):
    penalty = pusolve.quadratic(np.ones((3, 3)))
    problem = RidgeProblem(X, y, lam=0.1, penalty=penalty)
    assert check(problem, solve(problem)).to_dict()["solution"]["assumptions"] == ["psd"]
    assert compare(problem, ["auto"]).to_dict()["assumptions"] == ["psd"]
    model = pusolve.RidgeRegressor(lam=0.1, penalty=penalty).fit(X, y)
    pusolve.save_model(model, tmp_path / "m.json")
    assert pusolve.load_model(tmp_path / "m.json").certificate["assumptions"] == ["psd"]
