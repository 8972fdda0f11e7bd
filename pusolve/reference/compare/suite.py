"""The problems of ``pusolve benchmark``, on data that scikit-learn ships or that is generated."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import scale

from pusolve.losses import Array, Loss
from pusolve.problems import bounds, l1, l2, mean_loss, mean_score
from pusolve.public import ClassificationProblem, Problem, PUProblem, RidgeProblem
from pusolve.reference.formats.battery import Cases

_LABELLED, _MOST_UNLABELED = 40, 400  # Small, so that the slowest backend usually finishes.


def suite() -> dict[str, Problem]:
    """Return the problems by name, as "kind/table/case". They are always the same."""
    return dict(sorted([*_regressions(), *_pu_on_tables(), *_generated()]))


def _regressions() -> Cases:
    raw, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    X, steps, total = scale(raw), np.diff(np.eye(10), axis=0), np.ones((1, 10))
    yield "ridge/diabetes/raw", RidgeProblem(raw, y, lam=1e-3)
    yield "lasso/diabetes/raw", RidgeProblem(raw, y, lam=1, penalty=l1())
    yield "lasso/diabetes/elastic_net", RidgeProblem(X, y, lam=1, penalty=(l1() + l2()) / 2)
    yield "lasso/diabetes/fused", RidgeProblem(X, y, lam=1, penalty=l1(matrix=steps))
    for case, constraints in {
        "nonnegative": [bounds(lower=0)],
        "simplex": [bounds(lower=0), bounds(1, 1, matrix=total)],
        "monotone": [bounds(lower=0, matrix=steps)],
    }.items():
        problem = RidgeProblem(X, scale(y), lam=1e-3, constraints=constraints)
        yield f"constrained/diabetes/{case}", problem
    clash = [bounds(upper=0), bounds(lower=1, matrix=total)]
    yield "no_optimum/diabetes/infeasible", problem.replace(constraints=clash)
    for loss in (Loss.huber(20), Loss.quantile(0.9)):
        yield f"robust/diabetes/{loss.name}", Problem(mean_loss(loss, X, y), lam=0.01, penalty=l1())
    yield "counts/diabetes/poisson", Problem(mean_loss("poisson", X, y), lam=1)


def _split(X: Array, positive: NDArray[np.bool_]) -> tuple[Array, Array, float]:
    """Return some positives, other rows without their labels, and the prior of those."""
    order = np.random.default_rng(0).permutation(len(X))
    labelled = order[positive[order]][:_LABELLED]
    rest = order[~np.isin(order, labelled)][:_MOST_UNLABELED]
    return X[labelled], X[rest], float(positive[rest].mean())


def _pu_on_tables() -> Cases:
    for table, load, is_positive in (
        ("cancer", datasets.load_breast_cancer, lambda y: y == 0),
        ("wine", datasets.load_wine, lambda y: y == 1),
        ("digits", datasets.load_digits, lambda y: y % 2 == 0),
    ):
        X, y = load(return_X_y=True)
        P, U, prior = _split(X, is_positive(y))
        for loss in ("squared", "logistic", "double_hinge"):
            yield f"pu/{table}/{loss}_raw", PUProblem(P, U, prior=prior, lam=1e-3, loss=loss)
        P, U, prior = _split(scale(X), is_positive(y))
        problem = PUProblem(P, U, prior=prior, lam=0.1)
        yield f"pu/{table}/nonnegative", problem.replace(nonnegative=True, lam=0.01)
        yield f"lasso/{table}/pu", problem.replace(penalty=(l1() + l2()) / 2, loss="logistic")
        yield f"constrained/{table}/pu", problem.replace(constraints=[bounds(-0.1, 0.5)])
    yield "no_optimum/digits/unbounded", problem.replace(penalty=l1(), lam=1e-3)
    maxent = mean_loss("poisson", U, 0) - mean_score(P)
    yield "counts/digits/maxent", Problem(maxent, lam=0.1, penalty=l1() + l2())


def _generated() -> Cases:
    rng = np.random.default_rng(0)
    for shape, (n, d) in {"tall": (2000, 20), "wide": (50, 300)}.items():
        X = rng.standard_normal((n, d)) + rng.standard_normal((n, 1))
        y = X[:, :5] @ [2, -2, 1, -1, 0.5] + rng.standard_normal(n)
        yield f"lasso/{shape}/squared", RidgeProblem(X, y, lam=0.1, penalty=l1())
        yield f"svm/{shape}/hinge", ClassificationProblem(X, y > 0, lam=0.01, loss="hinge")
    words = sparse.csr_array((rng.random((400, 600)) < 0.02).astype(float))
    labels = words @ rng.standard_normal(600) > 0
    yield (
        "svm/sparse/squared_hinge",
        ClassificationProblem(words, labels, lam=1e-3, loss="squared_hinge"),
    )
