"""Run several solvers, and judge them all by the same proof."""

from pusolve.reference.compare.comparison import Comparison, Row
from pusolve.reference.compare.run import benchmark, compare
from pusolve.reference.compare.summary import Benchmark

__all__ = ["Benchmark", "Comparison", "Row", "benchmark", "compare"]
