"""The James–Stein estimator of a Gaussian mean, and its exact risk E‖estimate − μ‖²."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import norm
from scipy.special import chdtr, fdtri, gammaln, xlogy

from pusolve.errors import InputError, PusolveWarning
from pusolve.losses import Array
from pusolve.theory.arguments import finite_array
from pusolve.theory.shrinkage import variances_of_mean

_STEP = 0.2  # The trapezoid rule's error falls as exp(−π²/step), far below rounding here.
_CELLS_AT_ONCE = 1_000_000
_FALSE_ALARMS = 0.05


def james_stein(
    y: ArrayLike, *, sigma2: ArrayLike | None = None, positive_part: bool = False
) -> Array:
    """Shrink an observed mean towards 0: (1 − σ²(p − 2)/‖y‖²)·y.

    Parameters
    ----------
    y : array of shape (p,) or (n, p)
        One observation, or a sample of n rows. For a sample, y in the formula is the mean row and
        σ² is divided by n. p must be at least 3.
    sigma2 : float, or array of shape (p,), optional
        The variance of one entry of one row. Of unequal variances the mean is used. If it is
        omitted, y must be a sample, and σ² is its sum of squares about the mean row divided by
        p(n − 1) + 2, the divisor of least risk.
    positive_part : bool
        Stop the factor at 0, so that signs never flip. This lowers the risk further.

    Returns
    -------
    ndarray of shape (p,)
        At y = 0, where the formula has no value, it is 0, the point that y is shrunk towards.

    Warns
    -----
    PusolveWarning
        Unless the largest variance is below (p + 2)/4 times their mean, which guarantees a lower
        risk than y's. For estimated variances, when the sample shows that at the 5% level.
    """
    rows = np.atleast_2d(finite_array("y", y, 1, 2))
    n, p = rows.shape
    _require_three("y", p)
    if sigma2 is None:
        variance = _estimate_variance(rows) / n
    else:
        variances = variances_of_mean(sigma2, p, n)
        variance = variances.mean()
        if 4 * variances.max() >= (p + 2) * variance:
            _warn_unequal(variances, stacklevel=3)
    mean = rows.mean(axis=0)
    length = norm(mean)  # Scaled inside, so it survives where ‖y‖² would overflow or vanish.
    if length == 0 or (positive_part and length <= np.sqrt((p - 2) * variance)):
        return np.zeros(p)
    return mean - (p - 2) * variance / length * (mean / length)


def james_stein_risk(
    mu: ArrayLike, *, sigma2: ArrayLike, n: int = 1, positive_part: bool = False
) -> float:
    """Return the exact risk of ``james_stein`` with known variance: pσ² − (p − 2)²σ⁴·E‖Y‖⁻².

    Parameters
    ----------
    mu : array of shape (p,)
        The true mean. p must be at least 3.
    sigma2 : float, or array of shape (p,)
        The variance of one entry of one row. With unequal variances the result is still the
        exact risk of ``james_stein``, and can exceed the sample mean's.
    n : int
        The number of rows; σ² in the formula is divided by it.
    positive_part : bool
        The risk of the positive-part variant, for equal variances.
    """
    mean, variances = _mean_and_variances(mu, sigma2, n, equal=positive_part)
    p, unit = len(mean), variances.mean()
    if variances.min() < 1e-90 * unit:
        raise InputError("The variances differ by more than 1e90; leave out the exact entries.")
    with np.errstate(over="ignore"):
        squares = (mean / np.sqrt(unit)) ** 2
        signal = squares.sum()
    if signal == np.inf:  # So far from 0 that nothing is shrunk.
        return float(p * unit)
    # Stein's lemma in units of the mean variance, for covariance Σ. At Σ = I both moments are
    # E‖Y‖⁻², and this is p − (p − 2)²·E‖Y‖⁻².
    inverse, weighted = _inverse_moments(squares, variances / unit)
    risk = p - (p - 2) * ((p + 2) * inverse - 4 * weighted)
    if positive_part:
        risk -= _positive_part_gain(p, signal)
    return float(unit * risk)


def james_stein_bound(mu: ArrayLike, *, sigma2: float, n: int = 1) -> float:
    """Return 2σ² + (p − 2)σ²‖μ‖²/((p − 2)σ² + ‖μ‖²), an upper bound on ``james_stein_risk``.

    Parameters
    ----------
    mu : array of shape (p,)
    sigma2 : float
    n : int
        The number of rows; σ² in the formula is divided by it.
    """
    mean, variances = _mean_and_variances(mu, sigma2, n, equal=True)
    pull, length = (len(mean) - 2) * variances[0], norm(mean)
    return float(2 * variances[0] + pull * (length / np.hypot(np.sqrt(pull), length)) ** 2)


def _inverse_moments(squares: Array, variances: Array) -> tuple[float, float]:
    """Return E[1/‖Y‖²] and E[YᵀΣY/‖Y‖⁴] for Y ~ N(μ, Σ), from μ² and the diagonal of Σ.

    1/x = ∫exp(−tx)dt and 1/x² = ∫t·exp(−tx)dt over t > 0, and under the integral the Gaussian
    expectations have closed forms. In log t the integrands are smooth and vanish at both ends.
    """
    order = np.argsort(variances)
    levels, starts, sizes = np.unique(variances[order], return_index=True, return_counts=True)
    signal = np.add.reduceat(squares[order], starts)  # Sums pairwise, which bincount does not.
    # Below the range the integrand is t. Above it, it falls at least as fast as t^(−1/2).
    low, high = -np.log(len(variances) + signal.sum()) - 40, 80 - np.log(levels[0])
    nodes = np.exp(low + _STEP * np.arange((high - low) // _STEP))
    inverse = weighted = 0.0
    with np.errstate(over="ignore"):
        for t in np.array_split(nodes, 1 + len(nodes) * len(levels) // _CELLS_AT_ONCE):
            stretch = 2 * np.outer(t, levels)
            damping = 1 / (1 + stretch)
            mass = t * np.exp(-np.log1p(stretch) @ sizes / 2 - t * (damping @ signal))
            inverse += mass.sum()
            weighted += (mass * t) @ (levels * damping * (sizes * levels + signal * damping)).sum(1)
    return _STEP * inverse, _STEP * weighted


def _positive_part_gain(p: int, signal: float) -> float:
    """Return E[2p − S − (p − 2)²/S; S ≤ p − 2] for S = ‖Y‖², with unit variance.

    That is the difference of the two unbiased risk estimates. S is χ² with p + 2K degrees of
    freedom, where K is Poisson with mean ‖μ‖²/2.
    """
    cut = p - 2
    k = np.arange(int(10 * np.sqrt(p)) + 60)  # Past these, S is never below the cut.
    poisson = np.exp(xlogy(k, signal / 2) - signal / 2 - gammaln(k + 1))
    df = p + 2.0 * k
    gains = (
        2 * p * chdtr(df, cut) - df * chdtr(df + 2, cut) - cut**2 * chdtr(df - 2, cut) / (df - 2)
    )
    return float(poisson @ gains)


def _estimate_variance(rows: Array) -> float:
    n, p = rows.shape
    if n < 2:
        raise InputError(
            "One observation says nothing about its variance. Give sigma2, or pass y as a "
            "sample with two or more rows."
        )
    variances = rows.var(axis=0, ddof=1)
    # Sample variances differ by chance, so test the largest against the mean of the others.
    limit = (p + 2) * (p - 1) / (3 * p - 2)
    chance = fdtri(n - 1, (p - 1) * (n - 1), 1 - _FALSE_ALARMS / p)
    if variances.max() > limit * chance * np.sort(variances)[:-1].mean():
        _warn_unequal(variances, stacklevel=4)
    return float((n - 1) * variances.sum() / (p * (n - 1) + 2))


def _warn_unequal(variances: Array, stacklevel: int) -> None:
    warnings.warn(
        f"The largest variance is {variances.max() / variances.mean():.3g} times their mean, not "
        f"below (p + 2)/4 = {(len(variances) + 2) / 4:g}, so James–Stein may have a higher risk "
        "than the plain mean. Divide each entry by its standard deviation first, or shrink "
        "entries of like variance together.",
        PusolveWarning,
        stacklevel=stacklevel,
    )


def _mean_and_variances(
    mu: ArrayLike, sigma2: ArrayLike, n: int, *, equal: bool
) -> tuple[Array, Array]:
    mean = finite_array("mu", mu, 1)
    _require_three("mu", len(mean))
    variances = variances_of_mean(sigma2, len(mean), n)
    if equal and np.ptp(variances) > 0:
        raise InputError(
            "The bound and the positive part's risk hold for equal variances: give one sigma2. "
            "james_stein_risk() without positive_part takes unequal ones."
        )
    return mean, variances


def _require_three(name: str, p: int) -> None:
    if p < 3:
        raise InputError(
            f"James–Stein needs a mean with at least 3 entries, but {name} has {p}. In one or two "
            "dimensions no estimator beats the plain mean everywhere, so use that."
        )
