"""Programs with an unknown for each row, and degenerate ones, are proven at the first attempt."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from pusolve import from_cvxpy
from pusolve.certificate import dependence
from pusolve.linalg import sparse as linalg
from tests.programs.reading.oracle import assert_same_value

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def inpainting(rng):
    image = np.add.outer(*np.cumsum(rng.normal(size=(2, 32)), axis=1))
    known, pixels = 1.0 * (rng.random(image.shape) < 0.7), cp.Variable(image.shape)
    return cp.tv(pixels), [cp.multiply(known, pixels) == known * image]


def robust_smoother(rng):
    seen = np.cumsum(rng.normal(size=(2, 150)), axis=1) + rng.standard_cauchy((2, 150))
    path = cp.Variable(seen.shape)
    misses = cp.huber(cp.norm(path - seen, axis=0), 2)
    return cp.sum(misses) + 10 * cp.sum_squares(cp.diff(path, 2, axis=1)), []


def robust_tracking(rng):
    """The model zero costs nothing, and one reading is tiny. Neither makes the scale small."""
    seen = np.cumsum(rng.normal(size=(2, 150)), axis=1) + 20 * rng.normal(size=(2, 150))
    seen[0, 0] = 1e-4
    path, noise = cp.Variable(seen.shape), cp.Variable(seen.shape)
    cost = cp.sum(cp.huber(cp.norm(noise, axis=0), 2)) + 1e4 * cp.sum_squares(cp.diff(path, axis=1))
    return cost, [seen == path + noise]


def anchored_tracking(rng):
    """Nor does a slight pull on one unknown, which is then all that the model zero costs."""
    cost, constraints = robust_tracking(rng)
    return cost + cp.square(constraints[0].variables()[0][0, 0] - 1e-3), constraints


def anchored_softmax(rng):
    """The scores of classes are about 1, however small the targets of another loss are."""
    X, W = rng.normal(size=(600, 8)), cp.Variable((8, 3))
    Y = np.eye(3)[(X[:, :3] + rng.gumbel(size=(600, 3))).argmax(axis=1)]
    loss = cp.sum(cp.log_sum_exp(X @ W, axis=1)) - cp.sum(cp.multiply(Y, X @ W))
    return loss / 600 + 0.005 * cp.sum(cp.abs(W)) + cp.square(W[0, 0] - 1e-4), []


def cvar_limit(rng):
    returns, w, level = rng.normal(5e-4, 0.02, (400, 6)), cp.Variable(6), cp.Variable()
    excess = cp.Variable(400, nonneg=True)
    rules = [excess >= -returns @ w - level, level + cp.sum(excess) / 20 <= 0.01, w >= 0, w <= 0.5]
    return -returns.mean(axis=0) @ w, rules


def drawdown(rng):
    returns, w, level = rng.normal(5e-4, 0.02, (400, 6)), cp.Variable(6), cp.Variable()
    fall = cp.Variable(401, nonneg=True)
    rules = [fall[1:] >= fall[:-1] - returns @ w, fall[0] == 0, cp.sum(w) == 1, w >= 0]
    return level + cp.sum(cp.pos(fall[1:] - level)) / 20, rules


def basis_pursuit(rng):
    A, x = rng.normal(size=(40, 450)), cp.Variable(450)
    return cp.norm1(x), [A @ x == A[:, :5] @ rng.normal(size=5)]


def risk_limit(rng):
    returns, w = rng.normal(5e-4, 0.02, (400, 30)), cp.Variable(30, nonneg=True)
    rules = [cp.sum(w) == 1, cp.quad_form(w, np.cov(returns.T)) <= 0.006**2]
    return -returns.mean(axis=0) @ w, rules


def cox(rng):
    X, w = rng.normal(size=(40, 3)), cp.Variable(3)
    return sum(cp.log_sum_exp(X[i:] @ w) - X[i] @ w for i in range(40)) + cp.norm1(w), []


def met_demands(rng):
    """The optimum is zero, and so is the objective of the trivial model."""
    x = cp.Variable(6, bounds=[-1, 2])
    return cp.sum(cp.neg(x)) + cp.norm_inf(x[:2] - x[2:4]), [rng.normal(size=(2, 6)) @ x <= 0.5]


def unused_offset(rng):
    """No row is on the wrong side of its hinge, so the intercept's dual has no room."""
    X, w, b = rng.normal(size=(9, 2)), cp.Variable(2), cp.Variable()
    return cp.sum(cp.pos(X @ w + b)) - cp.sum(w), [w <= 1]


def trend_of_given_mean(rng):
    """One row is full, and there are too many unknowns for a dense proof."""
    trend, seen = cp.Variable(5200), np.cumsum(rng.normal(size=5200)) / 50
    return cp.sum_squares(trend - seen) + cp.norm1(cp.diff(trend)), [cp.mean(trend) == 0.1]


