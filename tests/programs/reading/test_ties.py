"""Long series and images whose minimisers are not unique, so that the best duals have no room."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse.linalg import splu

import pusolve
from tests.programs.reading.grammar import Grammar
from tests.programs.reading.oracle import assert_same_value
from tests.thinning import only

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

LOSSES = {
    "squares": lambda x, y: cp.sum_squares(x - y),
    "absolute": lambda x, y: cp.norm1(x - y),
    "huber": lambda x, y: cp.sum(cp.huber(x - y, 0.1)),
    "tube": lambda x, y: cp.sum(cp.pos(cp.abs(x - y) - 0.3)),
    "largest": lambda x, y: 200 * cp.norm_inf(x - y),
    "hinge": lambda x, y: cp.sum(cp.pos(1 - cp.multiply(np.sign(y - 2.4), x))),
}
SHAPES = {
    "steps": lambda x: (2 * cp.tv(x), []),
    "lines": lambda x: (20 * cp.norm1(cp.diff(x, 2)), []),
    "curves": lambda x: (100 * cp.norm1(cp.diff(x, 3)), []),
    "concave": lambda x: (0, [cp.diff(x, 2) <= 0]),
    "budget": lambda x: (0, [cp.tv(x) <= 8]),
    "rising": lambda x: (0, [cp.diff(x) >= 0]),
    "gentle": lambda x: (0, [cp.abs(cp.diff(x)) <= 0.01]),
    "image": lambda x: (cp.tv(cp.reshape(x, (40, -1), order="F")) / 2, []),
}
CASES = ["absolute steps", "absolute lines", "huber steps", "squares budget", "squares image"]
CASES += ["tube image", "largest steps", "largest lines", "hinge rising", "hinge gentle"]
STIFF = ["hinge curves", "hinge concave", "largest curves", "largest concave", "largest budget"]


def tied(case, n):
    """The values are whole numbers, and three of every seven are missing."""
    (loss, shape), x, seen = case.split(), cp.Variable(n), np.arange(n) % 7 < 4
    y = np.interp(np.arange(n), np.linspace(0, n, 6), [0, 3, 1, 4, 4.5, 2])
    y = np.round(y + np.random.default_rng(0).normal(0, 0.3, n))
    penalty, constraints = SHAPES[shape](x)
    return cp.Problem(cp.Minimize(LOSSES[loss](x[seen], y[seen]) + penalty), constraints)


@pytest.mark.parametrize("case", only(CASES, *CASES[:4], "tube image", "hinge rising"))
def test_it_is_proven_without_a_dense_factorisation(case, monkeypatch):
    monkeypatch.delattr("pusolve.linalg.orthogonal.Pivoted.of")
    assert_same_value(program := tied(case, 2000))
    assert program.solver_stats.extra_stats.assumptions == ()


@pytest.mark.parametrize(
    "case", ["absolute steps", "tube steps", "hinge rising", "hinge gentle", *STIFF]
)
def test_the_bound_lies_just_below_the_simplex_methods_vertex(case, monkeypatch):
    """Clarabel itself is up to 3e-6 off on the stiff ones."""
    monkeypatch.delattr("pusolve.linalg.orthogonal.Pivoted.of")
    program = tied(case, 2000 if case in STIFF else 600)
    vertex = program.solve(solver="SCIPY", scipy_options={"method": "highs-ds"})
    solution = pusolve.solve(pusolve.from_cvxpy(program))
    assert vertex * (1 - 2e-8) <= solution.lower_bound <= vertex * (1 + 1e-14)


def test_a_margin_that_is_not_worth_opening_leaves_every_row_on_the_kink():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.3, (1000, 5)), rng.choice([-1, 1], 1000)
    w, b, margin = cp.Variable(5), cp.Variable(), cp.Variable(nonneg=True)
    risk = cp.mean(cp.pos(margin - cp.multiply(y, X @ w + b))) - 0.5 * margin
    program = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk))
    assert program.solve(method="pusolve") == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("seed", [50951, 90721, 201951, 301573, *only([301851])])
def test_a_small_program_is_given_room_too(seed):
    assert_same_value(Grammar(seed).bare_program())


def test_clarabel_is_started_again_where_a_budget_breaks_it_down():
    assert_same_value(program := tied("tube budget", 3000))
    assert not any("moved to" in note for note in program.solver_stats.extra_stats.notes)


def test_the_one_hub_of_a_minimax_fit_fills_no_factor(monkeypatch):
    fills = []

    def watched(matrix, *order, **options):
        factors = splu(matrix, *order, **options)
        fills.append(factors.nnz / matrix.nnz)
        return factors

    monkeypatch.setattr("pusolve.linalg.sparse.splu", watched)
    tied("largest lines", 3000).solve(method="pusolve")
    assert max(fills) < 20
