"""Write a problem for other languages and solvers, and read it back."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io

from pusolve.errors import InputError
from pusolve.moved import FORMAT_VERSION
from pusolve.programs import why_no_program, why_no_qp
from pusolve.public import Problem
from pusolve.reference.formats.atomic import as_path, replacing
from pusolve.reference.formats.mps import write_mps
from pusolve.reference.formats.record import DAMAGE, check_format, from_record, to_record
from pusolve.rows.stored import CSR_PARTS, bytes_by_columns, from_sparse_parts, intact, sparse_parts

FORMAT = "pusolve-problem"

_MATRIX = re.compile(r"X(_pos|_unl|\d*)|.*_matrix")
_FLAGS = ("fit_intercept", "nonnegative")
_LARGEST_IN_MAT = 2**31 - 256  # MATLAB's limit on a variable, less room for its header.


def export(problem: Problem, path: str | os.PathLike[str]) -> None:
    """Write a problem to a file. An earlier file is replaced only once the new one is whole.

    Parameters
    ----------
    problem : Problem
    path : str or path
        The suffix picks the format. ``.mps`` holds the quadratic program. ``.npz`` and ``.mat``
        hold the data, the settings and the formula, and the quadratic program if there is one.

    Raises
    ------
    InputError
        For another suffix, a path that cannot be written, Dask data, a loss made by
        ``Loss.smooth``, or MPS of a problem that is not a quadratic program.
    """
    target = as_path(path)
    suffix = _suffix(target, (".mps", ".npz", ".mat"))
    record = {"format": FORMAT, "format_version": FORMAT_VERSION} | to_record(problem)
    no_qp = why_no_program(problem) or why_no_qp(problem)
    if suffix == ".mps" and no_qp:
        raise InputError(f"MPS holds a quadratic program, but {no_qp}. Export to .npz or .mat.")
    with replacing(target) as scratch:
        if suffix == ".mps":
            comments = [f"{FORMAT} {FORMAT_VERSION}", f"minimise {record['formula']}"]
            write_mps(problem, scratch, comments)
            return
        if not no_qp:
            qp = problem.to_qp()
            record |= {f"qp_{name}": getattr(qp, name) for name in (*"PqAlu", "offset")}
        # Given a name, both libraries would append their own suffix to one in upper case.
        with scratch.open("wb") as stream:
            (_write_npz if suffix == ".npz" else _write_mat)(record, stream)


def read_export(path: str | os.PathLike[str]) -> Problem:
    """Read the problem in a ``.npz`` or ``.mat`` file from this or any earlier ``export``."""
    source = as_path(path)
    read = _read_npz if _suffix(source, (".npz", ".mat")) == ".npz" else _read_mat
    try:
        with source.open("rb") as stream:
            record = read(stream)
    except Exception as error:  # The two parsers have no common class for a damaged file.
        cause = getattr(error, "strerror", None) or "it is damaged, or of another format"
        raise InputError(f"Cannot read {source}: {cause}.") from error
    check_format(record, FORMAT, str(source), "export()")
    try:
        return from_record(record)
    except DAMAGE as error:
        raise InputError(f"{source} is damaged: {error}") from None


def _suffix(path: Path, choices: tuple[str, ...]) -> str:
    if path.suffix.lower() not in choices:
        raise InputError(
            f"The name {path.name!r} must end in {', '.join(choices[:-1])} or {choices[-1]}, "
            "which sets the format."
        )
    return path.suffix.lower()


def _write_npz(record: dict[str, Any], stream: Any) -> None:
    arrays: dict[str, Any] = {}
    for name, value in record.items():
        parts = sparse_parts(value)
        arrays |= {f"{name}_{part}": parts[part] for part in parts} if parts else {name: value}
    np.savez_compressed(stream, **arrays)


def _read_npz(stream: Any) -> dict[str, Any]:
    with np.load(stream, allow_pickle=False) as file:
        record = {name: file[name] for name in file.files if not name.startswith("qp_")}
    # Any one part names the matrix, so that the loss of another is noticed.
    for name in {name.rpartition("_")[0] for name in record if name.endswith(CSR_PARTS)}:
        if _MATRIX.fullmatch(name):
            record[name] = from_sparse_parts({p: record.pop(f"{name}_{p}") for p in CSR_PARTS})
    return {
        name: value.tolist() if not value.ndim or name == "feature_names" else value
        for name, value in record.items()
    }


def _write_mat(record: dict[str, Any], stream: Any) -> None:
    for name, value in record.items():
        if (size := bytes_by_columns(value)) > _LARGEST_IN_MAT:
            raise InputError(
                f"MATLAB reads at most 2 GB for each variable of a version 5 .mat file, but {name} "
                f"takes {size / 2**30:.1f} GB. Export to .npz."
            )
    # MATLAB's arithmetic on integer classes rounds, and a cell array keeps names unpadded.
    record = {name: float(each) if type(each) is int else each for name, each in record.items()}
    if "feature_names" in record:
        record["feature_names"] = np.array(record["feature_names"], dtype=object)
    io.savemat(stream, record, oned_as="column", do_compression=True)


def _read_mat(stream: Any) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, value in io.loadmat(stream, spmatrix=False).items():
        if _MATRIX.fullmatch(name):
            record[name] = intact(value)
        elif name == "feature_names":
            record[name] = ["".join(cell) for cell in value.ravel()]
        elif isinstance(value, np.ndarray) and value.size == 1:
            record[name] = bool(value.item()) if name in _FLAGS else value.item()
        else:
            record[name] = value.squeeze() if isinstance(value, np.ndarray) else value
    return record
