"""The JSON form of a model. docs/models.md describes it."""

import os
import sys
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from pusolve.errors import InputError
from pusolve.learn.columns import Ranges
from pusolve.learn.ranking.members import Member
from pusolve.learn.saved.model import Model
from pusolve.learn.saved.transform import Transform
from pusolve.losses import LOSSES
from pusolve.losses.catalogue import BUILDERS
from pusolve.reference.formats.atomic import as_path, replacing
from pusolve.rows import Indices
from pusolve.rows.stored import from_sparse_parts, sparse_parts
from pusolve.tables.columns import Category, Column
from pusolve.tables.encoding import Encoder
from pusolve.tables.files.contents import as_text, read_bytes
from pusolve.tables.table import MAX_SPARSE_COLUMNS

NEWEST_VERSION = 3
_Share = Annotated[float, Meta(ge=0, le=1)]
_FAULTS = (msgspec.MsgspecError, ValueError, TypeError, LookupError, ArithmeticError)


class _Linear(Struct, tag="linear"):
    pass


class _Gaussian(Struct, tag="gaussian"):
    sigma: Annotated[float, Meta(gt=1e-150, lt=1e150)]
    centers: list | dict[str, np.ndarray]
    whitening: np.ndarray


class _Ensemble(Struct, tag="ensemble"):
    members: Annotated[tuple[Member, ...], Meta(min_length=1)]


class _Sparse(Struct, omit_defaults=True):
    n_features: Annotated[int, Meta(gt=0, le=MAX_SPARSE_COLUMNS + 1)]
    first_index: Literal[0, 1] | None
    occupied: Indices | None = None


class _Scaling(Struct):
    mean: np.ndarray
    scale: np.ndarray


class _Preprocessing(Struct, omit_defaults=True):
    columns: tuple[Column, ...]
    sparse: _Sparse | None
    missing: Literal["error", "drop", "impute", "indicate"]
    standardize: _Scaling | None
    inputs: list[str] | None = None
    ranges: Ranges | None = None


class _File(Struct):
    format: Literal["pusolve-model"]
    format_version: Literal[1, 2, 3]
    pusolve_version: str
    task: Literal["pu", "ridge", "regression", "classification"]
    settings: dict[str, Any]
    certificate: dict[str, Any]
    feature_names: tuple[str, ...] | None
    coef: np.ndarray
    intercept: np.ndarray
    preprocessing: _Preprocessing
    basis: _Linear | _Gaussian | _Ensemble


class _Settings(Struct):
    """The settings that pusolve reads back. They stay a plain mapping, and this checks it."""

    lam: Annotated[float, Meta(ge=0)] | None = None
    l1: Annotated[float, Meta(ge=0, le=1)] = 0.0
    lower: dict[str, float] = msgspec.field(default_factory=dict)
    upper: dict[str, float] = msgspec.field(default_factory=dict)
    fit_intercept: bool = True
    weight: str | None = None
    target: str | None = None
    offset: str | bool | None = None
    label: str | None = None
    positive: tuple[str, ...] = ()
    classes: tuple[str | float | bool, ...] = (0, 1)
    class_type: Annotated[str, Meta(pattern=r"^(bool|str|object|(u?int|float)\d+)$")] = "object"
    positive_first: bool = False
    unnamed: bool = False
    known_levels_only: tuple[str, ...] = ()
    prior: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    prior_interval: tuple[_Share, _Share] = (0, 1)
    loss: str = ""
    loss_scale: Annotated[float, Meta(gt=0)] = 1.0
    slope: Annotated[float, Meta(gt=0)] = 1.0
    risk: Literal["unbiased", "nonnegative", "weighted"] = "unbiased"
    sampling: Literal["two-sample", "one-sample"] = "two-sample"


