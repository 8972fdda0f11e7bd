"""A problem as plain named values: what every stored format holds, and how it is read back."""

from collections.abc import Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from pusolve.errors import InputError, unknown_choice
from pusolve.losses import get_loss
from pusolve.moved import FORMAT_VERSION, states_terms
from pusolve.problems import Norm, Term, require_problem
from pusolve.public import (
    ClassificationProblem,
    Problem,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
)
from pusolve.reference.formats.formula import formula
from pusolve.reference.formats.terms import (
    Fields,
    Record,
    read_constraints,
    read_loss,
    read_term,
    write_loss,
    write_rows,
    write_terms,
)

# What a value of the wrong type or size leads to, on its way from a file into a problem.
DAMAGE = (KeyError, TypeError, ValueError, AttributeError, ArithmeticError)

_MARGIN = ("lam", "loss", "loss_scale", "fit_intercept")
# The settings are listed, not read off the classes: old files must still load when a class gains
# an option. The last kind is the base class of the others.
_KINDS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "ridge": (RidgeProblem, ("lam", "fit_intercept")),
    "pu": (PUProblem, ("prior", *_MARGIN, "nonnegative")),
    "weighted_pu": (WeightedPUProblem, ("prior", *_MARGIN)),
    "classification": (ClassificationProblem, _MARGIN),
    "general": (Problem, ("lam", "fit_intercept")),
}


def to_record(problem: Problem) -> Record:
    """Return the kind, the formula, the settings, the data and any terms."""
    require_problem(problem)
    if not problem.statement.in_memory:
        raise InputError(
            "A file holds every row, and Dask data is never collected. Call compute() on it, or "
            "on a sample, and build the problem from that."
        )
    kind = next(kind for kind, (cls, _) in _KINDS.items() if isinstance(problem, cls))
    settings = {name: getattr(problem, name) for name in _KINDS[kind][1]}
    if "loss" in settings:
        settings |= write_loss(get_loss(settings["loss"]))
    terms = {"risk": problem.risk} if kind == "general" else {}
    if terms and problem.baseline is not None:
        settings["baseline"] = problem.baseline
    terms["penalty"] = problem.penalty or problem.statement.penalty
    record: Record = {"kind": kind, "formula": formula(kind, problem, terms)} | settings
    if problem.feature_names:
        record["feature_names"] = list(problem.feature_names)
    record |= write_terms(terms, problem.constraints)
    matrices = [name for name in problem.DATA if name.startswith("X")]
    weights = [name for name in problem.DATA if name.endswith("weight")]
    for rows, matrix, weight in zip(problem.samples.values(), matrices, weights, strict=False):
        record |= write_rows(rows, matrix, weight) | ({"y": rows.y} if "y" in problem.DATA else {})
    return record


def _has_usual_penalty(problem: Problem) -> bool:
    """Whether the penalty is what None stands for, even if it was written out."""
    match problem.statement.penalty:
        case Term([(multiplier, Norm(q=2, matrix=None, weights=float(weight)))], constant=0):
            usual = problem.replace(penalty=None).statement.penalty
            return multiplier * Fraction(weight) == usual.multiples[0][0]
    return False


def from_record(record: Mapping[str, Any]) -> Problem:
    """Rebuild a problem. Names that it does not know are left alone."""
    kind, fields = record.get("kind"), Fields(record)
    if not isinstance(kind, str) or kind not in _KINDS:
        raise unknown_choice("kind of problem", kind, _KINDS)
    cls, settings = _KINDS[kind]
    if missing := [name for name in (*cls.DATA, *settings) if record.get(name) is None]:
        raise InputError(f"it lacks {', '.join(missing)}.")
    arguments = {name: record[name] for name in (*cls.DATA, *settings)}
    for name in cls.DATA:
        if np.isscalar(record[name]):  # MATLAB cannot tell a vector of one entry from a number.
            arguments[name] = [record[name]]
    if "loss" in settings:
        arguments["loss"] = read_loss(fields)
    if kind == "general":
        arguments |= {"risk": read_term(fields, "risk"), "baseline": record.get("baseline")}
    if kind == "general" or states_terms(record):
        arguments["penalty"] = read_term(fields, "penalty")
        arguments["constraints"] = read_constraints(fields)
    problem = cls(**arguments)
    if problem.penalty is not None and _has_usual_penalty(problem):
        problem = problem.replace(penalty=None)
    names = record.get("feature_names")
    if names is None:
        return problem
    if not (isinstance(names, list) and len(names) == problem.n_features):
        raise InputError(f"feature_names must list {problem.n_features} names.")
    return problem.named(tuple(map(str, names)))


def check_format(record: object, name: str, source: str, writer: str) -> None:
    """Refuse a file of another kind, or from a later release."""
    label = record.get("format") if isinstance(record, Mapping) else None
    if not (isinstance(record, Mapping) and isinstance(label, str) and label == name):
        raise InputError(f"{source} was not written by {writer}: its format is not {name!r}.")
    version = record.get("format_version")
    if isinstance(version, bool) or not isinstance(version, Real) or not float(version) >= 1:
        raise InputError(f"{source} is damaged: its format_version is {version!r}.")
    if float(version) > FORMAT_VERSION:
        raise InputError(
            f"{source} has format_version {version:g}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade pusolve."
        )