def steps_of_given_mean(rng):
    """Only the full row holds the level."""
    steps, seen = cp.Variable(400), rng.normal(size=399)
    return cp.sum_squares(cp.diff(steps) - seen) + cp.tv(steps), [cp.mean(steps) == 0.1]


def too_few_rows(rng):
    """There is a full row, and yet fewer rows than unknowns."""
    x, seen = cp.Variable(600), rng.normal(size=300)
    fit = cp.sum_squares(x[::2] + x[1::2] - seen) + cp.square(cp.sum(x) - 1)
    return fit + cp.norm1(x[::2] + x[1::2]), []


def residuals_in_a_ball(rng):
    """Hundreds of duals can move only together with the ball's."""
    X, w, over, under = rng.normal(size=(600, 16)), cp.Variable(16), *cp.Variable((2, 600))
    residuals = X[:, 0] + rng.normal(size=600) - X @ w - cp.Variable()
    rules = [residuals == over - under, over >= 0, under >= 0]
    return cp.mean(3 * over + under) + 0.08 * cp.norm1(w), [*rules, cp.norm(over) <= 2]


def anchored_minimax(rng):
    """One row of a loss, with a tiny target, beside hundreds of constraints."""
    X, w = rng.normal(size=(300, 5)), cp.Variable(5)
    return cp.norm_inf(X @ w - 1e3 * rng.normal(size=300)) + cp.square(w[0] - 1e-3), []


def largest_three(rng):
    """The level above which the largest lie is not unique, and a norm's dual has no room."""
    X, w = rng.normal(size=(2000, 24)), cp.Variable(24)
    fit = cp.norm(X @ w - X[:, :8] @ rng.normal(size=8) - rng.normal(size=2000))
    return fit + 2 * cp.norm1(w) + 0.1 * cp.sum_largest(cp.abs(w), 3), []


def worst_pair(rng):
    """Most cones are idle, and the others' duals have next to no room."""
    X, w, b = rng.normal(size=(140, 20)), cp.Variable(20, nonneg=True), cp.Variable()
    z = X @ w + b - rng.normal(size=140)
    pairs = cp.norm(cp.vstack([z[:120], z[:120][::-1] - 1]), axis=0)
    return cp.max(pairs) / 12 + cp.sum(cp.huber(cp.pos(z[120:]), 2)) / 2, []


def nothing_is_worth_buying(rng):
    """The answer is zero, but for dust."""
    gain, rules = cvar_limit(rng)
    return gain + 0.1 * cp.sum_largest(cp.abs(gain.variables()[0]), 3), rules


def sorted_weights(rng):
    """Each sum of the largest has a level of its own, which ties all its rows together."""
    X, w = rng.normal(size=(40, 60)), cp.Variable(60)
    penalty = sum(cp.sum_largest(cp.abs(w), k) for k in range(1, 60, 6))
    return cp.sum_squares(X @ w - X[:, :5].sum(axis=1)) + penalty, []


PROGRAMS = [inpainting, robust_smoother, cvar_limit, drawdown, basis_pursuit, risk_limit, cox]
PROGRAMS += [trend_of_given_mean, steps_of_given_mean, too_few_rows, residuals_in_a_ball]
PROGRAMS += [sorted_weights]
ODD_SCALES = [robust_tracking, anchored_tracking, anchored_softmax, anchored_minimax]
DEGENERATE = [met_demands, unused_offset, largest_three, worst_pair, nothing_is_worth_buying]


@pytest.mark.parametrize("parts", [*PROGRAMS, *ODD_SCALES, *DEGENERATE])
def test_the_first_answer_is_proven(parts):
    objective, constraints = parts(np.random.default_rng(0))
    program = cp.Problem(cp.Minimize(objective), constraints)
    assert_same_value(program)
    assert not any("moved to" in note for note in program.solver_stats.extra_stats.notes)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_objectives_unit_changes_nothing_where_zero_costs_nothing(unit):
    objective, constraints = robust_tracking(np.random.default_rng(0))
    expected = cp.Problem(cp.Minimize(objective), constraints).solve(solver="CLARABEL")
    program = cp.Problem(cp.Minimize(unit * objective), constraints)
    assert program.solve(method="pusolve", warm_start=False) == pytest.approx(unit * expected)
    assert len(program.solver_stats.extra_stats.notes) == 1


