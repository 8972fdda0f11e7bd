"""Experiments on the PU risk: its bias, and how fast its minimiser converges."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError, NegativeRiskWarning
from pusolve.losses import Array, Loss, get_loss
from pusolve.moved import Stored
from pusolve.public import PUProblem
from pusolve.solvers import solve
from pusolve.theory.arguments import Seed, count, counts, finite_array, generator
from pusolve.theory.distributions import GaussianClasses, two_classes
from pusolve.theory.estimates import Curve, Estimate, curve_of, mean_of

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
# Named losses are smooth between −1, 0 and 1; the outer edges follow the logistic loss's bend.
_MARGIN_EDGES = np.array([-40.0, -8, -1, 0, 1, 8, 40])
_REACH = 12.0  # In standard deviations.
_DRAWS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class PURisks(Stored):
    """The true risk of one linear model, beside the means of its two PU estimates.

    Attributes
    ----------
    supervised : float
        E ℓ(Y·f(X)), exactly.
    superfluous : float
        π·E_P[ℓ(f) + ℓ(−f)] − π, exactly.
    unbiased : Estimate
        The mean of ``PUProblem``'s risk, which is ``supervised``.
    weighted : Estimate
        The mean of ``WeightedPUProblem``'s risk, which is ``supervised + superfluous``.
    """

    supervised: float
    superfluous: float
    unbiased: Estimate
    weighted: Estimate


@dataclass(frozen=True, eq=False)
class PUConvergence(Stored):
    """How the PU solution θ̂ = (ŵ, b̂) approaches the minimiser θ* of the true objective J.

    The ``sizes`` of each curve are (n_P^(−1/2) + n_U^(−1/2))^(−2), so a slope of −0.5 means that
    the error falls as n_P^(−1/2) + n_U^(−1/2).

    Attributes
    ----------
    coef, intercept : ndarray, float
        θ*.
    objective : float
        J(θ*).
    parameter_error : Curve
        The mean of ‖θ̂ − θ*‖; its slope is −0.5.
    objective_error : Curve
        The mean of |Ĵ(θ̂) − J(θ*)|, where Ĵ is the sample's objective; its slope is −0.5.
    excess_objective : Curve
        The mean of J(θ̂) − J(θ*). J is flat at its minimum, so this slope is −1.
    """

    coef: Array
    intercept: float
    objective: float
    parameter_error: Curve
    objective_error: Curve
    excess_objective: Curve


def pu_risks(
    distribution: GaussianClasses,
    coef: ArrayLike,
    intercept: float = 0.0,
    *,
    loss: str | Loss = "double_hinge",
    n_pos: int = 100,
    n_unl: int = 400,
    n_repeats: int = 2000,
    random_state: Seed = 0,
) -> PURisks:
    """Simulate the unbiased and the weighted PU risk of the model f(x) = coef·x + intercept.

    Parameters
    ----------
    distribution : GaussianClasses with two classes
        Class 1 is positive, and its share is the prior π.
    coef : array of shape (p,)
    intercept : float
    loss : str or Loss
        Any margin loss.
    n_pos, n_unl, n_repeats : int
        The sizes of P and U, and the number of such samples.
    random_state : int, Generator or None
    """
    classes, ell, rng = two_classes(distribution), _margin_loss(loss), generator(random_state)
    w, b = finite_array("coef", coef, 1), float(finite_array("intercept", intercept, 0))
    if len(w) != classes.n_features:
        raise InputError(f"coef has {len(w)} entries for {classes.n_features} features.")
    n_pos, n_unl = count("n_pos", n_pos), count("n_unl", n_unl)
    n_repeats = count("n_repeats", n_repeats, 2)
    prior, (centres, spread) = classes.priors[1], _score_law(classes, w, b)

    # Within a class the score is Gaussian, so scores are drawn and rows never are.
    batches = []
    batch = max(1, _DRAWS_AT_ONCE // (n_pos + n_unl))
    for done in range(0, n_repeats, batch):
        repeats = min(batch, n_repeats - done)
        pos = rng.normal(centres[1], spread, (repeats, n_pos))
        unl = rng.normal(np.where(rng.random((repeats, n_unl)) < prior, *centres[::-1]), spread)
        batches.append([ell(pos).mean(axis=1), ell(-pos).mean(axis=1), ell(-unl).mean(axis=1)])
    pos_right, pos_wrong, unl_negative = np.hstack(batches)

    both_ways = _mean_loss(ell, centres[1], spread) + _mean_loss(ell, -centres[1], spread)
    return PURisks(
        supervised=_true_risk(classes, ell, w, b),
        superfluous=float(prior * (both_ways - 1)),
        unbiased=mean_of(prior * (pos_right - pos_wrong) + unl_negative),
        weighted=mean_of(2 * prior * pos_right + unl_negative - prior),
    )


def pu_convergence(
    distribution: GaussianClasses,
    *,
    n_pos: Iterable[int] = (100, 400, 1600, 6400),
    n_unl: Iterable[int] = (200, 800, 3200, 12800),
    loss: str | Loss = "double_hinge",
    lam: float = 0.1,
    n_repeats: int = 100,
    random_state: Seed = 0,
) -> PUConvergence:
    """Solve ``PUProblem`` on samples of growing size, and measure its distance from the truth.

    The true objective is J(w, b) = E ℓ(Y·f(X)) + (λ/2)‖w‖², computed by quadrature.

    Parameters
    ----------
    distribution : GaussianClasses with two classes
        Class 1 is positive, and its share is the prior π.
    n_pos, n_unl : sequences of int, of one length
        The sizes of P and of U at each point of the curves.
    loss : str or Loss
        Any convex loss that ``PUProblem`` takes.
    lam : float
    n_repeats : int
        The number of samples at each point.
    random_state : int, Generator or None
    """
    classes, ell, rng = two_classes(distribution), _margin_loss(loss), generator(random_state)
    if not ell.convex:
        raise InputError(
            f"The {ell.name} loss is not convex, so there is no one minimiser to converge to. Use "
            "double_hinge, logistic, squared or modified_huber."
        )
    n_pos, n_unl = counts("n_pos", n_pos), counts("n_unl", n_unl)
    if len(n_pos) != len(n_unl):
        raise InputError(f"n_pos lists {len(n_pos)} sizes and n_unl {len(n_unl)}; give as many.")
    n_repeats = count("n_repeats", n_repeats, 2)

    def fit(sizes: tuple[int, int]) -> tuple[Array, float, float]:
        X_pos, X_unl = classes.sample_pu(*sizes, random_state=rng)
        solution = solve(PUProblem(X_pos, X_unl, prior=classes.priors[1], lam=lam, loss=loss))
        return solution.coef, solution.intercept, solution.objective

    with warnings.catch_warnings():
        # A small sample's risk is negative now and then: that is part of the error being measured.
        warnings.simplefilter("ignore", NegativeRiskWarning)
        fits = [[fit(sizes) for _ in range(n_repeats)] for sizes in zip(n_pos, n_unl, strict=True)]
    coef, intercept = _true_minimiser(classes, ell, lam)
    optimum = _true_objective(classes, ell, lam, coef, intercept)

    def errors(w: Array, b: float, objective: float) -> tuple[float, float, float]:
        distance = np.hypot(np.linalg.norm(w - coef), b - intercept)
        return (
            distance,
            abs(objective - optimum),
            _true_objective(classes, ell, lam, w, b) - optimum,
        )

    table = np.array([[errors(*one) for one in at_size] for at_size in fits])
    sizes = (np.power(n_pos, -0.5) + np.power(n_unl, -0.5)) ** -2
    curves = [curve_of(sizes, [mean_of(row) for row in table[:, :, k]]) for k in range(3)]
    coef.setflags(write=False)
    return PUConvergence(coef, intercept, optimum, *curves)


def _margin_loss(loss: str | Loss) -> Loss:
    found = get_loss(loss)
    if not found.is_margin:
        raise InputError(f"The {found.name} loss is for regression. Use a margin loss.")
    return found


def _true_minimiser(classes: GaussianClasses, loss: Loss, lam: float) -> tuple[Array, float]:
    from scipy.optimize import minimize_scalar

    # Any part of w across the line between the means only adds noise to the score, which a convex
    # loss never gains from. That leaves two unknowns: a slope, which is at least the distance
    # between the mean scores and at least their spread, and the score midway between the means.
    difference, middle = classes.means[1] - classes.means[0], classes.means.mean(axis=0)
    length = np.linalg.norm(difference)
    unit = np.hypot(length, np.sqrt(classes.sigma2))
    axis = difference / (length or 1.0) / unit

    def model(slope: float, midway: float) -> tuple[Array, float]:
        return slope * axis, float(midway - slope * axis @ middle)

    def argmin(function: Callable[[float], float], low: float, high: float) -> float:
        return minimize_scalar(function, bounds=(low, high), options={"xatol": 1e-10}).x

    def best_at(slope: float) -> tuple[Array, float]:
        reach = _REACH * slope + _MARGIN_EDGES[-1]
        return model(
            slope, argmin(lambda m: _true_risk(classes, loss, *model(slope, m)), -reach, reach)
        )

    # Nested line searches cannot stall on a convex function, even a nearly kinked one. The penalty
    # is at most J(0) = ℓ(0) at the minimum, which bounds the slope.
    steepest = unit * np.sqrt(2 * max(float(loss(0.0)), 1.0) / lam)
    return best_at(argmin(lambda t: _true_objective(classes, loss, lam, *best_at(t)), 0, steepest))


def _true_objective(classes: GaussianClasses, loss: Loss, lam: float, w: Array, b: float) -> float:
    return _true_risk(classes, loss, w, b) + lam / 2 * float(w @ w)


def _true_risk(classes: GaussianClasses, loss: Loss, w: Array, b: float) -> float:
    (negative, positive), spread = _score_law(classes, w, b)
    return float(classes.priors @ [_mean_loss(loss, m, spread) for m in (-negative, positive)])


def _score_law(classes: GaussianClasses, w: Array, b: float) -> tuple[Array, float]:
    """Return the mean score of each class, and the standard deviation within either."""
    return classes.means @ w + b, float(np.sqrt(classes.sigma2) * np.linalg.norm(w))


def _mean_loss(loss: Loss, centre: float, spread: float) -> float:
    """Return E ℓ(m) for m ~ N(centre, spread²), by Gauss–Legendre on each smooth piece."""
    if spread == 0:
        return float(loss(centre))
    kinks = [-piece.kink for piece in loss.shape.pieces] if loss.shape else []
    # A loss that grows like exp(−m) has its mass as many deviations out as the spread is wide.
    peak = min(spread, 2 * _REACH)
    inner = np.clip((np.r_[_MARGIN_EDGES, kinks] - centre) / spread, -peak - _REACH, _REACH)
    edges = np.unique(np.r_[-peak - _REACH, -peak, -_REACH, 0, inner, _REACH])
    half = np.diff(edges)[:, None] / 2
    z = edges[:-1, None] + half * (_NODES + 1)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return float((half * _WEIGHTS * density * loss(centre + spread * z)).sum())
