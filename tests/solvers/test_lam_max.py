"""``lam_max`` is the least λ with all zeros: checked by formula, and by solving on each side."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import pusolve as ps
from pusolve import Loss, Problem, bounds, l1, l2, lq, mean_loss

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 5)) @ np.triu(np.ones((5, 5))) + [0, 0, 1000, 0, 0]
Y = X @ [1, 0, 0, -1, 0] + rng.normal(size=60)
SIGNS = np.where(np.median(Y) < Y, 1, -1)
P = X[SIGNS > 0][:15]
TOY = 0.5 * mean_loss("squared", [[0], [1], [2], [3]], [1, 3, 5, 7])
SOME = np.array([0, 1, 2, 0, 0.5])


def pu(**options):
    return ps.PUProblem(P, X, prior=0.3, lam=1, **{"penalty": l1(), **options})


def posed(loss, y, rows=X, **options):
    return Problem(mean_loss(loss, rows, y), lam=1, **{"penalty": l1(), **options})


PROBLEMS = {
    "lasso": posed("squared", Y),
    "no intercept": posed("squared", Y, fit_intercept=False),
    "elastic net": posed("logistic", SIGNS, penalty=0.3 * l1() + 0.7 * l2()),
    "free columns": posed("logistic", SIGNS, penalty=l1(SOME)),
    "free columns under l2": posed("logistic", SIGNS, penalty=l1(SOME) + l2()),
    "with lq": posed("squared", Y, penalty=l1(SOME) + lq(3)),
    "sparse": posed("squared", Y, sparse.csr_array(X * (np.abs(X) > 1)), penalty=l1(SOME)),
    "empty columns": posed("squared", Y, sparse.hstack([sparse.csr_array((60, 900)), X])),
    "a sign": posed("squared", Y, constraints=[bounds(lower=0)]),
    "sum to zero": posed("squared", Y, constraints=[bounds(0, 0, matrix=np.ones((1, 5)))]),
    "quantile": posed(Loss.quantile(0.3), np.round(Y)),
    "hinge": posed("hinge", np.where(Y > 1, 1, -1)),
    "poisson": posed("poisson", np.round(np.abs(Y))),
    "double hinge": pu(),
    "logistic PU": pu(loss="logistic"),
    "non-negative": pu(loss="logistic", nonnegative=True),
}


def test_the_toy_has_its_known_value():
    assert Problem(TOY, lam=1, penalty=l1()).lam_max() == pytest.approx(2.5, rel=1e-10)


def test_the_lasso_follows_the_gradient_formula():
    gradient = 2 * (X - X.mean(axis=0)).T @ (Y - Y.mean()) / len(Y)
    assert PROBLEMS["lasso"].lam_max() == pytest.approx(np.abs(gradient).max(), rel=1e-9)


@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
@pytest.mark.parametrize("name", PROBLEMS)
def test_all_are_zero_above_it_and_not_below(name):
    problem = PROBLEMS[name]
    lam = problem.lam_max()
    penalised = next(iter(problem.penalty.multiples))[1].weights * np.ones(problem.n_features) > 0
    above, below = ps.solve_path(problem, [1.001 * lam, 0.99 * lam], tol=1e-10)
    assert (above.status, below.status) == ("optimal", "optimal")
    assert not above.coef[penalised].any()
    assert below.coef[penalised].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": l2()}, "needs an l1"),
        ({"penalty": l1(matrix=np.eye(5))}, "makes Mw zero"),
        ({"constraints": [bounds(lower=1)]}, "exclude zero"),
        ({"constraints": [bounds(1, 1, matrix=np.ones((1, 5)))]}, "exclude zero"),
        ({"penalty": l1(SOME), "constraints": [bounds(1, matrix=np.eye(5)[[1]])]}, "exclude zero"),
    ],
)
def test_a_problem_without_one_is_refused(options, message):
    with pytest.raises(ps.InputError, match=message):
        posed("squared", Y, **options).lam_max()


@pytest.mark.parametrize("loss", ["hinge", Loss.quantile(0.7)], ids=["hinge", "quantile"])
@pytest.mark.parametrize("ties", [False, True])
def test_under_a_kink_it_is_the_value_of_a_linear_program(loss, ties):
    rng = np.random.default_rng(1)
    Z, weight = sparse.random_array((150, 400), density=0.05, rng=rng), rng.integers(3, size=150)
    f = Z @ rng.normal(size=400) + rng.normal(size=150) / 4
    y = np.sign(f - 0.2 * ties) if loss == "hinge" else f.round(0 if ties else 9)
    risk = mean_loss(loss, Z.tocsr(), y, sample_weight=weight)
    found, share = Problem(risk, lam=1, penalty=l1()).lam_max(), weight / weight.sum()
    # The least bound on Zᵀu, over the slopes u that are optimal for the intercept alone.
    u, ends = cp.Variable(150), np.unique(y)
    low, high = (np.minimum(-y, 0), np.maximum(-y, 0)) if loss == "hinge" else (-0.7, 0.3)
    best = min(share @ np.maximum(low * (b - y), high * (b - y)) for b in ends)
    dual = [u >= low, u <= high, share @ u == 0, -(share * y) @ u >= best - 1e-12]
    program = cp.Problem(cp.Minimize(cp.norm_inf(Z.T @ cp.multiply(share, u))), dual)
    assert found == pytest.approx(program.solve(solver="HIGHS"), rel=1e-6)
