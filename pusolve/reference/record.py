"""A problem as plain named values: what every stored format holds, and how it is read back."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from pusolve.errors import InputError, unknown_choice
from pusolve.losses import LOSSES
from pusolve.problems import (
    ClassificationProblem,
    Problem,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
)
from pusolve.reference.family import samples_of
from pusolve.solvers.front import _require_problem

KINDS: dict[str, Any] = {
    "ridge": RidgeProblem,
    "pu": PUProblem,
    "weighted_pu": WeightedPUProblem,
    "classification": ClassificationProblem,
}

_MARGIN = ("lam", "loss", "loss_scale", "fit_intercept")
# Listed, not read off the classes: version 1 files must still load when a class gains an option.
_SETTINGS = {
    "ridge": ("lam", "fit_intercept"),
    "pu": ("prior", *_MARGIN, "nonnegative"),
    "weighted_pu": ("prior", *_MARGIN),
    "classification": _MARGIN,
}
_RISKS = {
    "pu": "prior*mean_P[l(f) - l(-f)] + mean_U l(-f)",
    "nonnegative": "prior*mean_P l(f) + max(0, mean_U l(-f) - prior*mean_P l(-f))",
    "weighted_pu": "2*prior*mean_P l(f) + mean_U l(-f) - prior",
    "classification": "mean l(y*f)",
}
_ASCII = str.maketrans({"−": "-", "²": "^2", "½": "0.5", "·": "*"})


def kind_of(problem: Problem) -> str:
    return next(kind for kind, cls in KINDS.items() if isinstance(problem, cls))


def formula(problem: Any) -> str:
    """Return the objective in ASCII, so that a file explains itself in any language."""
    kind, model = kind_of(problem), "f = x*coef" + " + intercept" * problem.fit_intercept
    if kind == "ridge":
        return f"mean (y - f)^2 / 2 + lam*|coef|^2; {model}; means are weighted"
    risk = _RISKS["nonnegative" if getattr(problem, "nonnegative", False) else kind]
    loss = LOSSES[problem.loss].formula.translate(_ASCII).replace("2m", "2*m")
    return f"loss_scale*({risk}) + lam/2*|coef|^2; l(m) = {loss}; {model}; means are weighted"


def to_record(problem: Problem) -> dict[str, Any]:
    """Return the kind, the formula, the settings and the data, with every weight written out."""
    _require_problem(problem)
    samples = samples_of(problem)
    if not all(rows.in_memory for rows in samples):
        raise InputError(
            "A file holds every row, and Dask data is never collected. Call compute() on it, or "
            "on a sample, and build the problem from that."
        )
    kind = kind_of(problem)
    record: dict[str, Any] = {"kind": kind, "formula": formula(problem)}
    record |= {name: getattr(problem, name) for name in _SETTINGS[kind]}
    weights = [name for name in problem._VECTORS if name != "y"]
    for matrix, weight, rows in zip(problem._MATRICES, weights, samples, strict=True):
        record[matrix] = rows.X.astype(np.float64, copy=False)
        record[weight] = np.full(rows.n_rows, rows.weight, dtype=np.float64)
    if "y" in problem._VECTORS:
        record["y"] = problem._rows.y
    if problem.feature_names:
        record["feature_names"] = list(problem.feature_names)
    return record


def from_record(record: Mapping[str, Any]) -> Problem:
    """Rebuild a problem. Names that it does not know are left alone."""
    kind = record.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown_choice("kind of problem", kind, KINDS)
    cls = KINDS[kind]
    needed = (*cls._MATRICES, *cls._VECTORS, *_SETTINGS[kind])
    if missing := [name for name in needed if record.get(name) is None]:
        raise InputError(f"it lacks {', '.join(missing)}.")
    problem = cls(**{name: record[name] for name in needed})
    names = record.get("feature_names")
    if names is not None:
        if not (isinstance(names, list) and len(names) == problem.n_features):
            raise InputError(f"feature_names must list {problem.n_features} names.")
        problem._set(feature_names=tuple(map(str, names)))
    return problem


def check_format(record: object, name: str, newest: int, source: str, writer: str) -> None:
    """Refuse a file of another kind, or from a later release."""
    label = record.get("format") if isinstance(record, Mapping) else None
    if not (isinstance(record, Mapping) and isinstance(label, str) and label == name):
        raise InputError(f"{source} was not written by {writer}: its format is not {name!r}.")
    version = record.get("format_version")
    if isinstance(version, bool) or not isinstance(version, Real) or not float(version) >= 1:
        raise InputError(f"{source} is damaged: its format_version is {version!r}.")
    if float(version) > newest:
        raise InputError(
            f"{source} has format_version {version:g}, and this release reads up to {newest}. "
            "Upgrade pusolve."
        )
