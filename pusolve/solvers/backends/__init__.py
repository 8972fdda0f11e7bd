"""General-purpose solvers, which are handed a problem's explicit program."""

from pusolve.solvers.backends.osqp_direct import OSQPSolver
from pusolve.solvers.backends.through_cvxpy import CvxpySolver, installed_backends

__all__ = ["CvxpySolver", "OSQPSolver", "installed_backends"]
