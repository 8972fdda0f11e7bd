"""Mehrotra's interior-point method on the dual boxes: slower than the rest, and the safest.

Each piece of each row has a share v of the slope, between two ends that may be infinite. With s the
offset from the piece's kink and ψ the derivative of its conjugate,

    s − ψ(v) + (multiplier of the low end) − (multiplier of the high end) = 0,

and each multiplier times v's distance from its end is driven to zero. Losses, penalties and
constraints all have this form. ℓ₁ terms and plain bounds are rows of the identity, which are never
stored. Eliminating the shares leaves a weighted least-squares problem in θ.
"""

from pusolve.solvers.native.interior_point.method import (
    INTERIOR_POINT,
    INTERIOR_POINT_CG,
    follow_path,
)

__all__ = ["INTERIOR_POINT", "INTERIOR_POINT_CG", "follow_path"]
