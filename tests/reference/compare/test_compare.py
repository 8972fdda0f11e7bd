import dataclasses
import json
import math
import time
import warnings
from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from benchmarks.datasets import gaussian_pu
from pusolve import (
    Answer,
    ClassificationProblem,
    CvxpySolver,
    InputError,
    Loss,
    NegativeRiskWarning,
    OSQPSolver,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    bounds,
    compare,
    l1,
    solve,
    solvers_for,
)
from pusolve.solvers import natively

X, Y = np.arange(4.0)[:, None], [1, 3, 5, 7]
TOY = RidgeProblem.from_alpha(X, Y, alpha=5)  # w = 1, b = 2.5 and J = 1.25.
P, U = gaussian_pu(60, 2)


@dataclasses.dataclass
class Fake:
    name: str
    outcome: object
    calls: int = 0

    def solve(self, problem, *, tol, time_limit, start):
        self.calls += 1
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return self.outcome


def by_name(comparison):
    return {row.solver: row for row in comparison.rows}


def test_by_default_every_solver_runs_and_agrees(capfd):
    comparison = compare(TOY)
    assert [row.solver for row in comparison.rows] == solvers_for(TOY)
    assert comparison.agree and comparison.best is comparison.rows[0]
    assert comparison.best.coef == pytest.approx([1])
    assert comparison.best.intercept == pytest.approx(2.5)
    for row in comparison.rows:
        assert row.status == "optimal" and row.objective == pytest.approx(1.25)
        assert 0 <= row.excess < 1e-8 and row.coef_error < 1e-4 and row.seconds > 0
    assert capfd.readouterr() == ("", "")


def test_a_false_claim_is_exposed_with_its_excess_and_distance():
    comparison = compare(TOY, [Fake("liar", Answer([2.0], 1.0)), "auto"])
    liar = comparison.rows[0]
    assert (liar.claimed, liar.status) == ("optimal", "inaccurate")
    assert (liar.objective, liar.excess, liar.coef_error) == pytest.approx((2.5, 1.25, 1))
    assert not comparison.agree and comparison.best.solver == "auto"


def test_whatever_goes_wrong_is_a_row_with_a_reason():
    problem = PUProblem(P, U, prior=0.3, lam=1, loss="logistic")
    reasons = {
        "raises": "ZeroDivisionError: oops",
        "gives up": "singular",
        "wrong type": "pusolve.Answer",
        "nan": "NaN",
    }
    outcomes = [ZeroDivisionError("oops"), Answer(None, note="singular"), 3, Answer([np.nan, 0])]
    comparison = compare(problem, [*map(Fake, reasons, outcomes), "osqp", "closed_form", "auto"])
    rows = by_name(comparison)
    for name, reason in reasons.items():
        assert rows[name].status == "failed" and reason in rows[name].note
        assert math.isnan(rows[name].excess) and rows[name].coef is None
    assert rows["osqp"].status == rows["closed_form"].status == "declined"
    assert "exponential cone" in rows["osqp"].note
    assert comparison.agree and comparison.best.solver == "auto"


def test_running_out_of_time_or_iterations_is_a_row_with_a_reason():
    problem = PUProblem(P, U, prior=0.3, lam=1e-2)
    for row in compare(problem, ["interior_point", "cvxpy:scs"], time_limit=1e-9).rows:
        assert row.status != "optimal" and "time limit" in row.note
    assert "iterations" in compare(problem, [OSQPSolver(max_iter=2)]).rows[0].note


def test_without_any_answer_there_is_no_best():
    comparison = compare(TOY, [Fake("none", Answer(None))])
    assert comparison.best is None and not comparison.agree
    assert "No solver gave an answer" in str(comparison)
    assert json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["lower_bound"] is None


def test_ctrl_c_stops_it():
    later = Fake("later", Answer([1.0]))
    with pytest.raises(KeyboardInterrupt):
        compare(TOY, [Fake("first", KeyboardInterrupt()), later])
    assert not later.calls


def test_candidates_in_every_form_need_no_solver_beside_them():
    candidates = {
        "pair": ([1], 2.5),
        "list": [np.ones(1), 2.5],
        "solution": solve(TOY),
        "estimator": Ridge(alpha=5).fit(X, Y),
        "coef alone": [1],
    }
    rows = compare(TOY, [], candidates=candidates).rows
    assert [row.status for row in rows] == ["optimal"] * 4 + ["inaccurate"]
    assert rows[-1].excess == pytest.approx(2.5**2 / 2)


