"""Empirical risk, excess risk and learning curves."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pusolve.errors import InputError
from pusolve.losses import Argument, Array, Loss, get_loss
from pusolve.moved import Stored
from pusolve.rows.inputs import as_array
from pusolve.theory.arguments import Seed, count, counts, finite_array, generator
from pusolve.theory.distributions import Distribution, any_distribution, evaluate
from pusolve.theory.estimates import Curve, Estimate, curve_of, mean_of


@dataclass(frozen=True)
class ExcessRiskSplit(Stored):
    """The expected risk of a learner: bayes_risk + approximation + estimation.

    Attributes
    ----------
    bayes_risk : float
    approximation : Estimate
        What the best predictor in the class loses to the Bayes predictor.
    estimation : Estimate
        What the fitted predictor loses to the best in the class.
    excess : Estimate
        The sum of those two.
    """

    bayes_risk: float
    approximation: Estimate
    estimation: Estimate
    excess: Estimate


def empirical_risk(y: ArrayLike, predictions: ArrayLike, *, loss: str | Loss = "squared") -> float:
    """Return the mean loss of ``predictions`` on a sample.

    Parameters
    ----------
    y, predictions : arrays of shape (n,)
        Numbers for a regression loss. For the zero-one loss, labels of any number of classes.
    loss : str or Loss
        A loss of the residual y − prediction, such as "squared", or "zero_one", which is 1 where
        the labels differ.
    """
    ell = get_loss(loss)
    on_numbers = ell.argument is Argument.RESIDUAL
    if ell.shape and not on_numbers:
        raise InputError(
            f"The {ell.name} loss takes scores, not predictions. Use squared, zero_one, or another "
            "loss of the residual."
        )
    if on_numbers:
        truth, guess = finite_array("y", y, 1), finite_array("predictions", predictions, 1)
    else:
        truth, guess = _labels("y", y), _labels("predictions", predictions)
    if len(truth) != len(guess):
        raise InputError(f"y has {len(truth)} values, but predictions has {len(guess)}.")
    if isinstance(truth[0], str) != isinstance(guess[0], str):
        raise InputError("One of y and predictions holds text and the other numbers; use one kind.")
    return float(np.mean(ell.shape.value(guess - truth) if ell.shape else truth != guess))


def _labels(name: str, values: ArrayLike) -> NDArray[Any]:
    labels = as_array(values, name)
    if labels.ndim == 1 and labels.size and all(isinstance(label, str) for label in labels):
        return labels.astype(str)
    if labels.dtype.kind in "iu" and labels.ndim == 1 and labels.size:
        return labels  # Large integer labels would merge as floats.
    return finite_array(name, labels, 1)


def excess_risk(
    predictor: Any, distribution: Distribution, *, n_test: int = 100_000, random_state: Seed = 0
) -> Estimate:
    """Simulate the risk of one predictor, less the Bayes risk.

    Parameters
    ----------
    predictor : fitted estimator, or function of X
    distribution : LinearGaussian, NoisyFunction or GaussianClasses
        It sets the loss: squared for the first two, zero-one for the last.
    n_test : int
        The number of rows drawn. Their Y is averaged out exactly, so the value is never negative.
    random_state : int, Generator or None
    """
    law = any_distribution(distribution)
    return mean_of(_excess_draws(predictor, law, count("n_test", n_test, 2), random_state))


def split_excess_risk(
    estimator: Any,
    distribution: Distribution,
    *,
    n: int,
    best_in_class: Any = None,
    n_repeats: int = 100,
    n_test: int = 2000,
    random_state: Seed = 0,
) -> ExcessRiskSplit:
    """Split a learner's expected excess risk into estimation and approximation error.

    Parameters
    ----------
    estimator : scikit-learn estimator
        It is cloned, and stays as it is.
    distribution : LinearGaussian, NoisyFunction or GaussianClasses
    n : int
        The number of training rows.
    best_in_class : fitted estimator, or function of X, optional
        The predictor of least risk among those that ``estimator`` can return. The default is
        ``estimator`` fitted on 200·n rows. That is right for a learner that minimises the empirical
        risk, and then counts about 1/200 of the estimation error as approximation error.
    n_repeats, n_test : int
        The number of training samples, and of fresh test rows for each.
    random_state : int, Generator or None
    """
    law, rng = any_distribution(distribution), generator(random_state)
    n, n_test = count("n", n), count("n_test", n_test)
    draws = np.empty((count("n_repeats", n_repeats, 2), 2))
    if best_in_class is None:
        best_in_class = fit_clone(estimator, *law.sample(200 * n, random_state=rng), rng)
    for draw in draws:
        fitted = fit_clone(estimator, *law.sample(n, random_state=rng), rng)
        # Both are scored on the same rows, which cancels most of the noise in their difference.
        X, _ = law.sample(n_test, random_state=rng)
        draw[:] = [law.excess_at(X, evaluate(f, X)).mean() for f in (fitted, best_in_class)]
    excess, approximation = draws.T
    return ExcessRiskSplit(
        law.bayes_risk, mean_of(approximation), mean_of(excess - approximation), mean_of(excess)
    )


def learning_curve(
    estimator: Any,
    distribution: Distribution,
    sizes: Iterable[int],
    *,
    n_repeats: int = 50,
    n_test: int = 2000,
    random_state: Seed = 0,
) -> Curve:
    """Simulate the expected excess risk at each sample size. A consistent learner's tends to 0.

    Parameters
    ----------
    estimator : scikit-learn estimator, or function from the sample size to one
        A function lets the model grow with the data, as in
        ``lambda n: KNeighborsClassifier(round(n**0.5))``.
    distribution : LinearGaussian, NoisyFunction or GaussianClasses
    sizes : sequence of int
    n_repeats, n_test : int
        The number of training samples at each size, and of fresh test rows for each.
    random_state : int, Generator or None
    """
    law, rng = any_distribution(distribution), generator(random_state)
    sizes = counts("sizes", sizes)
    n_repeats, n_test = count("n_repeats", n_repeats, 2), count("n_test", n_test)

    def excess_after(n: int) -> float:
        grows = callable(estimator) and not hasattr(estimator, "fit")
        X, y = law.sample(n, random_state=rng)
        fitted = fit_clone(estimator(n) if grows else estimator, X, y, rng)
        return float(_excess_draws(fitted, law, n_test, rng).mean())

    draws = np.array([[excess_after(n) for _ in range(n_repeats)] for n in sizes])
    return curve_of(sizes, [mean_of(row) for row in draws])


def _excess_draws(predictor: Any, law: Distribution, n_test: int, random_state: Seed) -> Array:
    X, _ = law.sample(n_test, random_state=random_state)
    return law.excess_at(X, evaluate(predictor, X))


def fit_clone(estimator: Any, X: Array, y: NDArray[Any], rng: np.random.Generator) -> Any:
    """Fit a fresh copy of ``estimator``, seeding from ``rng`` whatever it leaves unseeded."""
    from sklearn.base import clone  # The closed forms do without this slow import.

    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("fit", "predict", "get_params")
    ):
        raise InputError(
            f"estimator must be a scikit-learn estimator such as Ridge(), got {estimator!r}."
        )
    fresh = clone(estimator)
    seeds = {
        name: int(rng.integers(2**31))
        for name, value in fresh.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    }
    return fresh.set_params(**seeds).fit(X, y)
