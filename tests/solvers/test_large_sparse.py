"""Sparse problems with sharp terms are solved without a dense matrix of their order."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.isotonic import isotonic_regression

import pusolve as ps
from pusolve import Problem, bounds, l1, l2, mean_loss
from tests.problems.grid import OWN

N, D = 7000, 8000
rng = np.random.default_rng(0)
X = sparse.random_array((N, D), density=8 / D, rng=rng, format="csr")
SIGNS = np.where(X @ rng.normal(size=D) > 0, 1, -1)
STEPS = sparse.eye_array(D - 1, D, k=1) - sparse.eye_array(D - 1, D)
SIMPLEX = [bounds(0), bounds(5, 5, matrix=np.ones((1, D)))]


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("hinge", {"constraints": [bounds(0)]}),
        (OWN, {"constraints": [bounds(-0.1, 0.1)]}),
        ("logistic", {"constraints": SIMPLEX}),
        ("squared", {"penalty": l2() + 0.1 * l1(matrix=STEPS)}),
    ],
)
def test_it_is_certified_in_little_memory(loss, options):
    problem = Problem(mean_loss(loss, X, SIGNS), lam=1e-3, **options)
    tracemalloc.start()
    solution = ps.solve(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * N * N / 10
    for each in problem.constraints[:1]:
        assert np.count_nonzero(solution.coef == each.lower) > D / 20


def test_a_monotone_sequence_is_scikit_learns():
    y = np.linspace(0, 3, D) + rng.normal(size=D)
    risk = mean_loss("squared", sparse.eye_array(D), y)
    monotone = {"constraints": [bounds(0, matrix=STEPS)], "fit_intercept": False}
    solution = ps.solve(Problem(risk, lam=2 / D, **monotone), tol=1e-10)
    np.testing.assert_allclose(solution.coef, isotonic_regression(y / 2), atol=1e-4)
