"""Where version 1 pickles look for ``OSQPSolver``."""

from pusolve.solvers.backends import OSQPSolver

__all__ = ["OSQPSolver"]
