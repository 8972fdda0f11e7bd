"""A problem's quadratic program as a free-format MPS file.

HiGHS's own writer leaves out a column that has no entry, which moves it or spoils the file.
"""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.programs import QP
from pusolve.public import Problem

# At its defaults, HiGHS drops entries up to the first, and refuses those from the last.
_SMALLEST, _LARGEST = 1e-9, 1e15
_NO_BOUND = 1e20  # From here on, readers of MPS take a bound for infinite.
_NEGLIGIBLE = 1e-7  # Beside the largest entry of a line. It is HiGHS's own tolerance.


def write_mps(problem: Problem, path: Path, comments: list[str]) -> None:
    """Write the program, whose columns are w1 to wd, b if there is an intercept, and s1 on."""
    qp = problem.to_qp()
    low, high = np.where(qp.l > -_NO_BOUND, qp.l, -np.inf), np.where(qp.u < _NO_BOUND, qp.u, np.inf)
    qp = replace(qp, l=low, u=high)
    _require_range(problem, qp)
    outputs = [f"_{k + 1}" for k in range(problem.statement.n_outputs or 0)] or [""]
    names = [f"w{j + 1}{k}" for k in outputs for j in range(problem.n_features)]
    names += [f"b{k}" for k in outputs] * problem.fit_intercept
    names += [f"s{i + 1}" for i in range(len(qp.q) - len(names))]
    with path.open("w", encoding="ascii", newline="\n") as stream:
        stream.writelines(f"* {line}\n" for each in comments for line in textwrap.wrap(each, 76))
        stream.writelines(f"{line}\n" for line in _lines(qp, names))


def _lines(qp: QP, names: list[str]) -> Iterator[str]:
    kept = np.isfinite(qp.l) | np.isfinite(qp.u)
    A, low, high = sparse.csc_array(qp.A)[kept], qp.l[kept], qp.u[kept]
    rows = [f"r{i + 1}" for i in range(len(low))]
    # A reader finds a range's second end by a sum, which loses least if that end is the larger.
    senses = np.where(low == high, "E", np.where(np.abs(low) <= np.abs(high), "G", "L"))
    sides, widths = np.where(senses == "L", high, low), high - low
    yield from ("NAME        pusolve", "ROWS", " N  Obj")
    yield from (f" {sense}  {row}" for sense, row in zip(senses, rows, strict=True))
    yield "COLUMNS"
    for j, name in enumerate(names):
        yield _entry(name, "Obj", qp.q[j])  # Even a zero, since this is what declares the column.
        yield from _column(A, j, name, rows)
    yield from ("RHS", _entry("RHS_V", "Obj", 0.0 - qp.offset))
    yield from (_entry("RHS_V", rows[i], sides[i]) for i in np.flatnonzero(sides))
    if len(ranged := np.flatnonzero((widths > 0) & np.isfinite(widths))):
        yield from ("RANGES", *(_entry("RANGE", rows[i], widths[i]) for i in ranged))
    yield from ("BOUNDS", *(f" FR BOUND     {name}" for name in names))
    if (curvature := sparse.tril(qp.P, format="csc")).count_nonzero():
        yield "QUADOBJ"
        for j, name in enumerate(names):
            yield from _column(curvature, j, name, names)
    yield "ENDATA"


def _entry(column: str, row: str, value: float) -> str:
    return f"    {column:9} {row:9} {float(value)!r}"


def _column(matrix: Any, j: int, name: str, rows: list[str]) -> Iterator[str]:
    run = slice(matrix.indptr[j], matrix.indptr[j + 1])
    entries = zip(matrix.indices[run].tolist(), matrix.data[run].tolist(), strict=True)
    return (_entry(name, rows[i], value) for i, value in entries if value)


def _loses_entries(matrix: Any) -> bool:
    """Whether a reader would drop an entry that is not negligible in its column."""
    sizes = abs(sparse.csc_array(matrix, dtype=np.float64))
    if not sizes.nnz:
        return False
    largest = np.repeat(sizes.max(axis=0).toarray().ravel(), np.diff(sizes.indptr))
    return bool(np.any((sizes.data <= _SMALLEST) & (sizes.data > _NEGLIGIBLE * largest)))


def _require_range(problem: Problem, qp: QP) -> None:
    """Refuse a program that HiGHS would change on the way in."""
    # In A, the ones of a bound or a difference would hide that a feature is in tiny units.
    features = [rows.X for rows in problem.statement.samples]
    lost = any(map(_loses_entries, (qp.A, qp.A.T, *features)))
    curvature, sides = qp.P.data[qp.P.data > 0], np.append(qp.l, qp.u)
    everything = np.concatenate([qp.A.data, curvature, qp.q, sides[np.isfinite(sides)]])
    if lost or (curvature <= _SMALLEST).any() or np.abs(everything).max() >= _LARGEST:
        raise InputError(
            f"Readers of MPS, such as HiGHS, keep only numbers between {_SMALLEST:g} and "
            f"{_LARGEST:g}, and this problem's data, weights or lam lie outside that range. "
            "Rescale them, or export to .npz or .mat."
        )
