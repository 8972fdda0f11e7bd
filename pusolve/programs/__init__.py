"""Problems as explicit programs. Nothing here is shared with the native solvers.

Importing cvxpy takes about a second, so the modules that do are imported when they are needed.
"""

from pusolve.programs.program import Program, to_cvxpy
from pusolve.programs.qp import QP, to_qp
from pusolve.programs.reasons import why_no_program, why_no_qp

__all__ = ["QP", "Program", "to_cvxpy", "to_qp", "why_no_program", "why_no_qp"]
