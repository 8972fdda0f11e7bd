"""Scorers for scikit-learn's searches, on positives and unlabeled rows."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from pusolve.errors import InputError, unknown_choice
from pusolve.learn.risk import auc_of_table, check_sampling, read_table, risk_of_table
from pusolve.losses import Loss, get_loss
from pusolve.options import as_flag, as_prior
from pusolve.problems.labels import positive_mask

_METRICS = ("risk", "auc")


def pu_scorer(
    *,
    prior: float | None = None,
    metric: str = "risk",
    loss: str | Loss = "zero_one",
    nonnegative: bool = False,
    sampling: str = "two-sample",
    pos_label: Any = None,
) -> Any:
    """Return a ``scoring`` argument for scikit-learn, for which higher is better.

    Parameters
    ----------
    prior : float, optional
        As in ``pu_risk``. The risk needs it.
    metric : {"risk", "auc"}, default "risk"
        Minus ``pu_risk``, or the AUC. Without a prior that is the AUC of P against U, which puts
        models in the same order as the AUC of positives against negatives. With one it is an
        estimate of the latter, not clipped, so that it can pass 1.
    loss : str or Loss, default "zero_one"
        The risk's loss. The default scores any classifier, by its ``predict``. Other losses need
        its ``decision_function``.
    nonnegative : bool, default False
        As in ``pu_risk``.
    sampling, pos_label
        What the labels mean, as in ``PUClassifier``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``, made by scikit-learn's ``make_scorer``.
    """
    check_sampling(sampling)
    if metric not in _METRICS:
        raise unknown_choice("metric", metric, _METRICS)
    options = {"sampling": sampling, "pos_label": pos_label}
    options["prior"] = None if prior is None else as_prior(prior)
    if metric == "auc":
        return make_scorer(_auc, response_method=("decision_function", "predict_proba"), **options)
    if prior is None:
        raise InputError('The risk needs prior=. Give it, or use metric="auc", which needs none.')
    options |= {"loss": loss, "nonnegative": as_flag(nonnegative, "nonnegative")}
    if _sees_signs_only(get_loss(loss)):
        return make_scorer(_risk_of_labels, greater_is_better=False, **options)
    # predict is asked for only so that the lack of a decision_function can be explained.
    methods = ("decision_function", "predict")
    return make_scorer(_risk_of_scores, response_method=methods, greater_is_better=False, **options)


def _sees_signs_only(loss: Loss) -> bool:
    margins = np.array([-10, -0.1, 0.1, 10])
    return bool(np.array_equal(loss(margins), loss(np.sign(margins))))


def _auc(y: Any, scores: Any, *, pos_label: Any, sample_weight: Any = None, **rest: Any) -> float:
    return auc_of_table(*read_table(y, scores, sample_weight, pos_label), **rest)


def _risk_of_labels(
    y: Any, predicted: Any, *, pos_label: Any, sample_weight: Any = None, **rest: Any
) -> float:
    positive = positive_mask(y, pos_label, name="y")[2]
    signs = np.where(np.asarray(predicted) == positive, 1.0, -1.0)
    return risk_of_table(*read_table(y, signs, sample_weight, pos_label), **rest)


def _risk_of_scores(
    y: Any, scores: Any, *, pos_label: Any, sample_weight: Any = None, **rest: Any
) -> float:
    scores, y = np.asarray(scores), np.asarray(y)
    if scores.dtype.kind != "f" or (y.dtype.kind == "f" and set(scores.flat) == set(y.flat)):
        raise InputError(
            f"The {get_loss(rest['loss']).name} loss needs the scores of a decision_function, but "
            'it was given labels. Use loss="zero_one".'
        )
    return risk_of_table(*read_table(y, scores, sample_weight, pos_label), **rest)
