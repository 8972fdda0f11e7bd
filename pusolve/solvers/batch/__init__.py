"""Newton's method for a whole family at once."""

from pusolve.solvers.batch.follow import Follower
from pusolve.solvers.batch.method import PATH_NEWTON

__all__ = ["PATH_NEWTON", "Follower"]
