"""Problems from parts have the same answers on Dask as in memory."""

import dask.array as da
import numpy as np
import pytest

import pusolve as ps
from benchmarks.datasets import gaussian_pu
from pusolve import Loss, Problem, bounds, l1, l2, lq, mean_loss, mean_score
from tests.rows.dask.data import assert_same_optimum

P, U = gaussian_pu(2000, 5)
U[:, 4] = np.random.default_rng(1).normal(size=len(U))
P[:, 4] = U[: len(P), 4]
Y = U @ [1, -1, 0.5, 0, 0] + np.random.default_rng(2).normal(size=len(U))
STEPS = np.diff(np.eye(5), axis=0)


def pu(store, **options):
    return ps.PUProblem(store(P), store(U), **{"prior": 0.4, "lam": 0.05, **options})


def regression(store, loss, y=Y, **options):
    vectors = {"sample_weight": store(np.abs(U[:, 3])), "offset": store(U[:, 4] / 9)}
    return Problem(mean_loss(loss, store(U), store(y), **vectors), lam=0.05, **options)


PROBLEMS = {
    "l1 logistic": lambda store: pu(store, loss="logistic", penalty=l1()),
    "l1 double hinge": lambda store: pu(store, penalty=l1(), constraints=[bounds(upper=0.3)]),
    "non-negative": lambda store: pu(store, prior=0.7, nonnegative=True),
    "weighted": lambda store: ps.WeightedPUProblem(
        store(P), store(U), prior=0.4, lam=0.05, loss="hinge"
    ),
    "classification": lambda store: ps.ClassificationProblem(
        store(U), store(np.sign(Y)), lam=0.05, loss="squared_hinge", penalty=lq(1.5)
    ),
    "lasso": lambda store: regression(store, "squared", penalty=l1()),
    "fused quantile": lambda store: regression(store, Loss.quantile(0.7), penalty=l1(matrix=STEPS)),
    "monotone Huber": lambda store: regression(
        store, Loss.huber(1), constraints=[bounds(0, matrix=STEPS)]
    ),
    "Tikhonov Poisson": lambda store: regression(
        store, "poisson", np.round(np.abs(Y)), penalty=l2(matrix=STEPS)
    ),
    "Maxent on a simplex": lambda store: Problem(
        mean_loss("poisson", store(U), 0) - mean_score(store(P)),
        lam=0,
        constraints=[bounds(0), bounds(1, 1, matrix=np.ones((1, 5)))],
    ),
}


def chunked(values):
    return da.from_array(values, chunks=(700, *values.shape[1:]))


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_answer_is_that_in_memory(name):
    found, expected = (ps.solve(PROBLEMS[name](store)) for store in (chunked, np.asarray))
    assert_same_optimum(found, expected)
    assert np.array_equal(found.coef == 0, expected.coef == 0)


@pytest.mark.parametrize("name", ["lasso", "l1 double hinge"])
def test_lam_max_is_that_in_memory(name):
    found, expected = (PROBLEMS[name](store).lam_max() for store in (chunked, np.asarray))
    assert found == pytest.approx(expected, rel=1e-8)


def test_lam_max_collects_no_columns_of_wide_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 120))
    y = np.sign(rng.normal(size=20) + X[:, 0])
    risks = (mean_loss("hinge", rows, y) for rows in (da.from_array(X, (10, 120)), X))
    found, expected = (Problem(risk, lam=1, penalty=l1()).lam_max() for risk in risks)
    assert found == pytest.approx(expected, rel=1e-8)


def test_an_unbounded_problem_is_proven():
    problem = pu(chunked, prior=0.9, lam=1e-3, penalty=l1())
    coef, intercept = ps.solve(problem, strict=False).ray
    assert problem.objective(1e6 * coef, 1e6 * intercept) < -1e3