def _plain(value: Any) -> Any:
    if parts := sparse_parts(value):
        return {key: parts[key] for key in ("data", "indices", "indptr")}
    return value.tolist()


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    encoder, transform = model.encoder, model.transformation
    basis: Any = _Ensemble(transform.members) if transform.members else _Linear()
    if transform.sigma is not None:
        basis = _Gaussian(transform.sigma, transform.centers, transform.whitening)
    unnamed: Any = encoder.sparse_width, encoder.first_index, encoder.occupied
    steps: Any = (
        encoder.columns,
        _Sparse(*unnamed) if encoder.sparse_width else None,
        model.missing,
        None if transform.scale is None else _Scaling(transform.mean, transform.scale),
        model.inputs,
        model.ranges,
    )
    fields = {
        "format": "pusolve-model",
        "format_version": NEWEST_VERSION,
        "pusolve_version": sys.modules["pusolve"].__version__,
        "task": model.task,
        "settings": dict(model.settings),
        "certificate": dict(model.certificate),
        **{name: getattr(model, name) for name in ("feature_names", "coef", "intercept")},
        "preprocessing": _Preprocessing(*steps),
        "basis": basis,
    }
    # A line for each field: readable, yet not a line for each of a million coefficients.
    encode = msgspec.json.Encoder(enc_hook=_plain).encode
    lines = [
        b'  "%s": %s' % (name.encode(), msgspec.json.format(encode(value), indent=0))
        for name, value in fields.items()
    ]
    data = b"{\n" + b",\n".join(lines) + b"\n}\n"
    try:
        _model(msgspec.json.decode(data))
    except _FAULTS as error:
        raise InputError(
            f"This model is not saved, since the file could not be loaded: {error}. Pickle it."
        ) from None
    with replacing(as_path(path)) as scratch:
        scratch.write_bytes(data)


def _array(kind: Any, values: Any) -> np.ndarray:
    array = np.array(values)
    _require(array.dtype.kind in "if" and np.isfinite(array).all(), "Expected finite numbers")
    _require(kind != Indices or not np.any(array % 1), "Expected whole numbers")
    return array.astype(np.intp if kind == Indices else np.float64)


