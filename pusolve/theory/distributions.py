"""Synthetic distributions whose Bayes predictor and Bayes risk are known."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri, softmax

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.theory.arguments import Seed, count, finite_array, generator, nonnegative

_SOBOL_BITS = 16


class Distribution(Stored, ABC):
    """A joint law of (X, Y), with the loss that it is scored by."""

    loss: ClassVar[str]
    n_features: int

    @abstractmethod
    def sample(self, n: int, *, random_state: Seed = 0) -> tuple[Array, NDArray[Any]]:
        """Draw n independent rows, and return (X, y)."""

    @abstractmethod
    def bayes_predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the prediction of least risk at each row."""

    @property
    @abstractmethod
    def bayes_risk(self) -> float:
        """The least risk that any predictor has."""

    @abstractmethod
    def excess_at(self, X: Array, predictions: Array) -> Array:
        """Return the excess risk given each row: Y is averaged out exactly, not drawn."""

    def read_rows(self, X: ArrayLike) -> Array:
        """Validate rows that are to come from this law."""
        rows = finite_array("X", X, 2)
        if rows.shape[1] != self.n_features:
            raise InputError(
                f"X has {rows.shape[1]} columns, but the distribution has {self.n_features}."
            )
        return rows

    def _freeze(self, **fields: object) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)


class Regression(Distribution):
    """Y = E[Y | X] + Gaussian noise of variance ``sigma2``, scored by the squared loss."""

    loss = "squared"
    sigma2: float

    @abstractmethod
    def _draw_rows(self, n: int, rng: np.random.Generator) -> Array: ...

    def sample(self, n: int, *, random_state: Seed = 0) -> tuple[Array, Array]:
        """Draw n independent rows, and return (X, y)."""
        rng = generator(random_state)
        X = self._draw_rows(count("n", n), rng)
        return X, self.bayes_predict(X) + np.sqrt(self.sigma2) * rng.standard_normal(n)

    @property
    def bayes_risk(self) -> float:
        """The least squared risk, which is the variance of the noise."""
        return self.sigma2

    def excess_at(self, X: Array, predictions: Array) -> Array:
        return (predictions - self.bayes_predict(X)) ** 2


@dataclass(frozen=True, eq=False, init=False)
class LinearGaussian(Regression):
    """X ~ N(0, cov) and Y = coef·X + N(0, sigma2).

    Parameters
    ----------
    coef : array of shape (p,)
    sigma2 : float
        The variance of the noise.
    cov : array of shape (p, p), optional
        Symmetric and positive definite. The default is the identity.
    """

    coef: Array
    sigma2: float
    cov: Array | None

    def __init__(self, coef: ArrayLike, *, sigma2: float, cov: ArrayLike | None = None) -> None:
        weights = finite_array("coef", coef, 1)
        p = len(weights)
        matrix = None if cov is None else finite_array("cov", cov, 2)
        if matrix is not None and not (
            matrix.shape == (p, p)
            and np.abs(matrix - matrix.T).max() <= 1e-10 * np.abs(matrix).max()
            and np.linalg.eigvalsh(matrix)[0] > p * 1e-15 * np.abs(matrix).max()
        ):
            raise InputError(f"cov must be a symmetric, positive definite {p} × {p} matrix.")
        self._freeze(coef=weights, sigma2=nonnegative("sigma2", sigma2), cov=matrix, n_features=p)

    def _draw_rows(self, n: int, rng: np.random.Generator) -> Array:
        white = rng.standard_normal((n, self.n_features))
        return white if self.cov is None else white @ np.linalg.cholesky(self.cov).T

    def bayes_predict(self, X: ArrayLike) -> Array:
        """Return E[Y | X] = coef·X."""
        return self.read_rows(X) @ self.coef


