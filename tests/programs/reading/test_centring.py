"""Columns far from zero, such as years and longitudes, beside a level that a constraint holds."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import register_cvxpy
from pusolve.reading.program import read
from tests.programs.reading.oracle import TIGHT

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
register_cvxpy()
rng = np.random.default_rng(0)
NEAR = np.round(rng.normal(size=(400, 6)) * 64) / 64
y, groups = NEAR @ rng.normal(size=6) + rng.normal(size=400), rng.integers(5, size=400)
MEANS = np.eye(5)[groups].T / 80
SPELLINGS = {
    "a minimax fit": lambda f: (cp.norm_inf(f - y), []),
    "the worst groups": lambda f: (cp.sum_largest(MEANS @ cp.abs(f - y), 2), []),
    "a floor": lambda f: (cp.mean(cp.square(f - y)), [f >= y - 2]),
    "a limit": lambda f: (cp.mean(cp.abs(f - y)), [cp.mean(cp.logistic(f)) <= 0.5]),
}


def program_of(name, X, level):
    w = cp.Variable(7 if level == "a column" else 6)
    f = np.c_[X, np.ones(400)] @ w if level == "a column" else X @ w + level * cp.Variable()
    cost, rules = SPELLINGS[name](f)
    return cp.Problem(cp.Minimize(cost + cp.norm1(w[:6]) / 100), rules), f


@pytest.mark.thinned
@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("level", [1, -1, "a column"])
def test_far_columns_change_no_value_score_or_dual(name, level):
    near, scores = program_of(name, NEAR, level)
    far, f = program_of(name, NEAR + np.array([2015, -2440, 0, 0, 30_000, 0]), level)
    assert read(far, may_round=True).model.doubts
    assert far.solve(method="pusolve") == pytest.approx(near.solve(**TIGHT), rel=1e-7)
    assert f.value == pytest.approx(scores.value, abs=1e-3)
    for ours, theirs in zip(far.constraints, near.constraints, strict=True):
        assert ours.dual_value == pytest.approx(theirs.dual_value, abs=1e-5)


def test_a_level_with_a_cost_of_its_own_takes_up_nothing():
    w, b, X = cp.Variable(6), cp.Variable(), NEAR + 100
    program = cp.Problem(cp.Minimize(cp.norm_inf(X @ w + b - y) + cp.square(b)))
    assert not read(program, may_round=True).model.doubts


def test_a_level_too_large_for_its_digits_is_not_taken_on_trust():
    expected = program_of("a minimax fit", NEAR, 1)[0].solve(**TIGHT)
    program = program_of("a minimax fit", NEAR + np.eye(6)[0] * 2.0**40, 1)[0]
    with pytest.warns(UserWarning, match="may be inaccurate"):
        program.solve(method="pusolve", strict=False, time_limit=2)
    assert program.solver_stats.extra_stats.lower_bound <= expected
