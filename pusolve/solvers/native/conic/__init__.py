"""Hand a form to Clarabel, which is the quickest where its factors stay sparse or are tiny.

``programs`` writes a user's problem for any backend, through cvxpy. That costs more than such a
solve, and cannot take the forms that other methods make.
"""

from pusolve.solvers.native.conic.method import CLARABEL, is_light

__all__ = ["CLARABEL", "is_light"]
