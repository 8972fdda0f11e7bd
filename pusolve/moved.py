"""The modules that version 1 pickles name, and where their contents are now."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# For each old module: the new one, and the names that a pickle can ask it for.
_MOVED = {
    "problems.qp": ("programs", "QP"),
    "reference.comparison": ("reference.compare.comparison", "Comparison Row"),
    "reference.verdict": ("reference.diagnose.verdict", "Diagnosis Verdict"),
    "rows.dask_inputs": ("rows.dask.inputs", "Chunks _side_by_side _together"),
    "rows.dask_load": ("rows.dask.load", "_floats _weights"),
    "rows.dask_rows": ("rows.dask.rows", "DaskRows"),
    "rows.dask_survey": ("rows.dask.survey", "Found Moments"),
    "rows.dask_table": (
        "rows.dask.aligned",
        "Chunk Table length _assemble _checked _read_matrix _read_vector _splice",
    ),
    "solvers.cvxpy_backend": ("solvers.backends", "CvxpySolver"),
    "solvers.osqp_direct": ("solvers.backends", "OSQPSolver"),
}
_RENAMED = {"Table": "AlignedTable"}


def _find(module: str, names: list[str], name: str) -> Any:
    if name not in names:
        raise AttributeError(name)
    return getattr(import_module(f"pusolve.{module}"), _RENAMED.get(name, name))


def register() -> None:
    """Make the old modules importable. Each loads the new one only when a pickle needs it."""
    for old, (new, names) in _MOVED.items():
        module = sys.modules[f"pusolve.{old}"] = ModuleType(f"pusolve.{old}")
        vars(module)["__getattr__"] = partial(_find, new, names.split())
