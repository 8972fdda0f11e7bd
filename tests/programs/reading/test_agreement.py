"""Programs as people write them give Clarabel's values, through the catalogue's losses."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from pusolve import from_cvxpy, solve
from pusolve.problems import MeanLoss
from tests.programs.cases import KINDS, PARTS, from_parts, make
from tests.programs.reading.grammar import Grammar
from tests.programs.reading.oracle import assert_duals_are_optimal, assert_same_value, state
from tests.programs.reading.spellings import OTHERS, SPELLINGS, X, d, program_of

LOSS_OF = {name: loss for loss, group in SPELLINGS.items() for name in group}
EVERY = {name: each for group in SPELLINGS.values() for name, each in group.items()} | OTHERS
# Where two constraints meet in a kink, only the sum of their duals is fixed.
MANY_DUALS = {
    "quantile, two slacks",
    "two outputs",
    "states in a loop",
    "CVaR of slacks",
    "groups and slacks",
}

pytestmark = pytest.mark.filterwarnings(
    "ignore:Solution may be inaccurate", "ignore::pusolve.NegativeRiskWarning", "ignore:.*DPP"
)


@pytest.mark.parametrize("name", EVERY)
def test_values_and_duals_are_clarabels(name):
    program = program_of(EVERY[name])
    values, duals = assert_same_value(program)
    ours = state(program)
    for found, expected in zip(ours[0], values, strict=True):
        assert np.shape(found) == np.shape(expected)
        assert found == pytest.approx(expected, abs=1e-4)
    if name in MANY_DUALS:
        assert_duals_are_optimal(program)
    else:
        for found, expected in zip(ours[1], duals, strict=True):
            assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", LOSS_OF)
def test_a_spelling_comes_to_its_loss_in_d_unknowns_and_an_intercept(name):
    problem = from_cvxpy(program_of(EVERY[name]))
    assert len(problem.statement.samples) <= 3
    assert {atom.loss.name for atom in problem.statement.atoms(MeanLoss)} == {LOSS_OF[name]}
    assert (problem.n_features, problem.fit_intercept) == (d, True)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_a_random_program_has_clarabels_value_and_optimal_duals(seed):
    program = Grammar(seed).program()
    try:
        assert_same_value(program)
        for each in program.parameters():
            each.value = each.value * (seed % 3)
        if program.status == "optimal" and program.parameters():
            warm = program.solve(method="pusolve")
            assert_same_value(program)
            assert warm == pytest.approx(program.value, rel=1e-7, abs=1e-7)
        if program.status == "optimal":
            assert_duals_are_optimal(program)
    except cp.SolverError:  # Clarabel's, since ours would be a NotConvergedError.
        reject()


@pytest.mark.thinned
@pytest.mark.parametrize("case", KINDS + [each for each in PARTS[::2] if each[0] != "own"], ids=str)
def test_our_own_programs_come_back(case):
    problem = make(*case) if len(case) == 2 else from_parts(*case)
    program = problem.to_cvxpy()
    back = from_cvxpy(program.problem)
    assert back.n_features == problem.n_features + (not back.fit_intercept)
    assert solve(back).objective == pytest.approx(solve(problem).objective, rel=1e-7)
    extended = cp.Problem(
        program.problem.objective + cp.Minimize(0.02 * cp.norm1(program.coef)),
        [*program.problem.constraints, program.coef[1:] <= 0.9],
    )
    assert_same_value(extended)
    assert_duals_are_optimal(extended)


@pytest.mark.thinned
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("lam", [0, 0.01])
@pytest.mark.parametrize("blur", [0, 0.3])
def test_a_softmax_is_proven_though_its_classes_can_shift_together(classes, lam, blur):
    W, b = cp.Variable((d, classes)), cp.Variable((1, classes))
    Y, Z = (1 - blur) * np.eye(classes)[np.arange(39) % classes] + blur / classes, X[1:] @ W + b
    fit = cp.sum(cp.log_sum_exp(Z, axis=1)) - cp.sum(cp.multiply(Y, Z))
    assert_same_value(cp.Problem(cp.Minimize(fit / 39 + lam * cp.sum(cp.abs(W)))))


def falling(w, b):
    return cp.mean(cp.maximum(0, 1 + X @ w + b, 2 * (X @ w + b))) - cp.mean((X + 9) @ w + b)


@pytest.mark.parametrize(
    ("spelling", "status", "value"),
    [
        (lambda w, b: (cp.sum_squares(X @ w + b), [cp.norm(w) <= -1]), "infeasible", np.inf),
        (lambda w, b: cp.norm(w) - 2 * w[0], "unbounded", -np.inf),
        (lambda w, b: (-b, [cp.norm(w - 1) <= b, b <= 2 * w[0] + 9]), "unbounded", -np.inf),
        (lambda w, b: (b - 2 * w[0], [cp.SOC(b, w), w[1] <= b / 2]), "unbounded", -np.inf),
        (lambda w, b: cp.log_sum_exp(X @ w) / 99 + w[0], "unbounded", -np.inf),
        (lambda w, b: cp.log_sum_exp(w) - 1.001 * cp.mean(w), "unbounded", -np.inf),
        (lambda w, b: falling(w, b) + cp.norm1(w), "unbounded", -np.inf),
        (lambda w, b: cp.Maximize(-falling(w, b)), "unbounded", np.inf),
        (lambda w, b: (cp.sum_squares(X @ w) - b, [b >= 0]), "unbounded", -np.inf),
        (lambda w, b: (cp.sum_squares(X @ w + b), [w >= 1, w[2] <= 0]), "infeasible", np.inf),
        (lambda w, b: (cp.Maximize(-cp.norm1(w)), [w >= 1, cp.sum(w) == 1]), "infeasible", -np.inf),
        (
            lambda w, b: (cp.sum_squares(w), [cp.abs(X @ w + b - X[:, 0] ** 2) <= 0.1]),
            "infeasible",
            np.inf,
        ),
    ],
)
def test_a_program_without_a_solution_has_clarabels_status(spelling, status, value):
    program = program_of(spelling)
    assert_same_value(program)
    assert (program.status, program.value) == (status, value)
    assert program.solver_stats.extra_stats.status == status
    assert all(each.value is None for each in program.variables())
