"""Sparse problems with sharp terms are solved without a dense matrix of their order."""

import tracemalloc

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse.linalg import eigsh
from sklearn.isotonic import isotonic_regression

import pusolve as ps
from pusolve import Problem, bounds, l1, l2, mean_loss
from pusolve.linalg.sparse import factor, factoring_flops, least_eigenvalue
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


@pytest.mark.parametrize("solver", ["auto", "interior_point"])
def test_a_long_isotonic_fit_is_proven_by_sparse_factors(solver):
    n = 6000  # More free coefficients than a dense proof takes.
    series = np.linspace(0, 1, n) + 0.3 * np.random.default_rng(0).normal(size=n)
    rising = ps.bounds(lower=0, matrix=sparse.eye_array(n - 1, n, k=1) - sparse.eye_array(n - 1, n))
    risk = ps.mean_loss("squared", sparse.eye_array(n), series)
    found = ps.solve(ps.Problem(risk, lam=0, constraints=[rising], fit_intercept=False), solver)
    exact = optimize.isotonic_regression(series).x
    assert found.lower_bound <= np.mean((exact - series) ** 2) <= found.objective + found.gap
    assert found.coef == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("order", [5, 300, 3000])
def test_the_least_eigenvalue_of_a_band_is_bounded_from_below(order):
    matrix = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(order, order))
    exact = 4 * np.sin(np.pi / (2 * order + 2)) ** 2
    assert exact / 5 < least_eigenvalue(matrix, factor(matrix)) < exact
    # Factors of another matrix suggest too large a shift, and then nothing is claimed.
    assert least_eigenvalue(matrix, factor(10 * matrix)) <= 0


def edges(n, signs, rng):
    """Three random edges for each node, as the rows of a matrix."""
    ends = np.column_stack([np.arange(n).repeat(3), rng.integers(0, n, 3 * n)]).ravel()
    values = np.column_stack([np.ones(3 * n), signs * np.ones(3 * n)]).ravel()
    return sparse.csr_array((values, (np.arange(3 * n).repeat(2), ends)))


@pytest.mark.parametrize("seed", range(12))
def test_the_least_eigenvalue_of_a_graph_is_bounded_from_below(seed):
    rng = np.random.default_rng(seed)
    A = edges(60, rng.choice([-1, 1], 180) if seed % 2 else -1, rng)
    rooms = sparse.diags_array(10 ** rng.uniform(-seed / 2, 0, 180))
    matrix = A.T @ rooms @ A + sparse.diags_array(1e-5 * rng.random(60))
    exact = np.linalg.eigvalsh(matrix.toarray())[0]
    assert exact / 5 < least_eigenvalue(matrix, factor(matrix)) < exact + 1e-14


def test_labels_spread_over_a_tangled_graph_of_more_nodes_than_a_dense_proof_takes():
    n, rng = 5200, np.random.default_rng(0)
    A, seen, y = edges(n, -1, rng), sparse.eye_array(n, format="csr")[::10], rng.normal(size=520)
    risk = mean_loss("squared", seen, y)
    found = ps.solve(Problem(risk, lam=1 / 260, penalty=l2(matrix=A), fit_intercept=False))
    exact, _ = sparse.linalg.cg(seen.T @ seen + A.T @ A, seen.T @ y, rtol=1e-13)
    assert found.coef == pytest.approx(exact, abs=1e-8)


def test_monotone_bounds_hold_across_columns_in_any_units():
    rng = np.random.default_rng(0)
    X, units = rng.normal(size=(200, 5)), np.array([1e-6, 1e8, 1e-5, 1e8, 1e-3])
    y = X @ [-1, 2, 3, 1, 1] + rng.normal(size=200)
    rising = ps.bounds(lower=0, matrix=np.diff(np.eye(5), axis=0))
    found = ps.solve(ps.Problem(ps.mean_loss("squared", X * units, y), lam=0, constraints=[rising]))
    # The three in the middle are tied, and the second of them adds nothing that floats can hold.
    pooled = np.column_stack([X[:, 0], X[:, 1] + X[:, 3], X[:, 4], np.ones(200)])
    assert found.objective == pytest.approx(np.linalg.lstsq(pooled, y)[1][0] / 200, rel=1e-9)


