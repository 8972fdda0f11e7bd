"""Test vectors: problems with their certified solutions, as versioned JSON."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import msgspec
import numpy as np

from pusolve.certificate.measure import FEASIBILITY
from pusolve.errors import InputError, NotConvergedError, unknown_choice
from pusolve.losses import Array
from pusolve.moved import FORMAT_VERSION, Stored, vector_solution
from pusolve.options import as_number, as_positive
from pusolve.problems import MeanLoss
from pusolve.public import Problem
from pusolve.reference.formats.atomic import as_path, replacing
from pusolve.reference.formats.battery import as_named
from pusolve.reference.formats.record import DAMAGE, check_format, from_record, to_record
from pusolve.reference.judge import breach, enclosure, model_of, theta_of
from pusolve.reference.layout import plain
from pusolve.reference.tight import NO_OPTIMUM, solve_tightly
from pusolve.rows import as_vector
from pusolve.rows.stored import CSR_PARTS, from_sparse_parts, sparse_parts

FORMAT = "pusolve-vectors"

_AIM, _REQUIRED = 1e-12, 1e-8


@dataclass(frozen=True, eq=False)
class Vector(Stored):
    """A problem and its certified solution.

    Attributes
    ----------
    name : str
    problem : Problem
    coef : array of shape (n_features,), or (K, n_features) for K outputs
    intercept : float, or array of shape (K,)
    objective, lower_bound : float
        The optimum lies between the two.
    baseline : float
        J₀, the objective's usual size.
    dual : array or None
        The multipliers behind the bound, as in ``Solution.dual``. None if there is no optimum.
    status : {"optimal", "unbounded", "unattained", "infeasible"}
    multipliers : tuple of arrays
    ray : (coef, intercept) or None
    assumptions : tuple of str
        These four are as in ``Solution``, and so are ``coef`` and the bounds of a problem that
        has no optimum.
    scale : float
        An answer with objective J is optimal if J − ``objective`` ≤ tol·``scale``, up to the
        rounding of J. NaN if there is no optimum.
    """

    name: str
    problem: Problem
    coef: Array
    intercept: Any
    objective: float
    lower_bound: float
    baseline: float
    dual: Array | None
    status: str = "optimal"
    multipliers: tuple[Array, ...] = ()
    ray: tuple[Array, float] | None = None
    assumptions: tuple[str, ...] = ()
    scale: float = math.nan

    def __post_init__(self) -> None:
        if self.status == "optimal" and math.isnan(self.scale):
            rule = enclosure(self.problem, theta_of(self), _REQUIRED).yardstick
            vars(self).update(scale=float(rule.scale))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()


def write_vectors(
    path: str | os.PathLike[str],
    problems: Problem | Mapping[str, Problem] | Literal["all"] | None = None,
) -> tuple[Vector, ...]:
    """Solve problems, and write each with its solution and dual to one JSON file.

    Parameters
    ----------
    path : str or path
        An earlier file is replaced only once the new one is whole.
    problems : problem, mapping from names to problems, or "all", optional
        By default, or with "all", the built-in problems: those that
        ``pusolve.testing.conformance`` runs, one that is unbounded and one that is infeasible.

    Returns
    -------
    tuple of Vector
        What was written.

    Raises
    ------
    InputError
        For a path that cannot be written, Dask data, a loss made by ``Loss.smooth``, or one that
        is not convex and so has no certificate.
    NotConvergedError
        If a solution cannot be certified at 1e-8.
    """
    target = as_path(path)
    named = as_named(None if isinstance(problems, str) and problems == "all" else problems)
    records = {name: to_record(problem) for name, problem in named.items()}
    with replacing(target) as scratch:
        vectors = tuple(_solved(name, problem) for name, problem in named.items())
        cases = ",\n".join(_case_text(vector, records[vector.name]) for vector in vectors)
        head = f'"format": "{FORMAT}", "format_version": {FORMAT_VERSION}'
        scratch.write_text(f'{{{head}, "cases": [\n{cases}\n]}}\n', encoding="ascii")
    return vectors


def _solved(name: str, problem: Problem) -> Vector:
    for loss in (atom.loss for atom in problem.statement.atoms(MeanLoss) if not atom.loss.convex):
        raise InputError(
            f"{name!r} has the {loss.name} loss, whose optimum cannot be certified, so it makes no "
            "test vector. Choose a convex loss, or use export()."
        )
    found, baseline = solve_tightly(problem, 100 * _AIM), problem.lowered().baseline
    answer = found.coef, found.intercept, found.objective, found.lower_bound, baseline
    if found.status in NO_OPTIMUM:
        farkas = tuple(found.multipliers) if found.ray is None else ()
        return Vector(
            name, problem, *answer, None, found.status, farkas, found.ray, found.assumptions
        )
    if found.status != "optimal" and not found.excess <= _REQUIRED * found.scale:
        raise NotConvergedError(
            f"{name!r} was solved only to an excess of {found.excess:.1e}, too loosely for a test "
            "vector. Standardise its features or raise lam.",
            found,
        )
    proof = found.dual, "optimal", tuple(found.multipliers), None, found.assumptions
    return Vector(name, problem, *answer, *proof)


def _plain(value: Any) -> Any:
    """Return what strict JSON can hold. An open end of a bound becomes null."""
    if parts := sparse_parts(value):
        return {name: _plain(part) for name, part in parts.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return plain(value)


def _case_text(vector: Vector, record: dict[str, Any]) -> str:
    """Give each field a line, so that the file can be read and compared as text."""

    def lines(fields: dict[str, Any]) -> str:
        return ",\n".join(f'   "{name}": {json.dumps(_plain(fields[name]))}' for name in fields)

    solution = {
        name: each for name, each in vars(vector).items() if name not in ("name", "problem")
    }
    return (
        f' {{"name": {json.dumps(vector.name)},\n  "problem": {{\n{lines(record)}}},\n'
        f'  "solution": {{\n{lines(solution)}}}}}'
    )


def read_vectors(path: str | os.PathLike[str]) -> tuple[Vector, ...]:
    """Read the test vectors in a file from this or any earlier ``write_vectors``.

    Raises
    ------
    InputError
        If the file is unreadable, damaged or from a later release. A case whose stored objective
        is not that of its stored answer counts as damaged.
    """
    source = as_path(path)
    try:
        content = json.loads(source.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}. Write it again.") from None
    check_format(content, FORMAT, str(source), "write_vectors()")
    cases = content.get("cases")
    if not isinstance(cases, list) or not cases:
        raise InputError(f"{source} is damaged: it has no list of cases.")
    vectors = []
    for number, case in enumerate(cases, 1):
        try:
            trusted = msgspec.convert(case["solution"].get("assumptions", ()), tuple[str, ...])
            vectors.append(replace(_read_case(case), assumptions=trusted))
        except (*DAMAGE, msgspec.ValidationError) as error:
            cause = f"it lacks {error}." if isinstance(error, KeyError) else error
            raise InputError(f"Case {number} of {source} is damaged: {cause}") from None
    return tuple(vectors)


def _read_case(case: dict[str, Any]) -> Vector:
    name, record, solution = case["name"], dict(case["problem"]), vector_solution(case)
    if not isinstance(name, str):
        raise InputError(f"its name is {name!r}, not text.")
    for field, value in record.items():
        if isinstance(value, dict) and value.keys() & CSR_PARTS:
            record[field] = from_sparse_parts(value)
    problem, baseline = from_record(record), as_number(solution["baseline"], "baseline")
    if (status := solution["status"]) not in ("optimal", *NO_OPTIMUM):
        raise unknown_choice("status", status, ["optimal", *NO_OPTIMUM])
    case_of = partial(Vector, name, problem, baseline=baseline, dual=None, status=status)
    if status == "infeasible":
        size = (problem.statement.n_outputs or 1) * (problem.n_features + 1)
        nothing = *model_of(problem, np.full(size, math.nan)), math.inf, math.inf
        return case_of(*nothing, multipliers=_multipliers(problem, solution))
    coef, intercept = _model(problem, solution["coef"], solution["intercept"])
    if breach(problem, coef, FEASIBILITY * np.abs(coef).max()):  # The loosest rule of any writer.
        raise InputError(f"its answer breaks a constraint by {problem.violation(coef):g}.")
    ray = None if status == "optimal" else _model(problem, *solution["ray"])
    if status == "unbounded":
        return case_of(coef, intercept, -math.inf, -math.inf, ray=ray)
    objective, lower_bound = (as_number(solution[key], key) for key in ("objective", "lower_bound"))
    actual = problem.objective(coef, intercept)
    if not abs(actual - objective) <= _REQUIRED * max(abs(actual), baseline):
        raise InputError(f"its objective is {objective!r}, but its answer has {actual!r}.")
    if not lower_bound <= objective:
        raise InputError(f"its lower_bound {lower_bound!r} is above its objective.")
    answer = coef, intercept, objective, lower_bound
    if status == "unattained":
        return case_of(*answer, ray=ray)
    n_rows = sum(atom.rows.n_rows for atom in problem.statement.atoms(MeanLoss))
    dual = _table(problem, solution["dual"], "dual", n_rows, "row that the loss is applied to", 0)
    scale = math.nan
    if solution["scale"] is not None:
        scale = as_positive(solution["scale"], "scale", or_zero=True)
    return case_of(*answer, dual=dual, multipliers=_multipliers(problem, solution), scale=scale)


def _model(problem: Problem, coef: Any, intercept: Any) -> tuple[Array, Any]:
    """Validate a model. Its intercepts stay as they were written, and are not centred again."""
    model = problem.read_model(coef, intercept)
    return (model[0], intercept + 0 * model[1]) if problem.layout else model


def _table(problem: Problem, values: Any, name: str, n: int, per: str, axis: int) -> Array:
    """Validate n values along an axis, and with several outputs one of those along the other."""
    if not (count := problem.statement.n_outputs):
        return as_vector(values, name, n, per)
    if np.shape(values) != (shape := (count, n) if axis else (n, count)):
        raise InputError(f"its {name} has the shape {np.shape(values)}, but needs {shape}.")
    return as_vector(np.ravel(values), name, count * n, per).reshape(shape)


def _multipliers(problem: Problem, solution: dict[str, Any]) -> tuple[Array, ...]:
    matrices = [each.matrix for each in problem.statement.multiplied]
    lengths = [problem.n_features if each is None else each.shape[0] for each in matrices]
    stored = solution["multipliers"] if lengths else []
    if len(stored) != len(lengths):
        raise InputError(f"it has {len(stored)} lists of multipliers, but needs {len(lengths)}.")
    per = "row of its penalty or constraint"
    return tuple(
        _table(problem, each, "multipliers", n, per, 1)
        for each, n in zip(stored, lengths, strict=True)
    )
