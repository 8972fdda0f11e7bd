"""Ridge regression and positive-unlabeled learning as convex programs, with certified answers."""

from importlib import import_module
from typing import Any

from pusolve.errors import (
    InputError,
    NegativeRiskWarning,
    NotConvergedError,
    PusolveError,
    PusolveWarning,
)
from pusolve.losses import LOSSES, Loss

__version__ = "0.1.0"

# Loaded on first use, so that importing the package loads neither cvxpy nor scikit-learn.
_LAZY = {
    "pusolve.problems": "RidgeProblem PUProblem WeightedPUProblem ClassificationProblem",
    "pusolve.solvers": "solve solve_path solvers_for Solution Answer CvxpySolver OSQPSolver",
    "pusolve.reference.compare": "compare Comparison",
    "pusolve.reference.check": "check Verdict Diagnosis",
    "pusolve.reference.export": "export",
    "pusolve.reference.vectors": "write_vectors read_vectors",
    "pusolve.learn.risk": "pu_risk pu_scorer pu_metrics",
    "pusolve.learn.prior": "estimate_prior PriorEstimate",
    "pusolve.learn.basis": "GaussianBasis",
    "pusolve.learn.classifier": "PUClassifier",
    "pusolve.learn.classifier_cv": "PUClassifierCV",
    "pusolve.learn.regressor": "RidgeRegressor RidgeRegressorCV",
    "pusolve.cli.model": "load_model",
}
_HOME = {name: module for module, names in _LAZY.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(_HOME[name]), name)
    raise AttributeError(f"module 'pusolve' has no attribute {name!r}")
