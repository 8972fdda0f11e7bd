"""What is learned from many fits, or from the curvature at one."""

from pusolve.statistics.cross_validation import CrossValidation, cross_validate
from pusolve.statistics.inference import Inference, infer

__all__ = ["CrossValidation", "Inference", "cross_validate", "infer"]
