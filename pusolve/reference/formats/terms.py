"""Losses, terms and constraints as plain named values.

The fields of a term or a constraint share a prefix, such as ``risk2_``. A field that may be absent
comes before one that may not, so that a file which is cut short is never read as another problem.
"""

import inspect
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import count
from typing import Any

import numpy as np

from pusolve.errors import InputError, unknown_choice
from pusolve.losses import LOSSES, Loss, get_loss
from pusolve.losses.catalogue import BUILDERS
from pusolve.options import as_number
from pusolve.problems import (
    Ball,
    Bounds,
    Cones,
    Constraint,
    GroupNorm,
    MeanLoss,
    MeanScore,
    Norm,
    OutputLoss,
    Term,
    ball,
    bounds,
    group_lasso,
    lq,
    mean_loss,
    mean_score,
)
from pusolve.problems.regularisers import per_entry
from pusolve.problems.several import log_sum_exp
from pusolve.rows import Rows

Record = dict[str, Any]


class Fields:
    """The values in a record whose names have one prefix."""

    def __init__(self, record: Mapping[str, Any], prefix: str = "") -> None:
        self.record, self.prefix = record, prefix

    def __getitem__(self, name: str) -> Any:
        if self.prefix + name not in self.record:
            raise InputError(f"it lacks {self.prefix}{name}.")
        return self.record[self.prefix + name]

    def get(self, name: str) -> Any:
        return self.record.get(self.prefix + name)

    def numbered(self, role: str) -> Iterator["Fields"]:
        """Yield the fields of each term or constraint, as many as ``{role}_count`` says."""
        total = as_number(self[f"{role}_count"], f"{role}_count")
        if not (total >= 0 and total.is_integer()):
            raise InputError(f"its {role}_count is {total:g}.")
        return (Fields(self.record, f"{role}{k + 1}_") for k in range(int(total)))

    def fraction(self, name: str) -> Fraction:
        """Undo ``_fraction``. If the float was edited, it counts, and the ratio does not."""
        number, ratio = as_number(self[name], self.prefix + name), self.get(f"{name}_exact")
        exact = Fraction(*map(int, ratio.split("/"))) if ratio else Fraction(number)
        return exact if float(exact) == number else Fraction(number)


def _prefixed(prefix: str, fields: Record) -> Record:
    return {f"{prefix}_{name}": value for name, value in fields.items() if value is not None}


def _fraction(name: str, value: Fraction) -> Record:
    # Whether a problem is bounded can turn on the last bit of a multiplier such as 1/3.
    ratio = {} if float(value) == value else {f"{name}_exact": str(value)}
    return ratio | {name: float(value)}


def write_loss(loss: Loss) -> Record:
    """Return a loss's name, and the arguments of the method that built it."""
    if LOSSES.get(loss.name) == loss:
        return {"loss": loss.name}
    if loss.name not in BUILDERS:
        raise InputError(
            f"A file holds numbers and no code, so it cannot hold this {loss.name} loss, which is "
            f"{loss.formula}. Use a built-in loss or Loss.piecewise_linear, or pickle the problem."
        )
    names = inspect.signature(BUILDERS[loss.name]).parameters
    return {"loss": loss.name} | _prefixed("loss", dict(zip(names, loss.parameters, strict=True)))


def read_loss(fields: Fields) -> str | Loss:
    """Undo ``write_loss``."""
    name = fields["loss"]
    if not (isinstance(name, str) and name in BUILDERS):
        return get_loss(name).name
    build = BUILDERS[name]
    return build(*(fields[f"loss_{each}"] for each in inspect.signature(build).parameters))


def samples_in(terms: Mapping[str, Term]) -> dict[str, Rows]:
    """Return the distinct sets of rows in some terms, as X1, X2 and so on."""
    distinct: list[Rows] = []
    for term in terms.values():
        for _, atom in term.multiples:
            if isinstance(atom, MeanLoss | MeanScore) and not any(map(atom.rows.matches, distinct)):
                distinct.append(atom.rows)
    return {f"X{number}": rows for number, rows in enumerate(distinct, 1)}


