"""Preconditioned conjugate gradients. The caller sums the steps, and decides when to stop."""

from collections.abc import Callable, Iterator

from scipy.linalg.blas import daxpy

from pusolve.losses import Array

Operator = Callable[[Array], Array]


def steps(
    image: Operator, precondition: Operator, residual: Array, share: float
) -> Iterator[tuple[float, Array]]:
    """Yield lengths and directions, until this share of the residual is left.

    ``residual`` changes in place, and the caller may correct it. ``image`` was last called on the
    direction that is yielded. A flat one has the length zero, and is the last.
    """
    direction = precondition(residual)
    energy = first = residual @ direction
    while not energy <= share**2 * first:
        change = image(direction)
        if not (curvature := direction @ change) > 0:
            yield 0.0, direction
            return
        length = float(residual @ direction / curvature)
        daxpy(change, residual, a=-length)
        yield length, direction
        scaled = precondition(residual)
        previous, energy = energy, residual @ scaled
        direction = daxpy(direction, scaled, a=energy / previous)
