"""The solvers, the table of them, and ``solve``."""

from pusolve.solvers.external import Answer, Solver
from pusolve.solvers.path import Path
from pusolve.solvers.solution import Solution
from pusolve.solvers.solve import solve, solve_path, solvers_for

__all__ = ["Answer", "Path", "Solution", "Solver", "solve", "solve_path", "solvers_for"]
