"""Where version 1 pickles look for a ``Verdict`` and a ``Diagnosis``."""

from pusolve.reference.diagnose.verdict import Diagnosis, Verdict

__all__ = ["Diagnosis", "Verdict"]
