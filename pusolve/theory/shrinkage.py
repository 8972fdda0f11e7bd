"""The sample mean and its linear (ridge) shrinkage. A risk here is E‖estimate − μ‖²."""

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.theory.arguments import count, finite_array, nonnegative
from pusolve.theory.decomposition import BiasVariance


def sample_mean_risk(p: int, *, sigma2: ArrayLike, n: int = 1) -> float:
    """Return pσ²/n, the risk of the mean of n rows with p entries.

    Parameters
    ----------
    p : int
    sigma2 : float, or array of shape (p,)
        The variance of one entry of one row.
    n : int
    """
    return float(variances_of_mean(sigma2, count("p", p), n).sum())


def ridge_mean(y: ArrayLike, *, lam: float) -> Array:
    """Return ȳ/(1 + 2λ), the m that minimises (1/2n)·Σ‖yᵢ − m‖² + λ‖m‖².

    Parameters
    ----------
    y : array of shape (p,) or (n, p)
        One observation, or a sample of n rows.
    lam : float
        From 0 to infinity, both included.
    """
    return _factor(lam) * np.atleast_2d(finite_array("y", y, 1, 2)).mean(axis=0)


def ridge_mean_risk(mu: ArrayLike, *, sigma2: ArrayLike, lam: float, n: int = 1) -> BiasVariance:
    """Return the exact squared bias and variance of ``ridge_mean``.

    With c = 1/(1 + 2λ) they are (1 − c)²‖μ‖² and c²·pσ²/n. The noise is 0: the target is μ itself.

    Parameters
    ----------
    mu : array of shape (p,)
    sigma2 : float, or array of shape (p,)
        The variance of one entry of one row.
    lam : float
    n : int
    """
    mean, factor = finite_array("mu", mu, 1), _factor(lam)
    variance = factor**2 * sample_mean_risk(len(mean), sigma2=sigma2, n=n)
    return BiasVariance(float((1 - factor) ** 2 * (mean @ mean)), variance, 0.0)


def ridge_mean_best_lam(mu: ArrayLike, *, sigma2: ArrayLike, n: int = 1) -> float:
    """Return pσ²/(2n‖μ‖²), the λ of least ``ridge_mean_risk``. It is infinite at μ = 0.

    Parameters
    ----------
    mu : array of shape (p,)
    sigma2 : float, or array of shape (p,)
    n : int
    """
    mean = finite_array("mu", mu, 1)
    variance, signal = sample_mean_risk(len(mean), sigma2=sigma2, n=n), float(mean @ mean)
    return variance / (2 * signal) if signal else np.inf


def variances_of_mean(sigma2: ArrayLike, p: int, n: int) -> Array:
    """Return σ²/n for each of the p entries."""
    variances = finite_array("sigma2", sigma2, 0, 1)
    if variances.ndim and len(variances) != p:
        raise InputError(f"sigma2 must be one variance or {p} of them, got {len(variances)}.")
    if variances.min() <= 0:
        raise InputError(f"sigma2 is a variance and must be above 0, got {variances.min():g}.")
    return np.broadcast_to(variances, p) / count("n", n)


def _factor(lam: float) -> float:
    return 1 / (1 + 2 * nonnegative("lam", lam, infinity=True))
