"""Pictures of solvers, paths, scores and losses. They need matplotlib, the extra ``plot``.

Each function draws on ``ax``, or on a new figure, and returns the axes. None shows or saves it.
"""

from pusolve.plots.classifier import plot_boundary, plot_losses, plot_scores
from pusolve.plots.comparison import plot_comparison, plot_profile
from pusolve.plots.response import plot_response
from pusolve.plots.tuning import plot_cv, plot_path

__all__ = [
    "plot_boundary",
    "plot_comparison",
    "plot_cv",
    "plot_losses",
    "plot_path",
    "plot_profile",
    "plot_response",
    "plot_scores",
]