def name_of(rows: Rows, samples: Mapping[str, Rows]) -> str:
    return next(name for name, sample in samples.items() if rows.matches(sample))


def write_rows(rows: Rows, matrix: str, weight: str) -> Record:
    """Return the data in float64, with every weight written out."""
    weights = np.full(rows.n_rows, rows.weight, dtype=np.float64)
    return {matrix: rows.X.astype(np.float64, copy=False), weight: weights}


def write_terms(terms: Mapping[str, Term], constraints: tuple[Constraint, ...]) -> Record:
    """Return the terms by their role, "risk" or "penalty", with their rows and the constraints."""
    samples = samples_in(terms)
    record: Record = {"constraint_count": len(constraints)}
    for role, term in terms.items():
        record |= {f"{role}_count": len(term.multiples)}
        record |= _fraction(f"{role}_constant", term.constant)
        for number, (multiplier, atom) in zip(count(1), term.multiples):
            fields = _write_atom(atom, samples) | _fraction("multiplier", multiplier)
            record |= _prefixed(f"{role}{number}", fields)
    for number, each in enumerate(constraints, 1):
        record |= _prefixed(f"constraint{number}", _write_constraint(each))
    has_outputs = any(any(term.select(OutputLoss)) for term in terms.values())
    for name, rows in samples.items():
        offset = 0.0 if has_outputs else rows.offset  # Each term then has its own.
        record |= write_rows(rows, name, f"{name}_weight") | {f"{name}_offset": offset}
    return record


def _float64(matrix: Any) -> Any:
    return None if matrix is None else matrix.astype(np.float64, copy=False)


def _write_constraint(each: Constraint) -> Record:
    if isinstance(each, Bounds):
        return {"matrix": _float64(each.matrix), "lower": each.lower, "upper": each.upper}
    if isinstance(each, Ball):
        return _write_rows_of(each, "ball") | {"norm": each.norm, "radius": each.radius}
    return _write_rows_of(each, "cones") | {"groups": each.labels.astype(np.float64)}


def _write_rows_of(atom: Any, kind: str) -> Record:
    return {"type": kind, "matrix": _float64(atom.matrix), "center": atom.center}


def _write_atom(atom: Any, samples: Mapping[str, Rows]) -> Record:
    if isinstance(atom, Norm):
        optional = {"matrix": _float64(atom.matrix), "assumption": atom.assumption}
        return {"type": "norm", "q": atom.q, "weights": atom.weights} | optional
    if isinstance(atom, GroupNorm):
        fields, weights = _write_rows_of(atom, "group_lasso"), atom.weights
        if atom.labels is not None:
            _, first, groups = np.unique(atom.labels, return_index=True, return_inverse=True)
            fields["groups"] = groups.astype(np.float64)
            weights = np.broadcast_to(weights, len(groups))[first]
        return fields | {"weights": weights}
    sample = name_of(atom.rows, samples)
    if not isinstance(atom, MeanLoss):
        return {"type": "mean_score", "sample": sample}
    labels = {"y": atom.rows.y, "regression": atom.regression or None}
    if isinstance(atom, OutputLoss):
        targets, offsets = atom.tables()
        labels = {"outputs": atom.outputs.count, "offset": offsets}
        labels["classes"] = json.dumps(atom.classes, default=str) if atom.classes else None
        labels["y"] = atom.rows.y if targets is None else targets
    elif (shape := atom.loss.shape) and shape.is_blockwise:
        return {"type": "log_sum_exp", "sample": sample, "size": shape.size}  # type: ignore[attr-defined]
    return {"type": "mean_loss", "sample": sample} | labels | write_loss(atom.loss)


