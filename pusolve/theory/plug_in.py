"""Classification by regression on 0/1 labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pusolve.moved import Stored
from pusolve.theory.arguments import Seed, count, finite_array, nonnegative
from pusolve.theory.distributions import GaussianClasses, evaluate, two_classes
from pusolve.theory.estimates import Estimate, mean_of


@dataclass(frozen=True)
class PlugInExcess(Stored):
    """The two excess risks of a regression η on 0/1 labels.

    Attributes
    ----------
    zero_one : Estimate
        The excess error rate of the classifier 1{η ≥ ½}.
    squared : Estimate
        The excess of E(η(X) − Y)².
    bound : float
        2·√squared, which ``zero_one`` never exceeds.
    """

    zero_one: Estimate
    squared: Estimate
    bound: float


def plug_in_classify(eta: ArrayLike) -> NDArray[np.int64]:
    """Return the labels 1{η ≥ ½} for a vector of values of a regression on 0/1 labels."""
    return (finite_array("eta", eta, 1) >= 0.5).astype(np.int64)


def plug_in_bound(excess_squared: float) -> float:
    """Return 2·√excess_squared, the most that the plug-in classifier's excess error rate can be."""
    return 2 * nonnegative("excess_squared", excess_squared) ** 0.5


def plug_in_excess(
    regressor: Any, distribution: GaussianClasses, *, n_test: int = 100_000, random_state: Seed = 0
) -> PlugInExcess:
    """Simulate both sides of the plug-in bound.

    Parameters
    ----------
    regressor : fitted estimator, or function of X
        It returns η, an estimate of P(Y = 1 | X), which may leave [0, 1].
    distribution : GaussianClasses with two classes
    n_test : int
    random_state : int, Generator or None
    """
    classes = two_classes(distribution)
    X, _ = classes.sample(count("n_test", n_test, 2), random_state=random_state)
    eta = evaluate(regressor, X)
    zero_one = mean_of(classes.excess_at(X, plug_in_classify(eta).astype(np.float64)))
    squared = mean_of((eta - classes.posterior(X)[:, 1]) ** 2)
    return PlugInExcess(zero_one, squared, plug_in_bound(squared.value))
