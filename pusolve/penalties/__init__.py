"""The penalties: pointwise mathematics on coefficients. Nothing here sees the data."""

from pusolve.penalties.blocks import Ball, Blockwise, Cone, Length
from pusolve.penalties.groups import Groups
from pusolve.penalties.power import Power, norm_shape
from pusolve.penalties.separable import Penalty

__all__ = ["Ball", "Blockwise", "Cone", "Groups", "Length", "Penalty", "Power", "norm_shape"]
