"""Programs with an unknown for each row are proven at the first attempt."""

import cvxpy as cp
import numpy as np
import pytest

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


def cvar_limit(rng):
    returns, w, level = rng.normal(5e-4, 0.02, (400, 6)), cp.Variable(6), cp.Variable()
    excess = cp.Variable(400, nonneg=True)
    rules = [excess >= -returns @ w - level, level + cp.sum(excess) / 20 <= 0.01, w >= 0, w <= 0.5]
    return -returns.mean(axis=0) @ w, rules


@pytest.mark.parametrize("parts", [inpainting, robust_smoother, cvar_limit])
def test_the_first_answer_is_proven(parts):
    objective, constraints = parts(np.random.default_rng(0))
    program = cp.Problem(cp.Minimize(objective), constraints)
    assert_same_value(program)
    assert not any("moved to" in note for note in program.solver_stats.extra_stats.notes)