@dataclass(frozen=True, eq=False, init=False)
class NoisyFunction(Regression):
    """X uniform on the cube [−1, 1]^n_features and Y = function(X) + N(0, sigma2).

    Parameters
    ----------
    function : callable
        Takes an array of shape (n, n_features) and returns n values.
    sigma2 : float
        The variance of the noise.
    n_features : int
    """

    function: Callable[[Array], ArrayLike]
    sigma2: float
    n_features: int

    def __init__(
        self, function: Callable[[Array], ArrayLike], *, sigma2: float, n_features: int = 1
    ) -> None:
        if not callable(function):
            raise InputError(f"function must be callable on a table of rows, got {function!r}.")
        self._freeze(
            function=function,
            sigma2=nonnegative("sigma2", sigma2),
            n_features=count("n_features", n_features),
        )

    def _draw_rows(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(-1, 1, (n, self.n_features))

    def bayes_predict(self, X: ArrayLike) -> Array:
        """Return E[Y | X] = function(X)."""
        return evaluate(self.function, self.read_rows(X)).copy()


@dataclass(frozen=True, eq=False, init=False)
class GaussianClasses(Distribution):
    """Y = k with probability priors[k], then X ~ N(means[k], sigma2·I); zero-one loss.

    The labels are 0 to K − 1. With two classes, class 1 is the positive one.

    Parameters
    ----------
    means : array of shape (K, p), or (K,) for one feature
    priors : array of shape (K,), optional
        Positive, with sum 1. The default is equal shares.
    sigma2 : float
        The variance of each feature within a class.
    """

    loss = "zero_one"
    means: Array
    priors: Array
    sigma2: float

    def __init__(
        self, means: ArrayLike, *, priors: ArrayLike | None = None, sigma2: float = 1.0
    ) -> None:
        centres = finite_array("means", means, 1, 2)
        k = len(centres)
        if k < 2:
            raise InputError("means needs one row for each of at least two classes, got one row.")
        shares = finite_array("priors", np.full(k, 1 / k) if priors is None else priors, 1)
        if len(shares) != k or shares.min() <= 0 or abs(shares.sum() - 1) > 1e-9:
            raise InputError(f"priors must be {k} positive numbers with sum 1, got {shares}.")
        self._freeze(
            means=centres.reshape(k, -1),
            priors=shares,
            sigma2=nonnegative("sigma2", sigma2, zero=False),
            n_features=centres.size // k,
        )

    def sample(self, n: int, *, random_state: Seed = 0) -> tuple[Array, NDArray[np.int64]]:
        """Draw n independent rows, and return (X, y)."""
        rng = generator(random_state)
        y = rng.choice(len(self.priors), size=count("n", n), p=self.priors)
        return self._rows_of(y, rng), y

    def sample_pu(self, n_pos: int, n_unl: int, *, random_state: Seed = 0) -> tuple[Array, Array]:
        """Draw rows of class 1 and, apart from them, unlabeled rows; return (X_pos, X_unl)."""
        rng = generator(random_state)
        X_pos = self._rows_of(np.ones(count("n_pos", n_pos), dtype=np.int64), rng)
        return X_pos, self.sample(count("n_unl", n_unl), random_state=rng)[0]

    def posterior(self, X: ArrayLike) -> Array:
        """Return P(Y = k | X), with one column per class."""
        centre = self.means.mean(axis=0)
        return self._posterior(self.read_rows(X) - centre, self.means - centre)

    def bayes_predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """Return the likeliest class of each row."""
        return self.posterior(X).argmax(axis=1)

    @cached_property
    def bayes_risk(self) -> float:
        """The least error rate, E[1 − max_k P(Y = k | X)].

        Exact for two classes. For more it is a fixed quadrature rule, good to about 1e-4.
        """
        if len(self.priors) > 2:
            return self._bayes_risk_by_quadrature()
        distance = np.linalg.norm(self.means[1] - self.means[0]) / np.sqrt(self.sigma2)
        if distance == 0:
            return float(self.priors.min())
        shift = np.log(self.priors[1] / self.priors[0]) / distance
        return float(self.priors @ ndtr([shift - distance / 2, -shift - distance / 2]))

    def _bayes_risk_by_quadrature(self) -> float:
        from scipy.stats import qmc  # Slow to import, and needed nowhere else.

        # Directions in which the means agree do not change the posterior, so leave them out.
        left, singular, _ = np.linalg.svd(self.means - self.means.mean(axis=0), full_matrices=False)
        means = (left * singular)[:, : len(self.priors) - 1]
        cube = qmc.Sobol(means.shape[1], seed=0).random_base2(_SOBOL_BITS)
        noise = np.sqrt(self.sigma2) * ndtri(cube.clip(1e-12, None))
        errors = [1 - self._posterior(mean + noise, means).max(axis=1).mean() for mean in means]
        return float(self.priors @ errors)

    def _posterior(self, X: Array, means: Array) -> Array:
        log_ratio = (X @ means.T - (means**2).sum(axis=1) / 2) / self.sigma2
        return softmax(log_ratio + np.log(self.priors), axis=1)

    def _rows_of(self, y: NDArray[np.int64], rng: np.random.Generator) -> Array:
        return self.means[y] + np.sqrt(self.sigma2) * rng.standard_normal((len(y), self.n_features))

    def excess_at(self, X: Array, predictions: Array) -> Array:
        known = np.isin(predictions, np.arange(len(self.priors)))
        if not known.all():
            raise InputError(
                f"The predictor returned {predictions[~known][0]:g}, but the classes are 0 to "
                f"{len(self.priors) - 1}. For a regression on 0/1 labels use plug_in_excess()."
            )
        posterior = self.posterior(X)
        return posterior.max(axis=1) - posterior[np.arange(len(X)), predictions.astype(np.intp)]


def evaluate(predictor: Any, X: Array) -> Array:
    """Return one value per row, from a fitted estimator or from a function of X."""
    function = getattr(predictor, "predict", predictor)
    if not callable(function):
        raise InputError(
            f"A predictor is a fitted estimator or a function of X, got {type(predictor).__name__}."
        )
    values = finite_array("The predictions", function(X), 1, 2)
    if values.shape not in {(len(X),), (len(X), 1)}:
        raise InputError(f"Expected one prediction for each of {len(X)} rows, got {values.shape}.")
    return values.ravel()


Kind = TypeVar("Kind")


def _expect(distribution: object, kind: type[Kind], names: str) -> Kind:
    if not isinstance(distribution, kind):
        raise InputError(f"distribution must be a {names}, got {type(distribution).__name__}.")
    return distribution


def any_distribution(distribution: object) -> Distribution:
    """Return ``distribution`` if it is one of this module's."""
    kind: type = Distribution
    return _expect(distribution, kind, "LinearGaussian, NoisyFunction or GaussianClasses")


def regression(distribution: object) -> Regression:
    """Return ``distribution`` if its Y is a number."""
    kind: type = Regression
    return _expect(distribution, kind, "LinearGaussian or NoisyFunction")


def two_classes(distribution: object) -> GaussianClasses:
    """Return ``distribution`` if it has a positive and a negative class."""
    classes = _expect(distribution, GaussianClasses, "GaussianClasses")
    if len(classes.priors) != 2:
        raise InputError(f"distribution must have two classes, got {len(classes.priors)}.")
    return classes
