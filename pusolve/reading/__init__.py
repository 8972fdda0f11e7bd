"""Read a cvxpy program into a ``Problem``. Importing this imports cvxpy.

``tree`` turns the expressions into a ``Model``, and ``slacks`` removes the variables that only
stand for a function of the others. ``limits`` replaces smooth constraints by their tangents, unless
``rotation`` makes them cones, and ``centring`` moves far columns to zero. Then ``translation``
poses the problem: ``curves`` makes each function one of a single number per row, ``layout`` picks
the intercept, and ``terms`` and ``constraints`` build the parts.
"""

from pusolve.reading.program import from_cvxpy

__all__ = ["from_cvxpy"]
