"""The JSON form of a model. docs/models.md describes it."""

import json
import math
from importlib.metadata import version
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.cli.features.encoding import Encoder
from pusolve.cli.features.transform import Transform
from pusolve.cli.features.values import Column
from pusolve.cli.files.source import read_bytes
from pusolve.cli.files.table import MAX_SPARSE_COLUMNS
from pusolve.cli.model import Model
from pusolve.errors import InputError
from pusolve.losses import LOSSES
from pusolve.reference.formats.atomic import replacing

FORMAT = "pusolve-model"
FORMAT_VERSION = 1


def _basis_fields(transform: Transform) -> dict[str, Any]:
    if transform.sigma is None:
        return {"type": "linear"}
    centers = transform.centers
    if sparse.issparse(centers):
        centers = {key: getattr(centers, key).tolist() for key in ("data", "indices", "indptr")}
    else:
        centers = centers.tolist()
    whitening = transform.whitening.tolist()
    return {
        "type": "gaussian",
        "sigma": transform.sigma,
        "centers": centers,
        "whitening": whitening,
    }


def _column_fields(column: Column) -> dict[str, Any]:
    if column.levels is None:
        return {"name": column.name, "type": "number", "fill": column.fill}
    return {"name": column.name, "type": "category", "levels": column.levels, "fill": column.fill}


