"""Read a cvxpy program into a ``Problem``. Importing this imports cvxpy.

``tree`` turns the expressions into a ``Model``, and ``slacks`` removes the variables that only
stand for a function of the others. ``curves`` makes each function one of a single number per row,
``layout`` picks the intercept, and ``terms`` and ``constraints`` build the problem's parts.
"""

from pusolve.reading.translation import Translation, from_cvxpy

__all__ = ["Translation", "from_cvxpy"]
