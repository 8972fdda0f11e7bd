"""Where version 1 pickles look for ``CvxpySolver``."""

from pusolve.solvers.backends import CvxpySolver

__all__ = ["CvxpySolver"]
