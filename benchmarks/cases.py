"""The rows of the speed benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import datasets, peers
from pusolve import PUProblem, RidgeProblem

# A data set is loaded once; what it returns builds the problem from arrays, and is timed.
Builder = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """One problem against one peer. ``target`` is a speed-up, or for the Gram a most Grams."""

    name: str
    data: Callable[[], Builder]
    options: dict[str, Any]
    peer_name: str
    peer: Callable[..., Any]
    target: float | None = None

    def builder(self) -> Callable[[], Any]:
        return partial(self.data(), **self.options)


@lru_cache(maxsize=1)
def gaussian(n: int, d: int) -> Builder:
    return partial(PUProblem, *datasets.gaussian_pu(n, d), prior=0.4)


@lru_cache(maxsize=1)
def regression(n: int, d: int) -> Builder:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    return partial(RidgeProblem, X, X @ rng.standard_normal(d) + rng.standard_normal(n))


def gaussian_basis() -> Builder:
    P, U = datasets.gaussian_pu(2000, 10)
    centres = np.vstack([P, U[:1000]])
    distances = cdist(centres, centres, "sqeuclidean")
    features = np.exp(-distances / np.median(distances))
    return partial(PUProblem, features[:200], features[200:], prior=0.4)


@lru_cache(maxsize=1)
def mnist() -> Builder:
    X, digits = datasets.mnist()
    P, U, prior = datasets.split_pu(X, digits % 2 == 0, 10_000)
    return partial(PUProblem, P / 255, U / 255, prior=prior)


def adult() -> Builder:
    P, U, prior = datasets.split_pu(*datasets.adult(), 3000)
    return partial(PUProblem, P, U, prior=prior)


def swissprot() -> Builder:
    P, U, truth = datasets.swissprot()
    return partial(PUProblem, P, U, prior=truth.mean())


def _label(lam: float) -> str:
    return f"λ = 1e{np.log10(lam):.0f}"


def _pu(
    loss: str, where: str, data: Callable[[], Builder], lam: float, peer: str, target: Any = None
) -> Case:
    call = {"Gram": peers.gram, "cvxpy with Clarabel": peers.clarabel, "ReHLine": peers.rehline}
    options = {"loss": loss, "lam": lam, "fit_intercept": peer != "ReHLine"}
    name = f"{loss.replace('_', ' ')}, {where}, {_label(lam)}"
    if peer in call:
        return Case(name, data, options, peer, call[peer], target)
    return Case(
        name, data, options, f"scikit-learn {peer}", peers.logistic_regression(peer), target
    )


def _ridge(n: int, d: int, target: float | None = None) -> Case:
    name, data = f"ridge, {n:,} × {d:,}, λ = 1e-3", partial(regression, n, d)
    return Case(name, data, {"lam": 1e-3}, "scikit-learn Ridge", peers.ridge, target)


def tall(n: int, d: int) -> tuple[str, Callable[[], Builder]]:
    return f"{n:,} × {d}", partial(gaussian, n, d)


MNIST = "MNIST 60,000 × 784", mnist
ADULT = "a1a.t 27,956 × 123 sparse", adult
TEXT = "SwissProt tf-idf 4,906 × 15,844", swissprot

CASES = [
    _pu("double_hinge", *tall(10_000, 50), 1e-3, "cvxpy with Clarabel", 500),
    _pu("logistic", *tall(10_000, 50), 1e-3, "cvxpy with Clarabel", 250),
    _pu("double_hinge", *tall(10**6, 50), 1e-4, "Gram", 6),
    _pu("logistic", *tall(10**6, 50), 1e-4, "Gram", 4),
    _pu("squared", *tall(10**6, 50), 1e-4, "Gram", 2),
    _pu("double_hinge", *tall(100_000, 100), 1e-3, "ReHLine", 20),
    _pu("logistic", *tall(100_000, 100), 1e-3, "newton-cholesky", 3),
    _pu("logistic", *tall(100_000, 100), 1e-3, "lbfgs"),
    _pu(
        "double_hinge",
        "Gaussian basis 1,000 × 1,200",
        gaussian_basis,
        1e-3,
        "cvxpy with Clarabel",
        50,
    ),
    _ridge(200_000, 200, 1),
    _ridge(1000, 10_000),
    _pu("double_hinge", *MNIST, 1e-2, "Gram"),
    _pu("double_hinge", *MNIST, 1e-2, "ReHLine"),
    _pu("logistic", *MNIST, 1e-2, "newton-cholesky"),
    _pu("double_hinge", *ADULT, 1e-3, "ReHLine"),
    _pu("logistic", *ADULT, 1e-3, "newton-cholesky"),
    *(
        _pu("double_hinge", *TEXT, lam, "ReHLine", 1 if lam == 1e-3 else None)
        for lam in (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
    ),
    _pu("logistic", *TEXT, 1e-3, "lbfgs"),
]
