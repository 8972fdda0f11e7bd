"""Where version 1 pickles look for a ``Comparison`` and a ``Row``."""

from pusolve.reference.compare.comparison import Comparison, Row

__all__ = ["Comparison", "Row"]