def test_a_classifier_with_its_two_dimensional_coef_is_a_candidate():
    data, labels = np.vstack([P, U]), np.arange(66) < 6
    fitted = LogisticRegression(C=1 / (66 * 0.1), tol=1e-10).fit(data, labels)
    problem = ClassificationProblem(data, labels, lam=0.1, loss="logistic")
    assert compare(problem, "auto", candidates={"sklearn": fitted}).agree
    assert compare(problem, "auto", candidates={"two features": (0.0, 0.0)}).rows[1].excess > 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": {"long": [1, 2, 3]}}, "Candidate 'long'"),
        ({"candidates": {"nan": ([np.nan], 0)}}, "NaN"),
        ({"candidates": {"ragged": [[1], [2, 3], 4]}}, "Candidate 'ragged'"),
        ({"candidates": {"unfitted": Ridge()}}, "Fit it first"),
        ({"candidates": [([1], 2.5)]}, "map a name"),
        ({"tol": 0}, "tol"),
        ({"time_limit": -1}, "time_limit"),
        ({"progress": "yes"}, "progress"),
        ({"more": "cvxpy:nothing"}, "choices are"),
        ({"more": CvxpySolver}, "solve\\(\\) method"),
    ],
)
def test_bad_input_is_refused_before_any_solver_runs(options, message):
    first, options = Fake("first", Answer([1.0])), dict(options)
    with pytest.raises(InputError, match=message):
        compare(TOY, [first, options.pop("more", "auto")], **options)
    assert not first.calls


def test_there_must_be_a_problem_and_something_to_compare():
    with pytest.raises(InputError, match="pusolve problem"):
        compare(X)
    with pytest.raises(InputError, match="nothing to compare"):
        compare(TOY, [])


def test_it_warns_once_of_the_best_answer_at_the_callers_line():
    with warnings.catch_warnings(record=True, action="always") as caught:
        compare(PUProblem([[2]], [[-1], [1]], prior=0.5, lam=1e-4), ["auto", "osqp"])
    assert [(each.category, each.filename) for each in caught] == [(NegativeRiskWarning, __file__)]


def test_the_ramp_is_compared_by_objective():
    problem = WeightedPUProblem(P, U, prior=0.4, lam=0.1)
    local = solve(problem)
    rows = by_name(compare(problem, ["auto", "osqp"], candidates={"same": local, "zero": [0, 0]}))
    statuses = [row.status for row in rows.values()]
    assert statuses == ["local", "declined", "local", "inaccurate"]
    assert rows["zero"].excess == pytest.approx(0.5 - local.objective)


def test_the_non_negative_risk_is_compared():
    problem = PUProblem(P, U, prior=0.8, lam=0.1, nonnegative=True)
    assert compare(problem, ["auto", "cvxpy:clarabel"], candidates={"a": solve(problem)}).agree
    unbiased = solve(problem.replace(nonnegative=False))
    assert not compare(problem, ["auto"], candidates={"unbiased": unbiased}).agree


def test_dask_data_is_compared_without_the_backends():
    array = pytest.importorskip("dask.array")
    problem = RidgeProblem.from_alpha(array.from_array(X, chunks=2), Y, alpha=5)
    comparison = compare(problem, candidates={"mine": ([1], 2.5)})
    rows = by_name(comparison)
    assert comparison.agree and rows["mine"].status == "optimal" and "Dask" in rows["osqp"].note


def test_text_html_and_json():
    name, lines = "<b>mine</b>\n\x1b[2J", []
    solvers = ["osqp", OSQPSolver(), Fake("bad", Answer(None, claimed="<i>", note="a <script>"))]
    comparison = compare(TOY, solvers, candidates={name: [0]}, progress=lines.append)
    assert [row.solver for row in comparison.rows] == ["osqp", "osqp (2)", "bad", name]
    assert lines[1] == "osqp (2) (2 of 4)"
    table = str(comparison).splitlines()
    assert table[0].split()[:3] == ["solver", "claimed", "status"]
    assert len(set(map(len, table[:5]))) == 1 and "\x1b" not in str(comparison)
    page = comparison._repr_html_()
    assert page.count("<tr>") == 5 and "&lt;b&gt;mine" in page
    assert not any(tag in page for tag in ("<b>", "<i>", "<script>"))
    plain = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert plain["rows"][2]["objective"] is None and plain["rows"][3]["solver"] == name
    assert (plain["best"], plain["agree"]) == ("osqp", False)
    with pytest.raises(dataclasses.FrozenInstanceError):
        comparison.agree = True


def slow(seconds, answer):
    def wait(problem):
        time.sleep(seconds)
        return answer

    return wait


def test_an_exact_answer_that_used_its_whole_time_is_optimal():
    problem = PUProblem(P, U, prior=0.3, lam=0.01)
    best = solve(problem, tol=1e-12)

    def anytime(problem, time_limit):
        time.sleep(time_limit)
        return best.coef, best.intercept

    (row,) = compare(problem, [anytime], time_limit=0.1).rows
    assert (row.solver, row.status) == ("anytime", "optimal") and row.solver_seconds >= 0.1
    # Nor does a limit that is too short for any solve of ours cut the judging short.
    assert compare(problem, [], candidates={"best": best.coef}, time_limit=1e-9).lower_bound == (
        pytest.approx(best.objective)
    )


def slowly(m):
    time.sleep(0.002)
    return np.exp(-m)


