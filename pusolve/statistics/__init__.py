"""What is learned from many fits, or from the curvature at one."""

from pusolve.statistics.cross_validation import CrossValidation, cross_validate

__all__ = ["CrossValidation", "cross_validate"]