@pytest.mark.parametrize("border", [0, 5])
@pytest.mark.parametrize("pivot", [1.0, 1e-14, 0.0])
def test_a_shuffled_band_with_a_border_is_solved_to_rounding(border, pivot):
    """Three unknowns meet only the border, so a small pivot there must wait for it."""
    rng, n = np.random.default_rng(0), 400
    matrix = np.diag(rng.normal(size=n)) + np.diag(rng.normal(size=n - 2), 2)
    matrix[:, :border] = rng.normal(size=(n, border))
    if border:
        matrix[-5:, -3:] = 0
        matrix[-3:, -3:] = pivot * np.eye(3)
    order = rng.permutation(n)
    matrix, rhs = (matrix + matrix.T)[order][:, order], rng.normal(size=n)
    found = factor(sparse.coo_array(matrix), 0.01).solve(rhs)
    assert np.abs(matrix @ found - rhs).max() <= 1e-10 * np.abs(found).max()


def test_a_run_of_tied_unknowns_puts_one_of_them_in_the_border():
    rng, n = np.random.default_rng(0), 600
    ties = sparse.diags_array([1.0, -1.0], offsets=[0, 1], shape=(n - 1, n)).tocsr()
    ties = ties[np.arange(n - 1) % 200 != 199]
    rows = rng.normal(size=(5, n))
    band = (ties.T @ ties).toarray() + 1e-13 * np.eye(n)
    matrix, rhs = np.block([[band, rows.T], [rows, -np.eye(5)]]), rng.normal(size=n + 5)
    factors = factor(sparse.coo_array(matrix), 0.01)
    assert factors.solve(rhs) == pytest.approx(np.linalg.solve(matrix, rhs), rel=1e-7)
    assert len(factors._thick) == 5 + 3


def test_rows_that_only_hubs_join_are_factored_with_little_fill():
    """Each pair of 80 hubs has a row and an unknown of its own."""
    pairs = np.column_stack(np.triu_indices(80, 1))
    n = len(pairs)
    hubs = sparse.csr_array((np.ones(2 * n), pairs.ravel(), 2 * np.arange(n + 1)))
    A = sparse.hstack([hubs, sparse.eye_array(n)], format="csr")
    assert factoring_flops(A) < n**3 / 100
    K = sparse.block_array([[sparse.eye_array(n + 80), A.T], [A, -sparse.eye_array(n)]])
    factors, x = factor(K, 0.01), rng.normal(size=2 * n + 80)
    assert factors.solve(K @ x) == pytest.approx(x)
    assert factors.nnz < 4 * K.nnz


@pytest.mark.parametrize("length", [20, 60])
def test_a_chain_that_many_hubs_cross_is_factored_with_little_fill(length):
    rng, n, d = np.random.default_rng(length), 150, 1500
    hubs = sparse.random_array((n, d), density=length / d, rng=rng)
    A = sparse.vstack([hubs, sparse.eye_array(d - 1, d, k=1) - sparse.eye_array(d - 1, d)], "csr")
    assert factoring_flops(A) < d**3 / 10
    K = sparse.block_array([[sparse.eye_array(d), A.T], [A, -sparse.eye_array(A.shape[0])]])
    for pivoting in 0.0, 0.01:
        factors, x = factor(K, pivoting), rng.normal(size=K.shape[0])
        assert factors.solve(K @ x) == pytest.approx(x)
        assert factors.nnz < 10 * K.nnz
    # The bound multiplies the factors out, so it fails unless their order is reported truly.
    least = eigsh(K, 1, which="SA", v0=np.ones(K.shape[0]))[0][0]
    definite = K + (0.01 - least) * sparse.eye_array(K.shape[0])
    assert 0.002 < least_eigenvalue(definite, factor(definite)) < 0.01
