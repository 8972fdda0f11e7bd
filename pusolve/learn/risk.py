"""Risks and metrics of a classifier, estimated from positives and unlabeled rows alone.

Each rests on one identity: a mean over U is π times the mean over the positives plus 1 − π times
the mean over the negatives.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pusolve.errors import InputError, unknown_choice
from pusolve.losses import LOSSES, Array, Loss, get_loss
from pusolve.options import as_flag, as_number, as_prior
from pusolve.problems.labels import positive_mask
from pusolve.public.samples import SAMPLINGS
from pusolve.rows import as_vector
from pusolve.rows.load import as_weights


def pu_risk(
    pos_scores: ArrayLike,
    unl_scores: ArrayLike,
    *,
    prior: float,
    loss: str | Loss = "zero_one",
    nonnegative: bool = False,
    pos_weight: ArrayLike | None = None,
    unl_weight: ArrayLike | None = None,
) -> float:
    """Estimate the mean loss of a classifier: π·mean_P[ℓ(f) − ℓ(−f)] + mean_U ℓ(−f).

    On rows that the classifier was not fitted to, the estimate is unbiased. It can be negative.

    Parameters
    ----------
    pos_scores, unl_scores : array
        The scores f of the positives and of the unlabeled rows; above 0 means positive.
    prior : float
        π, the share of positives among the unlabeled rows.
    loss : str or Loss, default "zero_one"
        Any margin loss. The default gives the error rate, where a score of exactly 0 is an
        error for either class.
    nonnegative : bool, default False
        Raise the part due to the negatives, mean_U ℓ(−f) − π·mean_P ℓ(−f), to at least 0.
    pos_weight, unl_weight : array, optional
        Make the means weighted ones.

    Returns
    -------
    float
    """
    prior, ell = as_prior(prior), get_loss(loss)
    if not ell.is_margin:
        raise InputError(
            f"The {ell.name} loss is for regression, and the PU risk needs a margin loss. Use one "
            f"of: {', '.join(name for name, each in LOSSES.items() if each.is_margin)}."
        )
    pos, pos_share = _sample(pos_scores, pos_weight, "pos")
    unl, unl_share = _sample(unl_scores, unl_weight, "unl")
    with np.errstate(over="ignore", invalid="ignore"):
        risk = prior * (pos_share @ ell.composite(pos)) + unl_share @ ell(-unl)
        if as_flag(nonnegative, "nonnegative"):
            risk = np.maximum(risk, prior * (pos_share @ ell(pos)))
    if not np.isfinite(risk):
        raise InputError(
            f"The {ell.name} loss overflows on scores as large as "
            f"{max(np.abs(pos).max(), np.abs(unl).max()):g}. Scale them down, or use another loss."
        )
    return float(risk)


@dataclass(frozen=True)
class PUMetrics:
    """Estimates for rows like the unlabeled ones, each clipped to [0, 1].

    Attributes
    ----------
    error, precision, recall, f1 : float
        At the threshold. ``precision`` is NaN if no unlabeled row is called positive.
    auc : float
        The chance that a positive outscores a negative; a tie counts a half.
    """

    error: float
    precision: float
    recall: float
    f1: float
    auc: float


def pu_metrics(
    pos_scores: ArrayLike,
    unl_scores: ArrayLike,
    *,
    prior: float,
    threshold: float = 0.0,
    pos_weight: ArrayLike | None = None,
    unl_weight: ArrayLike | None = None,
) -> PUMetrics:
    """Estimate error, precision, recall, F1 and AUC without negatives.

    Parameters
    ----------
    pos_scores, unl_scores, prior, pos_weight, unl_weight
        As in ``pu_risk``. Use rows that the classifier was not fitted to.
    threshold : float, default 0
        A score above it is called positive. Use 0.5 for probabilities.

    Returns
    -------
    PUMetrics
    """
    prior, threshold = as_prior(prior), as_number(threshold, "threshold")
    if np.isnan(threshold):
        raise InputError("threshold is NaN. Give the score above which a row is called positive.")
    pos, pos_share = _sample(pos_scores, pos_weight, "pos")
    unl, unl_share = _sample(unl_scores, unl_weight, "unl")
    recall = float(pos_share @ (pos > threshold))
    called = float(unl_share @ (unl > threshold))
    precision = min(prior * recall / called, 1.0) if called else np.nan
    f1 = 2 * precision * recall / (precision + recall) if called and recall else 0.0

    auc = _auc(pos, pos_share, unl, unl_share, prior)
    error = prior * (1 - 2 * recall) + called
    return PUMetrics(*np.clip([error, precision, recall, f1, auc], 0, 1).tolist())


def _auc(pos: Array, pos_share: Array, unl: Array, unl_share: Array, prior: float) -> float:
    wins = 1 - pos_share @ np.mean(places_among_unlabeled(pos, unl, unl_share), axis=0)
    # Against the positives hidden in U, a positive wins half the time.
    return float((wins - prior / 2) / (1 - prior))


def places_among_unlabeled(pos: Array, unl: Array, unl_weight: Array) -> tuple[Array, Array]:
    """Return the shares of U that score above each positive, and above or level with it."""
    order = np.argsort(-unl)
    shares = np.append(0.0, np.cumsum(unl_weight[order]))
    above, level = (np.searchsorted(-unl[order], -pos, side) for side in ("left", "right"))
    return shares[above] / shares[-1], shares[level] / shares[-1]


def _sample(scores: Any, weight: Any, which: str) -> tuple[Array, Array]:
    """Return the scores that have weight, and the share of each."""
    name = f"{which}_scores"
    try:
        length = len(scores)
    except TypeError:
        raise InputError(f"{name} must be an array of scores, got {scores!r}.") from None
    if not length:
        raise InputError(f"{name} is empty. It needs the score of at least one row.")
    values = as_vector(scores, name, length, "row")
    if weight is None:
        return values, np.full(length, 1 / length)
    weights = as_weights(weight, f"{which}_weight", length, name)
    return values[weights > 0], weights[weights > 0] / weights.sum()


def check_sampling(sampling: Any) -> None:
    """Refuse an unknown ``sampling``."""
    if sampling not in SAMPLINGS:
        raise unknown_choice("sampling", sampling, SAMPLINGS)


def read_table(y: Any, scores: Any, weight: Any, pos_label: Any) -> tuple[Array, Any, Any]:
    """Return a user's scores, which rows are labelled positives, and the weights or None."""
    labelled = positive_mask(y, pos_label, name="y")[0]
    scores = as_vector(scores, "The estimator's output", len(labelled), "label in y")
    if weight is not None:
        weight = as_weights(weight, "sample_weight", len(labelled), "X")
    return scores, labelled, weight