@pytest.mark.parametrize("far", [1e17, 1e30])
def test_one_far_offset_does_not_move_the_kinks_of_the_other_rows(far):
    rng = np.random.default_rng(0)
    X, offsets, w, b = rng.normal(size=(9, 2)), rng.normal(size=9), cp.Variable(2), cp.Variable()
    offsets[0] = -far
    program = cp.Problem(cp.Minimize(cp.sum(cp.pos(X @ w + b + offsets)) + cp.sum_squares(w) - b))
    problem = from_cvxpy(program)
    w.value, b.value = rng.normal(size=2), 0.3
    assert problem.objective(w.value, 0.3) == pytest.approx(program.objective.value, rel=1e-12)


def test_a_season_that_repeats_is_held_beside_exponentials():
    n, rng = 1200, np.random.default_rng(0)
    y = np.linspace(0, 4, n) + np.sin(np.arange(n) * np.pi / 6) + rng.normal(0, 0.3, n)
    trend, season = cp.Variable(n), cp.Variable(n)
    cost = cp.sum(cp.huber(y - trend - season, 0.5)) + 50 * cp.norm1(cp.diff(trend, 2))
    rules = [season[12:] == season[:-12], cp.sum(season[:12]) == 0]
    program = cp.Problem(cp.Minimize(cost + 10 * cp.sum(cp.exp(trend))), rules)
    assert_same_value(program)
    assert not any("moved to" in note for note in program.solver_stats.extra_stats.notes)


def random_graph(n):
    ends = np.random.default_rng(0).integers(n, size=6 * n)
    entries = np.repeat([1.0, -1.0], 3 * n), (np.tile(np.arange(3 * n), 2), ends)
    return sparse.csr_array(entries, (3 * n, n))


def balanced_table():
    table = np.random.default_rng(0).uniform(1, 2, (40, 40))
    U = cp.Variable(table.shape)
    sums = [cp.sum(U, axis) == 1.1 * table.sum(axis) for axis in (0, 1)]
    return cp.sum_squares(cp.multiply(1 / table, U - table)), sums


def robust_ranking():
    u, noise = cp.Variable(700), np.random.default_rng(1).standard_t(2, 2100)
    return cp.sum(cp.huber(random_graph(700) @ u - noise)), [cp.sum(u) == 0]


def lipschitz_extension():
    u = cp.Variable(700)
    return cp.norm_inf(random_graph(700) @ u), [u[:70] == np.random.default_rng(1).normal(size=70)]


def wide_fused_fit():
    """Nothing but the data holds the level, and no dense proof takes so many unknowns."""
    rng, w = np.random.default_rng(0), cp.Variable(5200)
    X = sparse.random_array((60, 5200), density=0.05, rng=rng)
    y = X @ np.repeat(rng.normal(size=10), 520) + rng.normal(size=60)
    return cp.sum_squares(X @ w - y) + 5 * cp.tv(w), []


def smooth_days_of_given_months():
    """Second differences alone are too nearly singular for a proof."""
    days, totals = cp.Variable(3000), np.cumsum(np.random.default_rng(0).normal(size=100))
    months = sparse.kron(sparse.eye_array(100), np.ones((1, 30)), "csr")
    return cp.norm1(cp.diff(days, 2)), [months @ days == totals]


TABLES = [balanced_table, robust_ranking, lipschitz_extension]


@pytest.mark.parametrize("spelling", [*TABLES, wide_fused_fit, smooth_days_of_given_months])
def test_tables_and_graphs_are_proven_without_a_dense_triangle_or_full_factors(
    spelling, monkeypatch
):
    fills, factor = [0], linalg.splu

    def counted(matrix, *args, **options):
        fills.append((found := factor(matrix, *args, **options)).L.nnz / matrix.shape[0] ** 2)
        return found

    monkeypatch.setattr(linalg, "splu", counted)
    monkeypatch.delattr(dependence, "triangle")
    objective, constraints = spelling()
    assert_same_value(cp.Problem(cp.Minimize(objective), constraints))
    assert max(fills) < 1 / 8  # Of the whole square. A full triangle is half.


def test_a_large_vertex_under_scattered_equalities_needs_no_qr(monkeypatch):
    rng = np.random.default_rng(0)
    A, x = sparse.random_array((300, 900), density=0.02, rng=rng), cp.Variable(900)
    program = cp.Problem(cp.Minimize(cp.norm_inf(x)), [A @ x == A @ rng.random(900)])
    monkeypatch.setattr(dependence, "Pivoted", None)
    assert_same_value(program)


def test_fused_tasks_that_fit_exactly_are_proven_past_the_columns_that_a_proof_factors():
    rng = np.random.default_rng(0)
    X, y, W = rng.normal(size=(10, 8, 520)), rng.normal(size=(10, 8)), cp.Variable((520, 10))
    fit = sum(cp.sum_squares(X[k] @ W[:, k] - y[k]) for k in range(10))
    program = cp.Problem(cp.Minimize(fit + 5 * cp.sum(cp.abs(cp.diff(W, axis=1)))))
    assert program.solve(method="pusolve") < 1e-10
