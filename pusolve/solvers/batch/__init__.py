"""Newton's method for a whole family at once."""

from pusolve.solvers.batch.follow import Follower

__all__ = ["Follower"]
