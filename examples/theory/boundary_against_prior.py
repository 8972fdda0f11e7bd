"""Weighted convex losses misplace the boundary between separable classes; unbiased ones do not.

Positives are uniform on [0.1, 1] and negatives on [−1.1, −0.1], so any boundary between −0.1 and
0.1 makes no mistake. Saves boundary_against_prior.png.
"""

import warnings

import numpy as np
from matplotlib.figure import Figure

from pusolve import NegativeRiskWarning, PUProblem, WeightedPUProblem, solve

METHODS = {
    "weighted hinge": (WeightedPUProblem, "hinge"),
    "weighted logistic": (WeightedPUProblem, "logistic"),
    "weighted squared": (WeightedPUProblem, "squared"),
    "unbiased double hinge": (PUProblem, "double_hinge"),
    "unbiased logistic": (PUProblem, "logistic"),
    "unbiased ramp": (WeightedPUProblem, "ramp"),
}
PRIORS = np.linspace(0.1, 0.8, 8)


def evenly(low: float, high: float, n: int) -> np.ndarray:
    """Return n points that stand for a uniform distribution, without a sample's noise."""
    return low + (high - low) * (np.arange(n)[:, None] + 0.5) / n


def boundary(kind: type, loss: str, prior: float) -> float:
    """Return the x at which the fitted score changes sign."""
    hidden = round(1000 * prior)
    unlabeled = np.vstack([evenly(0.1, 1, hidden), evenly(-1.1, -0.1, 1000 - hidden)])
    solution = solve(kind(evenly(0.1, 1, 500), unlabeled, prior=prior, lam=1e-4, loss=loss))
    return -solution.intercept / solution.coef[0]


# The true risk is close to zero here, so its estimate may dip below.
warnings.simplefilter("ignore", NegativeRiskWarning)
figure = Figure(figsize=(7.5, 4), layout="constrained")
axes = figure.subplots()
axes.axhspan(-0.1, 0.1, color="0.9", label="no mistakes")
print(f"{'prior':22}", *(f"{prior:6.1f}" for prior in PRIORS))
for name, (kind, loss) in METHODS.items():
    boundaries = [boundary(kind, loss, prior) for prior in PRIORS]
    print(f"{name:22}", *(f"{x:6.2f}" for x in boundaries))
    axes.plot(PRIORS, boundaries, "o-" if name.startswith("unbiased") else "x--", label=name)
axes.set(xlabel="class prior π", ylabel="decision boundary", title="Separable uniform classes")
figure.legend(loc="outside right center")
figure.savefig("boundary_against_prior.png", dpi=130)
