"""Data for the benchmarks and the tests: synthetic, shipped with scikit-learn, or public."""

import os
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

SHIPPED = ("breast_cancer", "wine", "digits")
TABLES = ("banana", "ionosphere", "magic", "mushroom", "pageblocks", "spambase", "waveform")
REGIONS = ("AWT", "NSW", "SWI")


def data_folder() -> Path:
    """Return the folder of public data sets, which ``PUSOLVE_DATA`` names."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    return Path(os.environ.get("PUSOLVE_DATA", default))


def data_file(name: str) -> Path:
    """Return a public file's path, or raise ``FileNotFoundError`` with the remedy."""
    path = data_folder() / name
    if not path.exists():
        raise FileNotFoundError(f"{name} is absent: set PUSOLVE_DATA to the public data's folder")
    return path


def gaussian_pu(n: int, d: int, *, prior: float = 0.4, seed: int = 0) -> tuple[Any, Any]:
    """Return n/10 positives and n unlabeled rows, from unit Gaussians whose means are 2 apart."""
    rng = np.random.default_rng(seed)
    mean = np.full(d, d**-0.5)
    positives = rng.standard_normal((n // 10, d)) + mean
    unlabeled = rng.standard_normal((n, d))
    unlabeled += np.where(rng.random((n, 1)) < prior, mean[0], -mean[0])
    return positives, unlabeled


@cache
def table(name: str) -> tuple[Any, Any]:
    """Return the unscaled features and boolean labels of a name in ``SHIPPED`` or ``TABLES``."""
    if name in SHIPPED:
        from sklearn import datasets

        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return X, y % 2 == 1
    values = np.loadtxt(data_file(f"binary/{name}.csv"), delimiter=",", skiprows=1)
    return values[:, :-1], values[:, -1] == 1


def split_pu(
    X: Any, y: Any, n_pos: int, n_unl: int | None = None, *, seed: int = 0
) -> tuple[Any, Any, float]:
    """Draw P, then U from the other rows; return them with the share of positives in U."""
    rng = np.random.default_rng(seed)
    positives = rng.choice(np.flatnonzero(y), n_pos, replace=False)
    unlabeled = rng.permutation(np.setdiff1d(np.arange(len(y)), positives))[:n_unl]
    return X[positives], X[unlabeled], float(y[unlabeled].mean())


def mnist() -> tuple[Any, Any]:
    """Return 70,000 flattened uint8 images and their digits."""
    with np.load(data_file("mnist.npz")) as data:
        return data["X"].reshape(len(data["y"]), -1), data["y"]


def adult() -> tuple[Any, Any]:
    """Return a1a.t: 30,956 sparse rows of 123 binary features, and boolean labels."""
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(str(data_file("binary/a1a.t")), n_features=123)
    return X, y > 0


@cache
def swissprot() -> tuple[Any, Any, Any]:
    """Return the tf-idf of the labelled and unlabeled records, and which of these are positive."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    def records(name: str) -> list[str]:
        with zipfile.ZipFile(data_file(f"swissprot/{name}.zip")) as archive:
            files = sorted(file for file in archive.namelist() if not file.endswith("/"))
            return [archive.read(file).decode("latin-1") for file in files]

    labelled, hidden, negative = map(records, "PQN")
    X = TfidfVectorizer(min_df=2).fit_transform(labelled + hidden + negative)
    X.sort_indices()
    truth = np.arange(len(hidden) + len(negative)) < len(hidden)
    return X[: len(labelled)], X[len(labelled) :], truth


def bradypus() -> tuple[Any, Any]:
    """Return the columns of sloth sightings and background points, and which are sightings."""
    values = np.loadtxt(data_file("bradypus.csv"), delimiter=",", skiprows=1)
    return values[:, 1:], values[:, 0] == 1


def species(region: str) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Yield each species' presences and background, their labels, and its survey with the truth."""
    import pandas as pd

    presence, background, survey = (
        pd.read_csv(data_file(f"disdat/{region}_{part}.csv.gz"))
        for part in ("presence", "background", "survey")
    )
    for name, seen in presence.groupby("species"):
        X = pd.concat([seen[background.columns], background]).to_numpy(float)
        surveyed = survey.dropna(subset=name)
        test = surveyed[background.columns].to_numpy(float)
        yield X, np.arange(len(X)) < len(seen), test, surveyed[name].to_numpy() == 1


def correlated(n: int, d: int, rng: np.random.Generator) -> Any:
    """Return standard normal columns whose correlation is 0.8^|i − j|."""
    X = rng.standard_normal((d, n))
    for j in range(1, d):
        X[j] = 0.8 * X[j - 1] + 0.6 * X[j]
    return np.ascontiguousarray(X.T)


def sparse_model(n: int, d: int, *, skewed: bool = False) -> tuple[Any, Any, Any]:
    """Return correlated rows, a noisy target with 20 true coefficients, and logistic labels.

    Skewed columns are log-normal, on scales from 0.1 to 10.
    """
    rng = np.random.default_rng(0)
    X, coef = correlated(n, d, rng), np.zeros(d)
    coef[rng.choice(d, 20, replace=False)] = rng.standard_normal(20)
    scores = X @ coef
    scores *= 3 / scores.std()
    if skewed:
        X = np.exp(X, out=X) * np.logspace(-1, 1, d)
    return X, scores + rng.standard_normal(n), scores + rng.logistic(size=n) > 0


def correlated_pu(n: int, d: int, *, skewed: bool = False) -> tuple[Any, Any]:
    """Return n/10 positives and n unlabeled rows, of which 40% are positive.

    The classes are correlated Gaussians, a Mahalanobis distance of 2 apart.
    """
    rng = np.random.default_rng(0)
    covariance = 0.8 ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))
    coef = rng.standard_normal(d)
    mean = covariance @ coef / np.sqrt(coef @ covariance @ coef)
    P, U = correlated(n // 10, d, rng) + mean, correlated(n, d, rng) - mean
    U[rng.random(n) < 0.4] += 2 * mean
    scales = np.logspace(-1, 1, d)
    return (np.exp(P) * scales, np.exp(U) * scales) if skewed else (P, U)
