"""Proofs about an answer, recomputed from the data. Nothing here imports a solver."""

from pusolve.certificate.claim import Certificate, Duals, floor
from pusolve.certificate.duals import Hint, Iterate, Multipliers
from pusolve.certificate.gap import enclose
from pusolve.certificate.search import certify

__all__ = ["Certificate", "Duals", "Hint", "Iterate", "Multipliers", "certify", "enclose", "floor"]
