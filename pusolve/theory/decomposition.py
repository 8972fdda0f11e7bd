"""The expected squared risk as squared bias + variance + noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.theory.arguments import Seed, count, generator
from pusolve.theory.distributions import Regression, evaluate, regression
from pusolve.theory.risk import fit_clone


@dataclass(frozen=True)
class BiasVariance(Stored):
    """The parts of an expected squared risk.

    Attributes
    ----------
    squared_bias, variance, noise : float
    squared_bias_se, variance_se, risk_se : float
        Standard errors, which are 0 for an exact result.
    """

    squared_bias: float
    variance: float
    noise: float
    squared_bias_se: float = 0.0
    variance_se: float = 0.0
    risk_se: float = 0.0

    @property
    def risk(self) -> float:
        """The sum of the three parts."""
        return self.squared_bias + self.variance + self.noise


def bias_variance(
    estimator: Any,
    distribution: Regression,
    *,
    n: int | None = None,
    design: ArrayLike | None = None,
    n_repeats: int = 200,
    n_test: int = 1000,
    random_state: Seed = 0,
) -> BiasVariance:
    """Simulate the squared bias and the variance of any scikit-learn regressor.

    Parameters
    ----------
    estimator : scikit-learn regressor
        It is cloned, and stays as it is.
    distribution : LinearGaussian or NoisyFunction
    n : int, optional
        For a random design: each repeat draws n rows, and the risk is at ``n_test`` fresh rows.
    design : array of shape (n, p), optional
        For a fixed design: each repeat draws only the noise, and the risk is at these rows.
    n_repeats, n_test : int
    random_state : int, Generator or None

    Returns
    -------
    BiasVariance
        Each part is estimated without bias, so a squared bias near 0 can come out just below it.
    """
    law, rng = regression(distribution), generator(random_state)
    n_repeats, n_test = count("n_repeats", n_repeats, 3), count("n_test", n_test, 2)
    if (n is None) == (design is None):
        raise InputError("Give one of n (a random design) and design (a fixed one).")
    X_test = law.sample(n_test, random_state=rng)[0] if design is None else law.read_rows(design)
    truth = law.bayes_predict(X_test)

    errors = np.empty((n_repeats, len(truth)))
    for row in errors:
        if n is None:
            X, y = X_test.copy(), truth + np.sqrt(law.sigma2) * rng.standard_normal(len(truth))
        else:
            X, y = law.sample(n, random_state=rng)
        row[:] = evaluate(fit_clone(estimator, X, y, rng), X_test.copy()) - truth
    return _decompose(errors, law.sigma2, random_rows=design is None)


def _decompose(errors: Array, noise: float, *, random_rows: bool) -> BiasVariance:
    """Split errors, which has one row per repeat and one column per test row."""
    repeats, rows = errors.shape
    mean = errors.mean(axis=0)
    variance = errors.var(axis=0, ddof=1)
    # The square of a mean over repeats is too large by that mean's own variance.
    squared_bias = mean**2 - variance / repeats

    # The jackknife: the same three figures, with each repeat left out in turn.
    squares = (errors**2).mean(axis=1)
    spread = ((errors - mean) ** 2).mean(axis=1)
    excess_without = (squares.sum() - squares) / (repeats - 1)
    variance_without = (spread.sum() - spread * repeats / (repeats - 1)) / (repeats - 2)
    without = np.array([excess_without - variance_without, variance_without, excess_without])
    uncertainty = (repeats - 1) * without.var(axis=1)
    if random_rows:
        uncertainty += (
            np.var([squared_bias, variance, squared_bias + variance], axis=1, ddof=1) / rows
        )
    return BiasVariance(
        float(squared_bias.mean()), float(variance.mean()), noise, *np.sqrt(uncertainty).tolist()
    )