def _require(holds: Any, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def _check_positions(positions: Any, width: int, name: str, *, ascending: bool = True) -> None:
    fits: Any = np.ndim(positions) == 1 and np.all((positions >= 0) & (positions < width))
    fits = fits and (not ascending or np.all(np.diff(positions) > 0))
    _require(fits, f"'{name}' is not a list of positions among {width} columns")


def _check_scaling(each: Any, width: int) -> None:
    fits = each.mean.shape == each.scale.shape == (width,) and (each.scale > 0).all()
    _require(fits, f"'mean' and 'scale' need {width} entries, and a scale must be above 0")


def _check_member(member: Member, width: int) -> None:
    basis: Any = member.basis
    if basis.inputs is not None:
        _check_positions(basis.inputs, width, "inputs")
        width = len(basis.inputs)
    _check_scaling(basis, width)
    if basis.knots is not None or basis.levels is not None:
        knots = basis.knots
        fits = np.shape(knots) == np.shape(basis.levels) and np.shape(knots)[1:] == (width,)
        _require(fits and np.all(knots[1:] >= knots[:-1]), "'knots' and 'levels' do not match")
    count = width if basis.kind == "linear" else member.coef.size
    needed = {"linear": (), "additive": (count,)}.get(basis.kind, (count, width))
    fits = np.shape(basis.centers) == needed and member.coef.shape == (count,)
    _require(fits and (needed or basis.centers is None), "a member's 'centers' and 'coef' differ")
    _require(1e-150 < basis.width < 1e150, "a member's 'width' is out of range")
    if basis.kind == "additive":
        _check_positions(basis.columns, width, "columns", ascending=False)
        _require(np.shape(basis.columns) == needed, "a member's 'columns' and 'coef' differ")


def _transform(basis: Any, scaling: _Scaling | None, width: int) -> tuple[Transform, int]:
    """The transform, and the number of its functions."""
    mean, scale = (scaling.mean, scaling.scale) if scaling else (None, None)
    transform, count = Transform(mean, scale), width
    if scaling:
        _check_scaling(scaling, width)
    if isinstance(basis, _Ensemble):
        for member in basis.members:
            _check_member(member, width)
        transform, count = Transform(mean, scale, members=basis.members), len(basis.members)
    elif isinstance(basis, _Gaussian):
        count, stored = len(basis.whitening), basis.centers
        if isinstance(stored, dict):
            positions = {key: stored[key].astype(int) for key in ("indices", "indptr")}
            centers = from_sparse_parts({**stored, **positions, "shape": (count, width)})
        else:
            centers = _array(None, stored)
        fits = centers.shape == (count, width) and basis.whitening.ndim == 2
        _require(fits, "'centers' and 'whitening' do not match the features")
        transform = Transform(mean, scale, centers, basis.sigma, basis.whitening)
    return transform, count


def _model(decoded: Any) -> Model:
    file = msgspec.convert(decoded, _File, dec_hook=_array)
    steps, coef = file.preprocessing, file.coef
    encoder = Encoder(steps.columns)
    if steps.sparse is not None:
        encoder = Encoder((), *msgspec.structs.astuple(steps.sparse))
        if encoder.occupied is not None:
            _check_positions(encoder.occupied, steps.sparse.n_features, "occupied")
    names = {column.name for column in encoder.columns}
    _require(encoder.width and len(names) == len(encoder.columns), "'columns' is empty or repeats")
    _require(file.feature_names == encoder.feature_names, "'feature_names' differs from 'columns'")
    for column in encoder.columns:
        if isinstance(column, Category):
            _require(column.fill in column.levels, f"the fill of {column.name!r} is no level")
    settings = msgspec.convert(file.settings, _Settings)
    _require(names >= set(settings.known_levels_only), "'known_levels_only' names no column")
    _require(names <= set(steps.inputs or names), "'inputs' lacks a column")
    if (ranges := steps.ranges) is not None:
        _check_positions(ranges.positions, encoder.width, "ranges")
        fits = ranges.low.shape == ranges.high.shape == ranges.positions.shape
        _require(fits and np.all(ranges.low <= ranges.high), "the ends of 'ranges' do not match")
    transform, count = _transform(file.basis, steps.standardize, encoder.width)
    _require(coef.ndim in (1, 1 + (file.task != "pu")), "'coef' is not a list of numbers")
    _require(
        coef.shape[-1] == count, f"'coef' has {coef.shape[-1]} entries where {count} are needed"
    )
    _require(file.intercept.shape == coef.shape[:-1], "'intercept' does not match 'coef'")
    fields = file.settings, file.certificate, encoder, transform, steps.missing, steps.inputs
    model = Model(file.task, coef, file.intercept, *fields, steps.ranges)
    _require(file.task != "pu" or "prior" in file.settings, "'settings' has no 'prior'")
    if file.task != "pu":
        _require(not {"prior_interval", "positive_first"} & set(file.settings), "'task' is wrong")
    if file.task in ("regression", "classification"):
        known = settings.loss in (*LOSSES, *BUILDERS, "smooth")
        _require(known and model.has_classes == ("classes" in file.settings), "'loss' is wrong")
    if model.has_classes:
        count = len(coef) if coef.ndim > 1 else 2
        fits = len(set(model.classes_.tolist())) == len(settings.classes) == count
        _require(fits, f"'classes' are not {count} labels")
    return model


def parse_model(source: str, fields: Any) -> Model:
    """Check the decoded JSON of a model file."""
    if not isinstance(fields, dict) or not {"format", "format_version"} & set(fields):
        raise InputError(f"{source} is JSON, but not a model that pusolve saved.")
    if isinstance(found := fields.get("format_version"), int) and found > NEWEST_VERSION:
        raise InputError(
            f"{source} has format_version {found}, newer than the {NEWEST_VERSION} that this "
            "pusolve reads. Upgrade pusolve, or fit the model again."
        )
    try:
        return _model(fields)
    except _FAULTS as error:
        raise InputError(f"{source} is damaged: {error}. Restore it, or fit again.") from None


def load_model(path: str | os.PathLike[str]) -> Model:
    """Load a model that ``save_model`` or the command line saved.

    Parameters
    ----------
    path : str or path
        A JSON file. Loading it runs no code.

    Returns
    -------
    Model
        Its ``decision_function``, ``predict`` and ``predict_proba`` give the numbers that
        ``pusolve predict`` does.

    Raises
    ------
    InputError
        If the file is missing, damaged, or in a newer format.
    """
    source = str(as_path(path))
    data = read_bytes(source)
    if b"{" not in data[:100]:
        raise InputError(
            f"{source} is not a model: those are JSON files that pusolve saved. "
            "In `pusolve predict MODEL DATA`, the model comes first."
        )
    try:
        fields = msgspec.json.decode(as_text(source, data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{source} is damaged or cut short ({error}). Restore it, or fit again."
        ) from None
    return parse_model(source, fields)
