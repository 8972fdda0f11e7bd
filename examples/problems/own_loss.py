"""Define a loss of your own, by its lines or by its derivatives, and use it in the PU risk."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from pusolve import InputError, Loss, PUProblem, solve

X, benign = load_breast_cancer(return_X_y=True)
X, malignant = scale(X), benign == 0
labelled = malignant & (np.arange(len(X)) % 3 == 0)
hidden = malignant[~labelled]

# The PU risk is convex if ℓ(m) − ℓ(−m) = −a·m. For a maximum of lines, pusolve finds a by itself.
lines = Loss.piecewise_linear(slopes=[-3, -2, -1, 0], intercepts=[0, 1, 1, 0])


# For a smooth loss you declare a. This one is Matsushita's, ℓ(m) = √(1 + m²) − m.
def value(m):
    return np.hypot(1, m) - m


def slope(m):
    return m / np.hypot(1, m) - 1


def curvature(m):
    return np.hypot(1, m) ** -3


smooth = Loss.smooth(value, slope, curvature, composite_slope=2)

for loss in (lines, smooth):
    solution = solve(PUProblem.from_labels(X, labelled, prior=hidden.mean(), lam=1, loss=loss))
    accuracy = np.mean((solution.decision_function(X[~labelled]) > 0) == hidden)
    print(f"{loss.name}, a = {loss.composite_slope:g}: {solution.status}", end=", ")
    print(f"assuming {solution.assumptions or 'nothing'}; {accuracy:.1%} of hidden labels right")

try:
    Loss.smooth(value, slope, lambda m: np.hypot(1, m) ** -2)
except InputError as error:
    print(f"A slip in a derivative is caught: {error}")