def write_model(path: str, model: Model) -> None:
    encoder, transform = model._encoder, model._transform
    unnamed = {"n_features": encoder.sparse_width, "first_index": encoder.first_index}
    scaling = None
    if transform.mean is not None and transform.scale is not None:
        scaling = {"mean": transform.mean.tolist(), "scale": transform.scale.tolist()}
    fields = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "pusolve_version": version("pusolve"),
        "task": model.task,
        "settings": dict(model.settings),
        "certificate": dict(model.certificate),
        "feature_names": model.feature_names,
        "coef": model.coef.tolist(),
        "intercept": model.intercept,
        "preprocessing": {
            "columns": [_column_fields(column) for column in encoder.columns],
            "sparse": unnamed if encoder.sparse_width else None,
            "missing": model._missing,
            "standardize": scaling,
        },
        "basis": _basis_fields(transform),
    }
    # A line for each field: readable, yet not a line for each of a million coefficients.
    lines = [f'  "{key}": {json.dumps(value, allow_nan=False)}' for key, value in fields.items()]
    with replacing(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


class _Damage(Exception):
    """What is wrong with a model file."""


def _get(fields: Any, key: str, *kinds: Any) -> Any:
    """A field of one of the given types, or equal to one of the given values."""
    if not isinstance(fields, dict) or key not in fields:
        raise _Damage(f"{key!r} is missing")
    value = fields[key]
    if not any(type(value) is kind or value == kind for kind in kinds):
        raise _Damage(f"{key!r} cannot be {json.dumps(value)[:40]}")
    return value


def _array(values: Any, key: str, length: int | None) -> np.ndarray:
    if not isinstance(values, list) or not set(map(type, values)) <= {int, float}:
        raise _Damage(f"{key!r} is not a list of numbers")
    if length is not None and len(values) != length:
        raise _Damage(f"{key!r} has {len(values)} entries where {length} are needed")
    array = np.array(values, dtype=np.float64)
    if not np.isfinite(array).all():
        raise _Damage(f"{key!r} is not finite")
    return array


def _number(fields: Any, key: str, low: float = -math.inf, high: float = math.inf) -> float:
    value = float(_get(fields, key, int, float))
    if not low < value < high:
        raise _Damage(f"{key!r} cannot be {value}")
    return value


def _texts(fields: Any, key: str) -> tuple[str, ...]:
    texts = _get(fields, key, list)
    if set(map(type, texts)) != {str} or len(set(texts)) < len(texts):
        raise _Damage(f"{key!r} is not a list of different texts")
    return tuple(texts)


def _column(fields: Any) -> Column:
    name = _get(fields, "name", str)
    if _get(fields, "type", "number", "category") == "number":
        return Column(name, fill=_number(fields, "fill"))
    levels = _texts(fields, "levels")
    return Column(name, levels, _get(fields, "fill", *levels))


def _encoder(steps: Any) -> Encoder:
    if (unnamed := _get(steps, "sparse", dict, None)) is not None:
        _number(unnamed, "n_features", 0, MAX_SPARSE_COLUMNS + 2)
        return Encoder(
            (), _get(unnamed, "n_features", int), int(_get(unnamed, "first_index", 0, 1))
        )
    columns = tuple(map(_column, _get(steps, "columns", list)))
    if not columns or len({column.name for column in columns}) < len(columns):
        raise _Damage("'columns' is empty or repeats a name")
    return Encoder(columns)


def _centers(stored: Any, width: int) -> Any:
    if isinstance(stored, list):
        return np.array([_array(row, "centers", width) for row in stored]).reshape(-1, width)
    data, indices, indptr = (
        _array(_get(stored, key, list), key, None) for key in ("data", "indices", "indptr")
    )
    centers = sparse.csr_array(
        (data, indices.astype(np.int64), indptr.astype(np.int64)), shape=(len(indptr) - 1, width)
    )
    centers.check_format(full_check=True)
    return centers


def _transform(steps: Any, basis: Any, width: int) -> Transform:
    mean = scale = None
    if (scaling := _get(steps, "standardize", dict, None)) is not None:
        mean, scale = (_array(_get(scaling, key, list), key, width) for key in ("mean", "scale"))
        if not (scale > 0).all():
            raise _Damage("'scale' is not positive")
    if _get(basis, "type", "linear", "gaussian") == "linear":
        return Transform(mean, scale)
    centers = _centers(_get(basis, "centers", list, dict), width)
    whitening = np.array([_array(row, "whitening", None) for row in _get(basis, "whitening", list)])
    if not whitening.size or len(whitening) != centers.shape[0]:
        raise _Damage("'whitening' needs a row for each centre")
    return Transform(mean, scale, centers, _number(basis, "sigma", 1e-150, 1e150), whitening)


def _check_settings(settings: Any, task: str) -> None:
    _number(settings, "lam", -math.ulp(0))
    _get(settings, "fit_intercept", bool)
    _get(settings, "weight", str, None)
    if task == "ridge":
        _get(settings, "target", str)
        return
    _number(settings, "prior", 0, 1)
    _number(settings, "loss_scale", 0)
    _get(settings, "loss", *LOSSES)
    _get(settings, "risk", "unbiased", "nonnegative", "weighted")
    _get(settings, "sampling", "two-sample", "one-sample")
    if _get(settings, "label", str, None) is not None:
        _texts(settings, "positive")


def _model(fields: Any) -> Model:
    steps = _get(fields, "preprocessing", dict)
    encoder = _encoder(steps)
    names = encoder.feature_names
    if _get(fields, "feature_names", list, None) != (None if names is None else list(names)):
        raise _Damage("'feature_names' does not match the columns in 'preprocessing'")
    transform = _transform(steps, _get(fields, "basis", dict), encoder.width)
    length = encoder.width if transform.sigma is None else transform.centers.shape[0]
    task, settings = _get(fields, "task", "pu", "ridge"), _get(fields, "settings", dict)
    _check_settings(settings, task)
    return Model(
        task,
        _array(_get(fields, "coef", list), "coef", length),
        _number(fields, "intercept"),
        settings,
        _get(fields, "certificate", dict),
        encoder,
        transform,
        _get(steps, "missing", "error", "drop", "impute"),
    )


def parse_model(source: str, fields: Any) -> Model:
    if not isinstance(fields, dict) or not {"format", "format_version"} & set(fields):
        raise InputError(f"{source} is JSON, but not a model saved by `pusolve fit`.")
    try:
        found = _get(fields, "format_version", int)
        if found > FORMAT_VERSION:
            raise InputError(
                f"{source} has format_version {found}, newer than the {FORMAT_VERSION} that this "
                "pusolve reads. Upgrade pusolve, or fit the model again."
            )
        _get(fields, "format_version", FORMAT_VERSION)
        _get(fields, "format", FORMAT)
        return _model(fields)
    except InputError:
        raise
    except (_Damage, ValueError, OverflowError, IndexError) as error:
        raise InputError(f"{source} is damaged: {error}. Restore it, or fit again.") from None


def read_model(path: str) -> Model:
    data = read_bytes(path)
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        if b"{" in data[:20]:
            raise InputError(
                f"{path} is damaged or cut short ({error}). Restore it, or fit again."
            ) from None
        raise InputError(
            f"{path} is not a model: those are JSON files saved by `pusolve fit`. "
            "In `pusolve predict MODEL DATA`, the model comes first."
        ) from None
    return parse_model(path, fields)