def _split(scores: Array, labelled: Any, weight: Array | None, sampling: str) -> list[Any]:
    """Return the scores of P and of U, and then their weights."""
    unlabeled = ~labelled if sampling == "two-sample" else slice(None)
    return [x if x is None else x[rows] for x in (scores, weight) for rows in (labelled, unlabeled)]


def risk_of_table(
    scores: Array, labelled: Any, weight: Array | None, sampling: str, **options: Any
) -> float:
    """Return ``pu_risk`` for one table, whose labelled positives are marked in ``labelled``."""
    pos, unl, pos_weight, unl_weight = _split(scores, labelled, weight, sampling)
    return pu_risk(pos, unl, pos_weight=pos_weight, unl_weight=unl_weight, **options)


def accuracy_of_table(
    called: NDArray[np.bool_], y: Any, pos_label: Any, weight: Any, sampling: str, prior: float
) -> float:
    """Estimate the true accuracy from PU labels, given which rows are ``called`` positive."""
    table = read_table(y, np.where(called, 1.0, -1.0), weight, pos_label)
    if table[1].all():
        raise InputError("Every row of y is a labelled positive. The score needs unlabeled rows.")
    return float(np.clip(1 - risk_of_table(*table, sampling, prior=prior), 0, 1))


def auc_of_table(
    scores: Array, labelled: Any, weight: Array | None, sampling: str, prior: float | None = None
) -> float:
    """Return one table's AUC: against its negatives, or without a prior, against U."""
    pos, unl, pos_weight, unl_weight = _split(scores, labelled, weight, sampling)
    return _auc(*_sample(pos, pos_weight, "pos"), *_sample(unl, unl_weight, "unl"), prior or 0.0)
