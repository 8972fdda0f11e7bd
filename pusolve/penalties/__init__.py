"""The penalties: pointwise mathematics on coefficients. Nothing here sees the data."""

from pusolve.penalties.groups import Groups
from pusolve.penalties.power import norm_shape
from pusolve.penalties.separable import Penalty

__all__ = ["Groups", "Penalty", "norm_shape"]