def test_a_solver_is_billed_for_its_own_time_alone():
    loss = Loss.smooth(slowly, lambda m: -np.exp(-m), lambda m: np.exp(-m))
    problem = WeightedPUProblem(P, U, prior=0.3, lam=0.1, loss=loss)
    best = solve(problem)

    def stored(problem):
        return best.coef, best.intercept

    own = Answer(best.coef, best.intercept, seconds=7.0, iterations=12)
    comparison = compare(problem, {"stored": stored, "own clock": Fake("", own), "auto": "auto"})
    quick, told, auto = comparison.rows
    assert quick.solver_seconds < auto.solver_seconds / 4 and comparison.fastest is quick
    assert (told.solver_seconds, told.iterations, quick.iterations) == (7.0, 12, None)
    assert auto.solver_seconds <= auto.seconds and auto.iterations > 0
    assert "Fastest: stored." in str(comparison)


def test_a_wrong_answer_is_never_the_fastest():
    assert compare(TOY, [slow(0, [0.0]), slow(0.01, ([1], 2.5))]).fastest.solver == "wait (2)"


@pytest.mark.parametrize("options", [{}, {"constraints": [bounds(lower=2, upper=3, matrix=[[1]])]}])
def test_the_bounding_solve_is_done_once(options):
    with mock.patch.object(natively, "solve_form", wraps=natively.solve_form) as solving:
        compare(TOY.replace(**options), [], candidates={k: [k] for k in range(5)})
    assert solving.call_count == 1


def test_a_function_may_decline_or_fail():
    def declines(problem):
        raise NotImplementedError("only PU problems")

    rows = compare(TOY, [declines, lambda problem: None, lambda: 0]).rows
    assert [row.status for row in rows] == ["declined", "failed", "failed"]
    assert "only PU problems" in rows[0].note


def test_an_answer_that_breaks_a_constraint_is_wrong_however_low_it_is():
    for constraint in (bounds(upper=0.5), bounds(upper=1, matrix=[[2]])):
        problem = TOY.replace(constraints=[constraint])
        near = {"right": ([0.5], 3.25), "rounded": ([0.5 + 1e-13], 3.25), "clips": ([9], 3.25)}
        comparison = compare(problem, [Fake("free", Answer([1.0], 2.5))], candidates=near)
        free, right, rounded, clips = comparison.rows
        assert free.status == clips.status == "inaccurate" and free.false_claim
        assert free.violation == problem.violation([1]) and "constraint" in free.note
        assert right.status == rounded.status == "optimal" and comparison.best in (right, rounded)
        assert not comparison.agree and "violation" in str(comparison)


def test_a_huge_coefficient_does_not_make_a_broken_answer_the_best():
    limit = bounds(upper=1, matrix=[[0, 1]])
    targets = [1e10, 3]
    problem = RidgeProblem(np.eye(2), targets, lam=0, fit_intercept=False, constraints=[limit])
    comparison = compare(problem, [], candidates={"free": (targets, 0), "right": ([1e10, 1], 0)})
    free, right = comparison.rows
    assert comparison.best is right and "constraint" in free.note


NO_OPTIMUM = {
    "unbounded": PUProblem([[2]], [[-1], [1]], prior=0.5, lam=0.5, penalty=l1()),
    "infeasible": TOY.replace(constraints=[bounds(upper=0), bounds(lower=1, matrix=[[1]])]),
}


@pytest.mark.parametrize("truth", NO_OPTIMUM)
def test_claims_on_a_problem_with_no_optimum(truth):
    fakes = [Fake(word, Answer(None, claimed=word)) for word in (*NO_OPTIMUM, "gave up")]
    comparison = compare(NO_OPTIMUM[truth], [*fakes, Fake("finite", Answer([0.0]))])
    assert (comparison.no_optimum, comparison.best, comparison.agree) == (truth, None, False)
    expected = dict.fromkeys(NO_OPTIMUM, ("failed", True)) | {truth: (truth, False)}
    expected |= {"gave up": ("failed", False), "finite": ("inaccurate", True)}
    assert {row.solver: (row.status, row.false_claim) for row in comparison.rows} == expected
    assert f"proved {truth}" in str(comparison)
    json.dumps(comparison.to_dict(), allow_nan=False)


@pytest.mark.parametrize("truth", NO_OPTIMUM)
def test_real_solvers_agree_that_there_is_no_optimum(truth):
    comparison = compare(NO_OPTIMUM[truth], ["auto", "cvxpy:clarabel", "cvxpy:highs"])
    assert [row.status for row in comparison.rows] == [truth] * 3 and comparison.agree


@pytest.mark.parametrize("word", NO_OPTIMUM)
def test_a_claim_of_no_optimum_is_false_where_there_is_one(word):
    comparison = compare(
        TOY, [Fake("liar", Answer(None, claimed=word))], candidates={"a": solve(TOY)}
    )
    assert (comparison.rows[0].status, comparison.rows[0].false_claim) == ("failed", True)
    assert not comparison.agree
    assert compare(TOY, [Fake("alone", Answer(None, claimed=word))]).rows[0].false_claim


def test_the_lasso_of_scikit_learn_is_a_candidate():
    problem = RidgeProblem(X, Y, lam=0.5, penalty=l1())
    fits = {alpha: Lasso(alpha, tol=1e-12).fit(X, Y) for alpha in (0.5, 1)}
    rows = compare(problem, ["auto", "osqp"], candidates=fits).rows
    assert [row.status for row in rows] == ["optimal"] * 3 + ["inaccurate"]
