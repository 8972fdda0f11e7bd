"""Test vectors: problems with their certified solutions, as versioned JSON."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.errors import InputError, NotConvergedError
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.options import as_number
from pusolve.reference.atomic import as_path, replacing
from pusolve.reference.battery import battery
from pusolve.reference.family import samples_of, solve_tightly
from pusolve.reference.record import check_format, from_record, to_record
from pusolve.rows import Meter, as_vector
from pusolve.solvers.session import is_nonnegative, is_ramp

FORMAT, VERSION = "pusolve-vectors", 1

_AIM, _REQUIRED = 1e-12, 1e-8
_BOUNDS = ("objective", "lower_bound", "baseline")


@dataclass(frozen=True, eq=False)
class Vector:
    """A problem and its certified solution.

    Attributes
    ----------
    name : str
    problem : Problem
    coef : array of shape (n_features,)
    intercept : float
    objective, lower_bound : float
        The optimum lies between the two.
    baseline : float
        J₀. An answer with objective J is optimal if J − ``lower_bound`` ≤ tol·max(|J|, J₀).
    dual : array
        The multipliers behind the bound, as in ``Solution.dual``.
    """

    name: str
    problem: Problem
    coef: Array
    intercept: float
    objective: float
    lower_bound: float
    baseline: float
    dual: Array


def write_vectors(
    path: str | os.PathLike[str], problems: Problem | Mapping[str, Problem] | None = None
) -> tuple[Vector, ...]:
    """Solve problems, and write each with its solution and dual to one JSON file.

    Parameters
    ----------
    path : str or path
        An earlier file is replaced only once the new one is whole.
    problems : problem, or mapping from names to problems, optional
        By default, the planted and hard problems that ``pusolve.testing.conformance`` runs.

    Returns
    -------
    tuple of Vector
        What was written.

    Raises
    ------
    InputError
        For a path that cannot be written, Dask data, or the ramp loss, which has no certificate.
    NotConvergedError
        If a solution cannot be certified at 1e-8.
    """
    target, named = as_path(path), as_named(problems)
    records = {name: to_record(problem) for name, problem in named.items()}
    with replacing(target) as scratch:
        vectors = tuple(_solved(name, problem) for name, problem in named.items())
        cases = ",\n".join(_case_text(vector, records[vector.name]) for vector in vectors)
        head = f'"format": "{FORMAT}", "format_version": {VERSION}'
        scratch.write_text(f'{{{head}, "cases": [\n{cases}\n]}}\n', encoding="ascii")
    return vectors


def as_named(problems: Any) -> Mapping[str, Problem]:
    """Return the user's problems by name, or for None the battery."""
    if problems is None:
        return battery()
    named = {"problem": problems} if isinstance(problems, Problem) else problems
    if not (
        isinstance(named, Mapping)
        and named
        and all(isinstance(k, str) and isinstance(v, Problem) for k, v in named.items())
    ):
        raise InputError(
            "problems must be a problem, or a dict from names to problems with at least one "
            f"entry, got {problems!r:.80}."
        )
    return named


def _solved(name: str, problem: Problem) -> Vector:
    if is_ramp(problem):
        raise InputError(
            f"{name!r} has the ramp loss, whose optimum cannot be certified, so it makes no test "
            "vector. Choose a convex loss, or use export()."
        )
    found, form = solve_tightly(problem, 100 * _AIM), problem._normal_form(Meter())
    if not (found.status != "failed" and found.gap <= form.allowance(_REQUIRED, found.objective)):
        raise NotConvergedError(
            f"{name!r} was solved only to a gap of {found.gap:.1e}, too loosely for a test "
            "vector. Standardise its features or raise lam.",
            found,
        )
    bounds = found.objective, found.lower_bound, form.baseline
    return Vector(name, problem, found.coef, found.intercept, *bounds, found.dual)


def _plain(value: Any) -> Any:
    if not sparse.issparse(value):
        return value.tolist()
    return {part: getattr(value, part) for part in ("shape", "indptr", "indices", "data")}


def _case_text(vector: Vector, record: dict[str, Any]) -> str:
    """Give each field a line, so that the file can be read and compared as text."""

    def lines(fields: dict[str, Any]) -> str:
        return ",\n".join(
            f'   "{name}": {json.dumps(value, default=_plain, allow_nan=False)}'
            for name, value in fields.items()
        )

    solution = {name: getattr(vector, name) for name in ("coef", "intercept", *_BOUNDS, "dual")}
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
    check_format(content, FORMAT, VERSION, str(source), "write_vectors()")
    cases = content.get("cases")
    if not isinstance(cases, list) or not cases:
        raise InputError(f"{source} is damaged: it has no list of cases.")
    vectors = []
    for number, case in enumerate(cases, 1):
        try:
            vectors.append(_read_case(case))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"it lacks {error}." if isinstance(error, KeyError) else error
            raise InputError(f"Case {number} of {source} is damaged: {cause}") from None
    return tuple(vectors)


def _read_case(case: dict[str, Any]) -> Vector:
    record, solution = dict(case["problem"]), case["solution"]
    if not isinstance(case["name"], str):
        raise InputError(f"its name is {case['name']!r}, not text.")
    for name in ("X", "X_pos", "X_unl"):
        if isinstance(parts := record.get(name), dict):
            arrays = parts["data"], parts["indices"], parts["indptr"]
            shape = tuple(map(int, parts["shape"]))  # Other languages may write 3 as 3.0.
            record[name] = sparse.csr_array(arrays, shape=shape, dtype=np.float64)
            record[name].check_format(full_check=True)
    problem = from_record(record)
    coef, intercept = problem._check_model(solution["coef"], solution["intercept"])
    objective, lower_bound, baseline = (as_number(solution[name], name) for name in _BOUNDS)
    actual = problem.objective(coef, intercept)
    if not abs(actual - objective) <= _REQUIRED * max(abs(actual), baseline):
        raise InputError(f"its objective is {objective!r}, but its answer has {actual!r}.")
    if not lower_bound <= objective:
        raise InputError(f"its lower_bound {lower_bound!r} is above its objective.")
    stacked = is_nonnegative(problem) or record["kind"] == "weighted_pu"
    n_rows = sum(rows.n_rows for rows in (samples_of(problem) if stacked else [problem._rows]))
    dual = as_vector(solution["dual"], "dual", n_rows, "row that the loss is applied to")
    bounds = objective, lower_bound, baseline
    return Vector(case["name"], problem, coef, intercept, *bounds, dual)
