"""A problem's quadratic program as a free-format MPS file, written by HiGHS."""

import shutil
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.problems import Problem
from pusolve.problems.qp import QP

# HiGHS drops entries up to the first, which is its lowest setting, and refuses those from the last.
_SMALLEST, _LARGEST = 1e-12, 1e15
_NEGLIGIBLE = 1e-9  # Beside the largest entry of the same column.


def write_mps(problem: Problem, path: Path, comments: list[str]) -> None:
    """Write the program, whose columns are w1 to wd, b if there is an intercept, and s1 on."""
    import highspy

    qp = problem.to_qp()
    _require_range(qp)
    names = [f"w{j + 1}" for j in range(problem.n_features)] + ["b"] * problem.fit_intercept
    names += [f"s{i + 1}" for i in range(len(qp.q) - len(names))]
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("small_matrix_value", _SMALLEST)
    # HiGHS picks the format by a suffix in lower case, so it cannot be handed any name.
    with tempfile.TemporaryDirectory() as folder:
        body = Path(folder, "problem.mps")
        failed = highs.passModel(_model(highspy, qp, names)) == highspy.HighsStatus.kError
        if failed or highs.writeModel(str(body)) == highspy.HighsStatus.kError:
            raise InputError("HiGHS could not write this problem as MPS. Export to .npz or .mat.")
        with body.open("rb") as source, path.open("wb") as stream:
            source.seek(max(body.stat().st_size - 16, 0))
            if b"ENDATA" not in source.read():  # HiGHS does not notice a full disk.
                raise OSError(f"no space is left in {tempfile.gettempdir()}")
            for comment in comments:
                stream.writelines(f"* {line}\n".encode() for line in textwrap.wrap(comment, 76))
            source.seek(0)
            shutil.copyfileobj(source, stream)


def _require_range(qp: QP) -> None:
    """Refuse a program that HiGHS would change on the way in."""
    sizes = abs(qp.A)
    column_largest = np.repeat(sizes.max(axis=0).toarray().ravel(), np.diff(sizes.indptr))
    lost = (sizes.data <= _SMALLEST) & (sizes.data > _NEGLIGIBLE * column_largest)
    curvature, sides = qp.P.data[qp.P.data > 0], np.append(qp.l, qp.u)
    everything = np.concatenate([sizes.data, curvature, qp.q, sides[np.isfinite(sides)]])
    if lost.any() or (curvature <= _SMALLEST).any() or np.abs(everything).max() >= _LARGEST:
        raise InputError(
            f"MPS is written by HiGHS, which keeps only numbers between {_SMALLEST:g} and "
            f"{_LARGEST:g}, and this problem's data, weights or lam lie outside that range. "
            "Rescale them, or export to .npz or .mat."
        )


def _model(highspy: Any, qp: QP, names: list[str]) -> Any:
    model = highspy.HighsModel()
    lp, hessian = model.lp_, model.hessian_
    lp.model_name_ = "pusolve"
    lp.num_row_, lp.num_col_ = qp.A.shape
    lp.col_names_, lp.row_names_ = names, [f"r{i + 1}" for i in range(len(qp.l))]
    lp.col_cost_, lp.offset_ = qp.q, qp.offset
    lp.col_lower_, lp.col_upper_ = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    lp.row_lower_, lp.row_upper_ = qp.l, qp.u
    matrix = lp.a_matrix_
    matrix.format_ = highspy.MatrixFormat.kColwise
    matrix.start_, matrix.index_, matrix.value_ = qp.A.indptr, qp.A.indices, qp.A.data
    hessian.dim_, hessian.format_ = len(names), highspy.HessianFormat.kTriangular
    hessian.start_, hessian.index_, hessian.value_ = qp.P.indptr, qp.P.indices, qp.P.data
    return model
