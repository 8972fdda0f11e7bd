"""The solvers, the table of them, and ``solve``."""

from pusolve.solvers.cvxpy_backend import CvxpySolver
from pusolve.solvers.external import Answer, Solver
from pusolve.solvers.front import solve, solve_path, solvers_for
from pusolve.solvers.osqp_direct import OSQPSolver
from pusolve.solvers.solution import Solution

__all__ = [
    "Answer",
    "CvxpySolver",
    "OSQPSolver",
    "Solution",
    "Solver",
    "solve",
    "solve_path",
    "solvers_for",
]
