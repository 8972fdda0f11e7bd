"""Exact statistics of least squares and ridge. λ is ``RidgeProblem``'s: the shift is 2nλ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.theory.arguments import count, finite_array, nonnegative
from pusolve.theory.decomposition import BiasVariance


@dataclass(frozen=True, eq=False)
class RidgeSpectrum(Stored):
    """What ridge does to each singular direction of a design.

    Attributes
    ----------
    singular_values : ndarray of shape (rank,)
        The non-zero singular values s, largest first.
    directions : ndarray of shape (rank, p)
        The right singular vectors, as rows.
    shrinkage : ndarray of shape (rank,)
        s²/(s² + 2nλ): the share of the least-squares coefficient that ridge keeps in each.
    degrees_of_freedom : float
        The sum of ``shrinkage``. An intercept is not counted.
    condition_number : float
        That of XᵀX + 2nλI. It is infinite at λ = 0 with dependent columns.
    """

    singular_values: Array
    directions: Array
    shrinkage: Array
    degrees_of_freedom: float
    condition_number: float


def least_squares_excess(n: int, p: int, *, sigma2: float, fit_intercept: bool = False) -> float:
    """Return the expected excess squared risk of least squares, σ²p/(n − p − 1).

    The rows are Gaussian with mean 0 and any covariance, and the linear model is true.

    Parameters
    ----------
    n, p : int
        The numbers of rows and of features.
    sigma2 : float
        The variance of the noise.
    fit_intercept : bool
        With an intercept the rows may have any mean, and the excess is
        σ²/n + σ²(1 + 1/n)·p/(n − p − 2).

    Returns
    -------
    float
        Infinite where the denominator is not positive: the fit exists, but has no finite mean risk.
    """
    n, p, sigma2 = count("n", n), count("p", p), nonnegative("sigma2", sigma2)
    spare = n - p - bool(fit_intercept)
    if spare < 0:
        raise InputError(
            f"{n} rows cannot determine {n - spare} coefficients, so the risk depends on the true "
            "ones. Simulate it with learning_curve()."
        )
    if spare <= 1:
        return np.inf if sigma2 else 0.0
    slopes = sigma2 * p / (spare - 1)
    return sigma2 / n + (1 + 1 / n) * slopes if fit_intercept else slopes


def ridge_spectrum(X: ArrayLike, *, lam: float, fit_intercept: bool = True) -> RidgeSpectrum:
    """Return ridge's shrinkage of each direction, its degrees of freedom and condition number.

    Parameters
    ----------
    X : array of shape (n, p)
    lam : float
    fit_intercept : bool
        Whether X is centred first, as an unpenalised intercept does.
    """
    lam = nonnegative("lam", lam)
    left, singular, right = _factor(X, fit_intercept)
    root = np.sqrt(2 * len(left) * lam)
    shrinkage = (singular / np.hypot(singular, root)) ** 2
    largest = np.hypot(singular.max(initial=0), root)
    smallest = np.hypot(singular[-1] if len(singular) == right.shape[1] else 0, root)
    with np.errstate(over="ignore"):
        condition = (largest / smallest) ** 2 if smallest else np.inf
    for array in (singular, right, shrinkage):
        array.setflags(write=False)
    return RidgeSpectrum(singular, right, shrinkage, float(shrinkage.sum()), float(condition))


def lam_for_degrees_of_freedom(X: ArrayLike, df: float, *, fit_intercept: bool = True) -> float:
    """Return the λ at which ridge on X has ``df`` degrees of freedom.

    Parameters
    ----------
    X : array of shape (n, p)
    df : float
        Above 0 and at most the rank of X. An intercept is not counted.
    fit_intercept : bool
    """
    from scipy.optimize import brentq

    df = nonnegative("df", df, zero=False)
    left, singular, _ = _factor(X, fit_intercept)
    rank = len(singular)
    if df > rank:
        centred = " after centring" if fit_intercept else ""
        raise InputError(f"df must be at most {rank}, the rank of X{centred}; got {df:g}.")
    if df == rank:
        return 0.0
    # In t = log(2nλ) each shrinkage is a logistic curve. Were all singular values equal to s, the
    # root would be log s² + odds, so the extreme ones bracket it.
    logs, odds = 2 * np.log(singular), np.log(rank - df) - np.log(df)
    bracket = logs[-1] + odds - 2, logs[0] + odds + 2
    root = brentq(lambda t: expit(logs - t).sum() - df, *bracket, xtol=1e-14)
    return float(np.exp(root) / (2 * len(left)))


def ridge_bias_variance(
    X: ArrayLike, mean: ArrayLike, *, sigma2: float, lam: float, fit_intercept: bool = True
) -> BiasVariance:
    """Return the exact squared bias and variance of ridge on a fixed design.

    The risk is the mean squared error at the rows of X, against fresh noise.

    Parameters
    ----------
    X : array of shape (n, p)
    mean : array of shape (n,)
        E[y] at each row: ``X @ coef + intercept`` where the linear model is true. It need not be.
    sigma2 : float
        The variance of the noise, which is uncorrelated between rows.
    lam : float
    fit_intercept : bool
    """
    sigma2, lam = nonnegative("sigma2", sigma2), nonnegative("lam", lam)
    left, singular, _ = _factor(X, fit_intercept)
    signal, n = finite_array("mean", mean, 1), len(left)
    if len(signal) != n:
        raise InputError(
            f"mean must hold E[y] at each of the {n} rows of X, got {len(signal)} values. "
            "For true coefficients pass X @ coef."
        )
    if fit_intercept:
        signal = signal - signal.mean()
    shrinkage = (singular / np.hypot(singular, np.sqrt(2 * n * lam))) ** 2
    bias = left @ (shrinkage * (signal @ left)) - signal
    variance = sigma2 * (shrinkage @ shrinkage + bool(fit_intercept)) / n
    return BiasVariance(float(bias @ bias / n), float(variance), sigma2)


def _factor(X: ArrayLike, centre: bool) -> tuple[Array, Array, Array]:
    """Return the singular value decomposition, without the directions that are only rounding."""
    design = finite_array("X", X, 2)
    if centre:
        # Taking a row off first leaves no trace of a large offset or of a constant column.
        design = design - design[0]
        design -= design.mean(axis=0)
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    real = singular > singular[0] * max(design.shape) * np.finfo(float).eps
    return left[:, real], singular[real], right[real]
