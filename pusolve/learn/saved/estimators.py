"""Turn a fitted estimator into a saved model."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError
from pusolve.learn.basis import GaussianBasis
from pusolve.learn.classifier import PUClassifier
from pusolve.learn.classifier_cv import PUClassifierCV
from pusolve.learn.linear import LinearClassifier, LinearRegressor
from pusolve.learn.linear_base import BaseLinear
from pusolve.learn.ranker import PURanker
from pusolve.learn.regressor import RidgeRegressor, RidgeRegressorCV
from pusolve.learn.saved.model import Model, certificate_of
from pusolve.learn.saved.pipelines import Traced, cannot_save, trace
from pusolve.learn.saved.schema import write_model
from pusolve.learn.saved.transform import Transform
from pusolve.losses import get_loss
from pusolve.problems import PUProblem
from pusolve.tables.columns import Number
from pusolve.tables.encoding import Encoder
from pusolve.tables.frames import FrameEncoder
from pusolve.tables.table import column_names, default_names

_TASKS = {
    "pu": (PURanker, PUClassifier, PUClassifierCV),
    "ridge": (RidgeRegressor, RidgeRegressorCV),
    "regression": (LinearRegressor,),
    "classification": (LinearClassifier,),
}
# Columns without names are listed as x1, x2... up to this many, and only counted beyond.
_MOST_LISTED = 1000
_PLAIN = (bool, int, float, str)


def _task(estimator: Any) -> str:
    for task, kinds in _TASKS.items():
        if isinstance(estimator, kinds):
            return task
    raise cannot_save(estimator)


def transform_of(estimator: Any, before: Transform) -> Transform:
    """What ``before`` does to the features, followed by what the estimator does to them."""
    own: dict[str, Any] = {}
    if isinstance(estimator, PURanker):
        own = {"members": estimator.members_}
    elif isinstance(estimator, PUClassifierCV) and estimator.basis != "linear":
        mean, scale = (0.0, 1.0) if before.scale is None else (before.mean, before.scale)
        own = {"mean": mean + estimator.mean_ * scale, "scale": scale * estimator.scale_}
        if (basis := estimator.basis_) is not None:
            own |= {"centers": basis.centers_, "sigma": float(basis.sigma_)}
            own["whitening"] = estimator.whitening_
            if estimator.whitening_ is None:  # As under a penalty of the user's own.
                own["whitening"] = np.eye(len(estimator.coef_))
    if own and not before.linear:
        raise cannot_save(estimator, " after GaussianBasis, since it has a basis of its own")
    return replace(before, **own)


def _settings(estimator: Any) -> dict[str, Any]:
    chosen = ["prior"] * (getattr(estimator, "prior_estimate_", None) is not None)
    settings: dict[str, Any] = {"weight": None, "chosen": chosen}
    if not isinstance(estimator, PURanker):
        chosen += ["lam"] * np.iterable(given := getattr(estimator, "lam", "cv"))
        settings["lam"] = np.asarray(estimator.lam_ if "lam" in chosen else given).tolist()
        settings["fit_intercept"] = bool(estimator.fit_intercept)
    for name in ("penalty", "constraints"):  # Scoring needs neither, so they are only described.
        if (stated := getattr(estimator, name)) not in (None, (), []):
            settings[name] = repr(stated)
    if isinstance(estimator, BaseLinear):
        loss = get_loss(estimator.loss)
        numbers = [x for x in loss.parameters if isinstance(x, float)]
        settings |= {"loss": loss.name, "loss_parameters": numbers, "offset": estimator._has_offset}
    if _task(estimator) != "pu":
        return {"target": "y", **settings}
    settings |= {"label": None, "positive": [], "positive_given": False}
    settings |= {"prior": estimator.prior_, "sampling": estimator.sampling}
    if isinstance(estimator, PURanker):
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
    if isinstance(estimator, PURanker):
        coef, intercept = [member.weight for member in estimator.members_], -estimator.threshold_
    else:
        coef, intercept = estimator.coef_, estimator.intercept_
    if transform.linear:
        coef, intercept = transform.saved(coef, intercept)
        if isinstance(estimator, BaseLinear):  # The certificate is for the scaled columns.
            mean, scale = np.zeros(coef.shape[-1]), 1.0
            mean, scale = (mean, scale) if before.scale is None else (before.mean, before.scale)
            transform = Transform(mean, scale * estimator.scale_)
    proof = certificate_of(solutions if isinstance(solutions, tuple) else [solutions])
    ranges = estimator._ranges if before.linear else None
    parts = _settings(estimator), proof, encoder, transform, missing
    return Model(_task(estimator), coef, intercept, *parts, ranges=before.unscaled(ranges))


def _label_settings(estimator: Any) -> dict[str, Any]:
    if not hasattr(estimator, "classes_"):
        return {}
    labels = getattr(estimator, "_labels", estimator.classes_)
    classes = [x.item() if isinstance(x, np.generic) else x for x in labels.tolist()]
    if labels.dtype.kind not in "biufUO" or not all(type(x) in _PLAIN for x in classes):
        raise InputError(
            f"A saved model cannot hold the labels {classes}. Use numbers, booleans or strings."
        )
    kind = "str" if labels.dtype.kind == "U" else labels.dtype.name
    order = {"positive_first": estimator._positive_first} if _task(estimator) == "pu" else {}
    return {"classes": classes, "class_type": kind, **order}


def steps_of(estimator: Any) -> list[Any]:
    """The steps of a pipeline, also of one inside a search."""
    if hasattr(estimator, "best_estimator_"):  # A search, such as GridSearchCV.
        return steps_of(estimator.best_estimator_)
    if type(estimator) is Pipeline:
        return [x for _, step in estimator.steps for x in steps_of(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def _as_model(estimator: Any) -> Model:
    *steps, last = everything = steps_of(estimator) or [estimator]
    _task(last)
    try:
        check_is_fitted(last)
    except NotFittedError:
        raise InputError(f"This {type(last).__name__} is not fitted. Call fit first.") from None
    if not hasattr(first := everything[0], "n_features_in_"):  # It takes text, or is not fitted.
        raise cannot_save(first)
    before, width, basis = Transform(), first.n_features_in_, None
    if steps and type(steps[-1]) is GaussianBasis:
        basis = steps.pop()
        identity = np.eye(basis.centers_.shape[0])
        before = Transform(None, None, basis.centers_, float(basis.sigma_), identity)
    given = getattr(first, "feature_names_in_", None)
    own = _label_settings(last) | ({"unnamed": True} if given is None else {})
    encoder, missing, inputs = Encoder(sparse_width=width), "error", None
    frames = steps.pop() if len(steps) == 1 and type(first) is FrameEncoder else None
    if last._encoder is not None and (frames or steps):
        # Earlier steps have handed it a frame. If that held numbers alone, they passed unchanged.
        kept = [x.name for x in last._encoder.encoder_.columns if type(x) is Number]
        if len(kept) < last.n_features_in_:
            raise cannot_save(first, " before an estimator that encodes the frame again")
    if frames := frames or (None if steps else last._encoder):
        encoder, missing, inputs = (
            frames.encoder_,
            frames.missing,
            frames.feature_names_in_.tolist(),
        )
    elif given is not None or width <= _MOST_LISTED or steps:
        names = default_names(width) if given is None else column_names("X", list(given))
        traced = trace([Traced(name) for name in names], Pipeline([("", step) for step in steps]))
        if any(np.ndim(each.scale) for each in traced):
            mean = np.concatenate([np.broadcast_to(each.mean, each.width) for each in traced])
            scale = np.concatenate([np.broadcast_to(each.scale, each.width) for each in traced])
            before = replace(before, mean=mean, scale=scale)
        encoder = Encoder(columns := tuple(each.column for each in traced))
        missing = "impute" if any(column.has_fill for column in columns) else "error"
        missing = "indicate" if any(column.indicator for column in columns) else missing
        inputs = None if [column.name for column in columns] == names else names
        if strict := [each.name for each in traced if each.known_levels_only]:
            own["known_levels_only"] = strict
    model = model_of(last, encoder, before, missing)
    ranges = model.ranges if basis is None else before.unscaled(basis._ranges)
    return replace(model, settings={**model.settings, **own}, inputs=inputs, ranges=ranges)


def save_model(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Save a fitted estimator as JSON, for ``load_model`` and ``pusolve predict``.

    Parameters
    ----------
    estimator : fitted estimator
        One of pusolve's, a loaded model, or a pipeline that ends in one of pusolve's. The earlier
        steps may be ``SimpleImputer``, ``OneHotEncoder``, scikit-learn's four linear scalers, a
        ``ColumnTransformer`` of these, or else ``FrameEncoder``, and lastly ``GaussianBasis``.
        Of a search such as ``GridSearchCV``, the best estimator is saved.
    path : str or path
        An earlier file there is replaced only once the new one is whole.

    Raises
    ------
    InputError
        If the estimator is not fitted, or has a step that the file cannot express.
    """
    write_model(estimator if isinstance(estimator, Model) else _as_model(estimator), path)
