"""Proofs about an answer, recomputed from the data. Nothing here imports a solver."""

from pusolve.certificate.duals import Hint, Iterate, Multipliers
from pusolve.certificate.gap import Certificate, Duals, certify, enclose, floor

__all__ = ["Certificate", "Duals", "Hint", "Iterate", "Multipliers", "certify", "enclose", "floor"]
