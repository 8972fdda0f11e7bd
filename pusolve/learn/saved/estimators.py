"""Turn a fitted estimator into a saved model."""

from dataclasses import replace
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.learn.ranking.ensemble import Ensemble
from pusolve.learn.saved.model import Model, certificate_of
from pusolve.learn.saved.transform import Transform
from pusolve.losses import get_loss
from pusolve.public import PUProblem
from pusolve.tables.encoding import Encoder

_PLAIN = (bool, int, float, str)


def transform_of(estimator: Any, before: Transform) -> Transform:
    """What ``before`` does to the features, followed by what the estimator does to them."""
    own: dict[str, Any] = {}
    if isinstance(estimator, Ensemble):
        own = {"members": estimator.members_}
    elif getattr(estimator, "basis", "linear") != "linear":
        mean, scale = (0.0, 1.0) if before.scale is None else (before.mean, before.scale)
        own = {"mean": mean + estimator.mean_ * scale, "scale": scale * estimator.scale_}
        if (basis := estimator.basis_) is not None:
            own |= {"centers": basis.centers_, "sigma": float(basis.sigma_)}
            own["whitening"] = estimator.whitening_
    return replace(before, **own)


def _settings(estimator: Any) -> dict[str, Any]:
    chosen = ["prior"] * (getattr(estimator, "prior_estimate_", None) is not None)
    settings: dict[str, Any] = {"weight": None, "chosen": chosen}
    if not isinstance(estimator, Ensemble):
        chosen += ["lam"] * (hasattr(estimator, "lams") or np.iterable(estimator.lam))
        settings["lam"] = float(estimator.lam_ if "lam" in chosen else estimator.lam)
        settings["fit_intercept"] = bool(estimator.fit_intercept)
    for name in ("penalty", "constraints"):  # Scoring needs neither, so they are only described.
        if (stated := getattr(estimator, name)) not in (None, (), []):
            settings[name] = repr(stated)
    if estimator._task in ("regression", "classification"):
        loss = get_loss("logistic" if estimator.loss == "multinomial" else estimator.loss)
        numbers = [x for x in loss.parameters if isinstance(x, float)]
        settings |= {"loss": loss.name, "loss_parameters": numbers, "offset": estimator._has_offset}
    if estimator._task != "pu":
        return {"target": "y", **settings}
    settings |= {"label": None, "positive": [], "positive_given": False}
    settings |= {"prior": estimator.prior_, "sampling": estimator.sampling}
    if isinstance(estimator, Ensemble):
        if (found := estimator.prior_estimate_) is not None:
            settings["prior_interval"] = [float(found.low), float(found.high)]
        return settings | {"loss": "logistic", "slope": estimator.slope_}
    loss = get_loss(estimator.loss)
    risk = "weighted" if PUProblem.why_not(loss) else "unbiased"
    risk = "nonnegative" if estimator.nonnegative else risk
    return settings | {"loss": loss.name, "loss_scale": 1.0, "risk": risk}


def model_of(estimator: Any, encoder: Encoder, before: Transform, missing: str) -> Model:
    """The model of an estimator that was fitted to encoded features, after ``before``."""
    transform = transform_of(estimator, before)
    solutions = getattr(estimator, "solutions_", None) or estimator.solution_
    coef: Any
    if isinstance(estimator, Ensemble):
        coef, intercept = [member.weight for member in estimator.members_], -estimator.threshold_
    else:
        coef, intercept = estimator.coef_, estimator.intercept_
    if transform.linear:
        coef, intercept = transform.saved(coef, intercept)
        if getattr(estimator, "standardize", False):
            # The certificate is for the scaled columns.
            mean, scale = np.zeros(coef.shape[-1]), 1.0
            mean, scale = (mean, scale) if before.scale is None else (before.mean, before.scale)
            transform = Transform(mean, scale * estimator.scale_)
    proof = certificate_of(solutions if isinstance(solutions, tuple) else [solutions])
    ranges = estimator._ranges if before.linear else None
    parts = _settings(estimator), proof, encoder, transform, missing
    return Model(estimator._task, coef, intercept, *parts, ranges=before.unscaled(ranges))


def label_settings(estimator: Any) -> dict[str, Any]:
    """What a file holds of a classifier's labels."""
    if not hasattr(estimator, "classes_"):
        return {}
    labels = getattr(estimator, "_labels", estimator.classes_)
    classes = [x.item() if isinstance(x, np.generic) else x for x in labels.tolist()]
    if labels.dtype.kind not in "biufUO" or not all(type(x) in _PLAIN for x in classes):
        raise InputError(
            f"A saved model cannot hold the labels {classes}. Use numbers, booleans or strings."
        )
    kind = "str" if labels.dtype.kind == "U" else labels.dtype.name
    order = {"positive_first": estimator._positive_first} if estimator._task == "pu" else {}
    return {"classes": classes, "class_type": kind, **order}