def read_term(fields: Fields, role: str) -> Term:
    """Rebuild the risk or the penalty."""
    multiples = [(each.fraction("multiplier"), _read_atom(each)) for each in fields.numbered(role)]
    return Term(tuple(multiples), fields.fraction(f"{role}_constant"))


def _read_atom(fields: Fields) -> Any:
    kind, kinds = fields["type"], ("mean_loss", "mean_score", "norm", "group_lasso", "log_sum_exp")
    if kind not in kinds:
        raise unknown_choice("type of term", kind, kinds)
    if kind == "norm":
        ((_, norm),) = lq(fields["q"], fields["weights"], matrix=fields.get("matrix")).multiples
        return replace(norm, assumption=fields.get("assumption"))
    if kind == "group_lasso":
        groups: Any = None if fields.get("groups") is None else np.atleast_1d(fields["groups"])
        ((_, norm),) = group_lasso(groups, fields["weights"], matrix=fields.get("matrix")).multiples
        center = per_entry(fields["center"], "center", norm.matrix)
        np.broadcast_shapes(np.shape(center), np.shape(groups), np.shape(norm.weights))
        return replace(norm, center=center)
    sample = Fields(fields.record, str(fields["sample"]))
    X, weight = sample[""], np.atleast_1d(sample["_weight"])
    if kind == "mean_score":
        return mean_score(X, sample_weight=weight).multiples[0][1]
    if kind == "log_sum_exp":
        return _read_runs(
            mean_loss("squared", X, 0, sample_weight=weight, offset=sample["_offset"]), fields
        )
    if fields.get("outputs") is not None:
        return _read_outputs(fields, X, weight)
    loss, y, offset = read_loss(fields), fields["y"], sample["_offset"]
    ((_, mean),) = mean_loss(loss, X, y, sample_weight=weight, offset=offset).multiples
    return replace(mean, regression=bool(fields.get("regression")))


def _read_runs(checked: Term, fields: Fields) -> Any:
    rows, size = checked.multiples[0][1].rows, int(fields["size"])
    if np.ptp(np.broadcast_to(rows.weight, rows.n_rows).reshape(-1, size), axis=1).any():
        raise InputError(f"the rows of {fields['sample']} differ in weight within a run.")
    return log_sum_exp(rows.X, rows.offset, rows.weight, size).multiples[0][1]


def _read_outputs(fields: Fields, X: Any, weight: Any) -> OutputLoss:
    # MATLAB cannot tell a table of one row from a vector.
    shape, classes = (len(weight), int(fields["outputs"])), fields.get("classes")
    y = np.reshape(fields["y"], shape[0] if classes else shape)
    offset = None if fields.get("offset") is None else np.reshape(fields["offset"], shape)
    ((_, mean),) = mean_loss(read_loss(fields), X, y, sample_weight=weight, offset=offset).multiples
    names = tuple(json.loads(classes)) if classes else ()
    if mean.classes != tuple(range(len(names))) or mean.outputs.count != shape[1]:
        raise InputError(f"its {fields.prefix}y does not number its {shape[1]} classes from 0.")
    return replace(mean, classes=names)


def _read_constraint(fields: Fields) -> Constraint:
    kind, matrix = fields.get("type"), fields.get("matrix")
    if kind is None:
        return bounds(fields["lower"], fields["upper"], matrix=matrix)
    if kind == "ball":
        return ball(fields["radius"], fields["norm"], matrix=matrix, center=fields["center"])
    if kind != "cones":
        raise unknown_choice("type of constraint", kind, ("ball", "cones"))
    ((_, rows),) = group_lasso(np.atleast_1d(fields["groups"]), matrix=matrix).multiples
    return Cones(rows.labels, rows.matrix, per_entry(fields["center"], "center", rows.matrix))


def read_constraints(fields: Fields) -> list[Constraint]:
    """Rebuild the constraints."""
    return list(map(_read_constraint, fields.numbered("constraint")))
