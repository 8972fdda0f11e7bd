"""The cases of the speed benchmark, by section, with their peers and their targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import datasets
from benchmarks import peers as p
from benchmarks.peers import Peer, Task


@dataclass(frozen=True)
class Case:
    """One task against the fastest of some peers. ``target`` is the least speed-up that will do."""

    name: str
    task: Callable[[], Task]
    peers: tuple[Peer, ...]  # The one that is likely to be fastest comes first.
    target: float | None = None


@dataclass(frozen=True)
class Data:
    """``load`` gives (X, target, labels), or for PU data (P, U, prior)."""

    name: str
    load: Callable[[], tuple[Any, Any, Any]]


def _data(name: str, load: Callable[[], Any]) -> Data:
    return Data(name, partial(_latest, load))


@lru_cache(maxsize=1)
def _latest(load: Callable[[], Any]) -> Any:
    return load()


def _shape(n: int, d: int, skewed: bool) -> str:
    return f"{'skewed ' * skewed}{n:,} × {d:,}"


def synthetic(n: int, d: int, *, skewed: bool = False) -> Data:
    return _data(_shape(n, d, skewed), partial(datasets.sparse_model, n, d, skewed=skewed))


def synthetic_pu(n: int, d: int, *, skewed: bool = False) -> Data:
    return _data(_shape(n, d, skewed), lambda: (*datasets.correlated_pu(n, d, skewed=skewed), 0.4))


def _mnist() -> tuple[Any, Any, Any]:
    X, digits = datasets.mnist()
    return X[:20_000] / 255, None, digits[:20_000] % 2 == 0


def _text() -> tuple[Any, Any, Any]:
    P, U, _ = datasets.swissprot()
    X = sparse.vstack([P, U], format="csr")
    return X, None, np.arange(X.shape[0]) < P.shape[0]


def _text_pu() -> tuple[Any, Any, Any]:
    P, U, truth = datasets.swissprot()
    return P, U, truth.mean()


TALL, WIDE = synthetic(100_000, 100), synthetic(1000, 10_000)
SKEWED = synthetic(100_000, 100, skewed=True)
MNIST, TEXT = _data("MNIST", _mnist), _data("SwissProt", _text)
SMALL_PU, LARGE_PU = synthetic_pu(10_000, 50), synthetic_pu(10**6, 50)
TEXT_PU = _data("SwissProt", _text_pu)
ADULT_PU = _data("Adult", lambda: datasets.split_pu(*datasets.adult(), 3000))


def supervised(data: Data, loss: str, lam: float, **options: Any) -> Task:
    X, target, labels = data.load()
    return Task(X, 2.0 * labels - 1 if loss == "logistic" else target, loss, (lam,), **options)


def pu(data: Data, loss: str, *lams: float, **options: Any) -> Task:
    P, U, prior = data.load()
    return Task(U, P, loss, lams, prior=prior, **options)


def lasso(data: Data, loss: str, share: float, count: int = 1) -> Task:
    """Return an ℓ₁ task at a share of the largest useful λ, or on a path down to that."""
    task = supervised(data, loss, 1.0)
    X, y = task.X, task.y
    largest = np.abs(X.T @ (y - y.mean())).max() / len(y) * (2 if loss == "squared" else 0.5)
    lams = largest * np.geomspace(share, 1, count)[::-1]
    return Task(X, y, loss, tuple(lams), is_l1=True)


def _power(lam: float) -> str:
    return f"λ = 1e{np.log10(lam):.0f}"


def _l1(data: Data, loss: str, share: float, target: Any, *peers: Peer, count: int = 1) -> Case:
    model, where = ("lasso" if loss == "squared" else "ℓ₁ logistic"), "to " * (count > 1)
    name = f"{model}, {data.name}, {where}λ = {share:g}·λmax"
    return Case(name, partial(lasso, data, loss, share, count), peers, target)


def _l2(data: Data, loss: str, lam: float, target: Any, *peers: Peer, signed: bool = False) -> Case:
    name = f"{'ridge' if loss == 'squared' else loss}{' with w ≥ 0' * signed}, {data.name}"
    task = partial(supervised, data, loss, lam, box=(0, np.inf) if signed else None)
    return Case(f"{name}, {_power(lam)}", task, peers, target)


def _rehline(data: Data, lam: float, target: float | None = None) -> Case:
    task = partial(pu, data, "double_hinge", lam, fit_intercept=False)
    return Case(f"double hinge PU, {data.name}, {_power(lam)}", task, (p.REHLINE,), target)


def _general(name: str, loss: str, peer: Peer, target: Any, **options: Any) -> Case:
    task = partial(pu, SMALL_PU, loss, 1e-3, **options)
    return Case(f"{name}, {SMALL_PU.name}, {_power(1e-3)}", task, (peer,), target)


_BOXED = {"is_l1": True, "box": (-0.3, 0.3)}
TEXT_LAMS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
TEXT_MEDIAN = 1.5  # The least median speed-up over those values.

SECTIONS = {
    "sparse_penalties": [
        _l1(TALL, "logistic", 0.01, 3, p.GLUM, p.LIBLINEAR, p.SKGLM),
        _l2(TALL, "logistic", 1e-3, 3, p.GLUM, signed=True),
        _l1(TALL, "squared", 0.01, 1, p.LASSO, p.GLUM, p.SKGLM, p.CELER),
        _l1(SKEWED, "logistic", 0.01, None, p.GLUM, p.LIBLINEAR, p.SKGLM),
        _l1(WIDE, "logistic", 0.05, 2.5, p.SKGLM, p.LIBLINEAR),
        _l1(WIDE, "squared", 0.01, 1.3, p.CELER, p.SKGLM, p.LASSO),
        _l1(MNIST, "logistic", 0.01, 3, p.LIBLINEAR, p.SKGLM, p.GLUM),
        _l2(MNIST, "logistic", 1e-3, 3, p.GLUM, signed=True),
        _l1(TEXT, "logistic", 0.005, 1.2, p.SKGLM, p.LIBLINEAR),
    ],
    "sparse_paths": [
        _l1(TALL, "squared", 0.01, 1.5, p.LASSO, p.GLUM, p.SKGLM, p.CELER, count=50),
        _l1(TALL, "logistic", 0.01, 1.5, p.GLUM, p.SKGLM, count=50),
        _l1(WIDE, "squared", 0.01, 1.5, p.CELER, p.SKGLM, p.LASSO, count=50),
        _l1(WIDE, "logistic", 0.05, 1.5, p.SKGLM, p.LIBLINEAR, count=50),
    ],
    "text": [_rehline(TEXT_PU, lam, 1) for lam in TEXT_LAMS],
    "ridge_penalty": [
        _l2(TALL, "logistic", 1e-3, None, p.LBFGS, p.NEWTON, p.GLUM),
        _l2(TALL, "squared", 1e-3, 1, p.RIDGE),
        _l2(SKEWED, "logistic", 1e-3, None, p.NEWTON, p.GLUM),
        _l2(WIDE, "squared", 1e-3, None, p.RIDGE),
        _l2(MNIST, "logistic", 1e-2, None, p.LBFGS, p.NEWTON),
        _l2(TEXT, "logistic", 1e-3, None, p.LBFGS),
        _rehline(SMALL_PU, 1e-3),
        _rehline(ADULT_PU, 1e-3),
    ],
    "general_solvers": [
        _general("double hinge PU", "double_hinge", p.PIQP, None),
        _general("double hinge PU with ℓ₁ and bounds", "double_hinge", p.CLARABEL, 300, **_BOXED),
        _general("double hinge PU with ℓ₁ and bounds", "double_hinge", p.PIQP, None, **_BOXED),
        _general("logistic PU", "logistic", p.CLARABEL, 250),
        Case(
            "quantile regression with ℓ₁, 20,000 × 50, λ = 1e-3",
            partial(supervised, synthetic(20_000, 50), "quantile", 1e-3, is_l1=True),
            (p.QUANTILE_REGRESSOR,),
            20,
        ),
    ],
}
