"""Write a problem for other languages and solvers, and read it back."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from pusolve.errors import InputError
from pusolve.problems import Problem
from pusolve.reference.atomic import as_path, replacing
from pusolve.reference.mps import write_mps
from pusolve.reference.record import check_format, from_record, to_record

FORMAT, VERSION = "pusolve-problem", 1

_CSR = ("data", "indices", "indptr", "shape")
_MATRICES = ("X", "X_pos", "X_unl")
_VECTORS = ("y", "sample_weight", "pos_weight", "unl_weight")
_FLAGS = ("fit_intercept", "nonnegative")


def export(problem: Problem, path: str | os.PathLike[str]) -> None:
    """Write a problem to a file. An earlier file is replaced only once the new one is whole.

    Parameters
    ----------
    problem : RidgeProblem, PUProblem, WeightedPUProblem or ClassificationProblem
    path : str or path
        The suffix picks the format. ``.mps`` holds the quadratic program. ``.npz`` and ``.mat``
        hold the data, the settings and the formula, and the quadratic program if there is one.

    Raises
    ------
    InputError
        For another suffix, a path that cannot be written, Dask data, or MPS of a problem that is
        not a quadratic program.
    """
    target = as_path(path)
    suffix = _suffix(target, (".mps", ".npz", ".mat"))
    record = {"format": FORMAT, "format_version": VERSION} | to_record(problem)
    no_qp = problem._why_no_program() or problem._why_no_qp()
    if suffix == ".mps" and no_qp:
        raise InputError(f"MPS holds a quadratic program, but {no_qp}. Export to .npz or .mat.")
    with replacing(target) as scratch:
        if suffix == ".mps":
            write_mps(problem, scratch, [f"{FORMAT} {VERSION}", f"minimise {record['formula']}"])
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
    check_format(record, FORMAT, VERSION, str(source), "export()")
    try:
        return from_record(record)
    except InputError as error:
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
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            arrays |= {f"{name}_{part}": getattr(rows, part) for part in _CSR}
        else:
            arrays[name] = value
    np.savez_compressed(stream, **arrays)


def _read_npz(stream: Any) -> dict[str, Any]:
    with np.load(stream, allow_pickle=False) as file:
        record = {name: file[name] for name in file.files if not name.startswith("qp_")}
    for name in _MATRICES:
        if f"{name}_data" in record:
            *arrays, shape = (record.pop(f"{name}_{part}") for part in _CSR)
            record[name] = sparse.csr_array(tuple(arrays), shape=tuple(shape))
            record[name].check_format(full_check=True)
    arrays_kept = _MATRICES + _VECTORS
    return {name: each if name in arrays_kept else each.tolist() for name, each in record.items()}


def _write_mat(record: dict[str, Any], stream: Any) -> None:
    # MATLAB's arithmetic on integer classes rounds, and a cell array keeps names unpadded.
    record = record | {"format_version": float(VERSION)}
    if "feature_names" in record:
        record["feature_names"] = np.array(record["feature_names"], dtype=object)
    try:
        io.savemat(stream, record, oned_as="column", do_compression=True)
    except (io.matlab.MatWriteError, OverflowError) as error:
        raise InputError("A .mat file holds at most 4 GB a matrix. Export to .npz.") from error


def _read_mat(stream: Any) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, value in io.loadmat(stream, spmatrix=False).items():
        if name in _MATRICES + _VECTORS:
            record[name] = value
            if sparse.issparse(value):
                value.check_format(full_check=True)
        elif name == "feature_names":
            record[name] = ["".join(cell) for cell in value.ravel()]
        elif isinstance(value, np.ndarray) and value.size == 1:
            record[name] = bool(value.item()) if name in _FLAGS else value.item()
    return record
