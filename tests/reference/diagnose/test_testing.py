"""The helpers for users' test suites, tried on right and on faulty code."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge

from pusolve import (
    ClassificationProblem,
    InputError,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    solve,
)
from pusolve.testing import assert_objective, assert_optimal, check_objective, conformance
from tests.reference.slips import pu_data, real_pu, ridge_data

LOSSES = {  # ℓ and its slope.
    "logistic": (lambda m: np.logaddexp(0, -m), lambda m: -expit(-m)),
    "squared": (lambda m: (m - 1) ** 2, lambda m: 2 * (m - 1)),
    "double_hinge": (
        lambda m: np.maximum(0, np.maximum(1 - m, -2 * m)),
        lambda m: -np.add(m < 1, m < -1, dtype=m.dtype),
    ),
    "ramp": (lambda m: np.clip(1 - m, 0, 2) / 2, lambda m: (abs(m) < 1).astype(m.dtype) / -2),
}
P, U = pu_data(0)
PROBLEM = PUProblem(P, U, prior=0.4, lam=0.1, loss="logistic")


def users_code(
    problem, *, loss=None, floor=None, factors=(1, 1, 1, 1), ridge_on_b=0, dtype=np.float64
):
    """Return an objective and its gradient, as a deep-learning PU loss is usually written."""
    value, slope = LOSSES[loss or problem.loss]
    floor = getattr(problem, "nonnegative", False) if floor is None else floor
    P, U = (np.c_[X, np.ones(len(X))].astype(dtype) for X in (problem.X_pos, problem.X_unl))

    def both(coef, intercept):
        theta = np.append(coef, intercept).astype(dtype)

        def mean(X):
            return np.append(value(X @ theta).mean(), slope(X @ theta) @ X / len(X))

        negative = factors[2] * mean(-U) - factors[1] * problem.prior * mean(-P)
        w = theta * np.append(np.ones(len(coef)), ridge_on_b).astype(dtype)
        penalty = factors[3] * problem.lam * np.append(w @ w / 2, w)
        clipped = 0 if floor and negative[0] < 0 else negative
        return factors[0] * problem.prior * mean(P) + clipped + penalty

    return lambda *model: both(*model)[0], lambda *model: both(*model)[1:]


def test_assert_optimal_fails_with_the_diagnosis():
    X, y = ridge_data(0)
    model = Ridge(alpha=0.3).fit(X, y)
    assert assert_optimal(
        RidgeProblem.from_alpha(X, y, alpha=0.3), model.coef_, model.intercept_
    ).ok
    with pytest.raises(AssertionError, match="lam was used as scikit-learn's alpha"):
        assert_optimal(RidgeProblem(X, y, lam=0.3), model.coef_, model.intercept_)


@pytest.mark.thinned
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "squared", "double_hinge"])
@pytest.mark.parametrize("table", ["synthetic", "wine", "breast_cancer"])
def test_right_code_passes_in_either_precision(table, loss, nonnegative, dtype):
    data = (P, U) if table == "synthetic" else real_pu(table)[:2]
    problem = PUProblem(*data, prior=0.7, lam=0.1, loss=loss, nonnegative=nonnegative)
    rtol = {"rtol": 1e-12} if dtype is np.float64 else {}
    assert_objective(problem, *users_code(problem, dtype=dtype), **rtol)


@pytest.mark.thinned
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("loss", ["logistic", "squared", "double_hinge"])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"factors": (1, 1, 1, 0.5)}, {"the penalty": 0.5}),
        ({"factors": (1, 1, 1, 0)}, {"the penalty": 0}),
        ({"factors": (1, 0, 1, 1)}, {"the correction": 0}),
        ({"factors": (1.5, 1.5, 1, 1)}, {"the positive": 1.5, "the correction": 1.5}),
        ({"factors": (1, 1, 90, 1)}, {"the unlabeled": 90}),
        ({"ridge_on_b": 1}, {"the intercept's": 1}),
        ({"floor": True}, {"the non-negative": 1}),
    ],
)
def test_the_faulty_term_is_named_with_its_factor(fault, expected, loss, dtype):
    problem = PROBLEM.replace(loss=loss, prior=0.8)
    report = check_objective(problem, *users_code(problem, dtype=dtype, **fault))
    assert not report and report.notes == ()
    for result in (report.objective, report.gradient):
        found = {" ".join(name.split()[:2]): factor for name, factor in result.factors.items()}
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-3), result.message


def test_a_gradient_for_half_the_penalty_of_its_objective():
    objective, gradient = users_code(PROBLEM)[0], users_code(PROBLEM, factors=(1, 1, 1, 0.5))[1]
    with pytest.raises(AssertionError, match=r"objective agrees.*\n.*0.5 times the penalty"):
        assert_objective(PROBLEM, objective, gradient)


def test_another_loss_or_a_missing_floor():
    problem = PROBLEM.replace(loss="double_hinge", prior=0.8)
    report = check_objective(
        problem, *users_code(problem, loss="squared", factors=[0.25] * 3 + [1])
    )
    assert report.objective.loss == report.gradient.loss == "squared"
    floored = problem.replace(nonnegative=True)
    assert "lacks the non-negative floor" in str(check_objective(floored, *users_code(problem)))


def test_what_no_sum_of_terms_explains():
    objective, gradient = users_code(PROBLEM)
    report = check_objective(
        PROBLEM,
        lambda w, b: objective(w, b) + 0.01 * np.abs(w).sum(),
        lambda w, b: (gradient(w, b)[:-1], 0.0),
    )
    assert not report.objective.ok and not report.objective.factors
    assert "Only entries [6] differ" in report.gradient.message
    assert "NaN" in str(check_objective(PROBLEM, lambda w, b: np.nan))


def test_a_term_too_small_to_be_tested_is_reported():
    problem = PROBLEM.replace(lam=1e-9)
    assert "Not tested: the penalty" in str(assert_objective(problem, *users_code(problem)))


def test_every_class_of_problem_agrees_with_its_own_objective():
    X, y = ridge_data(0)
    S, weight = sparse.csr_array(P), np.arange(90) % 3
    for problem in [
        RidgeProblem(X, y, lam=0.1, sample_weight=weight),
        RidgeProblem(X, y, lam=0, fit_intercept=False),
        ClassificationProblem(X, y > 3, lam=0.1, loss="hinge", loss_scale=0.5),
        PUProblem(S, sparse.csr_array(U), prior=0.4, lam=0.1, unl_weight=weight),
        WeightedPUProblem(S, U, prior=0.4, lam=0.1, loss_scale=2),
    ]:
        assert assert_objective(problem, problem.objective, rtol=1e-11).notes == ()
        assert not check_objective(problem, problem.replace(lam=0.11).objective)
    ramp = WeightedPUProblem(P, U, prior=0.4, lam=0.1)
    assert_objective(ramp, gradient=users_code(ramp, factors=(2, 0, 1, 1))[1])


def test_tensors_are_read_through_tolist():
    class Tensor:
        """Like a PyTorch tensor that tracks gradients, it refuses to become an array."""

        def __init__(self, values):
            self.tolist = values.tolist

        def __array__(self, *arguments, **options):
            raise RuntimeError("requires grad")

    objective, gradient = users_code(PROBLEM)
    assert_objective(
        PROBLEM,
        lambda w, b: Tensor(objective(w, b)),
        lambda w, b: (Tensor(gradient(w, b)[:-1]), Tensor(gradient(w, b)[-1])),
    )


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        ((), "Give an objective"),
        ((0.5,), "Give an objective"),
        ((lambda w, b: None,), "must return numbers"),
        ((lambda w, b: w,), "one number"),
        ((None, lambda w, b: w), "6 features and an intercept"),
    ],
)
def test_unusable_functions(functions, words):
    with pytest.raises(InputError, match=words):
        check_objective(PROBLEM, *functions)


def test_our_solver_conforms():
    report = conformance(solve, tol=1e-8)
    assert report.ok and str(report).startswith("107 passed"), report


def scikit_learn(problem, n=None):
    if not problem.lam:
        raise NotImplementedError("needs a penalty")
    weight = problem.sample_weight
    n = n or (len(problem.y) if weight is None else weight.sum())
    model = Ridge(2 * n * problem.lam, fit_intercept=problem.fit_intercept, solver="svd")
    return model.fit(problem.X, problem.y, weight)


def test_a_scikit_learn_model_conforms_and_may_skip():
    report = conformance(scikit_learn, only="ridge")
    assert report and str(report).startswith("10 passed, 1 skipped"), report


def test_a_faulty_solver_is_diagnosed_case_by_case():
    report = conformance(lambda problem: scikit_learn(problem, n=0.5), only="ridge")
    failed = [row for row in report.rows if row.status == "failed"]
    assert not report and len(failed) >= 8
    assert all("scikit-learn's alpha" in row.note for row in failed), report
    report = conformance(lambda problem: solve(problem).coef, only="pu/logistic/planted")
    assert "intercept, which was dropped" in str(report)


@pytest.mark.parametrize(
    ("solver", "words"),
    [
        (lambda problem: 1 / 0, "ZeroDivisionError"),
        (lambda problem: None, "returned None"),
        (lambda problem: (np.full(6, np.nan), 0), "NaN"),
    ],
)
def test_a_crash_or_a_non_answer_is_a_row(solver, words):
    report = conformance(solver, {"a": PROBLEM, "b": PROBLEM})
    assert not report and [row.status for row in report.rows] == ["error", "error"]
    assert words in report.rows[1].note


def test_running_nothing_is_no_pass():
    assert not conformance(scikit_learn, only="ridge/squared/least_squares")
    with pytest.raises(InputError, match="Did you mean 'pu/double_hinge'"):
        conformance(solve, only="pu/doublehinge")
