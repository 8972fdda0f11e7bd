"""How objects are pickled, and how the files and pickles of earlier releases open.

A pickle of format 3 names one function, ``blank``, and holds a class's name and its state, which is
made of public constructor arguments. So it does not care where a class is defined.

Formats 1 and 2 name modules, and hold private objects. ``_NAMED`` lists all that they can ask for.
Importing pusolve may be such a pickle's first step, so it must install ``OldModules``. That costs
nothing as long as this module imports only what the interpreter has loaded already.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import ModuleType
    from typing import Any

FORMAT_VERSION = 3

# Where to find the stored classes that are not in the package's own namespace.
_HOMES = {
    "problems": "Term MeanLoss MeanScore Norm Bounds OutputLoss GroupNorm Ball Cones",
    "problems.several": "FlatLoss",
    "programs": "QP",
    "reading.assemble": "CostlessProblem ReadProblem",
    "reference.compare.comparison": "Row",
    "reference.formats.vectors": "Vector",
    "testing": "CaseResult ConformanceReport FunctionResult ObjectiveReport",
    "learn.ranking.members": "Basis Member",
    "learn.columns": "Ranges",
    "theory": "BiasVariance Curve Estimate ExcessRiskSplit GaussianClasses LinearGaussian "
    "NoisyFunction PlugInExcess PUConvergence PURisks RidgeSpectrum",
}

# Each module that an earlier release's pickles name, with what they take from it. A name with a
# question mark was private, and only its fields are read. This list is closed: moving a class
# needs no entry. A module that still exists answers first, so a name that it keeps must keep
# accepting the old fields.
_NAMED = {
    "certificate.verify": "Proof",
    "cli.features": "",
    "cli.features.encoding": "Encoder?",
    "cli.features.transform": "Transform?",
    "cli.features.values": "Column?",
    "cli.model": "Model",
    "learn.basis": "GaussianBasis",
    "learn.classifier": "PUClassifier",
    "learn.classifier_cv": "PUClassifierCV",
    "learn.prior": "PriorEstimate",
    "learn.ranker": "PURanker",
    "learn.ranking": "",
    "learn.ranking.members": "Basis Member",
    "learn.regressor": "RidgeRegressor RidgeRegressorCV",
    "losses": "Loss _double_hinge? _exponential? _hinge? _logistic? _ramp? _squared? _zero_one?",
    "losses.catalogue": "_double_hinge? _exp? _exponential? _hinge? _logistic? _modified_huber? "
    "_ramp? _rising_ramp? _rising_sigmoid? _sigmoid? _sigmoid_and_softplus? _squared? "
    "_squared_hinge? _zero_one?",
    "losses.lines": "Envelope?",
    "losses.loss": "Loss Argument? _mirrored?",
    "losses.piecewise": "PieceTable? Piecewise? Square?",
    "losses.shape": "Piece?",
    "losses.smooth": "Custom? Difference? Exponential? Softplus?",
    "losses.user": "_expansion?",
    "problems.classification": "ClassificationProblem",
    "problems.problem": "Problem",
    "problems.pu": "PUProblem",
    "problems.qp": "QP",
    "problems.regularisers": "Bounds Norm",
    "problems.ridge": "RidgeProblem",
    "problems.risks": "MeanLoss MeanScore",
    "problems.terms": "Term",
    "problems.weighted": "WeightedPUProblem",
    "programs.qp": "QP",
    "reference.compare.comparison": "Comparison Row",
    "reference.compare.summary": "Benchmark",
    "reference.comparison": "Comparison Row",
    "reference.diagnose.conformance": "CaseResult ConformanceReport",
    "reference.diagnose.verdict": "Diagnosis Verdict",
    "reference.formats.vectors": "Vector",
    "reference.verdict": "Diagnosis Verdict",
    "rows": "",
    "rows.base": "Meter? Summary?",
    "rows.block": "Block?",
    "rows.memory": "MemoryRows?",
    "solvers.backends": "",
    "solvers.backends.osqp_direct": "OSQPSolver",
    "solvers.backends.through_cvxpy": "CvxpySolver",
    "solvers.cvxpy_backend": "CvxpySolver",
    "solvers.external": "Answer",
    "solvers.osqp_direct": "OSQPSolver",
    "solvers.solution": "Solution",
    "theory.decomposition": "BiasVariance",
    "theory.distributions": "GaussianClasses LinearGaussian NoisyFunction",
    "theory.estimates": "Curve Estimate",
    "theory.plug_in": "PlugInExcess",
    "theory.pu": "PUConvergence PURisks",
    "theory.ridge": "RidgeSpectrum",
    "theory.risk": "ExcessRiskSplit",
}


class Stored:
    """A class that is pickled by its name alone. It is public, or has an entry in ``_HOMES``.

    The state is that of ``__getstate__``, and should hold only what is public or ``Stored``.
    """

    def __reduce_ex__(self, protocol: Any) -> Any:
        kind = type(self)
        if not kind.__module__.startswith("pusolve."):  # A user's subclass has its own address.
            return super().__reduce_ex__(protocol)
        return blank, (kind.__name__, FORMAT_VERSION), self.__getstate__()


def blank(name: str, version: int) -> object:
    """Return an object that awaits its state. Pickles name this function, so it never moves."""
    if version > FORMAT_VERSION:
        raise import_module("pusolve").InputError(
            f"This pickle has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade pusolve."
        )
    return object.__new__(_class(name))


def _class(name: str) -> Any:
    home = next((f".{home}" for home, names in _HOMES.items() if name in names.split()), "")
    return getattr(import_module(f"pusolve{home}"), name)


def sample_arguments(state: dict[str, Any]) -> dict[str, Any]:
    """Return a mean's state in format 3. Format 2 has the data in a private object."""
    rows = vars(state["rows"]) if "rows" in state else {}
    renamed = {"X": "X", "y": "y", "sample_weight": "weight", "offset": "offset"}
    return {new: rows[old] for new, old in renamed.items() if rows} | state


def estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's state in format 3. Before, a basis could lack its ``whitening_``."""
    if state.get("basis_") is not None and state.get("whitening_") is None:
        return state | {"whitening_": import_module("numpy").eye(len(state["coef_"]))}
    return state


def states_terms(record: Mapping[str, Any]) -> bool:
    """Whether a stored problem does. In version 1 it has its usual penalty, and no constraints."""
    return any(name.startswith(("penalty", "constraint")) for name in record)


def vector_solution(case: dict[str, Any]) -> dict[str, Any]:
    """Return a test vector's solution in version 3. Version 1 has no status, and 2 no scale."""
    status = {} if states_terms(case["problem"]) else {"status": "optimal"}
    return {"scale": None, **case["solution"], **status}


class _Private:
    """Stands for any private class or function, and keeps the fields that it is given."""

    def __new__(cls, *_: object) -> _Private:
        return object.__new__(cls)


def _loaded_model(task: str, coef: Any, intercept: float, *rest: Any) -> Any:
    """Read the fields of a format 1 pickle of ``load_model``'s result as the file that it was."""
    settings, certificate, encoder, transform, missing = rest
    columns, names = [], []
    for column in encoder.columns:
        kind = (
            {"type": "category", "levels": column.levels} if column.levels else {"type": "number"}
        )
        columns.append({"name": column.name, "fill": column.fill} | kind)
        names += [f"{column.name}={level}" for level in column.levels or ()] or [column.name]
    basis: dict[str, Any] = {"type": "linear"}
    centers = transform.centers
    if transform.sigma is not None:
        if hasattr(centers, "indptr"):
            centers = {part: getattr(centers, part) for part in ("data", "indices", "indptr")}
        basis = {"type": "gaussian", "sigma": transform.sigma, "whitening": transform.whitening}
        basis["centers"] = centers if isinstance(centers, dict) else centers.tolist()
    unnamed = {"n_features": encoder.sparse_width, "first_index": encoder.first_index}
    scaling = {"mean": transform.mean, "scale": transform.scale}
    file = {
        "format": "pusolve-model",
        "format_version": 1,
        "pusolve_version": "0.1.0",
        "task": task,
        "settings": settings,
        "certificate": certificate,
        "feature_names": names or None,
        "coef": coef,
        "intercept": intercept,
        "preprocessing": {
            "columns": columns,
            "sparse": unnamed if encoder.sparse_width else None,
            "missing": missing,
            "standardize": None if transform.scale is None else scaling,
        },
        "basis": basis,
    }
    return import_module("pusolve.learn.saved.schema").parse_model("The pickle", file)


def _old_name(module: str, name: str) -> Any:
    names = _NAMED[module.removeprefix("pusolve.")].split()
    if f"{name}?" in names:
        return _Private
    if name not in names:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _loaded_model if name == "Model" else _class(name)


class _Loader:
    """Gives a module its old names, and then runs its code, if it still has any."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = lambda name: _old_name(module.__name__, name)
        if self.real is not None:
            module.__loader__ = module.__spec__.loader = self.real
            self.real.exec_module(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


class OldModules:
    """The entry of ``sys.meta_path`` that finds the modules in ``_NAMED``."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("pusolve.") or name.removeprefix("pusolve.") not in _NAMED:
            return None
        others = (each for each in sys.meta_path if type(each).__module__ != __name__)
        found = (each.find_spec(name, path, target) for each in others)
        spec = next(filter(None, found), None) or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec
