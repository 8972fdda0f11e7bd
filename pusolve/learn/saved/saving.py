"""``save_model``: from an estimator, a pipeline or a search to a file."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from pusolve.errors import InputError
from pusolve.learn.basis import GaussianBasis
from pusolve.learn.estimator import Estimator
from pusolve.learn.ranker import PURanker
from pusolve.learn.saved.estimators import label_settings, model_of
from pusolve.learn.saved.model import Model
from pusolve.learn.saved.pipelines import Traced, cannot_save, trace
from pusolve.learn.saved.schema import write_model
from pusolve.learn.saved.transform import Transform
from pusolve.tables.columns import Number
from pusolve.tables.encoding import Encoder
from pusolve.tables.frames import FrameEncoder
from pusolve.tables.table import column_names, default_names

# Columns without names are listed as x1, x2... up to this many, and only counted beyond.
_MOST_LISTED = 1000


def steps_of(estimator: Any) -> list[Any]:
    """The steps of a pipeline, also of one inside a search."""
    if hasattr(estimator, "best_estimator_"):  # A search, such as GridSearchCV.
        return steps_of(estimator.best_estimator_)
    if type(estimator) is Pipeline:
        return [x for _, step in estimator.steps for x in steps_of(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def _as_model(estimator: Any) -> Model:
    *steps, last = everything = steps_of(estimator) or [estimator]
    if not (isinstance(last, Estimator) and hasattr(last, "_task")):
        raise cannot_save(last)
    try:
        check_is_fitted(last)
    except NotFittedError:
        raise InputError(f"This {type(last).__name__} is not fitted. Call fit first.") from None
    if not hasattr(first := everything[0], "n_features_in_"):  # It takes text, or is not fitted.
        raise cannot_save(first)
    before, width, basis = Transform(), first.n_features_in_, None
    if steps and type(steps[-1]) is GaussianBasis:
        if isinstance(last, PURanker) or getattr(last, "basis", "linear") != "linear":
            raise cannot_save(last, " after GaussianBasis, since it has a basis of its own")
        basis = steps.pop()
        identity = np.eye(basis.centers_.shape[0])
        before = Transform(None, None, basis.centers_, float(basis.sigma_), identity)
    given = getattr(first, "feature_names_in_", None)
    own = label_settings(last) | ({"unnamed": True} if given is None else {})
    encoder, missing, inputs = Encoder(sparse_width=width), "error", None
    frames = steps.pop() if len(steps) == 1 and type(first) is FrameEncoder else None
    if last._encoder is not None and (frames or steps):
        # Earlier steps have handed it a frame. If that held numbers alone, they passed unchanged.
        kept = [x.name for x in last._encoder.encoder_.columns if type(x) is Number]
        if len(kept) < last.n_features_in_:
            raise cannot_save(first, " before an estimator that encodes the frame again")
    if frames := frames or (None if steps else last._encoder):
        encoder, missing = frames.encoder_, frames.missing
        inputs = frames.feature_names_in_.tolist()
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
