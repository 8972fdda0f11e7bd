"""The verdict itself."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from pusolve import (
    ClassificationProblem,
    InputError,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    check,
    solve,
)
from pusolve.reference.diagnose.claim import rounding_of
from pusolve.reference.formats.battery import PLANTED_COEF, PLANTED_INTERCEPT, battery
from tests.reference.slips import kinds, pu_data, ridge_data, six_digits, solve_pu

TOY = RidgeProblem.from_alpha([[0], [1], [2], [3]], [1, 3, 5, 7], alpha=5)
PLANTED = {name: problem for name, problem in battery().items() if name.endswith("planted")}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_optimum_passes_a_tight_tol(name):
    verdict = check(PLANTED[name], PLANTED_COEF, PLANTED_INTERCEPT, tol=1e-10)
    assert verdict and verdict.diagnoses == () and verdict.notes == ()
    assert verdict.distance < 1e-6 and verdict.disagreement == 0


@given(st.sampled_from(sorted(PLANTED)), st.integers(0, 999), st.floats(-7, 1))
def test_the_excess_is_a_tight_bound_and_decides_the_verdict(name, seed, log_size):
    problem = PLANTED[name]
    w = PLANTED_COEF + 10**log_size * np.random.default_rng(seed).standard_normal(4)
    verdict = check(problem, w, PLANTED_INTERCEPT, diagnose=False)
    true = problem.objective(w, PLANTED_INTERCEPT) - problem.objective(
        PLANTED_COEF, PLANTED_INTERCEPT
    )
    assert true - 1e-14 <= verdict.excess <= true + 1e-9
    assert verdict.ok == (verdict.excess <= verdict.allowance)


def test_figures_by_hand():
    # The optimum is w = 1, b = 2.5. This answer predicts the same only at x = 0.
    verdict = check(TOY, [2.0], 2.5)
    assert verdict.objective == pytest.approx(1.5**2 / 2 + 5 / 8 * 4)
    assert verdict.excess == pytest.approx(verdict.objective - 1.25)
    assert verdict.allowance == pytest.approx(1e-6 * verdict.objective)
    assert verdict.distance == pytest.approx(1 / np.hypot(1, 2.5))
    assert verdict.disagreement == 0.75
    assert check(TOY, [2.0], 2.5, tol=0.7).ok and not check(TOY, [2.0], 2.5, tol=0.6).ok


def test_disagreement_is_the_weighted_share_of_unlabeled_rows():
    (P, U), weight = pu_data(0), np.arange(90) % 3
    verdict = check(PUProblem(P, U, prior=0.4, lam=0.1, unl_weight=weight), np.ones(6), 0.5)
    differ = (U.sum(axis=1) + 0.5 > 0) != (verdict.solution.decision_function(U) > 0)
    assert verdict.disagreement == pytest.approx(np.average(differ, weights=weight))


@pytest.mark.parametrize("loss", ["double_hinge", "logistic", "squared"])
@pytest.mark.parametrize("seed", range(3))
def test_a_right_answer_rounded_to_six_digits_passes(loss, seed):
    P, U = pu_data(seed)
    answer = six_digits(*solve_pu(P, U, prior=0.4, lam=0.1, loss=loss))
    assert check(PUProblem(P, U, prior=0.4, lam=0.1, loss=loss), *answer).ok


def test_rounding_that_costs_more_than_tol_is_reported_as_such():
    X, y = ridge_data(0)
    model = Ridge(18.0).fit(X + 1e4, y)
    verdict = check(RidgeProblem(X + 1e4, y, lam=0.1), *six_digits(model.coef_, model.intercept_))
    assert not verdict.ok and not verdict.diagnoses
    assert "the solution, rounded" in str(verdict)
    verdict = check(RidgeProblem(X + 1e4, y, lam=0.4), *six_digits(model.coef_, model.intercept_))
    assert kinds(verdict) == ["lam"] and verdict.diagnoses[0].value == 0.1
    assert verdict.diagnoses[0].message.startswith("Up to its rounding")


@given(st.integers(0, 999), st.sampled_from(["{:.6g}", "{:.6f}", "{:.4e}", "{:.9f}", "float32"]))
def test_rounding_is_read_off_the_digits(seed, style):
    rng = np.random.default_rng(seed)
    exact = rng.standard_normal(12) * 10.0 ** rng.integers(-4, 4, 12)
    given = np.array(
        [float(np.float32(x) if style == "float32" else style.format(x)) for x in exact]
    )
    assert (np.abs(given - exact) <= 1.001 * rounding_of(given)).all()
    assert (rounding_of(given) <= np.maximum(1e-4 * np.abs(exact), 1e-6)).all()
    assert (rounding_of(exact) <= 5e-15 * np.abs(exact)).all()  # Fifteen digits may be exact.


def test_an_intercept_where_the_problem_has_none():
    X, y = ridge_data(0)
    problem, model = RidgeProblem(X, y, lam=0.1, fit_intercept=False), Ridge(18.0).fit(X, y)
    verdict = check(problem, model.coef_, model.intercept_)
    assert not verdict.ok and verdict.excess == np.inf
    assert kinds(verdict) == ["intercept_fitted"]
    assert "fit_intercept=True" in str(verdict)
    assert json.loads(json.dumps(verdict.to_dict(), allow_nan=False))["excess"] is None
    right = Ridge(18.0, fit_intercept=False).fit(X, y).coef_
    assert not check(problem, right, 0.5).ok
    assert check(problem, right, 1e-17).ok


def test_the_ramp_is_judged_against_the_best_local_optimum():
    # Splitting at the wide gap misclassifies the row at 9; the gap beside that row is worse still.
    X, y = [[-3.0], [-2.0], [-1.5], [1.5], [2.0], [3.0], [9.0]], [0, 0, 0, 1, 1, 1, 0]
    problem = ClassificationProblem(X, y, lam=0.01, loss="ramp")
    best = check(problem, [2 / 3])
    assert best.ok and str(best).startswith("Locally optimal") and "not convex" in str(best)
    worse = check(problem, [-1 / 3], 2.0)
    assert not worse.ok and "is a local optimum" in str(worse) and not worse.diagnoses
    assert "is a local optimum" not in str(check(problem, [0.3], 0.1))


def test_our_own_ramp_solution_passes():
    problem = WeightedPUProblem(*pu_data(0), prior=0.4, lam=0.02)
    solution = solve(problem)
    assert check(problem, solution.coef, solution.intercept).ok


@pytest.mark.thinned
@pytest.mark.parametrize("size", [1e-300, 1e-30, 1e30, 1e149])
@pytest.mark.parametrize("loss", ["double_hinge", "logistic", "squared", "ramp"])
def test_a_wild_answer_is_just_wrong(loss, size):
    kind = WeightedPUProblem if loss == "ramp" else PUProblem
    P, U = pu_data(0, d=3)
    verdict = check(kind(P, U, prior=0.4, lam=0.02, loss=loss), size * np.array([1, -2, 3]), size)
    assert not verdict.ok and not verdict.diagnoses
    json.dumps(verdict.to_dict(), allow_nan=False)


def test_it_is_silent_and_changes_nothing(capsys):
    problem, coef = PUProblem([[2.0]], [[-1.0], [1.0]], prior=0.5, lam=1e-4), np.array([5e3])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        verdict = check(problem, coef)
    assert coef.flags.writeable and coef[0] == 5e3 and capsys.readouterr() == ("", "")
    assert str(pickle.loads(pickle.dumps(verdict))) == str(verdict)
    lines = []
    check(problem, coef, progress=lines.append)
    assert "looking for a slip of kind prior" in lines


def test_named_coefficients_must_be_in_the_order_of_the_columns():
    X, y = ridge_data(0, d=3)
    problem = RidgeProblem(pd.DataFrame(X, columns=list("abc")), y, lam=0.1)
    solution = solve(problem)
    coef = pd.Series(solution.coef, index=list("abc"))
    assert check(problem, coef, solution.intercept).ok
    with pytest.raises(InputError, match="order"):
        check(problem, coef.sort_index(ascending=False), solution.intercept)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((TOY, [1.0, 2.5]), {}, "needs 1 values"),
        ((TOY, [np.nan]), {}, "NaN"),
        ((TOY, [1.0], np.inf), {}, "intercept must be finite"),
        ((TOY, ["one"]), {}, "real numbers"),
        ((TOY, [1.0]), {"tol": 0}, "tol"),
        ((TOY, [1.0]), {"diagnose": "no"}, "diagnose"),
        (([1.0], TOY), {}, "must be a pusolve problem"),
    ],
)
def test_bad_input(arguments, options, words):
    with pytest.raises(InputError, match=words):
        check(*arguments, **options)
