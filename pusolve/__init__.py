"""Ridge regression and positive-unlabeled learning as convex programs, with certified answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pusolve.errors import (
    InputError,
    NegativeRiskWarning,
    NotConvergedError,
    PusolveError,
    PusolveWarning,
)
from pusolve.losses import LOSSES, Loss

if TYPE_CHECKING:
    from pusolve.cli.model import load_model
    from pusolve.learn.basis import GaussianBasis
    from pusolve.learn.classifier import PUClassifier
    from pusolve.learn.classifier_cv import PUClassifierCV
    from pusolve.learn.prior import PriorEstimate, estimate_prior
    from pusolve.learn.regressor import RidgeRegressor, RidgeRegressorCV
    from pusolve.learn.risk import pu_metrics, pu_risk, pu_scorer
    from pusolve.problems import ClassificationProblem, PUProblem, RidgeProblem, WeightedPUProblem
    from pusolve.reference.check import Diagnosis, Verdict, check
    from pusolve.reference.compare import Comparison, compare
    from pusolve.reference.export import export, read_export
    from pusolve.reference.vectors import read_vectors, write_vectors
    from pusolve.solvers import (
        Answer,
        CvxpySolver,
        OSQPSolver,
        Solution,
        solve,
        solve_path,
        solvers_for,
    )

__version__ = "0.1.0"

__all__ = [
    "LOSSES",
    "Answer",
    "ClassificationProblem",
    "Comparison",
    "CvxpySolver",
    "Diagnosis",
    "GaussianBasis",
    "InputError",
    "Loss",
    "NegativeRiskWarning",
    "NotConvergedError",
    "OSQPSolver",
    "PUClassifier",
    "PUClassifierCV",
    "PUProblem",
    "PriorEstimate",
    "PusolveError",
    "PusolveWarning",
    "RidgeProblem",
    "RidgeRegressor",
    "RidgeRegressorCV",
    "Solution",
    "Verdict",
    "WeightedPUProblem",
    "check",
    "compare",
    "estimate_prior",
    "export",
    "load_model",
    "pu_metrics",
    "pu_risk",
    "pu_scorer",
    "read_export",
    "read_vectors",
    "solve",
    "solve_path",
    "solvers_for",
    "write_vectors",
]

# Loaded on first use, so that importing pusolve is quick, and loads neither cvxpy nor scikit-learn.
_LAZY = {
    "cli.model": ("load_model",),
    "learn.basis": ("GaussianBasis",),
    "learn.classifier": ("PUClassifier",),
    "learn.classifier_cv": ("PUClassifierCV",),
    "learn.prior": ("PriorEstimate", "estimate_prior"),
    "learn.regressor": ("RidgeRegressor", "RidgeRegressorCV"),
    "learn.risk": ("pu_metrics", "pu_risk", "pu_scorer"),
    "problems": ("ClassificationProblem", "PUProblem", "RidgeProblem", "WeightedPUProblem"),
    "reference.check": ("Diagnosis", "Verdict", "check"),
    "reference.compare": ("Comparison", "compare"),
    "reference.export": ("export", "read_export"),
    "reference.vectors": ("read_vectors", "write_vectors"),
    "solvers": (
        "Answer",
        "CvxpySolver",
        "OSQPSolver",
        "Solution",
        "solve",
        "solve_path",
        "solvers_for",
    ),
}

if not TYPE_CHECKING:  # Hidden, so that type checkers still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        if name in ("plots", "testing", "theory"):
            return import_module(f"pusolve.{name}")
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"pusolve.{module}"), name)
        raise AttributeError(f"module 'pusolve' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "plots", "testing", "theory"]
